//! Creating a table.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::datatypes::{Schema as ArrowSchema, SchemaRef};
use futures::FutureExt;
use futures::future::BoxFuture;
use growler_format::{
    Error, ErrorKind, FormatVersion, PartitionSpec, PartitionTerm, Result, Schema, SortOrder,
    TableMetadata, Update,
};

use super::{Access, Options, Table};
use crate::batch::iceberg_schema;
use crate::catalog::Version;
use crate::change::check_properties;

impl Table {
    /// Starts to create a table in a folder. Await the result to create it.
    pub fn create(location: impl AsRef<Path>, schema: impl Into<TableSchema>) -> CreateTable {
        CreateTable {
            location: location.as_ref().to_owned(),
            schema: schema.into(),
            partition_by: PartitionBy::from(""),
            sort_by: String::new(),
            format_version: FormatVersion::default(),
            properties: BTreeMap::from([(
                "write.parquet.compression-codec".to_owned(),
                "zstd".to_owned(),
            )]),
            options: Options::new(),
            open_existing: false,
        }
    }

    /// Like [`Table::create`], but opens the table, as it is, if it exists.
    pub fn open_or_create(
        location: impl AsRef<Path>,
        schema: impl Into<TableSchema>,
    ) -> CreateTable {
        CreateTable { open_existing: true, ..Self::create(location, schema) }
    }
}

/// A table about to be created. Awaiting it gives the [`Table`].
#[derive(Clone, Debug)]
#[must_use = "the table is created only when this is awaited"]
pub struct CreateTable {
    location: PathBuf,
    schema: TableSchema,
    partition_by: PartitionBy,
    sort_by: String,
    format_version: FormatVersion,
    properties: BTreeMap<String, String>,
    options: Options,
    open_existing: bool,
}

impl CreateTable {
    /// Partitions the table: `"month(order_ts), bucket(16, customer_id)"`, or [`PartitionTerm`]s.
    pub fn partition_by(self, terms: impl Into<PartitionBy>) -> Self {
        Self { partition_by: terms.into(), ..self }
    }

    /// Sorts the rows that each write puts in a partition: `"country, total desc nulls last"`.
    pub fn sort_by(self, order: impl Into<String>) -> Self {
        Self { sort_by: order.into(), ..self }
    }

    /// Chooses the format version, in place of 2.
    pub fn format_version(self, format_version: FormatVersion) -> Self {
        Self { format_version, ..self }
    }

    /// Sets a table property, such as `write.target-file-size-bytes`.
    pub fn property(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.properties.insert(key.into(), value.to_string());
        self
    }

    /// Says how the table is reached.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Gives a table that comes into being with its first commit, so that a first write that fails
    /// leaves no empty table. That commit fails with [`ErrorKind::AlreadyExists`] if another
    /// program has made a table there meanwhile.
    pub async fn stage(mut self) -> Result<Table> {
        let access = Access::new(&self.location, self.options.clone())?;
        if access.folder.holds_a_table().await? {
            return match self.open_existing {
                true => Table::open_with(&self.location, self.options).await,
                false => Err(already_exists().in_file(access.folder.root())),
            };
        }
        // Java takes the version as a property, and does not store it as one.
        if let Some(number) = self.properties.remove("format-version") {
            self.format_version = number.parse()?;
        }
        let schema = self.schema.resolve(self.format_version)?;
        let spec = PartitionSpec::new(&self.partition_by.into_terms()?, &schema)?;
        let order = SortOrder::parse(&self.sort_by, &schema)?;
        let (uuid, now_ms, root) =
            (access.runtime.uuid(), access.runtime.now_ms(), access.folder.root().to_owned());
        let mut metadata =
            TableMetadata::new(self.format_version, uuid, root, schema, spec, order, now_ms)?;
        metadata.apply(&Update::SetProperties { updates: self.properties }, now_ms)?;
        check_properties(&metadata)?;
        Ok(access.into_table(Version { metadata: Arc::new(metadata), file: None, tag: None }))
    }

    async fn create(self) -> Result<Table> {
        let (location, options, open_existing) =
            (self.location.clone(), self.options.clone(), self.open_existing);
        let table = self.stage().await?;
        match table.transaction().commit().await {
            Err(error) if open_existing && error.kind() == ErrorKind::AlreadyExists => {
                Table::open_with(location, options).await
            }
            result => result.map(|_| table),
        }
    }
}

impl IntoFuture for CreateTable {
    type Output = Result<Table>;
    type IntoFuture = BoxFuture<'static, Result<Table>>;

    fn into_future(self) -> Self::IntoFuture {
        self.create().boxed()
    }
}

pub(super) fn already_exists() -> Error {
    Error::new(ErrorKind::AlreadyExists, "a table already exists here")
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
