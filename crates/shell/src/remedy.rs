//! Wording remedies for the command line. A remedy is the suggested fix that a library error
//! carries. The library knows no flags, so this module names the flag or SQL setting to use.

use growler::Error;
use growler_format::Remedy;

/// The error's text, with its remedy worded for the `growler` command.
pub fn describe(error: &Error) -> String {
    error.to_string_with(for_command)
}

/// Words a remedy for the `growler` command.
pub fn for_command(remedy: &Remedy) -> String {
    match remedy {
        Remedy::RaiseLimit { name } => format!("raise it with `--max {name}=N`"),
        Remedy::StayWithinLimit { name } => {
            format!("that is the most that `--max {name}=N` allows")
        }
        Remedy::OpenAsMoved => "if its files moved with it, open it with `--moved`".into(),
        Remedy::Relocate => {
            "if its files moved with it, `growler relocate` makes it writable here".into()
        }
        Remedy::CopyCurrent => "`--current` leaves out the older snapshots".into(),
        Remedy::FinishErasure => {
            "delete them and run this again; `growler clean --older-than 0s` deletes those that no \
             snapshot refers to, once nothing writes to the table"
                .into()
        }
        Remedy::ScanAppendsOnly => "`--appends-only` passes over it".into(),
        Remedy::TruncateNanos => "`--truncate-nanos` floors times to microseconds".into(),
        Remedy::MakeRoomToSpill => {
            "free some space, raise `--memory`, or choose another folder with TMPDIR".into()
        }
        Remedy::KeepOneRowPerKey => {
            "keep one row for each key, or order them with `--latest-by COLUMN`".into()
        }
        Remedy::NameKeys => {
            "name the key columns with `--on`, or set them with `growler alter --identifier-fields`"
                .into()
        }
        Remedy::IgnoreColumn { column } => {
            format!("if it may be absent, say so with `--ignore-columns {column}`")
        }
        Remedy::RewriteOldFiles => {
            "rewrite them with `growler compact`, and drop any older tag".into()
        }
        Remedy::RetireSpec { renamed } => {
            let first =
                renamed.iter().map(|it| format!("`growler alter --partition-by '{it}'`, then "));
            format!(
                "choose another name, or run {}`growler compact` and, after a later commit, \
                 `growler expire --older-than 0s`",
                String::from_iter(first)
            )
        }
        Remedy::ChooseMissing => {
            "`--missing keep` keeps such values, and `--missing null` clears them".into()
        }
        Remedy::OverwriteBy { earlier, current } => format!(
            "name what the input replaces: `--dynamic-by '{earlier}'` keeps those rows, and \
             `--dynamic-by '{current}'` removes them"
        ),
        Remedy::ForceRollback => "`--force` allows that".into(),
        Remedy::Publish { branch } => {
            format!("`growler branch TABLE {branch} --publish` replays its commits instead")
        }
        Remedy::ForceMove { to } => {
            format!("`rollback --ref {to} --force` moves it there regardless")
        }
        Remedy::ConfirmCheckpoints => "if nobody has rolled the table back or replaced it since, \
             `growler checkpoint TABLE --confirm` restores them; otherwise add `NAME --set VALUE`"
            .into(),
        Remedy::FinishRegistration { metadata_file, folder } => format!(
            "if the name does not appear there, register {metadata_file}, or give the table back \
             with `growler alter {folder} --unset {}`",
            growler_format::properties::REGISTERED_AS.key
        ),
        Remedy::TakeOver => {
            "drop that name, or if it is gone, say so with `growler register NAME --take-over`"
                .into()
        }
        Remedy::ClusterByNames => "to give names, use `growler alter --cluster-by`".into(),
        Remedy::DivideCompaction => {
            "divide the work with `--where`, since `--all` cannot go with `--max-bytes`".into()
        }
        Remedy::DropMissingFiles => {
            "if its files are gone for good, `--accept-changes` drops them".into()
        }
        Remedy::AcceptChanges => "restore it, or go on with `--accept-changes`".into(),
        Remedy::DeclarePartitionType { column, ty } => {
            format!("take it as a number with `--types '{column} {ty}'`")
        }
        Remedy::AdoptNanos => "`--format-version 3` has timestamps for them, and \
             `--truncate-nanos` copies the file with microseconds"
            .into(),
        Remedy::AdoptInt96Nanos => "`--truncate-nanos` takes them as microseconds, and `append` \
             to a table of format version 3 keeps them"
            .into(),
    }
}

/// Words a remedy for `growler sql`.
pub fn for_sql(remedy: &Remedy) -> String {
    match remedy {
        Remedy::OpenAsMoved => {
            "if its files moved with it, `growler scan --moved` reads it, though SQL cannot".into()
        }
        Remedy::TruncateNanos => "`date_trunc('microsecond', …)` floors a time".into(),
        Remedy::MakeRoomToSpill => "free some space, raise `growler.write_memory` with SET, or \
             choose another folder with TMPDIR"
            .into(),
        Remedy::OverwriteBy { earlier, current } => format!(
            "name what the input replaces: `SET growler.overwrite_by = '{earlier}'` keeps those \
             rows, and `SET growler.overwrite_by = '{current}'` removes them"
        ),
        // The other remedies need no SQL wording. The ones about limits name `--max`, which
        // `growler sql` also takes. The rest concern operations that SQL does not offer.
        _ => for_command(remedy),
    }
}
