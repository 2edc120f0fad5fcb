//! `sledger serve`

use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::Result;
use serde::de::IgnoredAny;
use sledger_agent::say;
use sledger_import::live::{Address, Follower};
use sledger_server::{Server, Settings};

use crate::import::follow;
use crate::location::{Location, fold_in, make_private_folder};

#[derive(clap::Args)]
#[command(after_help = "Each option overrides its like in the [server] table of the settings file.")]
pub struct Arguments {
    /// Only show your ledger's pages, in your browser and to nobody else, until Ctrl-C. It reads no settings
    #[arg(long, conflicts_with_all = ["socket", "slurmdbd_conf", "config"])]
    open: bool,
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

fn open_browser(address: &str) {
    let mut browser = Command::new(crate::site::variable("BROWSER").unwrap_or("xdg-open".to_owned()));
    // With no desktop it fails or has no terminal to take over, and the address that was printed serves.
    browser.arg(address).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    std::thread::spawn(move || browser.status());
}

impl Arguments {
    fn show_own_pages(&self, location: &Location) -> Result<()> {
        let server = Server::new(location.open_file(false)?, Settings::default(), fold_in)?;
        server.serve_own_user(self.listen.unwrap_or((Ipv4Addr::LOCALHOST, 0).into()), |address| {
            say(format_args!("your pages are at {address} until Ctrl-C"));
            open_browser(address);
        })
    }

    pub fn serve(self, location: &Location) -> Result<()> {
        if self.open {
            return self.show_own_pages(location);
        }
        let settings = crate::settings::Settings::<IgnoredAny, Settings>::load(self.config.as_deref())?.server;
        let database = self
            .slurmdbd_conf
            .as_ref()
            .or(settings.slurmdbd_conf.as_ref())
            .map(|conf| Address::from_slurmdbd_conf(conf))
            .transpose()?;
        let ledger =
            Location { file: location.file.clone().or(settings.ledger.clone()), server: None }.open_file(false)?;
        let (address, socket) = (ledger.address().clone(), self.socket.or(settings.socket.clone()));
        // Nothing has yet made the folder of a ledger in PostgreSQL.
        address.path().parent().filter(|_| socket.is_none()).map(make_private_folder).transpose()?;
        let server = Server::new(ledger, Settings { listen: self.listen.or(settings.listen), ..settings }, fold_in)?;
        database.as_ref().inspect(|_| server.feed.begin());
        server.serve(&socket.unwrap_or(address.path().with_added_extension("sock")), |addresses| {
            say(format_args!("serving {address} at {}", addresses.join(" and ")));
            if let Some(address) = database {
                let (server, name) = (Arc::clone(&server), address.to_string());
                std::thread::spawn(move || {
                    follow::database(Follower::new(address), &name, &server.feed, &mut |batch| Ok(server.store(batch)?))
                });
            }
        })
    }
}
