//! Choosing the data files that compaction rewrites, and dividing them into jobs.
//!
//! A job is a set of files that are rewritten together, and a group is the jobs of one commit. A
//! table with cluster keys is clustered: its rows are ordered along a Hilbert or Z-order curve over
//! those columns. Files that were clustered together form a layer.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use growler_format::manifest::FileFormat;
use growler_format::properties::CLUSTER_CURVE;
use growler_format::{Partition, Result, TableMetadata};
use growler_plan::FileTask;

use super::Compact;
use super::bounds::{Region, destination};
use super::economy::{FEWEST_FILES_SAVED, MANY_DELETE_FILES};
use super::names::{Clustering, Layer, is_compacted};
use super::snapshot_files::deletes_of;
use crate::curves::cluster_keys;
use crate::write::{Settings, sort_order_id};

/// A job or a group is full once it has this many files. A job that clusters has no such limit.
pub(super) const MOST_FILES: usize = 10_000;
const GROUP_BYTES: u64 = 1 << 30;
/// The default group size for a clustered table. It is large because files from different groups
/// overlap in their key ranges, which hurts pruning.
const CLUSTERED_GROUP_BYTES: u64 = 100 << 30;

/// Returns the default size of a group, in bytes. It also limits how much data is sorted or
/// clustered together.
pub(crate) fn usual_group_bytes(is_clustered: bool, target_bytes: u64) -> u64 {
    let least = if is_clustered { CLUSTERED_GROUP_BYTES } else { GROUP_BYTES };
    target_bytes.saturating_mul(8).max(least)
}

/// A file that the run may rewrite.
pub(super) struct InputFile {
    pub(super) task: FileTask,
    /// Whether this run wrote the file.
    pub(super) is_from_this_run: bool,
}

/// A set of files that are rewritten together, by one writer.
pub(super) struct Job {
    pub(super) files: Vec<InputFile>,
    pub(super) order: Order,
}

/// The order in which a job writes its rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    /// The table's sort order, if it has one.
    Sorted,
    /// The table's sort order, for files of an earlier spec whose rows may go to any partition.
    Repartitioned,
    /// Along the clustering curve. The new files join the given layer, or start a new one if
    /// `None`.
    Curve(Option<Layer>),
}

pub(super) fn bytes<'a>(files: impl IntoIterator<Item = &'a InputFile>) -> u64 {
    files.into_iter().map(InputFile::bytes).fold(0, u64::saturating_add)
}

pub(super) fn rows<'a>(files: impl IntoIterator<Item = &'a InputFile>) -> u64 {
    files.into_iter().map(InputFile::rows).fold(0, u64::saturating_add)
}

impl InputFile {
    fn bytes(&self) -> u64 {
        self.task.file().content_bytes()
    }

    fn rows(&self) -> u64 {
        // A negative count means that the writer did not know it, so guess 8 bytes per row.
        u64::try_from(self.task.file().record_count).unwrap_or(self.bytes() / 8)
    }
}

/// What makes a file worth rewriting in one version of a table.
pub(super) struct Criteria {
    pub(super) metadata: Arc<TableMetadata>,
    pub(super) clustering: Option<Clustering>,
    pub(super) target_bytes: u64,
    pub(super) group_bytes: u64,
    /// The size above which a file is split: 1.8 times the target size, plus an allowance for the
    /// footer.
    oversize_bytes: u64,
    /// The number of row groups at which the writer ends a file under the run's memory budget.
    most_row_groups: usize,
    sort_order_id: i32,
    deleted_share: f64,
    rewrites_all: bool,
    /// The table's sequence number when the run began. Deletes committed after it do not trigger a
    /// rewrite. If they did, a writer that keeps deleting would keep the run going forever.
    last_sequence_number: i64,
    is_unattended: bool,
}

