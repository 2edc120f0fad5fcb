//! A row of `<cluster>_step_table`.

use sledger_model::Statistic::{Average, Max, MaxNode, MaxTask, Min, MinNode, MinTask, Total};
use sledger_model::{
    CpuTime, Direction, Micros, Note, NoteValue, Resource, Resources, Seconds, Statistic, Statistics, Step,
};
use sledger_slurm::codes::NO_VALUE;
use sledger_slurm::{job_id, tres};

use super::progress::ProgressColumns;
use super::row::{Cells, Column, Parsed, columns, resource_name};

columns!(Columns:
    job_db_inx id_step step_het_comp step_name nodelist nodes_alloc task_cnt cpus_alloc tres_alloc
    user_sec user_usec sys_sec sys_usec consumed_energy act_cpufreq
    task_dist req_cpufreq_min req_cpufreq req_cpufreq_gov submit_line container cwd std_in std_out std_err
);

/// Since 18.08: one column a statistic, listing every resource.
const USAGE_COLUMNS: [(Statistic, [&str; 2]); 8] = [
    (Average, ["tres_usage_in_ave", "tres_usage_out_ave"]),
    (Max, ["tres_usage_in_max", "tres_usage_out_max"]),
    (Min, ["tres_usage_in_min", "tres_usage_out_min"]),
    (Total, ["tres_usage_in_tot", "tres_usage_out_tot"]),
    (MaxTask, ["tres_usage_in_max_taskid", "tres_usage_out_max_taskid"]),
    (MinTask, ["tres_usage_in_min_taskid", "tres_usage_out_min_taskid"]),
    (MaxNode, ["tres_usage_in_max_nodeid", "tres_usage_out_max_nodeid"]),
    (MinNode, ["tres_usage_in_min_nodeid", "tres_usage_out_min_nodeid"]),
];

/// Before: for each resource its average, its extreme, and that one's task and node. The factor gives our unit.
const OLD_COLUMNS: [(Resource, Direction, f64, [&str; 4]); 6] = [
    (Resource::Cpu, Direction::In, 1000.0, ["ave_cpu", "min_cpu", "min_cpu_task", "min_cpu_node"]),
    (Resource::Memory, Direction::In, 1024.0, ["ave_rss", "max_rss", "max_rss_task", "max_rss_node"]),
    (Resource::VirtualMemory, Direction::In, 1024.0, ["ave_vsize", "max_vsize", "max_vsize_task", "max_vsize_node"]),
    (Resource::Pages, Direction::In, 1.0, ["ave_pages", "max_pages", "max_pages_task", "max_pages_node"]),
    (
        Resource::Disk,
        Direction::In,
        1_048_576.0,
        ["ave_disk_read", "max_disk_read", "max_disk_read_task", "max_disk_read_node"],
    ),
    (
        Resource::Disk,
        Direction::Out,
        1_048_576.0,
        ["ave_disk_write", "max_disk_write", "max_disk_write_task", "max_disk_write_node"],
    ),
];

pub struct StepTable {
    columns: Columns,
    progress: ProgressColumns,
    usage: [[Column; 2]; 8],
    old_usage: [[Column; 4]; 6],
}

impl StepTable {
    pub fn new(names: &[String]) -> Self {
        Self {
            columns: Columns::new(names),
            progress: ProgressColumns::new(names),
            usage: USAGE_COLUMNS.map(|(_, pair)| pair.map(|name| Column::find(name, names))),
            old_usage: OLD_COLUMNS.map(|(.., four)| four.map(|name| Column::find(name, names))),
        }
    }

    /// With its job's key.
    pub fn read(&self, row: &Cells) -> Parsed<(u64, Step)> {
        let columns = &self.columns;
        let id = job_id::step_from_code(row.required(columns.id_step)?)
            .ok_or_else(|| row.bad(columns.id_step, "a step id"))?;
        let progress = self.progress.read(row)?;
        let time = |seconds, micros| -> Parsed<Option<Micros>> {
            let seconds = row.number(seconds)?.filter(|seconds| *seconds < NO_VALUE.into());
            Ok(seconds.zip(row.number(micros)?).map(|(seconds, micros)| Seconds(seconds).micros() + Micros(micros)))
        };
        let cpu = time(columns.user_sec, columns.user_usec)?.zip(time(columns.sys_sec, columns.sys_usec)?);
        let node_count = row.nonzero(columns.nodes_alloc)?;
        let is_new_style = self.usage[0][0].exists();
        let statistics =
            if is_new_style { self.statistics(row)? } else { self.old_statistics(row, progress.is_finished())? };
        let step = Step {
            converted: is_new_style && statistics.look_converted(),
            id,
            component: row.small(columns.step_het_comp)?,
            name: row.text(columns.step_name),
            progress,
            tasks: row.small(columns.task_cnt)?,
            allocated: match row.small(columns.cpus_alloc)? {
                Some(cpus) => Resources { cpus: Some(cpus), nodes: node_count, ..Resources::default() },
                None => row.resources(columns.tres_alloc)?,
            },
            nodes: row.text(columns.nodelist),
            node_count,
            // Until a step ends, its columns hold only their defaults.
            cpu: cpu.filter(|_| progress.is_finished()).map(|(user, system)| CpuTime::new(user, system)),
            statistics,
            notes: self.notes(row)?,
            time_limit: self.progress.time_limit(row)?,
        };
        Ok((row.required(columns.job_db_inx)?, step))
    }

