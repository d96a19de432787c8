//! The state that all partitions and threads share while one write turns batches into data files.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use growler_format::{
    Error, Partition, PartitionField, PartitionSpec, PrimitiveType, Result, Schema, TableMetadata,
    Transform,
};

use super::dictionary::{FEWEST_SAMPLE_ROWS, tuned_properties};
use super::options::BYTES_PER_THREAD;
use super::row_group::RowGroupWriters;
use super::settings::Settings;
use super::sort::Sorter;
use super::spill::SpillFile;
use super::{FileNamer, Progress, WriteOptions};
use crate::batch::{Conformer, column_by_id, transform_column};
use crate::io::Context;
use crate::io::runtime::Runtime;
use crate::io::storage::NewFiles;

pub(super) struct WriteState {
    pub(super) context: Context,
    /// The thread pool of this write. It may have fewer threads than the pool of `context`.
    pub(super) runtime: Runtime,
    pub(super) schema: Arc<Schema>,
    pub(super) spec: Arc<PartitionSpec>,
    pub(super) partition_keys: Vec<TransformedColumn>,
    pub(super) sorter: Option<Arc<Sorter>>,
    pub(super) conformer: Conformer,
    pub(super) settings: Settings,
    pub(super) spill: Arc<SpillFile>,
    pub(super) new_files: NewFiles,
    pub(super) options: WriteOptions,
    namer: FileNamer,
    /// The schema of the rows once their variants are shredded.
    stored_schema: SchemaRef,
    /// The memory for the encoders of one row group.
    encoder_bytes: usize,
    usual_writers: Arc<RowGroupWriters>,
    tuned_writers: OnceLock<Arc<RowGroupWriters>>,
    progress: Mutex<Progress>,
    last_encoded: Mutex<Instant>,
}

impl WriteState {
    pub(super) fn new(
        context: &Context,
        metadata: &TableMetadata,
        schema: Arc<Schema>,
        options: WriteOptions,
    ) -> Result<Self> {
        let spec = metadata.spec().clone();
        let conformer = Conformer::new(schema.clone(), options.truncate_nanos)?;
        let mut settings = Settings::for_schema(metadata, &schema)?;
        let runtime = options.runtime(context)?;
        let mut sorter = Sorter::new(metadata.sort_order(), &schema)?;
        if let Some(rewriting) = &options.rewriting {
            settings.target_file_bytes = rewriting.target_file_bytes;
            sorter = rewriting.order.clone().map(Sorter::by).or(sorter);
        }
        let key = |field: &PartitionField| {
            TransformedColumn::new(&schema, field.source_id, &field.transform)
        };
        let arrow_schema = conformer.arrow_schema();
        let stored_schema =
            settings.shredded.apply(RecordBatch::new_empty(arrow_schema.clone()))?.schema();
        // A row group stays in memory until it is complete, and every thread may be building one.
        // So cap the row group size, so that all of them fit in about an eighth of the memory
        // budget. A wide table's row groups hold their rows unencoded, and may be three times as
        // large, since those rows mostly share memory with the write's buffer.
        let encoder_bytes = (options.memory / 8 / runtime.threads()).max(1 << 20);
        let properties = settings.properties.clone();
        let writers =
            RowGroupWriters::new(&settings.schema, &stored_schema, properties, encoder_bytes)?;
        let row_group_room = writers.room(encoder_bytes, encoder_bytes.saturating_mul(3));
        settings.row_group_bytes = settings.row_group_bytes.min(row_group_room);
        Ok(Self {
            partition_keys: spec.fields.iter().map(key).collect::<Result<_>>()?,
            namer: FileNamer::new(context, metadata)?,
            sorter: sorter.map(Arc::new),
            spill: Arc::new(SpillFile::new(options.spill_folder.clone(), arrow_schema.clone())),
            new_files: NewFiles::new(context.storage()),
            context: context.clone(),
            runtime,
            progress: Mutex::default(),
            usual_writers: Arc::new(writers),
            tuned_writers: OnceLock::new(),
            last_encoded: Mutex::new(Instant::now()),
            stored_schema,
            encoder_bytes,
            schema,
            spec,
            conformer,
            settings,
            options,
        })
    }

