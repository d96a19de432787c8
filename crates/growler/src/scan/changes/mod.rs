//! The changelog: the rows that each commit removed and added.
//!
//! The module `files` compares a snapshot with its parent, and finds the rows that were removed
//! from files and added to files. When a file is rewritten, its unchanged rows are both removed and
//! added. The module `compare` cancels those rows by their hashes, and pairs the rest into updates.
//! Only then are the selected columns read.

mod compare;
mod difference;
mod files;

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field as ArrowField, Schema as ArrowSchema, SchemaRef};
use compare::Comparison;
pub(crate) use difference::Difference;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryFutureExt, TryStreamExt};
use growler_format::{Error, ErrorKind, Operation, Result, Schema, Snapshot, reserved};
use serde::de::DeserializeOwned;

use super::Scan;
use crate::io::failure::WithKind;
use crate::read::{Batches, ChosenRows, RowReader, Selection};
use crate::write::WriteOptions;

const COLUMNS: [(&str, DataType); 3] = [
    ("_change_type", DataType::Utf8),
    ("_change_ordinal", DataType::Int32),
    ("_commit_snapshot_id", DataType::Int64),
];

/// The rows that were inserted and deleted between two snapshots. [`Scan::changes`] makes one.
///
/// Each row has the scan's columns, and then Iceberg's `_change_type` (`INSERT`, `DELETE`,
/// `UPDATE_BEFORE` or `UPDATE_AFTER`), `_change_ordinal` (the number of its commit, from 0) and
/// `_commit_snapshot_id`. Commits come in order, each with its old rows before its new ones.
/// Compactions are left out, and so are rows that a commit only moved to another file.
///
/// ```
/// use growler::{Table, TryStreamExt};
/// use serde_json::{Value, json};
///
/// # #[tokio::main]
/// # async fn main() -> growler::Result<()> {
/// # let folder = tempfile::tempdir()?;
/// let table = Table::create(&folder, "id long, n long").await?;
/// table.append([json!({"id": 1, "n": 5}), json!({"id": 2, "n": 0})]).await?;
/// let seen = table.scan().changes(None).until()?;
///
/// table.update("id = 2", ["n = n + 1"]).await?;
/// let rows: Vec<Value> = table.scan().changes(seen).on(["id"]).rows().try_collect().await?;
/// assert_eq!(rows.len(), 2);
/// assert_eq!((&rows[1]["_change_type"], &rows[1]["n"]), (&json!("UPDATE_AFTER"), &json!(1)));
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use = "changes do nothing until they are read"]
pub struct Changes {
    scan: Scan,
    since: Option<i64>,
    keys: Vec<String>,
    is_net: bool,
    has_update_before: bool,
    options: WriteOptions,
}

/// Rows of one file that one commit removed or added.
#[derive(Clone)]
struct Part {
    rows: ChosenRows,
    label: Label,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Label {
    is_added: bool,
    ordinal: i32,
    snapshot_id: i64,
    is_update: bool,
}

/// A commit, and the snapshot to compare it with.
struct Step {
    before: Option<Arc<Snapshot>>,
    after: Arc<Snapshot>,
    ordinal: i32,
}

impl Scan {
    /// Returns the changes after the snapshot `since`, up to and including the one that this scan
    /// reads. With `None`, every row is returned as an `INSERT`, which gives a new consumer its
    /// initial state.
    ///
    /// The scan's filter applies before rows are paired. So a row that an update takes out of the filter
    /// is a `DELETE`, and one that it brings in is an `INSERT`.
    pub fn changes(self, since: impl Into<Option<i64>>) -> Changes {
        Changes {
            scan: self,
            since: since.into(),
            keys: Vec::new(),
            is_net: false,
            has_update_before: true,
            options: WriteOptions::new(),
        }
    }
}

impl Changes {
    /// Pairs a deleted and an inserted row into an update if they have the same values in `keys`,
    /// and no other changed row does. By default, rows are paired by the table's identifier fields,
    /// or else by their v3 row ids.
    pub fn on(self, keys: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { keys: keys.into_iter().map(Into::into).collect(), ..self }
    }

