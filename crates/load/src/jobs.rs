//! Made-up jobs, as Slurm lists them and as agents report them.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::{LazyLock, Mutex};
use std::time::SystemTime;

use minicbor::bytes::ByteVec;
use sledger_model::{
    Basis, Bytes, CpuTime, Figure, Hardware, Increase, JobId, Metric, Micros, NodeReport, Place, Point, Present,
    Program, Seconds, Series, Stage, StepId, Text, Timestamp, Usage, Visit,
};
use sledger_protocol::{Moment, Parcel};

const CLUSTER: &str = "load";
pub const HEADER: &str = "JobID|JobIDRaw|Cluster|User|Account|JobName|State|Submit|Start|End|NodeList|NTasks\n";

/// The whole job, and the steps that every batch job has.
pub const USUAL_PARTS: [Option<StepId>; 3] = [None, Some(StepId::Batch), Some(StepId::Extern)];

pub fn now() -> Moment {
    let uptime = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().into();
    Moment { boot: "boot".into(), uptime, time: SystemTime::now().into() }
}

pub fn name_of(node: u32) -> Text {
    format!("n{node}").into()
}

/// Each job's own, so that a lost report shows.
pub fn memory_of(job: u32) -> Bytes {
    Bytes::from_kib((1 << 20) + u64::from(job))
}

/// From 0 to below `limit`, and the same on every run.
pub fn scrambled(seed: impl Hash, limit: u64) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(seed) % limit
}

/// Of a busy process, sampled each second. Making one anew for each report would cost more than the server's work.
fn series_of(age: Seconds) -> Series {
    static MADE: LazyLock<Mutex<HashMap<u64, Series>>> = LazyLock::new(Mutex::default);
    let points = age.0.min(Series::MAX_POINTS as u64 - 1);
    let make = || {
        let (mut series, mut point) = (Series::default(), Point::origin(Micros(0)));
        series.push(point);
        for second in 1..=points {
            let noise = |field, limit| scrambled((second, field), limit);
            let memory = Bytes((900 << 20) + noise(0, 100 << 20));
            point.time = Seconds(second).micros() + Micros(noise(1, 3000));
            point.cpu += Micros(700_000 + noise(2, 300_000));
            (point.memory_low, point.memory_high) = (Some(memory - Bytes(noise(3, 50 << 20))), Some(memory));
            point.read = point.read.map(|read| read + Bytes(noise(4, 10 << 20)));
            point.written = point.written.map(|written| written + Bytes(noise(5, 1 << 20)));
            series.push(point);
        }
        series.compacted()
    };
    MADE.lock().expect("a panic ends the program").entry(points).or_insert_with(make).clone()
}

/// So that making them does not hold the generator up while it times the server.
pub fn prepare_series() {
    (0..Series::MAX_POINTS as u64).for_each(|age| drop(series_of(Seconds(age))));
}

#[derive(Clone, Copy)]
pub struct Job {
    pub id: u32,
    pub node: u32,
    pub start: Timestamp,
    /// On each node, in a numbered step.
    pub tasks: u32,
}

impl Job {
    /// A line for it and one for each step. `shown` is its id as sacct prints it.
    pub fn listed(&self, shown: &str, nodes: &str, steps: &[(StepId, u32)], end: Option<Timestamp>) -> String {
        let (id, start, user) = (self.id, self.start.0, self.id % 200);
        let (state, end) = end.map_or(("RUNNING", "Unknown".to_owned()), |end| ("COMPLETED", end.0.to_string()));
        let rest = format!("a{}|work|{state}|{start}|{start}|{end}", user / 10);
        let step = |(step, tasks): &(StepId, u32)| {
            let nodes = if *step == StepId::Batch { &name_of(self.node) } else { nodes };
            format!("{shown}.{step}|{id}.{step}|{CLUSTER}||{rest}|{nodes}|{tasks}\n")
        };
        format!("{shown}|{id}|{CLUSTER}|u{user}|{rest}|{nodes}|\n") + &steps.iter().map(step).collect::<String>()
    }

