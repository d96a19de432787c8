//! Writing the delete files of a merge-on-read change: position delete files in v2, and deletion
//! vectors in v3.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use futures::{StreamExt, stream};
use growler_format::manifest::{ColumnMetrics, Content, DataFile, FileFormat};
use growler_format::{FormatVersion, Result, puffin, reserved};
use growler_plan::FileTask;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use roaring::RoaringTreemap;

use super::row_change::RowChange;
use crate::batch::arrow_schema;
use crate::io::failure::WithKind;
use crate::read::deleted_positions;
use crate::write::{FileNamer, Settings};

const VECTORS_PER_FILE: usize = 1000;

impl RowChange {
    pub(super) async fn write_deletes(
        &mut self,
        deletes: Vec<(FileTask, RoaringTreemap)>,
    ) -> Result<()> {
        let namer = FileNamer::new(self.table.context(), &self.metadata)?;
        if self.metadata.format_version() >= FormatVersion::V3 {
            return self.write_vectors(&namer, deletes).await;
        }
        let compression = Settings::new(&self.metadata)?.properties.compression(&"pos".into());
        let this = &*self;
        let writes = deletes.into_iter().map(|(task, positions)| {
            let path = namer.next(task.file().spec_id, &task.file().partition, "-deletes.parquet");
            async move {
                let encoding = move || {
                    encode_positions(delete_file(&task, &positions, path), &positions, compression)
                };
                let (file, bytes) = this.table.runtime().compute(encoding).await?;
                this.store(&file.path, bytes).await.map(|()| file)
            }
        });
        let files: Vec<Result<DataFile>> =
            stream::iter(writes.collect::<Vec<_>>()).buffered(16).collect().await;
        self.snapshot.files.added.extend(files.into_iter().collect::<Result<Vec<_>>>()?);
        Ok(())
    }

    async fn write_vectors(
        &mut self,
        namer: &FileNamer,
        mut deletes: Vec<(FileTask, RoaringTreemap)>,
    ) -> Result<()> {
        // Readers ignore a data file's older position deletes once it has a deletion vector, so the
        // new vector must include them.
        for (task, positions) in &mut deletes {
            let files = task.deletes().iter().map(|delete| delete.file());
            let earlier = files.filter(|file| file.content == Content::PositionDeletes);
            let earlier: Vec<DataFile> = earlier.cloned().collect();
            if !earlier.is_empty() {
                *positions |= deleted_positions(self.table.context(), task).await?;
            }
            let replaced = earlier.into_iter().filter(|file| file.deleted_data_file().is_some());
            self.snapshot.files.removed.extend(replaced);
            positions.optimize();
        }
        for deletes in deletes.chunks(VECTORS_PER_FILE) {
            let vectors =
                deletes.iter().map(|(task, positions)| (task.file().path.as_str(), positions));
            let (bytes, footer) = puffin::write_deletion_vectors(vectors)?;
            let path = namer.next(0, &[], "-deletes.puffin");
            for ((task, positions), blob) in deletes.iter().zip(footer.blobs) {
                let mut file = delete_file(task, positions, path.clone());
                file.format = FileFormat::Puffin;
                file.file_size = bytes.len() as i64;
                file.content_offset = Some(blob.offset as i64);
                file.content_size = Some(blob.length as i64);
                self.snapshot.files.added.push(file);
            }
            self.store(&path, bytes).await?;
        }
        Ok(())
    }

    async fn store(&self, path: &str, bytes: Vec<u8>) -> Result<()> {
        if self.options.discard {
            return Ok(());
        }
        self.snapshot.new_files.write(path, bytes).await
    }
}

/// Builds the manifest entry of a delete file for the data file of `task`. The entry takes the data
/// file's partition and spec, even if that spec is no longer the table's current one.
fn delete_file(task: &FileTask, positions: &RoaringTreemap, path: String) -> DataFile {
    let data = task.file();
    let mut file = DataFile::default();
    file.content = Content::PositionDeletes;
    file.path = path;
    file.record_count = positions.len() as i64;
    file.spec_id = data.spec_id;
    file.partition = data.partition.clone();
    file.referenced_data_file = Some(data.path.as_str().into());
    file
}

fn encode_positions(
    mut file: DataFile,
    positions: &RoaringTreemap,
    compression: Compression,
) -> Result<(DataFile, Vec<u8>)> {
    let schema = arrow_schema(&reserved::position_delete_columns())?;
    let target = file.referenced_data_file.clone().unwrap_or_default();
    let properties = WriterProperties::builder()
        .set_compression(compression)
        .set_statistics_truncate_length(None)
        .set_column_dictionary_enabled("pos".into(), false);
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);
    let mut writer =
        ArrowWriter::try_new_with_options(Vec::new(), schema.clone(), options).or_invalid()?;
    let mut rest = positions.iter().map(|position| position as i64).peekable();
    while rest.peek().is_some() {
        let positions: Int64Array = rest.by_ref().take(8192).collect();
        let paths: ArrayRef = Arc::new(StringArray::new_repeated(&target, positions.len()));
        let batch = RecordBatch::try_new(schema.clone(), vec![paths, Arc::new(positions)]);
        writer.write(&batch.or_invalid()?).or_invalid()?;
    }
    let bytes = writer.into_inner().or_invalid()?;

    // Readers that do not know `referenced_data_file` use the bounds of the path column to find the
    // data file, so set both bounds to its full path.
    let mut paths = ColumnMetrics::new(reserved::DELETE_FILE_PATH);
    paths.lower_bound = Some(target.as_bytes().into());
    paths.upper_bound = paths.lower_bound.clone();
    file.columns = vec![paths];
    file.file_size = bytes.len() as i64;
    Ok((file, bytes))
}
