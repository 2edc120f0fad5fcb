//! `job`, `jobs` and `waste`, on histories whose figures can be worked out by hand.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use sledger_model::{
    Basis, Bytes, CpuTime, Figure, GpuLoad, HeldGpu, JobId, Micros, NodeReport, Place, Point, Seconds, Stage, StepId,
    Timestamp, Usage, Visit,
};
use sledger_protocol::{Acknowledgement, Parcel, route};

use crate::daemons::{Served, unix_time};
use crate::shipments::{ship, shipment};
use crate::site::{Site, words};

/// 2026-06-01, 00:00 UTC.
pub const JUNE: i64 = 1_780_272_000;
pub const HOUR: i64 = 3600;

/// A line of sacct's output for each of `lines`: an id, and the fields that differ from those of an hour on 4 CPUs.
/// A step takes after the line above it.
pub fn listing(lines: &[impl AsRef<str>]) -> String {
    let usual = format!(
        "Cluster=lab JobName=sim User=ada Account=physics Partition=cpu State=COMPLETED ExitCode=0:0 Submit={JUNE} Start={JUNE} End={} \
         Timelimit=04:00:00 NodeList=n1 AllocTRES=cpu=4,mem=8G,node=1 NTasks= TotalCPU= MaxRSS= MaxRSSNode= MinCPU= MinCPUTask= \
         TRESUsageInMax= TRESUsageInMaxTask= TRESUsageInTot= Suspended= ConsumedEnergyRaw=",
        JUNE + HOUR
    );
    let fields = |line: &str| {
        let pairs = words(line)
            .into_iter()
            .filter_map(|word| word.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())));
        pairs.collect::<BTreeMap<_, _>>()
    };
    let (mut text, mut job) =
        (format!("JobID|{}\n", Vec::from_iter(fields(&usual).into_keys()).join("|")), fields(&usual));
    for line in lines.iter().map(AsRef::as_ref) {
        let id = line.split(' ').next().unwrap();
        let mut own = if id.contains('.') { job.clone() } else { fields(&usual) };
        if let Some((_, step)) = id.split_once('.') {
            own.extend(fields(&format!(
                "NTasks=1 User= Partition= Timelimit= JobName={}",
                if step == "batch" { step } else { "solver" }
            )));
        }
        own.extend(fields(line));
        text += &format!("{id}|{}\n", Vec::from_iter(own.values().cloned()).join("|"));
        if !id.contains('.') {
            job = own;
        }
    }
    text
}

impl Site {
    pub fn add_jobs(&self, lines: &[impl AsRef<str>]) {
        self.write("listing", listing(lines));
        self.ok("import listing");
    }

    pub fn of_jobs(lines: &[impl AsRef<str>]) -> Self {
        let site = Self::new();
        site.add_jobs(lines);
        site
    }

    /// These keys of each row, over the year 2026.
    #[track_caller]
    pub fn rows(&self, arguments: &str, keys: &str) -> Value {
        let since = if arguments.contains(" -S ") { "" } else { "-S 2026 -E 2027" };
        pick(&self.ok(&format!("{arguments} {since} --json")), keys)
    }
}

#[track_caller]
pub fn pick(rows: &str, keys: &str) -> Value {
    let rows: Vec<Value> = serde_json::from_str(rows).unwrap();
    let of_row = |row: &Value| match keys.split(' ').map(|key| row.get(key).unwrap().clone()).collect::<Vec<_>>() {
        one if one.len() == 1 => one[0].clone(),
        several => several.into(),
    };
    rows.iter().map(of_row).collect()
}

fn mixed() -> Site {
    Site::of_jobs(&[
        "1",
        "1.batch TotalCPU=03:00:00 MaxRSS=2G",
        "2 User=ben JobName=train-7 Partition=gpu NodeList=g[1-2] AllocTRES=cpu=8,mem=16G,node=2,gres/gpu=4",
        "2.0 NTasks=8 TotalCPU=02:00:00 MaxRSS=1800M TRESUsageInTot=gres/gpuutil=100",
        "3 State=FAILED ExitCode=1:0 Account=biology JobName='=1+1;@x 名前がとても長いジョブの名前がとても長いジョブ'",
    ])
}

#[test]
fn each_job_has_its_four_efficiencies_and_none_that_was_not_measured() {
    let keys = "id cpu_efficiency memory_efficiency gpu_efficiency time_efficiency";
    let expected = json!([
        ["1", 0.75, 0.25, null, 0.25],
        ["2", 0.25, 14_400.0 / 16_384.0, 0.25, 0.25],
        ["3", null, null, null, 0.25]
    ]);
    assert_eq!(mixed().rows("jobs", keys), expected);
}

