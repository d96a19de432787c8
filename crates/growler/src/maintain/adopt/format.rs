//! Telling whether a file that `Table::adopt` adds to a table is Parquet or ORC.

use std::sync::Arc;

use growler_format::Result;
use growler_format::manifest::{DataFile, FileFormat};

use super::footers::{Footer, FooterOptions};
use super::orc;
use super::unmarked_text::Declared;
use crate::commit::TableOperations;
use crate::io::storage::Storage;

const PARQUET_SUFFIXES: [&str; 3] = [".parquet", ".parq", ".pq"];

pub(super) fn has_suffix(path: &str, suffixes: &[&str]) -> bool {
    let path = path.to_ascii_lowercase();
    suffixes.iter().any(|suffix| path.ends_with(suffix))
}

pub(super) fn by_name(path: &str) -> Option<FileFormat> {
    let orc = has_suffix(path, &[".orc"]).then_some(FileFormat::Orc);
    has_suffix(path, &PARQUET_SUFFIXES).then_some(FileFormat::Parquet).or(orc)
}

pub(super) fn by_magic(magic: &[u8]) -> Option<FileFormat> {
    match magic {
        b"PAR1" => Some(FileFormat::Parquet),
        [b'O', b'R', b'C', ..] => Some(FileFormat::Orc),
        _ => None,
    }
}

/// Returns the first four bytes of a file of `size` bytes. The result is empty if the file has
/// fewer than four.
pub(super) async fn magic(storage: &Storage, location: &str, size: u64) -> Result<Vec<u8>> {
    const MAGIC_BYTES: std::ops::Range<u64> = 0..4;
    if size < MAGIC_BYTES.end {
        Ok(Vec::new())
    } else {
        Ok(storage.read_ranges(location, &[MAGIC_BYTES]).await?.concat())
    }
}

pub(super) async fn read_footer(
    table: TableOperations,
    location: String,
    size: u64,
    options: FooterOptions,
    declared: Arc<Declared>,
) -> Result<Footer> {
    let mut file = DataFile::default();
    file.format = match by_name(&location) {
        Some(format) => format,
        None => by_magic(&magic(table.storage(), &location, size).await?).unwrap_or_default(),
    };
    file.path = location;
    file.file_size = size as i64;
    match file.format {
        FileFormat::Orc => orc::read_footer(&table, file, options).await,
        _ => Footer::read(table, file, options, declared).await,
    }
}
