//! Reading and checking the end of an ORC file.

use std::io::Read;

use bytes::Bytes;
use growler_format::{Error, Limits, Result};
use orc_rust::compression::{Compression, Decompressor};
use orc_rust::proto::{self, CalendarKind, CompressionKind, PostScript, r#type::Kind};
use orc_rust::reader::metadata::{FileMetadata, read_metadata};
use prost::Message;

use crate::io::failure::WithKind;
use crate::orc_avro::decoder::{Source, cut_short};

/// The bytes that the first request reads, which nearly always include the footer.
const TAIL_BYTES: u64 = 64 << 10;
/// The largest size of a compression block. A block's header has 23 bits for its length.
const MAX_BLOCK_BYTES: u64 = 1 << 23;
const MAX_FOOTER_BYTES: u64 = 1 << 28;

pub(super) struct Footer {
    pub(super) metadata: FileMetadata,
    pub(super) compression: Option<Compression>,
    /// The file's types with their attributes, which `metadata` leaves out. Each type comes before
    /// its children.
    pub(super) types: Vec<proto::Type>,
    /// Whether dates before October 1582 may be in the Julian calendar.
    pub(super) may_be_julian: bool,
}

impl Footer {
    pub(super) fn read(source: &Source) -> Result<Self> {
        let tail =
            source.bytes(source.size.saturating_sub(TAIL_BYTES), source.size.min(TAIL_BYTES))?;
        // Returns `length` bytes that end `distance` before the end of the file.
        let before = |distance: u64, length: u64| {
            let from_end = distance.saturating_add(length);
            match (tail.len() as u64).checked_sub(from_end) {
                Some(start) => Ok(tail.slice(start as usize..(start + length) as usize)),
                None => {
                    source.bytes(source.size.checked_sub(from_end).ok_or_else(cut_short)?, length)
                }
            }
        };
        let script_length = u64::from(before(0, 1)?[0]);
        let script = PostScript::decode(before(1, script_length)?).ok();
        let script = script
            .filter(|it| it.magic() == "ORC" && it.compression_block_size() <= MAX_BLOCK_BYTES);
        let script = script.ok_or_else(cut_short)?;
        let compression = compression(&script)?;
        let packed = before(1 + script_length, script.footer_length())?;
        let footer: proto::Footer = unpack(packed, compression)?;
        if footer.encryption.is_some() {
            return Err(Error::unsupported(
                "the file is encrypted, and encryption is not supported",
            ));
        }
        check_types(&footer.types, &source.limits)?;

        // A file from Iceberg's writer does not count as Julian. Its footer says Julian too, but
        // its dates are stored unconverted.
        let is_icebergs = footer
            .types
            .iter()
            .flat_map(|it| &it.attributes)
            .any(|it| it.key().starts_with("iceberg."));
        let is_javas = footer.writer() == 0;
        Ok(Self {
            may_be_julian: is_javas
                && !is_icebergs
                && footer.calendar() != CalendarKind::ProlepticGregorian,
            types: footer.types.clone(),
            metadata: metadata_of(proto::Footer { statistics: Vec::new(), ..footer }, &script)?,
            compression,
        })
    }
}

/// Decompresses and decodes a footer.
pub(super) fn unpack<M: Message + Default>(
    packed: Bytes,
    compression: Option<Compression>,
) -> Result<M> {
    let mut bytes = Vec::new();
    Decompressor::new(packed, compression, Vec::new())
        .take(MAX_FOOTER_BYTES)
        .read_to_end(&mut bytes)
        .or_corrupt()?;
    M::decode(&bytes[..]).or_corrupt()
}

fn compression(script: &PostScript) -> Result<Option<Compression>> {
    if script.compression.is_some_and(|kind| CompressionKind::try_from(kind).is_err()) {
        return Err(Error::unsupported(
            "its ORC compression is none of zlib, Snappy, LZO, LZ4 and zstd",
        ));
    }
    let root = proto::Type { kind: Some(Kind::Struct.into()), ..proto::Type::default() };
    Ok(metadata_of(proto::Footer { types: vec![root], ..proto::Footer::default() }, script)?
        .compression())
}

/// Converts `footer` to `orc-rust`'s metadata. That crate builds metadata only by reading a file,
/// so this makes a file in memory that holds just the footer.
fn metadata_of(footer: proto::Footer, script: &PostScript) -> Result<FileMetadata> {
    let mut file = Vec::new();
    for block in footer.encode_to_vec().chunks(1 << 16) {
        if script.compression() != CompressionKind::None {
            // The lowest bit of the block's header marks the block as uncompressed.
            file.extend_from_slice(&(block.len() << 1 | 1).to_le_bytes()[..3]);
        }
        file.extend_from_slice(block);
    }
    let script = PostScript {
        footer_length: Some(file.len() as u64),
        metadata_length: Some(0),
        ..script.clone()
    };
    let script = script.encode_to_vec();
    file.extend(script.iter().copied().chain([script.len() as u8]));
    read_metadata(&mut Bytes::from(file)).or_corrupt()
}

/// Fails unless the types form a tree, whose root is a struct.
fn check_types(types: &[proto::Type], limits: &Limits) -> Result<()> {
    let mut depths = vec![None; types.len()];
    *depths.first_mut().filter(|_| types[0].kind() == Kind::Struct).ok_or_else(cut_short)? =
        Some(0);
    for (position, ty) in types.iter().enumerate() {
        let depth = depths[position].ok_or_else(cut_short)?;
        if depth > limits.schema_depth.min(250) {
            return Err(Limits::exceeded(
                "the nesting of the schema",
                "schema-depth",
                limits.schema_depth,
            ));
        }
        for child in &ty.subtypes {
            *depths.get_mut(*child as usize).filter(|it| it.is_none()).ok_or_else(cut_short)? =
                Some(depth + 1);
        }
    }
    Ok(())
}
