//! Converting manifest entries to Arrow arrays for the plan index. The plan index is a columnar
//! copy of manifest entries that speeds up scan planning. Each of its rows is one live entry.

use std::collections::BTreeMap;

use arrow::array::{
    ArrayBuilder, ArrayRef, BinaryBuilder, BooleanBuilder, Decimal128Builder, Float64Builder,
    Int64Builder,
};
use arrow::datatypes::DataType;
use growler_format::manifest::{
    ColumnView, DataFile, EntryView, ManifestFile, ManifestReader, Status,
};
use growler_format::{ErrorKind, Limits, PrimitiveType, Result, TableMetadata, ValueRef};
use growler_plan::Summary;

use super::columns::{Column, FORMATS, Metric, flags, flags_of, is_of_type, stored_bound};
use super::part::{HeldManifest, type_of};

/// The live entries of a few manifests, by column.
pub(super) struct Rows {
    pub(super) count: usize,
    pub(super) columns: BTreeMap<Column, ArrayRef>,
    /// The manifests, each with its range of rows in `columns`.
    pub(super) manifests: Vec<HeldManifest>,
    pub(super) types: BTreeMap<i32, PrimitiveType>,
}

impl Rows {
    /// Decodes `manifests`, each of which is paired with the bytes of its file.
    pub(super) fn of(
        metadata: &TableMetadata,
        limits: &Limits,
        manifests: &[(ManifestFile, bytes::Bytes)],
    ) -> Result<Self> {
        let mut builder = RowsBuilder::default();
        let mut types = BTreeMap::new();
        let mut held = Vec::new();
        for (manifest, bytes) in manifests {
            let spec = metadata.spec_by_id(manifest.spec_id)?;
            let sources = spec.fields.iter().filter_map(|field| field.source_id);
            types.extend(sources.map(|id| (id, type_of(metadata, id))));
            let partition_types = metadata.partition_types(spec);
            let start = builder.count;
            let mut rows_before = 0;
            let mut fits = true;
            let reader = ManifestReader::new(metadata, limits).as_written();
            let decoded = reader.for_each(manifest, bytes, |entry| {
                if fits && entry.status != Status::Deleted {
                    let file = entry.to_file()?;
                    let columns = entry.columns()?;
                    fits = builder.set_file(entry, &file, rows_before).is_some()
                        && builder.set_partition(entry, file.spec_id, &partition_types).is_some()
                        && builder.set_metrics(metadata, entry, &columns).is_some();
                    builder.count += 1;
                    if file.first_row_id.is_none() {
                        rows_before = rows_before.saturating_add(file.record_count.max(0));
                    }
                }
                Ok(())
            });
            // A manifest that exceeds a limit fails the whole batch, so that it can be indexed once
            // the limit is raised. Any other bad manifest is listed with `rows: None` (not
            // indexed), so that the rest are still indexed. A scan will read that manifest and
            // report its fault.
            match decoded {
                Err(error) if error.kind() == ErrorKind::LimitExceeded => return Err(error),
                decoded => fits &= decoded.is_ok(),
            }
            let ManifestFile { path, length, spec_id, .. } = manifest.clone();
            held.push(HeldManifest {
                path,
                length,
                spec_id,
                rows: fits.then_some(start..builder.count),
            });
        }
        types.extend(builder.fields.iter().map(|(id, field)| (*id, field.ty.clone())));
        Ok(Self { count: builder.count, columns: builder.finish(), manifests: held, types })
    }
}

/// The index columns built so far. Each `set_` method fills in row number `count`, and returns
/// `None` if the entry cannot be stored exactly as the manifest has it.
#[derive(Default)]
struct RowsBuilder {
    count: usize,
    /// In the order of [`Column::OF_FILE`].
    of_file: [Cells; Column::OF_FILE.len()],
    partitions: BTreeMap<Column, Cells>,
    fields: BTreeMap<i32, FieldCells>,
}

struct FieldCells {
    ty: PrimitiveType,
    /// In the order of [`Metric::ALL`].
    cells: [Cells; Metric::ALL.len()],
}

impl RowsBuilder {
    fn set_file(&mut self, entry: &EntryView<'_>, file: &DataFile, rows_before: i64) -> Option<()> {
        let has_fields_of_deletes = !file.equality_ids.is_empty()
            || file.referenced_data_file.is_some()
            || file.content_offset.or(file.content_size).is_some();
        let format = FORMATS.iter().position(|format| *format == file.format);
        let format = format.filter(|_| !has_fields_of_deletes)?;
        let offsets: Vec<u8> = file.split_offsets.iter().flat_map(|it| it.to_le_bytes()).collect();
        let integer = |value: i64| Some(ValueRef::Integer(value));
        for (column, cells) in Column::OF_FILE.iter().zip(&mut self.of_file) {
            let value = match column {
                Column::Path => Some(ValueRef::Bytes(entry.path)),
                Column::Format => integer(format as i64),
                Column::Status => integer(entry.status as i64),
                Column::SequenceNumber => entry.sequence_number.and_then(integer),
                Column::FirstRowId => file.first_row_id.and_then(integer),
                Column::RowsBefore => integer(rows_before),
                Column::SortOrderId => file.sort_order_id.map(i64::from).and_then(integer),
                Column::SplitOffsets => Some(ValueRef::Bytes(&offsets)),
                Column::KeyMetadata => file.key_metadata.as_deref().map(ValueRef::Bytes),
                Column::RecordCount => integer(file.record_count),
                Column::FileSize => integer(file.file_size),
                Column::Partition { .. } | Column::Metric { .. } => None,
            };
            cells.set(self.count, value)?;
        }
        Some(())
    }

