//! Gets an inventory from ALPS, and turns it into what a ledger stores.

use std::io::{BufReader, Write};
use std::process::{Command, Stdio};

use sledger_model::{
    Claim, Fact, Holding, Inventory, Item, Job, JobId, Mebibytes, Progress, Record, Resources, SiteRecord, Source,
    Timestamp, digits, hostlist,
};

use crate::{Error, Result, basil};

/// Newer ones add nothing to an inventory. An old ALPS refuses what is newer than itself.
const PROTOCOLS: [&str; 5] = ["1.4", "1.3", "1.2", "1.1", "1.0"];

/// `command` is apbasil, or something that reaches it, with its arguments.
pub fn ask_alps(command: &[String]) -> Result<Inventory> {
    let ask = |protocol: &str| {
        let mut child =
            Command::new(&command[0]).args(&command[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let request = format!(
            "<?xml version=\"1.0\"?>\n<BasilRequest protocol=\"{protocol}\" method=\"QUERY\" type=\"INVENTORY\"/>\n"
        );
        // If it does not listen, what it prints or its status will say why.
        let _ = child.stdin.take().map(|mut input| input.write_all(request.as_bytes()));
        let reply = basil::read(BufReader::with_capacity(1 << 16, child.stdout.take().expect("it was piped")));
        match (child.wait()?.code(), reply) {
            (Some(status @ 1..), Err(Error::Unsuitable(cause))) => {
                Err(Error::Unsuitable(format!("it exited with {status}, and {cause}")))
            }
            (_, reply) => reply,
        }
    };
    let newest = ask(PROTOCOLS[0]);
    let older = || PROTOCOLS[1..].iter().find_map(|protocol| ask(protocol).ok());
    matches!(newest, Err(Error::Refused(_))).then(older).flatten().map_or(newest, Ok)
}

/// The inventory itself, and a job for each of its reservations.
pub(crate) fn items(inventory: &Inventory) -> impl Iterator<Item = Item> {
    let held = inventory.holdings();
    let revision = inventory.taken.map_or(0, |taken| taken.0 as u64);
    let fact = Fact::Inventory(Box::new(inventory.clone()));
    let whole = SiteRecord { cluster: inventory.cluster.clone(), revision, deleted: false, fact };
    let jobs = inventory.claims.iter().map(move |claim| {
        let job = job(claim, held.get(&claim.id).cloned().unwrap_or_default(), inventory.taken);
        Item::Job(Box::new(Record {
            job: Job { cluster: inventory.cluster.clone(), revision, ..job },
            ..Record::default()
        }))
    });
    let cluster = inventory.cluster.known().map(|_| crate::cluster(&inventory.cluster, None));
    cluster.into_iter().chain([Item::Site(Box::new(whole))]).chain(jobs)
}

/// No inventory tells when or how a job ended, so it has no state, and counts for as long as it was seen to run.
fn job(claim: &Claim, held: Holding, seen: Option<Timestamp>) -> Job {
    let some = |count: u64| Some(count).filter(|count| *count > 0);
    let gpus: Vec<_> = some(held.gpus).map(|count| ("gres/gpu".into(), count)).into_iter().collect();
    let allocated = Resources {
        cpus: some(held.cpus).and_then(|cpus| cpus.try_into().ok()),
        memory: some(held.memory.0 >> 20).map(Mebibytes),
        nodes: some(held.nodes.len() as u64).map(|nodes| nodes as u32),
        other: gpus.clone(),
        ..Resources::default()
    };
    // PBS writes `1234.server`.
    let batch_id = claim.batch_id.split('.').next().and_then(digits);
    let start = claim.start.or(seen);
    Job {
        id: JobId(batch_id.unwrap_or(claim.id)),
        source: Source::Inventory,
        name: format!("alps-{}", claim.id).into(),
        user: claim.user.clone(),
        uid: claim.uid,
        account: Some(claim.account.clone()).filter(|account| &**account != "DEFAULT").unwrap_or_default(),
        progress: Progress {
            start,
            elapsed: seen.zip(start).map(|(seen, start)| seen.since(start)),
            ..Progress::default()
        },
        nodes: hostlist::compress(held.nodes).into(),
        untracked: (!gpus.is_empty()).then(|| Box::new(Resources { other: gpus, ..Resources::default() })),
        allocated,
        ..Job::default()
    }
}