    /// Returns only the net effect of all the commits: first the old rows, and then the new.
    pub fn net(self) -> Self {
        Self { is_net: true, ..self }
    }

    /// Leaves out the `UPDATE_BEFORE` rows. A consumer that applies changes by key does not need
    /// them.
    pub fn without_update_before(self) -> Self {
        Self { has_update_before: false, ..self }
    }

    /// Takes the memory budget and the spill folder for comparing rows from `options`.
    pub fn options(self, options: WriteOptions) -> Self {
        Self { options, ..self }
    }

    /// The id of the last snapshot that these changes cover. Pass it as `since` to get the next
    /// changes. It is `None` if the table has no snapshot yet.
    pub fn until(&self) -> Result<Option<i64>> {
        Ok(self.scan.scanned_snapshot()?.map(|snapshot| snapshot.snapshot_id))
    }

    /// The schema of the batches.
    pub fn arrow_schema(&self) -> Result<SchemaRef> {
        let mut fields = self.selection()?.schema.fields().to_vec();
        if let Some(field) = fields.iter().find(|it| is_change_column(it.name())) {
            let cause =
                "a changelog has a column of this name too; select the table's other columns";
            return Err(Error::invalid(cause).in_column(field.name()));
        }
        fields.extend(COLUMNS.map(|(name, ty)| ArrowField::new(name, ty, false).into()));
        Ok(ArrowSchema::new(fields).into())
    }

    /// Reads the changes as batches. The stream fails at once if `since` has expired or was rolled back.
    pub fn read(&self) -> Batches {
        let reader = RowReader::new(self.scan.table.read_source());
        let batches = std::future::ready(self.clone().start(reader.clone())).try_flatten_stream();
        reader.into_batches(batches, self.scan.limit)
    }

    /// Reads the changes as structs. Fields match columns by name.
    pub fn rows<T: DeserializeOwned + Send + 'static>(
        &self,
    ) -> impl Stream<Item = Result<T>> + Send + Unpin + use<T> {
        self.read().into_rows()
    }

    /// The scan's columns, without the changelog columns such as `_change_type`. Those are always
    /// returned, so selecting them changes nothing.
    fn selection(&self) -> Result<Selection> {
        let mut names = self.scan.columns.clone();
        names.iter_mut().for_each(|names| names.retain(|name| !is_change_column(name)));
        Selection::new(self.scan.table_schema()?, names.as_deref())
    }