    /// On its one node, with its usual steps.
    pub fn listed_as(&self, shown: impl ToString, end: Option<Timestamp>) -> String {
        self.listed(&shown.to_string(), &name_of(self.node), &[(StepId::Batch, 1), (StepId::Extern, 1)], end)
    }

    fn usage(&self, seed: u32, age: Seconds, stage: Stage) -> Usage {
        fn exact<T>(value: T) -> Option<Figure<T>> {
            Some(Figure { value, basis: Basis::Exact })
        }
        let noise = |field, limit| scrambled((self.id, self.node, seed, field), limit);
        let (memory, traffic) = (memory_of(self.id), |field| Bytes(noise(field, 1 << 24)));
        let present =
            Present { memory, cpu: Micros(noise(0, 1_000_000)), read: Some(traffic(1)), written: Some(traffic(2)) };
        Usage {
            cpu: exact(CpuTime::new(
                Micros(700_000 + noise(3, 200_000)).times(age.0),
                Micros(noise(4, 9000)).times(age.0),
            )),
            needed_memory: exact(memory),
            charged_memory: exact(memory + traffic(5)),
            virtual_size: exact(memory.times(2u32) + traffic(6)),
            major_faults: exact(noise(7, 100)),
            minor_faults: exact(noise(8, 1_000_000)),
            read: exact(traffic(1).times(age.0)),
            written: exact(traffic(2).times(age.0)),
            present: (stage == Stage::Running).then_some(present),
        }
    }

    /// On a step, or on the whole job.
    pub fn report(&self, step: Option<StepId>, age: Seconds, stage: Stage, with_series: bool) -> NodeReport {
        let (job, node) = (JobId(self.id), name_of(self.node));
        let token = scrambled((self.id, self.node), u64::MAX) as i64;
        let visit = Visit { cluster: CLUSTER.into(), node, job, token, began: self.start };
        let mut report = NodeReport { visit, stage, taken: age.micros(), ..NodeReport::default() };
        (report.is_whole_job, report.has_cpu_counter) = (step.is_none(), step.is_some());
        let (measured, busy) = (&mut report.measured, if step == Some(StepId::Extern) { Seconds(1) } else { age });
        (measured.elapsed, measured.usage) = (age.micros(), self.usage(0, busy, stage));
        let counter = |metric| {
            let amount = scrambled((self.id, self.node, metric as u8), 1 << 24) * age.0;
            Increase { hardware: Hardware::Network, device: "eth0".into(), metric, amount }
        };
        measured.hardware.increases = [Metric::ReceivedBytes, Metric::SentBytes].map(counter).into();
        if let Some(step) = step {
            let tasks = if matches!(step, StepId::Numbered(_)) { self.tasks } else { 1 };
            let first = if tasks > 1 { self.node * tasks } else { 0 };
            let program =
                |name: &str| Program { name: name.into(), processes: 1, cpu: busy.micros(), peak_memory: None };
            (measured.id, measured.programs) = (step, ["bash", "solver"].map(program).into());
            measured.tasks = (0..tasks).map(|task| self.usage(task, busy, stage)).collect();
            measured.places = (0..tasks).map(|task| Place { rank: Some(first + task), node: None }).collect();
            measured.pids.extend((stage == Stage::Running).then(|| (Text::default(), vec![self.id, self.id + 1])));
        }
        if with_series {
            report.series = series_of(busy);
        }
        report
    }

    pub fn usual_reports(&self, age: Seconds, stage: Stage, with_series: bool) -> [NodeReport; 3] {
        USUAL_PARTS.map(|part| self.report(part, age, stage, with_series))
    }
}

pub fn sealed(reports: impl IntoIterator<Item = NodeReport>) -> ByteVec {
    Parcel::seal(&[Parcel { made: now(), reports: reports.into_iter().collect() }]).into()
}
