//! Arrow IPC input: files, also known as Feather, and streams.
//!
//! Arrow's decoder turns each message into a batch, but this module reads the messages itself.
//! Arrow's own readers allocate whatever length a damaged file claims, and do not notice if a
//! stream is cut short between two messages.

use std::fmt::Display;
use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use flatbuffers::VerifierOptions;
use growler::arrow::array::{RecordBatch, RecordBatchOptions};
use growler::arrow::buffer::Buffer;
use growler::arrow::datatypes::{Schema, SchemaRef};
use growler::arrow::ipc::convert::fb_to_schema;
use growler::arrow::ipc::reader::{FileDecoder, read_footer_length};
use growler::arrow::ipc::{self, Block, MetadataVersion};
use growler::{Error, Limits, RangeIndex, Result};

use crate::source::{Contents, Region, read_error};

const CONTINUATION: [u8; 4] = [0xff; 4];
/// The bytes before a message's metadata: the continuation marker and a length.
const PREFIX_BYTES: usize = 8;
/// A file ends in its footer's length and `ARROW1`.
const TRAILER_BYTES: u64 = 10;
/// The most that one compressed buffer may claim to unpack to.
const MAX_BUFFER_BYTES: i64 = 4 << 30;

pub(super) struct Batches {
    messages: Messages,
    /// The file's columns, and then its pandas index if it has one.
    schema: SchemaRef,
    index: Option<RangeIndex>,
    rows: u64,
    decoder: FileDecoder,
}

enum Messages {
    /// A file, and the message offsets that its footer lists, with the dictionaries first.
    File(Region, std::vec::IntoIter<u64>),
    Stream(Box<dyn Read + Send>),
}

/// The bytes of one message, and the lengths of its two parts.
struct Message {
    bytes: Buffer,
    block: Block,
}

impl Batches {
    pub(super) fn open(contents: &Contents) -> Result<Self> {
        let (messages, schema) = if contents.is_arrow_file() {
            let footer = read_footer(contents)?;
            let footer =
                ipc::root_as_footer_with_opts(&verifying(), &footer).map_err(unreadable)?;
            let blocks = footer.dictionaries().into_iter().chain(footer.recordBatches()).flatten();
            let offsets: Vec<u64> =
                blocks.map(|block| contents.size().min(block.offset() as u64)).collect();
            let region = contents.region(
                0..contents.size(),
                1,
                4 * contents.source.context.block_bytes(),
            )?;
            (Messages::File(region, offsets.into_iter()), schema_of(footer.schema())?)
        } else {
            let mut bytes = contents.bytes()?;
            let first = Message::read(&mut bytes)?.ok_or_else(|| unreadable("it has no schema"))?;
            (Messages::Stream(bytes), schema_of(first.metadata()?.header_as_schema())?)
        };
        // Given V1, the decoder accepts messages of any version.
        let decoder = FileDecoder::new(schema.clone(), MetadataVersion::V1);
        let names = schema.fields().iter().map(|field| field.name().as_str());
        let index = schema.metadata().get("pandas").and_then(|text| RangeIndex::parse(text, names));
        let fields =
            schema.fields().iter().cloned().chain(index.iter().map(|it| it.field().into()));
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        Ok(Self { messages, schema, index, rows: 0, decoder })
    }

    pub(super) fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn next_message(&mut self) -> Result<Option<Message>> {
        match &mut self.messages {
            Messages::File(region, offsets) => {
                let Some(offset) = offsets.next() else { return Ok(None) };
                let message = Message::read(&mut region.reader(offset)?)?;
                message.map(Some).ok_or_else(|| unreadable("a batch is not where its footer says"))
            }
            Messages::Stream(bytes) => match Message::read(bytes)? {
                None if bytes.read(&mut [0]).map_err(read_error)? > 0 => {
                    Err(unreadable("it goes on after its end, as streams do that were joined"))
                }
                message => Ok(message),
            },
        }
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        while let Some(message) = self.next_message()? {
            let Message { bytes, block } = &message;
            if message.metadata()?.header_as_dictionary_batch().is_some() {
                guarded(|| self.decoder.read_dictionary(block, bytes))?.map_err(unreadable)?;
                continue;
            }
            let batch =
                guarded(|| self.decoder.read_record_batch(block, bytes))?.map_err(unreadable)?;
            return self
                .with_index(batch.ok_or_else(|| unreadable("a message is empty"))?)
                .map(Some);
        }
        let index = self.index.take().filter(|_| self.rows > 0);
        index.map_or(Ok(()), |index| index.check_length(self.rows)).map(|()| None)
    }

