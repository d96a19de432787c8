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
use crate::batch::row_bytes;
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
    Held { blocks: Vec<RecordBatch>, bytes: usize, writers: Arc<RowGroupWriters> },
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

    pub(super) fn start(self: &Arc<Self>) -> Result<RowGroup> {
        Ok(match &self.bands[..] {
            [(_, whole)] => RowGroup::Encoding(whole.start()?),
            _ => RowGroup::Held { blocks: Vec::new(), bytes: 0, writers: self.clone() },
        })
    }

    /// Divides the rows of a wide table among its bands, so that each band's rows can be freed as
    /// soon as they are encoded.
    fn divide(&self, blocks: Vec<RecordBatch>) -> Vec<HeldBand<'_>> {
        let Some(fields) = blocks.first().map(|block| block.schema_ref().fields()) else {
            return Vec::new();
        };
        let bands = self.bands.iter().map(|(band, writers)| HeldBand {
            writers,
            fields: fields[band.clone()].to_vec(),
            blocks: blocks.iter().map(|block| block.columns()[band.clone()].to_vec()).collect(),
        });
        bands.collect()
    }
}

struct HeldBand<'a> {
    writers: &'a Arc<ColumnWriters>,
    fields: Vec<FieldRef>,
    blocks: Vec<Vec<ArrayRef>>,
}

impl HeldBand<'_> {
    fn encode(self) -> Result<Vec<EncodedChunk>> {
        let mut encoders = self.writers.start()?.on_one_thread();
        self.blocks.into_iter().try_for_each(|columns| encoders.write(&self.fields, &columns))?;
        let mut chunks = encoders.close()?;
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
            Self::Held { blocks, bytes, .. } => {
                *bytes += row_bytes(block) + 128 * block.num_columns();
                blocks.push(block.clone());
                Ok(())
            }
        }
    }

    /// Estimates the memory that the rows take, which is also an upper limit on their size in the
    /// file.
    pub(super) fn estimated_bytes(&self) -> usize {
        match self {
            Self::Encoding(encoders) => encoders.estimated_bytes(),
            Self::Held { bytes, .. } => *bytes,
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
            Self::Held { blocks, bytes, writers } => {
                file.inner_mut().reserve(with_slack(bytes));
                let mut group = file.next_row_group().or_invalid()?;
                let mut bands = writers.divide(blocks).into_iter();
                while bands.len() > 0 {
                    let next = Vec::from_iter(bands.by_ref().take(BANDS_AT_ONCE));
                    let encoded = next.into_par_iter().map(HeldBand::encode);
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
    chunks.into_iter().try_for_each(|(bytes, closed)| {
        let (bytes, closed) = with_checksums(&bytes, closed)?;
        group.append_column(&bytes, closed).or_invalid()
    })
}
