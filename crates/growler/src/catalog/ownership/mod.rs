//! Tracking every name under which a table is registered, in any catalog. The names share the
//! table's files, so a command run under one name must not delete files that another still needs.
//!
//! Each name has a record, which is a small file in the table's folder.

mod records;
mod register;

use growler_format::{Error, Result};

pub(crate) use records::NameRecords;
pub(super) use records::State;
pub(crate) use register::EarlierNames;

use self::records::Record;
use super::layout::check_in_place;
use super::{CatalogTable, FullName, TableVersion};

/// A table's names, as recorded in its folder and as found in one catalog.
struct KnownNames {
    records: NameRecords,
    own: FullName,
    /// The other names under which the same catalog has the table now.
    aliases: Vec<FullName>,
}

impl CatalogTable {
    /// Describes the table's other names, as found in its folder's records and in this catalog.
    pub(crate) async fn other_names(&self, current: &TableVersion) -> Result<Vec<String>> {
        if !self.is_named() {
            return Ok(Vec::new());
        }
        let KnownNames { records, own, aliases } = self.known_names(current).await?;
        let mut names = records.names_besides(&own, &aliases);
        names.extend(aliases.iter().map(FullName::to_string));
        names.sort();
        names.dedup();
        Ok(names)
    }

    /// Drops the table from the catalog, and records the drop in the table's folder.
    pub(crate) async fn drop_name(mut self) -> Result<()> {
        // Ignore a failure to open the table, so that an unreadable table can still be dropped.
        let last = self.open().await.ok();
        self.catalog.drop_table(self.table.name()).await?;
        // Failing to record the drop is safe, so only warn. If the table is registered again, it
        // will appear to have two names. Growler will then merely keep files that it could have
        // deleted.
        if let Some(last) = last
            && let Err(error) = self.record_drop(&last).await
        {
            tracing::warn!(%error, "the table's folder does not record that the name was dropped");
        }
        Ok(())
    }

    async fn record_drop(&self, last: &TableVersion) -> Result<()> {
        // Stop if this table is a copy of another table's folder. Its metadata still has the
        // original's location, so the drop would be written to the original's records.
        check_in_place(last)?;
        let KnownNames { records, own, aliases } = self.known_names(last).await?;
        let is_untracked = records.stored.is_empty() && records.live().next().is_none();
        let record = match records.record_of(&own, &aliases) {
            Some(record) => record.clone(),
            None if is_untracked && aliases.is_empty() => Record::first(&last.metadata),
            None => return Ok(()),
        };
        let state = State::Dropped { last_version: last.file.clone() };
        records.write(&Record { state, ..record }).await
    }

    /// Records the name that the table was opened by as its only name, and marks the records of all
    /// other names as dropped.
    pub(crate) async fn take_over(&self, current: &TableVersion) -> Result<()> {
        check_in_place(current)?;
        let KnownNames { records, own, aliases } = self.known_names(current).await?;
        if let Some(alias) = aliases.first() {
            return Err(Error::invalid(format!("the table is also {alias}; drop that first")));
        }
        let runtime = self.context().runtime();
        let record = Record::new(runtime.uuid(), Some(own), State::Registered);
        records.write(&Record { taken_over_ms: Some(runtime.now_ms()), ..record }).await?;
        records.drop_where(|_| true).await
    }

    async fn known_names(&self, current: &TableVersion) -> Result<KnownNames> {
        let records = NameRecords::read(self.context().storage(), &current.metadata).await?;
        let own = self.full_name().await?;
        let recorded = records.live().filter_map(|record| record.name.clone());
        let recorded: Vec<_> =
            recorded.filter(|name| name.catalog == own.catalog && *name != own).collect();
        let mut aliases = self.catalog.names_of(&self.table, current, &recorded).await?;
        aliases.retain(|name| *name != own);
        Ok(KnownNames { records, own, aliases })
    }
}
