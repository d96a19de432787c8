//! Turning batches into the bytes of a file of any format.

use std::io::Write;
use std::mem::take;
use std::sync::Arc;

use flate2::write::GzEncoder;
use growler::arrow::array::RecordBatch;
use growler::arrow::datatypes::{Schema, SchemaRef};
use growler::arrow::ipc::writer::{FileWriter, StreamWriter};
use growler::{Error, ParquetOutput, Result};

use super::{CsvEncoder, json_lines};
use crate::source::Compression;

/// An encoder for a text format. Each batch is encoded independently, so any thread can do it.
#[derive(Clone)]
pub(crate) enum TextEncoder {
    Csv(Arc<CsvEncoder>),
    JsonLines,
}

impl TextEncoder {
    pub(crate) fn header(&self, schema: &Schema) -> Vec<u8> {
        match self {
            Self::Csv(csv) => csv.header(schema),
            Self::JsonLines => Vec::new(),
        }
    }

    pub(crate) fn rows(&self, batch: &RecordBatch) -> Result<Vec<u8>> {
        match self {
            Self::Csv(csv) => csv.rows(batch),
            Self::JsonLines => json_lines(batch),
        }
    }
}

/// An encoder for a binary format, whose batches must be encoded in order. It writes to a buffer
/// that is emptied after each batch.
pub(super) enum BinaryEncoder {
    Parquet(Box<ParquetOutput>),
    ArrowFile(Box<FileWriter<Vec<u8>>>),
    ArrowStream(Box<StreamWriter<Vec<u8>>>),
}

impl BinaryEncoder {
    pub(super) fn parquet(schema: SchemaRef) -> Result<Self> {
        Ok(Self::Parquet(ParquetOutput::new(schema)?.into()))
    }

    pub(super) fn arrow(schema: &Schema, is_stream: bool) -> Result<Self> {
        let encoder = match is_stream {
            true => {
                StreamWriter::try_new(Vec::new(), schema).map(|it| Self::ArrowStream(it.into()))
            }
            false => FileWriter::try_new(Vec::new(), schema).map(|it| Self::ArrowFile(it.into())),
        };
        encoder.map_err(Error::invalid)
    }

    /// Encodes `batch`, or ends the file if `batch` is `None`. Returns the bytes that are ready.
    pub(super) fn encode(&mut self, batch: Option<&RecordBatch>) -> Result<Vec<u8>> {
        Ok(match self {
            Self::Parquet(output) => match batch {
                Some(batch) => output.write(batch)?,
                None => output.finish()?,
            },
            Self::ArrowFile(writer) => {
                let written =
                    if let Some(batch) = batch { writer.write(batch) } else { writer.finish() };
                written.map(|()| take(writer.get_mut())).map_err(Error::invalid)?
            }
            Self::ArrowStream(writer) => {
                let written =
                    if let Some(batch) = batch { writer.write(batch) } else { writer.finish() };
                written.map(|()| take(writer.get_mut())).map_err(Error::invalid)?
            }
        })
    }
}

/// Compresses one part of a file independently. Readers of gzip and zstd treat a sequence of such
/// parts as one file.
pub(super) fn compressed(bytes: Vec<u8>, compression: Option<Compression>) -> Result<Vec<u8>> {
    Ok(match compression {
        None => bytes,
        Some(Compression::Gzip) => {
            let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
            encoder.write_all(&bytes)?;
            encoder.finish()?
        }
        Some(Compression::Zstd) => {
            let mut encoder = zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
            encoder.include_checksum(true)?;
            encoder.compress(&bytes)?
        }
    })
}