#[test]
fn filters_and_sorting_pick_the_rows() {
    let site = mixed();
    for (arguments, ids) in [
        ("-u ben", "2"),
        ("-A 'Biology, none'", "3"),
        ("-r gpu", "2"),
        ("-s f,out-of-memory", "3"),
        ("--name 'TRAIN*'", "2"),
        ("--name train", ""),
        ("-N g[2-9]", "2"),
        ("-M local", ""),
        ("-S 2026-06-01T01:00:01", ""),
        ("--sort cpu", "213"),
        ("--sort -mem", "213"),
        ("--sort -cpu -n 1", "1"),
        ("--sort -name", "213"),
        ("--sort gpu -n 0", ""),
    ] {
        let expected: Value = ids.chars().map(String::from).collect();
        assert_eq!(site.rows(&format!("jobs {arguments}"), "id"), expected, "{arguments}");
    }
    assert_eq!(site.job("-u ada -s completed")["id"], "1");
    for (arguments, cause) in [
        ("jobs --sort c", "could mean"),
        ("jobs --sort speed", "no column \"speed\""),
        ("jobs -S 3m", "since: \"3m\" is not a time"),
        ("jobs -S 2027 -E 2026", "is not before"),
        ("jobs -s tired", "tired"),
        ("jobs -N n[", "list of nodes"),
        ("job 1 -s failed", "does not match"),
    ] {
        site.call(arguments).fails_with(cause);
    }
    let empty = site.call("jobs -S 2026-07");
    assert!(empty.out.is_empty() && empty.err.contains("the latest is from 2026-06-01"), "{empty:?}");
}

#[test]
fn a_table_fits_its_terminal_and_has_colour_only_there() {
    let site = mixed();
    let on_terminal = |setting: &str, width: usize, command: &str| {
        site.shell(&format!("script -qc 'stty rows 50 cols {width}; {setting} $SLEDGER {command} -S 2026' /dev/null"))
            .success()
    };
    for (width, command) in [50, 80, 120]
        .into_iter()
        .flat_map(|width| ["jobs", "usage", "waste", "advise -u ada -a"].map(|command| (width, command)))
    {
        let shown = on_terminal("NO_COLOR=1", width, command);
        let columns = |line: &str| line.chars().map(|each| if each > '\u{3000}' { 2 } else { 1 }).sum::<usize>();
        assert!(
            shown.lines().count() > 3 && shown.lines().all(|line| columns(line) <= width) && !shown.contains('\x1b'),
            "{shown}"
        );
    }
    assert!(on_terminal("", 80, "jobs").contains("\x1b[31mFAILED\x1b[0m"));
    let piped = site.ok("jobs -S 2026");
    assert!(!piped.contains('\x1b') && piped.contains("名前がとても長いジョブの名前がとても長いジョブ"), "{piped}");
}

#[test]
fn a_name_stays_text_in_a_spreadsheet_and_on_a_terminal() {
    let site = mixed();
    site.ok("run -Q -J \u{1b}]0;x\u{7}\u{9b}2J -- true");
    for command in ["jobs", "usage --by name", "export", "job 3"] {
        assert!(site.ok(&format!("{command} -S 2026 --csv")).contains("'=1+1;'@x "), "{command}");
    }
    for command in ["jobs", "jobs --csv", "jobs --json", "usage --by name", "advise --all", "export"] {
        let shown = site.shell(&format!("script -qc 'NO_COLOR=1 $SLEDGER {command} -M local' /dev/null")).success();
        assert!(shown.contains("]0;x") && !shown.contains(['\u{1b}', '\u{7}', '\u{9b}']), "{shown}");
    }
    assert!(site.rows("jobs -A biology", "name")[0].as_str().unwrap().starts_with("=1+1;@x"));
}

