//! A table's entry in Glue, as Iceberg Java and pyiceberg write it. Athena shows the columns that
//! the entry lists.

use std::collections::HashSet;

use growler_format::TableMetadata;
use growler_format::properties::{DATA_PATH, METADATA_PATH};
use serde_json::{Value as Json, json};

use crate::catalog::hive_style::{NewVersion, Parameters, comment, hive_type};

const DESCRIPTION_CHARS: usize = 2048;
/// The fields of a stored table that an update must send again, or they are lost.
const KEPT_FIELDS: [&str; 7] = [
    "Description",
    "Owner",
    "Retention",
    "TableType",
    "Parameters",
    "StorageDescriptor",
    "PartitionKeys",
];

pub(super) fn parameters(table: &Json) -> Parameters {
    let all = table["Parameters"].as_object().into_iter().flatten();
    all.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect()
}

/// Returns a `TableInput` that copies the entry `stored` under the name `name`.
pub(super) fn copy_of(stored: &Json, name: &str) -> Json {
    let mut input = json!({"Name": name});
    for field in KEPT_FIELDS.into_iter().filter(|field| !stored[*field].is_null()) {
        input[field] = stored[field].clone();
    }
    input
}

/// Returns the `TableInput` that makes `version` current. `stored` is the table's existing entry,
/// or null for a new table.
pub(super) fn of_version(stored: &Json, name: &str, version: &NewVersion<'_>) -> Json {
    let metadata = version.metadata;
    let mut input = copy_of(stored, name);
    let mut parameters = parameters(stored);
    version.point(&mut parameters);
    input["Parameters"] = json!(parameters);
    input["TableType"] = "EXTERNAL_TABLE".into();
    if let Some(text) = metadata.properties().get("comment") {
        input["Description"] = String::from_iter(text.chars().take(DESCRIPTION_CHARS)).into();
    }
    let elsewhere = [DATA_PATH.key, METADATA_PATH.key].map(|key| metadata.properties().get(key));
    input["StorageDescriptor"] = json!({
        "Location": metadata.location(),
        "AdditionalLocations": Vec::from_iter(elsewhere.into_iter().flatten()),
        "Columns": columns(metadata, &stored["StorageDescriptor"]["Columns"]),
    });
    input
}

/// Lists the current columns, followed by the columns that only earlier schemas have, since Lake
/// Formation's permissions still depend on those. A column without a comment of its own keeps the
/// one that it has in Glue.
fn columns(metadata: &TableMetadata, stored: &Json) -> Vec<Json> {
    let stored_comment = |name: &str| {
        let column = stored.as_array()?.iter().find(|it| it["Name"] == name.to_lowercase())?;
        column["Comment"].as_str().map(str::to_owned)
    };
    let mut names = HashSet::new();
    let mut columns = Vec::new();
    for schema in [metadata.schema()].into_iter().chain(metadata.schemas()) {
        for field in schema.fields().iter().filter(|it| names.insert(it.name.to_lowercase())) {
            let mut column = json!({
                "Name": field.name,
                "Type": hive_type(&field.ty),
                "Parameters": {
                    "iceberg.field.id": field.id.to_string(),
                    "iceberg.field.optional": (!field.required).to_string(),
                    "iceberg.field.current": (schema.id() == metadata.schema().id()).to_string(),
                },
            });
            if let Some(text) = comment(field).or_else(|| stored_comment(&field.name)) {
                column["Comment"] = text.into();
            }
            columns.push(column);
        }
    }
    columns
}
