//! The tokens that a server has issued. Only their digests are stored, so a copy of the ledger gives none away.

use minicbor::{Decode, Encode};
use sledger_model::encode;

use crate::sql::values;
use crate::{Ledger, Result, shared};

impl Ledger {
    pub fn add_token(&mut self, digest: &[u8], grant: &impl Encode<()>) -> Result<()> {
        self.database.write(|transaction| transaction.insert("token", values![digest, &encode(grant)[..]]))
    }

    pub fn token<G: for<'a> Decode<'a, ()>>(&mut self, digest: &[u8]) -> Result<Option<G>> {
        self.database.read(|transaction| {
            let sql = "SELECT body FROM token WHERE digest = ?1";
            Ok(transaction.all(sql, values![digest], |row| Ok(minicbor::decode(row.bytes(0)?)?))?.pop())
        })
    }

    /// Returns how many went, and the grants of those that stay.
    pub fn remove_tokens<G: for<'a> Decode<'a, ()>>(&mut self, goes: impl Fn(&G) -> bool) -> Result<(u32, Vec<G>)> {
        self.database.write(|transaction| {
            let sql = "SELECT digest, body FROM token";
            let all =
                transaction.all(sql, &[], |row| Ok((row.bytes(0)?.to_vec(), minicbor::decode(row.bytes(1)?)?)))?;
            let (gone, kept): (Vec<_>, Vec<_>) = all.into_iter().partition(|(_, grant)| goes(grant));
            for (digest, _) in &gone {
                transaction.execute("DELETE FROM token WHERE digest = ?1", values![&digest[..]])?;
                shared::note_revocation(transaction)?;
            }
            Ok((gone.len() as u32, kept.into_iter().map(|(_, grant)| grant).collect()))
        })
    }
}
