//! One entry of `jobs`. Numbers are bare in old releases and `{set, infinite, number}` in new ones.

use serde_json::Value;
use sledger_model::Statistic::{Average, Max, MaxNode, MaxTask, Min, MinNode, MinTask, Total};
use sledger_model::{
    CpuTime, Direction, Exit, Job, JobId, Listed, MemoryRequest, Micros, Note, NoteValue, Notes, PartOf, Progress,
    Record, Resources, Seconds, Source, State, Statistics, Step, StepId, Suspended, Text, TimeLimit, Timestamp,
    hostlist,
};
use sledger_slurm::codes::{INFINITE, NO_VALUE, NO_VALUE_64};
use sledger_slurm::{job_id, state, tres};

use super::Options;

type Parsed<T> = Result<T, String>;

fn at<'a>(value: &'a Value, path: &str) -> &'a Value {
    path.split('/').fold(value, |value, key| &value[key])
}

fn raw(value: &Value) -> Option<u64> {
    match value {
        Value::Object(_) => raw(&value["number"]).filter(|_| value["set"] == true && value["infinite"] != true),
        Value::String(text) => text.parse().ok(),
        // A program that rewrote the file may have made floating-point numbers of them.
        _ => value.as_u64().or(value.as_i64().or(value.as_f64().map(|real| real as i64)).map(|number| number as u64)),
    }
}

fn number(value: &Value, path: &str) -> Option<u64> {
    raw(at(value, path))
        .filter(|number| *number < NO_VALUE_64 && *number != u64::from(NO_VALUE) && *number != u64::from(INFINITE))
}

fn small(value: &Value, path: &str) -> Option<u32> {
    number(value, path)?.try_into().ok()
}

fn text(value: &Value, path: &str) -> Text {
    at(value, path).as_str().unwrap_or_default().into()
}

fn time(value: &Value, path: &str) -> Option<Timestamp> {
    number(value, path).map(|time| Timestamp(time as i64)).filter(|time| (1..=Timestamp::MAX.0).contains(&time.0))
}

/// One word, or a list of them.
fn words(value: &Value) -> impl Iterator<Item = &str> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(Value::as_str)
}

fn exit(value: &Value) -> Option<Exit> {
    let signal = small(value, "signal/id").or(small(value, "signal/signal_id")).filter(|signal| *signal > 0);
    signal.map(|signal| Exit::Signal(signal as u8)).or(small(value, "return_code").map(|code| Exit::Code(code as u8)))
}

fn progress(value: &Value, states: &Value) -> Parsed<Progress> {
    // A flag such as REQUEUED follows the base state, and overrules it.
    let state = words(states).filter_map(|word| state::parse_listed(word).ok()).last();
    let (state, _) = state.ok_or_else(|| format!("{states} is not a job state"))?;
    Ok(Progress {
        state: Some(state),
        start: time(value, "time/start"),
        end: time(value, "time/end"),
        exit: exit(&value["exit_code"]),
        suspended: number(value, "time/suspended").filter(|time| *time > 0).map(|time| Suspended::For(Seconds(time))),
        ..Progress::default()
    })
}

fn cpu(value: &Value) -> Option<CpuTime> {
    let part = |name| {
        Some(
            Seconds(number(&value["time"][name], "seconds")?).micros()
                + Micros(number(&value["time"][name], "microseconds")?),
        )
    };
    Some(CpuTime::new(part("user")?, part("system")?))
}

fn time_limit(value: &Value) -> Option<TimeLimit> {
    let limit = at(value, "time/limit");
    match raw(limit).map(u32::try_from) {
        _ if limit["infinite"] == true => Some(TimeLimit::Unlimited),
        Some(Ok(NO_VALUE)) => Some(TimeLimit::OfPartition),
        Some(Ok(INFINITE) | Err(_)) => Some(TimeLimit::Unlimited),
        Some(Ok(minutes @ 1..)) => Some(TimeLimit::Of(Seconds(60).times(minutes))),
        _ => None,
    }
}

