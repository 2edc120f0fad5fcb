//! One connection that blocks. The client is async, which lets several statements be under way at once.

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinHandle;
use tokio::time::{Duration, timeout};
use tokio_postgres::{Client, SimpleQueryMessage};

use super::tls;
use super::url::{Host, Url};
use crate::{Error, Result};

const TIME_TO_SAY_GOODBYE: Duration = Duration::from_millis(100);

struct Open {
    client: Client,
    /// Moves the bytes, whenever the runtime runs.
    carrier: JoinHandle<std::result::Result<(), tokio_postgres::Error>>,
    runtime: Runtime,
}

/// None only while it is dropped.
pub struct Connection(Option<Open>);

impl Connection {
    /// To the first of the hosts that will do.
    pub fn open(url: &Url) -> Result<Self> {
        let mut failures = Vec::new();
        for host in &url.hosts {
            match Self::open_at(url, host) {
                Ok(connection) => return Ok(connection),
                Err(error) if url.hosts.len() == 1 => failures.push(error.to_string()),
                Err(error) => failures.push(format!("{}:{}: {error}", host.name, host.port)),
            }
        }
        let advice = "no password was found: put it in ~/.pgpass, of mode 0600, or in PGPASSWORD";
        Err(Error::postgres(failures.join("; ").replace("invalid configuration: password missing", advice)))
    }

    fn open_at(url: &Url, host: &Host) -> Result<Self> {
        let mut config = url.config(host).map_err(Error::Address)?;
        let tls = tls::configure(url, host, &mut config).map_err(Error::postgres)?;
        let runtime = Builder::new_current_thread().enable_all().build()?;
        // The client's own limit does not cover a host that accepts and then says nothing.
        let limit = config.get_connect_timeout().copied().unwrap_or(Duration::MAX);
        let connected = runtime.block_on(async { timeout(limit, config.connect(tls)).await });
        let (client, carrier) =
            connected.map_err(|_| Error::postgres(format!("no answer in {} s", limit.as_secs())))??;
        Ok(Self(Some(Open { client, carrier: runtime.spawn(carrier), runtime })))
    }

    fn open_parts(&self) -> &Open {
        self.0.as_ref().expect("it is open until it is dropped")
    }

    pub fn client(&self) -> &Client {
        &self.open_parts().client
    }

    pub fn wait<T>(&self, future: impl Future<Output = T>) -> T {
        self.open_parts().runtime.block_on(future)
    }

    /// Runs some statements in one round trip.
    pub fn last_value(&self, sql: &str) -> Result<Option<String>> {
        Ok(self.wait(self.client().simple_query(sql))?.iter().rev().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
            _ => None,
        }))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let Some(Open { client, carrier, runtime }) = self.0.take() else { return };
        drop(client);
        if Handle::try_current().is_ok() {
            // A server's task may not block.
            runtime.shutdown_background();
        } else {
            // Dropping the runtime then joins the thread that looked up the host, which `run` needs before it forks.
            let _ = runtime.block_on(async { timeout(TIME_TO_SAY_GOODBYE, carrier).await });
        }
    }
}
