//! `sledger token`

use std::io::Write;

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use sledger_model::{Seconds, Text};
use sledger_protocol::{Question, Role, route};

use crate::location::Location;

#[derive(clap::Args)]
#[command(after_help = "Commands take it from SLEDGER_TOKEN, and the API as Authorization: Bearer TOKEN.")]
pub struct Arguments {
    /// For this user, or for a program by any name [default: you]
    #[arg(short, long, value_name = "NAME")]
    user: Option<String>,
    /// An operator sees everything; an agent only sends measurements
    #[arg(long, default_value = "user", value_parser = PossibleValuesParser::new(Role::ALL.map(Role::name)).map(role))]
    role: Role,
    /// How long it is valid
    #[arg(long, default_value_t = 30)]
    days: u32,
    /// Make all the user's tokens invalid
    #[arg(long, conflicts_with_all = ["role", "days"])]
    revoke: bool,
}

fn role(name: String) -> Role {
    Role::ALL.into_iter().find(|role| role.name() == name).unwrap_or(Role::User)
}

impl Arguments {
    pub fn issue(self, location: &Location) -> Result<()> {
        let mut client = location.client()?.context("tokens come from a server, and none is named: give --server")?;
        let (user, life) = (self.user.map(Text::from), Seconds(86_400).times(self.days));
        let line = if self.revoke {
            let revoked: u32 = client.post(route::QUESTIONS, &Question::RevokeTokens { user })?;
            format!("{} revoked", sledger_report::count(revoked, "token"))
        } else {
            client.post(route::QUESTIONS, &Question::IssueToken { user, role: self.role, life })?
        };
        Ok(writeln!(std::io::stdout(), "{line}")?)
    }
}
