//! Running a text of statements, one after another.

use std::io::{self, Read};

use datafusion::common::plan_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use growler_datafusion::Session;

use crate::output::{self, Format};

/// Stops at the first statement that fails, or at Ctrl-C.
pub(crate) async fn run(session: &Session, text: &str, format: Format) -> Result<()> {
    for statement in split(text)?.0 {
        let running = async { output::print(session.sql(&statement).await?, format).await };
        tokio::select! {
            result = running => result?,
            _ = tokio::signal::ctrl_c() => {
                let message = "interrupted; a change that had begun to commit may have landed";
                return Err(io::Error::new(io::ErrorKind::Interrupted, message).into());
            }
        }
    }
    Ok(())
}

pub(crate) fn is_interruption(error: &DataFusionError) -> bool {
    matches!(error, DataFusionError::IoError(error) if error.kind() == io::ErrorKind::Interrupted)
}

/// Whether the text ends with a `;` that is in no string or comment.
pub(crate) fn is_finished(text: &str) -> bool {
    split(text).is_ok_and(|(_, is_finished)| is_finished)
}

/// The statements, and whether the last has its `;`.
fn split(text: &str) -> Result<(Vec<String>, bool)> {
    let tokens = Tokenizer::new(&GenericDialect, text).with_unescape(false).tokenize();
    let tokens = tokens.map_err(|error| plan_datafusion_err!("{error}"))?;
    let is_blank = |token: &Token| matches!(token, Token::Whitespace(_));
    let statements = tokens.split(|token| *token == Token::SemiColon);
    let statements = statements.filter(|tokens| !tokens.iter().all(is_blank));
    let statements = statements.map(|tokens| tokens.iter().map(Token::to_string).collect());
    let last = tokens.iter().rfind(|token| !is_blank(token));
    Ok((statements.collect(), last.is_none_or(|last| *last == Token::SemiColon)))
}

pub(crate) fn read_stdin() -> io::Result<String> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    decode(bytes)
}

/// Takes UTF-8, and whatever a byte-order mark names.
pub(crate) fn decode(bytes: Vec<u8>) -> io::Result<String> {
    match encoding_rs::UTF_8.decode(&bytes) {
        // The parser would take such a text's first comment for all of it.
        (text, _, false) if !text.contains('\n') => Ok(text.replace('\r', "\n")),
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(io::Error::other("the text is not UTF-8; save it as that")),
    }
}
