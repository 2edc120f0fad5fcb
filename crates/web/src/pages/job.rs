//! One job.

use std::ops::ControlFlow;

use anyhow::Result;
use maud::{Markup, html};
use sledger_model::{
    Assessment, Bytes, Digest, Figure, Micros, Note, PartOf, Record, Selector, Timestamp, Use, hostlist,
};
use sledger_report::job::{self, Array, Diagnosis, Dossier};
use sledger_report::sheet::Tone;
use sledger_report::{History, View, advice, human, jobs, people, printable};
use sledger_slurm::job_id;

use super::{job_charts, required, typed};
use crate::frame::frame;
use crate::parts::{self, Tile};
use crate::{Address, Answer, Visit};

/// Of steps, nodes or tasks.
const MOST_ROWS: usize = 100;
const MOST_PROGRAMS: usize = 8;
const MOST_NAMED: usize = 8;

fn dash(words: Option<String>) -> Markup {
    html! { @match words { Some(words) => td.number { (words) }, None => td.number.absent { "–" } } }
}

fn more(all: usize, noun: &str) -> Markup {
    html! { @if all > MOST_ROWS { p.quiet { "The first " (MOST_ROWS) " of " (human::grouped(all as f64, 0)) " " (noun) "." } } }
}

/// A stretch that has the job in it.
fn around(job: &Digest, page: &'static str, visit: &Visit) -> Address {
    let day = |time: Timestamp, days: i64| visit.clock.local(Timestamp(time.0 + days * 86_400)).date();
    Address::of(page).with("since", day(job.start.unwrap_or(job.filed), 0)).with("until", day(job.until, 1))
}

