//! From SQL text to a filter.

use growler_format::{Error, Limits, Result};
use sqlparser::ast::{BinaryOperator as Op, Expr, InTarget, UnaryOperator, Value as SqlValue};
use sqlparser::dialect::Dialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::literal::Kind;
use super::locate::{Position, point_at, start, syntax_error};
use super::term::{plain_call, term, too_deep, unsupported};
use super::{Children, Literal, Node, Term, UnboundTest};
use crate::condition::Comparison;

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
    with_parser(text, limits, |parser| {
        let expr = parser.parse_expr().map_err(|error| parser_error(error, limits))?;
        expect_end(parser, "AND, OR or the end")?;
        condition(&expr, limits)
    })
}

pub(super) fn parser_error(error: ParserError, limits: &Limits) -> Error {
    match error {
        ParserError::RecursionLimitExceeded => too_deep(limits),
        ParserError::ParserError(message) | ParserError::TokenizerError(message) => {
            syntax_error(&message)
        }
    }
}

pub(super) fn expect_end(parser: &Parser<'_>, expected: &str) -> Result<()> {
    match parser.peek_token() {
        TokenWithSpan { token: Token::EOF, .. } => Ok(()),
        extra => Err(Position::from(extra.span.start)
            .error(format!("expected {expected}, but found `{extra}`"))),
    }
}

