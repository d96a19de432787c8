//! Formulas: the expressions in a filter that compute a value from columns, such as `hour(ts)` or
//! `price * 2`. A comparison of two columns is also a formula.
//!
//! A formula holds every integer as a 128-bit [`Value::Decimal`] and every timestamp in
//! nanoseconds, whatever the column's type. So values of different types can be combined, and a
//! result may lie outside the column's range, as `date_trunc` of the earliest timestamp does.

mod function;
mod possible;
mod time;
mod zone;

use std::fmt;

use growler_format::{PrimitiveType as T, Result, Value, ValueRef, calendar};
use serde::{Deserialize, Serialize};

pub(crate) use function::Function;
pub(crate) use time::{DatePart, Interval, Unit};
pub use zone::{DaylightSaving, TimeZone};
pub(crate) use zone::{MAX_OFFSET, Zone};

use crate::condition::{BoundColumn, Test, sql_literal};
use crate::evaluate::{Statistics, Verdict};

pub(crate) const NANOS_PER_DAY: i128 = calendar::MICROS_PER_DAY as i128 * 1000;

/// A test of a value that is computed from columns, such as `hour(ts) >= 9` or `paid < price`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Computed {
    pub(crate) formula: Formula,
    pub(crate) test: Test,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Formula {
    #[serde(rename = "type")]
    pub(crate) ty: T,
    pub(crate) node: Node,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Node {
    Column(BoundColumn),
    Constant(Option<Value>),
    /// A call, whose result is null if any argument is null, except for `coalesce`.
    Call(Function, Vec<Formula>),
    /// Stands for a source column when only its time partition is known. The value may be any time
    /// in the hour, day, month or year that the partition field holds. This node occurs only in a
    /// filter that is projected onto a partition spec.
    Within(Unit, BoundColumn),
    /// Stands for the named column when no partition field says anything about its value. This node
    /// also occurs only in a projected filter.
    Any(String),
}

impl Computed {
    /// Whether a row passes the test. `row` returns the row's value in a given column. The only
    /// error is a number that grows past 38 digits.
    pub fn passes<'a>(&self, row: &impl Fn(&BoundColumn) -> Option<ValueRef<'a>>) -> Result<bool> {
        Ok(self.test.passes(self.formula.value(row)?.as_ref().map(Value::as_ref)))
    }

    /// Decides from `statistics` whether no rows, all rows or possibly some rows pass the test.
    pub fn evaluate(&self, statistics: &impl Statistics) -> Verdict {
        self.formula.possible_values(statistics).verdict(&self.test)
    }

    /// The columns that the test reads, from left to right.
    pub fn columns(&self) -> Vec<&BoundColumn> {
        self.formula.columns()
    }
}

impl Formula {
    pub(crate) fn column(column: BoundColumn) -> Self {
        let ty = match column.ty {
            T::Int | T::Long => exact_type(0),
            T::Decimal { scale, .. } => exact_type(scale),
            T::Timestamp => T::TimestampNs,
            T::Timestamptz => T::TimestamptzNs,
            ref other => other.clone(),
        };
        Self { ty, node: Node::Column(column) }
    }

    pub(crate) fn constant(ty: T, value: Value) -> Self {
        Self { ty, node: Node::Constant(Some(value)) }
    }

    /// Makes a call, and folds it to a constant if every argument is a constant.
    pub(crate) fn call(ty: T, function: Function, arguments: impl Into<Vec<Self>>) -> Result<Self> {
        let arguments: Vec<Self> = arguments.into();
        let is_constant = arguments.iter().all(Self::is_constant);
        let mut call = Self { ty, node: Node::Call(function, arguments) };
        if is_constant {
            call.node = Node::Constant(call.value(&|_| None)?);
        }
        Ok(call)
    }

    pub(crate) fn is_constant(&self) -> bool {
        matches!(self.node, Node::Constant(_))
    }

    /// The formula and every formula within it, outermost first.
    pub(crate) fn parts(&self) -> Vec<&Self> {
        let arguments =
            if let Node::Call(_, arguments) = &self.node { &arguments[..] } else { &[] };
        [self].into_iter().chain(arguments.iter().flat_map(Self::parts)).collect()
    }

    pub(crate) fn columns(&self) -> Vec<&BoundColumn> {
        let columns = self.parts().into_iter().filter_map(|part| match &part.node {
            Node::Column(column) | Node::Within(_, column) => Some(column),
            _ => None,
        });
        columns.collect()
    }

