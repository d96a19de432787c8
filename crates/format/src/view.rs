//! The metadata of a [view](https://iceberg.apache.org/view-spec/).

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::limits::Limits;
use crate::metadata::read_json;
use crate::schema::Schema;
use crate::{Error, Result};

/// The current version of a view: a query that a catalog keeps under a name.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct View {
    /// The number of this version.
    pub version_id: i32,
    /// The columns that the query returns.
    pub schema: Schema,
    /// The query, in the dialect of each engine that has written it.
    pub queries: Vec<ViewQuery>,
    /// The catalog to use where the query names a table without its catalog. `None` means the
    /// view's own catalog.
    pub default_catalog: Option<String>,
    /// The namespace to use where the query names a table without its namespace.
    pub default_namespace: Vec<String>,
    /// The view's properties, such as `comment`.
    pub properties: BTreeMap<String, String>,
}

/// A view's query in one dialect of SQL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ViewQuery {
    /// The dialect, such as `spark` or `trino`.
    pub dialect: String,
    /// The query's SQL text.
    pub sql: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct MetadataJson {
    format_version: i32,
    current_version_id: i32,
    versions: Vec<VersionJson>,
    schemas: Vec<Schema>,
    #[serde(default)]
    properties: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct VersionJson {
    version_id: i32,
    schema_id: i32,
    representations: Vec<Json>,
    default_catalog: Option<String>,
    default_namespace: Vec<String>,
}

impl View {
    /// Decodes a view's metadata file, which may be compressed with gzip.
    pub fn from_bytes(bytes: &[u8], limits: &Limits) -> Result<Self> {
        let invalid = |error| Error::corrupt(format!("the view's metadata is not valid: {error}"));
        let json = read_json(bytes, limits)?;
        let metadata: MetadataJson = serde_json::from_slice(&json).map_err(invalid)?;
        if metadata.format_version != 1 {
            let cause =
                format!("version {} of the view format is not supported", metadata.format_version);
            return Err(Error::unsupported(cause));
        }
        let lacks = |what| Error::corrupt(format!("the view's metadata lacks its current {what}"));
        let version =
            metadata.versions.into_iter().find(|it| it.version_id == metadata.current_version_id);
        let version = version.ok_or_else(|| lacks("version"))?;
        let schema = metadata.schemas.into_iter().find(|it| it.id() == version.schema_id);
        let queries = version.representations.into_iter().filter(|it| it["type"] == "sql");
        Ok(Self {
            version_id: version.version_id,
            schema: schema.ok_or_else(|| lacks("schema"))?,
            queries: queries
                .map(serde_json::from_value)
                .collect::<Result<_, _>>()
                .map_err(invalid)?,
            default_catalog: version.default_catalog,
            default_namespace: version.default_namespace,
            properties: metadata.properties,
        })
    }
}
