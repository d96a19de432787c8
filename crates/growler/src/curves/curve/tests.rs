use std::sync::Arc;

use arrow::array::{Float64Array, Int64Array, StringArray};

use super::*;

/// Returns every cell of a grid, in the order in which `curve` visits them. The grid has `axes`
/// dimensions of `side` cells each. `key` turns the cells' coordinates on one axis into a column.
fn walk(curve: Curve, axes: u32, side: i64, key: impl Fn(Vec<i64>) -> ArrayRef) -> Vec<Vec<i64>> {
    let cell = |number: i64| (0..axes).map(|axis| number / side.pow(axis) % side).collect();
    let cells: Vec<Vec<i64>> = (0..side.pow(axes)).map(cell).collect();
    let column = |axis| key(cells.iter().map(|cell| cell[axis as usize]).collect());
    let keys: Vec<ArrayRef> = (0..axes).map(column).collect();
    let positions = CurvePositions::new(curve, &keys).of(&keys);
    let mut visits: Vec<_> = positions.values().iter().zip(cells).collect();
    visits.sort();
    assert!(visits.windows(2).all(|pair| pair[0].0 < pair[1].0), "two cells share a position");
    visits.into_iter().map(|(_, cell)| cell).collect()
}

fn longs(values: Vec<i64>) -> ArrayRef {
    Arc::new(Int64Array::from(values))
}

#[test]
fn the_hilbert_curve_only_steps_to_a_neighbour() {
    for (axes, side) in [(1, 64), (2, 32), (3, 8), (5, 4), (8, 2)] {
        for pair in walk(Curve::Hilbert, axes, side, longs).windows(2) {
            let distance: u64 = pair[0].iter().zip(&pair[1]).map(|(a, b)| a.abs_diff(*b)).sum();
            assert_eq!(distance, 1, "{pair:?}");
        }
    }
}

#[test]
fn z_order_interleaves_bits() {
    let start = [[0, 0], [0, 1], [1, 0], [1, 1], [0, 2], [0, 3], [1, 2], [1, 3], [2, 0]];
    assert_eq!(walk(Curve::ZOrder, 2, 4, longs)[..9], start);
}

#[test]
fn only_the_order_of_values_counts() {
    let skewed = |values: Vec<i64>| -> ArrayRef {
        let value = |it: i64| if it == 15 { f64::NAN } else { (it as f64 * 9.0).exp() };
        Arc::new(values.into_iter().map(|it| (it > 0).then(|| value(it))).collect::<Float64Array>())
    };
    let prefixed = |values: Vec<i64>| -> ArrayRef {
        let text = values.iter().map(|it| format!("{}{it:02}", "prefix/".repeat(20)));
        Arc::new(StringArray::from_iter_values(text))
    };
    let plain = walk(Curve::Hilbert, 2, 16, longs);
    assert_eq!(walk(Curve::Hilbert, 2, 16, skewed), plain);
    assert_eq!(walk(Curve::Hilbert, 2, 16, prefixed), plain);
}

#[test]
fn values_that_the_sample_lacks_keep_their_order() {
    let positions = CurvePositions::new(Curve::Hilbert, &[longs(vec![10, 20, 20])]);
    let positions = positions.of(&[longs(vec![5, 10, 15, 20, 25])]);
    assert!(positions.values().is_sorted_by(|a, b| a < b), "{positions:?}");
    let unsampled = CurvePositions::new(Curve::ZOrder, &[longs(Vec::new())]);
    assert_eq!(unsampled.of(&[longs(vec![1, 2])]).values(), &[0, 0]);
}
