//! Finding the files that a user's arguments name, and reading their bytes.

mod contents;
mod find;
mod folder_columns;
mod listing;
mod names;
mod remote;
mod settle;

use std::collections::HashSet;
use std::fs::{self, File, Metadata};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use growler::{ErrorKind, Result, SourceFile, StoredFile};

pub(crate) use contents::{Contents, Region, read_error};
pub(crate) use find::{Argument, find};
pub(crate) use folder_columns::{Constant, FolderColumn, Origin, infer_folder_fields};
pub(crate) use names::{Compression, format_by_name};
use remote::RemoteFile;

use crate::context::Context;
use crate::temporary::Temporary;

/// One input file, as it was when it was found.
pub(crate) struct Source {
    pub(crate) context: Arc<Context>,
    /// The path or URL, as the user would write it.
    pub(crate) name: String,
    /// The position of the argument that led to the file.
    pub(crate) argument: usize,
    pub(crate) folder_columns: Vec<FolderColumn>,
    /// Whether the file was found in a folder under a name that implies no format.
    is_doubtful: bool,
    pub(crate) stored: Stored,
    notes: Mutex<HashSet<String>>,
}

/// Where a file's bytes are, and which version of it they are.
pub(crate) struct Stored {
    place: Place,
    /// The file's identity. Its location is empty for piped input.
    pub(crate) version: SourceFile,
    pub(crate) modified: SystemTime,
}

enum Place {
    Local(PathBuf),
    /// A temporary copy: of piped input, so that it can be read more than once, or of a compressed
    /// file's contents, so that they can be read at any offset.
    Copy(Temporary),
    Remote(Arc<RemoteFile>),
}

impl Stored {
    /// Describes a local file. `real` is the file's path without symbolic links.
    fn local(path: PathBuf, real: &Path, file: &Metadata) -> Result<Self> {
        let version = SourceFile {
            location: format!("file://{}", escaped(real)),
            size: file.len(),
            stamp: local_stamp(file)?,
            checksum: None,
        };
        Ok(Self { place: Place::Local(path), version, modified: file.modified()? })
    }

    fn remote(context: &Context, file: StoredFile) -> Result<Self> {
        let location = context.io.canonical(&file.location)?;
        let age = Duration::from_millis(file.modified_ms.max(0) as u64);
        Ok(Self {
            version: SourceFile {
                location,
                size: file.size,
                stamp: file.stamp.clone(),
                checksum: None,
            },
            modified: SystemTime::UNIX_EPOCH + age,
            place: Place::Remote(Arc::new(RemoteFile::new(context.io.clone(), file))),
        })
    }

    fn copy_of(mut bytes: impl Read) -> Result<Self> {
        let (mut file, copy) = Temporary::create()?;
        let size = std::io::copy(&mut bytes, &mut file).map_err(contents::read_error)?;
        let version = SourceFile { size, ..SourceFile::default() };
        Ok(Self { place: Place::Copy(copy), version, modified: SystemTime::now() })
    }

    /// The file's path, if it is on the local disk and is not a copy.
    pub(crate) fn local_path(&self) -> Option<&Path> {
        match &self.place {
            Place::Local(path) => Some(path),
            _ => None,
        }
    }

    pub(crate) fn is_piped(&self) -> bool {
        matches!(self.place, Place::Copy(_))
    }

    /// Whether this is a local file that has changed or gone since it was found.
    pub(crate) fn has_changed_locally(&self) -> bool {
        self.local_path().is_some_and(|path| match fs::metadata(path) {
            Ok(file) => local_stamp(&file).is_ok_and(|stamp| stamp != self.version.stamp),
            Err(error) => error.kind() == std::io::ErrorKind::NotFound,
        })
    }

    /// Returns the CRC-32 of a local file, or `None` for any other.
    pub(crate) fn checksum(&self) -> Result<Option<u32>> {
        self.checksum_of_first(u64::MAX)
    }

