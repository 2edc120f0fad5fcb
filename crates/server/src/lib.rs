//! Routes, access and ingest: the only async code. No SQL.

mod directory;
mod feed;
mod fleet;
mod gate;
mod identity;
mod limits;
mod listen;
mod peers;
mod personal;
mod readers;
mod refusal;
mod routes;
mod settings;
mod upkeep;
mod writer;

use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use anyhow::Context;
pub use feed::Feed;
pub use listen::self_signed;
pub use refusal::Refusal;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
pub use settings::Settings;
use sledger_ledger::{Batch, Ledger, Tally};
use sledger_model::Timestamp;
use tokio::signal::unix::{SignalKind, signal};

/// Brings in what `run` has left beside the ledger. With `true`, its running jobs are first asked for news.
pub type FoldIn = fn(&mut Ledger, bool);

pub struct Server {
    pub feed: Feed,
    settings: Settings,
    fold_in: FoldIn,
    writer: writer::Writer,
    readers: readers::Readers,
    directory: Mutex<Arc<directory::Directory>>,
    fleet: Mutex<fleet::Fleet>,
    /// None unless other servers may share the ledger.
    own_nodes: Option<peers::OwnNodes>,
    rates: limits::Rates,
    queries: limits::Seats,
    /// In KiB of the shipments that are being taken in.
    intake: tokio::sync::Semaphore,
    revocations: AtomicU64,
    counters: routes::Counters,
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().expect("a panic ends the program")
}

fn now() -> Timestamp {
    SystemTime::now().into()
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> refusal::Result<T> + Send + 'static) -> refusal::Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Refusal::unavailable)?
}

impl Server {
    pub fn new(mut ledger: Ledger, settings: Settings, fold_in: FoldIn) -> anyhow::Result<Arc<Self>> {
        anyhow::ensure!(settings.query_seconds > 0.0, "query_seconds must be above 0");
        let saved = ledger.agents()?.into_iter();
        Ok(Arc::new(Self {
            feed: Feed::default(),
            settings,
            fold_in,
            readers: readers::Readers::new(ledger.address().clone()),
            own_nodes: (!ledger.address().is_file()).then(peers::OwnNodes::default),
            directory: Mutex::new(Arc::new(directory::Directory::read(&mut ledger)?)),
            writer: writer::Writer::start(ledger),
            fleet: Mutex::new(fleet::Fleet::new(saved)),
            rates: limits::Rates::default(),
            queries: limits::Seats::default(),
            intake: tokio::sync::Semaphore::new(2 * (limits::LARGEST_SHIPMENT >> 10)),
            revocations: AtomicU64::new(0),
            counters: routes::Counters::default(),
        }))
    }

    /// It blocks. Jobs that are too old to keep are left out, or following would bring them back.
    pub fn store(&self, mut batch: Batch) -> Result<Tally, Refusal> {
        self.settings.keep_jobs_days.inspect(|days| batch.drop_jobs_ended_before(upkeep::days_ago(*days)));
        self.writer.run(move |ledger| ledger.store(&mut batch))
    }

    /// Serves until a signal asks it to end. `on_ready` is told the addresses.
    pub fn serve(self: &Arc<Self>, socket: &Path, on_ready: impl FnOnce(&[String])) -> anyhow::Result<()> {
        let most = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })?;
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .enable_all()
            .max_blocking_threads(limits::MOST_THREADS)
            .build()?;
        runtime.block_on(async {
            let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
            // A full quota is then an error, and not the server's death.
            let _too_large = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
            let (tls, tcp) = (listen::tls(&self.settings)?, self.settings.listen.map(listen::bind_tcp).transpose()?);
            let (unix, mut addresses) = (listen::bind_unix(socket)?, vec![socket.display().to_string()]);
            let prepare =
                |ledger: &mut Ledger| ledger.use_write_ahead_log(true).map(|()| upkeep::remove_copies(ledger));
            self.writer.run(prepare).context("cannot write to the ledger")?;
            let (router, keeper) = (routes::router(self), Arc::clone(self));
            if let Some(tcp) = tcp {
                addresses.push(format!("{}://{}", if tls.is_some() { "https" } else { "http" }, tcp.local_addr()?));
                tokio::spawn(listen::serve_tcp(tcp, tls, router.clone()));
            }
            tokio::spawn(listen::serve_unix(unix, router));
            std::thread::spawn(move || upkeep::keep(&keeper));
            on_ready(&addresses);
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
            anyhow::Ok(())
        })?;
        runtime.shutdown_background();
        // None of these is needed for the ledger to be whole.
        let _ = (std::fs::remove_file(socket), upkeep::save_nodes(self, true));
        // A query that is under way has the ledger open for a moment longer.
        let _ = (0..5).any(|_| {
            self.readers.close();
            self.writer
                .run(|ledger| ledger.use_write_ahead_log(false))
                .inspect_err(|_| std::thread::sleep(Duration::from_millis(50)))
                .is_ok()
        });
        Ok(())
    }
}
