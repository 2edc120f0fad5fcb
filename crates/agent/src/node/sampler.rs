//! The agent's main loop.

use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::time::{Duration, Instant};

use sledger_collect::events::Events;
use sledger_model::{NodeReport, Problem};
use sledger_protocol::sealed::{seal, unseal};
use sledger_protocol::{Moment, Parcel};

use super::changes::Subject;
use super::courier::Errand;
use super::health::Health;
use super::job::Job;
use super::tracker::Tracker;
use super::{CHECKPOINT, Options, now};
use crate::channel::Channel;
use crate::measure::Budget;
use crate::say;
use crate::system::{self, Signals};

/// After news of processes, more is left to gather for this long. Being woken for each would slow a job that forks much.
const GATHERING: Duration = Duration::from_millis(300);

/// Less while a step is starting, so that even a brief task is asked for its rank.
const GATHERING_AT_A_START: Duration = Duration::from_millis(10);

/// Steps that end in quick succession share a spool file.
const BETWEEN_PARCELS: Duration = Duration::from_millis(200);
/// With their series, these stay far below what the server takes at once.
const REPORTS_A_PARCEL: usize = 64;

const BETWEEN_LIVE_REPORTS: Duration = Duration::from_secs(2);
/// The more there is to save, the longer.
const BETWEEN_CHECKPOINTS: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(30));

/// The first checks come sooner, so that a new installation can be judged at once.
const BETWEEN_CHECKS: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(60));

/// Something to be done no more often than every so long.
struct Chore {
    interval: Duration,
    due: Instant,
}

impl Chore {
    fn every(interval: Duration) -> Self {
        Self { interval, due: Instant::now() }
    }

    /// Those that are done at samples must not slip to the next for being a moment early.
    fn is_due(&mut self) -> bool {
        let (now, margin) = (Instant::now(), self.interval / 20);
        let is_due = self.due <= now + margin;
        if is_due {
            self.due = (self.due + self.interval).max(now + self.interval - margin);
        }
        is_due
    }
}

pub struct Sampler {
    tracker: Tracker,
    courier: Channel,
    health: Health,
    told: Vec<Problem>,
    samples: Chore,
    parcels: Chore,
    live_reports: Chore,
    checkpoints: Chore,
    checks: Chore,
    for_checkpoints: Budget,
    checkpoint_has_jobs: bool,
}

fn sealed(reports: Vec<NodeReport>, made: &Moment) -> minicbor::bytes::ByteVec {
    Parcel::seal(&[Parcel { made: made.clone(), reports }]).into()
}

impl Sampler {
    pub fn new(options: &Options, checkpoint: &Path, courier: Channel) -> io::Result<Self> {
        let mut sampler = Self {
            tracker: Tracker::new(&options.setup, options.cluster.clone(), options.node.clone())?,
            courier,
            health: Health::default(),
            told: Vec::new(),
            samples: Chore::every(options.interval),
            parcels: Chore::every(BETWEEN_PARCELS),
            live_reports: Chore::every(BETWEEN_LIVE_REPORTS),
            checkpoints: Chore::every(BETWEEN_CHECKPOINTS.0),
            checks: Chore::every(BETWEEN_CHECKS.0),
            for_checkpoints: Budget::new(2000, Duration::from_millis(5)),
            checkpoint_has_jobs: true,
        };
        match std::fs::read(checkpoint).map(|bytes| unseal::<(Moment, Vec<Job>)>(CHECKPOINT, &bytes)) {
            Ok(Ok((saved, jobs))) => {
                sampler.tracker.resume(jobs, &saved, &now());
                sampler.hand_over_ended(&saved)?;
            }
            Ok(Err(error)) => say(format_args!("starting without {}: {error}", checkpoint.display())),
            Err(_) => {}
        }
        sampler.tracker.turn(Some(Subject::Everything), &now());
        Ok(sampler)
    }

