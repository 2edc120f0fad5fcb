//! The columns that jobs and steps have in common.

use sledger_model::{Progress, Seconds, State, Suspended, TimeLimit, Timestamp};
use sledger_slurm::codes::{INFINITE, NO_VALUE};
use sledger_slurm::state;

use super::row::{Cells, Parsed, columns};

columns!(ProgressColumns: state time_start time_end time_suspended exit_code kill_requid timelimit);

impl ProgressColumns {
    pub fn read(&self, row: &Cells) -> Parsed<Progress> {
        let state = state::from_code(row.required(self.state)?).ok_or_else(|| row.bad(self.state, "a job state"))?;
        let suspended = row.number(self.time_suspended)?.filter(|seconds| *seconds != 0);
        Ok(Progress {
            state: Some(state),
            start: row.time(self.time_start)?,
            end: row.time(self.time_end)?,
            exit: row.small(self.exit_code)?.map(state::exit_from_status),
            elapsed: None,
            cancelled_by: row.small(self.kill_requid)?,
            suspended: suspended.map(|seconds| match state {
                State::Suspended => Suspended::Since(Timestamp(seconds as i64)),
                _ => Suspended::For(Seconds(seconds)),
            }),
        })
    }

    pub fn time_limit(&self, row: &Cells) -> Parsed<Option<TimeLimit>> {
        Ok(row.number(self.timelimit)?.filter(|minutes| *minutes != 0).map(|minutes| match u32::try_from(minutes) {
            Ok(NO_VALUE) => TimeLimit::OfPartition,
            Ok(INFINITE) | Err(_) => TimeLimit::Unlimited,
            Ok(minutes) => TimeLimit::Of(Seconds(60).times(minutes)),
        }))
    }
}
