//! One line of a text listing, as a job or as a step.

use sledger_model::{
    CpuTime, Direction, Job, JobId, Listed, Mebibytes, Member, MemoryRequest, Micros, Note, NoteValue, Notes, PartOf,
    Progress, Record, Resource, Resources, Seconds, Source, State, Statistic, Statistics, Step, StepId, Suspended,
    Text, TimeLimit, Timestamp, hostlist,
};
use sledger_slurm::codes::{NO_NODES, NO_VALUE};
use sledger_slurm::size::Unit;
use sledger_slurm::{Invalid, duration, job_id, size, state, tres};

use super::Options;
use super::columns::{Kind, Use};
use super::layout::{Division, Layout};
use super::times::{self, Moment};

pub type Parsed<T> = Result<T, String>;

pub struct Line<'a> {
    pub layout: &'a Layout,
    pub cells: &'a [String],
    pub options: &'a Options,
}

/// Whose line it is.
pub struct Identity {
    /// With no more than names it.
    pub job: Job,
    pub step: Option<(StepId, Option<u32>)>,
}

fn count(text: &str) -> Result<u32, Invalid> {
    size::parse(text, Unit::One, 1024)?.try_into().map_err(|_| Invalid::new(text, "a 32-bit number"))
}

/// `2Gc`, `2Gn`, `2G` or `0n`: the request if it says for what, and otherwise the total.
fn memory(text: &str) -> Result<(Option<MemoryRequest>, Option<Mebibytes>), Invalid> {
    let amount = size::parse_memory(text.trim_end_matches(['c', 'n', '?']))?;
    Ok(match (text.chars().last(), amount) {
        (Some('?'), _) => (None, None),
        (_, Mebibytes(0)) => (Some(MemoryRequest::WholeNode), None),
        (Some('c'), _) => (Some(MemoryRequest::PerCpu(amount)), None),
        (Some('n'), _) => (Some(MemoryRequest::PerNode(amount)), None),
        _ => (None, Some(amount)),
    })
}

