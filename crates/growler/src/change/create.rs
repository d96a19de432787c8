//! Creating a table.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::datatypes::{Schema as ArrowSchema, SchemaRef};
use growler_format::{
    ErrorKind, FormatVersion, PartitionSpec, PartitionTerm, Result, Schema, SortOrder,
    TableMetadata, Update, properties,
};

use super::{Transaction, check_properties, with_implied_properties};
use crate::batch::iceberg_schema;
use crate::catalog::{CatalogTable, Options, TableVersion};
use crate::commit::TableOperations;
use crate::io::Context;

/// The default properties of a new table. They turn on the deletion of old metadata files. Each
/// metadata file lists every snapshot, so keeping them all would take space that grows with the
/// square of the number of commits.
const DEFAULT_PROPERTIES: [(&str, &str); 3] = [
    (properties::PARQUET_CODEC.key, "zstd"),
    (properties::DELETE_OLD_VERSIONS.key, "true"),
    (properties::PREVIOUS_VERSIONS_MAX.key, "10"),
];

/// When a new table comes to exist.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Creation {
    Now,
    /// With its first commit, or at once if the catalog cannot stage a table.
    Staged,
    /// Never: the handle only serves a dry run.
    Never,
}

/// The placeholder location of a dry run's table, if the catalog cannot stage a table and the
/// caller gave no location.
const NOWHERE: &str = "nowhere://table";

/// A table about to be created. Awaiting it gives the [`Table`](crate::Table).
#[derive(Clone)]
#[must_use = "the table is created only when this is awaited"]
pub struct CreateTable {
    /// The table's folder, or its name in a catalog.
    table: PathBuf,
    location: Option<String>,
    schema: TableSchema,
    partition_by: PartitionBy,
    sort_by: String,
    identifier_fields: Option<Vec<String>>,
    format_version: FormatVersion,
    properties: BTreeMap<String, String>,
    options: Options,
    open_existing: bool,
}

// Shows only the keys of properties, since a value may be a secret such as an access key.
impl std::fmt::Debug for CreateTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CreateTable")
            .field("table", &self.table)
            .field("schema", &self.schema)
            .field("partition_by", &self.partition_by)
            .field("properties", &self.properties.keys())
            .finish_non_exhaustive()
    }
}

impl CreateTable {
    pub(crate) fn new(table: &Path, schema: TableSchema) -> Self {
        Self {
            table: table.to_owned(),
            location: None,
            schema,
            partition_by: PartitionBy::from(""),
            sort_by: String::new(),
            identifier_fields: None,
            format_version: FormatVersion::default(),
            properties: DEFAULT_PROPERTIES.map(|(key, value)| (key.into(), value.into())).into(),
            options: Options::new(),
            open_existing: false,
        }
    }

    /// Makes the builder open the table if it already exists. The builder's schema and properties
    /// are then not applied.
    pub(crate) fn or_open(self) -> Self {
        Self { open_existing: true, ..self }
    }

    /// Partitions the table: `"month(order_ts), bucket(16, customer_id)"`, or [`PartitionTerm`]s.
    pub fn partition_by(self, terms: impl Into<PartitionBy>) -> Self {
        Self { partition_by: terms.into(), ..self }
    }

    /// Sorts the rows that each write puts in a partition: `"country, total desc nulls last"`.
    pub fn sort_by(self, order: impl Into<String>) -> Self {
        Self { sort_by: order.into(), ..self }
    }

    /// Sets the identifier fields, which an upsert uses as its key by default. The columns become
    /// required.
    pub fn identifier_fields(self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { identifier_fields: Some(columns.into_iter().map(Into::into).collect()), ..self }
    }

    /// Sets the format version. The default is 2.
    pub fn format_version(self, format_version: FormatVersion) -> Self {
        Self { format_version, ..self }
    }

    /// Sets a table property, such as `write.target-file-size-bytes`.
    pub fn property(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.properties.insert(key.into(), value.to_string());
        self
    }

    /// Sets the folder for the table's files. This is only for a table in a catalog. By default the
    /// catalog chooses the folder.
    pub fn location(self, location: impl Into<String>) -> Self {
        Self { location: Some(location.into()), ..self }
    }

    pub(crate) fn given_options(&self) -> &Options {
        &self.options
    }

    /// Replaces the schema, and undoes `or_open`, so that creation fails if the table exists.
    pub(crate) fn must_create_with(self, schema: Schema) -> Self {
        Self { schema: schema.into(), open_existing: false, ..self }
    }

    /// Sets the options for reaching the table. If the table is being created in a catalog, that
    /// catalog and its stores are kept. The catalog's connection properties are kept too, except
    /// those that `options` sets.
    pub fn options(self, options: Options) -> Self {
        Self { options: options.inherit_catalog(self.options), ..self }
    }

    pub(crate) async fn create(self) -> Result<TableOperations> {
        let table = self.start(Creation::Now).await?;
        if table.version().file.is_some() {
            return Ok(table);
        }
        self.or_existing(Transaction::new(&table).commit().await.map(|_| table)).await
    }

