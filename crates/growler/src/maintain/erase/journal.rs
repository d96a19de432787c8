//! The journal of an erasure, which lets a later run delete what an interrupted one has left.
//!
//! Without the journal, the leftover files would look like another writer's uncommitted files. A
//! journal is written before the commit. It lists the holders, which are the files with a trace of
//! the erased rows, and is deleted once none of them is left.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use growler_format::{Error, Result, TableMetadata};
use serde::{Deserialize, Serialize};

use super::traces::Findings;
use crate::commit::TableOperations;
use crate::io::failure::WithKind;
use crate::io::storage::if_found;
use crate::maintain::sweep::FileKind;

/// The journals' folder. The name `_growler` starts with `_` so that every engine's orphan file
/// removal skips it.
const FOLDER: &str = "metadata/_growler/erasures";

#[derive(Serialize, Deserialize)]
pub(super) struct Journal {
    #[serde(skip)]
    pub(super) location: String,
    /// The text of the table's metadata before the commit.
    metadata: String,
    pub(super) holders: BTreeMap<String, Holder>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Holder {
    pub(super) kind: FileKind,
    /// The file's size, or `None` if the file was already gone when the journal was written.
    pub(super) size: Option<u64>,
}

impl Journal {
    /// Writes a journal, and returns its location.
    pub(super) async fn write(table: &TableOperations, findings: &Findings) -> Result<String> {
        let holders = stream::iter(findings.holders.clone()).map(|(path, kind)| async move {
            let size = table.storage().stat(&path).await?.map(|file| file.size);
            Ok::<_, Error>((path, Holder { kind, size }))
        });
        let journal = Self {
            location: format!(
                "{}/{FOLDER}/{}.json",
                findings.metadata.location(),
                table.runtime().uuid()
            ),
            metadata: String::from_utf8(findings.metadata.to_bytes()?).or_invalid()?,
            holders: holders.buffered(32).boxed().try_collect().await?,
        };
        table
            .storage()
            .write(&journal.location, serde_json::to_vec(&journal).or_invalid()?)
            .await?;
        Ok(journal.location)
    }

    /// Reads the table's journals, and deletes any that a killed run left half written.
    pub(super) async fn read_all(table: &TableOperations) -> Result<Vec<Self>> {
        let folder = format!("{}/{FOLDER}", table.metadata().location());
        let mut journals = Vec::new();
        for name in table.storage().list_names(&folder).await? {
            let location = format!("{folder}/{name}");
            if !name.ends_with(".json") {
                table.storage().delete(&location).await?;
            } else if let Some(bytes) = if_found(table.storage().read(&location).await)? {
                let journal = serde_json::from_slice(&bytes)
                    .or_corrupt()
                    .map_err(|it| it.in_file(&location))?;
                journals.push(Self { location, ..journal });
            }
        }
        Ok(journals)
    }

    pub(super) fn metadata(&self, table: &TableOperations) -> Result<TableMetadata> {
        TableMetadata::from_bytes(self.metadata.as_bytes(), &table.limits())
            .map_err(|it| it.in_file(&self.location))
    }
}
