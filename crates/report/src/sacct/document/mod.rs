//! `sacct --json` and `--yaml`, in the schemas v0.0.42 of 24.11 and v0.0.45 of 26.05.

mod job;
mod step;
mod syntax;
mod values;

use std::collections::HashMap;
use std::io::{self, Write};

use sledger_model::{Fact, Record, SiteRecord, Text};
use sledger_slurm::tres::Ids;
use sledger_slurm::version::{Dialect, Version};
pub use syntax::Syntax;
use syntax::{Container, Writer};

use super::Listing;

pub fn schema(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::V2411 => "v0.0.42",
        Dialect::V2605 => "v0.0.45",
    }
}

/// What a document says of the command that made it.
pub struct Call {
    pub words: Vec<String>,
    pub terminal: String,
    pub user: Text,
    pub group: Text,
    pub cluster: Text,
}

pub struct Document {
    syntax: Syntax,
    version: Version,
    resources: Ids,
    /// By cluster and id.
    associations: HashMap<(Text, u64), Fact>,
}

impl Document {
    /// `site` has the resources and the associations.
    pub fn new(syntax: Syntax, version: Version, site: Vec<SiteRecord>) -> Self {
        let resources = Ids::new(&site);
        let keyed = |record: SiteRecord| {
            let Fact::Association { id, .. } = record.fact else { return None };
            Some(((record.cluster, id.into()), record.fact))
        };
        Self { syntax, version, resources, associations: site.into_iter().filter_map(keyed).collect() }
    }

    /// Inside the list of jobs.
    fn among_jobs(&self, is_first: bool) -> Writer {
        let indent = if self.syntax == Syntax::Json { 4 } else { 0 };
        Writer { out: Vec::new(), syntax: self.syntax, dialect: self.version.dialect(), indent, is_first }
    }

    pub fn opening(&self) -> &'static str {
        match self.syntax {
            Syntax::Json => "{\n  \"jobs\": [",
            Syntax::Yaml => "%YAML 1.1\n--- !!map\n!!str jobs: !!seq",
        }
    }

    /// Every job is written with this before it, which must be taken off the first.
    pub fn separator(&self) -> &'static str {
        if self.syntax == Syntax::Json { "," } else { "" }
    }

    /// Gives a function that writes one job.
    pub fn writer(&self, listing: &Listing, out: &mut impl Write) -> impl FnMut(Record) -> io::Result<()> {
        let mut writer = self.among_jobs(false);
        move |record| {
            let Some(record) = listing.prepare(record) else { return Ok(()) };
            let mut pass_on = |writer: &mut Writer| out.write_all(&writer.out).map(|()| writer.out.clear());
            let row = listing.row(&record, None);
            writer.open(syntax::ITEM, Container::Map);
            self.write_job_before_steps(&mut writer, &row);
            writer.open("steps", Container::List);
            for step in listing.step_rows(&record) {
                writer.map(syntax::ITEM, |out| self.write_step(out, &step));
                pass_on(&mut writer)?;
            }
            writer.close(Container::List);
            self.write_job_after_steps(&mut writer, &row);
            writer.close(Container::Map);
            pass_on(&mut writer)
        }
    }

    pub fn closing(&self, has_jobs: bool, call: &Call) -> Vec<u8> {
        let mut out = self.among_jobs(!has_jobs);
        out.close(Container::List);
        out.map("meta", |out| self.write_meta(out, call));
        out.words("errors", []);
        out.words("warnings", []);
        out.push(if self.syntax == Syntax::Json { "\n}\n" } else { "\n...\n\n" });
        out.out
    }

    fn write_meta(&self, out: &mut Writer, call: &Call) {
        out.map("plugin", |out| {
            out.text("type", "");
            out.text("name", "");
            out.text("data_parser", &format!("data_parser/{}", schema(self.version.dialect())));
            out.text("accounting_storage", "accounting_storage/slurmdbd");
        });
        out.map("client", |out| {
            out.text("source", &call.terminal);
            out.text("user", &call.user);
            out.text("group", &call.group);
        });
        // 24.11 leaves out the last word.
        let shown = call.words.len().saturating_sub(usize::from(self.version.dialect() == Dialect::V2411));
        out.words("command", call.words[..shown].iter().map(String::as_str));
        out.map("slurm", |out| {
            out.map("version", |out| {
                out.text("major", &(self.version.release.0 / 100).to_string());
                out.text("micro", &self.version.patch.to_string());
                out.text("minor", &format!("{:02}", self.version.release.0 % 100));
            });
            out.text("release", &self.version.to_string());
            out.text("cluster", &call.cluster);
        });
    }
}
