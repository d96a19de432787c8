use std::sync::Arc;

use growler_format::PrimitiveType;
use parquet::file::statistics::Statistics;
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::SchemaDescriptor;

use super::*;

/// Computes the metrics of an `int` column. Each item of `groups` is the statistics of one row
/// group of 10 rows.
fn metrics(groups: &[Option<Statistics>]) -> ColumnMetrics {
    let schema = parse_message_type("message table { optional int32 x; }").unwrap();
    let column = SchemaDescriptor::new(Arc::new(schema)).column(0);
    let chunks = groups.iter().cloned().map(|statistics| {
        let chunk = ColumnChunkMetaData::builder(column.clone()).set_num_values(10);
        statistics.into_iter().fold(chunk, |chunk, it| chunk.set_statistics(it)).build().unwrap()
    });
    let chunks: Vec<_> = chunks.collect();
    let leaf = Leaf {
        field_id: 1,
        ty: PrimitiveType::Int,
        mode: MetricsMode::Bounds(16),
        is_repeated: false,
    };
    leaf_metrics(&leaf, &chunks.iter().map(|chunk| (chunk, 0)).collect::<Vec<_>>())
}

fn group(bounds: Option<(i32, i32)>, nulls: Option<u64>) -> Option<Statistics> {
    let (min, max) = bounds.unzip();
    Some(Statistics::int32(min, max, None, nulls, false))
}

fn bounds(metrics: ColumnMetrics) -> [Option<i32>; 2] {
    [metrics.lower_bound, metrics.upper_bound]
        .map(|it| Some(i32::from_le_bytes(it?.try_into().unwrap())))
}

#[test]
fn row_groups_add_up_and_one_of_nulls_needs_no_bounds() {
    let found = metrics(&[
        group(Some((3, 9)), Some(1)),
        group(None, Some(10)),
        group(Some((-1, 4)), Some(0)),
    ]);
    assert_eq!((found.value_count, found.null_count), (Some(30), Some(11)));
    assert_eq!(bounds(found), [Some(-1), Some(9)]);
}

#[test]
fn a_row_group_without_statistics_leaves_only_the_value_count() {
    let found = metrics(&[group(Some((3, 9)), Some(1)), None]);
    assert_eq!((found.value_count, found.null_count), (Some(20), None));
    assert_eq!(bounds(found), [None, None]);
}

#[test]
fn a_row_group_without_a_null_count_leaves_the_bounds() {
    let found = metrics(&[group(Some((3, 9)), Some(1)), group(Some((0, 1)), None)]);
    assert_eq!(found.null_count, None);
    assert_eq!(bounds(found), [Some(0), Some(9)]);
}

#[test]
fn a_row_group_without_bounds_is_not_taken_for_all_null() {
    let found = metrics(&[group(Some((3, 9)), Some(1)), group(None, Some(2))]);
    assert_eq!(found.null_count, Some(3));
    assert_eq!(bounds(found), [None, None]);
}
