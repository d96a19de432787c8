//! Adopting a Hive-style table by its name in a catalog. The columns, partition keys and partitions
//! come from the catalog, whatever the table's folders are called and wherever they are.

use std::collections::{BTreeMap, BTreeSet};

use growler_format::{Error, Field, PrimitiveType as T, Result, Schema};

use crate::catalog::{HiveColumn, HiveFiles, HiveTable, Options, TableName};
use crate::io::storage::{absolute, canonical, path_within};

pub(super) struct DeclaredTable {
    pub(super) location: String,
    /// The declared columns. If Iceberg lacks a column's type, the type here is `unknown`, and the
    /// column later gets the type that it has in the files.
    pub(super) columns: Vec<Field>,
    pub(super) keys: Vec<Field>,
    /// Maps the path of each partition's folder to the partition's values, written as `key=value/`
    /// folders. The path is relative to `location`, or a URL if the partition lies elsewhere.
    /// `None` if the values come from the real folder names, as with Athena's partition projection.
    partitions: Option<BTreeMap<String, String>>,
}

impl DeclaredTable {
    /// Looks `source` up as the name of a Hive-style table. Returns `None` if `source` is not a
    /// table name, or if the options have no catalog of such tables.
    pub(super) async fn find(source: &str, options: &Options) -> Result<Option<Self>> {
        let is_name = source.contains('.') && !source.contains('/') && !source.starts_with('.');
        let Some(catalog) = options.hive_tables.as_ref().filter(|_| is_name) else {
            return Ok(None);
        };
        let name = TableName::parse(source)?;
        let declared = Self::new(catalog.hive_table(&name).await?);
        declared
            .map(Some)
            .map_err(|error| error.map_message(|it| format!("{name} cannot be adopted: {it}")))
    }

    fn new(table: HiveTable) -> Result<Self> {
        let says = |key, value: &str| {
            table.parameters.get(key).is_some_and(|it| it.eq_ignore_ascii_case(value))
        };
        if says("table_type", "iceberg") {
            return Err(Error::invalid("it is an Iceberg table already"));
        }
        if says("transactional", "true") {
            return Err(Error::invalid("it is transactional, so its files may hold deleted rows"));
        }
        if says("parquet.column.index.access", "true") {
            return Err(Error::invalid("it matches columns by position, and Iceberg by name"));
        }
        let location = folder_of(&table.files)?;
        let keys = Vec::from_iter(table.partition_keys.iter().map(field));
        if let Some(key) =
            keys.iter().find(|key| key.ty.as_primitive().is_none_or(|it| *it == T::Unknown))
        {
            return Err(Error::invalid("Iceberg has no such type of key").in_column(&key.name));
        }
        // With partition projection, Athena computes the partitions and ignores those in the
        // catalog.
        let is_projected = says("projection.enabled", "true");
        if is_projected && table.parameters.contains_key("storage.location.template") {
            return Err(Error::invalid(
                "only a template says where its partitions are; add them to it",
            ));
        }
        let mut partitions = BTreeMap::new();
        if keys.is_empty() {
            partitions.insert(String::new(), String::new());
        }
        let root = canonical(&location)?;
        for partition in table.partitions.iter().filter(|_| !is_projected) {
            let folder = canonical(&folder_of(&partition.files)?)?;
            let path =
                path_within(&folder, &root).or((folder == root).then_some("")).unwrap_or(&folder);
            let pairs = keys.iter().zip(&partition.values);
            let folders =
                pairs.map(|(key, value)| format!("{}={}/", escaped(&key.name), escaped(value)));
            if partitions.insert(path.to_owned(), folders.collect()).is_some() {
                return Err(Error::invalid("two partitions have this folder").in_file(folder));
            }
        }
        let columns = table.columns.iter().map(field).collect();
        Ok(Self { location, columns, keys, partitions: (!is_projected).then_some(partitions) })
    }

    /// The partition folders that lie outside the table's folder.
    pub(super) fn folders_elsewhere(&self) -> BTreeSet<&str> {
        let paths = self.partitions.iter().flat_map(BTreeMap::keys);
        paths.map(String::as_str).filter(|path| path.contains("://")).collect()
    }

    /// Returns a path whose `key=value` folders give the partition of the file at `path`, or `None`
    /// if the file is in no declared partition.
    pub(super) fn hive_path(&self, path: &str) -> Option<String> {
        let Some(partitions) = &self.partitions else { return Some(path.to_owned()) };
        let folders = path.rmatch_indices('/').map(|(end, _)| &path[..end]);
        let mut folders = folders.chain((!path.contains("://")).then_some(""));
        Some(format!("{}file", folders.find_map(|folder| partitions.get(folder))?))
    }

    /// Whether the catalog declares a column or partition key called `name`. Readers of the
    /// Hive-style table do not see the files' other columns.
    pub(super) fn has_column(&self, name: &str) -> bool {
        self.columns
            .iter()
            .chain(&self.keys)
            .any(|it| it.name.to_lowercase() == name.to_lowercase())
    }
}

fn folder_of(files: &HiveFiles) -> Result<String> {
    match files.input_format.rsplit('.').next().unwrap_or_default() {
        _ if files.location.is_empty() => Err(Error::invalid("it has no files of its own")),
        format if format.contains("Parquet") && !format.contains("Hoodie") => {
            absolute(&files.location)
        }
        format => {
            let message = format!("its files are read by `{format}`, and not as plain Parquet");
            Err(Error::invalid(message).in_file(&files.location))
        }
    }
}

fn field(column: &HiveColumn) -> Field {
    let parsed = format!("c {}", column.ty).parse::<Schema>().ok();
    let ty = parsed.and_then(|schema| Some(schema.fields().first()?.ty.clone()));
    Field::new(0, &column.name, ty.unwrap_or(T::Unknown.into()), false)
}

fn escaped(text: &str) -> String {
    text.replace('%', "%25").replace('/', "%2F").replace('=', "%3D")
}
