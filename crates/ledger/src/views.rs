//! The table behind the views for SQL users: each digest again, in plain columns. Only PostgreSQL has it, since it would
//! add half to the size of a file.

use sledger_model::{Basis, Digest, Exit, Figure, PartOf, Timestamp};

use crate::block::Block;
use crate::sql::{Engine, Transaction, Value};
use crate::{Result, payer};

const TABLE: &str = "plain_job";

fn are_kept(transaction: &Transaction) -> bool {
    transaction.engine() == Engine::Postgres
}

pub fn create(transaction: &Transaction) -> Result<()> {
    if are_kept(transaction) { transaction.script(include_str!("views.sql")) } else { Ok(()) }
}

pub fn clear(transaction: &Transaction) -> Result<()> {
    if are_kept(transaction) { transaction.execute(&format!("DELETE FROM {TABLE}"), &[]) } else { Ok(()) }
}

/// With no digest, the run has no row.
pub fn replace(transaction: &Transaction, key: i64, digest: Option<&Digest>) -> Result<()> {
    if !are_kept(transaction) {
        return Ok(());
    }
    transaction.delete(TABLE, "key", key)?;
    digest.map_or(Ok(()), |digest| insert(transaction, key, digest))
}

/// An empty table, from the stored digests.
pub fn fill(transaction: &Transaction) -> Result<()> {
    if !are_kept(transaction) {
        return Ok(());
    }
    let (payers, mut done) = (payer::by_id(transaction, |_| true)?, -1);
    let next = "SELECT first, body FROM digest WHERE first > ?1 ORDER BY first LIMIT 16";
    while let blocks @ [.., (last, _)] =
        &transaction.all(next, &[done.into()], |row| Ok((row.number(0)?, row.bytes(1)?.to_vec())))?[..]
    {
        for (_, block) in blocks {
            for mut filed in Block::read(block)?.all()? {
                filed.digest.payer =
                    payers.get(filed.payer as usize).cloned().flatten().ok_or(crate::Error::Missing)?;
                insert(transaction, filed.key, &filed.digest)?;
            }
        }
        done = *last;
    }
    Ok(())
}

fn basis<T>(figure: Option<Figure<T>>) -> Value<'static> {
    Value::Label(figure.map(|figure| figure.basis).map_or("", Basis::name))
}

/// In the order of the columns in views.sql.
fn insert(transaction: &Transaction, key: i64, job: &Digest) -> Result<()> {
    let (payer, named) = (&job.payer, &job.particulars);
    let amount = |amount: Option<u64>| Value::Number(amount.and_then(|amount| amount.try_into().ok()));
    // PostgreSQL refuses a time that is far out.
    let time = |time: Option<Timestamp>| Value::Number(time.map(|time| time.0.clamp(0, Timestamp::MAX.0)));
    let (array, task) = match named.part_of {
        Some(PartOf::Array { array, task }) => (Some(array.0), Some(task)),
        Some(PartOf::UnstartedTasks { array, .. }) => (Some(array.0), None),
        _ => (None, None),
    };
    let (code, signal) = match named.exit {
        Some(Exit::Code(code)) => (Some(code), None),
        Some(Exit::Signal(signal)) => (None, Some(signal)),
        None => (None, None),
    };
    let memory = job.memory.map(|memory| memory.bytes().0);
    let counted_memory =
        job.memory_use().zip(memory).map(|(used, held)| (used.efficiency() * held as f64).round() as u64);
    let row = [
        key.into(),
        Value::Label(&payer.cluster),
        Value::Label(&payer.user),
        Value::Label(&payer.account),
        Value::Label(&payer.partition),
        Value::Label(&payer.qos),
        Value::Label(&payer.wckey),
        Value::Label(&named.name),
        Value::Label(&named.nodes),
        Value::Label(&named.gpu_type),
        Value::Label(job.state.map_or("", sledger_slurm::state::name)),
        basis(job.cpu),
        basis(job.peak_memory),
        basis(job.energy),
        payer.uid.into(),
        (!named.lacks_raw_id).then_some(named.id.0).into(),
        array.into(),
        task.into(),
        code.into(),
        signal.into(),
        job.is_self_reported.into(),
        time(job.has_submit.then_some(job.filed)),
        time(job.start),
        time(Some(job.until)),
        amount(job.wait().map(|wait| wait.0)),
        amount(job.elapsed.map(|elapsed| elapsed.0)),
        amount(job.time_limit.map(|limit| limit.0)),
        job.node_count.into(),
        job.cpus.into(),
        amount(memory),
        amount(job.gpus),
        amount(job.billing),
        amount(job.cpu.map(|cpu| cpu.value.0)),
        amount(job.cpu_use().and(job.cpu_capacity).map(|capacity| capacity.0)),
        amount(job.peak_memory.map(|peak| peak.value.0)),
        amount(counted_memory),
        amount(job.gpu_busy.map(|busy| busy.0)),
        amount(job.energy.map(|energy| energy.value.0)),
    ];
    transaction.insert(TABLE, &row)
}
