//! Avro object container files: a header, then compressed blocks of records.

use super::codec::Inflater;
use super::{Codec, Cursor, Encoder, Malformed, Node};
use crate::limits::Limits;
use crate::{Error, Result};

pub(super) const MAGIC: &[u8] = b"Obj\x01";
const BLOCK_BYTES: usize = 64 << 10;

/// The header key for the file's number of records. A file truncated at the end of a block is still
/// valid Avro, so Growler writes this count to detect the loss. Other readers ignore it.
const RECORD_COUNT_KEY: &str = "growler.record-count";

/// The header key for a CRC-32 of the schema and the blocks. Growler writes it because, of Avro's
/// codecs, only Snappy has a checksum.
///
/// A tool that rewrites the file may copy this header entry, whose CRC is then stale. Such a tool
/// also makes a new sync marker. So Growler repeats the CRC at the end of the sync marker, and
/// checks the file against the CRC only if the two copies agree.
const CHECKSUM_KEY: &str = "growler.crc32";

/// A file whose header has been read.
pub(crate) struct Container<'a> {
    pub(crate) schema: Node,
    header: Vec<(&'a [u8], &'a [u8])>,
    sync_marker: [u8; 16],
    blocks: Cursor<'a>,
}

impl<'a> Container<'a> {
    pub(crate) fn open(bytes: &'a [u8]) -> Result<Self> {
        let body = bytes.strip_prefix(MAGIC).ok_or_else(|| Error::corrupt("not an Avro file"))?;
        let mut cursor = Cursor::new(body);
        let mut header = Vec::new();
        cursor.items(|cursor| {
            header.push((cursor.bytes()?, cursor.bytes()?));
            Ok(())
        })?;
        let mut file =
            Self { schema: Node::Null, header, sync_marker: cursor.array()?, blocks: cursor };
        file.schema = Node::parse(file.header("avro.schema").unwrap_or("").as_bytes())?;
        Ok(file)
    }

    pub(crate) fn header(&self, key: &str) -> Option<&'a str> {
        let (_, value) = self.header.iter().find(|(known, _)| *known == key.as_bytes())?;
        std::str::from_utf8(value).ok()
    }

    pub(crate) fn is_counted(&self) -> bool {
        self.header(RECORD_COUNT_KEY).is_some()
    }

    fn is_checksum_wrong(&self) -> bool {
        let recorded = self.header(CHECKSUM_KEY).and_then(|sum| sum.parse::<u32>().ok());
        let trusted = recorded.filter(|sum| self.sync_marker.ends_with(&sum.to_le_bytes()));
        let Some(recorded) = trusted else { return false };
        let mut sum = crc32fast::Hasher::new();
        let mut blocks = self.blocks;
        sum.update(self.header("avro.schema").unwrap_or("").as_bytes());
        while let (Ok(_records), Ok(packed), Ok(_marker)) =
            (blocks.long(), blocks.bytes(), blocks.take(16))
        {
            sum.update(packed);
        }
        sum.finalize() != recorded
    }

    /// Calls `read` with each decompressed block and its number of records. `read` must consume the
    /// whole block. Returns the number of records in the file.
    pub(crate) fn for_each_block(
        &self,
        limits: &Limits,
        mut read: impl FnMut(&mut Cursor<'_>, usize) -> Result<()>,
    ) -> Result<usize> {
        let mut inflater =
            Inflater::new(self.header("avro.codec").unwrap_or("null").parse()?, limits);
        let mut blocks = self.blocks;
        let mut total = 0;
        while !blocks.rest.is_empty() {
            let records = blocks.length()?;
            let packed = blocks.bytes()?;
            let mut block = Cursor::new(inflater.inflate(packed)?);
            if blocks.array()? != self.sync_marker || records > block.rest.len() {
                return Err(Malformed.into());
            }
            read(&mut block, records)?;
            if !block.rest.is_empty() {
                return Err(Malformed.into());
            }
            total += records;
        }
        match self.header(RECORD_COUNT_KEY).and_then(|count| count.parse::<usize>().ok()) {
            Some(written) if total < written => Err(Error::corrupt(format!(
                "the file is cut short: it holds {total} of its {written} records"
            ))),
            _ if self.is_checksum_wrong() => {
                Err(Error::corrupt("the file is damaged: its checksum is wrong"))
            }
            _ => Ok(total),
        }
    }
}

/// Collects records in memory, and encodes the whole file once the last record has been added.
pub(crate) struct ContainerWriter {
    codec: Codec,
    blocks: Vec<(usize, Vec<u8>)>,
    block: Encoder,
    records_in_block: usize,
}

impl ContainerWriter {
    pub(crate) fn new(codec: Codec) -> Self {
        Self { codec, blocks: Vec::new(), block: Encoder::default(), records_in_block: 0 }
    }

    pub(crate) fn record(&mut self, write: impl FnOnce(&mut Encoder) -> Result<()>) -> Result<()> {
        write(&mut self.block)?;
        self.records_in_block += 1;
        if self.block.output.len() >= BLOCK_BYTES { self.end_block() } else { Ok(()) }
    }

    fn end_block(&mut self) -> Result<()> {
        if self.records_in_block > 0 {
            let records = std::mem::take(&mut self.records_in_block);
            self.blocks.push((records, self.codec.compress(&self.block.output)?));
            self.block.output.clear();
        }
        Ok(())
    }

    /// Encodes the file. Avro's sync marker is normally random. Here it is derived from a hash of
    /// `location`, which is unique to the file.
    pub(crate) fn finish(
        mut self,
        location: &str,
        schema: &str,
        header: &[(&str, String)],
    ) -> Result<Vec<u8>> {
        self.end_block()?;
        let mut sum = crc32fast::Hasher::new();
        sum.update(schema.as_bytes());
        self.blocks.iter().for_each(|(_, packed)| sum.update(packed));
        let sum = sum.finalize();
        let mut sync_marker =
            murmur3::murmur3_x64_128_of_slice(location.as_bytes(), 0).to_le_bytes();
        sync_marker[12..].copy_from_slice(&sum.to_le_bytes());
        let records = self.blocks.iter().map(|(records, _)| records).sum::<usize>().to_string();
        let own = [
            ("avro.schema", schema),
            ("avro.codec", self.codec.name()),
            (RECORD_COUNT_KEY, &records),
            (CHECKSUM_KEY, &sum.to_string()),
        ];
        let mut file = Encoder { output: MAGIC.to_vec() };
        let given = header.iter().map(|(key, value)| (*key, value.as_str()));
        file.items(given.chain(own), |out, (key, value)| {
            out.bytes(key);
            out.bytes(value);
        });
        file.fixed(&sync_marker);
        for (records, packed) in self.blocks {
            file.long(records as i64);
            file.bytes(packed);
            file.fixed(&sync_marker);
        }
        Ok(file.output)
    }
}
