//! Evaluating a filter, already bound to a schema, on each row of Arrow arrays.

mod prefixes;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Int32DictionaryArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::datatypes::Int32Type;
use foldhash::{HashSet, HashSetExt};
use growler_format::{Error, Result, Value, ValueRef};
use growler_plan::{BoundColumn, Comparison, Predicate, Test};

use self::prefixes::Prefixes;
use super::Variants;
use super::scalars::{Scalars, Values};
use crate::io::failure::WithKind;

/// An `IN` list of up to this many strings is searched linearly. A linear search is quick because
/// most string comparisons end at a difference in length.
const FEW_TEXTS: usize = 8;

/// Returns a bit for each row, set if the row matches `predicate`. `rows` is the number of rows,
/// and `column` returns the array for a field id.
pub(crate) fn matching_rows(
    predicate: &Predicate,
    rows: usize,
    column: &impl Fn(i32) -> Result<ArrayRef>,
) -> Result<BooleanBuffer> {
    match predicate {
        Predicate::True => Ok(BooleanBuffer::new_set(rows)),
        Predicate::False => Ok(BooleanBuffer::new_unset(rows)),
        Predicate::And(parts) => joined(parts, false, rows, column),
        Predicate::Or(parts) => joined(parts, true, rows, column),
        Predicate::Condition(condition) => {
            let array = column(condition.column.id)?;
            let passing: Result<BooleanBuffer> =
                match (&condition.test, array.as_binary_opt::<i32>()) {
                    (Test::AtPath(test), _) => Variants::new(&array)
                        .and_then(|it| it.iter().map(|row| test.passes(row?)).collect()),
                    (Test::InBox(test), Some(wkb)) => {
                        wkb.iter().map(|row| row.map_or(Ok(false), |it| test.passes(it))).collect()
                    }
                    (test, _) => match array.as_dictionary_opt::<Int32Type>() {
                        Some(coded) if coded.values().len() <= rows => {
                            Ok(passing_keys(test, coded))
                        }
                        _ => Ok(passing(test, &Scalars::new(&spelled_out(&array)?), rows)),
                    },
                };
            passing
                .map_err(|error| Error::corrupt(error.message()).in_column(&condition.column.name))
        }
        Predicate::Computed(computed) => {
            let read = |bound: &BoundColumn| {
                Ok((bound.id, Scalars::new(&spelled_out(&column(bound.id)?)?)))
            };
            let arrays: Vec<_> = computed.columns().into_iter().map(read).collect::<Result<_>>()?;
            let array = |wanted: &BoundColumn| arrays.iter().find(|(id, _)| *id == wanted.id);
            (0..rows).map(|row| computed.passes(&|wanted| array(wanted)?.1.get(row))).collect()
        }
        other => Err(Error::unsupported(format!("the filter `{other}` cannot be applied to rows"))),
    }
}

/// Marks the rows that match all of `parts`, or any of them if `is_or` is set.
fn joined(
    parts: &[Predicate],
    is_or: bool,
    rows: usize,
    column: &impl Fn(i32) -> Result<ArrayRef>,
) -> Result<BooleanBuffer> {
    let (prefixes, others) = Prefixes::among(parts, is_or);
    let first = match prefixes {
        Some(prefixes) => {
            let array = spelled_out(&column(prefixes.column)?)?;
            let texts = array.as_string_opt::<i32>().cloned().map(BinaryArray::from);
            prefixes.passing(&texts.ok_or_else(|| Error::invalid("LIKE applies only to text"))?)
        }
        None if is_or => BooleanBuffer::new_unset(rows),
        None => BooleanBuffer::new_set(rows),
    };
    others.into_iter().try_fold(first, |so_far, part| {
        let matching = matching_rows(part, rows, column)?;
        Ok(if is_or { &so_far | &matching } else { &so_far & &matching })
    })
}

/// Expands a dictionary array to a plain array of its values. Other arrays are returned unchanged.
fn spelled_out(array: &ArrayRef) -> Result<ArrayRef> {
    match array.as_any_dictionary_opt() {
        Some(coded) => cast(array, coded.values().data_type()).or_corrupt(),
        None => Ok(array.clone()),
    }
}

