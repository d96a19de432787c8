//! Finding the deletes that apply to a data file.

use std::sync::Arc;

use foldhash::HashMap;
use growler_format::manifest::{Content, DataFile, MetricsView};
use growler_format::{Error, FieldPath, Partition, Result, TableMetadata};
use serde::{Deserialize, Serialize};

use crate::condition::BoundColumn;
use crate::statistics::FileShape;

/// A delete file or a deletion vector.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct DeleteFile {
    pub(crate) file: DataFile,
    pub(crate) sequence_number: i64,
    pub(crate) keys: Arc<[FieldPath]>,
}

impl DeleteFile {
    /// The file, as its manifest describes it.
    pub fn file(&self) -> &DataFile {
        &self.file
    }

    /// The file's data sequence number.
    pub fn sequence_number(&self) -> i64 {
        self.sequence_number
    }

    /// The key columns of an equality delete file. They may include columns that the table has
    /// since dropped.
    pub fn keys(&self) -> &[FieldPath] {
        &self.keys
    }
}

/// The deletes of a scan, arranged for look-up by data file.
#[derive(Debug, Default)]
pub struct DeleteIndex {
    vectors: HashMap<Vec<u8>, Arc<DeleteFile>>,
    by_path: HashMap<Vec<u8>, SortedDeletes>,
    by_partition: HashMap<i32, HashMap<Partition, SortedDeletes>>,
    global: SortedDeletes,
    /// The key columns of all equality deletes, ordered by field id.
    keys: Vec<BoundColumn>,
    key_ids: Vec<i32>,
}

/// Deletes, ordered by sequence number.
type SortedDeletes = Vec<Arc<DeleteFile>>;

impl DeleteIndex {
    /// Builds the index from the delete files that [`Planner::deletes`](crate::Planner::deletes)
    /// returned for all delete manifests of the scan.
    pub fn new(
        metadata: &TableMetadata,
        deletes: impl IntoIterator<Item = DeleteFile>,
    ) -> Result<Self> {
        let mut deletes: Vec<Arc<DeleteFile>> = deletes.into_iter().map(Arc::new).collect();
        deletes.sort_by_key(|delete| delete.sequence_number);
        let mut index = Self::default();
        for delete in deletes {
            index.insert(metadata, delete)?;
        }
        Ok(index)
    }

    fn insert(&mut self, metadata: &TableMetadata, delete: Arc<DeleteFile>) -> Result<()> {
        for key in delete.keys() {
            if let Err(position) = self.key_ids.binary_search(&key.field.id) {
                self.key_ids.insert(position, key.field.id);
                self.keys.insert(position, BoundColumn::new(&key.as_column()));
            }
        }
        let file = delete.file();
        let is_equality = file.content == Content::EqualityDeletes;
        let group = match file.deleted_data_file() {
            Some(path) if file.is_deletion_vector() => {
                return match self.vectors.insert(path.to_vec(), delete.clone()) {
                    Some(_) => Err(Error::corrupt("it has two deletion vectors")
                        .in_file(String::from_utf8_lossy(path))),
                    None => Ok(()),
                };
            }
            None if file.is_deletion_vector() => {
                let error = Error::corrupt("a deletion vector names no data file");
                return Err(error.in_file(&file.path));
            }
            Some(path) => self.by_path.entry(path.to_vec()).or_default(),
            None if is_equality && metadata.spec_by_id(file.spec_id)?.is_unpartitioned() => {
                &mut self.global
            }
            None => {
                let of_spec = self.by_partition.entry(file.spec_id).or_default();
                of_spec.entry(file.partition.clone()).or_default()
            }
        };
        group.push(delete);
        Ok(())
    }

    /// The ids of the key columns of all equality deletes, in ascending order.
    pub(crate) fn key_ids(&self) -> &[i32] {
        &self.key_ids
    }

    /// Returns the deletes that apply to the data file `file`. `key_metrics` holds that file's
    /// metrics for each column in [`Self::key_ids`], in the same order.
    #[inline]
    pub(crate) fn find(
        &self,
        file: &DataFile,
        sequence_number: i64,
        key_metrics: &[MetricsView<'_>],
    ) -> Vec<Arc<DeleteFile>> {
        let path = file.path.as_bytes();
        let vector =
            self.vectors.get(path).filter(|vector| vector.sequence_number >= sequence_number);
        let in_partition =
            self.by_partition.get(&file.spec_id).and_then(|of_spec| of_spec.get(&file.partition));

        let applies = |delete: &&Arc<DeleteFile>| match delete.file.content {
            Content::EqualityDeletes => {
                delete.sequence_number > sequence_number
                    && self.may_share_a_key(delete, file, key_metrics)
            }
            // Position deletes apply only if the data file has no deletion vector, because a vector
            // already includes them.
            _ => vector.is_none(),
        };
        let groups =
            [Some(&self.global), in_partition, self.by_path.get(path)].into_iter().flatten();
        let new_enough = groups.flat_map(|group| {
            &group[group.partition_point(|it| it.sequence_number < sequence_number)..]
        });
        new_enough.filter(applies).chain(vector).cloned().collect()
    }

    fn may_share_a_key(
        &self,
        delete: &DeleteFile,
        file: &DataFile,
        key_metrics: &[MetricsView<'_>],
    ) -> bool {
        let keys = self.keys.iter().zip(key_metrics);
        keys.filter(|(key, _)| delete.file.equality_ids.contains(&key.id)).all(|(key, metrics)| {
            let deleted = FileShape::of(&delete.file).summarize(key, &delete.file.metrics(key.id));
            deleted.may_overlap(&FileShape::of(file).summarize(key, metrics))
        })
    }
}
