//! A job in three sentences: why it failed, what it wasted, and whether its load was even.

use sledger_model::{
    Assessment, Bytes, Digest, Direction, Exit, Micros, Note, Record, Resource, State, Statistic, Step, StepId,
    Timestamp, Use, hostlist,
};

use crate::human::{self, count, whole_percent};
use crate::people;

/// An efficiency above this is no waste.
const GOOD: f64 = 0.7;

/// The least busy at under this share of the busiest is uneven.
const EVEN: f64 = 0.75;

/// Below this, loads are noise.
const SOME_WORK: Micros = Micros(2_000_000);

#[derive(Default)]
pub struct Diagnosis {
    pub failure: Option<String>,
    pub waste: Option<String>,
    /// With whether it was even.
    pub balance: Option<(bool, String)>,
}

impl Diagnosis {
    pub fn of(record: &Record, digest: &Digest, now: Timestamp) -> Self {
        let balances = [of_nodes(record), of_tasks(record)];
        let balance = balances.into_iter().flatten().min_by_key(|(is_even, _)| *is_even);
        Self { failure: failure(record, now), waste: waste(digest), balance }
    }

    pub fn sentences(&self) -> impl Iterator<Item = &str> {
        [self.failure.as_deref(), self.waste.as_deref(), self.balance.as_ref().map(|(_, words)| &**words)]
            .into_iter()
            .flatten()
    }
}

fn step_name(step: &Step) -> String {
    match (step.id, step.name.known()) {
        (StepId::Batch, _) => "the batch script".to_owned(),
        (StepId::Numbered(number), Some(name)) => format!("step {number} ({})", human::clipped(name, 30)),
        (StepId::Numbered(number), None) => format!("step {number}"),
        (id, _) => format!("the {id} step"),
    }
}

fn on(nodes: &str) -> String {
    if nodes.is_empty() { String::new() } else { format!(" on {}", human::clipped(nodes, 60)) }
}

/// The node that a statistic such as `MaxNode` names.
fn node_of(step: &Step, resource: Resource, statistic: Statistic) -> Option<String> {
    let mut node = String::new();
    hostlist::write_nth(&mut node, &step.nodes, step.statistics.get(&resource, Direction::In, statistic)?)
        .map(|()| node)
}

fn signal_name(signal: u8) -> Option<&'static str> {
    Some(match signal {
        1 => "SIGHUP",
        2 => "SIGINT",
        4 => "SIGILL, an instruction that this processor lacks",
        6 => "SIGABRT, an abort",
        7 => "SIGBUS, a bus error",
        8 => "SIGFPE, an arithmetic fault",
        9 => "SIGKILL",
        11 => "SIGSEGV, a segmentation fault",
        13 => "SIGPIPE, a closed pipe",
        15 => "SIGTERM",
        24 => "SIGXCPU, the limit on CPU time",
        25 => "SIGXFSZ, the limit on file size",
        _ => return None,
    })
}

fn cause(exit: Option<Exit>) -> String {
    let aside = |words: Option<String>| words.map(|words| format!(" ({words})")).unwrap_or_default();
    match exit {
        Some(Exit::Signal(signal @ ..=64)) => {
            format!("was killed by signal {signal}{}", aside(signal_name(signal).map(Into::into)))
        }
        Some(Exit::Code(code @ 1..)) => {
            let meaning = match code {
                126 => Some("a shell's code for a file that cannot be run".to_owned()),
                127 => Some("a shell's code for a command that was not found".to_owned()),
                _ => code.checked_sub(128).and_then(signal_name).map(|signal| format!("a shell's code for {signal}")),
            };
            format!("exited with code {code}{}", aside(meaning))
        }
        _ => "failed with no exit code".to_owned(),
    }
}

fn out_of_memory(record: &Record) -> String {
    let killed = record.steps.iter().filter(|step| step.progress.state == Some(State::OutOfMemory));
    // The kill is noted in every step of the job on that node, so the one that was largest is the cause.
    let step = killed.max_by_key(|step| (step.id != StepId::Extern, step.peak(&Resource::Memory), step.id));
    let limit = record.memory_limit_reached().map(|limit| format!(": it needed more than {}", human::bytes(limit)));
    let each = if record.job.number_of_nodes() > Some(1) && limit.is_some() { " on one node" } else { "" };
    let nodes = step.map_or(record.job.nodes.to_string(), |step| {
        node_of(step, Resource::Memory, Statistic::MaxNode).unwrap_or(step.nodes.to_string())
    });
    format!(
        "{} was killed for memory{}{}{each}",
        step.map_or("it".to_owned(), step_name),
        on(&nodes),
        limit.unwrap_or_default()
    )
}

