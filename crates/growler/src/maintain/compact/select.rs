//! Choosing the files that are worth rewriting, and which of them go together.

use std::collections::BTreeMap;
use std::sync::Arc;

use growler_format::manifest::FileFormat;
use growler_format::{Partition, Result, TableMetadata};
use growler_plan::FileTask;

use super::Compact;
use super::bounds::{Region, destination};
use super::names::{Clustering, Layer};
use super::survey::deletes_of;
use crate::curves::{cluster_curve, cluster_keys};
use crate::write::{Settings, sort_order_id};

/// The most files that one commit replaces, unless they are being clustered.
pub(super) const MOST_FILES: usize = 10_000;
const GROUP_BYTES: u64 = 1 << 30;
/// Rows that are clustered in separate groups overlap, so those groups are far larger.
const CLUSTERED_GROUP_BYTES: u64 = 100 << 30;

/// The most that is put in order at once, unless the caller says otherwise.
pub(crate) fn usual_group_bytes(is_clustered: bool, target_bytes: u64) -> u64 {
    target_bytes.saturating_mul(8).max(if is_clustered {
        CLUSTERED_GROUP_BYTES
    } else {
        GROUP_BYTES
    })
}

/// A file that the run may rewrite.
pub(super) struct Candidate {
    pub(super) task: FileTask,
    /// This run wrote it.
    pub(super) is_own: bool,
}

/// Files whose rows go through one writer.
pub(super) struct Job {
    pub(super) files: Vec<Candidate>,
    pub(super) order: Order,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    /// The table's sort order, if it has one.
    TableOperations,
    /// The same, and the rows may belong to any partitions.
    Scattered,
    /// Along the curve, into this layer or a new one.
    Curve(Option<Layer>),
}

pub(super) fn bytes<'a>(files: impl IntoIterator<Item = &'a Candidate>) -> u64 {
    files.into_iter().map(Candidate::bytes).fold(0, u64::saturating_add)
}

impl Candidate {
    fn bytes(&self) -> u64 {
        self.task.file().content_bytes()
    }

    pub(super) fn rows(&self) -> u64 {
        // A writer that did not know the count has recorded a negative one.
        u64::try_from(self.task.file().record_count).unwrap_or(self.bytes() / 8)
    }

    fn is_readable(&self) -> bool {
        let deletes = self.task.deletes().iter().map(|delete| delete.file());
        let mut files = deletes.chain([self.task.file()]);
        files.all(|file| matches!(file.format, FileFormat::Parquet | FileFormat::Puffin))
    }
}

/// What makes a file worth rewriting in one version of a table.
pub(super) struct Rules {
    pub(super) metadata: Arc<TableMetadata>,
    pub(super) clustering: Option<Clustering>,
    pub(super) target_bytes: u64,
    pub(super) group_bytes: u64,
    /// Data in a file of more bytes than this is well over the target.
    oversize_bytes: u64,
    sort_order_id: i32,
    deleted_share: f64,
    rewrites_all: bool,
    /// Later deletes are no reason for a rewrite, or a run beside a busy writer would never end.
    last_sequence_number: i64,
}

impl Rules {
    pub(super) fn new(
        request: &Compact,
        metadata: Arc<TableMetadata>,
        last_sequence_number: i64,
    ) -> Result<Self> {
        let (keys, curve) = (cluster_keys(&metadata)?, cluster_curve(&metadata)?);
        let target_bytes =
            request.target_bytes.unwrap_or(Settings::new(&metadata)?.target_file_bytes as u64);
        let usual = usual_group_bytes(!keys.is_empty(), target_bytes);
        let footer_bytes = 1024 * metadata.schema().columns().len() as u64;
        Ok(Self {
            clustering: (!keys.is_empty()).then(|| Clustering::new(keys, curve)),
            group_bytes: request.group_bytes.unwrap_or(usual),
            oversize_bytes: (target_bytes / 5).saturating_mul(9).saturating_add(footer_bytes),
            sort_order_id: sort_order_id(metadata.sort_order()),
            deleted_share: request.deleted_share,
            rewrites_all: request.rewrites_all,
            target_bytes,
            last_sequence_number,
            metadata,
        })
    }

    /// All the work that `files` need, with scattered files first and then by partition.
    pub(super) fn jobs(&self, files: impl Iterator<Item = Candidate>) -> Vec<Job> {
        let mut partitions: BTreeMap<Option<Partition>, Vec<Candidate>> = BTreeMap::new();
        for file in files.filter(Candidate::is_readable) {
            partitions.entry(destination(&self.metadata, &file.task)).or_default().push(file);
        }
        let mut jobs = Vec::new();
        for (partition, files) in partitions {
            match (partition, &self.clustering) {
                (None, _) => self.cut(in_arrival_order(files), Order::Scattered, &mut jobs),
                (Some(_), None) => {
                    let (mut picked, mut rest) = files.into_iter().partition(|it| self.is_due(it));
                    self.take_small(&mut rest, &mut picked);
                    self.cut(in_arrival_order(picked), Order::TableOperations, &mut jobs);
                }
                (Some(_), Some(clustering)) => self.cluster(clustering, files, &mut jobs),
            }
        }
        jobs
    }

    /// As much of `jobs` as reads at most `limit` bytes, those that save most files per byte first.
    pub(super) fn within(&self, mut jobs: Vec<Job>, mut limit: u64) -> Vec<Job> {
        jobs.sort_by_cached_key(|job| {
            (job.order != Order::Scattered, bytes(&job.files) / job.files.len() as u64)
        });
        jobs.retain_mut(|job| {
            let mut left = limit;
            job.files.retain(|it| left.checked_sub(it.bytes()).map(|rest| left = rest).is_some());
            let is_kept = self.is_worthwhile(&job.files);
            limit = if is_kept { left } else { limit };
            is_kept
        });
        jobs
    }