    fn start(self, reader: RowReader) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let schema = self.arrow_schema()?;
        let selection = self.selection()?;
        self.scan.planner()?;
        Selection::new(self.scan.table_schema()?, Some(&self.keys))?;
        let steps = self.steps()?;
        let runs = match self.is_net {
            true => vec![steps],
            false => steps.into_iter().map(|step| vec![step]).collect(),
        };
        let this = Arc::new(self);
        let shared = reader.clone();
        let parts = stream::iter(runs).then(move |steps| {
            let this = this.clone();
            let reader = shared.clone();
            async move { this.parts(&reader, steps).await }
        });
        let batches = parts.map_ok(move |parts| {
            let reads = parts.chunk_by(|a, b| a.label == b.label).map(|alike| {
                let label = alike[0].label;
                let schema = schema.clone();
                let batches =
                    reader.read(&selection, alike.iter().map(|it| it.rows.clone()).collect());
                batches.map(move |batch| label.attach(batch?, &schema))
            });
            stream::iter(Vec::from_iter(reads)).flatten()
        });
        Ok(batches.try_flatten().boxed())
    }

    /// The commits that can have changed rows, oldest first.
    fn steps(&self) -> Result<Vec<Step>> {
        let metadata = &self.scan.metadata;
        let head = self.scan.scanned_snapshot()?;
        let Some(since) = self.since else {
            return Ok(Vec::from_iter(head.map(|it| Step {
                before: None,
                after: it.clone(),
                ordinal: 0,
            })));
        };
        let mut line = Vec::from_iter(head.into_iter().flat_map(|head| metadata.ancestry(head)));
        let Some(start) = line.iter().position(|it| it.snapshot_id == since) else {
            let (kind, why) = match metadata.snapshot(since) {
                Err(_) => (ErrorKind::NotFound, "has expired, or is not of this table"),
                Ok(_) => (
                    ErrorKind::InvalidInput,
                    "is not an ancestor of the one that is read: it was rolled back, is later or on \
                     another branch, or snapshots after it have expired",
                ),
            };
            let cause = format!("snapshot {since} {why}, so the changes since then are unknown");
            return Err(Error::new(kind, cause).with_value(since));
        };
        line.truncate(start + 1);
        let pairs = line
            .array_windows()
            .rev()
            .filter(|[after, _]| after.operation() != Some(Operation::Replace));
        let step = |([after, before], ordinal): (&[&Arc<Snapshot>; 2], i32)| Step {
            before: Some(Arc::clone(before)),
            after: Arc::clone(after),
            ordinal,
        };
        Ok(pairs.zip(0..).map(step).collect())
    }

    /// Returns the changed rows of `steps` taken together, in the order in which they are read.
    async fn parts(&self, reader: &RowReader, steps: Vec<Step>) -> Result<Vec<Part>> {
        let has_row_ids = steps
            .first()
            .and_then(|it| it.before.as_ref())
            .is_some_and(|it| it.first_row_id.is_some());
        let mut parts = Vec::new();
        for step in &steps {
            parts.extend(files::changed_parts(&self.scan, reader, step).await?);
        }
        if parts.iter().any(|it| it.label.is_added) && parts.iter().any(|it| !it.label.is_added) {
            parts = self
                .comparison(self.scan.table_schema()?, has_row_ids)?
                .run(&self.scan, reader, parts)
                .await?;
        }
        parts.retain(|Part { label, .. }| {
            self.has_update_before || label.is_added || !label.is_update
        });
        parts.sort_by_key(|Part { label, .. }| (label.is_added, label.ordinal, label.is_update));
        Ok(parts)
    }

    fn comparison(&self, schema: &Schema, has_row_ids: bool) -> Result<Comparison> {
        let [row_id, _] = reserved::lineage_columns();
        let mut values = Selection::new(schema, None)?.columns;
        // If `_row_id` is selected, compare it too. The consumer then keeps row ids, and must learn
        // of a row whose only change is a new id.
        let returned =
            self.selection()?.columns.into_iter().find(|it| it.field.id == reserved::ROW_ID);
        let returns_row_id = returned.is_some();
        values.extend(returned);
        let keys = match &self.keys[..] {
            [] if !schema.identifier_field_ids().is_empty() => {
                let keys =
                    schema.identifier_field_ids().iter().filter_map(|id| schema.column_by_id(*id));
                keys.map(|key| key.to_path()).collect::<Result<_>>()?
            }
            // Pair by row id only if the old row or the id is returned. Otherwise the consumer
            // could not tell which row an update replaces.
            [] if has_row_ids && (self.has_update_before || returns_row_id) => vec![row_id.into()],
            keys => Selection::new(schema, Some(keys))?.columns,
        };
        Comparison::new(values, keys, &self.options, self.scan.table.runtime().random_id() as u64)
    }
}

fn is_change_column(name: &str) -> bool {
    COLUMNS.iter().any(|(own, _)| own.eq_ignore_ascii_case(name))
}

impl Label {
    fn attach(self, batch: RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
        let change_type = match (self.is_update, self.is_added) {
            (false, false) => "DELETE",
            (false, true) => "INSERT",
            (true, false) => "UPDATE_BEFORE",
            (true, true) => "UPDATE_AFTER",
        };
        let (_, mut columns, rows) = batch.into_parts();
        let own: [ArrayRef; 3] = [
            Arc::new(StringArray::new_repeated(change_type, rows)),
            Arc::new(Int32Array::from_value(self.ordinal, rows)),
            Arc::new(Int64Array::from_value(self.snapshot_id, rows)),
        ];
        columns.extend(own);
        RecordBatch::try_new(schema.clone(), columns).or_corrupt()
    }
}
