//! The arguments that say how stores and catalogs are reached.

use clap::Args;
use growler::{Catalog, Options, Result};

use crate::units::parse_setting;

const HEADING: &str = "Catalog and storage";

#[derive(Args)]
pub(crate) struct Connection {
    /// Take TABLE as namespace.name in this catalog: a name from the config file or environment,
    /// or sqlite:FILE, postgres://HOST/DATABASE or a REST catalog's https://HOST
    #[arg(long, global = true, value_name = "NAME|URI", help_heading = HEADING)]
    catalog: Option<String>,
    /// Where the catalog puts new tables, or which of a REST server's warehouses to use
    #[arg(long, global = true, value_name = "URL", help_heading = HEADING)]
    warehouse: Option<String>,
    /// Set an option of the catalog or store, such as s3.endpoint. Secrets are safer in the config
    /// file or environment
    #[arg(long = "option", global = true, value_name = "KEY=VALUE", help_heading = HEADING)]
    options: Vec<String>,
}

impl Connection {
    pub(crate) fn lacks_catalog(&self, command_needs_one: bool) -> bool {
        self.catalog.is_none() && (command_needs_one || self.warehouse.is_some())
    }

    /// The options with which commands open tables, and the catalog if one was given.
    pub(crate) async fn connect(&self, mut options: Options) -> Result<(Options, Option<Catalog>)> {
        for setting in &self.options {
            // Clap's message, like the parser's, would repeat the text, which may be a secret.
            let (key, value) = parse_setting(setting)
                .map_err(|_| growler::Error::invalid("--option takes KEY=VALUE"))?;
            options = options.property(key, value);
        }
        options.check()?;
        options = self.warehouse.iter().fold(options, |all, it| all.property("warehouse", it));
        let Some(catalog) = &self.catalog else { return Ok((options, None)) };
        // A URI may hold a password, which no suggested command may show.
        let shown = if catalog.contains(['@', '?']) { "CATALOG" } else { catalog };
        let warehouse = self.warehouse.iter().flat_map(|it| ["--warehouse", it]);
        options = options.command_arguments(["--catalog", shown].into_iter().chain(warehouse));
        let catalog = Catalog::connect(catalog, options).await?;
        Ok((catalog.options(), Some(catalog)))
    }
}
