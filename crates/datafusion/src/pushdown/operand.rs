//! The operands that a condition may use if it is to be pushed down into an Iceberg scan. An
//! operand is a column, or a function of a column that DataFusion and Growler compute alike.

use datafusion::arrow::datatypes::{DataType as A, TimeUnit};
use datafusion::logical_expr::{Expr, Operator};
use datafusion::scalar::ScalarValue;
use growler::{ColumnFilter, Schema};

use crate::scalar::scalar;

/// The units of `date_trunc` that are pushed down.
const UNITS: [&str; 8] = ["year", "quarter", "month", "week", "day", "hour", "minute", "second"];
/// The parts of `date_part` that are pushed down. Seconds, weeks and weekdays are left out, because
/// DataFusion and Growler compute them differently.
const PARTS: [&str; 7] = ["year", "quarter", "month", "day", "doy", "hour", "minute"];

pub(super) struct Operand {
    pub(super) column: ColumnFilter,
    /// The operand's type in DataFusion.
    ty: A,
}

impl Operand {
    pub(super) fn of(term: &Expr, schema: &Schema) -> Option<Self> {
        if let Some(path) = path(term) {
            let column = schema.column_at(&path).ok().filter(|it| !it.is_repeated())?;
            // Growler's lookup falls back to ignoring letter case, so it may find a different
            // column than DataFusion means. Accept only an exact match.
            column.path().map(|field| field.name.as_str()).eq(path.iter().copied()).then_some(())?;
            let ty = column.field.ty.as_primitive().map(|ty| scalar(ty, None).data_type());
            return Some(Self { column: ColumnFilter::from_path(path), ty: ty.unwrap_or(A::Null) });
        }
        match term {
            Expr::Cast(cast) => Self::of(&cast.expr, schema)?.cast(cast.field.data_type()),
            Expr::ScalarFunction(call) => match (call.name(), &call.args[..]) {
                ("to_date", [time]) => Self::of(time, schema)?.cast(&A::Date32),
                (function, [unit, time]) => {
                    let unit = unit.as_literal()?.try_as_str()??.to_lowercase();
                    Self::of(time, schema)?.date_function(function, &unit)
                }
                _ => None,
            },
            Expr::BinaryExpr(sum) if matches!(sum.op, Operator::Plus | Operator::Minus) => {
                Self::of(&sum.left, schema)?.plus_interval(sum.op, sum.right.as_literal()?)
            }
            _ => None,
        }
    }

    pub(super) fn is_floating(&self) -> bool {
        self.ty.is_floating()
    }

    /// Returns whether this is a timestamp in UTC or with no zone. Growler computes dates and hours
    /// in UTC, so it would disagree with DataFusion in any other zone.
    fn is_utc_time(&self) -> bool {
        matches!(&self.ty, A::Timestamp(_, zone) if is_utc(zone.as_deref()))
    }

    /// Translates a cast. A cast that does not change the value is dropped, since Growler compares
    /// values exactly even when their types differ.
    fn cast(self, to: &A) -> Option<Self> {
        let column = match (&self.ty, to) {
            (from, to) if from == to => self.column,
            (A::Int32, A::Int64) | (A::Int32 | A::Int64, A::Decimal128(_, 0..)) => self.column,
            (A::Decimal128(_, from), A::Decimal128(_, to)) if from <= to => self.column,
            (A::Utf8, A::Utf8View | A::LargeUtf8) | (A::Binary, A::BinaryView) => self.column,
            (A::Float32, A::Float64) => self.column.to_double(),
            (A::Timestamp(from, old), A::Timestamp(to, new))
                if from <= to && (old.is_some() || is_utc(new.as_deref())) =>
            {
                self.column
            }
            (A::Date32, A::Timestamp(_, zone)) if is_utc(zone.as_deref()) => {
                self.column.to_timestamp()
            }
            (_, A::Date32) if self.is_utc_time() => self.column.to_date(),
            _ => return None,
        };
        Some(Self { column, ty: to.clone() })
    }

    fn date_function(self, function: &str, unit: &str) -> Option<Self> {
        let has_calendar = self.is_utc_time() || self.ty == A::Date32;
        match function {
            "date_trunc" if self.is_utc_time() && UNITS.contains(&unit) => {
                Some(Self { column: self.column.date_trunc(unit), ty: self.ty })
            }
            "date_part" if has_calendar && PARTS.contains(&unit) => {
                Some(Self { column: self.column.date_part(unit), ty: A::Int32 })
            }
            _ => None,
        }
    }

    fn plus_interval(self, operator: Operator, interval: &ScalarValue) -> Option<Self> {
        const NANOS_PER_SECOND: i64 = 1_000_000_000;
        let ScalarValue::IntervalMonthDayNano(Some(interval)) = interval else { return None };
        let is_precise =
            !matches!(self.ty, A::Timestamp(TimeUnit::Second, _)) && self.is_utc_time();
        let is_fixed = interval.months == 0 && interval.nanoseconds % NANOS_PER_SECOND == 0;
        let seconds = i64::from(interval.days) * 86_400 + interval.nanoseconds / NANOS_PER_SECOND;
        let seconds = if operator == Operator::Minus { -seconds } else { seconds };
        (is_precise && is_fixed)
            .then(|| Self { column: self.column.plus_seconds(seconds), ty: self.ty })
    }
}

fn is_utc(zone: Option<&str>) -> bool {
    matches!(zone, None | Some("UTC" | "+00:00"))
}

/// If `term` is a column or a struct field, returns its path, such as `["address", "zip"]`.
fn path(term: &Expr) -> Option<Vec<&str>> {
    match term {
        Expr::Column(column) => Some(vec![column.name()]),
        Expr::ScalarFunction(call) if call.name() == "get_field" => {
            let (parent, names) = call.args.split_first()?;
            let names = names.iter().map(|name| name.as_literal()?.try_as_str()?);
            path(parent)?.into_iter().map(Some).chain(names).collect()
        }
        _ => None,
    }
}
