//! The PostgreSQL backend of the SQL catalog. It keeps one connection, and reconnects if the
//! connection breaks.

mod tls;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use growler_format::{Error, ErrorKind, Result};
use percent_encoding::percent_decode_str;
use tokio::sync::Mutex;
use tokio::time::timeout;
use tokio_postgres::config::Host;
use tokio_postgres::error::{DbError, Severity, SqlState};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::database::{Database, Failure, Outcome};
use crate::io::connection::ConnectionOptions;
use crate::io::failure::root_cause;

const TIMEOUT: Duration = Duration::from_secs(60);
/// The SQLSTATE codes and classes after which a statement may or may not have committed: a lost
/// connection, "statement completion unknown", an operator's intervention, and faults of the server
/// itself. Connection poolers and distributed databases report these as ordinary errors, even when
/// the statement has committed.
const UNCLEAR_STATES: [&str; 5] = ["08", "40003", "57", "58", "XX"];

pub(super) struct Postgres {
    config: Config,
    tls: MakeRustlsConnect,
    client: Mutex<Option<Arc<Client>>>,
}

impl Postgres {
    /// `target` is what follows the URI's scheme.
    pub(super) fn new(target: &str, options: &ConnectionOptions) -> Result<Self> {
        let mut uri = format!("postgres:{target}");
        let [mode, root, certificate, key] =
            ["sslmode", "sslrootcert", "sslcert", "sslkey"].map(|name| {
                let in_uri = take_parameter(&mut uri, name);
                let given = options.first(&[name, &format!("jdbc.{name}")]).map(str::to_owned);
                let variable = std::env::var(format!("PG{}", name.to_uppercase()));
                given.or(in_uri).or(variable.ok().filter(|it| !it.is_empty()))
            });
        let mut config: Config = uri.parse().map_err(|error| {
            Error::invalid(format!("the PostgreSQL URI is malformed: {}", root_cause(&error)))
        })?;
        let setting = |keys: [&str; 2], is_in_uri: bool, variable: &str| {
            let given = options.first(&keys).map(str::to_owned);
            given.or(std::env::var(variable).ok().filter(|it| !is_in_uri && !it.is_empty()))
        };
        if let Some(user) = setting(["user", "jdbc.user"], config.get_user().is_some(), "PGUSER") {
            config.user(user);
        }
        let has_password = config.get_password().is_some();
        if let Some(password) = setting(["password", "jdbc.password"], has_password, "PGPASSWORD") {
            config.password(password);
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(Duration::from_secs(10));
        }
        if config.get_application_name().is_none() {
            config.application_name("growler");
        }
        let identity = certificate.as_deref().map(|file| (file, key.as_deref().unwrap_or(file)));
        let (mode, tls) = tls::connector(mode.as_deref(), root.as_deref(), identity)?;
        if config.get_hosts().is_empty() {
            // TLS checks the certificate against a host name. The URI has none, so use its
            // `hostaddr` addresses as the names.
            for address in config.get_hostaddrs().to_vec() {
                config.host(address.to_string());
            }
        }
        // Apply `sslmode` only if the URI has a TCP host. libpq also ignores it for Unix sockets.
        if config.get_hosts().iter().any(|host| matches!(host, Host::Tcp(_)))
            || !config.get_hostaddrs().is_empty()
        {
            config.ssl_mode(mode);
        }
        Ok(Self { config, tls, client: Mutex::default() })
    }

    async fn client(&self) -> Result<Arc<Client>> {
        let mut slot = self.client.lock().await;
        if let Some(client) = slot.as_ref().filter(|client| !client.is_closed()) {
            return Ok(client.clone());
        }
        tracing::debug!(database = self.config.get_dbname(), "connecting to PostgreSQL");
        let client = timeout(TIMEOUT, self.connect()).await.map_err(|_| timed_out())??;
        Ok(slot.insert(Arc::new(client)).clone())
    }

    async fn connect(&self) -> Result<Client> {
        let connected = self.config.connect(self.tls.clone()).await;
        let (client, connection) =
            connected.map_err(|error| tls::explain(&error).unwrap_or_else(|| describe(&error)))?;
        tokio::spawn(connection);
        Ok(client)
    }

