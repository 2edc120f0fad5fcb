//! Times cut to a window, as `sacct -T` shows them.

use sledger_model::{Job, Progress, Seconds, Suspended, Tenure, Timestamp, Window};

use crate::View;

#[derive(Clone, Copy)]
pub struct Cut {
    pub window: Window,
    pub now: Timestamp,
    pub view: View,
}

impl Cut {
    /// What never started is taken to start as it ends. What starts after the window ends before it starts.
    fn part(self, progress: Progress) -> Window {
        let end = progress.end.unwrap_or(progress.counted_until(self.now)).min(self.window.end).min(self.now);
        Window { start: progress.start.map_or(end, |start| start.max(self.window.start)), end }
    }

    fn cut(self, job: &Job, progress: Progress, as_recorded: impl FnOnce(Window) -> Seconds) -> Progress {
        // A listing may say for how long it ran, and not when.
        if progress.start.is_none() && progress.elapsed.is_some() {
            return progress;
        }
        let part = self.part(progress);
        let suspended = match self.view {
            View::Repaired => Tenure::new(job, self.now).suspended(part),
            View::AsRecorded => as_recorded(part),
        };
        let (start, end, elapsed) = (Some(part.start), Some(part.end), Some(part.length() - suspended));
        Progress { start, end, elapsed, suspended: Some(Suspended::For(suspended)), ..progress }
    }

    pub fn job(self, job: &Job) -> Progress {
        // Slurm misses a suspension that is still going on.
        let ended = job.suspensions.iter().filter(|suspension| suspension.end.is_some());
        self.cut(job, job.progress, |part| ended.map(|suspension| suspension.window().within(part).length()).sum())
    }

    pub fn step(self, job: &Job, step: Progress) -> Progress {
        if self.view == View::AsRecorded && self.window.start.0 == 0 {
            // With no start time, Slurm cuts no step.
            return step;
        }
        // It takes all of a step's suspensions off whatever part is shown.
        let cut = self.cut(job, step, |_| step.time_suspended(self.now));
        if cut.start > cut.end { Progress { start: None, end: None, ..cut } } else { cut }
    }
}
