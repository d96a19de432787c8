//! Deriving a new table's schema from a Rust type or from sample rows.

use growler_format::{Result, Schema};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::TableSchema;
use crate::batch::{schema_of, schema_of_rows};

impl TableSchema {
    /// Builds a schema with a column for each field of the struct `T`. A column is optional only if
    /// its field is an `Option`.
    ///
    /// `Uuid` and the dates and times of `chrono` get the matching Iceberg types. An enum or a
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

    /// Builds a schema with an optional column for each field in `samples`, and with the columns
    /// declared in `types`.
    ///
    /// Use this when the fields cannot be learnt from the Rust type alone: for a struct with
    /// `#[serde(flatten)]`, for a tagged enum whose fields are the columns, or for JSON objects.
    pub fn of_rows<T: Serialize>(samples: &[T], types: &str) -> Result<Self> {
        schema_of_rows(samples, &declared_columns(types)?).map(Self::from)
    }
}

fn declared_columns(types: &str) -> Result<Schema> {
    if types.trim().is_empty() { Ok(Schema::new(Vec::new())) } else { types.parse() }
}
