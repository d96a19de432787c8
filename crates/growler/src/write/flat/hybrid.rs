//! Writing Parquet's RLE/bit-packing hybrid encoding, for definition levels and dictionary indices.
//!
//! A repeated value gets an RLE run only if it repeats many times. Everything else is bit-packed:
//! zstd compresses short repeats better than RLE does, and long bit-packed runs are quick to write
//! and to read.

use arrow::buffer::BooleanBuffer;

use crate::parquet_file::varint::write_varint;

const SHORTEST_REPEAT: usize = 256;
/// The search for repeats advances by this many values. It is a multiple of 8 because every packed
/// run but the last must hold a multiple of 8 values.
const STEP: usize = 128;

/// Writes the definition levels of a top-level column. `present` has a set bit for each non-null
/// row, and `values` is the number of those rows.
pub(super) fn write_levels(present: &BooleanBuffer, values: usize, page: &mut Vec<u8>) {
    let start = page.len() + 4;
    page.resize(start, 0);
    if values == 0 || values == present.len() {
        write_repeat(u32::from(values > 0), present.len(), 1, page);
    } else {
        let groups = present.len().div_ceil(8);
        write_varint(groups << 1 | 1, page);
        page.extend_from_slice(&present.sliced()[..groups]);
    }
    let length = (page.len() - start) as u32;
    page[start - 4..start].copy_from_slice(&length.to_le_bytes());
}

/// The bit width of an index into a dictionary of `entries` values. A width above 16 is rounded up
/// to whole bytes. Whole bytes are faster to pack, and zstd compresses the padding away.
pub(super) fn bit_width(entries: usize) -> usize {
    match entries.saturating_sub(1).max(1).ilog2() as usize + 1 {
        narrow @ ..=16 => narrow,
        wide => wide.next_multiple_of(8),
    }
}

pub(super) fn write_indices(indices: &[u32], entries: usize, page: &mut Vec<u8>) {
    let width = bit_width(entries);
    page.push(width as u8);
    let mut written = 0;
    let mut next = 0;
    while let Some(rest @ [first, ..]) = indices.get(next..) {
        let repeats = rest.iter().position(|index| index != first).unwrap_or(rest.len());
        if repeats >= SHORTEST_REPEAT {
            write_packed(&indices[written..next], width, page);
            write_repeat(*first, repeats, width, page);
            written = next + repeats;
        }
        next = written.max(next + STEP);
    }
    write_packed(&indices[written..], width, page);
}

fn write_repeat(value: u32, count: usize, width: usize, page: &mut Vec<u8>) {
    write_varint(count << 1, page);
    page.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8)]);
}

fn write_packed(values: &[u32], width: usize, page: &mut Vec<u8>) {
    if values.is_empty() {
        return;
    }
    let (groups, rest) = values.as_chunks::<8>();
    let padded =
        (!rest.is_empty()).then(|| std::array::from_fn(|it| rest.get(it).copied().unwrap_or(0)));
    write_varint(values.len().div_ceil(8) << 1 | 1, page);
    for groups in [groups, padded.as_slice()] {
        macro_rules! by_width {
            ($($width:literal)*) => {
                match width {
                    $($width => pack::<$width>(groups, page),)*
                    _ => page.extend(groups.as_flattened().iter().flat_map(|it| it.to_le_bytes().into_iter().take(width / 8))),
                }
            };
        }
        by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
    }
}

fn pack<const WIDTH: usize>(groups: &[[u32; 8]], page: &mut Vec<u8>) {
    let start = page.len();
    page.resize(start + groups.len() * WIDTH, 0);
    for (group, packed) in groups.iter().zip(page[start..].as_chunks_mut::<WIDTH>().0) {
        let bits =
            group.iter().rev().fold(0, |bits: u128, value| bits << WIDTH | u128::from(*value));
        packed.copy_from_slice(&bits.to_le_bytes()[..WIDTH]);
    }
}
