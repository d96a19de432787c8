//! The functions of formulas, on single values.

use std::cmp::Ordering;

use growler_format::{Error, PrimitiveType as T, Result, Value};
use serde::{Deserialize, Serialize};

use super::{Formula, Interval, NANOS_PER_DAY, Node, Part, Unit, Zone};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Function {
    /// Multiplies into finer units: days into nanoseconds, or one decimal scale into another.
    Rescale(i64),
    /// From a float, or from an exact number with this scale.
    ToDouble(u8),
    /// From text, which gives null unless it is a time, a whole number or a number.
    ReadTime,
    ReadWhole,
    ReadDouble,
    Add,
    Subtract,
    Multiply,
    /// Null for a divisor of zero, as is the remainder.
    Divide,
    Remainder,
    Abs,
    /// -1.0, 0.0 or 1.0 as the first is below, at or above the second; NaN if either is.
    Order,
    Date,
    Truncate(Unit),
    Extract(Part),
    Shift(Interval),
    /// From an instant to what the clocks of a zone show.
    Local(Zone),
    Lower,
    Upper,
    Trim,
    Length,
    /// In characters.
    Substring {
        skip: usize,
        take: Option<usize>,
    },
}

impl Function {
    pub(super) fn apply(&self, arguments: &[Value]) -> Result<Option<Value>> {
        match (self, arguments) {
            (Self::Order, [left, right]) => {
                let ordering = left.as_ref().compare(right.as_ref());
                Ok(Some(Value::Float(ordering.map_or(f64::NAN, |it: Ordering| (it as i8).into()))))
            }
            (Self::ToDouble(scale), &[Value::Decimal(unscaled)]) => {
                Ok(Some(Value::Float(unscaled as f64 / 10_f64.powi((*scale).into()))))
            }
            (Self::ToDouble(_), [float @ Value::Float(_)]) => Ok(Some(float.clone())),
            (Self::Remainder, [_, Value::Decimal(0)]) => Ok(None),
            (_, &[Value::Decimal(only)]) => within_reach(self.of_whole(only)),
            (_, &[Value::Decimal(left), Value::Decimal(right)]) => within_reach(match self {
                Self::Add => left.checked_add(right),
                Self::Subtract => left.checked_sub(right),
                Self::Multiply => left.checked_mul(right),
                _ => left.checked_rem(right),
            }),
            (Self::Abs, [Value::Float(only)]) => Ok(Some(Value::Float(only.abs()))),
            (_, &[Value::Float(left), Value::Float(right)]) => Ok(match self {
                Self::Add => Some(left + right),
                Self::Subtract => Some(left - right),
                Self::Multiply => Some(left * right),
                Self::Divide => (right != 0.0).then(|| left / right),
                _ => (right != 0.0).then(|| left % right),
            }
            .map(Value::Float)),
            (_, [Value::Bytes(text)]) => {
                Ok(str::from_utf8(text).ok().and_then(|it| self.of_text(it)))
            }
            _ => Ok(None),
        }
    }

    /// `None` if the result is too large.
    fn of_whole(&self, whole: i128) -> Option<i128> {
        match self {
            Self::Rescale(factor) => whole.checked_mul((*factor).into()),
            Self::Abs => whole.checked_abs(),
            Self::Date => Some(whole.div_euclid(NANOS_PER_DAY)),
            Self::Truncate(unit) => unit.start(unit.count(whole)?),
            Self::Extract(part) => part.of(whole),
            Self::Shift(interval) => interval.after(whole),
            Self::Local(zone) => whole.checked_add(zone.offset_at(whole)),
            _ => None,
        }
    }

    fn of_text(&self, text: &str) -> Option<Value> {
        Some(match self {
            Self::ReadTime => Value::Decimal(Value::parse_floor(&T::TimestampNs, text).ok()?.0),
            Self::ReadWhole => Value::Decimal(text.trim().parse().ok()?),
            Self::ReadDouble => Value::Float(text.trim().parse().ok()?),
            Self::Lower => Value::Bytes(text.to_lowercase().into()),
            Self::Upper => Value::Bytes(text.to_uppercase().into()),
            Self::Trim => text.trim_matches(' ').into(),
            Self::Length => Value::Decimal(text.chars().count() as i128),
            Self::Substring { skip, take } => {
                let kept = text.chars().skip(*skip).take(take.unwrap_or(usize::MAX));
                Value::Bytes(kept.collect::<String>().into())
            }
            _ => return None,
        })
    }

