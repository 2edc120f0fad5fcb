//! `sacct --batch-script`

use std::collections::HashMap;
use std::io::{self, Write};

use sledger_model::{Fact, Note, NoteValue, Record, SiteRecord, Text};

use crate::printable;
use crate::table::Table;

/// Jobs with the same script share it. By cluster and id.
pub struct Scripts(HashMap<(Text, u64), Text>);

impl FromIterator<SiteRecord> for Scripts {
    fn from_iter<I: IntoIterator<Item = SiteRecord>>(site: I) -> Self {
        let keyed = |record: SiteRecord| match record.fact {
            Fact::Script { id, text } => Some(((record.cluster, id), text)),
            _ => None,
        };
        Self(site.into_iter().filter_map(keyed).collect())
    }
}

impl Scripts {
    pub(super) fn of<'a>(&'a self, record: &'a Record) -> Option<&'a str> {
        match record.notes.get(Note::Script)? {
            NoteValue::Number(id) => self.0.get(&(record.job.cluster.clone(), *id)).map(|text| &**text),
            NoteValue::Text(text) => Some(text),
        }
    }

    pub fn write(&self, record: &Record, table: &Table, out: &mut impl Write) -> io::Result<()> {
        if table.has_header {
            writeln!(out, "Batch Script for {}\n{}", crate::job::id(&record.job), "-".repeat(80))?;
        }
        self.of(record).unwrap_or("NONE\n").split_inclusive(['\n', '\t']).try_for_each(|piece| {
            let (words, space) = piece.split_at(piece.trim_end_matches(['\n', '\t']).len());
            write!(out, "{}{space}", if table.to_terminal { printable(words) } else { words.into() })
        })
    }
}
