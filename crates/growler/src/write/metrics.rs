//! A file's column metrics, from its Parquet footer.

use growler_format::manifest::ColumnMetrics;
use growler_format::properties::MetricsMode;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};

use super::settings::Leaf;
use crate::parquet_file::footer::chunk_bounds;

/// Computes each column's metrics. A footer has no NaN counts, so the caller supplies them in
/// `nans`, indexed by row group and then by column.
pub(crate) fn column_metrics(
    leaves: &[Leaf],
    groups: &[RowGroupMetaData],
    nans: &[Vec<i64>],
) -> Vec<ColumnMetrics> {
    let wanted = leaves.iter().enumerate().filter(|(_, leaf)| leaf.mode != MetricsMode::None);
    let metrics = wanted.map(|(index, leaf)| {
        let chunks =
            groups.iter().zip(nans).map(|(group, nans)| (group.column(index), nans[index]));
        let mut metrics = leaf_metrics(leaf, &chunks.collect::<Vec<_>>());
        // Add up the sizes of all the field's Parquet columns, since a variant has several.
        let own = index
            ..index + leaves[index..].iter().take_while(|it| it.field_id == leaf.field_id).count();
        let chunks = groups.iter().flat_map(|group| &group.columns()[own.clone()]);
        metrics.size = Some(chunks.map(ColumnChunkMetaData::compressed_size).sum());
        metrics
    });
    let mut columns: Vec<ColumnMetrics> = metrics.collect();
    columns.sort_by_key(|column| column.field_id);
    columns
}

/// Combines one column's metrics over all row groups. Omits a metric that any row group lacks.
fn leaf_metrics(leaf: &Leaf, chunks: &[(&ColumnChunkMetaData, i64)]) -> ColumnMetrics {
    let mut metrics = ColumnMetrics::new(leaf.field_id);

    // For a column inside a list or map, Parquet counts an empty list as a null. The column's
    // counts would therefore be wrong in a manifest, so only its size is recorded.
    if leaf.is_repeated {
        return metrics;
    }
    let nulls =
        |chunk: &ColumnChunkMetaData| i64::try_from(chunk.statistics()?.null_count_opt()?).ok();
    metrics.value_count = Some(chunks.iter().map(|(chunk, _)| chunk.num_values()).sum());
    metrics.null_count = chunks.iter().map(|(chunk, _)| nulls(chunk)).sum();
    metrics.nan_count = leaf.ty.is_floating().then(|| chunks.iter().map(|(_, nans)| nans).sum());

    if let MetricsMode::Bounds(width) = leaf.mode {
        let with_values = chunks
            .iter()
            .filter(|(chunk, nans)| nulls(chunk).map(|it| it + nans) != Some(chunk.num_values()));
        let side = |side: usize| -> Option<Vec<_>> {
            let bounds = with_values
                .clone()
                .map(|(chunk, _)| chunk_bounds(&leaf.ty, chunk.statistics()?)[side]);
            bounds.map(|bound| bound.filter(|bound| !bound.is_nan())).collect()
        };
        let lowest = side(0).and_then(|bounds| bounds.into_iter().min());
        let highest = side(1).and_then(|bounds| bounds.into_iter().max());
        let lower = lowest.map(|bound| bound.shortened_lower_bound(&leaf.ty, width));
        let upper = highest.and_then(|bound| bound.shortened_upper_bound(&leaf.ty, width));
        metrics.lower_bound = lower.map(|bound| bound.as_ref().to_bytes(&leaf.ty));
        metrics.upper_bound = upper.map(|bound| bound.as_ref().to_bytes(&leaf.ty));
    }
    metrics
}

#[cfg(test)]
mod tests;
