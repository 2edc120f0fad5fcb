//! The digests of some hundreds of runs, column by column. A year's are read in the time that a week's records take.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashMap;
use minicbor::Decoder;
use sledger_model::{
    Basis, Bytes, Digest, Exit, Figure, Found, JobId, Joules, Mebibytes, Member, Micros, PartOf, Particulars, Pauses,
    Payer, Query, Seconds, State, Text, Timestamp, encode,
};

use crate::bits::{self, Column};
use crate::{Error, Result, key};

/// A digest with its job's key and its payer's id.
#[derive(Clone, Debug)]
pub struct Filed {
    pub key: i64,
    pub payer: i64,
    pub digest: Digest,
}

/// The columns, in the order in which they are stored. Most hold a difference from what is likely.
#[derive(Clone, Copy)]
#[rustfmt::skip]
enum Of {
    Filed, Slot, Payer, State, Flags, Bases, Eligible, Start, Until, Elapsed, TimeLimit, NodeCount, Cpus, Memory, Gpus,
    Billing, Cpu, CpuCapacity, PeakMemory, GpuBusy, Energy, Id, Parent, Member, Name, Nodes, GpuType, Exit, Tasks,
    FullestNode,
}

const COLUMNS: usize = Of::FullestNode as usize + 1;

#[derive(Clone, Copy)]
#[rustfmt::skip]
enum Flag { HasSubmit, HasEnd, RanOutOfMemory, IsSelfReported, LacksRawId, IsRare }

/// What too few runs have to be worth a column, by row.
type Rarities = BTreeMap<usize, (Pauses, Option<PartOf>)>;

/// The names, the host lists and the types of GPU.
type Texts = [Vec<Text>; 3];

const BASIS_BITS: usize = 3;

fn likely_elapsed(digest: &Digest) -> u64 {
    digest.running().map_or(0, |running| running.length().micros().0)
}

fn likely_capacity(digest: &Digest) -> u64 {
    digest.elapsed.unwrap_or_default().times(digest.cpus.unwrap_or(0)).0
}

fn is_rare(digest: &Digest) -> bool {
    digest.pauses != Pauses::None || matches!(digest.particulars.part_of, Some(PartOf::UnstartedTasks { .. }))
}

fn row<'a>(
    Filed { key, payer, digest }: &'a Filed,
    mut number: impl FnMut(usize, &'a Text) -> i64,
) -> [Option<i64>; COLUMNS] {
    let (it, named) = (digest, &digest.particulars);
    let flags = [it.has_submit, it.has_end, it.ran_out_of_memory, it.is_self_reported, named.lacks_raw_id, is_rare(it)];
    let bases = [it.cpu.map(|it| it.basis), it.peak_memory.map(|it| it.basis), it.energy.map(|it| it.basis)];
    let after = |time: Timestamp, earlier: Timestamp| time.0.wrapping_sub(earlier.0);
    let beyond = |value: Option<u64>, likely: u64| value.map(|value| value.wrapping_sub(likely) as i64);
    let plain = |value: Option<u64>| beyond(value, 0);
    [
        Some(it.filed.0),
        Some(key & key::LAST_SLOT),
        Some(*payer),
        it.state.map(|state| state as i64),
        Some(flags.into_iter().rfold(0, |bits, flag| bits << 1 | i64::from(flag))),
        Some(bases.into_iter().rfold(0, |bits, basis| bits << BASIS_BITS | basis.unwrap_or(Basis::Reported) as i64)),
        it.eligible.map(|time| after(time, it.filed)),
        it.start.map(|time| after(time, it.filed)),
        Some(after(it.until, it.start.unwrap_or(it.filed))),
        beyond(it.elapsed.map(|elapsed| elapsed.0), likely_elapsed(it)),
        plain(it.time_limit.map(|limit| limit.0)),
        it.node_count.map(i64::from),
        it.cpus.map(i64::from),
        plain(it.memory.map(|memory| memory.0)),
        plain(it.gpus),
        beyond(it.billing, it.cpus.unwrap_or(0).into()),
        plain(it.cpu.map(|cpu| cpu.value.0)),
        beyond(it.cpu_capacity.map(|capacity| capacity.0), likely_capacity(it)),
        plain(it.peak_memory.map(|peak| peak.value.0)),
        plain(it.gpu_busy.map(|busy| busy.0)),
        plain(it.energy.map(|energy| energy.value.0)),
        Some(named.id.0.into()),
        named.part_of.as_ref().map(|part| i64::from(named.id.0) - i64::from(part.parent().0)),
        named.part_of.as_ref().and_then(PartOf::member).map(key::member),
        Some(number(0, &named.name)),
        Some(number(1, &named.nodes)),
        Some(number(2, &named.gpu_type)),
        named.exit.map(|exit| match exit {
            Exit::Code(code) => code.into(),
            Exit::Signal(signal) => -1 - i64::from(signal),
        }),
        named.tasks.map(i64::from),
        plain(named.fullest_node.map(|memory| memory.0)),
    ]
}

