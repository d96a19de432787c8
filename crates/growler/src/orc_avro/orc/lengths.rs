//! Adding up a stream of lengths, in either of ORC's
//! [run-length encodings](https://orc.apache.org/specification/ORCv1/) for unsigned integers.

use crate::parquet_file::varint::{take_signed, take_varint};

pub(super) const BATCH_ROWS: usize = 8192;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Lengths {
    pub(super) count: u64,
    pub(super) sum: u64,
    pub(super) longest: u64,
    /// The largest sum of the lengths in any one batch of `BATCH_ROWS` values.
    pub(super) densest: u64,
}

impl Lengths {
    /// Adds up an encoded stream of lengths. Returns `None` if the stream is damaged.
    pub(super) fn of(mut encoded: &[u8], is_v2: bool) -> Option<Self> {
        let mut lengths = Self::default();
        let mut before_batch = 0;
        while let Some(header) = encoded.split_off_first() {
            for length in
                if is_v2 { run_v2(*header, &mut encoded)? } else { run_v1(*header, &mut encoded)? }
            {
                if lengths.count.is_multiple_of(BATCH_ROWS as u64) {
                    before_batch = lengths.sum;
                }
                lengths.count += 1;
                lengths.longest = lengths.longest.max(length);
                lengths.sum = lengths.sum.checked_add(length)?;
                lengths.densest = lengths.densest.max(lengths.sum - before_batch);
            }
        }
        Some(lengths)
    }
}

fn run_v1(header: u8, rest: &mut &[u8]) -> Option<Vec<u64>> {
    if header >= 0x80 {
        return (0..256 - u16::from(header)).map(|_| take_varint(rest)).collect();
    }
    let step = i64::from(rest.split_off_first()?.cast_signed());
    let first = take_varint(rest)?;
    (0..i64::from(header) + 3).map(|at| first.checked_add_signed(at * step)).collect()
}

fn run_v2(header: u8, rest: &mut &[u8]) -> Option<Vec<u64>> {
    const SHORT_REPEAT: u8 = 0;
    const DIRECT: u8 = 1;
    const PATCHED_BASE: u8 = 2;
    if header >> 6 == SHORT_REPEAT {
        let value = unpack(rest, 1, 8 * (usize::from(header >> 3) + 1))?[0];
        return Some(vec![value; usize::from(header & 7) + 3]);
    }
    let code = header >> 1 & 0x1f;
    let count = (usize::from(header & 1) << 8 | usize::from(*rest.split_off_first()?)) + 1;
    match header >> 6 {
        DIRECT => unpack(rest, count, width(code)),
        PATCHED_BASE => patched(rest, count, width(code)),
        _ => deltas(rest, count, code),
    }
}

/// Decodes a "patched base" run: offsets from a base value, and a list of patches that hold the
/// high bits of the few large offsets.
fn patched(rest: &mut &[u8], count: usize, bits: usize) -> Option<Vec<u64>> {
    let [third, fourth] = *rest.split_off(..2)?.first_chunk()?;
    let base_bits = 8 * (usize::from(third >> 5) + 1);
    let base = unpack(rest, 1, base_bits)?[0];
    // Refuse a base whose highest bit, the sign, is set, since no length is negative.
    let base = Some(base).filter(|base| base >> (base_bits - 1) == 0)?;
    let mut values = unpack(rest, count, bits)?;
    let patch_bits = width(third & 0x1f);
    let entry_bits = (0..32).map(width).find(|it| *it > patch_bits + usize::from(fourth >> 5))?;
    let mut position = 0;
    for entry in unpack(rest, usize::from(fourth & 0x1f), entry_bits)? {
        position += (entry >> patch_bits) as usize;
        let high = u128::from(entry & !(u64::MAX << patch_bits)) << bits;
        *values.get_mut(position)? |= u64::try_from(high).ok()?;
    }
    values.into_iter().map(|value| value.checked_add(base)).collect()
}

/// Decodes a first value and the steps from it, which are all equal if `code` is 0.
fn deltas(rest: &mut &[u8], count: usize, code: u8) -> Option<Vec<u64>> {
    let mut values = vec![take_varint(rest)?];
    let first_step = take_signed(rest)?;
    let sizes = match code {
        0 => vec![first_step.unsigned_abs(); count - 1],
        _ => [vec![first_step.unsigned_abs()], unpack(rest, count.checked_sub(2)?, width(code))?]
            .concat(),
    };
    for size in sizes {
        let last = values.last()?;
        values.push(if first_step < 0 { last.checked_sub(size) } else { last.checked_add(size) }?);
    }
    Some(values)
}

/// The number of bits that a five-bit code stands for.
fn width(code: u8) -> usize {
    match usize::from(code) {
        code @ ..24 => code + 1,
        code => [26, 28, 30, 32, 40, 48, 56, 64][code - 24],
    }
}

/// Takes `count` big-endian numbers of `bits` each, and the padding to a whole byte.
fn unpack(rest: &mut &[u8], count: usize, bits: usize) -> Option<Vec<u64>> {
    let mut bytes = rest.split_off(..(count * bits).div_ceil(8))?.iter();
    let mut buffer = 0_u128;
    let mut buffered = 0;
    let next = |_| {
        while buffered < bits {
            buffer = buffer << 8 | u128::from(*bytes.next()?);
            buffered += 8;
        }
        buffered -= bits;
        Some((buffer >> buffered) as u64 & u64::MAX >> (64 - bits))
    };
    (0..count).map(next).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_examples_of_the_specification_add_up() {
        let patched = [
            0x8e, 0x13, 0x2b, 0x21, 0x07, 0xd0, 0x1e, 0x00, 0x14, 0x70, 0x28, 0x32, 0x3c, 0x46,
            0x50, 0x5a, 0x64, 0x6e, 0x78, 0x82, 0x8c, 0x96, 0xa0, 0xaa, 0xb4, 0xbe, 0xfc, 0xe8,
        ];
        let cases: [(&[u8], bool, Vec<u64>); 7] = [
            (&[0x61, 0x00, 0x07], false, vec![7; 100]),
            (&[0x61, 0xff, 0x64], false, (1..=100).collect()),
            (&[0xfb, 0x02, 0x03, 0x06, 0x07, 0x0b], false, vec![2, 3, 6, 7, 11]),
            (&[0x0a, 0x27, 0x10], true, vec![10_000; 5]),
            (
                &[0x5e, 0x03, 0x5c, 0xa1, 0xab, 0x1e, 0xde, 0xad, 0xbe, 0xef],
                true,
                vec![23713, 43806, 57005, 48879],
            ),
            (
                &patched,
                true,
                [2030, 2000, 2020, 1_000_000]
                    .into_iter()
                    .chain((2040..=2190).step_by(10))
                    .collect(),
            ),
            (
                &[0xc6, 0x09, 0x02, 0x02, 0x22, 0x42, 0x42, 0x46],
                true,
                vec![2, 3, 5, 7, 11, 13, 17, 19, 23, 29],
            ),
        ];
        for (encoded, is_v2, values) in cases {
            let longest = *values.iter().max().unwrap();
            let sum = values.iter().sum();
            let expected = Lengths { count: values.len() as u64, sum, longest, densest: sum };
            assert_eq!(Lengths::of(encoded, is_v2), Some(expected));
            assert_eq!(Lengths::of(&encoded[..encoded.len() - 1], is_v2), None);
        }
    }
}
