//! Starting the `parquet` crate's decoders on the checked pages of one row group.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::{DataType, FieldRef, Fields, SchemaRef};
use foldhash::HashMap;
use growler_format::Result;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReader, RowGroups, RowSelection,
};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::Type as Physical;
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::reader::ChunkReader;
use parquet::schema::types::SchemaDescriptor;
use rayon::iter::Either;

use super::chunk::CheckedPages;
use super::sizes::{Lengths, column_size, longest_indexed_mean};
use super::{bands, footer_value, maps};
use crate::batch::{BatchLimit, ColumnSize};
use crate::io::failure::WithKind;

#[derive(Clone, Copy, Debug)]
pub(crate) struct DecodeOptions {
    pub(crate) batches: BatchLimit,
    pub(crate) rereading: Rereading,
    /// Whether to share the columns among the threads of the pool on which the batches are decoded.
    pub(crate) on_all_threads: bool,
}

/// Whether a row group's bytes may be read more than once, to save memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rereading {
    Never,
    Sparingly,
    Freely,
}

/// Starts decoding the Parquet columns `leaves` of one row group. The file's footer must have passed
/// [`super::check_footer`].
pub(crate) fn decode_row_group<R: ChunkReader + 'static>(
    file: Arc<R>,
    metadata: &ArrowReaderMetadata,
    group: usize,
    mut leaves: Vec<usize>,
    selection: Option<RowSelection>,
    DecodeOptions { batches: limit, rereading, on_all_threads }: DecodeOptions,
) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<R>> {
    leaves.sort_unstable();
    leaves.dedup();
    let may_reread = rereading != Rereading::Never;
    let is_wide = leaves.len() >= bands::FEWEST_COLUMNS;
    let mut decoders = RowGroupDecoders {
        file,
        metadata: metadata.clone(),
        group,
        skips_rows: selection.is_some(),
        batch_rows: 1,
        begun: Mutex::default(),
    };
    let measure = |leaf: &usize| decoders.measure(*leaf, limit, may_reread, !is_wide);
    let sizes = leaves.iter().map(measure).collect::<ParquetResult<Vec<_>>>().or_corrupt()?;
    decoders.batch_rows = limit.rows_of(&sizes, decoders.rows() as u64);

    let rows = selection.as_ref().map_or(decoders.rows(), RowSelection::row_count);
    let batches = rows.div_ceil(decoders.batch_rows);
    let rereading = if selection.is_some() { Rereading::Never } else { rereading };
    let per_pass = bands::batches_per_pass(batches, rereading);
    let Some(per_pass) = per_pass.filter(|_| is_wide && rows > 0) else {
        return Ok(Either::Left(match on_all_threads {
            true => Either::Left(bands::side_by_side(&decoders, &leaves, selection)?),
            false => Either::Right(decoders.start(&leaves, selection)?),
        }));
    };
    decoders.skips_rows |= batches > per_pass;
    Ok(Either::Right(bands::in_passes(decoders, &leaves, selection, per_pass)))
}

pub(super) struct RowGroupDecoders<R> {
    file: Arc<R>,
    metadata: ArrowReaderMetadata,
    group: usize,
    skips_rows: bool,
    pub(super) batch_rows: usize,
    /// The page readers that `measure` opened to look at dictionaries, by leaf column. The decoder
    /// reuses them.
    begun: Mutex<HashMap<usize, Box<dyn PageReader>>>,
}

