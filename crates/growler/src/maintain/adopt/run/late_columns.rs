//! Adding the columns that a Hive-style table's catalog has declared since the last run.
//!
//! Files that were adopted earlier may already hold such a column, under any spelling and with any
//! type. So their footers are read again, and are checked against the column like those of new
//! files.

use futures::{StreamExt, TryStreamExt};
use growler_format::properties::NAME_MAPPING;
use growler_format::{Error, Field, Result, words};

use super::add_files::REMOTE_FOOTERS_AT_ONCE;
use super::{Adoption, Changes, set_property};
use crate::commit::{Change, PendingCommit};
use crate::io::storage::if_found;
use crate::maintain::adopt::entries::Footers;
use crate::maintain::adopt::format::read_footer;
use crate::maintain::adopt::schema_merge::{Match, find, typed};
use crate::scan::Scan;

impl Adoption<'_> {
    pub(super) async fn add_late_columns(&mut self) -> Result<()> {
        let Some(declared) = self.folder.declared.as_ref().filter(|_| self.has_columns) else {
            return Ok(());
        };
        let before = self.metadata.name_mapping()?.unwrap_or_default();
        let mut mapping = before.clone();
        mapping.unhide(|name| declared.has_column(name));
        let known = self.metadata.schema().fields();
        let is_new = |it: Field| matches!(find(&it.name, known, Some(&mapping)), Ok(Match::New));
        if mapping == before && !declared.columns.iter().cloned().filter_map(typed).any(is_new) {
            return Ok(());
        }
        let json = serde_json::to_string(&mapping).map_err(Error::invalid)?;
        let mut updates = vec![set_property(NAME_MAPPING.key, json)];
        self.apply(&updates)?;
        let schemas =
            if mapping == before { Footers::default() } else { self.adopted_schemas().await? };
        let mut changes = Changes::default();
        self.add_files(Vec::new(), schemas, &mut changes).await?;
        updates.extend(changes.updates);
        if !self.is_dry_run {
            let mut pending = PendingCommit::new(&self.table);
            pending.changes.push(Change::Metadata(updates));
            self.adopt.reporter.committing();
            pending.commit().await?;
            self.metadata = self.table.metadata();
        }
        Ok(())
    }

    /// Reads the schemas of the table's adopted files. A file with field ids is taken to be one
    /// that the table wrote itself, and is skipped.
    async fn adopted_schemas(&mut self) -> Result<Footers> {
        let (table, reading, declared) =
            (self.table.clone(), self.reexamining(), self.declared_types()?);
        let tasks = Scan::new(&table, self.metadata.clone()).split_size(u64::MAX).tasks();
        let footers = tasks.map_ok(move |task| {
            let (path, size) = (task.file().path.clone(), task.file().file_size as u64);
            let footer = read_footer(table.clone(), path.clone(), size, reading, declared.clone());
            async { if_found(footer.await).map_err(|error| error.in_file(path)) }
        });
        let mut footers = footers.try_buffered(REMOTE_FOOTERS_AT_ONCE).boxed();
        let mut schemas = Footers::default();
        let mut rewritten = 0;
        while let Some(footer) = footers.try_next().await? {
            match footer {
                Some(footer) if footer.fields.iter().any(|field| field.id != 0) => rewritten += 1,
                Some(footer) => schemas.push(footer),
                None => {}
            }
            schemas.files.clear();
        }
        if rewritten > 0 {
            self.folder.notes.insert(format!(
                "the newly declared columns are null in {} that the table wrote before it had them",
                words::count(rewritten, "file")
            ));
        }
        Ok(schemas)
    }
}
