//! `sledger sacct`

mod options;
mod query;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result, bail, ensure};
pub use options::{Arguments, field_help};
use sledger_model::{Parts, State};
use sledger_report::sacct::document::{self, Call, Document, Syntax};
use sledger_report::sacct::{Columns, Listing, Scripts, Style, format};
use sledger_report::table::{Layout, Table};
use sledger_report::{View, people};
use sledger_slurm::size::Scaling;
use sledger_slurm::version::{Dialect, Version};
use sledger_slurm::{codes, job_id, state};

use crate::location::Location;
use crate::parallel::write_in_order;
use crate::site::{self, Site};
use crate::store::Store;

impl Arguments {
    /// `words` are those after `sacct`.
    pub fn list(self, words: &[OsString], location: &Location, view: View) -> Result<()> {
        self.refuse_what_is_not_held()?;
        let mut ledger = location.open()?;
        let site = Site::read(&mut ledger)?;
        let clusters = self.clusters(&site, view);
        let version = site.version(&clusters)?;
        if let Some(text) = self.text_asked_for(version) {
            return Ok(io::stdout().write_all(text.as_bytes())?);
        }
        let style = self.style()?;
        let columns = self.columns(version.dialect())?;
        let syntax = self.syntax(version.dialect())?;
        let mut query = self.query(clusters, &style.clock, &mut ledger)?;
        // Slurm looks for no steps if only pending jobs are wanted.
        let steps = !(self.allocations || self.batch_script || query.states == [State::Pending]);
        let needs = if syntax.is_some() { Parts::ALL } else { columns.parts() };
        query.parts = Parts {
            notes: needs.notes || self.batch_script,
            steps: steps || needs.steps || (self.with_jobstats && needs.notes),
            series: false,
        };
        if self.verbose > 0 {
            let [start, end] = [query.window.start, query.window.end].map(|time| style.clock.local(time));
            sledger_agent::say(format_args!("jobs from {start} to {end} in {}", ledger.name()));
        }
        let scripts = self.batch_script.then(|| ledger.scripts(&query)).transpose()?.map(Scripts::from_iter);
        let listing = Listing {
            scripts: scripts.as_ref(),
            query: &query,
            style,
            view,
            dialect: version.dialect(),
            steps,
            truncate: self.truncate,
            expand_arrays: self.array,
            expand_patterns: self.expand_patterns,
            local_uids: self.use_local_uid,
            jobstats: self.with_jobstats && needs.notes,
        };
        match syntax {
            Some(syntax) => write_document(&listing, syntax, version, &call(words, &site), &mut ledger),
            None if let Some(scripts) = &scripts => ledger
                .jobs(&query)
                .try_for_each(|record| Ok(scripts.write(&record?, &columns.table, &mut io::stdout())?)),
            None => write_in_order(ledger.pages(&query), &columns.header(), "", |page, out| {
                let mut write = columns.writer(&listing, out);
                page.each(|record| Ok(write(record)?))
            })
            .map(drop),
        }
    }

    fn refuse_what_is_not_held(&self) -> Result<()> {
        for (is_given, option, what) in [
            (self.completion, "--completion", "job completion logs"),
            (self.file.is_some(), "--file", "job completion logs"),
            (self.env_vars, "--env-vars", "jobs' environments"),
        ] {
            ensure!(!is_given, "{option} needs {what}, which sledger does not keep: use Slurm's own sacct");
        }
        ensure!(!self.batch_script || !self.jobs.is_empty(), "--batch-script needs --jobs");
        Ok(())
    }

