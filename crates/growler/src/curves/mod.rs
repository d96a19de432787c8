//! Clustering: writing rows with similar values in several columns to the same files. Those columns
//! are the table's *cluster keys*, and rows are sorted along a Hilbert or Z-order curve over them.

mod curve;

pub(crate) use growler_format::properties::Curve;
use growler_format::properties::{CLUSTER_BY, CLUSTER_CURVE};
use growler_format::{Error, Result, Schema, TableMetadata, Update};

pub(crate) use curve::CurvePositions;

/// The most cluster keys. The keys share the 64 bits of a position on the curve, and each key needs
/// at least 8 bits to be useful.
const MOST_KEYS: usize = 8;

/// The current names of the cluster keys.
pub(crate) fn cluster_key_names(metadata: &TableMetadata) -> Result<Vec<String>> {
    let columns = cluster_keys(metadata)?.into_iter();
    Ok(columns.filter_map(|id| Some(metadata.schema().column_by_id(id)?.quoted_name())).collect())
}

/// The field ids of the table's cluster keys. A key that another engine has dropped is left out.
pub(crate) fn cluster_keys(metadata: &TableMetadata) -> Result<Vec<i32>> {
    let mut ids = metadata.get(CLUSTER_BY)?;
    ids.retain(|id| metadata.schema().column_by_id(*id).is_some());
    check_keys(metadata.schema(), &ids)?;
    Ok(ids)
}

fn check_keys(schema: &Schema, ids: &[i32]) -> Result<()> {
    if ids.len() > MOST_KEYS {
        return Err(Error::invalid(format!("a table can have at most {MOST_KEYS} cluster keys")));
    }
    for (position, column) in ids.iter().filter_map(|id| schema.column_by_id(*id)).enumerate() {
        column.scalar_type()?;
        if ids[..position].contains(&column.field.id) {
            return Err(Error::invalid("it is a cluster key twice").in_column(column.name()));
        }
    }
    Ok(())
}

/// Returns the updates that set the cluster keys to `names` and the curve to `curve`. A setting
/// that is `None` keeps its current value.
pub(crate) fn change_clustering(
    metadata: &TableMetadata,
    names: Option<&[String]>,
    curve: Option<Curve>,
) -> Result<Vec<Update>> {
    let id_of = |name: &String| Ok(metadata.schema().column(name)?.field.id);
    let ids = match names {
        Some(names) => names.iter().map(id_of).collect::<Result<_>>()?,
        None => cluster_keys(metadata)?,
    };
    check_keys(metadata.schema(), &ids)?;
    let keys = [CLUSTER_BY.key, CLUSTER_CURVE.key].map(str::to_owned);
    let stored = metadata.properties();
    if ids.is_empty() {
        if curve.is_some() {
            return Err(Error::invalid("a curve needs columns to cluster by"));
        }
        let is_set = keys.iter().any(|key| stored.contains_key(key));
        let remove = Update::RemoveProperties { removals: keys.into() };
        return Ok(Vec::from_iter(is_set.then_some(remove)));
    }
    let ids: Vec<String> = ids.iter().map(i32::to_string).collect();
    let curve = curve.map_or_else(|| metadata.get(CLUSTER_CURVE), Ok)?;
    let settings = keys.into_iter().zip([ids.join(","), curve.to_string()]);
    let changed = settings.filter(|(key, value)| stored.get(key) != Some(value));
    Ok(changed.map(|setting| Update::SetProperties { updates: [setting].into() }).collect())
}

/// Fails if `after` has dropped a column that is a cluster key in `before`, unless the list of
/// cluster keys has changed too.
pub(crate) fn check_keys_survive(before: &TableMetadata, after: &TableMetadata) -> Result<()> {
    if before.properties().get(CLUSTER_BY.key) != after.properties().get(CLUSTER_BY.key) {
        return Ok(());
    }
    let keys = cluster_keys(before).unwrap_or_default().into_iter();
    let mut dropped = keys.filter(|id| after.schema().column_by_id(*id).is_none());
    let Some(column) = dropped.find_map(|id| before.schema().column_by_id(id)) else {
        return Ok(());
    };
    let cause = "the table is clustered by it; change the cluster keys first";
    Err(Error::invalid(cause).in_column(column.name()))
}
