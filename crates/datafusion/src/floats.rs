//! Converting decimals to floats in expressions that mix the two, as the SQL standard requires.
//!
//! DataFusion would convert the floats to decimals instead. Since the literal `0.5` is a decimal,
//! `x > 0.5` would round a float `x` to 15 places, and fail on NaN.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{InSubquery, SetComparison};
use datafusion::logical_expr::{
    Cast, Expr, ExprSchemable, LogicalPlan, Projection, Union, cast, lit,
};
use datafusion::scalar::ScalarValue;

use crate::rewrite::rewrite_expressions;

/// The functions that convert all their arguments to a common type.
const UNIFYING_FUNCTIONS: [&str; 8] =
    ["coalesce", "greatest", "least", "make_array", "nanvl", "nullif", "nvl", "nvl2"];

pub(crate) fn prefer_floats(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut has_changed = false;
    let rewrite = |node: LogicalPlan| {
        let rewritten = rewrite_expressions(node, in_expression)?.transform_data(between_inputs)?;
        has_changed |= rewritten.transformed;
        match (has_changed, rewritten.data) {
            (false, node) => Ok(Transformed::no(node)),
            (true, LogicalPlan::Union(union)) => Ok(Transformed::yes(LogicalPlan::Union(
                Union::try_new_with_loose_types(union.inputs)?,
            ))),
            (true, node) => node.recompute_schema().map(Transformed::yes),
        }
    };
    plan.transform_up_with_subqueries(rewrite).data()
}

fn in_expression(mut whole: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let has_changed = match &mut whole {
        Expr::BinaryExpr(it) => unify([&mut *it.left, &mut *it.right], schema),
        Expr::Between(it) => unify([&mut *it.expr, &mut *it.low, &mut *it.high], schema),
        Expr::InList(it) => unify(it.list.iter_mut().chain([&mut *it.expr]), schema),
        Expr::ScalarFunction(it) if UNIFYING_FUNCTIONS.contains(&it.name()) => {
            unify(&mut it.args, schema)
        }
        Expr::Case(it) => {
            let (tests, results): (Vec<_>, Vec<_>) =
                it.when_then_expr.iter_mut().map(|(when, then)| (&mut **when, &mut **then)).unzip();
            unify(tests.into_iter().chain(it.expr.as_deref_mut()), schema)
                | unify(results.into_iter().chain(it.else_expr.as_deref_mut()), schema)
        }
        Expr::InSubquery(InSubquery { expr, subquery, .. })
        | Expr::SetComparison(SetComparison { expr, subquery, .. }) => {
            let mut columns = columns_of(&subquery.subquery);
            let listed = columns.iter_mut().take(1).map(|it| (it, &**subquery.subquery.schema()));
            unify_across_schemas(listed.chain([(&mut **expr, schema)]))
                && project(&mut subquery.subquery, columns).map(|()| true)?
        }
        Expr::Cast(Cast { expr, field }) => {
            if let Some(float) = nearest(expr, field.data_type()) {
                return Ok(Transformed::yes(float));
            }
            false
        }
        _ => false,
    };
    Ok(Transformed::new_transformed(whole, has_changed))
}

/// Unifies the types of a join's keys, or of a union's columns, across the node's inputs.
fn between_inputs(mut node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let mut has_changed = false;
    match &mut node {
        LogicalPlan::Join(join) => {
            let [left, right] = [&join.left, &join.right].map(|it| &**it.schema());
            for (left_key, right_key) in &mut join.on {
                has_changed |= unify_across_schemas([(left_key, left), (right_key, right)]);
            }
        }
        LogicalPlan::Union(union) => {
            let mut each: Vec<_> = union.inputs.iter().map(|it| columns_of(it)).collect();
            for index in 0..union.schema.fields().len() {
                let pairs = each.iter_mut().zip(&union.inputs);
                let stacked =
                    pairs.filter_map(|(it, of)| Some((it.get_mut(index)?, &**of.schema())));
                has_changed |= unify_across_schemas(stacked);
            }
            for (input, columns) in union.inputs.iter_mut().zip(each).filter(|_| has_changed) {
                project(input, columns)?;
            }
        }
        _ => {}
    }
    Ok(Transformed::new_transformed(node, has_changed))
}

fn columns_of(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

fn project(plan: &mut Arc<LogicalPlan>, columns: Vec<Expr>) -> Result<()> {
    let named = columns.into_iter().zip(plan.schema().iter());
    let named = named.map(|(it, (table, field))| it.alias_qualified(table.cloned(), field.name()));
    *plan = Arc::new(LogicalPlan::Projection(Projection::try_new(named.collect(), plan.clone())?));
    Ok(())
}

fn unify<'a>(operands: impl IntoIterator<Item = &'a mut Expr>, schema: &'a DFSchema) -> bool {
    unify_across_schemas(operands.into_iter().map(|it| (it, schema)))
}

/// If any operand is a float, casts the decimal operands to the widest float type present. Each
/// operand is paired with the schema of its input. Returns whether any operand was cast.
fn unify_across_schemas<'a>(
    operands: impl IntoIterator<Item = (&'a mut Expr, &'a DFSchema)>,
) -> bool {
    let typed =
        operands.into_iter().filter_map(|(it, schema)| Some((it.get_type(schema).ok()?, it)));
    let (decimals, others): (Vec<_>, Vec<_>) = typed.partition(|(ty, _)| ty.is_decimal());
    let floats = others.into_iter().map(|(ty, _)| ty).filter(DataType::is_floating);
    let Some(float) = floats.max().filter(|_| !decimals.is_empty()) else { return false };
    for (_, it) in decimals {
        *it = nearest(it, &float).unwrap_or_else(|| cast(std::mem::take(it), float.clone()));
    }
    true
}

/// Converts a decimal literal to the nearest float, by way of text. Arrow's direct cast rounds
/// twice, and so can miss the nearest float.
fn nearest(decimal: &Expr, float: &DataType) -> Option<Expr> {
    let value =
        decimal.as_literal().filter(|it| it.data_type().is_decimal() && float.is_floating());
    let float: ScalarValue = value?.cast_to(&DataType::Utf8).ok()?.cast_to(float).ok()?;
    Some(lit(float))
}
