//! Running jobs: what they use now, beside what they hold.

use sledger_model::{
    Assessment, Bytes, GpuLoad, Measurement, Parts, Present, Query, Record, Seconds, State, Text, Timestamp, Window,
};

use crate::human::{self, clipped};

/// An older reading says nothing of the present.
pub const STALE_AFTER: Seconds = Seconds(30);

pub struct Running {
    pub id: String,
    pub cluster: Text,
    pub partition: Text,
    pub account: Text,
    pub user: Text,
    pub name: Text,
    pub elapsed: Seconds,
    pub cpus: Option<u32>,
    pub memory: Option<Bytes>,
    pub gpus: Option<u64>,
    pub present: Option<Present>,
    pub gpu_load: Option<GpuLoad>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Cpu,
    Memory,
    Gpu,
    Io,
    /// By the CPUs that are held and not used.
    Idle,
    Elapsed,
}

impl Running {
    /// Narrows a query to the jobs that have started and not ended.
    pub fn query(query: Query, now: Timestamp) -> Query {
        // The controller's clock may be ahead of ours.
        let window = Window { start: now + Seconds(3600), end: Timestamp::MAX };
        Query { window, states: vec![State::Running], parts: Parts { steps: true, ..Parts::default() }, ..query }
    }

    /// Its measurement, if that says anything of the present.
    pub fn current(record: &Record, now: Timestamp) -> Option<&Measurement> {
        record
            .measurement
            .as_deref()
            .filter(|measured| measured.taken.is_some_and(|taken| now.since(taken) <= STALE_AFTER))
    }

    /// Of a prepared record.
    pub fn of(record: &Record, now: Timestamp) -> Self {
        let (job, held) = (&record.job, Assessment::of(record, now));
        let current = Self::current(record, now);
        Self {
            id: crate::job::id(job),
            cluster: job.cluster.clone(),
            partition: job.partition.clone(),
            account: job.account.clone(),
            user: job.user.clone(),
            name: job.name.clone(),
            elapsed: job.progress.elapsed(now),
            cpus: held.cpus,
            memory: held.requested_memory,
            gpus: held.gpus,
            present: current.and_then(|measured| measured.usage.present),
            gpu_load: current.and_then(|measured| measured.hardware.gpu_load_now),
        }
    }

    /// The highest is shown first, and a job without the figure last.
    pub fn rank(&self, order: Order) -> Option<u64> {
        match order {
            Order::Cpu => Some(self.present?.cpu.0),
            Order::Memory => Some(self.present?.memory.0),
            Order::Gpu => Some(self.gpu_load?.busy?.0),
            Order::Io => Some((self.present?.read? + self.present?.written?).0),
            Order::Idle => Some((Seconds(self.cpus?.into()).micros() - self.present?.cpu).0),
            Order::Elapsed => Some(self.elapsed.0),
        }
    }

    fn row(&self) -> [String; 9] {
        let of = |used: Option<String>, held: Option<String>| match (used.unwrap_or("-".to_owned()), held) {
            (used, Some(held)) => format!("{used} of {held}"),
            (used, None) => used,
        };
        let rate = |bytes: Option<Bytes>| bytes.map_or("-".to_owned(), |bytes| format!("{}/s", human::bytes(bytes)));
        let busy = |time: sledger_model::Micros| format!("{:.2}", time.as_seconds());
        [
            self.id.clone(),
            clipped(&self.user, 12),
            sledger_slurm::written(|out| sledger_slurm::duration::write(out, self.elapsed)),
            of(self.present.map(|now| busy(now.cpu)), self.cpus.map(|cpus| cpus.to_string())),
            of(self.present.map(|now| human::bytes(now.memory)), self.memory.map(human::bytes)),
            of(
                self.gpu_load.and_then(|load| load.busy).map(busy),
                self.gpus.filter(|gpus| *gpus > 0).map(|gpus| gpus.to_string()),
            ),
            rate(self.present.and_then(|now| now.read)),
            rate(self.present.and_then(|now| now.written)),
            clipped(&self.name, 40),
        ]
    }
}

/// With `room`, in columns and lines, as much as fits.
pub fn screen(jobs: &[Running], room: Option<(usize, usize)>) -> String {
    let (width, height) = room.unwrap_or((usize::MAX, usize::MAX));
    let measured = || jobs.iter().filter_map(|job| Some((job.present?, job.cpus.unwrap_or(0))));
    let (busy, held) =
        measured().fold((0.0, 0), |(busy, held), (now, cpus)| (busy + now.cpu.as_seconds(), held + u64::from(cpus)));
    let summary = match measured().count() {
        0 => format!("{} running", human::count(jobs.len() as u64, "job")),
        count => format!(
            "{} running; {count} measured, with {busy:.1} of {} busy",
            human::count(jobs.len() as u64, "job"),
            human::count(held, "CPU")
        ),
    };
    let header =
        ["Job", "User", "Elapsed", "CPUs busy", "Memory", "GPUs busy", "Read", "Written", "Name"].map(str::to_owned);
    let rows: Vec<_> =
        [header].into_iter().chain(jobs.iter().take(height.saturating_sub(3)).map(Running::row)).collect();
    [summary.as_str()]
        .into_iter()
        .chain(human::table(&rows).lines())
        .map(|line| clipped(line, width.max(2)) + "\n")
        .collect()
}
