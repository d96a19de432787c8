//! Random schemas and rows, and random ways to lay them out.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, StructArray};
use arrow::datatypes::Field;
use fastrand::Rng;
use growler::{CreateTable, FormatVersion, PartitionTerm, PrimitiveType as T, Transform, Value};

use super::values::{all_types, array, pick, transforms, value};
use crate::support::Warehouse;

/// A primitive column, as a filter sees it: null also where a struct around it is.
#[derive(Clone)]
pub(super) struct Leaf {
    pub(super) name: String,
    pub(super) ty: T,
    pub(super) values: Vec<Option<Value>>,
}

pub(super) struct Model {
    version: FormatVersion,
    schema: String,
    pub(super) batch: RecordBatch,
    /// The first is `id`, the row's number.
    pub(super) leaves: Vec<Leaf>,
    /// The positions in `leaves` of the columns that the table is partitioned or sorted by.
    pub(super) keys: Vec<usize>,
    /// Whether a value may be so extreme that its partition cannot be stored.
    pub(super) may_overflow: bool,
}

impl Model {
    pub(super) fn new(rng: &mut Rng) -> Self {
        use FormatVersion::{V1, V2, V3};
        let (version, rows) = (pick(rng, &[V1, V2, V2, V3, V3]), pick(rng, &[6, 40, 150, 450]));
        let mut types = all_types();
        types.truncate(types.len() - if version == V3 { 0 } else { 2 });
        let values = Vec::from_iter((0..rows).map(|id| Some(Value::Integer(id))));
        let id = array(&T::Long, &values);
        let mut leaves = vec![Leaf { name: "id".to_owned(), ty: T::Long, values }];
        let (schema, columns) = fields(rng, &types, "", &vec![true; id.len()], &mut leaves);
        let columns = [("id".to_owned(), id)].into_iter().chain(columns);
        Self {
            version,
            schema: format!("id long not null, {schema}"),
            batch: RecordBatch::try_from_iter(columns).unwrap(),
            leaves,
            keys: Vec::new(),
            may_overflow: false,
        }
    }

    pub(super) fn create(&mut self, rng: &mut Rng, warehouse: &Warehouse) -> CreateTable {
        let mut unused = Vec::from_iter(1..self.leaves.len());
        rng.shuffle(&mut unused);
        let (mut terms, mut order) = (Vec::new(), Vec::new());
        for index in unused.into_iter().take(pick(rng, &[0, 1, 1, 1, 2])) {
            let allowed = transforms(rng, &self.leaves[index].ty);
            let transform = pick(rng, &allowed);
            self.may_overflow |= matches!(transform, Transform::Truncate(_) | Transform::Hour);
            terms.push(PartitionTerm::new(transform, &self.leaves[index].name));
            self.keys.push(index);
        }
        for _ in 0..rng.u8(..3) {
            let index = rng.usize(1..self.leaves.len());
            let (direction, nulls) = (pick(rng, &["asc", "desc"]), pick(rng, &["first", "last"]));
            order.push(format!("{} {direction} nulls {nulls}", self.leaves[index].name));
            self.keys.push(index);
        }
        let modes = ["none", "counts", "full", "truncate(1)", "truncate(2)", "truncate(16)"];
        let mut creating = (warehouse.create(self.schema.as_str()).format_version(self.version))
            .partition_by(terms)
            .sort_by(order.join(", "))
            .property("write.metadata.metrics.default", pick(rng, &modes))
            .property("write.target-file-size-bytes", pick(rng, &[1000, 1 << 20, 1 << 20]))
            .property("write.parquet.row-group-size-bytes", pick(rng, &[1, 1, 1 << 20]))
            .property("write.parquet.page-row-limit", pick(rng, &[1, 4, 16, 1000]))
            .property("write.parquet.page-version", pick(rng, &["v1", "v2"]))
            .property("write.parquet.dict-size-bytes", pick(rng, &[1, 1 << 20]))
            .property("write.parquet.compression-codec", pick(rng, &["zstd", "snappy", "none"]))
            .property("write.parquet.bloom-filter-max-bytes", 256)
            .property("commit.manifest.target-size-bytes", pick(rng, &[1000, 8 << 20]))
            .property("commit.manifest.min-count-to-merge", pick(rng, &[2, 100]));
        for leaf in &self.leaves {
            let key = format!("write.parquet.bloom-filter-enabled.column.{}", leaf.name);
            creating = creating.property(key, rng.bool());
        }
        creating
    }
}

/// The schema text and the columns of a struct that is there in the rows marked `present`.
fn fields(
    rng: &mut Rng,
    types: &[T],
    prefix: &str,
    present: &[bool],
    leaves: &mut Vec<Leaf>,
) -> (String, Vec<(String, ArrayRef)>) {
    let (mut texts, mut columns) = (Vec::new(), Vec::new());
    for number in 0..rng.u8(1..4) + u8::from(prefix.is_empty()) {
        let (name, required) = (format!("c{number}"), rng.u8(..4) == 0);
        let choices: &[bool] = if required { &[true] } else { &[true, true, true, false] };
        let valid = in_runs(rng, choices, present.len());
        let seen = Vec::from_iter(valid.iter().zip(present).map(|(a, b)| a & b));
        let (ty, column): (String, ArrayRef) = if prefix.len() < 6 && rng.u8(..5) == 0 {
            let (text, children) = fields(rng, types, &format!("{prefix}{name}."), &seen, leaves);
            let (names, children): (Vec<_>, Vec<_>) = children.into_iter().unzip();
            let field = |(name, it): (_, &ArrayRef)| Field::new(name, it.data_type().clone(), true);
            let fields = names.into_iter().zip(&children).map(field).collect();
            let column = StructArray::new(fields, children, Some(valid.into()));
            (format!("struct<{text}>"), Arc::new(column))
        } else {
            let (ty, extreme) = (pick(rng, types), rng.bool());
            let pool = Vec::from_iter((0..rng.u8(1..7)).map(|_| value(rng, &ty, extreme)));
            let values = in_runs(rng, &pool, present.len());
            let only = |kept: &[bool]| {
                Vec::from_iter(values.iter().zip(kept).map(|(it, kept)| kept.then(|| it.clone())))
            };
            // The array keeps values under null structs, which must not come to light.
            let described = (ty.to_string(), array(&ty, &only(&valid)));
            leaves.push(Leaf { name: format!("{prefix}{name}"), ty, values: only(&seen) });
            described
        };
        texts.push(format!("{name} {ty}{}", if required { " not null" } else { "" }));
        columns.push((name, column));
    }
    (texts.join(", "), columns)
}

/// Runs of one value give files and pages narrow bounds, and so something to prune.
fn in_runs<V: Clone>(rng: &mut Rng, choices: &[V], rows: usize) -> Vec<V> {
    let (mut values, longest) = (Vec::new(), pick(rng, &[1, 8, rows / 2]));
    while values.len() < rows {
        values.resize(values.len() + rng.usize(1..=longest), pick(rng, choices));
    }
    values.truncate(rows);
    values
}
