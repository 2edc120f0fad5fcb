//! Keeps up with a running slurmdbd. docs/import.md describes how, and what it costs.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use mysql::prelude::Queryable;

use super::sweep::Sweep;
use super::{Address, Session, quoted};
use crate::slurmdbd::Names;
use crate::{Error, History, Result};

/// Jobs that ended this recently are still watched, for their last steps.
const AFTERMATH_SECONDS: u32 = 120;

/// Node events and the like are read again this often, if nothing says that they changed.
const SITE_INTERVAL: Duration = Duration::from_secs(60);

/// While catching up, new jobs are looked for this often.
const STINT: Duration = Duration::from_millis(400);

const KEYS_A_QUERY: usize = 2000;
const JOB_TABLES: [&str; 3] = ["job", "step", "suspend"];

struct Cluster {
    /// A checksum of each job that can still change, and of its steps.
    watched: HashMap<u64, u32>,
    highest_key: u64,
    sweep: Sweep,
}

pub struct Follower {
    address: Address,
    session: Option<Session>,
    clusters: BTreeMap<String, Cluster>,
    names: Names,
    /// The highest id in each table of names, when they were last read.
    site_marks: String,
    site_read: Option<Instant>,
    last_transaction: Option<u64>,
}

impl Follower {
    /// Its first poll connects.
    pub fn new(address: Address) -> Self {
        Self {
            address,
            session: None,
            clusters: BTreeMap::new(),
            names: Names::default(),
            site_marks: String::new(),
            site_read: None,
            last_transaction: None,
        }
    }

    pub fn connected(address: Address) -> Result<Self> {
        Ok(Self { session: Some(Session::open(&address)?), ..Self::new(address) })
    }

    /// Whether some of the history has yet to be read once.
    pub fn is_catching_up(&self) -> bool {
        self.clusters.values().any(|cluster| cluster.sweep.is_catching_up())
    }

    /// Gives `store` what has changed. After any error, the next call connects again and makes up for it.
    pub fn poll<E: From<Error>>(
        &mut self,
        store: &mut impl FnMut(History) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let mut session = match self.session.take() {
            Some(session) => session,
            None => {
                self.site_read = None;
                Session::open(&self.address)?
            }
        };
        let (last_transaction, mut edited) = self.transactions(&mut session)?;
        let mut found = Vec::new();
        for (name, cluster) in &self.clusters {
            found.push((name.clone(), watch(&mut session, name, cluster.highest_key)?));
        }
        // After the jobs, so that every name that those refer to is covered.
        let marks = site_marks(&mut session)?;
        if marks != self.site_marks
            || !edited.are_all_of_jobs
            || self.site_read.is_none_or(|read| read.elapsed() > SITE_INTERVAL)
        {
            self.read_site(&mut session, store)?;
            self.site_marks = marks;
        }
        for (name, watched) in found {
            let Some(cluster) = self.clusters.get_mut(&name) else { continue };
            let mut keys = edited.keys.remove(&name).unwrap_or_default();
            keys.extend(watched.iter().filter(|(key, sum)| cluster.watched.get(key) != Some(sum)).map(|(key, _)| *key));
            keys.extend(cluster.watched.keys().filter(|key| !watched.contains_key(key)));
            for some in keys.into_iter().collect::<Vec<_>>().chunks(KEYS_A_QUERY) {
                let list: Vec<_> = some.iter().map(u64::to_string).collect();
                store(read_jobs(&mut session, &self.names, &name, &format!("job_db_inx IN ({})", list.join(",")))?)?;
            }
            cluster.highest_key = watched.keys().copied().fold(cluster.highest_key, u64::max);
            cluster.watched = watched;
        }
        self.last_transaction = Some(last_transaction);
        let began = Instant::now();
        for (name, cluster) in &mut self.clusters {
            while began.elapsed() < STINT
                && let Some(stale) = cluster.sweep.next(&mut session.connection)?
            {
                let reading = Instant::now();
                store(read_jobs(&mut session, &self.names, name, &stale.condition)?)?;
                cluster.sweep.confirm(stale, reading.elapsed());
            }
        }
        self.session = Some(session);
        Ok(())
    }

    /// slurmdbd logs what sacctmgr does, and names the jobs that it edits.
    fn transactions(&self, session: &mut Session) -> Result<(u64, Edits)> {
        let last: u64 =
            session.connection.query_first("SELECT COALESCE(MAX(id), 0) FROM txn_table")?.unwrap_or_default();
        let mut edits = Edits { keys: HashMap::new(), are_all_of_jobs: true };
        let Some(known) = self.last_transaction.filter(|known| *known < last) else { return Ok((last, edits)) };
        for (cluster, subject) in session.connection.query::<(Vec<u8>, Vec<u8>), _>(format!(
            "SELECT cluster, name FROM txn_table WHERE id > {known} AND id <= {last}"
        ))? {
            let subject = sledger_slurm::decode(&subject);
            let keys = subject
                .split("job_db_inx=")
                .skip(1)
                .filter_map(|rest| rest.split(|next: char| !next.is_ascii_digit()).next()?.parse::<u64>().ok());
            edits.keys.entry(sledger_slurm::decode(&cluster).into_owned()).or_default().extend(keys);
            edits.are_all_of_jobs &= subject.contains("job_db_inx=");
        }
        Ok((last, edits))
    }

