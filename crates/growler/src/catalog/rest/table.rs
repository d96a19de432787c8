//! One table of a REST catalog: loading it, its storage credentials and its scan reports.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use growler_format::{Error, ErrorKind, Result, TableMetadata, Update};
use serde::Deserialize;
use serde_json::Value as Json;

use super::http::{Failure, Reply, Request};
use super::{Rest, from_server};
use crate::catalog::{Access, Entry, Opened, Pointer, TableName, Version};
use crate::io::properties::Properties;
use crate::io::storage::{Grant, Lease, Vendor};

const TABLE_ROUTE: &str = "namespaces/{namespace}/tables/{table}";
/// A command waits for its report before it exits.
const REPORT_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct Remote {
    pub(super) catalog: Rest,
    pub(super) name: TableName,
    pub(super) url: String,
    pub(super) access: Access,
    /// A token for this table alone, if the server gave one.
    token: Arc<Mutex<Option<String>>>,
    /// How a table that is only staged gets new credentials.
    stage_again: Option<Request>,
}

/// The reply to a load, a creation or a commit.
pub(super) struct Loaded {
    pub(super) version: Version,
    config: Properties,
    grants: Vec<Grant>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct LoadedJson {
    metadata_location: Option<String>,
    #[serde(default)]
    metadata: Json,
    #[serde(default)]
    config: Properties,
    storage_credentials: Option<Vec<Grant>>,
}

pub(super) async fn read(reply: Reply, access: &Access) -> Result<Loaded> {
    let limits = access.options.limits;
    let parsed = access.runtime.compute(move || {
        let json: LoadedJson = reply.json()?;
        let metadata = TableMetadata::from_bytes(json.metadata.to_string().as_bytes(), &limits)?;
        let config = from_server(&json.config);
        // Credentials in `config` serve wherever no others do.
        let mut grants = vec![Grant { prefix: String::new(), config: config.clone() }];
        grants.extend(cleaned(json.storage_credentials));
        Ok(Loaded { version: Version::new(metadata, json.metadata_location), config, grants })
    });
    parsed.await
}

fn cleaned(grants: Option<Vec<Grant>>) -> impl Iterator<Item = Grant> {
    grants.into_iter().flatten().map(|it| Grant { config: from_server(&it.config), ..it })
}

impl Remote {
    pub(super) fn new(
        catalog: &Rest,
        name: &TableName,
        access: &Access,
        stage_again: Option<Request>,
    ) -> Result<Self> {
        Ok(Self {
            url: catalog.0.routes.table(name)?,
            catalog: catalog.clone(),
            name: name.clone(),
            access: access.clone(),
            token: Arc::default(),
            stage_again,
        })
    }

    pub(super) fn open(mut self, loaded: Loaded) -> Result<Opened> {
        let properties = (self.catalog.0.properties.clone()).overridden_by(&loaded.config);
        if properties.parse::<String>("scan-planning-mode")?.as_deref() == Some("server") {
            return Err(Error::unsupported(format!(
                "the catalog allows only its own planning of {}, which is not supported",
                self.name
            )));
        }
        self.set_token(loaded.config.get("token"));
        let vendor = Arc::new(self.clone());
        let storage = loaded.grants.iter().fold(self.access.storage.clone(), |storage, grant| {
            storage.restricted_by(&grant.config)
        });
        let leases = loaded.grants.into_iter().map(|grant| Lease::new(grant, vendor.clone()));
        let storage = storage.with_leases(properties, leases.collect());
        self.access.storage = storage.clone();
        Ok(Opened { pointer: Box::new(self), storage, version: loaded.version })
    }

    pub(super) async fn fetch(&self) -> Result<Loaded> {
        let reply = self.send(&Request::get(self.url.clone()).asking_for_credentials()).await;
        let reply = reply.map_err(|failure| failure.meaning(404, || self.name.missing()))?;
        let loaded = read(reply, &self.access).await?;
        if loaded.version.file.is_none() {
            return Err(Error::corrupt(format!(
                "the catalog names no metadata file of {}",
                self.name
            )));
        }
        if let Some(token) = loaded.config.get("token") {
            self.set_token(Some(token));
        }
        Ok(loaded)
    }

    /// Once the table's own token has expired, the catalog's takes over until the next load.
    pub(super) async fn send(&self, request: &Request) -> Result<Reply, Failure> {
        let token = self.token.lock().unwrap_or_else(PoisonError::into_inner).clone();
        if token.is_some() {
            match self.catalog.0.client.send_as(request, token.as_deref()).await {
                Err(failure) if failure.is_unauthenticated() => self.set_token(None),
                reply => return reply,
            }
        }
        self.catalog.0.client.send(request).await
    }

    fn set_token(&self, token: Option<&str>) {
        *self.token.lock().unwrap_or_else(PoisonError::into_inner) = token.map(str::to_owned);
    }
}

#[async_trait]
impl Pointer for Remote {
    async fn load(&self, known: Option<&Version>) -> Result<Version> {
        let current = self.fetch().await?.version;
        Ok(known.filter(|known| known.file == current.file).cloned().unwrap_or(current))
    }

    fn entry(&self) -> Option<Entry<'_>> {
        Some(Entry { catalog: &self.catalog, name: &self.name, access: &self.access })
    }

    async fn swap(
        &self,
        base: &Version,
        next: TableMetadata,
        updates: &[Update],
    ) -> Result<Version> {
        self.commit(base, &next, updates).await
    }

    fn report_scan(&self, report: &dyn Fn() -> Option<Json>) {
        let is_wanted = self.catalog.offers("POST", &format!("{TABLE_ROUTE}/metrics"))
            != Some(false)
            && (self.catalog.0.properties.parse("rest-metrics-reporting-enabled"))
                .is_ok_and(|enabled| enabled != Some(false));
        let Some(mut report) = is_wanted.then(report).flatten() else { return };
        report["table-name"] = self.name.to_string().into();
        let (table, request) =
            (self.clone(), Request::post(format!("{}/metrics", self.url), &report));
        crate::io::background::spawn(async move {
            if let Ok(Err(failure)) =
                tokio::time::timeout(REPORT_TIMEOUT, table.send(&request)).await
            {
                tracing::info!(error = %failure.error, "the scan report was not taken");
            }
        });
    }
}

#[async_trait]
impl Vendor for Remote {
    async fn grants(&self, prefix: &str) -> Result<Vec<Grant>> {
        // That endpoint has no credentials that came in `config`, and none of a staged table.
        let has_endpoint = self.catalog.offers("GET", &format!("{TABLE_ROUTE}/credentials"));
        if has_endpoint == Some(true) && !prefix.is_empty() {
            let request =
                Request::get(format!("{}/credentials", self.url)).asking_for_credentials();
            if let Ok(reply) = self.send(&request).await {
                return Ok(cleaned(reply.json::<LoadedJson>()?.storage_credentials).collect());
            }
        }
        match (self.fetch().await, &self.stage_again) {
            (Err(error), Some(request)) if error.kind() == ErrorKind::NotFound => {
                Ok(read(self.catalog.0.client.send(request).await?, &self.access).await?.grants)
            }
            (loaded, _) => Ok(loaded?.grants),
        }
    }
}
