//! How a step's use of each resource was spread over its tasks.

use minicbor::data::Type;
use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};

use crate::Text;

/// Something whose use is counted. The comments give the unit of its statistics.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Resource {
    /// Milliseconds.
    Cpu,
    /// Bytes.
    Memory,
    /// Joules in, watts out.
    Energy,
    /// Bytes read in, bytes written out.
    Disk,
    /// Bytes.
    VirtualMemory,
    /// Major faults.
    Pages,
    /// A site's own, such as `gres/gpumem`.
    Other(Text),
}

/// The position is the stored code.
const BUILT_IN: [Resource; 6] =
    [Resource::Cpu, Resource::Memory, Resource::Energy, Resource::Disk, Resource::VirtualMemory, Resource::Pages];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    In,
    Out,
}

/// Nodes are counted from 0 within the step's host list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statistic {
    Average,
    Max,
    Min,
    Total,
    MaxTask,
    MinTask,
    MaxNode,
    MinNode,
}

const STATISTICS: usize = 8;

impl Statistic {
    /// The others say where.
    pub const FIGURES: [Self; 4] = [Self::Average, Self::Max, Self::Min, Self::Total];
    pub const ALL: [Self; STATISTICS] =
        [Self::Average, Self::Max, Self::Min, Self::Total, Self::MaxTask, Self::MinTask, Self::MaxNode, Self::MinNode];
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spread {
    pub resource: Resource,
    pub direction: Direction,
    /// One bit a statistic. `Option`s would double the size of the commonest value in a ledger.
    present: u8,
    values: [u64; STATISTICS],
}

impl Spread {
    pub fn get(&self, statistic: Statistic) -> Option<u64> {
        (self.present & (1 << statistic as u8) != 0).then(|| self.values[statistic as usize])
    }

    pub fn set(&mut self, statistic: Statistic, value: Option<u64>) {
        let bit = 1 << statistic as u8;
        self.present = if value.is_some() { self.present | bit } else { self.present & !bit };
        self.values[statistic as usize] = value.unwrap_or_default();
    }

    /// Drops a figure, and where it was.
    pub fn forget(&mut self, statistic: Statistic) {
        let places: &[_] = match statistic {
            Statistic::Max => &[Statistic::MaxTask, Statistic::MaxNode],
            Statistic::Min => &[Statistic::MinTask, Statistic::MinNode],
            _ => &[],
        };
        places.iter().chain([&statistic]).for_each(|each| self.set(*each, None));
    }

    /// From one value a task, all on one node.
    pub fn set_from_tasks(&mut self, tasks: &[u64]) {
        let ranked = || (0..).zip(tasks.iter().copied());
        let max = ranked().min_by_key(|(_, value)| std::cmp::Reverse(*value));
        let min = ranked().min_by_key(|(_, value)| *value);
        let (Some((max_task, max)), Some((min_task, min))) = (max, min) else { return };
        let total = tasks.iter().copied().fold(0, u64::saturating_add);
        self.present = u8::MAX;
        self.values = [total / tasks.len() as u64, max, min, total, max_task, min_task, 0, 0];
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Statistics(pub Vec<Spread>);

impl Statistics {
    pub fn get(&self, resource: &Resource, direction: Direction, statistic: Statistic) -> Option<u64> {
        self.0.iter().find(|spread| spread.direction == direction && spread.resource == *resource)?.get(statistic)
    }

    /// The upgrade to 18.08 left maxima, and no totals; every step recorded since has both or neither.
    pub fn look_converted(&self) -> bool {
        let has = |statistic| self.0.iter().any(|spread| spread.get(statistic).is_some());
        has(Statistic::Max) && !has(Statistic::Total)
    }

    pub fn fill_gaps(&mut self, other: &Self) {
        for theirs in &other.0 {
            let ours = self.entry(theirs.resource.clone(), theirs.direction);
            Statistic::ALL
                .into_iter()
                .for_each(|statistic| ours.set(statistic, ours.get(statistic).or(theirs.get(statistic))));
        }
    }

    /// The index of a resource's spread, which is added if there is none.
    pub fn place(&mut self, resource: Resource, direction: Direction) -> usize {
        let found = self.0.iter().position(|spread| spread.direction == direction && spread.resource == resource);
        found.unwrap_or_else(|| {
            self.0.push(Spread { resource, direction, present: 0, values: [0; STATISTICS] });
            self.0.len() - 1
        })
    }

    pub fn entry(&mut self, resource: Resource, direction: Direction) -> &mut Spread {
        let place = self.place(resource, direction);
        &mut self.0[place]
    }
}

// Stored form, most of a ledger's bulk. Each spread is a header and then its explicit values, and a named resource's
// comes after its name. From the lowest bit, the header has: the direction; three bits for the resource; a bit for
// each statistic that is absent; a bit for each that is explicit. The others repeat the value before them, which for
// the first figure and the first place is 0. A one-task step thus needs one number a resource.
const NAMED: u32 = 7;
const ABSENT_SHIFT: usize = 12;
const EXPLICIT_SHIFT: usize = 4;

fn implied(values: &[u64; STATISTICS], index: usize) -> u64 {
    if index.is_multiple_of(4) { 0 } else { values[index - 1] }
}

impl Spread {
    fn header(&self) -> u32 {
        let resource = BUILT_IN.iter().position(|known| *known == self.resource).map_or(NAMED, |code| code as u32);
        let explicit = (0..STATISTICS)
            .filter(|&index| self.present & (1 << index) != 0 && self.values[index] != implied(&self.values, index))
            .fold(0, |bits, index| bits | 1 << index);
        self.direction as u32 | resource << 1 | explicit << EXPLICIT_SHIFT | u32::from(!self.present) << ABSENT_SHIFT
    }
}

impl<C> Encode<C> for Statistics {
    fn encode<W: encode::Write>(&self, encoder: &mut Encoder<W>, _: &mut C) -> Result<(), encode::Error<W::Error>> {
        encoder.begin_array()?;
        for spread in &self.0 {
            if let Resource::Other(name) = &spread.resource {
                encoder.str(name)?;
            }
            let header = spread.header();
            encoder.u32(header)?;
            for index in (0..STATISTICS).filter(|index| header >> (EXPLICIT_SHIFT + index) & 1 != 0) {
                encoder.u64(spread.values[index])?;
            }
        }
        encoder.end()?.ok()
    }
}

impl<C> Decode<'_, C> for Statistics {
    fn decode(decoder: &mut Decoder<'_>, _: &mut C) -> Result<Self, decode::Error> {
        decoder.array()?;
        let mut spreads = Vec::with_capacity(8);
        loop {
            let named = match decoder.datatype()? {
                Type::Break => break,
                Type::String => Some(Resource::Other(decoder.decode()?)),
                _ => None,
            };
            let header = decoder.u32()?;
            let resource = named
                .or_else(|| BUILT_IN.get((header >> 1 & NAMED) as usize).cloned())
                .ok_or_else(|| decode::Error::message("unknown resource"))?;
            let present = !(header >> ABSENT_SHIFT) as u8;
            let mut values = [0; STATISTICS];
            for index in (0..STATISTICS).filter(|index| present & (1 << index) != 0) {
                let explicit = header >> (EXPLICIT_SHIFT + index) & 1 != 0;
                values[index] = if explicit { decoder.u64()? } else { implied(&values, index) };
            }
            let direction = if header & 1 == 0 { Direction::In } else { Direction::Out };
            spreads.push(Spread { resource, direction, present, values });
        }
        decoder.set_position(decoder.position() + 1);
        Ok(Self(spreads))
    }
}
