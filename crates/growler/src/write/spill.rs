//! Spilling: moving rows to a temporary file when they exceed a write's memory budget.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::read_record_batch;
use arrow::ipc::root_as_message;
use arrow::ipc::writer::{DictionaryTracker, IpcDataGenerator, IpcWriteOptions};
use growler_format::{Error, ErrorKind, Remedy, Result};

use super::WriteOptions;
use super::buffer::Blocks;
use crate::batch::row_bytes;
use crate::io::failure::WithKind;

/// One temporary file for the whole write. It has no name, so even a crash leaves nothing behind.
pub(super) struct SpillFile {
    folder: PathBuf,
    schema: SchemaRef,
    file: Mutex<Option<File>>,
}

/// A sequence of record batches in the spill file. Each call of `SpillFile::write` makes one run,
/// and `append` joins two.
#[derive(Default)]
pub(super) struct SpilledRun {
    blocks: Vec<SpilledBlock>,
    pub(super) bytes: usize,
}

impl SpilledRun {
    pub(super) fn append(&mut self, mut later: Self) {
        self.blocks.append(&mut later.blocks);
        self.bytes += later.bytes;
    }
}

/// The place of one record batch in the spill file. Its Arrow IPC body starts at `offset`, and its
/// header follows. `body` and `header` are their lengths in bytes.
struct SpilledBlock {
    offset: u64,
    body: usize,
    header: usize,
}

impl SpillFile {
    pub(super) fn new(folder: Option<PathBuf>, schema: SchemaRef) -> Self {
        Self { folder: folder.unwrap_or_else(std::env::temp_dir), schema, file: Mutex::new(None) }
    }

    pub(super) fn write(&self, blocks: Blocks) -> Result<SpilledRun> {
        let mut run = SpilledRun::default();
        let options =
            IpcWriteOptions::try_new(16, false, arrow::ipc::MetadataVersion::V5).or_invalid()?;
        let generator = IpcDataGenerator::default();
        for block in blocks {
            let dictionaries = &mut DictionaryTracker::new(false);
            let encoded =
                generator.encode(&block?, dictionaries, &options, &mut Default::default());
            let (_, encoded) = encoded.or_invalid()?;
            let offset = self.with_file(|file| {
                let offset = file.seek(SeekFrom::End(0))?;
                file.write_all(&encoded.arrow_data)?;
                file.write_all(&encoded.ipc_message).map(|()| offset)
            })?;
            let body = encoded.arrow_data.len();
            run.bytes += body;
            run.blocks.push(SpilledBlock { offset, body, header: encoded.ipc_message.len() });
        }
        run.blocks.shrink_to_fit();
        Ok(run)
    }

    pub(super) fn read(self: &Arc<Self>, run: SpilledRun) -> Blocks {
        let spill = self.clone();
        Box::new(run.blocks.into_iter().map(move |block| spill.read_block(&block)))
    }

    fn read_block(&self, block: &SpilledBlock) -> Result<RecordBatch> {
        let mut bytes = Vec::with_capacity(block.body + block.header);
        self.with_file(|file| {
            file.seek(SeekFrom::Start(block.offset))?;
            file.take((block.body + block.header) as u64).read_to_end(&mut bytes)
        })?;
        let bytes = Buffer::from_vec(bytes);
        let damaged = || Error::new(ErrorKind::Io, "rows that waited on disk came back damaged");
        let message = bytes.get(block.body..).and_then(|header| root_as_message(header).ok());
        let message = message.ok_or_else(damaged)?;
        let header = message.header_as_record_batch().ok_or_else(damaged)?;
        let schema = self.schema.clone();
        read_record_batch(&bytes, header, schema, &HashMap::new(), None, &message.version())
            .or_kind(ErrorKind::Io)
    }

    fn with_file<T>(&self, action: impl FnOnce(&mut File) -> std::io::Result<T>) -> Result<T> {
        let result = match &mut *self.file.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(file) => action(file),
            none => tempfile::tempfile_in(&self.folder).and_then(|file| action(none.insert(file))),
        };
        result.map_err(|error| {
            let message = format!("rows past the memory budget could not be kept here: {error}");
            let error = Error::new(ErrorKind::Io, message).with_source(error);
            error.in_file(self.folder.display()).with_remedy(Remedy::MakeRoomToSpill)
        })
    }
}

/// A list of batches that can be read more than once. The first batches stay in memory, up to a
/// limit in bytes, and the rest go to disk.
pub(crate) struct SpillableBatches {
    spill: Arc<SpillFile>,
    room: usize,
    in_memory: Vec<RecordBatch>,
    on_disk: Vec<SpilledBlock>,
}

impl SpillableBatches {
    pub(crate) fn new(schema: SchemaRef, options: &WriteOptions, room: usize) -> Self {
        let spill = Arc::new(SpillFile::new(options.spill_folder.clone(), schema));
        Self { spill, room, in_memory: Vec::new(), on_disk: Vec::new() }
    }

    pub(crate) fn push(&mut self, batch: RecordBatch) -> Result<()> {
        self.room = self.room.saturating_sub(row_bytes(&batch));
        match self.room {
            0 => self.on_disk.extend(self.spill.write(Box::new([Ok(batch)].into_iter()))?.blocks),
            _ => self.in_memory.push(batch),
        }
        Ok(())
    }

    pub(crate) fn len(&self) -> usize {
        self.in_memory.len() + self.on_disk.len()
    }

    pub(crate) fn get(&self, index: usize) -> Result<RecordBatch> {
        match self.in_memory.get(index) {
            Some(batch) => Ok(batch.clone()),
            None => self.spill.read_block(&self.on_disk[index - self.in_memory.len()]),
        }
    }
}
