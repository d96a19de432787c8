//! The assignments of an update, such as `status = upper(status)`. The right-hand side is an
//! expression of the same kind as in a filter.

use growler_format::{
    Column, Error, FieldPath, Limits, PrimitiveType as T, Result, Schema, Value, ValueRef,
};
use sqlparser::ast::Expr;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use super::bind::Binder;
use super::call::Operand;
use super::literal::Kind;
use super::parse::{condition, expect_end, parser_error, with_parser};
use super::term::term;
use super::{Literal, Term};
use crate::condition::BoundColumn;
use crate::formula::{Formula, Node, exact_type, to_stored};
use crate::predicate::Predicate;

/// A column and its new value: SQL text such as `total = total * 2`, or an [`Assignment::value`].
/// Text may have several assignments, with commas between them.
#[derive(Clone, Debug)]
pub struct Assignment(Form);

#[derive(Clone, Debug)]
enum Form {
    Sql(String),
    Value(String, Literal),
}

/// An [`Assignment`] whose names and types have been checked against a schema.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BoundAssignment {
    /// The column or struct field that is set.
    pub column: FieldPath,
    /// The column's new value.
    pub value: NewValue,
}

/// How an assignment gets each row's new value.
#[derive(Clone, Debug)]
pub enum NewValue {
    /// Every row gets this value, which has the column's type, or null.
    Constant(Option<Value>),
    /// A boolean that is null in the rows which match neither predicate.
    Condition {
        /// Matches the rows that get true.
        is_true: Predicate,
        /// Matches the rows that get false.
        is_false: Predicate,
    },
    /// A value that is worked out from the row's columns.
    Calculated(Calculation),
}

/// An expression whose result is converted to a column's type.
#[derive(Clone, Debug)]
pub struct Calculation {
    formula: Formula,
    target: T,
}

impl Assignment {
    /// Sets `column` to a value. Text is stored as it is, and never read as SQL.
    pub fn value(column: impl Into<String>, value: impl Into<Literal>) -> Self {
        Self(Form::Value(column.into(), value.into()))
    }

    /// Resolves names and checks types. `now_ms` is the value of `now()`, in milliseconds from 1970.
    pub fn bind(
        &self,
        schema: &Schema,
        limits: &Limits,
        now_ms: i64,
    ) -> Result<Vec<BoundAssignment>> {
        let binder = Binder { schema, limits, now_ms: Some(now_ms), levels: usize::MAX };
        match &self.0 {
            Form::Value(name, literal) => {
                let column = schema.column(name)?;
                let value = new_value(&column, Operand::Literal(literal.clone()))?;
                Ok(vec![BoundAssignment { column: column.to_path()?, value }])
            }
            Form::Sql(text) => with_parser(text, limits, |parser| {
                let parsed = parser.parse_comma_separated(name_and_value);
                let parsed = parsed.map_err(|error| parser_error(error, limits))?;
                expect_end(parser, "a comma or the end")?;
                parsed.iter().map(|(path, expr)| binder.assignment(path, expr)).collect()
            }),
        }
    }
}

fn name_and_value(parser: &mut Parser<'_>) -> Result<(Vec<String>, Expr), ParserError> {
    let mut path = vec![parser.parse_identifier()?.value];
    while parser.consume_token(&Token::Period) {
        path.push(parser.parse_identifier()?.value);
    }
    parser.expect_token(&Token::Eq)?;
    Ok((path, parser.parse_expr()?))
}

impl Binder<'_> {
    fn assignment(&self, path: &[String], expr: &Expr) -> Result<BoundAssignment> {
        let column = self.schema.column_at(path)?;
        let value = match term(expr, self.limits.filter_depth, self.limits) {
            Ok(Term::Literal(literal)) => new_value(&column, Operand::Literal(literal))?,
            _ if column.field.ty == T::Boolean.into() => {
                let test = condition(expr, self.limits)?;
                NewValue::Condition {
                    is_true: self.bind(&test, false)?,
                    is_false: self.bind(&test, true)?,
                }
            }
            term => {
                let term = term?;
                new_value(
                    &column,
                    self.operand(&term).map_err(|error| term.suggest_quotes(error))?,
                )?
            }
        };
        Ok(BoundAssignment { column: column.to_path()?, value })
    }
}

