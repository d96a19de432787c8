//! Reading the schema and column metrics of an ORC file that `Table::adopt` adds to a table.
//!
//! The whole file is read, because ORC's own statistics keep times only to the millisecond, and do
//! not show whether a value would be misread.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType as A, Field as ArrowField};
use futures::TryStreamExt;
use growler_format::manifest::{ColumnMetrics, DataFile};
use growler_format::{Error, Field, FormatVersion, PrimitiveType as T, Result, Type};

use super::footers::{Footer, FooterOptions, Tally};
use crate::batch::{convert, field_id, iceberg_type, is_uuid, masked};
use crate::commit::TableOperations;
use crate::orc_avro::Reading;
use crate::read::StoredOrcAvro;

pub(super) async fn read_footer(
    table: &TableOperations,
    mut file: DataFile,
    options: FooterOptions,
) -> Result<Footer> {
    file.record_count = -1;
    let stored = StoredOrcAvro::open(table.context(), &file, None).await?;
    let version = table.metadata().format_version();
    let fields = stored.file.schema().fields().iter().map(|it| field(it, version));
    let fields: Vec<Field> = fields.collect::<Result<_>>()?;
    let mut leaves = Vec::new();
    fields.iter().for_each(|field| add_leaves(field, false, &mut leaves));

    let leaves = Arc::new(Mutex::new(leaves));
    let shared = leaves.clone();
    let reading = Reading {
        truncate_nanos: options.truncate_nanos,
        keeps_nanos: false,
        is_in_table: options.is_adopted,
    };
    let counting = stored.read_all(reading, move |batch, _| {
        let mut leaves = shared.lock().unwrap_or_else(PoisonError::into_inner);
        let mut leaves = leaves.iter_mut().flatten();
        batch.columns().iter().try_for_each(|column| count(column, &mut leaves))
    });
    counting.try_collect::<()>().await?;

    file.record_count = stored.file.row_count().unwrap_or(0) as i64;
    file.split_offsets = stored.file.sections().iter().map(|stripe| stripe.offset as i64).collect();
    let leaves = std::mem::take(&mut *leaves.lock().unwrap_or_else(PoisonError::into_inner));
    for (position, leaf) in (0..).zip(leaves) {
        let mut metrics = ColumnMetrics::new(position);
        if let Some((ty, tally)) = leaf {
            metrics.value_count = Some(file.record_count);
            tally.store(&ty, &mut metrics);
        }
        file.columns.push(metrics);
    }
    Ok(Footer {
        fields,
        file,
        quirks: Vec::new(),
        copy_reason: None,
        checksum: stored.checksum().await?,
    })
}

fn field(stored: &ArrowField, version: FormatVersion) -> Result<Field> {
    let child = |child: &ArrowField| field(child, version);
    let ty = match stored.data_type() {
        _ if is_uuid(stored) => Ok(T::Uuid.into()),
        A::Struct(fields) => {
            fields.iter().map(|it| child(it)).collect::<Result<_>>().map(Type::Struct)
        }
        A::List(element) => child(element).map(|it| Type::list(it.id, it.ty, false)),
        A::Map(entry, _) => child(entry).and_then(|entry| match entry.ty.children() {
            [key, value] => {
                Ok(Type::map((key.id, key.ty.clone()), (value.id, value.ty.clone()), false))
            }
            _ => Err(Error::invalid("a map needs a key and a value")),
        }),
        other => iceberg_type(other, version).map(Type::from),
    };
    let ty = ty.map_err(|error| error.in_column(stored.name()))?;
    Ok(Field::new(field_id(stored).unwrap_or(0), stored.name(), ty, false))
}

/// Adds to `leaves` an empty tally of metrics for each primitive column in `field`. A column inside
/// a list or map gets `None`.
fn add_leaves(field: &Field, is_repeated: bool, leaves: &mut Vec<Option<(T, Tally)>>) {
    let is_repeated = is_repeated || matches!(field.ty, Type::List(_) | Type::Map(_));
    leaves.extend(
        field.ty.as_primitive().map(|ty| (!is_repeated).then(|| (ty.clone(), Tally::default()))),
    );
    field.ty.children().iter().for_each(|child| add_leaves(child, is_repeated, leaves));
}

fn count<'a>(
    column: &ArrayRef,
    leaves: &mut impl Iterator<Item = &'a mut (T, Tally)>,
) -> Result<()> {
    if let Some(parent) = column.as_struct_opt() {
        return parent
            .columns()
            .iter()
            .try_for_each(|child| count(&masked(child, parent.nulls())?, leaves));
    }
    if !column.data_type().is_nested()
        && let Some((ty, tally)) = leaves.next()
    {
        tally.add(&convert(column, ty, true)?);
    }
    Ok(())
}
