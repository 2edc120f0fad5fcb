use std::io::Read;

use proptest::collection::vec;
use proptest::prelude::*;
use sledger_import::{Error, Options};
use sledger_model::Item;

const REAL: &[u8] = include_bytes!("../../../testdata/26.05/dump.sql");

/// Gives a few bytes at a time, so that every token meets the end of a buffer.
struct Trickle<'a>(&'a [u8], usize);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let length = buffer.len().min(self.1);
        self.0.read(&mut buffer[..length])
    }
}

fn items(input: impl Read + Send) -> Result<Vec<Item>, Error> {
    let mut items = Vec::new();
    sledger_import::read(input, "test", &Options::default())?.each_item(|item| {
        items.push(item);
        Ok::<_, Error>(())
    })?;
    Ok(items)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    #[test]
    fn any_name_comes_through(name in "[a-z'\"\\\\`,();\n\r\0\x1aé测 */-]{0,20}", style in 0..4, piece in 1..9usize) {
        let escaped = name.replace('\\', "\\\\").replace('\n', "\\n").replace('\0', "\\0").replace('\x1a', "\\Z");
        let value = match style {
            0 => format!("'{}'", escaped.replace('\'', "\\'")),
            1 => format!("'{}'", escaped.replace('\'', "''")),
            2 => format!("_binary '{}'", escaped.replace('\'', "\\'")),
            _ => name.bytes().fold("0x".to_owned(), |hex, byte| format!("{hex}{byte:02X}")),
        };
        let text = format!("/*!40101 SET NAMES utf8 */;\nREPLACE INTO a_b_job_table (state, `job_name`, \"id_job\", job_db_inx) VALUES ( 3 ,{value},5,1);\n-- Dump completed");
        for piece in [piece, text.len()] {
            let Some(Item::Job(record)) = items(Trickle(text.as_bytes(), piece)).unwrap().pop() else { panic!("no job") };
            prop_assert_eq!((&*record.job.name, &*record.job.cluster, record.job.id.0), (&*name, "a_b", 5));
        }
    }

    #[test]
    fn a_cut_dump_is_refused(length in 0..REAL.len() - 40) {
        prop_assert!(items(&REAL[..length]).is_err());
    }

    #[test]
    fn no_damage_crashes_the_reader_or_makes_it_depend_on_its_buffer(damage in vec((0..REAL.len(), prop::sample::select(b"0199-,='()\\;x\xff".to_vec())), 1..6)) {
        let mut text = REAL.to_vec();
        damage.into_iter().for_each(|(at, byte)| text[at] = byte);
        let whole = items(&text[..]);
        let is_same = format!("{whole:?}") == format!("{:?}", items(Trickle(&text, 1)));
        prop_assert!(is_same);
        prop_assert!(!whole.is_ok_and(|items| items.is_empty()));
    }
}
