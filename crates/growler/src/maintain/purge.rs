//! Dropping a table from its catalog, and deleting the files that belong only to that table.

use std::collections::BTreeSet;

use futures::FutureExt;
use futures::future::BoxFuture;
use growler_format::Result;
use serde::Serialize;

use super::progress::Reporter;
use super::sweep::{Candidates, OwnedFolders, Sweep, Unreadable, keep_users_files, list};
use super::{Deletions, MaintenanceProgress};
use crate::catalog::Options;
use crate::commit::TableOperations;
use crate::io::storage::is_in;
use crate::write::WriteOptions;

/// A purge, from [`Catalog::purge_table`](crate::Catalog::purge_table). Await it to run it.
#[derive(Debug)]
#[must_use = "nothing is dropped until this is awaited"]
pub struct Purge {
    name: String,
    options: Options,
    memory: usize,
    reporter: Reporter,
}

/// What a purge deleted, or, after a dry run, would delete.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Purged {
    /// The files that Growler deleted.
    pub deleted: Deletions,
    /// Notes that explain why some of the table's files were not deleted.
    pub notes: Vec<String>,
}

impl Purge {
    pub(crate) fn new(name: &str, options: Options) -> Self {
        Self {
            name: name.to_owned(),
            options,
            memory: WriteOptions::new().memory,
            reporter: Reporter::default(),
        }
    }

    /// Sets the memory budget, as [`Clean::memory`](crate::Clean::memory) does.
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: bytes, ..self }
    }

    /// Calls `report` as the run advances.
    pub fn on_progress(self, report: impl Fn(MaintenanceProgress) + Send + Sync + 'static) -> Self {
        Self { reporter: Reporter::new(report), ..self }
    }

    /// Says what would be deleted, and changes nothing.
    pub async fn dry_run(self) -> Result<Purged> {
        self.run(true).await
    }

    async fn run(self, is_dry_run: bool) -> Result<Purged> {
        let table = TableOperations::open_named(&self.name, &self.options).await?;
        if table.catalog().deletes_own_files() {
            if !is_dry_run {
                self.reporter.committing();
                table.catalog().purge().await?;
            }
            let notes = vec!["the catalog deletes the table's files itself".to_owned()];
            return Ok(Purged { notes, ..Purged::default() });
        }
        // Run every check that can refuse the purge before dropping the table, so that a refusal
        // changes nothing.
        let mut sweep = Sweep::new(&table, &self.reporter, is_dry_run).await?;
        let metadata = table.metadata();
        let versions = sweep.list_versions().await?;
        let unknown = sweep.find_strays(versions, &metadata).await?;
        sweep.check_unknown_versions(unknown, &mut Candidates::new(0)).await?;
        let reachable = sweep.reachable(&metadata, |_| true, Unreadable::IsSkipped).await?;
        let mut elsewhere = None;
        let note = |owned: &OwnedFolders, location: String, _, _| {
            if owned.is_adopted(&location) || !is_in(&location, &owned.root) {
                elsewhere = Some(location);
            }
            Ok(())
        };
        sweep.for_each_file(&metadata, &reachable, Unreadable::IsSkipped, note).await?;
        if let Some(example) = elsewhere {
            sweep.warn(format!("left the files that are adopted or lie outside the table's folder, such as {example}"));
        }
        if !is_dry_run {
            self.reporter.committing();
            table.catalog().clone().drop_name().await?;
        }
        // Delete the first pass's files last. They include the `*.metadata.json` files, which keep
        // a new table from being created in the folder meanwhile.
        let mut first_pass = None;
        let mut next_pass = Some(Candidates::new(self.memory / 2));
        while let Some(mut candidates) = next_pass {
            list(&mut sweep, &mut candidates, &mut BTreeSet::new(), |_| true).await?;
            keep_users_files(&mut sweep, &mut candidates);
            next_pass = candidates.rest();
            match first_pass {
                None => first_pass = Some(candidates),
                Some(_) => sweep.delete(&mut candidates).await?,
            }
        }
        if let Some(candidates) = &mut first_pass {
            sweep.delete(candidates).await?;
        }
        if !is_dry_run {
            table.storage().remove_empty_tree(&sweep.owned.root);
        }
        let (deleted, notes) = sweep.finish();
        Ok(Purged { deleted, notes })
    }
}

impl IntoFuture for Purge {
    type Output = Result<Purged>;
    type IntoFuture = BoxFuture<'static, Result<Purged>>;

    fn into_future(self) -> Self::IntoFuture {
        self.run(false).boxed()
    }
}
