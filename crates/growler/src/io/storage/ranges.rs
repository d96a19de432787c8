//! Reading byte ranges of a file, and decoding them on the thread pool.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use growler_format::{Error, Result};
use object_store::{GetOptions, ObjectMeta};

use super::Storage;
use super::errors::describe_local;
use crate::io::runtime::Runtime;

const REQUESTS_AT_ONCE: usize = 32;

impl Storage {
    /// Reads one range of a file. Also returns the size, time and ETag of the version that was
    /// read.
    pub(crate) async fn read_range(
        &self,
        location: &str,
        range: Range<u64>,
    ) -> Result<(Bytes, ObjectMeta)> {
        self.read_request(location, |store, path| async move {
            let part = store.get_opts(&path, GetOptions::new().with_range(Some(range))).await?;
            let file = part.meta.clone();
            Ok((part.bytes().await?, file))
        })
        .await
    }

    /// Like [`Storage::read_ranges`], but reads a local file on the thread pool. That saves memory:
    /// `object_store` would use a separate thread for each concurrent read, and the allocator keeps
    /// megabytes for each thread.
    pub(crate) async fn read_ranges_on(
        &self,
        location: &str,
        ranges: &[Range<u64>],
        runtime: &Runtime,
    ) -> Result<Vec<Bytes>> {
        let Some(path) = self.local_path(location) else {
            return self.read_ranges(location, ranges).await;
        };
        tracing::trace!(location, "storage request");
        let ranges = ranges.to_vec();
        let reading = runtime.compute(move || read_local(&path, &ranges));
        reading.await.map_err(|error| error.in_file(location))
    }

    /// Reads each of `ranges` in a request of its own, and runs `decode` on the thread pool.
    pub(crate) async fn read_ranges_and_decode<T: Send + 'static>(
        &self,
        location: &str,
        ranges: Vec<Range<u64>>,
        runtime: &Runtime,
        decode: impl FnOnce(Vec<Bytes>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let decoded = match self.local_path(location) {
            Some(path) => runtime.compute(move || decode(read_local(&path, &ranges)?)).await,
            None => {
                let requests = stream::iter(ranges)
                    .map(|range| async move { self.read_ranges(location, &[range]).await });
                let parts = requests.buffered(REQUESTS_AT_ONCE).boxed().try_concat().await?;
                runtime.compute(move || decode(parts)).await
            }
        };
        decoded.map_err(|error| error.in_file(location))
    }
}

fn read_local(path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
    let mut file = File::open(path).map_err(describe_local)?;
    let size = file.metadata()?.len();
    let read = |range: &Range<u64>| {
        if range.end > size {
            return Err(too_short());
        }
        let length = range.end - range.start;
        let mut bytes = Vec::with_capacity(length as usize);
        file.seek(SeekFrom::Start(range.start))?;
        file.by_ref().take(length).read_to_end(&mut bytes)?;
        (bytes.len() as u64 == length).then(|| bytes.into()).ok_or_else(too_short)
    };
    ranges.iter().map(read).collect()
}

pub(super) fn too_short() -> Error {
    Error::corrupt("the file is shorter than its metadata says")
}
