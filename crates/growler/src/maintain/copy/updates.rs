//! The updates that turn one version of a copied table into the next. They are for a catalog that
//! takes a commit as a list of updates, as a REST catalog does.

use growler_format::{Error, Result, TableMetadata, Update};

pub(super) fn between(old: &TableMetadata, new: &TableMetadata) -> Vec<Update> {
    let mut updates = Vec::new();
    let format_version = new.format_version();
    updates.extend(
        (old.format_version() < format_version)
            .then_some(Update::UpgradeFormatVersion { format_version }),
    );
    let schemas =
        new.schemas().iter().filter(|it| old.schemas().iter().all(|old| old.id() != it.id()));
    updates.extend(schemas.map(|it| Update::AddSchema { schema: it.clone() }));
    updates.push(Update::SetCurrentSchema { schema_id: new.schema().id() });
    let specs = new.specs().iter().filter(|it| old.spec_by_id(it.spec_id).is_err());
    updates.extend(specs.map(|it| Update::AddSpec { spec: it.clone() }));
    updates.push(Update::SetDefaultSpec { spec_id: new.spec().spec_id });
    let orders = new.sort_orders().iter().filter(|it| it.order_id != 0 || new.sort_order() == *it);
    let orders =
        orders.filter(|it| old.sort_orders().iter().all(|old| old.order_id != it.order_id));
    updates.extend(orders.map(|it| Update::AddSortOrder { sort_order: it.clone() }));
    updates.push(Update::SetDefaultSortOrder { sort_order_id: new.sort_order().order_id });

    let snapshots = new.snapshots().iter().filter(|it| old.snapshot(it.snapshot_id).is_err());
    updates.extend(snapshots.map(|it| Update::AddSnapshot { snapshot: it.clone() }));
    let moved = new.refs().iter().filter(|(name, it)| old.refs().get(*name) != Some(it));
    updates.extend(moved.map(|(name, it)| Update::SetSnapshotRef {
        ref_name: name.clone(),
        reference: it.clone(),
    }));
    let dropped = old.refs().keys().filter(|name| !new.refs().contains_key(*name));
    updates.extend(dropped.map(|name| Update::RemoveSnapshotRef { ref_name: name.clone() }));
    let expired =
        old.snapshots().iter().map(|it| it.snapshot_id).filter(|id| new.snapshot(*id).is_err());
    updates.push(Update::RemoveSnapshots { snapshot_ids: expired.collect() });

    let removals = Vec::from_iter(
        old.properties().keys().filter(|it| !new.properties().contains_key(*it)).cloned(),
    );
    updates.extend((!removals.is_empty()).then_some(Update::RemoveProperties { removals }));
    let mut changed = new.properties().clone();
    changed.retain(|key, value| old.properties().get(key) != Some(value));
    updates.push(Update::SetProperties { updates: changed });
    updates
}

/// Fails unless the new schemas, specs and sort orders have consecutive ids after the old ones. A
/// catalog that assigns ids itself would otherwise number them differently from the source.
pub(super) fn check_ids_follow(old: &TableMetadata, new: &TableMetadata) -> Result<()> {
    let ids = |table: &TableMetadata| -> [Vec<i32>; 3] {
        [
            table.schemas().iter().map(|it| it.id()).collect(),
            table.specs().iter().map(|it| it.spec_id).collect(),
            table.sort_orders().iter().map(|it| it.order_id).filter(|id| *id != 0).collect(),
        ]
    };
    for (old, new) in ids(old).into_iter().zip(ids(new)) {
        let next = old.iter().max().map_or(1, |id| id.saturating_add(1));
        if !new
            .into_iter()
            .filter(|id| !old.contains(id))
            .zip(next..)
            .all(|(id, expected)| id == expected)
        {
            return Err(Error::unsupported(
                "the source has dropped a schema, spec or sort order that the copy never had, and the catalog \
                 would number the later ones differently; copy to a new table",
            ));
        }
    }
    Ok(())
}
