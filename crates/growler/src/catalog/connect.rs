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
    let uri = (options.connection.get("uri"))
        .ok_or_else(|| Error::invalid(format!("catalog `{catalog}` has no `uri`")))?;
    options.check()?;
    let uri = uri.strip_prefix("jdbc:").unwrap_or(uri);
    let (scheme, _target) = uri.split_once(':').unwrap_or_default();
    // Ignore the driver that SQLAlchemy's URIs add to the scheme, as in `postgresql+psycopg2`.
    match scheme.split('+').next().unwrap_or_default() {
        #[cfg(feature = "rest")]
        "http" | "https" => {
            Ok(Arc::new(super::rest::Rest::connect(&options.connection, options.context()?).await?))
        }
        #[cfg(feature = "sqlite")]
        "sqlite" => Ok(Arc::new(super::sql::Sql::sqlite(_target, &options.connection).await?)),
        #[cfg(feature = "postgres")]
        "postgres" | "postgresql" => {
            Ok(Arc::new(super::sql::Sql::postgres(_target, &options.connection).await?))
        }
        scheme => Err(not_built_in(scheme)),
    }
}

fn is_uri(catalog: &str) -> bool {
    catalog.contains([':', '=', '@'])
}

fn configuration(catalog: &str) -> Result<ConnectionOptions> {
    if is_uri(catalog) {
        return Ok(ConnectionOptions::default());
    }
    #[cfg(feature = "config")]
    return super::config::named(catalog);
    #[cfg(not(feature = "config"))]
    Err(missing_feature("a named catalog", "sqlite`, `postgres` or `rest"))
}

fn not_built_in(scheme: &str) -> Error {
    match scheme {
        "http" | "https" => missing_feature("a REST catalog", "rest"),
        "sqlite" => missing_feature("a SQLite catalog", "sqlite"),
        "postgres" | "postgresql" => missing_feature("a PostgreSQL catalog", "postgres"),
        _ => Error::unsupported(
            "a catalog's URI must start with sqlite:, postgres://, https:// or http://",
        ),
    }
}
