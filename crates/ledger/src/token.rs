//! The tokens that a server has issued. Only their digests are stored, so a copy of the ledger gives none away.

use minicbor::{Decode, Encode};
use rusqlite::OptionalExtension;
use sledger_model::encode;

use crate::database::blob;
use crate::{Ledger, Result};

impl Ledger {
    pub fn add_token(&mut self, digest: &[u8], grant: &impl Encode<()>) -> Result<()> {
        self.database.write(|transaction| {
            Ok(transaction.execute("INSERT INTO token VALUES (?1, ?2)", (digest, encode(grant))).map(drop)?)
        })
    }

    pub fn token<G: for<'a> Decode<'a, ()>>(&mut self, digest: &[u8]) -> Result<Option<G>> {
        self.database.read(|transaction| {
            let mut statement = transaction.prepare_cached("SELECT body FROM token WHERE digest = ?1")?;
            let body: Option<Vec<u8>> = statement.query_one([digest], |row| row.get(0)).optional()?;
            Ok(body.map(|body| minicbor::decode(&body)).transpose()?)
        })
    }

    /// Returns how many went, and the grants of those that stay.
    pub fn remove_tokens<G: for<'a> Decode<'a, ()>>(&mut self, goes: impl Fn(&G) -> bool) -> Result<(u32, Vec<G>)> {
        self.database.write(|transaction| {
            let mut statement = transaction.prepare("SELECT digest, body FROM token")?;
            let all =
                statement.query_and_then([], |row| Ok((blob(row, 0)?.to_vec(), minicbor::decode(blob(row, 1)?)?)))?;
            let (gone, kept): (Vec<_>, Vec<_>) =
                all.collect::<Result<Vec<_>>>()?.into_iter().partition(|(_, grant)| goes(grant));
            for (digest, _) in &gone {
                transaction.execute("DELETE FROM token WHERE digest = ?1", [digest])?;
            }
            Ok((gone.len() as u32, kept.into_iter().map(|(_, grant)| grant).collect()))
        })
    }
}
