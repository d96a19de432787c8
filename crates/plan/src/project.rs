//! Turning a filter on columns into one on partition values.

use std::sync::Arc;

use foldhash::HashMap;
use growler_format::{PartitionField, PartitionSpec, PrimitiveType, Transform, Value, ValueRef};

use crate::{BoundColumn, Comparison, Condition, Pattern, Predicate, Statistics, Test, Verdict};

/// A filter as the fields of one partition spec see it.
#[derive(Debug)]
pub struct Projection {
    /// Holds the tests whose addresses are the keys below.
    filter: Predicate,
    inclusive: Predicate,
    by_test: HashMap<usize, Outcomes>,
}

/// The partitions in which a row may pass a test, and those in which one may fail it.
#[derive(Debug)]
struct Outcomes {
    may_pass: Predicate,
    /// Absent if `may_pass` tells this too, by holding for all of a partition's rows.
    may_fail: Option<Predicate>,
}

impl Projection {
    /// Projects `filter` onto `spec`.
    pub fn new(filter: &Predicate, spec: &PartitionSpec) -> Self {
        let projected = filter.tests().into_iter().filter_map(|test| {
            let outcomes = match test {
                Predicate::Condition(condition) => Outcomes::new(condition, spec)?,
                Predicate::Computed(it) => Outcomes { may_pass: it.project(spec)?, may_fail: None },
                _ => return None,
            };
            Some((address(test), outcomes))
        });
        let by_test: HashMap<usize, Outcomes> = projected.collect();
        let inclusive = filter.rewrite(&mut |test| {
            by_test.get(&address(test)).map_or(Predicate::True, |it| it.may_pass.clone())
        });
        Self { filter: filter.clone(), inclusive, by_test }
    }

    /// A predicate on partition fields that holds wherever a row may match.
    pub fn inclusive(&self) -> &Predicate {
        &self.inclusive
    }

    /// What is left of the filter for the rows of one partition, of which `columns` may know more.
    pub fn residual(&self, partition: &impl Statistics, columns: &impl Statistics) -> Predicate {
        self.filter.simplify(|test| {
            match self.by_test.get(&address(test)).map(|it| it.evaluate(partition)) {
                None | Some(Verdict::Some) => test.evaluate(columns),
                Some(settled) => settled,
            }
        })
    }
}

impl Outcomes {
    fn new(condition: &Condition, spec: &PartitionSpec) -> Option<Self> {
        let fields = spec.fields.iter().filter_map(|it| Projector::new(it, &condition.column));
        let fields: Vec<Projector<'_>> = fields.collect();
        (!fields.is_empty()).then(|| Self {
            may_pass: Predicate::all(fields.iter().map(|it| it.may_pass(&condition.test))),
            may_fail: Some(Predicate::all(fields.iter().map(|it| it.may_fail(&condition.test)))),
        })
    }

    #[inline]
    fn evaluate(&self, partition: &impl Statistics) -> Verdict {
        match (self.may_pass.evaluate(partition), &self.may_fail) {
            (verdict @ Verdict::None, _) | (verdict, None) => verdict,
            (_, Some(may_fail)) if may_fail.evaluate(partition) == Verdict::None => Verdict::All,
            _ => Verdict::Some,
        }
    }
}

fn address(test: &Predicate) -> usize {
    match test {
        Predicate::Condition(condition) => Arc::as_ptr(condition).addr(),
        Predicate::Computed(computed) => Arc::as_ptr(computed).addr(),
        _ => 0,
    }
}

/// Projects tests of a source column onto one partition field.
struct Projector<'a> {
    transform: &'a Transform,
    source: &'a PrimitiveType,
    field: BoundColumn,
}

impl<'a> Projector<'a> {
    fn new(field: &'a PartitionField, source: &'a BoundColumn) -> Option<Self> {
        if field.source_id != Some(source.id) || field.transform == Transform::Void {
            return None;
        }
        let column = source.as_partition_field(field)?;
        Some(Self { transform: &field.transform, source: &source.ty, field: column })
    }

    fn test(&self, test: Test) -> Predicate {
        Predicate::condition(&self.field, test)
    }

    fn may_fail(&self, test: &Test) -> Predicate {
        let also = |fails: bool, test| if fails { self.test(test) } else { Predicate::False };
        Predicate::any([
            self.may_pass(&test.clone().negated()),
            self.may_fail_a_second_early(test),
            also(!test.passes(None), Test::IsNull),
            also(
                self.source.is_floating() && !test.passes(Some(ValueRef::Float(f64::NAN))),
                Test::IsNan,
            ),
        ])
    }

    /// A row that Java has [filed a second early](Self::as_java_times) may be in a partition that
    /// lies wholly below the literal, and yet fail.
    fn may_fail_a_second_early(&self, test: &Test) -> Predicate {
        match (test, self.ticks_per_second()) {
            (Test::Compare(comparison, Value::Integer(time @ ..0)), Some(second))
                if comparison.wants_low_values() =>
            {
                self.range(Comparison::GreaterOrEqual, time.saturating_sub(second).into())
            }
            _ => Predicate::False,
        }
    }