fn new_value(column: &Column<'_>, operand: Operand) -> Result<NewValue> {
    let bound = || match (operand, column.field.ty.as_primitive()) {
        (Operand::Literal(Literal(Kind::Null)), _) => Ok(NewValue::Constant(None)),
        (_, None) => Err(Error::invalid("a struct, list or map can be set only to NULL")),
        (Operand::Literal(Literal(Kind::Number(digits))), Some(ty))
            if is_number(ty) || *ty == T::Variant =>
        {
            Ok(NewValue::Constant(Some(Value::parse(ty, &digits)?)))
        }
        (operand, Some(ty)) => match Calculation::new(operand.into_formula()?, ty)? {
            constant if constant.formula.is_constant() => {
                let value =
                    constant.value(&|_| None)?.ok_or_else(|| undefined(&constant.formula))?;
                Ok(NewValue::Constant(Some(value)))
            }
            calculation => Ok(NewValue::Calculated(calculation)),
        },
    };
    bound().map_err(|error| error.in_column(column.name()))
}

impl Calculation {
    fn new(formula: Formula, target: &T) -> Result<Self> {
        let is_time = |ty: &T| *ty == T::Date || ty.ticks_per_microsecond().is_some();
        let is_bytes = |ty: &T| matches!(ty, T::Binary | T::Fixed(_) | T::Uuid);
        let source = &formula.ty;
        let fits = source == target
            // Text converts to any type but bytes, where it could mean hexadecimal or UTF-8.
            || (*source == T::String && !matches!(target, T::Binary | T::Fixed(_)))
            || [is_number, is_time, is_bytes].iter().any(|is_kind| is_kind(source) && is_kind(target));
        match fits {
            true => Ok(Self { formula, target: target.clone() }),
            false => Err(formula.wrong_type("=", &format!("a {target}"))),
        }
    }

    /// The columns that the expression reads.
    pub fn columns(&self) -> Vec<&BoundColumn> {
        self.formula.columns()
    }

    /// Works out a row's new value. `row` returns the row's value in a given column. Fails if the
    /// result is undefined, as after a division by zero, or if the column being set cannot hold the
    /// result exactly.
    pub fn value<'a>(
        &self,
        row: &impl Fn(&BoundColumn) -> Option<ValueRef<'a>>,
    ) -> Result<Option<Value>> {
        let value = self.formula.value_or(row, &|call| Err(undefined(call)))?;
        value.map(|value| self.converted(value)).transpose()
    }

    fn converted(&self, value: Value) -> Result<Value> {
        let (source, target) = (&self.formula.ty, &self.target);
        match (&value, target) {
            (Value::Bytes(_), T::String) | (Value::Float(_), T::Double) => return Ok(value),
            (Value::Decimal(whole), T::Int | T::Long)
                if *source == exact_type(0)
                    && let Some(value) = Value::from_integer(target, *whole) =>
            {
                return Ok(value);
            }
            _ => {}
        }
        // Convert any other value by formatting it as text and parsing that as the target type. The
        // parser refuses any loss.
        let (source, value) = to_stored(source, &value);
        let source = if source == T::Uuid { T::Binary } else { source };
        Value::parse(target, &value.as_ref().to_text(&source)).map_err(|error| {
            let hint = match target {
                _ if matches!(self.formula.node, Node::Constant(_)) || source == T::String => {
                    return error;
                }
                T::Decimal { scale, .. } => {
                    format!("round(…, {scale}) drops digits after the point")
                }
                T::Int | T::Long => "round(…) drops digits after the point".to_owned(),
                T::Date => "date(…) drops the time of day".to_owned(),
                _ => return error,
            };
            error.map_message(|cause| format!("{cause}; {hint}"))
        })
    }
}

fn is_number(ty: &T) -> bool {
    ty.is_floating() || matches!(ty, T::Int | T::Long | T::Decimal { .. })
}

fn undefined(call: &Formula) -> Error {
    Error::invalid(format!(
        "`{call}` divides by zero, or reads text that is not a number or a time; leave such rows out, \
         or give them a value with coalesce"
    ))
}

impl From<String> for Assignment {
    fn from(sql: String) -> Self {
        Self(Form::Sql(sql))
    }
}

impl From<&str> for Assignment {
    fn from(sql: &str) -> Self {
        sql.to_owned().into()
    }
}

impl From<&String> for Assignment {
    fn from(sql: &String) -> Self {
        sql.clone().into()
    }
}
