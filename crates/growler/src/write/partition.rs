//! One partition's rows, wherever they wait, and the files that they become.

use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use growler_format::manifest::DataFile;
use growler_format::{Partition, Result};

use super::buffer::{self, BLOCK_BYTES, Blocks, Slice};
use super::encode::Encoder;
use super::job::Job;
use super::sort::joined;
use super::spill::Run;
use crate::io::storage::{PART_BYTES, Upload};

/// What an open file takes beside its data: buffers, and its footer so far.
const OPEN_FILE_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(super) struct PartitionWriter {
    partition: Partition,
    in_memory: Vec<Slice>,
    /// Each is sorted, if the table has a sort order.
    on_disk: Vec<Run>,
    /// A file that has some row groups already, and waits for more.
    open: Option<Box<(Encoder, Upload)>>,
    pub(super) files: Vec<DataFile>,
    got_rows: bool,
    /// Its rows have been encoded early, which happens only once.
    pub(super) was_passed: bool,
}

impl PartitionWriter {
    pub(super) fn new(partition: Partition) -> Self {
        Self { partition, ..Self::default() }
    }

    pub(super) fn push(&mut self, rows: Slice) {
        self.in_memory.push(rows);
        self.got_rows = true;
    }

    /// Whether all its rows are in memory, and none has come since the last call.
    pub(super) fn is_passed(&mut self) -> bool {
        let is_idle = !std::mem::take(&mut self.got_rows);
        is_idle && !self.was_passed && !self.in_memory.is_empty() && self.on_disk.is_empty()
    }

    /// About the memory that its open file takes.
    pub(super) fn open_file_bytes(&self) -> usize {
        self.open
            .as_ref()
            .map_or(0, |open| OPEN_FILE_BYTES + open.0.file_bytes().min(2 * PART_BYTES))
    }

    /// A guess at that, were its rows encoded now.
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
    pub(super) fn spill(&mut self, job: &Job) -> Result<()> {
        if !self.in_memory.is_empty() {
            self.on_disk
                .push(job.spill.write(in_order(job, std::mem::take(&mut self.in_memory))?)?);
        }
        Ok(())
    }

    /// Encodes and uploads every row that waits. Unless `last`, the final file is left open.
    pub(super) async fn write(&mut self, job: &Arc<Job>, last: bool) -> Result<()> {
        let (encoder, mut upload) = self.open.take().map(|open| *open).unzip();
        let waiting =
            Some((std::mem::take(&mut self.on_disk), std::mem::take(&mut self.in_memory)));
        let (partition, blocks) = (self.partition.clone(), Box::new(std::iter::empty()));
        let mut encoding = Encoding {
            job: job.clone(),
            partition,
            waiting,
            blocks,
            leftover: None,
            encoder,
            last,
            is_done: false,
        };
        while !encoding.is_done {
            let output;
            (output, encoding) =
                job.runtime.compute(move || Ok((encoding.advance()?, encoding))).await?;
            let Some(Output { location, bytes, file }) = output else { continue };
            if job.options.discard {
                self.files.extend(file);
                upload = encoding
                    .encoder
                    .is_some()
                    .then(|| Upload::new(job.context.storage().clone(), location));
                continue;
            }
            let mut current = upload
                .take()
                .unwrap_or_else(|| Upload::new(job.context.storage().clone(), location));
            current.write(bytes).await?;
            match file {
                Some(file) => current.finish().await.map(|()| self.files.push(file))?,
                None => upload = Some(current),
            }
        }
        self.open = encoding.encoder.zip(upload).map(Box::new);
        Ok(())
    }
}

fn in_order(job: &Job, slices: Vec<Slice>) -> Result<Blocks> {
    match &job.sorter {
        Some(sorter) => sorter.sort(slices.iter().map(Slice::to_batch).collect()),
        None => Ok(buffer::blocks(slices)),
    }
}

fn all_in_order(job: &Job, runs: Vec<Run>, slices: Vec<Slice>) -> Result<Blocks> {
    let (is_small, spill) =
        (runs.iter().map(|run| run.bytes).sum::<usize>() <= 2 * BLOCK_BYTES, job.spill.clone());
    match &job.sorter {
        None => Ok(Box::new(
            runs.into_iter().flat_map(move |run| spill.read(run)).chain(buffer::blocks(slices)),
        )),
        Some(sorter) if is_small => {
            let from_disk = runs.into_iter().flat_map(|run| spill.read(run));
            sorter
                .sort(
                    from_disk
                        .chain(slices.iter().map(|slice| Ok(slice.to_batch())))
                        .collect::<Result<_>>()?,
                )
                .map(joined)
        }
        Some(sorter) => sorter.merge(&spill, runs, in_order(job, slices)?).map(joined),
    }
}

/// The CPU's share of [`PartitionWriter::write`], done in steps with uploads between them.
struct Encoding {
    job: Arc<Job>,
    partition: Partition,
    waiting: Option<(Vec<Run>, Vec<Slice>)>,
    blocks: Blocks,
    leftover: Option<RecordBatch>,
    encoder: Option<Encoder>,
    last: bool,
    is_done: bool,
}

/// The next bytes of a file, and its entry if they are its last.
struct Output {
    location: String,
    bytes: Bytes,
    file: Option<DataFile>,
}

impl Encoding {
    fn advance(&mut self) -> Result<Option<Output>> {
        if let Some((runs, slices)) = self.waiting.take() {
            self.blocks = all_in_order(&self.job, runs, slices)?;
        }
        while let Some(block) =
            self.leftover.take().map(Ok).or_else(|| self.blocks.next()).transpose()?
        {
            let encoder = match &mut self.encoder {
                Some(encoder) => encoder,
                none => none.insert(Encoder::new(&self.job, &self.partition, &block)?),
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
        self.encoder.iter_mut().try_for_each(Encoder::end_row_group)?;
        self.output(self.last || self.encoder.as_ref().is_some_and(Encoder::is_full))
    }

    fn output(&mut self, ends_file: bool) -> Result<Option<Output>> {
        if let Some(encoder) = self.encoder.take_if(|_| ends_file) {
            let (bytes, file) = encoder.finish(&self.partition)?;
            return Ok(Some(Output { location: file.path.clone(), bytes, file: Some(file) }));
        }
        Ok(self.encoder.as_mut().map(|it| Output {
            location: it.location.clone(),
            bytes: it.take_bytes(),
            file: None,
        }))
    }
}
