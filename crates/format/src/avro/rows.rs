//! Checking and decompressing an Avro file of rows, a few blocks at a time.

use std::io::Read;

use super::codec::Inflater;
use super::container::MAGIC;
use super::{Codec, Cursor, Encoder, Malformed, Node};
use crate::limits::Limits;
use crate::{Error, Result};

/// Splits an Avro file into small uncompressed Avro files, for a general decoder to read.
///
/// Each block is checked first, because `arrow-avro` mistakes a truncated file for a whole one, and
/// loops for ever on a block that has more records than it declares.
#[derive(Debug)]
pub struct AvroBlocks<R> {
    input: R,
    schema_text: String,
    schema: Node,
    codec: Codec,
    sync_marker: [u8; 16],
    limits: Limits,
}

impl<R: Read> AvroBlocks<R> {
    /// Reads the file's header. If `input` fails with an I/O error that wraps an [`Error`], the
    /// wrapped error is returned unchanged.
    pub fn open(input: R, limits: &Limits) -> Result<Self> {
        let mut file = Self {
            input,
            schema_text: String::new(),
            schema: Node::Null,
            codec: Codec::Null,
            sync_marker: [0; 16],
            limits: *limits,
        };
        if file.up_to(MAGIC.len() as u64)? != MAGIC {
            return Err(Error::corrupt("not an Avro file"));
        }
        while let Some(entries) = Some(file.long()?.ok_or(Malformed)?).filter(|it| *it != 0) {
            if entries < 0 {
                let _size_in_bytes = file.long()?;
            }
            for _ in 0..entries.unsigned_abs() {
                let key = file.bytes()?;
                let value = String::from_utf8_lossy(&file.bytes()?).into_owned();
                match &key[..] {
                    b"avro.schema" => file.schema_text = value,
                    b"avro.codec" => file.codec = value.parse()?,
                    _ => {}
                }
            }
        }
        file.sync_marker = file.up_to(16)?.try_into().map_err(|_| Malformed)?;
        file.schema = Node::parse(file.schema_text.as_bytes())?;
        Ok(file)
    }

    /// The file's schema, as JSON.
    pub fn schema(&self) -> &str {
        &self.schema_text
    }

    /// Returns an Avro file that holds about `bytes` bytes of the next records, and the number of
    /// those records. At the end of the input, the number is 0.
    pub fn next_file(&mut self, bytes: usize) -> Result<(Vec<u8>, usize)> {
        let mut inflater = Inflater::new(self.codec, &self.limits);
        let mut file = Encoder { output: MAGIC.to_vec() };
        file.items([&self.schema_text].into_iter(), |out, schema| {
            out.bytes("avro.schema");
            out.bytes(schema);
        });
        file.fixed(&self.sync_marker);
        let end = file.output.len().saturating_add(bytes);
        let mut total = 0;
        while file.output.len() < end
            && let Some(records) = self.long()?
        {
            let packed = self.bytes()?;
            let block = inflater.inflate(&packed)?;
            let mut cursor = Cursor::new(block);
            let count =
                usize::try_from(records).ok().filter(|it| *it <= block.len()).ok_or(Malformed)?;
            (0..count).try_for_each(|_| cursor.skip(&self.schema))?;
            if !cursor.rest.is_empty() || self.up_to(16)? != self.sync_marker {
                return Err(Malformed.into());
            }
            if count > 0 {
                file.long(records);
                file.bytes(block);
                file.fixed(&self.sync_marker);
                total += count;
            }
        }
        Ok((file.output, total))
    }

    /// Reads `length` bytes, or as many as are left. The buffer grows only as bytes arrive, so a
    /// false `length` cannot exhaust memory.
    fn up_to(&mut self, length: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = self.input.by_ref().take(length).read_to_end(&mut bytes);
        read.map(|_| bytes).map_err(|error| error.downcast::<Error>().unwrap_or_else(Error::from))
    }

    /// Reads an Avro `long`. Returns `None` at the end of the input.
    fn long(&mut self) -> Result<Option<i64>> {
        let mut bytes = self.up_to(1)?;
        while bytes.len() < 10 && bytes.last() >= Some(&0x80) {
            bytes.push(*self.up_to(1)?.first().ok_or(Malformed)?);
        }
        Ok((!bytes.is_empty()).then(|| Cursor::new(&bytes).long()).transpose()?)
    }

    fn bytes(&mut self) -> Result<Vec<u8>> {
        let length =
            self.long()?.and_then(|length| usize::try_from(length).ok()).ok_or(Malformed)?;
        let limit = self.limits.avro_block_bytes;
        if length > limit {
            return Err(Limits::exceeded("the size of an Avro block", "avro-block-bytes", limit));
        }
        Ok(Some(self.up_to(length as u64)?)
            .filter(|bytes| bytes.len() == length)
            .ok_or(Malformed)?)
    }
}
