//! Adding a CRC-32 checksum to each Parquet page. The `parquet` crate verifies page checksums, but
//! cannot write them.

use growler_format::{Error, Result};

use super::columns::EncodedChunk;
use crate::io::failure::WithKind;
use crate::parquet_file::varint::{take_next_i32, write_next_i32};

/// A Thrift field's header holds, in its upper four bits, the gap between the field's id and the
/// previous field's id. Subtracting this constant from the header reduces that gap by one.
const ONE_ID: u8 = 0x10;
const MOST_ADDED_BYTES: usize = 6;

/// Adds a checksum to each page of a column chunk, and updates the sizes and offsets in `closed`.
pub(super) fn with_checksums((chunk, mut closed): EncodedChunk) -> Result<EncodedChunk> {
    let pages = &mut closed.offset_index.as_mut().ok_or_else(unexpected)?.page_locations;
    let data_bytes: usize = pages.iter().map(|page| page.compressed_page_size as usize).sum();
    let (dictionary, mut data) = (chunk.len().checked_sub(data_bytes))
        .map(|length| chunk.split_at(length))
        .ok_or_else(unexpected)?;

    let mut output = Vec::with_capacity(chunk.len() + (pages.len() + 1) * MOST_ADDED_BYTES);
    if !dictionary.is_empty() {
        copy_with_checksum(dictionary, &mut output).ok_or_else(unexpected)?;
    }
    let data_offset = output.len() as i64;
    for page in pages {
        let start = output.len();
        let old = data.split_off(..page.compressed_page_size as usize);
        old.and_then(|old| copy_with_checksum(old, &mut output)).ok_or_else(unexpected)?;
        page.offset = start as i64;
        page.compressed_page_size = (output.len() - start) as i32;
    }

    let uncompressed = closed.metadata.uncompressed_size() + (output.len() - chunk.len()) as i64;
    closed.bytes_written = output.len() as u64;
    closed.metadata = (closed.metadata.into_builder())
        .set_dictionary_page_offset((!dictionary.is_empty()).then_some(0))
        .set_data_page_offset(data_offset)
        .set_total_compressed_size(output.len() as i64)
        .set_total_uncompressed_size(uncompressed)
        .build()
        .or_invalid()?;
    Ok((output.into(), closed))
}

/// Copies a page, inserting the checksum as header field 4, after the type and the two sizes.
fn copy_with_checksum(page: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let mut rest = page;
    let mut take = || take_next_i32(&mut rest);
    let [_, _, stored_size] = [take()?, take()?, take()?];
    let body = rest.get(rest.len().checked_sub(usize::try_from(stored_size).ok()?)?..)?;
    out.extend_from_slice(&page[..page.len() - rest.len()]);
    write_next_i32(crc32fast::hash(body) as i32, out);
    out.push(rest.split_off_first().filter(|next| **next >= 2 * ONE_ID)? - ONE_ID);
    out.extend_from_slice(rest);
    Some(())
}

fn unexpected() -> Error {
    Error::unsupported("the `parquet` crate laid out a column's pages in an unknown way")
}
