//! The SQLite backend of the SQL catalog. The SQLite library is compiled into Growler.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use growler_format::{Error, ErrorKind, Result};
use rusqlite::{Connection, ErrorCode, ParamsFromIter, Statement, ffi, params_from_iter};

use super::database::{Database, Failure, Outcome};
use crate::io::failure::WithKind;

/// How long to wait while another process holds the database file's lock.
const BUSY_TIMEOUT: Duration = Duration::from_secs(60);

type Parameters = ParamsFromIter<Vec<String>>;

pub(super) struct Sqlite {
    path: PathBuf,
    connection: Arc<Mutex<Connection>>,
}

impl Sqlite {
    /// Opens the database. `target` is the part of the URI after `sqlite:`.
    pub(super) async fn open(target: &str) -> Result<Self> {
        let (target, query) = target.split_once('?').unwrap_or((target, ""));
        let timeout = timeout_in(query)?;
        let path = path_in(target)?;
        let opening = path.clone();
        let connection = tokio::task::spawn_blocking(move || {
            let connection = Connection::open(opening)?;
            connection.busy_timeout(timeout).map(|()| connection)
        });
        let connection = connection.await.or_kind(ErrorKind::Io)?;
        let connection = connection.map_err(|error| describe(error, &path))?;
        Ok(Self { path, connection: Arc::new(Mutex::new(connection)) })
    }

    async fn run<T: Send + 'static>(
        &self,
        sql: &str,
        parameters: &[&str],
        run: fn(&mut Statement<'_>, Parameters) -> rusqlite::Result<T>,
    ) -> Result<rusqlite::Result<T>> {
        let connection = self.connection.clone();
        let sql = sql.replace('$', "?");
        let parameters = params_from_iter(parameters.iter().map(|it| (*it).to_owned()).collect());
        let work = tokio::task::spawn_blocking(move || {
            let connection = connection.lock().unwrap_or_else(PoisonError::into_inner);
            run(&mut connection.prepare(&sql)?, parameters)
        });
        work.await.or_kind(ErrorKind::Io)
    }
}

#[async_trait]
impl Database for Sqlite {
    async fn query(&self, sql: &str, parameters: &[&str]) -> Result<Vec<String>> {
        let rows = self.run(sql, parameters, |statement, parameters| {
            let values = statement.query_map(parameters, |row| row.get(0))?;
            values.filter_map(Result::transpose).collect()
        });
        rows.await?.map_err(|error| describe(error, &self.path))
    }

    async fn execute(&self, sql: &str, parameters: &[&str]) -> Outcome<u64> {
        let count =
            self.run(sql, parameters, |statement, parameters| statement.execute(parameters));
        match count.await.map_err(Failure::Unclear)? {
            Ok(count) => Ok(count as u64),
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::SystemIoFailure) => {
                Err(Failure::Unclear(describe(error, &self.path)))
            }
            Err(error) => Err(Failure::Refused(describe(error, &self.path))),
        }
    }

    async fn has_column(&self, table: &str, column: &str) -> Result<bool> {
        let sql = "SELECT name FROM pragma_table_info($1) WHERE lower(name) = $2";
        Ok(!self.query(sql, &[table, column]).await?.is_empty())
    }

    async fn identity(&self) -> Result<String> {
        let sql = "SELECT 'sqlite:' || file FROM pragma_database_list WHERE name = 'main'";
        Ok(self.query(sql, &[]).await?.concat())
    }
}

/// Returns the busy timeout that a URI's query sets: `timeout` in seconds, as in Python's driver,
/// or `busy_timeout` in milliseconds, as in Java's. Fails on an unknown parameter.
fn timeout_in(query: &str) -> Result<Duration> {
    let mut timeout = BUSY_TIMEOUT;
    for parameter in query.split('&').filter(|it| !it.is_empty()) {
        let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
        let seconds = match name {
            "timeout" => value.parse().ok(),
            "busy_timeout" => value.parse().ok().map(|ms: f64| ms / 1000.0),
            "check_same_thread" | "cached_statements" | "detect_types" => continue,
            _ => {
                return Err(Error::invalid(format!(
                    "a SQLite URI takes `timeout`, and not `{name}`"
                )));
            }
        };
        // SQLite counts the time in milliseconds, as a 32-bit number.
        let seconds = seconds.filter(|it| (0.0..2e6).contains(it));
        let wrong = || Error::invalid(format!("the SQLite URI's {name} is no length of time"));
        timeout = Duration::from_secs_f64(seconds.ok_or_else(wrong)?);
    }
    Ok(timeout)
}

/// Returns the path of the database file in a URI.
///
/// `///a/b` is ambiguous. SQLAlchemy, which pyiceberg uses, reads it as the relative path `a/b`,
/// while other programs read it as `/a/b`. This function chooses `a/b` if the folder `a` exists.
fn path_in(target: &str) -> Result<PathBuf> {
    let path = match target.strip_prefix("///").map(Path::new) {
        Some(path) if path.parent().is_none_or(|it| it == Path::new("") || it.is_dir()) => path,
        _ => Path::new(target.strip_prefix("//").unwrap_or(target)),
    };
    match path == Path::new("") {
        true => Err(Error::invalid("a SQLite catalog needs a file, as in sqlite:catalog.db")),
        false => Ok(path.to_owned()),
    }
}

fn describe(error: rusqlite::Error, path: &Path) -> Error {
    let kind = match error.sqlite_error() {
        Some(cause) if cause.extended_code.get() == ffi::SQLITE_CONSTRAINT_PRIMARYKEY => {
            ErrorKind::AlreadyExists
        }
        Some(cause) if cause.code == ErrorCode::ReadOnly => ErrorKind::AccessDenied,
        _ => ErrorKind::Io,
    };
    Error::new(kind, format!("SQLite: {error}")).with_source(error).in_file(path.display())
}
