//! Times the table layouts that a ledger could have: `cargo bench --bench layout -- LEDGER`.
//!
//! It copies the jobs of LEDGER, which should hold `slurm-lab fill 1000000`, into each layout, and times only how long
//! SQLite takes to hand over the values.

use std::hint::black_box;
use std::time::Instant;

use rusqlite::{Connection, params, params_from_iter};
use sledger_ledger::Ledger;

use sledger_model::{Parts, Query, Statistic, Step, encode};

/// Two times, two parts of CPU time, and eight statistics for each of eight resources.
const FIGURES: usize = 68;

const QUARTER: &str = "job.submit BETWEEN 1775001600 AND 1782864000";
const ONE_USER: &str = "job.user = 'u010' AND job.submit BETWEEN 1780272000 AND 1782864000";

fn figures(step: &Step) -> impl Iterator<Item = Option<i64>> {
    let spreads = step.statistics.0.iter().flat_map(|spread| Statistic::ALL.map(|which| spread.get(which)));
    let counts = [step.cpu.map(|cpu| cpu.user.0), step.cpu.map(|cpu| cpu.system.0)].into_iter().chain(spreads);
    let times = [step.progress.start, step.progress.end].map(|time| time.map(|time| time.0));
    times
        .into_iter()
        .chain(counts.map(|count| count.map(|count| count as i64)))
        .chain(std::iter::repeat(None))
        .take(FIGURES)
}

fn fill(database: &mut Connection, ledger: &mut Ledger) -> Result<(), Box<dyn std::error::Error>> {
    let columns: String = (0..FIGURES).map(|index| format!(", f{index}")).collect();
    let transaction = database.transaction()?;
    transaction.execute_batch(&format!(
        "CREATE TABLE job (key INTEGER PRIMARY KEY, submit, user, body);
         CREATE TABLE job_with_steps (key INTEGER PRIMARY KEY, submit, user, body, steps);
         CREATE TABLE steps (key INTEGER PRIMARY KEY, body);
         CREATE TABLE packed_step (key INTEGER, step, body, PRIMARY KEY (key, step)) WITHOUT ROWID;
         CREATE TABLE wide_step (key INTEGER, step{columns}, PRIMARY KEY (key, step)) WITHOUT ROWID;"
    ))?;
    let wide = format!("INSERT INTO wide_step VALUES (?, ?{})", ", ?".repeat(FIGURES));
    let query = Query { every_run: true, parts: Parts::ALL, ..Query::default() };
    for (key, record) in (0i64..).zip(ledger.jobs(&query)) {
        let record = record?;
        let (submit, user, job, steps) =
            (record.job.filed_at().0, &*record.job.user, encode(&record.job), encode(&record.steps));
        transaction.prepare_cached("INSERT INTO job VALUES (?, ?, ?, ?)")?.execute(params![key, submit, user, job])?;
        transaction
            .prepare_cached("INSERT INTO job_with_steps VALUES (?, ?, ?, ?, ?)")?
            .execute(params![key, submit, user, job, steps])?;
        transaction.prepare_cached("INSERT INTO steps VALUES (?, ?)")?.execute(params![key, steps])?;
        for (number, step) in (0i64..).zip(&record.steps) {
            transaction.prepare_cached("INSERT INTO packed_step VALUES (?, ?, ?)")?.execute(params![
                key,
                number,
                encode(step)
            ])?;
            transaction
                .prepare_cached(&wide)?
                .execute(params_from_iter([Some(key), Some(number)].into_iter().chain(figures(step))))?;
        }
    }
    for table in ["job", "job_with_steps"] {
        transaction.execute_batch(&format!(
            "CREATE INDEX {table}_time ON {table} (submit); CREATE INDEX {table}_user ON {table} (user, submit)"
        ))?;
    }
    Ok(transaction.commit()?)
}

/// The best of five, each on a new connection as a command has.
fn milliseconds(path: &std::path::Path, sql: &str) -> rusqlite::Result<f64> {
    (0..5).try_fold(f64::MAX, |best, _| {
        let start = Instant::now();
        let database = Connection::open_with_flags(path, rusqlite::OpenFlags::default())?;
        let mut statement = database.prepare(sql)?;
        let (columns, mut rows) = (statement.column_count(), statement.raw_query());
        while let Some(row) = rows.next()? {
            (0..columns).try_for_each(|column| row.get_ref(column).map(|value| _ = black_box(value)))?;
        }
        Ok(best.min(start.elapsed().as_secs_f64() * 1e3))
    })
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let ledger =
        std::env::args().skip(1).find(|word| word != "--bench").ok_or("name a ledger to take the jobs from")?;
    let file = tempfile::NamedTempFile::new()?;
    fill(&mut Connection::open(file.path())?, &mut Ledger::open(ledger.as_ref())?)?;
    println!(
        "| Steps are kept | Steps, a quarter | Jobs alone, a quarter | One user, a month |\n| --- | --- | --- | --- |"
    );
    for (layout, table, join, steps) in [
        ("a row each, a column a figure", "job", "CROSS JOIN wide_step USING (key)", "wide_step.*"),
        ("a row each, packed", "job", "CROSS JOIN packed_step USING (key)", "packed_step.body"),
        ("packed into the job's row", "job_with_steps", "", "steps"),
        ("packed, in one row for each job", "job", "CROSS JOIN steps USING (key)", "steps.body"),
    ] {
        let with_steps = |condition| {
            milliseconds(file.path(), &format!("SELECT job.body, {steps} FROM {table} job {join} WHERE {condition}"))
        };
        let alone = milliseconds(file.path(), &format!("SELECT body FROM {table} job WHERE {QUARTER}"))?;
        println!("| {layout} | {:.0} ms | {alone:.0} ms | {:.1} ms |", with_steps(QUARTER)?, with_steps(ONE_USER)?);
    }
    Ok(())
}
