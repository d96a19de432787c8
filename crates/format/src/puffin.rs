//! Puffin files, and the deletion vectors stored in them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use lz4_flex::frame::FrameDecoder;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use crate::inflate::inflate_within;
use crate::limits::Limits;
use crate::schema::reserved;
use crate::{Error, Result};

const MAGIC: &[u8; 4] = b"PFA1";
const DATA_FILE_KEY: &str = "referenced-data-file";
const VECTOR_MAGIC: &[u8; 4] = &[0xd1, 0xd3, 0x39, 0x64];

/// The footer of a Puffin file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Footer {
    /// The file's blobs.
    pub blobs: Vec<Blob>,
    /// Notes such as `created-by`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub properties: BTreeMap<String, String>,
}

/// One blob of a Puffin file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Blob {
    /// What the blob holds, such as `deletion-vector-v1`.
    #[serde(rename = "type")]
    pub kind: String,
    /// The field ids that the blob was computed from.
    pub fields: Vec<i32>,
    /// The snapshot that the blob was computed from.
    pub snapshot_id: i64,
    /// The sequence number of the snapshot that the blob was computed from.
    pub sequence_number: i64,
    /// Where in the file the blob starts.
    pub offset: usize,
    /// The blob's length in the file.
    pub length: usize,
    /// `lz4` or `zstd`, if the blob is compressed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compression_codec: Option<String>,
    /// Properties that depend on the blob's kind, such as a deletion vector's `cardinality`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub properties: BTreeMap<String, String>,
}

impl Footer {
    /// Reads the footer of a whole Puffin file.
    pub fn read(file: &[u8], limits: &Limits) -> Result<Self> {
        let locate = || {
            let (rest, flags) =
                file.strip_prefix(MAGIC)?.strip_suffix(MAGIC)?.split_last_chunk::<4>()?;
            let (rest, length) = rest.split_last_chunk::<4>()?;
            let (rest, payload) =
                rest.split_at(rest.len().checked_sub(u32::from_le_bytes(*length) as usize)?);
            rest.ends_with(MAGIC).then_some((payload, flags[0] & 1 == 1))
        };
        let (payload, compressed) =
            locate().ok_or_else(|| Error::corrupt("not a whole Puffin file"))?;
        serde_json::from_slice(&inflate(payload, compressed.then_some("lz4"), limits)?)
            .map_err(|error| Error::corrupt(format!("the Puffin footer is not valid: {error}")))
    }
}

impl Blob {
    /// The path of the data file that a deletion vector is for.
    pub fn data_file(&self) -> Option<&str> {
        self.properties.get(DATA_FILE_KEY).map(String::as_str)
    }

    /// Returns the blob's contents, decompressed. `file` is the whole Puffin file.
    pub fn read<'a>(&self, file: &'a [u8], limits: &Limits) -> Result<Cow<'a, [u8]>> {
        let stored = file.get(self.offset..).and_then(|rest| rest.get(..self.length));
        let stored = stored.ok_or_else(|| Error::corrupt("a blob lies outside its Puffin file"))?;
        inflate(stored, self.compression_codec.as_deref(), limits)
    }
}

fn inflate<'a>(stored: &'a [u8], codec: Option<&str>, limits: &Limits) -> Result<Cow<'a, [u8]>> {
    let limit = limits.metadata_bytes;
    let mut inflated = Vec::new();
    let is_within = match codec {
        None => return Ok(stored.into()),
        Some("lz4") => inflate_within(limit, &mut inflated, || Ok(FrameDecoder::new(stored))),
        Some("zstd") => inflate_within(limit, &mut inflated, || zstd::Decoder::with_buffer(stored)),
        Some(other) => {
            return Err(Error::unsupported(format!("the Puffin codec `{other}` is not supported")));
        }
    };
    if !is_within.map_err(|error| Error::corrupt(format!("damaged compressed data: {error}")))? {
        return Err(Limits::exceeded("the size of a Puffin blob", "metadata-bytes", limit));
    }
    Ok(inflated.into())
}

/// The deleted positions in a `deletion-vector-v1` blob.
pub fn read_deletion_vector(blob: &[u8]) -> Result<RoaringTreemap> {
    let damaged = |what: &str| Error::corrupt(format!("the deletion vector is damaged: {what}"));
    let cut_short = || damaged("it is cut short");
    let (length, rest) = blob.split_first_chunk::<4>().ok_or_else(cut_short)?;
    let (body, checksum) = rest.split_last_chunk::<4>().ok_or_else(cut_short)?;
    if u32::from_be_bytes(*length) as usize != body.len() {
        return Err(damaged("its length is wrong"));
    }
    if u32::from_be_bytes(*checksum) != crc32fast::hash(body) {
        return Err(damaged("its checksum is wrong"));
    }
    let bitmap = body.strip_prefix(VECTOR_MAGIC);
    read_bitmap(bitmap.ok_or_else(|| damaged("its magic number is wrong"))?)
}

/// Encodes deletion vectors, each given with the path of its data file. Returns the Puffin file
/// and its footer, which says where each vector lies.
pub fn write_deletion_vectors<'a>(
    vectors: impl IntoIterator<Item = (&'a str, &'a RoaringTreemap)>,
) -> Result<(Vec<u8>, Footer)> {
    let mut file = MAGIC.to_vec();
    let mut footer = Footer::default();
    let length_of = |bytes: &[u8]| {
        i32::try_from(bytes.len()).map_err(|_| Error::invalid("a Puffin blob is over 2 GiB"))
    };
    for (data_file, positions) in vectors {
        let offset = file.len();
        let mut body = VECTOR_MAGIC.to_vec();
        positions.serialize_into(&mut body)?;
        file.extend(length_of(&body)?.to_be_bytes());
        file.extend(&body);
        file.extend(crc32fast::hash(&body).to_be_bytes());
        let properties =
            [(DATA_FILE_KEY, data_file.to_owned()), ("cardinality", positions.len().to_string())];
        footer.blobs.push(Blob {
            kind: "deletion-vector-v1".to_owned(),
            fields: vec![reserved::POS],
            snapshot_id: -1,
            sequence_number: -1,
            offset,
            length: file.len() - offset,
            compression_codec: None,
            properties: properties.map(|(key, value)| (key.to_owned(), value)).into(),
        });
    }
    let writer = concat!("Growler ", env!("CARGO_PKG_VERSION"));
    footer.properties.insert("created-by".to_owned(), writer.to_owned());
    let payload = serde_json::to_vec(&footer).map_err(Error::invalid)?;
    let length = length_of(&payload)?.to_le_bytes();
    file.extend([MAGIC.as_slice(), &payload, &length, &[0; 4], MAGIC].concat());
    Ok((file, footer))
}

/// Reads row positions from a 64-bit Roaring bitmap in Roaring's portable format.
pub fn read_bitmap(bytes: &[u8]) -> Result<RoaringTreemap> {
    let positions = RoaringTreemap::deserialize_from(bytes)
        .map_err(|error| Error::corrupt(format!("the bitmap of positions is damaged: {error}")))?;
    if positions.max().is_some_and(|highest| highest > i64::MAX as u64) {
        return Err(Error::corrupt("the bitmap holds a negative position"));
    }
    Ok(positions)
}
