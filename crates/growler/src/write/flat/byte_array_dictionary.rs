//! Building the Parquet dictionary of a column of text or bytes.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// The length that comes before each value in Parquet's plain encoding.
pub(super) const LENGTH_BYTES: usize = size_of::<u32>();

/// Values in Parquet's plain encoding, which data pages and dictionary pages share.
#[derive(Default)]
pub(super) struct PlainValues {
    pub(super) bytes: Vec<u8>,
    /// Where each value ends in `bytes`.
    ends: Vec<usize>,
}

impl PlainValues {
    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(super) fn get(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start + LENGTH_BYTES..self.ends[index]]
    }

    pub(super) fn push(&mut self, value: &[u8]) {
        self.bytes.extend_from_slice(&(value.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(value);
        self.ends.push(self.bytes.len());
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }
}

#[derive(Default)]
pub(super) struct ByteArrayDictionary {
    pub(super) entries: PlainValues,
    /// The index of each entry, found by the hash of its value.
    indices: HashTable<u32>,
    hasher: RandomState,
}

impl ByteArrayDictionary {
    /// Returns the index of `value`, which is first added if it is new.
    pub(super) fn look_up(&mut self, value: &[u8]) -> u32 {
        let Self { entries, indices, hasher } = self;
        let hash = hasher.hash_one(value);
        if let Some(index) = indices.find(hash, |index| entries.get(*index as usize) == value) {
            return *index;
        }
        let index = entries.len() as u32;
        entries.push(value);
        indices.insert_unique(hash, index, |index| hasher.hash_one(entries.get(*index as usize)));
        index
    }
}
