//! Running a query on a thread of its own, and passing on what it writes no faster than the caller reads.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use rustix::time::{ClockId, clock_gettime};
use tokio::sync::mpsc;

use crate::Server;
use crate::gate::Gate;
use crate::identity::Identity;
use crate::refusal::{Refusal, Result};

const CHUNK: usize = 96 << 10;

/// Long enough to read a page of `sacct | less`.
const PATIENCE: Duration = Duration::from_secs(3600);

enum Part {
    More(Bytes),
    Last(Bytes),
    Failure(Refusal),
}

pub struct Out {
    pub bytes: Vec<u8>,
    /// Then it is too late for a refusal, and a failure cuts the answer off.
    pub has_begun: bool,
    parts: mpsc::Sender<Part>,
}

impl Out {
    fn send(&self, part: Part) -> Result<()> {
        let sent = tokio::runtime::Handle::current().block_on(self.parts.send_timeout(part, PATIENCE));
        sent.map_err(|_| Refusal::unavailable("the caller has stopped reading"))
    }

    /// Call it between items.
    pub fn pass_on(&mut self) -> Result<()> {
        if self.bytes.len() < CHUNK {
            return if self.parts.is_closed() { Err(Refusal::unavailable("the caller has gone")) } else { Ok(()) };
        }
        self.has_begun = true;
        let full = std::mem::replace(&mut self.bytes, Vec::with_capacity(2 * CHUNK));
        self.send(Part::More(full.into()))
    }
}

fn own_cpu() -> f64 {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default().as_secs_f64()
}

/// It blocks.
pub fn through_gate<T>(server: &Server, caller: &Identity, work: impl FnOnce(&mut Gate) -> Result<T>) -> Result<T> {
    server.readers.with(|ledger| {
        // By CPU time, which leaves out the wait for a slow reader.
        let deadline = own_cpu() + server.settings.query_seconds;
        ledger.interrupt_when(move || own_cpu() > deadline);
        work(&mut Gate::open(server, ledger, caller))
    })
}

pub async fn answer(
    server: Arc<Server>,
    caller: Identity,
    content_type: &'static str,
    work: impl FnOnce(&mut Gate, &mut Out) -> Result<()> + Send + 'static,
) -> Result<Response> {
    let (parts, mut received) = mpsc::channel(2);
    tokio::task::spawn_blocking(move || {
        let mut out = Out { bytes: Vec::new(), has_begun: false, parts };
        let result = through_gate(&server, &caller, |gate| work(gate, &mut out));
        // Its seats are free before the caller can ask again.
        drop(caller);
        let last = result.map_or_else(Part::Failure, |()| Part::Last(std::mem::take(&mut out.bytes).into()));
        let _ = out.send(last);
    });
    let body = match received.recv().await.ok_or_else(|| Refusal::unavailable("the query failed"))? {
        Part::Failure(refusal) => return Err(refusal),
        Part::Last(whole) => Body::from(whole),
        Part::More(first) => {
            // An answer that ends without its last part must not look whole.
            let rest = stream::unfold(Some(received), async |received| {
                let mut received = received?;
                Some(match received.recv().await {
                    Some(Part::More(bytes)) => (Ok(bytes), Some(received)),
                    Some(Part::Last(bytes)) => (Ok(bytes), None),
                    _ => (Err(io::Error::from(io::ErrorKind::Interrupted)), None),
                })
            });
            Body::from_stream(stream::iter([Ok(first)]).chain(rest))
        }
    };
    Ok(([(header::CONTENT_TYPE, content_type)], body).into_response())
}
