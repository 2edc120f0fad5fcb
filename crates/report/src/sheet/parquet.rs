//! Parquet. One thread gathers a group of rows while another encodes the group before.

use std::io::Write;
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;

use anyhow::{Context, Result};
use parquet::basic::{Compression, ConvertedType, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::data_type::{ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::Type;

use super::{Column, Sheet, Unit, Value};

const ROWS_A_GROUP: usize = 1 << 16;

/// One column of one group. Only one kind of value is used.
#[derive(Default)]
struct Chunk {
    /// 1 for each row that has a value.
    levels: Vec<i16>,
    wholes: Vec<i64>,
    reals: Vec<f64>,
    text: Vec<u8>,
    text_ends: Vec<usize>,
}

impl Chunk {
    fn write(self, mut out: SerializedColumnWriter, kind: Physical) -> parquet::errors::Result<()> {
        let levels = Some(&self.levels[..]);
        match kind {
            Physical::INT64 => out.typed::<Int64Type>().write_batch(&self.wholes, levels, None)?,
            Physical::DOUBLE => out.typed::<DoubleType>().write_batch(&self.reals, levels, None)?,
            _ => {
                let (all, starts) = (ByteArray::from(self.text), [&0].into_iter().chain(&self.text_ends));
                let texts: Vec<_> =
                    starts.zip(&self.text_ends).map(|(start, end)| all.slice(*start, end - start)).collect();
                out.typed::<ByteArrayType>().write_batch(&texts, levels, None)?
            }
        };
        out.close()
    }
}

fn field<T>(column: &Column<T>) -> parquet::errors::Result<Arc<Type>> {
    let of = |kind| Type::primitive_type_builder(column.key, kind).with_repetition(Repetition::OPTIONAL);
    let field = match column.unit {
        Unit::Text => of(Physical::BYTE_ARRAY)
            .with_converted_type(ConvertedType::UTF8)
            .with_logical_type(Some(LogicalType::String)),
        Unit::Moment => of(Physical::INT64).with_logical_type(Some(LogicalType::timestamp(true, TimeUnit::MILLIS))),
        _ => of(if column.is_real { Physical::DOUBLE } else { Physical::INT64 }),
    };
    field.build().map(Arc::new)
}

/// A full disk or a closed pipe must stay recognisable.
fn plain_error(error: ParquetError) -> anyhow::Error {
    match error {
        ParquetError::External(cause) => {
            cause.downcast::<std::io::Error>().map_or_else(anyhow::Error::from_boxed, |cause| (*cause).into())
        }
        error => error.into(),
    }
}

pub struct Parquet<'a, T> {
    columns: &'a [Column<T>],
    group: Vec<Chunk>,
    /// None asks for the footer, so that a file which was cut short has none.
    full: SyncSender<Option<Vec<Chunk>>>,
    encoder: Option<JoinHandle<parquet::errors::Result<()>>>,
}

impl<'a, T> Parquet<'a, T> {
    pub fn new(columns: &'a [Column<T>], out: Box<dyn Write + Send>) -> Result<Self> {
        let fields = columns.iter().map(field).collect::<Result<Vec<_>, _>>()?;
        let kinds: Vec<_> = fields.iter().map(|field| field.get_physical_type()).collect();
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(Default::default()))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            // A column with more values than fit is soon written plainly, which is quicker.
            .set_dictionary_page_size_limit(32 << 10);
        let schema = Type::group_type_builder("sledger").with_fields(fields).build()?;
        let mut file = SerializedFileWriter::new(out, schema.into(), properties.build().into()).map_err(plain_error)?;
        let (full, groups) = sync_channel::<Option<Vec<Chunk>>>(1);
        let encode = move || {
            for chunks in groups {
                let Some(chunks) = chunks else { return Ok(file.into_inner()?.flush()?) };
                let mut group = file.next_row_group()?;
                for (chunk, kind) in chunks.into_iter().zip(&kinds) {
                    group.next_column()?.map(|out| chunk.write(out, *kind)).transpose()?;
                }
                group.close()?;
            }
            Ok(())
        };
        let encoder = std::thread::Builder::new().spawn(encode).context("cannot start a thread")?;
        Ok(Self { columns, group: columns.iter().map(|_| Chunk::default()).collect(), full, encoder: Some(encoder) })
    }

    fn wait(&mut self) -> Result<()> {
        self.encoder
            .take()
            .map_or(Ok(()), |encoder| encoder.join().expect("a panic ends the program").map_err(plain_error))
    }

    fn pass_on(&mut self) -> Result<()> {
        let group = self.group.iter_mut().map(std::mem::take).collect();
        self.full.send(Some(group)).or_else(|_| self.wait())
    }
}

impl<T> Sheet<T> for Parquet<'_, T> {
    fn push(&mut self, row: &T) -> Result<()> {
        for (column, chunk) in self.columns.iter().zip(&mut self.group) {
            let value = column.value(row);
            chunk.levels.push(value.is_some().into());
            match value {
                None => {}
                Some(Value::Whole(whole)) => {
                    chunk.wholes.push(if column.unit == Unit::Moment { whole * 1000 } else { whole })
                }
                Some(Value::Real(real)) => chunk.reals.push(real),
                Some(Value::Text(text)) => {
                    chunk.text.extend_from_slice(text.as_bytes());
                    chunk.text_ends.push(chunk.text.len());
                }
            }
        }
        if self.group[0].levels.len() == ROWS_A_GROUP { self.pass_on() } else { Ok(()) }
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        if !self.group[0].levels.is_empty() {
            self.pass_on()?;
        }
        // If it has stopped, waiting tells why.
        let _ = self.full.send(None);
        self.wait()
    }
}
