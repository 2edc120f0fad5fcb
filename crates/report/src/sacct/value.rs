//! What a field can hold, and how sacct writes it.

use std::fmt::Write;

use sledger_model::{
    Bytes, Direction, Exit, Job, Mebibytes, Micros, Progress, Resources, Seconds, State, Statistic, Step, Text,
    Timestamp, hostlist,
};
use sledger_slurm::moment::{Clock, TimeFormat};
use sledger_slurm::size::{self, Scaling, Unit};
use sledger_slurm::{codes, duration, job_id, state, tres, write_number};

use crate::table::Overflow;

pub struct Style {
    pub clock: Clock,
    pub time_format: TimeFormat,
    pub scaling: Scaling,
    /// None for any length.
    pub task_list_room: Option<usize>,
}

pub enum Value<'a> {
    Text(&'a str),
    Name(Text),
    Number(u64),
    /// A number that Slurm writes as a word, with the function that does so.
    Coded(u64, fn(&mut String, u64)),
    Sluid(u64),
    Time(Timestamp),
    /// In place of a time or a duration.
    Word(&'static str, Overflow),
    Duration(Seconds),
    Cpu(Micros),
    /// Scaled by 1024: `4668K`.
    Count(u64),
    /// The same, but `--units` does not apply.
    Nodes(u32),
    Memory(Mebibytes),
    /// `0.01M`
    Traffic(Bytes),
    /// Scaled by 1000 from this unit.
    Metric(f64, Unit),
    Fraction(f64),
    Id(&'a Job, Option<&'a Step>),
    RawId(&'a Job, Option<&'a Step>),
    State(Option<State>, Option<u32>),
    Exit(Exit),
    /// A host list and a place in it.
    Host(&'a str, u64),
    Resources(&'a Resources),
    Usage(&'a Step, Direction, Statistic),
}

impl Value<'_> {
    pub fn overflow(&self) -> Overflow {
        match self {
            Self::Number(_) | Self::Duration(_) | Self::Sluid(_) => Overflow::Spill,
            Self::Time(_) => Overflow::Hashes,
            Self::Word(_, overflow) => *overflow,
            _ => Overflow::Plus,
        }
    }

    #[inline]
    pub fn write(&self, out: &mut String, style: &Style) {
        let scaling = style.scaling;
        match *self {
            Self::Text(text) | Self::Word(text, _) => out.push_str(text),
            Self::Name(ref name) => out.push_str(name),
            Self::Number(number) => write_number(out, number),
            Self::Coded(code, write) => write(out, code),
            Self::Sluid(sluid) => codes::write_sluid(out, sluid),
            Self::Time(time) => style.clock.write(out, time, &style.time_format),
            Self::Duration(seconds) => duration::write(out, seconds),
            Self::Cpu(time) => duration::write_cpu(out, time),
            Self::Count(count) => size::write_binary(out, count as f64, Unit::One, scaling),
            Self::Nodes(nodes) => {
                let scaling = if scaling == Scaling::Never { scaling } else { Scaling::Automatic };
                size::write_binary(out, nodes.into(), Unit::One, scaling);
            }
            Self::Memory(memory) => size::write_binary(out, memory.0 as f64, Unit::Mega, scaling),
            Self::Traffic(bytes) => size::write_traffic(out, bytes, scaling),
            Self::Metric(amount, unit) => size::write_decimal(out, amount, unit, scaling),
            Self::Fraction(fraction) => write!(out, "{:.1}%", fraction * 100.0).expect("writing to memory cannot fail"),
            Self::Id(job, step) => {
                job_id::write(out, job, style.task_list_room);
                step.inspect(|step| job_id::write_step(out, step));
            }
            Self::RawId(job, step) => {
                if let Some(id) = job.raw_id() {
                    write_number(out, id.0);
                    step.inspect(|step| job_id::write_step(out, step));
                }
            }
            Self::State(state, cancelled_by) => {
                state::write(out, &Progress { state, cancelled_by, ..Progress::default() })
            }
            Self::Exit(exit) => state::write_exit(out, exit),
            Self::Host(list, index) => hostlist::write_nth(out, list, index).unwrap_or_default(),
            Self::Resources(resources) => tres::write(out, resources, scaling),
            Self::Usage(step, direction, statistic) => tres::write_usage(out, step, direction, statistic, scaling),
        }
    }
}
