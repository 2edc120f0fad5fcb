//! Issuing and revoking tokens.

use std::sync::atomic::Ordering;

use sledger_model::{Seconds, Text, Timestamp};
use sledger_protocol::Role;

use super::Gate;
use crate::identity::{Grant, Proof, digest_of, new_token};
use crate::now;
use crate::refusal::{Refusal, Result};

const MOST_TOKENS_A_USER: usize = 100;
const LONGEST_OWN_TOKEN: Seconds = Seconds(366 * 86_400);

impl Gate<'_> {
    fn whose_tokens(&self, user: Option<Text>) -> Result<Text> {
        if user.is_some() && user != self.caller.user.name {
            self.only_administrators("manage another's tokens")?;
        }
        user.filter(|name| !name.is_empty())
            .or(self.caller.user.name.clone())
            .ok_or_else(|| Refusal::bad("the server's host has no name for you"))
    }

    pub fn issue_token(&self, user: Option<Text>, role: Role, life: Seconds) -> Result<String> {
        // Or a token could be kept alive for ever.
        if self.caller.proof == Proof::Token {
            return Err(Refusal::forbidden("a token cannot be used to get another"));
        }
        if role != Role::User || life > LONGEST_OWN_TOKEN {
            self.only_administrators("issue a token with a role, or for more than a year")?;
        }
        let grant = Grant { user: self.whose_tokens(user)?, role, until: (now() + life).min(Timestamp::MAX) };
        let token = new_token();
        let digest = digest_of(&token);
        let has_room = self.server.writer.run(move |ledger| {
            let (_, valid) = ledger.remove_tokens(|other: &Grant| other.until <= now())?;
            let has_room = valid.iter().filter(|other| other.user == grant.user).count() < MOST_TOKENS_A_USER;
            if has_room { ledger.add_token(&digest, &grant).map(|()| true) } else { Ok(false) }
        })?;
        has_room
            .then_some(token)
            .ok_or_else(|| Refusal::bad(format_args!("a user may have {MOST_TOKENS_A_USER} tokens: revoke them first")))
    }

    pub fn revoke_tokens(&self, user: Option<Text>) -> Result<u32> {
        let user = self.whose_tokens(user)?;
        let (revoked, _) =
            self.server.writer.run(move |ledger| ledger.remove_tokens(|grant: &Grant| grant.user == user))?;
        self.server.revocations.fetch_add(u64::from(revoked), Ordering::SeqCst);
        Ok(revoked)
    }
}