    pub fn run(mut self, signals: &Signals) -> io::Result<()> {
        let mut gathering_until = None;
        loop {
            let is_listening = gathering_until.is_none() && !self.tracker.jobs.is_empty();
            let news = self.tracker.events.iter().filter(|_| is_listening).flat_map(Events::sources);
            let parcel_due = (!self.tracker.ended.is_empty()).then_some(self.parcels.due);
            let due = [gathering_until, parcel_due]
                .into_iter()
                .flatten()
                .fold(self.samples.due.min(self.tracker.hardware.due()), Instant::min);
            let is_signalled =
                system::wait_for([signals.as_fd()].into_iter().chain(self.tracker.sources()).chain(news), due)[0];
            let is_ending = is_signalled && signals.take().iter().any(system::Received::asks_to_end);
            while let Some(child) = is_signalled.then(system::ended_child).flatten() {
                system::reap(child);
                self.tracker.hardware.child_ended(child);
            }
            let is_sampling = self.samples.is_due() || is_ending;
            let is_checking = is_sampling && self.checks.is_due();
            // Without news of forks, only the cgroups tell of new processes.
            let is_blind = is_sampling && (self.tracker.events.is_err() || self.tracker.changes.is_full);
            let now = now();
            let had_news = self.tracker.turn((is_checking || is_blind).then_some(Subject::Everything), &now);
            let gathering =
                if self.tracker.last_start.elapsed() < GATHERING { GATHERING_AT_A_START } else { GATHERING };
            gathering_until = (had_news && !self.tracker.jobs.is_empty()).then(|| Instant::now() + gathering);
            if is_sampling {
                self.tracker.sample(&now);
            }
            self.tracker.tend_hardware();
            if is_checking {
                self.health.check(&self.tracker, now.uptime);
                self.checks.interval = BETWEEN_CHECKS.1.min(self.checks.interval * 2);
            }
            if !self.tracker.ended.is_empty() && (is_sampling || self.parcels.is_due()) {
                self.hand_over_ended(&now)?;
            }
            if is_ending {
                return self.save(&now);
            }
            if is_sampling {
                self.report(&now)?;
            }
        }
    }

    fn send(&mut self, errand: &Errand) -> io::Result<()> {
        self.courier
            .send(errand)
            .map_err(|error| io::Error::other(format!("the agent's second process has gone: {error}")))
    }

    fn hand_over_ended(&mut self, made: &Moment) -> io::Result<()> {
        while !self.tracker.ended.is_empty() {
            let some = self.tracker.ended.drain(..self.tracker.ended.len().min(REPORTS_A_PARCEL)).collect();
            self.send(&Errand::Ended(sealed(some, made)))?;
        }
        Ok(())
    }

    fn save(&mut self, now: &Moment) -> io::Result<()> {
        let Tracker { jobs, hardware, .. } = &mut self.tracker;
        self.checkpoint_has_jobs = !jobs.is_empty();
        let checkpoint = self.for_checkpoints.spend(|| {
            jobs.iter_mut().for_each(|(tenant, job)| job.prepare_checkpoint(*tenant, hardware));
            seal(CHECKPOINT, &(now, jobs.values().collect::<Vec<_>>()))
        });
        self.send(&Errand::Checkpoint(checkpoint.into()))
    }

    fn report(&mut self, now: &Moment) -> io::Result<()> {
        if self.live_reports.is_due() {
            let status = Box::new(self.health.status(&self.tracker));
            for Problem { cause, cure } in status.problems.iter().filter(|problem| !self.told.contains(problem)) {
                say(format_args!("{cause}. Cure: {cure}"));
            }
            self.told.clone_from(&status.problems);
            let with_series = std::iter::from_fn(|| Some(sealed(self.tracker.next_with_series(now)?, now))).collect();
            let live = sealed(self.tracker.live_reports(now), now);
            self.send(&Errand::Running { status, live, with_series })?;
        }
        let has_changed = self.checkpoint_has_jobs || !self.tracker.jobs.is_empty();
        let affordable = self.for_checkpoints.next_allowed().min(self.checkpoints.due + BETWEEN_CHECKPOINTS.1);
        if has_changed && affordable <= Instant::now() && self.checkpoints.is_due() {
            self.save(now)?;
        }
        Ok(())
    }
}
