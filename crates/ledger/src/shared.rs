//! What the hosts that share a ledger in PostgreSQL tell each other. None of it waits for the writers' lock, and none of it
//! is history: a copy leaves it out.

use minicbor::{Decode, Encode};
use sledger_model::JobId;

use crate::database::Store;
use crate::packed::{compress, decompress};
use crate::sql::{Engine, Transaction, values};
use crate::{Error, Ledger, Result};

/// Adds ?3 to the counter ?1, after raising it to ?2. Gives what it was between the two.
const COUNT: &str = "INSERT INTO counter VALUES (?1, ?2 + ?3)
    ON CONFLICT (name) DO UPDATE SET value = greatest(counter.value, ?2) + ?3 RETURNING value - ?3";
const REVOCATIONS: &str = "revocations";

/// What the other servers last wrote.
pub struct News<B> {
    pub bulletins: Vec<B>,
    /// It changes whenever a token is removed.
    pub revocations: i64,
}

pub fn note_revocation(transaction: &Transaction) -> Result<()> {
    if transaction.engine() == Engine::Postgres {
        transaction.execute(COUNT, values![REVOCATIONS, 0u8, 1u8])
    } else {
        Ok(())
    }
}

impl Ledger {
    /// None for a file.
    fn write_aside<T>(&mut self, mut work: impl FnMut(&Transaction) -> Result<T>) -> Result<Option<T>> {
        let (Store::Postgres(postgres), mut result) = (&self.database.store, None) else { return Ok(None) };
        postgres.write_aside(&mut |transaction| work(transaction).map(|done| result = Some(done)))?;
        Ok(result)
    }

    /// The first of `count` ids for jobs of `run`, none below `lowest`. None for a file, whose spool counts them.
    pub fn reserve_ids(&mut self, count: u32, lowest: JobId) -> Result<Option<JobId>> {
        self.write_aside(|transaction| {
            let first = transaction.number(COUNT, values!["job ids", lowest.0, count])?.ok_or(Error::Missing)?;
            let after = u32::try_from(first + i64::from(count))
                .map_err(|_| std::io::Error::other("its job ids are used up"))?;
            Ok(JobId(after - count))
        })
    }

    /// Replaces this server's bulletin, if it gives one, and reads the others'. None for a file, which has one server.
    pub fn exchange<B>(&mut self, server: i64, own: Option<&B>) -> Result<Option<News<B>>>
    where
        B: Encode<()> + for<'a> Decode<'a, ()>,
    {
        let own = own.map(compress);
        self.write_aside(|transaction| {
            // Two servers that both clear up must not wait for each other.
            let forget = "DELETE FROM bulletin WHERE server IN
                (SELECT server FROM bulletin WHERE written < now() - interval '2 minutes' FOR UPDATE SKIP LOCKED)";
            let put = "INSERT INTO bulletin VALUES (?1, now(), ?2) ON CONFLICT (server) DO UPDATE SET written = now(), body = ?2";
            own.iter().try_for_each(|own| transaction.execute(put, values![server, &own[..]]))?;
            transaction.execute(forget, &[])?;
            let others = "SELECT body FROM bulletin WHERE server <> ?1";
            let revocations = transaction.number("SELECT value FROM counter WHERE name = ?1", values![REVOCATIONS])?;
            let bulletins = transaction.all(others, values![server], |row| decompress(row.bytes(0)?))?;
            Ok(News { bulletins, revocations: revocations.unwrap_or_default() })
        })
    }
}
