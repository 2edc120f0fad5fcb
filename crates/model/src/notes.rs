use minicbor::data::Type;
use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};

use crate::Text;

/// Facts about a job or step that are kept and shown, but that nothing is computed from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(index_only)]
#[rustfmt::skip]
pub enum Note {
    #[n(0)] Layout,
    #[n(1)] MinimumFrequency,
    #[n(2)] MaximumFrequency,
    #[n(3)] Governor,
    /// Kilohertz.
    #[n(4)] AverageFrequency,
    /// Joules.
    #[n(5)] ConsumedEnergy,
    #[n(6)] Reason,
    #[n(7)] DerivedExitCode,
    #[n(8)] Restarts,
    #[n(9)] WckeyId,
    #[n(10)] Priority,
    #[n(11)] Flags,
    #[n(12)] OriginalSluid,
    #[n(13)] DatabaseIndex,
    #[n(14)] AssociationId,
    #[n(15)] QosId,
    #[n(16)] WorkDir,
    #[n(17)] SubmitLine,
    #[n(18)] StandardInput,
    #[n(19)] StandardOutput,
    #[n(20)] StandardError,
    #[n(21)] Wckey,
    #[n(22)] Exclusive,
    #[n(23)] Oversubscribe,
    #[n(24)] Comment,
    #[n(25)] AdminComment,
    #[n(26)] SystemComment,
    #[n(27)] Constraints,
    #[n(28)] Container,
    #[n(29)] Extra,
    #[n(30)] FailedNode,
    #[n(31)] Licenses,
    #[n(32)] McsLabel,
    #[n(33)] BlockId,
    #[n(34)] RequestedQos,
    #[n(35)] Reservation,
    #[n(36)] ReservationId,
    #[n(37)] RequestedReservation,
    #[n(38)] SegmentSize,
    #[n(39)] Group,
    /// The text itself, or the id of a stored script.
    #[n(40)] Script,
    /// The job inside which `sledger run` was started, and whose figures include this one's.
    #[n(41)] EnclosingJob,
    /// The bits of an `f64`, where `AverageFrequency` had a fraction.
    #[n(42)] ExactFrequency,
    /// The marker that stood for the time of a job that was never eligible, unless that was 0.
    #[n(43)] NeverEligible,
    /// Unstarted tasks, as the database spelled them.
    #[n(44)] TaskBitmap,
    /// Present if Slurm does not find the reservation's name, since it began in the same second as the job.
    #[n(45)] ReservationMissed,
    /// How many tasks of its array could run at once.
    #[n(46)] Throttle,
    /// Present if what was allocated lists energy, with no value.
    #[n(47)] AllocatedUnsetEnergy,
    #[n(48)] RequestedUnsetEnergy,
}

/// Stored as one bit each when they are 0.
const OFTEN_ZERO: [Note; 13] = [
    Note::Layout,
    Note::MinimumFrequency,
    Note::MaximumFrequency,
    Note::Governor,
    Note::AverageFrequency,
    Note::ConsumedEnergy,
    Note::Reason,
    Note::DerivedExitCode,
    Note::Restarts,
    Note::WckeyId,
    Note::Priority,
    Note::Flags,
    Note::OriginalSluid,
];

/// A number is the source's own figure or code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NoteValue {
    Number(u64),
    Text(Text),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Notes(Vec<(Note, NoteValue)>);

impl Notes {
    pub fn get(&self, note: Note) -> Option<&NoteValue> {
        self.0.iter().find(|(key, _)| *key == note).map(|(_, value)| value)
    }

    pub fn number(&self, note: Note) -> Option<u64> {
        match self.get(note)? {
            NoteValue::Number(number) => Some(*number),
            NoteValue::Text(_) => None,
        }
    }

    pub fn text(&self, note: Note) -> Option<&str> {
        match self.get(note)? {
            NoteValue::Text(text) => Some(text),
            NoteValue::Number(_) => None,
        }
    }

    pub fn set(&mut self, note: Note, value: NoteValue) {
        match self.0.binary_search_by_key(&note, |(key, _)| *key) {
            Ok(index) => self.0[index].1 = value,
            Err(index) => {
                self.0.reserve(16usize.saturating_sub(self.0.len()));
                self.0.insert(index, (note, value));
            }
        }
    }

    /// Empty text is not kept.
    pub fn set_text(&mut self, note: Note, text: impl Into<Text>) {
        let text = text.into();
        if !text.is_empty() {
            self.set(note, NoteValue::Text(text));
        }
    }

    pub fn fill_gaps(&mut self, other: &Self) {
        for (note, value) in &other.0 {
            if self.get(*note).is_none() {
                self.set(*note, value.clone());
            }
        }
    }

    pub fn remove(&mut self, note: Note) {
        self.0.retain(|(key, _)| *key != note);
    }
}

fn zero_bit((note, value): &(Note, NoteValue)) -> u16 {
    if (*note as usize) < OFTEN_ZERO.len() && *value == NoteValue::Number(0) { 1 << *note as u16 } else { 0 }
}

/// An array: the bits of the notes that are 0, then each other note and its value. With no others, just the bits.
impl<C> Encode<C> for Notes {
    fn encode<W: encode::Write>(&self, encoder: &mut Encoder<W>, _: &mut C) -> Result<(), encode::Error<W::Error>> {
        let zeros: u16 = self.0.iter().map(zero_bit).sum();
        if let others @ 1.. = self.0.len() as u64 - u64::from(zeros.count_ones()) {
            encoder.array(1 + 2 * others)?;
        }
        encoder.u16(zeros)?;
        for (note, value) in self.0.iter().filter(|entry| zero_bit(entry) == 0) {
            encoder.encode(note)?;
            match value {
                NoteValue::Number(number) => encoder.u64(*number)?,
                NoteValue::Text(text) => encoder.str(text)?,
            };
        }
        Ok(())
    }
}

impl<C> Decode<'_, C> for Notes {
    fn decode(decoder: &mut Decoder<'_>, _: &mut C) -> Result<Self, decode::Error> {
        let count = if decoder.datatype()? == Type::Array { decoder.array()?.unwrap_or(0) / 2 } else { 0 };
        let zeros = decoder.u16()?;
        let mut notes = Vec::with_capacity(count.min(64) as usize + zeros.count_ones() as usize);
        notes.extend(
            OFTEN_ZERO.iter().filter(|note| zeros >> **note as u16 & 1 == 1).map(|note| (*note, NoteValue::Number(0))),
        );
        for _ in 0..count {
            let note = decoder.decode()?;
            let value = match decoder.datatype()? {
                Type::String => NoteValue::Text(decoder.decode()?),
                _ => NoteValue::Number(decoder.u64()?),
            };
            notes.push((note, value));
        }
        if !notes.is_sorted_by_key(|(note, _)| *note) {
            notes.sort_unstable_by_key(|(note, _)| *note);
        }
        Ok(Self(notes))
    }
}
