//! Writing a file of any size without holding all of it.

use bytes::Bytes;
use growler_format::Result;
use object_store::{ObjectStoreExt, PutPayload, WriteMultipart};

use super::{Storage, describe};

/// Some stores refuse parts of uneven size, or under 5 MiB.
pub(crate) const PART_BYTES: usize = 8 << 20;

/// A file being written. It appears, whole, only when it is finished.
pub(crate) struct Upload {
    storage: Storage,
    location: String,
    /// The start of the file, while it may still fit one request.
    head: Vec<Bytes>,
    parts: Option<WriteMultipart>,
}

impl Upload {
    pub(crate) fn new(storage: Storage, location: String) -> Self {
        Self { storage, location, head: Vec::new(), parts: None }
    }

    pub(crate) async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.head.push(bytes);
        if self.parts.is_none() && self.head.iter().map(Bytes::len).sum::<usize>() > PART_BYTES {
            let upload = self
                .storage
                .request(&self.location, async |store, path| store.put_multipart(&path).await);
            self.parts = Some(WriteMultipart::new_with_chunk_size(upload.await?, PART_BYTES));
        }
        if let Some(parts) = &mut self.parts {
            self.head.drain(..).for_each(|bytes| parts.put(bytes));
            parts
                .wait_for_capacity(2)
                .await
                .map_err(|error| describe(error).in_file(&self.location))?;
        }
        Ok(())
    }

    pub(crate) async fn finish(mut self) -> Result<()> {
        match self.parts.take() {
            Some(parts) => parts
                .finish()
                .await
                .map(drop)
                .map_err(|error| describe(error).in_file(&self.location)),
            None => {
                self.storage
                    .write(&self.location, self.head.drain(..).collect::<PutPayload>())
                    .await
            }
        }
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let (Some(parts), Ok(runtime)) =
            (self.parts.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(parts.abort());
        }
    }
}
