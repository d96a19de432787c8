//! The grain of a dynamic overwrite: the list of partition fields that decides which rows it
//! replaces. With the grain `day(ts)`, it replaces every day in which its input has a row. The
//! grain is the table's partition spec, unless the caller gives another.

use arrow::array::ArrayRef;
use foldhash::HashSet;
use growler_format::calendar::{MICROS_PER_DAY, MICROS_PER_HOUR, first_day_of_month};
use growler_format::{
    FieldPath, Partition, PartitionSpec, PrimitiveType, Result, Schema, Transform, Value, ValueRef,
};
use growler_plan::{Filter, Literal, col};

use crate::batch::{Scalars, transform_column};

/// The partition fields by which an overwrite groups rows. A partition of the grain has one value
/// for each field.
#[derive(Clone, PartialEq)]
pub(super) struct Grain(Vec<GrainField>);

#[derive(Clone, PartialEq)]
struct GrainField {
    transform: Transform,
    source: FieldPath,
    ty: PrimitiveType,
}

impl Grain {
    /// Returns the grain of `spec`. It leaves out fields with a void or unknown transform, and
    /// fields whose source column another engine has dropped.
    pub(super) fn of(spec: &PartitionSpec, schema: &Schema) -> Result<Self> {
        let mut fields = Vec::new();
        for field in &spec.fields {
            if !matches!(field.transform, Transform::Void | Transform::Unknown(_))
                && let Some(column) = field.source_id.and_then(|id| schema.column_by_id(id))
            {
                let (source, ty) = (column.to_path()?, column.scalar_type()?.clone());
                fields.push(GrainField { transform: field.transform.clone(), source, ty });
            }
        }
        Ok(Self(fields))
    }

    pub(super) fn sources(&self) -> Vec<FieldPath> {
        self.0.iter().map(|field| field.source.clone()).collect()
    }

    pub(super) fn width(&self) -> usize {
        self.0.len()
    }

    /// The grain in the syntax of a partition spec.
    pub(super) fn describe(&self) -> String {
        let term = |it: &GrainField| it.transform.applied_to(&it.source.as_column().quoted_name());
        self.0.iter().map(term).collect::<Vec<_>>().join(", ")
    }

    /// Whether each partition of this grain lies within one partition of `other`, as a day lies
    /// within a month.
    pub(super) fn is_as_fine_as(&self, other: &Self) -> bool {
        const BY_LENGTH: [Transform; 4] =
            [Transform::Hour, Transform::Day, Transform::Month, Transform::Year];
        let length = |it: &GrainField| BY_LENGTH.iter().position(|period| *period == it.transform);
        other.0.iter().all(|coarse| {
            self.0.iter().filter(|fine| fine.source == coarse.source).any(|fine| {
                fine.transform == coarse.transform
                    || fine.transform == Transform::Identity
                    || length(fine).zip(length(coarse)).is_some_and(|(fine, coarse)| fine < coarse)
            })
        })
    }

    /// Converts a file's partition under `spec` to a partition of this grain. Returns `None` if
    /// `spec` lacks one of the grain's fields.
    pub(super) fn of_file(&self, spec: &PartitionSpec, partition: &Partition) -> Option<Partition> {
        let value = |own: &GrainField| {
            let position = spec.fields.iter().position(|field| {
                field.source_id == Some(own.source.field.id) && field.transform == own.transform
            });
            partition.get(position?).cloned()
        };
        self.0.iter().map(value).collect()
    }

    /// Calls `visit` with each row's index and partition. `rows` is the number of rows, and the
    /// first arrays in `columns` must be the grain's [sources](Grain::sources).
    pub(super) fn for_each_row(
        &self,
        columns: &[ArrayRef],
        rows: usize,
        mut visit: impl FnMut(usize, &Partition),
    ) -> Result<()> {
        let keys = self.0.iter().zip(columns).map(|(field, column)| {
            Ok(Scalars::new(&transform_column(&field.transform, &field.ty, column)?))
        });
        let keys = keys.collect::<Result<Vec<_>>>()?;
        let mut partition = vec![None; keys.len()];
        for row in 0..rows {
            for (value, key) in partition.iter_mut().zip(&keys) {
                *value = key.get(row).map(ValueRef::to_value);
            }
            visit(row, &partition);
        }
        Ok(())
    }

    /// A simple filter that every row of `partitions` matches. Other rows may match it too.
    pub(super) fn covering_filter(&self, partitions: &HashSet<Partition>) -> Filter {
        self.0.iter().enumerate().fold(Filter::default(), |filter, (position, field)| {
            let values =
                partitions.iter().map(|partition| partition[position].as_ref().map(Value::as_ref));
            let column = || col(field.source.as_column().quoted_name());
            let known = values.clone().flatten();
            let nulls = values.clone().any(|value| value.is_none());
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
}

impl GrainField {
    /// Returns the first value of the source column that falls in `period`. `period` is a result of
    /// this field's transform: a count of years, months, days or hours since 1970.
    fn start_of(&self, period: i128) -> Option<i128> {
        let period = i64::try_from(period).ok()?;
        let ticks = self.ty.ticks_per_microsecond().map(i128::from);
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
