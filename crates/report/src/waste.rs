//! Who and what left the most idle.

use anyhow::Result;
use sledger_model::{Amounts, Breakdown, Grouping, Key, Line, Query, Timestamp};
use sledger_slurm::moment::Clock;

use crate::History;
use crate::human::whole_percent;
use crate::idle::{self, Idle};
use crate::sheet::{Column, Unit};
use crate::usage::{self, By, RESOURCES};

pub const WHO: [Key; 1] = [Key::User];
pub const WHAT: [Key; 2] = [Key::User, Key::Name];

#[derive(Default)]
pub struct Waste {
    pub total: Option<Line>,
    pub users: Vec<Line>,
    pub names: Vec<Line>,
}

/// CPUs, memory and GPUs have no common unit. So a line ranks by its largest share of all that was idle of any one.
pub fn worst(mut lines: Vec<Line>, total: &Amounts, most: usize) -> Vec<Line> {
    let share = |line: &Line| {
        let shares = RESOURCES
            .iter()
            .filter_map(|of| Some(of(&line.amounts).idle()? / of(total).idle().filter(|all| *all > 0.0)?));
        shares.fold(0.0, f64::max)
    };
    lines.retain(|line| share(line) > 0.0);
    lines.sort_by(|one, other| share(other).total_cmp(&share(one)));
    lines.truncate(most);
    lines
}

impl Waste {
    pub fn of(history: &mut dyn History, query: Query, now: Timestamp, most: usize) -> Result<Self> {
        let groupings =
            [&[][..], &WHO, &WHAT].map(|keys| Grouping { keys: keys.to_vec(), ..Grouping::default() }).into();
        let query = usage::for_sums(history, query)?;
        let mut lines = history.usage(&Breakdown { query, groupings, now, ..Breakdown::default() })?.into_iter();
        let total = lines.next().and_then(|mut total| total.pop());
        let amounts = total.as_ref().map(|total| total.amounts).unwrap_or_default();
        let [users, names] = [(); 2].map(|()| worst(lines.next().unwrap_or_default(), &amounts, most));
        Ok(Self { total, users, names })
    }

    pub fn in_words(&self, window: &str, clock: &Clock) -> String {
        let Some(total) = &self.total else { return format!("No job ran {window}.") };
        let units = [(Unit::HeldSeconds, "CPU"), (Unit::ByteSeconds, "GiB"), (Unit::HeldSeconds, "GPU")];
        let part = |(of, (unit, name)): (usage::Resource, (Unit, &str))| {
            let account = of(&total.amounts);
            let (all, measured) = (unit.words(account.allocated?, clock), account.measured()?);
            Some(match account.idle() {
                Some(idle) => {
                    format!("{} of {all} {name}-hours ({} measured)", unit.words(idle, clock), whole_percent(measured))
                }
                None => format!("an unknown part of {all} {name}-hours"),
            })
        };
        let parts: Vec<_> = RESOURCES.into_iter().zip(units).filter_map(part).collect();
        format!(
            "Left idle {window}: {}.",
            if parts.is_empty() { "nothing was held for long".to_owned() } else { parts.join(", ") }
        )
    }
}

pub fn columns(keys: &[Key], clock: &Clock) -> Vec<Column<Line>> {
    let figures = [
        ("cpu_idle_seconds", "Idle CPU-h"),
        ("gpu_idle_seconds", "Idle GPU-h"),
        ("memory_idle_byte_seconds", "Idle GiB-h"),
        ("cpu_efficiency", "CPU%"),
        ("gpu_efficiency", "GPU%"),
        ("memory_efficiency", "Mem%"),
        ("jobs", "Jobs"),
        ("cpu_measured", "Measured"),
    ];
    usage::showing(By::keys(keys).columns(clock), &figures)
}

/// The three lists as one, for programs.
pub struct Row {
    section: &'static str,
    line: Line,
    idle: Option<Idle>,
}

impl Row {
    pub fn all(waste: Waste, idle: Vec<Idle>) -> Vec<Self> {
        let summed = |section| move |line| Self { section, line, idle: None };
        let running = |idle: Idle| {
            let labels = vec![crate::people::name_if_known(&idle.job.payer).into(), idle.job.particulars.name.clone()];
            Self { section: "running", line: Line { labels, ..Line::default() }, idle: Some(idle) }
        };
        let users = waste.users.into_iter().map(summed("user"));
        users.chain(waste.names.into_iter().map(summed("name"))).chain(idle.into_iter().map(running)).collect()
    }

    pub fn columns(clock: &Clock) -> Vec<Column<Self>> {
        let is_label = |key: &str| ["user", "name"].contains(&key);
        let summed = By::keys(&WHAT)
            .columns(clock)
            .into_iter()
            .filter(|column| column.key != "cost" && !column.key.starts_with("wait_"));
        let summed = summed.map(|column| match is_label(column.key) {
            true => column.within(|row: &Self| Some(&row.line)),
            false => column.within(|row: &Self| row.idle.is_none().then_some(&row.line)),
        });
        let running = idle::columns().into_iter().filter(|column| !is_label(column.key));
        let running = running.map(|column| column.within(|row: &Self| row.idle.as_ref()));
        [Column::text("section", |row: &Self| row.section.into())].into_iter().chain(summed).chain(running).collect()
    }
}