    /// Waits for a statement's result. Drops the connection if it is unclear whether the statement
    /// committed.
    async fn settle<T>(
        &self,
        statement: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Outcome<T> {
        let error = match timeout(TIMEOUT, statement).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) if error.as_db_error().is_some_and(proves_rollback) => {
                return Err(Failure::Refused(describe(&error)));
            }
            Ok(Err(error)) => describe(&error),
            Err(_) => timed_out(),
        };
        *self.client.lock().await = None;
        Err(Failure::Unclear(error))
    }
}

// These methods pass each parameter's type, so the driver need not prepare the statement first.
// That saves a round trip, and works through connection poolers.
#[async_trait]
impl Database for Postgres {
    async fn query(&self, sql: &str, parameters: &[&str]) -> Result<Vec<String>> {
        let parameters = typed(parameters);
        let mut may_repeat = true;
        loop {
            let client = self.client().await?;
            match self.settle(client.query_typed(sql, &parameters)).await {
                Ok(rows) => {
                    let values = rows.iter().filter_map(|row| row.try_get(0).transpose());
                    return values.collect::<Result<_, _>>().map_err(|error| describe(&error));
                }
                // The connection may have broken while it was idle, so try once more on a new one.
                // A query changes nothing, so it is safe to repeat.
                Err(Failure::Unclear(_)) if may_repeat => may_repeat = false,
                Err(Failure::Unclear(error) | Failure::Refused(error)) => return Err(error),
            }
        }
    }

    async fn execute(&self, sql: &str, parameters: &[&str]) -> Outcome<u64> {
        let client = self.client().await?;
        self.settle(client.execute_typed(sql, &typed(parameters))).await
    }

    async fn has_column(&self, table: &str, column: &str) -> Result<bool> {
        let sql = "SELECT attname::text FROM pg_attribute \
            WHERE attrelid = to_regclass($1) AND attname::text = $2";
        Ok(!self.query(sql, &[table, column]).await?.is_empty())
    }

    /// The identity includes the OID of `iceberg_tables`, to distinguish databases that have the
    /// same name on different servers.
    async fn identity(&self) -> Result<String> {
        let sql = "SELECT 'PostgreSQL database ' || current_database() || ' #' || \
            'iceberg_tables'::regclass::oid";
        Ok(self.query(sql, &[]).await?.concat())
    }
}

fn proves_rollback(error: &DbError) -> bool {
    error.parsed_severity() == Some(Severity::Error)
        && !UNCLEAR_STATES.iter().any(|state| error.code().code().starts_with(state))
}

/// Removes the query parameter `name` from `uri`, and returns its last value. This is for
/// parameters that the driver does not fully support.
fn take_parameter(uri: &mut String, name: &str) -> Option<String> {
    // A password may contain `?`, so look for the query string only after the `@`.
    let host = uri.find('@').unwrap_or(0);
    let query = uri.split_off(host + uri[host..].find('?')? + 1);
    let mut found = None;
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        match pair.split_once('=') {
            Some((key, value)) if decoded(key) == name => found = Some(decoded(value)),
            _ => uri.extend([pair, "&"]),
        }
    }
    found
}

fn typed<'a>(parameters: &'a [&str]) -> Vec<(&'a (dyn ToSql + Sync), Type)> {
    parameters.iter().map(|text| (text as _, Type::TEXT)).collect()
}

fn timed_out() -> Error {
    Error::new(ErrorKind::Io, format!("PostgreSQL did not answer in {TIMEOUT:?}"))
}

fn describe(error: &tokio_postgres::Error) -> Error {
    let kind = match error.code() {
        Some(&SqlState::UNIQUE_VIOLATION) => ErrorKind::AlreadyExists,
        Some(&SqlState::T_R_SERIALIZATION_FAILURE) => ErrorKind::Conflict,
        Some(
            &SqlState::INVALID_PASSWORD
            | &SqlState::INVALID_AUTHORIZATION_SPECIFICATION
            | &SqlState::INSUFFICIENT_PRIVILEGE,
        ) => ErrorKind::AccessDenied,
        _ => ErrorKind::Io,
    };
    let cause = error.as_db_error().map_or_else(|| root_cause(error), |it| it.message().to_owned());
    Error::new(kind, format!("PostgreSQL: {cause}"))
}
