//! Changing a table's schema, partition spec, sort order, clustering and properties. No data file
//! is rewritten.

use std::collections::BTreeMap;

use arrow::datatypes::Schema as ArrowSchema;
use growler_format::properties::{self, FORMAT_VERSION, GC_DISABLED_BY, GC_ENABLED, REGISTERED_AS};
use growler_format::{
    ColumnChange, Error, Field, FormatVersion, Limits, Result, Schema, SpecUsage, TableMetadata,
    Update,
};

use super::alter_checks::checked_updates;
use super::{Transaction, check_properties, with_implied_properties};
use crate::batch::iceberg_schema;
use crate::change::PartitionBy;
use crate::commit::{Commit, TableOperations};
use crate::curves::{Curve, change_clustering, check_keys_survive};

/// Changes to a table's columns, layout and properties, for [`Table::alter`](crate::Table::alter).
///
/// The format version is changed first. The column changes follow in the order given, and all other
/// changes come last. A nested column is named by its path, such as `address.zip` or
/// `items.element.price`.
///
/// ```
/// use growler::{Alter, Curve, FormatVersion, Table};
///
/// # #[tokio::main]
/// # async fn main() -> growler::Result<()> {
/// # let folder = tempfile::tempdir()?;
/// let table = Table::create(&folder, "id int not null, ts timestamptz, old string").await?;
/// let columns = Alter::new().format_version(FormatVersion::V3).add_column("rank int");
/// let columns = columns.drop_column("old").rename_column("ts", "at").move_column("at", None);
/// table.alter(columns.widen_column("id", "long").make_optional("id")).await?;
///
/// let layout = Alter::new().partition_by("day(at)").sort_by("id").set_default("rank", Some("0"));
/// table.alter(layout.cluster_by(["id", "rank"]).cluster_curve(Curve::ZOrder)).await?;
/// assert_eq!(table.cluster_keys()?, ["id", "rank"]);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Alter {
    format_version: Option<FormatVersion>,
    columns: Vec<Edit>,
    partition_by: Option<PartitionBy>,
    sort_by: Option<String>,
    cluster_by: Option<Vec<String>>,
    curve: Option<Curve>,
    properties: BTreeMap<String, Option<String>>,
}

#[derive(Clone, Debug)]
enum Edit {
    Definition(String),
    Change(ColumnChange),
}

// Shows only the keys of properties, since a value may be a secret such as an access key.
impl std::fmt::Debug for Alter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Alter")
            .field("columns", &self.columns)
            .field("partition_by", &self.partition_by)
            .field("properties", &self.properties.keys())
            .finish_non_exhaustive()
    }
}

impl Alter {
    /// Makes the changes in a commit of their own.
    pub(crate) async fn commit(self, table: &TableOperations) -> Result<Commit> {
        // The property `REGISTERED_AS` marks a table that had no catalog and was then registered in
        // one. A marked table refuses commits through its folder. The one exception is a change
        // that only removes the mark, which takes the table back from the catalog.
        if self.properties.contains_key(REGISTERED_AS.key)
            && table.metadata().properties().contains_key(REGISTERED_AS.key)
            && let [Update::RemoveProperties { removals }, Update::SetProperties { updates }] =
                &self.clone().updates(&table.metadata(), &table.limits(), None)?[..]
            && removals == &[REGISTERED_AS.key]
            && updates.is_empty()
        {
            table.reclaim().await?;
        }
        let mut transaction = Transaction::new(table);
        transaction.alter(self).await?;
        transaction.commit().await
    }

    /// Starts an empty list of changes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a column: `"note string"`, `"address.zip string"`, or in v3 `"rank int not null default
    /// 0"`.
    pub fn add_column(mut self, definition: impl Into<String>) -> Self {
        self.columns.push(Edit::Definition(definition.into()));
        self
    }

    /// Drops a column. A column that is added later under the same name is new, and does not get
    /// the old values.
    pub fn drop_column(self, name: impl Into<String>) -> Self {
        self.change(ColumnChange::Drop(name.into()))
    }