fn failure(record: &Record, now: Timestamp) -> Option<String> {
    let Record { job, steps, notes, .. } = record;
    let numbered = || steps.iter().filter(|step| matches!(step.id, StepId::Numbered(_)));
    let is_failed =
        |step: &&Step| step.progress.is_finished() && step.progress.exit.is_some_and(|exit| exit != Exit::SUCCESS);
    let told = |step: &Step| format!("{} {}{}", step_name(step), cause(step.progress.exit), on(&step.nodes));
    let under_way = || {
        let is_cut_off = |step: &&Step| {
            step.id != StepId::Extern
                && step.progress.state != Some(State::Completed)
                && step.progress.end >= job.progress.end
        };
        let step = steps.iter().rfind(is_cut_off);
        step.map(|step| format!(", while {} ran{}", step_name(step), on(&step.nodes))).unwrap_or_default()
    };
    let after = || {
        Assessment::of(record, now)
            .elapsed
            .map_or(" before it started".to_owned(), |elapsed| format!(" after {}", human::time(elapsed)))
    };
    let was_killed = steps.iter().any(|step| step.progress.state == Some(State::OutOfMemory));
    let words = match job.progress.state? {
        State::OutOfMemory => out_of_memory(record),
        State::Failed if was_killed => out_of_memory(record),
        State::Failed => {
            // srun passes a step's status on, and the script ends with that of its last command.
            let status = |exit: Option<Exit>| exit.map(Exit::shell_status);
            let passed_on =
                numbered().filter(is_failed).rfind(|step| status(step.progress.exit) == status(job.progress.exit));
            let script = steps.iter().find(|step| step.id == StepId::Batch);
            let itself = || {
                format!(
                    "{} {}{}",
                    script.map_or("it".to_owned(), step_name),
                    cause(job.progress.exit),
                    on(script.map_or(&job.nodes, |step| &step.nodes))
                )
            };
            let before =
                || numbered().find(is_failed).map(|step| format!(", after {}", told(step))).unwrap_or_default();
            passed_on.map_or_else(|| itself() + &before(), told)
        }
        State::Completed if was_killed => format!("the job completed, but {}", out_of_memory(record)),
        State::Completed => format!(
            "the job completed, but {}",
            told(numbered().filter(|step| step.progress.state == Some(State::Failed)).find(is_failed)?)
        ),
        State::Timeout => {
            let limit = job
                .time_limit
                .and_then(|limit| limit.seconds())
                .map(|limit| format!(" of {}", human::time(limit.micros())));
            format!("it reached its time limit{}{}", limit.unwrap_or_default(), under_way())
        }
        State::Cancelled => {
            let by = job.progress.cancelled_by.map(|uid| match Some(uid) == job.uid {
                true => " by its owner".to_owned(),
                false => format!(" by {}", people::user_name(uid).unwrap_or(format!("uid {uid}").into())),
            });
            format!("it was cancelled{}{}{}", by.unwrap_or_default(), after(), under_way())
        }
        State::NodeFail | State::BootFail => {
            let node = notes.text(Note::FailedNode).or(hostlist::is_one_host(&job.nodes).then_some(&job.nodes));
            let fault = if job.progress.state == Some(State::BootFail) {
                "did not boot".to_owned()
            } else {
                format!("failed{}", after())
            };
            format!(
                "{} {fault}, which is no fault of the job's",
                node.map_or("one of its nodes".to_owned(), |node| format!("node {node}"))
            )
        }
        State::Preempted => format!("it was preempted{}{}", after(), under_way()),
        State::Deadline => "it could not end before its deadline".to_owned(),
        _ => return None,
    };
    Some(human::sentence(&words))
}

