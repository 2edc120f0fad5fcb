//! The routes of sledger's own commands. They carry stored records, which the command then renders as it would a file's.

use std::io::{Read, Write};

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::response::Response;
use minicbor::Decode;
use sledger_ledger::{Batch, Sender};
use sledger_model::encode;
use sledger_protocol::{Question, Role, frame};
use sledger_report::History;

use super::Shared;
use super::answer::{Out, answer};
use crate::gate::{Gate, role_of};
use crate::identity::Identity;
use crate::limits::{self, LARGEST_BATCH, LARGEST_QUERY};
use crate::refusal::{Refusal, Result};

pub const CBOR: &str = "application/cbor";
const BINARY: &str = "application/octet-stream";

pub fn decode<T: for<'a> Decode<'a, ()>>(bytes: &[u8]) -> Result<T> {
    minicbor::decode(bytes)
        .map_err(|error| Refusal::bad(format_args!("the request is damaged, or from a newer sledger: {error}")))
}

pub async fn pages(State(server): Shared, Extension(caller): Extension<Identity>, body: Body) -> Result<Response> {
    let body = limits::read(body, LARGEST_QUERY).await?;
    answer(server, caller, BINARY, move |gate, out| {
        let sent = gate.pages(decode(&body)?, |write| {
            let before = out.bytes.len();
            frame::write(&mut out.bytes, frame::PAGE, write)?;
            // How many pages held nothing for the caller would tell of others' jobs.
            if out.bytes.len() == before + frame::HEADER {
                out.bytes.truncate(before);
            }
            out.pass_on()
        });
        end_frames(out, sent)
    })
    .await
}

pub async fn digests(State(server): Shared, Extension(caller): Extension<Identity>, body: Body) -> Result<Response> {
    let body = limits::read(body, LARGEST_QUERY).await?;
    answer(server, caller, BINARY, move |gate, out| {
        let mut sender = Sender::default();
        let mut send = |sender: &mut Sender| {
            frame::write(&mut out.bytes, frame::PAGE, |bytes| {
                sender.write(bytes);
                Result::Ok(())
            })?;
            out.pass_on()
        };
        let searched =
            gate.search(&decode(&body)?, &mut |found| Ok(if sender.push(found) { send(&mut sender) } else { Ok(()) }?));
        let sent = searched.map_err(Refusal::from).and_then(|()| send(&mut sender));
        end_frames(out, sent)
    })
    .await
}

fn end_frames(out: &mut Out, sent: Result<()>) -> Result<()> {
    match sent {
        Err(refusal) if !out.has_begun => Err(refusal),
        Err(refusal) => {
            frame::write(&mut out.bytes, frame::FAILURE, |out| Ok(out.write_all(refusal.message.as_bytes())?))
        }
        Ok(()) => frame::write(&mut out.bytes, frame::END, |_| Ok(())),
    }
}

fn reply(gate: &mut Gate, question: Question) -> Result<Vec<u8>> {
    Ok(match question {
        Question::Latest(query) => {
            encode(&gate.latest(*query)?.map(|mut record| (std::mem::take(&mut record.reports), record)))
        }
        Question::Site { kind, window } => encode(&gate.site(&kind, window)?),
        Question::Scripts(query) => encode(&gate.scripts(*query)?),
        Question::Rejected { most } => encode(&gate.rejected(most)?),
        Question::KnowsUser(name) => encode(&gate.knows_user(&name)?),
        Question::Totals { window, sums, horizon } => encode(&gate.totals(window, sums, horizon)?),
        Question::Usage(breakdown) => encode(&gate.usage(&breakdown)?),
        Question::RebuildRollups => encode(&gate.rebuild_rollups()?),
        Question::Nodes => encode(&gate.nodes()?),
        Question::Standing => encode(&gate.standing()?),
        Question::IssueToken { user, role, life } => encode(&gate.issue_token(user, role, life)?),
        Question::RevokeTokens { user } => encode(&gate.revoke_tokens(user)?),
    })
}

pub async fn question(State(server): Shared, Extension(caller): Extension<Identity>, body: Body) -> Result<Response> {
    let body = limits::read(body, LARGEST_QUERY).await?;
    answer(server, caller, CBOR, move |gate, out| reply(gate, decode(&body)?).map(|reply| out.bytes = reply)).await
}

pub async fn batch(State(server): Shared, Extension(caller): Extension<Identity>, body: Body) -> Result<Response> {
    // Before the body is read, since it may be large.
    if role_of(&server, &caller) != Role::Administrator {
        return Err(Refusal::forbidden("only an administrator may import there: --db names a ledger of your own"));
    }
    let body = limits::read(body, LARGEST_BATCH).await?;
    answer(server, caller, CBOR, move |gate, out| {
        out.bytes = encode(&gate.store(Batch::from_bytes(&body).map_err(Refusal::bad)?)?);
        Ok(())
    })
    .await
}

pub async fn backup(State(server): Shared, Extension(caller): Extension<Identity>) -> Result<Response> {
    answer(server, caller, BINARY, |gate, out| {
        let copy = gate.copy()?;
        while (&copy).take(1 << 20).read_to_end(&mut out.bytes)? > 0 {
            out.pass_on()?;
        }
        Ok(())
    })
    .await
}
