//! Building the Parquet dictionary of a column of numbers: a hash table that gives each distinct
//! value an index.

use super::number::Number;

const VACANT: u32 = u32::MAX;
/// The minimum number of slots per value, for a small hash table and for a large one. A table is
/// small while it has fewer than [`SPARSE_SLOTS`] slots. A small table is kept sparse, so that
/// nearly every search ends at its first slot. A large table is kept denser, so that it still fits
/// in the processor's cache.
const SLOTS_PER_VALUE: [usize; 2] = [16, 4];
const SPARSE_SLOTS: usize = 1 << 13;

pub(super) struct NumberDictionary<N> {
    values: Vec<N>,
    /// The hash table, with open addressing. Each slot holds a position in `values`, or `VACANT`.
    /// The length is a power of two.
    slots: Vec<u32>,
}

impl<N: Number> NumberDictionary<N> {
    pub(super) fn new() -> Self {
        Self { values: Vec::new(), slots: vec![VACANT; 512] }
    }

    pub(super) fn values(&self) -> &[N] {
        &self.values
    }

    /// Appends to `indices` the dictionary index of each of `values`. New values are first added to
    /// the dictionary.
    pub(super) fn look_up(&mut self, values: &[N], indices: &mut Vec<u32>) {
        let start = indices.len();
        indices.resize(start + values.len(), 0);
        let indices = &mut indices[start..];
        let mut done = 0;
        loop {
            done += self.look_up_known(&values[done..], &mut indices[done..]);
            let Some(new) = values.get(done) else { return };
            self.insert(*new);
        }
    }

    /// Looks up `values` until one is not in the dictionary. Returns how many were found.
    fn look_up_known(&self, values: &[N], indices: &mut [u32]) -> usize {
        let mask = self.slots.len() - 1;
        for (row, (value, index)) in values.iter().zip(indices).enumerate() {
            let mut slot = hash(*value);
            loop {
                *index = self.slots[slot & mask];
                match self.values.get(*index as usize) {
                    Some(known) if known.bits() == value.bits() => break,
                    Some(_) => slot += 1,
                    None => return row,
                }
            }
        }
        values.len()
    }

    fn insert(&mut self, value: N) {
        let slots_per_value = SLOTS_PER_VALUE[usize::from(self.slots.len() >= SPARSE_SLOTS)];
        if self.values.len() * slots_per_value >= self.slots.len() {
            self.slots = vec![VACANT; self.slots.len() * 4];
            (0..self.values.len()).for_each(|position| self.place(position));
        }
        self.values.push(value);
        self.place(self.values.len() - 1);
    }

    fn place(&mut self, position: usize) {
        let mut slot = hash(self.values[position]);
        let mask = self.slots.len() - 1;
        while self.slots[slot & mask] != VACANT {
            slot += 1;
        }
        self.slots[slot & mask] = position as u32;
    }
}

/// A multiplicative hash. It mixes in the high half of the product, since floats such as 1.0 and
/// 2.0 differ only in their high bits.
#[inline(always)]
fn hash(value: impl Number) -> usize {
    let product = u128::from(value.bits() ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    ((product >> 64) as u32 ^ (product >> 32) as u32) as usize
}
