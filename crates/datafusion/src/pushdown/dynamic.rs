//! Pushing dynamic filters down into an Iceberg scan. DataFusion builds a dynamic filter while the
//! query runs, for example from the keys on a join's small side.

use std::sync::Arc;

use datafusion::common::{ScalarValue, Statistics};
use datafusion::logical_expr::{self as logical, Expr, Operator};
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, Column, DynamicFilterPhysicalExpr, InListExpr, IsNotNullExpr,
    IsNullExpr, Literal,
};
use datafusion::physical_expr::{PhysicalExpr, split_conjunction};
use datafusion::physical_plan::joins::HashTableLookupExpr;
use growler::{Filter, Schema};

use super::push_down;

/// Converts the current value of a dynamic `condition` to a Growler filter. The filter keeps every
/// row that the condition keeps, and may keep more.
pub(crate) fn push_down_dynamic(condition: &Arc<dyn PhysicalExpr>, schema: &Schema) -> Filter {
    let part = |part: &Arc<dyn PhysicalExpr>| push_down_dynamic(part, schema);
    if let Some(dynamic) = condition.downcast_ref::<DynamicFilterPhysicalExpr>() {
        return dynamic.current().map_or_else(|_| Filter::default(), |now| part(&now));
    }
    // A partitioned join's filter is a `CASE` with one branch for each partition's keys. A row may
    // take any branch, so combine the branches with `OR`.
    if let Some(case) = condition.downcast_ref::<CaseExpr>() {
        let branches = case.when_then_expr().iter().map(|(_, then)| then).chain(case.else_expr());
        return branches.fold(Filter::from(false), |any, branch| any.or(part(branch)));
    }
    match condition.downcast_ref::<BinaryExpr>() {
        Some(both) if *both.op() == Operator::And => part(both.left()).and(part(both.right())),
        Some(either) if *either.op() == Operator::Or => {
            part(either.left()).or(part(either.right()))
        }
        _ => to_logical(condition).map(|it| push_down(&it, schema).filter).unwrap_or_default(),
    }
}

/// Whether the current value of a dynamic `condition` cuts at most a tenth off each end of its
/// columns' ranges in `statistics`. For a column from 0 to 100, `x >= 5 AND x <= 90` qualifies.
/// Hash table lookups are ignored, since they cannot be pushed down.
pub(crate) fn keeps_most_values(
    condition: &Arc<dyn PhysicalExpr>,
    statistics: &Statistics,
) -> bool {
    if let Some(dynamic) = condition.downcast_ref::<DynamicFilterPhysicalExpr>() {
        return dynamic.current().is_ok_and(|now| keeps_most_values(&now, statistics));
    }
    let trims_little = |part: &Arc<dyn PhysicalExpr>| {
        let bound = part.downcast_ref::<BinaryExpr>()?;
        let value = bound.right().downcast_ref::<Literal>()?.value();
        let column = bound.left().downcast_ref::<Column>()?.index();
        let column = statistics.column_statistics.get(column)?;
        let [least, greatest] = [column.min_value.get_value()?, column.max_value.get_value()?];
        let end = match bound.op() {
            Operator::GtEq => least,
            Operator::LtEq => greatest,
            _ => return None,
        };
        Some(value.distance(end)? <= least.distance(greatest)? / 10)
    };
    let always = ScalarValue::from(true);
    split_conjunction(condition).into_iter().all(|part| {
        part.is::<HashTableLookupExpr>()
            || part.downcast_ref::<Literal>().is_some_and(|it| *it.value() == always)
            || trims_little(part) == Some(true)
    })
}

fn to_logical(term: &Arc<dyn PhysicalExpr>) -> Option<Expr> {
    Some(if let Some(column) = term.downcast_ref::<Column>() {
        logical::ident(column.name())
    } else if let Some(literal) = term.downcast_ref::<Literal>() {
        logical::lit(literal.value().clone())
    } else if let Some(cast) = term.downcast_ref::<CastExpr>() {
        logical::cast(to_logical(cast.expr())?, cast.cast_type().clone())
    } else if let Some(test) = term.downcast_ref::<IsNullExpr>() {
        to_logical(test.arg())?.is_null()
    } else if let Some(test) = term.downcast_ref::<IsNotNullExpr>() {
        to_logical(test.arg())?.is_not_null()
    } else if let Some(test) = term.downcast_ref::<InListExpr>() {
        let list = test.list().iter().map(to_logical).collect::<Option<_>>()?;
        to_logical(test.expr())?.in_list(list, test.negated())
    } else {
        let test = term.downcast_ref::<BinaryExpr>()?;
        logical::binary_expr(to_logical(test.left())?, *test.op(), to_logical(test.right())?)
    })
}