impl Criteria {
    pub(super) fn new(
        request: &Compact,
        metadata: Arc<TableMetadata>,
        last_sequence_number: i64,
    ) -> Result<Self> {
        let keys = cluster_keys(&metadata)?;
        let curve = metadata.get(CLUSTER_CURVE)?;
        let settings = Settings::new(&metadata)?;
        let target_bytes = request.target_bytes.unwrap_or(settings.target_file_bytes as u64);
        let usual = usual_group_bytes(!keys.is_empty(), target_bytes);
        let footer_bytes = 1024 * metadata.schema().columns().len() as u64;
        Ok(Self {
            clustering: (!keys.is_empty()).then(|| Clustering::new(keys, curve)),
            group_bytes: request.group_bytes.unwrap_or(usual),
            oversize_bytes: (target_bytes / 5).saturating_mul(9).saturating_add(footer_bytes),
            most_row_groups: settings.most_row_groups(request.options.memory),
            sort_order_id: sort_order_id(metadata.sort_order()),
            deleted_share: request.deleted_share,
            rewrites_all: request.rewrites_all,
            target_bytes,
            last_sequence_number,
            is_unattended: request.economy.is_some(),
            metadata,
        })
    }

    /// Returns the jobs that `files` need. Jobs that repartition rows come first, and the others
    /// follow in partition order. A `busy` partition, one that is still being written, gets only
    /// the job from `pack`.
    pub(super) fn jobs(
        &self,
        files: impl Iterator<Item = InputFile>,
        busy: &BTreeSet<Option<Partition>>,
    ) -> Vec<Job> {
        let mut partitions: BTreeMap<Option<Partition>, Vec<InputFile>> = BTreeMap::new();
        for file in files {
            partitions.entry(destination(&self.metadata, &file.task)).or_default().push(file);
        }
        let mut jobs = Vec::new();
        for (partition, files) in partitions {
            match (partition, &self.clustering) {
                (partition, _) if busy.contains(&partition) => {
                    jobs.extend(partition.and_then(|_| self.pack(files)))
                }
                (None, _) => self.cut(in_arrival_order(files), Order::Repartitioned, &mut jobs),
                (Some(_), None) => {
                    let (mut picked, mut rest) =
                        files.into_iter().partition(|it| self.needs_rewrite(it));
                    self.take_small(&mut rest, &mut picked, self.target_bytes / 16);
                    self.cut(in_arrival_order(picked), Order::Sorted, &mut jobs);
                }
                (Some(_), Some(clustering)) => self.cluster(clustering, files, &mut jobs),
            }
        }
        jobs
    }

    /// Trims `jobs` to at most `limit` bytes of input. Jobs that repartition rows get priority.
    /// Next come the jobs with the smallest files, since those jobs remove the most files per byte
    /// rewritten.
    pub(super) fn within(&self, mut jobs: Vec<Job>, mut limit: u64) -> Vec<Job> {
        jobs.sort_by_cached_key(|job| {
            (job.order != Order::Repartitioned, bytes(&job.files) / job.files.len() as u64)
        });
        jobs.retain_mut(|job| {
            let mut left = limit;
            job.files
                .retain(|file| left.checked_sub(file.bytes()).map(|rest| left = rest).is_some());
            let is_kept = self.is_worthwhile(&job.files);
            limit = if is_kept { left } else { limit };
            is_kept
        });
        jobs
    }

    /// Estimates how many files result from rewriting `bytes` of input.
    pub(super) fn files_for(&self, bytes: u64) -> u64 {
        bytes.div_ceil(self.target_bytes).max(1)
    }

    fn is_worthwhile(&self, files: &[InputFile]) -> bool {
        self.saves_files(files) || files.iter().any(|it| self.needs_rewrite(it))
    }

    fn saves_files(&self, files: &[InputFile]) -> bool {
        let fewest_saved = if self.is_unattended { FEWEST_FILES_SAVED } else { 1 };
        self.files_for(bytes(files)) + fewest_saved <= files.len() as u64
    }