    /// Whether this local file is the one recorded as `earlier`, perhaps renamed or with more bytes
    /// at its end. The caller must have checked that the two have the same [`inode`].
    pub(crate) fn continues(&self, earlier: &SourceFile) -> Result<bool> {
        let Some(path) = self.local_path() else { return Ok(false) };
        // A deleted file's inode is soon reused. So a file that was created after `earlier` last
        // changed is a different file.
        let created = fs::metadata(path)?.created().ok();
        let is_younger = created.zip(changed_at(earlier)).is_some_and(|(born, seen)| born > seen);
        Ok(!is_younger && self.checksum_of_first(earlier.size)? == earlier.checksum)
    }

    fn checksum_of_first(&self, bytes: u64) -> Result<Option<u32>> {
        let Some(path) = self.local_path() else { return Ok(None) };
        Ok(Some(size_and_checksum(File::open(path)?.take(bytes))?.1))
    }
}

/// Reads `bytes` to their end, and returns their number and their CRC-32.
pub(crate) fn size_and_checksum(bytes: impl Read) -> Result<(u64, u32)> {
    let mut bytes = BufReader::with_capacity(64 << 10, bytes);
    let mut hasher = crc32fast::Hasher::new();
    let mut size = 0;
    while let next @ [_, ..] = bytes.fill_buf()? {
        hasher.update(next);
        let length = next.len();
        size += length as u64;
        bytes.consume(length);
    }
    Ok((size, hasher.finalize()))
}

/// Returns a local file's stamp: its size and modification time and, on Unix, its inode and ctime.
/// The ctime reveals a file that was replaced by one of the same size and modification time. Tables
/// store these stamps, so the format must not change.
fn local_stamp(file: &Metadata) -> Result<String> {
    let since_1970 = file.modified()?.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let stamp = format!("{} {}", file.len(), since_1970.as_nanos());
    #[cfg(unix)]
    let stamp = {
        use std::os::unix::fs::MetadataExt;
        format!("{stamp} {};{}.{:09}", file.ino(), file.ctime(), file.ctime_nsec())
    };
    Ok(stamp)
}

/// Returns a local file's modification time, as recorded in its stamp.
pub(crate) fn written_at(file: &SourceFile) -> Option<&str> {
    file.location.starts_with("file://").then(|| file.stamp.split(' ').nth(1))?
}

/// Returns a local file's inode, as recorded in its stamp.
pub(crate) fn inode(file: &SourceFile) -> Option<&str> {
    file.location.starts_with("file://").then(|| file.identity()?.split(' ').nth(2))?
}

/// Returns a local file's ctime, as recorded in its stamp.
fn changed_at(file: &SourceFile) -> Option<SystemTime> {
    let (seconds, nanos) = file.stamp.split_once(';')?.1.split_once('.')?;
    let seconds = Duration::from_secs(seconds.parse().ok()?);
    SystemTime::UNIX_EPOCH
        .checked_add(seconds.checked_add(Duration::from_nanos(nanos.parse().ok()?))?)
}

/// Whether a local file that was loaded as `earlier` is still there, and has not been written since.
pub(crate) fn is_still_on_disk(earlier: &SourceFile) -> bool {
    let now = earlier.location.strip_prefix("file://").and_then(|path| fs::metadata(path).ok());
    let now = now.and_then(|file| local_stamp(&file).ok()).unwrap_or_default();
    now.split(';').next() == earlier.stamp.split(';').next()
}

/// Returns a path as text, escaping any bytes that are not UTF-8 so that no two files share a
/// location.
fn escaped(path: &Path) -> String {
    let chunks = path.as_os_str().as_encoded_bytes().utf8_chunks();
    chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

impl Source {
    /// Sends a note about the file. Each note is sent only once, however often the file is read.
    pub(crate) fn note(&self, text: &str) {
        if self.notes.lock().is_ok_and(|mut said| said.insert(text.to_owned())) {
            self.context.note(&self.name, text);
        }
    }

    /// Whether the file has changed or gone since it was found.
    pub(crate) async fn has_changed(&self) -> bool {
        if !matches!(self.stored.place, Place::Remote(_)) {
            return self.stored.has_changed_locally();
        }
        match self.context.io.stat(&self.name).await {
            Ok(found) => found.is_none_or(|file| file.stamp != self.stored.version.stamp),
            Err(error) => error.kind() == ErrorKind::NotFound,
        }
    }
}
