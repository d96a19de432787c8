//! The least that a reader on the `parquet` crate must do, on all cores: decode the columns that
//! it has to test, and the other columns only for the rows of the result.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Instant;

use bytes::Bytes;
use growler::arrow::array::{AsArray, RecordBatch};
use growler::arrow::compute::{concat_batches, interleave_record_batch};
use growler::arrow::datatypes::Int64Type;
use growler::{Table, TryStreamExt};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection,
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
    /// The columns that no reader can filter by without decoding them.
    tested: Vec<String>,
}

impl Decode {
    pub(crate) async fn run(&self) -> Result<Value> {
        let files = self.rows_of_result().await?;
        let start = Instant::now();
        let decoded =
            files.into_par_iter().with_max_len(1).map(|(path, rows)| self.decode(&path, rows));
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

    fn decode(&self, path: &str, rows: RowSelection) -> Result<Vec<RecordBatch>> {
        let file = Bytes::from(std::fs::read(local_path(path))?);
        let options = ArrowReaderOptions::new().with_offset_index_policy(PageIndexPolicy::Optional);
        let footer = ArrowReaderMetadata::load(&file, options)?;
        let total = footer.metadata().file_metadata().num_rows() as usize;
        let read = |is_tested: bool, rows: Option<RowSelection>| -> Result<Vec<RecordBatch>> {
            let fields = footer.schema().fields().iter().enumerate();
            let wanted = fields.filter(|(_, it)| self.tested.contains(it.name()) == is_tested);
            let columns = ProjectionMask::roots(footer.parquet_schema(), wanted.map(|it| it.0));
            let reader =
                ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), footer.clone());
            let reader = rows.into_iter().fold(reader, |it, rows| it.with_row_selection(rows));
            let batches = reader.with_projection(columns).with_batch_size(BATCH_ROWS).build()?;
            batches.map(|batch| Ok(batch?)).collect()
        };
        let others = read(false, Some(rows.clone()).filter(|it| it.row_count() < total))?;
        if self.tested.is_empty() {
            return Ok(others);
        }
        let tested = read(true, None)?;
        let mut next = 0;
        let chosen = rows.iter().flat_map(|run| {
            next += run.row_count;
            (next - run.row_count..next).take(if run.skip { 0 } else { usize::MAX })
        });
        let chosen = Vec::from_iter(chosen.map(|row| (row / BATCH_ROWS, row % BATCH_ROWS)));
        let tested = interleave_record_batch(&Vec::from_iter(&tested), &chosen)?;
        let others = concat_batches(others[0].schema_ref(), &others)?;
        let columns = [&tested, &others].into_iter().flat_map(|batch| {
            let names = batch.schema_ref().fields().iter().map(|field| field.name());
            names.zip(batch.columns().to_vec())
        });
        Ok(vec![RecordBatch::try_from_iter(columns)?])
    }
}
