//! The check of `Table::doctor` for stray partitions. A stray partition holds a few rows whose
//! times lie far from the table's other rows, as after a reset clock or a mistyped year.

use std::collections::BTreeMap;

use growler_format::calendar::{MICROS_PER_DAY, first_day_of_month};
use growler_format::words::count;
use growler_format::{PartitionField, PrimitiveType, Transform, Value, ValueRef};
use growler_plan::{Action, Finding};

use super::Problem;
use super::inventory::{FileInfo, Inventory};
use super::thresholds::{STRAY_DAYS, STRAY_PERCENT};

const MAX_NAMED: usize = 8;

/// A field of the current partition spec whose values are years, months, days or hours.
pub(super) struct TimeField<'a> {
    spec_id: i32,
    pub(super) position: usize,
    field: &'a PartitionField,
    pub(super) ty: PrimitiveType,
}

/// The stray partition values of one time field, each with its row count. The `early` values lie
/// before the table's other rows, and the `late` values after them.
pub(super) struct Strays<'a> {
    time_field: TimeField<'a>,
    early: BTreeMap<i64, u64>,
    late: BTreeMap<i64, u64>,
}

impl Inventory {
    pub(super) fn time_fields(&self) -> impl Iterator<Item = TimeField<'_>> {
        let spec = self.spec();
        let fields = spec.fields.iter().zip(self.metadata.partition_types(spec)).enumerate();
        fields.filter_map(|(position, (field, ty))| {
            let is_time = field.transform.is_temporal() || ty == PrimitiveType::Date;
            is_time.then_some(TimeField { spec_id: spec.spec_id, position, field, ty })
        })
    }

    pub(super) fn stray_partitions(&self) -> Vec<Strays<'_>> {
        let each = self.time_fields().filter_map(|time_field| {
            let rows = time_field.rows_by_value(&self.files);
            let [first, last] = self.older_days(&time_field)?;
            let mut strays = time_field.strays(&rows, self.now_ms)?;
            // The report suggests a delete filter that matches every time up to the last early
            // stray, and from the first late stray on. That filter must not match rows under an
            // older spec. Those rows lie in the days `first..=last`, so keep only the strays
            // outside that range.
            strays.early.retain(|value, _| strays.time_field.day_after(*value) <= first);
            strays.late.retain(|value, _| strays.time_field.first_day(*value) > last);
            strays.retain(|_| true)
        });
        each.collect()
    }

    /// Returns the first and last day in the files under other specs, or `None` if any of those
    /// files lacks bounds.
    fn older_days(&self, time_field: &TimeField<'_>) -> Option<[i64; 2]> {
        let source = self.columns.iter().find(|it| Some(it.id) == time_field.field.source_id)?;
        let day = |bound: &Value| {
            Some(Transform::Day.apply_ordered(&source.ty, bound.as_ref().as_integer()?) as i64)
        };
        let mut older = self.files.iter().filter(|file| file.spec_id != time_field.spec_id);
        older.try_fold([i64::MAX, i64::MIN], |[first, last], file| {
            let [lower, upper] = file.bounds.get(&source.id)?;
            Some([first.min(day(lower)?), last.max(day(upper)?)])
        })
    }

    pub(super) fn strays(&self) -> Option<Problem> {
        let strays = self.stray_partitions().into_iter().next()?;
        let column = self.column_name(strays.source_id())?;
        let filter = strays.filter(&column);
        let actions = [Action::ExportStrays(filter.clone()), Action::Delete(filter)];
        let finding = Finding::new("stray-partitions", strays.evidence(&column));
        let finding = finding.with_remedy("If those times are wrong, set the rows aside", actions);
        Some(Problem { severity: 0.45, finding })
    }
}

impl<'a> TimeField<'a> {
    pub(super) fn value(&self, file: &FileInfo) -> Option<i64> {
        match file.partition.get(self.position).filter(|_| file.spec_id == self.spec_id)? {
            // A valid value fits in 32 bits. Ignore a larger one from damaged metadata, since it
            // could overflow the date arithmetic.
            Some(Value::Integer(value)) => i32::try_from(*value).ok().map(i64::from),
            _ => None,
        }
    }

    pub(super) fn rows_by_value(&self, files: &[FileInfo]) -> BTreeMap<i64, u64> {
        let mut rows = BTreeMap::new();
        for (value, file) in files.iter().filter_map(|file| Some((self.value(file)?, file))) {
            *rows.entry(value).or_default() += file.rows;
        }
        rows
    }

    fn first_day(&self, value: i64) -> i64 {
        match self.field.transform {
            Transform::Hour => value.div_euclid(24),
            Transform::Month => first_day_of_month(value).unwrap_or(value * 31),
            Transform::Year => first_day_of_month(value * 12).unwrap_or(value * 366),
            _ => value,
        }
    }

