//! One name of a table in one catalog, and how it stands to the table's other names.

use growler_format::{Error, ErrorKind, Result};

use super::records::{FullName, Record, Records, State};
use super::{Backend, TableName, Version, metadata_folder};
use crate::catalog::Access;
use crate::io::storage::{Location, is_in};

/// A table's entry in its catalog.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub(crate) catalog: &'a dyn Backend,
    pub(crate) name: &'a TableName,
    pub(crate) access: &'a Access,
}

impl Entry<'_> {
    pub(crate) async fn full_name(&self) -> Result<FullName> {
        Ok(FullName { catalog: self.catalog.identity().await?, table: self.name.to_string() })
    }

    /// The table's other names, as far as its folder and this catalog show them.
    pub(crate) async fn other_names(&self, current: &Version) -> Result<Vec<String>> {
        let records = Records::read(&self.access.storage, &current.metadata).await?;
        let own = self.full_name().await?;
        let aliases = self.aliases(current, &records, &own).await?;
        let mut names = recorded_besides(&records, own_record(&records, &own, &aliases));
        names.extend(aliases.iter().map(FullName::to_string));
        names.sort();
        names.dedup();
        Ok(names)
    }

    /// Whether the folder records no other name. It costs less than [`Entry::other_names`].
    pub(crate) async fn is_only_recorded_name(&self, current: &Version) -> Result<bool> {
        let records = Records::read(&self.access.storage, &current.metadata).await?;
        let own = self.full_name().await?;
        Ok(recorded_besides(&records, own_record(&records, &own, &[])).is_empty())
    }

    /// Records that this name, which had the version `last`, is gone.
    pub(crate) async fn record_drop(&self, last: &Version) -> Result<()> {
        // The records that a copy leads to are the original's.
        check_in_place(last)?;
        let records = Records::read(&self.access.storage, &last.metadata).await?;
        let own = self.full_name().await?;
        let aliases = self.aliases(last, &records, &own).await?;
        let is_untracked = records.stored.is_empty() && records.live().next().is_none();
        let record = match own_record(&records, &own, &aliases) {
            Some(record) => record.clone(),
            None if is_untracked && aliases.is_empty() => Record::first(&last.metadata),
            None => return Ok(()),
        };
        let state = State::Dropped { last_version: last.file.clone() };
        records.write(&Record { state, ..record }).await
    }

    /// Records that this is the table's only name.
    pub(crate) async fn record_take_over(&self, current: &Version) -> Result<()> {
        check_in_place(current)?;
        let records = Records::read(&self.access.storage, &current.metadata).await?;
        let own = self.full_name().await?;
        if let Some(alias) = self.aliases(current, &records, &own).await?.first() {
            return Err(Error::invalid(format!("the table is also {alias}; drop that first")));
        }
        let record = Record::new(self.access.runtime.uuid(), Some(own), State::Registered);
        let taken_over_ms = Some(self.access.runtime.now_ms());
        records.write(&Record { taken_over_ms, ..record }).await?;
        records.drop_where(|_| true).await
    }

    /// The other names under which this catalog has the table now.
    async fn aliases(
        &self,
        current: &Version,
        records: &Records,
        own: &FullName,
    ) -> Result<Vec<FullName>> {
        let recorded = records.live().filter_map(|record| record.name.clone());
        let likely: Vec<_> =
            recorded.filter(|name| name.catalog == own.catalog && name != own).collect();
        let mut names = self.catalog.names_of(current, &likely, self.access).await?;
        names.retain(|name| name != own);
        Ok(names)
    }
}

/// The record that stands for the name `own`. After a rename it has an earlier name in the same
/// catalog, and the name that another program gave the table has a record without one.
fn own_record<'a>(
    records: &'a Records,
    own: &FullName,
    aliases: &[FullName],
) -> Option<&'a Record> {
    let closeness = |record: &Record| match &record.name {
        Some(name) if name == own => Some(2),
        Some(name) if name.catalog == own.catalog && !aliases.contains(name) => Some(1),
        Some(_) => None,
        None => Some(0),
    };
    let ranked = records.live().filter_map(|record| Some((closeness(record)?, record)));
    ranked.max_by_key(|(closeness, _)| *closeness).map(|(_, record)| record)
}

fn recorded_besides(records: &Records, own: Option<&Record>) -> Vec<String> {
    let others = records.live().filter(|record| own.is_none_or(|own| own.id != record.id));
    others.map(Record::describe).collect()
}

/// Fails if the metadata file lies outside the table that it describes. It is then a copy, and all
/// the files that it leads to are the original's.
pub(crate) fn check_in_place(version: &Version) -> Result<()> {
    let Some(file) = &version.file else { return Ok(()) };
    let location = version.metadata.location();
    let folder = Location::parse(file.rsplit_once('/').map_or(".", |(folder, _)| folder));
    let folder = folder.canonical()? + "/";
    let usual = format!("{location}/metadata");
    for own in [location, &usual, &metadata_folder(&version.metadata)] {
        if is_in(&folder, &Location::parse(own).canonical()?) {
            return Ok(());
        }
    }
    let message = format!(
        "the table's metadata places it at {location}, so it was moved or copied, and its files \
         may be another table's"
    );
    Err(Error::new(ErrorKind::ReadOnly, message).in_file(file))
}
