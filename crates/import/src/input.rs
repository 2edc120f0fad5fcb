//! Tells what kind of input this is from how it starts.

use std::io::{BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use sledger_model::Inventory;

use crate::listing::{self, Options};
use crate::{Contents, Error, History, Result, basil, dump};

type Input<'a> = Box<dyn Read + Send + 'a>;

const UNREADABLE: [(&[u8], &str); 5] = [
    (b"BZh", "it is compressed with bzip2: pipe it in through bzcat"),
    (b"\xfd7zXZ", "it is compressed with xz: pipe it in through xzcat"),
    (b"PK\x03\x04", "it is a zip archive or a workbook: unpack it, or save it as CSV"),
    (b"SQLite format 3", "it is an SQLite database, not Slurm's history"),
    (b"PGDMP", "it is a dump of PostgreSQL, which slurmdbd does not use"),
];

/// How some line near the top of a dump starts.
const OF_DUMPS: [&str; 6] = ["-- MariaDB dump", "-- MySQL dump", "/*!", "/*M!", "CREATE TABLE", "INSERT INTO"];

/// The first bytes, and the whole input again.
fn peek<'a>(mut input: Input<'a>, length: u64) -> Result<(Vec<u8>, Input<'a>)> {
    let mut head = Vec::new();
    input.by_ref().take(length).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(input))))
}

/// As UTF-8, and no longer compressed.
fn unwrapped<'a>(input: impl Read + Send + 'a) -> Result<Input<'a>> {
    let input: Input = match peek(Box::new(input), 4)? {
        (head, input) if head.starts_with(b"\x1f\x8b") => Box::new(MultiGzDecoder::new(input)),
        (head, input) if head == b"\x28\xb5\x2f\xfd" => Box::new(zstd::Decoder::new(input)?),
        (_, input) => input,
    };
    Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input)))
}

/// A BASIL reply, compressed or not.
pub fn read_inventory(input: impl Read + Send) -> Result<Inventory> {
    basil::read(BufReader::with_capacity(1 << 16, unwrapped(input)?))
}

/// A dump, sacct's output or a BASIL reply, compressed or not. `name` says where rejected rows came from.
pub fn read(input: impl Read + Send, name: &str, options: &Options) -> Result<History> {
    let (head, input) = peek(unwrapped(input)?, 4096)?;
    let mentions = |tag: &str| memchr::memmem::find(&head, tag.as_bytes()).is_some();
    let unsuitable = |cause: &str| Err(Error::Unsuitable(cause.to_owned()));
    let mut lines = head.split(|byte| *byte == b'\n');
    if let Some((_, cause)) = UNREADABLE.iter().find(|(magic, _)| head.starts_with(magic)) {
        unsuitable(cause)
    } else if head.trim_ascii().is_empty() && head.len() < 4096 {
        unsuitable("it is empty")
    } else if head.trim_ascii_start().starts_with(b"<") && mentions("<mysqldump") {
        unsuitable("it is XML: dump without --xml")
    } else if head.starts_with(b"<?xml") || mentions("<BasilResponse") {
        let mut inventory = read_inventory(input)?;
        inventory.cluster = options.cluster.known().map_or(inventory.cluster, Into::into);
        Ok(History(Contents::Inventory(Box::new(inventory))))
    } else if head.trim_ascii_start().starts_with(b"{") {
        listing::read_json(input, name, options)
    } else if lines.any(|line| OF_DUMPS.iter().any(|start| line.starts_with(start.as_bytes()))) {
        dump::read(input, name)
    } else if head.contains(&0) {
        unsuitable(
            "it is binary. If it is one of slurmdbd's archive files, load it with sacctmgr and dump the database",
        )
    } else {
        listing::read_text(BufReader::with_capacity(1 << 16, input), name, options)
    }
}
