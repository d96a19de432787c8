//! Catalogs, which give tables names and decide which of two commits came first.
//!
//! Every catalog implements [`TableCatalog`]. A catalog that stores only the location of each
//! table's metadata file also implements [`Metastore`], which provides the loading and commit
//! logic.
//!
//! To add a catalog:
//!
//! 1. Write it in a module beside `memory` (the shortest example), `sql`, `glue` and `rest`.
//! 2. Give it a default cargo feature in `Cargo.toml`, and gate the module on that feature below.
//! 3. Give it a URI scheme in `connect.rs`, and list its options in `io/connection/known.rs`.
//! 4. Add it to the suites in `crates/growler/tests/growler/catalogs`.

mod commit;
#[cfg(feature = "config")]
mod config;
mod connect;
mod context;
mod folder;
#[cfg(feature = "glue")]
mod glue;
#[cfg(feature = "hive")]
mod hive;
#[cfg(any(feature = "glue", feature = "hive"))]
mod hive_style;
mod hive_table;
mod layout;
mod memory;
mod metastore;
mod name;
mod options;
mod ownership;
#[cfg(feature = "rest")]
mod rest;
mod server_planning;
#[cfg(feature = "sql")]
mod sql;
mod table;
mod table_catalog;
mod version;

/// The attribute that an implementation of [`TableCatalog`] or [`Metastore`] needs.
pub use async_trait::async_trait;
pub use commit::TableCommit;
pub(crate) use connect::{connect, default_catalog, is_uri};
pub use context::TableContext;
pub(crate) use hive_table::{HiveColumn, HiveFiles, HiveTable};
pub(crate) use layout::{
    check_in_place, check_writes_elsewhere, holds_a_table, is_metadata_file, metadata_folder,
    number_in_name, version_number, write_folders,
};
pub use memory::MemoryCatalog;
pub use metastore::{Metastore, Swap};
pub use name::{FullName, Namespace, TableName};
pub use options::Options;
pub(crate) use ownership::{EarlierNames, NameRecords};
pub(crate) use server_planning::ServerPlanner;
pub(crate) use table::{CatalogTable, is_location};
pub use table_catalog::TableCatalog;
pub use version::TableVersion;
