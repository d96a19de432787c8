//! Building a Parquet row group. Its rows are usually encoded as they come. In a wide table, an
//! encoder for each column would take more memory than the rows, so the rows are held and then
//! encoded a few columns at a time.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{FieldRef, Schema as ArrowSchema};
use growler_format::Result;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::types::{SchemaDescriptor, Type as ParquetType};
use rayon::prelude::*;

use super::checksums::with_checksums;
use super::columns::{ColumnWriters, EncodedChunk, Encoders};
use crate::batch::array_bytes;
use crate::io::failure::WithKind;

/// The lowest memory budget for the encoders of a row group. A smaller budget is raised to this.
const FEWEST_ENCODER_BYTES: usize = 16 << 20;
/// The fewest bytes of rows, per column, that a wide table's row group holds before it is ended.
/// Ending it sooner would save no memory, since each row group adds kilobytes per column to the
/// footer, which stays in memory.
const FEWEST_HELD_BYTES_PER_COLUMN: usize = 6 << 10;
/// The number of top-level columns of a wide table that one thread encodes at a time.
const BAND_COLUMNS: usize = 8;
/// The number of bands that are encoded before their bytes join the file.
const BANDS_AT_ONCE: usize = 64;

/// Starts row groups for files that all have the same schema.
pub(super) struct RowGroupWriters {
    pub(super) properties: Arc<WriterProperties>,
    /// The bands: ranges of top-level columns that are encoded together, each with its writers.
    /// Only a wide table has more than one band.
    bands: Vec<(Range<usize>, Arc<ColumnWriters>)>,
}

/// A row group that is being built.
pub(super) enum RowGroup {
    Encoding(Encoders),
    Held(Vec<Band>),
}

impl RowGroupWriters {
    /// A table counts as wide if its encoders would take more than `encoder_bytes`.
    pub(super) fn new(
        schema: &Arc<SchemaDescriptor>,
        arrow: &ArrowSchema,
        properties: Arc<WriterProperties>,
        encoder_bytes: usize,
    ) -> Result<Self> {
        let columns = arrow.fields().len();
        let whole = ColumnWriters::new(schema, arrow, properties.clone())?;
        if whole.encoder_bytes() <= encoder_bytes.max(FEWEST_ENCODER_BYTES) {
            return Ok(Self { properties, bands: vec![(0..columns, whole.into())] });
        }
        let band = |start: usize| {
            let band = start..columns.min(start + BAND_COLUMNS);
            let fields = schema.root_schema().get_fields()[band.clone()].to_vec();
            let root = ParquetType::group_type_builder("table").with_fields(fields).build();
            let schema = Arc::new(SchemaDescriptor::new(root.or_invalid()?.into()));
            let arrow = ArrowSchema::new(&arrow.fields()[band.clone()]);
            Ok((band, ColumnWriters::new(&schema, &arrow, properties.clone())?.into()))
        };
        let bands = (0..columns).step_by(BAND_COLUMNS).map(band).collect::<Result<_>>()?;
        Ok(Self { properties, bands })
    }

    /// Chooses between two limits on a row group's size in bytes. `encoded` is the limit for rows
    /// that are encoded as they come. `held` is the limit for a wide table, whose rows wait
    /// unencoded, and is raised to at least `FEWEST_HELD_BYTES_PER_COLUMN` for each column.
    pub(super) fn room(&self, encoded: usize, held: usize) -> usize {
        match &self.bands[..] {
            [_, .., (last, _)] => held.max(FEWEST_HELD_BYTES_PER_COLUMN * last.end),
            _ => encoded,
        }
    }

    pub(super) fn start(&self) -> Result<RowGroup> {
        Ok(match &self.bands[..] {
            [(_, whole)] => RowGroup::Encoding(whole.start()?),
            bands => RowGroup::Held(bands.iter().map(Band::new).collect()),
        })
    }
}

/// One band of a wide table's row group.
pub(super) struct Band {
    columns: Range<usize>,
    writers: Arc<ColumnWriters>,
    fields: Vec<FieldRef>,
    waiting: Vec<Vec<ArrayRef>>,
    waiting_bytes: usize,
    /// Set once the band's rows have far outweighed its encoders, as long values do. Holding those
    /// would end the row group after a few rows.
    encoders: Option<Encoders>,
}

