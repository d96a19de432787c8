//! Binding a function call in a filter: finding the function by name, and checking its arguments.

use growler_format::{Decimal, Error, PrimitiveType as T, Result, Value};

use super::Literal;
use super::build::MAX_CALLS;
use super::convert::to_common_type;
use super::literal::Kind;
use crate::condition::BoundColumn;
use crate::formula::{DatePart, Formula, Function, Interval, Node, Unit, exact_type, to_stored};

/// Names for the day of the week, which are refused because engines number the days differently.
const AMBIGUOUS_PARTS: [&str; 4] = ["dow", "dayofweek", "day_of_week", "weekday"];

/// An argument of a function, or one side of a comparison, with its column names resolved.
#[derive(Clone)]
pub(super) enum Operand {
    /// A literal takes its type from what it is compared or combined with.
    Literal(Literal),
    Interval(Interval),
    Formula(Formula),
}

impl Operand {
    pub(super) fn as_column(&self) -> Option<&BoundColumn> {
        match self {
            Self::Formula(Formula { node: Node::Column(column), .. }) => Some(column),
            _ => None,
        }
    }

    pub(super) fn as_literal(&self) -> Option<Literal> {
        match self {
            Self::Literal(literal) => Some(literal.clone()),
            Self::Formula(Formula { node: Node::Constant(None), .. }) => Some(Literal::NULL),
            Self::Formula(Formula { ty, node: Node::Constant(Some(value)) }) => {
                let (ty, value) = to_stored(ty, value);
                Some(match value {
                    Value::Boolean(value) => value.into(),
                    Value::Decimal(_) | Value::Float(_) => {
                        Literal(Kind::Number(value.as_ref().to_text(&ty)))
                    }
                    _ => Literal::stored(&ty, value.as_ref()),
                })
            }
            _ => None,
        }
    }

    pub(super) fn into_formula(self) -> Result<Formula> {
        let literal = match self {
            Self::Formula(formula) => return Ok(formula),
            Self::Literal(literal) => literal,
            Self::Interval(_) => {
                return Err(Error::invalid(
                    "an interval can only be added to a time, taken from one, or compared with \
                        the difference of two",
                ));
            }
        };
        Ok(match literal.0 {
            Kind::Null => Formula { ty: T::Unknown, node: Node::Constant(None) },
            Kind::Boolean(value) => Formula::constant(T::Boolean, Value::Boolean(value)),
            Kind::Text(text) => Formula::constant(T::String, Value::Bytes(text.into())),
            Kind::Bytes(bytes) => Formula::constant(T::Binary, Value::Bytes(bytes)),
            Kind::Number(digits) => {
                let number: Decimal = digits.parse()?;
                match (0..=38).find(|scale| number.floor_at_scale(*scale).1) {
                    Some(scale) => {
                        let unscaled = number.floor_at_scale(scale).0;
                        Formula::constant(exact_type(scale), Value::Decimal(unscaled))
                    }
                    None => Formula::constant(T::Double, Value::parse(&T::Double, &digits)?),
                }
            }
        })
    }

    fn text(&self, what: &str) -> Result<String> {
        match self.as_literal() {
            Some(Literal(Kind::Text(text))) => Ok(text),
            _ => Err(Error::invalid(format!("{what} goes in single quotes"))),
        }
    }

    fn count(&self, least: usize) -> Result<usize> {
        let count = match self.as_literal() {
            Some(Literal(Kind::Number(digits))) => digits.parse().ok(),
            _ => None,
        };
        count.filter(|count| *count >= least).ok_or_else(|| {
            Error::invalid(format!(
                "a place in text or in a number is a whole number, here from {least} up"
            ))
        })
    }
}