    /// Returns the job that merges a busy partition's small files, or `None` if that gains too
    /// little. Files that are already clustered are left out. The job also takes any file with many
    /// deletes, since deletes would otherwise pile up for as long as the partition is written.
    fn pack(&self, files: Vec<InputFile>) -> Option<Job> {
        let (mut picked, mut rest): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|it| self.has_deletes(it));
        let has_deletes = !picked.is_empty();
        rest.retain(|it| {
            self.clustering
                .as_ref()
                .is_none_or(|keys| keys.layer_of(&it.task.file().path).is_none())
        });
        // This may run every minute, so use a low `tiny` size. A larger file is then rewritten only
        // once the smaller files add up to a quarter of its size.
        self.take_small(&mut rest, &mut picked, self.target_bytes / 512);
        let mut size = 0_u64;
        let fits = |file: &InputFile| {
            let has_room = size < self.group_bytes;
            size = size.saturating_add(file.bytes());
            has_room
        };
        let files = Vec::from_iter(picked.into_iter().take(MOST_FILES).take_while(fits));
        (has_deletes || self.saves_files(&files))
            .then(|| Job { files: in_arrival_order(files), order: Order::Sorted })
    }

    /// Whether `file` is worth rewriting even alone.
    fn needs_rewrite(&self, file: &InputFile) -> bool {
        self.has_wrong_layout(file) || self.has_deletes(file)
    }

    /// Whether the file has an old partition spec, is not sorted or clustered as the table asks, is
    /// oversize, or must be rewritten because of [`Compact::all`]. Unless the run is unattended, a
    /// file that is not Parquet counts too.
    fn has_wrong_layout(&self, input: &InputFile) -> bool {
        /// A file with at most this many rows never counts as oversize. The writer fills a file at
        /// least 100 rows at a time, so it could not split such a file much further.
        const FEW_ROWS: u64 = 200;
        let file = input.task.file();
        let is_in_order = match &self.clustering {
            Some(clustering) => clustering.layer_of(&file.path).is_some(),
            None => self.sort_order_id == 0 || file.sort_order_id == Some(self.sort_order_id),
        };
        let is_oversize = input.bytes() > self.oversize_bytes && input.rows() > FEW_ROWS;
        let is_asked_for =
            self.rewrites_all && input.task.sequence_number() <= self.last_sequence_number;
        // Only a compaction that a user asked for converts ORC or Avro files to Parquet, since
        // another engine may go on writing those formats.
        (file.format != FileFormat::Parquet && !self.is_unattended)
            || file.spec_id != self.metadata.spec().spec_id
            || !is_in_order
            || ((is_oversize || is_asked_for) && !input.is_from_this_run)
    }

    fn has_deletes(&self, file: &InputFile) -> bool {
        let deletes = deletes_of(&file.task);
        let known = deletes.filter(|delete| delete.sequence_number() <= self.last_sequence_number);
        let rows = Vec::from_iter(known.map(|delete| delete.file().record_count.max(1) as f64));
        (self.is_unattended && rows.len() >= MANY_DELETE_FILES)
            || (!rows.is_empty()
                && rows.iter().sum::<f64>() >= self.deleted_share * file.rows() as f64)
    }

    /// Whether the file is under 3/4 of the target size. A compacted file that has all the row
    /// groups that the budget allows is not small, since rewriting it would make it no larger.
    fn is_small(&self, input: &InputFile) -> bool {
        let file = input.task.file();
        let is_full = is_compacted(&file.path) && file.split_offsets.len() >= self.most_row_groups;
        input.bytes() < self.target_bytes / 4 * 3 && !is_full
    }

    /// Moves the small files of `rest` to `picked`.
    ///
    /// Going from the smallest up, a small file qualifies if it has at most `tiny` bytes.
    /// It also qualifies if it is at most four times the total size of `picked` and the smaller
    /// files. All files up to the last qualifying one are moved. Larger files stay, because every
    /// run on a growing table would otherwise copy them just to add a few rows.
    fn take_small(&self, rest: &mut Vec<InputFile>, picked: &mut Vec<InputFile>, tiny: u64) {
        rest.sort_by_cached_key(|file| (!self.is_small(file), file.bytes()));
        let mut below = bytes(&*picked);
        let mut count = 0;
        let small = rest.iter().take_while(|file| self.is_small(file));
        for (position, file) in small.enumerate() {
            if file.bytes() <= tiny.max(below.saturating_mul(4)) {
                count = position + 1;
            }
            below = below.saturating_add(file.bytes());
        }
        picked.extend(rest.drain(..count));
    }

    /// Adds the jobs that cluster one partition.
    ///
    /// The files for which `has_wrong_layout` is true, such as unclustered ones, are picked to form
    /// a new layer. Then, smallest first, each older layer adds its files that may overlap the
    /// wrongly laid out files. A layer adds them only if they fit in the group and total at most
    /// twice the size picked so far. Layers therefore merge as they grow, and stay few.
    fn cluster(&self, clustering: &Clustering, files: Vec<InputFile>, jobs: &mut Vec<Job>) {
        let (new, old): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|it| self.has_wrong_layout(it));
        let (mut layers, mut old) = self.overlapped(clustering, &new, old);
        let mut picked = in_arrival_order(new);
        layers.sort_by_cached_key(|files| bytes(files));
        for files in layers {
            let size = bytes(&picked);
            let room = size.saturating_mul(2).min(self.group_bytes.saturating_sub(size));
            if bytes(&files) <= room { &mut picked } else { &mut old }.extend(files);
        }
        self.take_small(&mut old, &mut picked, self.target_bytes / 16);
        self.cut(picked, Order::Curve(None), jobs);
        for file in old.into_iter().filter(|file| self.has_deletes(file)) {
            let order = Order::Curve(clustering.layer_of(&file.task.file().path));
            jobs.push(Job { files: vec![file], order });
        }
    }

    /// Splits `old` into the files that `new` may overlap, grouped by layer, and the other files.
    fn overlapped(
        &self,
        clustering: &Clustering,
        new: &[InputFile],
        old: Vec<InputFile>,
    ) -> (Vec<Vec<InputFile>>, Vec<InputFile>) {
        let schema = self.metadata.schema();
        let keys = &clustering.keys;
        let regions: Vec<_> =
            new.iter().map(|it| Region::new(schema, keys, it.task.file())).collect();
        let mut layers = BTreeMap::<_, Vec<InputFile>>::new();
        let mut others = Vec::new();
        for input in old {
            let file = input.task.file();
            let region = Region::new(schema, keys, file);
            match regions.iter().any(|new| new.may_overlap(&region)) {
                true => layers.entry(clustering.layer_of(&file.path)).or_default().push(input),
                false => others.push(input),
            }
        }
        (layers.into_values().collect(), others)
    }

    /// Divides `files` into jobs of about the group size, and adds the worthwhile ones to `jobs`.
    fn cut(&self, files: Vec<InputFile>, order: Order, jobs: &mut Vec<Job>) {
        let most_files = if matches!(order, Order::Curve(_)) { usize::MAX } else { MOST_FILES };
        let mut group = Vec::new();
        let mut size = 0_u64;
        let count = files.len();
        for (position, file) in files.into_iter().enumerate() {
            size = size.saturating_add(file.bytes());
            group.push(file);
            let is_full = size >= self.group_bytes || group.len() >= most_files;
            if (is_full || position + 1 == count) && self.is_worthwhile(&group) {
                jobs.push(Job { files: std::mem::take(&mut group), order });
                size = 0;
            }
        }
    }
}

/// Sorts `files` by commit. Rows that were written together are often close in time, and should
/// stay together.
fn in_arrival_order(mut files: Vec<InputFile>) -> Vec<InputFile> {
    fn key(InputFile { task, .. }: &InputFile) -> (i64, &Partition, &str) {
        (task.sequence_number(), &task.file().partition, &task.file().path)
    }
    files.sort_by(|a, b| key(a).cmp(&key(b)));
    files
}