    /// Whether the result never falls as the argument at `varying` rises, and is null or NaN only
    /// where that argument is. `arguments` gives the value of the other.
    pub(super) fn rises_with(&self, varying: usize, arguments: &[Value]) -> bool {
        let sign = match arguments.get(1 - varying.min(1)) {
            Some(Value::Decimal(other)) => Some(other.cmp(&0)),
            Some(Value::Float(other)) if other.is_finite() => other.partial_cmp(&0.0),
            _ => None,
        };
        match self {
            Self::Rescale(_) | Self::ToDouble(_) | Self::Date | Self::Truncate(_) => true,
            Self::Extract(part) => part.cycle().is_none(),
            // A month after 30 January at noon is later than a month after the 31st at dawn.
            Self::Shift(interval) => interval.months == 0,
            Self::Substring { skip, .. } => *skip == 0,
            Self::Add => sign.is_some(),
            Self::Subtract => varying == 0 && sign.is_some(),
            Self::Multiply => sign == Some(Ordering::Greater),
            Self::Divide => varying == 0 && sign == Some(Ordering::Greater),
            _ => false,
        }
    }

    /// Whether it mixes up the order of its argument, so that bounds on that are of no use.
    pub(crate) fn hides_order(&self) -> bool {
        match self {
            Self::Substring { skip, .. } => *skip > 0,
            Self::Shift(interval) => interval.months != 0,
            Self::ReadTime | Self::ReadWhole | Self::ReadDouble | Self::Remainder | Self::Abs => {
                true
            }
            Self::Lower | Self::Upper | Self::Trim | Self::Length => true,
            _ => false,
        }
    }

    pub(super) fn sql(&self, arguments: &[Formula]) -> String {
        let operand = |index: usize| match arguments.get(index) {
            Some(operand) if operand.is_operation() => format!("({operand})"),
            operand => operand.map(Formula::to_string).unwrap_or_default(),
        };
        let infix = |operator: &str| format!("{} {operator} {}", operand(0), operand(1));
        let first = arguments.first().map(Formula::to_string).unwrap_or_default();
        match self {
            Self::Rescale(_) => first,
            Self::ToDouble(_) | Self::ReadDouble => format!("CAST({first} AS DOUBLE)"),
            Self::ReadTime => format!("CAST({first} AS TIMESTAMP)"),
            Self::ReadWhole => format!("CAST({first} AS BIGINT)"),
            Self::Add => infix("+"),
            Self::Subtract | Self::Order => infix("-"),
            Self::Multiply => infix("*"),
            Self::Divide => infix("/"),
            Self::Remainder => infix("%"),
            Self::Abs => format!("abs({first})"),
            Self::Date => format!("date({first})"),
            Self::Truncate(unit) => format!("date_trunc('{}', {first})", unit.name()),
            Self::Extract(part) => format!("{}({first})", part.name()),
            Self::Shift(interval) => format!("{} + {interval}", operand(0)),
            Self::Local(zone) => format!("{} AT TIME ZONE '{zone}'", operand(0)),
            Self::Lower => format!("lower({first})"),
            Self::Upper => format!("upper({first})"),
            Self::Trim => format!("trim({first})"),
            Self::Length => format!("length({first})"),
            Self::Substring { skip, take: None } => format!("substr({first}, {})", skip + 1),
            Self::Substring { skip, take: Some(take) } => {
                format!("substr({first}, {}, {take})", skip + 1)
            }
        }
    }
}

impl Formula {
    /// Whether it needs parentheses as the operand of another.
    fn is_operation(&self) -> bool {
        use Function::{Add, Divide, Local, Multiply, Remainder, Rescale, Shift, Subtract};
        match &self.node {
            Node::Call(Rescale(_), arguments) => arguments.iter().any(Self::is_operation),
            Node::Call(function, _) => {
                matches!(
                    function,
                    Add | Subtract | Multiply | Divide | Remainder | Shift(_) | Local(_)
                )
            }
            _ => false,
        }
    }
}

fn within_reach(whole: Option<i128>) -> Result<Option<Value>> {
    let whole = whole.filter(|whole| whole.unsigned_abs() < 10_u128.pow(38)).ok_or_else(|| {
        Error::invalid(
            "the filter computes a number of over 38 digits, or a time too far off; \
                CAST(… AS DOUBLE) makes room for a number",
        )
    })?;
    Ok(Some(Value::Decimal(whole)))
}
