//! A client of the Iceberg REST catalog protocol.

mod auth;
mod commit;
mod create;
mod endpoints;
mod http;
mod nessie;
mod planning;
mod routes;
mod s3_tables;
mod signing;
mod table;

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use growler_format::{Error, ErrorKind, Result, TableMetadata, View};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

use self::endpoints::Endpoints;
use self::http::{Client, Failure, Request};
use self::routes::{Routes, encoded};
use self::table::RestTable;
use super::{Namespace, TableCatalog, TableCommit, TableContext, TableName, TableVersion};
use crate::io::Context;
use crate::io::connection::ConnectionOptions;

/// A connection to a REST catalog. Clones share it.
#[derive(Clone)]
pub(super) struct Rest {
    client: Arc<Client>,
    routes: Arc<Routes>,
    /// The merged options. From highest priority to lowest: the server's overrides, the caller's
    /// options and the server's defaults.
    options: Arc<ConnectionOptions>,
    endpoints: Arc<Endpoints>,
    /// Whether the caller turned remote signing off. The server cannot turn it back on.
    declines_signing: bool,
}

#[derive(Deserialize)]
struct Config {
    #[serde(default)]
    defaults: ConnectionOptions,
    #[serde(default)]
    overrides: ConnectionOptions,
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
    pub(super) async fn connect(own: &ConnectionOptions, io: Context) -> Result<Self> {
        let own = &s3_tables::expanded(own).await?;
        let routes = Routes::new(own)?;
        let mut client = Client::new(&routes, own, &io).await?;
        let request = Request::get(routes.config(own.get("warehouse")));
        let config: Config = client.send(&request).await?.json()?;
        let options = from_server(&config.defaults)
            .overridden_by(own)
            .overridden_by(&from_server(&config.overrides));
        let routes = Routes::new(&options)?;
        // Rebuild the client only if the server has changed an option that the client was built
        // from. Otherwise keep it, to reuse its connection and its token.
        let is_changed = |(key, value)| Client::is_built_from(key) && own.get(key) != Some(value);
        if options.iter().any(is_changed) {
            client = Client::new(&routes, &options, &io).await?;
        }
        client.set_headers(&options)?;
        Ok(Self {
            client: Arc::new(client),
            routes: Arc::new(routes),
            options: Arc::new(options),
            endpoints: Arc::new(Endpoints(config.endpoints.unwrap_or_default())),
            declines_signing: own.parse(signing::ENABLED)? == Some(false),
        })
    }

    /// Fetches every page of a listing. `url` must end in `?` or `&`.
    async fn list<T: DeserializeOwned>(&self, url: String, within: &Namespace) -> Result<Vec<T>> {
        let size = self.options.parse::<std::num::NonZeroU32>("rest-page-size")?;
        let size = size.map(|size| format!("&pageSize={size}")).unwrap_or_default();
        let mut all = Vec::new();
        let mut token = String::new();
        let mut seen = HashSet::new();
        loop {
            let request = Request::get(format!("{url}pageToken={}{size}", encoded(&token)));
            let reply = self.client.send(&request).await;
            let page: Page<T> =
                reply.map_err(|failure| failure.meaning(404, || within.not_found()))?.json()?;
            all.extend(page.identifiers.into_iter().flatten());
            match page.next_page_token.filter(|next| !next.is_empty()) {
                Some(next) if seen.insert(next.clone()) => token = next,
                Some(_) => return Err(Error::new(ErrorKind::Io, "the catalog repeats a page")),
                None => return Ok(all),
            }
        }
    }

    /// Whether the server supports this view endpoint. As in Java, the server must list the
    /// endpoint, or the option `view-endpoints-supported` must be true.
    fn offers_views(&self, endpoint: &endpoints::Endpoint) -> Result<bool> {
        Ok(self.endpoints.lists(endpoint)
            || self.options.parse("view-endpoints-supported")? == Some(true))
    }

    /// Sends a request that adds a table. After a 404, creates the namespace and sends it again.
    async fn add_table(&self, name: &TableName, request: &Request) -> Result<http::Reply, Failure> {
        match self.client.send(request).await {
            Err(failure) if failure.status == Some(404) => {
                self.ensure_namespace(&name.namespace).await?
            }
            other => return other,
        }
        self.client.send(request).await
    }

