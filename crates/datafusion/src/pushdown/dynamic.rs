//! Pushing dynamic filters down into an Iceberg scan. DataFusion builds a dynamic filter while the
//! query runs, for example from the keys on a join's small side.

use std::sync::Arc;

use datafusion::logical_expr::{self as logical, Expr, Operator};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, Column, DynamicFilterPhysicalExpr, InListExpr, IsNotNullExpr,
    IsNullExpr, Literal,
};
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
