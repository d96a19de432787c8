//! Reading and skipping Avro's binary encoding.

use super::Node;
use crate::Error;

/// The error for truncated or invalid bytes. It has no fields, so that results fit in registers.
#[derive(Debug)]
pub(crate) struct Malformed;

pub(crate) type Decoded<T> = Result<T, Malformed>;

impl From<Malformed> for Error {
    fn from(_: Malformed) -> Self {
        Self::corrupt("the Avro data is damaged or cut short")
    }
}

/// The bytes that are still to be read.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cursor<'a> {
    pub(crate) rest: &'a [u8],
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub(crate) fn new(rest: &'a [u8]) -> Self {
        Self { rest }
    }

    #[inline(always)]
    pub(crate) fn long(&mut self) -> Decoded<i64> {
        let unzigzag = |bits: u64| (bits >> 1) as i64 ^ -((bits & 1) as i64);
        if let [first @ ..0x80, rest @ ..] = self.rest {
            self.rest = rest;
            return Ok(unzigzag(u64::from(*first)));
        }
        let mut bits = 0;
        for (index, byte) in self.rest.iter().take(10).enumerate() {
            bits |= u64::from(byte & 0x7f) << (7 * index);
            if *byte < 0x80 {
                self.rest = &self.rest[index + 1..];
                return Ok(unzigzag(bits));
            }
        }
        Err(Malformed)
    }

    #[inline(always)]
    pub(crate) fn int(&mut self) -> Decoded<i32> {
        self.long()?.try_into().map_err(|_| Malformed)
    }

    #[inline(always)]
    pub(crate) fn length(&mut self) -> Decoded<usize> {
        self.long()?.try_into().map_err(|_| Malformed)
    }

    #[inline(always)]
    pub(crate) fn take(&mut self, length: usize) -> Decoded<&'a [u8]> {
        let (taken, rest) = self.rest.split_at_checked(length).ok_or(Malformed)?;
        self.rest = rest;
        Ok(taken)
    }

    #[inline(always)]
    pub(crate) fn array<const N: usize>(&mut self) -> Decoded<[u8; N]> {
        self.take(N)?.try_into().map_err(|_| Malformed)
    }

    #[inline(always)]
    pub(crate) fn bytes(&mut self) -> Decoded<&'a [u8]> {
        let length = self.length()?;
        self.take(length)
    }

    pub(crate) fn string(&mut self) -> Decoded<&'a str> {
        std::str::from_utf8(self.bytes()?).map_err(|_| Malformed)
    }

    /// Returns the type of the next value, which the schema declares as `node`. If `node` is a
    /// union, this consumes the branch index and returns that branch's type.
    #[inline(always)]
    pub(crate) fn branch<'n>(&mut self, node: &'n Node) -> Decoded<&'n Node> {
        match node {
            Node::Union(branches) => branches.get(self.length()?).ok_or(Malformed),
            _ => Ok(node),
        }
    }

    /// Starts the next block of an array or map, and returns its number of items, or 0 at the end.
    #[inline(always)]
    pub(crate) fn block(&mut self) -> Decoded<usize> {
        let count = self.long()?;
        if count < 0 {
            let _size_in_bytes = self.long()?;
        }
        // Each item takes at least one byte, so refuse a count above the number of bytes left. A
        // corrupt count then cannot waste much time or memory.
        let count = usize::try_from(count.unsigned_abs()).ok();
        count.filter(|count| *count <= self.rest.len()).ok_or(Malformed)
    }

    /// Calls `read` for each block of an array or map, with the number of its items.
    #[inline(always)]
    pub(crate) fn blocks(
        &mut self,
        mut read: impl FnMut(&mut Self, usize) -> Decoded<()>,
    ) -> Decoded<()> {
        while let count @ 1.. = self.block()? {
            let most_left = self.rest.len() - count;
            read(self, count)?;
            if self.rest.len() > most_left {
                return Err(Malformed);
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn items(&mut self, mut read: impl FnMut(&mut Self) -> Decoded<()>) -> Decoded<()> {
        self.blocks(|cursor, count| (0..count).try_for_each(|_| read(cursor)))
    }

    /// Skips `count` ints or longs without decoding them. A number ends at a byte whose top bit is
    /// clear, so this counts those bytes, eight at a time.
    #[inline(always)]
    pub(crate) fn skip_longs(&mut self, mut count: usize) -> Decoded<()> {
        const LOW_BITS: u64 = 0x0101_0101_0101_0101;
        while let (Some(word), 1..) = (self.rest.first_chunk::<8>(), count) {
            let last_bytes = (!u64::from_le_bytes(*word) >> 7) & LOW_BITS;
            // Byte N of `ended_by` counts the numbers that end in bytes 0 to N.
            let ended_by = last_bytes.wrapping_mul(LOW_BITS);
            let ended = (ended_by >> 56) as usize;
            if ended >= count {
                // The last number to skip ends within these eight bytes. Set the top bit of each
                // byte of `ended_by` that has reached `count`, and stop after the first such byte.
                // A loop over the bytes would be simpler, but the processor would usually
                // mispredict its exit.
                let enough = (ended_by + (0x80 - count as u64) * LOW_BITS) & (LOW_BITS << 7);
                return self.take(enough.trailing_zeros() as usize / 8 + 1).map(drop);
            }
            self.rest = &self.rest[8..];
            count -= ended;
        }
        let mut used = 0;
        while count > 0 {
            count -= usize::from(*self.rest.get(used).ok_or(Malformed)? < 0x80);
            used += 1;
        }
        self.rest = &self.rest[used..];
        Ok(())
    }

    pub(crate) fn skip(&mut self, node: &Node) -> Decoded<()> {
        match self.branch(node)? {
            Node::Null => Ok(()),
            Node::Boolean => self.take(1).map(drop),
            Node::Integer => self.long().map(drop),
            Node::Float => self.take(4).map(drop),
            Node::Double => self.take(8).map(drop),
            Node::Bytes => self.bytes().map(drop),
            Node::Fixed(length) => self.take(*length).map(drop),
            Node::Array(item) => self.items(|cursor| cursor.skip(item)),
            Node::Map(value) => {
                self.items(|cursor| cursor.bytes().and_then(|_key| cursor.skip(value)))
            }
            Node::Record(fields) => fields.iter().try_for_each(|field| self.skip(&field.node)),
            Node::Union(_) => Err(Malformed),
        }
    }

    /// Returns the bytes between this cursor and a later one.
    #[inline(always)]
    pub(crate) fn up_to(self, later: Self) -> Self {
        Self::new(&self.rest[..self.rest.len() - later.rest.len()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skipping_longs_ends_where_reading_them_does() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let bytes = Vec::from_iter((0..random.usize(..40)).map(|at| match at % 9 {
                0 => random.u8(..0x80),
                _ => random.u8(..),
            }));
            let count = random.usize(..20);
            let mut read = Cursor::new(&bytes);
            let mut skipped = Cursor::new(&bytes);
            let read = (0..count).try_for_each(|_| read.long().map(drop)).map(|()| read.rest);
            let skipped = skipped.skip_longs(count).map(|()| skipped.rest);
            assert_eq!(skipped.ok(), read.ok(), "{bytes:?}");
        }
    }

    #[test]
    fn items_that_take_no_bytes_are_refused() {
        // The first byte (4) starts a block of two items, and a count of 0 ends the array.
        assert!(Cursor::new(&[4, 1, 1, 0]).items(|cursor| cursor.long().map(drop)).is_ok());
        assert!(Cursor::new(&[4, 0, 0, 0]).items(|_| Ok(())).is_err());
    }
}
