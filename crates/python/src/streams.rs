//! Rows in and out through the Arrow PyCapsule interface.

use std::sync::Mutex;

use arrow_pyarrow::FromPyArrow;
use futures::stream::BoxStream;
use futures::{FutureExt, Stream, StreamExt, TryStreamExt, stream};
use growler::arrow::array::{
    ArrayRef, AsArray, MutableArrayData, RecordBatch, RecordBatchOptions, RecordBatchReader,
    make_array,
};
use growler::arrow::compute::{filter_record_batch, not};
use growler::arrow::datatypes::SchemaRef;
use growler::arrow::error::ArrowError;
use growler::arrow::ffi::FFI_ArrowSchema;
use growler::arrow::ffi_stream::{ArrowArrayStreamReader, FFI_ArrowArrayStream};
use growler::{Error, Result};
use growler_format::words::grouped;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyIterator};

use crate::call::{Call, run, wait};
use crate::errors::Raise;
use crate::process::{Local, locked};
use crate::wording;

type BatchStream = BoxStream<'static, Result<RecordBatch>>;

#[pyclass(frozen, module = "growler._native")]
pub(crate) struct ArrowSchema(pub(crate) SchemaRef);

#[pymethods]
impl ArrowSchema {
    #[new]
    fn new(source: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(growler::arrow::datatypes::Schema::from_pyarrow_bound(source)?.into()))
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let schema = FFI_ArrowSchema::try_from(&*self.0).map_err(Error::invalid).raise()?;
        PyCapsule::new_with_value(py, schema, c"arrow_schema")
    }
}

/// An Arrow stream from another Python library. It can be read once.
#[pyclass(frozen, module = "growler._native")]
pub(crate) struct Reader {
    schema: SchemaRef,
    batches: Mutex<Option<BatchStream>>,
}

#[pymethods]
impl Reader {
    #[new]
    fn new(source: &Bound<'_, PyAny>, may_be_reused: bool) -> PyResult<Self> {
        let reader = ArrowArrayStreamReader::from_pyarrow_bound(source)?;
        let schema = reader.schema();
        let batches = reader.map(move |batch| if may_be_reused { copied(batch?) } else { batch });
        Ok(Self {
            schema,
            batches: Mutex::new(Some(stream::iter(batches).map_err(Error::invalid).boxed())),
        })
    }

    /// Reads a stream that has one more column, which is true only in one more row at its end. The
    /// stream fails if it ends before that row.
    #[staticmethod]
    fn until_mark(source: &Bound<'_, PyAny>, cause: String) -> PyResult<Self> {
        let mut reader = ArrowArrayStreamReader::from_pyarrow_bound(source)?;
        let own = Vec::from_iter(0..reader.schema().fields().len().saturating_sub(1));
        let schema = reader.schema().project(&own).map_err(Error::invalid).raise()?.into();
        let mut has_ended = false;
        let batches = std::iter::from_fn(move || {
            let Some(batch) = reader.next() else {
                let is_cut_short = !std::mem::replace(&mut has_ended, true);
                return is_cut_short.then(|| Err(Error::invalid(cause.clone())));
            };
            let unmarked = batch.and_then(|batch| {
                let marks = batch.column(own.len()).as_boolean();
                has_ended |= marks.true_count() > 0;
                filter_record_batch(&batch.project(&own)?, &not(marks)?)
            });
            Some(unmarked.map_err(Error::invalid))
        });
        Ok(Self { schema, batches: Mutex::new(Some(stream::iter(batches).boxed())) })
    }

    fn schema(&self) -> ArrowSchema {
        ArrowSchema(self.schema.clone())
    }
}

/// Copies a batch's data. A write keeps batches for a long time, and meanwhile a generator may
/// reuse the same NumPy array for its next data frame.
fn copied(batch: RecordBatch) -> Result<RecordBatch, ArrowError> {
    let (schema, columns, rows) = batch.into_parts();
    let copy = |column: &ArrayRef| {
        let data = column.to_data();
        let mut copy = MutableArrayData::new(vec![&data], false, rows);
        copy.try_extend(0, 0, rows).map(|()| make_array(copy.freeze()))
    };
    let columns = columns.iter().map(copy).collect::<Result<_, _>>()?;
    RecordBatch::try_new_with_options(
        schema,
        columns,
        &RecordBatchOptions::new().with_row_count(Some(rows)),
    )
}

