//! Where the bytes of an output go: a file that appears only once it is whole, or a pipe.

use std::io::Write;
use std::path::Path;

use growler::{FileIo, Options, Result, Upload};

use crate::temporary::PendingFile;

pub(super) enum Sink {
    Writer(Box<dyn Write + Send>, Option<PendingFile>),
    Upload(Upload),
}

impl Sink {
    /// Starts a file at a path or URL.
    pub(super) fn create(io: &FileIo, location: &Path) -> Result<Self> {
        let Some(path) = io.local_path(location)? else {
            return Ok(Self::Upload(io.upload(location.to_string_lossy())));
        };
        let (file, pending) =
            PendingFile::create(path).map_err(|it| it.in_file(location.display()))?;
        Ok(Self::Writer(Box::new(file), Some(pending)))
    }

    pub(super) async fn write(&mut self, bytes: Vec<u8>) -> Result<()> {
        match self {
            Self::Writer(writer, _) => Ok(writer.write_all(&bytes)?),
            Self::Upload(upload) => upload.write(bytes.into()).await,
        }
    }

    pub(super) async fn finish(self) -> Result<()> {
        match self {
            Self::Writer(mut writer, pending) => {
                writer.flush()?;
                drop(writer);
                pending.map_or(Ok(()), PendingFile::finish)
            }
            Self::Upload(upload) => upload.finish().await,
        }
    }
}

/// Saves `bytes` at a path or URL, replacing any existing file. The file appears whole or not at
/// all.
pub async fn save(location: impl AsRef<Path>, bytes: Vec<u8>, storage: &Options) -> Result<()> {
    let mut sink = Sink::create(&storage.file_io()?, location.as_ref())?;
    let saving = async {
        sink.write(bytes).await?;
        sink.finish().await
    };
    saving.await.map_err(|error| error.in_file(location.as_ref().display()))
}
