//! Tables with many delete files or many snapshots, made from the planning workload's entries.

use std::path::PathBuf;
use std::sync::Arc;

use growler::{ColumnMetrics, Content, DataFile, ManifestFile, Table, TableMetadata};
use growler_format::Limits;
use growler_format::manifest::{
    ManifestEntry, ManifestReader, write_manifest, write_manifest_list,
};
use serde::Deserialize;
use serde_json::{Value, from_value, json};

use crate::{Result, local_path};

const FILES_PER_MANIFEST: usize = 1000;
/// The id of the `file_path` column of position deletes.
const FILE_PATH_ID: i32 = 2_147_483_546;

#[derive(Deserialize)]
pub(crate) struct Derived {
    source: PathBuf,
    target: PathBuf,
    count: usize,
}

impl Derived {
    /// All of the source's files, of which `count` have a file of position deletes each.
    pub(crate) async fn with_delete_files(&self) -> Result<Value> {
        let (mut history, manifests, files) = self.start().await?;
        history.manifests = manifests;
        history.commit("append")?;
        let deletes: Vec<_> = files.into_iter().map(position_deletes).collect();
        for files in deletes.chunks(FILES_PER_MANIFEST) {
            history.add_manifest(files)?;
        }
        history.commit("delete")?;
        history.save()
    }

    /// `count` snapshots, each of which adds a manifest with one file.
    pub(crate) async fn with_snapshots(&self) -> Result<Value> {
        let (mut history, _, files) = self.start().await?;
        for file in files {
            history.add_manifest(&[file])?;
            history.commit("append")?;
        }
        history.save()
    }

    /// An empty table like the source, the source's manifests, and its first `count` files.
    async fn start(&self) -> Result<(History, Vec<ManifestFile>, Vec<DataFile>)> {
        let source = Table::open(&self.source).await?;
        let (metadata, limits) = (source.metadata(), Limits::default());
        let snapshot = metadata.current_snapshot().ok_or("the source is empty")?;
        let manifests = source.manifests(snapshot).await?;
        let mut files = Vec::new();
        for manifest in &manifests {
            if files.len() < self.count {
                let bytes = std::fs::read(local_path(&manifest.path))?;
                let entries = ManifestReader::new(&metadata, &limits).entries(manifest, &bytes)?;
                files.extend(entries.into_iter().map(|entry| entry.file));
            }
        }
        files.truncate(self.count);

        let empty = Table::create(&self.target, Arc::unwrap_or_clone(source.schema()))
            .partition_by("day(ts), bucket(16, customer_id)")
            .stage()
            .await?;
        let folder = self.target.join("metadata");
        std::fs::create_dir_all(&folder)?;
        let metadata = Arc::unwrap_or_clone(empty.metadata());
        Ok((History { folder, metadata, manifests: Vec::new() }, manifests, files))
    }
}

/// As Spark writes them: the bounds of `file_path` name the one data file.
fn position_deletes(mut file: DataFile) -> DataFile {
    let mut paths = ColumnMetrics::new(FILE_PATH_ID);
    paths.lower_bound = Some(file.path.clone().into_bytes());
    paths.upper_bound = paths.lower_bound.clone();
    file.columns = vec![paths];
    file.content = Content::PositionDeletes;
    file.path = file.path.replace(".parquet", "-deletes.parquet");
    (file.record_count, file.file_size, file.sort_order_id) = (100, 2000, None);
    file
}

/// A table being built. A snapshot's id is its sequence number.
struct History {
    folder: PathBuf,
    metadata: TableMetadata,
    manifests: Vec<ManifestFile>,
}

impl History {
    fn add_manifest(&mut self, files: &[DataFile]) -> Result<()> {
        let id = self.metadata.next_sequence_number();
        let path = self.folder.join(format!("m{}.avro", self.manifests.len()));
        let entries: Vec<_> = files.iter().cloned().map(ManifestEntry::added).collect();
        let (mut manifest, bytes) =
            write_manifest(&self.metadata, path.display().to_string(), id, &entries)?;
        manifest.assign_sequence_number(id);
        self.manifests.push(manifest);
        Ok(std::fs::write(path, bytes)?)
    }

    fn commit(&mut self, operation: &str) -> Result<()> {
        let (id, now) = (self.metadata.next_sequence_number(), self.metadata.last_updated_ms() + 1);
        // Planning ignores the counts, but must parse them.
        let mut summary = json!({"operation": operation});
        for counter in ["data-files", "records", "files-size", "delete-files", "position-deletes"] {
            summary[format!("added-{counter}")] = "1".into();
            summary[format!("total-{counter}")] = id.to_string().into();
        }
        let snapshot = json!({
            "snapshot-id": id,
            "parent-snapshot-id": self.metadata.current_snapshot().map(|it| it.snapshot_id),
            "sequence-number": id,
            "timestamp-ms": now,
            "summary": summary,
            "manifest-list": self.folder.join(format!("snap-{id}.avro")),
            "schema-id": 0,
        });
        let add = json!({"action": "add-snapshot", "snapshot": snapshot});
        let point = json!({
            "action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": id,
        });
        self.metadata.apply(&from_value(add)?, now)?;
        Ok(self.metadata.apply(&from_value(point)?, now)?)
    }

    /// Only the last snapshot gets its manifest list: a plan reads no other.
    fn save(self) -> Result<Value> {
        let snapshot = self.metadata.current_snapshot().ok_or("nothing was committed")?;
        let list = write_manifest_list(&self.metadata, snapshot, &self.manifests)?;
        std::fs::write(self.folder.join(format!("snap-{}.avro", snapshot.snapshot_id)), list)?;
        std::fs::write(self.folder.join("v1.metadata.json"), self.metadata.to_bytes()?)?;
        std::fs::write(self.folder.join("version-hint.text"), "1")?;
        Ok(json!({}))
    }
}
