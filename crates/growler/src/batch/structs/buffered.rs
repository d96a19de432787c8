//! Reading Arrow rows into Rust types whose fields serde hides from the deserializer.
//!
//! For `#[serde(flatten)]` and for tagged and untagged enums, serde first copies values to a buffer
//! and only then hands them to their fields. So a deserializer never learns those fields' names or
//! types. This module reads the row again with one value changed or omitted, and infers the names
//! and types from the errors.
//!
//! Each read of the row is an *attempt*. To *probe* a value is to replace it with bytes that nearly
//! every type rejects, so that the error reveals the field's type. A column's *spelling* is the
//! name under which the column is passed to serde. It may differ from the real name in letter case.

use super::deserializer::{is_json_object_or_array, is_json_text};
use super::misfit::{Clue, Misfit};
use super::reader::{Attempt, Change, ColumnReader, NullHandling, Place};

/// A function that tries to read the row. It discards the Rust value, and returns only any error.
type TryRead<'r, 'a> = &'r dyn Fn(&Attempt<'a>) -> Result<(), Misfit>;

/// Whether a successful attempt may have given a value that differs from the one written.
#[inline]
pub(super) fn is_in_doubt(attempt: &Attempt<'_>) -> bool {
    let is_doubtful = |place: &Place<'_>| may_be_json(place) || may_be_misspelled(place);
    attempt.is_stale.get() || attempt.buffered.borrow().iter().any(is_doubtful)
}

fn may_be_json(place: &Place<'_>) -> bool {
    place.string().is_some_and(is_json_text)
}

fn may_be_misspelled(place: &Place<'_>) -> bool {
    place.column.is_in_struct && !place.column.is_spelling_checked.get() && !place.is_null()
}

/// Returns an attempt that reads `row` back as it was written, or the error if no attempt can.
/// Reads the row repeatedly. Each read may correct a column's spelling, or change whether the
/// column is omitted when it is null.
pub(super) fn settle<'a>(row: Place<'a>, read: TryRead<'_, 'a>) -> Result<Attempt<'a>, Misfit> {
    // Limit the corrections. If two Rust fields spell one column's name differently, each
    // correction undoes the previous one, and the loop would never end.
    let mut corrections_left = 4 * count_columns(row.column);
    loop {
        let (attempt, outcome) = read_with_json(read);
        let has_learned = attempt.is_stale.get()
            || match &outcome {
                Ok(()) => find_optional_fields(&attempt, read),
                Err(misfit) => match misfit.clue.as_deref() {
                    Some(Clue::Fields(names)) => supply_fields(row.column, names),
                    _ => false,
                },
            };
        if !has_learned || corrections_left == 0 {
            outcome.map_err(|misfit| locate(misfit, &attempt, read))?;
            return Ok(Attempt { json: attempt.json, ..Attempt::default() });
        }
        corrections_left -= 1;
    }
}

fn count_columns(column: &ColumnReader) -> usize {
    1 + column.children.iter().map(count_columns).sum::<usize>()
}

fn changed<'a>(json: &[Place<'a>], place: Place<'a>, change: Change) -> Attempt<'a> {
    Attempt { json: json.to_vec(), change: Some((place, change)), ..Attempt::default() }
}

/// Reads the row, parsing a buffered string as JSON wherever its Rust field is not a string.
fn read_with_json<'a>(read: TryRead<'_, 'a>) -> (Attempt<'a>, Result<(), Misfit>) {
    let mut attempt = Attempt::default();
    let mut outcome = read(&attempt);
    if attempt.is_stale.get() {
        return (attempt, outcome);
    }
    let mut strings: Vec<Place<'a>> = Vec::new();
    // A read stops at its first error, before it buffers the later strings. So repeat until a read
    // reveals no new string that may be JSON.
    loop {
        let known = strings.len();
        for place in attempt.buffered.borrow().iter().filter(|place| may_be_json(place)) {
            if !strings.contains(place) {
                strings.push(*place);
            }
        }
        if strings.len() == known {
            return (attempt, outcome);
        }
        // Probing cannot always tell whether an untagged enum or a hand-written type wants JSON. If
        // such an undecided string holds a JSON object or array, first try parsing it. If that read
        // fails, pass it as a plain string.
        for is_json_preferred in [true, false] {
            let json = choose_json(&strings, is_json_preferred, read);
            let next = Attempt { json, ..Attempt::default() };
            let next_outcome = read(&next);
            if is_json_preferred || next_outcome.is_ok() {
                attempt = next;
                outcome = next_outcome;
            }
            if outcome.is_ok() || attempt.is_stale.get() {
                break;
            }
        }
        if attempt.is_stale.get() {
            return (attempt, outcome);
        }
    }
}