fn passing_keys(test: &Test, coded: &Int32DictionaryArray) -> BooleanBuffer {
    let values = coded.values();
    let by_key = Vec::from_iter(&passing(test, &Scalars::new(values), values.len()));
    let keys = coded.keys().values();
    // In a null row, the dictionary key may be any number, even one outside the dictionary.
    let passes = |row: usize| by_key.get(keys[row] as usize) == Some(&true);
    let passing = BooleanBuffer::collect_bool(keys.len(), passes);
    match coded.nulls() {
        Some(nulls) if test.passes(None) => &passing | &!nulls.inner(),
        Some(nulls) => &passing & nulls.inner(),
        None => passing,
    }
}

fn passing(test: &Test, scalars: &Scalars, rows: usize) -> BooleanBuffer {
    let listed = || match test {
        Test::In(literals) => find_among(literals, &scalars.values),
        Test::NotIn(literals) => find_among(literals, &scalars.values).map(|found| !&found),
        _ => None,
    };
    match (compare_numbers(test, &scalars.values).or_else(listed), &scalars.nulls) {
        (Some(passing), Some(nulls)) => &passing & nulls.inner(),
        (Some(passing), None) => passing,
        (None, _) => BooleanBuffer::collect_bool(rows, |row| test.passes(scalars.get(row))),
    }
}

/// Evaluates `IN` quickly for integers, such as a join's keys, and for short lists of strings.
/// Returns `None` if no fast path applies.
fn find_among(literals: &[Value], values: &Values) -> Option<BooleanBuffer> {
    match values {
        Values::Int(values) => find_numbers(literals, values),
        Values::Long(values) => find_numbers(literals, values),
        Values::Bytes(values) if literals.len() <= FEW_TEXTS => {
            let texts = literals.iter().map(|literal| match literal.as_ref() {
                ValueRef::Bytes(text) => Some(text),
                _ => None,
            });
            let texts: Vec<&[u8]> = texts.collect::<Option<_>>()?;
            let is_listed = |row| texts.contains(&values.value(row));
            Some(BooleanBuffer::collect_bool(values.len(), is_listed))
        }
        _ => None,
    }
}

/// Marks the `values` that are among `literals`, using a hash set. Returns `None` if there are
/// fewer values than literals, since building the set would then cost more than it saves.
fn find_numbers<N: Copy + Into<i64>>(literals: &[Value], values: &[N]) -> Option<BooleanBuffer> {
    if literals.len() > values.len() {
        return None;
    }
    // Oversize the hash set, so that looking up an absent value nearly always takes just one probe.
    let mut wanted = HashSet::with_capacity(4 * literals.len());
    for literal in literals {
        let Value::Integer(number) = literal else { return None };
        wanted.insert(*number);
    }
    Some(BooleanBuffer::collect_bool(values.len(), |row| wanted.contains(&values[row].into())))
}

/// Evaluates a numeric comparison in a loop that vectorises, or returns `None` for any other test.
/// Arrow's own kernels are not used because they order NaN and -0.0 differently from filters.
fn compare_numbers(test: &Test, values: &Values) -> Option<BooleanBuffer> {
    fn each<N: Copy + Into<W>, W: Copy + PartialOrd>(
        values: &[N],
        comparison: Option<Comparison>,
        literal: W,
    ) -> BooleanBuffer {
        use Comparison::{Greater, GreaterOrEqual, Less, LessOrEqual};
        let rows = values.len();
        let value = |row: usize| -> W { values[row].into() };
        match comparison {
            None => BooleanBuffer::collect_bool(rows, |row| value(row) == literal),
            Some(Less) => BooleanBuffer::collect_bool(rows, |row| value(row) < literal),
            Some(LessOrEqual) => BooleanBuffer::collect_bool(rows, |row| value(row) <= literal),
            Some(Greater) => BooleanBuffer::collect_bool(rows, |row| value(row) > literal),
            Some(GreaterOrEqual) => BooleanBuffer::collect_bool(rows, |row| value(row) >= literal),
        }
    }
    let (comparison, literal) = match test {
        Test::Compare(comparison, literal) => (Some(*comparison), literal),
        Test::In(literals) if literals.len() == 1 => (None, &literals[0]),
        _ => return None,
    };
    Some(match (values, literal) {
        (Values::Int(values), Value::Integer(literal)) => each(values, comparison, *literal),
        (Values::Long(values), Value::Integer(literal)) => each(values, comparison, *literal),
        (Values::Float(values), Value::Float(literal)) => each(values, comparison, *literal),
        (Values::Double(values), Value::Float(literal)) => each(values, comparison, *literal),
        (Values::Decimal(values), Value::Decimal(literal)) => each(values, comparison, *literal),
        _ => return None,
    })
}
