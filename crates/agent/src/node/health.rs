//! What the agent says of itself and of its node.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use rustix::process::{Pid, getpid};
use sledger_collect::cgroup::Version;
use sledger_collect::{Root, clock};
use sledger_model::{Bytes, JobId, Micros, NodeStatus, Problem, StepId, Text};

use super::roster::daemon_of;
use super::tracker::Tracker;

#[derive(Default)]
pub struct Health {
    /// The uptime and our CPU time at the last few checks.
    costs: VecDeque<(Micros, Duration)>,
    private_memory: Option<Bytes>,
    /// The slurmstepd that no cgroup led to at the last check, and those that were so at the one before too.
    unplaced: BTreeSet<(JobId, StepId)>,
    lost: Vec<(JobId, StepId)>,
}

/// This process, the courier and the probes.
fn family() -> impl Iterator<Item = Pid> {
    Root::default().process(getpid()).children(1).into_iter().chain([getpid()])
}

impl Health {
    /// It reads a file for each process on the node.
    pub fn check(&mut self, tracker: &Tracker, uptime: Micros) {
        self.costs.push_back((uptime, family().filter_map(clock::process_cpu).sum()));
        self.costs.pop_front_if(|(then, _)| uptime - *then > Micros(150_000_000));
        self.private_memory = family().map(|pid| Root::default().process(pid).proportional_memory()).sum();
        let others = tracker.root.pids().filter(|pid| !tracker.roster.has(*pid));
        let unplaced: BTreeSet<_> = others.filter_map(|pid| daemon_of(&tracker.root, pid)).collect();
        self.lost = unplaced.intersection(&self.unplaced).copied().collect();
        self.unplaced = unplaced;
    }

    fn cpu(&self) -> Option<Micros> {
        let ((then, before), (now, after)) = (self.costs.front()?, self.costs.back()?);
        Some(Micros((Micros::from(after.saturating_sub(*before)).share_of(*now - *then)? * 1e6) as u64))
    }

    fn problems(&self, tracker: &Tracker) -> Vec<Problem> {
        let deaf = tracker.events.as_ref().err().map(|error| {
            let cause = format!("exits cannot be heard ({error}), so short processes are missed");
            Problem::new(cause, "run the agent as root, outside any container")
        });
        let lost = self.lost.first().map(|(job, step)| {
            let cause = format!("step {job}.{step} runs in no cgroup that the agent knows, and is not measured");
            Problem::new(cause, "set ProctrackType=proctrack/cgroup in slurm.conf")
        });
        let full = tracker.changes.is_full.then(|| {
            Problem::new(
                "not all cgroups can be watched, so short steps are missed",
                "raise fs.inotify.max_user_watches",
            )
        });
        let of_hardware = tracker.hardware.present().filter_map(|(hardware, problem)| {
            problem.map(|problem| Problem::new(format_args!("{}: {}", hardware.name(), problem.cause), &problem.cure))
        });
        [deaf, lost, full].into_iter().flatten().chain(of_hardware).collect()
    }

    pub fn status(&self, tracker: &Tracker) -> NodeStatus {
        let cgroups =
            tracker.cgroup_version().map(|version| if version == Version::V1 { "cgroup-v1" } else { "cgroup-v2" });
        NodeStatus {
            node: tracker.node.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            methods: cgroups.into_iter().chain(tracker.events.is_ok().then_some("taskstats")).map(Text::from).collect(),
            hardware: tracker.hardware.present().map(|(hardware, _)| hardware).collect(),
            problems: self.problems(tracker),
            steps: tracker.jobs.values().filter(|job| job.is_at_work()).map(|job| job.steps.len() as u32).sum(),
            cpu: self.cpu(),
            private_memory: self.private_memory,
            ..NodeStatus::default()
        }
    }
}
