//! Compression of Avro blocks.

use std::str::FromStr;

use libdeflater::{CompressionLvl, Compressor, DecompressionError, Decompressor};

use super::Malformed;
use crate::inflate::inflate_within;
use crate::limits::Limits;
use crate::{Error, Result};

/// How the blocks of a manifest or manifest list are compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Codec {
    /// No compression.
    Null,
    /// Deflate, which table properties call gzip.
    #[default]
    Deflate,
    /// Snappy.
    Snappy,
    /// Zstandard.
    Zstandard,
}

impl FromStr for Codec {
    type Err = Error;

    /// Parses a codec's name, as either Avro or the table properties spell it.
    fn from_str(name: &str) -> Result<Self> {
        match name {
            "null" | "uncompressed" | "none" => Ok(Self::Null),
            "deflate" | "gzip" => Ok(Self::Deflate),
            "snappy" => Ok(Self::Snappy),
            "zstandard" | "zstd" => Ok(Self::Zstandard),
            _ => Err(Error::unsupported(format!("the Avro codec `{name}` is not supported"))),
        }
    }
}

impl Codec {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Deflate => "deflate",
            Self::Snappy => "snappy",
            Self::Zstandard => "zstandard",
        }
    }

    pub(super) fn compress(self, block: &[u8]) -> Result<Vec<u8>> {
        Ok(match self {
            Self::Null => block.to_vec(),
            Self::Deflate => {
                let mut compressor = Compressor::new(CompressionLvl::default());
                let mut packed = vec![0; compressor.deflate_compress_bound(block.len())];
                let length =
                    compressor.deflate_compress(block, &mut packed).map_err(Error::invalid)?;
                packed.truncate(length);
                packed
            }
            Self::Snappy => {
                let mut packed =
                    snap::raw::Encoder::new().compress_vec(block).map_err(Error::invalid)?;
                packed.extend(crc32fast::hash(block).to_be_bytes());
                packed
            }
            Self::Zstandard => zstd::bulk::compress(block, 1)?,
        })
    }
}

/// Decompresses one block after another, reusing the same buffer.
pub(super) struct Inflater {
    codec: Codec,
    limit: usize,
    deflate: Decompressor,
    buffer: Vec<u8>,
}

impl Inflater {
    pub(super) fn new(codec: Codec, limits: &Limits) -> Self {
        let limit = limits.avro_block_bytes;
        Self { codec, limit, deflate: Decompressor::new(), buffer: Vec::new() }
    }

    pub(super) fn inflate<'a>(&'a mut self, packed: &'a [u8]) -> Result<&'a [u8]> {
        let limit = self.limit;
        let too_large = || Limits::exceeded("the size of an Avro block", "avro-block-bytes", limit);
        let length = match self.codec {
            Codec::Null => return Ok(packed),
            // Deflate does not record the decompressed size, so grow the buffer until the block
            // fits.
            Codec::Deflate => loop {
                if !self.buffer.is_empty() {
                    match self.deflate.deflate_decompress(packed, &mut self.buffer) {
                        Ok(length) => break length,
                        Err(DecompressionError::BadData) => return Err(Malformed.into()),
                        Err(DecompressionError::InsufficientSpace) => {}
                    }
                }
                if self.buffer.len() >= limit {
                    return Err(too_large());
                }
                // Free the old buffer before allocating the larger one, to keep peak memory low.
                let tried = std::mem::take(&mut self.buffer).len();
                self.buffer = vec![0; (tried * 2).max(packed.len() * 8).max(4096).min(limit)];
            },
            Codec::Snappy => {
                let (packed, checksum) = packed.split_last_chunk::<4>().ok_or(Malformed)?;
                let length = snap::raw::decompress_len(packed).map_err(|_| Malformed)?;
                if length > limit {
                    return Err(too_large());
                }
                self.buffer.resize(length, 0);
                let mut decoder = snap::raw::Decoder::new();
                decoder.decompress(packed, &mut self.buffer).map_err(|_| Malformed)?;
                if crc32fast::hash(&self.buffer) != u32::from_be_bytes(*checksum) {
                    return Err(Malformed.into());
                }
                length
            }
            Codec::Zstandard => {
                let open = || zstd::Decoder::with_buffer(packed);
                if !inflate_within(limit, &mut self.buffer, open).map_err(|_| Malformed)? {
                    return Err(too_large());
                }
                self.buffer.len()
            }
        };
        if length > limit { Err(too_large()) } else { Ok(&self.buffer[..length]) }
    }
}
