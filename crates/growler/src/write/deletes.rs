//! Writing position deletes: as Parquet files in v2, and as deletion vectors in v3.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use futures::{StreamExt, stream};
use growler_format::manifest::{ColumnMetrics, Content, DataFile, FileFormat};
use growler_format::{FormatVersion, Result, TableMetadata, puffin, reserved};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use roaring::RoaringTreemap;

use super::{FileNamer, Settings};
use crate::batch::arrow_schema;
use crate::io::Context;
use crate::io::failure::WithKind;
use crate::io::storage::NewFiles;

const VECTORS_PER_FILE: usize = 1000;

/// Deleted positions, by the path of their data file.
pub(crate) type PositionsByFile = BTreeMap<String, RoaringTreemap>;

pub(crate) struct DeleteWriter<'a> {
    pub(crate) context: &'a Context,
    pub(crate) metadata: &'a TableMetadata,
    /// Stores and tracks the new delete files. With `None`, as in a dry run, they are not stored.
    pub(crate) new_files: Option<&'a NewFiles>,
}

impl DeleteWriter<'_> {
    /// Writes a delete file or a deletion vector for each data file.
    pub(crate) async fn write(
        &self,
        mut deletes: Vec<(&DataFile, RoaringTreemap)>,
    ) -> Result<Vec<DataFile>> {
        let namer = FileNamer::new(self.context, self.metadata)?;
        if self.metadata.format_version() >= FormatVersion::V3 {
            deletes.iter_mut().for_each(|(_, positions)| _ = positions.optimize());
            return self.write_vectors(&namer, &deletes).await;
        }
        let compression = delete_compression(self.metadata)?;
        let writes = deletes.into_iter().map(|(data, positions)| {
            let path = namer.next(data.spec_id, &data.partition, "-deletes.parquet");
            let mut file = delete_file(data, &positions, path);
            let positions = PositionsByFile::from([(data.path.clone(), positions)]);
            async move {
                describe_positions(&mut file, &positions);
                let encoding = move || encode_positions(&positions, compression);
                let bytes = self.context.runtime().compute(encoding).await?;
                file.file_size = bytes.len() as i64;
                self.store(&file.path, bytes).await.map(|()| file)
            }
        });
        let files: Vec<Result<DataFile>> =
            stream::iter(writes.collect::<Vec<_>>()).buffered(16).collect().await;
        files.into_iter().collect()
    }

    async fn write_vectors(
        &self,
        namer: &FileNamer,
        deletes: &[(&DataFile, RoaringTreemap)],
    ) -> Result<Vec<DataFile>> {
        let mut files = Vec::new();
        for deletes in deletes.chunks(VECTORS_PER_FILE) {
            let vectors = deletes.iter().map(|(data, positions)| (data.path.as_str(), positions));
            let (bytes, footer) = puffin::write_deletion_vectors(vectors)?;
            let path = namer.next(0, &[], "-deletes.puffin");
            for ((data, positions), blob) in deletes.iter().zip(footer.blobs) {
                let mut file = delete_file(data, positions, path.clone());
                file.format = FileFormat::Puffin;
                file.file_size = bytes.len() as i64;
                file.content_offset = Some(blob.offset as i64);
                file.content_size = Some(blob.length as i64);
                files.push(file);
            }
            self.store(&path, bytes).await?;
        }
        Ok(files)
    }

    async fn store(&self, path: &str, bytes: Vec<u8>) -> Result<()> {
        let Some(new_files) = self.new_files else { return Ok(()) };
        new_files.write(path, bytes).await
    }
}

/// Builds the manifest entry of a delete file for `data`. The entry takes the data file's partition
/// and spec, even if that spec is no longer the table's current one.
fn delete_file(data: &DataFile, positions: &RoaringTreemap, path: String) -> DataFile {
    let mut file = DataFile::default();
    file.content = Content::PositionDeletes;
    file.path = path;
    file.record_count = positions.len() as i64;
    file.spec_id = data.spec_id;
    file.partition = data.partition.clone();
    file.referenced_data_file = Some(data.path.as_str().into());
    file
}

pub(crate) fn delete_compression(metadata: &TableMetadata) -> Result<Compression> {
    Ok(Settings::new(metadata)?.properties.compression(&"pos".into()))
}

/// Sets the row count and metrics in `file`, the entry of a Parquet delete file that holds
/// `positions`. The bounds of the path column are not truncated, since readers that do not know
/// `referenced_data_file` use them to find the data file.
pub(crate) fn describe_positions(file: &mut DataFile, positions: &PositionsByFile) {
    let mut paths = ColumnMetrics::new(reserved::DELETE_FILE_PATH);
    paths.lower_bound = positions.keys().next().map(|path| path.as_bytes().into());
    paths.upper_bound = positions.keys().next_back().map(|path| path.as_bytes().into());
    file.columns = vec![paths];
    file.record_count = positions.values().map(RoaringTreemap::len).sum::<u64>() as i64;
    file.split_offsets.clear();
}

pub(crate) fn encode_positions(
    positions: &PositionsByFile,
    compression: Compression,
) -> Result<Vec<u8>> {
    let schema = arrow_schema(&reserved::position_delete_columns())?;
    let properties = WriterProperties::builder()
        .set_compression(compression)
        .set_statistics_truncate_length(None)
        .set_column_dictionary_enabled("pos".into(), false);
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);
    let mut writer =
        ArrowWriter::try_new_with_options(Vec::new(), schema.clone(), options).or_invalid()?;
    for (path, positions) in positions {
        let mut rest = positions.iter().map(|position| position as i64).peekable();
        while rest.peek().is_some() {
            let positions: Int64Array = rest.by_ref().take(8192).collect();
            let paths: ArrayRef = Arc::new(StringArray::new_repeated(path, positions.len()));
            let batch = RecordBatch::try_new(schema.clone(), vec![paths, Arc::new(positions)]);
            writer.write(&batch.or_invalid()?).or_invalid()?;
        }
    }
    writer.into_inner().or_invalid()
}