    /// The bytes of the memory budget that may hold buffered rows. The rest of the budget is for
    /// the input, encoders and uploads.
    pub(super) fn buffer_bytes(&self) -> usize {
        self.options.memory
            - (self.options.memory / 5 * 3).min(self.runtime.threads() * BYTES_PER_THREAD)
    }

    pub(super) fn new_file_location(&self, partition: &Partition) -> String {
        let ending = self.options.rewriting.as_ref().map_or(".parquet", |it| &it.name_ending);
        let location = self.namer.next(self.spec.spec_id, partition, ending);
        self.new_files.add((!self.options.discard).then(|| location.clone()));
        location
    }

    /// Returns the column writers for a file that starts with `block`. The first block that is
    /// large enough to sample decides which columns get dictionaries for the rest of the write.
    pub(super) fn writers(&self, block: &RecordBatch) -> Result<Arc<RowGroupWriters>> {
        if self.tuned_writers.get().is_none() && block.num_rows() >= FEWEST_SAMPLE_ROWS {
            let properties = Arc::new(tuned_properties(self, block)?);
            let tuned = RowGroupWriters::new(
                &self.settings.schema,
                &self.stored_schema,
                properties,
                self.encoder_bytes,
            )?;
            let _ = self.tuned_writers.set(Arc::new(tuned));
        }
        Ok(self.tuned_writers.get().unwrap_or(&self.usual_writers).clone())
    }

    /// Returns the array in `block` that is stored as Parquet column number `leaf`. That column
    /// must not be inside a list or map.
    pub(super) fn leaf_column(&self, block: &RecordBatch, leaf: usize) -> Result<ArrayRef> {
        let root = self.settings.schema.get_column_root_idx(leaf);
        let id = self.settings.leaves[leaf].field_id;
        column_by_id(&self.schema.fields()[root..], &block.columns()[root..], id)
    }

    pub(super) fn note_file_encoded(&self) {
        *self.last_encoded.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
    }

    pub(super) fn since_last_file_encoded(&self) -> Duration {
        self.last_encoded.lock().unwrap_or_else(PoisonError::into_inner).elapsed()
    }

    pub(super) fn advance(&self, step: impl FnOnce(&mut Progress)) {
        if let Some(report) = &self.options.on_progress {
            let mut progress = self.progress.lock().unwrap_or_else(PoisonError::into_inner);
            step(&mut progress);
            report(*progress);
        }
    }
}

/// A transform of a column: a partition field or a sort key.
pub(super) struct TransformedColumn {
    schema: Arc<Schema>,
    /// The source column's id, name and type. `None` for a `void` transform, which reads no column
    /// and whose source may have been dropped.
    source: Option<(i32, String, PrimitiveType)>,
    transform: Transform,
}

impl TransformedColumn {
    pub(super) fn new(
        schema: &Arc<Schema>,
        source_id: Option<i32>,
        transform: &Transform,
    ) -> Result<Self> {
        let source = match (transform, source_id.and_then(|id| schema.column_by_id(id))) {
            (Transform::Void, _) => None,
            (Transform::Unknown(name), _) => {
                let cause = format!("rows cannot be written under the unknown transform `{name}`");
                return Err(Error::unsupported(cause));
            }
            (_, Some(column)) => {
                Some((column.field.id, column.name(), column.scalar_type()?.clone()))
            }
            (_, None) => {
                let cause =
                    format!("the source column of a {transform} field is not in the schema");
                return Err(Error::corrupt(cause));
            }
        };
        Ok(Self { schema: schema.clone(), source, transform: transform.clone() })
    }

    /// Applies the transform to the source column of `batch`, which must have the table's schema.
    pub(super) fn of(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let Some((id, name, ty)) = &self.source else {
            return Ok(Arc::new(arrow::array::NullArray::new(batch.num_rows())));
        };
        let column = column_by_id(self.schema.fields(), batch.columns(), *id)?;
        transform_column(&self.transform, ty, &column).map_err(|error| error.in_column(name))
    }
}
