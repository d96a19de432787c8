//! Rewriting a test of a function as tests of its column: `year(ts) = 2026` becomes
//! `ts >= '2026-01-01' AND ts < '2027-01-01'`. Unlike the function, plain tests can be projected
//! through any partition transform.

use std::cmp::Ordering;

use growler_format::Value;

use super::Predicate;
use crate::condition::{BoundColumn, Comparison, Pattern, Test};
use crate::formula::{
    Computed, Formula, Function, MAX_OFFSET, Node, Zone, first_where, formula_units,
};

/// The longest IN list to convert to ranges. Searching a longer list directly is faster.
const MAX_VALUES: usize = 1000;

/// A range of integers, both ends included.
type Range = (i128, i128);

/// Rewrites `computed` as equivalent tests of its column, without functions. Returns `None` if it
/// cannot.
pub(super) fn invert(Computed { formula, test }: &Computed) -> Option<Predicate> {
    if matches!(test, Test::In(values) | Test::NotIn(values) if values.len() > MAX_VALUES) {
        return None;
    }
    if let Node::Call(Function::Substring { skip: 0, take: Some(length) }, text) = &formula.node
        && let [Formula { node: Node::Column(column), .. }] = text.as_slice()
    {
        return invert_prefix(column, *length, test);
    }
    if *test == Test::IsNull {
        let (column, _) = formula.preimage(Vec::new())?;
        return Some(Predicate::condition(column, Test::IsNull));
    }
    let (column, ranges) = formula.preimage(passing_ranges(test, formula.extent()?)?)?;
    in_ranges(column, ranges)
}

/// The ranges of integers from `lowest` to `highest` that pass `test`.
fn passing_ranges(test: &Test, (lowest, highest): Range) -> Option<Vec<Range>> {
    let whole = |values: &[Value]| -> Option<Vec<i128>> {
        values.iter().map(|value| value.as_ref().as_integer()).collect()
    };
    Some(match test {
        Test::NotNull => vec![(lowest, highest)],
        Test::Compare(comparison, value) => {
            vec![comparison.passing_range(value.as_ref().as_integer()?, (lowest, highest))]
        }
        Test::In(values) => whole(values)?.into_iter().map(|value| (value, value)).collect(),
        Test::NotIn(values) => {
            let values = whole(values)?;
            let starts = [lowest].into_iter().chain(values.iter().map(|it| it.saturating_add(1)));
            starts.zip(values.iter().map(|it| it.saturating_sub(1)).chain([highest])).collect()
        }
        _ => return None,
    })
}

/// A function call in which only one argument is not a constant. `argument` is that one, and
/// `position` is its place among the arguments.
struct Step<'a> {
    function: &'a Function,
    argument: &'a Formula,
    position: usize,
    /// The constant arguments, with a placeholder at `position`.
    values: Vec<Value>,
}

impl Step<'_> {
    fn is_monotonic(&self) -> bool {
        self.function.is_monotonic_in(self.position, &self.values)
    }

    fn at(&self, argument: i128) -> Option<i128> {
        let mut values = self.values.clone();
        values[self.position] = Value::Decimal(argument);
        self.function.apply(&values).ok()??.as_ref().as_integer()
    }
}

impl Formula {
    fn step(&self) -> Option<Step<'_>> {
        let Node::Call(function, arguments) = &self.node else { return None };
        let position = arguments.iter().position(|argument| !argument.is_constant())?;
        let values = arguments.iter().enumerate().map(|(index, argument)| match &argument.node {
            Node::Constant(value) => value.clone(),
            _ => (index == position).then_some(Value::Decimal(0)),
        });
        let values = values.collect::<Option<_>>()?;
        Some(Step { function, argument: &arguments[position], position, values })
    }

    /// The range of the formula's results. Returns `None` unless the formula is one column, wrapped
    /// only in functions that preserve order or convert to a time zone.
    fn extent(&self) -> Option<Range> {
        if let Node::Column(column) = &self.node {
            let (lowest, highest) = column.ty.integer_range()?;
            let unit = formula_units(&column.ty);
            return Some((lowest * unit, highest * unit));
        }
        let step = self.step()?;
        let (lowest, highest) = step.argument.extent()?;
        match step.function {
            Function::Local(_) => Some((lowest - MAX_OFFSET, highest + MAX_OFFSET)),
            _ if step.is_monotonic() => step.at(lowest).zip(step.at(highest)),
            _ => None,
        }
    }

    /// Returns the column that the formula reads, and the ranges of that column's stored values for
    /// which the formula's result is in `results`.
    fn preimage(&self, results: Vec<Range>) -> Option<(&BoundColumn, Vec<Range>)> {
        let (lowest, highest) = self.extent()?;
        let results = results.into_iter().map(|(from, to)| (from.max(lowest), to.min(highest)));
        let results = merged(results.collect()).into_iter();
        if let Node::Column(column) = &self.node {
            let unit = formula_units(&column.ty);
            let stored = results.map(|(from, to)| (-(-from).div_euclid(unit), to.div_euclid(unit)));
            return Some((column, merged(stored.collect())));
        }
        let step = self.step()?;
        let (lowest, highest) = step.argument.extent()?;
        let first_above =
            |result| first_where(lowest, highest, |argument| step.at(argument) > Some(result));
        step.argument.preimage(match step.function {
            Function::Local(zone) => results.flat_map(|local| instants_of(*zone, local)).collect(),
            _ => results.map(|(from, to)| (first_above(from - 1), first_above(to) - 1)).collect(),
        })
    }
}