    /// About how many files `bytes` of rows make.
    pub(super) fn files_for(&self, bytes: u64) -> u64 {
        bytes.div_ceil(self.target_bytes).max(1)
    }

    fn is_worthwhile(&self, files: &[Candidate]) -> bool {
        self.files_for(bytes(files)) < files.len() as u64 || files.iter().any(|it| self.is_due(it))
    }

    /// Whether it is worth rewriting even alone.
    fn is_due(&self, file: &Candidate) -> bool {
        self.is_misshapen(file) || self.has_deletes(file)
    }

    fn is_misshapen(&self, candidate: &Candidate) -> bool {
        /// A file is never cut after fewer rows than half of this.
        const FEW_ROWS: u64 = 200;
        let file = candidate.task.file();
        let is_in_order = match &self.clustering {
            Some(clustering) => clustering.layer_of(&file.path).is_some(),
            None => self.sort_order_id == 0 || file.sort_order_id == Some(self.sort_order_id),
        };
        let is_oversize = candidate.bytes() > self.oversize_bytes && candidate.rows() > FEW_ROWS;
        let is_asked_for =
            self.rewrites_all && candidate.task.sequence_number() <= self.last_sequence_number;
        file.spec_id != self.metadata.spec().spec_id
            || !is_in_order
            || ((is_oversize || is_asked_for) && !candidate.is_own)
    }

    fn has_deletes(&self, file: &Candidate) -> bool {
        let deletes = deletes_of(&file.task);
        let known = deletes.filter(|delete| delete.sequence_number() <= self.last_sequence_number);
        let deleted = known.map(|it| it.file().record_count.max(1) as f64).reduce(|a, b| a + b);
        deleted.is_some_and(|deleted| deleted >= self.deleted_share * file.rows() as f64)
    }

    /// Moves the small files of `rest` to `picked`. One that is far larger than all below it stays,
    /// or each run on a growing table would copy it again for the sake of a few rows.
    fn take_small(&self, rest: &mut Vec<Candidate>, picked: &mut Vec<Candidate>) {
        rest.sort_by_key(Candidate::bytes);
        let (mut below, mut count) = (bytes(&*picked), 0);
        let small = rest.iter().take_while(|file| file.bytes() < self.target_bytes / 4 * 3);
        for (position, file) in small.enumerate() {
            if file.bytes() <= (self.target_bytes / 16).max(below.saturating_mul(4)) {
                count = position + 1;
            }
            below = below.saturating_add(file.bytes());
        }
        picked.extend(rest.drain(..count));
    }

    /// New files make a layer of their own, with the files of each older layer that they overlap if
    /// those are not much larger. So layers merge like the digits of a counter, and stay few.
    fn cluster(&self, clustering: &Clustering, files: Vec<Candidate>, jobs: &mut Vec<Job>) {
        let (new, old): (Vec<_>, Vec<_>) = files.into_iter().partition(|it| self.is_misshapen(it));
        let (mut layers, mut old) = self.overlapped(clustering, &new, old);
        let mut picked = in_arrival_order(new);
        layers.sort_by_cached_key(|files| bytes(files));
        for files in layers {
            let size = bytes(&picked);
            let room = size.saturating_mul(2).min(self.group_bytes.saturating_sub(size));
            if bytes(&files) <= room { &mut picked } else { &mut old }.extend(files);
        }
        self.take_small(&mut old, &mut picked);
        self.cut(picked, Order::Curve(None), jobs);
        for file in old.into_iter().filter(|file| self.has_deletes(file)) {
            let order = Order::Curve(clustering.layer_of(&file.task.file().path));
            jobs.push(Job { files: vec![file], order });
        }
    }

    /// Parts `old` into each layer's files that `new` may overlap, and the others.
    fn overlapped(
        &self,
        clustering: &Clustering,
        new: &[Candidate],
        old: Vec<Candidate>,
    ) -> (Vec<Vec<Candidate>>, Vec<Candidate>) {
        let (schema, keys) = (self.metadata.schema(), &clustering.keys);
        let regions: Vec<_> =
            new.iter().map(|it| Region::new(schema, keys, it.task.file())).collect();
        let (mut layers, mut others) = (BTreeMap::<_, Vec<Candidate>>::new(), Vec::new());
        for candidate in old {
            let file = candidate.task.file();
            let region = Region::new(schema, keys, file);
            match regions.iter().any(|new| new.may_overlap(&region)) {
                true => layers.entry(clustering.layer_of(&file.path)).or_default().push(candidate),
                false => others.push(candidate),
            }
        }
        (layers.into_values().collect(), others)
    }

    fn cut(&self, files: Vec<Candidate>, order: Order, jobs: &mut Vec<Job>) {
        let most_files = if matches!(order, Order::Curve(_)) { usize::MAX } else { MOST_FILES };
        let (mut group, mut size, count) = (Vec::new(), 0_u64, files.len());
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

/// Rows that came together are often close in time, and should stay together.
fn in_arrival_order(mut files: Vec<Candidate>) -> Vec<Candidate> {
    fn key(Candidate { task, .. }: &Candidate) -> (i64, &Partition, &str) {
        (task.sequence_number(), &task.file().partition, &task.file().path)
    }
    files.sort_by(|a, b| key(a).cmp(&key(b)));
    files
}
