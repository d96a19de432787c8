//! Random filters, each with the rows that it matches by a plain look at every row.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use fastrand::Rng;
use growler::{PrimitiveType as T, Value};

use super::functions::{function_of, nanos};
use super::tables::Leaf;
use super::values::{literal, pick, quoted, value};

const OPERATORS: [(&str, &[Ordering]); 5] = [
    ("<", &[Less]),
    ("<=", &[Less, Equal]),
    (">", &[Greater]),
    (">=", &[Greater, Equal]),
    ("=", &[Equal]),
];

type Matcher = Box<dyn Fn(&Value) -> bool>;

/// SQL text, and whether each row matches it or, if `negated`, matches `NOT` it. The two are not
/// opposites: a null matches neither, and nor does a NaN under `<`.
pub(super) fn filter(
    rng: &mut Rng,
    leaves: &[&Leaf],
    depth: u8,
    negated: bool,
) -> (String, Vec<bool>) {
    match rng.u8(..6) {
        0 if depth > 0 => {
            let (text, matches) = filter(rng, leaves, depth - 1, !negated);
            (format!("NOT ({text})"), matches)
        }
        choice @ (1 | 2) if depth > 0 => {
            let [(left, a), (right, b)] = [(); 2].map(|()| filter(rng, leaves, depth - 1, negated));
            let needs_both = (choice == 1) != negated;
            let matches = a.iter().zip(b).map(|(a, b)| if needs_both { a & b } else { a | b });
            let word = if choice == 1 { "AND" } else { "OR" };
            (format!("({left} {word} {right})"), matches.collect())
        }
        _ => {
            let (leaf, other) = (pick(rng, leaves), pick(rng, leaves));
            let computed = match rng.u8(..8) {
                0..=2 => function_of(rng, leaf, other).map(|it| condition(rng, &it, negated)),
                3 => of_two_columns(rng, leaf, other, negated),
                _ => None,
            };
            computed.unwrap_or_else(|| condition(rng, leaf, negated))
        }
    }
}

fn condition(rng: &mut Rng, leaf: &Leaf, negated: bool) -> (String, Vec<bool>) {
    let (Leaf { name, ty, .. }, has_not) = (leaf, rng.bool());
    let (not, wanted) = (if has_not { "NOT " } else { "" }, has_not == negated);
    let [a, b, c] = [(); 3].map(|()| operand(rng, leaf));
    let [x, y, z] = [&a, &b, &c].map(|operand| literal(ty, operand));
    let (text, matcher): (String, Matcher) = match (rng.u8(..12), ty) {
        (0, _) => {
            let matches = leaf.values.iter().map(|value| value.is_none() == wanted);
            return (format!("{name} IS {not}NULL"), matches.collect());
        }
        (1 | 2, T::Float | T::Double) => {
            (format!("{not}isnan({name})"), Box::new(move |it| is_nan(it) == wanted))
        }
        (1..=3, T::String) => {
            let prefix = String::from_iter(text(&a).chars().take(pick(rng, &[0, 1, 2, 3, 16, 17])));
            let (before, anywhere) = pick(rng, &[("", false), ("", false), ("%", true)]);
            let sql = format!("{name} {not}LIKE {}", quoted(&format!("{before}{prefix}%")));
            let found =
                move |it: &str| it.starts_with(&prefix) || (anywhere && it.contains(&prefix));
            (sql, Box::new(move |it| found(text(it)) == wanted))
        }
        (4, _) => {
            let inside = move |it: &Value| match [compare(it, &a), compare(it, &b)] {
                [Some(low), Some(high)] => (low != Less && high != Greater) == wanted,
                _ => false,
            };
            (format!("{name} {not}BETWEEN {x} AND {y}"), Box::new(inside))
        }
        (5 | 6, _) => {
            let (null, has_null) = if rng.u8(..8) == 0 { (", NULL", true) } else { ("", false) };
            let listed = move |it: &Value| {
                let found = [&a, &b, &c].iter().any(|item| compare(it, item) == Some(Equal));
                if wanted { found } else { !found && !has_null }
            };
            (format!("{name} {not}IN ({x}, {y}, {z}{null})"), Box::new(listed))
        }
        (7 | 8, _) => (
            format!("{name} {} {x}", if has_not { "!=" } else { "=" }),
            Box::new(move |it| (compare(it, &a) == Some(Equal)) == wanted),
        ),
        _ => {
            let (operator, passing) = pick(rng, &OPERATORS[..4]);
            let passes = move |it: &Value| {
                compare(it, &a).is_some_and(|it| passing.contains(&it) != negated)
            };
            (format!("{name} {operator} {x}"), Box::new(passes))
        }
    };
    (text, leaf.values.iter().map(|value| value.as_ref().is_some_and(&matcher)).collect())
}

fn of_two_columns(
    rng: &mut Rng,
    left: &Leaf,
    right: &Leaf,
    negated: bool,
) -> Option<(String, Vec<bool>)> {
    let as_times = |leaf: &Leaf| {
        let times = nanos(leaf).filter(|_| leaf.ty != T::String)?;
        Some(Vec::from_iter(times.into_iter().map(|time| time.map(Value::Decimal))))
    };
    let (lefts, rights) = match left.ty == right.ty {
        true => (left.values.clone(), right.values.clone()),
        false => as_times(left).zip(as_times(right))?,
    };
    let (operator, passing) = pick(rng, &OPERATORS);
    let matches = lefts.iter().zip(&rights).map(|pair| match pair {
        (Some(a), Some(b)) => match compare(a, b) {
            Some(ordering) => passing.contains(&ordering) != negated,
            None => operator == "=" && negated,
        },
        _ => false,
    });
    Some((format!("{} {operator} {}", left.name, right.name), matches.collect()))
}

/// Mostly a value that the column holds. No filter may name NaN.
fn operand(rng: &mut Rng, leaf: &Leaf) -> Value {
    loop {
        let held = pick(rng, &leaf.values).filter(|_| rng.u8(..3) > 0);
        let operand = held.unwrap_or_else(|| value(rng, &leaf.ty, true));
        if !is_nan(&operand) {
            return operand;
        }
    }
}

fn compare(a: &Value, b: &Value) -> Option<Ordering> {
    match (a, b) {
        (Value::Boolean(a), Value::Boolean(b)) => a.partial_cmp(b),
        (Value::Integer(a), Value::Integer(b)) => a.partial_cmp(b),
        (Value::Float(a), Value::Float(b)) => a.partial_cmp(b),
        (Value::Decimal(a), Value::Decimal(b)) => a.partial_cmp(b),
        (Value::Bytes(a), Value::Bytes(b)) => a.partial_cmp(b),
        _ => panic!("{a:?} and {b:?} have different types"),
    }
}

fn is_nan(value: &Value) -> bool {
    matches!(value, Value::Float(float) if float.is_nan())
}

fn text(value: &Value) -> &str {
    let Value::Bytes(bytes) = value else { panic!("{value:?} is no string") };
    str::from_utf8(bytes).unwrap()
}
