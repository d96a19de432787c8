//! A client of the Iceberg REST catalog protocol.

mod auth;
mod commit;
mod http;
mod routes;
mod table;

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use growler_format::{Error, ErrorKind, Result, TableMetadata};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

use self::http::{Client, Failure, Request};
use self::routes::{Routes, encoded};
use self::table::Remote;
use super::{Backend, Folder, FullName, Namespace, Opened, TableName, Version, occupied};
use crate::catalog::Access;
use crate::io::properties::Properties;

#[derive(Clone)]
pub(super) struct Rest(Arc<Session>);

struct Session {
    client: Client,
    routes: Routes,
    /// The caller's, between the server's defaults and overrides.
    properties: Properties,
    endpoints: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Config {
    #[serde(default)]
    defaults: Properties,
    #[serde(default)]
    overrides: Properties,
    endpoints: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Page<T> {
    next_page_token: Option<String>,
    #[serde(alias = "namespaces")]
    identifiers: Option<Vec<T>>,
}

impl Rest {
    pub(super) async fn connect(access: &Access) -> Result<Self> {
        let own = &access.options.properties;
        let routes = Routes::new(own)?;
        let mut client = Client::new(&routes, own, access)?;
        let request = Request::get(routes.config(own.get("warehouse")));
        let config: Config = client.send(&request).await?.json()?;
        let properties = from_server(&config.defaults)
            .overridden_by(own)
            .overridden_by(&from_server(&config.overrides));
        let routes = Routes::new(&properties)?;
        // Otherwise it keeps its connection and its token.
        if properties.iter().any(|(key, it)| Client::is_built_from(key) && own.get(key) != Some(it))
        {
            client = Client::new(&routes, &properties, access)?;
        }
        client.set_headers(&properties)?;
        let endpoints = config.endpoints.filter(|endpoints| !endpoints.is_empty());
        Ok(Self(Arc::new(Session { client, routes, properties, endpoints })))
    }

    /// Whether the server lists an endpoint; none if it lists none.
    fn offers(&self, method: &str, route: &str) -> Option<bool> {
        Some(self.0.endpoints.as_ref()?.contains(&format!("{method} /v1/{{prefix}}/{route}")))
    }

    /// `url` must end in `?` or `&`.
    async fn list<T: DeserializeOwned>(&self, url: String, within: &Namespace) -> Result<Vec<T>> {
        let size = self.0.properties.parse::<std::num::NonZeroU32>("rest-page-size")?;
        let size = size.map(|size| format!("&pageSize={size}")).unwrap_or_default();
        let (mut all, mut token, mut seen) = (Vec::new(), String::new(), HashSet::new());
        loop {
            let request = Request::get(format!("{url}pageToken={}{size}", encoded(&token)));
            let reply = self.0.client.send(&request).await;
            let page: Page<T> = reply.map_err(|it| it.meaning(404, || within.missing()))?.json()?;
            all.extend(page.identifiers.into_iter().flatten());
            match page.next_page_token.filter(|next| !next.is_empty()) {
                Some(next) if seen.insert(next.clone()) => token = next,
                Some(_) => return Err(Error::new(ErrorKind::Io, "the catalog repeats a page")),
                None => return Ok(all),
            }
        }
    }

    /// Sends a request that adds a table, and again if its namespace had to be created first.
    async fn add_table(&self, name: &TableName, request: &Request) -> Result<http::Reply, Failure> {
        match self.0.client.send(request).await {
            Err(failure) if failure.status == Some(404) => {
                self.ensure_namespace(&name.namespace).await?
            }
            other => return other,
        }
        self.0.client.send(request).await
    }

    async fn ensure_namespace(&self, namespace: &Namespace) -> Result<()> {
        // Whoever may create this one need not be allowed to create those above it.
        for depth in 1..namespace.0.len() {
            let _ = self.create_namespace(&Namespace(namespace.0[..depth].to_vec())).await;
        }
        let look = Request::get(self.0.routes.namespace(namespace)?);
        match self.create_namespace(namespace).await {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            // Some servers answer the loser of a race with 500.
            Err(_) if self.0.client.send(&look).await.is_ok() => Ok(()),
            // Whatever became of the namespace, the table is not in it.
            Err(error) if error.kind() == ErrorKind::CommitUnknown => {
                Err(Error::new(ErrorKind::Io, format!("creating namespace {namespace}: {error}")))
            }
            created => created,
        }
    }

    /// A client that cannot list the folder leaves the question to the server.
    async fn check_vacant(&self, name: &TableName, folder: &str, access: &Access) -> Result<()> {
        if !Folder::new(folder.into(), access).holds_a_table().await.unwrap_or(false) {
            return Ok(());
        }
        Err(if self.open(name, access).await.is_ok() { name.taken() } else { occupied(folder) })
    }

    /// Gives false if there is no such thing.
    async fn delete(&self, url: String) -> Result<bool, Failure> {
        match self.0.client.send(&Request::delete(url)).await {
            // What an unclear try has removed is missing at the next.
            Err(failure) if failure.status == Some(404) => Ok(failure.is_unclear),
            reply => reply.map(|_| true),
        }
    }

    fn create_request(&self, name: &TableName, body: &Json) -> Result<Request> {
        let url = format!("{}/tables", self.0.routes.namespace(&name.namespace)?);
        let request = Request::post(url, body).asking_for_credentials();
        Ok(if body["stage-create"] == true { request.repeatable() } else { request })
    }
}

#[async_trait]
impl Backend for Rest {
    async fn namespaces(&self, parent: &Namespace) -> Result<Vec<Namespace>> {
        let found: Vec<Namespace> = self.list(self.0.routes.children(parent)?, parent).await?;
        // A server without nested namespaces ignores the parent.
        let is_child = |it: &Namespace| it.0.len() > parent.0.len() && it.0.starts_with(&parent.0);
        Ok(found.into_iter().filter(is_child).collect())
    }

    async fn create_namespace(&self, namespace: &Namespace) -> Result<()> {
        self.0.routes.namespace(namespace)?;
        let body = json!({"namespace": namespace, "properties": {}});
        let reply = self.0.client.send(&Request::post(self.0.routes.at("namespaces"), &body)).await;
        reply.map(drop).map_err(|failure| failure.meaning(409, || namespace.taken()))
    }

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()> {
        let deleted = self.delete(self.0.routes.namespace(namespace)?).await;
        let deleted = deleted.map_err(|it| it.meaning(409, || namespace.not_empty()))?;
        if deleted { Ok(()) } else { Err(namespace.missing()) }
    }

    async fn tables(&self, namespace: &Namespace) -> Result<Vec<TableName>> {
        self.list(format!("{}/tables?", self.0.routes.namespace(namespace)?), namespace).await
    }

    async fn open(&self, name: &TableName, access: &Access) -> Result<Opened> {
        let remote = Remote::new(self, name, access, None)?;
        let loaded = remote.fetch().await?;
        remote.open(loaded)
    }

    async fn create(
        &self,
        name: &TableName,
        metadata: TableMetadata,
        staged: bool,
        access: &Access,
    ) -> Result<Opened> {
        let mut properties = metadata.properties().clone();
        properties.insert("format-version".into(), u8::from(metadata.format_version()).to_string());
        let mut body = json!({
            "name": name.name,
            "schema": metadata.schema(),
            "partition-spec": metadata.spec(),
            "write-order": metadata.sort_order(),
            "stage-create": staged,
            "properties": properties,
        });
        if !metadata.location().is_empty() {
            body["location"] = metadata.location().into();
            if !staged {
                let storage = access.storage.clone().with_settings(self.0.properties.clone());
                self.check_vacant(name, metadata.location(), &Access { storage, ..access.clone() })
                    .await?;
            }
        }
        let request = self.create_request(name, &body)?;
        let reply =
            self.add_table(name, &request).await.map_err(|failure| match failure.status {
                Some(400 | 406 | 501) if staged => Error::new(
                    failure.error.kind(),
                    format!(
                        "{}; if it cannot stage a table for its first rows, create the table first",
                        failure.error
                    ),
                ),
                _ => failure.meaning(409, || name.taken()),
            })?;
        let mut loaded = table::read(reply, access).await?;
        // A staged table's folder can be listed with the credentials that come with it.
        let is_unchecked =
            staged && !metadata.location().is_empty() && loaded.version.file.is_none();
        if staged {
            loaded.version.file = None;
            body["location"] = loaded.version.metadata.location().into();
        }
        let again = staged.then(|| self.create_request(name, &body)).transpose()?;
        let opened = Remote::new(self, name, access, again)?.open(loaded)?;
        if is_unchecked {
            let access = Access { storage: opened.storage.clone(), ..access.clone() };
            self.check_vacant(name, metadata.location(), &access).await?;
        }
        Ok(opened)
    }

    fn checks_files(&self) -> bool {
        true
    }

    async fn identity(&self) -> Result<String> {
        Ok(self.0.routes.identity())
    }

    async fn names_of(
        &self,
        version: &Version,
        likely: &[FullName],
        access: &Access,
    ) -> Result<Vec<FullName>> {
        let mut names = Vec::new();
        for name in likely {
            match Remote::new(self, &TableName::parse(&name.table)?, access, None)?.fetch().await {
                Ok(found)
                    if found.version.metadata.table_uuid() == version.metadata.table_uuid() =>
                {
                    names.push(name.clone());
                }
                Ok(_) => {}
                // Some servers deny access to a name that does not exist.
                Err(error)
                    if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::AccessDenied) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(names)
    }

    async fn register(&self, name: &TableName, file: &str, _: &Access) -> Result<()> {
        let url = format!("{}/register", self.0.routes.namespace(&name.namespace)?);
        let request = Request::post(url, &json!({"name": name.name, "metadata-location": file}));
        self.add_table(name, &request)
            .await
            .map(drop)
            .map_err(|it| it.meaning(409, || name.taken()))
    }

    async fn rename(&self, from: &TableName, to: &TableName) -> Result<()> {
        let body = json!({"source": from, "destination": to});
        let reply =
            self.0.client.send(&Request::post(self.0.routes.at("tables/rename"), &body)).await;
        reply.map(drop).map_err(|failure| failure.meaning(409, || to.taken()))
    }

    async fn drop_table(&self, name: &TableName) -> Result<()> {
        let url = format!("{}?purgeRequested=false", self.0.routes.table(name)?);
        if self.delete(url).await? { Ok(()) } else { Err(name.missing()) }
    }
}

/// Leaves out `object_store`'s own keys, some of which name local files to read.
fn from_server(properties: &Properties) -> Properties {
    let is_native = |key: &str| ["aws_", "google_", "azure_"].iter().any(|it| key.starts_with(it));
    properties.iter().filter(|(key, _)| !is_native(key)).collect()
}
