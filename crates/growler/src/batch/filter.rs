//! Applying a bound filter to rows.

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use growler_format::{Error, Result, Value};
use growler_plan::{BoundColumn, Comparison, Predicate, Test};

use super::scalars::{Scalars, Values};

/// Which of `rows` rows match. `column` gives the array for a field id.
pub(crate) fn matching_rows(
    predicate: &Predicate,
    rows: usize,
    column: &impl Fn(i32) -> Result<ArrayRef>,
) -> Result<BooleanBuffer> {
    let of = |part| matching_rows(part, rows, column);
    match predicate {
        Predicate::True => Ok(BooleanBuffer::new_set(rows)),
        Predicate::False => Ok(BooleanBuffer::new_unset(rows)),
        Predicate::And(parts) => {
            parts.iter().try_fold(BooleanBuffer::new_set(rows), |all, part| Ok(&all & &of(part)?))
        }
        Predicate::Or(parts) => {
            parts.iter().try_fold(BooleanBuffer::new_unset(rows), |any, part| Ok(&any | &of(part)?))
        }
        Predicate::Condition(condition) => {
            Ok(passing(&condition.test, &Scalars::new(&column(condition.column.id)?), rows))
        }
        Predicate::Computed(computed) => {
            let arrays =
                computed.columns().into_iter().map(|it| Ok((it.id, Scalars::new(&column(it.id)?))));
            let arrays: Vec<(i32, Scalars)> = arrays.collect::<Result<_>>()?;
            let array = |wanted: &BoundColumn| arrays.iter().find(|(id, _)| *id == wanted.id);
            (0..rows).map(|row| computed.passes(&|wanted| array(wanted)?.1.get(row))).collect()
        }
        other => Err(Error::unsupported(format!("the filter `{other}` cannot be applied to rows"))),
    }
}

fn passing(test: &Test, scalars: &Scalars, rows: usize) -> BooleanBuffer {
    match (compare_numbers(test, &scalars.values), &scalars.nulls) {
        (Some(passing), Some(nulls)) => &passing & nulls.inner(),
        (Some(passing), None) => passing,
        (None, _) => BooleanBuffer::collect_bool(rows, |row| test.passes(scalars.get(row))),
    }
}

/// The common tests, in loops that vectorise. Arrow's own kernels order NaN and -0.0 otherwise.
fn compare_numbers(test: &Test, values: &Values) -> Option<BooleanBuffer> {
    fn each<N: Copy + Into<W>, W: Copy + PartialOrd>(
        values: &[N],
        comparison: Option<Comparison>,
        literal: W,
    ) -> BooleanBuffer {
        let (rows, value) = (values.len(), |row: usize| -> W { values[row].into() });
        match comparison {
            None => BooleanBuffer::collect_bool(rows, |row| value(row) == literal),
            Some(Comparison::Less) => BooleanBuffer::collect_bool(rows, |row| value(row) < literal),
            Some(Comparison::LessOrEqual) => {
                BooleanBuffer::collect_bool(rows, |row| value(row) <= literal)
            }
            Some(Comparison::Greater) => {
                BooleanBuffer::collect_bool(rows, |row| value(row) > literal)
            }
            Some(Comparison::GreaterOrEqual) => {
                BooleanBuffer::collect_bool(rows, |row| value(row) >= literal)
            }
        }
    }
    let (comparison, literal) = match test {
        Test::Compare(comparison, literal) => (Some(*comparison), literal),
        Test::In(literals) if literals.len() == 1 => (None, &literals[0]),
        _ => return None,
    };
    match (values, literal) {
        (Values::Int(values), Value::Integer(literal)) => Some(each(values, comparison, *literal)),
        (Values::Long(values), Value::Integer(literal)) => Some(each(values, comparison, *literal)),
        (Values::Float(values), Value::Float(literal)) => Some(each(values, comparison, *literal)),
        (Values::Double(values), Value::Float(literal)) => Some(each(values, comparison, *literal)),
        (Values::Decimal(values), Value::Decimal(literal)) => {
            Some(each(values, comparison, *literal))
        }
        _ => None,
    }
}
