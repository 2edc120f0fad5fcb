//! Taking in what agents send.

use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use sledger_ledger::PackedReport;
use sledger_model::{NodeReport, NodeStatus, encode};
use sledger_protocol::{Acknowledgement, Parcel, Shipment};

use super::Shared;
use super::native::{CBOR, decode};
use crate::limits::{self, LARGEST_SHIPMENT};
use crate::refusal::{Refusal, Result};
use crate::{blocking, lock, now};

/// One that is smaller takes less time to unpack than to hand to another thread.
const SMALL: usize = 4 << 10;

/// When all nodes come back at once, those that find no room in this time try again later.
const PATIENCE: Duration = Duration::from_secs(10);

fn unpack(body: &[u8]) -> Result<(NodeStatus, Vec<PackedReport>, Option<Vec<NodeReport>>)> {
    let (Shipment { sent, status, lasting, live }, heard) = (decode(body)?, now());
    let reports = |sealed: &[u8]| {
        let parcels =
            Parcel::unseal(sealed).map_err(|error| Refusal::bad(format_args!("a parcel cannot be read: {error}")))?;
        Result::Ok(parcels.into_iter().flat_map(|parcel| parcel.into_reports(&sent, heard)))
    };
    let mut packed = Vec::new();
    for sealed in &lasting {
        packed.extend(reports(sealed)?.map(PackedReport::from));
    }
    let live = live.map(|sealed| reports(&sealed).map(Iterator::collect)).transpose()?;
    Ok((NodeStatus { heard, clock_offset: sent.time.0.saturating_sub(heard.0), ..status }, packed, live))
}

pub async fn receive(State(server): Shared, body: Body) -> Result<Response> {
    let size = limits::size_of(&body, LARGEST_SHIPMENT)?;
    let room = tokio::time::timeout(PATIENCE, server.intake.acquire_many((size >> 10) as u32)).await;
    let _room = room.map_err(|_| Refusal::unavailable("it is taking in other nodes' backlogs"))?;
    let body = limits::read(body, LARGEST_SHIPMENT).await?;
    let (_turn, (status, lasting, live)) = match size {
        ..=SMALL => (None, unpack(&body)?),
        _ => (Some(server.writer.turn_for_backlog().await?), blocking(move || unpack(&body)).await?),
    };
    let (count, stored) = (lasting.len(), server.writer.store(lasting).await);
    // Only now, so that a step that has ended is never in neither place.
    let mut fleet = lock(&server.fleet);
    server.own_nodes.iter().for_each(|own| own.hear(&status, live.as_deref()));
    fleet.hear(status, live);
    stored?;
    server.counters.reports.inc_by(count as u64);
    Ok(([(header::CONTENT_TYPE, CBOR)], encode(&Acknowledgement { live_interval: fleet.live_interval() }))
        .into_response())
}
