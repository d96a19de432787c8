//! What piles up in a table that nobody maintains.

use growler_format::manifest::{ManifestContent, ManifestFile};
use growler_format::words::{count, grouped};
use growler_format::{PrimitiveType, Result, Value, ValueRef};
use growler_plan::Finding;

use super::files::depth;
use super::survey::rows;
use super::thresholds::{DELETE_FILES, DELETED_PERCENT, MANIFEST_OVERLAP, SNAPSHOTS};
use super::{Examination, Fault};
use crate::catalog::DELETE_OLD_VERSIONS;
use crate::maintain::expirable_snapshots;

impl Examination<'_> {
    /// The data manifests of the current spec, with the range of the field at `position`.
    pub(super) fn manifest_ranges(
        &self,
        position: usize,
        ty: &PrimitiveType,
    ) -> Vec<(&ManifestFile, [Value; 2])> {
        let current = self.survey.manifests.iter().filter(|it| {
            it.content == ManifestContent::Data
                && it.spec_id == self.survey.spec().spec_id
                && it.files.live() != Some(0)
        });
        let ranges = current.filter_map(|manifest| {
            let range = manifest.partitions.as_ref()?.get(position)?;
            let [lower, upper] = [&range.lower_bound, &range.upper_bound]
                .map(|bound| ValueRef::from_bytes(ty, bound.as_ref()?).map(ValueRef::to_value));
            Some((manifest, [lower?, upper?]))
        });
        ranges.collect()
    }

    pub(super) fn overlapping_manifests(&self) -> Option<Fault> {
        let (spec, metadata) = (self.survey.spec(), &self.survey.metadata);
        let ranges = self.manifest_ranges(0, metadata.partition_types(spec).first()?);
        let found = depth(&ranges.iter().map(|(_, range)| range).collect::<Vec<_>>());
        let evidence = format!(
            "A value of {} lies within the range of {found:.0} of {}, so a plan reads those",
            spec.fields.first()?.describe(metadata.schema()),
            count(ranges.len() as u64, "manifest")
        );
        let finding = Finding::new("overlapping-manifests", evidence)
            .remedy("Regroup them by partition", [self.commands.run("compact", &[])]);
        (found >= MANIFEST_OVERLAP).then(|| Fault(0.4 * found / ranges.len() as f64, finding))
    }

    pub(super) fn deletes(&self) -> Option<Fault> {
        let (survey, files) = (self.survey, &self.survey.files);
        let share = (survey.deleted_rows as f64 / rows(files).max(1) as f64).min(1.0);
        if survey.delete_files < DELETE_FILES && share * 100.0 < DELETED_PERCENT as f64 {
            return None;
        }
        let affected = files.iter().filter(|file| file.has_deletes).count();
        let evidence = format!(
            "Each read of {} of {} must first apply deletes: {} with up to {:.1}% of the rows",
            grouped(affected as u64),
            count(files.len() as u64, "file"),
            count(survey.delete_files, "delete file"),
            share * 100.0
        );
        let finding = Finding::new("deletes", evidence)
            .remedy("Apply them for good", [self.commands.run("compact", &[])]);
        Some(Fault(0.35 + 0.4 * affected as f64 / files.len().max(1) as f64, finding))
    }

    pub(super) fn snapshots(&self) -> Result<Option<Fault>> {
        let number = self.survey.metadata.snapshots().len();
        if number <= SNAPSHOTS {
            return Ok(None);
        }
        let lapsed = expirable_snapshots(&self.survey.metadata, self.survey.now_ms)?;
        let evidence = format!(
            "The table keeps {}, {} of them past its retention rules; each commit writes them all \
                out again, and they keep replaced files on disk",
            count(number as u64, "snapshot"),
            grouped(lapsed as u64)
        );
        let (remedy, arguments): (_, &[&str]) = match number - lapsed <= SNAPSHOTS {
            true => ("Expire those", &[]),
            false => (
                "If you need not go back so far, keep fewer",
                &["--older-than", "0s", "--keep", "50"],
            ),
        };
        let finding = Finding::new("snapshots", evidence);
        let finding = finding.remedy(remedy, [self.commands.run("expire", arguments)]);
        Ok(Some(Fault((number as f64).log10() / 8.0, finding)))
    }

    pub(super) fn growing_metadata(&self) -> Result<Option<Fault>> {
        let metadata = &self.survey.metadata;
        let logged =
            metadata.property("write.metadata.previous-versions-max")?.unwrap_or(100_usize);
        if metadata.metadata_log().len() < logged.max(1)
            || metadata.property(DELETE_OLD_VERSIONS)? == Some(true)
        {
            return Ok(None);
        }
        let evidence = format!(
            "Each commit leaves a metadata file that nothing deletes, and there are more than {logged}"
        );
        let commands = [
            self.commands.run("alter", &["--set", &format!("{DELETE_OLD_VERSIONS}=true")]),
            self.commands.run("clean", &[]),
        ];
        let remedy = "Have each commit delete the oldest, and remove those that are left over";
        Ok(Some(Fault(0.2, Finding::new("growing-metadata", evidence).remedy(remedy, commands))))
    }
}