    /// For the options that list no jobs.
    fn text_asked_for(&self, version: Version) -> Option<String> {
        let schemas = [&self.json, &self.yaml].iter().any(|value| value.as_deref() == Some("list"));
        let dialect = version.dialect();
        (self.version.then(|| site::version_line(version)))
            .or(self.usage.then(|| "Usage: sacct [options]\n\tUse --help for help\n".to_owned()))
            .or(self.helpformat.then(|| format::field_names(dialect)))
            .or(self.helpstate.then(|| format::in_columns(state::base_names(), 4)))
            .or(self.helpreason.then(|| format::in_columns(codes::reasons(dialect), 2)))
            .or(self.autocomplete.as_deref().map(options::completions))
            .or(schemas.then(|| format!("data_parser/{}\n", document::schema(dialect))))
    }

    fn syntax(&self, dialect: Dialect) -> Result<Option<Syntax>> {
        let (syntax, schema) = match (&self.json, &self.yaml) {
            (Some(schema), _) => (Syntax::Json, schema),
            (_, Some(schema)) => (Syntax::Yaml, schema),
            _ => return Ok(None),
        };
        let own = document::schema(dialect);
        if !["", "latest", own].contains(&schema.trim_start_matches("data_parser/")) {
            bail!("the schema {schema} is not one that sledger writes; for this history it writes {own}");
        }
        Ok(Some(syntax))
    }

    fn style(&self) -> Result<Style> {
        let room = std::env::var("SLURM_BITSTR_LEN").ok().and_then(|room| room.parse::<usize>().ok());
        Ok(Style {
            clock: site::clock()?,
            time_format: site::time_format(),
            scaling: self.units.map_or(if self.noconvert { Scaling::Never } else { Scaling::Automatic }, Scaling::To),
            task_list_room: Some(room.unwrap_or(job_id::TASK_LIST_ROOM).min(4096)).filter(|room| *room > 0),
        })
    }

    fn columns(&self, dialect: Dialect) -> Result<Columns> {
        let presets = [(self.brief, format::BRIEF), (self.long, format::LONG)];
        let presets = presets.into_iter().filter(|(is_given, _)| *is_given).map(|(_, fields)| fields);
        let mut fields = self.format.iter().map(String::as_str).chain(presets).collect::<Vec<_>>().join(",");
        if fields.is_empty() {
            let from_environment = std::env::var("SACCT_FORMAT").ok().filter(|fields| !fields.is_empty());
            fields = from_environment.unwrap_or(format::DEFAULT.to_owned());
        }
        let layout = Layout::chosen(self.parsable, self.parsable2, &self.delimiter);
        let table = Table { layout, has_header: !self.noheader, to_terminal: io::stdout().is_terminal() };
        Ok(Columns { columns: format::parse(&fields, dialect)?, table })
    }
}

fn call(words: &[OsString], site: &Site) -> Call {
    let terminal = [0, 1, 2].iter().filter_map(|number| std::fs::read_link(format!("/proc/self/fd/{number}")).ok());
    let terminal = terminal.map(|path| path.display().to_string()).find(|path| path.starts_with("/dev/pts/"));
    Call {
        words: ["sacct".to_owned()].into_iter().chain(words.iter().map(|word| word.to_string_lossy().into())).collect(),
        terminal: terminal.unwrap_or_default(),
        user: sledger_report::people::this_user().name.unwrap_or_default(),
        group: people::group_name(rustix::process::getgid().as_raw()).unwrap_or_default(),
        cluster: site.home().cloned().unwrap_or_default(),
    }
}

fn write_document(listing: &Listing, syntax: Syntax, version: Version, call: &Call, ledger: &mut Store) -> Result<()> {
    let facts = ["resource", "association"].map(|kind| ledger.site_records(kind));
    let facts = facts.into_iter().collect::<Result<Vec<_>, _>>().context("cannot read the ledger")?;
    let document = Document::new(syntax, version, facts.concat());
    let pages = ledger.pages(listing.query);
    let has_jobs = write_in_order(pages, document.opening().as_bytes(), document.separator(), |page, out| {
        let mut write = document.writer(listing, out);
        page.each(|record| Ok(write(record)?))
    })?;
    Ok(io::stdout().write_all(&document.closing(has_jobs, call))?)
}
