//! The names of jobs, array tasks and steps.

use sledger_model::{ArrayTasks, Job, JobId, Member, PartOf, Selector, Step, StepId};

use crate::{Invalid, digits, write_number};

/// The highest index that Slurm allows an array task.
pub const MAX_TASK: u32 = 4_000_000;

/// sacct writes a list of unstarted tasks into this many bytes, unless `SLURM_BITSTR_LEN` says otherwise.
pub const TASK_LIST_ROOM: usize = 64;

pub fn parse_step(text: &str) -> Option<StepId> {
    match text {
        "batch" => Some(StepId::Batch),
        "extern" => Some(StepId::Extern),
        "interactive" => Some(StepId::Interactive),
        _ => digits(text).map(StepId::Numbered),
    }
}

/// As the database holds it.
pub fn step_from_code(code: u32) -> Option<StepId> {
    match code as i32 {
        // The second of each pair dates from before 20.11.
        -5 | -2 => Some(StepId::Batch),
        -4 | -1 => Some(StepId::Extern),
        -6 => Some(StepId::Interactive),
        0.. => Some(StepId::Numbered(code)),
        _ => None,
    }
}

pub fn parse_selector(text: &str) -> Result<Selector, Invalid> {
    let selector = || {
        let (job, step) = match text.trim().split_once('.') {
            // A heterogeneous step's component does not narrow anything.
            Some((job, step)) => (job, Some(parse_step(step.split_once('+').map_or(step, |(step, _)| step))?)),
            None => (text.trim(), None),
        };
        let (job, member) = match (job.split_once('_'), job.split_once('+')) {
            (Some((array, task)), _) => (array, Some(Member::ArrayTask(digits(task)?))),
            (_, Some((leader, offset))) => (leader, Some(Member::Component(digits(offset)?))),
            _ => (job, None),
        };
        Some(Selector { job: JobId(digits(job)?), member, step, run: None })
    };
    selector().ok_or_else(|| Invalid::new(text, "a job id such as 12, 12_3 or 12.batch"))
}

/// `12`, `12_3`, `12_[4-9%2]` or `30+1`.
pub fn write(out: &mut String, job: &Job, task_list_room: Option<usize>) {
    write_parts(out, job.id, job.part_of.as_ref(), task_list_room);
}

pub fn write_parts(out: &mut String, id: JobId, part_of: Option<&PartOf>, task_list_room: Option<usize>) {
    write_number(out, part_of.map_or(id, PartOf::parent).0);
    match part_of {
        None => {}
        Some(PartOf::Array { task, .. }) => {
            out.push('_');
            write_number(out, *task);
        }
        Some(PartOf::UnstartedTasks { tasks, .. }) => {
            out.push_str("_[");
            write_tasks(out, tasks, task_list_room);
            out.push(']');
        }
        Some(PartOf::Heterogeneous { offset, .. }) => {
            out.push('+');
            write_number(out, *offset);
        }
    }
}

/// What follows the job's id: `.batch`, `.0` or `.0+1`.
pub fn write_step(out: &mut String, step: &Step) {
    out.push('.');
    match step.id {
        StepId::Numbered(number) => write_number(out, number),
        StepId::Batch => out.push_str("batch"),
        StepId::Extern => out.push_str("extern"),
        StepId::Interactive => out.push_str("interactive"),
    }
    if let Some(component) = step.component {
        out.push('+');
        write_number(out, component);
    }
}

/// The distance between tasks, if it is always the same.
pub fn stride(tasks: &ArrayTasks) -> Option<u32> {
    let mut gaps = tasks.ids().zip(tasks.ids().skip(1)).map(|(task, next)| next - task);
    let first = gaps.next().unwrap_or(1);
    gaps.all(|gap| gap == first).then_some(first)
}

pub fn write_tasks(out: &mut String, tasks: &ArrayTasks, room: Option<usize>) {
    let (Some(first), Some(last)) = (tasks.ids().next(), tasks.ids().next_back()) else { return };
    let start = out.len();
    if let Some(stride) = (tasks.ranges().len() > 5 && last - first > 10).then(|| stride(tasks)).flatten() {
        out.push_str(&format!("{first}-{last}:{stride}"));
    } else {
        for range in tasks.ranges().iter().take(room.unwrap_or(usize::MAX)) {
            if out.len() > start {
                out.push(',');
            }
            write_number(out, *range.start());
            if range.start() != range.end() {
                out.push('-');
                write_number(out, *range.end());
            }
        }
        if let Some(room) = room.filter(|room| out.len() - start + 2 >= *room) {
            out.truncate(start + room.saturating_sub(4));
            out.push_str("...");
        }
    }
    if let Some(throttle) = tasks.throttle {
        out.push('%');
        write_number(out, throttle);
    }
}

/// The value of `--array`: `0-9`, `1,3,8`, `0-30:3%2`.
pub fn parse_tasks(text: &str) -> Result<ArrayTasks, Invalid> {
    let tasks = || {
        let (list, throttle) = match text.split_once('%') {
            Some((list, throttle)) => (list, Some(digits(throttle)?).filter(|&throttle: &u32| throttle > 0)),
            None => (text, None),
        };
        let mut ids = Vec::new();
        for item in list.trim_start_matches('[').trim_end_matches(']').split(',') {
            let (range, stride) = item.split_once(':').unwrap_or((item, "1"));
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let (first, last, stride): (u32, u32, usize) = (digits(first)?, digits(last)?, digits(stride)?);
            if first > last || last > MAX_TASK || stride == 0 || ids.len() > MAX_TASK as usize {
                return None;
            }
            ids.extend((first..=last).step_by(stride));
        }
        ids.sort_unstable();
        Some(ArrayTasks::new(ids, throttle))
    };
    tasks().ok_or_else(|| Invalid::new(text, "a list of tasks up to 4000000, such as 1-10, 1,3,8 or 0-30:3%2"))
}

/// As the database holds unstarted tasks: `0x249` is 0, 3, 6 and 9.
pub fn parse_task_bitmap(text: &str, throttle: Option<u32>) -> Result<ArrayTasks, Invalid> {
    let Some(hex) = text.strip_prefix("0x") else {
        return parse_tasks(text).map(|tasks| ArrayTasks::new(tasks.ids(), throttle.or(tasks.throttle)));
    };
    let nibbles = hex.trim_start_matches('0').chars().rev().map(|digit| digit.to_digit(16)).collect::<Option<Vec<_>>>();
    let nibbles = nibbles.filter(|nibbles| nibbles.len() <= MAX_TASK as usize / 4 + 1);
    let nibbles = nibbles.ok_or_else(|| Invalid::new(text, "a bitmap of tasks up to 4000000"))?;
    let ids = (0..nibbles.len() as u32 * 4).filter(|id| nibbles[*id as usize / 4] >> (id % 4) & 1 == 1);
    Ok(ArrayTasks::new(ids, throttle))
}
