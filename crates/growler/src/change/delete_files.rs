//! Writing the position delete files or deletion vectors of a merge-on-read change.

use growler_format::manifest::{Content, DataFile};
use growler_format::{FormatVersion, Result};
use growler_plan::FileTask;
use roaring::RoaringTreemap;

use super::row_change::RowChange;
use crate::read::deleted_positions;
use crate::write::deletes::DeleteWriter;

impl RowChange {
    pub(super) async fn write_deletes(
        &mut self,
        mut deletes: Vec<(FileTask, RoaringTreemap)>,
    ) -> Result<()> {
        // Readers ignore a data file's older position deletes once it has a deletion vector, so the
        // new vector must include them.
        let writes_vectors = self.metadata.format_version() >= FormatVersion::V3;
        for (task, positions) in deletes.iter_mut().filter(|_| writes_vectors) {
            let files = task.deletes().iter().map(|delete| delete.file());
            let earlier = files.filter(|file| file.content == Content::PositionDeletes);
            let earlier: Vec<DataFile> = earlier.cloned().collect();
            if !earlier.is_empty() {
                *positions |= deleted_positions(self.table.context(), task).await?;
            }
            let replaced = earlier.into_iter().filter(|file| file.deleted_data_file().is_some());
            self.snapshot.files.removed.extend(replaced);
        }
        let writer = DeleteWriter {
            context: self.table.context(),
            metadata: &self.metadata,
            new_files: (!self.options.discard).then_some(&self.snapshot.new_files),
        };
        let (tasks, positions): (Vec<_>, Vec<_>) = deletes.into_iter().unzip();
        let deletes = Vec::from_iter(tasks.iter().map(FileTask::file).zip(positions));
        let files = writer.write(deletes).await?;
        self.snapshot.files.added.extend(files);
        Ok(())
    }
}
