//! The updates that a commit applies to table metadata. They serialise to the REST protocol's JSON.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    HistoryEntry, MAIN_BRANCH, MetadataLogEntry, Snapshot, SnapshotRef, TableMetadata,
    highest_partition_id,
};
use crate::partition::PartitionSpec;
use crate::properties::PREVIOUS_VERSIONS_MAX;
use crate::schema::Schema;
use crate::sort::SortOrder;
use crate::version::FormatVersion;
use crate::{Error, ErrorKind, Result};

/// One change to table metadata.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "kebab-case", rename_all_fields = "kebab-case")]
#[non_exhaustive]
pub enum Update {
    /// Raises the format version.
    UpgradeFormatVersion {
        /// The new version.
        format_version: FormatVersion,
    },
    /// Adds a schema, which is not yet current.
    AddSchema {
        /// The schema, with an unused id.
        schema: Arc<Schema>,
    },
    /// Makes a schema current.
    SetCurrentSchema {
        /// The schema's id.
        schema_id: i32,
    },
    /// Adds a partition spec, which is not yet used.
    AddSpec {
        /// The spec, with an unused id.
        spec: Arc<PartitionSpec>,
    },
    /// Chooses the partition spec for new files.
    SetDefaultSpec {
        /// The spec's id.
        spec_id: i32,
    },
    /// Removes partition specs that no snapshot uses.
    RemovePartitionSpecs {
        /// The specs' ids.
        spec_ids: Vec<i32>,
    },
    /// Adds a sort order, which is not yet used.
    AddSortOrder {
        /// The order, with an unused id.
        sort_order: SortOrder,
    },
    /// Chooses the sort order for new files.
    SetDefaultSortOrder {
        /// The order's id.
        sort_order_id: i32,
    },
    /// Adds a snapshot, to which no ref points yet.
    AddSnapshot {
        /// The snapshot.
        snapshot: Arc<Snapshot>,
    },
    /// Creates or moves a branch or tag.
    SetSnapshotRef {
        /// The ref's name.
        ref_name: String,
        /// The ref's new state.
        #[serde(flatten)]
        reference: SnapshotRef,
    },
    /// Removes a branch or tag, but not its snapshots.
    RemoveSnapshotRef {
        /// The ref's name.
        ref_name: String,
    },
    /// Removes snapshots, along with their statistics and any refs that point to them.
    RemoveSnapshots {
        /// The snapshots' ids.
        snapshot_ids: Vec<i64>,
    },
    /// Changes the folder under which new files are written.
    SetLocation {
        /// The folder.
        location: String,
    },
    /// Sets properties.
    SetProperties {
        /// The keys and their new values.
        updates: BTreeMap<String, String>,
    },
    /// Removes properties.
    RemoveProperties {
        /// The properties' keys.
        removals: Vec<String>,
    },
}

impl Update {
    /// Fails with [`ErrorKind::Conflict`] if another commit has changed what this update replaces.
    /// `then` is the version that the update was made for, and `now` is the latest version.
    pub fn check_unchanged(&self, then: &TableMetadata, now: &TableMetadata) -> Result<()> {
        let schema = then.schemas != now.schemas || then.schema != now.schema;
        let spec = then.specs != now.specs || then.spec != now.spec;
        let order = then.sort_orders != now.sort_orders || then.sort_order != now.sort_order;
        let conflict = |what: String| {
            Err(Error::new(ErrorKind::Conflict, format!("another writer has {what}")))
        };
        let changed = match self {
            // A schema change also conflicts with a concurrent change of the partition spec or sort
            // order. The new spec or order might use a column that this schema change drops.
            Self::AddSchema { .. } | Self::SetCurrentSchema { .. } if schema || spec || order => {
                "schema or layout"
            }
            Self::SetCurrentSchema { .. }
            | Self::AddSchema { .. }
            | Self::RemovePartitionSpecs { .. }
                if then.refs != now.refs && self.depends_on_rows(now) =>
            {
                "rows"
            }
            Self::AddSpec { .. }
            | Self::SetDefaultSpec { .. }
            | Self::RemovePartitionSpecs { .. }
                if schema || spec =>
            {
                "schema or partitioning"
            }
            Self::AddSortOrder { .. } | Self::SetDefaultSortOrder { .. } if schema || order => {
                "schema or sort order"
            }
            Self::SetSnapshotRef { ref_name, .. } | Self::RemoveSnapshotRef { ref_name }
                if then.refs.get(ref_name) != now.refs.get(ref_name) =>
            {
                let to = now.refs.get(ref_name).map(|it| format!("snapshot {}", it.snapshot_id));
                let to = to.as_deref().unwrap_or("nothing");
                return conflict(format!("pointed `{ref_name}` to {to}"));
            }
            _ => return Ok(()),
        };
        conflict(format!("changed the table's {changed}"))
    }

    /// Whether the update's validity depends on the rows that the table holds. It does if the
    /// update removes a spec, drops the source column of a partition field, or makes a column
    /// required.
    pub(super) fn depends_on_rows(&self, table: &TableMetadata) -> bool {
        let next = match self {
            Self::AddSchema { schema } => Some(schema),
            Self::SetCurrentSchema { schema_id } => {
                table.schemas.iter().find(|it| it.id() == *schema_id)
            }
            _ => return matches!(self, Self::RemovePartitionSpecs { .. }),
        };
        next.is_some_and(|next| {
            table.specs.iter().any(|spec| table.lost_source(spec, next).is_some())
                || !table.schema.newly_required_in(next).is_empty()
        })
    }
}

