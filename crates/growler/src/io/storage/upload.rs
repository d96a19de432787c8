//! Uploading a file of any size to storage, without holding all of it in memory.

use bytes::Bytes;
use growler_format::Result;
use object_store::{MultipartUpload, ObjectStoreExt, PutPayloadMut};
use tokio::task::JoinSet;

use super::new_files::FinalRequest;
use super::{Storage, describe};

/// The size of every part but the last. Some stores refuse parts of uneven size, or under 5 MiB.
pub(crate) const PART_BYTES: usize = 8 << 20;

/// A file being written. Nothing appears at its location until `finish` is called. Dropping an
/// unfinished `Upload` aborts it.
///
/// Between calls to `write`, at most two parts are in memory: one being filled, and one being sent.
#[must_use = "the file appears only when the upload is finished"]
pub struct Upload {
    storage: Storage,
    location: String,
    filling: PutPayloadMut,
    /// The multipart upload, which starts once the file outgrows one request.
    parts: Option<Parts>,
}

struct Parts {
    upload: Box<dyn MultipartUpload>,
    sending: JoinSet<object_store::Result<()>>,
}

impl Parts {
    async fn wait_until_at_most(&mut self, sending: usize) -> object_store::Result<()> {
        while self.sending.len() > sending
            && let Some(sent) = self.sending.join_next().await
        {
            sent??;
        }
        Ok(())
    }
}

impl Upload {
    pub(crate) fn new(storage: Storage, location: String) -> Self {
        Self { storage, location, filling: PutPayloadMut::new(), parts: None }
    }

    /// Adds `bytes` to the end of the file.
    pub async fn write(&mut self, mut bytes: Bytes) -> Result<()> {
        let whole = bytes.len();
        while self.filling.content_length() + bytes.len() > PART_BYTES {
            self.filling.push(bytes.split_to(PART_BYTES - self.filling.content_length()));
            self.send_part().await?;
        }
        // The rest is copied out of a large buffer, since it would keep all of that in memory.
        self.filling.push(if whole > PART_BYTES { bytes.to_vec().into() } else { bytes });
        let Some(parts) = &mut self.parts else { return Ok(()) };
        parts.wait_until_at_most(1).await.map_err(|error| describe(error).in_file(&self.location))
    }

    /// Completes the upload. The file appears at its location, and replaces any file that was
    /// there.
    pub async fn finish(mut self) -> Result<()> {
        if self.parts.is_some() {
            let sent = self.send_part().await?.wait_until_at_most(0).await;
            sent.map_err(|error| describe(error).in_file(&self.location))?;
        }
        let storage = self.storage.clone();
        let location = self.location.clone();
        FinalRequest::new(&storage, &location, self.complete()).wait().await
    }

    async fn complete(mut self) -> Result<()> {
        let Some(parts) = &mut self.parts else {
            return self.storage.write(&self.location, std::mem::take(&mut self.filling)).await;
        };
        parts.upload.complete().await.map_err(|error| describe(error).in_file(&self.location))?;
        self.parts = None;
        Ok(())
    }

    async fn send_part(&mut self) -> Result<&mut Parts> {
        let parts = match self.parts.take() {
            Some(parts) => parts,
            None => {
                let upload = self
                    .storage
                    .request(&self.location, async |store, path| store.put_multipart(&path).await);
                Parts { upload: upload.await?, sending: JoinSet::new() }
            }
        };
        let parts = self.parts.insert(parts);
        parts.sending.spawn(parts.upload.put_part(std::mem::take(&mut self.filling).freeze()));
        Ok(parts)
    }
}

impl std::fmt::Debug for Upload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Upload").field("location", &self.location).finish_non_exhaustive()
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(mut parts) = self.parts.take() {
            crate::io::background::spawn(async move {
                parts.sending.shutdown().await;
                parts.upload.abort().await
            });
        }
    }
}
