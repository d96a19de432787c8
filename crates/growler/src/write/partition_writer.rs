//! Buffering one partition's rows, in memory or on disk, and writing them to data files.

use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use growler_format::manifest::DataFile;
use growler_format::{Partition, Result};

use super::buffer::{self, BLOCK_BYTES, Blocks, PartitionSlice};
use super::encode::FileEncoder;
use super::sort::joined;
use super::spill::SpilledRun;
use super::state::WriteState;
use crate::io::storage::{PART_BYTES, Upload};

/// The memory that an open file takes for its buffers and footer, in addition to its data.
const OPEN_FILE_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(super) struct PartitionWriter {
    partition: Partition,
    in_memory: Vec<PartitionSlice>,
    /// The rows that were spilled to disk, in one run per spill. Each run is sorted if the write
    /// sorts its rows.
    on_disk: Vec<SpilledRun>,
    /// A file that has some row groups already, and waits for more.
    open: Option<Box<OpenFile>>,
    pub(super) files: Vec<DataFile>,
    got_rows: bool,
    /// Whether the rows were written out before the end of the input, because the partition had
    /// stopped receiving rows. That is done at most once for each partition.
    pub(super) was_flushed_early: bool,
}

struct OpenFile {
    encoder: FileEncoder,
    upload: Upload,
}

/// What is ended once a partition's buffered rows have been encoded.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Ending {
    /// The row group, if it is at least half full. More rows are expected.
    LargeRowGroup,
    RowGroup,
    File,
}

impl PartitionWriter {
    pub(super) fn new(partition: Partition) -> Self {
        Self { partition, ..Self::default() }
    }

    pub(super) fn push(&mut self, rows: PartitionSlice) {
        self.in_memory.push(rows);
        self.got_rows = true;
    }

    /// Returns true if the partition is idle and can be flushed early. It is idle if it has
    /// received no rows since the last call. It can be flushed early if it has rows in memory, has
    /// none on disk, and has not been flushed early before.
    pub(super) fn poll_idle(&mut self) -> bool {
        let is_idle = !std::mem::take(&mut self.got_rows);
        is_idle && !self.was_flushed_early && !self.in_memory.is_empty() && self.on_disk.is_empty()
    }

    /// Estimates the memory that the partition's open file takes.
    pub(super) fn open_file_bytes(&self) -> usize {
        let bytes = |OpenFile { encoder, .. }: &OpenFile| {
            OPEN_FILE_BYTES + encoder.file_bytes().min(2 * PART_BYTES) + encoder.row_group_memory()
        };
        self.open.as_deref().map_or(0, bytes)
    }

    /// Estimates the memory that an open file would take if the rows in memory were encoded now.
    pub(super) fn bytes_once_open(&self) -> usize {
        OPEN_FILE_BYTES + (self.bytes_in_memory() / 2).min(2 * PART_BYTES)
    }

    pub(super) fn bytes_in_memory(&self) -> usize {
        self.in_memory.iter().map(|slice| slice.bytes).sum()
    }

    pub(super) fn waiting_bytes(&self) -> usize {
        self.bytes_in_memory() + self.on_disk.iter().map(|run| run.bytes).sum::<usize>()
    }

    pub(super) fn has_open_file(&self) -> bool {
        self.open.is_some()
    }

    /// Moves the rows in memory to disk.
    pub(super) fn spill(&mut self, state: &WriteState) -> Result<()> {
        if !self.in_memory.is_empty() {
            let blocks = in_order(state, std::mem::take(&mut self.in_memory))?;
            self.on_disk.push(state.spill.write(blocks)?);
        }
        Ok(())
    }

