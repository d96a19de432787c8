//! Decoded manifest columns, kept from one plan to the next.
//!
//! A manifest never changes, so what is kept stays true across commits. It answers one question,
//! for any filter on those columns: does this manifest hold no file to read? Only the manifests
//! that do are read again.

use std::sync::Arc;

use growler_format::{PrimitiveType, ValueRef};
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use crate::{BoundColumn, Predicate, Statistics, Summary, Verdict};

/// A cache, bounded in bytes, that the [`Planner`](crate::Planner)s of one table can share.
pub struct ManifestCache {
    columns: Cache<Key, Arc<Column>, ByBytes>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    manifest: String,
    is_partition: bool,
    field_id: i32,
    ty: PrimitiveType,
    /// A required column's summaries rule out nulls, which an older schema may allow.
    nullable: bool,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<Key, Arc<Column>> for ByBytes {
    fn weight(&self, key: &Key, column: &Arc<Column>) -> u64 {
        (256 + key.manifest.len() + size_of_val(column.cells.as_slice()) + column.bytes.len())
            as u64
    }
}

impl ManifestCache {
    /// A cache of at most `bytes`.
    pub fn new(bytes: u64) -> Self {
        Self {
            columns: Cache::with_weighter((bytes >> 16).clamp(1, 1024) as usize, bytes, ByBytes),
        }
    }

    /// Whether it holds nothing.
    pub fn is_empty(&self) -> bool {
        self.columns.is_empty()
    }

    /// `wanted`, if all of them are kept for this manifest.
    pub(crate) fn get(
        &self,
        manifest: &str,
        is_partition: bool,
        wanted: &[BoundColumn],
    ) -> Option<Vec<Arc<Column>>> {
        wanted
            .iter()
            .map(|column| self.columns.get(&Key::new(manifest, is_partition, column)))
            .collect()
    }

    pub(crate) fn insert(
        &self,
        manifest: &str,
        is_partition: bool,
        names: &[BoundColumn],
        columns: Vec<Column>,
    ) {
        for (name, column) in names.iter().zip(columns) {
            self.columns.insert(Key::new(manifest, is_partition, name), Arc::new(column.finish()));
        }
    }
}

impl std::fmt::Debug for ManifestCache {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ManifestCache").field("bytes", &self.columns.weight()).finish()
    }
}

impl Key {
    fn new(manifest: &str, is_partition: bool, column: &BoundColumn) -> Self {
        Self {
            manifest: manifest.to_owned(),
            is_partition,
            field_id: column.id,
            ty: column.ty.clone(),
            nullable: column.nullable,
        }
    }
}

/// What each live file of a manifest may hold in one column or partition field.
#[derive(Default)]
pub(crate) struct Column {
    cells: Vec<Cell>,
    /// The bounds that do not fit a cell.
    bytes: Vec<u8>,
    /// What any of the files may hold.
    whole: Cell,
}

/// A [`Summary`] in 24 bytes.
#[derive(Clone, Copy, Default)]
struct Cell {
    may_have: [bool; 3],
    kinds: [Kind; 2],
    bounds: [u64; 2],
}

#[derive(Clone, Copy, Default)]
enum Kind {
    #[default]
    Unknown,
    Boolean,
    Integer,
    Float,
    /// These two hold an offset and a length.
    Decimal,
    Bytes,
}

impl Column {
    pub(crate) fn with_capacity(files: usize) -> Self {
        Self { cells: Vec::with_capacity(files), ..Self::default() }
    }

    #[inline]
    pub(crate) fn push(&mut self, summary: Summary<'_>) {
        let (lower, upper) = (self.encode(summary.lower), self.encode(summary.upper));
        let may_have = [summary.may_have_null, summary.may_have_nan, summary.may_have_value];
        self.cells.push(Cell { may_have, kinds: [lower.0, upper.0], bounds: [lower.1, upper.1] });
    }

    #[inline]
    fn encode(&mut self, bound: Option<ValueRef<'_>>) -> (Kind, u64) {
        let mut set_aside = |kind: Kind, bytes: &[u8]| match (
            u32::try_from(self.bytes.len()),
            u32::try_from(bytes.len()),
        ) {
            (Ok(offset), Ok(length)) => {
                self.bytes.extend_from_slice(bytes);
                (kind, u64::from(offset) << 32 | u64::from(length))
            }
            _ => (Kind::Unknown, 0),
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
    fn decode(&self, cell: &Cell, side: usize) -> Option<ValueRef<'_>> {
        let bits = cell.bounds[side];
        let set_aside = || self.bytes.get((bits >> 32) as usize..)?.get(..bits as u32 as usize);
        match cell.kinds[side] {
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
        let with_values = || self.cells.iter().filter(|cell| cell.may_have[2]);
        // An unknown bound is the widest on either side.
        let lowest = with_values().min_by_key(|cell| self.decode(cell, 0));
        let highest = with_values().min_by_key(|cell| self.decode(cell, 1).map(std::cmp::Reverse));
        let [lowest, highest] = [lowest, highest].map(|cell| cell.copied().unwrap_or_default());
        self.whole = Cell {
            may_have: [0, 1, 2].map(|what| self.cells.iter().any(|cell| cell.may_have[what])),
            kinds: [lowest.kinds[0], highest.kinds[1]],
            bounds: [lowest.bounds[0], highest.bounds[1]],
        };
        self.cells.shrink_to_fit();
        self.bytes.shrink_to_fit();
        self
    }
}

/// The kept columns of one manifest that a predicate tests.
pub(crate) struct Kept<'a> {
    pub(crate) predicate: &'a Predicate,
    pub(crate) names: &'a [BoundColumn],
    pub(crate) columns: Vec<Arc<Column>>,
}

impl Kept<'_> {
    pub(crate) fn files(&self) -> Option<usize> {
        self.columns.first().map(|column| column.cells.len())
    }

    /// The verdict on one file, or, with `None`, on all of them together.
    #[inline]
    pub(crate) fn evaluate(&self, file: Option<usize>) -> Verdict {
        self.predicate.evaluate(&KeptFile { kept: self, file })
    }
}

struct KeptFile<'a> {
    kept: &'a Kept<'a>,
    file: Option<usize>,
}

impl Statistics for KeptFile<'_> {
    #[inline]
    fn summary(&self, wanted: &BoundColumn) -> Summary<'_> {
        let column = self
            .kept
            .names
            .iter()
            .position(|name| name.id == wanted.id)
            .map(|at| &self.kept.columns[at]);
        let cell = column.and_then(|column| {
            self.file.map_or(Some(&column.whole), |file| column.cells.get(file))
        });
        let Some((column, cell)) = column.zip(cell) else { return Summary::UNKNOWN };
        let [may_have_null, may_have_nan, may_have_value] = cell.may_have;
        Summary {
            may_have_null,
            may_have_nan,
            may_have_value,
            lower: column.decode(cell, 0),
            upper: column.decode(cell, 1),
        }
    }
}
