//! The least that a writer must do: decode a Parquet file and encode it again, on all cores.

use std::fs::File;
use std::path::PathBuf;
use std::time::Instant;

use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection,
    RowSelector,
};
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::WriterProperties;
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Result;

const BATCH_ROWS: usize = 8192;

#[derive(Deserialize)]
pub(crate) struct Rewrite {
    source: PathBuf,
    target: PathBuf,
}

impl Rewrite {
    /// Each core writes an equal share of the rows to a file of its own, and does not sync it.
    pub(crate) fn run(&self) -> Result<Value> {
        let start = Instant::now();
        std::fs::create_dir_all(&self.target)?;
        let footer =
            ArrowReaderMetadata::load(&File::open(&self.source)?, ArrowReaderOptions::new())?;
        let parts = rayon::current_num_threads();
        (0..parts).into_par_iter().try_for_each(|part| self.copy(&footer, part, parts))?;
        Ok(json!({"seconds": start.elapsed().as_secs_f64()}))
    }

    fn copy(&self, footer: &ArrowReaderMetadata, part: usize, parts: usize) -> Result<()> {
        let rows = usize::try_from(footer.metadata().file_metadata().num_rows())?;
        let (first, end) = (rows * part / parts, rows * (part + 1) / parts);
        let share = vec![RowSelector::skip(first), RowSelector::select(end - first)];
        let source = File::open(&self.source)?;
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(source, footer.clone())
            .with_row_selection(RowSelection::from(share))
            .with_batch_size(BATCH_ROWS)
            .build()?;

        let target = File::create(self.target.join(format!("{part}.parquet")))?;
        let zstd = Compression::ZSTD(ZstdLevel::default());
        let properties = WriterProperties::builder().set_compression(zstd).build();
        let mut writer = ArrowWriter::try_new(target, footer.schema().clone(), Some(properties))?;
        for batch in reader {
            writer.write(&batch?)?;
        }
        writer.close()?;
        Ok(())
    }
}
