//! A record in the form in which it is stored: one CBOR value for each table.

use std::cell::RefCell;
use std::io::Read;
use std::sync::Arc;

use minicbor::{Decode, Encode};
use sledger_model::{Digest, Job, Notes, Payer, Record, Resources, Step, StepId, Text, TimeLimit, Timestamp, encode};
use zstd::bulk::Compressor;
use zstd::zstd_safe::{DCtx, ResetDirective};

use crate::Result;

/// The tables beside `job` that hold a record, in the order of [`Blobs`].
pub const PART_TABLES: [&str; 4] = ["notes", "steps", "measurement", "series"];

/// The job, what goes in each of [`PART_TABLES`], and last the agents' reports, which are only read with the rest. Empty
/// where there is nothing, or it was not asked for.
pub type Blobs<B> = [B; 6];

#[derive(Clone, PartialEq)]
pub struct Packed {
    pub job: Box<Job>,
    pub payer: Arc<Payer>,
    /// Without what agents reported.
    pub digest: Option<Box<Digest>>,
    pub blobs: Blobs<Vec<u8>>,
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

fn pack_job(job: &mut Job) -> Vec<u8> {
    flip_job(job);
    let bytes = encode(job);
    flip_job(job);
    bytes
}

pub fn unpack_job(bytes: &[u8]) -> Result<Job> {
    let mut job = minicbor::decode(bytes)?;
    flip_job(&mut job);
    Ok(job)
}

pub fn unpack_part<T: Default + for<'a> Decode<'a, ()>>(bytes: &[u8]) -> Result<T> {
    Ok(if bytes.is_empty() { T::default() } else { minicbor::decode(bytes)? })
}

thread_local! {
    /// Making either takes longer than a short series does.
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::default();
}

pub fn compress(value: &impl Encode<()>) -> Vec<u8> {
    COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(&encode(value))).expect("writing to memory cannot fail")
}

pub fn decompress<T: for<'a> Decode<'a, ()>>(bytes: &[u8]) -> Result<T> {
    let mut plain = Vec::new();
    DECOMPRESSOR.with_borrow_mut(|context| {
        let _ = context.reset(ResetDirective::SessionOnly);
        zstd::Decoder::with_context(bytes, context).read_to_end(&mut plain)
    })?;
    Ok(minicbor::decode(&plain)?)
}

/// Adds the rest to a job and its notes, which are enough to tell whether it is wanted.
pub fn unpack_rest(
    job: Job,
    notes: Notes,
    [_, _, steps, measurement, series, reports]: Blobs<&[u8]>,
) -> Result<Record> {
    let series = if series.is_empty() { Vec::new() } else { decompress(series)? };
    let mut steps: Vec<Step> = unpack_part(steps)?;
    if !steps.is_empty() {
        flip_steps(&mut steps, &job);
    }
    let (measurement, reports) = (unpack_part(measurement)?, crate::reports::unpack(reports)?);
    Ok(Record { job, notes, steps, measurement, series, reports, ..Record::default() })
}

pub fn unpack(blobs: &Blobs<Vec<u8>>) -> Result<Record> {
    unpack_rest(unpack_job(&blobs[0])?, unpack_part(&blobs[1])?, blobs.each_ref().map(Vec::as_slice))
}

impl Packed {
    pub fn new(record: Record) -> Self {
        let Record { mut job, notes, mut steps, measurement, series, .. } = record;
        flip_steps(&mut steps, &job);
        let blobs = [
            Some(pack_job(&mut job)),
            Some(encode(&notes)),
            (!steps.is_empty()).then(|| encode(&steps)),
            measurement.as_ref().map(encode),
            (!series.is_empty()).then(|| compress(&series)),
            None,
        ];
        flip_steps(&mut steps, &job);
        let payer = Arc::new(Payer::of(&job, &notes));
        let record = Record { job: job.clone(), notes, steps, measurement, ..Record::default() };
        let digest = crate::digests::of_ended(record, &payer).map(Box::new);
        Self { payer, digest, job: Box::new(job), blobs: blobs.map(Option::unwrap_or_default) }
    }
}