/// Returns those of `strings` that should be parsed as JSON. Each string is probed to learn the
/// type of its Rust field. If the probe reveals nothing, the string is parsed only if it holds a
/// JSON object or array and `is_json_preferred` is set.
fn choose_json<'a>(
    strings: &[Place<'a>],
    is_json_preferred: bool,
    read: TryRead<'_, 'a>,
) -> Vec<Place<'a>> {
    let is_compound = |place: &Place<'_>| place.string().is_some_and(is_json_object_or_array);
    let mut json = strings.to_vec();
    json.retain(|place| is_json_preferred && is_compound(place));
    let mut unknown = strings.to_vec();
    // A wrong guess about one string can fail the read before it reaches the probe for another. So
    // probe the undecided strings again, for as long as each pass decides at least one.
    loop {
        let before = unknown.len();
        unknown.retain(|place| {
            let Some(is_json) = wants_json(*place, &json, read) else { return true };
            json.retain(|other| other != place);
            json.extend(is_json.then_some(*place));
            false
        });
        if unknown.is_empty() || unknown.len() == before {
            return json;
        }
    }
}

fn wants_json<'a>(place: Place<'a>, json: &[Place<'a>], read: TryRead<'_, 'a>) -> Option<bool> {
    let clue = |change| read(&changed(json, place, change)).err()?.clue;
    match *clue(Change::Probe)? {
        Clue::ProbeReachedString => Some(false),
        // The probe reached a `serde_json::Value`. A `Value` is stored as JSON text if it is a
        // declared field of a struct, but not if it is a value in a map. To tell which, add a
        // made-up decoy field: a map tries to read the decoy, and a struct ignores it.
        Clue::ProbeReachedJson => Some(
            place.column.is_in_struct
                && clue(Change::ProbeAfterDecoy).as_deref() != Some(&Clue::DecoyWasTaken),
        ),
        Clue::Fields(_) | Clue::DecoyWasTaken => None,
    }
}

/// Makes the fields `names`, which the Rust type asked for, visible to the next read. A matching
/// column takes the Rust type's spelling. If the column was omitted for being null, it is passed as
/// null from now on. Returns whether anything changed.
fn supply_fields(column: &ColumnReader, names: &[&str]) -> bool {
    let mut has_changed = false;
    for child in &column.children {
        has_changed |= supply_fields(child, names);
        let Some(name) = column.spelling_among(child, names) else { continue };
        if child.is_buffered.get() && *child.spelling.borrow() != name {
            child.spelling.replace(name.to_owned());
            has_changed = true;
        } else if child.null_handling.get() == NullHandling::Omit {
            child.null_handling.set(NullHandling::Show);
            has_changed = true;
        }
    }
    has_changed
}

/// Finds buffered columns that no Rust field reads, and tries their names in other letter cases.
/// Such a column may be meant for an `Option` field, which serde silently sets to `None` if the
/// names differ. Returns whether a spelling changed.
fn find_optional_fields<'a>(attempt: &Attempt<'a>, read: TryRead<'_, 'a>) -> bool {
    let mut has_changed = false;
    for place in attempt.buffered.borrow().iter().filter(|place| may_be_misspelled(place)) {
        let column = place.column;
        column.is_spelling_checked.set(true);
        let current = column.spelling.borrow().clone();
        let is_taken_as = |spelling: &String| {
            column.spelling.replace(spelling.clone());
            let probing = changed(&attempt.json, *place, Change::Probe);
            read(&probing).is_err() || !probing.buffered.borrow().contains(place)
        };
        if !is_taken_as(&current) {
            let found = other_spellings(&column.name).into_iter().find(is_taken_as);
            has_changed |= found.is_some();
            column.spelling.replace(found.unwrap_or(current));
        }
    }
    has_changed
}

/// Returns five spellings of `name` that differ from it at most in letter case. For `userId`, they
/// are `userid`, `USERID`, `userId`, `UserId` and `Userid`.
pub(super) fn other_spellings(name: &str) -> [String; 5] {
    let (first, rest) = name.split_at(name.chars().next().map_or(0, char::len_utf8));
    [
        name.to_lowercase(),
        name.to_uppercase(),
        first.to_lowercase() + rest,
        first.to_uppercase() + rest,
        first.to_uppercase() + &rest.to_lowercase(),
    ]
}

/// Adds the column at fault to the error `misfit`. The value at fault is taken to be the last
/// buffered value whose omission changes or removes the error.
fn locate<'a>(misfit: Misfit, attempt: &Attempt<'a>, read: TryRead<'_, 'a>) -> Misfit {
    if misfit.is_located() || misfit.clue.is_some() {
        return misfit;
    }
    let message = misfit.to_string();
    let is_at_fault = |place: &&Place<'a>| {
        let without = read(&changed(&attempt.json, **place, Change::Omit));
        without.map_or_else(|other| other.to_string() != message, |()| true)
    };
    match attempt.buffered.borrow().iter().rfind(is_at_fault) {
        Some(place) => place.blame(misfit),
        None => misfit,
    }
}
