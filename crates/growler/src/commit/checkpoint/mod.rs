//! Checkpoints: named values, such as queue offsets, that are committed atomically with a branch's
//! rows. To "move" a checkpoint is to give it a new value.
//!
//! Growler stores a branch's checkpoints in the summary of each snapshot that it writes. If there
//! are many, the summary has only the checkpoints that the snapshot moved. Snapshots from other
//! engines move no checkpoints. Those engines may expire Growler's snapshots, so each ref also has
//! a table property with a copy of its values.

mod copies;
mod resolve;
mod stored;

use std::collections::BTreeMap;
use std::sync::Arc;

use growler_format::{Error, ErrorKind, MAIN_BRANCH, Remedy, Result, Snapshot, TableMetadata};

pub(super) use copies::{after_ref_change, before_expiry};
pub(crate) use resolve::ProvenAncestors;
use resolve::values_at;
use stored::{FEW_CHECKPOINTS, Previous, Record, Values, copies_of};

use crate::commit::TableOperations;
use crate::ledger::{LOADS_CHECKPOINT, Loads};

/// A request to change the checkpoint `name` from `expected` to `value`.
#[derive(Clone, Debug)]
pub(crate) struct Checkpoint {
    pub(crate) name: String,
    pub(crate) expected: Option<String>,
    pub(crate) value: String,
}

/// What one commit does to checkpoints. The removals are applied first, and then the moves in
/// order.
#[derive(Clone, Debug, Default)]
pub(crate) struct CheckpointChanges {
    moves: Vec<Checkpoint>,
    removals: Vec<String>,
    /// Whether to fall back on the values last copied to the table's properties, if the true values
    /// are unknown.
    pub(crate) is_confirmed: bool,
}

impl CheckpointChanges {
    /// The changes that turn the values `before` into `after`. The checkpoint that tracks loaded
    /// files is left out, since additions to that record are merged separately.
    pub(crate) fn between(mut before: Values, mut after: Values) -> Self {
        before.remove(LOADS_CHECKPOINT);
        after.remove(LOADS_CHECKPOINT);
        let mut changes = Self::default();
        for (name, value) in after {
            let expected = before.remove(&name);
            if expected.as_ref() != Some(&value) {
                changes.push(Checkpoint { name, expected, value });
            }
        }
        Self { removals: before.into_keys().collect(), ..changes }
    }

    pub(crate) fn push(&mut self, checkpoint: Checkpoint) {
        self.moves.push(checkpoint);
    }

    pub(crate) fn remove(&mut self, name: String) {
        self.moves.retain(|earlier| earlier.name != name);
        self.removals.push(name);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.moves.is_empty() && self.removals.is_empty() && !self.is_confirmed
    }

    /// Fails if the moves leave every checkpoint at the value that it started from. If such a
    /// commit were sent twice, the second would still find the expected values, and would add the
    /// rows again.
    pub(crate) fn check_any_moves(&self) -> Result<()> {
        let mut ends = BTreeMap::new();
        for Checkpoint { name, expected, value } in &self.moves {
            ends.entry(name).or_insert((expected, value)).1 = value;
        }
        let stays = |(start, end): &(&Option<String>, &String)| start.as_ref() == Some(end);
        match ends.first_key_value() {
            Some((name, (_, value))) if ends.values().all(stays) => Err(Error::invalid(format!(
                "the commit adds rows but leaves checkpoint `{name}` at `{value}`, so repeating it \
                 would add them again; give the checkpoint a new value"
            ))
            .with_value(value)),
            _ => Ok(()),
        }
    }

    /// Checks that each checkpoint has its expected value, and returns the summary entries for the
    /// next snapshot on `branch`.
    pub(crate) fn summary(
        &self,
        metadata: &TableMetadata,
        branch: &str,
        proven: &ProvenAncestors,
    ) -> Result<BTreeMap<String, String>> {
        let record = match known_values(metadata, branch, proven)? {
            Some(before) => {
                let (mut values, previous) = self.apply(before, metadata, branch)?;
                let is_first = !metadata.refs().contains_key(branch);
                let is_complete = is_first || values.len() <= FEW_CHECKPOINTS;
                values.retain(|name, _| is_complete || previous.contains_key(name));
                Record { values, is_complete, previous: Some(previous) }
            }
            None if self.is_confirmed => {
                let (values, _) = self.apply(last_saved(metadata, branch)?, metadata, branch)?;
                Record { values, is_complete: true, previous: None }
            }
            // The checkpoint values are unknown, but this commit changes no checkpoint. Let the
            // commit go ahead, and leave the values unknown.
            None if self.is_empty() => Record::unchanged(),
            None => return Err(unknown(metadata, branch)?),
        };
        record.into_summary()
    }

