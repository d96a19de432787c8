//! Temporary and output files on the local disk. A program that fails or is stopped leaves none
//! behind.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use growler::Result;
use tempfile::{Builder, NamedTempFile};

static TEMPORARY: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn temporary_files() -> MutexGuard<'static, Vec<PathBuf>> {
    TEMPORARY.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes the temporary copies of input and the unfinished output files, for a program that a
/// signal is about to end. Afterwards, any thread that tries to create such a file blocks forever,
/// so call this just before the process exits.
pub fn remove_temporary_files() {
    let paths = temporary_files();
    paths.iter().for_each(|path| _ = fs::remove_file(path));
    std::mem::forget(paths);
}

/// A temporary file. It is removed when this struct is dropped, or by [`remove_temporary_files`].
pub(crate) struct Temporary {
    path: tempfile::TempPath,
}

impl Temporary {
    /// Creates a private file in the temporary folder.
    pub(crate) fn create() -> Result<(File, Self)> {
        Self::made_by(|| NamedTempFile::with_prefix("growler-input-"))
    }

    fn made_by(make: impl FnOnce() -> std::io::Result<NamedTempFile>) -> Result<(File, Self)> {
        let mut paths = temporary_files();
        let (file, path) = make()?.into_parts();
        if paths.len() == paths.capacity() {
            // Forget the files that are gone, so that the list stays short in a long-lived program.
            paths.retain(|earlier| earlier.exists());
        }
        paths.push(path.to_path_buf());
        Ok((file, Self { path }))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }
}

/// An output file that is written under a temporary name, and renamed once complete.
pub(crate) struct PendingFile {
    /// The file being written and its final path, or `None` for a pipe or a device.
    rename: Option<(Temporary, PathBuf)>,
}

impl PendingFile {
    pub(crate) fn create(path: &Path) -> Result<(File, Self)> {
        // The final rename would replace a pipe, device or symbolic link with a plain file. So
        // write directly to a pipe or device, and resolve a link to its target.
        if path.exists() && !path.is_file() {
            return Ok((File::create(path)?, Self { rename: None }));
        }
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = path.parent().unwrap_or(&path);
        // By default, only its owner can read a temporary file. This file becomes the output, so
        // use `File::create_new` to give it the usual permissions.
        let make = || Builder::new().make_in(folder, |path| File::create_new(path));
        let (file, temporary) = Temporary::made_by(make)?;
        Ok((file, Self { rename: Some((temporary, path)) }))
    }

    pub(crate) fn finish(self) -> Result<()> {
        let Some((temporary, path)) = self.rename else { return Ok(()) };
        Ok(temporary.path.persist(path).map_err(|it| it.error)?)
    }
}
