//! The checks of `Table::doctor` for what piles up in a table that nobody maintains: manifests,
//! delete files, snapshots and old metadata files.

use growler_format::manifest::{ManifestContent, ManifestFile};
use growler_format::words::{count, grouped, size};
use growler_format::{PrimitiveType, Result, Value, ValueRef, properties};
use growler_plan::{Action, Finding};

use super::Problem;
use super::files::overlap;
use super::inventory::{Inventory, rows};
use super::thresholds::{DELETE_FILES, DELETED_PERCENT, MANIFEST_OVERLAP, SNAPSHOTS};
use crate::maintain::expirable_snapshots;

impl Inventory {
    /// Returns the data manifests of the current spec. Each comes with its lower and upper bound
    /// for the partition field at `position`, whose type is `ty`.
    pub(super) fn manifest_ranges(
        &self,
        position: usize,
        ty: &PrimitiveType,
    ) -> Vec<(&ManifestFile, [Value; 2])> {
        let current = self.manifests.iter().filter(|manifest| {
            manifest.content == ManifestContent::Data
                && manifest.spec_id == self.spec().spec_id
                && manifest.files.live() != Some(0)
        });
        let ranges = current.filter_map(|manifest| {
            let range = manifest.partitions.as_ref()?.get(position)?;
            let [lower, upper] = [&range.lower_bound, &range.upper_bound]
                .map(|bound| ValueRef::from_bytes(ty, bound.as_ref()?).map(ValueRef::to_value));
            Some((manifest, [lower?, upper?]))
        });
        ranges.collect()
    }

    pub(super) fn overlapping_manifests(&self) -> Option<Problem> {
        let spec = self.spec();
        let metadata = &self.metadata;
        let ranges = self.manifest_ranges(0, metadata.partition_types(spec).first()?);
        let found = overlap(&ranges.iter().map(|(_, range)| range).collect::<Vec<_>>());
        let evidence = format!(
            "A value of {} lies within the range of {found:.0} of {}, so a plan reads those",
            spec.fields.first()?.describe(metadata.schema()),
            count(ranges.len() as u64, "manifest")
        );
        let finding = Finding::new("overlapping-manifests", evidence)
            .with_remedy("Regroup them by partition", [Action::Compact]);
        (found >= MANIFEST_OVERLAP)
            .then(|| Problem { severity: 0.4 * found / ranges.len() as f64, finding })
    }

    pub(super) fn missing_index(&self) -> Option<Problem> {
        let evidence = format!(
            "A plan that partitions do not narrow reads {} of manifests that the plan index lacks",
            size(self.unindexed_bytes?)
        );
        let finding = Finding::new("missing-index", evidence)
            .with_remedy("Index their statistics by column", [Action::Index]);
        Some(Problem { severity: 0.3, finding })
    }

    pub(super) fn deletes(&self) -> Option<Problem> {
        let files = &self.files;
        let share = (self.deleted_rows as f64 / rows(files).max(1) as f64).min(1.0);
        if self.delete_files < DELETE_FILES && share * 100.0 < DELETED_PERCENT as f64 {
            return None;
        }
        let affected = files.iter().filter(|file| file.has_deletes).count();
        let evidence = format!(
            "Each read of {} of {} must first apply deletes: {} with up to {:.1}% of the rows",
            grouped(affected as u64),
            count(files.len() as u64, "file"),
            count(self.delete_files, "delete file"),
            share * 100.0
        );
        let finding =
            Finding::new("deletes", evidence).with_remedy("Apply them for good", [Action::Compact]);
        let severity = 0.35 + 0.4 * affected as f64 / files.len().max(1) as f64;
        Some(Problem { severity, finding })
    }

    pub(super) fn snapshots(&self) -> Result<Option<Problem>> {
        let number = self.metadata.snapshots().len();
        if number <= SNAPSHOTS {
            return Ok(None);
        }
        let lapsed = expirable_snapshots(&self.metadata, self.now_ms)?;
        let evidence = format!(
            "The table keeps {}, {} of them past its retention rules; each commit writes them all \
                out again, and they keep replaced files on disk",
            count(number as u64, "snapshot"),
            grouped(lapsed as u64)
        );
        let (remedy, action) = match number - lapsed <= SNAPSHOTS {
            true => ("Expire those", Action::Expire),
            false => {
                ("If you need not go back so far, keep fewer", Action::ExpireAllBut(SNAPSHOTS / 2))
            }
        };
        let finding = Finding::new("snapshots", evidence).with_remedy(remedy, [action]);
        Ok(Some(Problem { severity: (number as f64).log10() / 8.0, finding }))
    }

    pub(super) fn growing_metadata(&self) -> Result<Option<Problem>> {
        let metadata = &self.metadata;
        let logged = metadata.get(properties::PREVIOUS_VERSIONS_MAX)?;
        if metadata.metadata_log().len() < logged.max(1)
            || metadata.get(properties::DELETE_OLD_VERSIONS)?
        {
            return Ok(None);
        }
        let evidence = format!(
            "Each commit leaves a metadata file that nothing deletes, and there are more than {logged}"
        );
        let setting = (properties::DELETE_OLD_VERSIONS.key.to_owned(), true.to_string());
        let actions = [Action::SetProperties([setting].into()), Action::Clean];
        let remedy = "Have each commit delete the oldest, and remove those that are left over";
        let finding = Finding::new("growing-metadata", evidence).with_remedy(remedy, actions);
        Ok(Some(Problem { severity: 0.2, finding }))
    }
}
