//! Digests on their way from a server.

use std::sync::Arc;

use foldhash::HashMap;
use minicbor::Decoder;
use sledger_model::{Found, Payer, Query, Timestamp, encode};

use crate::Error;
use crate::block::{self, Block, Filed, Payers};

const ROWS_A_PARCEL: usize = 2048;

/// Packs digests for sending. Each parcel brings the payers that are new, numbered so as to tell nothing of others.
#[derive(Default)]
pub struct Sender {
    numbers: HashMap<Arc<Payer>, i64>,
    last: Option<(Arc<Payer>, i64)>,
    new: Vec<Payer>,
    rows: Vec<Filed>,
}

impl Sender {
    /// Returns whether a parcel is full.
    pub fn push(&mut self, found: Found) -> bool {
        let digest = found.whole().clone();
        let again = self.last.as_ref().filter(|(last, _)| Arc::ptr_eq(last, &digest.payer)).map(|(_, number)| *number);
        let payer = again.or_else(|| self.numbers.get(&digest.payer).copied()).unwrap_or_else(|| {
            self.new.push(Payer::clone(&digest.payer));
            let number = self.numbers.len() as i64;
            *self.numbers.entry(Arc::clone(&digest.payer)).or_insert(number)
        });
        self.last = Some((Arc::clone(&digest.payer), payer));
        self.rows.push(Filed { key: 0, payer, digest });
        self.rows.len() == ROWS_A_PARCEL
    }

    pub fn write(&mut self, out: &mut Vec<u8>) {
        out.extend(encode(&std::mem::take(&mut self.new)));
        out.extend(block::pack(&self.rows));
        self.rows.clear();
    }
}

/// Unpacks what one [`Sender`] wrote.
#[derive(Default)]
pub struct Receiver(Payers);

impl Receiver {
    pub fn read<E: From<Error>>(
        &mut self,
        parcel: &[u8],
        mut each: impl FnMut(Found) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let mut decoder = Decoder::new(parcel);
        self.0.extend(
            decoder.decode::<Vec<Payer>>().map_err(Error::from)?.into_iter().map(|payer| Some(Arc::new(payer))),
        );
        let window = sledger_model::Window { start: Timestamp(i64::MIN), end: Timestamp(i64::MAX) };
        let all = Query { window, ..Query::default() };
        Block::read(&parcel[decoder.position()..])?.search(&all, &mut self.0, false, |_, found| each(found))
    }
}
