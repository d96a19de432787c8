//! Dynamic overwrites, which replace every partition in which their input has a row.
//!
//! An overwrite's grain is the list of partition fields that defines those partitions, such as
//! `day(ts)`. It is the table's current partition spec, unless the caller gives another.

mod grain;

use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashSet;
use futures::{StreamExt, TryStreamExt};
use grain::Grain;
use growler_format::{
    Error, ErrorKind, FieldPath, Partition, PartitionSpec, Remedy, Result, Schema,
};
use growler_plan::FileTask;
use roaring::RoaringTreemap;

use super::input::RowStream;
use super::new_rows::{NewRows, missing_fields};
use super::row_change::{Command, MatchedFile, MatchedRows, RowChange, row_positions};
use crate::change::PartitionBy;
use crate::commit::{REPLACE_PARTITIONS, Scope};

/// A grain, and the partitions of that grain in which the input has rows.
struct Partitions {
    grain: Grain,
    written: HashSet<Partition>,
}

/// What a dynamic overwrite replaces.
pub(super) struct Replacement {
    target: Arc<Partitions>,
    /// The input's partitions under each of the table's earlier specs. A caller who gives no grain
    /// may have written their code for any of those specs. So the overwrite may remove a row only
    /// if it would also remove that row under every earlier spec.
    under_earlier_specs: Vec<Arc<Partitions>>,
    /// The input's partitions under the current spec. `None` if the grain differs from that spec.
    of_current_spec: Option<HashSet<Partition>>,
}

impl RowChange {
    /// Writes the new rows, and returns the partitions that they replace. Returns `None` if there
    /// are no new rows.
    pub(super) async fn append_partitions(
        &mut self,
        named: Option<PartitionBy>,
        batches: RowStream<'_>,
    ) -> Result<Option<Replacement>> {
        let metadata = self.metadata.clone();
        let spec = metadata.spec();
        let schema = metadata.schema();
        if self.snapshot.files.added.iter().any(|file| file.spec_id != spec.spec_id) {
            let message = "the table's partitioning has changed since the files were written";
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        let current = Grain::of(spec, schema)?;
        let (grain, earlier) = match named {
            Some(terms) => {
                (Grain::of(&PartitionSpec::new(&terms.into_terms()?, schema)?, schema)?, Vec::new())
            }
            None => {
                let specs = metadata.specs().iter().map(|spec| Grain::of(spec, schema));
                let mut earlier = specs.collect::<Result<Vec<_>>>()?;
                earlier.retain(|earlier| !current.is_as_fine_as(earlier));
                (current.clone(), earlier)
            }
        };
        let batches = requiring(grain.sources(), schema.clone(), batches);
        let is_current = grain == current;
        let others = if is_current { earlier } else { vec![grain] };
        let mut others = self.append_noting_partitions(others, batches).await?;

        let files = &self.snapshot.files.added;
        let of_current_spec =
            is_current.then(|| files.iter().map(|file| file.partition.clone()).collect());
        let target = match is_current {
            true => {
                let written = files.iter().filter_map(|it| current.of_file(spec, &it.partition));
                Arc::new(Partitions { written: written.collect(), grain: current })
            }
            false => others.remove(0),
        };
        let replacement = Replacement { target, under_earlier_specs: others, of_current_spec };
        Ok((!files.is_empty()).then_some(replacement))
    }

    /// Writes the new rows, and returns their partitions in each of `grains`.
    async fn append_noting_partitions(
        &mut self,
        grains: Vec<Grain>,
        batches: RowStream<'_>,
    ) -> Result<Vec<Arc<Partitions>>> {
        if grains.is_empty() {
            return self.append(batches).await.map(|()| Vec::new());
        }
        let columns = grains.iter().flat_map(Grain::sources).collect();
        let noted =
            grains.into_iter().map(|grain| Partitions { grain, written: HashSet::default() });
        let noted = Arc::new(Mutex::new(noted.collect::<Vec<_>>()));
        let shared = noted.clone();
        let note = move |NewRows { mut columns, count, .. }: NewRows<'_>| {
            let mut noted = shared.lock().unwrap_or_else(PoisonError::into_inner);
            for Partitions { grain, written } in noted.iter_mut() {
                grain.for_each_row(columns, count, |_, partition| {
                    if !written.contains(partition) {
                        written.insert(partition.clone());
                    }
                })?;
                columns = &columns[grain.width()..];
            }
            Ok(())
        };
        self.append_inspected(batches, columns, note).await?;
        let mut noted = noted.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(noted.drain(..).map(Arc::new).collect())
    }