/// Returns the instants whose local time in `zone` is in `from..=to`. They can form several ranges,
/// because local times repeat when the clocks go back.
fn instants_of(zone: Zone, (from, to): Range) -> Vec<Range> {
    let near_ends =
        [from, to].into_iter().flat_map(|end| zone.periods(end - MAX_OFFSET, end + MAX_OFFSET));
    let near_ends = near_ends
        .map(|period| (period.from.max(from - period.offset), period.to.min(to - period.offset)));
    near_ends.chain([(from + MAX_OFFSET, to - MAX_OFFSET)]).collect()
}

/// Sorts the ranges, drops the empty ones, and joins the ones that touch.
fn merged(mut ranges: Vec<Range>) -> Vec<Range> {
    ranges.retain(|(from, to)| from <= to);
    ranges.sort_unstable();
    ranges.dedup_by(|(next_from, next_to), (_, kept_to)| {
        let touches = *next_from <= *kept_to + 1;
        if touches {
            *kept_to = (*kept_to).max(*next_to);
        }
        touches
    });
    ranges
}

fn in_ranges(column: &BoundColumn, ranges: Vec<Range>) -> Option<Predicate> {
    let (lowest, _) = column.ty.integer_range()?;
    let value = |stored| Value::from_integer(&column.ty, stored);
    let compared = |comparison, limit: Option<Value>| {
        limit.map(|limit| Predicate::condition(column, Test::Compare(comparison, limit)))
    };
    let (points, ranges): (Vec<Range>, _) = ranges.into_iter().partition(|(from, to)| from == to);
    let ranges = ranges.into_iter().map(|(from, to)| {
        let from = compared(Comparison::GreaterOrEqual, value(from).filter(|_| from > lowest));
        match [from, compared(Comparison::Less, value(to + 1))] {
            [None, None] => Predicate::condition(column, Test::NotNull),
            ends => Predicate::all(ends.into_iter().flatten()),
        }
    });
    let points = Test::among(points.into_iter().filter_map(|(point, _)| value(point)));
    Some(Predicate::any(ranges.chain([Predicate::condition(column, points)])))
}

/// Rewrites a `test` of `left(column, length)` as tests of the whole column.
fn invert_prefix(column: &BoundColumn, length: usize, test: &Test) -> Option<Predicate> {
    let plain = |test| Predicate::condition(column, test);
    let text = |value: &Value| value.as_ref().to_text(&column.ty);
    let starts = |prefix: &str, wanted: bool| {
        let test = Test::Like(Pattern::starting_with(prefix));
        plain(if wanted { test } else { test.negated() })
    };
    Some(match test {
        Test::IsNull | Test::NotNull => plain(test.clone()),
        Test::Like(pattern) | Test::NotLike(pattern)
            if pattern.is_prefix_only() && pattern.prefix().chars().count() <= length =>
        {
            plain(test.clone())
        }
        Test::In(values) | Test::NotIn(values) => {
            let is_in = matches!(test, Test::In(_));
            let of_length = |wanted: Ordering| {
                values.iter().filter(move |it| text(it).chars().count().cmp(&length) == wanted)
            };
            let whole = Test::In(of_length(Ordering::Less).cloned().collect());
            let whole = plain(if is_in { whole } else { whole.negated() });
            let prefixes = of_length(Ordering::Equal).map(|it| starts(&text(it), is_in));
            Predicate::join(!is_in, prefixes.chain([whole]))
        }
        Test::Compare(comparison, limit) => {
            let full = text(limit);
            let is_low = comparison.is_upper_limit();
            let cut: String = full.chars().take(length).collect();
            // `cut` is the literal, shortened to `length` characters. Texts that start with `cut`
            // all pass or all fail, and `cut_is_low` means that they get the same result as the
            // texts below `cut`. Comparing the whole column is then wrong: `left(s, 2) <= 'ab'`
            // accepts 'abc', but `s <= 'ab'` does not. So a `LIKE` is added for those texts. In the
            // other cases, such as `left(s, 2) < 'ab'` or a literal shorter than `length`, the
            // whole column gives the same answer.
            let cut_is_low = cut != full || comparison.accepts(Ordering::Equal) == is_low;
            if cut.chars().count() < length || !cut_is_low {
                return Some(plain(test.clone()));
            }
            let side = if is_low { Comparison::Less } else { Comparison::Greater };
            let beside = plain(Test::Compare(side, cut.as_str().into()));
            Predicate::join(!is_low, [beside, starts(&cut, is_low)])
        }
        _ => return None,
    })
}
