//! A new table's schema, from a Rust type or from sample rows.

use growler_format::{Result, Schema};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::TableSchema;
use crate::batch::{schema_of, schema_of_rows};

impl TableSchema {
    /// A column for each field of the struct `T`. Only an `Option` gives an optional column.
    ///
    /// The times and dates of `chrono`, and `Uuid`, get Iceberg's types for them. An enum or a
    /// `serde_json::Value` gets a `string` column, which holds a variant's name or JSON text.
    ///
    /// ```
    /// use growler::TableSchema;
    ///
    /// #[derive(serde::Serialize, serde::Deserialize)]
    /// struct Sale {
    ///     at: chrono::DateTime<chrono::Utc>,
    ///     price: rust_decimal::Decimal,
    /// }
    ///
    /// // A decimal's Rust type has no scale.
    /// assert_eq!(TableSchema::of::<Sale>().unwrap_err().column(), Some("price"));
    /// TableSchema::of_with::<Sale>("price decimal(9,2)")?;
    ///
    /// let sample = Sale { at: Default::default(), price: 1.into() };
    /// TableSchema::of_rows(&[sample], "price decimal(9,2)")?;
    /// # Ok::<(), growler::Error>(())
    /// ```
    pub fn of<T: DeserializeOwned>() -> Result<Self> {
        Self::of_with::<T>("")
    }

    /// Like [`TableSchema::of`], but the columns in `types`, such as `"price decimal(9,2)"`, have
    /// the types that are declared there.
    pub fn of_with<T: DeserializeOwned>(types: &str) -> Result<Self> {
        schema_of::<T>(&declared_columns(types)?).map(Self::from)
    }

    /// An optional column for each field that `samples` have, and the columns declared in `types`.
    ///
    /// This serves the types that do not show their fields without a value: a struct with
    /// `#[serde(flatten)]`, a tagged enum whose fields are the columns, and JSON objects.
    pub fn of_rows<T: Serialize>(samples: &[T], types: &str) -> Result<Self> {
        schema_of_rows(samples, &declared_columns(types)?).map(Self::from)
    }
}

fn declared_columns(types: &str) -> Result<Schema> {
    if types.trim().is_empty() { Ok(Schema::new(Vec::new())) } else { types.parse() }
}
