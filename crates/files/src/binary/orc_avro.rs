//! ORC and Avro input.

use growler::arrow::array::RecordBatch;
use growler::{Error, ErrorKind, FileFormat, Limits, OrcAvroFile, Result};
use parquet::file::reader::ChunkReader;

use crate::source::Contents;

pub(super) fn open(contents: &Contents, format: FileFormat) -> Result<OrcAvroFile> {
    let region = contents.region(0..contents.size(), 0, 0)?;
    let file = OrcAvroFile::open(format, contents.size(), &Limits::default(), move |range| {
        let bytes = region.get_bytes(range.start, (range.end - range.start) as usize);
        bytes.map_err(|error| region.explain(Error::new(ErrorKind::Io, error)))
    });
    file.map_err(as_bad_input)
}

pub(super) fn batches(
    contents: &Contents,
    format: FileFormat,
) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
    let batches = open(contents, format)?.read(contents.source.context.options.truncate_nanos);
    Ok(batches.map(|batch| batch.map_err(as_bad_input)))
}

/// Reports a damaged input file as invalid input, since `Corrupt` is reserved for a table's own
/// files.
fn as_bad_input(error: Error) -> Error {
    if error.kind() == ErrorKind::Corrupt { Error::invalid(error) } else { error }
}
