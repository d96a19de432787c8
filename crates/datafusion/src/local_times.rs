//! An analyzer rule that makes a query fail if DataFusion would use the wrong time zone offset.
//!
//! For any time after 2099, Arrow uses the offset that the zone has at the end of 2099, and so
//! misses daylight saving. The rule therefore adds a check for such times to each conversion to or
//! from local time in a zone with daylight saving. It also checks text that is parsed as a time,
//! since the text can name a zone too.

use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, make_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, FieldRef, Int64Type, TimeUnit};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::utils::take_function_args;
use datafusion::common::{DFSchema, exec_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::{
    Cast, ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, ReturnFieldArgs,
    ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TryCast, Volatility, expr_fn,
};
use datafusion::optimizer::AnalyzerRule;
use growler_plan::DaylightSaving;

use crate::rewrite::rewrite_expressions;

/// Prefixes of the names of the functions that convert to or from local time.
const LOCAL_TIME_FUNCTIONS: [&str; 7] = [
    "array_to_string",
    "date_part",
    "date_trunc",
    "to_char",
    "to_date",
    "to_local_time",
    "to_time",
];
/// Prefixes of the names of the functions that parse text as a time.
const PARSING_FUNCTIONS: [&str; 3] = ["to_date", "to_timestamp", "to_unixtime"];

#[derive(Debug)]
pub(crate) struct CheckLocalTimes;

impl AnalyzerRule for CheckLocalTimes {
    fn analyze(&self, plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
        let zone =
            config.execution.time_zone.as_deref().filter(|it| DaylightSaving::of(it).is_some());
        let check = |expr, schema: &DFSchema| {
            with_checks(expr, schema)?
                .transform_data(|expr| with_checked_seconds(expr, zone, schema))
        };
        plan.transform_up_with_subqueries(|node| rewrite_expressions(node, check)).data()
    }

    fn name(&self) -> &str {
        "check_local_times"
    }
}

/// Adds checks to `expr` if it uses local time or parses a time. Each argument that could hold a
/// time which DataFusion gets wrong is wrapped in a [`LocalTimeCheck`]. The result of `expr` is
/// treated in the same way.
fn with_checks(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let has_type = |expr: &Expr, test: fn(&DataType) -> bool| {
        expr.get_type(schema).is_ok_and(|ty| holds(&ty, test))
    };
    let is_instant =
        |ty: &DataType| matches!(ty, DataType::Timestamp(_, Some(_))) || ty.is_numeric();
    let is_interval = |ty: &DataType| matches!(ty, DataType::Interval(_));
    let uses_local_time = match &expr {
        Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field }) => {
            !is_instant(field.data_type()) || !expr.get_type(schema).is_ok_and(|ty| is_instant(&ty))
        }
        Expr::ScalarFunction(call) => {
            LOCAL_TIME_FUNCTIONS.iter().any(|name| call.name().starts_with(name))
        }
        Expr::BinaryExpr(sum) if matches!(sum.op, Operator::Plus | Operator::Minus) => {
            has_type(&sum.left, is_interval) || has_type(&sum.right, is_interval)
        }
        _ => false,
    };
    let parses_text = match &expr {
        Expr::Cast(Cast { field, .. }) | Expr::TryCast(TryCast { field, .. }) => {
            holds(field.data_type(), DataType::is_temporal)
        }
        Expr::ScalarFunction(call) => {
            PARSING_FUNCTIONS.iter().any(|name| call.name().starts_with(name))
        }
        _ => false,
    };
    if !uses_local_time && !parses_text {
        return Ok(Transformed::no(expr));
    }
    let checked = |expr: Expr| {
        let is_suspect = match &expr {
            Expr::Literal(value, _) if value.data_type().is_string() => {
                value.try_as_str().flatten().and_then(late_zone_in).is_some() && parses_text
            }
            _ => {
                (uses_local_time && has_type(&expr, |ty| daylight_saving(ty).is_some()))
                    || (parses_text && has_type(&expr, is_text))
            }
        };
        Ok(match is_suspect {
            true => Transformed::yes(local_time_check().call(vec![expr])),
            false => Transformed::no(expr),
        })
    };
    expr.map_children(checked)?.transform_data(checked)
}