#[test]
fn a_sentence_says_why_a_job_failed() {
    let two = "NodeList=n[1-2] AllocTRES=cpu=8,mem=8G,node=2";
    let site = Site::of_jobs(&[
        format!("1 State=OUT_OF_MEMORY {two}"),
        "1.batch NodeList=n1 MaxRSS=10M".into(),
        "1.0 NTasks=2 MaxRSS=1G MaxRSSNode=n2".into(),
        "2 State=FAILED ExitCode=139:0".into(),
        "2.batch".into(),
        "2.0 ExitCode=0:0 State=COMPLETED".into(),
        "2.1 ExitCode=0:11".into(),
        "3 State=FAILED ExitCode=127:0".into(),
        "3.batch".into(),
        format!("4 State=TIMEOUT Timelimit=01:00:00 {two}"),
        "4.batch State=CANCELLED NodeList=n1".into(),
        "4.0 State=CANCELLED".into(),
        "5 State=NODE_FAIL".into(),
        "6".into(),
        "6.0 State=FAILED ExitCode=2:0".into(),
        "7".into(),
    ]);
    let expected = [
        Some("Step 0 (solver) was killed for memory on n2: it needed more than 4.0 GiB on one node."),
        Some("Step 1 (solver) was killed by signal 11 (SIGSEGV, a segmentation fault) on n1."),
        Some("The batch script exited with code 127 (a shell's code for a command that was not found) on n1."),
        Some("It reached its time limit of 01:00:00, while step 0 (solver) ran on n[1-2]."),
        Some("Node n1 failed after 01:00:00, which is no fault of the job's."),
        Some("The job completed, but step 0 (solver) exited with code 2 on n1."),
        None,
    ];
    for (id, sentence) in (1..).zip(expected) {
        assert_eq!(site.job(&id.to_string())["failure"].as_str(), sentence);
    }
    assert!(site.ok("job 5").contains(expected[4].unwrap()) && site.job("1")["waste"].is_null());
}

#[test]
fn a_sentence_says_what_it_wasted_and_whether_its_tasks_were_even() {
    let site = Site::of_jobs(&[
        "1",
        "1.0 NTasks=4 TotalCPU=01:00:00 MaxRSS=512M MinCPU=00:01:00 MinCPUTask=3 TRESUsageInMax=cpu=00:55:00 TRESUsageInMaxTask=cpu=0 TRESUsageInTot=cpu=01:00:00",
        "2",
        "2.0 NTasks=4 TotalCPU=03:56:00 MaxRSS=1900M MinCPU=00:58:00 TRESUsageInMax=cpu=01:00:00 TRESUsageInTot=cpu=03:56:00",
    ]);
    let told = |id| ["waste", "balance", "is_balanced"].map(|key| site.job(id)[key].clone());
    assert_eq!(
        json!(told("1")),
        json!([
            "It left its 4 CPUs idle 75% of the time (3.0 CPU-hours), and never needed 6.0 GiB of its 8.0 GiB of memory.",
            "The 4 tasks of step 0 (solver) were unevenly loaded: task 0 used 00:55:00 of CPU time, and task 3 only 00:01:00.",
            false
        ])
    );
    assert_eq!(json!(told("2")), json!([null, "The 4 tasks of step 0 (solver) were evenly loaded.", true]));
}

#[test]
fn an_array_shows_its_spread_and_outliers_and_a_requeued_job_every_run() {
    let task = |task: i64| match task {
        7 => format!("10_7 State=TIMEOUT End={}", JUNE + 4 * HOUR),
        _ => format!("10_{task} End={}", JUNE + 600 + task),
    };
    let run = |state, from: i64, to: i64| {
        format!("20 State={state} Submit={0} Start={0} End={1}", JUNE + from * 60, JUNE + to * 60)
    };
    let runs = [run("REQUEUED", 0, 60), run("NODE_FAIL", 70, 190), run("COMPLETED", 200, 230)];
    let site = Site::of_jobs(&(1..=10).map(task).chain(runs).collect::<Vec<_>>());
    let array = &site.job("10")["array"];
    assert_eq!(
        array["spreads"][0],
        json!({"figure": "elapsed_seconds", "measured": 10, "min": 601.0, "median": 605.0, "p90": 610.0, "max": 14400.0, "outliers": [{"id": "10_7", "value": 14400.0}]})
    );
    assert_eq!(json!([array["failures"], array["states"][0]]), json!([["10_7"], {"state": "COMPLETED", "tasks": 9}]));
    assert!(site.ok("job 10").contains("Time stands out in: 10_7 (04:00:00)") && site.job("10_7")["array"].is_null());
    assert_eq!(site.ok("job 10 --csv").lines().count(), 11);
    let (job, screen) = (site.job("20"), site.ok("job 20"));
    assert_eq!(
        pick(&job["earlier_runs"].to_string(), "state elapsed_seconds"),
        json!([["REQUEUED", 3600.0], ["NODE_FAIL", 7200.0]])
    );
    assert!(
        job["elapsed_seconds_of_all_runs"] == 12_600.0 && screen.contains("REQUEUED") && screen.contains("NODE_FAIL"),
        "{screen}"
    );
}