pub(super) fn call(name: &str, arguments: &[Operand], now_ms: Option<i64>) -> Result<Operand> {
    let is_null = |operand: &Operand| matches!(operand.as_literal(), Some(Literal(Kind::Null)));
    let formula = |operand: &Operand| operand.clone().into_formula();
    if name == "coalesce" {
        if arguments.len() > MAX_CALLS {
            return Err(Error::invalid(format!("coalesce takes at most {MAX_CALLS} values")));
        }
        let first = |all: Result<Formula>, next: Result<Formula>| {
            let sides = to_common_type(all?, next?)?;
            Formula::call(sides[0].ty.clone(), Function::Coalesce, sides)
        };
        let all = arguments.iter().filter(|it| !is_null(it)).map(formula).reduce(first);
        return Ok(all.transpose()?.map_or(Operand::Literal(Literal::NULL), Operand::Formula));
    } else if arguments.iter().any(is_null) {
        return Ok(Operand::Literal(Literal::NULL));
    }
    let of_text = |ty, function, text: &Operand| match formula(text)? {
        text @ Formula { ty: T::String, .. } => Formula::call(ty, function, [text]),
        other => Err(other.wrong_type(name, "a string")),
    };
    let substring = |text, skip, take| of_text(T::String, Function::Substring { skip, take }, text);
    let now = || {
        let now_ms = now_ms
            .ok_or_else(|| Error::invalid(format!("{name} needs the time, from `Filter::at`")))?;
        let nanos = Value::Decimal(i128::from(now_ms) * 1_000_000);
        Ok::<_, Error>(Formula::constant(T::TimestamptzNs, nanos))
    };
    Ok(Operand::Formula(match (name, arguments) {
        ("now" | "current_timestamp", []) => now()?,
        ("current_date" | "today", []) => now()?.into_date(name)?,
        ("date" | "to_date", [time]) => formula(time)?.into_date(name)?,
        ("CAST AS TIMESTAMP", [time]) => formula(time)?.into_timestamp(name)?,
        ("CAST AS TIMESTAMPTZ", [time]) => {
            Formula { ty: T::TimestamptzNs, ..formula(time)?.into_timestamp(name)? }
        }
        ("date_trunc", [unit, time]) => {
            let unit = Unit::named(&unit.text("the unit")?)?;
            let time = formula(time)?.into_timestamp(name)?;
            Formula::call(time.ty.clone(), Function::Truncate(unit), [time])?
        }
        ("date_part", [part, time]) => {
            let part = part.text("the part")?.to_lowercase();
            if DatePart::named(&part).is_none() && !AMBIGUOUS_PARTS.contains(&&*part) {
                let message = format!("`{part}` is not a part of a time, such as `year` or `hour`");
                return Err(Error::invalid(message).with_value(part));
            }
            return call(&part, std::slice::from_ref(time), now_ms);
        }
        (_, [time]) if let Some(part) = DatePart::named(name) => formula(time)?.part(part, name)?,
        ("AT TIME ZONE", [time, zone]) => {
            formula(time)?.at_zone(zone.text("a zone")?.try_into()?)?
        }
        ("+", [time, Operand::Interval(interval)] | [Operand::Interval(interval), time]) => {
            formula(time)?.shifted(*interval)?
        }
        ("-", [time, Operand::Interval(interval)]) => formula(time)?.shifted(interval.negated())?,
        ("+" | "-" | "*" | "/" | "%", [left, right]) => {
            arithmetic(name, formula(left)?, formula(right)?)?
        }
        ("abs", [number]) => match formula(number)? {
            number if number.is_number() => {
                Formula::call(number.ty.clone(), Function::Abs, [number])?
            }
            other => return Err(other.wrong_type(name, "a number")),
        },
        ("round", [number]) => round(formula(number)?, 0)?,
        ("round", [number, places]) => round(formula(number)?, places.count(0)?.min(38) as u8)?,
        ("||", [left, right]) => {
            let sides = [formula(left)?, formula(right)?];
            if let Some(other) = sides.iter().find(|side| side.ty != T::String) {
                return Err(other.wrong_type(name, "a string"));
            }
            Formula::call(T::String, Function::Concat, sides)?
        }
        ("CAST AS DOUBLE", [number]) => match formula(number)? {
            text @ Formula { ty: T::String, .. } => text.parsed(T::Double, Function::ReadDouble)?,
            number => number.into_double(name)?,
        },
        ("CAST AS BIGINT", [number]) => match formula(number)? {
            text @ Formula { ty: T::String, .. } => {
                text.parsed(exact_type(0), Function::ReadWhole)?
            }
            whole if whole.ty == exact_type(0) => whole,
            other => return Err(other.wrong_type(name, "a string or a whole number")),
        },
        (_, [text @ Operand::Literal(Literal(Kind::Text(_)))]) if name.starts_with("CAST") => {
            return Ok(text.clone());
        }
        ("lower", [text]) => of_text(T::String, Function::Lower, text)?,
        ("upper", [text]) => of_text(T::String, Function::Upper, text)?,
        ("trim", [text]) => of_text(T::String, Function::Trim, text)?,
        ("length", [text]) => of_text(exact_type(0), Function::Length, text)?,
        ("left", [text, length]) => substring(text, 0, Some(length.count(0)?))?,
        ("substr", [text, from]) => substring(text, from.count(1)? - 1, None)?,
        ("substr", [text, from, length]) => {
            substring(text, from.count(1)? - 1, Some(length.count(0)?))?
        }
        _ => return Err(unknown(name, arguments.len())),
    }))
}

