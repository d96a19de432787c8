//! From SQL text to a filter.

use std::error::Error as _;
use std::fmt;

use growler_format::{Error, ErrorKind, Limits, PrimitiveType, Result, Value};
use sqlparser::ast::{
    BinaryOperator as Op, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, InTarget,
    Spanned, UnaryOperator, Value as SqlValue,
};
use sqlparser::dialect::Dialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use super::literal::Kind;
use super::{Literal, Node, Question, Subject};
use crate::Comparison;

/// Plain SQL, in which as few words as possible are reserved.
#[derive(Debug)]
struct FilterDialect;

impl Dialect for FilterDialect {
    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_'
    }

    fn is_reserved_for_identifier(&self, _: Keyword) -> bool {
        false
    }

    fn supports_in_empty_list(&self) -> bool {
        true
    }
}

pub(super) fn parse(text: &str, limits: &Limits) -> Result<Node> {
    if text.len() > limits.filter_bytes {
        return Err(Limits::exceeded(
            "the length of the filter",
            "filter-bytes",
            limits.filter_bytes,
        ));
    }
    let tokens = Tokenizer::new(&FilterDialect, text).tokenize_with_location();
    let mut tokens = tokens.map_err(|error| point_at(at(error.location, error.message), text))?;
    tokens.retain(|it| !matches!(it.token, Token::Whitespace(_)));
    let too_deep =
        || Limits::exceeded("the nesting of the filter", "filter-depth", limits.filter_depth);
    let depth = nesting(&tokens);
    if depth > limits.filter_depth {
        return Err(too_deep());
    }
    // NOT and signs nest without parentheses, until the parser's own limit stops them.
    let recursion_limit = limits.filter_depth.saturating_mul(4).saturating_add(8);
    let prefixes = tokens.iter().filter(|it| is_prefix_operator(&it.token)).count();
    let depth = depth + prefixes.min(recursion_limit);
    // The parser makes a chain of ANDs into a tree as deep as the chain is long, and dropping that
    // tree recurses. The stack is only reserved; what is not used is never touched.
    let stack = (256 << 10) + tokens.len() * 256 + depth * (32 << 10);
    stacker::maybe_grow(stack, stack, || {
        let mut parser = Parser::new(&FilterDialect)
            .with_recursion_limit(recursion_limit)
            .with_tokens_with_locations(tokens);
        let expr = parser.parse_expr().map_err(|error| match error {
            ParserError::RecursionLimitExceeded => too_deep(),
            ParserError::ParserError(message) | ParserError::TokenizerError(message) => {
                syntax_error(&message)
            }
        })?;
        match parser.peek_token() {
            TokenWithSpan { token: Token::EOF, .. } => condition(&expr),
            extra => Err(at(
                extra.span.start,
                format!("expected AND, OR or the end, but found `{extra}`"),
            )),
        }
    })
    .map_err(|error| point_at(error, text))
}

fn is_prefix_operator(token: &Token) -> bool {
    match token {
        Token::Word(word) => word.keyword == Keyword::NOT,
        _ => matches!(token, Token::Minus | Token::Plus),
    }
}