    fn apply(
        &self,
        mut values: Values,
        metadata: &TableMetadata,
        branch: &str,
    ) -> Result<(Values, Previous)> {
        let ends: BTreeMap<_, _> = self.moves.iter().map(|it| (&it.name, &it.value)).collect();
        let is_done = ends.iter().all(|(name, value)| values.get(*name) == Some(value));
        let mut previous = Previous::new();
        for name in &self.removals {
            previous.entry(name.clone()).or_insert(values.remove(name));
        }
        for Checkpoint { name, expected, value } in &self.moves {
            let found = values.insert(name.clone(), value.clone());
            if found != *expected {
                let [found, expected] = [&found, expected].map(|value| {
                    value.as_ref().map_or("unset".to_owned(), |value| format!("`{value}`"))
                });
                let head = metadata.refs().get(branch);
                let at =
                    head.map_or(String::new(), |it| format!(" in snapshot {}", it.snapshot_id));
                let hint = if is_done { "; this change seems to have landed already" } else { "" };
                let message = format!(
                    "checkpoint `{name}` is {found}{at}, not {expected} as this writer expected{hint}"
                );
                // A mismatch in one of Growler's own checkpoints is an ordinary conflict, since
                // repeating the call reads the checkpoint's new value.
                let kind = match is_done {
                    _ if name.starts_with("growler.") => ErrorKind::Conflict,
                    true => ErrorKind::AlreadyDone,
                    false => ErrorKind::PreconditionFailed,
                };
                return Err(Error::new(kind, message));
            }
            previous.entry(name.clone()).or_insert(found);
        }
        previous.retain(|name, before| before.as_ref() != values.get(name));
        Ok((values, previous))
    }
}

fn known_values(
    metadata: &TableMetadata,
    branch: &str,
    proven: &ProvenAncestors,
) -> Result<Option<Values>> {
    match metadata.refs().get(branch) {
        Some(head) => values_at(metadata, metadata.snapshot(head.snapshot_id)?, proven),
        None => Ok(Some(Values::new())),
    }
}

/// Returns the checkpoint values last copied to the table's properties for `branch`. Falls back on
/// the main branch's copy if `branch` has none.
fn last_saved(metadata: &TableMetadata, branch: &str) -> Result<Values> {
    let mut copies =
        copies_of(metadata, branch)?.into_iter().chain(copies_of(metadata, MAIN_BRANCH)?);
    Ok(copies.next().map(|copy| copy.values).unwrap_or_default())
}

fn unknown(metadata: &TableMetadata, branch: &str) -> Result<Error> {
    let saved = last_saved(metadata, branch)?;
    let mut shown: Vec<String> =
        saved.iter().take(FEW_CHECKPOINTS).map(|(name, value)| format!("{name}={value}")).collect();
    shown.extend((saved.len() > shown.len()).then(|| "…".to_owned()));
    let shown = if shown.is_empty() { "none".to_owned() } else { shown.join(", ") };
    let message = format!(
        "the checkpoints of `{branch}` are unknown, since another engine has changed the table and \
         the history that is left does not show how. The last saved values are: {shown}"
    );
    Ok(Error::new(ErrorKind::PreconditionFailed, message).with_remedy(Remedy::ConfirmCheckpoints))
}

impl TableOperations {
    /// The value that the checkpoint called `name` has on the main branch.
    pub(crate) fn checkpoint(&self, name: &str) -> Result<Option<String>> {
        Ok(self.checkpoints(MAIN_BRANCH)?.remove(name))
    }

    pub(crate) fn checkpoints(&self, branch: &str) -> Result<BTreeMap<String, String>> {
        self.checkpoints_in(&self.metadata(), branch)
    }

    pub(super) fn checkpoints_in(&self, metadata: &TableMetadata, branch: &str) -> Result<Values> {
        match known_values(metadata, branch, &self.proven_ancestors())? {
            Some(values) => Ok(values),
            None => Err(unknown(metadata, branch)?),
        }
    }

    /// The checkpoints as of the snapshot `head`. `branch` is used only in errors.
    pub(crate) fn checkpoints_at(
        &self,
        metadata: &TableMetadata,
        head: Option<&Arc<Snapshot>>,
        branch: &str,
    ) -> Result<Values> {
        let Some(head) = head else { return Ok(Values::new()) };
        match values_at(metadata, head, &self.proven_ancestors())? {
            Some(values) => Ok(values),
            None => Err(unknown(metadata, branch)?),
        }
    }

    /// Returns the summary entries that copy the checkpoints of `head` to a snapshot that has no
    /// parent.
    pub(super) fn inherited_checkpoints(
        &self,
        metadata: &TableMetadata,
        head: &Arc<Snapshot>,
    ) -> Result<BTreeMap<String, String>> {
        match values_at(metadata, head, &self.proven_ancestors())? {
            Some(values) => Record { values, is_complete: true, ..Record::unchanged() },
            None => Record::unchanged(),
        }
        .into_summary()
    }

    /// The source files that had been loaded as of the snapshot `head`. `branch` is used only in
    /// errors.
    pub(crate) async fn loads(
        &self,
        metadata: &TableMetadata,
        head: Option<&Arc<Snapshot>>,
        branch: &str,
    ) -> Result<Loads> {
        let values = self.checkpoints_at(metadata, head, branch)?;
        let Some(head) = head else { return Ok(Loads::default()) };
        let checkpoint = values.get(LOADS_CHECKPOINT).map(String::as_str);
        Loads::read(self.context(), metadata, head, checkpoint).await
    }
}
