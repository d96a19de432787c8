//! Reading and appending rows with Growler.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use growler::arrow::array::{AsArray, RecordBatch};
use growler::arrow::datatypes::{Float64Type, Int32Type};
use growler::object_store::local::LocalFileSystem;
use growler::{Alter, Options, Table, TryStreamExt};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Handle, Result, metadata_in_memory};

#[derive(Deserialize)]
pub(crate) struct Read {
    table: PathBuf,
    filter: String,
    #[serde(default)]
    properties: BTreeMap<String, String>,
}

impl Read {
    pub(crate) async fn run(&self) -> Result<Value> {
        let properties = self.properties.iter();
        let options = properties.fold(Options::new(), |all, (key, value)| all.property(key, value));
        let start = Instant::now();
        let scan = Table::open_with(&self.table, options).await?.scan().filter(&*self.filter);
        let batches: Vec<RecordBatch> = scan.read().try_collect().await?;
        let seconds = start.elapsed().as_secs_f64();
        Ok(json!({"seconds": seconds, "answer": totals(&batches)?}))
    }
}

/// Copies a table to `target`, a URL in a bucket whose files are to be kept in `folder`.
#[derive(Deserialize)]
pub(crate) struct CopyToBucket {
    table: PathBuf,
    bucket: String,
    folder: PathBuf,
    target: String,
}

impl CopyToBucket {
    pub(crate) async fn run(&self) -> Result<Value> {
        let store = Arc::new(LocalFileSystem::new_with_prefix(&self.folder)?);
        let copy = Table::open(&self.table).await?.copy_to(&self.target);
        copy.options(Options::new().store(&self.bucket, store)).await?;
        Ok(json!({}))
    }
}

/// The same totals as in `bench/workers/totals.py`.
pub(crate) fn totals(batches: &[RecordBatch]) -> Result<Value> {
    let (mut cells, mut nulls, mut zones, mut cents) = (0, 0, 0_i64, 0_i64);
    for batch in batches {
        let column = |name| batch.column_by_name(name).ok_or("a column is missing");
        cells += batch.num_rows() * batch.num_columns();
        nulls += batch.columns().iter().map(|column| column.null_count()).sum::<usize>();
        let pickups = column("pickup_zone")?.as_primitive::<Int32Type>();
        zones += pickups.iter().flatten().map(i64::from).sum::<i64>();
        let amounts = column("total_amount")?.as_primitive::<Float64Type>();
        cents += amounts.iter().flatten().map(|it| (it * 100.0).round() as i64).sum::<i64>();
    }
    Ok(json!({"cells": cells, "nulls": nulls, "zones": zones, "cents": cents}))
}

/// Appends a small Parquet file's rows, in one commit after another.
#[derive(Deserialize)]
pub(crate) struct Append {
    table: PathBuf,
    source: PathBuf,
    commits: usize,
}

impl Append {
    pub(crate) async fn run(&self, handle: &mut Handle) -> Result<Value> {
        let table = handle.table(&self.table, Options::new()).await?;
        let mut source = ParquetRecordBatchReader::try_new(File::open(&self.source)?, usize::MAX)?;
        let batch = source.next().ok_or("the source is empty")??;

        let start = Instant::now();
        for _ in 0..self.commits {
            table.append(batch.clone()).await?;
        }
        let seconds = start.elapsed().as_secs_f64();
        Ok(json!({"seconds": seconds, "commit": table.metadata().snapshots().len()}))
    }
}

/// Appends rows one at a time to a copy in memory of the planning workload, loading it each time.
///
/// It reports the mean, since only some commits update the plan index. A second copy, whose index
/// is turned off, takes turns with the first, so that a change in the machine's speed hits both.
#[derive(Deserialize)]
pub(crate) struct AppendOrder {
    table: PathBuf,
    commits: u32,
}

impl AppendOrder {
    pub(crate) async fn run(&self) -> Result<Value> {
        let store = metadata_in_memory(&self.table).await?;
        let [indexed, plain] = [store.fork(), store]
            .map(|copy| Options::new().store(self.table.to_string_lossy(), Arc::new(copy)));
        let open = |options: &Options| Table::open_with(&self.table, options.clone());
        for (options, is_enabled) in [(&indexed, true), (&plain, false)] {
            let switch = Alter::new().set_property("growler.index.enabled", is_enabled);
            open(options).await?.alter(switch).await?;
        }

        let mut means = [0.0; 2];
        for _ in 0..self.commits {
            for (options, mean) in [&indexed, &plain].into_iter().zip(&mut means) {
                let row = json!({"customer_id": 7, "ts": "2026-03-14T09:30:00Z"});
                let start = Instant::now();
                open(options).await?.append_rows([row]).await?;
                *mean += start.elapsed().as_secs_f64() / f64::from(self.commits);
            }
        }
        let [seconds, without_index] = means;
        let tasks = open(&indexed).await?.scan().tasks();
        let files = tasks.try_fold(0, async |files, _| Ok(files + 1)).await?;
        Ok(json!({"seconds": seconds, "without_index": without_index, "answer": {"files": files}}))
    }
}
