//! Faults in how a table is partitioned.

use foldhash::HashSet;
use growler_format::words::{count, grouped, size};
use growler_format::{PartitionField, Transform};
use growler_plan::Finding;

use super::survey::{File, bytes, rows};
use super::thresholds::{MANY_PARTITIONS, SKEW_PERCENT, SKEW_RATIO, SKEW_ROWS};
use super::{Examination, Fault};
use crate::layout::median;

/// A field of the current spec, or what it is to become.
struct Grain<'a> {
    field: &'a PartitionField,
    transform: Transform,
    distinct_values: u64,
}

impl Examination<'_> {
    pub(super) fn over_partitioning(&self) -> Option<Fault> {
        let partitions = self.survey.current_partitions();
        let (mut number, mut typical) =
            (partitions.len() as u64, median(partitions.iter().map(|files| bytes(files))));
        let is_too_fine =
            |number, typical| number >= MANY_PARTITIONS && typical < self.survey.small_bytes();
        if !is_too_fine(number, typical) {
            return None;
        }
        let sizes: Vec<u64> =
            partitions.iter().flat_map(|it| it.iter().map(|it| it.bytes)).collect();
        let evidence = format!(
            "{} makes {}, and so {} with a median of {}, each of which costs a request and a \
                footer to read",
            self.survey.spec().describe(self.survey.metadata.schema()),
            count(number, "partition"),
            count(sizes.len() as u64, "file"),
            size(median(sizes.iter().copied())),
        );
        let harm = 0.5 + (number as f64).log10().min(5.0) / 10.0;
        let (mut grains, mut coarsened) = (self.grains(&partitions), None);
        while is_too_fine(number, typical)
            && let Some(finest) = grains.iter_mut().max_by_key(|grain| grain.distinct_values)
            && finest.distinct_values > 1
        {
            let merged = finest.coarsen();
            (number, typical) = (number.div_ceil(merged), typical.saturating_mul(merged));
            coarsened = coarsened.or(finest.field.source_id);
        }
        let remedy = "Partition more coarsely, and let the files' bounds do the rest";
        let finding = Finding::new("over-partitioning", evidence);
        Some(Fault(harm, finding.remedy(remedy, self.repartition(&grains, coarsened))))
    }

    pub(super) fn skew(&self) -> Option<Fault> {
        let mut partitions = self.survey.current_partitions();
        let strays = self.stray_partitions();
        partitions.retain(|files| !strays.iter().any(|it| it.holds(&files[0])));
        partitions.sort_by_key(|files| rows(files));
        let (largest, others) = partitions.split_last().filter(|(_, others)| others.len() >= 2)?;
        let (most, typical) =
            (rows(largest), median(others.iter().map(|files| rows(files))).max(1));
        let share = most as f64 / partitions.iter().map(|files| rows(files)).sum::<u64>() as f64;
        // A time partition beside its slivers is what a short span of data looks like.
        let is_by_time = self.survey.spec().fields.iter().all(|it| it.transform.is_temporal());
        let is_beside_slivers = is_by_time && others.len() <= 2;
        if most < SKEW_ROWS.max(typical * SKEW_RATIO)
            || share * 100.0 < SKEW_PERCENT as f64
            || is_beside_slivers
        {
            return None;
        }
        let evidence = format!(
            "The partition {} has {}, {:.0}% of the table and {} times the median, so a query of \
                it skips little",
            self.survey.partition_name(&largest[0]),
            count(most, "row"),
            share * 100.0,
            grouped(most / typical)
        );
        let mut grains = self.grains(&partitions);
        let position = (0..grains.len()).max_by_key(|position| {
            let value = &largest[0].partition.get(*position);
            let alike = partitions.iter().filter(|it| it[0].partition.get(*position) == *value);
            let share = alike.map(|files| rows(files)).sum::<u64>();
            share.saturating_mul(grains[*position].distinct_values)
        })?;
        grains[position].transform = Transform::Void;
        let commands = self.repartition(&grains, grains[position].field.source_id);
        let remedy =
            "Sort by that column in place of partitioning by it, which gives files of even size";
        Some(Fault(0.6 * share, Finding::new("skew", evidence).remedy(remedy, commands)))
    }

    pub(super) fn older_specs(&self) -> Option<Fault> {
        let files = &self.survey.files;
        let older = files.iter().filter(|file| file.spec_id != self.survey.spec().spec_id).count();
        let evidence = format!(
            "An older partition spec still has {} of {}",
            grouped(older as u64),
            count(files.len() as u64, "file")
        );
        let finding = Finding::new("older-spec", evidence)
            .remedy("Move them to the current spec", [self.commands.run("compact", &[])]);
        (older > 0).then(|| Fault(0.7 * older as f64 / files.len() as f64, finding))
    }

    fn grains(&self, partitions: &[&[File]]) -> Vec<Grain<'_>> {
        let fields = self.survey.spec().fields.iter().enumerate();
        let grains = fields.map(|(position, field)| {
            let values = partitions.iter().map(|files| files[0].partition.get(position));
            let distinct_values = values.collect::<HashSet<_>>().len() as u64;
            Grain { field, transform: field.transform.clone(), distinct_values }
        });
        grains.collect()
    }

    /// The commands that partition by `grains` and, unless there is an order, sort by `sort_key`.
    fn repartition(&self, grains: &[Grain<'_>], sort_key: Option<i32>) -> [String; 2] {
        let kept = grains.iter().filter(|grain| grain.transform != Transform::Void);
        let terms = kept.filter_map(|grain| {
            Some(grain.transform.applied_to(&self.survey.column_name(grain.field.source_id)?))
        });
        let spec = terms.collect::<Vec<_>>().join(", ");
        let has_order =
            self.survey.is_clustered || !self.survey.metadata.sort_order().fields.is_empty();
        let sort_key = self.survey.column_name(sort_key).filter(|_| !has_order);
        let mut arguments = vec!["--partition-by", &spec];
        arguments.extend(sort_key.iter().flat_map(|key| ["--sort-by", key]));
        [self.commands.run("alter", &arguments), self.commands.run("compact", &[])]
    }
}

impl Grain<'_> {
    /// Takes the next coarser transform, and says about how many values become one.
    fn coarsen(&mut self) -> u64 {
        let merged;
        (self.transform, merged) = match self.transform {
            Transform::Hour => (Transform::Day, 24),
            Transform::Day => (Transform::Month, 30),
            Transform::Month => (Transform::Year, 12),
            Transform::Bucket(buckets @ 4..) => (Transform::Bucket(buckets / 2), 2),
            _ => (Transform::Void, self.distinct_values),
        };
        let before = self.distinct_values;
        self.distinct_values = match self.transform {
            Transform::Bucket(buckets) => before.min(buckets.into()),
            _ => before.div_ceil(merged),
        };
        if self.distinct_values == before { 1 } else { merged.min(before) }
    }
}
