//! The least that a reader on the `parquet` crate must do: decode the rows of the result, on all cores.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Instant;

use bytes::Bytes;
use growler::arrow::array::{AsArray, RecordBatch};
use growler::arrow::datatypes::Int64Type;
use growler::{Table, TryStreamExt};
use parquet::arrow::arrow_reader::{
    ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection,
};
use parquet::file::metadata::PageIndexPolicy;
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::rows::totals;
use crate::{Result, local_path};

const BATCH_ROWS: usize = 32 << 10;

#[derive(Deserialize)]
pub(crate) struct Decode {
    table: PathBuf,
    filter: String,
}

impl Decode {
    pub(crate) async fn run(&self) -> Result<Value> {
        let files = self.rows_of_result().await?;
        let start = Instant::now();
        let decoded = files.into_par_iter().with_max_len(1).map(|(path, rows)| decode(&path, rows));
        let batches = decoded.collect::<Result<Vec<_>>>()?.concat();
        let seconds = start.elapsed().as_secs_f64();
        Ok(json!({"seconds": seconds, "answer": totals(&batches)?}))
    }

    /// Growler finds the files and their rows, which is not timed.
    async fn rows_of_result(&self) -> Result<Vec<(String, RowSelection)>> {
        let scan = Table::open(&self.table).await?.scan().filter(&*self.filter);
        let mut found = scan.select(["_file", "_pos"]).read();
        let mut files = BTreeMap::<String, Vec<usize>>::new();
        while let Some(batch) = found.try_next().await? {
            let path = batch.column(0).as_string::<i32>().value(0).to_owned();
            let positions = batch.column(1).as_primitive::<Int64Type>().values();
            files.entry(path).or_default().extend(positions.iter().map(|it| *it as usize));
        }
        let selection = |rows: Vec<usize>| {
            let end = rows.last().map_or(0, |last| last + 1);
            RowSelection::from_consecutive_ranges(rows.into_iter().map(|row| row..row + 1), end)
        };
        Ok(files.into_iter().map(|(path, rows)| (path, selection(rows))).collect())
    }
}

fn decode(path: &str, rows: RowSelection) -> Result<Vec<RecordBatch>> {
    let file = Bytes::from(std::fs::read(local_path(path))?);
    let options = ArrowReaderOptions::new().with_offset_index_policy(PageIndexPolicy::Optional);
    let mut reader = ParquetRecordBatchReaderBuilder::try_new_with_options(file, options)?;
    if rows.row_count() as i64 != reader.metadata().file_metadata().num_rows() {
        reader = reader.with_row_selection(rows);
    }
    reader.with_batch_size(BATCH_ROWS).build()?.map(|batch| Ok(batch?)).collect()
}
