//! The one thread that writes. Shipments that wait together are committed together.

use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use sledger_ledger::{Ledger, PackedReport};
use tokio::sync::{Semaphore, SemaphorePermit, oneshot};

use crate::lock;
use crate::refusal::{Refusal, Result};

const MOST_REPORTS_A_COMMIT: usize = 5000;

/// Each commit writes some pages whole, however little it holds, and empties every reader's cache.
const BETWEEN_COMMITS: Duration = Duration::from_millis(25);

/// Unpacked, a backlog takes some twenty times the room, and all else that is to be written waits behind it.
const MOST_BACKLOGS: usize = 16;

enum Work {
    Reports(Vec<PackedReport>, oneshot::Sender<Result<()>>),
    Other(Box<dyn FnOnce(&mut Ledger) + Send>),
}

pub struct Writer {
    queue: mpsc::Sender<Work>,
    /// Of the last attempt to store reports.
    failure: Arc<Mutex<Option<String>>>,
    backlogs: Semaphore,
}

fn stopped<E>(_: E) -> Refusal {
    Refusal::unavailable("the server is stopping")
}

impl Writer {
    pub fn start(mut ledger: Ledger) -> Self {
        let ((queue, waiting), failure) = (mpsc::channel(), Arc::<Mutex<_>>::default());
        let last_failure = Arc::clone(&failure);
        std::thread::spawn(move || {
            let mut due = Instant::now();
            while let Ok(first) = waiting.recv() {
                let (mut shipments, mut count) = (Vec::new(), 0);
                let next = || waiting.recv_timeout(due.saturating_duration_since(Instant::now())).ok();
                for work in [first].into_iter().chain(std::iter::from_fn(next)) {
                    match work {
                        Work::Reports(reports, done) => count += shipments.push_mut((reports, done)).0.len(),
                        Work::Other(work) => work(&mut ledger),
                    }
                    if count >= MOST_REPORTS_A_COMMIT || shipments.is_empty() {
                        break;
                    }
                }
                if count > 0 {
                    due = Instant::now() + BETWEEN_COMMITS;
                    let result =
                        ledger.store_reports(shipments.iter().flat_map(|(reports, _)| reports)).map_err(Refusal::from);
                    *lock(&last_failure) = result.as_ref().err().map(Refusal::to_string);
                    shipments.into_iter().for_each(|(_, done)| drop(done.send(result.clone())));
                }
            }
        });
        Self { queue, failure, backlogs: Semaphore::new(MOST_BACKLOGS) }
    }

    /// Hold it from before a large shipment is unpacked until it is stored.
    pub async fn turn_for_backlog(&self) -> Result<SemaphorePermit<'_>> {
        self.backlogs.acquire().await.map_err(stopped)
    }

    /// Returns once they would survive a power cut.
    pub async fn store(&self, reports: Vec<PackedReport>) -> Result<()> {
        if reports.is_empty() {
            return Ok(());
        }
        let (done, outcome) = oneshot::channel();
        self.queue.send(Work::Reports(reports, done)).map_err(stopped)?;
        outcome.await.map_err(stopped)?
    }

    /// It blocks.
    pub fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Ledger) -> sledger_ledger::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (done, outcome) = mpsc::channel();
        self.queue.send(Work::Other(Box::new(move |ledger| drop(done.send(work(ledger)))))).map_err(stopped)?;
        Ok(outcome.recv().map_err(stopped)??)
    }

    pub fn failure(&self) -> Option<String> {
        lock(&self.failure).clone()
    }
}
