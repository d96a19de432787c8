//! Field ids for data files that were written without them.

use serde::{Deserialize, Serialize};

/// Gives field ids to the columns of a file by their names, one level of nesting at a time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct NameMapping(Vec<MappedField>);

/// One field of a [`NameMapping`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct MappedField {
    /// The field's id; none if the table lacks the field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field_id: Option<i32>,
    /// The names that the field has in files.
    pub names: Vec<String>,
    /// The mapping of the fields nested in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fields: Option<NameMapping>,
}

impl NameMapping {
    /// The table property that holds the mapping.
    pub const PROPERTY: &str = "schema.name-mapping.default";

    /// The field that files call `name`.
    pub fn get(&self, name: &str) -> Option<&MappedField> {
        self.0.iter().find(|field| field.names.iter().any(|known| known == name))
    }
}