impl<R: ChunkReader + 'static> RowGroupDecoders<R> {
    pub(super) fn schema(&self) -> &SchemaDescriptor {
        self.metadata.parquet_schema()
    }

    pub(super) fn rows(&self) -> usize {
        self.row_group().num_rows() as usize
    }

    fn begun(&self) -> MutexGuard<'_, HashMap<usize, Box<dyn PageReader>>> {
        self.begun.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn row_group(&self) -> &RowGroupMetaData {
        self.metadata.metadata().row_group(self.group)
    }

    /// Estimates a column's decoded size. Unless the footer shows that a text or binary column is
    /// small, this reads its dictionary, and with `keeps_dictionary` saves it for the decoder.
    fn measure(
        &self,
        leaf: usize,
        limit: BatchLimit,
        may_reread: bool,
        keeps_dictionary: bool,
    ) -> ParquetResult<ColumnSize> {
        let chunk = self.row_group().column(leaf);
        let by_footer = column_size(chunk, Lengths::default());
        let is_small = by_footer.most_text.is_some_and(|text| text <= limit.bytes as u64);
        if chunk.column_type() != Physical::BYTE_ARRAY || self.rows() == 0 || is_small {
            return Ok(by_footer);
        }
        let mut pages = self.pages(leaf)?;
        let lengths = pages.peek_dictionary()?.map(Lengths::of).unwrap_or_default();
        if keeps_dictionary {
            self.begun().insert(leaf, Box::new(pages));
        }
        let mut size = column_size(chunk, lengths);
        // Long values may bunch in a few pages, which the chunk's averages do not show.
        if chunk.uncompressed_size() as u64 > limit.bytes as u64 {
            let longest = match may_reread {
                true => CheckedPages::longest_mean(self.file.clone(), self.row_group(), leaf)?,
                false => longest_indexed_mean(self.metadata(), self.group, leaf).unwrap_or(0),
            };
            size.longest = size.longest.max(longest);
        }
        Ok(size)
    }

    pub(super) fn start(
        &self,
        leaves: &[usize],
        selection: Option<RowSelection>,
    ) -> Result<RowGroupBatches> {
        let schema = self.schema();
        let fields = self.metadata.schema().fields();
        let is_dictionary = |it: &FieldRef| matches!(it.data_type(), DataType::Dictionary(..));
        let may_be_retyped = footer_value(self.metadata(), ARROW_SCHEMA_META_KEY).is_some()
            || fields.iter().any(is_dictionary)
            || schema.columns().iter().any(|column| column.physical_type() == Physical::INT96);
        let types = may_be_retyped.then_some(fields);
        let columns = ProjectionMask::leaves(schema, leaves.iter().copied());
        let start = |schema: &SchemaDescriptor, types: Option<&Fields>, rows| {
            let levels =
                parquet_to_arrow_field_levels(schema, columns.clone(), types).or_corrupt()?;
            ParquetRecordBatchReader::try_new_with_row_groups(&levels, self, self.batch_rows, rows)
                .or_corrupt()
        };
        let is_in_map = |leaf: &usize| {
            schema.column(*leaf).max_rep_level() > 0
                && maps::has_maps(&schema.get_column_root_ptr(*leaf))
        };
        if !leaves.iter().any(is_in_map) {
            return Ok(RowGroupBatches {
                reader: start(schema, types, selection)?,
                with_maps: None,
            });
        }
        let lists = maps::parquet_with_lists(&schema.root_schema_ptr()).or_corrupt()?;
        let list_types =
            types.map(|fields| Fields::from_iter(fields.iter().map(maps::arrow_with_lists)));
        Ok(RowGroupBatches {
            reader: start(&SchemaDescriptor::new(lists), list_types.as_ref(), selection)?,
            with_maps: Some(start(schema, types, None)?.schema()),
        })
    }

    fn pages(&self, leaf: usize) -> ParquetResult<CheckedPages<R>> {
        CheckedPages::new(self.file.clone(), self.metadata(), self.group, leaf, self.skips_rows)
    }
}

impl<R: ChunkReader + 'static> RowGroups for RowGroupDecoders<R> {
    fn num_rows(&self) -> usize {
        self.rows()
    }

    fn column_chunks(&self, leaf: usize) -> ParquetResult<Box<dyn PageIterator>> {
        let begun = self.begun().remove(&leaf);
        let pages = match begun {
            Some(begun) => begun,
            None => Box::new(self.pages(leaf)?),
        };
        Ok(Box::new(OneChunk { pages: Some(pages) }))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.row_group()))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.metadata.metadata()
    }
}

/// The rows of one row group, which are decoded as they are asked for.
pub(super) struct RowGroupBatches {
    reader: ParquetRecordBatchReader,
    /// The schema with the map types. It is set if `reader` decodes maps as lists, which must then
    /// be converted back.
    with_maps: Option<SchemaRef>,
}

impl Iterator for RowGroupBatches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = self.reader.next()?.and_then(|batch| match &self.with_maps {
            Some(schema) => maps::with_maps(&batch, schema),
            None => Ok(batch),
        });
        Some(batch.or_corrupt())
    }
}

struct OneChunk {
    pages: Option<Box<dyn PageReader>>,
}

impl Iterator for OneChunk {
    type Item = ParquetResult<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.pages.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}