#[test]
fn waste_ranks_by_the_largest_share_of_any_resource() {
    let site = mixed();
    site.add_jobs(&[
        "4 User=cy",
        "4.batch TotalCPU=04:00:00 MaxRSS=8G",
        "5 JobName=other",
        "5.batch TotalCPU=00:00:36 MaxRSS=7G",
    ]);
    assert_eq!(
        site.rows("waste", "section user name cpu_idle_seconds gpu_idle_seconds"),
        json!([
            ["user", "ben", null, 21_600.0, 10_800.0],
            ["user", "ada", null, 3600.0 + 14_364.0, null],
            ["name", "ben", "train-7", 21_600.0, 10_800.0],
            ["name", "ada", "sim", 3600.0, null],
            ["name", "ada", "other", 14_364.0, null],
        ])
    );
}

/// What a node's agent says of a job that has run for two hours, and of its step 0. For the first `hours` it kept 4 CPUs
/// and the first of its 2 GPUs busy, and moved a MiB a second in every way.
pub fn node_reports(job: u32, began: i64, node: &str, hours: f64, stage: Stage) -> Vec<NodeReport> {
    let point = |minute: u64| {
        let worked = (minute * 60).min((hours * 3600.0) as u64);
        let (moved, memory) = (Some(Bytes(worked << 20)), Some(Bytes((1024 + worked / 8) << 20)));
        Point {
            time: Seconds(minute * 60).micros(),
            cpu: Seconds(4 * worked).micros(),
            memory_low: memory,
            memory_high: memory,
            read: moved,
            written: moved,
            gpu_busy: Some(Seconds(worked).micros()),
            gpu_memory: Some(Bytes(20 << 30)),
            lustre_read: moved,
            lustre_written: moved,
            fabric_received: moved,
            fabric_sent: moved,
        }
    };
    let (last, token) = (point(120), node.bytes().map(i64::from).sum());
    let visit = Visit { cluster: "lab".into(), node: node.into(), job: JobId(job), token, began: Timestamp(began) };
    let mut report = NodeReport { visit, stage, has_cpu_counter: true, taken: last.time, ..NodeReport::default() };
    let cpu = Figure { value: CpuTime::new(last.cpu, Micros(0)), basis: Basis::Exact };
    let usage =
        Usage { cpu: Some(cpu), needed_memory: Some(cpu.map(|_| last.memory_high.unwrap())), ..Usage::default() };
    let busy = GpuLoad { busy: last.gpu_busy, peak_memory: last.gpu_memory };
    let gpu = |(name, load): (&str, _)| HeldGpu {
        name: name.into(),
        model: "A100".into(),
        load,
        had_others: false,
        load_is_shared: false,
        memory: Some(Bytes(80 << 30)),
    };
    (report.measured.elapsed, report.measured.usage) = (last.time, usage);
    (report.measured.hardware.gpus, report.measured.hardware.gpu_load) =
        ([("gpu0", busy), ("gpu1", GpuLoad::IDLE)].map(gpu).into(), Some(busy));
    (0..=120).for_each(|minute| report.series.push(point(minute)));
    let mut step = report.clone();
    (step.measured.id, step.measured.tasks, step.measured.places) =
        (StepId::Numbered(0), vec![usage], vec![Place::default()]);
    vec![NodeReport { is_whole_job: true, ..report }, step]
}

pub const TWO_GPU_NODES: &str = "NodeList=g[1-2] AllocTRES=cpu=8,mem=16G,node=2,gres/gpu=4";

/// Job 1 ended an hour ago. Its first node worked throughout, and its second for half an hour.
pub fn measured_cluster(settings: &str) -> Served {
    let (served, began) = (Served::new(Site::new(), settings), unix_time() - 3 * HOUR);
    let job = format!("1 Submit={} Start={began} End={} {TWO_GPU_NODES}", began - 90, began + 2 * HOUR);
    served.site.write("listing", listing(&[&job, "1.0 NTasks=2 TotalCPU=00:00:09"]));
    served.ok("import listing");
    for (node, hours) in [("g1", 2.0), ("g2", 0.5)] {
        ship(&served, node_reports(1, began, node, hours, Stage::Final)).unwrap();
    }
    served
}

