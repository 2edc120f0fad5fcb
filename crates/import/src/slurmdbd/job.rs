//! A row of `<cluster>_job_table`.

use sledger_model::{Job, JobId, MemoryRequest, Note, NoteValue, PartOf, Record, Release, Resources, Source, Text};
use sledger_slurm::codes::START_RECEIVED;
use sledger_slurm::{codes, job_id, tres};

use super::progress::ProgressColumns;
use super::row::{BadRow, Cells, Parsed, columns};

columns!(Columns:
    job_db_inx mod_time id_job time_submit time_eligible job_name id_user id_group id_assoc account partition id_qos
    cpus_req cpus_alloc nodes_alloc mem_req nodelist tres_req tres_alloc gres_req gres_alloc
    id_array_job id_array_task array_task_str array_max_tasks het_job_id het_job_offset pack_job_id pack_job_offset
    work_dir submit_line std_in std_out std_err wckey id_wckey derived_es admin_comment system_comment constraints
    container extra failed_node licenses mcs_label id_block qos_req resv_req exclusive oversubscribe batch_script
    priority flags state_reason_prev derived_ec restart_cnt sluid id_resv segment_size script_hash_inx
);

/// The first release to have each column, latest first. Nothing else in a database tells which release wrote it.
const FIRST_RELEASES: [(&str, u16); 13] = [
    ("sluid", 2605),
    ("resv_req", 2505),
    ("qos_req", 2411),
    ("std_in", 2405),
    ("extra", 2302),
    ("script_hash_inx", 2205),
    ("submit_line", 2108),
    ("het_job_id", 2002),
    ("constraints", 1905),
    ("system_comment", 1808),
    ("work_dir", 1711),
    ("admin_comment", 1702),
    ("tres_alloc", 1508),
];

pub struct JobTable {
    columns: Columns,
    progress: ProgressColumns,
    /// The earliest whose job table has these columns.
    pub release: Release,
}

impl JobTable {
    pub fn new(names: &[String]) -> Self {
        let first = FIRST_RELEASES.iter().find(|(column, _)| names.iter().any(|name| name == column));
        let release = Release(first.map_or(1411, |(_, release)| *release));
        Self { columns: Columns::new(names), progress: ProgressColumns::new(names), release }
    }

    /// With the row's key. Users, QOS and the like stay as ids, since their tables may come later.
    pub fn read(&self, row: &Cells, cluster: &Text) -> Parsed<(u64, Record)> {
        let columns = &self.columns;
        let mut notes = self.notes(row)?;
        let progress = self.progress.read(row)?;
        let mut job = Job {
            cluster: cluster.clone(),
            id: JobId(row.required(columns.id_job)?),
            submit: Some(row.time(columns.time_submit)?.unwrap_or_default()),
            source: Source::Database(self.release),
            revision: row.number(columns.mod_time)?.unwrap_or_default(),
            name: row.text(columns.job_name),
            uid: row.small(columns.id_user)?,
            gid: row.small(columns.id_group)?,
            account: row.text(columns.account),
            partition: row.text(columns.partition),
            eligible: row.time(columns.time_eligible)?,
            progress,
            time_limit: self.progress.time_limit(row)?,
            requested: row.resources(columns.tres_req)?,
            memory_request: row.number(columns.mem_req)?.map(|request| self.memory_request(request)),
            allocated: row.resources(columns.tres_alloc)?,
            nodes: row.text(columns.nodelist),
            part_of: self.part_of(row)?,
            required_cpus: row.small(columns.cpus_req)?,
            node_count: row.nonzero(columns.nodes_alloc)?,
            start_unrecorded: progress.start.is_none()
                && progress.end.is_some()
                && notes.number(Note::Flags).is_none_or(|flags| flags & START_RECEIVED == 0),
            ..Job::default()
        };
        if let Some(cpus) = row.nonzero(columns.cpus_alloc)?.filter(|_| progress.start.is_some()) {
            job.allocated = Resources { cpus: Some(cpus), nodes: job.node_count, ..Resources::default() };
        }
        // sacct takes the count of nodes from the request only while nothing at all stands as allocated.
        if job.nodes_allocated().is_none() && !row.text(columns.tres_alloc).is_empty() {
            job.node_count = Some(0);
        }
        // sacct prints an energy of 0 for a job whose TRES does not mention it, and nothing if it says "no value".
        row.note_unset_energy(columns.tres_alloc, &mut notes, Note::AllocatedUnsetEnergy);
        row.note_unset_energy(columns.tres_req, &mut notes, Note::RequestedUnsetEnergy);
        if job.allocated.energy.is_none() && notes.get(Note::AllocatedUnsetEnergy).is_none() {
            notes.set(Note::ConsumedEnergy, NoteValue::Number(0));
        }
        if let Some(marker @ 1..) = row.number(columns.time_eligible)?.filter(|_| job.eligible.is_none()) {
            notes.set(Note::NeverEligible, NoteValue::Number(marker));
        }
        let generic = [columns.gres_alloc, columns.gres_req].map(|column| row.text(column));
        job.untracked = generic.iter().filter_map(Text::known).find_map(tres::parse_untracked);
        Ok((row.required(columns.job_db_inx)?, Record { job, notes, ..Record::default() }))
    }

