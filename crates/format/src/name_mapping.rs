//! Iceberg's name mapping, which gives field ids to data files that were written without them.

use serde::{Deserialize, Serialize};

use crate::types::Field;

/// The ids for hidden columns, which are in the data files but were never in the table. The highest
/// id is assigned first. The range is far above any schema's ids, and below the reserved ids.
const HIDDEN_IDS: std::ops::Range<i32> = 1_000_000_000..2_000_000_000;

/// Gives field ids to the columns of a file by their names, one level of nesting at a time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct NameMapping(Vec<MappedField>);

/// One field of a [`NameMapping`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct MappedField {
    /// The field's id, or `None` if the table has no such field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field_id: Option<i32>,
    /// The names that the field has in files.
    pub names: Vec<String>,
    /// The mapping of the field's children.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fields: Option<NameMapping>,
}

impl MappedField {
    /// Whether the field is in the data files but was never in the table. See
    /// [`NameMapping::hide`].
    pub fn is_hidden(&self) -> bool {
        self.field_id.is_some_and(|id| HIDDEN_IDS.contains(&id))
    }
}

impl NameMapping {
    /// Returns the field that has `name` among its names, without searching nested fields.
    pub fn get(&self, name: &str) -> Option<&MappedField> {
        self.0.iter().find(|field| field.names.iter().any(|known| known == name))
    }

    /// Returns the field with this id, without searching nested fields.
    pub fn by_id(&self, id: i32) -> Option<&MappedField> {
        self.0.iter().find(|field| field.field_id == Some(id))
    }

    /// Adds the current names of `fields`, at every level. A name that already maps to another
    /// field is left alone, since old files would otherwise be read differently.
    pub fn cover(&mut self, fields: &[Field]) {
        for field in fields {
            let name = self.get(&field.name).is_none().then(|| field.name.clone());
            if name.is_some() && self.by_id(field.id).is_none() {
                let field_id = Some(field.id);
                self.0.push(MappedField { field_id, names: Vec::new(), fields: None });
            }
            if let Some(mapped) = self.0.iter_mut().find(|it| it.field_id == Some(field.id)) {
                mapped.names.extend(name);
                if !field.ty.children().is_empty() {
                    mapped.fields.get_or_insert_default().cover(field.ty.children());
                }
            }
        }
    }

    /// Maps `column`, which is in the data files but not in the table, to ids that no schema uses.
    /// Some readers fail if a column in a file has no id.
    pub fn hide(&mut self, column: &Field) {
        let mut lowest = self.lowest_hidden_id();
        self.hide_below(column, &mut lowest);
    }

    /// Undoes [`hide`](Self::hide) for the columns whose name passes `is_wanted`.
    pub fn unhide(&mut self, is_wanted: impl Fn(&str) -> bool) {
        self.0.retain(|field| !(field.is_hidden() && field.names.iter().any(|it| is_wanted(it))));
    }

    fn lowest_hidden_id(&self) -> i32 {
        let hidden = self.0.iter().filter(|field| field.is_hidden());
        let ids =
            hidden.flat_map(|it| [it.field_id, it.fields.as_ref().map(Self::lowest_hidden_id)]);
        ids.flatten().min().unwrap_or(HIDDEN_IDS.end)
    }

    fn hide_below(&mut self, field: &Field, lowest: &mut i32) {
        if self.get(&field.name).is_none() {
            *lowest -= 1;
            let names = vec![field.name.clone()];
            self.0.push(MappedField { field_id: Some(*lowest), names, fields: None });
        }
        let hidden =
            self.0.iter_mut().filter(|it| it.is_hidden() && it.names.contains(&field.name));
        for mapped in hidden {
            for child in field.ty.children() {
                mapped.fields.get_or_insert_default().hide_below(child, lowest);
            }
        }
    }

    /// Adds `name` to the names of the field with this id, which may be nested. Does nothing if
    /// that field or one of its siblings already has the name.
    pub fn add_name(&mut self, id: i32, name: &str) {
        match self.0.iter().position(|field| field.field_id == Some(id)) {
            Some(position) if self.get(name).is_none() => self.0[position].names.push(name.into()),
            Some(_) => {}
            None => {
                let nested = self.0.iter_mut().flat_map(|field| &mut field.fields);
                nested.for_each(|mapping| mapping.add_name(id, name));
            }
        }
    }
}
