//! The command-line arguments that choose a catalog and set storage options and limits.

use clap::Args;
use growler::{Catalog, Error, Limits, Options, Result};

use crate::parse;

const HEADING: &str = "Catalog and storage";

/// The catalog, store options and size limits with which a command opens tables.
#[derive(Args)]
pub struct Connection {
    /// Take each table as namespace.name in this catalog: a name from the config file or
    /// environment, or sqlite:FILE, postgres://HOST/DATABASE, glue:, thrift://HOST, a REST catalog's
    /// https://HOST or an S3 Tables ARN [default: GROWLER_CATALOG, or the config file's default-catalog]
    #[arg(long, global = true, value_name = "NAME|URI", help_heading = HEADING)]
    pub catalog: Option<String>,
    /// Where the catalog puts new tables, or which of a REST server's warehouses to use. For SQL
    /// without a catalog, the folder of tables [default: .]
    #[arg(long, global = true, value_name = "URL", help_heading = HEADING)]
    pub warehouse: Option<String>,
    /// Set an option of the catalog or store, such as s3.endpoint. Secrets are safer in the config
    /// file or environment
    #[arg(long = "option", global = true, value_name = "KEY=VALUE", help_heading = HEADING)]
    options: Vec<String>,
    /// Raise a limit: filter-bytes, filter-depth, schema-depth, metadata-bytes, avro-block-bytes or
    /// partitions
    #[arg(long, global = true, value_name = "LIMIT=N", value_parser = parse_limit, help_heading = "General")]
    max: Vec<(String, usize)>,
    /// Plan from the manifests alone, without the table's plan index
    #[arg(long, global = true, help_heading = "General")]
    no_index: bool,
}

impl Connection {
    /// Applies these command-line arguments to `options`, and connects to the catalog if one is
    /// named.
    ///
    /// Returns the options with which to open tables, and the catalog.
    pub async fn connect(&self, options: Options) -> Result<(Options, Option<Catalog>)> {
        let options = self.options(options)?;
        let Some(catalog) = &self.catalog else { return Ok((options, None)) };
        let catalog = Catalog::connect(catalog, options).await?;
        Ok((catalog.options(), Some(catalog)))
    }

    /// Returns the arguments for connecting to another catalog or store. They keep this
    /// connection's limits, but none of its options, which may hold secrets.
    pub fn to(&self, catalog: Option<String>, options: Vec<String>) -> Self {
        Self { catalog, warehouse: None, options, max: self.max.clone(), no_index: self.no_index }
    }

    /// Selects the default catalog, if one is configured and `--catalog` is not given.
    pub fn use_default_catalog(&mut self) -> Result<()> {
        if self.catalog.is_none() {
            self.catalog = Catalog::configured_default()?;
        }
        Ok(())
    }

    /// Applies these command-line arguments to `options`.
    pub fn options(&self, options: Options) -> Result<Options> {
        let mut options = options.limits(self.limits()?).use_index(!self.no_index);
        for setting in &self.options {
            // This is parsed here because an error from clap would print the value, which may be a
            // secret.
            let (key, value) =
                parse::setting(setting).map_err(|_| Error::invalid("--option takes KEY=VALUE"))?;
            options = options.property(key, value);
        }
        if let Some(warehouse) = self.warehouse.as_ref().filter(|_| self.catalog.is_some()) {
            options = options.property("warehouse", warehouse);
        }
        options.check().map(|()| options)
    }

    /// The default size limits, changed by each `--max`.
    pub fn limits(&self) -> Result<Limits> {
        let mut limits = Limits::default();
        self.max.iter().try_for_each(|(name, value)| limits.set(name, *value))?;
        Ok(limits)
    }

    /// Returns the arguments that select the same catalog, such as `["--catalog", "prod"]`, for use
    /// in a command that a message suggests. A URI that may hold a password is replaced by
    /// `CATALOG`.
    pub fn catalog_arguments(&self) -> Vec<String> {
        let Some(catalog) = &self.catalog else { return Vec::new() };
        let shown = if catalog.contains(['@', '?']) { "CATALOG" } else { catalog };
        let warehouse = self.warehouse.iter().flat_map(|it| ["--warehouse", it]);
        ["--catalog", shown].into_iter().chain(warehouse).map(str::to_owned).collect()
    }
}

/// Leaves out the arguments that may hold secrets.
impl std::fmt::Debug for Connection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Connection").field("max", &self.max).finish_non_exhaustive()
    }
}

fn parse_limit(text: &str) -> Result<(String, usize), String> {
    let (name, value) = parse::setting(text)?;
    Limits::default().set(&name, 0).map_err(|error| error.to_string())?;
    Ok((name, parse::size(&value)?))
}
