//! Tables that exist only as metadata, in memory.

use std::sync::Arc;

use growler_format::manifest::{
    ColumnMetrics, DataFile, ManifestEntry, ManifestFile, write_manifest,
};
use growler_format::{
    FormatVersion, Limits, PartitionSpec, PrimitiveType, Result, Schema, Snapshot, SortOrder,
    TableMetadata, Value,
};
use growler_plan::{
    BoundColumn, DeleteIndex, FileTask, Filter, Planner, Predicate, ScanMetrics, Statistics,
    Summary, Verdict,
};

pub(crate) fn bind(schema: &str, filter: impl Into<Filter>) -> Result<Predicate> {
    filter.into().bind(&schema.parse().unwrap(), &Limits::default())
}

/// The text `null` stands for null.
pub(crate) fn value(ty: &PrimitiveType, text: &str) -> Option<Value> {
    (text != "null").then(|| Value::parse(ty, text).unwrap())
}

/// One row, whose columns have the ids 1, 2 and so on, or one partition, with ids from 1000.
pub(crate) struct Row<'a>(pub(crate) &'a [Option<Value>]);

impl Statistics for Row<'_> {
    fn summary(&self, column: &BoundColumn) -> Summary<'_> {
        let position = column.id - if column.id >= 1000 { 1000 } else { 1 };
        Summary::constant(self.0[position as usize].as_ref().map(Value::as_ref))
    }
}

impl Row<'_> {
    pub(crate) fn matches(&self, predicate: &Predicate) -> bool {
        let verdict = predicate.evaluate(self);
        assert_ne!(verdict, Verdict::Some, "one row leaves no doubt about {predicate}");
        verdict == Verdict::All
    }
}

/// A file of ten rows and 100 bytes, with no metrics.
pub(crate) fn file(path: &str, partition: &[Option<Value>]) -> DataFile {
    let mut file = DataFile::default();
    (file.path, file.partition, file.record_count, file.file_size) =
        (path.into(), partition.into(), 10, 100);
    file
}

/// `file` with metrics that give the int column `field_id` these bounds and this many nulls.
pub(crate) fn with_ints(
    mut file: DataFile,
    field_id: i32,
    bounds: [i32; 2],
    nulls: i64,
) -> DataFile {
    let mut column = ColumnMetrics::new(field_id);
    [column.lower_bound, column.upper_bound] = bounds.map(|bound| Some(bound.to_le_bytes().into()));
    (column.value_count, column.null_count) = (Some(file.record_count), Some(nulls));
    file.columns.push(column);
    file
}

pub(crate) fn int(value: i64) -> [Option<Value>; 1] {
    [Some(Value::Integer(value))]
}

pub(crate) struct Table {
    pub(crate) metadata: Arc<TableMetadata>,
    pub(crate) manifests: Vec<(ManifestFile, Vec<u8>)>,
}

#[derive(Default)]
pub(crate) struct Plan {
    pub(crate) tasks: Vec<FileTask>,
    pub(crate) metrics: ScanMetrics,
}

impl Plan {
    pub(crate) fn paths(&self) -> Vec<&str> {
        self.tasks.iter().map(|task| task.file().path.as_str()).collect()
    }
}

impl Table {
    pub(crate) fn new(schema: &str, spec: &str) -> Self {
        let schema: Schema = schema.parse().unwrap();
        let spec = PartitionSpec::parse(spec, &schema).unwrap();
        let metadata = TableMetadata::new(
            FormatVersion::V3,
            uuid::Uuid::nil(),
            "/t".into(),
            schema,
            spec,
            SortOrder::default(),
            0,
        );
        Self { metadata: metadata.unwrap().into(), manifests: Vec::new() }
    }

    /// Changes the metadata as another writer might.
    pub(crate) fn edit(&mut self, change: impl FnOnce(&mut serde_json::Value)) {
        let mut json = serde_json::from_slice(&self.metadata.to_bytes().unwrap()).unwrap();
        change(&mut json);
        self.metadata = TableMetadata::from_bytes(json.to_string().as_bytes(), &Limits::default())
            .unwrap()
            .into();
    }

    /// Adds a manifest. `sequence_number` is also the id of the snapshot that adds it.
    pub(crate) fn add_entries(
        &mut self,
        sequence_number: i64,
        entries: &[ManifestEntry],
    ) -> &mut ManifestFile {
        let path = self.manifests.len().to_string();
        self.manifests
            .push(write_manifest(&self.metadata, path, sequence_number, entries).unwrap());
        let (manifest, _) = self.manifests.last_mut().unwrap();
        manifest.assign_sequence_number(sequence_number);
        manifest
    }

    pub(crate) fn add(
        &mut self,
        sequence_number: i64,
        files: impl IntoIterator<Item = DataFile>,
    ) -> &mut ManifestFile {
        self.add_entries(
            sequence_number,
            &files.into_iter().map(ManifestEntry::added).collect::<Vec<_>>(),
        )
    }

    pub(crate) fn planner(&self, filter: &str) -> Planner {
        Planner::new(
            self.metadata.clone(),
            self.metadata.schema().clone(),
            &filter.into(),
            Limits::default(),
        )
        .unwrap()
    }

    pub(crate) fn plan(&self, filter: &str) -> Plan {
        self.run(&self.planner(filter)).unwrap()
    }

    /// Plans the snapshot that added the last manifest.
    pub(crate) fn run(&self, planner: &Planner) -> Result<Plan> {
        let bytes =
            |manifest: &ManifestFile| &self.manifests[manifest.path.parse::<usize>().unwrap()].1;
        let list: Vec<_> = self.manifests.iter().map(|(manifest, _)| manifest.clone()).collect();
        let (mut plan, mut snapshot, mut deletes) =
            (Plan::default(), Snapshot::default(), Vec::new());
        snapshot.snapshot_id = list.last().unwrap().added_snapshot_id;
        let manifests = planner.manifests(&snapshot, list, &mut plan.metrics)?;
        for manifest in &manifests.deletes {
            deletes.extend(planner.deletes(manifest, bytes(manifest), &mut plan.metrics)?);
        }
        let deletes = DeleteIndex::new(&self.metadata, deletes)?;
        for manifest in &manifests.data {
            plan.tasks.extend(planner.tasks(
                manifest,
                bytes(manifest),
                &deletes,
                &mut plan.metrics,
            )?);
        }
        Ok(plan)
    }

    /// Whether the plan finds that none, some or all of the table's one file matches.
    pub(crate) fn verdict(&self, filter: &str) -> Verdict {
        match self.plan(filter).tasks.first().map(FileTask::residual) {
            None | Some(Predicate::False) => Verdict::None,
            Some(Predicate::True) => Verdict::All,
            Some(_) => Verdict::Some,
        }
    }

    #[track_caller]
    pub(crate) fn assert_verdicts(&self, expected: &[(&str, Verdict)]) {
        for (filter, verdict) in expected {
            assert_eq!(self.verdict(filter), *verdict, "{filter}");
        }
    }
}
