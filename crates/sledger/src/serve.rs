//! `sledger serve`

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use serde::de::IgnoredAny;
use sledger_agent::say;
use sledger_import::live::{Address, Follower};
use sledger_server::{Server, Settings};

use crate::import::follow;
use crate::location::{Location, fold_in};

#[derive(clap::Args)]
#[command(after_help = "Each option overrides its like in the [server] table of the settings file.")]
pub struct Arguments {
    /// Also listen here, such as 127.0.0.1:6821. Anywhere but on loopback it needs a certificate and a key
    #[arg(long, value_name = "ADDRESS:PORT")]
    listen: Option<SocketAddr>,
    /// The Unix socket [default: the ledger's path, and .sock]
    #[arg(long, value_name = "PATH")]
    socket: Option<PathBuf>,
    /// Follow the database that this slurmdbd.conf names
    #[arg(long, value_name = "FILE")]
    slurmdbd_conf: Option<PathBuf>,
    /// The settings file [default: /etc/sledger/sledger.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Arguments {
    pub fn serve(self, location: &Location) -> Result<()> {
        let settings = crate::settings::Settings::<IgnoredAny, Settings>::load(self.config.as_deref())?.server;
        let database = self
            .slurmdbd_conf
            .as_ref()
            .or(settings.slurmdbd_conf.as_ref())
            .map(|conf| Address::from_slurmdbd_conf(conf))
            .transpose()?;
        let ledger =
            Location { file: location.file.clone().or(settings.ledger.clone()), server: None }.open_file(false)?;
        let (path, socket) = (ledger.path().to_owned(), self.socket.or(settings.socket.clone()));
        let server = Server::new(ledger, Settings { listen: self.listen.or(settings.listen), ..settings }, fold_in)?;
        database.as_ref().inspect(|_| server.feed.begin());
        server.serve(&socket.unwrap_or(path.with_added_extension("sock")), |addresses| {
            say(format_args!("serving {} at {}", path.display(), addresses.join(" and ")));
            if let Some(address) = database {
                let (server, name) = (Arc::clone(&server), address.to_string());
                std::thread::spawn(move || {
                    follow::database(Follower::new(address), &name, &server.feed, &mut |batch| Ok(server.store(batch)?))
                });
            }
        })
    }
}