fn waste(job: &Digest) -> Option<String> {
    let is_poor = |used: &Use| used.efficiency() < GOOD;
    let idle = |used: Option<Use>, held: Option<u64>, noun| {
        let (used, held) = (used.filter(is_poor)?, held?);
        let hours = Some(used.idle() / 3600.0)
            .filter(|hours| *hours >= 0.05)
            .map(|hours| format!(" ({} {noun}-hours)", human::amount(hours)));
        Some(format!(
            "left {} idle {} of the time{}",
            if held == 1 { format!("its {noun}") } else { format!("its {}", count(held, noun)) },
            whole_percent(1.0 - used.efficiency()),
            hours.unwrap_or_default()
        ))
    };
    let memory = || {
        // Slurm's first sample of a short job says nothing of its peak.
        job.memory_use().filter(is_poor).and(job.measured_peak())?;
        let (peak, held) = (job.peak_memory?.value, job.memory?.bytes());
        Some(format!("never needed {} of its {} of memory", human::bytes(held - peak), human::bytes(held)))
    };
    let parts = [idle(job.gpu_use(), job.gpus, "GPU"), idle(job.cpu_use(), job.cpus.map(u64::from), "CPU"), memory()];
    let lead = if job.state.is_some_and(|state| !state.is_final()) { "So far it" } else { "It" };
    match &parts.into_iter().flatten().collect::<Vec<_>>()[..] {
        [] => None,
        [only] => Some(format!("{lead} {only}.")),
        [most @ .., last] => Some(format!("{lead} {}, and {last}.", most.join(", "))),
    }
}

fn of_nodes(record: &Record) -> Option<(bool, String)> {
    let nodes = record.nodes();
    let loads: Vec<_> = nodes.iter().filter_map(|node| Some((node.usage.cpu?.value.total(), &node.name))).collect();
    let ((least, idlest), (most, busiest)) =
        (*loads.iter().min()?, *loads.iter().max().filter(|(most, _)| loads.len() > 1 && *most >= SOME_WORK)?);
    let peaks = || nodes.iter().filter_map(|node| Some((node.usage.needed_memory?.value, &node.name)));
    let lopsided =
        peaks().min().zip(peaks().max()).filter(|((least, _), (most, _))| *most > least.times(2u32) + Bytes(1 << 30));
    Some(match lopsided {
        _ if least.share_of(most)? < EVEN => (
            false,
            format!(
                "Its nodes were unevenly loaded: {busiest} used {} of CPU time, and {idlest} only {}.",
                human::time(most),
                human::time(least)
            ),
        ),
        Some(((least, emptiest), (most, fullest))) => (
            false,
            format!(
                "Its memory was uneven: {fullest} needed {}, and {emptiest} only {}.",
                human::bytes(most),
                human::bytes(least)
            ),
        ),
        None => (true, format!("Its {} measured nodes were evenly loaded.", loads.len())),
    })
}

/// Of the step with several tasks that did the most work.
fn of_tasks(record: &Record) -> Option<(bool, String)> {
    let parallel = record.steps.iter().filter(|step| matches!(step.id, StepId::Numbered(_)) && step.tasks > Some(1));
    let step = parallel.max_by_key(|step| step.cpu.map(|cpu| cpu.total()))?;
    let get = |statistic| step.statistics.get(&Resource::Cpu, Direction::In, statistic);
    let [least, most] = [Statistic::Min, Statistic::Max].map(|statistic| get(statistic).map(Micros::from_millis));
    let (least, most) = (least?, most.filter(|most| *most >= SOME_WORK)?);
    let task = |rank, node, otherwise: &str| {
        let node = node_of(step, Resource::Cpu, node).filter(|_| !hostlist::is_one_host(&step.nodes));
        get(rank).map_or(otherwise.to_owned(), |rank| format!("task {rank}")) + &on(&node.unwrap_or_default())
    };
    let (tasks, name) = (count(step.tasks?, "task"), step_name(step));
    if least.share_of(most)? >= EVEN {
        return Some((true, format!("The {tasks} of {name} were evenly loaded.")));
    }
    let (busiest, idlest) = (
        task(Statistic::MaxTask, Statistic::MaxNode, "the busiest"),
        task(Statistic::MinTask, Statistic::MinNode, "the idlest"),
    );
    let words = format!(
        "The {tasks} of {name} were unevenly loaded: {busiest} used {} of CPU time, and {idlest} only {}.",
        human::time(most),
        human::time(least)
    );
    Some((false, words))
}