/// Each with its name and count.
fn entries(list: &Value) -> impl Iterator<Item = (String, u64, &Value)> {
    list.as_array().into_iter().flatten().filter_map(|entry| {
        let (kind, name) = (text(entry, "type"), text(entry, "name"));
        let name = if name.is_empty() { kind.to_string() } else { format!("{kind}/{name}") };
        Some((name, raw(&entry["count"]).filter(|count| *count < NO_VALUE_64)?, entry))
    })
}

fn resources(list: &Value) -> Resources {
    let mut resources = Resources::default();
    entries(list).for_each(|(name, count, _)| tres::set(&mut resources, &name, count));
    resources.other.sort();
    resources
}

fn notes(value: &Value, texts: &[(Note, &str)], numbers: &[(Note, &str)]) -> Notes {
    let mut notes = Notes::default();
    texts.iter().for_each(|(note, path)| notes.set_text(*note, text(value, path)));
    for (note, number) in numbers.iter().filter_map(|(note, path)| Some((*note, number(value, path)?))) {
        notes.set(note, NoteValue::Number(number));
    }
    notes
}

/// `"2.batch"`, `"batch"`, `0`, or an object with one of those.
fn step_id(id: &Value) -> Option<(StepId, Option<u32>)> {
    match id {
        Value::Object(_) => Some((step_id(&id["step_id"])?.0, small(id, "step_het_component"))),
        Value::String(text) => {
            let step = text.rsplit('.').next()?;
            let (step, component) =
                step.split_once('+').map_or((step, None), |(step, component)| (step, component.parse().ok()));
            Some((job_id::parse_step(step)?, component))
        }
        _ => job_id::step_from_code(raw(id)? as u32).map(|step| (step, None)),
    }
}

fn step(value: &Value) -> Parsed<Step> {
    let (id, component) =
        step_id(at(value, "step/id")).ok_or_else(|| format!("{} is not a step id", at(value, "step/id")))?;
    let progress = progress(value, &value["state"])?;
    let nodes = text(value, "nodes/range");
    let mut statistics = Statistics::default();
    for (way, direction) in [("requested", Direction::In), ("consumed", Direction::Out)] {
        for (key, statistic, places) in [
            ("average", Average, None),
            ("max", Max, Some((MaxTask, MaxNode))),
            ("min", Min, Some((MinTask, MinNode))),
            ("total", Total, None),
        ] {
            for (name, count, entry) in entries(&value["tres"][way][key]) {
                let spread = statistics.entry(tres::resource(&name), direction);
                spread.set(statistic, Some(count));
                if let Some((task, node)) = places {
                    spread.set(task, number(entry, "task").filter(|_| name != "energy"));
                    spread.set(node, hostlist::position(&nodes, &text(entry, "node")));
                }
            }
        }
    }
    let texts = [(Note::SubmitLine, "submit_line"), (Note::Layout, "task/distribution")];
    Ok(Step {
        id,
        component,
        name: text(value, "step/name"),
        progress,
        tasks: small(value, "tasks/count"),
        allocated: resources(at(value, "tres/allocated")),
        nodes,
        node_count: small(value, "nodes/count"),
        cpu: cpu(value).filter(|_| progress.is_finished()),
        converted: statistics.look_converted(),
        statistics,
        notes: notes(value, &texts, &[(Note::ConsumedEnergy, "statistics/energy/consumed")]),
        time_limit: time_limit(value),
    })
}

fn memory_request(value: &Value) -> Option<MemoryRequest> {
    let per_cpu = number(value, "required/memory_per_cpu").map(|each| each | 1 << 63);
    let request = per_cpu.or(number(value, "required/memory_per_node")).or(number(value, "required/memory"))?;
    Some(sledger_slurm::codes::memory_request(request, 1 << 63))
}