    fn read_site<E: From<Error>>(
        &mut self,
        session: &mut Session,
        store: &mut impl FnMut(History) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        session.list_tables()?;
        let lately = self.site_read.map(|read| format!("UNIX_TIMESTAMP() - {}", read.elapsed().as_secs() + 3600));
        let condition = |table: &str| match &lately {
            Some(lately) if table.ends_with("_event_table") => format!("time_end = 0 OR time_end > {lately}"),
            Some(lately) if table.ends_with("_job_script_table") => format!("last_used > FROM_UNIXTIME({lately})"),
            _ => "true".to_owned(),
        };
        let is_of_jobs = |table: &&String| JOB_TABLES.iter().any(|kind| table.ends_with(&format!("_{kind}_table")));
        let parts: Vec<_> = session
            .tables
            .iter()
            .filter(|table| !is_of_jobs(table))
            .map(|table| (table.clone(), condition(table)))
            .collect();
        let tables = session.read(Names::default(), parts)?;
        self.names = tables.names();
        store(tables.finish()?)?;
        let present = session.clusters();
        self.clusters.retain(|name, _| present.contains(name));
        for name in present {
            match self.clusters.get_mut(&name) {
                Some(cluster) => cluster.sweep.learn_columns(&mut session.connection)?,
                None => {
                    let sql = format!("SELECT COALESCE(MAX(job_db_inx), 0) FROM {}", table(&name, "job"));
                    let highest_key = session.connection.query_first(sql).map_err(Error::from)?.unwrap_or_default();
                    let sweep = Sweep::new(&mut session.connection, &name)?;
                    self.clusters.insert(name, Cluster { watched: HashMap::new(), highest_key, sweep });
                }
            }
        }
        self.site_read = Some(Instant::now());
        Ok(())
    }
}

struct Edits {
    /// By cluster.
    keys: HashMap<String, BTreeSet<u64>>,
    are_all_of_jobs: bool,
}

fn table(cluster: &str, kind: &str) -> String {
    quoted(&format!("{cluster}_{kind}_table"))
}

fn site_marks(session: &mut Session) -> Result<String> {
    let ids = [("qos_table", "id"), ("tres_table", "id"), ("_assoc_table", "id_assoc"), ("_resv_table", "id_resv")];
    let highest = |table: &String| {
        ids.iter()
            .find(|(end, _)| table.ends_with(end))
            .map(|(_, id)| format!(", (SELECT MAX({id}) FROM {})", quoted(table)))
    };
    let marks: String = session.tables.iter().filter_map(highest).collect();
    Ok(session.connection.query_first(format!("SELECT CONCAT_WS(',', ''{marks})"))?.unwrap_or_default())
}

/// The unfinished, the newly ended and the new. Each part goes by an index.
fn watch(session: &mut Session, cluster: &str, highest_key: u64) -> Result<HashMap<u64, u32>> {
    let (jobs, steps) = (table(cluster, "job"), table(cluster, "step"));
    let select = |condition: String| {
        format!(
            "SELECT job_db_inx, CRC32(CONCAT_WS('|', mod_time, state, time_eligible, time_start, time_end, time_suspended,
                 timelimit, derived_ec, nodelist, job_name, `partition`, id_array_task, array_task_str,
                 IF(time_start = 0, '', (SELECT CONCAT_WS('|', COUNT(*), SUM(s.time_end), SUM(s.state), SUM(s.time_suspended))
                     FROM {steps} s WHERE s.job_db_inx = j.job_db_inx)))) FROM {jobs} j WHERE {condition}"
        )
    };
    let parts = [
        "time_end = 0".to_owned(),
        format!("time_end >= UNIX_TIMESTAMP() - {AFTERMATH_SECONDS}"),
        format!("job_db_inx > {highest_key}"),
    ];
    Ok(session.connection.query(parts.map(select).join(" UNION ALL "))?.into_iter().collect())
}

fn read_jobs(session: &mut Session, names: &Names, cluster: &str, condition: &str) -> Result<History> {
    session
        .read(names.clone(), JOB_TABLES.map(|kind| (format!("{cluster}_{kind}_table"), condition.to_owned())))?
        .finish()
}