    fn value<'a>(
        &self,
        row: &impl Fn(&BoundColumn) -> Option<ValueRef<'a>>,
    ) -> Result<Option<Value>> {
        self.value_or(row, &|_| Ok(None))
    }

    /// Computes the value for a row. If a call is undefined for its arguments, as a division by
    /// zero is, `if_undefined` supplies its result.
    pub(crate) fn value_or<'a>(
        &self,
        row: &impl Fn(&BoundColumn) -> Option<ValueRef<'a>>,
        if_undefined: &impl Fn(&Self) -> Result<Option<Value>>,
    ) -> Result<Option<Value>> {
        let (function, arguments) = match &self.node {
            Node::Column(column) => return Ok(row(column).map(|it| from_stored(&column.ty, it))),
            Node::Constant(value) => return Ok(value.clone()),
            Node::Within(..) | Node::Any(_) => return Ok(None),
            Node::Call(function, arguments) => (function, arguments.as_slice()),
        };
        let of = |argument: &Self| argument.value_or(row, if_undefined);
        let apply = |values: &[Value]| match function.apply(values)? {
            None => if_undefined(self),
            value => Ok(value),
        };
        match (function, arguments) {
            (Function::Coalesce, [first, second]) => {
                first.value(row)?.map_or_else(|| of(second), |value| Ok(Some(value)))
            }
            (_, [only]) => of(only)?.map_or(Ok(None), |only| apply(&[only])),
            (_, [left, right]) => {
                of(left)?.zip(of(right)?).map_or(Ok(None), |(left, right)| apply(&[left, right]))
            }
            _ => Ok(None),
        }
    }
}

/// The type that a formula gives to an integer or decimal with this `scale`. It has the greatest
/// precision, 38 digits.
pub(crate) fn exact_type(scale: u8) -> T {
    T::Decimal { precision: 38, scale }
}

/// The factor that converts a stored value of type `ty` to a formula's units. It is 1,000 for
/// timestamps in microseconds, and 1 for every other type.
pub(crate) fn formula_units(ty: &T) -> i128 {
    ty.ticks_per_microsecond().map_or(1, |ticks| (1000 / ticks).into())
}

fn from_stored(ty: &T, stored: ValueRef<'_>) -> Value {
    match stored {
        ValueRef::Integer(whole) => Value::Decimal(i128::from(whole) * formula_units(ty)),
        other => other.to_value(),
    }
}

/// Converts a formula's value to the type and value that a column would store.
pub(crate) fn to_stored(ty: &T, value: &Value) -> (T, Value) {
    let integer =
        |whole: i128| Value::Integer(whole.clamp(i64::MIN.into(), i64::MAX.into()) as i64);
    match (ty, value) {
        (T::TimestampNs | T::TimestamptzNs, &Value::Decimal(nanos))
            if nanos % 1000 == 0 || i64::try_from(nanos).is_err() =>
        {
            let ty = if *ty == T::TimestampNs { T::Timestamp } else { T::Timestamptz };
            (ty, integer(nanos.div_euclid(1000)))
        }
        (T::Decimal { .. }, _) => (ty.clone(), value.clone()),
        (_, &Value::Decimal(whole)) => (ty.clone(), integer(whole)),
        _ => (ty.clone(), value.clone()),
    }
}

/// Finds by binary search the first number in `from..=to` for which `holds` is true. Returns
/// `to + 1` if there is none. Once `holds` is true for a number, it must be true for all higher
/// ones.
pub(crate) fn first_where(mut from: i128, mut to: i128, holds: impl Fn(i128) -> bool) -> i128 {
    while from <= to {
        let middle = from.midpoint(to);
        if holds(middle) { to = middle - 1 } else { from = middle + 1 }
    }
    from
}

impl fmt::Display for Computed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Node::Call(Function::Order, sides) = &self.formula.node
            && let [left, right] = sides.as_slice()
        {
            return f.write_str(&self.test.to_sql(&left.to_string(), |_| right.to_string()));
        }
        f.write_str(&self.test.to_sql(&self.formula.to_string(), |value| {
            let (ty, value) = to_stored(&self.formula.ty, value);
            sql_literal(&ty, &value)
        }))
    }
}

impl fmt::Display for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.node {
            Node::Column(BoundColumn { name, .. }) | Node::Any(name) => f.write_str(name),
            Node::Within(_, field) => write!(f, "any time in {}", field.name),
            Node::Constant(None) => f.write_str("NULL"),
            Node::Constant(Some(value)) => {
                let (ty, value) = to_stored(&self.ty, value);
                let prefix = match ty {
                    T::Date => "DATE ",
                    _ if ty.ticks_per_microsecond().is_some() => "TIMESTAMP ",
                    _ => "",
                };
                write!(f, "{prefix}{}", sql_literal(&ty, &value))
            }
            Node::Call(function, arguments) => f.write_str(&function.sql(arguments)),
        }
    }
}
