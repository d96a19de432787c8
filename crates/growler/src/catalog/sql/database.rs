//! What the SQL catalog needs of a database.

use std::sync::Arc;

use async_trait::async_trait;
use growler_format::{Error, ErrorKind, Result};

use crate::io::properties::Properties;

/// Each statement is a transaction of its own, with parameters `$1`, `$2` and so on.
#[async_trait]
pub(super) trait Database: Send + Sync {
    /// The first column of each row in which it is not null.
    async fn query(&self, sql: &str, parameters: &[&str]) -> Result<Vec<String>>;

    /// The number of rows that were changed, once that is committed.
    async fn execute(&self, sql: &str, parameters: &[&str]) -> Outcome<u64>;

    /// False also if there is no such table.
    async fn has_column(&self, table: &str, column: &str) -> Result<bool>;
}

pub(super) type Outcome<T> = Result<T, Failure>;

pub(super) enum Failure {
    /// The statement had no effect.
    Refused(Error),
    /// It may have been committed, or may yet be.
    #[cfg_attr(not(any(feature = "sqlite", feature = "postgres")), expect(dead_code))]
    Unclear(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused(error) => error,
            Failure::Unclear(error) => Self::new(
                ErrorKind::CommitUnknown,
                format!("the catalog may or may not have made the change ({error})"),
            ),
        }
    }
}

/// No message repeats `uri`, which may hold a password.
#[cfg_attr(not(any(feature = "sqlite", feature = "postgres")), expect(unused_variables))]
pub(super) async fn open(uri: &str, properties: &Properties) -> Result<Arc<dyn Database>> {
    properties.check_known()?;
    let (scheme, rest) = uri.split_once(':').unwrap_or_default();
    // SQLAlchemy's URIs name a driver, as in `postgresql+psycopg2`.
    match scheme.split('+').next().unwrap_or_default() {
        #[cfg(feature = "sqlite")]
        "sqlite" => Ok(Arc::new(super::sqlite::Sqlite::open(rest).await?)),
        #[cfg(feature = "postgres")]
        "postgres" | "postgresql" => {
            Ok(Arc::new(super::postgres::Postgres::new(rest, properties)?))
        }
        #[cfg(not(feature = "sqlite"))]
        "sqlite" => Err(crate::io::failure::missing_feature("a SQLite catalog", "sqlite")),
        #[cfg(not(feature = "postgres"))]
        "postgres" | "postgresql" => {
            Err(crate::io::failure::missing_feature("a PostgreSQL catalog", "postgres"))
        }
        _ => Err(Error::unsupported(
            "a catalog's URI must start with sqlite:, postgres://, https:// or http://",
        )),
    }
}
