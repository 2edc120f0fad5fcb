//! `sledger setup`

use std::fs::{DirBuilder, OpenOptions, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sledger_protocol::DEFAULT_PORT;

const SETTINGS: &str = "etc/sledger/sledger.toml";
const CERTIFICATE: &str = "etc/sledger/server.pem";
/// Not beside the others, which are copied to every node.
const KEY: &str = "var/lib/sledger/server.key";
const LEDGER: &str = "var/lib/sledger/ledger.db";
const SOCKET: &str = "run/sledger.sock";

/// They are kept with the settings, so that one folder holds all that a node needs.
const UNITS: [(&str, &str); 2] = [
    ("etc/sledger/sledger-server.service", include_str!("../../systemd/sledger-server.service")),
    ("etc/sledger/sledger-agent.service", include_str!("../../systemd/sledger-agent.service")),
];

#[derive(clap::Args)]
#[command(after_help = "Run it as root on the server's host. It replaces no file.")]
pub struct Arguments {
    /// The name or address by which nodes reach this host, and any others that its certificate should have
    #[arg(required = true, value_name = "HOST")]
    hosts: Vec<String>,
    #[arg(long, default_value_t = DEFAULT_PORT)]
    port: u16,
    /// It names the database to follow
    #[arg(long, value_name = "FILE", default_value = "/etc/slurm/slurmdbd.conf")]
    slurmdbd_conf: PathBuf,
    /// Write under this folder
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,
}

/// Returns whether it was new.
fn create(path: &Path, text: &str, is_secret: bool) -> std::io::Result<bool> {
    let (folder, mode) = (path.parent().unwrap_or(path), if is_secret { 0o700 } else { 0o755 });
    if !folder.exists() {
        std::fs::create_dir_all(folder.parent().unwrap_or(folder))?;
        DirBuilder::new().mode(mode).create(folder)?;
        // Whatever the umask, users' commands must be able to read the settings.
        std::fs::set_permissions(folder, Permissions::from_mode(mode))?;
    }
    match OpenOptions::new().write(true).create_new(true).mode(mode & 0o666).open(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        file => {
            let mut file = file?;
            file.set_permissions(Permissions::from_mode(mode & 0o666))?;
            file.write_all(text.as_bytes()).map(|()| true)
        }
    }
}

impl Arguments {
    fn settings(&self, root: &Path) -> Result<String> {
        let quoted = |path: &Path| format!("{:?}", path.display().to_string());
        let [certificate, key, ledger, socket] =
            [CERTIFICATE, KEY, LEDGER, SOCKET].map(|path| quoted(&root.join(path)));
        let (host, port, conf) = (&self.hosts[0], self.port, quoted(&std::path::absolute(&self.slurmdbd_conf)?));
        let (host, listen) = match host.parse() {
            Ok(std::net::IpAddr::V6(address)) => (format!("[{address}]"), format!("[{address}]")),
            Ok(address) => (host.clone(), address.to_string()),
            Err(_) => (host.clone(), "0.0.0.0".to_owned()),
        };
        Ok(format!(
            "[client]\nserver = \"https://{host}:{port}\"\ncertificate = {certificate}\n\n\
             [server]\nledger = {ledger}\nslurmdbd_conf = {conf}\nlisten = \"{listen}:{port}\"\nsocket = {socket}\n\
             certificate = {certificate}\nkey = {key}\n"
        ))
    }

    pub fn write(self) -> Result<()> {
        let is_host = |host: &String| {
            !host.is_empty() && host.chars().all(|letter| letter.is_ascii_alphanumeric() || ".-_".contains(letter))
        };
        let bad = self.hosts.iter().find(|host| !is_host(host) && host.parse::<std::net::IpAddr>().is_err());
        ensure!(bad.is_none(), "{:?} is not a host's name or address", bad.unwrap_or(&String::new()));
        sledger_import::live::Address::from_slurmdbd_conf(&self.slurmdbd_conf)
            .context("--slurmdbd-conf names slurmdbd's settings")?;
        let root = std::path::absolute(&self.root)?;
        ensure!(
            root.join(CERTIFICATE).exists() == root.join(KEY).exists(),
            "only one of /{CERTIFICATE} and /{KEY} exists: remove it"
        );
        let ((certificate, key), settings) = (sledger_server::self_signed(self.hosts.clone())?, self.settings(&root)?);
        std::fs::create_dir_all(root.join("run"))?;
        for (name, text) in [(KEY, &*key), (CERTIFICATE, &certificate), (SETTINGS, &settings)].into_iter().chain(UNITS)
        {
            let path = root.join(name);
            let is_new =
                create(&path, text, name == KEY).with_context(|| format!("cannot write {}", path.display()))?;
            writeln!(std::io::stdout(), "{} {}", if is_new { "wrote" } else { "kept " }, path.display())?;
            if name == SETTINGS && !is_new && !std::fs::read_to_string(&path)?.contains("[server]") {
                writeln!(std::io::stdout(), "\nAdd this to it:\n\n{settings}")?;
            }
        }
        Ok(())
    }
}
