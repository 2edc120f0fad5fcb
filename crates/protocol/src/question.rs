//! What commands ask.

use minicbor::{Decode, Encode};
use sledger_model::{Breakdown, Horizon, Problem, Query, Seconds, Sums, Text, Timestamp, Window};

/// Each names the type of its answer.
#[derive(Clone, Debug, Encode, Decode)]
#[rustfmt::skip]
pub enum Question {
    /// `Option<(Vec<NodeReport>, Record)>`
    #[n(0)] Latest(#[n(0)] Box<Query>),
    /// `Vec<SiteRecord>`
    #[n(1)] Site { #[n(0)] kind: String, #[n(1)] window: Option<Window> },
    /// `Vec<SiteRecord>`
    #[n(2)] Scripts(#[n(0)] Box<Query>),
    /// `(u32, Vec<Rejected>)`
    #[n(3)] Rejected { #[n(0)] most: u32 },
    /// `bool`
    #[n(4)] KnowsUser(#[n(0)] String),
    /// `Totals`
    #[n(5)] Totals { #[n(0)] window: Window, #[n(1)] sums: Sums, #[n(2)] horizon: Horizon },
    /// `(u32, u32)`
    #[n(6)] RebuildRollups,
    /// `Vec<NodeStatus>`
    #[n(7)] Nodes,
    /// `Standing`
    #[n(8)] Standing,
    /// `String`. With no user, it is for the caller.
    #[n(9)] IssueToken { #[n(0)] user: Option<Text>, #[n(1)] role: Role, #[n(2)] life: Seconds },
    /// `u32`
    #[n(10)] RevokeTokens { #[n(0)] user: Option<Text> },
    /// `Vec<Vec<Line>>`
    #[n(11)] Usage(#[n(0)] Box<Breakdown>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
#[rustfmt::skip]
pub enum Role {
    #[n(0)] User,
    /// Sees everything, and changes nothing.
    #[n(1)] Operator,
    #[n(2)] Administrator,
    /// Sends measurements, and sees nothing.
    #[n(3)] Agent,
}

impl Role {
    pub const ALL: [Self; 4] = [Self::User, Self::Operator, Self::Administrator, Self::Agent];

    pub fn name(self) -> &'static str {
        ["user", "operator", "administrator", "agent"][self as usize]
    }
}

/// Who the server takes the caller for, and how it fares itself.
#[derive(Clone, Debug, Encode, Decode)]
#[rustfmt::skip]
pub struct Standing {
    #[n(0)] pub version: Text,
    #[n(1)] pub time: Timestamp,
    #[n(2)] pub caller: Text,
    #[n(3)] pub role: Role,
    #[n(4)] pub known_by: Text,
    #[n(5)] pub follows_slurmdbd: bool,
    /// Only for operators and administrators.
    #[n(6)] pub problems: Vec<Problem>,
}

/// Pages come in frames: one of these bytes, a length of four bytes with the highest first, and that many more.
pub mod frame {
    pub const HEADER: usize = 5;
    pub const PAGE: u8 = 0;
    /// Without it, the answer was cut off.
    pub const END: u8 = 1;
    /// Its content is the message.
    pub const FAILURE: u8 = 2;

    pub fn write<E>(out: &mut Vec<u8>, kind: u8, content: impl FnOnce(&mut Vec<u8>) -> Result<(), E>) -> Result<(), E> {
        let start = out.len();
        out.extend([kind, 0, 0, 0, 0]);
        content(out).inspect_err(|_| out.truncate(start))?;
        let length = (out.len() - start - HEADER) as u32;
        out[start + 1..start + HEADER].copy_from_slice(&length.to_be_bytes());
        Ok(())
    }
}