fn part_of(value: &Value) -> Parsed<Option<PartOf>> {
    let parent = |path| small(value, path).filter(|id| *id > 0).map(JobId);
    let (Some(array), unstarted) = (parent("array/job_id"), text(value, "array/task")) else {
        return Ok(parent("het/job_id")
            .zip(small(value, "het/job_offset"))
            .map(|(leader, offset)| PartOf::Heterogeneous { leader, offset }));
    };
    if unstarted.is_empty() {
        return Ok(small(value, "array/task_id").map(|task| PartOf::Array { array, task }));
    }
    let throttle = small(value, "array/limits/max/running/tasks").filter(|throttle| *throttle > 0);
    let tasks = job_id::parse_task_bitmap(&unstarted, throttle).map_err(|invalid| invalid.to_string())?;
    Ok(Some(PartOf::UnstartedTasks { array, tasks: Box::new(tasks) }))
}

#[rustfmt::skip]
const TEXT_NOTES: [(Note, &str); 23] = [
    (Note::WorkDir, "working_directory"), (Note::SubmitLine, "submit_line"), (Note::StandardInput, "stdin"),
    (Note::StandardOutput, "stdout"), (Note::StandardError, "stderr"), (Note::Comment, "comment/job"),
    (Note::AdminComment, "comment/administrator"), (Note::SystemComment, "comment/system"),
    (Note::Constraints, "constraints"), (Note::Container, "container"), (Note::Extra, "extra"),
    (Note::FailedNode, "failed_node"), (Note::Licenses, "licenses"), (Note::McsLabel, "mcs/label"),
    (Note::RequestedQos, "qosreq"), (Note::Reservation, "reservation/name"),
    (Note::RequestedReservation, "reservation/requested"), (Note::Group, "group"), (Note::Reason, "state/reason"),
    (Note::Exclusive, "exclusive"), (Note::Oversubscribe, "oversubscribe"), (Note::OriginalSluid, "original_sluid"),
    (Note::Script, "script"),
];

pub fn record(value: &Value, options: &Options) -> Parsed<Record> {
    let mut progress = progress(value, at(value, "state/current"))?;
    let nodes = text(value, "nodes");
    progress.start.take_if(|_| &*nodes == sledger_slurm::codes::NO_NODES || progress.state == Some(State::Pending));
    let either = |one, other| text(value, one).known().map_or_else(|| text(value, other), Text::from);
    let numbers =
        [(Note::Priority, "priority"), (Note::AssociationId, "association/id"), (Note::Restarts, "restart_cnt")];
    let mut notes = notes(value, &TEXT_NOTES, &numbers);
    let by_default = if words(at(value, "wckey/flags")).any(|flag| flag == "ASSIGNED_DEFAULT") { "*" } else { "" };
    notes.set_text(Note::Wckey, format!("{by_default}{}", text(value, "wckey/wckey")));
    notes.set_text(
        Note::DerivedExitCode,
        sledger_slurm::written(|out| {
            exit(&value["derived_exit_code"]).into_iter().for_each(|exit| state::write_exit(out, exit))
        }),
    );
    let job = Job {
        cluster: text(value, "cluster").known().map_or_else(|| options.cluster.clone(), Text::from),
        id: JobId(small(value, "job_id").ok_or("it has no job_id")?),
        submit: Some(time(value, "time/submission").ok_or("it has no time of submission")?),
        source: Source::Json,
        name: text(value, "name"),
        user: either("user", "association/user"),
        account: either("account", "association/account"),
        partition: text(value, "partition"),
        qos: text(value, "qos"),
        eligible: time(value, "time/eligible"),
        progress,
        time_limit: time_limit(value),
        requested: resources(at(value, "tres/requested")),
        memory_request: memory_request(value),
        allocated: resources(at(value, "tres/allocated")),
        nodes,
        part_of: part_of(value)?,
        required_cpus: small(value, "required/CPUs"),
        node_count: small(value, "allocation_nodes").filter(|nodes| *nodes > 0),
        listed: cpu(value)
            .filter(|cpu| cpu.total().0 > 0)
            .map(|cpu| Box::new(Listed { cpu: Some(cpu), ..Listed::default() })),
        ..Job::default()
    };
    let steps = value["steps"].as_array().into_iter().flatten().map(step).collect::<Parsed<_>>()?;
    Ok(Record { job, notes, steps, ..Record::default() })
}
