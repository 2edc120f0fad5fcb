//! What was repaired or is doubted in a whole ledger, and whether it holds what its sources did.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use sledger_model::{Finding, Holdings, Receipt, Record, Rejected, Source, Text, Timestamp};

use crate::human::{self, clipped, printable};
use crate::{View, prepare};

const EXAMPLES: usize = 3;

#[derive(Default)]
struct Occurrences {
    jobs: u64,
    examples: Vec<String>,
}

struct Check {
    /// Empty if the source did not name it.
    cluster: Text,
    receipt: Receipt,
    /// Of the jobs submitted in the time that the source covers.
    in_ledger: Holdings,
}

impl Check {
    fn is_short(&self) -> bool {
        self.in_ledger.jobs < self.receipt.holdings.jobs || self.in_ledger.cpu_time < self.receipt.holdings.cpu_time
    }

    fn verdict(&self) -> &'static str {
        match (self.is_short(), self.in_ledger == self.receipt.holdings) {
            (true, _) => "SHORT",
            (false, true) => "equal",
            (false, false) => "more, from other imports",
        }
    }
}

pub struct Audit {
    jobs: u64,
    findings: BTreeMap<Finding, Occurrences>,
    checks: Vec<Check>,
    rejected_count: u32,
    rejected: Vec<Rejected>,
}

impl Audit {
    /// Each receipt comes with its cluster.
    pub fn new(receipts: Vec<(Text, Receipt)>, (rejected_count, rejected): (u32, Vec<Rejected>)) -> Self {
        let checks = receipts
            .into_iter()
            .map(|(cluster, receipt)| Check { cluster, receipt, in_ledger: Holdings::default() })
            .collect();
        Self { jobs: 0, findings: BTreeMap::new(), checks, rejected_count, rejected }
    }

    pub fn add(&mut self, mut record: Record, now: Timestamp) {
        self.jobs += 1;
        let job = &record.job;
        let covers = |check: &&mut Check| {
            check.receipt.submitted.contains(&job.filed_at())
                && check.cluster.known().map_or(job.source != Source::Run, |name| name == &*job.cluster)
        };
        self.checks.iter_mut().filter(covers).for_each(|check| check.in_ledger.add(job));
        prepare(&mut record, View::Repaired, now);
        for finding in record.findings.iter() {
            let seen = self.findings.entry(finding).or_default();
            seen.jobs += 1;
            if seen.examples.len() < EXAMPLES {
                seen.examples.push(crate::job::id(&record.job));
            }
        }
    }

    pub fn is_short(&self) -> bool {
        self.checks.iter().any(Check::is_short)
    }

    pub fn text(&self) -> String {
        let mut text = format!("The ledger has {}.\n", human::count(self.jobs, "job"));
        for (title, repairs) in [("Repaired when shown", true), ("Flagged, where the truth cannot be told", false)] {
            let describe = |(finding, seen): (&Finding, &Occurrences)| {
                let (name, jobs) = (finding.name(), human::count(seen.jobs, "job"));
                format!("  {name}: {jobs}, such as {}\n      {}\n", seen.examples.join(", "), finding.explanation())
            };
            let lines: String =
                self.findings.iter().filter(|(finding, _)| finding.is_repair() == repairs).map(describe).collect();
            text += &format!("\n{title}:\n{}", if lines.is_empty() { "  nothing\n" } else { &lines });
        }
        text += &format!("\nRows that imports could not use: {}\n", self.rejected_count);
        for row in &self.rejected {
            text +=
                &format!("  {}: {}\n      {}\n", printable(&row.place), printable(&row.cause), clipped(&row.row, 200));
        }
        for check in &self.checks {
            let row = |label: &str, held: Holdings| {
                [
                    format!("  {label}"),
                    human::count(held.jobs, "job"),
                    format!("{} CPU-seconds allocated", held.cpu_time.0),
                ]
            };
            let cluster =
                check.cluster.known().map(|name| format!(", cluster {}", printable(name))).unwrap_or_default();
            text += &format!("\nAgainst {}{cluster}: {}\n", printable(&check.receipt.source), check.verdict());
            text += &human::table(&[row("source", check.receipt.holdings), row("ledger", check.in_ledger)]);
        }
        text
    }

    pub fn json(&self) -> Value {
        let finding = |(finding, seen): (&Finding, &Occurrences)| {
            let kind = if finding.is_repair() { "repair" } else { "flag" };
            json!({ "name": finding.name(), "kind": kind, "explanation": finding.explanation(), "jobs": seen.jobs, "examples": seen.examples })
        };
        let holdings = |held: Holdings| json!({ "jobs": held.jobs, "allocated_cpu_seconds": held.cpu_time.0 });
        let check = |check: &Check| {
            json!({
                "source": &*check.receipt.source,
                "cluster": check.cluster.known(),
                "in_source": holdings(check.receipt.holdings),
                "in_ledger": holdings(check.in_ledger),
                "short": check.is_short(),
            })
        };
        json!({
            "jobs": self.jobs,
            "findings": self.findings.iter().map(finding).collect::<Value>(),
            "rejected_rows": self.rejected_count,
            "rejected": self.rejected.iter().map(|row| json!({ "place": row.place, "cause": row.cause, "row": row.row })).collect::<Value>(),
            "sources": self.checks.iter().map(check).collect::<Value>(),
        })
    }
}
