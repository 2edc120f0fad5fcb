//! The ledger's indexes and pages must find what a plain filter over all records finds, and its rollups what a sum does.

mod place;

use std::collections::{BTreeMap, HashMap};

use place::Place;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use sledger_ledger::{Ledger, Receiver, Sender};
use sledger_model::hostlist::Hosts;
use sledger_model::{
    Digest, Found, Held, Item, Job, JobId, Listed, Load, PartOf, Parts, Payer, Progress, Query, Record, Resources,
    Search, Selector, Sign, State, Step, StepId, Sums, Tenure, Timestamp, User, Window,
};

const STATES: [State; 6] =
    [State::Pending, State::Running, State::Completed, State::Failed, State::Resizing, State::Timeout];
const NODES: [&str; 4] = ["n1", "n2", "n[1-2]", "n[2-4]"];

/// Close together, and at every distance up to years apart.
fn time() -> impl Strategy<Value = Timestamp> {
    (0..28u32, -4..4i64).prop_map(|(scale, steps)| Timestamp(1_700_000_000 + (steps << scale)))
}

prop_compose! {
    fn record()(
        id in 1..12u32, cluster in "[ab]", user in "[xy]?", uid in 1..3u32, array in option::of(21..24u32), state in 0..STATES.len(),
        submit in time(), times in vec(option::weighted(0.8, time()), 3), in_order: bool, name in "(batch|extern)?", cpus in option::of(1..3u32),
        account in "[p-w]", nodes in 0..NODES.len(),
    ) -> Record {
        let mut times = times;
        if in_order {
            times = times.into_iter().map(|time| time.map(|time| time.max(submit))).collect();
        }
        let progress = Progress { state: Some(STATES[state]), start: times[1], end: times[2], ..Progress::default() };
        let job = Job {
            cluster: cluster.into(), id: JobId(id), submit: Some(submit), user: user.into(), uid: Some(uid), eligible: times[0], progress,
            part_of: array.map(|array| PartOf::Array { array: JobId(array), task: 20 - id }),
            requested: Resources { cpus: Some(1), ..Resources::default() }, allocated: Resources { cpus, ..Resources::default() },
            name: name.as_str().into(), account: account.into(), nodes: NODES[nodes].into(), node_count: Some(nodes.max(1) as u32),
            required_cpus: Some(3), ..Job::default()
        };
        let steps = [StepId::Batch, StepId::Extern].map(|id| Step { id, name: name.as_str().into(), progress, ..Step::default() }).into();
        Record { job, steps, ..Record::default() }
    }
}

prop_compose! {
    fn query()(ends in vec(time(), 2), ids in vec(prop_oneof![1..12u32, 21..24u32], 0..3), by_id: bool, users in vec((option::of("[xy]"), 1..3u32), 0..3),
               states in vec(0..STATES.len(), 0..2), every_run: bool, more in 0..10u32) -> Query {
        Query {
            accounts: (more == 0).then(|| "P".into()).into_iter().collect(),
            names: (more == 1).then(|| "Batch".into()).into_iter().collect(),
            hosts: Hosts::parse("n1").filter(|_| more == 2),
            node_count: [2..=2, 2..=100, 1..=2].get(more.wrapping_sub(3) as usize).cloned(),
            window: Window { start: ends[0].min(ends[1]), end: ends[0].max(ends[1]) },
            jobs: ids.into_iter().filter(|_| by_id).map(|id| Selector { job: JobId(id), ..Selector::default() }).collect(),
            users: users.into_iter().map(|(name, uid)| User { name: name.map(Into::into), uid: Some(uid) }).collect(),
            states: states.into_iter().map(|state| STATES[state]).collect(),
            every_run,
            parts: Parts::ALL,
            ..Query::default()
        }
    }
}

fn ledger_of(place: &Place, records: &[Record]) -> Ledger {
    let mut ledger = place.open();
    for some in records.chunks(records.len() / 3 + 1) {
        ledger.store(&mut some.iter().map(|record| Item::Job(Box::new(record.clone()))).collect()).unwrap();
    }
    ledger
}

/// Half of the jobs have since become like others.
fn corrected_ledger_of(place: &Place, first: &[Record]) -> Ledger {
    ledger_of(place, first);
    let correct = |(record, other): (&Record, &Record)| {
        let Job { cluster, id, submit, .. } = record.job.clone();
        Record { job: Job { cluster, id, submit, revision: 1, ..other.job.clone() }, ..Record::default() }
    };
    ledger_of(place, &first.iter().step_by(2).zip(first.iter().rev()).map(correct).collect::<Vec<_>>())
}

