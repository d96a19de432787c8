//! What a user can do about an error.

use std::fmt;

/// A way out of an [`Error`](super::Error) that needs an option or another operation.
///
/// `Display` describes the remedy in terms of the Rust API. A front end, such as the command line,
/// names its own flags or settings instead through
/// [`Error::to_string_with`](super::Error::to_string_with). The enum is exhaustive on purpose: a
/// new remedy breaks each front end's `match` until that front end has text for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// Raise one of the [`Limits`](crate::Limits).
    RaiseLimit {
        /// The name that [`Limits::set`](crate::Limits::set) takes, such as `filter-bytes`.
        name: &'static str,
    },
    /// Shrink the input, since the limit cannot be raised that far.
    StayWithinLimit {
        /// The name that [`Limits::set`](crate::Limits::set) takes.
        name: &'static str,
    },
    /// Open a table whose files are no longer where its metadata says.
    OpenAsMoved,
    /// Let a scan of appended rows skip the snapshots that are not appends.
    ScanAppendsOnly,
    /// Floor nanoseconds to microseconds in a write.
    TruncateNanos,
    /// Give a write more memory, or more room for the rows that it spills to disk.
    MakeRoomToSpill,
    /// Say whether an upsert keeps or clears the values of columns that its input lacks.
    ChooseMissing,
    /// Say which partitions a dynamic overwrite replaces, since the partitioning has changed.
    OverwriteBy {
        /// The earlier partitioning, which keeps the rows in question.
        earlier: String,
        /// The current partitioning, which removes them.
        current: String,
    },
    /// Force a branch to a snapshot that is not known to be its ancestor.
    ForceRollback,
    /// Force a branch to another ref, in place of a fast-forward.
    ForceMove {
        /// The ref to move to.
        to: String,
    },
    /// Confirm that the last saved checkpoints are still valid after another engine's change.
    ConfirmCheckpoints,
    /// Finish or undo a failed registration, which left the table's folder marked as owned by a
    /// catalog and therefore read-only.
    FinishRegistration {
        /// The metadata file to register.
        metadata_file: String,
        /// The table's folder.
        folder: String,
    },
    /// Drop the other name under which the table is registered, or take the table over if that name
    /// is gone.
    TakeOver,
    /// Set the cluster keys by their names, and not through the table property.
    ClusterByNames,
    /// Use a filter, and not a byte limit, to split a compaction of all files into several runs.
    DivideCompaction,
    /// Let adoption drop the files of a folder that is empty or gone.
    DropMissingFiles,
    /// Restore an adopted file that has changed, or let adoption accept the change.
    AcceptChanges,
    /// Declare the type of a partition key that adoption finds in the names of folders.
    DeclarePartitionType {
        /// The key's name.
        column: String,
        /// The type to declare.
        ty: String,
    },
    /// Adopt a file with nanoseconds in format version 3, or as a copy with microseconds.
    AdoptNanos,
    /// Adopt INT96 times as microseconds, or append the file to keep their nanoseconds.
    AdoptInt96Nanos,
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::RaiseLimit { name } => {
                return write!(f, "raise it with `Limits::{}`", name.replace('-', "_"));
            }
            Self::StayWithinLimit { name } => {
                return write!(f, "`Limits::{}` allows no more", name.replace('-', "_"));
            }
            Self::OpenAsMoved => "if its files moved with it, open it with `Options::moved`",
            Self::ScanAppendsOnly => "`Scan::appends_only` passes over it",
            Self::TruncateNanos => "`WriteOptions::truncate_nanos` floors times to microseconds",
            Self::MakeRoomToSpill => {
                "free some space, raise `WriteOptions::memory`, or choose another folder with \
                 TMPDIR or `WriteOptions::spill_folder`"
            }
            Self::ChooseMissing => {
                "say with `WriteOptions::missing` whether to keep such values or clear them"
            }
            Self::OverwriteBy { earlier, current } => {
                return write!(
                    f,
                    "name what the input replaces: `overwrite_by` with '{earlier}' keeps those \
                     rows, and with '{current}' removes them"
                );
            }
            Self::ForceRollback => "`Transaction::reset_to` allows that",
            Self::ForceMove { to } => {
                return write!(f, "`Transaction::reset_to` moves it to `{to}` regardless");
            }
            Self::ConfirmCheckpoints => {
                "if nobody has rolled the table back or replaced it since, \
                 `Transaction::confirm_checkpoints` restores them"
            }
            Self::FinishRegistration { metadata_file, folder } => {
                return write!(
                    f,
                    "if the name does not appear there, register {metadata_file}, or give the \
                     table back by opening {folder} and removing `growler.registered-as` with \
                     `Alter::unset_property`"
                );
            }
            Self::TakeOver => {
                "drop that name, or if it is gone, say so with `Catalog::take_over_table`"
            }
            Self::ClusterByNames => "to give names, use `Alter::cluster_by`",
            Self::DivideCompaction => {
                "divide the work with `Compact::filter` in place of `Compact::max_bytes`"
            }
            Self::DropMissingFiles => {
                "if its files are gone for good, `Adopt::accept_changes` drops them"
            }
            Self::AcceptChanges => "restore it, or go on with `Adopt::accept_changes`",
            Self::DeclarePartitionType { column, ty } => {
                return write!(
                    f,
                    "take it as a number with `Adopt::partition_types(\"{column} {ty}\")`"
                );
            }
            Self::AdoptNanos => {
                "`Adopt::format_version` 3 has timestamps for them, and `Adopt::truncate_nanos` \
                 copies the file with microseconds"
            }
            Self::AdoptInt96Nanos => {
                "`Adopt::truncate_nanos` takes them as microseconds, and `Table::append` to a \
                 table of format version 3 keeps them"
            }
        })
    }
}
