//! Making tasks from files that were planned elsewhere, such as by a catalog's server.

use std::sync::Arc;

use growler_format::manifest::{Content, DataFile};
use growler_format::{Error, Result};

use super::{Planner, count};
use crate::deletes::DeleteFile;
use crate::metrics::ScanMetrics;
use crate::task::FileTask;

impl Planner {
    /// Describes a delete file for [`Planner::given_file`].
    pub fn given_delete(&self, file: DataFile) -> Result<Arc<DeleteFile>> {
        if file.content == Content::EqualityDeletes && file.equality_ids.is_empty() {
            let error = Error::corrupt("its equality deletes have no key columns");
            return Err(error.in_file(&file.path));
        }
        let keys = self.keys(&file.equality_ids)?;
        Ok(Arc::new(DeleteFile {
            file,
            sequence_number: self.metadata.next_sequence_number(),
            keys,
        }))
    }

    /// Makes the tasks that read a data file. They apply exactly the given `deletes`, and have the
    /// planner's whole filter as their residual.
    pub fn given_file(
        &self,
        file: DataFile,
        deletes: Vec<Arc<DeleteFile>>,
        sequence_number: i64,
        metrics: &mut ScanMetrics,
    ) -> Result<Vec<FileTask>> {
        let residual = self.filter.clone();
        let task = FileTask { sequence_number, residual, deletes, ..self.task_for_new_file(file)? };
        count(&task, metrics);
        let mut tasks = Vec::new();
        task.split_into(self.split_bytes, &mut tasks);
        Ok(tasks)
    }
}
