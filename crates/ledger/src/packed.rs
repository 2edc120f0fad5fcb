//! A record in the form in which it is stored: one CBOR value for each table.

use minicbor::Decode;
use sledger_model::{Job, Record, Resources, Step, StepId, Text, TimeLimit, Timestamp, encode};

use crate::Result;

/// The tables beside `job` that hold a record, in the order of [`Packed::parts`].
pub const PART_TABLES: [&str; 4] = ["notes", "steps", "measurement", "series"];

#[derive(Clone, PartialEq)]
pub struct Packed {
    pub job: Box<Job>,
    /// Empty where there is nothing, or it was not asked for.
    pub parts: [Vec<u8>; 4],
}

// Much of a job repeats itself, and most of a step repeats its job. These two make a repeated value small. Each undoes
// itself, so packing and unpacking are one function.

fn swap_with_empty<T: Default + PartialEq + Clone>(value: &mut T, likely: &T) {
    if value == likely {
        *value = T::default();
    } else if *value == T::default() {
        value.clone_from(likely);
    }
}

fn flip_time(time: &mut Option<Timestamp>, near: Option<Timestamp>) {
    if let (Some(time), Some(near)) = (time, near) {
        time.0 ^= near.0;
    }
}

fn flip_job(job: &mut Job) {
    swap_with_empty(&mut job.allocated, &job.requested);
    for time in [&mut job.eligible, &mut job.progress.start, &mut job.progress.end] {
        flip_time(time, job.submit);
    }
}

fn flip_steps(steps: &mut [Step], job: &Job) {
    // Only the extern step is billed, and no step's allocation has the job's energy.
    let billed = Resources { energy: None, ..job.allocated.clone() };
    let unbilled = Resources { billing: None, ..billed.clone() };
    for step in steps {
        let (name, allocated) = match step.id {
            StepId::Batch => (Text::from("batch"), &unbilled),
            StepId::Extern => (Text::from("extern"), &billed),
            _ => (job.name.clone(), &unbilled),
        };
        swap_with_empty(&mut step.name, &name);
        swap_with_empty(&mut step.allocated, allocated);
        swap_with_empty(&mut step.nodes, &job.nodes);
        swap_with_empty(&mut step.node_count, &job.node_count);
        swap_with_empty(&mut step.time_limit, &Some(TimeLimit::Unlimited));
        flip_time(&mut step.progress.start, job.progress.start);
        flip_time(&mut step.progress.end, job.progress.end);
    }
}

pub fn pack_job(mut job: Job) -> Vec<u8> {
    flip_job(&mut job);
    encode(&job)
}

pub fn unpack_job(bytes: &[u8]) -> Result<Job> {
    let mut job = minicbor::decode(bytes)?;
    flip_job(&mut job);
    Ok(job)
}

impl Packed {
    pub fn new(record: Record) -> Self {
        let Record { job, notes, mut steps, measurement, series, .. } = record;
        flip_steps(&mut steps, &job);
        let compressed = || zstd::bulk::compress(&encode(&series), 3).expect("writing to memory cannot fail");
        let parts = [
            Some(encode(&notes)),
            (!steps.is_empty()).then(|| encode(&steps)),
            measurement.as_ref().map(encode),
            (!series.is_empty()).then(compressed),
        ];
        Self { job: Box::new(job), parts: parts.map(Option::unwrap_or_default) }
    }

    pub fn merged_with(&self, arriving: &Self) -> Result<Self> {
        Ok(Self::new(self.clone().unpack()?.merge(arriving.clone().unpack()?)))
    }

    pub fn unpack(self) -> Result<Record> {
        fn part<T: Default + for<'a> Decode<'a, ()>>(bytes: &[u8]) -> Result<T> {
            Ok(if bytes.is_empty() { T::default() } else { minicbor::decode(bytes)? })
        }
        let [notes, steps, measurement, series] = self.parts;
        let series = if series.is_empty() { series } else { zstd::decode_all(&*series)? };
        let mut steps: Vec<Step> = part(&steps)?;
        if !steps.is_empty() {
            flip_steps(&mut steps, &self.job);
        }
        Ok(Record {
            job: *self.job,
            notes: part(&notes)?,
            steps,
            measurement: part(&measurement)?,
            series: part(&series)?,
            ..Record::default()
        })
    }
}
