//! One table of a REST catalog: loading it, its storage credentials and its scan reports.

use std::sync::{Arc, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use growler_format::{Error, ErrorKind, Result, TableMetadata};
use serde::Deserialize;
use serde_json::Value as Json;

use super::endpoints::{LOAD_CREDENTIALS, REPORT_METRICS};
use super::http::{Failure, Reply, Request};
use super::routes::encoded;
use super::signing::{SigningConfig, signer};
use super::{Rest, from_server};
use crate::catalog::{TableContext, TableVersion};
use crate::io::Context;
use crate::io::connection::ConnectionOptions;
use crate::io::storage::{Grant, Lease, Vendor};

/// How long to wait for the server to accept a request whose answer does not matter. The time is
/// short because the command-line tools wait for such requests before they exit.
const REPORT_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct RestTable {
    pub(super) catalog: Rest,
    pub(super) table: TableContext,
    pub(super) url: String,
}

/// The server's parsed reply to a request that loads, creates or commits to a table.
pub(super) struct Loaded {
    pub(super) version: TableVersion,
    config: ConnectionOptions,
    grants: Vec<Grant>,
    signing: Option<SigningConfig>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct LoadedJson {
    metadata_location: Option<String>,
    #[serde(default)]
    metadata: Json,
    #[serde(default)]
    config: ConnectionOptions,
    storage_credentials: Option<Vec<Grant>>,
    remote_signing_config: Option<SigningConfig>,
}

pub(super) async fn read(reply: Reply, io: &Context) -> Result<Loaded> {
    let limits = io.limits();
    let parsed = io.runtime().compute(move || {
        let mut json: LoadedJson = reply.json()?;
        put_in_order(&mut json.metadata);
        let metadata = TableMetadata::from_bytes(json.metadata.to_string().as_bytes(), &limits)?;
        let config = from_server(&json.config);
        // Credentials in `config` get the empty prefix, which makes them the fallback for any
        // location that `storage-credentials` does not cover.
        let mut grants = vec![Grant { prefix: String::new(), config: config.clone() }];
        grants.extend(cleaned(json.storage_credentials));
        let version = TableVersion::new(metadata, json.metadata_location);
        Ok(Loaded { version, config, grants, signing: json.remote_signing_config })
    });
    parsed.await
}

/// Sorts the table's schemas, specs, sort orders and snapshots oldest first, as in a metadata file.
/// Lakekeeper sends them in any order.
fn put_in_order(metadata: &mut Json) {
    for (list, keys) in [
        ("schemas", &["schema-id"][..]),
        ("partition-specs", &["spec-id"]),
        ("sort-orders", &["order-id"]),
        ("snapshots", &["sequence-number", "timestamp-ms"]),
    ] {
        if let Some(items) = metadata.get_mut(list).and_then(Json::as_array_mut) {
            let number = |item: &Json, key: &str| item[key].as_i64().unwrap_or(0);
            items.sort_by_cached_key(|item| Vec::from_iter(keys.iter().map(|it| number(item, it))));
        }
    }
}

pub(super) fn cleaned(grants: Option<Vec<Grant>>) -> impl Iterator<Item = Grant> {
    grants.into_iter().flatten().map(|grant| Grant { config: from_server(&grant.config), ..grant })
}

impl RestTable {
    pub(super) fn new(catalog: &Rest, table: &TableContext) -> Result<Self> {
        let url = catalog.routes.table(table.name())?;
        Ok(Self { catalog: catalog.clone(), table: table.clone(), url })
    }

    /// Gives `handle` the token, options and storage credentials from the server's reply, `loaded`.
    pub(super) async fn open(
        self,
        loaded: Loaded,
        stage_again: Option<Request>,
        handle: &mut TableContext,
    ) -> Result<TableVersion> {
        let options = ConnectionOptions::clone(&self.catalog.options).overridden_by(&loaded.config);
        if options.parse::<String>("scan-planning-mode")?.as_deref() == Some("server") {
            handle.planner = Some(Arc::new(self.clone()));
        }
        self.set_token(loaded.config.get("token"));
        let signer = signer(&self, &options, loaded.signing)?;
        let signer = signer.filter(|_| !self.catalog.declines_signing);
        let vendor = Arc::new(CredentialRenewal { table: self, stage_again, plan_id: None });
        let mut storage = handle.io.storage().clone();
        for grant in &loaded.grants {
            storage = storage.restricted_by(&grant.config);
        }
        let leases = loaded.grants.into_iter().map(|grant| Lease::new(grant, vendor.clone()));
        let storage = storage.with_signer(&options, signer);
        storage.add_leases(leases.collect()).await;
        handle.io = handle.io.with_storage(storage);
        Ok(loaded.version)
    }

    pub(super) async fn fetch(&self) -> Result<Loaded> {
        let reply = self.send(&Request::get(self.url.clone()).asking_for_credentials()).await;
        let reply =
            reply.map_err(|failure| failure.meaning(404, || self.table.name().not_found()))?;
        let loaded = read(reply, &self.table.io).await?;
        if loaded.version.file.is_none() {
            let message = format!("the catalog names no metadata file of {}", self.table.name());
            return Err(Error::corrupt(message));
        }
        if let Some(token) = loaded.config.get("token") {
            self.set_token(Some(token));
        }
        Ok(loaded)
    }

    /// Sends a request with the token that the server issued for this table, if there is one. If
    /// the server rejects that token, the catalog's token is used until a later load brings a new
    /// token for the table.
    pub(super) async fn send(&self, request: &Request) -> Result<Reply, Failure> {
        let token = self.table.token.lock().unwrap_or_else(PoisonError::into_inner).clone();
        if token.is_some() {
            match self.catalog.client.send_as(request, token.as_deref()).await {
                Err(failure) if failure.is_unauthenticated() => self.set_token(None),
                reply => return reply,
            }
        }
        self.catalog.client.send(request).await
    }

    fn set_token(&self, token: Option<&str>) {
        *self.table.token.lock().unwrap_or_else(PoisonError::into_inner) = token.map(str::to_owned);
    }

    /// Sends a scan report in the background, if the server and the options allow that.
    pub(super) fn report_scan(self, report: &dyn Fn() -> Option<Json>) {
        let is_offered = self.catalog.endpoints.require(&REPORT_METRICS).is_ok();
        let is_enabled = self.catalog.options.parse("rest-metrics-reporting-enabled");
        if !is_offered || matches!(is_enabled, Err(_) | Ok(Some(false))) {
            return;
        }
        let Some(mut report) = report() else { return };
        report["table-name"] = self.table.name().to_string().into();
        let request = Request::post(format!("{}/metrics", self.url), &report);
        crate::io::background::spawn(async move { self.send_and_forget(request).await });
    }

    pub(super) async fn send_and_forget(&self, request: Request) {
        if let Ok(Err(failure)) = tokio::time::timeout(REPORT_TIMEOUT, self.send(&request)).await {
            tracing::info!(error = %failure.error, "the catalog did not take a notice");
        }
    }
}

/// Asks the catalog for new storage credentials for one table.
pub(super) struct CredentialRenewal {
    table: RestTable,
    /// The staged create request, if the table was staged. A staged table cannot be loaded before
    /// its first commit, so it gets new credentials by sending this request again.
    stage_again: Option<Request>,
    /// The id of the server-side scan plan that the credentials came with, if any.
    plan_id: Option<String>,
}

impl CredentialRenewal {
    pub(super) fn of_plan(table: RestTable, plan_id: Option<String>) -> Self {
        Self { table, stage_again: None, plan_id }
    }
}

#[async_trait]
impl Vendor for CredentialRenewal {
    async fn grants(&self, prefix: &str) -> Result<Vec<Grant>> {
        let RestTable { catalog, table, url } = &self.table;
        // Prefer the credentials endpoint. An empty `prefix` means that the credentials came in the
        // `config` field of a reply. The endpoint does not renew those credentials, so they are
        // renewed by loading the table again.
        if catalog.endpoints.lists(&LOAD_CREDENTIALS) && !prefix.is_empty() {
            let query = self.plan_id.as_ref().map(|id| format!("?planId={}", encoded(id)));
            let url = format!("{url}/credentials{}", query.unwrap_or_default());
            let request = Request::get(url).asking_for_credentials();
            if let Ok(reply) = self.table.send(&request).await {
                return Ok(cleaned(reply.json::<LoadedJson>()?.storage_credentials).collect());
            }
        }
        match (self.table.fetch().await, &self.stage_again) {
            (Err(error), Some(request)) if error.kind() == ErrorKind::NotFound => {
                Ok(read(catalog.client.send(request).await?, &table.io).await?.grants)
            }
            (loaded, _) => Ok(loaded?.grants),
        }
    }
}