/// Checks `text` against the limits, and calls `read` with a parser over its tokens. The stack is
/// grown first if parsing may need more.
pub(super) fn with_parser<T>(
    text: &str,
    limits: &Limits,
    read: impl FnOnce(&mut Parser<'_>) -> Result<T>,
) -> Result<T> {
    if text.len() > limits.filter_bytes {
        let what = "the length of the filter";
        return Err(Limits::exceeded(what, "filter-bytes", limits.filter_bytes));
    }
    let tokens = Tokenizer::new(&FilterDialect, text).tokenize_with_location();
    let mut tokens = tokens
        .map_err(|error| point_at(Position::from(error.location).error(error.message), text))?;
    tokens.retain(|it| !matches!(it.token, Token::Whitespace(_)));
    let depth = nesting(&tokens);
    if depth > limits.filter_depth {
        return Err(too_deep(limits));
    }
    // `NOT`, `-` and `+` nest without parentheses, so `nesting` misses them. They still use stack,
    // so add their number to `depth`. The parser stops at `recursion_limit`, so no more than that
    // many need counting.
    let recursion_limit = limits.filter_depth.saturating_mul(4).saturating_add(8);
    let prefixes = tokens.iter().filter(|it| is_prefix_operator(&it.token)).count();
    let depth = depth + prefixes.min(recursion_limit);
    // Reserve enough stack for the worst case. The stack needed grows with the number of tokens: a
    // chain of ANDs parses into a tree as deep as the chain is long, and dropping that tree
    // recurses. Reserving too much is cheap, since unused stack is never touched.
    let calls = (tokens.len() / 2).min(limits.filter_depth);
    let stack = (256 << 10) + tokens.len() * 256 + depth * (32 << 10) + calls * (16 << 10);
    stacker::maybe_grow(stack, stack, || {
        let mut parser = Parser::new(&FilterDialect)
            .with_recursion_limit(recursion_limit)
            .with_tokens_with_locations(tokens);
        read(&mut parser)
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
    let depths = tokens.iter().scan(0_usize, |depth, spanned| {
        *depth = (*depth + usize::from(spanned.token == Token::LParen))
            .saturating_sub(usize::from(spanned.token == Token::RParen));
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

pub(super) fn condition(expr: &Expr, limits: &Limits) -> Result<Node> {
    Ok(match expr {
        Expr::Nested(inner) => condition(inner, limits)?,
        Expr::BinaryOp { op: op @ (Op::And | Op::Or), .. } => {
            let mut parts = Vec::new();
            let mut rest = expr;
            while let Expr::BinaryOp { left, op: next, right } = rest
                && next == op
            {
                parts.push(&**right);
                rest = left;
            }
            let parts = [rest].into_iter().chain(parts.into_iter().rev());
            let nodes = parts.map(|part| condition(part, limits)).collect::<Result<_>>()?;
            let parts = Children { nodes };
            if *op == Op::And { Node::And(parts) } else { Node::Or(parts) }
        }
        Expr::UnaryOp { op: UnaryOperator::Not, expr } => condition(expr, limits)?.negated_if(true),
        _ => test(expr, limits)?,
    })
}

/// Converts a single test, such as `a < 1`: a condition whose outermost operator is not AND, OR or
/// NOT.
fn test(expr: &Expr, limits: &Limits) -> Result<Node> {
    let term = |operand: &Expr| term(operand, limits.filter_depth, limits);
    let test_of = |operand: &Expr, question| Ok::<_, Error>(Node::Test(term(operand)?, question));
    let compare =
        |left, comparison, right| test_of(left, UnboundTest::Compare(comparison, term(right)?));
    let is = |operand, truth: bool| {
        Ok::<_, Error>(Node::not_distinct(term(operand)?, Term::Literal(truth.into())))
    };
    let text = |operand: &Expr| match term(operand)? {
        Term::Literal(Literal(Kind::Text(text))) => Ok(text),
        _ => Err(start(operand).error("expected text in single quotes")),
    };
    // The escape character is a backslash by default, and `ESCAPE ''` means that there is none.
    let escape = |escape: &Option<Box<Expr>>| {
        let Some(escape) = escape else { return Ok(Some('\\')) };
        match text(escape)?.chars().collect::<Vec<_>>()[..] {
            [_, _, ..] => Err(start(escape).error("ESCAPE takes one character")),
            ref only => Ok(only.first().copied()),
        }
    };
    Ok(match expr {
        Expr::BinaryOp { left, op, right } => match op {
            Op::Lt => compare(left, Comparison::Less, right)?,
            Op::LtEq => compare(left, Comparison::LessOrEqual, right)?,
            Op::Gt => compare(left, Comparison::Greater, right)?,
            Op::GtEq => compare(left, Comparison::GreaterOrEqual, right)?,
            Op::Eq | Op::NotEq => {
                test_of(left, UnboundTest::In(vec![term(right)?]))?.negated_if(*op == Op::NotEq)
            }
            _ => return Err(unsupported(expr)),
        },
        Expr::Between { expr, negated, low, high } => {
            let from = compare(expr, Comparison::GreaterOrEqual, low)?;
            from.and(compare(expr, Comparison::LessOrEqual, high)?).negated_if(*negated)
        }
        Expr::In { expr, target: InTarget::List(list), negated, .. } => {
            let list = list.iter().map(term).collect::<Result<_>>()?;
            test_of(expr, UnboundTest::In(list))?.negated_if(*negated)
        }
        Expr::IsNull(operand) => test_of(operand, UnboundTest::IsNull)?,
        Expr::IsNotNull(operand) => test_of(operand, UnboundTest::IsNull)?.negated_if(true),
        Expr::IsTrue(operand) => is(operand, true)?,
        Expr::IsFalse(operand) => is(operand, false)?,
        Expr::IsNotTrue(operand) => is(operand, true)?.negated_if(true),
        Expr::IsNotFalse(operand) => is(operand, false)?.negated_if(true),
        Expr::IsNotDistinctFrom(left, right) => Node::not_distinct(term(left)?, term(right)?),
        Expr::IsDistinctFrom(left, right) => {
            Node::not_distinct(term(left)?, term(right)?).negated_if(true)
        }
        Expr::Like { negated, any: false, expr, pattern, escape_char } => {
            test_of(expr, UnboundTest::Like(text(pattern)?, escape(escape_char)?))?
                .negated_if(*negated)
        }
        Expr::ILike { negated, any: false, expr, pattern, escape_char } => {
            let lower = Term::Call("lower".to_owned(), vec![term(expr)?], Some(start(expr)));
            Node::Test(lower, like_in_lower_case(&text(pattern)?, escape(escape_char)?))
                .negated_if(*negated)
        }
        Expr::Value(value) => match value.value {
            SqlValue::Boolean(constant) => Node::Constant(Some(constant)),
            SqlValue::Null => Node::Constant(None),
            _ => return Err(start(expr).error(format!("`{value}` is a value, not a condition"))),
        },
        _ => match plain_call(expr).as_ref().map(|(name, list)| (name.as_str(), list.as_slice())) {
            Some(("isnan" | "is_nan", [operand])) => test_of(operand, UnboundTest::IsNan)?,
            Some(("starts_with" | "startswith", [operand, prefix])) => {
                test_of(operand, UnboundTest::StartsWith(text(prefix)?))?
            }
            _ => test_of(expr, UnboundTest::In(vec![Term::Literal(true.into())]))?,
        },
    })
}

/// The `LIKE` test that `ILIKE` applies to a text in lower case.
fn like_in_lower_case(pattern: &str, escape: Option<char>) -> UnboundTest {
    let Some(letter) = escape.filter(|it| it.is_alphabetic()) else {
        return UnboundTest::Like(pattern.to_lowercase(), escape);
    };
    // A letter escapes only in its own case, so a backslash takes its place before the case is lost.
    let mut respelled = String::new();
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        match character {
            _ if character == letter => {
                respelled.extend(['\\'].into_iter().chain(characters.next()))
            }
            '\\' => respelled.push_str("\\\\"),
            _ => respelled.push(character),
        }
    }
    UnboundTest::Like(respelled.to_lowercase(), Some('\\'))
}