#[test]
fn what_agents_measured_reaches_the_rows_and_tells_nodes_apart() {
    let served = measured_cluster("");
    let expected = json!([[36_000.0, "exact", 0.625, 0.3125, (1024 + 900) << 20]]);
    let figures = || {
        pick(&served.ok("jobs --json"), "cpu_seconds cpu_basis cpu_efficiency gpu_efficiency fullest_node_memory_bytes")
    };
    assert_eq!(figures(), expected);
    assert_eq!(
        served.job(1)["balance"],
        "Its nodes were unevenly loaded: g1 used 08:00:00 of CPU time, and g2 only 02:00:00."
    );
    // Slurm's record may also be the later to arrive, or arrive again.
    served.site.write("listing", served.site.read("listing").replace("COMPLETED", "FAILED"));
    served.ok("import listing");
    assert_eq!(figures(), expected);
    served.ok("rollup");
    assert_eq!(figures(), expected);
}

#[test]
fn for_cron_waste_names_idle_gpus_and_nodes_and_is_otherwise_silent() {
    let (served, began) = (Served::new(Site::new(), ""), unix_time() - 2 * HOUR);
    let running = |id| format!("{id} State=RUNNING Submit={began} Start={began} End=Unknown {TWO_GPU_NODES}");
    served.site.write("listing", listing(&[running(1), running(2)]));
    served.ok("import listing");
    let outcome = served.call("waste --now");
    assert!(outcome.status == Some(0) && outcome.out.is_empty() && outcome.err.is_empty(), "{outcome:?}");
    assert!(served.ok("waste").contains("Nothing is known of 2 running jobs"));
    let idle = |more: &str| {
        // Anew each time, since a reading soon says nothing of the present.
        for (node, hours) in [("g1", 2.0), ("g2", 1.0)] {
            let mut reports = node_reports(1, began, node, hours, Stage::Running);
            reports
                .iter_mut()
                .for_each(|report| report.taken = Timestamp(unix_time()).since(report.visit.began).micros());
            let mut sent = shipment(reports.clone());
            sent.live = Some(Parcel::seal(&[Parcel { made: sent.sent.clone(), reports }]).into());
            let _: Acknowledgement = served.client(None).post(route::SHIPMENTS, &sent).unwrap();
        }
        pick(&served.ok(&format!("waste --now --json {more}")), "id idle_gpu_list idle_node_list")
    };
    assert_eq!(idle(""), json!([["1", "g1:gpu1,g2:gpu0,g2:gpu1", "g2"]]));
    assert_eq!(idle("--idle-for 90min"), json!([["1", "g1:gpu1,g2:gpu1", null]]));
    assert_eq!((idle("--idle-for 3h"), idle("--user ben")), (json!([]), json!([])));
}

#[test]
fn jobstats_summary_is_offered_only_on_request() {
    let served = measured_cluster("");
    let comment = "$SLEDGER --server $PWD/socket sacct -nPX -j 1 -o AdminComment";
    assert_eq!(served.site.shell(comment).success(), "\n");
    let unpacked =
        served.site.shell(&format!("{comment} --with-jobstats | sed s/^JS1:// | base64 -d | gunzip")).success();
    let summary: Value = serde_json::from_str(&unpacked).unwrap();
    assert_eq!(
        json!([summary["gpus"], summary["total_time"], summary["nodes"]["g2"]["cpus"]]),
        json!([4, 7200.0, 4.0])
    );
    assert_eq!(summary["nodes"]["g2"]["gpu_utilization"], json!({"0": 25.0, "1": 0.0}));
}

#[test]
#[ignore = "needs the clients of lab/clients.txt in target/python"]
fn reportseff_shows_our_gpu_figures() {
    let served = measured_cluster("");
    let reportseff = crate::site::project("target/python/bin/reportseff");
    let script = format!(
        "unset SLEDGER_DB; export HOME=$PWD SLEDGER_SERVER=$PWD/socket SLEDGER_WITH_JOBSTATS=1; $SLEDGER link links >/dev/null
         ln -s /bin/true links/scontrol; PATH=$PWD/links:$PATH {} --parsable --format JobID,CPUEff,GPUEff,GPUMem 1",
        reportseff.display()
    );
    // Of 4 GPUs, one was always busy and one for a quarter of the time, and each of those held a quarter of its memory.
    assert_eq!(served.site.shell(&script).success().replace('%', "").lines().last(), Some("1|62.5|31.2|12.5"));
}

#[test]
fn ids_sort_as_numbers() {
    let site = Site::new();
    site.add_jobs(&["100", "9", "20_10", "20_9", "10"]);
    assert_eq!(site.rows("jobs --sort id", "id"), json!(["9", "10", "20_9", "20_10", "100"]));
    assert_eq!(site.rows("jobs --sort -id -n 2", "id"), json!(["100", "20_10"]));
}
