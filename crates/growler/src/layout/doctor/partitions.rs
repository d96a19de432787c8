//! The checks of `Table::doctor` that look at partitioning: too many small partitions, one
//! oversized partition, and files under an older partition spec.

use foldhash::HashSet;
use growler_format::words::{count, grouped, size};
use growler_format::{PartitionField, Transform};
use growler_plan::{Action, Finding};

use super::Problem;
use super::inventory::{FileInfo, Inventory, bytes, rows};
use super::thresholds::{MANY_PARTITIONS, SKEW_PERCENT, SKEW_RATIO, SKEW_ROWS};
use crate::layout::median;

/// A field of the current spec, with the transform that is recommended for it.
struct ProposedField<'a> {
    field: &'a PartitionField,
    transform: Transform,
    distinct_values: u64,
}

impl Inventory {
    pub(super) fn over_partitioning(&self) -> Option<Problem> {
        let partitions = self.current_partitions();
        let mut number = partitions.len() as u64;
        let mut typical = median(partitions.iter().map(|files| bytes(files)));
        let is_too_fine =
            |number, typical| number >= MANY_PARTITIONS && typical < self.small_bytes();
        if !is_too_fine(number, typical) {
            return None;
        }
        let sizes: Vec<u64> = partitions.iter().copied().flatten().map(|file| file.bytes).collect();
        let evidence = format!(
            "{} makes {}, and so {} with a median of {}, each of which costs a request and a \
                footer to read",
            self.spec().describe(self.metadata.schema()),
            count(number, "partition"),
            count(sizes.len() as u64, "file"),
            size(median(sizes.iter().copied())),
        );
        let severity = 0.5 + (number as f64).log10().min(5.0) / 10.0;
        let mut proposed_fields = self.proposed_fields(&partitions);
        let mut coarsened = None;
        while is_too_fine(number, typical)
            && let Some(finest) =
                proposed_fields.iter_mut().max_by_key(|proposed| proposed.distinct_values)
            && finest.distinct_values > 1
        {
            let merged = finest.coarsen();
            number = number.div_ceil(merged);
            typical = typical.saturating_mul(merged);
            coarsened = coarsened.or(finest.field.source_id);
        }
        let remedy = "Partition more coarsely, and let the files' bounds do the rest";
        let finding = Finding::new("over-partitioning", evidence);
        let finding = finding.with_remedy(remedy, self.repartition(&proposed_fields, coarsened));
        Some(Problem { severity, finding })
    }

    pub(super) fn skew(&self) -> Option<Problem> {
        let mut partitions = self.current_partitions();
        let strays = self.stray_partitions();
        partitions.retain(|files| !strays.iter().any(|it| it.holds(&files[0])));
        partitions.sort_by_key(|files| rows(files));
        let (largest, others) = partitions.split_last().filter(|(_, others)| others.len() >= 2)?;
        let most = rows(largest);
        let typical = median(others.iter().map(|files| rows(files))).max(1);
        let share = most as f64 / partitions.iter().map(|files| rows(files)).sum::<u64>() as f64;
        // If the table's rows cover only a short time, they may fill one time partition and spill a
        // little into its two neighbours. That looks like skew but is normal, so it is not
        // reported.
        let is_by_time = self.spec().fields.iter().all(|it| it.transform.is_temporal());
        let is_short_span = is_by_time && others.len() <= 2;
        if most < SKEW_ROWS.max(typical * SKEW_RATIO)
            || share * 100.0 < SKEW_PERCENT as f64
            || is_short_span
        {
            return None;
        }
        let evidence = format!(
            "The partition {} has {}, {:.0}% of the table and {} times the median, so a query of \
                it skips little",
            self.partition_name(&largest[0]),
            count(most, "row"),
            share * 100.0,
            grouped(most / typical)
        );
        let mut proposed_fields = self.proposed_fields(&partitions);
        let position = (0..proposed_fields.len()).max_by_key(|position| {
            let value = &largest[0].partition.get(*position);
            let alike =
                partitions.iter().filter(|files| files[0].partition.get(*position) == *value);
            let share = alike.map(|files| rows(files)).sum::<u64>();
            share.saturating_mul(proposed_fields[*position].distinct_values)
        })?;
        proposed_fields[position].transform = Transform::Void;
        let actions = self.repartition(&proposed_fields, proposed_fields[position].field.source_id);
        let remedy =
            "Sort by that column in place of partitioning by it, which gives files of even size";
        let finding = Finding::new("skew", evidence).with_remedy(remedy, actions);
        Some(Problem { severity: 0.6 * share, finding })
    }

    pub(super) fn older_specs(&self) -> Option<Problem> {
        let files = &self.files;
        let older = files.iter().filter(|file| file.spec_id != self.spec().spec_id).count();
        let evidence = format!(
            "An older partition spec still has {} of {}",
            grouped(older as u64),
            count(files.len() as u64, "file")
        );
        let finding = Finding::new("older-spec", evidence)
            .with_remedy("Move them to the current spec", [Action::Compact]);
        (older > 0).then(|| Problem { severity: 0.7 * older as f64 / files.len() as f64, finding })
    }

    fn proposed_fields(&self, partitions: &[&[FileInfo]]) -> Vec<ProposedField<'_>> {
        let fields = self.spec().fields.iter().enumerate();
        let proposed_fields = fields.map(|(position, field)| {
            let values = partitions.iter().map(|files| files[0].partition.get(position));
            let distinct_values = values.collect::<HashSet<_>>().len() as u64;
            ProposedField { field, transform: field.transform.clone(), distinct_values }
        });
        proposed_fields.collect()
    }

    /// Returns the actions to suggest: partition by `proposed_fields`, and then compact. If the
    /// table is neither sorted nor clustered, the first action also sorts it by `sort_key`.
    fn repartition(
        &self,
        proposed_fields: &[ProposedField<'_>],
        sort_key: Option<i32>,
    ) -> [Action; 2] {
        let kept = proposed_fields.iter().filter(|proposed| proposed.transform != Transform::Void);
        let terms = kept.filter_map(|proposed| {
            Some(proposed.transform.applied_to(&self.column_name(proposed.field.source_id)?))
        });
        let partition_by = terms.collect::<Vec<_>>().join(", ");
        let has_order = self.is_clustered || !self.metadata.sort_order().fields.is_empty();
        let sort_by = self.column_name(sort_key).filter(|_| !has_order);
        [Action::SetLayout { partition_by, sort_by }, Action::Compact]
    }
}

impl ProposedField<'_> {
    /// Changes to the next coarser transform, such as from hour to day. Returns about how many of
    /// the old partitions merge into each new one.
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