    /// Renames a column. For a nested column, `new_name` is only the last part of the path.
    pub fn rename_column(self, name: impl Into<String>, new_name: impl Into<String>) -> Self {
        self.change(ColumnChange::Rename(name.into(), new_name.into()))
    }

    /// Moves a column to just after the column `after`, which must be in the same struct. If
    /// `after` is `None`, the column becomes the first.
    pub fn move_column(self, name: impl Into<String>, after: Option<&str>) -> Self {
        self.change(ColumnChange::Move(name.into(), after.map(Into::into)))
    }

    /// Widens `int` to `long`, `float` to `double`, a decimal to more digits, or in v3 `date` to
    /// `timestamp`.
    pub fn widen_column(self, name: impl Into<String>, to: impl ToString) -> Self {
        self.change(ColumnChange::Widen(name.into(), to.to_string()))
    }

    /// Lets a required column be null.
    pub fn make_optional(self, name: impl Into<String>) -> Self {
        self.change(ColumnChange::MakeOptional(name.into()))
    }

    /// Sets or clears the column's write default: the value that later writes store if their input
    /// lacks the column. Needs format version 3.
    pub fn set_default(self, name: impl Into<String>, value: Option<&str>) -> Self {
        self.change(ColumnChange::SetDefault(name.into(), value.map(Into::into)))
    }

    /// Sets the identifier fields, which an upsert uses as its key by default. The columns become
    /// required, so no row may have a null in them. An empty list clears the identifier fields.
    pub fn identifier_fields(self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.change(ColumnChange::Identify(columns.into_iter().map(Into::into).collect()))
    }

    /// Sets the partition spec for new files; `""` means unpartitioned. Existing files keep their
    /// partitions, and a scan's filter prunes both old and new files.
    pub fn partition_by(self, terms: impl Into<PartitionBy>) -> Self {
        Self { partition_by: Some(terms.into()), ..self }
    }

    /// Sets the sort order for new files; `""` means unsorted.
    pub fn sort_by(self, order: impl Into<String>) -> Self {
        Self { sort_by: Some(order.into()), ..self }
    }

    /// Chooses the columns or struct fields by which [compaction](crate::Table::compact) clusters
    /// rows. An empty list turns clustering off. Appends do not cluster.
    pub fn cluster_by(self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { cluster_by: Some(columns.into_iter().map(Into::into).collect()), ..self }
    }

    /// Chooses the space-filling curve, Hilbert or Z-order, by which compaction orders rows when it
    /// clusters them.
    pub fn cluster_curve(self, curve: Curve) -> Self {
        Self { curve: Some(curve), ..self }
    }

    /// Sets a table property.
    pub fn set_property(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.properties.insert(key.into(), Some(value.to_string()));
        self
    }

    /// Removes a table property.
    pub fn unset_property(mut self, key: impl Into<String>) -> Self {
        self.properties.insert(key.into(), None);
        self
    }

    /// Raises the format version. It cannot be lowered again.
    pub fn format_version(self, version: FormatVersion) -> Self {
        Self { format_version: Some(version), ..self }
    }

    fn change(mut self, change: ColumnChange) -> Self {
        self.columns.push(Edit::Change(change));
        self
    }

    /// The changes that add the columns of `input` which the table lacks.
    pub(super) fn adding_columns_of(input: &ArrowSchema, metadata: &TableMetadata) -> Result<Self> {
        let given = iceberg_schema(input, metadata.format_version())?;
        Self::new().add_missing(given.fields(), metadata.schema().fields(), &[])
    }

    fn add_missing(mut self, given: &[Field], known: &[Field], path: &[String]) -> Result<Self> {
        for field in given {
            let Some(position) = Schema::position(known, &field.name)? else {
                let optional = Field::new(0, field.name.clone(), field.ty.clone(), false);
                self = self.change(ColumnChange::Add(path.to_vec(), optional.into()));
                continue;
            };
            let known = &known[position];
            if std::mem::discriminant(&field.ty) == std::mem::discriminant(&known.ty) {
                let path = [path, std::slice::from_ref(&known.name)].concat();
                self = self.add_missing(field.ty.children(), known.ty.children(), &path)?;
            }
        }
        Ok(self)
    }

