//! Checking that the counts and offsets in a Parquet file's footer and page index agree with one
//! another.

use growler_format::{Error, Result};
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{ColumnChunkMetaData, FooterTail, ParquetMetaData};
use parquet::file::page_index::offset_index::PageLocation;

use crate::io::failure::WithKind;

/// Fails if the footer contradicts itself or does not fit a file of `size` bytes. Also checks the
/// page index, if it is loaded.
pub(crate) fn check_footer(parquet: &ParquetMetaData, size: u64) -> Result<()> {
    for (index, group) in parquet.row_groups().iter().enumerate() {
        let rows = group.num_rows();
        if rows < 0 {
            return Err(Error::corrupt("its footer has a negative count of rows"));
        }
        for (leaf, chunk) in group.columns().iter().enumerate() {
            check_chunk(chunk, rows, size)
                .and_then(|()| check_pages(chunk, rows, page_locations(parquet, index, leaf)))
                .map_err(|error| error.in_column(chunk.column_path().string()))?;
        }
    }
    Ok(())
}

/// Clears each dictionary offset of 0. Some writers mean "no dictionary page" by it, but the `parquet`
/// crate would look for one at the start of the file.
pub(crate) fn without_zero_offsets(parquet: ParquetMetaData) -> Result<ParquetMetaData> {
    let is_zero = |chunk: &ColumnChunkMetaData| chunk.dictionary_page_offset() == Some(0);
    if !parquet.row_groups().iter().flat_map(|group| group.columns()).any(is_zero) {
        return Ok(parquet);
    }
    let mut builder = parquet.into_builder();
    let mut groups = builder.take_row_groups();
    for chunk in groups.iter_mut().flat_map(|group| group.columns_mut()).filter(|it| is_zero(it)) {
        *chunk =
            chunk.clone().into_builder().set_dictionary_page_offset(None).build().or_corrupt()?;
    }
    Ok(builder.set_row_groups(groups).build())
}

/// Fails if the footer's recorded length exceeds the file's `size`. `tail` is the file's last
/// bytes, which hold that length.
pub(crate) fn check_footer_length(tail: &[u8], size: u64) -> Result<()> {
    let ending = tail.last_chunk().and_then(|ending| FooterTail::try_new(ending).ok());
    match ending.is_some_and(|tail| (tail.metadata_length() + FOOTER_SIZE) as u64 > size) {
        true => Err(Error::corrupt("its footer is longer than the file")),
        false => Ok(()),
    }
}

fn check_chunk(chunk: &ColumnChunkMetaData, rows: i64, size: u64) -> Result<()> {
    let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
    if start.min(chunk.data_page_offset()).min(chunk.compressed_size()) < 0 {
        return Err(Error::corrupt("its footer has a negative size or offset"));
    }
    if start as u64 + chunk.compressed_size() as u64 > size {
        return Err(Error::corrupt("its footer points outside the file"));
    }
    // A column that is not repeated has exactly one value per row. A repeated column has one value
    // per list element, and an empty or null list also counts as one value.
    let values = chunk.num_values();
    let is_repeated = chunk.column_descr().max_rep_level() > 0;
    if values < rows || (values > rows && (rows == 0 || !is_repeated)) {
        return Err(Error::corrupt(format!(
            "its footer counts {values} values in a row group of {rows} rows"
        )));
    }
    Ok(())
}

/// Checks that the pages lie within the chunk, and that their offsets and first rows are both in
/// ascending order.
fn check_pages(
    chunk: &ColumnChunkMetaData,
    rows: i64,
    pages: Option<&[PageLocation]>,
) -> Result<()> {
    let Some(pages) = pages else { return Ok(()) };
    let (start, length) = chunk.byte_range();
    let mut next_byte = i128::from(start);
    let mut next_row = 0;
    let are_in_order = pages.iter().all(|page| {
        let follows = i128::from(page.offset) >= next_byte && page.first_row_index >= next_row;
        next_byte = i128::from(page.offset) + i128::from(page.compressed_page_size);
        next_row = page.first_row_index;
        follows && page.compressed_page_size > 0
    });
    let fit = next_byte <= i128::from(start + length) && next_row <= rows;
    match are_in_order && fit && pages[0].first_row_index == 0 {
        true => Ok(()),
        false => Err(Error::corrupt("its page index does not fit its footer")),
    }
}

/// Where the data pages of a column chunk lie, if the page index is loaded and lists any.
pub(crate) fn page_locations(
    parquet: &ParquetMetaData,
    group: usize,
    leaf: usize,
) -> Option<&[PageLocation]> {
    let pages = parquet.offset_index()?.get(group)?.get(leaf)?.page_locations();
    (!pages.is_empty()).then_some(pages)
}

/// Looks up `key` in the footer's key-value metadata. A key without a value gives an empty string.
pub(crate) fn footer_value<'a>(parquet: &'a ParquetMetaData, key: &str) -> Option<&'a str> {
    let pair = parquet.file_metadata().key_value_metadata()?.iter().find(|it| it.key == key)?;
    Some(pair.value.as_deref().unwrap_or_default())
}