pub fn pack(rows: &[Filed]) -> Vec<u8> {
    let (mut texts, mut numbers) = (Texts::default(), HashMap::default());
    let mut columns: [Vec<_>; COLUMNS] = std::array::from_fn(|_| Vec::with_capacity(rows.len()));
    for filed in rows {
        let values = row(filed, |kind, text| {
            *numbers.entry((kind, text)).or_insert_with(|| {
                texts[kind].push(text.clone());
                texts[kind].len() as i64 - 1
            })
        });
        columns.iter_mut().zip(values).for_each(|(column, value)| column.push(value));
    }
    let rare = rows.iter().map(|filed| &filed.digest).enumerate().filter(|(_, digest)| is_rare(digest));
    let rare: Rarities = rare.map(|(row, it)| (row, (it.pauses.clone(), it.particulars.part_of.clone()))).collect();
    let mut bytes = encode(&(rows.len() as u16, rare));
    columns.iter().for_each(|column| bits::write(&mut bytes, column));
    bytes.extend(encode(&texts));
    bytes.extend([0; bits::PADDING]);
    bytes
}

/// By id. None for those whose jobs are not wanted.
pub type Payers = Vec<Option<Arc<Payer>>>;

pub struct Block<'a> {
    rows: usize,
    rare: Rarities,
    columns: [Column<'a>; COLUMNS],
    names: Vec<Text>,
    gpu_types: Vec<Text>,
    /// They are many, and so unpacked only if they are wanted.
    packed_nodes: Decoder<'a>,
    nodes: OnceCell<Option<Vec<Text>>>,
}

