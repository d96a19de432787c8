//! Opening an input file: telling its format and compression from its first bytes, and reading it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use growler::{Error, Result};
use parquet::file::reader::{ChunkReader, Length};

use super::names::{Compression, format_by_name};
use super::remote::Window;
use super::{Place, Source, Stored};
use crate::options::Format;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
/// The magic number of a skippable zstd frame. Files written by `pzstd` start with one.
const PARALLEL_ZSTD_MAGIC: &[u8] = b"\x50\x2a\x4d\x18";
const PARQUET_MAGIC: &[u8] = b"PAR1";
const ARROW_FILE_MAGIC: &[u8] = b"ARROW1\0";
const ARROW_STREAM_MAGIC: &[u8] = b"\xff\xff\xff\xff";
const ORC_MAGIC: &[u8] = b"ORC";
const AVRO_MAGIC: &[u8] = b"Obj\x01";
const FOREIGN_MAGICS: [(&[u8], &str); 6] = [
    (b"FEA1\0", "in version 1 of Feather; save it in version 2"),
    (b"PK\x03\x04", "a zip archive or a workbook; unpack it, or save the sheet as CSV"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook; save the sheet as CSV"),
    (b"\xfd7zXZ", "compressed with xz; unpack it into a pipe, and give `-` as the file"),
    (b"BZh91AY", "compressed with bzip2; unpack it into a pipe, and give `-` as the file"),
    (b"PARE", "encrypted Parquet, which is not supported"),
];

/// The bytes of an input file, which can be read any number of times. The methods block.
pub(crate) struct Contents {
    pub(crate) source: Arc<Source>,
    /// A decompressed copy of the file, if it is compressed and its format needs random access.
    unpacked: Option<Stored>,
    compression: Option<Compression>,
    /// The first bytes, after decompression.
    magic: Vec<u8>,
}

impl Contents {
    pub(crate) fn open(source: Arc<Source>) -> Result<Self> {
        if let Place::Remote(file) = &source.stored.place {
            file.fetch_head()?;
        }
        let mut contents = Self { source, unpacked: None, compression: None, magic: Vec::new() };
        let magic = contents.first_bytes()?;
        contents.compression = match magic {
            _ if magic.starts_with(GZIP_MAGIC) => Some(Compression::Gzip),
            _ if magic.starts_with(ZSTD_MAGIC) => Some(Compression::Zstd),
            _ if magic.starts_with(PARALLEL_ZSTD_MAGIC) => Some(Compression::Zstd),
            _ => None,
        };
        contents.magic =
            if contents.compression.is_some() { contents.first_bytes()? } else { magic };
        if contents.compression.is_some()
            && (contents.is_parquet()
                || contents.is_arrow_file()
                || contents.is_orc()
                || contents.is_avro())
        {
            contents.unpacked = Some(Stored::copy_of(contents.bytes()?)?);
            contents.compression = None;
        }
        Ok(contents)
    }

    /// Frees what was fetched to open a remote file, unless there is memory to spare for it.
    pub(crate) fn forget_head(&self) {
        if let Place::Remote(file) = &self.source.stored.place {
            file.forget_head(|bytes| self.source.context.may_keep(bytes));
        }
    }

    fn first_bytes(&self) -> Result<Vec<u8>> {
        let mut magic = Vec::new();
        self.bytes()?.take(8).read_to_end(&mut magic).map_err(read_error)?;
        Ok(magic)
    }

    /// Whether the first bytes include a control character. This tells a binary file from a CSV
    /// file whose header happens to start with `ORC` or `PAR1`.
    fn is_binary(&self) -> bool {
        self.magic.iter().any(|it| it.is_ascii_control() && !it.is_ascii_whitespace())
    }

    fn is_parquet(&self) -> bool {
        self.is_binary() && self.magic.starts_with(PARQUET_MAGIC)
    }

    fn is_orc(&self) -> bool {
        self.is_binary() && self.magic.starts_with(ORC_MAGIC)
    }

    fn is_avro(&self) -> bool {
        self.magic.starts_with(AVRO_MAGIC)
    }

    pub(crate) fn is_arrow_file(&self) -> bool {
        self.magic.starts_with(ARROW_FILE_MAGIC)
    }

    /// Returns the format that the options give, or else detects it. Returns `None` for text whose
    /// file name implies no format.
    pub(crate) fn format(&self) -> Result<Option<Format>> {
        let options = &self.source.context.options;
        let foreign = FOREIGN_MAGICS.iter().find(|(magic, _)| {
            self.magic.starts_with(magic) && (*magic != b"PARE" || self.is_binary())
        });
        Ok(match foreign {
            _ if options.input_format.is_some() => options.input_format,
            Some((_, what)) => return Err(Error::invalid(format!("it is {what}"))),
            _ if self.is_orc() => Some(Format::Orc),
            _ if self.is_avro() => Some(Format::Avro),
            _ if self.is_parquet() => Some(Format::Parquet),
            _ if self.is_arrow_file() || self.magic.starts_with(ARROW_STREAM_MAGIC) => {
                Some(Format::Arrow)
            }
            _ if self.source.is_doubtful => {
                return Err(Error::invalid(format!(
                    "it may hold rows, but its name does not tell their format; give {} to read it, \
                     or move it out of the folder",
                    options.wording.of("input_format")
                )));
            }
            _ => format_by_name(&self.source.name),
        })
    }

    fn stored(&self) -> &Stored {
        self.unpacked.as_ref().unwrap_or(&self.source.stored)
    }

    /// The file's stored length, before decompression. If the file has an `unpacked` copy, returns
    /// the length of that copy instead.
    pub(crate) fn size(&self) -> u64 {
        self.stored().version.size
    }

    pub(crate) fn is_compressed(&self) -> bool {
        self.compression.is_some()
    }

    /// Reads the file from its start, and decompresses it.
    pub(crate) fn bytes(&self) -> Result<Box<dyn Read + Send>> {
        let memory = 4 * self.source.context.block_bytes();
        let stored = self.region(0..self.size(), 1, memory)?.reader(0)?;
        Ok(match self.compression {
            None => stored,
            Some(Compression::Gzip) => Box::new(Unpacking("gzip", MultiGzDecoder::new(stored))),
            Some(Compression::Zstd) => Box::new(Unpacking("zstd", zstd::Decoder::new(stored)?)),
        })
    }

    /// Prepares to read `range` of the stored bytes. The other arguments are as in [`Window::new`].
    pub(crate) fn region(&self, range: Range<u64>, places: usize, memory: usize) -> Result<Region> {
        Ok(match &self.stored().place {
            Place::Local(path) => Region::Local(File::open(path)?),
            Place::Copy(copy) => Region::Local(File::open(copy.path())?),
            Place::Remote(file) => {
                Region::Remote(Window::new(file.clone(), range, places, memory).into())
            }
        })
    }
}

/// Part of a file, to be read at any offset by one thread.
pub(crate) enum Region {
    Local(File),
    Remote(Arc<Window>),
}

impl Region {
    pub(crate) fn reader(&self, offset: u64) -> io::Result<Box<dyn Read + Send>> {
        match self {
            Self::Local(file) => {
                let mut file = file.try_clone()?;
                file.seek(SeekFrom::Start(offset))?;
                Ok(Box::new(file))
            }
            Self::Remote(window) => Ok(Box::new(window.reader(offset))),
        }
    }

    /// Picks the error to report when a decoder fails: the failed request to the store if there was
    /// one, and otherwise the decoder's own `error`.
    pub(crate) fn explain(&self, error: Error) -> Error {
        match self {
            Self::Local(_) => error,
            Self::Remote(window) => window.take_failure().unwrap_or(error),
        }
    }
}

impl Length for Region {
    fn len(&self) -> u64 {
        match self {
            Self::Local(file) => file.len(),
            Self::Remote(window) => window.file_size(),
        }
    }
}

impl ChunkReader for Region {
    type T = Box<dyn Read + Send>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(match self {
            Self::Local(file) => Box::new(file.get_read(start)?),
            Self::Remote(_) => self.reader(start)?,
        })
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        let window = match self {
            Self::Local(file) => return file.get_bytes(start, length),
            Self::Remote(window) => window,
        };
        match window.bytes(start..start.saturating_add(length as u64))? {
            bytes if bytes.len() == length => Ok(bytes),
            _ => Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()),
        }
    }
}

/// Converts an error from one of this module's readers, which may wrap a store's error.
pub(crate) fn read_error(error: io::Error) -> Error {
    error.downcast::<Error>().unwrap_or_else(Error::from)
}

/// A decompressor, and the name of its codec for error messages.
struct Unpacking<R>(&'static str, R);

impl<R: Read> Read for Unpacking<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(codec, decoder) = self;
        decoder.read(buffer).map_err(|error| {
            let damaged =
                |it| Error::invalid(format!("its {codec} data is damaged or cut short: {it}"));
            io::Error::other(error.downcast::<Error>().unwrap_or_else(damaged))
        })
    }
}
