//! A manifest entry that borrows from its Avro block, and decodes metrics and lists on demand.

use super::{ColumnMetrics, Content, DataFile, FileFormat, ManifestEntry, Status};
use crate::avro::{Cursor, Decoded, Malformed};
use crate::value::ValueRef;
use crate::{Error, Result};

/// A borrowed view of the parts of [`ColumnMetrics`] that pruning needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MetricsView<'a> {
    /// See [`ColumnMetrics::value_count`].
    pub value_count: Option<i64>,
    /// See [`ColumnMetrics::null_count`].
    pub null_count: Option<i64>,
    /// See [`ColumnMetrics::nan_count`].
    pub nan_count: Option<i64>,
    /// See [`ColumnMetrics::lower_bound`].
    pub lower_bound: Option<&'a [u8]>,
    /// See [`ColumnMetrics::upper_bound`].
    pub upper_bound: Option<&'a [u8]>,
}

/// A borrowed view of all the metrics that a manifest entry has for one column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ColumnView<'a> {
    /// See [`ColumnMetrics::field_id`].
    pub field_id: i32,
    /// See [`ColumnMetrics::size`].
    pub size: Option<i64>,
    /// The counts and bounds.
    pub metrics: MetricsView<'a>,
}

/// One entry of a manifest, borrowed from the manifest's bytes. By default the reader fills in the
/// values that the entry inherits from its manifest.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct EntryView<'a> {
    /// See [`ManifestEntry::status`].
    pub status: Status,
    /// See [`ManifestEntry::snapshot_id`].
    pub snapshot_id: Option<i64>,
    /// See [`ManifestEntry::sequence_number`].
    pub sequence_number: Option<i64>,
    /// See [`ManifestEntry::file_sequence_number`].
    pub file_sequence_number: Option<i64>,
    /// See [`DataFile::content`].
    pub content: Content,
    /// See [`DataFile::path`].
    pub path: &'a [u8],
    /// See [`DataFile::partition`].
    pub partition: Vec<Option<ValueRef<'a>>>,
    /// See [`DataFile::record_count`].
    pub record_count: i64,
    /// See [`DataFile::file_size`].
    pub file_size: i64,
    pub(super) spec_id: i32,
    pub(super) format: &'a [u8],
    pub(super) sizes: Cursor<'a>,
    pub(super) value_counts: Cursor<'a>,
    pub(super) null_counts: Cursor<'a>,
    pub(super) nan_counts: Cursor<'a>,
    pub(super) lower_bounds: Cursor<'a>,
    pub(super) upper_bounds: Cursor<'a>,
    pub(super) split_offsets: Cursor<'a>,
    pub(super) equality_ids: Cursor<'a>,
    pub(super) key_metadata: Option<&'a [u8]>,
    pub(super) sort_order_id: Option<i32>,
    pub(super) first_row_id: Option<i64>,
    pub(super) referenced_data_file: Option<&'a [u8]>,
    pub(super) content_offset: Option<i64>,
    pub(super) content_size: Option<i64>,
}

impl<'a> EntryView<'a> {
    /// Sets `metrics[i]` to the metrics of the column `field_ids[i]`. The ids must be in ascending
    /// order.
    #[inline]
    pub fn read_metrics(&self, field_ids: &[i32], metrics: &mut [MetricsView<'a>]) {
        metrics.fill(MetricsView::default());
        let long = Cursor::long;
        find(self.value_counts, field_ids, metrics, long, |it, count| it.value_count = Some(count));
        find(self.null_counts, field_ids, metrics, long, |it, count| it.null_count = Some(count));
        find(self.nan_counts, field_ids, metrics, long, |it, count| it.nan_count = Some(count));
        let bytes = Cursor::bytes;
        find(self.lower_bounds, field_ids, metrics, bytes, |it, low| it.lower_bound = Some(low));
        find(self.upper_bounds, field_ids, metrics, bytes, |it, high| it.upper_bound = Some(high));
    }

    /// Whether the entry's split offsets show that the file has more than one row group.
    pub fn has_several_row_groups(&self) -> bool {
        { self.split_offsets }.long().is_ok_and(|count| count.unsigned_abs() > 1)
    }

    /// The file, without its columns' metrics.
    #[inline]
    pub fn to_file(&self) -> Result<DataFile> {
        let text =
            |bytes: &[u8]| std::str::from_utf8(bytes).map(str::to_owned).map_err(|_| Malformed);
        let format = FileFormat::ALL
            .into_iter()
            .find(|it| it.name().as_bytes().eq_ignore_ascii_case(self.format));
        Ok(DataFile {
            content: self.content,
            path: text(self.path)?,
            format: format.ok_or_else(|| {
                let name = self.format.escape_ascii();
                Error::unsupported(format!("the file format `{name}` is not supported"))
            })?,
            spec_id: self.spec_id,
            partition: self.partition.iter().map(|value| value.map(ValueRef::to_value)).collect(),
            record_count: self.record_count,
            file_size: self.file_size,
            columns: Vec::new(),
            key_metadata: self.key_metadata.map(Into::into),
            split_offsets: list(self.split_offsets, Cursor::long)?,
            equality_ids: list(self.equality_ids, Cursor::int)?.into(),
            sort_order_id: self.sort_order_id,
            first_row_id: self.first_row_id,
            referenced_data_file: self.referenced_data_file.map(text).transpose()?.map(Into::into),
            content_offset: self.content_offset,
            content_size: self.content_size,
        })
    }

    /// Borrows the metrics of every column, in ascending order of field id.
    pub fn columns(&self) -> Result<Vec<ColumnView<'a>>> {
        let mut columns = Vec::new();
        let all = &mut columns;
        let long = Cursor::long;
        gather(self.sizes, all, long, |it, size| it.size = Some(size))?;
        gather(self.value_counts, all, long, |it, count| it.metrics.value_count = Some(count))?;
        gather(self.null_counts, all, long, |it, count| it.metrics.null_count = Some(count))?;
        gather(self.nan_counts, all, long, |it, count| it.metrics.nan_count = Some(count))?;
        let bytes = Cursor::bytes;
        gather(self.lower_bounds, all, bytes, |it, low| it.metrics.lower_bound = Some(low))?;
        gather(self.upper_bounds, all, bytes, |it, high| it.metrics.upper_bound = Some(high))?;
        Ok(columns)
    }

