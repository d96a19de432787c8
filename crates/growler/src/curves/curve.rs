//! Computing a row's position on a Hilbert or Z-order curve from its *keys*, the columns that the
//! table is clustered by. Sorting by position keeps rows with similar keys together.

use arrow::array::{Array, ArrayRef, UInt64Array};
use growler_format::properties::Curve;
use growler_format::{Value, ValueRef};

use crate::batch::Scalars;

/// Places rows on a space-filling curve. A row has one coordinate for each key: the rank of its
/// value among sampled values of that key. Only the order of the values counts, so skewed values or
/// a shared prefix do not crowd rows into one part of the curve.
pub(crate) struct CurvePositions {
    curve: Curve,
    /// The number of bits in each key's coordinate.
    bits: u32,
    keys: Vec<Quantiles>,
}

impl CurvePositions {
    /// `samples` has one array for each key, with the key's values in a random sample of rows.
    pub(crate) fn new(curve: Curve, samples: &[ArrayRef]) -> Self {
        let bits = (u64::BITS / samples.len().max(1) as u32).min(u16::BITS);
        Self { curve, bits, keys: samples.iter().map(|it| Quantiles::new(it, bits)).collect() }
    }

    /// The position of each row of `keys`, which has one array for each key.
    pub(crate) fn of(&self, keys: &[ArrayRef]) -> UInt64Array {
        let mut axes: Vec<Vec<u16>> =
            self.keys.iter().zip(keys).map(|(quantiles, key)| quantiles.of(key)).collect();
        if self.curve == Curve::Hilbert {
            hilbert(&mut axes, self.bits);
        }
        interleave(&axes, self.bits).into()
    }
}

/// Maps the values of one key to coordinates, by their rank in a sample.
struct Quantiles {
    /// The sample's distinct values, in ascending order.
    values: Vec<Value>,
    /// The coordinate for null comes first. After it, coordinates alternate between a gap and a
    /// sampled value: below `values[0]`, at `values[0]`, between `values[0]` and `values[1]`, and
    /// so on. The last is for anything above the greatest sampled value.
    coordinates: Vec<u16>,
}

impl Quantiles {
    fn new(sample: &dyn Array, bits: u32) -> Self {
        let scalars = Scalars::new(sample);
        let rows = sample.len();
        let mut sorted: Vec<ValueRef<'_>> = (0..rows).filter_map(|row| scalars.get(row)).collect();
        sorted.sort_unstable();
        // Equal values cover a range of ranks. Give them all the coordinate of that range's middle,
        // so that their rows stay together.
        let middle = |from: usize, to: usize| {
            ((((from + to) as u64) << bits) / (2 * rows as u64 + 1)) as u16
        };
        let mut below = rows - sorted.len();
        let mut values = Vec::new();
        let mut coordinates = vec![middle(0, below)];
        for equal in sorted.chunk_by(|a, b| a == b) {
            values.push(equal[0].to_value());
            coordinates.extend([middle(below, below), middle(below, below + equal.len())]);
            below += equal.len();
        }
        coordinates.push(middle(rows, rows));
        Self { values, coordinates }
    }

    fn of(&self, key: &dyn Array) -> Vec<u16> {
        let scalars = Scalars::new(key);
        let place = |value: ValueRef<'_>| {
            let below = self.values.partition_point(|it| it.as_ref() < value);
            1 + 2 * below
                + usize::from(self.values.get(below).is_some_and(|it| it.as_ref() == value))
        };
        (0..key.len()).map(|row| self.coordinates[scalars.get(row).map_or(0, place)]).collect()
    }
}

/// Transforms the coordinates so that interleaving their bits gives the distance along the Hilbert
/// curve (Skilling, "Programming the Hilbert curve", 2004). Each step runs over all rows without
/// branching.
fn hilbert(axes: &mut [Vec<u16>], bits: u32) {
    let Some((first, others)) = axes.split_first_mut() else { return };
    let where_set = |value: u16, bit: u32| ((value >> bit) & 1).wrapping_neg();
    for bit in (1..bits).rev() {
        let lower = (1 << bit) - 1;
        first.iter_mut().for_each(|first| *first ^= lower & where_set(*first, bit));
        for other in others.iter_mut() {
            for (first, other) in first.iter_mut().zip(other) {
                let reflects = where_set(*other, bit);
                let exchanged = (*first ^ *other) & lower & !reflects;
                *first ^= exchanged | (lower & reflects);
                *other ^= exchanged;
            }
        }
    }
    // The bits, in interleaved order, now form the Gray code of the distance. Decode it by
    // replacing each bit with the XOR of itself and all the bits before it.
    let mut parity = first.clone();
    for other in others {
        other.iter_mut().zip(&mut parity).for_each(|(other, parity)| {
            *parity ^= *other;
            *other = *parity;
        });
    }
    for parity in &mut parity {
        *parity = [1, 2, 4, 8].iter().fold(*parity >> 1, |bits, shift| bits ^ (bits >> shift));
    }
    for axis in axes {
        axis.iter_mut().zip(&parity).for_each(|(value, parity)| *value ^= parity);
    }
}

fn interleave(axes: &[Vec<u16>], bits: u32) -> Vec<u64> {
    let mut positions = vec![0_u64; axes.first().map_or(0, Vec::len)];
    for bit in (0..bits).rev() {
        for axis in axes {
            for (position, value) in positions.iter_mut().zip(axis) {
                *position = (*position << 1) | u64::from((value >> bit) & 1);
            }
        }
    }
    positions
}

#[cfg(test)]
mod tests;
