//! `sledger audit`

use std::io::Write;

use anyhow::{Context, Result, ensure};
use sledger_model::{Fact, Parts, Query, Receipt, Text};
use sledger_report::audit::Audit;

use crate::import::Intake;
use crate::location::Location;
use crate::source::Sources;

const REJECTED_ROWS_SHOWN: u32 = 5;

#[derive(clap::Args)]
#[command(after_help = "With no SOURCE, the ledger is checked against what each source held when it was imported.")]
pub struct Arguments {
    #[command(flatten)]
    sources: Sources,
    /// Print JSON, with every rejected row in full
    #[arg(long)]
    json: bool,
}

impl Arguments {
    fn count_sources(&self) -> Result<Vec<(Text, Receipt)>> {
        let mut counts = Vec::new();
        for source in self.sources.list()? {
            let history =
                source.read(&self.sources.options()?).with_context(|| format!("cannot read {}", source.name()))?;
            let mut intake = Intake::new(source.name());
            history.each_item(|item| {
                intake.note(&item);
                anyhow::Ok(())
            })?;
            counts.extend(intake.counts());
        }
        Ok(counts)
    }

    pub fn audit(self, location: &Location) -> Result<()> {
        let mut ledger = location.open()?;
        let mut receipts = self.count_sources()?;
        if receipts.is_empty() {
            let stored = ledger.site_records("import")?.into_iter();
            receipts.extend(stored.filter_map(|record| {
                if let Fact::Import(receipt) = record.fact { Some((record.cluster, receipt)) } else { None }
            }));
        }
        let mut audit = Audit::new(receipts, ledger.rejected(if self.json { u32::MAX } else { REJECTED_ROWS_SHOWN })?);
        let now = crate::site::true_clock().now;
        let everything = Query {
            never_eligible: true,
            every_run: true,
            parts: Parts { series: false, ..Parts::ALL },
            ..Query::default()
        };
        ledger.jobs(&everything).try_for_each(|record| record.map(|record| audit.add(record, now)))?;
        std::io::stdout()
            .write_all(if self.json { format!("{:#}\n", audit.json()) } else { audit.text() }.as_bytes())?;
        ensure!(!audit.is_short(), "the ledger holds less than a source does: import that source again");
        Ok(())
    }
}
