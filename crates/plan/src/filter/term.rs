//! Converting parsed SQL to terms, the operands that a filter compares: columns, literals and
//! function calls.

use growler_format::{Error, Limits, PrimitiveType, Result, Value};
use sqlparser::ast::{
    AccessExpr, BinaryOperator as Op, DataType, Expr, FunctionArg, FunctionArgExpr,
    FunctionArguments, Ident, Subscript, TimezoneInfo, UnaryOperator, Value as SqlValue,
};

use super::literal::Kind;
use super::locate::start;
use super::{Literal, Term};
use crate::formula::Interval;

/// Converts a SQL expression to a term. Returns an error if calls nest more than `levels` deep.
pub(super) fn term(expr: &Expr, levels: usize, limits: &Limits) -> Result<Term> {
    let inner = |operand: &Expr| {
        term(operand, levels.checked_sub(1).ok_or_else(|| too_deep(limits))?, limits)
    };
    let call = |name: &str, arguments: &[&Expr]| {
        let arguments = arguments.iter().map(|it| inner(it)).collect::<Result<_>>()?;
        Ok(Term::Call(name.to_owned(), arguments, Some(start(expr))))
    };
    let path = |names: &[Ident]| {
        Ok(Term::Path(names.iter().map(|name| name.value.clone()).collect(), Some(start(expr))))
    };
    match expr {
        Expr::Nested(nested) => term(nested, levels, limits),
        Expr::Identifier(name) => path(std::slice::from_ref(name)),
        Expr::CompoundIdentifier(names) => path(names),
        Expr::CompoundFieldAccess { root, access_chain } => match inner(root)? {
            Term::Path(mut names, position) => {
                for access in access_chain {
                    names.push(step(access).ok_or_else(|| unsupported(expr))?);
                }
                Ok(Term::Path(names, position))
            }
            _ => Err(unsupported(expr)),
        },
        Expr::Value(value) => literal(&value.value, expr),
        Expr::TypedString(typed) => {
            let text = literal(&typed.value.value, expr)?;
            Ok(Term::Call(cast_name(&typed.data_type), vec![text], Some(start(expr))))
        }
        Expr::Interval(interval) => {
            let Term::Literal(Literal(Kind::Text(count) | Kind::Number(count))) =
                inner(&interval.value)?
            else {
                return Err(unsupported(expr));
            };
            let units = [&interval.leading_field, &interval.last_field].into_iter().flatten();
            let text = units.fold(count, |text, unit| format!("{text} {unit}"));
            Interval::parse(&text).map(Term::Interval).map_err(|error| start(expr).blame(error))
        }
        Expr::UnaryOp { op: UnaryOperator::Plus, expr } => inner(expr),
        Expr::UnaryOp { op: UnaryOperator::Minus, expr: operand } => Ok(match inner(operand)? {
            Term::Literal(Literal(Kind::Number(digits))) if !digits.starts_with('-') => {
                Term::Literal(Literal(Kind::Number(format!("-{digits}"))))
            }
            Term::Interval(interval) => Term::Interval(interval.negated()),
            other => {
                Term::Call("-".into(), vec![Term::Literal(0.into()), other], Some(start(expr)))
            }
        }),
        Expr::BinaryOp { .. } if is_unquoted_date(expr) => {
            Err(start(expr).error("a date goes in single quotes, as '2026-03-14'"))
        }
        Expr::BinaryOp {
            left,
            op:
                op @ (Op::Plus | Op::Minus | Op::Multiply | Op::Divide | Op::Modulo | Op::StringConcat),
            right,
        } => call(&op.to_string(), &[left, right]),
        Expr::Cast { expr, data_type, format: None, .. } => call(&cast_name(data_type), &[expr]),
        Expr::AtTimeZone { timestamp, time_zone } => call("AT TIME ZONE", &[timestamp, time_zone]),
        Expr::Extract { field, expr: time, .. } => {
            let part = Term::Literal(Literal(Kind::Text(field.to_string())));
            Ok(Term::Call("date_part".into(), vec![part, inner(time)?], Some(start(expr))))
        }
        Expr::Substring { expr, substring_from: Some(from), substring_for, .. } => {
            let arguments = [expr, from].into_iter().chain(substring_for);
            call("substr", &arguments.map(|it| &**it).collect::<Vec<_>>())
        }
        Expr::Trim { expr, trim_where: None, trim_what: None, trim_characters: None } => {
            call("trim", &[expr])
        }
        _ => match plain_call(expr) {
            Some((name, arguments)) => call(&name, &arguments),
            None => Err(unsupported(expr)),
        },
    }
}

