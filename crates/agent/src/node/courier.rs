//! The agent's second process. It does all that can be slow, the disk and the network, so that the sampler never waits.

use std::os::fd::AsFd;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use minicbor::bytes::ByteVec;
use minicbor::{Decode, Encode};
use sledger_model::{Bytes, NodeStatus};
use sledger_protocol::{Acknowledgement, Client, Shipment, route};

use super::outbox::Outbox;
use crate::channel::Channel;
use crate::spool::write_whole;
use crate::{Outage, system};

const MOST_IN_A_SHIPMENT: Bytes = Bytes(1 << 20);

/// A node with nothing to report still shows that it is there.
const HEARTBEAT: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(16);

/// Messages that may wait for a stalled disk, before the sampler has to.
const QUEUE: usize = 1000;

/// From the sampler. Both ends are one binary.
#[derive(Encode, Decode)]
#[rustfmt::skip]
pub enum Errand {
    /// Sealed parcels, to be spooled.
    #[n(0)] Ended(#[n(0)] ByteVec),
    #[n(1)] Checkpoint(#[n(0)] ByteVec),
    /// Sealed parcels that are worth nothing once there are newer.
    #[n(2)] Running { #[n(0)] status: Box<NodeStatus>, #[n(1)] live: ByteVec, #[n(2)] with_series: Vec<ByteVec> },
}

#[derive(Default)]
struct Latest {
    status: NodeStatus,
    live: Option<ByteVec>,
    with_series: Vec<ByteVec>,
    checkpoint: Option<ByteVec>,
}

struct Desk {
    outbox: Mutex<Outbox>,
    latest: Mutex<Latest>,
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().expect("a panic ends the program")
}

/// Returns when the sampler has gone and all that it sent is on the disk.
pub fn serve(mut sampler: Channel, outbox: Outbox, checkpoint: &Path, client: Client) {
    let desk = Arc::new(Desk { outbox: Mutex::new(outbox), latest: Mutex::default() });
    let ((bell, rung), (to_clerk, chores)) = (mpsc::sync_channel(1), mpsc::sync_channel(QUEUE));
    let shippers_desk = Arc::clone(&desk);
    std::thread::spawn(move || ship(&shippers_desk, client, &rung));
    std::thread::scope(|scope| {
        scope.spawn(|| file(&desk, chores, checkpoint, &bell));
        let to_clerk = to_clerk;
        loop {
            if !system::wait_for([sampler.as_fd()], Instant::now() + HEARTBEAT)[0] {
                continue;
            }
            match sampler.receive() {
                Ok(Errand::Ended(sealed)) => drop(to_clerk.send(Some(sealed.into()))),
                Ok(Errand::Checkpoint(sealed)) => {
                    lock(&desk.latest).checkpoint = Some(sealed);
                    let _ = to_clerk.try_send(None);
                }
                Ok(Errand::Running { status, live, with_series }) => {
                    let mut latest = lock(&desk.latest);
                    (latest.status, latest.live) = (*status, Some(live));
                    let has_room =
                        latest.with_series.iter().map(|sealed| sealed.len() as u64).sum::<u64>() < MOST_IN_A_SHIPMENT.0;
                    latest.with_series.extend(with_series.into_iter().filter(|_| has_room));
                    let _ = bell.try_send(());
                }
                Err(_) => return,
            }
        }
    });
}

/// Spools what has ended. None only says that there is a checkpoint, of which the latest will do.
fn file(desk: &Desk, chores: Receiver<Option<Vec<u8>>>, checkpoint: &Path, bell: &SyncSender<()>) {
    let spool = |sealed| {
        lock(&desk.outbox).add(sealed);
        let _ = bell.try_send(());
    };
    let latest_checkpoint = || lock(&desk.latest).checkpoint.take();
    for chore in &chores {
        chore.into_iter().for_each(spool);
        while let Some(sealed) = latest_checkpoint() {
            // It must not get ahead of the reports on the jobs that it has let go.
            chores.try_iter().flatten().for_each(spool);
            lock(&desk.outbox).flush();
            // If it fails, the last one stays. The outbox tells of a full disk.
            let _ = write_whole(checkpoint, &sealed, false);
        }
    }
}

fn ship(desk: &Desk, mut client: Client, rung: &Receiver<()>) {
    let (mut outage, mut retry, mut live_interval) = (Outage::new("the server is back"), FIRST_RETRY, Duration::ZERO);
    let (mut last_live, mut last_status) = (Instant::now(), None::<NodeStatus>);
    loop {
        let (numbers, lasting): (Vec<_>, Vec<_>) = lock(&desk.outbox).oldest(MOST_IN_A_SHIPMENT).into_iter().unzip();
        let mut latest = lock(&desk.latest);
        let is_idle = last_status
            .as_ref()
            .is_some_and(|last| last.steps == 0 && latest.status.steps == 0 && last.problems == latest.status.problems);
        let is_due = last_live.elapsed() >= if is_idle { HEARTBEAT } else { live_interval };
        if latest.status.node.is_empty() || (lasting.is_empty() && !(is_due && latest.live.is_some())) {
            drop(latest);
            match rung.recv_timeout(HEARTBEAT) {
                Err(RecvTimeoutError::Disconnected) => return,
                _ => continue,
            }
        }
        let lasting = lasting.into_iter().map(ByteVec::from).chain(latest.with_series.drain(..)).collect();
        let (mut status, live) = (latest.status.clone(), latest.live.take());
        drop(latest);
        if live.is_some() {
            (last_live, last_status) = (Instant::now(), Some(status.clone()));
        }
        let outbox = lock(&desk.outbox);
        (status.spooled, status.backlog) = (outbox.size_without(&numbers), outbox.backlog());
        status.problems.extend(outbox.problems());
        drop(outbox);
        let result = client.post(route::SHIPMENTS, &Shipment { sent: super::now(), status, lasting, live });
        outage.note(result.as_ref().err());
        if let Ok(Acknowledgement { live_interval: wanted }) = result {
            numbers.into_iter().for_each(|number| lock(&desk.outbox).remove(number));
            // The sampler's reports come at whole seconds, give or take a little.
            (retry, live_interval) = (FIRST_RETRY, Duration::from_secs(wanted.0).saturating_sub(FIRST_RETRY));
        } else {
            // Nodes that lost the server together must not come back together.
            let spread = f64::from(super::now().uptime.0 as u8) / 512.0;
            std::thread::sleep(retry.mul_f64(0.5 + spread));
            (retry, last_status) = (LONGEST_RETRY.min(retry * 2), None);
        }
    }
}
