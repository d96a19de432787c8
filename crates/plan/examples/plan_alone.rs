//! Plans a scan of a folder table with `growler-plan` alone: no Arrow, no runtime, only `std::fs`.
//!
//! ```sh
//! cargo run -p growler-plan --example plan_alone -- testdata/spark/v1_partitioned "id < 3"
//! ```

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use growler_format::manifest::read_manifest_list;
use growler_format::{Error, Limits, Result, TableMetadata};
use growler_plan::{DeleteIndex, Planner, ScanMetrics};

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [table, filter] = arguments.as_slice() else {
        eprintln!("usage: plan_alone TABLE FILTER");
        return ExitCode::from(2);
    };
    match plan(Path::new(table), filter) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn plan(table: &Path, filter: &str) -> Result<()> {
    // Going by file names alone lets this plan a table that has been moved.
    let read = |location: &str| {
        let path = table.join("metadata").join(location.rsplit('/').next().unwrap_or(location));
        std::fs::read(&path).map_err(|error| Error::from(error).in_file(path.display()))
    };
    let started = Instant::now();
    let limits = Limits::default();
    let mut metrics = ScanMetrics::default();

    let version = String::from_utf8_lossy(&read("version-hint.text")?).trim().to_owned();
    let metadata = read(&format!("v{version}.metadata.json"))?;
    let metadata = Arc::new(TableMetadata::from_bytes(&metadata, &limits)?);
    let planner =
        Planner::new(metadata.clone(), metadata.schema().clone(), &filter.into(), limits)?;
    let Some(snapshot) = metadata.current_snapshot() else {
        println!("the table is empty");
        return Ok(());
    };

    // The manifest list's partition ranges rule out whole manifests.
    let list = snapshot.manifest_list.as_deref();
    let list = read(list.ok_or_else(|| Error::unsupported("the snapshot has no manifest list"))?)?;
    metrics.metadata_bytes_read += list.len() as u64;
    let manifests =
        planner.manifests(snapshot, read_manifest_list(&list, &limits)?, &mut metrics)?;

    // Deletes come first, so that each task can be given those that apply to it.
    let mut deletes = Vec::new();
    for manifest in &manifests.deletes {
        deletes.extend(planner.deletes(manifest, &read(&manifest.path)?, &mut metrics)?);
    }
    let deletes = DeleteIndex::new(&metadata, deletes)?;

    // Partition values, then column bounds, rule out files. An engine would use a thread for each.
    for manifest in &manifests.data {
        for task in planner.tasks(manifest, &read(&manifest.path)?, &deletes, &mut metrics)? {
            println!("{}  bytes {:?}  where {}", task.file().path, task.range(), task.residual());
        }
    }

    metrics.total_planning_duration = started.elapsed();
    println!("\n{metrics}");
    Ok(())
}
