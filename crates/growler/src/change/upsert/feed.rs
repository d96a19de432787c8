//! The settings that turn an upsert into the application of a change feed.

use growler_format::{Error, Remedy, Result, Schema};
use growler_plan::Filter;

/// How to read rows as inserts, updates and deletes, for [`Table::apply_feed`](crate::Table::apply_feed).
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
    /// A plain upsert by the table's identifier fields: each row replaces any with its key.
    pub fn new() -> Self {
        Self::default()
    }

    /// A feed whose every row deletes the rows with its key. Its other columns are ignored.
    pub fn of_deleted_keys() -> Self {
        Self { has_only_keys: true, ..Self::new().delete_when(true) }
    }

    /// Sets the key columns, in place of the table's identifier fields.
    pub fn on(self, keys: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { on: keys.into_iter().map(Into::into).collect(), ..self }
    }

    /// Applies each key's rows in the order of this column of the table, such as a log position. A row
    /// is skipped unless its value is above the stored row's. Two that tie and differ are an error.
    pub fn latest_by(self, column: impl Into<String>) -> Self {
        Self { latest_by: Some(column.into()), ..self }
    }

    /// Takes the rows that match `filter` as deletes of their keys. The filter may name columns that
    /// only the input has.
    pub fn delete_when(self, filter: impl Into<Filter>) -> Self {
        Self { delete_when: Some(filter.into()), ..self }
    }

    /// Keeps each delete as a row with true in this boolean column, so that it outranks an older update
    /// that comes later. Such a row has only its key, its order and the columns that are required.
    pub fn tombstone(self, column: impl Into<String>) -> Self {
        Self { tombstone: Some(column.into()), ..self }
    }

    /// Leaves out these columns of the input. It need not have them.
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
