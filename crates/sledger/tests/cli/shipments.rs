//! What the server makes of agents' reports, whatever their order, their repeats and their age.

use sledger_model::{
    Basis, Bytes, CpuTime, Figure, JobId, Micros, NodeReport, NodeStatus, Place, Point, Seconds, Stage, StepId,
    Timestamp, Usage, Visit, encode,
};
use sledger_protocol::{Acknowledgement, Error, Moment, Parcel, Shipment, route};

use crate::daemons::{Served, unix_time};
use crate::site::{Site, testdata};

fn usage(cpu_seconds: u64) -> Usage {
    let cpu = Figure { value: CpuTime::new(Seconds(cpu_seconds).micros(), Micros(0)), basis: Basis::Exact };
    Usage { cpu: Some(cpu), needed_memory: Some(cpu.map(|_| Bytes(cpu_seconds << 20))), ..Usage::default() }
}

/// On a batch step that began now, and needed a MiB for each second of CPU time.
pub fn final_report(job: u32, node: &str, cpu_seconds: u64) -> NodeReport {
    let token = node.bytes().map(i64::from).sum();
    let visit =
        Visit { cluster: "lab".into(), node: node.into(), job: JobId(job), token, began: Timestamp(unix_time()) };
    let mut report = NodeReport { visit, stage: Stage::Final, has_cpu_counter: true, ..NodeReport::default() };
    (report.measured.usage, report.measured.tasks) = (usage(cpu_seconds), vec![usage(cpu_seconds)]);
    report.series.push(Point::default());
    report
}

pub fn shipment(reports: Vec<NodeReport>) -> Shipment {
    let sent = Moment { time: Timestamp(unix_time()), ..Moment::default() };
    let status = NodeStatus {
        node: reports.first().map_or("n1".into(), |report| report.visit.node.clone()),
        ..NodeStatus::default()
    };
    Shipment { lasting: vec![Parcel::seal(&[Parcel { made: sent.clone(), reports }]).into()], sent, status, live: None }
}

pub fn ship_with(served: &Served, token: Option<&str>, reports: Vec<NodeReport>) -> Result<(), Error> {
    served.client(token).post(route::SHIPMENTS, &shipment(reports)).map(|_: Acknowledgement| ())
}

pub fn ship(served: &Served, reports: Vec<NodeReport>) -> Result<(), Error> {
    ship_with(served, None, reports)
}

/// Job 1, whose step 0 had four tasks on two nodes and, says Slurm, used 9 s.
fn two_nodes(served: &Served) {
    let (start, end) = (unix_time(), unix_time() + 100);
    let lines = [("1", "", ""), ("1.0", "4", "00:00:09")]
        .map(|(id, tasks, cpu)| format!("{id}|lab|ada|COMPLETED|{start}|{start}|{end}|n[1-2]|2|4|{tasks}|{cpu}\n"));
    served.site.write(
        "listing",
        format!(
            "JobID|Cluster|User|State|Submit|Start|End|NodeList|NNodes|AllocCPUS|NTasks|TotalCPU\n{}",
            lines.concat()
        ),
    );
    served.ok("import listing");
}

fn of_tasks(node: &str, stage: Stage, tasks: [(u32, u64); 2]) -> NodeReport {
    let mut report = NodeReport { stage, ..final_report(1, node, tasks[0].1 + tasks[1].1) };
    report.measured.id = StepId::Numbered(0);
    report.measured.tasks = tasks.map(|(_, seconds)| usage(seconds)).into();
    report.measured.places = tasks.map(|(rank, _)| Place { rank: Some(rank), node: None }).into();
    report
}

#[test]
fn nodes_add_up_once_all_have_a_final_reading_in_any_order_and_however_often_sent() {
    let early = of_tasks("n2", Stage::Running, [(1, 1), (3, 1)]);
    let (first, second) =
        (of_tasks("n1", Stage::Final, [(0, 20), (2, 10)]), of_tasks("n2", Stage::Final, [(1, 30), (3, 40)]));
    let fields =
        "sacct -nP -j 1.0 -o TotalCPU,AveCPU,MinCPU,MinCPUTask,MinCPUNode,MaxRSS,MaxRSSTask,MaxRSSNode,PeakMem";
    let (slurms, ours) = ("00:00:09||||||||\n", "00:01:40|00:00:25|00:00:10|2|n1|40M|3|n2|100M\n");
    let served = Served::new(Site::new(), "");
    two_nodes(&served);
    ship(&served, vec![first.clone(), early.clone()]).unwrap();
    assert_eq!(served.ok(fields), slurms);
    for reports in [vec![second.clone()], vec![first.clone(), second.clone()], vec![early.clone()]] {
        ship(&served, reports).unwrap();
        assert_eq!(served.ok(fields), ours);
    }
    assert_eq!(served.ok(&format!("--as-recorded {}", fields.replace(",PeakMem", ""))), "00:00:09|||||||\n");
    let backwards = Served::new(Site::new(), "");
    [second, early, first].into_iter().for_each(|report| ship(&backwards, vec![report]).unwrap());
    two_nodes(&backwards);
    assert_eq!(backwards.ok(fields), ours);
    assert_eq!(backwards.job(1)["cpu_efficiency"], 0.25);
}

