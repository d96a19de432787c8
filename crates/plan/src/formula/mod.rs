//! Values computed from columns: functions, arithmetic and comparisons of two columns.
//!
//! A formula holds every whole number as a [`Value::Decimal`] and every timestamp in nanoseconds,
//! with no regard for a column type's range. So types mix freely, and `date_trunc` of the earliest
//! timestamp is still exact.

mod function;
mod invert;
mod span;
mod time;
mod zone;

use std::fmt;

use growler_format::{
    PartitionSpec, PrimitiveType as T, Result, Transform, Value, ValueRef, calendar,
};
use serde::{Deserialize, Serialize};

pub(crate) use function::Function;
pub(crate) use time::{Interval, Part, Unit};
pub use zone::DaylightSaving;
pub(crate) use zone::Zone;

use crate::predicate::sql_literal;
use crate::{BoundColumn, Predicate, Statistics, Test, Verdict};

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
    /// Null if any argument is.
    Call(Function, Vec<Formula>),
    /// In a projection: any time that this partition field's value stands for.
    Within(Unit, BoundColumn),
    /// In a projection: any value of the column with this name, which no partition field tells.
    Any(String),
}

impl Computed {
    /// Whether the row in which `row` finds each column's value passes. It fails only if a number
    /// grows past 38 digits.
    pub fn passes<'a>(&self, row: &impl Fn(&BoundColumn) -> Option<ValueRef<'a>>) -> Result<bool> {
        Ok(self.test.passes(self.formula.value(row)?.as_ref().map(Value::as_ref)))
    }

    /// How many of the rows that `statistics` describes pass.
    pub fn evaluate(&self, statistics: &impl Statistics) -> Verdict {
        self.formula.span(statistics).verdict(&self.test)
    }

    /// The columns that it reads, from left to right.
    pub fn columns(&self) -> Vec<&BoundColumn> {
        self.formula.columns()
    }

    /// The same test of what the fields of `spec` tell; none if they tell nothing.
    pub(crate) fn project(&self, spec: &PartitionSpec) -> Option<Predicate> {
        let formula = self.formula.project(spec);
        (!formula.columns().is_empty()).then(|| Predicate::computed(formula, self.test.clone()))
    }
}

impl Formula {
    pub(crate) fn column(column: BoundColumn) -> Self {
        let ty = match column.ty {
            T::Int | T::Long => exact(0),
            T::Decimal { scale, .. } => exact(scale),
            T::Timestamp => T::TimestampNs,
            T::Timestamptz => T::TimestamptzNs,
            ref other => other.clone(),
        };
        Self { ty, node: Node::Column(column) }
    }

    pub(crate) fn constant(ty: T, value: Value) -> Self {
        Self { ty, node: Node::Constant(Some(value)) }
    }

    /// The call, or its result if every argument is a constant.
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

    /// The formula and all that it is made of, outermost first.
    pub(crate) fn parts(&self) -> Vec<&Self> {
        let arguments =
            if let Node::Call(_, arguments) = &self.node { &arguments[..] } else { &[] };
        [self].into_iter().chain(arguments.iter().flat_map(Self::parts)).collect()
    }

    fn columns(&self) -> Vec<&BoundColumn> {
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
        match &self.node {
            Node::Column(column) => Ok(row(column).map(|value| widened(&column.ty, value))),
            Node::Constant(value) => Ok(value.clone()),
            Node::Call(function, arguments) => match arguments.as_slice() {
                [only] => only.value(row)?.map_or(Ok(None), |only| function.apply(&[only])),
                [left, right] => (left.value(row)?.zip(right.value(row)?))
                    .map_or(Ok(None), |(left, right)| function.apply(&[left, right])),
                _ => Ok(None),
            },
            Node::Within(..) | Node::Any(_) => Ok(None),
        }
    }

    fn project(&self, spec: &PartitionSpec) -> Self {
        let node = match &self.node {
            Node::Column(column) => finest_field(spec, column),
            Node::Call(function, arguments) => {
                Node::Call(function.clone(), arguments.iter().map(|it| it.project(spec)).collect())
            }
            other => other.clone(),
        };
        Self { ty: self.ty.clone(), node }
    }
}

fn finest_field(spec: &PartitionSpec, source: &BoundColumn) -> Node {
    let fields = spec.fields.iter().filter(|field| field.source_id == Some(source.id));
    let telling = fields.filter_map(|field| {
        let unit = match field.transform {
            Transform::Identity => None,
            Transform::Hour => Some(Unit::Hour),
            Transform::Day => Some(Unit::Day),
            Transform::Month => Some(Unit::Month),
            Transform::Year => Some(Unit::Year),
            _ => return None,
        };
        Some((unit, source.as_partition_field(field)?))
    });
    match telling.min_by_key(|(unit, _)| *unit) {
        Some((None, field)) => Node::Column(field),
        Some((Some(unit), field)) => Node::Within(unit, field),
        None => Node::Any(source.name.clone()),
    }
}

/// The type of a number that is never rounded.
pub(crate) fn exact(scale: u8) -> T {
    T::Decimal { precision: 38, scale }
}

/// How many of a formula's units make one of those that a column of type `ty` stores.
fn unit_of(ty: &T) -> i128 {
    ty.ticks_per_microsecond().map_or(1, |ticks| (1000 / ticks).into())
}

fn widened(ty: &T, stored: ValueRef<'_>) -> Value {
    match stored {
        ValueRef::Integer(whole) => Value::Decimal(i128::from(whole) * unit_of(ty)),
        other => other.to_value(),
    }
}

/// A formula's value as a column would store it, with the type of that column.
pub(crate) fn narrowed(ty: &T, value: &Value) -> (T, Value) {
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

impl fmt::Display for Computed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Node::Call(Function::Order, sides) = &self.formula.node
            && let [left, right] = sides.as_slice()
        {
            return self.test.write(f, left, |_| right.to_string());
        }
        self.test.write(f, &self.formula, |value| {
            let (ty, value) = narrowed(&self.formula.ty, value);
            sql_literal(&ty, &value)
        })
    }
}

impl fmt::Display for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.node {
            Node::Column(BoundColumn { name, .. }) | Node::Any(name) => f.write_str(name),
            Node::Within(_, field) => write!(f, "any time in {}", field.name),
            Node::Constant(None) => f.write_str("NULL"),
            Node::Constant(Some(value)) => {
                let (ty, value) = narrowed(&self.ty, value);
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
