//! Partitions of a few rows whose times lie far from the rest: a reset clock, or a mistyped year.

use std::collections::BTreeMap;

use growler_format::calendar::{MICROS_PER_DAY, first_day_of_month};
use growler_format::words::count;
use growler_format::{PartitionField, PrimitiveType, Transform, Value, ValueRef};
use growler_plan::Finding;

use super::survey::File;
use super::thresholds::{STRAY_DAYS, STRAY_PERCENT};
use super::{Examination, Fault};

const MOST_NAMED: usize = 8;

/// A field of the current spec whose values are times.
pub(super) struct Timeline<'a> {
    spec_id: i32,
    pub(super) position: usize,
    field: &'a PartitionField,
    pub(super) ty: PrimitiveType,
}

/// The stray values of a field, with their rows.
pub(super) struct Strays<'a> {
    timeline: Timeline<'a>,
    early: BTreeMap<i64, u64>,
    late: BTreeMap<i64, u64>,
}

impl Examination<'_> {
    pub(super) fn timelines(&self) -> impl Iterator<Item = Timeline<'_>> {
        let spec = self.survey.spec();
        let fields = spec.fields.iter().zip(self.survey.metadata.partition_types(spec)).enumerate();
        let timelines = fields.map(|(position, (field, ty))| Timeline {
            spec_id: spec.spec_id,
            position,
            field,
            ty,
        });
        timelines.filter(|it| it.field.transform.is_temporal() || it.ty == PrimitiveType::Date)
    }

    pub(super) fn stray_partitions(&self) -> Vec<Strays<'_>> {
        let each = self.timelines().filter_map(|timeline| {
            let rows = timeline.rows_by_value(&self.survey.files);
            let [first, last] = self.older_days(&timeline)?;
            let mut strays = timeline.strays(&rows, self.survey.now_ms)?;
            // The filter for the strays must take no row of an older spec with them.
            strays.early.retain(|value, _| strays.timeline.day_after(*value) <= first);
            strays.late.retain(|value, _| strays.timeline.first_day(*value) > last);
            strays.retain(|_| true)
        });
        each.collect()
    }

    /// The first and the last day in the files under other specs; none if bounds do not tell.
    fn older_days(&self, timeline: &Timeline<'_>) -> Option<[i64; 2]> {
        let source =
            self.survey.columns.iter().find(|it| Some(it.id) == timeline.field.source_id)?;
        let day = |bound: &Value| {
            Some(Transform::Day.apply_ordered(&source.ty, bound.as_ref().as_integer()?) as i64)
        };
        let mut older = self.survey.files.iter().filter(|file| file.spec_id != timeline.spec_id);
        older.try_fold([i64::MAX, i64::MIN], |[first, last], file| {
            let [lower, upper] = file.bounds.get(&source.id)?;
            Some([first.min(day(lower)?), last.max(day(upper)?)])
        })
    }

    pub(super) fn strays(&self) -> Option<Fault> {
        let strays = self.stray_partitions().into_iter().next()?;
        let column = self.survey.column_name(strays.timeline.field.source_id)?;
        let filter = strays.filter(&column);
        let commands = [
            self.commands.run("scan", &["--where", &filter, "--output", "strays.parquet"]),
            self.commands.run("delete", &["--where", &filter]),
        ];
        let finding = Finding::new("stray-partitions", strays.evidence(&column));
        Some(Fault(0.45, finding.remedy("If those times are wrong, set the rows aside", commands)))
    }
}

impl<'a> Timeline<'a> {
    pub(super) fn value(&self, file: &File) -> Option<i64> {
        match file.partition.get(self.position).filter(|_| file.spec_id == self.spec_id)? {
            // Damaged metadata may hold any number.
            Some(Value::Integer(value)) => i32::try_from(*value).ok().map(i64::from),
            _ => None,
        }
    }

    pub(super) fn rows_by_value(&self, files: &[File]) -> BTreeMap<i64, u64> {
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

    /// The first day that has nothing of this value.
    fn day_after(&self, value: i64) -> i64 {
        self.first_day(value + 1).max(self.first_day(value) + 1)
    }

    /// The rest are the values of the middle rows, and whatever follows on from those.
    pub(super) fn strays(self, rows: &BTreeMap<i64, u64>, now_ms: i64) -> Option<Strays<'a>> {
        let values: Vec<(i64, u64)> = rows.iter().map(|(value, rows)| (*value, *rows)).collect();
        let few = rows.values().fold(0_u64, |sum, it| sum.saturating_add(*it)) as u128
            * u128::from(STRAY_PERCENT)
            / 100;
        let outer = |from_end: &mut dyn Iterator<Item = &(i64, u64)>| {
            let sums = from_end.scan(0, |sum, (_, rows)| {
                *sum += u128::from(*rows);
                Some(*sum)
            });
            sums.take_while(|sum| *sum <= few).count()
        };
        let mut first = outer(&mut values.iter());
        let mut last = values.len().checked_sub(outer(&mut values.iter().rev()) + 1)?;
        let days_from = |from: usize, to: usize| {
            self.first_day(values[to].0) - self.first_day(values[from].0 + 1)
        };
        let far = STRAY_DAYS.max(days_from(first, last) / 4);
        while first > 0 && days_from(first - 1, first) < far {
            first -= 1;
        }
        // Rows of the present are no strays, even after a pause.
        let today = now_ms.div_euclid(MICROS_PER_DAY / 1000);
        let is_present = |value: i64| {
            (self.first_day(value) - 1..self.first_day(value + 1) + STRAY_DAYS).contains(&today)
        };
        last = values
            .iter()
            .rposition(|(value, _)| is_present(*value))
            .map_or(last, |it| it.max(last));
        while last + 1 < values.len() && days_from(last, last + 1) < far {
            last += 1;
        }
        let [early, late] =
            [&values[..first], &values[last + 1..]].map(|it| it.iter().copied().collect());
        Strays { timeline: self, early, late }.retain(|_| true)
    }
}

impl Strays<'_> {
    /// Those of them that `keep` accepts, if there are any.
    pub(super) fn retain(mut self, keep: impl Fn(i64) -> bool) -> Option<Self> {
        self.early.retain(|value, _| keep(*value));
        self.late.retain(|value, _| keep(*value));
        (self.early.len() + self.late.len() > 0).then_some(self)
    }

    pub(super) fn holds(&self, file: &File) -> bool {
        let value = self.timeline.value(file);
        value.is_some_and(|value| self.early.contains_key(&value) || self.late.contains_key(&value))
    }

    pub(super) fn source_id(&self) -> Option<i32> {
        self.timeline.field.source_id
    }

    pub(super) fn evidence(&self, column: &str) -> String {
        let Timeline { field, ty, .. } = &self.timeline;
        let all = || self.early.iter().chain(&self.late);
        let named = all().take(MOST_NAMED).map(|(value, rows)| {
            format!(
                "{} ({})",
                field.display(ty, Some(ValueRef::Integer(*value))),
                count(*rows, "row")
            )
        });
        let more = match all().count().saturating_sub(MOST_NAMED) {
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
        let first_day = |value| self.timeline.first_day(value);
        let early = self
            .early
            .last_key_value()
            .map(|(value, _)| format!("{column} < '{}'", date(self.timeline.day_after(*value))));
        let late =
            self.late.keys().next().map(|it| format!("{column} >= '{}'", date(first_day(*it))));
        early.into_iter().chain(late).collect::<Vec<_>>().join(" OR ")
    }
}
