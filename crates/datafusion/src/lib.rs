//! SQL over Apache Iceberg tables, with DataFusion on one machine or with Ballista on many.
//!
//! ```
//! use growler_datafusion::growler::Options;
//! use growler_datafusion::{IcebergCatalog, Session};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let warehouse = folder.path().display().to_string();
//! let session = Session::new(IcebergCatalog::folder(warehouse, Options::new()));
//! session.sql("CREATE TABLE orders (id long, ts timestamptz) PARTITIONED BY (day(ts))").await?;
//! session.sql("INSERT INTO orders VALUES (1, '2026-03-14 09:30:00')").await?.collect().await?;
//!
//! let march = session.sql("SELECT id FROM orders WHERE ts >= '2026-03-01'").await?;
//! assert_eq!(march.count().await?, 1);
//! # Ok(())
//! # }
//! ```
//!
//! A [`Session`] runs every SQL statement that Growler supports. For queries and inserts alone, you
//! can instead register an [`IcebergTable`] or [`IcebergCatalog`] with your own `SessionContext`.

mod catalog;
#[cfg(feature = "ballista")]
mod distributed;
mod error;
mod floats;
mod ignored_clauses;
mod literals;
mod local_times;
mod overflow;
mod plan_node;
mod pushdown;
mod rewrite;
mod scalar;
mod scan;
mod session;
mod settings;
mod table_handle;
mod top_rows;
mod uuid;
mod variant;
mod write;

pub use catalog::{IcebergCatalog, IcebergTable};
#[cfg(feature = "ballista")]
pub use distributed::{ClusterSecret, Executor, Scheduler};
pub use session::Session;
pub use {datafusion, growler};

#[cfg(doctest)]
#[doc = include_str!("../docs/sql.md")]
struct ManualExamples;
