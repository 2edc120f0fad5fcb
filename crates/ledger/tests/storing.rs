//! What is stored comes back, once, whoever else stores it and wherever it is copied.

mod place;

use place::Place;
use sledger_ledger::{Batch, Error, Ledger, PackedReport, Tally};
use sledger_model::{
    Basis, CpuTime, Fact, Figure, Found, Held, Item, Job, JobId, Micros, NodeReport, NodeStatus, Parts, Progress,
    Query, Record, Rejected, Resources, Search, SiteRecord, Source, Stage, State, StepId, StepMeasurement, Sums,
    Tenure, Timestamp, Usage, User, Visit, Window,
};

const START: i64 = 1_700_000_100;

/// One CPU for a minute on n1.
fn job(id: u32) -> Job {
    let start = START + i64::from(id) * 500;
    let (submit, end) = (Some(Timestamp(start)), Some(Timestamp(start + 60)));
    Job {
        id: JobId(id),
        source: Source::Text,
        cluster: "lab".into(),
        user: format!("user{}", id % 50).into(),
        nodes: "n1".into(),
        submit,
        eligible: submit,
        progress: Progress { state: Some(State::Completed), start: submit, end, ..Progress::default() },
        allocated: Resources { cpus: Some(1), ..Resources::default() },
        ..Job::default()
    }
}

fn batch(jobs: impl IntoIterator<Item = Job>) -> Batch {
    jobs.into_iter().map(|job| Item::Job(Box::new(Record { job, ..Record::default() }))).collect()
}

fn visit(id: u32) -> Visit {
    Visit { cluster: "lab".into(), node: "n1".into(), job: JobId(id), token: 7, began: job(id).filed_at() }
}

fn report(id: u32, stage: Stage, taken: u64) -> PackedReport {
    NodeReport { visit: visit(id), stage, taken: Micros(taken), is_whole_job: true, ..NodeReport::default() }.into()
}

fn everything(ledger: &mut Ledger) -> Vec<Record> {
    ledger.jobs(&Query { parts: Parts::ALL, ..Query::default() }).map(Result::unwrap).collect()
}

#[test]
fn writers_that_begin_at_once_and_store_the_same_jobs_count_each_once() {
    let place = Place::new("writers");
    let write = |stride: u32| {
        let (mut ledger, mut tally) = (place.open(), Tally::default());
        for part in 0..30 {
            tally += ledger.store(&mut batch((1..=600).filter(|id| id % 30 == part * stride % 30).map(job))).unwrap();
        }
        tally
    };
    let mut all = Tally::default();
    std::thread::scope(|scope| {
        let writers = [1, 7, 11, 29].map(|stride| scope.spawn(move || write(stride)));
        writers.into_iter().for_each(|writer| all += writer.join().unwrap());
    });
    assert_eq!(all, Tally { new: 600, updated: 0, unchanged: 1800 });
    let (mut ledger, window) =
        (place.open(), Window { start: Timestamp(START - 900), end: Timestamp(START + 900_000) });
    let (mut held, mut expected) = (Held::default(), Held::default());
    ledger.totals(window, Sums::ByPayer, |_| window.end).unwrap().payers.iter().for_each(|(_, each)| held.add(each));
    (1..=600).for_each(|id| expected.add(&Tenure::new(&job(id), window.end).held(window)));
    assert_eq!((held, ledger.rebuild_rollups().unwrap().1), (expected, 0));
}

#[test]
fn the_latest_report_stands_whether_it_or_its_job_comes_first() {
    let place = Place::new("reports");
    let mut ledger = place.open();
    ledger.store(&mut batch([job(1)])).unwrap();
    for id in [1, 2, 3] {
        ledger.store_reports(&[report(id, Stage::Running, 5), report(id, Stage::Final, 3)]).unwrap();
        ledger.store_reports(&[report(id, Stage::Final, 4), report(id, Stage::Running, 9)]).unwrap();
    }
    ledger.store(&mut batch([job(2)])).unwrap();
    let ages = |record: &Record| record.reports.iter().map(|report| (report.stage, report.taken.0)).collect::<Vec<_>>();
    assert_eq!(everything(&mut ledger).iter().map(ages).collect::<Vec<_>>(), [[(Stage::Final, 4)]; 2]);
    assert_eq!(ledger.unlinked_jobs(Timestamp(0)..=Timestamp::MAX).unwrap(), 1);
    assert!(!ledger.forget_series(Timestamp::MAX).unwrap());
    assert!(ledger.forget_jobs(job(2).filed_at()).unwrap() && !ledger.forget_jobs(job(2).filed_at()).unwrap());
    ledger.store(&mut batch([job(1)])).unwrap();
    assert_eq!(everything(&mut ledger).iter().map(|record| record.reports.len()).collect::<Vec<_>>(), [0, 1]);
}