fn heading(visit: &Visit, Dossier { record, digest: job, array, .. }: &Dossier) -> Markup {
    let (payer, user) = (&job.payer, people::name_if_known(&job.payer));
    let link = |page, name: &str| {
        (!name.is_empty()).then(|| html! { a href=(Address::of(page).with(page, name)) { (printable(name)) } })
    };
    let plain = |text: &str| (!text.is_empty()).then(|| html! { (printable(text)) });
    let time = |time| html! { (visit.clock.local(time).strftime("%F %T")) };
    let mut nodes = Vec::new();
    let are_many = hostlist::try_each(&job.particulars.nodes, |node| {
        nodes.push(node.to_owned());
        if nodes.len() > MOST_NAMED { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    let node_links = html! { @for node in &nodes { a href=(around(job, "node", visit).with("node", node)) { (printable(node)) } " " } };
    let parent = job
        .particulars
        .part_of
        .as_ref()
        .filter(|part| array.is_none() && !matches!(part, PartOf::Heterogeneous { .. }));
    let facts = [
        ("User", link("user", &user)),
        ("Account", link("account", &payer.account)),
        ("Partition", plain(&payer.partition)),
        ("Cluster", plain(&payer.cluster)),
        ("Nodes", if are_many.is_break() || nodes.is_empty() { plain(&human::clipped(&job.particulars.nodes, 60)) } else { Some(node_links) }),
        ("Submitted", job.has_submit.then(|| time(job.filed)).filter(|_| job.start.is_none())),
        ("Started", job.start.map(time)),
        ("Waited", job.wait().map(|wait| html! { (human::time(wait.micros())) })),
        ("Array", parent.map(|part| html! { a href=(Address::of("job").with("id", part.parent()).with("cluster", &payer.cluster)) { (part.parent()) } })),
    ];
    html! {
        .title { h1 { span.kind { "Job " (jobs::id(job)) " " } (human::clipped(&job.particulars.name, 200)) " " (parts::badge(record.job.progress.state)) } }
        dl.facts { @for (label, fact) in facts { @if let Some(fact) = fact { div { dt { (label) } dd { (fact) } } } } }
    }
}

fn tiles(job: &Digest) -> Markup {
    let efficiency = |label, used: Option<Use>, figure: Option<String>, held: Option<String>| {
        let share = used.map(Use::efficiency);
        let note = match (figure, held) {
            (Some(figure), Some(held)) => format!("{figure} of {held}"),
            (figure, held) => figure.or(held.map(|held| format!("It had {held}"))).unwrap_or_default(),
        };
        Tile {
            label,
            value: share.map(human::whole_percent),
            share: share.map(|share| (share, Tone::of_efficiency(share))),
            note,
        }
    };
    let busy = |time: Option<Figure<Micros>>| {
        let busy = time?.value.share_of(job.elapsed?)?;
        Some(human::figure(time?.map(|_| busy), human::amount))
    };
    let gpu_busy = job.gpu_busy.zip(job.elapsed).and_then(|(busy, elapsed)| busy.share_of(elapsed)).map(human::amount);
    let peak = job.peak_memory.map(|peak| human::figure(peak, human::bytes));
    let memory = efficiency(
        "Memory needed",
        job.memory_use(),
        peak.clone(),
        job.memory.map(|memory| human::bytes(memory.bytes())),
    );
    let limit =
        job.time_limit.map_or("No limit".to_owned(), |limit| format!("of {} allowed", human::time(limit.micros())));
    parts::tiles(
        [
            Some(Tile {
                label: "Time",
                value: job.elapsed.map(human::time),
                share: job.time_efficiency().map(|share| (share, Tone::Plain)),
                note: limit,
            }),
            Some(efficiency("CPUs used", job.cpu_use(), busy(job.cpu), job.cpus.map(|cpus| human::count(cpus, "CPU")))),
            Some(if job.memory.is_none() {
                Tile { value: peak, note: "It asked for no amount".to_owned(), ..memory }
            } else {
                memory
            }),
            job.gpus
                .filter(|gpus| *gpus > 0)
                .map(|gpus| efficiency("GPUs used", job.gpu_use(), gpu_busy, Some(human::count(gpus, "GPU")))),
        ]
        .into_iter()
        .flatten(),
    )
}

fn diagnosis(Dossier { record, digest, .. }: &Dossier, now: Timestamp) -> Markup {
    let Diagnosis { failure, waste, balance } = Diagnosis::of(record, digest, now);
    let notes = record.findings.notable().map(|finding| {
        ("idle", format!("{}: {}.", if finding.is_repair() { "Repaired" } else { "Note" }, finding.explanation()))
    });
    let told = [
        failure.map(|words| ("bad", words)),
        waste.map(|words| ("poor", words)),
        balance.map(|(is_even, words)| (if is_even { "good" } else { "poor" }, words)),
    ];
    let all: Vec<_> = told.into_iter().flatten().chain(notes).collect();
    html! { @if !all.is_empty() { ul.card.diagnosis { @for (class, words) in all { li class=(class) { (printable(&words)) } } } } }
}

fn steps(record: &Record, job: &Digest, now: Timestamp) -> Markup {
    let Some(running) = job.running().filter(|_| !record.steps.is_empty()) else { return html! {} };
    let place = |time: Timestamp, otherwise| time.since(running.start).share_of(running.length()).unwrap_or(otherwise);
    let rows = html! {
        thead { tr { th { "Step" } th.spare { "Name" } th { "State" } th.track { "When it ran" } th.number.spare { "Tasks" } th.number { "Time" } th.number { "CPU time" } th.number { "Peak memory" } } }
        tbody { @for step in record.steps.iter().take(MOST_ROWS) {
            @let ((elapsed, usage), progress) = (record.step_figures(step, now), step.progress);
            tr {
                td { (step.id) }
                td.spare { (human::clipped(&step.name, 24)) }
                td title=(job::outcome(&progress)) { (parts::badge(progress.state)) }
                td.track { @if let Some(start) = progress.start {
                    svg.lane role="img" aria-label={ "From " (human::time(start.since(running.start).micros())) " after the start" } {
                        (parts::span(place(start, 0.0), place(progress.end.unwrap_or(running.end), 1.0), parts::mood(progress.state)))
                    }
                } }
                td.number.spare { (step.task_count().map_or("–".to_owned(), |tasks| tasks.to_string())) }
                (dash(elapsed.map(human::time)))
                (dash(usage.cpu.map(|cpu| human::time(cpu.value.total()))))
                (dash(usage.needed_memory.map(|peak| human::bytes(peak.value))))
            }
        } }
    };
    parts::section("Steps", None, html! { (parts::scrolling("Steps", rows)) (more(record.steps.len(), "steps")) })
}

fn nodes(visit: &Visit, record: &Record, job: &Digest) -> Markup {
    let nodes = record.nodes();
    let busy = |time: Option<Micros>| time?.share_of(job.elapsed?).map(human::amount);
    let rows = html! {
        thead { tr { th { "Node" } th.number { "CPUs busy" } th.number { "Peak memory" } th.number { "GPUs busy" } th {} } }
        tbody { @for node in nodes.iter().take(MOST_ROWS) { tr {
            td { a href=(around(job, "node", visit).with("node", &node.name)) { (printable(&node.name)) } }
            (dash(busy(node.usage.cpu.map(|cpu| cpu.value.total()))))
            (dash(node.usage.needed_memory.map(|peak| human::bytes(peak.value))))
            (dash(busy(node.hardware.gpu_load.and_then(|load| load.busy))))
            td.number { a href=(visit.address.clone().with("node", &node.name)) { "Chart it alone" } }
        } } }
    };
    let all = visit.address.get("node").map(|_| ("Chart them together", visit.address.clone().with("node", "")));
    html! { @if nodes.len() > 1 { (parts::section("Nodes", all, html! { (parts::scrolling("Nodes", rows)) (more(nodes.len(), "nodes")) })) } }
}

fn programs(record: &Record) -> Markup {
    let programs = record.programs();
    let rows = html! {
        thead { tr { th { "Program" } th.number { "CPU time" } th.number { "Largest process" } th.number { "Processes seen" } } }
        tbody { @for program in programs.iter().take(MOST_PROGRAMS) { tr {
            td { (printable(&program.name)) }
            td.number { (human::time(program.cpu)) }
            (dash(program.peak_memory.map(|peak: Bytes| human::bytes(peak))))
            td.number { (program.processes) }
        } } }
    };
    html! { @if !programs.is_empty() { (parts::section("Programs", None, parts::scrolling("Programs", rows))) } }
}

fn details(record: &Record, now: Timestamp) -> Markup {
    let noted = [("Command", Note::SubmitLine), ("Folder", Note::WorkDir), ("Inside", Note::EnclosingJob)];
    let noted =
        noted.into_iter().filter_map(|(label, note)| Some([label.to_owned(), record.notes.text(note)?.to_owned()]));
    let rows: Vec<_> = noted.chain(job::details(record, &Assessment::of(record, now))).collect();
    let list = html! { dl.card.details { @for [label, words] in &rows { dt { (printable(label)) } dd { (human::clipped(words, 2000)) } } } };
    html! { @if !rows.is_empty() { (parts::section("Details", None, list)) } }
}

fn array(visit: &Visit, array: &Array) -> Markup {
    let spreads = array.spreads();
    let rows = html! {
        thead { tr { th {} @for heading in ["Least", "Median", "90%", "Most"] { th.number { (heading) } } th { "Stand out" } } }
        tbody { @for spread in &spreads { tr {
            th scope="row" { (spread.name) }
            @for words in spread.words(&visit.clock) { td.number { (words) } }
            td { @for (task, value) in spread.outliers.iter().take(MOST_NAMED / 2) {
                a href=(Address::of_job(task)) { (jobs::id(task)) } " (" (spread.unit.words(*value, &visit.clock)) ") "
            } }
        } } }
    };
    let is_failure = |task: &&Digest| task.state.is_some_and(jobs::is_failure);
    let tasks = array.tasks.iter().filter(is_failure).chain(array.tasks.iter().filter(|task| !is_failure(task)));
    let content = html! {
        p { "It has " (array.in_words()) "." }
        @if !spreads.is_empty() { (parts::scrolling("The spread of its tasks", rows)) }
        (parts::jobs_table(visit, tasks.take(MOST_ROWS), None))
        (more(array.tasks.len(), "tasks, with those that failed first"))
    };
    parts::section(&format!("Array {}", array.id), None, content)
}

fn find(visit: &Visit, history: &mut dyn History) -> Result<Option<Dossier>> {
    let selector = Selector { step: None, ..typed(job_id::parse_selector(required(visit, "id")?))? };
    let run = typed(visit.address.get("run").map(str::parse).transpose())?.map(Timestamp);
    let query = job::everything_of(visit.address.get("cluster").into_iter().map(Into::into).collect());
    Dossier::find(history, selector, run, query, View::Repaired, visit.clock.now)
}

pub fn page(visit: &Visit, history: &mut dyn History) -> Result<Answer> {
    let Some(dossier) = find(visit, history)? else {
        let main = parts::empty(
            html! { h1 { "No such job" } p { "There is no job " (printable(required(visit, "id")?)) " that you may see." } },
        );
        return Ok(Answer::NotFound(frame(visit, "No such job", main)));
    };
    let (Dossier { record, digest: job, earlier, .. }, now) = (&dossier, visit.clock.now);
    let advice = advice::for_job(history, job, now)?.map(|advice| {
        let like =
            html! { p.quiet { "From " (human::count(advice.runs as u64, "run")) " with a name and a size like this one's." } };
        parts::section("Next time", None, parts::advice_card(&advice, like))
    });
    let main = html! {
        (heading(visit, &dossier))
        @if dossier.others > 0 { p.notice { "Its id also means " (human::count(dossier.others, "other job")) ". This is the newest." } }
        (diagnosis(&dossier, now))
        (tiles(job))
        @if let Some(tasks) = &dossier.array { (array(visit, tasks)) }
        (steps(record, job, now))
        (job_charts::charts(record, job, visit.address.get("node")))
        (nodes(visit, record, job))
        @if !earlier.is_empty() { (parts::section("Its runs", None, parts::jobs_table(visit, earlier.iter().chain([job]), None))) }
        .halves { (advice.unwrap_or_default()) (programs(record)) (details(record, now)) }
    };
    Ok(Answer::Page(frame(
        visit,
        &format!("Job {} {}", jobs::id(job), human::clipped(&job.particulars.name, 60)),
        main,
    )))
}