    /// Returns the existing table, if there is one and `open_existing` is set. Otherwise starts a
    /// new table, which may not exist until its first commit.
    pub(crate) async fn start(&self, creation: Creation) -> Result<TableOperations> {
        let mut table = CatalogTable::locate(&self.table, &self.options, self.options.context()?)?;
        let location = table.new_location(self.location.as_deref())?;
        let metadata = self.metadata(location, table.context());
        // Try to open the table first in the two cases where creating it could fail with an error
        // other than "already exists". A catalog may deny the user the right to create tables, or
        // the settings for a new table may be invalid.
        if self.open_existing && (table.is_named() || metadata.is_err()) {
            match TableOperations::open(&self.table, self.options.clone()).await {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                opened => return opened,
            }
        }
        let mut metadata = metadata?;
        let created = match table.create(metadata.clone(), creation != Creation::Now).await {
            Err(error) if error.kind() != ErrorKind::Unsupported || creation == Creation::Now => {
                Err(error)
            }
            Err(_) if creation == Creation::Staged => table.create(metadata, false).await,
            Err(_) => {
                let location = self.location.clone().unwrap_or_else(|| NOWHERE.to_owned());
                metadata.apply(&Update::SetLocation { location }, 0)?;
                Ok(TableVersion::new(metadata, None))
            }
            created => created,
        };
        match created {
            Ok(version) => {
                Ok(TableOperations::new(&self.table, &self.options, table, version).await)
            }
            Err(error) => self.or_existing(Err(error)).await,
        }
    }

    async fn or_existing(&self, created: Result<TableOperations>) -> Result<TableOperations> {
        match created {
            Err(error) if self.open_existing && error.kind() == ErrorKind::AlreadyExists => {
                TableOperations::open(&self.table, self.options.clone()).await
            }
            result => result,
        }
    }

    fn metadata(&self, location: String, context: &Context) -> Result<TableMetadata> {
        let mut updates = self.properties.clone();
        updates.keys().try_for_each(|key| properties::check_key(key))?;
        // As in Java, the property `format-version` chooses the version but is not stored.
        let requested = updates.remove(properties::FORMAT_VERSION.key);
        let version = requested.map_or(Ok(self.format_version), |text| text.parse())?;
        let mut schema = self.schema.clone().resolve(version)?;
        self.identifier_fields.iter().try_for_each(|names| schema.identify_by(names))?;
        schema.check_depth(&context.limits())?;
        let spec = PartitionSpec::new(&self.partition_by.clone().into_terms()?, &schema)?;
        let order = SortOrder::parse(&self.sort_by, &schema)?;
        let uuid = context.runtime().uuid();
        let now_ms = context.runtime().now_ms();
        let mut metadata =
            TableMetadata::new(version, uuid, location, schema, spec, order, now_ms)?;
        let updates = with_implied_properties(&updates, metadata.schema())?;
        metadata.apply(&Update::SetProperties { updates }, now_ms)?;
        check_properties(&metadata).map(|()| metadata)
    }
}

/// The columns of a new table: an Arrow schema, a [`Schema`], or text such as
/// `"id long not null, ts timestamptz, tags list<string>"`.
#[derive(Clone, Debug)]
pub struct TableSchema(SchemaSource);

#[derive(Clone, Debug)]
enum SchemaSource {
    Arrow(SchemaRef),
    Iceberg(Schema),
    Text(String),
}

impl TableSchema {
    fn resolve(self, version: FormatVersion) -> Result<Schema> {
        match self.0 {
            SchemaSource::Arrow(schema) => iceberg_schema(&schema, version),
            SchemaSource::Iceberg(schema) => Ok(schema),
            SchemaSource::Text(text) => text.parse(),
        }
    }
}

impl From<SchemaRef> for TableSchema {
    fn from(schema: SchemaRef) -> Self {
        Self(SchemaSource::Arrow(schema))
    }
}

impl From<ArrowSchema> for TableSchema {
    fn from(schema: ArrowSchema) -> Self {
        Arc::new(schema).into()
    }
}

impl From<Schema> for TableSchema {
    fn from(schema: Schema) -> Self {
        Self(SchemaSource::Iceberg(schema))
    }
}

impl From<&str> for TableSchema {
    fn from(text: &str) -> Self {
        Self(SchemaSource::Text(text.to_owned()))
    }
}

/// A partition spec: text such as `"day(ts), bucket(16, id)"`, or a list of [`PartitionTerm`]s.
#[derive(Clone, Debug)]
pub struct PartitionBy(SpecSource);

#[derive(Clone, Debug)]
enum SpecSource {
    Terms(Vec<PartitionTerm>),
    Text(String),
}

impl PartitionBy {
    pub(crate) fn into_terms(self) -> Result<Vec<PartitionTerm>> {
        match self.0 {
            SpecSource::Terms(terms) => Ok(terms),
            SpecSource::Text(text) => PartitionTerm::parse_list(&text),
        }
    }
}

impl From<&str> for PartitionBy {
    fn from(text: &str) -> Self {
        Self(SpecSource::Text(text.to_owned()))
    }
}

impl From<Vec<PartitionTerm>> for PartitionBy {
    fn from(terms: Vec<PartitionTerm>) -> Self {
        Self(SpecSource::Terms(terms))
    }
}

impl<const N: usize> From<[PartitionTerm; N]> for PartitionBy {
    fn from(terms: [PartitionTerm; N]) -> Self {
        Vec::from(terms).into()
    }
}

impl From<String> for TableSchema {
    fn from(text: String) -> Self {
        Self(SchemaSource::Text(text))
    }
}

impl From<String> for PartitionBy {
    fn from(text: String) -> Self {
        Self(SpecSource::Text(text))
    }
}
