//! Listing the data files of a scan plan, as JSON or as a grid.

use std::collections::HashMap;

use growler::{DataFile, FileTask, PartitionField, Plan, PrimitiveType, TableMetadata, Value};
use serde_json::{Value as Json, json};

use crate::output::Grid;
use crate::units::size;

/// Formats files' partition values, using the field names and types of each partition spec.
pub(super) struct Partitions<'a> {
    fields_by_spec: HashMap<i32, Vec<(&'a PartitionField, PrimitiveType)>>,
}

impl<'a> Partitions<'a> {
    pub(super) fn new(metadata: &'a TableMetadata) -> Self {
        let specs = metadata.specs().iter().map(|spec| {
            (spec.spec_id, spec.fields.iter().zip(metadata.partition_types(spec)).collect())
        });
        Self { fields_by_spec: specs.collect() }
    }

    pub(super) fn fields(&self, spec_id: i32) -> &[(&'a PartitionField, PrimitiveType)] {
        self.fields_by_spec.get(&spec_id).map_or(&[], Vec::as_slice)
    }

    fn json(&self, file: &DataFile) -> Json {
        let values = self.fields(file.spec_id).iter().zip(&file.partition);
        let json = |ty, value: &Option<Value>| value.as_ref().map(|it| it.as_ref().to_json(ty));
        values.map(|((field, ty), value)| (&field.name, json(ty, value))).collect()
    }

    fn text(&self, file: &DataFile) -> String {
        let values = self.fields(file.spec_id).iter().zip(&file.partition);
        let values = values.map(|((field, ty), value)| {
            format!("{}={}", field.name, field.display(ty, value.as_ref().map(Value::as_ref)))
        });
        values.collect::<Vec<_>>().join(", ")
    }
}

/// Returns one task for each data file. If a file is split into several tasks, returns the first.
fn whole_files(plan: &Plan) -> impl Iterator<Item = &FileTask> {
    plan.tasks().iter().filter(|task| task.range().start == 0)
}

pub(super) fn json(plan: &Plan, metadata: &TableMetadata) -> Json {
    let partitions = Partitions::new(metadata);
    let files = whole_files(plan).map(|task| {
        let file = task.file();
        json!({
            "path": file.path,
            "spec-id": file.spec_id,
            "partition": partitions.json(file),
            "record-count": file.record_count,
            "file-size-in-bytes": file.file_size,
            "deletes": task.deletes().iter().map(|delete| delete.file().path.as_str()).collect::<Json>(),
        })
    });
    files.collect()
}

pub(super) fn grid(plan: &Plan, metadata: &TableMetadata) -> Grid {
    let partitions = Partitions::new(metadata);
    let root = format!("{}/", metadata.location());
    let rows = whole_files(plan).map(|task| {
        let file = task.file();
        let path = file.path.strip_prefix(&root).unwrap_or(&file.path).to_owned();
        let rows = file.record_count.to_string();
        let deletes = task.deletes().len().to_string();
        [partitions.text(file), rows, size(file.content_bytes()), deletes, path]
    });
    Grid::new(["partition", "rows", "size", "deletes", "path"], rows)
}