impl Line<'_> {
    fn is_aligned(&self) -> bool {
        matches!(self.layout.division, Division::Aligned(_))
    }

    fn text(&self, name: &str) -> &str {
        self.layout.columns.place(name).map_or("", |place| self.cells[place].trim())
    }

    /// None if the cell is empty, or was cut to fit its column.
    fn whole<'t>(&self, cell: &'t str) -> Option<&'t str> {
        let is_cut = self.is_aligned() && cell.ends_with('+');
        Some(cell).filter(|cell| !is_cut && !["", "INVALID", "n/a", "N/A", "NaN"].contains(cell))
    }

    fn get<T>(&self, name: &str, parse: impl FnOnce(&str) -> Result<T, Invalid>) -> Parsed<Option<T>> {
        self.whole(self.text(name)).map(parse).transpose().map_err(|invalid| format!("{name}: {invalid}"))
    }

    fn count(&self, name: &str) -> Parsed<Option<u32>> {
        Ok(self.get(name, count)?.filter(|count| *count < NO_VALUE))
    }

    fn moment(&self, name: &str) -> Parsed<Option<Moment>> {
        Ok(self.get(name, |text| times::parse(text, self.options))?.flatten())
    }

    fn resources(&self, name: &str) -> Parsed<Resources> {
        let text = self.text(name);
        // A list that was cut would pass for one with nothing more in it.
        Ok(self
            .whole(text)
            .map(tres::parse)
            .transpose()
            .map_err(|invalid| format!("{name}: {invalid}"))?
            .unwrap_or_default())
    }

    pub fn identity(&self) -> Parsed<Identity> {
        let [id, raw] = ["JobID", "JobIDRaw"].map(|name| {
            self.text(name).split_once('.').map_or((self.text(name), None), |(job, step)| (job, Some(step)))
        });
        let is_cut = |text: &str| text.ends_with('+') || text.is_empty();
        let raw_id = raw.0.parse().ok().map(JobId);
        let (parent, part_of) = match id.0.split_once("_[") {
            _ if is_cut(id.0) && raw_id.is_some() => (raw_id.unwrap_or_default(), None),
            Some((array, tasks)) => {
                let array = job_id::parse_selector(array).map_err(|invalid| invalid.to_string())?.job;
                // A long list ends in "...", or at the edge of its column.
                let whole = self
                    .text("JobID")
                    .split_once('[')
                    .and_then(|(_, tasks)| tasks.strip_suffix(']'))
                    .filter(|tasks| !tasks.contains('.'));
                let known = whole.or(tasks.rsplit_once(',').map(|(known, _)| known)).or(tasks.split(['-', '+']).next());
                let tasks = job_id::parse_tasks(known.unwrap_or_default()).unwrap_or_default();
                (array, Some(PartOf::UnstartedTasks { array, tasks: Box::new(tasks) }))
            }
            None if is_cut(id.0) => {
                return Err(format!("its id, {:?}, is cut off or missing: list it with -P, or with JobID%30", id.0));
            }
            None => {
                let selector = job_id::parse_selector(id.0).map_err(|invalid| invalid.to_string())?;
                let part_of = selector.member.map(|member| match member {
                    Member::ArrayTask(task) => PartOf::Array { array: selector.job, task },
                    Member::Component(offset) => PartOf::Heterogeneous { leader: selector.job, offset },
                });
                (selector.job, part_of)
            }
        };
        let lacks_raw_id = raw_id.is_none() && matches!(part_of, Some(PartOf::Array { .. }));
        let offset = if let Some(PartOf::Heterogeneous { offset, .. }) = part_of { offset } else { 0 };
        let step = match (&part_of, raw.1.filter(|step| !is_cut(step)).or(id.1).or(raw.1)) {
            (Some(PartOf::UnstartedTasks { .. }), _) | (_, None) => None,
            (_, Some(step)) => Some(self.step_id(step)?),
        };
        let job = Job {
            cluster: self.whole(self.text("Cluster")).map_or_else(|| self.options.cluster.clone(), Text::from),
            id: raw_id.unwrap_or(JobId(parent.0.saturating_add(offset))),
            source: Source::Text,
            // More columns make a better record, and aligned ones are cut.
            revision: self.layout.columns.all.iter().flatten().count() as u64
                + if self.is_aligned() { 0 } else { 1000 },
            part_of,
            listed: lacks_raw_id.then(|| Box::new(Listed { lacks_raw_id, ..Listed::default() })),
            ..Job::default()
        };
        Ok(Identity { job, step })
    }

    fn step_id(&self, text: &str) -> Parsed<(StepId, Option<u32>)> {
        let id = match (text.strip_suffix('+'), text.split_once('+')) {
            (Some(start), _) => {
                let is_it = |name: &&str| {
                    name.starts_with(start)
                        && (!start.is_empty()
                            || name.starts_with(self.text("JobName").trim_end_matches('+'))
                                && self.text("JobName").len() >= 5)
                };
                ["batch", "extern", "interactive"]
                    .into_iter()
                    .find(is_it)
                    .and_then(job_id::parse_step)
                    .map(|id| (id, None))
            }
            (None, Some((step, component))) => job_id::parse_step(step).zip(component.parse().ok().map(Some)),
            (None, None) => job_id::parse_step(&text.to_ascii_lowercase()).map(|id| (id, None)),
        };
        id.ok_or_else(|| format!("its step, {text:?}, is unknown or cut off: list it with -P, or with JobID%30"))
    }

    /// No time comes before `not_before`.
    fn progress(&self, not_before: Option<Timestamp>) -> Parsed<Progress> {
        let listed = Some(self.text("State"))
            .filter(|text| !text.is_empty())
            .map(state::parse_listed)
            .transpose()
            .map_err(|invalid| format!("State: {invalid}"))?;
        let seconds = |name| Ok::<_, String>(self.get(name, duration::parse_cpu)?.map(Micros::whole_seconds));
        let elapsed = self.count("ElapsedRaw")?.map(|raw| Seconds(raw.into())).or(seconds("Elapsed")?);
        let suspended = seconds("Suspended")?.filter(|time| time.0 > 0);
        let lasted = elapsed.map(|elapsed| elapsed + suspended.unwrap_or_default());
        // Old releases give a job that never ran its end as a start.
        let has_run = self.text("NodeList") != NO_NODES
            && !self.text("NodeList").starts_with("None as")
            && listed.is_none_or(|(state, _)| state != State::Pending);
        let (starts, ends) = (self.moment("Start")?.filter(|_| has_run), self.moment("End")?);
        let mut start = starts.map(|start| start.after(not_before));
        let mut end = ends.map(|end| end.after(start.or(not_before)));
        if let (Some(starts), Some(ends), Some(lasted)) = (starts, ends, lasted)
            && let Some(fitting) = [starts.after(not_before), starts.late]
                .into_iter()
                .find(|start| [ends.early, ends.late].contains(&(*start + lasted)))
        {
            (start, end) = (Some(fitting), Some(fitting + lasted));
        }
        let is_over = listed.map_or(end.is_some(), |(state, _)| state.is_final());
        let lacks = |name| self.layout.columns.place(name).is_none();
        if let Some(lasted) = lasted.filter(|lasted| is_over && has_run && lasted.0 < NO_VALUE.into()) {
            end = end.or(start.map(|start| start + lasted).filter(|_| lacks("End")));
            start = start.or(end
                .map(|end| Timestamp((end.0 - lasted.0 as i64).max(1)))
                .filter(|_| lacks("Start") && lasted.0 > 0));
        }
        let follows = start.is_some() && (end.is_some() || listed.is_some_and(|(state, _)| !state.is_final()));
        // Without its column, a suspension shows as the part of the span that did not count.
        let gap = start
            .zip(end)
            .zip(elapsed)
            .filter(|_| lacks("Suspended"))
            .map(|((start, end), elapsed)| end.since(start) - elapsed);
        Ok(Progress {
            state: listed.map(|(state, _)| state),
            start,
            end,
            exit: self.get("ExitCode", state::parse_exit)?,
            cancelled_by: listed.and_then(|(_, by)| by),
            suspended: suspended.or(gap.filter(|gap| gap.0 > 0)).map(Suspended::For),
            elapsed: elapsed.filter(|_| {
                has_run && (!follows || start.zip(end).is_some_and(|(start, end)| Some(end.since(start)) < elapsed))
            }),
        })
    }

    fn cpu(&self) -> Parsed<Option<CpuTime>> {
        let [total, user, system] =
            ["TotalCPU", "UserCPU", "SystemCPU"].map(|name| self.get(name, duration::parse_cpu));
        let (total, user, system) = (total?, user?, system?);
        let rest = |part: Option<Micros>| Some(total? - part?);
        let split = CpuTime::new(user.or(rest(system)).unwrap_or_default(), system.or(rest(user)).unwrap_or_default());
        let unsplit = total.map(|total| total - split.total()).filter(|rest| rest.0 > 0);
        Ok(total.or(user).map(|_| CpuTime { unsplit, ..split }))
    }

    fn allocated(&self, has_run: bool) -> Parsed<Resources> {
        let mut resources = self.resources("AllocTRES")?;
        let cpus = self.count("AllocCPUS")?.or(self.count("NCPUS")?);
        resources.cpus = resources.cpus.or(cpus.filter(|cpus| *cpus > 0 && has_run));
        Ok(resources)
    }

    fn node_count(&self) -> Parsed<Option<u32>> {
        let listed = || {
            hostlist::count(self.whole(self.text("NodeList")).filter(|list| !list.contains([' ', '(']))?)?
                .try_into()
                .ok()
        };
        Ok(self.count("AllocNodes")?.or(self.count("NNodes")?).or_else(listed).filter(|nodes| *nodes > 0))
    }

    fn time_limit(&self) -> Parsed<Option<TimeLimit>> {
        let cut = self.text("Timelimit").starts_with("Partition").then_some(TimeLimit::OfPartition);
        Ok(self.get("Timelimit", duration::parse_limit)?.or(self.get("TimelimitRaw", duration::parse_limit)?).or(cut))
    }

    fn each_cell(&self) -> impl Iterator<Item = (&super::columns::Column, &str)> {
        let cells = self.layout.columns.all.iter().zip(self.cells);
        cells.filter_map(|(column, cell)| Some(((*column)?, cell.as_str()))).filter(|(_, cell)| !cell.trim().is_empty())
    }

    fn notes(&self) -> Parsed<Notes> {
        let mut notes = Notes::default();
        for (column, cell) in self.each_cell() {
            match (&column.purpose, cell.trim().parse()) {
                (Use::Note(note), Ok(number)) if column.kind == Kind::Number => {
                    notes.set(*note, NoteValue::Number(number))
                }
                (Use::Note(note), _) => {
                    notes.set_text(*note, if column.kind == Kind::Free { cell } else { cell.trim() })
                }
                _ => {}
            }
        }
        let energy = |name| self.get(name, |text| size::parse(text, Unit::One, 1000).or(Ok(u64::MAX)));
        if let Some(joules) = energy("ConsumedEnergyRaw")?.or(energy("ConsumedEnergy")?) {
            notes.set(Note::ConsumedEnergy, NoteValue::Number(joules));
        }
        Ok(notes)
    }

    fn statistics(&self) -> Parsed<Statistics> {
        let mut statistics = Statistics::default();
        let mut set = |resource: Resource, direction: Direction, statistic, text: &str, overrides: bool| {
            let value = match statistic {
                // So sacct names a node that a resize took out of the step's list.
                Statistic::MaxNode | Statistic::MinNode if text == "(null)" => Some(NO_VALUE.into()),
                Statistic::MaxNode | Statistic::MinNode => hostlist::position(self.text("NodeList"), text),
                _ if text == "NONE" => None,
                Statistic::MaxTask | Statistic::MinTask => Some(count(text)?.into()),
                _ => Some(tres::parse_figure(&resource, text)?),
            };
            if value.is_some() && (overrides || statistics.get(&resource, direction, statistic).is_none()) {
                statistics.entry(resource, direction).set(statistic, value);
            }
            Ok::<_, Invalid>(())
        };
        for (column, cell) in self.each_cell() {
            let result = match (&column.purpose, self.whole(cell.trim())) {
                (Use::Statistic(resource, direction, statistic), Some(text)) => {
                    set(resource.clone(), *direction, *statistic, text, false)
                }
                // These are rounded less.
                (Use::Usage(direction, statistic), _) => tres::pairs(cell.trim()).try_for_each(|pair| {
                    pair.and_then(|(name, text)| set(tres::resource(name), *direction, *statistic, text, true))
                }),
                _ => Ok(()),
            };
            result.map_err(|invalid| format!("{}: {invalid}", column.name))?;
        }
        Ok(statistics)
    }

    pub fn step(&self, (id, component): (StepId, Option<u32>), job: &Job) -> Parsed<Step> {
        let progress = self.progress(job.progress.start)?;
        let statistics = self.statistics()?;
        let shows_totals =
            self.layout.columns.place("TRESUsageInTot").is_some() && self.text("TRESUsageInTot").is_empty();
        Ok(Step {
            id,
            component,
            name: self.text("JobName").into(),
            progress,
            tasks: self.count("NTasks")?,
            allocated: self.allocated(true)?,
            nodes: self.text("NodeList").into(),
            node_count: self.node_count()?,
            cpu: self.cpu()?.filter(|_| progress.state.is_none_or(State::is_final)),
            converted: shows_totals && statistics.look_converted(),
            statistics,
            notes: self.notes()?,
            time_limit: self.time_limit()?,
        })
    }

    /// With the step that releases before 22.05 fold into the job's line when it is the only one.
    pub fn job(&self, named: Job) -> Parsed<(Record, Option<Step>)> {
        let submit = self.moment("Submit")?;
        let eligible = self.moment("Eligible")?.map(|eligible| eligible.after(submit.map(|submit| submit.early)));
        let progress = self.progress(submit.map(|submit| submit.early))?;
        let has_run = progress.start.is_some()
            || progress.elapsed.is_some()
            || (self.text("Start").is_empty()
                && self.text("NodeList") != NO_NODES
                && progress.state != Some(State::Pending));
        let (memory_request, total_memory) = self.get("ReqMem", memory)?.unwrap_or_default();
        let mut requested = self.resources("ReqTRES")?;
        requested.memory = requested.memory.or(total_memory);
        let mut listed = named.listed.clone().unwrap_or_default();
        // With -X, sacct prints 0 for any job.
        listed.cpu = self.cpu()?.filter(|cpu| cpu.total().0 > 0);
        listed.other_submit =
            submit.map(|submit| submit.late).filter(|late| Some(*late) != submit.map(|submit| submit.early));
        listed.memory = Some(self.text("ReqMem")).filter(|_| total_memory.is_none()).unwrap_or_default().into();
        let notes = self.notes()?;
        let job = Job {
            submit: submit.map(|submit| submit.early),
            name: self.text("JobName").into(),
            user: self.text("User").into(),
            uid: self.count("UID")?,
            gid: self.count("GID")?,
            account: self.text("Account").into(),
            partition: self.text("Partition").into(),
            qos: self.text("QOS").into(),
            eligible,
            progress,
            time_limit: self.time_limit()?,
            requested,
            memory_request: memory_request.filter(|_| total_memory.is_none()),
            allocated: self.allocated(has_run)?,
            nodes: self.text("NodeList").into(),
            required_cpus: self.count("ReqCPUS")?,
            node_count: self
                .node_count()?
                .filter(|_| has_run)
                .or(self.count("ReqNodes")?.filter(|nodes| *nodes > 0 && self.text("ReqTRES").is_empty())),
            start_unrecorded: self.text("Start") == "Unknown" && progress.end.is_some(),
            untracked: ["AllocGRES", "ReqGRES"]
                .iter()
                .filter_map(|name| self.whole(self.text(name)))
                .find_map(tres::parse_untracked),
            listed: Some(listed).filter(|listed| **listed != Listed::default()),
            ..named
        };
        let has_figures =
            self.each_cell().any(|(column, _)| matches!(column.purpose, Use::Statistic(..) | Use::Usage(..)));
        let folded = has_figures.then(|| self.step((StepId::Numbered(0), None), &job)).transpose()?;
        let folded = folded.map(|step| Step { notes: Notes::default(), time_limit: None, ..step });
        Ok((Record { job, notes, ..Record::default() }, folded))
    }
}
