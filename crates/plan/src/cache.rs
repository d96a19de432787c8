//! A cache of the per-file statistics in manifests, kept from one scan to the next. A cached
//! "column" holds one partition field's values, or one table column's metrics, for every live file
//! of a manifest.
//!
//! A manifest never changes, so its cached columns stay valid across commits. The cache only tells
//! whether a filter on those columns rules out every file of the manifest. If any file may match,
//! the manifest itself is read again.

use std::cmp::Reverse;
use std::sync::Arc;

use growler_format::{PrimitiveType, ValueRef};
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use crate::condition::BoundColumn;
use crate::evaluate::{Statistics, Summary, Verdict};
use crate::predicate::Predicate;

/// A cache of manifests' per-file statistics, with a size limit in bytes. The
/// [`Planner`](crate::Planner)s of one table can share it.
pub struct ManifestCache {
    columns: Cache<Key, Arc<Column>, ByBytes>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    manifest: String,
    source: Source,
    field_id: i32,
    ty: PrimitiveType,
    /// Part of the key because the cached statistics of a required column say that it has no nulls.
    /// They must not be reused under another schema in which the column is optional.
    nullable: bool,
}

/// Whether the `field_id` of a cache key refers to a partition field or to a table column. The two
/// kinds of id can collide.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    PartitionValues,
    ColumnMetrics,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<Key, Arc<Column>> for ByBytes {
    fn weight(&self, key: &Key, column: &Arc<Column>) -> u64 {
        let cells = size_of_val(column.cells.as_slice());
        (256 + key.manifest.len() + cells + column.bytes.len()) as u64
    }
}

impl ManifestCache {
    /// Makes a cache that holds at most `bytes`.
    pub fn new(bytes: u64) -> Self {
        let expected_columns = (bytes >> 16).clamp(1, 1024) as usize;
        Self { columns: Cache::with_weighter(expected_columns, bytes, ByBytes) }
    }

    /// Whether the cache holds nothing.
    pub fn is_empty(&self) -> bool {
        self.columns.is_empty()
    }

    /// Returns the `wanted` columns of a manifest, if all of them are cached.
    pub(crate) fn get<'a>(
        &self,
        manifest: &str,
        source: Source,
        wanted: &'a [BoundColumn],
    ) -> Option<CachedColumns<'a>> {
        let columns =
            wanted.iter().map(|column| self.columns.get(&Key::new(manifest, source, column)));
        Some(CachedColumns { bound: wanted, columns: columns.collect::<Option<_>>()? })
    }

    pub(crate) fn insert(&self, manifest: &str, recorder: Recorder<'_>) {
        for (bound, column) in recorder.bound.iter().zip(recorder.columns) {
            let key = Key::new(manifest, recorder.source, bound);
            self.columns.insert(key, Arc::new(column.finish()));
        }
    }
}

impl std::fmt::Debug for ManifestCache {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ManifestCache").field("bytes", &self.columns.weight()).finish()
    }
}

impl Key {
    fn new(manifest: &str, source: Source, column: &BoundColumn) -> Self {
        let BoundColumn { id: field_id, nullable, .. } = *column;
        Self { manifest: manifest.to_owned(), source, field_id, ty: column.ty.clone(), nullable }
    }
}

/// Collects some columns for the cache, file by file, while a manifest is read.
pub(crate) struct Recorder<'a> {
    source: Source,
    bound: &'a [BoundColumn],
    columns: Vec<Column>,
}

impl<'a> Recorder<'a> {
    pub(crate) fn new(source: Source, bound: &'a [BoundColumn], files: usize) -> Self {
        let empty = |_| Column { cells: Vec::with_capacity(files), ..Column::default() };
        Self { source, bound, columns: bound.iter().map(empty).collect() }
    }

    #[inline]
    pub(crate) fn push(&mut self, file: &impl Statistics) {
        for (column, bound) in self.columns.iter_mut().zip(self.bound) {
            column.push(file.summary(bound));
        }
    }
}

/// The summary of each live file of a manifest, for one column or partition field.
#[derive(Default)]
struct Column {
    cells: Vec<Cell>,
    /// The decimal and byte-string bounds, which do not fit in the 64 bits that a `Cell` has for
    /// each.
    bytes: Vec<u8>,
    /// The summary of all files together.
    whole: Cell,
}

/// One file's [`Summary`] (its bounds, and whether it may have nulls or NaNs), packed into 24
/// bytes.
#[derive(Clone, Copy, Default)]
struct Cell {
    may_have_null: bool,
    may_have_nan: bool,
    may_have_value: bool,
    lower_kind: Kind,
    upper_kind: Kind,
    lower: u64,
    upper: u64,
}

/// What the 64 bits of a bound in a [`Cell`] hold.
#[derive(Clone, Copy, Default)]
enum Kind {
    #[default]
    Unknown,
    Boolean,
    Integer,
    Float,
    /// For this kind and for `Bytes`, the bits are an offset and a length in [`Column::bytes`].
    Decimal,
    Bytes,
}