#[test]
fn a_job_with_very_many_late_reports_is_found_with_all_of_them() {
    let place = Place::new("late");
    let mut ledger = place.open();
    ledger.store(&mut batch([1, 2, 3].map(job))).unwrap();
    let second_of_cpu = |id: u32, step: u32| {
        let cpu = Some(Figure { value: CpuTime::unsplit(Micros(1_000_000)), basis: Basis::Exact });
        let measured = StepMeasurement {
            id: StepId::Numbered(step),
            usage: Usage { cpu, ..Usage::default() },
            ..StepMeasurement::default()
        };
        PackedReport::from(NodeReport { visit: visit(id), stage: Stage::Final, measured, ..NodeReport::default() })
    };
    let cpu_seconds = |ledger: &mut Ledger| {
        let (search, mut found) =
            (Search { query: Query::default(), newest_first: false, now: Timestamp::MAX }, vec![]);
        let note = |each: Found| {
            found.push(each.digest.cpu.map(|cpu| cpu.value.whole_seconds().0));
            Ok::<_, Error>(())
        };
        ledger.search(&search, &|_| Vec::new(), note).unwrap();
        found
    };
    ledger.store_reports(&[second_of_cpu(3, 0)]).unwrap();
    assert!(!ledger.update_digest().unwrap());
    for end in [600, 1200, 1800] {
        ledger.store_reports(&Vec::from_iter((end - 600..end).map(|step| second_of_cpu(2, step)))).unwrap();
        assert_eq!(cpu_seconds(&mut ledger), [None, Some(end.into()), Some(1)]);
    }
    assert!(ledger.update_digest().unwrap() && !ledger.update_digest().unwrap());
    assert_eq!(cpu_seconds(&mut ledger), [None, Some(1800), Some(1)]);
}

#[test]
fn any_text_comes_back_as_it_was_and_so_does_a_copy() {
    let long: String = (0..9000u64).map(|index| char::from(b'!' + (index * index * index % 9973 % 90) as u8)).collect();
    let texts = ["Z", "a\0b", "a'; DROP TABLE job; --", "a?1 $1 \\x00", "é", &long];
    let (place, other) = (Place::new("texts"), Place::new("texts_again"));
    let mut ledger = place.open();
    let agent = |node: &str| {
        let fact = Fact::Agent(Box::new(NodeStatus { node: node.into(), ..NodeStatus::default() }));
        Item::Site(Box::new(SiteRecord { cluster: "".into(), revision: 0, deleted: false, fact }))
    };
    let rejected = |text: &str| Rejected { place: text.into(), cause: text.into(), row: text.into() };
    for (id, text) in (1..).zip(texts).chain((1..).zip(texts)) {
        ledger.store(&mut batch([Job { user: text.into(), name: text.into(), ..job(id) }])).unwrap();
        ledger
            .store(
                &mut [agent(if text == long { "ü" } else { text }), Item::Rejected(rejected(text))]
                    .into_iter()
                    .collect(),
            )
            .unwrap();
    }
    ledger.store_reports(&[report(2, Stage::Final, 1)]).unwrap();
    ledger.add_token(b"\0\xff", &7u32).unwrap();

    let file = tempfile::NamedTempFile::new().unwrap();
    ledger.copy_to(file.path()).unwrap();
    let (mut backup, mut copy) = (Ledger::open(file.path()).unwrap(), other.open());
    assert_eq!(backup.copy_into(&mut copy, &|_| {}).unwrap().jobs, 6);
    assert!(matches!(backup.copy_into(&mut copy, &|_| {}), Err(Error::NotEmpty)));
    assert_eq!(everything(&mut copy), everything(&mut ledger));

    for ledger in [&mut ledger, &mut backup, &mut copy] {
        for text in texts {
            let users = vec![User { name: Some(text.into()), uid: None }];
            let found = ledger.latest(&Query { users, names: vec![text.into()], ..Query::default() }).unwrap();
            assert!(found.is_some_and(|record| &*record.job.name == text) && ledger.knows_user(text).unwrap());
        }
        assert!(!ledger.knows_user("a").unwrap());
        let nodes: Vec<_> = ledger.agents().unwrap().into_iter().map(|status| status.node.to_string()).collect();
        assert_eq!(nodes, [&texts[..5], &["ü"]].concat());
        let (count, rows) = ledger.rejected(10).unwrap();
        assert!(count == 6 && rows.iter().map(|row| &row.row).eq(texts));
        assert_eq!(ledger.token(b"\0\xff").unwrap(), Some(7u32));
        assert_eq!(ledger.remove_tokens(|_: &u32| true).unwrap(), (1, Vec::new()));
        assert_eq!(ledger.token::<u32>(b"\0\xff").unwrap(), None);
    }
}
