//! One suite for every place that a table can live in.
//!
//! Those that need a server run with `tests/services run cargo test --test growler -- --ignored`.

mod names;
#[cfg(all(feature = "s3", feature = "gcs", feature = "azure"))]
mod redirects;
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
    _scratch: TempDir,
}

impl Site {
    async fn new(kind: &str) -> Self {
        let service = |name| std::env::var(name).expect("run this through tests/services");
        let (scratch, unique) = (TempDir::new().unwrap(), format!("n{}", Uuid::new_v4().simple()));
        let root = match kind {
            "folder" | "sqlite" => scratch.path().display().to_string(),
            _ if service("AWS_ENDPOINT_URL").starts_with("http://127.0.0.1:") => {
                format!("s3://warehouse/{unique}")
            }
            _ => panic!("S3 must be on loopback"),
        };
        let uri = match kind {
            "sqlite" => Some(format!("sqlite:{root}/catalog.db")),
            "postgres" => Some(service("GROWLER_POSTGRES_URI")),
            "rest" => Some(service("GROWLER_REST_URI")),
            _ => None,
        };
        let options = Options::new().property("warehouse", &root).property("rest-page-size", 2);
        let (catalog, prefix) = match uri {
            Some(uri) => {
                (Some(Catalog::connect(&uri, options).await.unwrap()), format!("{unique}."))
            }
            None => (None, format!("{root}/")),
        };
        Self { catalog, prefix, elsewhere: format!("{root}/elsewhere"), _scratch: scratch }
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