    /// A request that an upgrade has left with the flag of 32-bit releases is kept as it reads, and repaired when shown.
    fn memory_request(&self, request: u64) -> MemoryRequest {
        codes::memory_request(request, if self.release < Release(1702) { 1 << 31 } else { 1 << 63 })
    }

    fn part_of(&self, row: &Cells) -> Parsed<Option<PartOf>> {
        let columns = &self.columns;
        if let Some(array) = row.nonzero(columns.id_array_job)?.map(JobId) {
            let unstarted = row.text(columns.array_task_str);
            if unstarted.is_empty() {
                return Ok(row.small(columns.id_array_task)?.map(|task| PartOf::Array { array, task }));
            }
            let tasks = job_id::parse_task_bitmap(&unstarted, row.nonzero(columns.array_max_tasks)?);
            let tasks = Box::new(tasks.map_err(|invalid| BadRow(format!("array_task_str: {invalid}")))?);
            return Ok(Some(PartOf::UnstartedTasks { array, tasks }));
        }
        let leader = row.nonzero(columns.het_job_id.or(columns.pack_job_id))?.map(JobId);
        let offset = row.small(columns.het_job_offset.or(columns.pack_job_offset))?;
        Ok(leader.zip(offset).map(|(leader, offset)| PartOf::Heterogeneous { leader, offset }))
    }

    fn notes(&self, row: &Cells) -> Parsed<sledger_model::Notes> {
        let columns = &self.columns;
        let texts = [
            (Note::WorkDir, columns.work_dir),
            (Note::SubmitLine, columns.submit_line),
            (Note::StandardInput, columns.std_in),
            (Note::StandardOutput, columns.std_out),
            (Note::StandardError, columns.std_err),
            (Note::Wckey, columns.wckey),
            (Note::Exclusive, columns.exclusive),
            (Note::Oversubscribe, columns.oversubscribe),
            (Note::Comment, columns.derived_es),
            (Note::AdminComment, columns.admin_comment),
            (Note::SystemComment, columns.system_comment),
            (Note::Constraints, columns.constraints),
            (Note::Container, columns.container),
            (Note::Extra, columns.extra),
            (Note::FailedNode, columns.failed_node),
            (Note::Licenses, columns.licenses),
            (Note::McsLabel, columns.mcs_label),
            (Note::BlockId, columns.id_block),
            (Note::RequestedQos, columns.qos_req),
            (Note::RequestedReservation, columns.resv_req),
            (Note::Script, columns.batch_script),
            (Note::TaskBitmap, columns.array_task_str),
        ];
        let numbers = [
            (Note::DatabaseIndex, columns.job_db_inx),
            (Note::AssociationId, columns.id_assoc),
            (Note::QosId, columns.id_qos),
            (Note::Priority, columns.priority),
            (Note::Flags, columns.flags),
            (Note::Reason, columns.state_reason_prev),
            (Note::DerivedExitCode, columns.derived_ec),
            (Note::Restarts, columns.restart_cnt),
            (Note::WckeyId, columns.id_wckey),
            (Note::OriginalSluid, columns.sluid),
        ];
        let mut notes = row.notes(&texts, &numbers)?;
        let zero_for_none = [
            (Note::ReservationId, columns.id_resv),
            (Note::SegmentSize, columns.segment_size),
            (Note::Throttle, columns.array_max_tasks),
            (Note::Script, columns.script_hash_inx),
        ];
        for (note, column) in zero_for_none {
            if let Some(number) = row.number(column)?.filter(|number| *number != 0) {
                notes.set(note, NoteValue::Number(number));
            }
        }
        Ok(notes)
    }
}