fn unknown(name: &str, arguments: usize) -> Error {
    Error::invalid(match name {
        _ if AMBIGUOUS_PARTS.contains(&name) => {
            format!("engines number `{name}` in different ways; isodow has Monday 1 and Sunday 7")
        }
        _ if name.starts_with("CAST") => {
            format!("{name} is not supported; the casts are to DATE, TIMESTAMP, BIGINT and DOUBLE")
        }
        _ => format!(
            "there is no function `{name}` with {arguments} argument{}; the functions are \
                date(t), date_trunc('month', t), year(t), quarter, month, day, dayofyear, isodow, \
                hour, minute, second, epoch, now(), current_date, substr(s, 1, 3), left(s, 3), \
                lower(s), upper, trim, length, abs, round(x, 2), coalesce and \
             intersects_box(g, xmin, ymin, xmax, ymax)",
            if arguments == 1 { "" } else { "s" }
        ),
    })
}

fn round(number: Formula, places: u8) -> Result<Formula> {
    match number.ty {
        T::Decimal { scale, .. } if scale <= places => Ok(number),
        T::Decimal { scale, .. } => {
            Formula::call(exact_type(places), Function::Round { scale, places }, [number])
        }
        _ => {
            let function = Function::Round { scale: 0, places };
            Formula::call(T::Double, function, [number.into_double("round")?])
        }
    }
}

fn arithmetic(operator: &str, left: Formula, right: Formula) -> Result<Formula> {
    let function = match operator {
        "+" => Function::Add,
        "-" => Function::Subtract,
        "*" => Function::Multiply,
        "/" => Function::Divide,
        _ => Function::Remainder,
    };
    let is_days = |ty: &T| *ty == exact_type(0);
    let ty = match (operator, &left.ty, &right.ty) {
        ("+" | "-", T::Date, days) | ("+", days, T::Date) if is_days(days) => T::Date,
        ("-", T::Date, T::Date) => exact_type(0),
        ("*", T::Decimal { scale: a, .. }, T::Decimal { scale: b, .. }) if a + b <= 38 => {
            exact_type(a + b)
        }
        ("+" | "-" | "%", T::Decimal { .. }, T::Decimal { .. }) => {
            let sides = to_common_type(left, right)?;
            return Formula::call(sides[0].ty.clone(), function, sides);
        }
        _ => {
            let sides = [left.into_double(operator)?, right.into_double(operator)?];
            return Formula::call(T::Double, function, sides);
        }
    };
    Formula::call(ty, function, [left, right])
}
