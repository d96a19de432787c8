//! A table's description, its metadata tables and its refs.

use growler::{Error, MetadataTable, RefKind, RefRetention};
use pyo3::prelude::*;
use serde_json::json;

use crate::call::Call;
use crate::errors::{Raise, commit_report, json};
use crate::process::Local;
use crate::scan::Scan;
use crate::settings::{Age, Settings};
use crate::streams::Batches;

#[pyclass(frozen, module = "growler._native")]
pub(crate) struct Table(Local<growler::Table>);

impl Table {
    pub(crate) fn new(table: growler::Table) -> Self {
        Self(Local::new(table))
    }

    pub(crate) fn get(&self) -> PyResult<&growler::Table> {
        self.0.get().raise()
    }
}

#[pymethods]
impl Table {
    fn uuid(&self) -> PyResult<Option<String>> {
        Ok(self.get()?.metadata().table_uuid().map(|uuid| uuid.to_string()))
    }

    fn describe(&self) -> PyResult<String> {
        let table = self.get()?;
        let metadata = table.metadata();
        let head = metadata.current_snapshot();
        let total = |key| head.map_or(Some(0), |snapshot| snapshot.count(key));
        json(json!({
            "location": metadata.location(),
            "metadata-location": table.metadata_location(),
            "format-version": metadata.format_version(),
            "partition-by": metadata.spec().describe(metadata.schema()),
            "sort-by": metadata.sort_order().describe(metadata.schema()),
            "cluster-by": table.cluster_keys().unwrap_or_default(),
            "snapshot-id": head.map(|snapshot| snapshot.snapshot_id),
            "snapshot-count": metadata.snapshots().len(),
            "total-records": total("total-records"),
            "total-data-files": total("total-data-files"),
            "total-delete-files": total("total-delete-files"),
            "total-files-size": total("total-files-size"),
        }))
    }

    fn properties(&self) -> PyResult<String> {
        json(self.get()?.metadata().properties())
    }

    fn checkpoints(&self, branch: &str) -> PyResult<String> {
        let table = self.get()?;
        if branch != "main" {
            table.metadata().reference(branch).raise()?;
        }
        json(table.checkpoints(branch).raise()?)
    }

    fn refresh(&self, py: Python<'_>) -> PyResult<()> {
        crate::call::run(py, self.get()?.refresh())
    }

    fn scan(&self) -> PyResult<Scan> {
        let table = self.get()?;
        Ok(Scan::new(table.clone(), table.scan()))
    }

    fn inspect(&self, name: &str, scan: &Scan) -> PyResult<Batches> {
        let names = || Vec::from_iter(MetadataTable::ALL.iter().map(|(name, _)| *name)).join(", ");
        let unknown = || {
            Error::invalid(format!("no metadata table is named `{name}`; there are {}", names()))
        };
        let listed = MetadataTable::named(name).ok_or_else(unknown).raise()?;
        let inspect = self.get()?.inspect(listed).version_of(scan.get()?.clone());
        Ok(Batches::new(inspect.arrow_schema().raise()?, inspect.read()))
    }

    fn create_ref(&self, name: &str, is_tag: bool, settings: Settings<'_>) -> PyResult<()> {
        let kind = if is_tag { RefKind::Tag } else { RefKind::Branch };
        let creating =
            self.get()?.create_ref(name, kind, settings.get("snapshot")?, retention(&settings)?);
        Call::committing().run(settings.py(), creating)
    }

    fn set_retention(&self, name: &str, settings: Settings<'_>) -> PyResult<()> {
        Call::committing()
            .run(settings.py(), self.get()?.set_retention(name, retention(&settings)?))
    }

    fn drop_ref(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        Call::committing().run(py, self.get()?.drop_ref(name))
    }

    fn fast_forward(&self, py: Python<'_>, branch: &str, to: &str) -> PyResult<()> {
        Call::committing().run(py, self.get()?.fast_forward(branch, to))
    }

    /// Rolls `branch` back to a snapshot, and returns the number of commits that were undone.
    fn rollback(
        &self,
        py: Python<'_>,
        branch: &str,
        snapshot_id: i64,
        is_forced: bool,
    ) -> PyResult<u64> {
        let table = self.get()?;
        Call::committing().run(py, async {
            let mut transaction = table.transaction().branch(branch);
            match is_forced {
                true => transaction.reset_to(snapshot_id).await?,
                false => transaction.rollback_to(snapshot_id).await?,
            }
            let undone = table.undone_commits(branch, snapshot_id).await?;
            transaction.commit().await.map(|_| undone.count)
        })
    }

    fn publish(&self, branch: &str, onto: &str, settings: Settings<'_>) -> PyResult<String> {
        let call = Call::default();
        let publish =
            self.get()?.publish(branch).onto(onto).options(settings.write_options(&call)?);
        let py = settings.py();
        json(if settings.is("dry_run")? {
            call.run(py, publish.dry_run())
        } else {
            call.run(py, publish)
        }?)
    }

    fn revert(&self, snapshot_id: i64, branch: &str, settings: Settings<'_>) -> PyResult<String> {
        let call = Call::default();
        let revert =
            self.get()?.revert(snapshot_id).branch(branch).options(settings.write_options(&call)?);
        let py = settings.py();
        let commit = if settings.is("dry_run")? {
            call.run(py, revert.dry_run())
        } else {
            call.run(py, revert)
        };
        commit_report(&commit?, [0; 3])
    }
}

fn retention(settings: &Settings<'_>) -> PyResult<RefRetention> {
    settings
        .on(RefRetention::new())
        .set("max_ref_age", |it, Age(age)| it.max_ref_age(age))
        .set("max_snapshot_age", |it, Age(age)| it.max_snapshot_age(age))
        .set("min_snapshots", RefRetention::min_snapshots)
        .done()
}
