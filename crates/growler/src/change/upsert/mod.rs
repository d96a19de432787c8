//! Upserts, which add rows in place of any stored rows with the same keys, and change feeds, which
//! can also delete keys and may have several rows for one key.
//!
//! ```text
//! buffer the input → find stored rows that may share its keys → group both by the key's hash
//!   → resolve each key → restore the input's order → write
//! ```
//!
//! The table is read once. Each stage above that holds rows keeps them in up to an eighth of the
//! memory budget, and spills the rest to disk.

mod envelope;
mod feed;
mod inherit;
mod input;
mod keys;
mod resolve;
mod versions;

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{AsArray, BooleanArray, Int64Array, RecordBatch, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{filter_record_batch, sort_to_indices, take_record_batch};
use arrow::datatypes::{DataType, Field as ArrowField, Schema as ArrowSchema};
pub(super) use envelope::Envelope;
pub use feed::ChangeFeed;
use futures::{StreamExt, TryStreamExt, stream};
use growler_format::{Field, FieldPath, Result, reserved};
use growler_plan::FileTask;
pub(super) use input::UpsertInput;
use keys::KeyHashes;
use resolve::Resolution;
use roaring::RoaringTreemap;
use versions::Tags;

use super::input::RowStream;
use super::row_change::{Command, RowChange, only_below, row_positions};
use crate::batch::{arrow_schema, column_by_id, row_bytes};
use crate::commit::Scope;
use crate::io::failure::WithKind;
use crate::write::groups::{Groups, numbers};

/// Small batches of input are joined, up to about this many bytes.
const JOINED_BYTES: usize = 4 << 20;
/// The most key values to list in the filter for reading a file. With more, testing each stored row
/// against the list costs more than skipping pages saves. Files are still pruned by the whole list.
const MOST_KEYS_FOR_READING: usize = 1024;

/// The search for the stored rows that may share a key with the input.
struct Search {
    input: Arc<UpsertInput>,
    hashes: KeyHashes,
    /// The table's columns that are read.
    fields: Vec<Field>,
    /// In v3, the lowest row id that can still change if the commit is retried.
    id_limit: Option<i64>,
    versions: Mutex<Groups>,
}

impl RowChange {
    pub(super) async fn buffer_input(
        &self,
        feed: &ChangeFeed,
        mut batches: RowStream<'_>,
    ) -> Result<UpsertInput> {
        let runtime = self.table.runtime();
        let mut input = UpsertInput::new(
            feed,
            self.metadata.schema(),
            &self.options,
            self.table.limits(),
            runtime.now_ms(),
        )?;
        let mut has_ended = false;
        while !has_ended {
            let mut joined = Vec::new();
            let mut bytes = 0;
            while bytes < JOINED_BYTES && !has_ended {
                let batch = batches.try_next().await?;
                has_ended = batch.is_none();
                bytes += batch.as_ref().map_or(0, |it| row_bytes(it) + 128 * it.num_columns());
                joined.extend(batch);
            }
            input = runtime.compute(move || input.extend(joined).map(|()| input)).await?;
        }
        input.check_complete().map(|()| input)
    }

    pub(super) async fn upsert(&mut self, input: &Arc<UpsertInput>) -> Result<()> {
        let planner = self.planner(input.keys.filter(&input.key_values, usize::MAX)).await?;
        let tasks = self.scan().plan_with(planner.clone()).await?;
        let tasks = Vec::from_iter(tasks.into_iter().map(FileTask::unfiltered));
        let versions = self.versions(input, &tasks).await?;
        let Resolution { removed, rows, added, updated, skipped, .. } =
            self.resolve(input, versions, tasks.len()).await?;

        let mut matched = Vec::new();
        for (task, positions) in tasks.into_iter().zip(removed) {
            matched.extend(self.match_positions(positions, task).await?);
        }
        let settings = Command::Merge.settings(&self.metadata)?;
        let survivors = self.remove(matched, Scope { planner, partitions: None }, settings).await?;
        let new_rows = self.in_input_order(rows).await?;
        self.options.memory -= self.options.memory / 4;
        self.write(self.rewrite_schema(), survivors.chain(new_rows).boxed()).await?;
        let files = &mut self.snapshot.files;
        files.added_rows = added;
        files.updated_rows = updated;
        files.skipped_rows = skipped;
        Ok(())
    }

    /// Gathers the input's rows, and those rows of `tasks` that may have the same keys.
    async fn versions(&self, input: &Arc<UpsertInput>, tasks: &[FileTask]) -> Result<Groups> {
        let id_limit = self.lineage_limits().map(|limits| limits.row_id);
        let shared = input.clone();
        let search =
            Arc::new(self.table.runtime().compute(move || Search::new(shared, id_limit)).await?);
        let filter =
            self.planner(input.keys.filter(&input.key_values, MOST_KEYS_FOR_READING)).await?;
        let [row_id, _] = reserved::lineage_columns();
        let fields = search
            .fields
            .iter()
            .cloned()
            .chain([row_id].into_iter().filter(|_| id_limit.is_some()));
        let columns = Vec::from_iter(fields.map(Into::into));
        let searches = stream::iter(0..tasks.len()).map(|file| {
            let search = search.clone();
            let runtime = self.table.runtime().clone();
            let batches = self.read(tasks[file].clone().filtered(filter.filter()), columns.clone());
            batches.try_for_each(move |batch| {
                let search = search.clone();
                runtime.compute(move || search.add_stored(batch, file as u32))
            })
        });
        searches.buffered(2 * self.table.runtime().threads()).boxed().try_collect::<()>().await?;
        let mut versions = search.versions.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(std::mem::replace(&mut versions, Groups::new(&self.options, 0)))
    }

    async fn resolve(
        &self,
        input: &Arc<UpsertInput>,
        versions: Groups,
        files: usize,
    ) -> Result<Resolution> {
        let mut fields = arrow_schema(self.rewrite_schema().fields())?.fields().to_vec();
        fields.push(ArrowField::new("", DataType::UInt64, false).into());
        let mut resolution = Resolution {
            removed: vec![RoaringTreemap::new(); files],
            rows: Groups::new(&self.options, self.options.memory / 8),
            schema: ArrowSchema::new(fields).into(),
            added: 0,
            updated: 0,
            skipped: 0,
        };
        let input = input.clone();
        let resolving = move || {
            let inherited = input.inherited()?;
            versions.finish()?.try_for_each(|group| resolution.add(&input, &inherited, &group?))?;
            Ok(resolution)
        };
        self.table.runtime().compute(resolving).await
    }

    /// Sorts the rows of a [`Resolution`] by their last column, and drops that column.
    async fn in_input_order(&self, rows: Groups) -> Result<RowStream<'static>> {
        let runtime = self.table.runtime().clone();
        let groups = runtime.compute(move || rows.finish()).await?;
        let sorted = stream::try_unfold(groups, move |mut groups| {
            runtime.compute(move || {
                let Some(mut rows) = groups.next().transpose()? else { return Ok(None) };
                let order =
                    sort_to_indices(&rows.remove_column(rows.num_columns() - 1), None, None);
                let rows = order.and_then(|order| take_record_batch(&rows, &order));
                Ok(Some((rows.or_invalid()?, groups)))
            })
        });
        Ok(sorted.boxed())
    }
}

