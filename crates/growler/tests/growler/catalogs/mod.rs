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

use growler::{Catalog, CreateTable, Options, Result, Table};
use tempfile::TempDir;
use uuid::Uuid;

/// An empty namespace or folder.
struct Site {
    catalog: Option<Catalog>,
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
            _ if service("AWS_ENDPOINT_URL").starts_with("http://127.0.0.1:") => {
                format!("s3://warehouse/{unique}")
            }
            _ => panic!("S3 must be on loopback"),
        };
        let options = Options::new().property("warehouse", &root).property("rest-page-size", 2);
        let connect = async |uri: String| Catalog::connect(&uri, options.clone()).await.unwrap();
        let catalog = match kind {
            "memory" => Some(Catalog::in_memory()),
            "own" => Some(Catalog::new(own::OwnCatalog::default(), options)),
            "server" => Some(Catalog::new(server::UpdateServer::default(), options)),
            "sqlite" => Some(connect(format!("sqlite:{root}/catalog.db")).await),
            "postgres" => Some(connect(service("GROWLER_POSTGRES_URI")).await),
            "rest" => Some(connect(service("GROWLER_REST_URI")).await),
            _ => None,
        };
        let in_memory = catalog.as_ref().filter(|_| kind == "memory");
        Self {
            prefix: if catalog.is_some() { format!("{unique}.") } else { format!("{root}/") },
            elsewhere: format!("{root}/elsewhere"),
            storage: in_memory.map_or_else(Options::new, Catalog::options),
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
        self.catalog.as_ref().map_or_else(Options::new, Catalog::options)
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

/// Makes a test of each of the functions for each of the sites.
macro_rules! suite {
    ([$($(#[$attribute:meta])* $site:ident),*], $tests:tt) => {
        $(mod $site {
            crate::catalogs::suite!(@ [$(#[$attribute])*] $site $tests);
        })*
    };
    (@ $attributes:tt $site:ident [$($test:ident),* $(,)?]) => {
        $(crate::catalogs::suite!(@ $attributes $site $test);)*
    };
    (@ [$(#[$attribute:meta])*] $site:ident $test:ident) => {
        #[tokio::test]
        $(#[$attribute])*
        async fn $test() {
            super::$test(crate::catalogs::Site::new(stringify!($site)).await).await;
        }
    };
}

use suite;
