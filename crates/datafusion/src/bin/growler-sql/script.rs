//! Running a script's SQL statements one after another.

mod termination;

use std::io::{self, Read};

use datafusion::common::plan_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use encoding_rs::{DecoderResult, Encoding, UTF_8};
use growler_datafusion::Session;

use crate::output::{self, Format};

/// Runs the statements in `text`, and stops at the first that fails, or at a signal.
pub(crate) async fn run(session: &Session, text: &str, format: Format) -> Result<()> {
    for statement in split(text)?.statements {
        tokio::select! {
            result = termination::guard(run_statement(session, &statement, format)) => result?,
            _ = tokio::signal::ctrl_c() => return Err(interruption()),
        }
    }
    Ok(())
}

async fn run_statement(session: &Session, statement: &str, format: Format) -> Result<()> {
    let frame = session.sql(statement).await?;
    let is_change = is_create(statement) || writes(frame.logical_plan());
    match output::print(frame, format).await? {
        Ok(()) => {}
        // The reader of stdout, such as `head`, has quit. Ignore that, so that the remaining
        // statements still run.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
        // The change is committed, and reporting a failure could make a caller repeat it.
        Err(error) if is_change => output::warn(&format!(
            "the statement succeeded, but the result could not be printed: {error}"
        )),
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

/// Whether the statement is a `CREATE`. This checks the text, because a `CREATE` runs during
/// planning and leaves no write in its plan.
fn is_create(statement: &str) -> bool {
    let tokens = Tokenizer::new(&GenericDialect, statement).tokenize().unwrap_or_default();
    let first = tokens.iter().find(|token| !matches!(token, Token::Whitespace(_)));
    matches!(first, Some(Token::Word(word)) if word.keyword == Keyword::CREATE)
}

fn writes(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Dml(_) | LogicalPlan::Copy(_) => true,
        LogicalPlan::Analyze(analyze) => writes(&analyze.input),
        _ => false,
    }
}

fn interruption() -> DataFusionError {
    let message = "interrupted; a change that had begun to commit may have landed";
    io::Error::new(io::ErrorKind::Interrupted, message).into()
}

pub(crate) fn is_interruption(error: &DataFusionError) -> bool {
    matches!(error, DataFusionError::IoError(error) if error.kind() == io::ErrorKind::Interrupted)
}

/// Whether the text ends with a `;` outside any string or comment.
pub(crate) fn is_finished(text: &str) -> bool {
    split(text).is_ok_and(|script| script.is_finished)
}

struct Script {
    statements: Vec<String>,
    /// Whether the last statement has its `;`.
    is_finished: bool,
}

fn split(text: &str) -> Result<Script> {
    let tokens = Tokenizer::new(&GenericDialect, text).with_unescape(false).tokenize();
    let tokens = tokens.map_err(|error| plan_datafusion_err!("{error}"))?;
    let is_blank = |token: &Token| matches!(token, Token::Whitespace(_));
    let statements = tokens.split(|token| *token == Token::SemiColon);
    let statements = statements.filter(|tokens| !tokens.iter().all(is_blank));
    let statements = statements.map(|tokens| tokens.iter().map(Token::to_string).collect());
    let last = tokens.iter().rfind(|token| !is_blank(token));
    let is_finished = last.is_none_or(|last| *last == Token::SemiColon);
    Ok(Script { statements: statements.collect(), is_finished })
}

pub(crate) fn read_stdin(encoding: Option<&'static Encoding>) -> io::Result<String> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    decode(&bytes, encoding)
}

/// Decodes `bytes` as text. A byte-order mark decides the encoding. Without a mark, the encoding is
/// `encoding`, or UTF-8 if that is `None`.
pub(crate) fn decode(bytes: &[u8], encoding: Option<&'static Encoding>) -> io::Result<String> {
    let mut decoder = encoding.unwrap_or(UTF_8).new_decoder();
    let room = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
    let mut text = String::with_capacity(room.unwrap_or(0));
    let (result, _) = decoder.decode_to_string_without_replacement(bytes, &mut text, true);
    // If lines end in CR alone, convert each CR to LF. The parser ends a `--` comment only at LF,
    // so the first comment would otherwise swallow the rest of the script.
    if !text.contains('\n') {
        text = text.replace('\r', "\n");
    }
    // UTF-16 text can pass as valid UTF-8 with a NUL beside each letter, so a NUL in the first line
    // suggests a wrong encoding.
    let has_nul = text.lines().next().is_some_and(|first| first.contains('\0'));
    if result == DecoderResult::InputEmpty && !has_nul {
        return Ok(text);
    }
    let line = if has_nul { 1 } else { text.matches('\n').count() + 1 };
    let name = decoder.encoding().name();
    let cause = format!("line {line}: it is not valid {name}; `--encoding` names its encoding");
    Err(io::Error::other(cause))
}
