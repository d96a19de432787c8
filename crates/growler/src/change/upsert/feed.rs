//! The settings that make an upsert apply a change feed of inserts, updates and deletes.

use growler_format::{Error, Remedy, Result, Schema};
use growler_plan::Filter;

/// How to read rows as inserts, updates and deletes, for
/// [`Table::apply_feed`](crate::Table::apply_feed).
///
/// ```
/// use growler::{ChangeFeed, Table};
/// use serde_json::json;
///
/// # #[tokio::main]
/// # async fn main() -> growler::Result<()> {
/// # let folder = tempfile::tempdir()?;
/// let table = Table::create(&folder, "id long, lsn long, name string").identifier_fields(["id"]).await?;
/// let feed = ChangeFeed::new().latest_by("lsn").delete_when("op = 'd'");
/// let rows = [
///     json!({"op": "u", "lsn": 3, "id": 1, "name": "Ada"}),
///     json!({"op": "c", "lsn": 1, "id": 1, "name": "Aad"}),
///     json!({"op": "d", "lsn": 2, "id": 7}),
/// ];
/// table.apply_feed(feed, rows).await?;
/// assert_eq!(table.scan().filter("name = 'Ada'").count().await?, table.scan().count().await?);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
#[non_exhaustive]
pub struct ChangeFeed {
    /// See [`ChangeFeed::on`].
    pub on: Vec<String>,
    /// See [`ChangeFeed::latest_by`].
    pub latest_by: Option<String>,
    /// See [`ChangeFeed::delete_when`].
    pub delete_when: Option<Filter>,
    /// See [`ChangeFeed::tombstone`].
    pub tombstone: Option<String>,
    /// See [`ChangeFeed::ignore_columns`].
    pub ignore_columns: Vec<String>,
    /// See [`ChangeFeed::of_deleted_keys`].
    pub has_only_keys: bool,
}

impl ChangeFeed {
    /// A plain upsert, keyed by the table's identifier fields: each input row replaces any stored
    /// rows that have the same key.
    pub fn new() -> Self {
        Self::default()
    }

    /// A feed in which each row deletes the stored rows that have the same key. Columns other than
    /// the key are ignored.
    pub fn of_deleted_keys() -> Self {
        Self { has_only_keys: true, ..Self::new().delete_when(true) }
    }

    /// Sets the key columns, in place of the table's identifier fields.
    pub fn on(self, keys: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { on: keys.into_iter().map(Into::into).collect(), ..self }
    }

    /// Applies each key's rows in the order of this table column, such as a log position. An input
    /// row is skipped unless its value is greater than the stored row's. It is an error if two
    /// different input rows have the same key and the same value, unless both are deletes.
    pub fn latest_by(self, column: impl Into<String>) -> Self {
        Self { latest_by: Some(column.into()), ..self }
    }

    /// Treats each input row that matches `filter` as a delete of its key. The filter may name
    /// columns that only the input has.
    pub fn delete_when(self, filter: impl Into<Filter>) -> Self {
        Self { delete_when: Some(filter.into()), ..self }
    }

    /// Stores each delete as a tombstone: a row with true in this boolean column. An older update
    /// that arrives after the delete is then skipped. A tombstone keeps only the key, the
    /// `latest_by` column and the required columns.
    pub fn tombstone(self, column: impl Into<String>) -> Self {
        Self { tombstone: Some(column.into()), ..self }
    }

    /// Ignores these columns of the input. It is not an error if the input lacks them.
    pub fn ignore_columns(self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { ignore_columns: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// Returns the names of the key columns in a table with this schema.
    pub fn keys(&self, schema: &Schema) -> Result<Vec<String>> {
        let identifiers = schema.identifier_field_ids().iter();
        let identifiers =
            identifiers.filter_map(|id| Some(schema.column_by_id(*id)?.quoted_name()));
        let keys = if self.on.is_empty() { identifiers.collect() } else { self.on.clone() };
        match keys.is_empty() {
            true => Err(Error::invalid(
                "no key column is given, and the table has no identifier fields",
            )
            .with_remedy(Remedy::NameKeys)),
            false => Ok(keys),
        }
    }
}
