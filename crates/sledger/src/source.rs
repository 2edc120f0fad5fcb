//! What `import` and `audit` are told to read.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use sledger_import::live::{self, Address};
use sledger_import::{History, Options};
use sledger_slurm::version::Dialect;

#[derive(clap::Args)]
pub struct Sources {
    /// A dump of slurmdbd's database, saved sacct output or a BASIL inventory, plain, gzip or zstd; - for standard input; or
    /// mysql://USER:PASSWORD@HOST:PORT/DATABASE
    #[arg(value_name = "SOURCE")]
    pub sources: Vec<OsString>,
    /// Read the database that this slurmdbd.conf names
    #[arg(long, value_name = "FILE", conflicts_with = "sources")]
    slurmdbd_conf: Option<PathBuf>,
    /// The fields of sacct output that has no header, as they were given to sacct -o
    #[arg(long, value_name = "LIST")]
    columns: Option<String>,
    /// What separates the fields, if that cannot be told
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    delimiter: Option<String>,
    /// The zone of the local times in sacct output, such as Europe/Oslo [default: TZ, then the system's]
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    /// How times are spelled, if that cannot be told, such as '%d/%m/%Y %H:%M'
    #[arg(long, value_name = "FORMAT")]
    time_format: Option<String>,
    /// The cluster, for sacct output that does not name it, or for an inventory
    #[arg(short = 'M', long, value_name = "NAME")]
    pub cluster: Option<String>,
}

pub enum Source {
    File(PathBuf),
    Database(Box<Address>),
}

/// `-` is standard input.
pub fn open(path: &Path) -> io::Result<File> {
    if path == Path::new("-") { io::stdin().as_fd().try_clone_to_owned().map(File::from) } else { File::open(path) }
}

/// Shown only on a terminal, and gone when it is dropped.
pub fn progress(length: Option<u64>, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is ours");
    let bar = length
        .map_or_else(ProgressBar::no_length, ProgressBar::new)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(250));
    }
    bar
}

impl Sources {
    pub fn list(&self) -> Result<Vec<Source>> {
        let from_conf =
            self.slurmdbd_conf.iter().map(|path| Ok(Source::Database(Box::new(Address::from_slurmdbd_conf(path)?))));
        let named = self.sources.iter().map(|source| match source.to_str().filter(|text| text.contains("://")) {
            Some(url) => Ok(Source::Database(Box::new(Address::from_url(url)?))),
            None => Ok(Source::File(source.into())),
        });
        from_conf.chain(named).collect()
    }

    pub fn options(&self) -> Result<Options> {
        let columns = self.columns.as_deref().map(|names| sledger_report::sacct::format::parse(names, Dialect::V2605));
        let columns = columns.transpose().context("--columns")?.unwrap_or_default();
        let zone = |name: &String| {
            jiff::tz::TimeZone::get(name).or_else(|error| jiff::tz::TimeZone::posix(name).map_err(|_| error))
        };
        Ok(Options {
            zone: self.timezone.as_ref().map(zone).transpose().context("--timezone")?.unwrap_or_else(crate::site::zone),
            cluster: self.cluster.as_ref().map(Into::into).unwrap_or_default(),
            columns: columns.iter().map(|column| (column.field.name.to_owned(), column.width.bytes())).collect(),
            delimiter: self.delimiter.clone(),
            time_format: self.time_format.clone(),
        })
    }
}

impl Source {
    /// It has no password in it.
    pub fn name(&self) -> String {
        match self {
            Self::File(path) if path == Path::new("-") => "standard input".to_owned(),
            Self::File(path) => path.display().to_string(),
            Self::Database(address) => address.to_string(),
        }
    }

    pub fn read(&self, options: &Options) -> sledger_import::Result<History> {
        match self {
            Self::File(path) => {
                let file = open(path)?;
                let length = Some(file.metadata()?.len()).filter(|length| *length > 0);
                let bar = progress(
                    length,
                    if length.is_some() { "reading {wide_bar} {bytes}/{total_bytes}" } else { "reading {bytes}" },
                );
                sledger_import::read(bar.wrap_read(file), &self.name(), options)
            }
            Self::Database(address) => {
                let _bar = progress(None, "reading {elapsed}");
                live::read(address)
            }
        }
    }
}
