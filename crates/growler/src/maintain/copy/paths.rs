//! Where the files of a table go when it is copied or moved.
//!
//! A file's new location is the same in every run, so that a later run finds what an earlier one
//! has stored.

use growler_format::Snapshot;
use twox_hash::XxHash3_128;
use uuid::Uuid;

use crate::io::storage::{file_name, path_within};

#[derive(Clone)]
pub(super) struct Paths {
    pub(super) from: String,
    pub(super) to: String,
    /// True for a copy. False for a moved table, where the files in the table's folder have already
    /// moved with it.
    pub(super) copies_files: bool,
}

impl Paths {
    /// The new location of a data file or an equality delete file, whose contents stay the same.
    pub(super) fn of_data(&self, path: &str) -> String {
        self.unchanged(path, "data")
    }

    /// The new location of a statistics file or an earlier metadata file.
    pub(super) fn of_metadata(&self, path: &str) -> String {
        self.unchanged(path, "metadata")
    }

    fn unchanged(&self, path: &str, folder: &str) -> String {
        let Self { to, copies_files, .. } = self;
        match path_within(path, &self.from) {
            Some(own) if !copies_files || own.starts_with(&format!("{folder}/")) => {
                format!("{to}/{own}")
            }
            _ if !copies_files => path.to_owned(),
            _ => format!("{to}/{folder}/imported/{}-{}", self.uuid(path), file_name(path)),
        }
    }

    /// The new location of a position delete file or a Puffin file. Such a file holds the paths of
    /// data files, so it is rewritten under a new name.
    pub(super) fn of_deletes(&self, path: &str) -> String {
        let beside = self.of_data(path);
        let folder = path_within(&beside, &self.to).and_then(|own| Some(own.rsplit_once('/')?.0));
        let ending = if path.ends_with(".puffin") { "puffin" } else { "parquet" };
        format!("{}/{}/{}-deletes.{ending}", self.to, folder.unwrap_or("data"), self.uuid(path))
    }

    pub(super) fn of_manifest(&self, path: &str) -> String {
        format!("{}/metadata/{}-m0.avro", self.to, self.uuid(path))
    }

    pub(super) fn of_list(&self, snapshot: &Snapshot) -> String {
        let uuid = self.uuid(snapshot.manifest_list.as_deref().unwrap_or_default());
        format!("{}/metadata/snap-{}-0-{uuid}.avro", self.to, snapshot.snapshot_id)
    }

    fn uuid(&self, path: &str) -> Uuid {
        Uuid::from_u128(XxHash3_128::oneshot(format!("{} {path}", self.to).as_bytes()))
    }
}
