//! Plans the planning workload with the `iceberg` crate, for each request on standard input.

use std::error::Error;
use std::time::Instant;

use futures::TryStreamExt;
use iceberg::TableIdent;
use iceberg::expr::{Predicate, Reference};
use iceberg::io::FileIO;
use iceberg::scan::FileScanTask;
use iceberg::spec::Datum;
use iceberg::table::StaticTable;
use serde_json::{Value, json};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The crate parses no filter text, so the workload's filters are repeated here.
fn filter(query: &str) -> Result<Option<Predicate>> {
    let time = Datum::timestamptz_from_str;
    Ok(Some(match query {
        "all" => return Ok(None),
        "day" => Reference::new("ts")
            .greater_than_or_equal_to(time("2024-03-01T00:00:00+00:00")?)
            .and(Reference::new("ts").less_than(time("2024-03-02T00:00:00+00:00")?)),
        "bucket" => Reference::new("customer_id").equal_to(Datum::long(4242)),
        "bounds" => Reference::new("order_id").equal_to(Datum::long(123_456_789)),
        "scattered" => Reference::new("cart_id").equal_to(Datum::long(555_555_555_555_i64)),
        _ => return Err(format!("unknown query `{query}`").into()),
    }))
}

async fn plan(metadata: &str, query: &str) -> Result<Vec<FileScanTask>> {
    let name = TableIdent::from_strs(["bench", "orders"])?;
    let table = StaticTable::from_metadata_file(metadata, name, FileIO::new_with_fs()).await?;
    let mut scan = table.scan();
    if let Some(filter) = filter(query)? {
        scan = scan.with_filter(filter);
    }
    Ok(scan.build()?.plan_files().await?.try_collect().await?)
}

#[tokio::main]
async fn main() -> Result<()> {
    for line in std::io::stdin().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let text = |key: &str| request[key].as_str().ok_or(format!("the request lacks `{key}`"));
        let start = Instant::now();
        let tasks = plan(text("metadata")?, text("query")?).await?;
        let seconds = start.elapsed().as_secs_f64();
        let rows: u64 = tasks.iter().filter_map(FileScanTask::record_count).sum();
        println!("{}", json!({"seconds": seconds, "answer": {"files": tasks.len(), "rows": rows}}));
    }
    Ok(())
}