    pub(super) fn updates(
        mut self,
        metadata: &TableMetadata,
        limits: &Limits,
        usage: Option<&SpecUsage>,
    ) -> Result<Vec<Update>> {
        let mut next = metadata.clone();
        let mut all = Vec::new();
        let mut apply = |work_out: &dyn Fn(&TableMetadata) -> Result<Vec<Update>>| {
            work_out(&next)?
                .into_iter()
                .try_for_each(|update| next.apply(&update, 0).map(|()| all.push(update)))
        };
        if let Some(Some(number)) = self.properties.remove(FORMAT_VERSION.key) {
            self.format_version = Some(number.parse()?);
        }
        if let Some(version) = self.format_version {
            apply(&|it| it.change_format_version(version))?;
        }
        let columns = self.columns.into_iter().map(|edit| match edit {
            Edit::Definition(text) => ColumnChange::add(&text),
            Edit::Change(change) => Ok(change),
        });
        let columns = columns.collect::<Result<Vec<_>, Error>>()?;
        // A column in the sort order cannot be dropped. The order is being replaced anyway, so
        // clear it before dropping columns.
        if self.sort_by.is_some()
            && columns.iter().any(|change| matches!(change, ColumnChange::Drop(_)))
        {
            apply(&|it| it.change_sort_order(""))?;
        }
        let mut terms = self.partition_by.map(PartitionBy::into_terms).transpose()?;
        // If the column changes fail under the current partition spec, which is being replaced
        // anyway, replace the spec first.
        if let Some(terms) = terms.take_if(|terms| {
            metadata.change_columns(&columns, usage).is_err()
                && metadata.change_partitioning(terms).is_ok()
        }) {
            apply(&|it| it.change_partitioning(&terms))?;
        }
        if !columns.is_empty() {
            apply(&|it| it.change_columns(&columns, usage))?;
        }
        if let Some(terms) = terms {
            apply(&|it| it.change_partitioning(&terms))?;
        }
        if let Some(order) = &self.sort_by {
            apply(&|it| it.change_sort_order(order))?;
        }
        if self.cluster_by.is_some() || self.curve.is_some() {
            apply(&|it| change_clustering(it, self.cluster_by.as_deref(), self.curve))?;
        }
        for (key, value) in &self.properties {
            // Check each key's spelling, unless the table has the key and it is being removed. That
            // exception lets the user remove a misspelt key.
            if value.is_some() || !metadata.properties().contains_key(key) {
                properties::check_key(key)?;
            }
        }
        // Adopting existing Parquet files can set `gc.enabled=false`, along with the marker
        // `GC_DISABLED_BY`. Growler ignores `gc.enabled=false` while that marker is there. The user
        // is now changing `gc.enabled`, so remove the marker to make Growler obey the user.
        if self.properties.contains_key(GC_ENABLED.key) {
            self.properties.entry(GC_DISABLED_BY.key.to_owned()).or_insert(None);
        }
        if !self.properties.is_empty() {
            let updates: BTreeMap<_, _> = self
                .properties
                .iter()
                .filter_map(|(key, value)| Some((key.clone(), value.clone()?)))
                .collect();
            let removals: Vec<_> =
                self.properties.into_keys().filter(|key| !updates.contains_key(key)).collect();
            apply(&|it| {
                Ok(vec![
                    Update::RemoveProperties { removals: removals.clone() },
                    Update::SetProperties {
                        updates: with_implied_properties(&updates, it.schema())?,
                    },
                ])
            })?;
            check_properties(&next)?;
        }
        check_keys_survive(metadata, &next)?;
        next.schema().check_depth(limits)?;
        Ok(all)
    }
}

impl Transaction {
    /// See [`Table::alter`](crate::Table::alter).
    pub async fn alter(&mut self, changes: Alter) -> Result<()> {
        self.begin_step()?;
        let updates = async {
            let metadata = self.current_metadata(true).await?;
            checked_updates(&self.table, &metadata, changes).await
        };
        let updates = updates.await;
        self.end_step(updates)
    }
}
