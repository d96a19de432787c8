//! Sort orders.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::partition::PartitionTerm;
use crate::schema::Schema;
use crate::syntax::Scanner;
use crate::transform::Transform;

/// The order of the rows in a data file. The default is unsorted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct SortOrder {
    /// The id by which files refer to this order; 0 is unsorted.
    pub order_id: i32,
    /// The keys, most significant first.
    pub fields: Vec<SortField>,
}

/// One key of a [`SortOrder`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct SortField {
    /// The transform of the source column.
    pub transform: Transform,
    /// The id of the source column. It is `None` only for an unknown transform that takes several
    /// columns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_id: Option<i32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    source_ids: Vec<i32>,
    /// Whether low or high values come first.
    pub direction: SortDirection,
    /// Where nulls go.
    pub null_order: NullOrder,
}

/// Whether low or high values come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SortDirection {
    /// Low values first.
    Asc,
    /// High values first.
    Desc,
}

/// Where nulls go in a sort.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NullOrder {
    /// Before all values.
    NullsFirst,
    /// After all values.
    NullsLast,
}

impl SortOrder {
    /// Parses a sort order from text such as `country, total desc nulls first`. The order gets the
    /// id 1, or 0 if it has no keys.
    ///
    /// By default, nulls come first in ascending order and last in descending order, as in Spark.
    pub fn parse(text: &str, schema: &Schema) -> Result<Self> {
        let fields = Scanner::parse_list(text, |scanner| {
            let (column, transform) = PartitionTerm::scan(scanner)?.bind(schema)?;
            let descending = !scanner.eat_words("asc") && scanner.eat_words("desc");
            let nulls_first = scanner.eat_words("nulls first")
                || !(scanner.eat_words("nulls last") || descending);
            Ok(SortField {
                transform,
                source_id: Some(column.field.id),
                source_ids: Vec::new(),
                direction: if descending { SortDirection::Desc } else { SortDirection::Asc },
                null_order: if nulls_first { NullOrder::NullsFirst } else { NullOrder::NullsLast },
            })
        })?;
        Ok(Self { order_id: i32::from(!fields.is_empty()), fields })
    }

    /// Formats the order as text that [`SortOrder::parse`] accepts.
    pub fn describe(&self, schema: &Schema) -> String {
        let keys = self.fields.iter().map(|field| {
            let source = field.source_id.and_then(|id| schema.column_by_id(id));
            let name = source.map_or_else(|| "?".to_owned(), |column| column.quoted_name());
            let key = field.transform.applied_to(&name);
            key + match (field.direction, field.null_order) {
                (SortDirection::Asc, NullOrder::NullsFirst) => "",
                (SortDirection::Asc, NullOrder::NullsLast) => " nulls last",
                (SortDirection::Desc, NullOrder::NullsFirst) => " desc nulls first",
                (SortDirection::Desc, NullOrder::NullsLast) => " desc",
            }
        });
        keys.collect::<Vec<_>>().join(", ")
    }
}