    async fn ensure_namespace(&self, namespace: &Namespace) -> Result<()> {
        // Ignore errors from creating the enclosing namespaces. They may exist already, and a user
        // who is allowed to create `namespace` may not be allowed to create them.
        for ancestor in namespace.ancestors() {
            let _ = self.create_namespace(&ancestor).await;
        }
        let look = Request::get(self.routes.namespace(namespace)?);
        match self.create_namespace(namespace).await {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            // If two clients create the namespace at once, some servers give the loser a 500
            // instead of a 409. So after any other error, check whether the namespace exists now.
            Err(_) if self.client.send(&look).await.is_ok() => Ok(()),
            // It is unknown whether the namespace was created, but the table certainly was not. So
            // report an I/O error, since `CommitUnknown` would suggest that the table may exist.
            Err(error) if error.kind() == ErrorKind::CommitUnknown => {
                Err(Error::new(ErrorKind::Io, format!("creating namespace {namespace}: {error}")))
            }
            created => created,
        }
    }

    /// Deletes a table or namespace, and returns false if it did not exist.
    async fn delete(&self, url: String) -> Result<bool, Failure> {
        match self.client.send(&Request::delete(url)).await {
            // A 404 counts as success if an earlier attempt had an unclear outcome, since that
            // attempt may have done the deletion.
            Err(failure) if failure.status == Some(404) => Ok(failure.is_unclear),
            reply => reply.map(|_| true),
        }
    }

    async fn delete_table(&self, name: &TableName, purges: bool) -> Result<()> {
        self.endpoints.require(&endpoints::DROP_TABLE)?;
        let url = format!("{}?purgeRequested={purges}", self.routes.table(name)?);
        if self.delete(url).await? { Ok(()) } else { Err(name.not_found()) }
    }
}

/// Whether `error` should be treated as "there are no views". A server may list the view endpoints
/// but have them turned off, or deny them to a user who is allowed to see tables.
fn withholds_views(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::AccessDenied)
}

#[async_trait]
impl TableCatalog for Rest {
    async fn identity(&self) -> Result<String> {
        Ok(self.routes.identity())
    }

    async fn load(
        &self,
        table: &TableContext,
        known: Option<&TableVersion>,
    ) -> Result<TableVersion> {
        let current = RestTable::new(self, table)?.fetch().await?.version;
        Ok(known.filter(|known| known.file == current.file).cloned().unwrap_or(current))
    }

    async fn commit(&self, table: &TableContext, commit: &TableCommit) -> Result<TableVersion> {
        RestTable::new(self, table)?.commit(commit).await
    }

    async fn open(&self, table: &mut TableContext) -> Result<TableVersion> {
        let rest_table = RestTable::new(self, table)?;
        let loaded = rest_table.fetch().await?;
        rest_table.open(loaded, None, table).await
    }

    async fn list_namespaces(&self, parent: &Namespace) -> Result<Vec<Namespace>> {
        self.endpoints.require(&endpoints::LIST_NAMESPACES)?;
        let found: Vec<Namespace> = self.list(self.routes.children(parent)?, parent).await?;
        // A server without nested namespaces ignores `parent` and lists the top level, so keep only
        // the namespaces that really are inside `parent`.
        let is_child =
            |child: &Namespace| child != parent && child.levels.starts_with(&parent.levels);
        Ok(found.into_iter().filter(is_child).collect())
    }

    async fn create_namespace(&self, namespace: &Namespace) -> Result<()> {
        self.endpoints.require(&endpoints::CREATE_NAMESPACE)?;
        self.routes.namespace(namespace)?;
        let body = json!({"namespace": namespace, "properties": {}});
        let reply = self.client.send(&Request::post(self.routes.at("namespaces"), &body)).await;
        reply.map(drop).map_err(|failure| failure.meaning(409, || namespace.already_exists()))
    }

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()> {
        self.endpoints.require(&endpoints::DROP_NAMESPACE)?;
        let deleted = self.delete(self.routes.namespace(namespace)?).await;
        let deleted = deleted.map_err(|failure| failure.meaning(409, || namespace.not_empty()))?;
        if deleted { Ok(()) } else { Err(namespace.not_found()) }
    }

