//! Decoding Parquet that may be damaged.
//!
//! The `parquet` crate trusts many of a file's counts and offsets, and panics when they are wrong.
//! So this module checks the footer, the page index and each page before the crate uses them.

mod chunk;
mod delta;
mod dictionaries;
mod footer;
mod foreign_fields;
mod int96;
mod maps;
mod page;
mod runs;
mod sizes;
mod zstd_pages;

use std::cell::RefCell;
use std::sync::Arc;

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

use chunk::CheckedPages;
pub(crate) use chunk::column_pages;
pub(crate) use dictionaries::{with_only_byte_dictionaries, with_text_dictionaries};
pub(crate) use footer::{
    check_footer, check_footer_length, footer_value, page_locations, without_zero_offsets,
};
pub(crate) use foreign_fields::without_foreign_fields;
pub(crate) use int96::{Int96Needs, with_int96_units};
pub(crate) use sizes::decoded_bytes;
use sizes::{Lengths, column_size};

use crate::batch::BatchLimit;
use crate::io::failure::WithKind;

/// Starts decoding `columns` of one row group. The file's footer must have passed [`check_footer`].
/// With `may_reread`, the page headers of long text are read beforehand too, to size the batches.
pub(crate) fn decode_row_group<R: ChunkReader + 'static>(
    file: Arc<R>,
    metadata: &ArrowReaderMetadata,
    group: usize,
    columns: ProjectionMask,
    rows: Option<RowSelection>,
    limit: BatchLimit,
    may_reread: bool,
) -> Result<RowGroupBatches> {
    let parquet = metadata.metadata();
    let schema = metadata.parquet_schema();
    let is_dictionary = |field: &FieldRef| matches!(field.data_type(), DataType::Dictionary(..));
    let may_be_retyped = footer_value(parquet, ARROW_SCHEMA_META_KEY).is_some()
        || metadata.schema().fields().iter().any(is_dictionary)
        || schema.columns().iter().any(|column| column.physical_type() == Physical::INT96);
    let types = may_be_retyped.then(|| metadata.schema().fields());
    let leaves = Vec::from_iter((0..schema.num_columns()).filter(|it| columns.leaf_included(*it)));
    let pages = RowGroupPages {
        file,
        parquet,
        group,
        skips_rows: rows.is_some(),
        begun: RefCell::default(),
    };
    let batch_rows = pages.batch_rows(&leaves, limit, may_reread).or_corrupt()?;
    let start = |schema: &SchemaDescriptor, types: Option<&Fields>, rows| {
        let levels = parquet_to_arrow_field_levels(schema, columns.clone(), types).or_corrupt()?;
        ParquetRecordBatchReader::try_new_with_row_groups(&levels, &pages, batch_rows, rows)
            .or_corrupt()
    };
    if !leaves.into_iter().any(|leaf| {
        schema.column(leaf).max_rep_level() > 0 && maps::has_maps(&schema.get_column_root_ptr(leaf))
    }) {
        return Ok(RowGroupBatches { reader: start(schema, types, rows)?, with_maps: None });
    }
    let lists = maps::parquet_with_lists(&schema.root_schema_ptr()).or_corrupt()?;
    let list_types =
        types.map(|fields| Fields::from_iter(fields.iter().map(maps::arrow_with_lists)));
    Ok(RowGroupBatches {
        reader: start(&SchemaDescriptor::new(lists), list_types.as_ref(), rows)?,
        with_maps: Some(start(schema, types, None)?.schema()),
    })
}

/// Replaces each child field of a nested type with `map(child)`. Returns `None` if the type is not
/// nested.
pub(super) fn with_children(
    ty: &DataType,
    mut map: impl FnMut(&FieldRef) -> FieldRef,
) -> Option<DataType> {
    Some(match ty {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(map).collect()),
        DataType::List(child) => DataType::List(map(child)),
        DataType::LargeList(child) => DataType::LargeList(map(child)),
        DataType::ListView(child) => DataType::ListView(map(child)),
        DataType::LargeListView(child) => DataType::LargeListView(map(child)),
        DataType::FixedSizeList(child, length) => DataType::FixedSizeList(map(child), *length),
        DataType::Map(entries, is_sorted) => DataType::Map(map(entries), *is_sorted),
        _ => return None,
    })
}

/// The rows of one row group, which are decoded as they are asked for.
pub(crate) struct RowGroupBatches {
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

struct RowGroupPages<'a, R> {
    file: Arc<R>,
    parquet: &'a ParquetMetaData,
    group: usize,
    skips_rows: bool,
    /// The page readers that `batch_rows` opened to look at dictionaries, by leaf column. The
    /// decoder reuses them.
    begun: RefCell<HashMap<usize, Box<dyn PageReader>>>,
}

impl<R: ChunkReader + 'static> RowGroupPages<'_, R> {
    /// Returns how many rows fit in a batch. To estimate their size, this reads the dictionaries of
    /// the text and binary columns among `leaves`.
    fn batch_rows(
        &self,
        leaves: &[usize],
        limit: BatchLimit,
        may_reread: bool,
    ) -> ParquetResult<usize> {
        let group = self.parquet.row_group(self.group);
        let measured = leaves.iter().map(|&leaf| {
            let chunk = group.column(leaf);
            if chunk.column_type() != Physical::BYTE_ARRAY || group.num_rows() == 0 {
                return Ok(column_size(chunk, Lengths::default()));
            }
            let mut pages = self.pages(leaf)?;
            let lengths = pages.peek_dictionary()?.map(Lengths::of).unwrap_or_default();
            self.begun.borrow_mut().insert(leaf, Box::new(pages));
            let mut size = column_size(chunk, lengths);
            // Long values may bunch in a few pages, which the chunk's averages do not show.
            if may_reread && chunk.uncompressed_size() as u64 > limit.bytes as u64 {
                let longest = CheckedPages::longest_mean(self.file.clone(), group, leaf)?;
                size.longest = size.longest.max(longest);
            }
            Ok(size)
        });
        Ok(limit.rows_of(&measured.collect::<ParquetResult<Vec<_>>>()?, group.num_rows() as u64))
    }

    fn pages(&self, leaf: usize) -> ParquetResult<CheckedPages<R>> {
        CheckedPages::new(self.file.clone(), self.parquet, self.group, leaf, self.skips_rows)
    }
}

impl<R: ChunkReader + 'static> RowGroups for RowGroupPages<'_, R> {
    fn num_rows(&self) -> usize {
        self.parquet.row_group(self.group).num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> ParquetResult<Box<dyn PageIterator>> {
        let pages = match self.begun.borrow_mut().remove(&leaf) {
            Some(begun) => begun,
            None => Box::new(self.pages(leaf)?),
        };
        Ok(Box::new(OneChunk { pages: Some(pages) }))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.parquet.row_group(self.group)))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.parquet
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