    fn statistics(&self, row: &Cells) -> Parsed<Statistics> {
        let mut statistics = Statistics(Vec::with_capacity(8));
        for (way, direction) in [Direction::In, Direction::Out].into_iter().enumerate() {
            // Where each built-in resource's spread is, to spare searching for it eight times.
            let mut places = [None; tres::BUILT_IN.len() + 1];
            let (first, mut before) = (statistics.0.len(), None);
            for ((statistic, _), columns) in USAGE_COLUMNS.into_iter().zip(&self.usage) {
                // A step of one task, as most are, has only two different lists among the eight.
                if let Some((like, column)) = before.replace((statistic, columns[way]))
                    && row.are_equal(column, columns[way])
                {
                    statistics.0[first..].iter_mut().for_each(|spread| spread.set(statistic, spread.get(like)));
                    continue;
                }
                row.each_resource(columns[way], |id, count| {
                    let mut find = || statistics.place(tres::resource(&resource_name(id)), direction);
                    let place = match places.get_mut(id as usize) {
                        Some(known) => *known.get_or_insert_with(find),
                        None => find(),
                    };
                    statistics.0[place].set(statistic, count);
                })?;
            }
        }
        Ok(statistics)
    }

    fn old_statistics(&self, row: &Cells, finished: bool) -> Parsed<Statistics> {
        let mut statistics = Statistics::default();
        // A step without samples has "no value" in `min_cpu`, and zeros elsewhere.
        if !finished || row.real(self.old_usage[0][1])?.is_none() {
            return Ok(statistics);
        }
        for ((resource, direction, factor, _), [average, extreme, task, node]) in
            OLD_COLUMNS.into_iter().zip(self.old_usage)
        {
            let [figure, its_task, its_node] =
                if resource == Resource::Cpu { [Min, MinTask, MinNode] } else { [Max, MaxTask, MaxNode] };
            let scaled = |column| row.real(column).map(|value| value.map(|value| (value * factor).round() as u64));
            let spread = statistics.entry(resource, direction);
            spread.set(Average, scaled(average)?);
            spread.set(figure, scaled(extreme)?);
            spread.set(its_task, row.small(task)?.map(u64::from));
            spread.set(its_node, row.small(node)?.map(u64::from));
        }
        Ok(statistics)
    }

    fn notes(&self, row: &Cells) -> Parsed<sledger_model::Notes> {
        let columns = &self.columns;
        let texts = [
            (Note::WorkDir, columns.cwd),
            (Note::SubmitLine, columns.submit_line),
            (Note::StandardInput, columns.std_in),
            (Note::StandardOutput, columns.std_out),
            (Note::StandardError, columns.std_err),
            (Note::Container, columns.container),
        ];
        let numbers = [
            (Note::Layout, columns.task_dist),
            (Note::MinimumFrequency, columns.req_cpufreq_min),
            (Note::MaximumFrequency, columns.req_cpufreq),
            (Note::Governor, columns.req_cpufreq_gov),
        ];
        let mut notes = row.notes(&texts, &numbers)?;
        row.note_unset_energy(columns.tres_alloc, &mut notes, Note::AllocatedUnsetEnergy);
        for (note, column) in
            [(Note::AverageFrequency, columns.act_cpufreq), (Note::ConsumedEnergy, columns.consumed_energy)]
        {
            if let Some(figure) = row.real(column)? {
                notes.set(note, NoteValue::Number(figure as u64));
                if note == Note::AverageFrequency && figure.fract() != 0.0 {
                    notes.set(Note::ExactFrequency, NoteValue::Number(figure.to_bits()));
                }
            }
        }
        Ok(notes)
    }
}
