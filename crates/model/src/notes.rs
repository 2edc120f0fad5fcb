use minicbor::data::Type;
use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};

use crate::Text;

/// Facts about a job or step that are kept and shown, but that nothing is computed from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(index_only)]
#[rustfmt::skip]
pub enum Note {
    #[n(0)] WorkDir,
    #[n(1)] SubmitLine,
    #[n(2)] StandardInput,
    #[n(3)] StandardOutput,
    #[n(4)] StandardError,
    #[n(5)] DatabaseIndex,
    #[n(6)] AssociationId,
    #[n(7)] QosId,
    #[n(8)] Priority,
    #[n(9)] Flags,
    #[n(10)] Reason,
    #[n(11)] DerivedExitCode,
    #[n(12)] Restarts,
    #[n(13)] Wckey,
    #[n(14)] WckeyId,
    #[n(15)] Layout,
    #[n(16)] AverageFrequency,
    #[n(17)] MinimumFrequency,
    #[n(18)] MaximumFrequency,
    #[n(19)] Governor,
    #[n(20)] OriginalSluid,
    #[n(21)] Exclusive,
    #[n(22)] Oversubscribe,
    #[n(23)] Comment,
    #[n(24)] AdminComment,
    #[n(25)] SystemComment,
    #[n(26)] Constraints,
    #[n(27)] Container,
    #[n(28)] Extra,
    #[n(29)] FailedNode,
    #[n(30)] Licenses,
    #[n(31)] McsLabel,
    #[n(32)] BlockId,
    #[n(33)] RequestedQos,
    #[n(34)] Reservation,
    #[n(35)] ReservationId,
    #[n(36)] RequestedReservation,
    #[n(37)] SegmentSize,
    #[n(38)] Group,
    /// The text itself, or the id of a stored script.
    #[n(39)] Script,
    /// The job inside which `sledger run` was started, and whose figures include this one's.
    #[n(40)] EnclosingJob,
    /// Joules.
    #[n(41)] ConsumedEnergy,
    #[n(42)] RequestedGres,
    #[n(43)] AllocatedGres,
}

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
            Err(index) => self.0.insert(index, (note, value)),
        }
    }

    /// Empty text is not kept.
    pub fn set_text(&mut self, note: Note, text: impl Into<Text>) {
        let text = text.into();
        if !text.is_empty() {
            self.set(note, NoteValue::Text(text));
        }
    }

    pub fn remove(&mut self, note: Note) {
        self.0.retain(|(key, _)| *key != note);
    }
}

impl<C> Encode<C> for Notes {
    fn encode<W: encode::Write>(&self, encoder: &mut Encoder<W>, _: &mut C) -> Result<(), encode::Error<W::Error>> {
        encoder.map(self.0.len() as u64)?;
        for (note, value) in &self.0 {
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
        let count = decoder.map()?.unwrap_or(0);
        let mut notes = Vec::with_capacity(count.min(64) as usize);
        for _ in 0..count {
            let note = decoder.decode()?;
            let value = match decoder.datatype()? {
                Type::String => NoteValue::Text(decoder.decode()?),
                _ => NoteValue::Number(decoder.u64()?),
            };
            notes.push((note, value));
        }
        Ok(Self(notes))
    }
}
