//! Files that belong to no commit yet.

use std::sync::{Mutex, PoisonError};

use futures::StreamExt;

use super::Storage;

/// Remembers files so that they can be removed if their commit never happens, also when the future
/// that writes them is dropped.
#[derive(Debug)]
pub(crate) struct NewFiles {
    storage: Storage,
    locations: Mutex<Vec<String>>,
}

impl NewFiles {
    pub(crate) fn new(storage: &Storage) -> Self {
        Self { storage: storage.clone(), locations: Mutex::default() }
    }

    /// Call this before writing: a write that reports failure may still have landed.
    pub(crate) fn add(&self, locations: impl IntoIterator<Item = String>) {
        self.locations.lock().unwrap_or_else(PoisonError::into_inner).extend(locations);
    }

    /// Gives up responsibility for the files.
    pub(crate) fn release(&self) -> Vec<String> {
        std::mem::take(&mut self.locations.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Removes the files as far as it can. One that stays is only an orphan.
    pub(crate) async fn remove(&self) {
        remove(self.storage.clone(), self.release()).await;
    }
}

async fn remove(storage: Storage, locations: Vec<String>) {
    let deletions = futures::stream::iter(locations).for_each_concurrent(16, |location| {
        let storage = &storage;
        async move { drop(storage.delete(&location).await) }
    });
    deletions.await;
}

impl Drop for NewFiles {
    fn drop(&mut self) {
        let locations = self.release();
        if !locations.is_empty() {
            crate::background::spawn(remove(self.storage.clone(), locations));
        }
    }
}
