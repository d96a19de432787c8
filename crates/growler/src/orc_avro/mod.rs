//! Reading ORC and Avro files, which Growler does not write.
//!
//! The batches have the same form as those from a Parquet file: Iceberg's types, and field ids in
//! the schema. All functions here are blocking, and read the file only through a callback that
//! fetches a byte range.

#![cfg_attr(not(all(feature = "orc", feature = "avro")), allow(dead_code, unused_variables))]

#[cfg(feature = "avro")]
mod avro;
mod decoder;
#[cfg(feature = "orc")]
mod orc;
#[cfg(any(feature = "orc", feature = "avro"))]
mod retype;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use growler_format::manifest::FileFormat;
use growler_format::{Error, ErrorKind, Limits, Result};

pub(crate) use decoder::{Batches, Reading, Section};
use decoder::{Decoder, Source};

use crate::io::failure::{catch_panic, missing_feature};

/// An ORC or Avro file whose schema has been read. Most programs should use the crate
/// `growler-files` instead, which is built on this type. The methods are blocking, and return an
/// error if the file is damaged.
#[derive(Clone)]
pub struct OrcAvroFile {
    format: FileFormat,
    decoder: Arc<dyn Decoder>,
}

impl OrcAvroFile {
    /// Opens a file of `size` bytes. `fetch` must return the bytes of a given range of the file.
    pub fn open(
        format: FileFormat,
        size: u64,
        limits: &Limits,
        fetch: impl Fn(Range<u64>) -> Result<Bytes> + Send + Sync + 'static,
    ) -> Result<Self> {
        let source = Source { size, limits: *limits, fetch: Arc::new(fetch) };
        let decoder = guarded(format, || -> Result<Arc<dyn Decoder>> {
            match format {
                #[cfg(feature = "orc")]
                FileFormat::Orc => Ok(Arc::new(orc::OrcFile::open(source)?)),
                #[cfg(feature = "avro")]
                FileFormat::Avro => Ok(Arc::new(avro::AvroFile::open(source)?)),
                FileFormat::Parquet | FileFormat::Puffin => {
                    Err(Error::invalid("it is neither ORC nor Avro"))
                }
                _ => Err(missing_feature(
                    &format!("reading {format}"),
                    &format.to_string().to_lowercase(),
                )),
            }
        })?;
        Ok(Self { format, decoder })
    }

    /// The schema of the batches.
    pub fn schema(&self) -> &SchemaRef {
        self.decoder.schema()
    }

    /// The number of rows, if the file records it.
    pub fn row_count(&self) -> Option<u64> {
        self.sections().iter().try_fold(0_u64, |sum, section| sum.checked_add(section.rows?))
    }

    /// Decodes every row.
    ///
    /// ORC timestamps declare no unit, so the schema normally gives them microseconds. A batch
    /// whose values need nanoseconds comes with nanosecond columns instead, unless `truncate_nanos`
    /// is set to round them down. A date that Hive or Spark may have written in the Julian calendar
    /// is an error.
    pub fn read(
        &self,
        truncate_nanos: bool,
    ) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<> {
        let file = self.clone();
        let columns = Vec::from_iter(0..self.schema().fields().len());
        let reading = Reading { truncate_nanos, keeps_nanos: true, is_in_table: false };
        (0..self.sections().len())
            .flat_map(move |index| file.read_section(index, columns.clone(), reading))
    }

    /// The parts of the file that can be decoded on their own.
    pub(crate) fn sections(&self) -> &[Section] {
        self.decoder.sections()
    }

    /// Decodes some top-level columns of the section at `index`. `columns` has their positions, in
    /// ascending order.
    pub(crate) fn read_section(
        &self,
        index: usize,
        columns: Vec<usize>,
        reading: Reading,
    ) -> Batches {
        let Self { format, decoder } = self.clone();
        let start = std::iter::once_with(move || decoder.read(index, &columns, reading));
        let batches = start
            .flat_map(|batches| batches.unwrap_or_else(|error| Box::new([Err(error)].into_iter())));
        let mut batches = Some(batches);
        Box::new(std::iter::from_fn(move || {
            // The decoder is put back only after a good batch, so an error ends the iteration.
            let mut rest = batches.take()?;
            let batch = guarded(format, || rest.next().transpose()).transpose()?;
            batches = batch.is_ok().then_some(rest);
            Some(batch)
        }))
    }
}

/// Runs `decode`, and turns a panic on a damaged file into an error. Adds the format's name to any
/// error about corruption.
fn guarded<T>(format: FileFormat, decode: impl FnOnce() -> Result<T>) -> Result<T> {
    let name = if format == FileFormat::Orc { "ORC" } else { "Avro" };
    let outcome = catch_panic(decode).unwrap_or_else(|_| Err(Error::corrupt("it is damaged")));
    outcome.map_err(|error| match error.kind() {
        ErrorKind::Corrupt => {
            error.map_message(|cause| format!("it cannot be read as {name}: {cause}"))
        }
        _ => error,
    })
}

impl fmt::Debug for OrcAvroFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OrcAvroFile").field("format", &self.format).finish_non_exhaustive()
    }
}
