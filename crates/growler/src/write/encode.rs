//! Encoding one Parquet file.

use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use growler_format::manifest::DataFile;
use growler_format::{ErrorKind, Partition, Result};
use parquet::file::writer::SerializedFileWriter;

use super::inner_bounds::InnerBounds;
use super::metrics::column_metrics;
use super::row_group::{RowGroup, RowGroupWriters};
use super::state::WriteState;
use crate::batch::{Scalars, column_by_id, row_bytes};
use crate::io::failure::WithKind;
use crate::parquet_file::footer::row_group_start;

/// At least this many rows are encoded between two checks of the row group's size.
const FEWEST_ROWS_PER_STEP: usize = 100;

pub(super) struct FileEncoder {
    state: Arc<WriteState>,
    pub(super) location: String,
    file: SerializedFileWriter<Vec<u8>>,
    writers: Arc<RowGroupWriters>,
    open: Option<RowGroup>,
    /// For each row group, the number of NaNs in each Parquet column.
    nans: Vec<Vec<i64>>,
    inner_bounds: Vec<InnerBounds>,
}

impl FileEncoder {
    pub(super) fn new(
        state: &Arc<WriteState>,
        partition: &Partition,
        first: &RecordBatch,
    ) -> Result<Self> {
        let schema = state.settings.schema.root_schema_ptr();
        let writers = state.writers(first)?;
        let file = SerializedFileWriter::new(Vec::new(), schema, writers.properties.clone());
        Ok(Self {
            file: file.or_invalid()?,
            location: state.new_file_location(partition),
            state: state.clone(),
            writers,
            open: None,
            nans: Vec::new(),
            inner_bounds: state
                .settings
                .leaves
                .iter()
                .filter_map(|it| InnerBounds::new(it, &state.settings))
                .collect(),
        })
    }

    /// Encodes rows from the start of `block`, as many as are estimated to fit in the row group.
    /// Returns the number of rows encoded.
    pub(super) fn write(&mut self, block: &RecordBatch) -> Result<usize> {
        let fitting = self.room() / (row_bytes(block) / block.num_rows().max(1)).max(1);
        let block = block.slice(0, fitting.max(FEWEST_ROWS_PER_STEP).min(block.num_rows()));
        let block = &self.state.settings.shredded.apply(block)?;

        let open = match &mut self.open {
            Some(open) => open,
            none => {
                self.nans.push(vec![0; self.state.settings.leaves.len()]);
                none.insert(self.writers.start()?)
            }
        };
        open.write(block)?;

        let nans = self.nans.last_mut().into_iter().flatten();
        for (index, (leaf, nans)) in self.state.settings.leaves.iter().zip(nans).enumerate() {
            if leaf.ty.is_floating() && !leaf.is_repeated {
                *nans += Scalars::new(&self.state.leaf_column(block, index)?).count_nans() as i64;
            }
        }
        for bounds in &mut self.inner_bounds {
            bounds.add(&column_by_id(
                self.state.schema.fields(),
                block.columns(),
                bounds.field_id,
            )?)?;
        }
        self.state.advance(|progress| progress.rows_written += block.num_rows() as u64);
        if self.room() == 0 {
            self.end_row_group()?;
        }
        Ok(block.num_rows())
    }

    /// The bytes that the open row group may still grow by.
    fn room(&self) -> usize {
        let settings = &self.state.settings;
        let left_in_file = settings.target_file_bytes.saturating_sub(self.file.bytes_written());
        let limit = settings.row_group_bytes.min(left_in_file);
        limit.saturating_sub(self.open.as_ref().map_or(0, RowGroup::estimated_bytes))
    }

    /// Whether no row group is open, and the file has all the row groups that it may have or 80% of
    /// the target size. Size estimates are too rough to aim closer.
    pub(super) fn is_full(&self) -> bool {
        let WriteState { settings, options, .. } = &*self.state;
        self.open.is_none()
            && (self.file.bytes_written() >= settings.target_file_bytes / 10 * 8
                || self.file.flushed_row_groups().len() >= settings.most_row_groups(options.memory))
    }

    /// Whether the open row group takes at least half of the memory that it may take.
    pub(super) fn has_large_row_group(&self) -> bool {
        self.row_group_memory() >= self.state.settings.row_group_bytes / 2
    }

    pub(super) fn row_group_memory(&self) -> usize {
        self.open.as_ref().map_or(0, RowGroup::memory)
    }

    pub(super) fn end_row_group(&mut self) -> Result<()> {
        self.open.take().map_or(Ok(()), |open| open.append_to(&mut self.file))
    }

    pub(super) fn file_bytes(&self) -> usize {
        self.file.bytes_written()
    }

    pub(super) fn encoded_bytes(&self) -> usize {
        self.file.inner().len()
    }

    /// Takes the bytes that have been encoded since the last call.
    pub(super) fn take_bytes(&mut self) -> Bytes {
        std::mem::take(self.file.inner_mut()).into()
    }

    /// Ends the file, and returns its last bytes and its entry for a manifest.
    pub(super) fn finish(mut self, partition: &Partition) -> Result<(Bytes, DataFile)> {
        self.end_row_group()?;
        let footer = self.file.finish().or_invalid()?;
        self.file.flush().or_kind(ErrorKind::Io)?;
        let mut file = DataFile::default();
        file.path = std::mem::take(&mut self.location);
        file.spec_id = self.state.spec.spec_id;
        file.partition = partition.clone();
        file.record_count = footer.file_metadata().num_rows();
        file.file_size = self.file.bytes_written() as i64;
        file.columns = column_metrics(&self.state.settings.leaves, footer.row_groups(), &self.nans);
        for bounds in self.inner_bounds.drain(..) {
            let column = file.columns.iter_mut().find(|it| it.field_id == bounds.field_id);
            if let Some((column, [lower, upper])) = column.zip(bounds.finish()?) {
                column.lower_bound = Some(lower);
                column.upper_bound = Some(upper);
            }
        }
        file.split_offsets = footer.row_groups().iter().map(row_group_start).collect();
        file.sort_order_id = Some(self.state.sorter.as_ref().map_or(0, |sorter| sorter.order_id));
        self.state.note_file_encoded();
        Ok((self.take_bytes(), file))
    }
}