fn nesting(tokens: &[TokenWithSpan]) -> usize {
    let depths = tokens.iter().scan(0_usize, |depth, it| {
        *depth = (*depth + usize::from(it.token == Token::LParen))
            .saturating_sub(usize::from(it.token == Token::RParen));
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

fn condition(expr: &Expr) -> Result<Node> {
    let is_true =
        |operand: &Expr| Ok(Node::Test(subject(operand)?, Question::In(vec![true.into()])));
    Ok(match expr {
        Expr::Nested(inner) => condition(inner)?,
        Expr::BinaryOp { op: op @ (Op::And | Op::Or), .. } => {
            let (mut parts, mut rest) = (Vec::new(), expr);
            while let Expr::BinaryOp { left, op: next, right } = rest
                && next == op
            {
                parts.push(&**right);
                rest = left;
            }
            let parts = [rest]
                .into_iter()
                .chain(parts.into_iter().rev())
                .map(condition)
                .collect::<Result<_>>()?;
            if *op == Op::And { Node::And(parts) } else { Node::Or(parts) }
        }
        Expr::UnaryOp { op: UnaryOperator::Not, expr } => condition(expr)?.negated_if(true),
        Expr::BinaryOp { left, op, right } => {
            comparison(left, op, right)?.ok_or_else(|| unsupported(expr))?
        }
        Expr::Between { expr, negated, low, high } => {
            let bound = |comparison, limit| {
                Ok::<_, Error>(Node::Test(
                    subject(expr)?,
                    Question::Compare(comparison, literal(limit)?),
                ))
            };
            bound(Comparison::GreaterOrEqual, low)?
                .and(bound(Comparison::LessOrEqual, high)?)
                .negated_if(*negated)
        }
        Expr::In { expr, target: InTarget::List(list), negated, .. } => {
            let literals = list.iter().map(literal).collect::<Result<_>>()?;
            Node::Test(subject(expr)?, Question::In(literals)).negated_if(*negated)
        }
        Expr::IsNull(operand) => Node::Test(subject(operand)?, Question::IsNull),
        Expr::IsNotNull(operand) => {
            Node::Test(subject(operand)?, Question::IsNull).negated_if(true)
        }
        Expr::IsTrue(operand) => same(operand, true.into())?,
        Expr::IsFalse(operand) => same(operand, false.into())?,
        Expr::IsNotTrue(operand) => same(operand, true.into())?.negated_if(true),
        Expr::IsNotFalse(operand) => same(operand, false.into())?.negated_if(true),
        Expr::IsNotDistinctFrom(operand, value) => same(operand, literal(value)?)?,
        Expr::IsDistinctFrom(operand, value) => same(operand, literal(value)?)?.negated_if(true),
        Expr::Like { negated, any: false, expr, pattern, escape_char } => {
            let escape = escape_char.as_deref().map_or(Ok(Some('\\')), escape)?;
            Node::Test(subject(expr)?, Question::Like(string(pattern)?, escape))
                .negated_if(*negated)
        }
        Expr::Function(_) => match call(expr)
            .as_ref()
            .map(|(name, arguments)| (name.as_str(), arguments.as_slice()))
        {
            Some(("isnan" | "is_nan", [operand])) => Node::Test(subject(operand)?, Question::IsNan),
            Some(("starts_with" | "startswith", [operand, prefix])) => {
                Node::Test(subject(operand)?, Question::StartsWith(string(prefix)?))
            }
            _ => return Err(unsupported(expr)),
        },
        Expr::Value(value) => match value.value {
            SqlValue::Boolean(constant) => Node::Constant(Some(constant)),
            SqlValue::Null => Node::Constant(None),
            _ => return Err(at(start(expr), format!("`{value}` is a value, not a condition"))),
        },
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) => return is_true(expr),
        _ => return Err(unsupported(expr)),
    })
}

/// `None` if `op` is no comparison.
fn comparison(left: &Expr, op: &Op, right: &Expr) -> Result<Option<Node>> {
    let ordering = match op {
        Op::Lt => Some(Comparison::Less),
        Op::LtEq => Some(Comparison::LessOrEqual),
        Op::Gt => Some(Comparison::Greater),
        Op::GtEq => Some(Comparison::GreaterOrEqual),
        Op::Eq | Op::NotEq => None,
        _ => return Ok(None),
    };
    let (column, value, ordering) = match literal(left) {
        Ok(value) => (subject(right)?, value, ordering.map(Comparison::mirrored)),
        Err(_) => (subject(left)?, literal(right)?, ordering),
    };
    let question = match ordering {
        Some(ordering) => Question::Compare(ordering, value),
        None => Question::In(vec![value]),
    };
    Ok(Some(Node::Test(column, question).negated_if(*op == Op::NotEq)))
}

/// Equality that is never unknown: null is the same as null, and differs from any value.
fn same(operand: &Expr, value: Literal) -> Result<Node> {
    let is_null = Node::Test(subject(operand)?, Question::IsNull);
    Ok(match value.0 {
        Kind::Null => is_null,
        _ => is_null.negated_if(true).and(Node::Test(subject(operand)?, Question::In(vec![value]))),
    })
}

fn subject(expr: &Expr) -> Result<Subject> {
    let names: &[Ident] = match expr {
        Expr::Nested(inner) => return subject(inner),
        Expr::Identifier(name) => std::slice::from_ref(name),
        Expr::CompoundIdentifier(names) => names,
        Expr::Value(value) => {
            return Err(at(start(expr), format!("expected a column, but found `{value}`")));
        }
        _ => return Err(unsupported(expr)),
    };
    let Location { line, column } = start(expr);
    Ok(Subject::Path(names.iter().map(|name| name.value.clone()).collect(), (line, column)))
}

fn literal(expr: &Expr) -> Result<Literal> {
    let value = match expr {
        Expr::Nested(inner) => return literal(inner),
        Expr::UnaryOp {
            op: sign @ (UnaryOperator::Minus | UnaryOperator::Plus),
            expr: operand,
        } => {
            return match literal(operand)?.0 {
                Kind::Number(digits) if !digits.starts_with(['-', '+']) => {
                    Ok(Literal(Kind::Number(format!("{sign}{digits}"))))
                }
                _ => Err(unsupported(expr)),
            };
        }
        Expr::Value(value) => &value.value,
        Expr::TypedString(typed) => &typed.value.value,
        Expr::Identifier(name) => {
            let hint = format!(
                "expected a value, but `{name}` names a column; \
                    text goes in single quotes, as '{}'",
                name.value
            );
            return Err(at(name.span.start, hint));
        }
        Expr::BinaryOp { op: Op::Minus, .. } => {
            return Err(at(
                start(expr),
                "arithmetic is not supported; a date goes in single quotes, as '2026-03-14'",
            ));
        }
        _ => return Err(unsupported(expr)),
    };
    Ok(Literal(match value {
        SqlValue::Null => Kind::Null,
        SqlValue::Boolean(value) => Kind::Boolean(*value),
        SqlValue::Number(digits, _) => Kind::Number(digits.clone()),
        SqlValue::SingleQuotedString(text) => Kind::Text(text.clone()),
        SqlValue::HexStringLiteral(hex) => match Value::parse(&PrimitiveType::Binary, hex) {
            Ok(Value::Bytes(bytes)) => Kind::Bytes(bytes),
            _ => {
                return Err(at(start(expr), format!("`{hex}` is not pairs of hexadecimal digits")));
            }
        },
        _ => return Err(unsupported(expr)),
    }))
}

fn string(expr: &Expr) -> Result<String> {
    match literal(expr)?.0 {
        Kind::Text(text) => Ok(text),
        _ => Err(at(start(expr), "expected text in single quotes")),
    }
}

/// The character after `ESCAPE`; none for `ESCAPE ''`.
fn escape(expr: &Expr) -> Result<Option<char>> {
    let text = string(expr)?;
    match text.chars().nth(1) {
        None => Ok(text.chars().next()),
        Some(_) => Err(at(start(expr), "ESCAPE takes one character")),
    }
}

/// The lower-case name and the arguments of a plain function call.
fn call(expr: &Expr) -> Option<(String, Vec<&Expr>)> {
    let Expr::Function(function) = expr else { return None };
    let FunctionArguments::List(list) = &function.args else { return None };
    let arguments = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    Some((function.name.to_string().to_lowercase(), arguments.collect::<Option<_>>()?))
}

fn unsupported(expr: &Expr) -> Error {
    let what = call(expr)
        .map_or("this expression".to_owned(), |(name, _)| format!("the function `{name}`"));
    let message = format!(
        "{what} is not supported; a filter tests columns against values with comparisons, BETWEEN, IN, \
         IS NULL, LIKE and isnan, joined by AND, OR and NOT"
    );
    at(start(expr), message)
}

/// Where `expr` starts. Unlike its span, this takes no stack for a long chain of operators.
fn start(mut expr: &Expr) -> Location {
    loop {
        expr = match expr {
            Expr::BinaryOp { left: inner, .. }
            | Expr::Nested(inner)
            | Expr::UnaryOp { expr: inner, .. }
            | Expr::Cast { expr: inner, .. }
            | Expr::Extract { expr: inner, .. }
            | Expr::ILike { expr: inner, .. }
            | Expr::In { expr: inner, .. } => inner,
            Expr::Function(function) => return function.name.span().start,
            Expr::Identifier(_)
            | Expr::CompoundIdentifier(_)
            | Expr::Value(_)
            | Expr::TypedString(_) => {
                return expr.span().start;
            }
            _ => return Location::new(1, 1),
        }
    }
}

/// The line and column of a mistake, carried as an error's source until the text is at hand.
#[derive(Debug)]
pub(super) struct At(pub(super) (u64, u64));

impl fmt::Display for At {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}, column {}", self.0.0, self.0.1)
    }
}