#[test]
fn each_run_of_an_id_gets_its_own_reports() {
    let served = Served::new(Site::new(), "");
    let now = unix_time();
    // One whose end was lost years ago, one that was requeued, its next run, and one on another cluster.
    let runs = [
        ("lab", "RUNNING", 99_000_000, None),
        ("lab", "REQUEUED", 200, Some(130)),
        ("lab", "FAILED", 100, Some(0)),
        ("far", "FAILED", 99, Some(0)),
    ];
    for (token, (began, seconds)) in [(200, 5), (100, 6), (5000, 7)].into_iter().enumerate() {
        let mut report = final_report(1, "n1", seconds);
        (report.visit.token, report.visit.began) = (token as i64, Timestamp(now - began));
        ship(&served, vec![report]).unwrap();
    }
    for (cluster, state, start, end) in runs {
        let (start, end) = (now - start, end.map_or("Unknown".to_owned(), |end: i64| (now - end).to_string()));
        served.site.write(
            "listing",
            format!("JobID|Cluster|State|Submit|Start|End|NodeList\n1|{cluster}|{state}|{start}|{start}|{end}|n1\n"),
        );
        served.ok("import listing");
    }
    assert_eq!(
        served.ok("sacct -nPDLX -j 1 -o Cluster,State,PeakMem"),
        "lab|RUNNING|\nlab|REQUEUED|5M\nlab|FAILED|6M\nfar|FAILED|\n"
    );
    assert!(served.call("doctor").out.contains("Slurm's record is missing for 1 job"));
}

#[test]
fn what_a_newer_agent_adds_is_passed_over_and_a_newer_format_is_refused_by_name() {
    let served = Served::new(Site::new(), "");
    served.record([1], "COMPLETED");
    let Shipment { sent, status, lasting, live } = shipment(vec![final_report(1, "n1", 7)]);
    let post = |body: Vec<u8>| {
        served.client(None).post_bytes::<Acknowledgement>(route::SHIPMENTS, &body).map_err(|error| error.to_string())
    };
    let newer = vec![b"sledger reports 2\n".to_vec().into()];
    assert!(
        post(encode(&Shipment { lasting: newer, ..shipment(Vec::new()) })).unwrap_err().contains("upgrade sledger")
    );
    assert!(post(b"\x84junk".to_vec()).unwrap_err().contains("damaged"));
    post(encode(&(sent, status, lasting, live, "a field of a later release"))).unwrap();
    assert_eq!(served.job(1)["cpu_seconds"], 7.0);
}

/// The spools that the first release's agent left on the lab's nodes, while its server was away.
#[test]
fn an_older_agents_reports_on_the_known_jobs_come_out_right() {
    for capture in ["v1-linux", "v1-cgroup", "v2-linux", "v2-cgroup"] {
        let served = Served::new(Site::with(&format!("agent/{capture}/sacct.txt")), "");
        // One after another, and each starts with its header.
        let files = std::fs::read(testdata(&format!("agent/{capture}/spool"))).unwrap();
        let starts: Vec<_> = (0..=files.len())
            .filter(|at| *at == files.len() || files[*at..].starts_with(b"sledger reports 1\n"))
            .collect();
        let lasting = starts.windows(2).map(|file| files[file[0]..file[1]].to_vec().into()).collect();
        served
            .client(None)
            .post::<Acknowledgement>(route::SHIPMENTS, &Shipment { lasting, ..shipment(Vec::new()) })
            .unwrap();
        crate::cluster::assert_known_jobs(&crate::recorded::read(&format!("agent/{capture}/counted")), |_, id| {
            served.job(id)
        });
    }
}
