//! Leaving out files that are still being written, so that a later run loads them.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use super::Source;

/// The longest that a run waits for new files to reach `min_age`. Without the wait, a file written
/// just before the run would be left for the next one.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// Returns the files that are finished. A local file is finished once it has not changed for
/// `min_age`, and no program has it open for writing. A store shows a file only when it is whole.
pub(super) fn settled(mut sources: Vec<Source>, min_age: Duration) -> Vec<Source> {
    // How much longer a file must stay unchanged. A time in the future counts as now.
    let wait_of = |source: &Source| match source.stored.local_path() {
        Some(_) => min_age.saturating_sub(source.stored.modified.elapsed().unwrap_or_default()),
        None => Duration::ZERO,
    };
    let waits: Vec<Duration> = sources.iter().map(wait_of).collect();
    let waited =
        waits.iter().copied().filter(|wait| *wait <= LONGEST_WAIT).max().unwrap_or_default();
    std::thread::sleep(waited);

    let is_any_local = sources.iter().any(|it| it.stored.local_path().is_some());
    let being_written = if is_any_local { open_for_writing() } else { HashSet::new() };
    let mut waits = waits.into_iter();
    sources.retain(|source| {
        let stored = &source.stored;
        let wait = waits.next().unwrap_or_default();
        let real = stored.version.location.strip_prefix("file://").map(PathBuf::from);
        let why = match wait {
            _ if stored.version.size == 0 => "it is empty",
            _ if wait > waited => "it has changed too recently",
            _ if !wait.is_zero() && stored.has_changed_locally() => "it is still changing",
            _ if real.is_some_and(|it| being_written.contains(&it)) => "a program is writing it",
            _ => return true,
        };
        source.note(&format!("left for a later run, as {why}"));
        false
    });
    sources
}

/// Lists the files that programs have open for writing, so that a stalled download is not taken for
/// a finished one. This works only on Linux, and only for processes that this user may inspect.
fn open_for_writing() -> HashSet<PathBuf> {
    let entries = |folder: PathBuf| std::fs::read_dir(folder).into_iter().flatten().flatten();
    let descriptors =
        entries("/proc".into()).flat_map(|process| entries(process.path().join("fd")));
    // The permissions of a descriptor's link show the mode in which the file was opened.
    let writing =
        descriptors.filter(|it| it.metadata().is_ok_and(|it| !it.permissions().readonly()));
    writing.filter_map(|descriptor| std::fs::read_link(descriptor.path()).ok()).collect()
}
