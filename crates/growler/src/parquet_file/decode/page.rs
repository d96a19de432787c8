//! Checking that a Parquet page's contents agree with its header and with its column's type.
//!
//! A checksum covers only a page's body, so the page header or the file's footer may still be
//! damaged. Therefore every page's structure is checked against both. A page with a checksum is
//! spared most of the checks that look at each value.

use parquet::basic::{ConvertedType, Encoding, Type as Physical};
use parquet::column::page::Page;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::ColumnDescPtr;

use super::delta;
use super::runs::{Runs, unpack};

/// Checks the pages of one column chunk, in order.
pub(super) struct PageChecker {
    column: ColumnDescPtr,
    chunk_values: i64,
    skips_rows: bool,
    dictionary: Option<Dictionary>,
}

#[derive(Clone, Copy)]
struct Dictionary {
    entries: usize,
    bytes: usize,
}

/// The repetition levels or the definition levels of a data page.
#[derive(Clone, Copy)]
enum Levels<'a> {
    /// The column stores no levels, so every value has the highest level.
    Absent,
    Runs(Runs<'a>),
    /// The deprecated `BIT_PACKED` encoding, which packs all levels without run headers.
    Packed(Runs<'a>),
}

impl PageChecker {
    pub(super) fn new(chunk: &ColumnChunkMetaData, skips_rows: bool) -> Self {
        let column = chunk.column_descr_ptr();
        Self { column, chunk_values: chunk.num_values(), skips_rows, dictionary: None }
    }

    pub(super) fn check(&mut self, page: &Page, has_checksum: bool) -> Result<()> {
        let outcome = match page.is_dictionary_page() {
            true => self.check_dictionary(page),
            false => self.check_data(page, has_checksum),
        };
        outcome.ok_or_else(|| {
            let column = self.column.path().string();
            ParquetError::General(format!(
                "a page of `{column}` does not hold what its header and the footer say"
            ))
        })
    }

    fn check_dictionary(&mut self, page: &Page) -> Option<()> {
        let entries = page.num_values() as usize;
        let bytes = page.buffer();
        self.dictionary = Some(Dictionary { entries, bytes: bytes.len() });
        match self.value_bits()? {
            0 if entries == 0 => require(bytes.is_empty()),
            0 => self.check_plain_strings(bytes, entries),
            bits => require(entries * bits <= bytes.len() * 8),
        }
    }

    fn check_data(&self, page: &Page, has_checksum: bool) -> Option<()> {
        let count = page.num_values() as usize;
        require(count as i64 <= self.chunk_values)?;
        let mut body = &page.buffer()[..];
        let [repetitions, definitions] = self.take_levels(page, &mut body)?;
        repetitions.check(count)?;
        definitions.check(count)?;
        let present = || definitions.count_highest(count, self.column.max_def_level());
        if let Page::DataPageV2 { num_nulls, .. } = page {
            require(!body.is_empty() || present()? == 0)?;
            let has_values = *num_nulls < page.num_values();
            require(has_values || body.is_empty() || !self.is_plain_text(page))?;
        }
        if !has_checksum && self.column.max_rep_level() > 0 {
            repetitions.check_range(count, self.column.max_rep_level())?;
            definitions.check_range(count, self.column.max_def_level())?;
        }
        self.check_values(page.encoding(), body, present, has_checksum)
    }

    fn is_plain_text(&self, page: &Page) -> bool {
        page.encoding() == Encoding::PLAIN && self.column.physical_type() == Physical::BYTE_ARRAY
    }

    /// Takes the repetition levels and then the definition levels from the start of `body`.
    fn take_levels<'a>(&self, page: &Page, body: &mut &'a [u8]) -> Option<[Levels<'a>; 2]> {
        let highest = [self.column.max_rep_level(), self.column.max_def_level()];
        let [repetition, definition] = highest.map(|it| (i16::BITS - it.leading_zeros()) as usize);
        match *page {
            Page::DataPage { num_values, rep_level_encoding, def_level_encoding, .. } => Some([
                Levels::take_v1(body, repetition, rep_level_encoding, num_values)?,
                Levels::take_v1(body, definition, def_level_encoding, num_values)?,
            ]),
            Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } => Some([
                Levels::take(body, repetition, rep_levels_byte_len)?,
                Levels::take(body, definition, def_levels_byte_len)?,
            ]),
            Page::DictionaryPage { .. } => None,
        }
    }

    /// Checks the encoded values of a data page. `present` returns the number of non-null values.
    /// It is a closure because counting takes a pass over the levels, which not every encoding
    /// needs.
    fn check_values(
        &self,
        encoding: Encoding,
        mut body: &[u8],
        present: impl Fn() -> Option<usize>,
        has_checksum: bool,
    ) -> Option<()> {
        let bits = self.value_bits()?;
        let needs_lengths_checked = (self.skips_rows && !has_checksum) || self.is_decimal();
        match encoding {
            Encoding::PLAIN if bits == 0 && needs_lengths_checked => {
                self.check_plain_strings(body, present()?)
            }
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => {
                let Dictionary { entries, bytes } = self.dictionary?;
                let width = usize::from(*body.split_off_first().filter(|width| **width <= 32)?);
                let keys = Runs { bytes: body, width };
                // Check each key against the dictionary's size only for fixed-length byte arrays,
                // since the decoders of other types check the keys themselves. Also skip the check
                // if the dictionary is empty. Skip it too if the page has a checksum and the
                // dictionary's byte size matches its entry count.
                if self.column.physical_type() != Physical::FIXED_LEN_BYTE_ARRAY
                    || (has_checksum && entries * bits == bytes * 8)
                    || entries == 0
                {
                    return keys.check(0);
                }
                keys.count_highest(present()?, entries as u64 - 1).map(drop)
            }
            Encoding::RLE => {
                let length = take_length(&mut body)?;
                Runs { bytes: body.get(..length as usize)?, width: 1 }.check(0)
            }
            Encoding::BYTE_STREAM_SPLIT => require(present()? * bits <= body.len() * 8),
            Encoding::DELTA_BINARY_PACKED => delta::take_numbers(&mut body, present()?),
            Encoding::DELTA_LENGTH_BYTE_ARRAY | Encoding::DELTA_BYTE_ARRAY => {
                let count = present()?;
                if encoding == Encoding::DELTA_BYTE_ARRAY {
                    delta::take_numbers(&mut body, count)?;
                }
                match has_checksum {
                    true => delta::take_numbers(&mut body, count),
                    false => require(delta::take_lengths(&mut body, count)? <= body.len() as u64),
                }
            }
            _ => Some(()),
        }
    }

    /// Checks that `body` holds `count` strings, each preceded by its length.
    fn check_plain_strings(&self, mut body: &[u8], count: usize) -> Option<()> {
        let longest = match self.is_decimal() {
            true if self.column.type_precision() <= 38 => 16,
            true => 32,
            false => u32::MAX,
        };
        for _ in 0..count {
            let length = take_length(&mut body).filter(|length| *length <= longest)?;
            body = body.get(length as usize..)?;
        }
        Some(())
    }

    fn is_decimal(&self) -> bool {
        self.column.converted_type() == ConvertedType::DECIMAL
    }

    /// The size in bits of one value in the `PLAIN` encoding, or 0 if values vary in size.
    fn value_bits(&self) -> Option<usize> {
        Some(match self.column.physical_type() {
            Physical::BOOLEAN => 1,
            Physical::INT32 | Physical::FLOAT => 32,
            Physical::INT64 | Physical::DOUBLE => 64,
            Physical::INT96 => 96,
            Physical::BYTE_ARRAY => 0,
            Physical::FIXED_LEN_BYTE_ARRAY => {
                8 * usize::try_from(self.column.type_length()).ok().filter(|it| *it > 0)?
            }
        })
    }
}

