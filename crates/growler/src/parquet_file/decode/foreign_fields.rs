//! Reading a footer whose writer put a field of its own in each column's metadata.
//!
//! Dremio used field 15 for a list before Parquet gave that number to a bloom filter's length. Thrift
//! says to skip a field of an unexpected type, but the `parquet` crate reads on and loses its place.

use crate::parquet_file::varint::take_varint;

/// The Thrift field ids that lead from the footer to Dremio's field: the row groups, their columns,
/// a column's metadata, and the field itself.
const PATH: [u8; 4] = [4, 1, 3, 15];
const MAX_DEPTH: usize = 32;
const LIST: u8 = 9;
const STRUCT: u8 = 12;

/// Returns `footer` with each of Dremio's fields renumbered, so that the reader skips it as
/// unknown. The later fields of the same struct are then skipped too, but they are all optional.
/// Returns `None` if the footer has no such field.
pub(crate) fn without_foreign_fields(footer: &[u8]) -> Option<Vec<u8>> {
    let mut walk = Walk { rest: footer, path: Vec::new(), found: Vec::new() };
    walk.value(STRUCT)?;
    let mut renumbered = footer.to_vec();
    // The upper four bits of a field's first byte hold the distance from the previous field's id.
    // Set them to the maximum, which gives the field an unknown id.
    walk.found.iter().for_each(|from_end| renumbered[footer.len() - from_end] |= 0xf0);
    (!walk.found.is_empty()).then_some(renumbered)
}

/// A pass over Thrift's compact encoding.
struct Walk<'a> {
    rest: &'a [u8],
    path: Vec<u8>,
    /// The distance of each foreign field from the end of the footer.
    found: Vec<usize>,
}

impl Walk<'_> {
    fn value(&mut self, kind: u8) -> Option<()> {
        let length = match kind {
            // A boolean field has no bytes of its own, since its type code holds its value.
            1 | 2 => 0,
            3 => 1,
            4..=6 => take_varint(&mut self.rest).map(|_| 0)?,
            7 => 8,
            8 => usize::try_from(take_varint(&mut self.rest)?).ok()?,
            LIST => return self.list(),
            STRUCT if self.path.len() < MAX_DEPTH => return self.fields(),
            _ => return None,
        };
        self.rest.split_off(..length).map(drop)
    }

    fn list(&mut self) -> Option<()> {
        let header = *self.rest.split_off_first()?;
        let items =
            if header >> 4 == 15 { take_varint(&mut self.rest)? } else { (header >> 4).into() };
        // In a list, a boolean takes one byte, so treat it as type 3, a byte. Refuse a list of
        // lists, which no Parquet footer has.
        let kind = Some((header & 15).max(3)).filter(|kind| *kind != LIST)?;
        (0..items).try_for_each(|_| self.value(kind))
    }

    fn fields(&mut self) -> Option<()> {
        let mut id = 0_u8;
        loop {
            let header = *self.rest.split_off_first()?;
            if header == 0 {
                return Some(());
            }
            id = id.checked_add(header >> 4).filter(|_| header >> 4 > 0)?;
            self.path.push(id);
            if self.path == PATH && header & 15 == LIST {
                self.found.push(self.rest.len() + 1);
            }
            self.value(header & 15)?;
            self.path.pop();
        }
    }
}