impl Column {
    #[inline]
    fn push(&mut self, summary: Summary<'_>) {
        let Summary { may_have_null, may_have_nan, may_have_value, .. } = summary;
        let (lower_kind, lower) = self.encode(summary.lower);
        let (upper_kind, upper) = self.encode(summary.upper);
        self.cells.push(Cell {
            may_have_null,
            may_have_nan,
            may_have_value,
            lower_kind,
            upper_kind,
            lower,
            upper,
        });
    }

    #[inline]
    fn encode(&mut self, bound: Option<ValueRef<'_>>) -> (Kind, u64) {
        let mut set_aside = |kind: Kind, bytes: &[u8]| {
            let Ok(offset) = u32::try_from(self.bytes.len()) else { return (Kind::Unknown, 0) };
            let Ok(length) = u32::try_from(bytes.len()) else { return (Kind::Unknown, 0) };
            self.bytes.extend_from_slice(bytes);
            (kind, u64::from(offset) << 32 | u64::from(length))
        };
        match bound {
            None => (Kind::Unknown, 0),
            Some(ValueRef::Boolean(value)) => (Kind::Boolean, value.into()),
            Some(ValueRef::Integer(value)) => (Kind::Integer, value as u64),
            Some(ValueRef::Float(value)) => (Kind::Float, value.to_bits()),
            Some(ValueRef::Decimal(value)) => set_aside(Kind::Decimal, &value.to_le_bytes()),
            Some(ValueRef::Bytes(value)) => set_aside(Kind::Bytes, value),
        }
    }

    #[inline]
    fn decode(&self, kind: Kind, bits: u64) -> Option<ValueRef<'_>> {
        let set_aside = || self.bytes.get((bits >> 32) as usize..)?.get(..bits as u32 as usize);
        match kind {
            Kind::Unknown => None,
            Kind::Boolean => Some(ValueRef::Boolean(bits != 0)),
            Kind::Integer => Some(ValueRef::Integer(bits as i64)),
            Kind::Float => Some(ValueRef::Float(f64::from_bits(bits))),
            Kind::Decimal => {
                Some(ValueRef::Decimal(i128::from_le_bytes(set_aside()?.try_into().ok()?)))
            }
            Kind::Bytes => set_aside().map(ValueRef::Bytes),
        }
    }

    fn finish(mut self) -> Self {
        let with_values = || self.cells.iter().filter(|cell| cell.may_have_value);
        // An unknown bound decodes to `None`, which sorts first. So both searches pick a file with
        // an unknown bound if there is one, which makes the overall bound unknown too.
        let lowest = with_values().min_by_key(|cell| self.decode(cell.lower_kind, cell.lower));
        let highest =
            with_values().min_by_key(|cell| self.decode(cell.upper_kind, cell.upper).map(Reverse));
        let [lowest, highest] = [lowest, highest].map(|cell| cell.copied().unwrap_or_default());
        self.whole = Cell {
            may_have_null: self.cells.iter().any(|cell| cell.may_have_null),
            may_have_nan: self.cells.iter().any(|cell| cell.may_have_nan),
            may_have_value: with_values().next().is_some(),
            lower_kind: lowest.lower_kind,
            upper_kind: highest.upper_kind,
            lower: lowest.lower,
            upper: highest.upper,
        };
        self.cells.shrink_to_fit();
        self.bytes.shrink_to_fit();
        self
    }
}

/// Some columns of one manifest, from the cache.
pub(crate) struct CachedColumns<'a> {
    bound: &'a [BoundColumn],
    columns: Vec<Arc<Column>>,
}

impl CachedColumns<'_> {
    pub(crate) fn files(&self) -> Option<usize> {
        self.columns.first().map(|column| column.cells.len())
    }

    /// Evaluates `predicate` on one file or, given `None`, on all files together.
    #[inline]
    pub(crate) fn evaluate(&self, predicate: &Predicate, file: Option<usize>) -> Verdict {
        predicate.evaluate(&CachedFile { cached: self, file })
    }
}

struct CachedFile<'a> {
    cached: &'a CachedColumns<'a>,
    file: Option<usize>,
}

impl Statistics for CachedFile<'_> {
    #[inline]
    fn summary(&self, wanted: &BoundColumn) -> Summary<'_> {
        let position = self.cached.bound.iter().position(|bound| bound.id == wanted.id);
        let column = position.map(|position| &self.cached.columns[position]);
        let cell = column.and_then(|column| {
            self.file.map_or(Some(&column.whole), |file| column.cells.get(file))
        });
        let Some((column, cell)) = column.zip(cell) else { return Summary::UNKNOWN };
        Summary {
            may_have_null: cell.may_have_null,
            may_have_nan: cell.may_have_nan,
            may_have_value: cell.may_have_value,
            lower: column.decode(cell.lower_kind, cell.lower),
            upper: column.decode(cell.upper_kind, cell.upper),
        }
    }
}
