//! Choosing a catalog by its URI.

use std::sync::Arc;

use growler_format::{Error, Result};

use super::{Options, TableCatalog};
use crate::io::connection::ConnectionOptions;
use crate::io::failure::missing_feature;

/// Connects to `catalog`, which is either a URI or the name of a configured catalog. A configured
/// catalog's settings are added to `options`, unless `options` already sets them.
///
/// Error messages never include the URI, since it may hold a password.
pub(crate) async fn connect(catalog: &str, options: &mut Options) -> Result<Arc<dyn TableCatalog>> {
    options.connection = configuration(catalog)?.overridden_by(&options.connection);
    // `options` may have been reused from another catalog and still hold that catalog's `uri`. So
    // if `catalog` is a URI, overwrite the option.
    if is_uri(catalog) {
        options.connection.set("uri", catalog);
    }
    options.hive_tables = None;
    // Accept `type = glue` in place of a URI, since pyiceberg's settings for Glue have none.
    let glue = (options.connection.get("type") == Some("glue")).then_some("glue:");
    let uri = (options.connection.get("uri").or(glue).map(str::to_owned))
        .ok_or_else(|| Error::invalid(format!("catalog `{catalog}` has no `uri`")))?;
    options.check()?;
    let uri = uri.strip_prefix("jdbc:").unwrap_or(&uri);
    let (scheme, _target) = uri.split_once(':').unwrap_or_default();
    // Ignore the driver that SQLAlchemy's URIs add to the scheme, as in `postgresql+psycopg2`.
    match scheme.split('+').next().unwrap_or_default() {
        #[cfg(feature = "rest")]
        "http" | "https" | "arn" => {
            Ok(Arc::new(super::rest::Rest::connect(&options.connection, options.context()?).await?))
        }
        #[cfg(feature = "sqlite")]
        "sqlite" => {
            fix_warehouse(options)?;
            Ok(Arc::new(super::sql::Sql::sqlite(_target, &options.connection).await?))
        }
        #[cfg(feature = "postgres")]
        "postgres" | "postgresql" => {
            fix_warehouse(options)?;
            Ok(Arc::new(super::sql::Sql::postgres(_target, &options.connection).await?))
        }
        #[cfg(feature = "glue")]
        "glue" if _target.trim_matches('/').is_empty() => {
            let glue = super::glue::Glue::new(&options.connection, options.context()?).await?;
            hive_style(Box::new(glue), options)
        }
        #[cfg(feature = "glue")]
        "glue" => {
            Err(Error::invalid("Glue's URI is `glue:`; use the options glue.region and glue.id"))
        }
        #[cfg(feature = "hive")]
        "thrift" => {
            hive_style(Box::new(super::hive::Hive::new(uri, &options.connection)?), options)
        }
        scheme => Err(not_built_in(scheme)),
    }
}

#[cfg(any(feature = "glue", feature = "hive"))]
fn hive_style(
    service: Box<dyn super::hive_style::Databases>,
    options: &mut Options,
) -> Result<Arc<dyn TableCatalog>> {
    let warehouse = fix_warehouse(options)?;
    let catalog = Arc::new(super::hive_style::HiveStyle { service, warehouse });
    options.hive_tables = Some(catalog.clone());
    Ok(catalog)
}

/// Makes the option `warehouse` absolute, so that it stays the same if the working folder changes.
#[cfg(any(feature = "sqlite", feature = "postgres", feature = "glue", feature = "hive"))]
fn fix_warehouse(options: &mut Options) -> Result<Option<String>> {
    let Some(given) = options.connection.get("warehouse") else { return Ok(None) };
    let warehouse = crate::io::storage::absolute(given)?;
    options.connection.set("warehouse", &warehouse);
    Ok(Some(warehouse))
}

/// Returns the name or URI of the default catalog, as set in the environment or the config file.
pub(crate) fn default_catalog() -> Result<Option<String>> {
    #[cfg(feature = "config")]
    return super::config::default_catalog();
    #[cfg(not(feature = "config"))]
    Ok(None)
}

pub(crate) fn is_uri(catalog: &str) -> bool {
    catalog.contains([':', '=', '@'])
}

fn configuration(catalog: &str) -> Result<ConnectionOptions> {
    if is_uri(catalog) {
        return Ok(ConnectionOptions::default());
    }
    #[cfg(feature = "config")]
    return super::config::named(catalog);
    #[cfg(not(feature = "config"))]
    Err(missing_feature("a named catalog", "sqlite`, `postgres`, `rest`, `glue` or `hive"))
}

fn not_built_in(scheme: &str) -> Error {
    match scheme {
        "http" | "https" | "arn" => missing_feature("a REST catalog", "rest"),
        "sqlite" => missing_feature("a SQLite catalog", "sqlite"),
        "postgres" | "postgresql" => missing_feature("a PostgreSQL catalog", "postgres"),
        "glue" => missing_feature("a Glue catalog", "glue"),
        "thrift" => missing_feature("a Hive metastore", "hive"),
        _ => Error::unsupported(
            "a catalog's URI must start with sqlite:, postgres://, https://, http://, glue:, \
             thrift:// or arn:",
        ),
    }
}
