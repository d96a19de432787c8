//! Reading a user's Parquet file, which belongs to no table and may be damaged.

use std::fmt::Display;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef, TimeUnit};
use bytes::Bytes;
use growler_format::{Error, Remedy, Result};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::errors::Result as ParquetResult;
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{
    FooterTail, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
};
use parquet::file::reader::ChunkReader;

use super::annotations::with_annotations;
use super::conventions::Conventions;
use super::decode::{
    DecodeOptions, Int96Needs, Rereading, check_footer, column_pages, decode_row_group,
    with_int96_units, with_only_byte_dictionaries, without_foreign_fields, without_zero_offsets,
};
use super::embedded_schema::with_arrow_types;
use crate::batch::BatchLimit;
use crate::io::failure::catch_panic;

const BATCHES: BatchLimit = BatchLimit { rows: 512 << 10, bytes: 4 << 20 };

/// A reader of a Parquet file that belongs to no table. It holds the file's footer, and decodes row
/// groups on request. Most programs want the crate `growler-files`, which is built on this type.
///
/// Dates in Spark's legacy calendar are converted, a pandas index that is stored only as a range
/// becomes a column, and INT96 times are decoded in a unit that can hold them. A damaged file gives
/// an error, never a panic. The methods block, and clones can read different row groups on
/// different threads.
///
/// ```no_run
/// # async fn append(table: growler::Table) -> growler::Result<()> {
/// let bytes = std::sync::Arc::new(std::fs::File::open("orders.parquet")?);
/// let file = growler::ParquetInput::open(&bytes)?;
/// println!("{} rows of {}", file.row_count(), file.schema());
/// let mut writer = table.writer();
/// for row_group in 0..file.footer().num_row_groups() {
///     for batch in file.read_row_group(bytes.clone(), row_group, false)? {
///         writer.write(batch?).await?;
///     }
/// }
/// writer.commit().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct ParquetInput {
    metadata: ArrowReaderMetadata,
    conventions: Conventions,
    /// The name of an INT96 column that has both nanoseconds and years outside 1677 to 2262. No
    /// unit holds both, so the column is decoded as microseconds and loses its nanoseconds.
    floored_column: Option<String>,
    rereading: Rereading,
}

impl ParquetInput {
    /// Reads and checks the footer. It also reads any INT96 columns, to choose their time unit.
    pub fn open(file: &Arc<impl ChunkReader + 'static>) -> Result<Self> {
        catch_panic(|| {
            let metadata = read_footer(&**file)?;
            let (metadata, floored_column) =
                choose_int96_units(file, metadata).map_err(unreadable)?;
            let conventions = Conventions::of(metadata.metadata())?;
            Ok(Self { metadata, conventions, floored_column, rereading: Rereading::Sparingly })
        })?
    }

    /// Makes [`read_row_group`](Self::read_row_group) pass over the bytes only once, as suits a
    /// remote file. Batches are then sized by each column's average, and are larger where long
    /// values bunch together.
    #[must_use]
    pub fn in_one_pass(self) -> Self {
        Self { rereading: Rereading::Never, ..self }
    }

    /// The schema of the batches, with extension types for variants and geospatial values.
    pub fn schema(&self) -> SchemaRef {
        let fields = self.conventions.fields(self.metadata.schema().fields());
        Arc::new(Schema::new(with_annotations(&fields, self.metadata.parquet_schema())))
    }

    /// The number of rows in all row groups.
    pub fn row_count(&self) -> u64 {
        self.conventions.rows()
    }

    /// The file's metadata, with its row groups and their statistics.
    pub fn footer(&self) -> &ParquetMetaData {
        self.metadata.metadata()
    }