/// Returns the name in `.name` or `['name']`, or the position in `[0]`.
fn step(access: &AccessExpr) -> Option<String> {
    match access {
        AccessExpr::Dot(Expr::Identifier(name)) => Some(name.value.clone()),
        AccessExpr::Subscript(Subscript::Index { index: Expr::Value(index) }) => match &index.value
        {
            SqlValue::SingleQuotedString(key) => Some(key.clone()),
            SqlValue::Number(digits, _) if digits.parse::<usize>().is_ok() => Some(digits.clone()),
            _ => None,
        },
        _ => None,
    }
}

fn literal(value: &SqlValue, expr: &Expr) -> Result<Term> {
    Ok(Term::Literal(Literal(match value {
        SqlValue::Null => Kind::Null,
        SqlValue::Boolean(value) => Kind::Boolean(*value),
        SqlValue::Number(digits, _) => Kind::Number(digits.clone()),
        SqlValue::SingleQuotedString(text) => Kind::Text(text.clone()),
        SqlValue::HexStringLiteral(hex) => match Value::parse(&PrimitiveType::Binary, hex) {
            Ok(Value::Bytes(bytes)) => Kind::Bytes(bytes),
            _ => {
                let message = format!("`{hex}` is not pairs of hexadecimal digits");
                return Err(start(expr).error(message));
            }
        },
        _ => return Err(unsupported(expr)),
    })))
}

/// The name of the function that casts to `ty`.
fn cast_name(ty: &DataType) -> String {
    use DataType as D;
    let name = match ty {
        D::Date => return "date".to_owned(),
        D::Timestamp(None, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => "TIMESTAMPTZ",
        D::Timestamp(None, _) | D::Datetime(None) | D::TimestampNtz(None) => "TIMESTAMP",
        D::Int(_) | D::Integer(_) | D::BigInt(_) => "BIGINT",
        D::Double(_) | D::DoublePrecision => "DOUBLE",
        other => return format!("CAST AS {other}"),
    };
    format!("CAST AS {name}")
}

/// Whether `expr` is a date without quotes, such as 2026-03-14. SQL would read that as two
/// subtractions, with the result 2009.
fn is_unquoted_date(expr: &Expr) -> bool {
    let has_digits = |expr: &Expr, count: usize| {
        let Expr::Value(literal) = expr else { return false };
        matches!(&literal.value, SqlValue::Number(digits, _) if digits.len() == count)
    };
    matches!(expr, Expr::BinaryOp { left, op: Op::Minus, right: day } if has_digits(day, 2)
        && matches!(&**left, Expr::BinaryOp { left: year, op: Op::Minus, right: month }
            if has_digits(year, 4) && has_digits(month, 2)))
}

/// If `expr` is an ordinary function call, returns its name in lower case and its arguments.
/// Returns `None` for a call with a clause such as `OVER`.
pub(super) fn plain_call(expr: &Expr) -> Option<(String, Vec<&Expr>)> {
    let Expr::Function(function) = expr else { return None };
    let arguments = match &function.args {
        FunctionArguments::None => &[],
        FunctionArguments::List(list) if list.clauses.is_empty() => list.args.as_slice(),
        _ => return None,
    };
    let arguments = arguments.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    let arguments = arguments.collect::<Option<_>>().filter(|_| function.over.is_none())?;
    Some((function.name.to_string().to_lowercase(), arguments))
}

pub(super) fn too_deep(limits: &Limits) -> Error {
    Limits::exceeded("the nesting of the filter", "filter-depth", limits.filter_depth)
}

pub(super) fn unsupported(expr: &Expr) -> Error {
    start(expr).error(
        "this expression is not supported; a filter tests columns, their functions and arithmetic \
            with comparisons, BETWEEN, IN, IS NULL, LIKE and isnan, joined by AND, OR and NOT",
    )
}
