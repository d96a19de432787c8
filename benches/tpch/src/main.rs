//! Does the TPC-H work that each line of standard input asks for, and answers with a line of JSON.
//!
//! `benches/run` drives it. The allocator and the async runtime are those of `growler-sql`.

mod data;
mod queries;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::Instant;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::compute::{cast, sum};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::prelude::{ParquetReadOptions, SessionConfig, SessionContext};
use growler::Options;
use growler_datafusion::{IcebergCatalog, Session};
use serde::Deserialize;
use serde_json::{Value, json};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum Request {
    MakeParquet { target: PathBuf, scale: f64 },
    MakeTables { source: PathBuf, target: PathBuf },
    Queries,
    OverParquet { folder: PathBuf, sql: String },
    OverTables { folder: PathBuf, sql: String },
}

#[tokio::main]
async fn main() -> Result<()> {
    // Each is kept from one query to the next, with whatever it caches.
    let (mut plain, mut session) = (None, None);
    for line in std::io::stdin().lines() {
        let reply = match serde_json::from_str(&line?)? {
            Request::MakeParquet { target, scale } => data::make_parquet(&target, scale)?,
            Request::MakeTables { source, target } => data::make_tables(&source, &target).await?,
            Request::Queries => json!({"queries": queries::all()?}),
            Request::OverParquet { folder, sql } => {
                let context = match &plain {
                    Some(context) => context,
                    None => plain.insert(over_parquet(&folder).await?),
                };
                timed(async { context.sql(&sql).await?.collect().await }).await?
            }
            Request::OverTables { folder, sql } => {
                let session = session.get_or_insert_with(|| {
                    Session::new(IcebergCatalog::folder(folder.to_string_lossy(), Options::new()))
                });
                timed(async { session.sql(&sql).await?.collect().await }).await?
            }
        };
        println!("{reply}");
    }
    Ok(())
}

async fn over_parquet(folder: &Path) -> Result<SessionContext> {
    // As in a `Session`. TPC-H's answers need 0.06 - 0.01 to be 0.05.
    let config =
        SessionConfig::new().set_bool("datafusion.sql_parser.parse_float_as_decimal", true);
    let context = SessionContext::new_with_config(config);
    for (name, _) in data::TABLES {
        let file = data::parquet_file(folder, name);
        context.register_parquet(name, file.to_string_lossy(), ParquetReadOptions::new()).await?;
    }
    Ok(context)
}

/// The answer has a checksum of every value, and the numbers' total for other engines.
async fn timed(
    query: impl Future<Output = datafusion::error::Result<Vec<RecordBatch>>>,
) -> Result<Value> {
    let start = Instant::now();
    let batches = query.await?;
    let seconds = start.elapsed().as_secs_f64();

    let (mut rows, mut total) = (Vec::new(), 0.0);
    for batch in &batches {
        for row in 0..batch.num_rows() {
            let cells = batch.columns().iter().map(|column| array_value_to_string(column, row));
            rows.push(cells.collect::<std::result::Result<Vec<_>, _>>()?);
        }
        for column in batch.columns().iter().filter(|it| it.data_type().is_numeric()) {
            let floats = cast(column, &DataType::Float64)?;
            total += sum(floats.as_primitive::<Float64Type>()).unwrap_or(0.0);
        }
    }
    // Some queries leave the order of ties open.
    rows.sort();
    let mut checksum = DefaultHasher::new();
    rows.hash(&mut checksum);
    let total: f64 = format!("{total:.4e}").parse()?;
    let answer = json!({"rows": rows.len(), "checksum": checksum.finish(), "total": total});
    Ok(json!({"seconds": seconds, "answer": answer}))
}