/// As they arrive from a server.
fn digests(ledger: &mut Ledger, search: Search) -> Vec<Digest> {
    let (mut sender, mut parcels, mut all) = (Sender::default(), Vec::new(), Vec::new());
    let send = |found: Found| {
        if sender.push(found) {
            sender.write(parcels.push_mut(Vec::new()));
        }
        sledger_ledger::Result::Ok(())
    };
    ledger.search(&search, &|_| Vec::new(), send).unwrap();
    sender.write(parcels.push_mut(Vec::new()));
    let mut receiver = Receiver::default();
    for parcel in parcels {
        let keep = |found: Found| {
            all.push(found.whole().clone());
            sledger_ledger::Result::Ok(())
        };
        receiver.read(&parcel, keep).unwrap();
    }
    all
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(40))]

    #[test]
    fn the_ledger_finds_what_a_filter_does(records in vec(record(), 60), queries in vec(query(), 30)) {
        let identity = |record: &Record| (record.job.id, record.job.cluster.clone(), record.job.submit);
        let records: Vec<_> = records.into_iter().map(|record| (identity(&record), record)).collect::<BTreeMap<_, _>>().into_values().collect();
        let place = Place::new("filter");
        let mut ledger = ledger_of(&place, &records.iter().rev().cloned().collect::<Vec<_>>());
        for query in &queries {
            let matching = || records.iter().filter(|record| query.matches(&record.job, &record.notes));
            let is_shown = |Record { job, .. }: &&Record| {
                let is_later_run = |other: &Record| (other.job.id, &other.job.cluster) == (job.id, &job.cluster) && other.job.submit > job.submit;
                query.every_run || job.progress.state == Some(State::Resizing) || !matching().any(is_later_run)
            };
            let mut found: Vec<_> = ledger.jobs(query).map(Result::unwrap).collect();
            prop_assert!(found.is_sorted_by_key(|record| record.job.listing_order()));
            found.sort_by_key(identity);
            prop_assert_eq!(found, matching().filter(is_shown).filter(|record| query.is_on_hosts(&record.job.nodes)).cloned().collect::<Vec<_>>());
        }
    }

    #[test]
    fn a_batch_comes_to_what_its_records_do_one_by_one(records in vec((record(), 0..8u32), 40)) {
        let vary = |(mut record, gap): (Record, u32)| {
            let job = &mut record.job;
            job.submit = Some(Timestamp(1_700_000_000 + job.filed_at().0 % 3)).filter(|_| gap != 0);
            if let Some(parent) = job.parent().filter(|_| gap == 1) {
                (job.id, job.listed) = (parent, Some(Listed { lacks_raw_id: true, ..Listed::default() }).map(Into::into));
            }
            record
        };
        let mut records: Vec<_> = records.into_iter().map(vary).collect();
        records.chunks_mut(20).for_each(|half| half.sort_by_key(|record| record.job.listing_order()));
        let (place, file) = (Place::new("batches"), tempfile::NamedTempFile::new_in("/dev/shm").unwrap());
        let stored = |mut ledger: Ledger, at_once| {
            for some in records.chunks(at_once) {
                ledger.store(&mut some.iter().map(|record| Item::Job(Box::new(record.clone()))).collect()).unwrap();
            }
            let everything = Query { every_run: true, never_eligible: true, parts: Parts::ALL, ..Query::default() };
            ledger.jobs(&everything).map(Result::unwrap).collect::<Vec<_>>()
        };
        prop_assert_eq!(stored(place.open(), 20), stored(Ledger::open(file.path()).unwrap(), 1));
    }

    #[test]
    fn digests_are_those_of_the_jobs_as_they_now_stand(first in vec(record(), 40), queries in vec(query(), 12)) {
        let place = Place::new("digests");
        let mut ledger = corrected_ledger_of(&place, &first);
        let (everything, now) = (Query { every_run: true, never_eligible: true, parts: Parts::ALL, ..Query::default() }, Timestamp(1_700_000_500));
        let digest = |record: Record| {
            let (payer, now) = (Payer::of(&record.job, &record.notes).into(), record.job.ended_by().unwrap_or(now));
            sledger_slurm::digest(record, payer, now)
        };
        let all: Vec<_> = ledger.jobs(&everything).map(|record| digest(record.unwrap())).collect();
        let identity = |job: &Digest| (job.filed, job.particulars.id, job.payer.cluster.clone());
        for (query, newest_first) in queries.into_iter().zip([true, false].into_iter().cycle()) {
            let is_wanted = |job: &&Digest| {
                query.wants_payer(&job.payer) && query.meets(job.life()) && query.wants_outcome(job.state, job.is_self_reported)
                    && query.wants_name(&job.particulars.name) && query.is_on_hosts(&job.particulars.nodes)
            };
            let mut expected: Vec<_> = all.iter().filter(is_wanted).cloned().collect();
            let mut found = digests(&mut ledger, Search { query, newest_first, now });
            let direction = if newest_first { -1 } else { 1 };
            prop_assert!(found.is_sorted_by_key(|job| direction * job.filed.0));
            [&mut found, &mut expected].into_iter().for_each(|jobs| jobs.sort_by_key(identity));
            prop_assert_eq!(found, expected);
        }
    }

    #[test]
    fn rollups_are_the_sums_over_the_jobs_as_they_now_stand(first in vec(record(), 25), ends in vec(vec(time(), 2), 6)) {
        let place = Place::new("rollups");
        let mut ledger = corrected_ledger_of(&place, &first);
        let everything = Query { every_run: true, never_eligible: true, ..Query::default() };
        let jobs: Vec<_> = ledger.jobs(&everything).map(|record| record.unwrap().job).collect();
        for ends in ends {
            let [start, end] = [ends[0].min(ends[1]), ends[0].max(ends[1])].map(|time| Timestamp(time.0.clamp(1_699_000_000, 1_701_000_000) / 900 * 900));
            let (window, until) = (Window { start, end }, |_: &Job| Timestamp(1_700_000_500));
            let (mut payers, mut load) = (HashMap::<Payer, Held>::new(), Load::default());
            for job in &jobs {
                let own = Load::of(Tenure::new(job, until(job)), window);
                payers.entry(Payer::of(job, &Default::default())).or_default().add(&own.held);
                load.change(&own, Sign::Plus);
            }
            payers.retain(|_, held| !held.is_empty());
            prop_assert_eq!(ledger.totals(window, Sums::ByPayer, until).unwrap().payers.into_iter().collect::<HashMap<_, _>>(), payers);
            for each in ledger.totals(window, Sums::Loads, until).unwrap().loads.values().flat_map(BTreeMap::values) {
                load.change(each, Sign::Minus);
            }
            prop_assert_eq!(load, Load::default());
        }
        prop_assert_eq!(ledger.rebuild_rollups().unwrap().1, 0);
    }
}

