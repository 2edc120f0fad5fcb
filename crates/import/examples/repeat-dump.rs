//! Writes a dump of `slurm-lab fill 1000000` as a history up to ten times as long: `repeat-dump FILE TIMES`.
//!
//! Each repeat of the job and step tables gets a digit before its keys and ids, and times 10^8 seconds later. This
//! relies on the made-up history's ids having seven digits, and on mariadb-dump writing one row a line.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, SeekFrom, Write};

fn write_shifted(row: &[u8], repeat: u8, has_ids: bool, out: &mut impl Write) -> io::Result<()> {
    out.write_all(&[b'(', b'0' + repeat])?;
    // A step's statistics come last, and have no times.
    let numbers = if has_ids { row.len() } else { memchr::memchr(b'=', row).unwrap_or(row.len()) };
    let mut written = 1;
    for (comma, next) in
        memchr::memchr_iter(b',', &row[..numbers]).zip(memchr::memchr_iter(b',', &row[..numbers]).skip(1))
    {
        let (prefix, replaced) = match &row[comma + 1..next] {
            [b'1', b'7', rest @ ..] if rest.len() == 8 => ((17 + repeat).to_string(), 2),
            [b'1', rest @ ..] if rest.len() == 6 && has_ids => (repeat.to_string(), 0),
            _ => continue,
        };
        out.write_all(&row[written..=comma])?;
        out.write_all(prefix.as_bytes())?;
        written = comma + 1 + replaced;
    }
    out.write_all(&row[written..])
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, file, times] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("give a dump and a number".into());
    };
    let times: u8 = times.parse().ok().filter(|times| (1..=10).contains(times)).ok_or("give a number from 1 to 10")?;
    let mut input = BufReader::with_capacity(1 << 20, File::open(file)?);
    let mut out = BufWriter::with_capacity(1 << 20, io::stdout().lock());
    let (mut line, mut table, mut repeat) = (Vec::new(), None, 0);
    while input.read_until(b'\n', &mut line)? > 0 {
        match table {
            Some((_, has_ids)) if repeat > 0 && line.starts_with(b"(") => {
                // The lab's few real jobs have keys too long to shift. They repeat as they are.
                if line.get(8) == Some(&b',') {
                    write_shifted(&line, repeat, has_ids, &mut out)?
                } else {
                    out.write_all(&line)?
                }
            }
            Some((start, _)) if line.starts_with(b"UNLOCK TABLES") && repeat + 1 < times => {
                input.seek(SeekFrom::Start(start))?;
                repeat += 1;
            }
            _ => {
                out.write_all(&line)?;
                if line.starts_with(b"LOCK TABLES") {
                    let has_ids = line.starts_with(b"LOCK TABLES `lab_job_table`");
                    table = (has_ids || line.starts_with(b"LOCK TABLES `lab_step_table`"))
                        .then_some((input.stream_position()?, has_ids));
                    repeat = 0;
                }
            }
        }
        line.clear();
    }
    Ok(out.flush()?)
}
