//! The shapes that recur in a job's and a step's entries.

use sledger_model::{Exit, Micros, Note, Resources, State, TimeLimit};
use sledger_slurm::codes::NO_VALUE_64;
use sledger_slurm::{state, tres};

use super::Document;
use super::syntax::{ITEM, Writer};
use crate::sacct::Row;

#[rustfmt::skip]
const SIGNALS: [(u8, &str); 18] = [
    (1, "HUP"), (2, "INT"), (3, "QUIT"), (6, "ABRT"), (9, "KILL"), (14, "ALRM"), (15, "TERM"), (17, "CHLD"),
    (10, "USR1"), (12, "USR2"), (13, "PIPE"), (23, "URG"), (18, "CONT"), (19, "STOP"), (20, "TSTP"), (21, "TTIN"),
    (22, "TTOU"), (24, "XCPU"),
];

impl Writer {
    fn optional_or_infinite(&mut self, key: &str, number: Option<u64>, is_infinite: bool) {
        self.map(key, |out| {
            out.flag("set", number.is_some());
            out.flag("infinite", is_infinite);
            out.number("number", number.unwrap_or(0) as i64);
        });
    }

    pub fn optional(&mut self, key: &str, number: Option<impl Into<u64>>) {
        self.optional_or_infinite(key, number.map(Into::into), false);
    }

    /// In minutes.
    pub fn limit(&mut self, limit: Option<TimeLimit>) {
        let minutes = limit.map_or(Some(0), |limit| Some(limit.seconds()?.0.div_ceil(60)));
        self.optional_or_infinite("limit", minutes, limit == Some(TimeLimit::Unlimited));
    }

    pub fn note(&mut self, key: &str, row: &Row, note: Note) {
        self.text(key, row.notes().text(note).unwrap_or_default());
    }

    /// 0 if there is none.
    pub fn counted(&mut self, key: &str, row: &Row, note: Note) {
        self.number(key, row.notes().number(note).unwrap_or(0));
    }

    pub fn exit(&mut self, key: &str, exit: Option<Exit>) {
        let (status, code, signal) = match exit {
            None => ("PENDING", None, None),
            Some(Exit::Code(code)) => (if code == 0 { "SUCCESS" } else { "ERROR" }, Some(code), None),
            Some(Exit::Signal(signal)) => ("SIGNALED", None, Some(signal)),
        };
        let name = |signal| SIGNALS.iter().find(|(known, _)| *known == signal).map(|(_, name)| (*name).to_owned());
        self.map(key, |out| {
            out.words("status", [status]);
            out.optional("return_code", code);
            out.map("signal", |out| {
                out.optional("id", signal);
                out.text("name", &signal.map(|signal| name(signal).unwrap_or(signal.to_string())).unwrap_or_default());
            });
        });
    }

    pub fn state(&mut self, key: &str, row: &Row) {
        let state = row.progress.state;
        // These are flags, which Slurm stores over a state of 0.
        let is_flag = matches!(state, Some(State::Requeued | State::Resizing | State::Revoked));
        self.words(key, is_flag.then_some(State::Pending).into_iter().chain(state).map(state::name));
    }

    pub fn canceller(&mut self, row: &Row) {
        self.text(
            "kill_request_user",
            &row.progress.cancelled_by.and_then(crate::people::user_name).unwrap_or_default(),
        );
    }

    /// Slurm adds up seconds and microseconds apart, and carries nothing. Null where the figure is not known.
    pub fn cpu(&mut self, key: &str, row: &Row, parts: impl Fn(sledger_model::CpuTime) -> Option<[Micros; 2]>) {
        let whole = row.cpu_time().and_then(&parts);
        let steps = row.step.map_or(&row.record.steps[..], std::slice::from_ref);
        let of_steps = || steps.iter().filter_map(|step| parts(step.cpu?)).flatten();
        let split = |(seconds, micros): (u64, u64), time: Micros| {
            (seconds.saturating_add(time.whole_seconds().0), micros + time.0 % 1_000_000)
        };
        self.map(key, |out| {
            let Some(whole) = whole else {
                return ["seconds", "microseconds"].into_iter().for_each(|key| out.null(key));
            };
            let adds_up = of_steps().sum::<Micros>() == whole.into_iter().sum();
            let (seconds, micros) =
                if adds_up { of_steps().fold((0, 0), split) } else { whole.into_iter().fold((0, 0), split) };
            out.number("seconds", seconds);
            out.number("microseconds", micros);
        });
    }

    pub fn system_cpu(&mut self, row: &Row) {
        self.cpu("system", row, |cpu| Some([cpu.if_split()?.system, Micros(0)]));
    }

    pub fn total_and_user_cpu(&mut self, row: &Row) {
        self.cpu("total", row, |cpu| Some([cpu.total() - cpu.system, cpu.system]));
        self.cpu("user", row, |cpu| Some([cpu.if_split()?.user, Micros(0)]));
    }
}

impl Document {
    /// In the order of the resources' ids. `more` may add to each one's entry.
    pub(super) fn write_counts<'a, T>(
        &self,
        out: &mut Writer,
        key: &str,
        counts: impl Iterator<Item = (&'a str, u64, T)>,
        more: impl Fn(&mut Writer, T),
    ) {
        let mut counts: Vec<_> =
            counts.map(|(name, count, rest)| (self.resources.id(name), name, count, rest)).collect();
        counts.sort_by_key(|(id, ..)| id.unwrap_or(u32::MAX));
        out.list(key, counts, |out, (id, name, count, rest)| {
            out.map(ITEM, |out| {
                let (kind, name) = name.split_once('/').unwrap_or((name, ""));
                out.text("type", kind);
                out.text("name", name);
                out.number("id", id.unwrap_or(0));
                out.number("count", count as i64);
                more(out, rest);
            });
        });
    }

    pub(super) fn write_resources(&self, out: &mut Writer, key: &str, resources: &Resources, has_unset_energy: bool) {
        let counts = tres::counts(resources).chain(has_unset_energy.then_some(("energy", NO_VALUE_64)));
        self.write_counts(out, key, counts.map(|(name, count)| (name, count, ())), |_, ()| {});
    }
}
