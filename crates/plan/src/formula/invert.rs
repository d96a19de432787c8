//! Restating a test of a function as tests of its column, which prune under every transform:
//! `year(ts) = 2026` becomes `ts >= '2026-01-01' AND ts < '2027-01-01'`.

use growler_format::Value;

use super::zone::REACH;
use super::{Computed, Formula, Function, Node, Zone, unit_of};
use crate::{BoundColumn, Comparison, Pattern, Predicate, Test};

/// A longer list is quicker to search as it is than to try as ranges, one by one.
const MOST_VALUES: usize = 1000;

/// Whole numbers, both ends included.
type Range = (i128, i128);

impl Computed {
    /// Tests of the plain column that pass exactly the same rows, if there are such.
    pub(crate) fn as_plain(&self) -> Option<Predicate> {
        if matches!(&self.test, Test::In(values) | Test::NotIn(values) if values.len() > MOST_VALUES)
        {
            return None;
        }
        if let Node::Call(Function::Substring { skip: 0, take: Some(length) }, text) =
            &self.formula.node
            && let [Formula { node: Node::Column(column), .. }] = text.as_slice()
        {
            return of_prefix(column, *length, &self.test);
        }
        let passing = match self.test {
            Test::IsNull => Vec::new(),
            _ => passing(&self.test, self.formula.extent()?)?,
        };
        let (column, ranges) = self.formula.sources_of(passing)?;
        match self.test {
            Test::IsNull => Some(Predicate::condition(column, Test::IsNull)),
            _ => within(column, ranges),
        }
    }
}

/// The ranges within `all` whose numbers pass.
fn passing(test: &Test, (lowest, highest): Range) -> Option<Vec<Range>> {
    let whole = |values: &[Value]| -> Option<Vec<i128>> {
        values.iter().map(|value| value.as_ref().as_integer()).collect()
    };
    Some(match test {
        Test::NotNull => vec![(lowest, highest)],
        Test::Compare(comparison, value) => {
            let value = value.as_ref().as_integer()?;
            vec![match comparison {
                Comparison::Less => (lowest, value.saturating_sub(1)),
                Comparison::LessOrEqual => (lowest, value),
                Comparison::Greater => (value.saturating_add(1), highest),
                Comparison::GreaterOrEqual => (value, highest),
            }]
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

/// A call of which one argument is not a constant.
struct Step<'a> {
    function: &'a Function,
    argument: &'a Formula,
    position: usize,
    values: Vec<Value>,
}

impl Step<'_> {
    fn rises(&self) -> bool {
        self.function.rises_with(self.position, &self.values)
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

    /// The whole numbers that it can be, if it is a chain of functions that can be undone.
    fn extent(&self) -> Option<Range> {
        if let Node::Column(column) = &self.node {
            let ((lowest, highest), unit) = (column.ty.integer_range()?, unit_of(&column.ty));
            return Some((lowest * unit, highest * unit));
        }
        let step = self.step()?;
        let (lowest, highest) = step.argument.extent()?;
        match step.function {
            Function::Local(_) => Some((lowest - REACH, highest + REACH)),
            _ if step.rises() => step.at(lowest).zip(step.at(highest)),
            _ => None,
        }
    }

    /// The column, and those of its stored values that give a result in one of `results`.
    fn sources_of(&self, results: Vec<Range>) -> Option<(&BoundColumn, Vec<Range>)> {
        let (lowest, highest) = self.extent()?;
        let results = results.into_iter().map(|(from, to)| (from.max(lowest), to.min(highest)));
        let results = merged(results.collect()).into_iter();
        if let Node::Column(column) = &self.node {
            let unit = unit_of(&column.ty);
            let stored = results.map(|(from, to)| (-(-from).div_euclid(unit), to.div_euclid(unit)));
            return Some((column, merged(stored.collect())));
        }
        let step = self.step()?;
        let (lowest, highest) = step.argument.extent()?;
        let first_above =
            |it| first_where(lowest, highest, |argument| step.at(argument) > Some(it));
        step.argument.sources_of(match step.function {
            Function::Local(zone) => results.flat_map(|local| instants_of(*zone, local)).collect(),
            _ => results.map(|(from, to)| (first_above(from - 1), first_above(to) - 1)).collect(),
        })
    }
}

/// The instants at which the clocks of `zone` show a time in the range. Where they go back, there
/// is a gap.
fn instants_of(zone: Zone, (from, to): Range) -> Vec<Range> {
    let near_ends = [from, to].into_iter().flat_map(|end| zone.stretches(end - REACH, end + REACH));
    let near_ends = near_ends.map(|it| (it.from.max(from - it.offset), it.to.min(to - it.offset)));
    near_ends.chain([(from + REACH, to - REACH)]).collect()
}

/// The first number of a range for which `holds` does, as it must for all later ones; else the
/// number after the range.
pub(super) fn first_where(mut from: i128, mut to: i128, holds: impl Fn(i128) -> bool) -> i128 {
    while from <= to {
        let middle = from.midpoint(to);
        if holds(middle) { to = middle - 1 } else { from = middle + 1 }
    }
    from
}

/// Rising, without empty ranges, and with those that touch made one.
fn merged(mut ranges: Vec<Range>) -> Vec<Range> {
    ranges.retain(|(from, to)| from <= to);
    ranges.sort_unstable();
    ranges.dedup_by(|next, kept| {
        let touches = next.0 <= kept.1 + 1;
        if touches {
            kept.1 = kept.1.max(next.1);
        }
        touches
    });
    ranges
}

fn within(column: &BoundColumn, ranges: Vec<Range>) -> Option<Predicate> {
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

/// `test` of the first `length` characters of `column`.
fn of_prefix(column: &BoundColumn, length: usize, test: &Test) -> Option<Predicate> {
    let plain = |test| Predicate::condition(column, test);
    let text = |value: &Value| value.as_ref().to_text(&column.ty);
    let starts = |prefix: &str, so: bool| {
        let test = Test::Like(Pattern::starting_with(prefix));
        plain(if so { test } else { test.negated() })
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
            let of_length = |wanted: std::cmp::Ordering| {
                values.iter().filter(move |it| text(it).chars().count().cmp(&length) == wanted)
            };
            let whole = Test::In(of_length(std::cmp::Ordering::Less).cloned().collect());
            let whole = plain(if is_in { whole } else { whole.negated() });
            let prefixes = of_length(std::cmp::Ordering::Equal).map(|it| starts(&text(it), is_in));
            Predicate::join(!is_in, prefixes.chain([whole]))
        }
        Test::Compare(comparison, limit) => {
            let (full, is_low) = (text(limit), comparison.wants_low_values());
            let cut: String = full.chars().take(length).collect();
            // Whether what starts with `cut` counts as low, though it may sort after it.
            let cut_is_low = cut != full || comparison.accepts(std::cmp::Ordering::Equal) == is_low;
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
