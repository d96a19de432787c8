//! What a user can do about an error.

use std::fmt;

/// A suggested fix for an [`Error`](super::Error): an option to set, or another operation to run.
///
/// `Display` describes the remedy in terms of the Rust API. A front end, such as the command line,
/// can call [`Error::to_string_with`](super::Error::to_string_with) to name its own flags instead.
/// The enum is exhaustive on purpose: a new remedy breaks each front end's `match` until that front
/// end has text for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// Raise one of the [`Limits`](crate::Limits).
    RaiseLimit {
        /// The name that [`Limits::set`](crate::Limits::set) takes, such as `filter-bytes`.
        name: &'static str,
    },
    /// Shrink the input, since the limit cannot be raised enough to accept it.
    StayWithinLimit {
        /// The name that [`Limits::set`](crate::Limits::set) takes.
        name: &'static str,
    },
    /// Open the table as a moved table: one whose files are no longer where its metadata says.
    OpenAsMoved,
    /// Rewrite the paths in a moved table's metadata, so that it can be changed where it now is.
    Relocate,
    /// Copy only a table's current snapshot, since an older one cannot be read.
    CopyCurrent,
    /// Delete the files that still hold erased rows, and then erase again.
    FinishErasure,
    /// Let an incremental append scan skip the snapshots that are not appends.
    ScanAppendsOnly,
    /// Let the write round nanosecond times down to microseconds.
    TruncateNanos,
    /// Give a write more memory, or more room for the rows that it spills to disk.
    MakeRoomToSpill,
    /// Say whether an upsert keeps or clears the values of columns that its input lacks.
    ChooseMissing,
    /// Give an upsert only one row for each key.
    KeepOneRowPerKey,
    /// Name the key columns, since the table has no identifier fields.
    NameKeys,
    /// Add a column to a change feed's ignored columns, which lets the input lack it even though
    /// the feed's `delete_when` tests it.
    IgnoreColumn {
        /// The column's name.
        column: String,
    },
    /// Rewrite the files of earlier partition specs on every branch, and drop the tags that still
    /// refer to those files.
    RewriteOldFiles,
    /// Stop using a partition spec, so that it can be removed.
    RetireSpec {
        /// If the spec is the current one, the same partitioning with the clashing field renamed.
        renamed: Option<String>,
    },
    /// Say which partitions a dynamic overwrite replaces, since the partitioning has changed.
    OverwriteBy {
        /// The earlier partitioning. Overwriting by it keeps the rows that the error is about.
        earlier: String,
        /// The current partitioning. Overwriting by it removes the rows that the error is about.
        current: String,
    },
    /// Force a rollback to a snapshot that is not known to be an ancestor of the branch's head.
    ForceRollback,
    /// Replay a branch's commits, since a fast-forward is not possible.
    Publish {
        /// The branch to publish.
        branch: String,
    },
    /// Force a branch to move to another ref's snapshot, since a fast-forward is not possible.
    ForceMove {
        /// The ref to move to.
        to: String,
    },
    /// Confirm that the last saved checkpoints are still valid, after another engine has expired
    /// the table's history. A checkpoint is a named value that a writer commits along with its
    /// rows.
    ConfirmCheckpoints,
    /// Finish or undo a failed attempt to register the table in a catalog. The attempt marked the
    /// table as owned by that catalog, so the table is read-only when opened by its folder.
    FinishRegistration {
        /// The metadata file to register.
        metadata_file: String,
        /// The table's folder.
        folder: String,
    },
    /// The table is also registered under another catalog name, so drop that name. If it no longer
    /// exists, take the table over, which records the current name as the table's only one.
    TakeOver,
    /// Use the call that sets the cluster keys by column name, since the table property that stores
    /// them accepts only field ids. Cluster keys are the columns by which compaction clusters rows.
    ClusterByNames,
    /// To split a compaction of all files into several runs, use a filter instead of a byte limit.
    DivideCompaction,
    /// Confirm that the adopted files are gone for good and may be removed from the table, since
    /// their folder is empty or missing. Adoption adds existing files to a table without copying
    /// them.
    DropMissingFiles,
    /// Restore a file that has changed since it was adopted (added to the table in place), or adopt
    /// again and accept the change.
    AcceptChanges,
    /// Declare the type of a partition key that appears in the folder names of files being adopted
    /// (added to the table in place).
    DeclarePartitionType {
        /// The key's name.
        column: String,
        /// The type to declare.
        ty: String,
    },
    /// To adopt (add in place) a file with nanosecond times, use format version 3. Alternatively,
    /// let Growler copy the file with its times rounded down to microseconds.
    AdoptNanos,
    /// To adopt (add in place) a file with INT96 times, let them be read as microseconds. To keep
    /// their nanoseconds, append the file's rows to a version 3 table instead.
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
            Self::Relocate => "if its files moved with it, `Table::relocate` makes it writable here",
            Self::CopyCurrent => "`CopyTable::current` leaves out the older snapshots",
            Self::FinishErasure => {
                "delete them yourself, or with `Table::clean` once nothing writes to the table, and \
                 erase again"
            }
            Self::ScanAppendsOnly => "`Scan::appends_only` passes over it",
            Self::TruncateNanos => "`WriteOptions::truncate_nanos` floors times to microseconds",
            Self::MakeRoomToSpill => {
                "free some space, raise `WriteOptions::memory`, or choose another folder with \
                 TMPDIR or `WriteOptions::spill_folder`"
            }
            Self::ChooseMissing => {
                "say with `WriteOptions::missing` whether to keep such values or clear them"
            }
            Self::KeepOneRowPerKey => {
                "keep one row for each key, or order them with `ChangeFeed::latest_by`"
            }
            Self::NameKeys => "name the key columns, or set them with `Alter::identifier_fields`",
            Self::IgnoreColumn { column } => {
                return write!(
                    f,
                    "if it may be absent, give `{column}` to `ChangeFeed::ignore_columns`"
                );
            }
            Self::RewriteOldFiles => "rewrite them with `Table::compact`, and drop any older tag",
            Self::RetireSpec { renamed } => {
                let first =
                    renamed.iter().map(|it| format!("`Alter::partition_by` with '{it}', then "));
                return write!(
                    f,
                    "choose another name, or call {}`Table::compact` and, after a later commit, \
                     `Table::expire`",
                    String::from_iter(first)
                );
            }
            Self::OverwriteBy { earlier, current } => {
                return write!(
                    f,
                    "name what the input replaces: `overwrite_by` with '{earlier}' keeps those \
                     rows, and with '{current}' removes them"
                );
            }
            Self::ForceRollback => "`Transaction::reset_to` allows that",
            Self::Publish { branch } => {
                return write!(f, "`Table::publish` replays the commits of `{branch}` instead");
            }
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