    fn with_index(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        let (_, mut columns, rows) = batch.into_parts();
        columns.extend(self.index.iter().map(|index| index.values(self.rows, rows)));
        self.rows = self.rows.saturating_add(rows as u64);
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)
            .map_err(unreadable)
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch().transpose()
    }
}

impl Message {
    /// Reads a message, or `None` for the marker that ends a stream.
    fn read(input: &mut dyn Read) -> Result<Option<Self>> {
        let mut bytes = Vec::new();
        append(input, PREFIX_BYTES as i64, &mut bytes)?;
        let length = match bytes.as_chunks().0 {
            [CONTINUATION, length] => i32::from_le_bytes(*length),
            _ => return Err(unreadable("a message is damaged, or from before Arrow 0.15")),
        };
        if length == 0 {
            return Ok(None);
        }
        append(input, length.into(), &mut bytes)?;
        let body_start = bytes.len();
        let body_length = metadata_in(&bytes)?.bodyLength();
        append(input, body_length, &mut bytes)?;
        let block = Block::new(0, i32::try_from(body_start).map_err(unreadable)?, body_length);
        let message = Self { bytes: bytes.into(), block };
        message.check_buffers().map(|()| Some(message))
    }

    fn metadata(&self) -> Result<ipc::Message<'_>> {
        metadata_in(&self.bytes)
    }

    /// Fails if a buffer lies outside the message, or claims to unpack to an absurd size.
    fn check_buffers(&self) -> Result<()> {
        let metadata = self.metadata()?;
        let batch = metadata
            .header_as_record_batch()
            .or_else(|| metadata.header_as_dictionary_batch()?.data());
        let Some(batch) = batch else { return Ok(()) };
        let body = &self.bytes[self.block.metaDataLength() as usize..];
        for buffer in batch.buffers().into_iter().flatten() {
            let bytes = body
                .get(buffer.offset() as usize..)
                .and_then(|it| it.get(..buffer.length() as usize));
            let bytes = bytes.ok_or_else(|| unreadable("a buffer lies outside its batch"))?;
            // A compressed buffer starts with the length of its contents.
            let claim =
                batch.compression().and(bytes.first_chunk()).map(|it| i64::from_le_bytes(*it));
            if claim > Some(MAX_BUFFER_BYTES) {
                return Err(unreadable("a column of one batch unpacks to over 4 GiB"));
            }
        }
        Ok(())
    }
}

/// Appends `length` bytes from `input` to `bytes`. A damaged file may claim any length, so at most
/// 64 MiB is reserved before the bytes arrive.
fn append(input: &mut dyn Read, length: i64, bytes: &mut Vec<u8>) -> Result<()> {
    let length = u64::try_from(length).map_err(|_| unreadable("a length is negative"))?;
    bytes.reserve(length.min(64 << 20) as usize);
    match input.take(length).read_to_end(bytes).map_err(read_error)? as u64 == length {
        true => Ok(()),
        false => Err(unreadable("it is cut short")),
    }
}

fn metadata_in(message: &[u8]) -> Result<ipc::Message<'_>> {
    ipc::root_as_message_with_opts(&verifying(), &message[PREFIX_BYTES..]).map_err(unreadable)
}

/// By default, a schema fails at about 60 levels. Arrow counts two levels for a map.
fn verifying() -> VerifierOptions {
    VerifierOptions { max_depth: 2 * Limits::default().schema_depth + 8, ..Default::default() }
}

fn read_footer(contents: &Contents) -> Result<Vec<u8>> {
    let region = contents.region(0..contents.size(), 0, 0)?;
    let read_before = |end: u64, length: u64| {
        let start = end.checked_sub(length).ok_or_else(|| unreadable("it is cut short"))?;
        let mut bytes = Vec::new();
        append(&mut region.reader(start)?, length as i64, &mut bytes).map(|()| bytes)
    };
    let trailer = read_before(contents.size(), TRAILER_BYTES)?.try_into().unwrap_or_default();
    let length = read_footer_length(trailer).map_err(|_| unreadable("it is cut short"))?;
    read_before(contents.size() - TRAILER_BYTES, length as u64)
}

fn schema_of(schema: Option<ipc::Schema>) -> Result<SchemaRef> {
    let schema = schema.filter(|it| it.endianness().equals_to_target_endianness());
    let schema = schema.ok_or_else(|| unreadable("it has no schema, or is big-endian"))?;
    guarded(|| Arc::new(fb_to_schema(schema)))
}

/// Runs a part of Arrow's decoder, which panics on some kinds of damage.
fn guarded<T>(decode: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(decode)).map_err(|_| unreadable("it is damaged"))
}

fn unreadable(cause: impl Display) -> Error {
    Error::invalid(format!("it cannot be read as Arrow: {cause}"))
}
