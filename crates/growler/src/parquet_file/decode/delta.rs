//! Checking data in Parquet's delta encoding for damage. The encoding stores a first number, and
//! then blocks of bit-packed differences.

use super::runs::unpack;
use crate::parquet_file::varint::{take_signed, take_varint};

/// Skips `count` delta-encoded numbers at the start of `bytes`. Returns `None` if they are damaged.
pub(super) fn take_numbers(bytes: &mut &[u8], count: usize) -> Option<()> {
    let header = Header::take(bytes, count)?;
    header.take_blocks(bytes, |_| Some(()))
}

/// Takes `count` delta-encoded lengths from the start of `bytes`, and returns their sum. Returns
/// `None` if they are damaged or one is negative.
pub(super) fn take_lengths(bytes: &mut &[u8], count: usize) -> Option<u64> {
    let header = Header::take(bytes, count)?;
    let mut length = header.first as i32;
    let mut sum = if count > 0 { u64::try_from(length).ok()? } else { 0 };
    header.take_blocks(bytes, |Miniblock { bytes, width, count, least }| {
        (width <= 32).then_some(())?;
        for index in 0..count {
            let difference = least.wrapping_add(unpack(bytes, index * width, width) as i64);
            length = length.wrapping_add(difference as i32);
            sum += u64::try_from(length).ok()?;
        }
        Some(())
    })?;
    Some(sum)
}

struct Header {
    miniblocks: usize,
    per_miniblock: usize,
    count: usize,
    first: i64,
}

/// A group of bit-packed differences. Add `least`, the block's smallest difference, to a stored
/// number to get the real difference.
struct Miniblock<'a> {
    bytes: &'a [u8],
    width: usize,
    count: usize,
    least: i64,
}

impl Header {
    fn take(bytes: &mut &[u8], count: usize) -> Option<Self> {
        let mut take_count = || Some(u32::try_from(take_varint(bytes)?).ok()? as usize);
        let [per_block, miniblocks, found] = [take_count()?, take_count()?, take_count()?];
        let per_miniblock = per_block.checked_div(miniblocks)?;
        let first = take_signed(bytes)?;
        let is_sound = found == count && (per_miniblock > 0 || count <= 1);
        is_sound.then_some(Self { miniblocks, per_miniblock, count, first })
    }

    fn take_blocks(
        &self,
        bytes: &mut &[u8],
        mut visit: impl FnMut(Miniblock<'_>) -> Option<()>,
    ) -> Option<()> {
        let mut left = self.count.saturating_sub(1);
        while left > 0 {
            let least = take_signed(bytes)?;
            let widths = bytes.split_off(..self.miniblocks)?;
            // Visit only the miniblocks that hold numbers. The last block also lists widths for its
            // unused miniblocks, and those widths may be garbage.
            for width in widths.iter().take(left.div_ceil(self.per_miniblock)) {
                let width = usize::from(*width);
                let count = left.min(self.per_miniblock);
                let body = bytes.split_off(..(self.per_miniblock * width / 8).min(bytes.len()))?;
                (body.len() * 8 >= count * width).then_some(())?;
                visit(Miniblock { bytes: body, width, count, least })?;
                left -= count;
            }
        }
        Some(())
    }
}
