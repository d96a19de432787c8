//! Reading selected Parquet pages and columns from a *part*: one file of the plan index. The plan
//! index is a columnar copy of manifest entries that speeds up scan planning.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use bytes::Bytes;
use growler_format::{Error, Result};
use parquet::DecodeResult;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, PageIndexPolicy, ParquetMetaData,
    ParquetMetaDataPushDecoder, RowGroupMetaData,
};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::{SchemaDescriptor, Type};

use super::columns::Column;
use super::part::Part;
use crate::io::Context;
use crate::io::failure::WithKind;

/// The Parquet page indexes of the columns that one scan needs from one part.
pub(super) struct Pages {
    pub(super) part: Arc<Part>,
    /// The needed columns in ascending order, except the all-null ones that the part leaves out.
    columns: Vec<Column>,
    /// A made-up Parquet footer that has only `columns`, and includes their page indexes.
    footer: ParquetMetaData,
    /// The first row of each page, followed by the total number of rows.
    starts: Vec<usize>,
}

/// The values of some columns in chosen pages. The pages are joined end to end, so row numbers here
/// are not those of the part.
pub(super) struct Decoded {
    columns: Vec<Column>,
    batch: Option<RecordBatch>,
}

impl Decoded {
    /// Returns `None` for a column whose rows are all null.
    pub(super) fn get(&self, column: Column) -> Option<&ArrayRef> {
        Some(self.batch.as_ref()?.column(self.columns.binary_search(&column).ok()?))
    }
}

impl Pages {
    /// Reads the offset index of each of `columns`. For the columns that are also in `bounded`,
    /// reads the column index (the bounds of each page) too. Also returns the number of bytes read.
    pub(super) async fn load(
        context: &Context,
        part: Arc<Part>,
        mut columns: Vec<Column>,
        bounded: &[Column],
    ) -> Result<(Self, u64)> {
        columns.sort_unstable();
        columns.dedup();
        columns.retain(|column| part.chunk(*column).is_some());
        // The `parquet` crate cannot decode the page indexes of only some columns. So make up a
        // file that has only the wanted columns, and that contains just their page indexes, end to
        // end. `place` gives each page index its offset in the made-up file.
        let mut ranges = Vec::new();
        let mut length = 0;
        let mut place = |offset: Option<i64>, bytes: Option<i32>| {
            let (offset, bytes) = offset.zip(bytes)?;
            ranges.push(offset as u64..(offset + i64::from(bytes)) as u64);
            length += i64::from(bytes);
            Some(length - i64::from(bytes))
        };
        let mut chunks = Vec::new();
        for (column, chunk) in columns.iter().filter_map(|it| Some((it, part.chunk(*it)?))) {
            let bounds_length = chunk.column_index_length().filter(|_| bounded.contains(column));
            let moved = ColumnChunkMetaData::builder(chunk.column_descr_ptr())
                .set_offset_index_offset(place(
                    chunk.offset_index_offset(),
                    chunk.offset_index_length(),
                ))
                .set_offset_index_length(chunk.offset_index_length())
                .set_column_index_offset(place(chunk.column_index_offset(), bounds_length))
                .set_column_index_length(bounds_length);
            chunks.push(moved.build().or_corrupt()?);
        }
        let body = part.body.clone();
        let decode = move |indexes: Vec<Bytes>| {
            let rows = part.footer.file_metadata().num_rows();
            let footer = with_page_indexes(chunks, rows, indexes.concat().into()).or_corrupt()?;
            let mut pages = Self { part, columns, footer, starts: Vec::new() };
            let starts_of = |position| {
                pages.locations(position).iter().map(|page| page.first_row_index as usize)
            };
            if !(1..pages.columns.len()).all(|position| starts_of(position).eq(starts_of(0))) {
                return Err(Error::corrupt(
                    "the pages of its columns do not start at the same rows",
                ));
            }
            pages.starts = starts_of(0).chain([rows as usize]).collect();
            Ok(pages)
        };
        body.read(context, ranges, decode).await
    }

    fn locations(&self, position: usize) -> &[PageLocation] {
        let index = self.footer.offset_index().and_then(|groups| groups.first()?.get(position));
        index.map_or(&[], |index| index.page_locations())
    }

    pub(super) fn count(&self) -> usize {
        self.starts.len() - 1
    }

    pub(super) fn rows_of(&self, page: usize) -> Range<usize> {
        self.starts[page]..self.starts[page + 1]
    }

    /// The pages that hold any of `rows`, or `None` if `rows` goes past the end of the part.
    pub(super) fn holding(&self, rows: &Range<usize>) -> Option<Range<usize>> {
        let first = self.starts.partition_point(|start| *start <= rows.start).checked_sub(1)?;
        let end = self.starts.partition_point(|start| *start < rows.end);
        (end <= self.count()).then_some(first..end)
    }

    /// The bounds of each page of `column`. Returns `None` if all of the column's rows are null.
    pub(super) fn bounds(&self, column: Column) -> Option<&ColumnIndexMetaData> {
        let position = self.columns.binary_search(&column).ok()?;
        let index = self.footer.column_index().and_then(|groups| groups.first()?.get(position));
        Some(index.unwrap_or(&ColumnIndexMetaData::NONE))
    }

