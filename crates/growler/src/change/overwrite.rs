//! Deleting by filter, and overwriting by filter or by partition.

use std::sync::Arc;

use arrow::array::RecordBatch;
use foldhash::HashSet;
use futures::TryStreamExt;
use growler_format::calendar::{MICROS_PER_DAY, MICROS_PER_HOUR, first_day_of_month};
use growler_format::{
    Column, Error, ErrorKind, FieldPath, Partition, PartitionField, PrimitiveType, Result,
    Transform, Value, ValueRef,
};
use growler_plan::{FileTask, Filter, Literal, Planner, col};
use roaring::RoaringTreemap;

use super::remove::{Hit, RowChange, Rules, last_column};
use crate::batch::{Scalars, transform_column};
use crate::commit::{Guard, Scope};
use crate::write::BatchStream;

impl RowChange {
    pub(super) async fn delete(&mut self, filter: Filter) -> Result<()> {
        let planner = self.planner(filter).await?;
        let hits = self.matches(&planner).await?;
        self.finish_removal(hits, Scope { planner, partitions: None }, false).await
    }

    pub(super) async fn overwrite(&mut self, filter: Filter, batches: BatchStream) -> Result<()> {
        let planner = self.planner(filter).await?;
        self.append(batches).await?;
        let hits = self.matches(&planner).await?;
        self.finish_removal(hits, Scope { planner, partitions: None }, true).await
    }

    pub(super) async fn overwrite_partitions(&mut self, batches: BatchStream) -> Result<()> {
        self.append(batches).await?;
        let written: HashSet<Partition> =
            self.snapshot.files.added.iter().map(|file| file.partition.clone()).collect();
        if written.is_empty() {
            return Ok(());
        }
        let spec_id = self.metadata.spec().spec_id;
        if self.snapshot.files.added.iter().any(|file| file.spec_id != spec_id) {
            let message = "the table's partitioning has changed since the files were written";
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        let target = Arc::new(Partitions::new(self, written)?);
        let planner = self.planner(target.covering_filter()).await?;

        let scope = Scope { planner, partitions: Some((spec_id, target.written.clone())) };

        let (this, target) = (&*self, &target);
        let tasks = self.scan().plan_with(scope.planner.clone()).await?;
        let hits = self.search(tasks, |task| async move {
            match task.file().spec_id == spec_id {
                true if !target.written.contains(&task.file().partition) => Ok(None),
                false if !target.fields.is_empty() => this.rows_in(target, task).await,
                _ => this.returned_by(task.unfiltered()).await,
            }
        });
        let hits = hits.await?;
        self.snapshot.notes.insert("replace-partitions".to_owned(), "true".to_owned());
        self.finish_removal(hits, scope, true).await
    }

    async fn matches(&self, planner: &Arc<Planner>) -> Result<Vec<Hit>> {
        self.search(self.scan().plan_with(planner.clone()).await?, |task| self.returned_by(task))
            .await
    }

    /// The rows of a file from an earlier spec that the current one would put in `target`.
    async fn rows_in(&self, target: &Arc<Partitions>, task: FileTask) -> Result<Option<Hit>> {
        let sources = target.fields.iter().map(|field| field.source.clone()).collect();
        let (mut batches, mut positions) =
            (self.read(task.clone(), sources), RoaringTreemap::new());
        while let Some(batch) = batches.try_next().await? {
            let target = target.clone();
            positions |=
                self.table.runtime().compute(move || target.positions_within(&batch)).await?;
        }
        self.hit(positions, task).await
    }

    pub(super) async fn finish_removal(
        &mut self,
        hits: Vec<Hit>,
        scope: Scope,
        is_overwrite: bool,
    ) -> Result<()> {
        let rules = Rules::new(&self.metadata, "delete")?;
        let survivors = self.remove(hits, rules).await?;
        self.write(self.rewrite_schema(), survivors).await?;
        self.snapshot.guard = Some(Guard {
            scope,
            serializable: rules.serializable,
            no_new_deletes: is_overwrite,
            no_removals: is_overwrite,
            tolerates_drops: !is_overwrite,
        });
        Ok(())
    }
}

/// Some partitions of the current spec.
struct Partitions {
    written: HashSet<Partition>,
    width: usize,
    /// The spec's fields but for the void ones.
    fields: Vec<SourcedField>,
}

struct SourcedField {
    position: usize,
    transform: Transform,
    source: FieldPath,
    ty: PrimitiveType,
}

impl Partitions {
    fn new(change: &RowChange, written: HashSet<Partition>) -> Result<Self> {
        let (spec, schema) = (change.metadata.spec(), change.metadata.schema());
        let sourced = |(position, field): (usize, &PartitionField)| {
            let column: Option<Column<'_>> = field.source_id.and_then(|id| schema.column_by_id(id));
            let column = column.ok_or_else(|| {
                Error::corrupt(format!("the source of `{}` is not in the schema", field.name))
            })?;
            Ok(SourcedField {
                position,
                transform: field.transform.clone(),
                source: column.to_path()?,
                ty: column.scalar_type()?.clone(),
            })
        };
        let fields =
            spec.fields.iter().enumerate().filter(|(_, field)| field.transform != Transform::Void);
        Ok(Self {
            written,
            width: spec.fields.len(),
            fields: fields.map(sourced).collect::<Result<_>>()?,
        })
    }

