//! One look at everything on a node.

use sledger_model::{Hardware, Presence, Problem, Survey};

use super::probe::{Probe, hung_after};
use super::settings::{Mode, Setup};

/// The cause and the cure of a problem that no one device has.
pub struct Trouble(&'static str, &'static str);

pub const HUNG: Trouble =
    Trouble("it does not answer", "see what its driver says in dmesg, or set its mode to \"off\"");
pub const CRASHED: Trouble = Trouble("the process that reads it died", HUNG.1);
pub const MISSING: Trouble =
    Trouble("it is set to \"on\", but the node has none", "load its driver, or set its mode to \"auto\"");

impl Trouble {
    pub fn problem(&self) -> Problem {
        Problem::new(self.0, self.1)
    }
}

/// All are read at once, so that those that hang are waited for together.
pub fn survey(setup: &Setup, wanted: &[Hardware]) -> std::io::Result<Vec<Survey>> {
    let start = |&hardware: &Hardware| {
        let (mode, mut reader) = (setup.mode(hardware), setup.reader(hardware, None));
        let is_read = mode == Mode::On || (mode == Mode::Auto && reader.is_present());
        let mut probe = is_read.then(|| Probe::start(&mut reader)).transpose()?;
        probe.iter_mut().for_each(|probe| probe.ask(&[]));
        Ok((hardware, mode, probe))
    };
    let finish = |(hardware, mode, mut probe): (Hardware, Mode, Option<Probe>)| {
        let answer = probe.as_mut().map_or(Some(Vec::new()), |probe| Some(probe.answer(hung_after(hardware))?.1));
        let (presence, trouble) = match (mode, answer.as_deref()) {
            (_, None) => {
                (Presence::Present, Some(if probe.is_some_and(|probe| probe.has_hung_up()) { CRASHED } else { HUNG }))
            }
            (Mode::Off, _) => (Presence::Off, None),
            (Mode::Auto, Some([])) => (Presence::Absent, None),
            (Mode::On, Some([])) => (Presence::Missing, Some(MISSING)),
            _ => (Presence::Present, None),
        };
        let (devices, problem) = (answer.unwrap_or_default(), trouble.map(|trouble| trouble.problem()));
        Survey { hardware, presence, interval: setup.interval(hardware), devices, problem }
    };
    Ok(wanted.iter().map(start).collect::<std::io::Result<Vec<_>>>()?.into_iter().map(finish).collect())
}