    fn may_pass(&self, test: &Test) -> Predicate {
        match (self.transform, test) {
            (Transform::Identity, _) | (_, Test::IsNull | Test::NotNull) => self.test(test.clone()),
            (_, Test::In(values)) => {
                self.test(Test::among(values.iter().flat_map(|it| self.stored_as(it))))
            }
            (Transform::Truncate(width), Test::Compare(comparison, Value::Bytes(bytes))) => {
                let prefix =
                    Value::Bytes(ValueRef::prefix(self.source, bytes, *width as usize).into());
                let closed = if comparison.wants_low_values() {
                    Comparison::LessOrEqual
                } else {
                    Comparison::GreaterOrEqual
                };
                self.test(Test::Compare(closed, prefix))
            }
            (Transform::Truncate(width), Test::Like(pattern)) => {
                let prefix: String = pattern.prefix().chars().take(*width as usize).collect();
                self.test(match prefix.chars().count() == *width as usize {
                    true => Test::In(vec![prefix.as_str().into()]),
                    false => Test::Like(Pattern::starting_with(&prefix)),
                })
            }
            (Transform::Truncate(width), Test::NotLike(pattern))
                if pattern.is_prefix_only()
                    && pattern.prefix().chars().count() <= *width as usize =>
            {
                self.test(test.clone())
            }
            (Transform::Bucket(_), _) => self.test(Test::NotNull),
            (_, Test::Compare(comparison, literal)) => match literal.as_ref().as_integer() {
                Some(stored) => self.range(*comparison, stored),
                None => self.test(Test::NotNull),
            },
            _ => self.test(Test::NotNull),
        }
    }

    /// The partition values under which some writer may have filed a row holding `value`.
    fn stored_as(&self, value: &Value) -> impl Iterator<Item = Value> + use<> {
        let Some(stored) =
            value.as_ref().as_integer().filter(|_| !matches!(self.transform, Transform::Bucket(_)))
        else {
            return [self.transform.apply(self.source, value.as_ref()).ok().flatten(), None, None]
                .into_iter()
                .flatten();
        };
        let result = self.transform.apply_ordered(self.source, stored);
        [
            Some(self.wrapped(result)),
            Some(
                self.wrapped(self.transform.apply_ordered(self.source, self.as_java_times(stored))),
            ),
            self.may_be_one_too_high(result).then(|| self.wrapped(result + 1)),
        ]
        .into_iter()
        .flatten()
    }

    fn range(&self, comparison: Comparison, literal: i128) -> Predicate {
        let Some((lowest, highest)) = self.source.integer_range() else {
            return self.test(Test::NotNull);
        };
        let (from, to) = match comparison {
            Comparison::Less => (lowest, literal - 1),
            Comparison::LessOrEqual => (lowest, literal),
            Comparison::Greater => (literal + 1, highest),
            Comparison::GreaterOrEqual => (literal, highest),
        };
        if from > to {
            return Predicate::False;
        }
        let [from, to] = [self.as_java_times(from), to]
            .map(|end| self.transform.apply_ordered(self.source, end));
        let range = if comparison.wants_low_values() {
            Test::Compare(
                Comparison::LessOrEqual,
                self.clamped(to + i128::from(self.may_be_one_too_high(to))),
            )
        } else {
            Test::Compare(Comparison::GreaterOrEqual, self.clamped(from))
        };
        let overflows = matches!(self.transform, Transform::Truncate(_))
            && self.wrapped(from) != self.clamped(from);
        Predicate::any([
            self.test(range),
            self.test(Test::In(overflows.then(|| self.wrapped(from)).into_iter().collect())),
        ])
    }

    /// Java takes the last tick of each second before 1970 for that of the second before, and so
    /// files 1969-12-31T00:00:00.999999 under 30 December.
    fn as_java_times(&self, stored: i128) -> i128 {
        match self.ticks_per_second().map(i128::from) {
            Some(second) if stored < 0 && (stored + 1) % second == 0 => {
                (stored - second).max(i64::MIN.into())
            }
            _ => stored,
        }
    }

    /// `None` unless the field is a time transform of a timestamp.
    fn ticks_per_second(&self) -> Option<i64> {
        let ticks = self.source.ticks_per_microsecond().filter(|_| self.transform.is_temporal())?;
        Some(ticks * 1_000_000)
    }

    /// Java up to 0.10 rounded times before 1970 up, except for the day of a date.
    fn may_be_one_too_high(&self, result: i128) -> bool {
        result < 0
            && self.transform.is_temporal()
            && (self.transform, self.source) != (&Transform::Day, &PrimitiveType::Date)
    }

    /// Java lets a result that its type cannot hold wrap round, as when the lowest int is
    /// truncated.
    fn wrapped(&self, result: i128) -> Value {
        match self.field.ty {
            PrimitiveType::Decimal { .. } => Value::Decimal(result),
            PrimitiveType::Long => Value::Integer(result as i64),
            _ => Value::Integer((result as i32).into()),
        }
    }

    fn clamped(&self, result: i128) -> Value {
        match (&self.field.ty, self.field.ty.integer_range()) {
            (PrimitiveType::Decimal { .. }, _) | (_, None) => self.wrapped(result),
            (_, Some((lowest, highest))) => self.wrapped(result.clamp(lowest, highest)),
        }
    }
}
