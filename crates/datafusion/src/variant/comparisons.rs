//! Refusing to compare, sort or group variants, as Spark does.
//!
//! DataFusion would compare the variants' bytes, but equal values can have different bytes.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::plan_err;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{InSubquery, SetComparison, Sort};
use datafusion::logical_expr::{Distinct, Expr, ExprSchemable, LogicalPlan};
use growler::{Field, PrimitiveType, arrow_field};

use crate::error::External;

const COMPARING_FUNCTIONS: [&str; 5] = ["greatest", "least", "max", "min", "nullif"];

pub(crate) fn refuse_compared_variants(plan: LogicalPlan) -> Result<LogicalPlan> {
    let variant = arrow_field(&Field::new(0, "", PrimitiveType::Variant, false)).external()?;
    plan.apply_with_subqueries(|node| {
        let mut keys = keys_of(node);
        node.apply_expressions(|expr| {
            expr.apply(|expr| {
                keys.extend(operands_of(expr).into_iter().cloned());
                Ok(TreeNodeRecursion::Continue)
            })
        })?;
        let inputs = node.inputs();
        let is_variant = |key: &&Expr| {
            let mut types = inputs.iter().filter_map(|input| key.get_type(input.schema()).ok());
            types.any(|ty| contains(&ty, variant.data_type()))
        };
        match keys.iter().find(is_variant) {
            Some(key) => plan_err!(
                "{key} holds a variant, which cannot be compared, sorted or grouped; use variant_text or to_json"
            ),
            None => Ok(TreeNodeRecursion::Continue),
        }
    })?;
    Ok(plan)
}

fn keys_of(node: &LogicalPlan) -> Vec<Expr> {
    match node {
        LogicalPlan::Aggregate(it) => it.group_expr.clone(),
        LogicalPlan::Distinct(Distinct::All(input)) => {
            Vec::from_iter(input.schema().iter().map(Expr::from))
        }
        LogicalPlan::Distinct(Distinct::On(it)) => it.on_expr.clone(),
        LogicalPlan::Join(it) => Vec::from_iter(it.on.iter().map(|(left, _)| left.clone())),
        LogicalPlan::Sort(it) => Vec::from_iter(sorted_by(&it.expr).cloned()),
        _ => Vec::new(),
    }
}

/// The parts of `expr` whose values it compares.
fn operands_of(expr: &Expr) -> Vec<&Expr> {
    match expr {
        Expr::BinaryExpr(it) => vec![&it.left, &it.right],
        Expr::Between(it) => vec![&it.expr],
        Expr::InList(it) => vec![&it.expr],
        Expr::InSubquery(InSubquery { expr, .. })
        | Expr::SetComparison(SetComparison { expr, .. }) => vec![expr],
        Expr::Case(it) => Vec::from_iter(it.expr.as_deref()),
        Expr::GroupingSet(it) => it.distinct_expr(),
        Expr::ScalarFunction(it) if COMPARING_FUNCTIONS.contains(&it.name()) => {
            Vec::from_iter(&it.args)
        }
        Expr::AggregateFunction(it) => {
            let compares = it.params.distinct || COMPARING_FUNCTIONS.contains(&it.func.name());
            Vec::from_iter(
                it.params.args.iter().filter(|_| compares).chain(sorted_by(&it.params.order_by)),
            )
        }
        Expr::WindowFunction(it) => {
            let compares = it.params.distinct || COMPARING_FUNCTIONS.contains(&it.fun.name());
            let arguments = it.params.args.iter().filter(|_| compares);
            Vec::from_iter(
                arguments.chain(&it.params.partition_by).chain(sorted_by(&it.params.order_by)),
            )
        }
        _ => Vec::new(),
    }
}

fn sorted_by(order: &[Sort]) -> impl Iterator<Item = &Expr> {
    order.iter().map(|it| &it.expr)
}

fn contains(ty: &DataType, sought: &DataType) -> bool {
    match ty {
        _ if ty == sought => true,
        DataType::Struct(fields) => fields.iter().any(|it| contains(it.data_type(), sought)),
        DataType::List(inner) | DataType::Map(inner, _) => contains(inner.data_type(), sought),
        _ => false,
    }
}
