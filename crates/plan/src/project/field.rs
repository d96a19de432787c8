//! Projecting a test of a column through one partition transform.

use growler_format::{PartitionField, PrimitiveType, Transform, Value, ValueRef};

use crate::condition::{BoundColumn, Comparison, Pattern, Test};
use crate::predicate::Predicate;

pub(super) struct FieldProjector<'a> {
    transform: &'a Transform,
    source: &'a PrimitiveType,
    field: BoundColumn,
}

impl<'a> FieldProjector<'a> {
    pub(super) fn new(field: &'a PartitionField, source: &'a BoundColumn) -> Option<Self> {
        if field.source_id != Some(source.id) || field.transform == Transform::Void {
            return None;
        }
        let column = source.as_partition_field(field)?;
        Some(Self { transform: &field.transform, source: &source.ty, field: column })
    }

    fn test(&self, test: Test) -> Predicate {
        Predicate::condition(&self.field, test)
    }

    /// Returns a predicate that matches the partitions in which a row may fail `test`.
    pub(super) fn may_fail(&self, test: &Test) -> Predicate {
        let also = |fails: bool, test| if fails { self.test(test) } else { Predicate::False };
        let nan_fails = self.source.is_floating() && !test.passes(Some(ValueRef::Float(f64::NAN)));
        Predicate::any([
            self.may_pass(&test.clone().negated()),
            self.may_fail_a_second_early(test),
            also(!test.passes(None), Test::IsNull),
            also(nan_fails, Test::IsNan),
        ])
    }

    /// For a `<` or `<=` test of a time before 1970, matches the partitions from one second before
    /// that time onwards. A row that fails the test can be in so early a partition because Iceberg
    /// Java [partitions some times as if they were a second earlier](Self::as_java_times). For any
    /// other test, matches nothing.
    fn may_fail_a_second_early(&self, test: &Test) -> Predicate {
        match (test, self.ticks_per_second()) {
            (Test::Compare(comparison, Value::Integer(time @ ..0)), Some(second))
                if comparison.is_upper_limit() =>
            {
                self.range(Comparison::GreaterOrEqual, time.saturating_sub(second).into())
            }
            _ => Predicate::False,
        }
    }

    /// Returns a predicate that matches the partitions in which a row may pass `test`.
    pub(super) fn may_pass(&self, test: &Test) -> Predicate {
        match (self.transform, test) {
            (Transform::Identity, _) | (_, Test::IsNull | Test::NotNull) => self.test(test.clone()),
            (_, Test::In(values)) => {
                self.test(Test::among(values.iter().flat_map(|value| self.partitions_of(value))))
            }
            (Transform::Truncate(width), Test::Compare(comparison, Value::Bytes(bytes))) => {
                let prefix =
                    Value::Bytes(ValueRef::prefix(self.source, bytes, *width as usize).into());
                let closed = if comparison.is_upper_limit() {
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
            _ if !self.transform.preserves_order() => self.test(Test::NotNull),
            (_, Test::Compare(comparison, literal)) => match literal.as_ref().as_integer() {
                Some(stored) => self.range(*comparison, stored),
                None => self.test(Test::NotNull),
            },
            _ => self.test(Test::NotNull),
        }
    }

    /// Every partition value that some engine may have given to a row that holds `value`.
    fn partitions_of(&self, value: &Value) -> impl Iterator<Item = Value> + use<> {
        let candidates = match value.as_ref().as_integer() {
            Some(stored) if self.transform.preserves_order() => {
                let result = self.transform.apply_ordered(self.source, stored);
                let in_java = self.transform.apply_ordered(self.source, self.as_java_times(stored));
                let rounded_up = self.may_be_one_too_high(result).then(|| self.wrapped(result + 1));
                [Some(self.wrapped(result)), Some(self.wrapped(in_java)), rounded_up]
            }
            _ => [self.transform.apply(self.source, value.as_ref()).ok().flatten(), None, None],
        };
        candidates.into_iter().flatten()
    }

    /// Projects a comparison with an integer, date or time through a transform that keeps order.
    fn range(&self, comparison: Comparison, literal: i128) -> Predicate {
        let Some(all) = self.source.integer_range() else {
            return self.test(Test::NotNull);
        };
        let (from, to) = comparison.passing_range(literal, all);
        if from > to {
            return Predicate::False;
        }
        let [from, to] = [self.as_java_times(from), to]
            .map(|end| self.transform.apply_ordered(self.source, end));
        let range = if comparison.is_upper_limit() {
            let last = to + i128::from(self.may_be_one_too_high(to));
            Test::Compare(Comparison::LessOrEqual, self.clamped(last))
        } else {
            Test::Compare(Comparison::GreaterOrEqual, self.clamped(from))
        };
        let overflows = matches!(self.transform, Transform::Truncate(_))
            && self.wrapped(from) != self.clamped(from);
        let wrapped = Vec::from_iter(overflows.then(|| self.wrapped(from)));
        Predicate::any([self.test(range), self.test(Test::In(wrapped))])
    }

    /// Returns the time that Iceberg Java uses in place of `stored` when it computes a partition.
    /// Before 1970, Java treats the last microsecond (or nanosecond) of each second as one second
    /// earlier. So 1969-12-31T00:00:00.999999 lands in the partition of 30 December.
    fn as_java_times(&self, stored: i128) -> i128 {
        match self.ticks_per_second().map(i128::from) {
            Some(second) if stored < 0 && (stored + 1) % second == 0 => {
                (stored - second).max(i64::MIN.into())
            }
            _ => stored,
        }
    }

    /// Returns the timestamp column's units per second, or `None` unless the transform is temporal.
    fn ticks_per_second(&self) -> Option<i64> {
        let ticks = self.source.ticks_per_microsecond().filter(|_| self.transform.is_temporal())?;
        Some(ticks * 1_000_000)
    }

    /// Whether a row that belongs in partition `result` may be stored in `result + 1`. Iceberg Java
    /// up to 0.10 did that, because it rounded times before 1970 up.
    fn may_be_one_too_high(&self, result: i128) -> bool {
        result < 0
            && self.transform.is_temporal()
            && (self.transform, self.source) != (&Transform::Day, &PrimitiveType::Date)
    }

    /// Converts `result` to the field's type, wrapping on overflow as Java does.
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
