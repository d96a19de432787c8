//! The functions and operators that a filter can apply to columns: how each is computed, whether it
//! preserves order, and how it prints as SQL. A formula is an expression made of such calls.

use std::cmp::Ordering;

use growler_format::{Error, PrimitiveType as T, Result, Value};
use serde::{Deserialize, Serialize};

use super::{DatePart, Formula, Interval, NANOS_PER_DAY, Node, Unit, Zone};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Function {
    /// Multiplies by this factor to convert to finer units, such as days to nanoseconds, or a
    /// decimal to a larger scale.
    Rescale(i64),
    /// Converts a float, or a decimal with this scale, to a double.
    ToDouble(u8),
    /// Parses text as a timestamp. `ReadWhole` parses an integer, and `ReadDouble` a double. All
    /// three give null for text that does not parse.
    ReadTime,
    ReadWhole,
    ReadDouble,
    Add,
    Subtract,
    Multiply,
    /// Gives null for a divisor of zero, and so does `Remainder`.
    Divide,
    Remainder,
    Abs,
    /// Rounds half away from zero, to `places` digits after the point. `scale` is the argument's
    /// scale, if the argument is a decimal.
    Round {
        scale: u8,
        places: u8,
    },
    /// Gives its first argument that is not null. Every other function gives null for a null
    /// argument.
    Coalesce,
    /// Compares two values, and gives -1.0, 0.0 or 1.0, or NaN if either value is NaN.
    Order,
    Date,
    Truncate(Unit),
    Extract(DatePart),
    Shift(Interval),
    /// Converts an instant to the local time in a zone.
    Local(Zone),
    Concat,
    Lower,
    Upper,
    Trim,
    Length,
    /// Drops the first `skip` characters, and keeps the next `take`, or all the rest if it is
    /// `None`.
    Substring {
        skip: usize,
        take: Option<usize>,
    },
}

impl Function {
    pub(crate) fn apply(&self, arguments: &[Value]) -> Result<Option<Value>> {
        match (self, arguments) {
            (Self::Order, [left, right]) => {
                let ordering = left.as_ref().compare(right.as_ref());
                Ok(Some(Value::Float(ordering.map_or(f64::NAN, |order| (order as i8).into()))))
            }
            (Self::ToDouble(scale), &[Value::Decimal(unscaled)]) => {
                Ok(Some(Value::Float(unscaled as f64 / 10_f64.powi((*scale).into()))))
            }
            (Self::ToDouble(_), [float @ Value::Float(_)]) => Ok(Some(float.clone())),
            (Self::Concat, [Value::Bytes(left), Value::Bytes(right)]) => {
                Ok(Some(Value::Bytes([&left[..], right].concat())))
            }
            (Self::Round { places, .. }, &[Value::Float(only)]) => {
                let factor = 10_f64.powi((*places).into());
                let rounded = (only * factor).round() / factor;
                Ok(Some(Value::Float(if rounded.is_finite() { rounded } else { only })))
            }
            (Self::Remainder, [_, Value::Decimal(0)]) => Ok(None),
            (_, &[Value::Decimal(only)]) => check_digits(self.apply_to_integer(only)),
            (_, &[Value::Decimal(left), Value::Decimal(right)]) => check_digits(match self {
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
                Ok(str::from_utf8(text).ok().and_then(|text| self.apply_to_text(text)))
            }
            _ => Ok(None),
        }
    }

    /// Returns `None` if the result overflows.
    fn apply_to_integer(&self, whole: i128) -> Option<i128> {
        match self {
            Self::Rescale(factor) => whole.checked_mul((*factor).into()),
            Self::Abs => whole.checked_abs(),
            Self::Round { scale, places } => {
                let unit = 10_i128.checked_pow(scale.checked_sub(*places)?.into())?;
                Some(whole.checked_add(whole.signum() * (unit / 2))? / unit)
            }
            Self::Date => Some(whole.div_euclid(NANOS_PER_DAY)),
            Self::Truncate(unit) => unit.start(unit.count(whole)?),
            Self::Extract(part) => part.of(whole),
            Self::Shift(interval) => interval.after(whole),
            Self::Local(zone) => whole.checked_add(zone.offset_at(whole)),
            _ => None,
        }
    }

    fn apply_to_text(&self, text: &str) -> Option<Value> {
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

    /// Whether the function preserves the order of the argument at position `varying`. That means
    /// two things: the result never decreases as that argument increases, and the result is null or
    /// NaN only where that argument is.
    ///
    /// For a function of two arguments, `arguments` supplies the fixed value of the other one. The
    /// entry at `varying` is ignored.
    pub(crate) fn is_monotonic_in(&self, varying: usize, arguments: &[Value]) -> bool {
        let sign = match arguments.get(1 - varying.min(1)) {
            Some(Value::Decimal(other)) => Some(other.cmp(&0)),
            Some(Value::Float(other)) if other.is_finite() => other.partial_cmp(&0.0),
            _ => None,
        };
        match self {
            Self::Rescale(_) | Self::ToDouble(_) | Self::Date | Self::Truncate(_) => true,
            Self::Extract(part) => part.cycle().is_none(),
            // Adding months can reorder times. 23:00 on 30 January and 01:00 on 31 January both
            // move to the last day of February, where they are in the opposite order.
            Self::Shift(interval) => interval.months == 0,
            Self::Substring { skip, .. } => *skip == 0,
            Self::Add => sign.is_some(),
            Self::Subtract => varying == 0 && sign.is_some(),
            Self::Multiply => sign == Some(Ordering::Greater),
            Self::Divide => varying == 0 && sign == Some(Ordering::Greater),
            _ => false,
        }
    }

    /// Whether bounds on the argument say nothing about the result.
    pub(crate) fn hides_order(&self) -> bool {
        match self {
            Self::Substring { skip, .. } => *skip > 0,
            Self::Shift(interval) => interval.months != 0,
            Self::ReadTime | Self::ReadWhole | Self::ReadDouble | Self::Remainder => true,
            Self::Abs | Self::Lower | Self::Upper | Self::Trim | Self::Length => true,
            Self::Round { .. } | Self::Coalesce | Self::Concat => true,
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
            Self::Round { places, .. } => format!("round({first}, {places})"),
            Self::Coalesce => format!("coalesce({first}, {})", operand(1)),
            Self::Concat => infix("||"),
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
    /// Whether the formula needs parentheses when it is an operand.
    fn is_operation(&self) -> bool {
        use Function::{Add, Concat, Divide, Local, Multiply, Remainder, Rescale, Shift, Subtract};
        match &self.node {
            Node::Call(Rescale(_), arguments) => arguments.iter().any(Self::is_operation),
            Node::Call(Add | Subtract | Multiply | Divide | Remainder, _) => true,
            Node::Call(Shift(_) | Local(_) | Concat, _) => true,
            _ => false,
        }
    }
}

fn check_digits(whole: Option<i128>) -> Result<Option<Value>> {
    let whole = whole.filter(|whole| whole.unsigned_abs() < 10_u128.pow(38)).ok_or_else(|| {
        Error::invalid(
            "the filter computes a number of over 38 digits, or a time too far off; \
                CAST(… AS DOUBLE) makes room for a number",
        )
    })?;
    Ok(Some(Value::Decimal(whole)))
}
