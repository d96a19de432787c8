//! PostgreSQL, over one connection that is made again when it breaks.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use growler_format::{Error, ErrorKind, Result};
use tokio::sync::Mutex;
use tokio::time::timeout;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::database::{Database, Failure, Outcome};
use crate::failure::root_cause;
use crate::properties::Properties;

const TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Postgres {
    config: Config,
    client: Mutex<Option<Arc<Client>>>,
}

impl Postgres {
    /// `target` is what follows the URI's scheme.
    pub(super) fn new(target: &str, properties: &Properties) -> Result<Self> {
        // Certificates are always verified.
        let uri = format!("postgres:{target}")
            .replace("sslmode=verify-full", "sslmode=require")
            .replace("sslmode=verify-ca", "sslmode=require");
        let mut config: Config = uri.parse().map_err(|error| {
            Error::invalid(format!("the PostgreSQL URI is malformed: {}", root_cause(&error)))
        })?;
        let setting = |keys: [&str; 2], is_in_uri: bool, variable: &str| {
            let given = properties.first(&keys).map(str::to_owned);
            given.or(std::env::var(variable).ok().filter(|_| !is_in_uri))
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
        Ok(Self { config, client: Mutex::default() })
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

    /// As with libpq, the default mode does without TLS where that cannot be had.
    async fn connect(&self) -> Result<Client> {
        let mode = self.config.get_ssl_mode();
        let mut refusal = None;
        if mode != SslMode::Disable
            && let Ok((tls, _)) = MakeRustlsConnect::with_native_certs()
        {
            match self.config.connect(tls).await {
                Ok((client, connection)) => {
                    tokio::spawn(connection);
                    return Ok(client);
                }
                Err(error) if mode == SslMode::Prefer && error.as_db_error().is_none() => {
                    refusal = Some(root_cause(&error));
                }
                Err(error) => return Err(describe(&error)),
            }
        }
        let (client, connection) = self.config.connect(NoTls).await.map_err(|error| {
            let error = describe(&error);
            match refusal.filter(|refusal| !error.message().contains(refusal)) {
                Some(cause) => Error::new(error.kind(), format!("{error} (with TLS: {cause})")),
                None => error,
            }
        })?;
        tokio::spawn(connection);
        Ok(client)
    }

    /// Only an ordinary error from the server proves that the statement was rolled back.
    async fn settle<T>(
        &self,
        statement: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Outcome<T> {
        let error = match timeout(TIMEOUT, statement).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error))
                if error.as_db_error().and_then(|it| it.parsed_severity())
                    == Some(Severity::Error) =>
            {
                return Err(Failure::Refused(describe(&error)));
            }
            Ok(Err(error)) => describe(&error),
            Err(_) => timed_out(),
        };
        *self.client.lock().await = None;
        Err(Failure::Unclear(error))
    }
}

// Typed parameters need no prepared statement, which saves a round trip and suits poolers.
#[async_trait]
impl Database for Postgres {
    async fn query(&self, sql: &str, parameters: &[&str]) -> Result<Vec<String>> {
        let (parameters, mut may_repeat) = (typed(parameters), true);
        loop {
            let client = self.client().await?;
            match self.settle(client.query_typed(sql, &parameters)).await {
                Ok(rows) => {
                    let values = rows.iter().filter_map(|row| row.try_get(0).transpose());
                    return values.collect::<Result<_, _>>().map_err(|error| describe(&error));
                }
                // The connection may have broken while it was idle.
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