/// Checks the result of `to_unixtime` on text, which it reads in the session's `zone`.
fn with_checked_seconds(
    expr: Expr,
    zone: Option<&str>,
    schema: &DFSchema,
) -> Result<Transformed<Expr>> {
    let (Expr::ScalarFunction(call), Some(zone)) = (&expr, zone) else {
        return Ok(Transformed::no(expr));
    };
    let takes_text =
        call.args.first().is_some_and(|it| it.get_type(schema).is_ok_and(|ty| is_text(&ty)));
    if call.name() != "to_unixtime" || !takes_text {
        return Ok(Transformed::no(expr));
    }
    let time = expr_fn::cast(expr, DataType::Timestamp(TimeUnit::Second, Some(zone.into())));
    Ok(Transformed::yes(expr_fn::cast(local_time_check().call(vec![time]), DataType::Int64)))
}

/// Whether `ty`, or any type inside it, passes `test`.
fn holds(ty: &DataType, test: fn(&DataType) -> bool) -> bool {
    match ty {
        DataType::List(it)
        | DataType::LargeList(it)
        | DataType::FixedSizeList(it, _)
        | DataType::Map(it, _) => holds(it.data_type(), test),
        DataType::Struct(fields) => fields.iter().any(|it| holds(it.data_type(), test)),
        other => test(other),
    }
}

fn is_text(ty: &DataType) -> bool {
    ty.is_string() || matches!(ty, DataType::Dictionary(_, values) if values.is_string())
}

/// Returns the time zone name at the end of `text`, but only if that zone has daylight saving and
/// `text` contains a year after 2099.
fn late_zone_in(text: &str) -> Option<&str> {
    let mut numbers = text.split(|c: char| !c.is_ascii_digit() && c != '.');
    let is_late_year = |number: &str| {
        let whole = number.split('.').next().unwrap_or(number);
        (whole.len() == 4 || whole.len() == 8) && whole[..4] > *"2099"
    };
    // A single dot starts a fraction, whose digits are not a year. Several dots separate the parts
    // of a date such as `01.07.2100`, so any part may be the year.
    let has_late_year = numbers.any(|number| match number.matches('.').count() {
        0 | 1 => is_late_year(number),
        _ => number.split('.').any(is_late_year),
    });
    let text = has_late_year.then(|| text.trim_end())?;
    let mut endings = text.match_indices(char::is_uppercase).map(|(start, _)| &text[start..]);
    endings.find(|ending| DaylightSaving::of(ending).is_some())
}

fn unknown_daylight_saving<T>(zone: &str) -> Result<T> {
    exec_err!(
        "DataFusion does not know daylight saving in {zone} after 2099; use UTC or a fixed offset \
         such as '+02:00' for such times"
    )
}

fn daylight_saving(ty: &DataType) -> Option<DaylightSaving> {
    let DataType::Timestamp(_, Some(zone)) = ty else { return None };
    DaylightSaving::of(zone)
}

/// A SQL function that returns its argument, or fails if the argument holds a time for which
/// DataFusion would use the wrong zone offset.
#[derive(Debug, PartialEq, Eq, Hash)]
struct LocalTimeCheck {
    signature: Signature,
}

pub(crate) fn local_time_check() -> Arc<ScalarUDF> {
    Arc::new(LocalTimeCheck { signature: Signature::any(1, Volatility::Immutable) }.into())
}

impl ScalarUDFImpl for LocalTimeCheck {
    fn name(&self) -> &str {
        "checked_local_time"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        take_function_args(self.name(), types).map(|[ty]| ty.clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        take_function_args(self.name(), call.arg_fields).map(|[field]| field.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [times] = take_function_args(self.name(), call.args)?;
        check(&*times.to_array(1)?).map(|()| times)
    }
}

fn check(times: &dyn Array) -> Result<()> {
    let ty = times.data_type();
    if is_text(ty) {
        let texts = cast(times, &DataType::Utf8View)?;
        let zone = texts.as_string_view().iter().flatten().find_map(late_zone_in);
        return zone.map_or(Ok(()), unknown_daylight_saving);
    }
    let (DataType::Timestamp(unit, Some(zone)), Some(rule)) = (ty, daylight_saving(ty)) else {
        return times
            .to_data()
            .child_data()
            .iter()
            .try_for_each(|it| check(&make_array(it.clone())));
    };
    let per_second = match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    };
    let counts = cast(times, &DataType::Int64)?;
    let mut counts = counts.as_primitive::<Int64Type>().iter().flatten();
    match counts.any(|count| rule.is_unlisted_near(count / per_second)) {
        true => unknown_daylight_saving(zone),
        false => Ok(()),
    }
}
