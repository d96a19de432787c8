//! What the SQL catalog needs of a database.

use async_trait::async_trait;
use growler_format::{Error, Result};

use crate::io::failure::change_unknown;

/// A connection to a database. Each statement is a transaction of its own, with parameters `$1`,
/// `$2` and so on.
#[async_trait]
pub(super) trait Database: Send + Sync {
    /// Returns the values in the first column of the result, without nulls.
    async fn query(&self, sql: &str, parameters: &[&str]) -> Result<Vec<String>>;

    /// Commits a statement, and returns the number of rows that it changed.
    async fn execute(&self, sql: &str, parameters: &[&str]) -> Outcome<u64>;

    /// Whether `table` exists and has `column`.
    async fn has_column(&self, table: &str, column: &str) -> Result<bool>;

    /// Returns text that identifies the database, and is the same for every URI that reaches it.
    async fn identity(&self) -> Result<String>;
}

pub(super) type Outcome<T> = Result<T, Failure>;

pub(super) enum Failure {
    /// The statement had no effect.
    Refused(Error),
    /// The statement may have been committed, or may yet be.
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
            Failure::Unclear(error) => change_unknown(&error),
        }
    }
}