    fn set_partition(
        &mut self,
        entry: &EntryView<'_>,
        spec_id: i32,
        types: &[PrimitiveType],
    ) -> Option<()> {
        for (position, (value, ty)) in entry.partition.iter().zip(types).enumerate() {
            value.is_none_or(|value| is_of_type(value, ty)).then_some(())?;
            let cells = self.partitions.entry(Column::Partition { spec_id, position }).or_default();
            cells.set(self.count, *value)?;
        }
        Some(())
    }

    fn set_metrics(
        &mut self,
        metadata: &TableMetadata,
        entry: &EntryView<'_>,
        columns: &[ColumnView<'_>],
    ) -> Option<()> {
        let has_several_row_groups = entry.has_several_row_groups();
        for ColumnView { field_id, size, metrics, .. } in columns {
            let new = || FieldCells { ty: type_of(metadata, *field_id), cells: Default::default() };
            let FieldCells { ty, cells } = self.fields.entry(*field_id).or_insert_with(new);
            let mut bits = match ty {
                // A field of type `unknown` can later be promoted to any type, and its flags must
                // still be true then. So use flags that let no filter skip the file.
                PrimitiveType::Unknown => flags::NOTHING_KNOWN,
                _ => flags_of(&Summary::of_file(
                    ty,
                    metrics,
                    entry.record_count,
                    has_several_row_groups,
                )),
            };
            let mut bound = |bytes, narrow_bit| {
                let Some(bytes) = bytes else { return Some(None) };
                let (value, is_narrow) = stored_bound(ty, bytes)?;
                bits |= if is_narrow { narrow_bit } else { 0 };
                Some(Some(value))
            };
            let lower = bound(metrics.lower_bound, flags::NARROW_LOWER)?;
            let upper = bound(metrics.upper_bound, flags::NARROW_UPPER)?;
            let mut set = |metric: Metric, value| cells[metric as usize].set(self.count, value);
            set(Metric::Flags, Some(ValueRef::Integer(bits)))?;
            set(Metric::LowerBound, lower)?;
            set(Metric::UpperBound, upper)?;
            set(Metric::ValueCount, metrics.value_count.map(ValueRef::Integer))?;
            set(Metric::NullCount, metrics.null_count.map(ValueRef::Integer))?;
            set(Metric::NanCount, metrics.nan_count.map(ValueRef::Integer))?;
            set(Metric::Size, size.map(ValueRef::Integer))?;
        }
        Some(())
    }

    fn finish(self) -> BTreeMap<Column, ArrayRef> {
        let metrics = self.fields.into_iter().flat_map(|(field_id, field)| {
            Metric::ALL.map(|metric| metric.of(field_id)).into_iter().zip(field.cells)
        });
        let all =
            Column::OF_FILE.into_iter().zip(self.of_file).chain(self.partitions).chain(metrics);
        all.filter_map(|(column, cells)| Some((column, cells.finish(self.count)?))).collect()
    }
}

/// The values of one index column. The first value that is not null decides the column's type.
#[derive(Default)]
enum Cells {
    #[default]
    AllNull,
    Boolean(BooleanBuilder),
    Integer(Int64Builder),
    Float(Float64Builder),
    Decimal(Decimal128Builder),
    Bytes(BinaryBuilder),
}

impl Cells {
    /// Sets `row`, which must come after every row set so far. Rows that are never set are null.
    /// Returns `None` if `value` is not of the column's type.
    #[inline(always)]
    fn set(&mut self, row: usize, value: Option<ValueRef<'_>>) -> Option<()> {
        let Some(value) = value else { return Some(()) };
        if let Self::AllNull = self {
            *self = Self::for_value(value);
        }
        macro_rules! append {
            ($builder:ident, $value:ident) => {{
                if $builder.len() < row {
                    $builder.append_nulls(row - $builder.len());
                }
                $builder.append_value($value);
            }};
        }
        match (self, value) {
            (Self::Boolean(builder), ValueRef::Boolean(value)) => append!(builder, value),
            (Self::Integer(builder), ValueRef::Integer(value)) => append!(builder, value),
            (Self::Float(builder), ValueRef::Float(value)) => append!(builder, value),
            (Self::Decimal(builder), ValueRef::Decimal(value)) => append!(builder, value),
            (Self::Bytes(builder), ValueRef::Bytes(value)) => append!(builder, value),
            _ => return None,
        }
        Some(())
    }

    #[cold]
    fn for_value(value: ValueRef<'_>) -> Self {
        match value {
            ValueRef::Boolean(_) => Self::Boolean(BooleanBuilder::new()),
            ValueRef::Integer(_) => Self::Integer(Int64Builder::new()),
            ValueRef::Float(_) => Self::Float(Float64Builder::new()),
            ValueRef::Decimal(_) => {
                Self::Decimal(Decimal128Builder::new().with_data_type(DataType::Decimal128(38, 0)))
            }
            ValueRef::Bytes(_) => Self::Bytes(BinaryBuilder::new()),
        }
    }

    fn finish(self, rows: usize) -> Option<ArrayRef> {
        macro_rules! finish {
            ($builder:ident) => {{
                if $builder.len() < rows {
                    $builder.append_nulls(rows - $builder.len());
                }
                Some(ArrayBuilder::finish(&mut $builder))
            }};
        }
        match self {
            Self::AllNull => None,
            Self::Boolean(mut builder) => finish!(builder),
            Self::Integer(mut builder) => finish!(builder),
            Self::Float(mut builder) => finish!(builder),
            Self::Decimal(mut builder) => finish!(builder),
            Self::Bytes(mut builder) => finish!(builder),
        }
    }
}
