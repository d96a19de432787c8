//! The enums for the table properties that take one of a fixed set of values.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

/// How much of a column's statistics goes into the manifest. A greater mode records more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MetricsMode {
    /// Nothing.
    None,
    /// The counts of values, nulls and NaNs.
    Counts,
    /// The counts, and bounds cut to this many characters or bytes.
    Bounds(usize),
}

impl MetricsMode {
    /// The mode of a column for which the table's properties choose none.
    pub const DEFAULT: Self = Self::Bounds(16);
    /// The minimum mode for a column by which compaction clusters rows. The column's values may
    /// share a long prefix, and shorter bounds would then be the same in every file.
    pub const CLUSTER_KEY: Self = Self::Bounds(256);
}

impl FromStr for MetricsMode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let width = text.strip_prefix("truncate(").and_then(|rest| rest.strip_suffix(')'));
        match (text, width.map(str::parse)) {
            ("none", _) => Ok(Self::None),
            ("counts", _) => Ok(Self::Counts),
            ("full", _) => Ok(Self::Bounds(usize::MAX)),
            (_, Some(Ok(width @ 1..))) => Ok(Self::Bounds(width)),
            _ => Err(Error::invalid("the modes are none, counts, truncate(N) and full")),
        }
    }
}

/// How the pages of a Parquet file are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParquetCodec {
    /// Zstandard.
    Zstd,
    /// Snappy.
    Snappy,
    /// Gzip.
    Gzip,
    /// LZ4, in the form that Parquet calls `LZ4_RAW`.
    Lz4,
    /// Brotli.
    Brotli,
    /// No compression.
    Uncompressed,
}

impl FromStr for ParquetCodec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "zstd" => Ok(Self::Zstd),
            "snappy" => Ok(Self::Snappy),
            "gzip" => Ok(Self::Gzip),
            "lz4" | "lz4_raw" => Ok(Self::Lz4),
            "brotli" => Ok(Self::Brotli),
            "uncompressed" | "none" => Ok(Self::Uncompressed),
            _ => Err(Error::invalid(
                "the codecs are zstd, snappy, gzip, lz4, brotli and uncompressed",
            )),
        }
    }
}

/// The layout of a Parquet file's data pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PageVersion {
    /// The first layout, which every engine reads.
    V1,
    /// The second layout, with the delta encodings.
    V2,
}

/// How a change removes rows from a data file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowLevelMode {
    /// Rewrites the file without the rows.
    CopyOnWrite,
    /// Keeps the file, and records the rows' positions in a delete file or deletion vector.
    MergeOnRead,
}

impl FromStr for RowLevelMode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "copy-on-write" => Ok(Self::CopyOnWrite),
            "merge-on-read" => Ok(Self::MergeOnRead),
            _ => Err(Error::invalid("it is copy-on-write or merge-on-read")),
        }
    }
}

/// Which concurrent commits conflict with a change that removes rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IsolationLevel {
    /// Commits that touch the rows which the change read, or add rows that it would have read.
    Serializable,
    /// Only commits that touch the rows which the change read.
    Snapshot,
}

impl FromStr for IsolationLevel {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "serializable" => Ok(Self::Serializable),
            "snapshot" => Ok(Self::Snapshot),
            _ => Err(Error::invalid("it is serializable or snapshot")),
        }
    }
}

/// The space-filling curve along which clustering orders rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Curve {
    /// The Hilbert curve. Consecutive points are always neighbours, so each file gets narrow
    /// bounds.
    #[default]
    Hilbert,
    /// Z-order, which other engines use. The curve sometimes jumps between distant points, and a
    /// file that spans a jump gets wide bounds.
    ZOrder,
}

impl fmt::Display for Curve {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Hilbert => "hilbert",
            Self::ZOrder => "z-order",
        })
    }
}

impl FromStr for Curve {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.to_ascii_lowercase().as_str() {
            "hilbert" => Ok(Self::Hilbert),
            "z-order" | "zorder" => Ok(Self::ZOrder),
            _ => Err(Error::invalid("the curves are hilbert and z-order")),
        }
    }
}
