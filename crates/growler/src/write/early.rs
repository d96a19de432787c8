//! Which partitions to encode before the input ends.
//!
//! None of a sorted write, whose rows cannot be encoded until all are known.

use super::job::Job;
use super::partition::PartitionWriter;

/// Each open file holds a file handle and a part of an upload.
const MOST_OPEN_FILES: usize = 4;

/// Those that the input has moved past, as far as there is room for their open files.
pub(super) fn passed<'a>(
    job: &Job,
    partitions: &'a mut [PartitionWriter],
) -> Vec<&'a mut PartitionWriter> {
    let in_memory: usize = partitions.iter().map(PartitionWriter::bytes_in_memory).sum();
    let mut room = (job.buffer_bytes() / 2).saturating_sub(open_file_bytes(partitions));
    let passed = partitions.iter_mut().filter_map(|it| it.is_passed().then_some(it));
    let fits = |it: &&mut PartitionWriter| {
        room.checked_sub(it.bytes_once_open()).map(|left| room = left).is_some()
    };
    let passed: Vec<&mut PartitionWriter> = passed.filter(fits).collect();
    // In shuffled input a few partitions are passed by chance, and would get a tiny row group.
    let are_few = passed.iter().map(|it| it.bytes_in_memory()).sum::<usize>() <= in_memory / 4;
    if job.sorter.is_some() || are_few { Vec::new() } else { passed }
}

/// Those that hold much of a full buffer. Smaller ones would get row groups that read slowly.
pub(super) fn large<'a>(
    job: &Job,
    partitions: &'a mut [PartitionWriter],
) -> Vec<&'a mut PartitionWriter> {
    let open = partitions.iter().filter(|it| it.has_open_file() && !it.was_passed).count();
    let mut free_files = MOST_OPEN_FILES.saturating_sub(open);
    let large = partitions.iter_mut().filter(|partition| {
        job.sorter.is_none()
            && partition.waiting_bytes() >= job.buffer_bytes() / 2
            && (partition.has_open_file()
                || free_files.checked_sub(1).map(|left| free_files = left).is_some())
    });
    large.collect()
}

pub(super) fn open_file_bytes(partitions: &[PartitionWriter]) -> usize {
    partitions.iter().map(PartitionWriter::open_file_bytes).sum()
}