impl TableMetadata {
    /// Applies `update`. `now_ms` is the current time, in milliseconds from 1970.
    pub fn apply(&mut self, update: &Update, now_ms: i64) -> Result<()> {
        // Never move the time backwards, even if this machine's clock is behind: readers need the
        // snapshot log to be in time order.
        self.last_updated_ms = self.last_updated_ms.max(now_ms);
        let unlisted =
            |what: &str, id: &i32| Error::invalid(format!("the table has no {what} {id}"));
        match update {
            Update::UpgradeFormatVersion { format_version } => {
                self.format_version = self.format_version.max(*format_version);
                // A v1 table may lack the UUID that later versions need. This crate has no random
                // source, so the UUID is a hash of the location and the time.
                let seed = format!("{}@{}", self.location, self.last_updated_ms);
                let bytes = murmur3::murmur3_x64_128_of_slice(seed.as_bytes(), 0).to_le_bytes();
                self.table_uuid.get_or_insert(uuid::Builder::from_random_bytes(bytes).into_uuid());
            }
            Update::AddSchema { schema } => {
                schema.validate()?;
                schema.check_version(self.format_version)?;
                self.last_column_id = self.last_column_id.max(schema.highest_id());
                self.schemas.push(schema.clone());
            }
            Update::SetCurrentSchema { schema_id } => {
                let schema = self.schemas.iter().find(|schema| schema.id() == *schema_id);
                self.schema = schema.ok_or_else(|| unlisted("schema", schema_id))?.clone();
            }
            Update::AddSpec { spec } => {
                self.specs.push(spec.clone());
                self.last_partition_id =
                    self.last_partition_id.max(highest_partition_id(&self.specs));
            }
            Update::RemovePartitionSpecs { spec_ids } if spec_ids.contains(&self.spec.spec_id) => {
                return Err(Error::invalid("the current partition spec cannot be removed"));
            }
            Update::RemovePartitionSpecs { spec_ids } => {
                self.specs.retain(|spec| !spec_ids.contains(&spec.spec_id))
            }
            Update::SetDefaultSpec { spec_id } => self.spec = self.spec_by_id(*spec_id)?.clone(),
            Update::AddSortOrder { sort_order } => self.sort_orders.push(sort_order.clone()),
            Update::SetDefaultSortOrder { sort_order_id } => {
                let order = self.sort_orders.iter().find(|order| order.order_id == *sort_order_id);
                self.sort_order =
                    order.ok_or_else(|| unlisted("sort order", sort_order_id))?.clone();
            }
            Update::AddSnapshot { snapshot } => self.add_snapshot(snapshot)?,
            Update::SetSnapshotRef { ref_name, reference } => {
                let snapshot_id = self.snapshot(reference.snapshot_id)?.snapshot_id;
                let before = self.refs.insert(ref_name.clone(), reference.clone());
                let has_moved = before.is_none_or(|before| before.snapshot_id != snapshot_id);
                if ref_name == MAIN_BRANCH && has_moved {
                    let timestamp_ms = self.last_updated_ms;
                    self.history.push(HistoryEntry { timestamp_ms, snapshot_id });
                }
            }
            Update::RemoveSnapshotRef { ref_name } => _ = self.refs.remove(ref_name),
            Update::RemoveSnapshots { snapshot_ids } => self.remove_snapshots(snapshot_ids),
            Update::SetLocation { location } => self.location.clone_from(location),
            Update::SetProperties { updates } => self.properties.extend(updates.clone()),
            Update::RemoveProperties { removals } => {
                self.properties.retain(|key, _| !removals.contains(key))
            }
        }
        Ok(())
    }

    fn add_snapshot(&mut self, snapshot: &Arc<Snapshot>) -> Result<()> {
        let id = snapshot.snapshot_id;
        if self.find_snapshot(id).is_some()
            || snapshot.sequence_number < self.next_sequence_number()
            || snapshot.first_row_id < self.next_row_id()
        {
            let message = format!("snapshot {id} reuses an id, a sequence number or row ids");
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        self.last_sequence_number = snapshot.sequence_number;
        if let (Some(first), Some(count)) = (snapshot.first_row_id, snapshot.added_rows) {
            self.next_row_id = first.saturating_add(count);
        }
        self.snapshot_positions.insert(id, self.snapshots.len());
        self.snapshots.push(snapshot.clone());
        Ok(())
    }

    /// Removes the snapshot log entries added since the version `base`, except for the last one.
    /// When one commit adds several snapshots, only the last ever becomes current, so time travel
    /// must not find the others.
    pub fn drop_intermediate_history(&mut self, base: &Self) {
        let last = self.history.len().saturating_sub(1);
        self.history.drain(base.history.len().min(last)..last);
    }

    /// Adds the metadata file at `location`, which holds the version `previous`, to the metadata
    /// log. Returns the oldest entries, if any had to be removed to keep the log within its limit.
    pub fn log_previous(
        &mut self,
        location: &str,
        previous: &Self,
    ) -> Result<Vec<MetadataLogEntry>> {
        let keep = self.get(PREVIOUS_VERSIONS_MAX)?.max(1);
        let timestamp_ms = previous.last_updated_ms;
        self.metadata_log.push(MetadataLogEntry { timestamp_ms, metadata_file: location.into() });
        Ok(self.metadata_log.drain(..self.metadata_log.len().saturating_sub(keep)).collect())
    }
}
