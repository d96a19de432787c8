//! Time travel in SQL: the clauses `FOR VERSION AS OF …` and `FOR TIMESTAMP AS OF …`.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{DFSchema, plan_err};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::ColumnarValue;
use datafusion::optimizer::simplify_expressions::{ExprSimplifier, SimplifyContext};
use datafusion::scalar::ScalarValue;
use datafusion::sql::sqlparser::keywords::RESERVED_FOR_TABLE_ALIAS;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::Tokens;
use crate::catalog::Version;

/// The time travel clauses of Trino and Spark. The flag is true if the clause takes a timestamp.
const CLAUSES: [(&str, bool); 4] = [
    ("VERSION AS OF", false),
    ("SYSTEM_VERSION AS OF", false),
    ("TIMESTAMP AS OF", true),
    ("SYSTEM_TIME AS OF", true),
];

/// Removes each time travel clause, and encodes the version that it asks for as a suffix of the
/// table's name. The catalog decodes the suffix when it looks the table up.
pub(super) fn move_into_names(tokens: &mut Tokens, state: &SessionState) -> Result<()> {
    let mut position = 0;
    while position < tokens.list.len() {
        position += 1;
        let words = position + usize::from(tokens.has(position, "FOR"));
        let Some((_, is_time)) = CLAUSES.iter().find(|(it, _)| tokens.has(words, it)) else {
            continue;
        };
        let table = tokens.list[position - 1].clone();
        let name = name_ending_at(tokens, position - 1, state)?;
        tokens.list.drain(position..words + 3);
        let value = tokens.take(position, |parser| parser.parse_expr())?;
        let version = version(evaluate(&value.to_string(), state)?, *is_time, state)?;

        tokens.list[position - 1].token = Token::make_word(&format!("{name}{version}"), Some('"'));
        if needs_alias(tokens.get(position)) {
            let alias = [TokenWithSpan::wrap(Token::make_keyword("AS")), table];
            tokens.list.splice(position..position, alias);
        }
    }
    Ok(())
}

/// Whether a table reference has no alias, given the token `next` that follows it.
pub(super) fn needs_alias(next: &Token) -> bool {
    !matches!(next, Token::Word(word) if !RESERVED_FOR_TABLE_ALIAS.contains(&word.keyword))
}

/// Returns the unqualified table name at token `end`. Fails if that token is not a table's name.
pub(super) fn name_ending_at(tokens: &Tokens, end: usize, state: &SessionState) -> Result<String> {
    let mut start = end;
    while start >= 2 && *tokens.get(start - 1) == Token::Period {
        start -= 2;
    }
    // Check that the name follows `FROM`, `JOIN`, `USING`, `,` or `(`. Otherwise it may be an alias, and a
    // version appended to an alias would be silently ignored.
    let is_table = start.checked_sub(1).is_some_and(|before| {
        matches!(tokens.get(before), Token::Comma | Token::LParen)
            || ["FROM", "JOIN", "USING"].iter().any(|word| tokens.has(before, word))
    });
    let ignores_case = state.config_options().sql_parser.enable_ident_normalization;
    match tokens.get(end) {
        Token::Word(word) if is_table && word.quote_style.is_none() && ignores_case => {
            Ok(word.value.to_ascii_lowercase())
        }
        Token::Word(word) if is_table => Ok(word.value.clone()),
        Token::SingleQuotedString(location) if is_table => Ok(location.clone()),
        _ => plan_err!("AS OF goes right after a table's name, before any alias"),
    }
}

fn evaluate(constant: &str, state: &SessionState) -> Result<ScalarValue> {
    let no_columns = DFSchema::empty();
    let now = state.execution_props().query_execution_start_time;
    let context = SimplifyContext::builder()
        .with_config_options(state.config_options().clone())
        .with_query_execution_start_time(now);
    let simplifier = ExprSimplifier::new(context.build());
    let constant =
        simplifier.coerce(state.create_logical_expr(constant, &no_columns)?, &no_columns)?;
    let constant = state.create_physical_expr(simplifier.simplify(constant)?, &no_columns)?;
    match constant.evaluate(&RecordBatch::new_empty(no_columns.inner().clone()))? {
        ColumnarValue::Scalar(value) => Ok(value),
        ColumnarValue::Array(_) => plan_err!("AS OF takes a constant"),
    }
}

fn version(value: ScalarValue, is_time: bool, state: &SessionState) -> Result<Version> {
    let zone = state.config_options().execution.time_zone.as_deref().map(Into::into);
    match (&value, value.try_as_str()) {
        _ if is_time && !value.data_type().is_numeric() => {
            match value.cast_to(&DataType::Timestamp(TimeUnit::Millisecond, zone))? {
                ScalarValue::TimestampMillisecond(Some(time), _) => Ok(Version::AsOf(time)),
                _ => plan_err!("TIMESTAMP AS OF takes a time, not {value}"),
            }
        }
        _ if is_time => plan_err!("TIMESTAMP AS OF takes a time such as '2026-03-14', not {value}"),
        (ScalarValue::Int64(Some(id)), _) => Ok(Version::Snapshot(*id)),
        (_, Some(Some(name))) => Ok(Version::Ref(name.to_owned())),
        _ => plan_err!("VERSION AS OF takes a snapshot id, or a branch or tag in single quotes"),
    }
}
