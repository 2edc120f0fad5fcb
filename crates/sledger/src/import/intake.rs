//! Moves histories into the ledger, and counts what they held.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{channel, sync_channel};
use std::time::Duration;

use anyhow::{Context, Result};
use sledger_agent::say;
use sledger_import::History;
use sledger_ledger::{Batch, Tally};
use sledger_model::{Fact, Holdings, Item, Receipt, SiteRecord, Text};
use sledger_report::{count, printable};

use crate::store::Store;

/// Between transactions, for any other writer to get its turn.
const PAUSE: Duration = Duration::from_millis(3);

const REJECTED_ROWS_NAMED: u64 = 5;
const STOPPED: &str = "the import stopped part way; running it again will finish it";

#[derive(Default)]
pub struct Intake {
    source: String,
    clusters: BTreeSet<Text>,
    /// By cluster. Only jobs with a submit time can be looked for again.
    receipts: BTreeMap<Text, Receipt>,
    /// Whether the source came in parts that overlap, so that its jobs cannot be counted.
    pub has_repeats: bool,
    jobs: Tally,
    steps: u64,
    /// In an inventory.
    nodes: Option<u64>,
    timeless: u64,
    rejected: u64,
}

impl Intake {
    pub fn new(source: String) -> Self {
        Self { source, ..Self::default() }
    }

    pub fn note(&mut self, item: &Item) {
        match item {
            Item::Job(record) => {
                let job = &record.job;
                self.steps += record.steps.len() as u64;
                self.timeless += u64::from(job.filed_at().0 == 0);
                self.clusters.insert(job.cluster.clone());
                if let Some(submit) = job.submit {
                    let new = || Receipt {
                        source: self.source.as_str().into(),
                        submitted: submit..=submit,
                        holdings: Holdings::default(),
                    };
                    let receipt = self.receipts.entry(job.cluster.clone()).or_insert_with(new);
                    receipt.submitted = submit.min(*receipt.submitted.start())..=submit.max(*receipt.submitted.end());
                    receipt.holdings.add(job);
                }
            }
            Item::Site(record) => {
                if let Fact::Inventory(inventory) = &record.fact {
                    self.nodes = Some(inventory.nodes.len() as u64);
                }
            }
            Item::Rejected(row) => {
                self.rejected += 1;
                if self.rejected <= REJECTED_ROWS_NAMED {
                    say(printable(&format!("{}: {}", row.place, row.cause)));
                }
            }
        }
    }

    fn each_batch(&mut self, history: &History, mut each: impl FnMut(Batch) -> Result<()>) -> Result<()> {
        let mut batch = Batch::default();
        history.each_item(|item| {
            self.note(&item);
            batch.push(item);
            if batch.is_full() { each(batch.take_most()) } else { Ok(()) }
        })?;
        each(batch)
    }

    pub fn store(&mut self, history: &History, store: &mut dyn FnMut(Batch) -> Result<Tally>) -> Result<()> {
        let mut jobs = self.jobs;
        self.each_batch(history, |batch| {
            jobs += store(batch)?;
            Ok(())
        })?;
        self.jobs = jobs;
        Ok(())
    }

    /// One thread puts jobs together while this one stores them.
    pub fn store_much(&mut self, history: History, ledger: &mut Store) -> Result<()> {
        let (sender, batches) = sync_channel(1);
        // Memory is freed fastest by the thread that took it.
        let (giver, returned) = channel();
        let bar = crate::source::progress(None, "storing {human_pos} jobs");
        let mut jobs = self.jobs;
        std::thread::scope(|scope| {
            let intake = &mut *self;
            let producer = scope.spawn(move || {
                intake.each_batch(&history, |batch| {
                    returned.try_iter().for_each(drop::<Batch>);
                    Ok(sender.send(batch)?)
                })
            });
            for (number, mut batch) in batches.into_iter().enumerate() {
                if number > 0 {
                    std::thread::sleep(PAUSE);
                }
                jobs += ledger.store(&mut batch).context(STOPPED)?;
                bar.set_position(jobs.total());
                let _ = giver.send(batch);
            }
            producer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).context(STOPPED)
        })?;
        self.jobs = jobs;
        Ok(())
    }

    pub fn counts(&self) -> impl Iterator<Item = (Text, Receipt)> {
        self.receipts.clone().into_iter().filter(|_| !self.has_repeats)
    }

    pub fn receipts(&self) -> impl Iterator<Item = Item> {
        self.counts().map(|(cluster, receipt)| {
            Item::Site(Box::new(SiteRecord { cluster, revision: 0, deleted: false, fact: Fact::Import(receipt) }))
        })
    }

    pub fn summary(&self) -> String {
        let named: Vec<_> = self.clusters.iter().filter_map(Text::known).collect();
        let whose = if named.is_empty() { self.source.clone() } else { named.join(", ") };
        let Tally { new, updated, unchanged } = self.jobs;
        let (jobs, steps) = (count(self.jobs.total(), "job"), count(self.steps, "step"));
        let held =
            self.nodes.map_or(format!("{jobs} with {steps}"), |nodes| format!("{} with {jobs}", count(nodes, "node")));
        format!("{}: {held}; {new} new, {updated} updated, {unchanged} unchanged", printable(&whose))
    }

    pub fn remarks(&self) -> impl Iterator<Item = String> {
        let remarks = [
            (self.rejected, "rows that could not be used, which sledger audit shows"),
            (self.timeless, "jobs with no times, which sacct lists only by id or from -S 1970-01-01"),
        ];
        remarks.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{what}: {count}"))
    }
}
