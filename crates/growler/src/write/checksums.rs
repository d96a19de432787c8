//! Giving each Parquet page the CRC-32 of its body, which the `parquet` crate checks but cannot
//! write.

use bytes::Bytes;
use growler_format::{Error, Result};
use parquet::column::writer::ColumnCloseResult;

use super::varint::write_varint;
use crate::io::failure::Blame;

/// In Thrift's compact form: an `i32` whose field id follows that of the field before it.
const NEXT_I32: u8 = 0x15;
/// A field's header holds, in its upper half, how far its id lies past the one before.
const ONE_ID: u8 = 0x10;
const MOST_ADDED_BYTES: usize = 6;

/// A column chunk with its pages stamped, and described as it now lies, from offset 0.
pub(super) fn with_checksums(
    chunk: &[u8],
    mut closed: ColumnCloseResult,
) -> Result<(Bytes, ColumnCloseResult)> {
    let pages = &mut closed.offset_index.as_mut().ok_or_else(unexpected)?.page_locations;
    let data_bytes: usize = pages.iter().map(|page| page.compressed_page_size as usize).sum();
    let (dictionary, mut data) = (chunk.len().checked_sub(data_bytes))
        .map(|length| chunk.split_at(length))
        .ok_or_else(unexpected)?;

    let mut stamped = Vec::with_capacity(chunk.len() + (pages.len() + 1) * MOST_ADDED_BYTES);
    if !dictionary.is_empty() {
        stamp(dictionary, &mut stamped).ok_or_else(unexpected)?;
    }
    let data_offset = stamped.len() as i64;
    for page in pages {
        let (start, old) = (stamped.len(), data.split_off(..page.compressed_page_size as usize));
        old.and_then(|old| stamp(old, &mut stamped)).ok_or_else(unexpected)?;
        (page.offset, page.compressed_page_size) = (start as i64, (stamped.len() - start) as i32);
    }

    let uncompressed = closed.metadata.uncompressed_size() + (stamped.len() - chunk.len()) as i64;
    closed.bytes_written = stamped.len() as u64;
    closed.metadata = (closed.metadata.into_builder())
        .set_dictionary_page_offset((!dictionary.is_empty()).then_some(0))
        .set_data_page_offset(data_offset)
        .set_total_compressed_size(stamped.len() as i64)
        .set_total_uncompressed_size(uncompressed)
        .build()
        .or_invalid()?;
    Ok((stamped.into(), closed))
}

/// A page's header starts with its type, its size and its stored size. The checksum is field 4.
fn stamp(page: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let mut rest = page;
    let [_, _, stored_size] = [take_i32(&mut rest)?, take_i32(&mut rest)?, take_i32(&mut rest)?];
    let body = rest.get(rest.len().checked_sub(usize::try_from(stored_size).ok()?)?..)?;
    out.extend_from_slice(&page[..page.len() - rest.len()]);
    put_i32(crc32fast::hash(body) as i32, out);
    out.push(rest.split_off_first().filter(|next| **next >= 2 * ONE_ID)? - ONE_ID);
    out.extend_from_slice(rest);
    Some(())
}

fn take_i32(bytes: &mut &[u8]) -> Option<i32> {
    bytes.split_off_first().filter(|header| **header == NEXT_I32)?;
    let digits = bytes.split_off(..=bytes.iter().take(5).position(|byte| *byte < 0x80)?)?;
    let zigzag = digits.iter().rfold(0_u32, |high, byte| high << 7 | u32::from(byte & 0x7f));
    Some((zigzag >> 1) as i32 ^ -((zigzag & 1) as i32))
}

fn put_i32(number: i32, out: &mut Vec<u8>) {
    out.push(NEXT_I32);
    write_varint(((number << 1) ^ (number >> 31)) as u32 as usize, out);
}

fn unexpected() -> Error {
    Error::unsupported("the `parquet` crate laid out a column's pages in an unknown way")
}