/// Streams the batches of each [`Reader`] that `readers` yields.
pub(crate) fn batches_of(readers: Py<PyIterator>, call: &Call) -> BatchStream {
    let (call, ticking) = (call.clone(), call.clone());
    let readers = std::iter::from_fn(move || {
        let taken = Python::attach(|py| {
            let next = readers.bind(py).clone().next()?;
            Some(next.and_then(|it| Ok(locked(&it.cast::<Reader>()?.get().batches).take())))
        });
        Some(taken?.map_err(|exception| call.fail_with(exception)))
    });
    let batches = stream::iter(readers).map_ok(|batches| stream::iter(batches).flatten());
    let pause = move |batch| {
        let call = ticking.clone();
        async move { call.let_tick().map(|()| batch).await }
    };
    batches.try_flatten().then(pause).boxed()
}

/// A stream of batches that Growler produces. It can be read once.
#[pyclass(frozen, module = "growler._native")]
pub(crate) struct Batches {
    pub(crate) schema: SchemaRef,
    stream: Local<Mutex<Option<BatchStream>>>,
}

impl Batches {
    pub(crate) fn new(
        schema: SchemaRef,
        stream: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
    ) -> Self {
        Self { schema, stream: Local::new(Mutex::new(Some(stream.boxed()))) }
    }

    pub(crate) fn take(&self) -> PyResult<BatchStream> {
        let stream = locked(self.stream.get().raise()?).take();
        stream.ok_or_else(|| Error::invalid("these rows have been read already")).raise()
    }

    fn holding(&self, batches: Vec<RecordBatch>) -> Self {
        Self::new(self.schema.clone(), stream::iter(batches).map(Ok))
    }
}

#[pymethods]
impl Batches {
    fn schema(&self) -> ArrowSchema {
        ArrowSchema(self.schema.clone())
    }

    /// Reads all the rows into memory. Ctrl-C stops this method, whereas it cannot stop another
    /// library that reads the exported stream.
    fn collect(&self, py: Python<'_>) -> PyResult<Self> {
        let call = Call::default();
        Ok(self.holding(call.run(py, counted(self.take()?, &call).try_collect())?))
    }

    fn next_batch(&self, py: Python<'_>) -> PyResult<Option<Self>> {
        let mut stream = self.take()?;
        let batch = run(py, stream.try_next())?;
        *locked(self.stream.get().raise()?) = Some(stream);
        Ok(batch.map(|batch| self.holding(vec![batch])))
    }

    /// Exports the stream. `requested_schema` is ignored, as the protocol allows.
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        drop(requested_schema);
        let reader = Exported(Self::new(self.schema.clone(), self.take()?));
        PyCapsule::new_with_value(
            py,
            FFI_ArrowArrayStream::new(Box::new(reader)),
            c"arrow_array_stream",
        )
    }
}

pub(crate) fn counted(stream: BatchStream, call: &Call) -> BatchStream {
    let call = call.clone();
    let mut rows = 0;
    let count = move |batch: &RecordBatch| {
        rows += batch.num_rows() as u64;
        call.show(format!("{} rows read", grouped(rows)));
    };
    stream.inspect_ok(count).boxed()
}

struct Exported(Batches);

impl Iterator for Exported {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.0.stream.get().and_then(|stream| match &mut *locked(stream) {
            Some(stream) => wait(stream.try_next())?,
            None => Ok(None),
        });
        // Escape zero bytes, since the message is passed to the consumer as a C string.
        let as_text = |error: Error| error.to_string_with(wording::remedy).replace('\0', "\\0");
        next.map_err(|error| ArrowError::ExternalError(as_text(error).into())).transpose()
    }
}

impl RecordBatchReader for Exported {
    fn schema(&self) -> SchemaRef {
        self.0.schema.clone()
    }
}

/// Returns the schema metadata of an Arrow IPC file in order, including repeated keys. pyarrow
/// serialises an expression as such metadata, and has no public way to take an expression apart.
#[pyfunction]
pub(crate) fn metadata_pairs(file: &[u8]) -> Option<Vec<(String, String)>> {
    let (rest, ending) = file.split_last_chunk::<10>()?;
    let length = growler::arrow::ipc::reader::read_footer_length(*ending).ok()?;
    let footer =
        growler::arrow::ipc::root_as_footer(&rest[rest.len().checked_sub(length)?..]).ok()?;
    let pairs = footer.schema()?.custom_metadata()?;
    pairs.iter().map(|pair| Some((pair.key()?.to_owned(), pair.value()?.to_owned()))).collect()
}