impl Band {
    fn new((columns, writers): &(Range<usize>, Arc<ColumnWriters>)) -> Self {
        let (columns, writers) = (columns.clone(), writers.clone());
        Self {
            columns,
            writers,
            fields: Vec::new(),
            waiting: Vec::new(),
            waiting_bytes: 0,
            encoders: None,
        }
    }

    fn write(&mut self, block: &RecordBatch) -> Result<()> {
        if self.fields.is_empty() {
            self.fields = block.schema_ref().fields()[self.columns.clone()].to_vec();
        }
        let arrays = &block.columns()[self.columns.clone()];
        self.waiting_bytes += arrays.iter().map(|it| array_bytes(it) + 128).sum::<usize>();
        self.waiting.push(arrays.to_vec());
        if self.encoders.is_some() || self.waiting_bytes > 4 * self.writers.encoder_bytes() {
            self.encoders = Some(self.encode_waiting()?);
        }
        Ok(())
    }

    fn encode_waiting(&mut self) -> Result<Encoders> {
        let started = self.encoders.take().map_or_else(|| self.writers.start(), Ok);
        let mut encoders = started?.on_one_thread();
        self.waiting_bytes = 0;
        self.waiting.drain(..).try_for_each(|arrays| encoders.write(&self.fields, &arrays))?;
        Ok(encoders)
    }

    fn estimated_bytes(&self) -> usize {
        self.encoders.as_ref().map_or(self.waiting_bytes, Encoders::memory)
    }

    fn close(mut self) -> Result<Vec<EncodedChunk>> {
        let mut chunks = self.encode_waiting()?.close()?;
        // The column index of a single page only repeats the chunk's statistics. Like them, it
        // would stay in memory until the file ends.
        for (_, closed) in &mut chunks {
            let pages = closed.offset_index.as_ref().map_or(0, |it| it.page_locations.len());
            closed.column_index.take_if(|_| pages == 1);
        }
        Ok(chunks)
    }
}

impl RowGroup {
    pub(super) fn write(&mut self, block: &RecordBatch) -> Result<()> {
        match self {
            Self::Encoding(encoders) => {
                encoders.write(block.schema_ref().fields(), block.columns())
            }
            Self::Held(bands) => bands.iter_mut().try_for_each(|band| band.write(block)),
        }
    }

    /// Estimates the memory that the rows take, which is also an upper limit on their size in the
    /// file.
    pub(super) fn estimated_bytes(&self) -> usize {
        match self {
            Self::Encoding(encoders) => encoders.estimated_bytes(),
            Self::Held(bands) => bands.iter().map(Band::estimated_bytes).sum(),
        }
    }

    /// Like [`RowGroup::estimated_bytes`], with what the encoders take however few the rows.
    pub(super) fn memory(&self) -> usize {
        match self {
            Self::Encoding(encoders) => encoders.memory(),
            Self::Held(_) => self.estimated_bytes(),
        }
    }

    pub(super) fn append_to(self, file: &mut SerializedFileWriter<Vec<u8>>) -> Result<()> {
        let with_slack = |bytes: usize| bytes + bytes / 256 + (16 << 10);
        match self {
            Self::Encoding(encoders) => {
                let chunks = encoders.close()?;
                file.inner_mut().reserve(with_slack(chunks.iter().map(|(it, _)| it.len()).sum()));
                let mut group = file.next_row_group().or_invalid()?;
                append(chunks, &mut group)?;
                group.close().map(drop).or_invalid()
            }
            Self::Held(bands) => {
                file.inner_mut().reserve(with_slack(bands.iter().map(Band::estimated_bytes).sum()));
                let mut group = file.next_row_group().or_invalid()?;
                let mut bands = bands.into_iter();
                while bands.len() > 0 {
                    let next = Vec::from_iter(bands.by_ref().take(BANDS_AT_ONCE));
                    let encoded = next.into_par_iter().map(Band::close);
                    append(encoded.collect::<Result<Vec<_>>>()?.into_iter().flatten(), &mut group)?;
                }
                group.close().map(drop).or_invalid()
            }
        }
    }
}

fn append(
    chunks: impl IntoIterator<Item = EncodedChunk>,
    group: &mut SerializedRowGroupWriter<'_, Vec<u8>>,
) -> Result<()> {
    chunks.into_iter().try_for_each(|chunk| {
        let (bytes, closed) = with_checksums(chunk)?;
        group.append_column(&bytes, closed).or_invalid()
    })
}
