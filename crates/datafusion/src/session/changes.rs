//! The table function `changes(TABLE, SINCE [, UNTIL] [, on => 'id'] [, net => true])`.

use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::Tokens;
use super::time_travel::{name_ending_at, needs_alias};
use super::tokens::{split_list, to_text};
use crate::scan::ChangeRange;

/// Replaces each call of `changes` with the table's name, and encodes the other arguments as a
/// suffix of that name. A real DataFusion table function would not work, since it cannot wait for a
/// table to load.
pub(super) fn move_into_names(tokens: &mut Tokens, state: &SessionState) -> Result<()> {
    let mut at = 0;
    while at < tokens.list.len() {
        at += 1;
        let is_table = ["FROM", "JOIN", "USING"].iter().any(|word| tokens.has(at - 1, word))
            || *tokens.get(at - 1) == Token::Comma;
        if !(is_table && tokens.has(at, "changes") && *tokens.get(at + 1) == Token::LParen) {
            continue;
        }
        let mut call = tokens.clone();
        call.list.drain(..=at);
        let inside = call.take_group("the arguments of changes")?;
        let mut arguments = split_list(&inside);
        let length = arguments.next().map_or(0, <[_]>::len);
        let range = range(arguments)?;
        let name = name_ending_at(tokens, at + 1 + length, state)
            .map_err(|_| plan_datafusion_err!("the first argument of changes is a table's name"))?;
        let mut path = tokens.list[at + 2..at + 1 + length].to_vec();
        path.push(TokenWithSpan::wrap(Token::make_word(&format!("{name}{range}"), Some('"'))));
        let end = at + inside.len() + 3;
        if needs_alias(tokens.get(end)) {
            path.extend(
                [Token::make_keyword("AS"), Token::make_word("changes", None)]
                    .map(TokenWithSpan::wrap),
            );
        }
        tokens.list.splice(at..end, path);
    }
    Ok(())
}

fn range<'a>(arguments: impl Iterator<Item = &'a [Token]>) -> Result<ChangeRange> {
    let mut range = ChangeRange::default();
    let mut unnamed = ["since", "until"].into_iter();
    for argument in arguments {
        let (name, value) = match argument {
            [name, Token::RArrow, value @ ..] => (name.to_string().to_lowercase(), value),
            value => (unnamed.next().unwrap_or_default().to_owned(), value),
        };
        let text = match value {
            [Token::SingleQuotedString(text)] => text.clone(),
            other => to_text(other).replace(' ', ""),
        };
        match (name.as_str(), text.parse::<i64>()) {
            ("since", Ok(id)) => range.since = Some(id),
            ("until", Ok(id)) => range.until = Some(id),
            ("since" | "until", _) if text == "null" => {}
            ("on", _) => range.on = text.split(',').map(|it| it.trim().to_owned()).collect(),
            ("net", _) if let Ok(is_net) = text.parse() => range.is_net = is_net,
            _ => {
                return plan_err!(
                    "changes takes a table, one or two snapshot ids, on => 'KEY, KEY' and net => true, but not `{}`",
                    to_text(argument)
                );
            }
        }
    }
    Ok(range)
}
