//! Which tables of a catalog share a store's client, as a server on loopback sees it.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use growler::{
    Catalog, ErrorKind, Options, Result, Table, TableCatalog, TableCommit, TableContext,
    TableVersion, async_trait,
};
use serde_json::{Value as Json, json};

use crate::support::{Warehouse, assert_fails};

/// A request to the store.
#[derive(Clone, Debug, PartialEq)]
struct Request {
    /// Connections are numbered in the order of their first request to the store.
    connection: usize,
    access_key: String,
}

/// An empty S3 store, and a REST catalog that vends keys for the tables whose names start with
/// `vended`. It keeps connections open, so each connection stands for one client.
#[derive(Clone)]
struct Server {
    url: String,
    metadata: Json,
    /// The client's port and the access key of each request to the store.
    requests: Arc<Mutex<Vec<(u16, String)>>>,
}

impl Server {
    async fn start() -> Self {
        let warehouse = Warehouse::new();
        warehouse.create("id long").await.unwrap();
        let mut metadata = warehouse.metadata().await;
        metadata["location"] = json!("s3://bucket/t");

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Self { url, metadata, requests: Arc::default() };
        let accepting = server.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().map(Result::unwrap) {
                let server = accepting.clone();
                std::thread::spawn(move || server.serve(&stream));
            }
        });
        server
    }

    fn serve(&self, mut stream: &TcpStream) {
        let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
        while let Some(first) = lines.next() {
            let headers: String = lines.by_ref().take_while(|line| !line.is_empty()).collect();
            let body = match first.split(' ').nth(1).unwrap().rsplit_once('/').unwrap() {
                ("/v1", _) => "{}".to_owned(),
                ("/v1/namespaces/a/tables", name) => self.load_table(name).to_string(),
                _ => {
                    let (_, credential) = headers.split_once("Credential=").unwrap();
                    let access_key = credential.split('/').next().unwrap().to_owned();
                    let port = stream.peer_addr().unwrap().port();
                    self.requests.lock().unwrap().push((port, access_key));
                    "<ListBucketResult></ListBucketResult>".to_owned()
                }
            };
            let reply = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len());
            stream.write_all(reply.as_bytes()).unwrap();
        }
    }

    fn load_table(&self, name: &str) -> Json {
        let keys = json!({"s3.access-key-id": name, "s3.secret-access-key": "dummy"});
        json!({
            "metadata-location": "s3://bucket/t/metadata/00000-a.metadata.json",
            "metadata": self.metadata,
            "config": if name.starts_with("vended") { keys } else { json!({}) },
        })
    }

    fn options(&self) -> Options {
        let keys = Options::new().property("s3.access-key-id", "own").property("s3.region", "here");
        keys.property("s3.secret-access-key", "dummy").property("s3.endpoint", &self.url)
    }

    /// Opens each table in turn, and has it make one request to the store.
    async fn requests_of(&self, catalog: &Catalog, names: &[&str]) -> Vec<Request> {
        for name in names {
            let table = Table::open_with(format!("a.{name}"), catalog.options()).await.unwrap();
            assert!(table.other_names().await.unwrap().is_empty());
        }
        let mut ports = Vec::new();
        let requests = std::mem::take(&mut *self.requests.lock().unwrap());
        let numbered = requests.into_iter().map(|(port, access_key)| {
            if !ports.contains(&port) {
                ports.push(port);
            }
            Request { connection: ports.iter().position(|seen| *seen == port).unwrap(), access_key }
        });
        numbered.collect()
    }
}

fn on(connection: usize, access_key: &str) -> Request {
    Request { connection, access_key: access_key.to_owned() }
}

#[tokio::test]
async fn tables_share_a_client_unless_their_credentials_are_vended() {
    let server = Server::start().await;
    let catalog = Catalog::connect(&server.url, server.options()).await.unwrap();
    let names = ["t", "vended1", "u", "vended2", "vended1"];
    assert_eq!(
        server.requests_of(&catalog, &names).await,
        [on(0, "own"), on(1, "vended1"), on(0, "own"), on(2, "vended2"), on(3, "vended1")]
    );
}

/// Has one version under every name, and vends keys as [`Server`] does.
struct Vending(TableVersion);

#[async_trait]
impl TableCatalog for Vending {
    async fn identity(&self) -> Result<String> {
        Ok("the vending catalog".to_owned())
    }

    async fn load(&self, _: &TableContext, _: Option<&TableVersion>) -> Result<TableVersion> {
        Ok(self.0.clone())
    }

    async fn commit(&self, _: &TableContext, _: &TableCommit) -> Result<TableVersion> {
        Err(growler::Error::new(ErrorKind::ReadOnly, "this catalog only reads"))
    }

    async fn open(&self, table: &mut TableContext) -> Result<TableVersion> {
        let name = table.name().name.clone();
        if name.starts_with("vended") {
            table
                .set_storage_options([("s3.access-key-id", &*name), ("s3.secret-access-key", "x")]);
        }
        self.load(table, None).await
    }
}

#[tokio::test]
async fn the_keys_that_a_users_catalog_vends_serve_only_their_table() {
    let server = Server::start().await;
    let json = server.metadata.to_string();
    let metadata = growler::TableMetadata::from_bytes(json.as_bytes(), &Default::default());
    let catalog =
        Catalog::new(Vending(TableVersion::new(metadata.unwrap(), None)), server.options());
    assert_eq!(
        server.requests_of(&catalog, &["t", "vended1", "u", "vended2"]).await,
        [on(0, "own"), on(1, "vended1"), on(0, "own"), on(2, "vended2")]
    );
    let misspelt =
        Catalog::new(growler::MemoryCatalog::default(), Options::new().property("url", 1));
    assert_fails(misspelt.open_table("a.t").await, ErrorKind::InvalidInput, &["`uri`"]);
}