    /// Decodes the values of `columns` in `pages`, and runs `work` on them on the thread pool.
    /// `pages` must be in ascending order. Also returns the number of bytes read.
    pub(super) async fn read<T: Send + 'static>(
        self: Arc<Self>,
        context: &Context,
        columns: &[Column],
        pages: &[usize],
        work: impl FnOnce(&Decoded) -> Result<T> + Send + 'static,
    ) -> Result<(T, u64)> {
        let mut positions =
            Vec::from_iter(columns.iter().filter_map(|it| self.columns.binary_search(it).ok()));
        positions.sort_unstable();
        positions.dedup();
        let runs: Vec<&[usize]> = pages.chunk_by(|page, next| page + 1 == *next).collect();
        let mut ranges = Vec::new();
        for locations in positions.iter().map(|position| self.locations(*position)) {
            ranges.extend(runs.iter().map(|run| {
                let last = &locations[run[run.len() - 1]];
                locations[run[0]].offset as u64
                    ..last.offset as u64 + last.compressed_page_size as u64
            }));
        }
        let rows = pages.iter().map(|page| self.rows_of(*page).len()).sum();
        let body = self.part.body.clone();
        let decode = move |bytes| {
            let columns = positions.iter().map(|position| self.columns[*position]).collect();
            let fetched = FetchedPages { footer: &self.footer, positions, bytes, rows };
            work(&Decoded { columns, batch: fetched.decode()? })
        };
        body.read(context, ranges, decode).await
    }
}

/// Makes the footer of a file with one row group of `chunks`, whose page indexes are in `indexes`.
fn with_page_indexes(
    chunks: Vec<ColumnChunkMetaData>,
    rows: i64,
    indexes: Bytes,
) -> ParquetResult<ParquetMetaData> {
    let fields = chunks.iter().map(|chunk| chunk.column_descr().self_type_ptr()).collect();
    let root = Type::group_type_builder("schema").with_fields(fields).build()?;
    let schema = Arc::new(SchemaDescriptor::new(Arc::new(root)));
    let group = RowGroupMetaData::builder(schema.clone()).set_num_rows(rows);
    let group = group.set_column_metadata(chunks).build()?;
    let file = FileMetaData::new(1, rows, None, None, schema, None);
    let length = indexes.len() as u64;
    let footer = ParquetMetaData::new(file, vec![group]);
    // The decoder expects a file to end in Parquet's eight-byte trailer, so add that to the length.
    let mut decoder = ParquetMetaDataPushDecoder::try_new_with_metadata(length + 8, footer)?
        .with_column_index_policy(PageIndexPolicy::Optional)
        .with_offset_index_policy(PageIndexPolicy::Required);
    decoder.push_range(0..length, indexes)?;
    match decoder.try_decode()? {
        DecodeResult::Data(footer) => Ok(footer),
        _ => Err(ParquetError::General("a page index is not where the footer says".to_owned())),
    }
}

/// Pages that have been fetched but not decoded, in runs of consecutive pages. Each run is given to
/// the `parquet` crate as if it were a whole column chunk.
struct FetchedPages<'a> {
    footer: &'a ParquetMetaData,
    /// The positions of the columns in `footer`, in ascending order.
    positions: Vec<usize>,
    /// All runs of the first column, then all runs of the second, and so on.
    bytes: Vec<Bytes>,
    rows: usize,
}

impl FetchedPages<'_> {
    fn decode(&self) -> Result<Option<RecordBatch>> {
        if self.bytes.is_empty() {
            return Ok(None);
        }
        let schema = self.footer.file_metadata().schema_descr();
        let mask = ProjectionMask::leaves(schema, self.positions.iter().copied());
        let levels = parquet_to_arrow_field_levels(schema, mask, None).or_corrupt()?;
        let reader =
            ParquetRecordBatchReader::try_new_with_row_groups(&levels, self, self.rows, None);
        match reader.or_corrupt()?.next().transpose().or_corrupt()? {
            Some(batch) if batch.num_rows() == self.rows => Ok(Some(batch)),
            _ => Err(Error::corrupt("its pages do not have the rows that their index says")),
        }
    }
}

impl RowGroups for FetchedPages<'_> {
    fn num_rows(&self) -> usize {
        self.rows
    }

    fn column_chunks(&self, position: usize) -> ParquetResult<Box<dyn PageIterator>> {
        let runs = self.bytes.len() / self.positions.len();
        let first = runs * self.positions.partition_point(|it| *it < position);
        let column = self.footer.file_metadata().schema_descr().column(position);
        let readers = self.bytes[first..first + runs].iter().map(|run| {
            let chunk = ColumnChunkMetaData::builder(column.clone());
            let chunk = chunk.set_total_compressed_size(run.len() as i64).build()?;
            let reader = SerializedPageReader::new(Arc::new(run.clone()), &chunk, self.rows, None)?;
            Ok(Box::new(reader) as Box<dyn PageReader>)
        });
        Ok(Box::new(Runs(Vec::from_iter(readers).into_iter())))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(self.footer.row_groups().iter())
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.footer
    }
}

struct Runs(std::vec::IntoIter<ParquetResult<Box<dyn PageReader>>>);

impl Iterator for Runs {
    type Item = ParquetResult<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }
}

impl PageIterator for Runs {}
