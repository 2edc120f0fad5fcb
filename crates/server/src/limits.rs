//! Limits on rate, on how much goes on at once, and on the size of a request.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes, HttpBody};
use axum::http::StatusCode;

use crate::lock;
use crate::refusal::{Refusal, Result};

pub const LARGEST_QUERY: usize = 8 << 20;
pub const LARGEST_SHIPMENT: usize = 16 << 20;
pub const LARGEST_BATCH: usize = 256 << 20;

/// Of all callers together. Each has a thread, and some threads are left for ingest.
const MOST_QUERIES: u32 = 1000;
pub const MOST_THREADS: usize = MOST_QUERIES as usize + 200;

const TIME_TO_SEND: Duration = Duration::from_secs(60);

/// This much of a rate may be used at once.
const BURST: Duration = Duration::from_secs(2);

/// For each caller, the time by which their requests so far will have been earned.
#[derive(Default)]
pub struct Rates(Mutex<HashMap<String, Instant>>);

impl Rates {
    pub fn admit(&self, caller: &str, a_second: u32) -> Result<()> {
        let (now, mut rates) = (Instant::now(), lock(&self.0));
        let earned = rates.entry(caller.to_owned()).or_insert(now);
        if *earned > now + BURST {
            let message =
                format!("{caller} has made more than {a_second} requests a second, the server's requests_a_second");
            return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, message));
        }
        *earned = now.max(*earned) + Duration::from_secs(1) / a_second.max(1);
        Ok(())
    }

    pub fn forget_the_quiet(&self) {
        lock(&self.0).retain(|_, earned| *earned > Instant::now());
    }
}

/// Counts what each has going on.
#[derive(Clone, Default)]
pub struct Seats(Arc<Mutex<HashMap<String, u32>>>);

/// Dropping it frees it.
pub struct Seat(Seats, String);

impl Seats {
    pub fn take(&self, whose: &str, most: u32) -> Option<Seat> {
        let mut seats = lock(&self.0);
        (seats.get(whose).copied().unwrap_or(0) < most).then(|| {
            *seats.entry(whose.to_owned()).or_default() += 1;
            Seat(self.clone(), whose.to_owned())
        })
    }
}

/// One of the caller's own, and one of everybody's.
pub fn seats_for_a_query(seats: &Seats, caller: &str, most: u32) -> Result<[Seat; 2]> {
    let too_many = || {
        Refusal::new(
            StatusCode::TOO_MANY_REQUESTS,
            format_args!("{caller} has {most} queries running, the server's queries_at_once"),
        )
    };
    let own = seats.take(caller, most).ok_or_else(too_many)?;
    Ok([
        own,
        seats
            .take("", MOST_QUERIES)
            .ok_or_else(|| Refusal::unavailable("it has too many queries running: try again"))?,
    ])
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut seats = lock(&self.0.0);
        if seats.get_mut(&self.1).is_some_and(|taken| std::mem::replace(taken, *taken - 1) == 1) {
            seats.remove(&self.1);
        }
    }
}

/// The most that it can be. One that says that it is too large is refused unread.
pub fn size_of(body: &Body, most: usize) -> Result<usize> {
    let hint = body.size_hint();
    if hint.lower() > most as u64 { Err(too_large(most)) } else { Ok(hint.exact().map_or(most, |size| size as usize)) }
}

fn too_large(most: usize) -> Refusal {
    Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, format_args!("the request is larger than {} MiB", most >> 20))
}

pub async fn read(body: Body, most: usize) -> Result<Bytes> {
    size_of(&body, most)?;
    match tokio::time::timeout(TIME_TO_SEND, axum::body::to_bytes(body, most)).await {
        Ok(read) => read.map_err(|_| too_large(most)),
        Err(_) => Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, "the request took over a minute to arrive")),
    }
}
