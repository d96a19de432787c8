//! Random functions of columns, worked out row by row with `chrono` and plain arithmetic.

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, Offset, TimeZone, Timelike};
use chrono_tz::Tz;
use fastrand::Rng;
use growler::{PrimitiveType as T, Value};

use super::tables::Leaf;
use super::values::pick;

const SECOND: i128 = 1_000_000_000;
const DAY: i128 = 86_400 * SECOND;
/// The calendar repeats every 400 years, which reaches the dates that `chrono` cannot.
const CYCLE: i128 = 146_097 * DAY;

type NamedPart = (&'static str, fn(NaiveDateTime) -> u32);
type OfText = Box<dyn Fn(&str) -> String>;

/// A function of `leaf`, as if it were a column. `None` if it has none, or a result is too large
/// for this model.
pub(super) fn function_of(rng: &mut Rng, leaf: &Leaf, other: &Leaf) -> Option<Leaf> {
    match leaf.ty {
        T::String if rng.bool() => of_text(rng, leaf),
        T::Int | T::Long | T::Decimal { .. } | T::Float | T::Double => of_number(rng, leaf, other),
        T::Boolean | T::Time | T::Uuid | T::Fixed(_) | T::Binary => None,
        _ => of_time(rng, leaf),
    }
}

/// The leaf's values as nanoseconds from 1970.
pub(super) fn nanos(leaf: &Leaf) -> Option<Vec<Option<i128>>> {
    let unit = match leaf.ty {
        T::Date => DAY,
        T::Timestamp | T::Timestamptz => 1000,
        T::TimestampNs | T::TimestamptzNs | T::String => 1,
        _ => return None,
    };
    let each = leaf.values.iter().map(|value| match value.as_ref()? {
        Value::Integer(stored) => Some(i128::from(*stored) * unit),
        Value::Bytes(text) => {
            let day = NaiveDate::parse_from_str(str::from_utf8(text).unwrap(), "%Y-%m-%d").ok()?;
            Some(i128::from(day.to_epoch_days()) * DAY)
        }
        other => panic!("{other:?} is no time"),
    });
    Some(each.collect())
}

fn in_cycle(nanos: i128) -> NaiveDateTime {
    let seconds = (nanos.rem_euclid(CYCLE) / SECOND) as i64;
    DateTime::from_timestamp(seconds, 0).unwrap().naive_utc()
}

fn of_time(rng: &mut Rng, leaf: &Leaf) -> Option<Leaf> {
    let (mut name, mut times) = (leaf.name.clone(), nanos(leaf)?);
    let mut shift =
        |by: &dyn Fn(i128) -> i128| times.iter_mut().flatten().for_each(|it| *it += by(*it));
    match rng.u8(..5) {
        0 => {
            let zone = pick(rng, &[Tz::America__New_York, Tz::Asia__Kathmandu, Tz::Pacific__Apia]);
            name = format!("{name} AT TIME ZONE '{zone}'");
            shift(&|time| {
                let seconds = time.div_euclid(SECOND).clamp(-1 << 40, 1 << 40) as i64;
                let utc = DateTime::from_timestamp(seconds, 0).unwrap().naive_utc();
                i128::from(zone.offset_from_utc_datetime(&utc).fix().local_minus_utc()) * SECOND
            });
        }
        1 => {
            let hours = rng.i128(-30..30);
            name = format!("{name} + INTERVAL '{hours} hours'");
            shift(&|_| hours * 3600 * SECOND);
        }
        _ => {}
    }
    let year = |time: i128| i128::from(in_cycle(time).year()) + 400 * time.div_euclid(CYCLE);
    let midnight =
        |time: i128, days_back: u32| time.div_euclid(DAY) * DAY - i128::from(days_back) * DAY;
    let (name, ty, of): (String, T, Box<dyn Fn(i128) -> i128>) = match rng.u8(..12) {
        0 => (format!("date({name})"), T::Date, Box::new(|it| it.div_euclid(DAY))),
        1 => (format!("CAST({name} AS DATE)"), T::Date, Box::new(|it| it.div_euclid(DAY))),
        2 => (format!("year({name})"), T::Long, Box::new(year)),
        3 => (format!("EXTRACT(YEAR FROM {name})"), T::Long, Box::new(year)),
        4 | 5 => {
            let units: [NamedPart; 4] = [
                ("day", |_| 0),
                ("week", |it| it.weekday().num_days_from_monday()),
                ("month", |it| it.day0()),
                ("year", |it| it.ordinal0()),
            ];
            let (unit, days_back) = pick(rng, &units);
            let start = move |it| midnight(it, days_back(in_cycle(it))) / 1000;
            (format!("date_trunc('{unit}', {name})"), T::Timestamp, Box::new(start))
        }
        _ => {
            let parts: [NamedPart; 8] = [
                ("quarter", |it| it.quarter()),
                ("month", |it| it.month()),
                ("day", |it| it.day()),
                ("dayofyear", |it| it.ordinal()),
                ("isodow", |it| it.weekday().number_from_monday()),
                ("hour", |it| it.hour()),
                ("minute", |it| it.minute()),
                ("second", |it| it.second()),
            ];
            let (part, of) = pick(rng, &parts);
            (format!("{part}({name})"), T::Long, Box::new(move |it| of(in_cycle(it)).into()))
        }
    };
    let values = times.into_iter().map(|time| match time {
        Some(time) => i64::try_from(of(time)).ok().map(|it| Some(Value::Integer(it))),
        None => Some(None),
    });
    Some(Leaf { name, ty, values: values.collect::<Option<_>>()? })
}

fn of_text(rng: &mut Rng, leaf: &Leaf) -> Option<Leaf> {
    let (name, skip, take) =
        (&leaf.name, pick(rng, &[0, 0, 0, 1]), pick(rng, &[0, 1, 2, 3, 16, 17]));
    let (name, of): (String, OfText) = match rng.u8(..4) {
        0 => (format!("upper({name})"), Box::new(str::to_uppercase)),
        _ => (
            format!("substr({name}, {}, {take})", skip + 1),
            Box::new(move |it| it.chars().skip(skip).take(take).collect()),
        ),
    };
    let values = leaf.values.iter().map(|value| match value.as_ref()? {
        Value::Bytes(text) => Some(Value::Bytes(of(str::from_utf8(text).unwrap()).into())),
        other => panic!("{other:?} is no string"),
    });
    Some(Leaf { name, ty: T::String, values: values.collect() })
}

fn of_number(rng: &mut Rng, leaf: &Leaf, other: &Leaf) -> Option<Leaf> {
    let (constant, operator) = (rng.i64(-3..=3), pick(rng, &['+', '-', '*', '%']));
    let scale = if let T::Decimal { scale, .. } = leaf.ty { scale } else { 0 };
    let (right, rights) = match other.ty == leaf.ty && scale == 0 && rng.bool() {
        true => (other.name.clone(), other.values.clone()),
        false => (constant.to_string(), vec![Some(Value::Integer(constant)); leaf.values.len()]),
    };
    let values = leaf.values.iter().zip(rights).map(|(left, right)| {
        let (Some(left), Some(right)) = (left, right) else { return Some(None) };
        if let Value::Float(a) = *left {
            let b = if let Value::Float(b) = right { b } else { constant as f64 };
            let result = match operator {
                '+' => Some(a + b),
                '-' => Some(a - b),
                '*' => Some(a * b),
                _ => (b != 0.0).then(|| a % b),
            };
            return Some(result.map(Value::Float));
        }
        let (a, b) = (left.as_ref().as_integer()?, right.as_ref().as_integer()?);
        let aligned = b * 10_i128.pow(scale.into());
        let result = match operator {
            '+' => a.checked_add(aligned)?,
            '-' => a.checked_sub(aligned)?,
            '*' => a.checked_mul(b)?,
            _ if b == 0 => return Some(None),
            _ => a % aligned,
        };
        (result.unsigned_abs() < 10_u128.pow(38)).then_some(Some(Value::Decimal(result)))
    });
    let ty = if leaf.ty.is_floating() { T::Double } else { T::Decimal { precision: 38, scale } };
    let name = format!("({} {operator} {right})", leaf.name);
    Some(Leaf { name, ty, values: values.collect::<Option<_>>()? })
}
