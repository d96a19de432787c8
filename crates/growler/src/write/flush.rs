//! Choosing which partitions of a write to flush, that is, to encode as Parquet before the input
//! ends. Flushing frees the memory of their buffered rows.
//!
//! A sorted write flushes nothing, since it needs all of a partition's rows before it can sort
//! them.

use super::partition_writer::PartitionWriter;
use super::state::WriteState;

/// The most files to keep open for large partitions. Each open file holds a file handle and buffers
/// part of an upload.
const MOST_OPEN_FILES: usize = 4;

/// Returns the partitions that have stopped getting rows. Flushing a partition opens a file, which
/// takes memory, so only as many are returned as the memory budget allows.
pub(super) fn idle_partitions<'a>(
    state: &WriteState,
    partitions: &'a mut [PartitionWriter],
) -> Vec<&'a mut PartitionWriter> {
    let in_memory: usize = partitions.iter().map(PartitionWriter::bytes_in_memory).sum();
    let mut room = (state.buffer_bytes() / 2).saturating_sub(open_file_bytes(partitions));
    let idle =
        partitions.iter_mut().filter_map(|partition| partition.poll_idle().then_some(partition));
    let fits = |partition: &&mut PartitionWriter| {
        room.checked_sub(partition.bytes_once_open()).map(|left| room = left).is_some()
    };
    let idle: Vec<&mut PartitionWriter> = idle.filter(fits).collect();
    // In shuffled input a few partitions look idle by chance, and flushing them would write tiny
    // row groups. So flush only if the idle partitions hold over a quarter of the bytes in memory.
    let are_few =
        idle.iter().map(|partition| partition.bytes_in_memory()).sum::<usize>() <= in_memory / 4;
    if state.sorter.is_some() || are_few { Vec::new() } else { idle }
}

/// Returns the partitions whose unwritten rows, in memory and on disk, amount to at least half of
/// the write's buffer, as far as `MOST_OPEN_FILES` allows. Flushing smaller partitions would make
/// small row groups, which are slow to read.
pub(super) fn large_partitions<'a>(
    state: &WriteState,
    partitions: &'a mut [PartitionWriter],
) -> Vec<&'a mut PartitionWriter> {
    let open = partitions.iter().filter(|it| it.has_open_file() && !it.was_flushed_early);
    let mut free_files = MOST_OPEN_FILES.saturating_sub(open.count());
    let large = partitions.iter_mut().filter(|partition| {
        state.sorter.is_none()
            && partition.waiting_bytes() >= state.buffer_bytes() / 2
            && (partition.has_open_file()
                || free_files.checked_sub(1).map(|left| free_files = left).is_some())
    });
    large.collect()
}

/// Returns the large partitions whose files should be closed, so that other large partitions can
/// open theirs. Once `MOST_OPEN_FILES` are open, it picks the partitions that have had no rows
/// since the buffer was last full. If those files stayed open, then in input that is ordered by
/// partition, all but the first few partitions would spill to disk.
pub(super) fn finished_partitions(partitions: &mut [PartitionWriter]) -> Vec<&mut PartitionWriter> {
    let open = partitions.iter_mut().filter(|it| it.has_open_file() && !it.was_flushed_early);
    let mut open = Vec::from_iter(open);
    let is_full = open.len() >= MOST_OPEN_FILES;
    open.retain(|it| is_full && it.bytes_in_memory() == 0);
    open
}

pub(super) fn open_file_bytes(partitions: &[PartitionWriter]) -> usize {
    partitions.iter().map(PartitionWriter::open_file_bytes).sum()
}
