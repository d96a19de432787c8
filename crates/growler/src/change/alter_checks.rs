//! Checking the column changes whose validity depends on the table's existing files.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use growler_format::{Error, Remedy, Result, SpecUsage, TableMetadata, Update};
use growler_plan::{ColumnFilter, Planner};

use super::Alter;
use crate::commit::TableOperations;
use crate::scan::Scan;

/// Checks `changes` against the table's files, and returns their metadata updates. Reads manifest
/// lists only if an earlier partition spec may block a change. Reads rows only if a column becomes
/// required, to look for nulls.
pub(super) async fn checked_updates(
    table: &TableOperations,
    metadata: &Arc<TableMetadata>,
    changes: Alter,
) -> Result<Vec<Update>> {
    let limits = table.limits();
    let updates = match changes.clone().updates(metadata, &limits, None) {
        Err(error)
            if matches!(
                error.remedy(),
                Some(Remedy::RewriteOldFiles | Remedy::RetireSpec { .. })
            ) =>
        {
            changes.updates(metadata, &limits, Some(&spec_usage(table, metadata).await?))?
        }
        updates => updates?,
    };
    let mut next = TableMetadata::clone(metadata);
    updates.iter().try_for_each(|update| next.apply(update, 0))?;
    for required in metadata.schema().newly_required_in(next.schema()) {
        let Some(column) = metadata.schema().column_by_id(required.field.id) else { continue };
        let is_null = ColumnFilter::from_path(column.path().map(|it| it.name.clone())).is_null();
        let planner =
            Arc::new(Planner::new(metadata.clone(), metadata.schema().clone(), &is_null, limits)?);
        for name in metadata.refs().keys() {
            let scan = Scan::new(table, metadata.clone()).reference(name);
            let tasks = scan.plan_with(planner.clone()).await?;
            if scan.select([""; 0]).limit(1).read_tasks(tasks).try_next().await?.is_some() {
                let cause = format!(
                    "it cannot identify rows, since `{name}` has a row in which it is null"
                );
                return Err(Error::invalid(cause).in_column(column.name()));
            }
        }
    }
    Ok(updates)
}

async fn spec_usage(table: &TableOperations, metadata: &Arc<TableMetadata>) -> Result<SpecUsage> {
    let lists = stream::iter(metadata.snapshots().to_vec()).map(|snapshot| async move {
        let (manifests, _) = table.context().manifest_list(metadata, &snapshot).await?;
        Ok::<_, Error>((snapshot.snapshot_id, manifests))
    });
    let mut lists = lists.buffered(16).boxed();
    let mut usage = SpecUsage::default();
    while let Some((snapshot_id, manifests)) = lists.try_next().await? {
        usage.listed.extend(manifests.iter().map(|it| it.spec_id));
        if metadata.refs().values().any(|it| it.snapshot_id == snapshot_id) {
            usage.live.extend(
                manifests.iter().filter(|it| it.files.live() != Some(0)).map(|it| it.spec_id),
            );
        }
    }
    Ok(usage)
}