    /// Encodes and uploads all buffered rows. A file that is full is closed, whatever `ending`
    /// says.
    pub(super) async fn write(&mut self, state: &Arc<WriteState>, ending: Ending) -> Result<()> {
        let (encoder, mut upload) =
            self.open.take().map(|open| (open.encoder, open.upload)).unzip();
        let mut encoding = EncodingSteps {
            state: state.clone(),
            partition: self.partition.clone(),
            waiting: Some((std::mem::take(&mut self.on_disk), std::mem::take(&mut self.in_memory))),
            blocks: Box::new(std::iter::empty()),
            leftover: None,
            encoder,
            // Any number of files may have been opened early, so they keep no row group in memory.
            ending: if self.was_flushed_early { ending.max(Ending::RowGroup) } else { ending },
            is_done: false,
        };
        while !encoding.is_done {
            let output;
            (output, encoding) =
                state.runtime.compute(move || Ok((encoding.advance()?, encoding))).await?;
            let Some(FilePart { location, bytes, file }) = output else { continue };
            let start_upload = || Upload::new(state.context.storage().clone(), location);
            if state.options.discard {
                self.files.extend(file);
                upload = encoding.encoder.is_some().then(start_upload);
                continue;
            }
            let mut current = upload.take().unwrap_or_else(start_upload);
            current.write(bytes).await?;
            match file {
                Some(file) => current.finish().await.map(|()| self.files.push(file))?,
                None => upload = Some(current),
            }
        }
        // There may be very many partitions, each with one file.
        self.files.shrink_to_fit();
        let open = encoding.encoder.zip(upload);
        self.open = open.map(|(encoder, upload)| Box::new(OpenFile { encoder, upload }));
        Ok(())
    }
}

fn in_order(state: &WriteState, slices: Vec<PartitionSlice>) -> Result<Blocks> {
    match &state.sorter {
        Some(sorter) => sorter.sort(slices.iter().map(PartitionSlice::to_batch).collect()),
        None => Ok(buffer::blocks(slices)),
    }
}

fn all_in_order(
    state: &WriteState,
    runs: Vec<SpilledRun>,
    slices: Vec<PartitionSlice>,
) -> Result<Blocks> {
    let is_small = runs.iter().map(|run| run.bytes).sum::<usize>() <= 2 * BLOCK_BYTES;
    let spill = state.spill.clone();
    match &state.sorter {
        None => Ok(Box::new(
            runs.into_iter().flat_map(move |run| spill.read(run)).chain(buffer::blocks(slices)),
        )),
        Some(sorter) if is_small => {
            let from_disk = runs.into_iter().flat_map(|run| spill.read(run));
            let in_memory = slices.iter().map(|slice| Ok(slice.to_batch()));
            sorter.sort(from_disk.chain(in_memory).collect::<Result<_>>()?).map(joined)
        }
        Some(sorter) => sorter.merge(&spill, runs, in_order(state, slices)?).map(joined),
    }
}

/// The encoding work of [`PartitionWriter::write`], done in steps with uploads between them.
struct EncodingSteps {
    state: Arc<WriteState>,
    partition: Partition,
    waiting: Option<(Vec<SpilledRun>, Vec<PartitionSlice>)>,
    blocks: Blocks,
    leftover: Option<RecordBatch>,
    encoder: Option<FileEncoder>,
    ending: Ending,
    is_done: bool,
}

/// The next bytes to upload to a data file. Only the last part of a data file has `file`, its
/// description for a manifest.
struct FilePart {
    location: String,
    bytes: Bytes,
    file: Option<DataFile>,
}

impl EncodingSteps {
    fn advance(&mut self) -> Result<Option<FilePart>> {
        if let Some((runs, slices)) = self.waiting.take() {
            self.blocks = all_in_order(&self.state, runs, slices)?;
        }
        while let Some(block) =
            self.leftover.take().map(Ok).or_else(|| self.blocks.next()).transpose()?
        {
            let encoder = match &mut self.encoder {
                Some(encoder) => encoder,
                none => none.insert(FileEncoder::new(&self.state, &self.partition, &block)?),
            };
            let taken = encoder.write(&block)?;
            self.leftover =
                (taken < block.num_rows()).then(|| block.slice(taken, block.num_rows() - taken));
            let is_full = encoder.is_full();
            if is_full || encoder.encoded_bytes() >= PART_BYTES {
                return self.output(is_full);
            }
        }
        self.is_done = true;
        let Some(encoder) = &mut self.encoder else { return Ok(None) };
        if self.ending >= Ending::RowGroup || encoder.has_large_row_group() {
            encoder.end_row_group()?;
        }
        let ends_file = self.ending == Ending::File || encoder.is_full();
        self.output(ends_file)
    }

    fn output(&mut self, ends_file: bool) -> Result<Option<FilePart>> {
        if let Some(encoder) = self.encoder.take_if(|_| ends_file) {
            let (bytes, file) = encoder.finish(&self.partition)?;
            return Ok(Some(FilePart { location: file.path.clone(), bytes, file: Some(file) }));
        }
        Ok(self.encoder.as_mut().map(|encoder| FilePart {
            location: encoder.location.clone(),
            bytes: encoder.take_bytes(),
            file: None,
        }))
    }
}
