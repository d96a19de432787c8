//! What a condition tests: a column, or a function of one that both engines work out alike.

use std::fmt;

use datafusion::arrow::datatypes::{DataType as A, TimeUnit};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use datafusion::scalar::ScalarValue;
use growler::Schema;

use crate::scalar::{identifier, scalar};

const UNITS: [&str; 8] = ["year", "quarter", "month", "week", "day", "hour", "minute", "second"];
/// Not `second`, weeks and days of the week, which the engines count in different ways.
const PARTS: [&str; 6] = ["year", "quarter", "month", "day", "hour", "minute"];

pub(super) struct Subject {
    /// As a filter spells it.
    text: String,
    /// As DataFusion has it.
    ty: A,
}

impl Subject {
    pub(super) fn of(term: &Expr, schema: &Schema) -> Option<Self> {
        if let Some(path) = path(term) {
            let column = schema.column_at(&path).ok().filter(|it| !it.is_repeated())?;
            // Growler would also take a name in another case.
            column.path().map(|field| field.name.as_str()).eq(path.iter().copied()).then_some(())?;
            let ty = column.field.ty.as_primitive().map(|ty| scalar(ty, None).data_type());
            let text = path.into_iter().map(identifier).collect::<Vec<_>>().join(".");
            return Some(Self { text, ty: ty.unwrap_or(A::Null) });
        }
        match term {
            Expr::Cast(cast) => Self::of(&cast.expr, schema)?.cast(cast.field.data_type()),
            Expr::ScalarFunction(call) => match (call.name(), &call.args[..]) {
                ("to_date", [time]) => Self::of(time, schema)?.cast(&A::Date32),
                (function, [unit, time]) => {
                    let unit = unit.as_literal()?.try_as_str()??.to_lowercase();
                    Self::of(time, schema)?.on_calendar(function, &unit)
                }
                _ => None,
            },
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: op @ (Operator::Plus | Operator::Minus),
                right,
            }) => Self::of(left, schema)?.shifted(*op, right.as_literal()?),
            _ => None,
        }
    }

    pub(super) fn is_floating(&self) -> bool {
        self.ty.is_floating()
    }

    /// Growler's calendar is UTC's.
    fn is_utc_time(&self) -> bool {
        matches!(&self.ty, A::Timestamp(_, zone) if is_utc(zone.as_deref()))
    }

    /// Growler compares with any literal exactly, so a cast that keeps the value can be left out.
    fn cast(self, to: &A) -> Option<Self> {
        let text = match (&self.ty, to) {
            (from, to) if from == to => self.text,
            (A::Int32, A::Int64) | (A::Int32 | A::Int64, A::Decimal128(_, 0..)) => self.text,
            (A::Decimal128(_, from), A::Decimal128(_, to)) if from <= to => self.text,
            (A::Utf8, A::Utf8View | A::LargeUtf8) | (A::Binary, A::BinaryView) => self.text,
            (A::Float32, A::Float64) => format!("CAST({self} AS DOUBLE)"),
            (A::Timestamp(from, old), A::Timestamp(to, new))
                if from <= to && (old.is_some() || is_utc(new.as_deref())) =>
            {
                self.text
            }
            (A::Date32, A::Timestamp(_, zone)) if is_utc(zone.as_deref()) => {
                format!("CAST({self} AS TIMESTAMP)")
            }
            (_, A::Date32) if self.is_utc_time() => format!("date({self})"),
            _ => return None,
        };
        Some(Self { text, ty: to.clone() })
    }

    fn on_calendar(self, function: &str, unit: &str) -> Option<Self> {
        let has_calendar = self.is_utc_time() || self.ty == A::Date32;
        let (text, ty) = match function {
            "date_trunc" if self.is_utc_time() && UNITS.contains(&unit) => {
                (format!("date_trunc('{unit}', {self})"), self.ty)
            }
            "date_part" if has_calendar && PARTS.contains(&unit) => {
                (format!("{unit}({self})"), A::Int32)
            }
            "date_part" if has_calendar && unit == "doy" => {
                (format!("dayofyear({self})"), A::Int32)
            }
            _ => return None,
        };
        Some(Self { text, ty })
    }

    fn shifted(self, operator: Operator, interval: &ScalarValue) -> Option<Self> {
        const NANOS_PER_SECOND: i64 = 1_000_000_000;
        let ScalarValue::IntervalMonthDayNano(Some(interval)) = interval else { return None };
        let is_fine = !matches!(self.ty, A::Timestamp(TimeUnit::Second, _)) && self.is_utc_time();
        let is_fixed = interval.months == 0 && interval.nanoseconds % NANOS_PER_SECOND == 0;
        let seconds = i64::from(interval.days) * 86_400 + interval.nanoseconds / NANOS_PER_SECOND;
        let text = format!("({self} {operator} INTERVAL '{seconds} seconds')");
        (is_fine && is_fixed).then_some(Self { text, ty: self.ty })
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

fn is_utc(zone: Option<&str>) -> bool {
    matches!(zone, None | Some("UTC" | "+00:00"))
}

/// The names that lead to a column, or to a field of a struct.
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
