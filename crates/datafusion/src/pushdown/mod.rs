//! From DataFusion's conditions to Growler's filters.
//!
//! A pushed filter keeps every row that the condition keeps. Where it may keep others too,
//! DataFusion tests the rows again.

mod dynamic;
mod subject;

use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{BinaryExpr, Expr, Like, Operator};
use growler::{Filter, Limits, Schema};

pub(crate) use dynamic::push_down_dynamic;
use subject::Subject;

use crate::scalar::{literal, quoted};

pub(crate) struct Pushed {
    pub(crate) filter: Filter,
    /// It keeps no other rows.
    pub(crate) is_exact: bool,
}

pub(crate) fn push_down(condition: &Expr, schema: &Schema) -> Pushed {
    rows_where(condition, true, schema)
}

/// The rows for which `condition` is `wanted`, and so not null.
fn rows_where(condition: &Expr, wanted: bool, schema: &Schema) -> Pushed {
    let pushed = match condition {
        Expr::Not(inner) => return rows_where(inner, !wanted, schema),
        Expr::IsTrue(inner) if wanted => return rows_where(inner, true, schema),
        Expr::IsFalse(inner) if wanted => return rows_where(inner, false, schema),
        Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }) => {
            let is_conjunction = (*op == Operator::And) == wanted;
            let parts = chain(condition, *op).into_iter().map(|it| rows_where(it, wanted, schema));
            parts.reduce(|all, part| Pushed {
                is_exact: all.is_exact && part.is_exact,
                filter: match is_conjunction {
                    true => all.filter.and(part.filter),
                    false => all.filter.or(part.filter),
                },
            })
        }
        _ => test(condition, wanted, schema)
            .filter(|pushed| pushed.filter.bind(schema, &Limits::default()).is_ok()),
    };
    pushed.unwrap_or(Pushed { filter: Filter::default(), is_exact: false })
}

/// The operands of `a AND b AND …`, found without recursion, as a chain can be very long.
fn chain(condition: &Expr, operator: Operator) -> Vec<&Expr> {
    let (mut waiting, mut operands) = (vec![condition], Vec::new());
    while let Some(next) = waiting.pop() {
        match next {
            Expr::BinaryExpr(it) if it.op == operator => waiting.extend([&*it.right, &*it.left]),
            operand => operands.push(operand),
        }
    }
    operands
}

fn test(condition: &Expr, wanted: bool, schema: &Schema) -> Option<Pushed> {
    let subject = |term: &Expr| Subject::of(term, schema);
    match condition {
        Expr::Literal(value, _) => Some(exact(literal(value)?, wanted)),
        Expr::IsNull(term) => Some(exact(format!("{} IS NULL", subject(term)?), wanted)),
        Expr::IsNotNull(term) => Some(exact(format!("{} IS NULL", subject(term)?), !wanted)),
        Expr::ScalarFunction(call) if let ("isnan", [term]) = (call.name(), &call.args[..]) => {
            Some(exact(format!("isnan({})", subject(term)?), wanted))
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match right.as_literal() {
            Some(value) => compare(&subject(left)?, *op, &literal(value)?, wanted),
            None => compare(&subject(right)?, op.swap()?, &literal(left.as_literal()?)?, wanted),
        },
        Expr::InList(InList { expr, list, negated }) if !list.is_empty() => {
            let values = list.iter().map(|item| literal(item.as_literal()?));
            let list = format!("IN ({})", values.collect::<Option<Vec<_>>>()?.join(", "));
            equal(&subject(expr)?, &list, wanted != *negated)
        }
        Expr::Like(like) => prefix(&subject(&like.expr)?, like, wanted != like.negated),
        _ => Some(exact(format!("{} = true", subject(condition)?), wanted)),
    }
}

fn exact(text: String, wanted: bool) -> Pushed {
    let filter = Filter::from(text);
    Pushed { filter: if wanted { filter } else { !filter }, is_exact: true }
}

fn compare(subject: &Subject, operator: Operator, value: &str, wanted: bool) -> Option<Pushed> {
    match operator {
        Operator::Eq => equal(subject, &format!("= {value}"), wanted),
        Operator::NotEq => equal(subject, &format!("= {value}"), !wanted),
        Operator::IsDistinctFrom | Operator::IsNotDistinctFrom => {
            let is_same = wanted == (operator == Operator::IsNotDistinctFrom);
            equal(subject, &format!("IS NOT DISTINCT FROM {value}"), is_same)
        }
        Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq => {
            let ordered = exact(format!("{subject} {operator} {value}"), wanted);
            // DataFusion orders NaN above every number, or below if its sign bit is set.
            let or_nan = |filter: Filter| filter.or(format!("isnan({subject})"));
            Some(match subject.is_floating() {
                true => Pushed { filter: or_nan(ordered.filter), is_exact: false },
                false => ordered,
            })
        }
        _ => None,
    }
}

/// DataFusion's lists tell -0.0 from 0.0, which Growler never does.
fn equal(subject: &Subject, test: &str, wanted: bool) -> Option<Pushed> {
    let pushed = exact(format!("{subject} {test}"), wanted);
    match subject.is_floating() {
        true => wanted.then_some(Pushed { is_exact: false, ..pushed }),
        false => Some(pushed),
    }
}

/// Only a pattern's fixed start can prune, and DataFusion is quick at matching the rest.
fn prefix(subject: &Subject, like: &Like, wanted: bool) -> Option<Pushed> {
    let pattern = like.pattern.as_literal()?.try_as_str()??;
    let (start, rest) = pattern.split_at(pattern.find(['%', '_', '\\']).unwrap_or(pattern.len()));
    if like.case_insensitive || like.escape_char.is_some_and(|it| it != '\\') || start.is_empty() {
        return None;
    }
    let pushed = exact(format!("starts_with({subject}, {})", quoted(start)), wanted);
    if rest == "%" { Some(pushed) } else { wanted.then_some(Pushed { is_exact: false, ..pushed }) }
}
