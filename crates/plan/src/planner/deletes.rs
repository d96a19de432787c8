//! Reading a delete manifest.

use std::sync::Arc;

use foldhash::HashMap;
use growler_format::manifest::{Content, ManifestFile};
use growler_format::{Error, FieldPath, Result};

use super::Planner;
use crate::deletes::DeleteFile;
use crate::evaluate::Verdict;
use crate::metrics::ScanMetrics;
use crate::statistics::{FileMetrics, PartitionValues, with_metrics};

impl Planner {
    /// Reads a delete manifest, and returns the delete files that may apply to a row that matches
    /// the scan's filter.
    pub fn deletes(
        &self,
        manifest: &ManifestFile,
        bytes: &[u8],
        metrics: &mut ScanMetrics,
    ) -> Result<Vec<DeleteFile>> {
        metrics.metadata_bytes_read += bytes.len() as u64;
        let (spec, projection) = self.projection(manifest)?;
        let mut keys_by_ids: HashMap<Box<[i32]>, Arc<[FieldPath]>> = HashMap::default();
        let mut deletes = Vec::new();
        self.for_each_live(manifest, bytes, |entry| {
            let partition = PartitionValues { spec, values: &entry.partition };
            if projection.inclusive().evaluate(&partition) == Verdict::None {
                metrics.skipped_delete_files += 1;
                return Ok(());
            }
            let mut file = entry.to_file()?;
            let is_equality = file.content == Content::EqualityDeletes;
            let is_ruled_out = |columns: &FileMetrics<'_>| self.is_ruled_out(columns);
            if !self.all_deletes && with_metrics(entry, &self.prunable_columns(&file), is_ruled_out)
            {
                metrics.skipped_delete_files += 1;
                return Ok(());
            }
            metrics.indexed_delete_files += 1;
            *match (is_equality, file.is_deletion_vector()) {
                (true, _) => &mut metrics.equality_delete_files,
                (_, true) => &mut metrics.dvs,
                _ => &mut metrics.positional_delete_files,
            } += 1;
            file.columns = entry.to_columns()?;
            if is_equality && file.equality_ids.is_empty() {
                let error = Error::corrupt("its equality deletes have no key columns");
                return Err(error.in_file(&file.path));
            }
            let keys = match keys_by_ids.get(&file.equality_ids) {
                Some(keys) => keys,
                None => keys_by_ids
                    .entry(file.equality_ids.clone())
                    .or_insert(self.keys(&file.equality_ids)?),
            };
            let sequence_number = entry.sequence_number.unwrap_or(0);
            deletes.push(DeleteFile { file, sequence_number, keys: keys.clone() });
            Ok(())
        })?;
        Ok(deletes)
    }

    pub(super) fn keys(&self, field_ids: &[i32]) -> Result<Arc<[FieldPath]>> {
        let key = |id: &i32| {
            let column = self.schema.column_by_id(*id).or_else(|| self.metadata.column_by_id(*id));
            let missing = || format!("no schema has field {id}, a key of equality deletes");
            column.ok_or_else(|| Error::corrupt(missing()))?.to_path()
        };
        field_ids.iter().map(key).collect()
    }
}