    async fn list_tables(&self, namespace: &Namespace) -> Result<Vec<TableName>> {
        self.endpoints.require(&endpoints::LIST_TABLES)?;
        self.list(format!("{}/tables?", self.routes.namespace(namespace)?), namespace).await
    }

    async fn list_views(&self, namespace: &Namespace) -> Result<Vec<TableName>> {
        if !self.offers_views(&endpoints::LIST_VIEWS)? {
            return Ok(Vec::new());
        }
        match self.list(format!("{}/views?", self.routes.namespace(namespace)?), namespace).await {
            Err(error) if withholds_views(&error) => Ok(Vec::new()),
            listed => listed,
        }
    }

    async fn load_view(&self, view: &TableContext) -> Result<Option<View>> {
        if !self.offers_views(&endpoints::LOAD_VIEW)? {
            return Ok(None);
        }
        let name = view.name();
        let url =
            format!("{}/views/{}", self.routes.namespace(&name.namespace)?, encoded(&name.name));
        let reply: Json = match self.client.send(&Request::get(url)).await {
            Err(failure) if failure.status == Some(404) || withholds_views(&failure.error) => {
                return Ok(None);
            }
            reply => reply?.json()?,
        };
        View::from_bytes(reply["metadata"].to_string().as_bytes(), &view.io.limits()).map(Some)
    }

    async fn create(
        &self,
        table: &mut TableContext,
        metadata: TableMetadata,
        staged: bool,
    ) -> Result<TableVersion> {
        self.create_table(table, metadata, staged).await
    }

    /// Fails only if the server has no endpoint for commits. Otherwise the server decides which
    /// commits to accept.
    async fn check_writable(&self, _: &TableVersion) -> Result<()> {
        let offered = self.endpoints.require(&endpoints::UPDATE_TABLE);
        offered.map_err(|error| Error::new(ErrorKind::ReadOnly, error))
    }

    fn reads_registered_files(&self) -> bool {
        true
    }

    fn report_scan(&self, table: &TableContext, report: &dyn Fn() -> Option<Json>) {
        if let Ok(table) = RestTable::new(self, table) {
            table.report_scan(report);
        }
    }

    async fn register(&self, table: &TableContext, file: &str) -> Result<()> {
        self.endpoints.require(&endpoints::REGISTER_TABLE)?;
        let name = table.name();
        let url = format!("{}/register", self.routes.namespace(&name.namespace)?);
        let request = Request::post(url, &json!({"name": name.name, "metadata-location": file}));
        let reply = self.add_table(name, &request).await;
        reply.map(drop).map_err(|failure| failure.meaning(409, || name.already_exists()))
    }

    async fn rename_table(&self, from: &TableName, to: &TableName) -> Result<()> {
        self.endpoints.require(&endpoints::RENAME_TABLE)?;
        let body = json!({"source": from, "destination": to});
        let reply = self.client.send(&Request::post(self.routes.at("tables/rename"), &body)).await;
        reply.map(drop).map_err(|failure| failure.meaning(409, || to.already_exists()))
    }

    async fn drop_table(&self, name: &TableName) -> Result<()> {
        if self.deletes_own_files() {
            return Err(Error::unsupported(format!(
                "S3 Tables cannot drop {name} and keep its files; a purge deletes both"
            )));
        }
        self.delete_table(name, false).await
    }

    fn keeps_history(&self) -> bool {
        self.options.get("nessie.is-nessie-catalog") != Some("true")
    }

    fn deletes_own_files(&self) -> bool {
        self.options.get("rest.signing-name") == Some("s3tables")
    }

    async fn purge_table(&self, name: &TableName) -> Result<()> {
        self.delete_table(name, true).await
    }
}

/// Returns the options that a server sent, without the `object_store` crate's own settings, which
/// start with `aws_`, `google_` or `azure_`. Some of those settings name local files, and a server
/// must not be able to make the client read a local file.
fn from_server(options: &ConnectionOptions) -> ConnectionOptions {
    let is_native = |key: &str| ["aws_", "google_", "azure_"].iter().any(|it| key.starts_with(it));
    options.iter().filter(|(key, _)| !is_native(key)).collect()
}