impl Search {
    fn new(input: Arc<UpsertInput>, id_limit: Option<i64>) -> Result<Self> {
        let room = input.options.memory / 8;
        let mut hashes = KeyHashes::new(input.rows, room);
        let mut versions = Groups::new(&input.options, room);
        for index in 0..input.versions.len() {
            let batch = input.versions.get(index)?;
            numbers(&batch).iter().for_each(|hash| hashes.insert(*hash));
            versions.push(batch)?;
        }
        let inherited = input.inherited()?;
        let outermost = Vec::from_iter(
            inherited.iter().filter_map(|it| Some(it.as_column().path().next()?.id)),
        );
        let mut fields = input.schema.fields().to_vec();
        fields.retain(|field| input.places_rows(field.id) || outermost.contains(&field.id));
        Ok(Self { input, hashes, fields, id_limit, versions: versions.into() })
    }

    /// Adds to `versions` the stored rows in `batch` whose keys may be in the input. `file` is the
    /// index of their data file. The batch's columns are `self.fields`, in v3 the row id, and then
    /// the position.
    fn add_stored(&self, batch: RecordBatch, file: u32) -> Result<()> {
        let UpsertInput { keys, lenient, versions_schema, .. } = &*self.input;
        let key =
            |(path, _): &(FieldPath, _)| column_by_id(&self.fields, batch.columns(), path.field.id);
        let mut hashes = keys.hashes(&keys.columns.iter().map(key).collect::<Result<Vec<_>>>()?)?;
        let may_match =
            BooleanBuffer::collect_bool(hashes.len(), |row| self.hashes.may_contain(hashes[row]));
        hashes = may_match.set_indices().map(|row| hashes[row]).collect();
        let rows = hashes.len();
        if rows == 0 {
            return Ok(());
        }
        let batch = filter_record_batch(&batch, &BooleanArray::from(may_match)).or_corrupt()?;
        let row_id = self.id_limit.map(|limit| only_below(batch.column(self.fields.len()), limit));
        let tags = Tags {
            is_stored: BooleanBuffer::new_set(rows).into(),
            is_delete: BooleanBuffer::new_unset(rows).into(),
            origin: UInt32Array::from_value(file, rows),
            position: row_positions(&batch).collect(),
            row_id: row_id
                .map_or_else(|| Int64Array::new_null(rows), |ids| ids.as_primitive().clone()),
            key_hash: hashes.into(),
        };
        let values = batch.project(&Vec::from_iter(0..self.fields.len())).or_corrupt()?;
        let versions = tags.attach(versions_schema, lenient.conform(&values, 0)?.into_parts().1)?;
        self.versions.lock().unwrap_or_else(PoisonError::into_inner).push(versions)
    }
}
