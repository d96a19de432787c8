//! Checking data in Parquet's RLE/bit-packing hybrid encoding, which holds repetition levels,
//! definition levels and dictionary keys.
//!
//! Each function returns `None` if the bytes are damaged.

use crate::parquet_file::varint::take_varint;

/// Numbers of `width` bits each, in runs.
#[derive(Clone, Copy)]
pub(super) struct Runs<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) width: usize,
}

enum EncodedRun<'a> {
    Repeated(u64),
    Packed(&'a [u8]),
}

impl<'a> Runs<'a> {
    /// Checks that the runs hold at least `count` numbers, without unpacking any.
    pub(super) fn check(self, count: usize) -> Option<()> {
        self.walk(count, |_, _| Some(()))
    }

    /// Counts how many of the first `count` numbers equal `highest`. Returns `None` if any of them
    /// exceeds `highest`.
    pub(super) fn count_highest(self, count: usize, highest: u64) -> Option<usize> {
        let mut found = 0;
        self.walk(count, |run, length| {
            match run {
                EncodedRun::Repeated(number) if number > highest => return None,
                EncodedRun::Repeated(number) => found += if number == highest { length } else { 0 },
                EncodedRun::Packed(bytes) if (self.width, highest) == (1, 1) => {
                    let whole = bytes[..length / 8].iter().map(|byte| byte.count_ones());
                    let last = unpack(bytes, length / 8 * 8, length % 8);
                    found += (whole.sum::<u32>() + last.count_ones()) as usize;
                }
                EncodedRun::Packed(bytes) => {
                    for index in 0..length {
                        let number = unpack(bytes, index * self.width, self.width);
                        (number <= highest).then_some(())?;
                        found += usize::from(number == highest);
                    }
                }
            }
            Some(())
        })?;
        Some(found)
    }

    /// Calls `visit` with each run and its length, until the runs have covered `count` numbers. The
    /// headers of any later runs are checked too, because decoders read ahead into them.
    fn walk(
        self,
        count: usize,
        mut visit: impl FnMut(EncodedRun<'a>, usize) -> Option<()>,
    ) -> Option<()> {
        let mut bytes = self.bytes;
        let mut left = count;
        // Some writers add zeros after the last run, so a zero header ends the loop once all the
        // numbers are found. Other writers cut the last run short, so `body` may have fewer than
        // `size` bytes.
        while bytes.first().is_some_and(|header| *header != 0 || left > 0) {
            let header = take_varint(&mut bytes).filter(|it| *it <= u32::MAX.into())? as usize;
            let (size, length) = match header & 1 {
                1 => (header / 2 * self.width, (header / 2 * 8).min(left)),
                _ => (self.width.div_ceil(8), (header / 2).min(left)),
            };
            let body = bytes.split_off(..size.min(bytes.len()))?;
            if length > 0 {
                let run = match header & 1 {
                    1 if body.len() * 8 >= length * self.width => EncodedRun::Packed(body),
                    0 if body.len() == size => EncodedRun::Repeated(unpack(body, 0, size * 8)),
                    _ => return None,
                };
                visit(run, length)?;
                left -= length;
            }
        }
        (left == 0).then_some(())
    }
}

/// Reads the number of `width` bits, at most 32, that starts at bit `start`. Bits past the end of
/// `bytes` count as zero.
pub(super) fn unpack(bytes: &[u8], start: usize, width: usize) -> u64 {
    let bytes = bytes.get(start / 8..).unwrap_or_default();
    let word = match bytes.first_chunk() {
        Some(word) => u64::from_le_bytes(*word),
        None => bytes.iter().rfold(0, |high, byte| high << 8 | u64::from(*byte)),
    };
    word >> (start % 8) & ((1 << width) - 1)
}