impl std::error::Error for At {}

fn at(place: Location, message: impl fmt::Display) -> Error {
    Error::invalid(message).with_source(At((place.line, place.column)))
}

/// The parser gives the place only in its message, and leaves it out at the end of the text.
fn syntax_error(message: &str) -> Error {
    let located = message.rsplit_once(" at Line: ").and_then(|(message, place)| {
        let (line, column) = place.split_once(", Column: ")?;
        Some((message, Location::new(line.parse().ok()?, column.parse().ok()?)))
    });
    let (message, place) = located.unwrap_or((message, Location::new(u64::MAX, u64::MAX)));
    at(
        place,
        message
            .replace("Expected: ", "expected ")
            .replace("found: EOF", "found the end")
            .replace("found: ", "found "),
    )
}

/// Adds to an error the line of `text` that it is about, with a mark under the place.
pub(super) fn point_at(error: Error, text: &str) -> Error {
    const CONTEXT: usize = 40;
    let Some(At((line, column))) = error.source().and_then(|source| source.downcast_ref()) else {
        return error;
    };
    let line: Vec<char> = text.lines().take(*line as usize).last().unwrap_or("").chars().collect();
    let index = (column.saturating_sub(1) as usize).min(line.len());
    let from = index.saturating_sub(CONTEXT);
    let shown = line[from..line.len().min(index + CONTEXT)]
        .iter()
        .map(|c| if c.is_control() { ' ' } else { *c });
    let (shown, indent): (String, _) = (shown.collect(), " ".repeat(index - from));
    let what = if error.kind() == ErrorKind::InvalidInput && error.column().is_none() {
        "in the filter: "
    } else {
        ""
    };
    let mut located =
        Error::new(error.kind(), format!("{what}{}\n  {shown}\n  {indent}^", error.message()));
    if let Some(column) = error.column() {
        located = located.in_column(column);
    }
    match error.value() {
        Some(value) => located.with_value(value),
        None => located,
    }
}
