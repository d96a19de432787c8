//! Converting a write's input to a stream of Arrow batches. The input can be batches in memory, a
//! reader or a stream.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use futures::channel::mpsc;
use futures::stream::{self, BoxStream};
use futures::{SinkExt, Stream, StreamExt};
use growler_format::{Error, ErrorKind, Result};

pub(crate) type BatchStream = BoxStream<'static, Result<RecordBatch>>;

/// Rows to write: a [`RecordBatch`], a `Vec` or array of them, a [`RecordBatchReader`], or a
/// [`Stream`] of `Result<RecordBatch, E>`.
///
/// The compiler infers `Form`, which exists only so that the trait's implementations do not
/// overlap.
pub trait IntoBatches<Form> {
    /// The rows as a stream.
    fn into_batches(self) -> BoxStream<'static, Result<RecordBatch>>;
}

mod form {
    #[derive(Debug)]
    pub struct InMemory;
    #[derive(Debug)]
    pub struct Reader;
    #[derive(Debug)]
    pub struct Stream;
}

impl IntoBatches<form::InMemory> for Vec<RecordBatch> {
    fn into_batches(self) -> BoxStream<'static, Result<RecordBatch>> {
        stream::iter(self).map(Ok).boxed()
    }
}

impl<const N: usize> IntoBatches<form::InMemory> for [RecordBatch; N] {
    fn into_batches(self) -> BoxStream<'static, Result<RecordBatch>> {
        Vec::from(self).into_batches()
    }
}

impl IntoBatches<form::InMemory> for RecordBatch {
    fn into_batches(self) -> BoxStream<'static, Result<RecordBatch>> {
        [self].into_batches()
    }
}

impl IntoBatches<form::InMemory> for &RecordBatch {
    fn into_batches(self) -> BoxStream<'static, Result<RecordBatch>> {
        self.clone().into_batches()
    }
}

/// A reader blocks, so it gets a thread of its own.
impl<R: RecordBatchReader + Send + 'static> IntoBatches<form::Reader> for R {
    fn into_batches(self) -> BoxStream<'static, Result<RecordBatch>> {
        let (mut sender, receiver) = mpsc::channel(1);
        // A final `None` is sent after the last batch. If the reader panics, the channel closes
        // without that `None`. The stream then ends with the `cut_short` error instead of looking
        // complete.
        let batches =
            self.map(|batch| Some(batch.map_err(|error| input_error(error.into())))).chain([None]);
        let feed = move || {
            drop(futures::executor::block_on(sender.send_all(&mut stream::iter(batches).map(Ok))))
        };
        if let Err(error) = std::thread::Builder::new().name("growler-input".to_owned()).spawn(feed)
        {
            return stream::iter([Err(error.into())]).boxed();
        }
        let cause = "the reader stopped before the end of its input";
        let cut_short = stream::once(async move { Some(Err(Error::invalid(cause))) });
        receiver.chain(cut_short).scan((), |(), item| std::future::ready(item)).boxed()
    }
}

impl<S, E> IntoBatches<form::Stream> for S
where
    S: Stream<Item = Result<RecordBatch, E>> + Send + 'static,
    E: Into<Box<dyn std::error::Error + Send + Sync>>,
{
    fn into_batches(self) -> BoxStream<'static, Result<RecordBatch>> {
        self.map(|batch| batch.map_err(|error| input_error(error.into()))).boxed()
    }
}

/// Converts an error from the caller's input, choosing its kind from its chain of causes. I/O
/// errors must be told apart from bad rows, because only an I/O error may go away on a retry.
fn input_error(error: Box<dyn std::error::Error + Send + Sync>) -> Error {
    let error: Arc<dyn std::error::Error + Send + Sync> = match error.downcast() {
        Ok(ours) => return *ours,
        Err(other) => other.into(),
    };
    let first: &(dyn std::error::Error + 'static) = &*error;
    let kind = std::iter::successors(Some(first), |cause| cause.source()).find_map(|cause| {
        if let Some(io) = cause.downcast_ref::<std::io::Error>() {
            // Decoders report malformed bytes as `InvalidData`, which is bad input, not failed I/O.
            return (io.kind() != std::io::ErrorKind::InvalidData).then_some(ErrorKind::Io);
        }
        let of_a_store = cause.is::<object_store::Error>().then_some(ErrorKind::Io);
        cause.downcast_ref::<Error>().map(Error::kind).or(of_a_store)
    });
    Error::new(kind.unwrap_or(ErrorKind::InvalidInput), &error).with_source(error)
}