    /// Decodes one row group of `file`, in batches of about 4 MiB.
    ///
    /// A column of INT96 times that has both nanoseconds and years outside 1677 to 2262 is refused,
    /// unless `truncate_nanos` allows flooring its times to microseconds.
    pub fn read_row_group<R: ChunkReader + 'static>(
        &self,
        file: Arc<R>,
        index: usize,
        truncate_nanos: bool,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<R>> {
        if let Some(column) = self.floored_column.as_ref().filter(|_| !truncate_nanos) {
            let error = Error::invalid(
                "it has nanoseconds as well as years outside 1677 to 2262, and no type holds both",
            );
            return Err(error.in_column(column).with_remedy(Remedy::TruncateNanos));
        }
        let groups = self.footer().row_groups();
        let group = groups.get(index);
        let group = group.ok_or_else(|| Error::invalid(format!("it has no row group {index}")))?;
        let rows = group.num_rows();
        let all = Vec::from_iter(0..group.num_columns());
        let options =
            DecodeOptions { batches: BATCHES, rereading: self.rereading, on_all_threads: false };
        let reader =
            catch_panic(|| decode_row_group(file, &self.metadata, index, all, None, options));
        let mut reader = Some(reader?.map_err(unreadable)?);

        let conventions = self.conventions.clone();
        let schema = self.schema();
        let mut next_row: u64 = groups[..index].iter().map(|group| group.num_rows() as u64).sum();
        let end = next_row + rows as u64;
        let mut next_batch = move || {
            // The decoder is put back only after a good batch, so an error ends the iteration.
            let Some(mut decoder) = reader.take() else { return Ok(None) };
            match decoder.next().transpose().map_err(unreadable)? {
                Some(batch) if batch.num_rows() as u64 <= end - next_row => {
                    let batch = with_marks(conventions.restore(batch, next_row)?, &schema)?;
                    next_row += batch.num_rows() as u64;
                    reader = Some(decoder);
                    Ok(Some(batch))
                }
                None if next_row == end => Ok(None),
                _ => Err(unreadable("a row group does not have the rows that the footer says")),
            }
        };
        Ok(std::iter::from_fn(move || catch_panic(&mut next_batch).flatten().transpose()))
    }
}

/// Gives the top-level columns of `batch` the extension types that they have in `schema`.
fn with_marks(batch: RecordBatch, schema: &Schema) -> Result<RecordBatch> {
    let fields = batch.schema_ref().fields().iter().zip(schema.fields());
    let fields =
        fields.map(|(own, marked)| own.as_ref().clone().with_metadata(marked.metadata().clone()));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(
        Schema::new(Vec::from_iter(fields)).into(),
        batch.columns().into(),
        &options,
    )
    .map_err(unreadable)
}

fn read_footer(file: &impl ChunkReader) -> Result<ArrowReaderMetadata> {
    let with_page_counts = ParquetMetaDataOptions::new().with_encoding_stats_as_mask(false);
    let reader = ParquetMetaDataReader::new().with_metadata_options(Some(with_page_counts.clone()));
    let footer = reader.parse_and_finish(file).or_else(|error| {
        let mended =
            footer_bytes(file).and_then(|bytes| without_foreign_fields(&bytes)).ok_or(error)?;
        ParquetMetaDataReader::decode_metadata_with_options(&mended, Some(&with_page_counts))
    });
    let footer = without_zero_offsets(footer.map_err(unreadable)?).map_err(unreadable)?;
    check_footer(&footer, file.len()).map_err(unreadable)?;
    // The footer may embed an Arrow schema, and Arrow panics if that schema names an unknown type.
    catch_panic(|| with_arrow_types(footer))
        .map_err(|_| unreadable("the Arrow schema in its footer is damaged"))?
        .and_then(with_only_byte_dictionaries)
        .map_err(unreadable)
}

fn footer_bytes(file: &impl ChunkReader) -> Option<Bytes> {
    let end = file.len().checked_sub(FOOTER_SIZE as u64)?;
    let tail = file.get_bytes(end, FOOTER_SIZE).ok()?;
    let length = FooterTail::try_new(tail.first_chunk()?).ok()?.metadata_length();
    file.get_bytes(end.checked_sub(length as u64)?, length).ok()
}

/// Gives each INT96 column the time unit that its values need. If no unit can hold all of a
/// column's values, this also returns that column's name.
fn choose_int96_units(
    file: &Arc<impl ChunkReader + 'static>,
    metadata: ArrowReaderMetadata,
) -> ParquetResult<(ArrowReaderMetadata, Option<String>)> {
    let parquet = metadata.metadata().clone();
    let mut floored_column = None;
    let metadata = with_int96_units(metadata, ArrowReaderOptions::new(), |leaf| {
        let column = parquet.file_metadata().schema_descr().column(leaf);
        let mut needs = Int96Needs::default();
        for group in 0..parquet.num_row_groups() {
            needs.add(column.clone(), column_pages(file.clone(), &parquet, group, leaf)?)?;
        }
        if needs.has_nanos && needs.has_far_years {
            floored_column = Some(column.path().string());
        }
        let fits_nanos = needs.has_nanos && !needs.has_far_years;
        Ok(if fits_nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond })
    })?;
    Ok((metadata, floored_column))
}

fn unreadable(error: impl Display) -> Error {
    Error::invalid(format!("it cannot be read as Parquet: {error}"))
}
