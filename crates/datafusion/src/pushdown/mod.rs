//! Filter pushdown: translating DataFusion's `WHERE` conditions into filters for an Iceberg scan.
//!
//! A pushed filter keeps every row that its condition keeps. If it may keep other rows too, it is
//! called inexact, and DataFusion applies the condition again to the scan's output.

mod dynamic;
mod guard;
mod operand;

use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{BinaryExpr, Expr, Like, Operator};
use datafusion::scalar::ScalarValue;
use growler::{Filter, Limits, Literal, Schema};

pub(crate) use dynamic::{keeps_most_values, push_down_dynamic};
pub(crate) use guard::guard_filter_pushdown;
use operand::Operand;

use crate::scalar::literal;

pub(crate) struct PushedFilter {
    pub(crate) filter: Filter,
    /// Whether the filter keeps only the rows that the condition keeps.
    pub(crate) is_exact: bool,
}

pub(crate) fn push_down(condition: &Expr, schema: &Schema) -> PushedFilter {
    rows_where(condition, true, schema)
}

/// Returns a filter for the rows where `condition` evaluates to `wanted`. A condition that
/// evaluates to null counts as neither true nor false.
fn rows_where(condition: &Expr, wanted: bool, schema: &Schema) -> PushedFilter {
    let pushed = match condition {
        Expr::Not(inner) => return rows_where(inner, !wanted, schema),
        Expr::IsTrue(inner) if wanted => return rows_where(inner, true, schema),
        Expr::IsFalse(inner) if wanted => return rows_where(inner, false, schema),
        Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }) => {
            let is_conjunction = (*op == Operator::And) == wanted;
            let parts = chain(condition, *op).into_iter().map(|it| rows_where(it, wanted, schema));
            parts.reduce(|all, part| PushedFilter {
                is_exact: all.is_exact && part.is_exact,
                filter: match is_conjunction {
                    true => all.filter.and(part.filter),
                    false => all.filter.or(part.filter),
                },
            })
        }
        _ => single_test(condition, wanted, schema)
            .filter(|pushed| pushed.filter.bind(schema, &Limits::default()).is_ok()),
    };
    pushed.unwrap_or(PushedFilter { filter: Filter::default(), is_exact: false })
}

/// Returns the operands of a chain such as `a AND b AND …`. It uses no recursion, since a long
/// chain could overflow the stack.
fn chain(condition: &Expr, operator: Operator) -> Vec<&Expr> {
    let mut waiting = vec![condition];
    let mut operands = Vec::new();
    while let Some(next) = waiting.pop() {
        match next {
            Expr::BinaryExpr(it) if it.op == operator => waiting.extend([&*it.right, &*it.left]),
            operand => operands.push(operand),
        }
    }
    operands
}

/// Like [`rows_where`], for a condition without `AND`, `OR` or `NOT` at its top.
fn single_test(condition: &Expr, wanted: bool, schema: &Schema) -> Option<PushedFilter> {
    let operand = |term: &Expr| Operand::of(term, schema);
    match condition {
        Expr::Literal(ScalarValue::Boolean(value), _) => Some(exact((*value).into(), wanted)),
        Expr::Literal(ScalarValue::Null, _) => Some(exact(false.into(), true)),
        Expr::IsNull(term) => Some(exact(operand(term)?.column.is_null(), wanted)),
        Expr::IsNotNull(term) => Some(exact(operand(term)?.column.is_null(), !wanted)),
        Expr::ScalarFunction(call) if let ("isnan", [term]) = (call.name(), &call.args[..]) => {
            Some(exact(operand(term)?.column.is_nan(), wanted))
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match right.as_literal() {
            Some(value) => compare(&operand(left)?, *op, literal(value)?, wanted),
            None => compare(&operand(right)?, op.swap()?, literal(left.as_literal()?)?, wanted),
        },
        Expr::InList(InList { expr, list, negated }) if !list.is_empty() => {
            let values = list.iter().map(|item| literal(item.as_literal()?));
            let operand = operand(expr)?;
            let is_listed = operand.column.clone().is_in(values.collect::<Option<Vec<_>>>()?);
            equality(&operand, is_listed, wanted != *negated)
        }
        Expr::Like(like) => prefix(operand(&like.expr)?, like, wanted != like.negated),
        _ => Some(exact(operand(condition)?.column.eq(true), wanted)),
    }
}

fn exact(test: Filter, wanted: bool) -> PushedFilter {
    PushedFilter { filter: if wanted { test } else { !test }, is_exact: true }
}

fn compare(
    operand: &Operand,
    operator: Operator,
    value: Literal,
    wanted: bool,
) -> Option<PushedFilter> {
    let column = operand.column.clone();
    let ordering = match operator {
        Operator::Eq | Operator::NotEq => {
            return equality(operand, column.eq(value), wanted == (operator == Operator::Eq));
        }
        Operator::IsDistinctFrom | Operator::IsNotDistinctFrom => {
            let is_same = wanted == (operator == Operator::IsNotDistinctFrom);
            return equality(operand, column.is_not_distinct_from(value), is_same);
        }
        Operator::Lt => column.lt(value),
        Operator::LtEq => column.le(value),
        Operator::Gt => column.gt(value),
        Operator::GtEq => column.ge(value),
        _ => return None,
    };
    let pushed = exact(ordering, wanted);
    if !operand.is_floating() {
        return Some(pushed);
    }
    // DataFusion orders a NaN above every number, or below every number if its sign bit is set. So
    // a NaN may pass any comparison. Keep all NaNs, and let DataFusion test them again.
    let filter = pushed.filter.or(operand.column.clone().is_nan());
    Some(PushedFilter { filter, is_exact: false })
}

/// Pushes down `=` or `IN`. For floats the filter is inexact, since DataFusion's `IN` distinguishes
/// -0.0 from 0.0 and Growler does not.
fn equality(operand: &Operand, test: Filter, wanted: bool) -> Option<PushedFilter> {
    let pushed = exact(test, wanted);
    match operand.is_floating() {
        true => wanted.then_some(PushedFilter { is_exact: false, ..pushed }),
        false => Some(pushed),
    }
}

/// Pushes down the literal prefix of a `LIKE` pattern, the only part that can prune files.
fn prefix(operand: Operand, like: &Like, wanted: bool) -> Option<PushedFilter> {
    let pattern = like.pattern.as_literal()?.try_as_str()??;
    let (start, rest) = pattern.split_at(pattern.find(['%', '_', '\\']).unwrap_or(pattern.len()));
    if like.case_insensitive || like.escape_char.is_some_and(|it| it != '\\') || start.is_empty() {
        return None;
    }
    let pushed = exact(operand.column.starts_with(start), wanted);
    match rest {
        "%" => Some(pushed),
        _ => wanted.then_some(PushedFilter { is_exact: false, ..pushed }),
    }
}