    /// A filter that every row of these partitions matches, and as few others as is simple.
    fn covering_filter(&self) -> Filter {
        self.fields.iter().fold(Filter::default(), |filter, field| {
            let values = self
                .written
                .iter()
                .map(|partition| partition[field.position].as_ref().map(Value::as_ref));
            let column = || col(field.source.as_column().quoted_name());
            let (known, nulls) =
                (values.clone().flatten(), values.clone().any(|value| value.is_none()));
            let literal = |stored: i128| {
                Some(Literal::stored(&field.ty, Value::from_integer(&field.ty, stored)?.as_ref()))
            };
            let numbers = known.clone().filter_map(ValueRef::as_integer);
            let range =
                numbers.clone().min().zip(numbers.max()).filter(|_| field.transform.is_temporal());
            let covering = match (&field.transform, range) {
                (Transform::Identity, _) if !field.ty.is_floating() => {
                    column().is_in(known.map(|it| Literal::stored(&field.ty, it)))
                }
                (_, Some((first, last))) => {
                    let from =
                        field.start_of(first).and_then(literal).map(|start| column().ge(start));
                    let to = field.start_of(last + 1).and_then(literal).map(|end| column().lt(end));
                    from.unwrap_or_default() & to.unwrap_or_default()
                }
                _ => Filter::default(),
            };
            filter & if nulls { covering | column().is_null() } else { covering }
        })
    }

    /// `batch` has the fields' source columns, and then the rows' positions.
    fn positions_within(&self, batch: &RecordBatch) -> Result<RoaringTreemap> {
        let keys = self.fields.iter().zip(batch.columns()).map(|(field, column)| {
            Ok((
                field.position,
                Scalars::new(&transform_column(&field.transform, &field.ty, column)?),
            ))
        });
        let (keys, mut partition) = (keys.collect::<Result<Vec<_>>>()?, vec![None; self.width]);
        let within = last_column(batch).enumerate().filter(|(row, _)| {
            keys.iter().for_each(|(position, key)| {
                partition[*position] = key.get(*row).map(ValueRef::to_value)
            });
            self.written.contains(&partition)
        });
        Ok(within.map(|(_, position)| position).collect())
    }
}

impl SourcedField {
    /// The first value of the source column in this year, month, day or hour.
    fn start_of(&self, period: i128) -> Option<i128> {
        let (period, ticks) =
            (i64::try_from(period).ok()?, self.ty.ticks_per_microsecond().map(i128::from));
        let day = match self.transform {
            Transform::Year => first_day_of_month(period.checked_mul(12)?)?,
            Transform::Month => first_day_of_month(period)?,
            Transform::Hour => {
                return Some(i128::from(period) * i128::from(MICROS_PER_HOUR) * ticks?);
            }
            _ => period,
        };
        Some(i128::from(day) * ticks.map_or(1, |ticks| ticks * i128::from(MICROS_PER_DAY)))
    }
}