#[test]
fn an_array_longer_than_a_page_comes_in_the_order_of_its_tasks() {
    let task = |id| {
        let (submit, part_of) = (Some(Timestamp(1000)), Some(PartOf::Array { array: JobId(1), task: 5000 - id }));
        Record { job: Job { id: JobId(id), submit, eligible: submit, part_of, ..Job::default() }, ..Record::default() }
    };
    let place = Place::new("long_array");
    let mut ledger = ledger_of(&place, &(1..5000).map(task).collect::<Vec<_>>());
    assert!(ledger.jobs(&Query::default()).map(|record| record.unwrap().job.id.0).eq((1..5000).rev()));
}

#[test]
fn a_user_with_more_jobs_than_an_index_gives_at_once_gets_them_all() {
    let job = |id: u32| {
        let submit = Some(Timestamp(1_000_000 + i64::from(id.saturating_sub(35_000))));
        let progress = Progress { end: submit, ..Progress::default() };
        Record {
            job: Job { id: JobId(id), submit, eligible: submit, uid: Some(1), progress, ..Job::default() },
            ..Record::default()
        }
    };
    let place = Place::new("many");
    let query = Query { users: vec![User { name: None, uid: Some(1) }], ..Query::default() };
    let mut ledger = ledger_of(&place, &(1..70_000).map(job).collect::<Vec<_>>());
    assert!(ledger.jobs(&query).map(|record| record.unwrap().job.id.0).eq(1..70_000));
}

#[test]
fn jobs_that_arrive_out_of_order_or_are_forgotten_leave_each_digest_once() {
    let job = |id: u32| {
        let submit = Some(Timestamp(1_000_000 + i64::from(id)));
        // Some of those that are kept have not ended.
        let progress = Progress { end: submit.filter(|_| id % 1000 != 999), ..Progress::default() };
        Record { job: Job { id: JobId(id), submit, progress, ..Job::default() }, ..Record::default() }
    };
    let place = Place::new("forgotten");
    let mut ledger = ledger_of(&place, &(0..12_007).rev().map(|index| job(index * 7 % 12_007 + 1)).collect::<Vec<_>>());
    while ledger.forget_jobs(Timestamp(1_000_700)).unwrap() {}
    let mut ids = |newest_first| {
        let found = digests(&mut ledger, Search { query: Query::default(), newest_first, now: Timestamp(0) });
        found.into_iter().map(|job| job.particulars.id.0)
    };
    assert!(ids(false).eq(700..=12_007) && ids(true).eq((700..=12_007).rev()));
    let add = |sum: &mut u32, found: Found| {
        *sum += found.whole().particulars.id.0;
        sledger_ledger::Result::Ok(())
    };
    let all = Search { query: Query::default(), newest_first: false, now: Timestamp(0) };
    assert_eq!(ledger.sum(&all, &|_| Vec::new(), &0, add).unwrap().into_iter().sum::<u32>(), (700..=12_007).sum());
}