impl<'a> Levels<'a> {
    fn take(body: &mut &'a [u8], width: usize, length: u32) -> Option<Self> {
        let bytes = body.split_off(..length as usize)?;
        Some(if width == 0 { Self::Absent } else { Self::Runs(Runs { bytes, width }) })
    }

    fn take_v1(body: &mut &'a [u8], width: usize, encoding: Encoding, count: u32) -> Option<Self> {
        match encoding {
            _ if width == 0 => Some(Self::Absent),
            Encoding::RLE => take_length(body).and_then(|length| Self::take(body, width, length)),
            // Treat any other encoding as `BIT_PACKED`. If it is something else, the decoder will
            // refuse the page.
            _ => {
                let bytes = body.split_off(..(count as usize * width).div_ceil(8))?;
                Some(Self::Packed(Runs { bytes, width }))
            }
        }
    }

    fn check(self, count: usize) -> Option<()> {
        match self {
            Self::Runs(runs) => runs.check(count),
            Self::Absent | Self::Packed(_) => Some(()),
        }
    }

    /// Checks that none of the first `count` levels exceeds `highest`. The check is skipped if the
    /// levels' bit width cannot hold a higher number.
    fn check_range(self, count: usize, highest: i16) -> Option<()> {
        match (highest as u32 + 1).is_power_of_two() {
            true => Some(()),
            false => self.count_highest(count, highest).map(drop),
        }
    }

    fn count_highest(self, count: usize, highest: i16) -> Option<usize> {
        match self {
            Self::Absent => Some(count),
            Self::Runs(runs) => runs.count_highest(count, highest as u64),
            Self::Packed(Runs { bytes, width }) => {
                let levels = (0..count).map(|index| unpack(bytes, index * width, width));
                Some(levels.filter(|level| *level == highest as u64).count())
            }
        }
    }
}

fn take_length(bytes: &mut &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?))
}

fn require(holds: bool) -> Option<()> {
    holds.then_some(())
}
