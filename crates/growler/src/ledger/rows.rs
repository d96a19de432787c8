//! Storing a list of structs as a Parquet file, for the records of adopted and loaded files.

use std::sync::Arc;

use bytes::Bytes;
use growler_format::{Result, Schema};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::batch::{BatchLimit, Conformer, from_batch, to_batch};
use crate::io::failure::WithKind;
use crate::parquet_file::decode::{DecodeOptions, Rereading, check_footer, decode_row_group};

const ROWS_AT_ONCE: usize = 8192;
const DECODING: DecodeOptions = DecodeOptions {
    batches: BatchLimit { rows: ROWS_AT_ONCE, bytes: 4 << 20 },
    rereading: Rereading::Never,
    on_all_threads: false,
};

/// Calls `visit` with each row of a Parquet file. Fails if the file lacks a `required` column.
pub(super) fn decode_rows<T: DeserializeOwned>(
    bytes: Bytes,
    required: &[&str],
    mut visit: impl FnMut(T),
) -> Result<()> {
    let metadata = ArrowReaderMetadata::load(&bytes, Default::default()).or_corrupt()?;
    check_footer(metadata.metadata(), bytes.len() as u64)?;
    for name in required {
        metadata.schema().index_of(name).or_corrupt()?;
    }
    let file = Arc::new(bytes);
    for group in 0..metadata.metadata().num_row_groups() {
        let all = Vec::from_iter(0..metadata.parquet_schema().num_columns());
        for batch in decode_row_group(file.clone(), &metadata, group, all, None, DECODING)? {
            let rows: Vec<T> = from_batch(batch?, 0).or_corrupt()?;
            rows.into_iter().for_each(&mut visit);
        }
    }
    Ok(())
}

/// Encodes `rows` as a file whose schema is `columns`.
pub(super) fn encode_rows(
    columns: &str,
    rows: impl IntoIterator<Item: Serialize>,
) -> Result<Vec<u8>> {
    let schema: Arc<Schema> = Arc::new(columns.parse()?);
    let conformer = Conformer::new(schema.clone(), false)?;
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(Default::default()))
        .set_dictionary_enabled(false);
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);
    let arrow_schema = conformer.arrow_schema().clone();
    let mut writer =
        ArrowWriter::try_new_with_options(Vec::new(), arrow_schema, options).or_invalid()?;
    let mut rows = rows.into_iter().peekable();
    while rows.peek().is_some() {
        let some = Vec::from_iter(rows.by_ref().take(ROWS_AT_ONCE));
        let batch = conformer.conform(&to_batch(&some, &schema, false, 0)?, 0)?;
        writer.write(&batch).or_invalid()?;
    }
    writer.into_inner().or_invalid()
}