    /// Copies the metrics of every column, in ascending order of field id.
    pub fn to_columns(&self) -> Result<Vec<ColumnMetrics>> {
        let copy = |&ColumnView { field_id, size, metrics }: &ColumnView<'_>| ColumnMetrics {
            field_id,
            size,
            value_count: metrics.value_count,
            null_count: metrics.null_count,
            nan_count: metrics.nan_count,
            lower_bound: metrics.lower_bound.map(<[u8]>::to_vec),
            upper_bound: metrics.upper_bound.map(<[u8]>::to_vec),
        };
        Ok(self.columns()?.iter().map(copy).collect())
    }

    /// Copies the entry. The file's column metrics are included only if `has_metrics` is set.
    pub fn to_entry(&self, has_metrics: bool) -> Result<ManifestEntry> {
        let columns = if has_metrics { self.to_columns()? } else { Vec::new() };
        Ok(ManifestEntry {
            status: self.status,
            snapshot_id: self.snapshot_id,
            sequence_number: self.sequence_number,
            file_sequence_number: self.file_sequence_number,
            file: DataFile { columns, ..self.to_file()? },
        })
    }
}

/// Looks up `field_ids` in `map`, an encoded Avro map from field id to one metric. Each value found
/// is stored in the matching element of `metrics`. Stops reading once all ids are found.
#[inline(always)]
fn find<'a, T>(
    mut map: Cursor<'a>,
    field_ids: &[i32],
    metrics: &mut [MetricsView<'a>],
    read: impl Fn(&mut Cursor<'a>) -> Decoded<T>,
    store: impl Fn(&mut MetricsView<'a>, T),
) {
    let mut missing = field_ids.len();
    // The closure returns an error to stop early once every column is found. An absent map gives an
    // error too. Neither is a failure, so ignore the result.
    let _ = map.items(|map| {
        let id = map.int()?;
        let value = read(map)?;
        let position = match field_ids {
            [only] => (id == *only).then_some(0),
            _ => field_ids.binary_search(&id).ok(),
        };
        if let Some(column) = position.and_then(|position| metrics.get_mut(position)) {
            store(column, value);
            missing -= 1;
        }
        if missing == 0 { Err(Malformed) } else { Ok(()) }
    });
}

/// Decodes `map`, an Avro map from field id to one metric, and stores each value in `columns`. A
/// field id that is not yet in `columns` is inserted in order.
fn gather<'a, T>(
    mut map: Cursor<'a>,
    columns: &mut Vec<ColumnView<'a>>,
    read: impl Fn(&mut Cursor<'a>) -> Decoded<T>,
    store: impl Fn(&mut ColumnView<'a>, T),
) -> Decoded<()> {
    if map.rest.is_empty() {
        return Ok(());
    }
    let mut next = 0;
    map.items(|map| {
        let field_id = map.int()?;
        // Most writers list the columns in the same order in each map. So try the column after the
        // previous match first, and search only if that is not the one.
        let found = match columns.get(next) {
            Some(column) if column.field_id == field_id => Ok(next),
            _ => columns.binary_search_by_key(&field_id, |column| column.field_id),
        };
        let position = found.unwrap_or_else(|position| {
            columns.insert(position, ColumnView { field_id, ..ColumnView::default() });
            position
        });
        next = position + 1;
        read(map).map(|value| store(&mut columns[position], value))
    })
}

#[inline]
fn list<'a, T>(
    mut array: Cursor<'a>,
    read: impl Fn(&mut Cursor<'a>) -> Decoded<T>,
) -> Decoded<Vec<T>> {
    let mut items = Vec::new();
    if !array.rest.is_empty() {
        array.blocks(|array, count| {
            items.reserve_exact(count);
            (0..count).try_for_each(|_| read(array).map(|item| items.push(item)))
        })?;
    }
    Ok(items)
}