    /// The first day that lies wholly after the partition `value`.
    fn day_after(&self, value: i64) -> i64 {
        self.first_day(value + 1).max(self.first_day(value) + 1)
    }

    /// Finds the stray partition values, given the row count of each value.
    ///
    /// First, the earliest and the latest values are set aside, up to [`STRAY_PERCENT`] of the rows
    /// at each end. The remaining values are the table's main body. The body is then extended
    /// outwards one value at a time, until it meets a long gap in time. The values beyond that gap
    /// are stray.
    pub(super) fn strays(self, rows: &BTreeMap<i64, u64>, now_ms: i64) -> Option<Strays<'a>> {
        let values: Vec<i64> = rows.keys().copied().collect();
        let all_rows = rows.values().copied().fold(0, u64::saturating_add);
        let few = u128::from(all_rows) * u128::from(STRAY_PERCENT) / 100;
        let outer = |from_end: &mut dyn Iterator<Item = &u64>| {
            let sums = from_end.scan(0, |sum, rows| {
                *sum += u128::from(*rows);
                Some(*sum)
            });
            sums.take_while(|sum| *sum <= few).count()
        };
        let mut first = outer(&mut rows.values());
        let mut last = values.len().checked_sub(outer(&mut rows.values().rev()) + 1)?;
        let days_from =
            |from: usize, to: usize| self.first_day(values[to]) - self.first_day(values[from] + 1);
        let far = STRAY_DAYS.max(days_from(first, last) / 4);
        while first > 0 && days_from(first - 1, first) < far {
            first -= 1;
        }
        // Extend the main body to any recent partition, so that rows written after a long pause are
        // not taken for strays.
        let today = now_ms.div_euclid(MICROS_PER_DAY / 1000);
        let is_present = |value: i64| {
            (self.first_day(value) - 1..self.first_day(value + 1) + STRAY_DAYS).contains(&today)
        };
        last = last.max(values.iter().rposition(|value| is_present(*value)).unwrap_or(0));
        while last + 1 < values.len() && days_from(last, last + 1) < far {
            last += 1;
        }
        let [early, late] = [&values[..first], &values[last + 1..]]
            .map(|outside| outside.iter().map(|value| (*value, rows[value])).collect());
        Strays { time_field: self, early, late }.retain(|_| true)
    }
}

impl Strays<'_> {
    /// Keeps the values that `keep` accepts. Returns `None` if no value is left.
    pub(super) fn retain(mut self, keep: impl Fn(i64) -> bool) -> Option<Self> {
        self.early.retain(|value, _| keep(*value));
        self.late.retain(|value, _| keep(*value));
        (self.early.len() + self.late.len() > 0).then_some(self)
    }

    /// Keeps only the values that are keys of `rows`, and replaces their row counts with those in
    /// `rows`. Returns `None` if no value is left.
    pub(super) fn among(mut self, rows: &BTreeMap<i64, u64>) -> Option<Self> {
        for (value, count) in self.early.iter_mut().chain(&mut self.late) {
            *count = rows.get(value).copied().unwrap_or(0);
        }
        self.retain(|value| rows.contains_key(&value))
    }

    pub(super) fn holds(&self, file: &FileInfo) -> bool {
        let value = self.time_field.value(file);
        value.is_some_and(|value| self.early.contains_key(&value) || self.late.contains_key(&value))
    }

    pub(super) fn source_id(&self) -> Option<i32> {
        self.time_field.field.source_id
    }

    pub(super) fn evidence(&self, column: &str) -> String {
        let TimeField { field, ty, .. } = &self.time_field;
        let all = || self.early.iter().chain(&self.late);
        let named = all().take(MAX_NAMED).map(|(value, rows)| {
            let name = field.display(ty, Some(ValueRef::Integer(*value)));
            format!("{name} ({})", count(*rows, "row"))
        });
        let more = match all().count().saturating_sub(MAX_NAMED) {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        format!(
            "{} far from the rest in {column}: {}{more}",
            count(all().count() as u64, "stray partition"),
            named.collect::<Vec<_>>().join(", ")
        )
    }

    fn filter(&self, column: &str) -> String {
        let date = |day: i64| ValueRef::Integer(day).to_text(&PrimitiveType::Date);
        let end = self.early.keys().next_back().map(|value| self.time_field.day_after(*value));
        let start = self.late.keys().next().map(|value| self.time_field.first_day(*value));
        let early = end.map(|day| format!("{column} < '{}'", date(day)));
        let late = start.map(|day| format!("{column} >= '{}'", date(day)));
        early.into_iter().chain(late).collect::<Vec<_>>().join(" OR ")
    }
}
