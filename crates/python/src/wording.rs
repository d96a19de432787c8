//! Remedies, actions and options in Python's terms.

use growler::{Action, Remedy};
use growler_files::Wording;

pub(crate) const ARGUMENTS: Wording = Wording(|name, value| match value {
    None => name.to_owned(),
    Some("true") => format!("{name}=True"),
    Some("false") => format!("{name}=False"),
    Some(number) if number.parse::<u64>().is_ok() => format!("{name}={number}"),
    Some(other) => format!("{name}={}", text(other.trim_matches('\''))),
});

pub(crate) fn remedy(remedy: &Remedy) -> String {
    match remedy {
        Remedy::RaiseLimit { name } => format!("raise it with `limits={{\"{name}\": N}}`"),
        Remedy::StayWithinLimit { name } => {
            format!("that is the most that the limit `{name}` allows")
        }
        Remedy::OpenAsMoved => "if its files moved with it, open it with `moved=True`".into(),
        Remedy::Relocate => {
            "if its files moved with it, `growler.relocate` makes it writable here".into()
        }
        Remedy::CopyCurrent => "`current=True` leaves out the older snapshots".into(),
        Remedy::FinishErasure => {
            "delete them yourself, or with `clean(older_than=\"0s\")` once nothing \
            writes to the table, and erase again"
                .into()
        }
        Remedy::ScanAppendsOnly => "`appends_only=True` passes over it".into(),
        Remedy::TruncateNanos | Remedy::AdoptInt96Nanos => {
            "`truncate_nanos=True` floors times to microseconds".into()
        }
        Remedy::AdoptNanos => {
            "`format_version=3` has timestamps for them, and `truncate_nanos=True` \
            copies the file with microseconds"
                .into()
        }
        Remedy::MakeRoomToSpill => {
            "free some space, raise `memory`, or choose another folder with TMPDIR".into()
        }
        Remedy::KeepOneRowPerKey => {
            "keep one row for each key, or order them with `latest_by`".into()
        }
        Remedy::NameKeys => {
            "name the key columns with `on`, or set them with `alter(identifier_fields=…)`".into()
        }
        Remedy::IgnoreColumn { column } => {
            format!("if it may be absent, say so with `ignore_columns=[{}]`", text(column))
        }
        Remedy::RewriteOldFiles => "rewrite them with `compact`, and drop any older tag".into(),
        Remedy::RetireSpec { renamed } => {
            let first =
                renamed.iter().map(|it| format!("`alter(partition_by={})`, then ", text(it)));
            format!(
                "choose another name, or call {}`compact()` and, after a later commit, \
                 `expire(older_than=\"0s\")`",
                String::from_iter(first)
            )
        }
        Remedy::ChooseMissing => {
            "`missing=\"keep\"` keeps such values, and `missing=\"null\"` clears them".into()
        }
        Remedy::OverwriteBy { earlier, current } => format!(
            "name what the input replaces: `by={}` keeps those rows, and `by={}` removes them",
            text(earlier),
            text(current)
        ),
        Remedy::ForceRollback => "`force=True` allows that".into(),
        Remedy::Publish { branch } => {
            format!("`publish({})` replays its commits instead", text(branch))
        }
        Remedy::ForceMove { to } => {
            format!("`rollback(ref={}, force=True)` moves it there regardless", text(to))
        }
        Remedy::ConfirmCheckpoints => {
            "if nobody has rolled the table back or replaced it since, a \
            transaction's `confirm_checkpoints` restores them"
                .into()
        }
        Remedy::TakeOver => {
            "drop that name, or if it is gone, call `register(name, take_over=True)`".into()
        }
        Remedy::ClusterByNames => "to give names, use `alter(cluster_by=…)`".into(),
        Remedy::DivideCompaction => {
            "divide the work with `where`, since `all` cannot go with `max_bytes`".into()
        }
        Remedy::DropMissingFiles => {
            "if its files are gone for good, `accept_changes=True` drops them".into()
        }
        Remedy::AcceptChanges => "restore it, or go on with `accept_changes=True`".into(),
        Remedy::DeclarePartitionType { column, ty } => {
            format!("take it as a number with `types={}`", text(&format!("{column} {ty}")))
        }
        // Suggest the `growler` command, which the Python package also installs.
        Remedy::FinishRegistration { .. } => growler_shell::remedy::for_command(remedy),
    }
}

/// Returns the Python statements that carry out `action` on a variable `table`.
pub(crate) fn action(action: &Action) -> String {
    let call = match action {
        Action::SetProperties(properties) => {
            let pairs =
                properties.iter().map(|(key, value)| format!("{}: {}", text(key), text(value)));
            format!("alter(properties={{{}}})", Vec::from_iter(pairs).join(", "))
        }
        Action::SetLayout { partition_by, sort_by } => {
            let order = sort_by.iter().map(|order| format!(", sort_by={}", text(order)));
            format!("alter(partition_by={}{})", text(partition_by), String::from_iter(order))
        }
        Action::Repartition(spec) => format!("alter(partition_by={}); table.compact()", text(spec)),
        Action::Compact => "compact()".into(),
        Action::CompactAll => "compact(all=True)".into(),
        Action::ClusterBy(column) => format!("compact(cluster_by=[{}])", text(column)),
        Action::Expire => "expire()".into(),
        Action::ExpireAllBut(count) => format!("expire(older_than=\"0s\", keep={count})"),
        Action::Index => "index()".into(),
        Action::Clean => "clean()".into(),
        Action::ExportStrays(filter) => format!("scan({}).save(\"strays.parquet\")", text(filter)),
        Action::Delete(filter) => format!("delete({})", text(filter)),
        Action::RunDoctor => "doctor()".into(),
    };
    format!("table.{call}")
}

/// Quotes `value` as a Python string literal. JSON's quoting is also valid in Python.
fn text(value: &str) -> String {
    serde_json::Value::from(value).to_string()
}