    pub(super) async fn remove_partitions(&mut self, replacement: &Replacement) -> Result<()> {
        let Replacement { target, under_earlier_specs, of_current_spec } = replacement;
        let planner = self.planner(target.grain.covering_filter(&target.written)).await?;
        let tasks = self.scan().plan_with(planner.clone()).await?;
        let this = &*self;
        let matched = self.search(tasks, |task| async move {
            let task = task.unfiltered();
            let matched = match target.contain_file(&task) {
                Some(true) => this.match_task(task).await?,
                Some(false) => None,
                None => {
                    this.match_positions(this.positions_by(target, &task, true).await?, task)
                        .await?
                }
            };
            if let Some(matched) = &matched {
                for earlier in under_earlier_specs {
                    this.check_replaced_under(earlier, matched, &target.grain).await?;
                }
            }
            Ok(matched)
        });
        let matched = matched.await?;
        if of_current_spec.is_some() {
            self.snapshot.extra_summary.insert(REPLACE_PARTITIONS.to_owned(), "true".to_owned());
        }
        let partitions = of_current_spec.clone().map(|it| (self.metadata.spec().spec_id, it));
        let settings = Command::Overwrite.settings(&self.metadata)?;
        self.remove_and_rewrite(matched, Scope { planner, partitions }, settings).await
    }

    /// Fails if `matched` includes a row that the same overwrite would have kept under the earlier
    /// partition spec `earlier`.
    async fn check_replaced_under(
        &self,
        earlier: &Arc<Partitions>,
        matched: &MatchedFile,
        now: &Grain,
    ) -> Result<()> {
        let keeps_rows = match (earlier.contain_file(&matched.task), &matched.rows) {
            (Some(is_held), _) => !is_held,
            (None, MatchedRows::All(_)) => {
                !self.positions_by(earlier, &matched.task, false).await?.is_empty()
            }
            (None, MatchedRows::At(removed)) => {
                !self.positions_by(earlier, &matched.task, false).await?.is_disjoint(removed)
            }
        };
        if !keeps_rows {
            return Ok(());
        }
        let earlier = earlier.grain.describe();
        let current = now.describe();
        let layout = match current.is_empty() {
            true => "is not partitioned".to_owned(),
            false => format!("is partitioned by {current}"),
        };
        let message = format!(
            "the table {layout}, so this overwrite would remove rows that it kept while the table \
             was partitioned by {earlier}"
        );
        Err(Error::invalid(message).with_remedy(Remedy::OverwriteBy { earlier, current }))
    }

    /// Returns the positions of a file's live rows that lie inside `partitions`, or outside them if
    /// `within` is false.
    async fn positions_by(
        &self,
        partitions: &Arc<Partitions>,
        task: &FileTask,
        within: bool,
    ) -> Result<RoaringTreemap> {
        let mut batches = self.read(task.clone(), partitions.grain.sources());
        let mut found = RoaringTreemap::new();
        while let Some(batch) = batches.try_next().await? {
            let partitions = partitions.clone();
            let searching = self.table.runtime().compute(move || {
                let positions: Vec<u64> = row_positions(&batch).collect();
                partitions.grain.for_each_row(
                    batch.columns(),
                    positions.len(),
                    |row, partition| {
                        if partitions.written.contains(partition) == within {
                            found.insert(positions[row]);
                        }
                    },
                )?;
                Ok(found)
            });
            found = searching.await?;
        }
        Ok(found)
    }
}

/// Wraps `batches` so that a batch is an error if it lacks one of `sources`, the grain's source
/// columns, and that column has no write default. The column would be filled with nulls, so the
/// rows would replace the null partition instead of the intended one.
fn requiring(
    sources: Vec<FieldPath>,
    schema: Arc<Schema>,
    batches: RowStream<'_>,
) -> RowStream<'_> {
    let checked = batches.map(move |batch| {
        let batch = batch?;
        let missing = missing_fields(schema.fields(), batch.schema_ref().fields())?;
        let mut columns = sources.iter().map(FieldPath::as_column);
        let lacked = columns.find(|column| {
            column.field.write_default.is_none()
                && column.path().any(|field| missing.contains(&field.id))
        });
        match lacked.filter(|_| batch.num_rows() > 0) {
            Some(column) => {
                let cause = "it decides which partitions are replaced, but the input lacks it";
                Err(Error::invalid(cause).in_column(column.name()))
            }
            None => Ok(batch),
        }
    });
    checked.boxed()
}

impl Partitions {
    /// Whether the file lies within these partitions; `None` if its rows must be read to tell.
    fn contain_file(&self, task: &FileTask) -> Option<bool> {
        let partition = self.grain.of_file(task.spec(), &task.file().partition)?;
        Some(self.written.contains(&partition))
    }
}
