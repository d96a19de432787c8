//! One suite for every place that a table can live in.
//!
//! `tables` runs everywhere, `names` in every catalog with namespaces, and `metastores` in those that
//! swap a metadata location. To add a catalog, give it a case in [`Site::new`] and list it in each.
//!
//! The tests that need a server run with `tests/services run cargo test --test growler -- --ignored`.

#[cfg(feature = "rest")]
mod clients;
mod metastores;
mod names;
mod own;
#[cfg(all(feature = "s3", feature = "gcs", feature = "azure"))]
mod redirects;
mod server;
mod sql;
mod stores;
mod tables;

use growler::FormatVersion::{self, V1, V2, V3};
use growler::{Catalog, CreateTable, Options, Result, Table};
use tempfile::TempDir;
use uuid::Uuid;

/// An empty namespace or folder.
struct Site {
    catalog: Option<Catalog>,
    /// The format versions that the site can hold, the latest last.
    versions: &'static [FormatVersion],
    /// What goes before a table's own name.
    prefix: String,
    /// A folder that the catalog can read, for tables that it does not own.
    elsewhere: String,
    /// The options with which another catalog reaches the site's files.
    storage: Options,
    _scratch: TempDir,
}

impl Site {
    async fn new(kind: &str) -> Self {
        let service = |name| std::env::var(name).expect("run this through tests/services");
        let scratch = TempDir::new().unwrap();
        let unique = format!("n{}", Uuid::new_v4().simple());
        let root = match kind {
            "memory" => "memory://warehouse".to_owned(),
            "folder" | "own" | "server" | "sqlite" => scratch.path().display().to_string(),
            "gcs_folder" => format!("gs://warehouse/{unique}"),
            "azure_folder" => format!("abfss://warehouse@growler.dfs.core.windows.net/{unique}"),
            _ if service("AWS_ENDPOINT_URL").starts_with("http://127.0.0.1:") => {
                format!("s3://warehouse/{unique}")
            }
            _ => panic!("S3 must be on loopback"),
        };
        let settings = match kind {
            "gcs_folder" => vec![
                ("gcs.service.host", service("GROWLER_GCS_ENDPOINT")),
                ("gcs.oauth2.token", "dummy".into()),
            ],
            "azure_folder" => {
                vec![("adls.connection-string", service("GROWLER_AZURE_CONNECTION_STRING"))]
            }
            "glue" => vec![("glue.endpoint", service("GROWLER_GLUE_ENDPOINT"))],
            "hive_without_locks" => vec![("iceberg.engine.hive.lock-enabled", "false".into())],
            "nessie" => vec![("warehouse", "warehouse".into())],
            "glue_rest" => {
                vec![("rest.sigv4-enabled", "true".into()), ("rest.signing-name", "glue".into())]
            }
            "s3_tables" => ["s3tables.endpoint", "s3.endpoint"]
                .map(|key| (key, service("GROWLER_S3_TABLES_ENDPOINT")))
                .into(),
            _ => Vec::new(),
        };
        let options = Options::new().property("warehouse", &root).property("rest-page-size", 2);
        let options =
            settings.into_iter().fold(options, |it, (key, value)| it.property(key, value));
        let connect = async |uri: String| Catalog::connect(&uri, options.clone()).await.unwrap();
        let catalog = match kind {
            "memory" => Some(Catalog::in_memory()),
            "own" => Some(Catalog::new(own::OwnCatalog::default(), options.clone())),
            "server" => Some(Catalog::new(server::UpdateServer::default(), options.clone())),
            "sqlite" => Some(connect(format!("sqlite:{root}/catalog.db")).await),
            "postgres" => Some(connect(service("GROWLER_POSTGRES_URI")).await),
            "rest" => Some(connect(service("GROWLER_REST_URI")).await),
            "glue" => Some(connect("glue:".into()).await),
            "hive" | "hive_without_locks" => Some(connect(service("GROWLER_HIVE_URI")).await),
            "nessie" => Some(connect(service("GROWLER_NESSIE_URI")).await),
            "glue_rest" => Some(connect(service("GROWLER_GLUE_REST_URI")).await),
            "signing_rest" => Some(connect(service("GROWLER_SIGNING_REST_URI")).await),
            "s3_tables" => Some(connect("arn:aws:s3tables:us-east-1:1:bucket/b".into()).await),
            _ => None,
        };
        let in_memory = catalog.as_ref().filter(|_| kind == "memory");
        Self {
            prefix: if catalog.is_some() { format!("{unique}.") } else { format!("{root}/") },
            elsewhere: format!("{root}/elsewhere"),
            versions: if kind == "nessie" { &[V2] } else { &[V1, V2, V3] },
            storage: in_memory.map_or(options, Catalog::options),
            catalog,
            _scratch: scratch,
        }
    }

    fn catalog(&self) -> &Catalog {
        self.catalog.as_ref().unwrap()
    }

    fn namespace(&self) -> &str {
        self.prefix.trim_end_matches('.')
    }

    fn name(&self, table: &str) -> String {
        format!("{}{table}", self.prefix)
    }

    fn options(&self) -> Options {
        self.catalog.as_ref().map_or_else(|| self.storage.clone(), Catalog::options)
    }

    fn create(&self, table: &str, schema: &str) -> CreateTable {
        Table::create(self.name(table), schema).options(self.options())
    }

    async fn try_open(&self, table: &str) -> Result<Table> {
        Table::open_with(self.name(table), self.options()).await
    }

    async fn open(&self, table: &str) -> Table {
        self.try_open(table).await.unwrap()
    }
}

/// Makes a test of each of the functions for each of the sites, of which the second list needs servers.
macro_rules! suite {
    ($group:ident: [$($local:ident),*], [$($served:ident),*], $tests:tt) => {
        mod $group {
            $(mod $local {
                crate::catalogs::suite!(@ [] $local $tests);
            })*
            $(mod $served {
                crate::catalogs::suite!(@ [#[ignore = "needs tests/services"]] $served $tests);
            })*
        }
    };
    (@ $attributes:tt $site:ident [$($test:ident),* $(,)?]) => {
        $(crate::catalogs::suite!(@ $attributes $site $test);)*
    };
    (@ [$(#[$attribute:meta])*] $site:ident $test:ident) => {
        #[tokio::test]
        $(#[$attribute])*
        async fn $test() {
            super::super::$test(crate::catalogs::Site::new(stringify!($site)).await).await;
        }
    };
}

use suite;
