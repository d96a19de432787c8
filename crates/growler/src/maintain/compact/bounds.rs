//! What compaction learns from a data file's column bounds: which partition of the current spec its
//! rows belong in, and which other files it may overlap.

use growler_format::manifest::DataFile;
use growler_format::{
    Partition, PartitionField, Schema, TableMetadata, Transform, Value, ValueRef,
};
use growler_plan::FileTask;

/// Returns the partition of the current spec that all of the file's rows belong in, if metadata
/// shows that there is just one. The result only guides the choice of files to compact: the writer
/// still computes each row's partition.
pub(super) fn destination(metadata: &TableMetadata, task: &FileTask) -> Option<Partition> {
    let file = task.file();
    let schema = metadata.schema();
    if file.spec_id == metadata.spec().spec_id {
        return Some(file.partition.clone());
    }
    let value = |field: &PartitionField| {
        if field.transform == Transform::Void {
            return Some(None);
        }
        let id = field.source_id?;
        let ty = schema.column_by_id(id)?.scalar_type().ok()?;
        let apply = |value: ValueRef<'_>| field.transform.apply(ty, value).ok();
        for (old, value) in task.spec().fields.iter().zip(&file.partition) {
            match &old.transform {
                _ if old.source_id != field.source_id => {}
                same if *same == field.transform => return Some(value.clone()),
                Transform::Identity => {
                    return value.as_ref().map_or(Some(None), |it| apply(it.as_ref()));
                }
                _ => {}
            }
        }
        match file.metrics(id).null_count? {
            0 => {
                let [low, high] = range(schema, file, id)?;
                let first = apply(low)?;
                let keeps_order = field.transform.preserves_order();
                (low == high || (keeps_order && apply(high)? == first)).then_some(first)
            }
            nulls => (nulls == file.record_count).then_some(None::<Value>),
        }
    };
    metadata.spec().fields.iter().map(value).collect()
}

/// One file's lower and upper bound for each cluster key (a column that the table clusters its rows
/// by). A key's range is `None` if the file has no bounds for it.
pub(super) struct Region<'a> {
    ranges: Vec<Option<[ValueRef<'a>; 2]>>,
}

impl<'a> Region<'a> {
    pub(super) fn new(schema: &Schema, keys: &[i32], file: &'a DataFile) -> Self {
        Self { ranges: keys.iter().map(|id| range(schema, file, *id)).collect() }
    }

    pub(super) fn may_overlap(&self, other: &Self) -> bool {
        self.ranges.iter().zip(&other.ranges).all(|ranges| match ranges {
            (Some([low, high]), Some([other_low, other_high])) => {
                low <= other_high && other_low <= high
            }
            _ => true,
        })
    }
}

fn range<'a>(schema: &Schema, file: &'a DataFile, id: i32) -> Option<[ValueRef<'a>; 2]> {
    let ty = schema.column_by_id(id)?.scalar_type().ok()?;
    let metrics = file.metrics(id);
    let value = |bound| ValueRef::from_bytes(ty, bound);
    Some([value(metrics.lower_bound?)?, value(metrics.upper_bound?)?])
}
