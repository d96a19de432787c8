//! Predicting the size of a data file from its number of rows, for the layouts that `Table::advise`
//! simulates.

use arrow::array::RecordBatch;
use futures::stream;
use growler_format::{PartitionSpec, Result, SortOrder, TableMetadata, Update};

use crate::commit::TableOperations;
use crate::write::{FileWriter, WriteOptions};

pub(super) const CALIBRATION_ROWS: usize = 1 << 17;

/// Converts between a file's row count and its size in bytes, by interpolating between files that
/// were really encoded. A single ratio would be wrong, since a small file takes more bytes per row.
pub(super) struct SizeModel {
    /// The row count and the size in bytes of each encoded file, smallest first.
    points: Vec<(f64, f64)>,
}

impl SizeModel {
    /// Encodes files of several sizes from `batches`, and stores none of them.
    pub(super) async fn measure(
        table: &TableOperations,
        metadata: &TableMetadata,
        batches: Vec<RecordBatch>,
    ) -> Result<Self> {
        let mut plain = TableMetadata::new(
            metadata.format_version(),
            table.runtime().uuid(),
            metadata.location().to_owned(),
            metadata.schema().as_ref().clone(),
            PartitionSpec::default(),
            SortOrder::default(),
            0,
        )?;
        let mut updates = metadata.properties().clone();
        updates.retain(|key, _| key.starts_with("write.parquet."));
        plain.apply(&Update::SetProperties { updates }, 0)?;

        let available: usize = batches.iter().map(RecordBatch::num_rows).sum();
        let mut counts =
            [1, 128, 1024, 8192, 32_768, CALIBRATION_ROWS].map(|it| it.min(available)).to_vec();
        counts.dedup();
        let mut points = vec![(0.0, 0.0)];
        for rows in counts {
            let mut left = rows;
            let first = batches.iter().map(|batch| {
                let taken = left.min(batch.num_rows());
                left -= taken;
                Ok(batch.slice(0, taken))
            });
            let first: Vec<Result<RecordBatch>> = first.collect();
            let mut options = WriteOptions::new();
            options.discard = true;
            let writer = FileWriter::new(table.context(), &plain, plain.schema(), options)?;
            let files = writer.write_all(stream::iter(first)).await?.files;
            points.push((rows as f64, files.iter().map(|file| file.file_size as f64).sum()));
        }
        Ok(Self { points })
    }

    pub(super) fn bytes(&self, rows: f64) -> f64 {
        interpolate(self.points.iter().copied(), rows)
    }

    pub(super) fn rows(&self, bytes: f64) -> f64 {
        interpolate(self.points.iter().map(|(rows, bytes)| (*bytes, *rows)), bytes).max(1.0)
    }
}

/// Returns y at `x`, by linear interpolation between the (x, y) `points`. Beyond the last point, it
/// extends the last line segment.
fn interpolate(points: impl Iterator<Item = (f64, f64)> + Clone, x: f64) -> f64 {
    let pieces = points.clone().zip(points.skip(1));
    let mut pieces = pieces.filter(|((x0, y0), (x1, y1))| x0 < x1 && y0 < y1).peekable();
    while let Some(((x0, y0), (x1, y1))) = pieces.next() {
        if x <= x1 || pieces.peek().is_none() {
            return y0 + (y1 - y0) * (x - x0) / (x1 - x0);
        }
    }
    x
}
