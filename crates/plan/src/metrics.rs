//! Scan metrics: counts of the manifests and files that planning a scan read or skipped.

use std::fmt;
use std::ops::AddAssign;
use std::time::Duration;

use growler_format::words::{self, grouped};
use serde::{Serialize, Serializer};

/// The printed report has a line on the metadata that was read only if there were at least this
/// many bytes, or if the plan index (a columnar copy of the manifests) was used.
const NOTABLE_METADATA_BYTES: u64 = 1_000_000;

macro_rules! scan_metrics {
    ($($(#[$doc:meta])* $counter:ident,)*) => {
        /// What planning read and what it skipped.
        ///
        /// It prints as a short report, and serialises as plain integers. A counter that Iceberg
        /// Java also has keeps Java's name and meaning.
        #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
        #[serde(rename_all = "kebab-case")]
        #[non_exhaustive]
        pub struct ScanMetrics {
            /// The time that planning took, which serialises as nanoseconds.
            #[serde(serialize_with = "as_nanoseconds")]
            pub total_planning_duration: Duration,
            $($(#[$doc])* pub $counter: u64,)*
            /// Rows in all of the snapshot's data files, before deletes, if known.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub table_records: Option<u64>,
            /// Bytes in all of the snapshot's files, if known.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub table_size_in_bytes: Option<u64>,
        }

        impl AddAssign<&Self> for ScanMetrics {
            fn add_assign(&mut self, other: &Self) {
                $(self.$counter = self.$counter.saturating_add(other.$counter);)*
                self.total_planning_duration += other.total_planning_duration;
                self.table_records = self.table_records.or(other.table_records);
                self.table_size_in_bytes = self.table_size_in_bytes.or(other.table_size_in_bytes);
            }
        }
    };
}

scan_metrics! {
    /// Data manifests in the snapshot.
    total_data_manifests,
    /// Data manifests that were read.
    scanned_data_manifests,
    /// Data manifests ruled out by their partition ranges, or with no live file.
    skipped_data_manifests,
    /// Data files to read. A file that is split into several tasks counts once.
    result_data_files,
    /// Data files that were ruled out, in the manifests that were read.
    skipped_data_files,
    /// Data files that were ruled out by their partition value.
    skipped_data_files_by_partition,
    /// Data files that were ruled out by their columns' bounds and counts.
    skipped_data_files_by_bounds,
    /// Bytes in the data files to read.
    total_file_size_in_bytes,
    /// Rows in the data files to read, before the filter and deletes.
    result_records,
    /// Delete manifests in the snapshot.
    total_delete_manifests,
    /// Delete manifests that were read.
    scanned_delete_manifests,
    /// Delete manifests that were ruled out.
    skipped_delete_manifests,
    /// Delete files that were ruled out, in the manifests that were read.
    skipped_delete_files,
    /// Delete files that were kept.
    indexed_delete_files,
    /// Equality delete files that were kept.
    equality_delete_files,
    /// Position delete files that were kept.
    positional_delete_files,
    /// Deletion vectors that were kept.
    dvs,
    /// Pairs of a data file to read and a delete file that applies to it.
    result_delete_files,
    /// Bytes in delete files, counted once for each data file that they apply to.
    total_delete_file_size_in_bytes,
    /// How many of the scanned data manifests were planned from the plan index, a columnar copy of
    /// the manifests, instead of being read themselves.
    indexed_manifests,
    /// Bytes of manifest lists, manifests and the plan index that were read.
    metadata_bytes_read,
}

impl ScanMetrics {
    /// Adds to the counts of skipped data files: `by_partition` files ruled out by their partition
    /// values, and `by_bounds` more ruled out by their column bounds.
    #[inline]
    pub fn skip_data_files(&mut self, by_partition: usize, by_bounds: usize) {
        self.skipped_data_files += (by_partition + by_bounds) as u64;
        self.skipped_data_files_by_partition += by_partition as u64;
        self.skipped_data_files_by_bounds += by_bounds as u64;
    }
}

fn as_nanoseconds<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(duration.as_nanos().try_into().unwrap_or(u64::MAX))
}

impl fmt::Display for ScanMetrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let read = [self.scanned_data_manifests, self.result_data_files, self.indexed_delete_files]
            .map(grouped);
        let width = read.iter().map(String::len).max().unwrap_or(0).max(3);
        let [manifests, files, deletes] = read;
        let skipped = grouped(self.skipped_data_manifests);
        writeln!(f, "manifests {manifests:>width$} read    {skipped} skipped by partition range")?;
        if self.indexed_manifests > 0 || self.metadata_bytes_read >= NOTABLE_METADATA_BYTES {
            let indexed = grouped(self.indexed_manifests);
            let bytes = words::size(self.metadata_bytes_read);
            writeln!(f, "index     {indexed:>width$} of them  {bytes} of metadata read")?;
        }
        writeln!(
            f,
            "files     {files:>width$} read    {} skipped by partition value, {} by column bounds",
            grouped(self.skipped_data_files_by_partition),
            grouped(self.skipped_data_files_by_bounds),
        )?;
        if self.total_delete_manifests > 0 {
            let skipped = grouped(self.skipped_delete_files);
            let manifests = grouped(self.skipped_delete_manifests);
            writeln!(
                f,
                "deletes   {deletes:>width$} kept    {skipped} \
                    skipped, and {manifests} of their manifests"
            )?;
        }

        let planned = self.total_file_size_in_bytes as f64;
        let whole = self.table_size_in_bytes.map(|bytes| bytes as f64);
        let units = [("TB", 1e12), ("GB", 1e9), ("MB", 1e6)];
        let fitting = units.into_iter().find(|(_, size)| whole.unwrap_or(planned) >= *size);
        let (unit, size) = fitting.unwrap_or(("kB", 1e3));
        write!(f, "data      {:.1}", planned / size)?;
        match whole.filter(|whole| *whole > 0.0) {
            Some(whole) => {
                let percent = (100.0 * planned / whole).min(100.0);
                write!(f, " of {:.1} {unit} ({percent:.1}%)", whole / size)?;
            }
            None => write!(f, " {unit}")?,
        }
        let of_table =
            self.table_records.map_or(String::new(), |rows| format!(" of {}", grouped(rows)));
        let milliseconds = self.total_planning_duration.as_secs_f64() * 1e3;
        let rows = grouped(self.result_records);
        write!(f, ", at most {rows}{of_table} rows      planned in {milliseconds:.1} ms")
    }
}