impl<'a> Block<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        let (mut decoder, mut columns) = (Decoder::new(bytes), [Column::default(); COLUMNS]);
        let (rows, rare): (u16, _) = decoder.decode()?;
        for column in &mut columns {
            *column = Column::read(&mut decoder, rows.into())?;
        }
        decoder.array()?;
        let (names, packed_nodes) = (decoder.decode()?, decoder.clone());
        decoder.skip()?;
        Ok(Self {
            rows: rows.into(),
            rare,
            columns,
            names,
            gpu_types: decoder.decode()?,
            packed_nodes,
            nodes: OnceCell::new(),
        })
    }

    #[inline(always)]
    fn get(&self, column: Of, row: usize) -> Option<i64> {
        self.columns[column as usize].get(row)
    }

    /// Of a column in which nothing is absent.
    #[inline(always)]
    fn number(&self, column: Of, row: usize) -> i64 {
        self.get(column, row).unwrap_or_default()
    }

    fn texts(&self, column: Of) -> &[Text] {
        match column {
            Of::Name => &self.names,
            Of::GpuType => &self.gpu_types,
            _ => self.nodes.get_or_init(|| self.packed_nodes.clone().decode().ok()).as_deref().unwrap_or_default(),
        }
    }

    #[inline(always)]
    fn text(&self, column: Of, row: usize) -> Text {
        self.texts(column).get(self.number(column, row) as usize).cloned().unwrap_or_default()
    }

    /// Call it last.
    fn check_texts(&self) -> Result<()> {
        let are_damaged = self.nodes.get().is_some_and(Option::is_none);
        if are_damaged {
            Err(minicbor::decode::Error::message("a block's host lists are not text").into())
        } else {
            Ok(())
        }
    }

    pub fn keys(&self) -> RangeInclusive<i64> {
        self.key(0)..=self.key(self.rows.saturating_sub(1))
    }

    fn key(&self, row: usize) -> i64 {
        key::of_second(Timestamp(self.number(Of::Filed, row))).start() | self.number(Of::Slot, row)
    }

    /// As much as a search goes by.
    #[inline(always)]
    fn unpack_outcome(&self, row: usize, it: &mut Digest) {
        let after = |earlier: Timestamp, seconds: i64| Timestamp(earlier.0.wrapping_add(seconds));
        let flags = self.number(Of::Flags, row);
        let has = |flag: Flag| flags >> flag as u8 & 1 == 1;
        (it.has_submit, it.has_end) = (has(Flag::HasSubmit), has(Flag::HasEnd));
        (it.ran_out_of_memory, it.is_self_reported) = (has(Flag::RanOutOfMemory), has(Flag::IsSelfReported));
        it.state = self.get(Of::State, row).and_then(|state| State::ALL.get(state as usize).copied());
        it.filed = Timestamp(self.number(Of::Filed, row));
        it.eligible = self.get(Of::Eligible, row).map(|seconds| after(it.filed, seconds));
        it.start = self.get(Of::Start, row).map(|seconds| after(it.filed, seconds));
        it.until = after(it.start.unwrap_or(it.filed), self.number(Of::Until, row));
        if has(Flag::IsRare) || it.pauses != Pauses::None {
            it.pauses = self.rare.get(&row).map(|(pauses, _)| pauses.clone()).unwrap_or_default();
        }
    }

    #[inline(always)]
    fn unpack_figures(&self, row: usize, it: &mut Digest) {
        let beyond = |column, likely: u64| self.get(column, row).map(|value| (value as u64).wrapping_add(likely));
        let (plain, bases) = (|column| beyond(column, 0), self.number(Of::Bases, row) as usize);
        let figure = |column, place: usize| {
            let basis = *Basis::ALL.get((bases >> (place * BASIS_BITS)) % (1 << BASIS_BITS))?;
            Some(Figure { value: plain(column)?, basis })
        };
        it.elapsed = beyond(Of::Elapsed, likely_elapsed(it)).map(Micros);
        it.time_limit = plain(Of::TimeLimit).map(Seconds);
        it.node_count = plain(Of::NodeCount).map(|count| count as u32);
        it.cpus = plain(Of::Cpus).map(|count| count as u32);
        it.memory = plain(Of::Memory).map(Mebibytes);
        it.gpus = plain(Of::Gpus);
        it.billing = beyond(Of::Billing, it.cpus.unwrap_or(0).into());
        it.cpu = figure(Of::Cpu, 0).map(|cpu| cpu.map(Micros));
        it.cpu_capacity = beyond(Of::CpuCapacity, likely_capacity(it)).map(Micros);
        it.peak_memory = figure(Of::PeakMemory, 1).map(|peak| peak.map(Bytes));
        it.gpu_busy = plain(Of::GpuBusy).map(Micros);
        it.energy = figure(Of::Energy, 2).map(|energy| energy.map(Joules));
        (it.particulars.name, it.particulars.gpu_type) = (self.text(Of::Name, row), self.text(Of::GpuType, row));
    }

    fn particulars(&self, row: usize) -> Particulars {
        let text = |column| self.text(column, row);
        let id = self.number(Of::Id, row);
        let part_of = |before: i64| {
            let parent = JobId(id.wrapping_sub(before) as u32);
            match self.get(Of::Member, row).map(key::member_from) {
                Some(Member::ArrayTask(task)) => Some(PartOf::Array { array: parent, task }),
                Some(Member::Component(offset)) => Some(PartOf::Heterogeneous { leader: parent, offset }),
                None => self.rare.get(&row)?.1.clone(),
            }
        };
        let exit = |code: i64| if code < 0 { Exit::Signal(!code as u8) } else { Exit::Code(code as u8) };
        Particulars {
            id: JobId(id as u32),
            lacks_raw_id: self.number(Of::Flags, row) >> Flag::LacksRawId as u8 & 1 == 1,
            part_of: self.get(Of::Parent, row).and_then(part_of),
            name: text(Of::Name),
            nodes: text(Of::Nodes),
            gpu_type: text(Of::GpuType),
            exit: self.get(Of::Exit, row).map(exit),
            tasks: self.get(Of::Tasks, row).map(|tasks| tasks as u32),
            fullest_node: self.get(Of::FullestNode, row).map(|memory| Mebibytes(memory as u64)),
        }
    }

    /// For packing anew. Their payers are known only by id.
    pub fn all(&self) -> Result<Vec<Filed>> {
        let blank = Digest::default();
        let filed = |row| {
            let mut digest = Digest { particulars: self.particulars(row), ..blank.clone() };
            self.unpack_outcome(row, &mut digest);
            self.unpack_figures(row, &mut digest);
            Filed { key: self.key(row), payer: self.number(Of::Payer, row), digest }
        };
        let all = (0..self.rows).map(filed).collect();
        self.check_texts().map(|()| all)
    }

    /// Calls `each` with the key and the digest of those that match.
    pub fn search<E: From<Error>>(
        &self,
        query: &Query,
        payers: &mut Payers,
        is_backwards: bool,
        mut each: impl FnMut(i64, Found) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let judge = |column, is_wanted: &dyn Fn(&str) -> bool| {
            (column, self.texts(column).iter().map(|text| is_wanted(text)).collect::<Vec<_>>())
        };
        let by_name = (!query.names.is_empty()).then(|| judge(Of::Name, &|name| query.wants_name(name)));
        let by_nodes = query.hosts.is_some().then(|| judge(Of::Nodes, &|nodes| query.is_on_hosts(nodes)));
        let by_texts: Vec<_> = by_name.into_iter().chain(by_nodes).collect();
        let mut digest = Digest::default();
        for row in (0..self.rows).map(|row| if is_backwards { self.rows - 1 - row } else { row }) {
            let Some(Some(payer)) = payers.get_mut(self.number(Of::Payer, row) as usize) else { continue };
            if !by_texts.iter().all(|(column, wanted)| wanted.get(self.number(*column, row) as usize) == Some(&true)) {
                continue;
            }
            self.unpack_outcome(row, &mut digest);
            if !query.meets(digest.life()) || !query.wants_outcome(digest.state, digest.is_self_reported) {
                continue;
            }
            self.unpack_figures(row, &mut digest);
            // Lending it costs less than counting one more reference.
            std::mem::swap(&mut digest.payer, payer);
            let outcome =
                each(self.key(row), Found { digest: &mut digest, unpack: &|named| *named = self.particulars(row) });
            std::mem::swap(&mut digest.payer, payer);
            outcome?;
        }
        Ok(self.check_texts()?)
    }
}
