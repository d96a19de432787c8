//! A SQL statement as a list of tokens. Growler parses and removes its Iceberg clauses at this
//! level, and DataFusion then parses the remaining tokens.

use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::config::Dialect as DialectName;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::sql::parser::{DFParserBuilder, Statement};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, dialect_from_str};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::statement::inner_statement;
use super::uuid_syntax::replace_casts;
use crate::ignored_clauses::refuse_ignored;
use crate::literals::mark_doubles;
use crate::scalar::identifier;

#[derive(Clone)]
pub(super) struct Tokens {
    /// The tokens, without spaces and comments.
    pub(super) list: Vec<TokenWithSpan>,
    dialect: DialectName,
}

impl Tokens {
    pub(super) fn new(statement: &str, state: &SessionState) -> Result<Self> {
        let dialect = state.config_options().sql_parser.dialect;
        let tokens = Tokenizer::new(&*grammar(dialect), statement).tokenize_with_location();
        let mut list = tokens.map_err(|error| plan_datafusion_err!("{error}"))?;
        list.retain(|it| !matches!(it.token, Token::Whitespace(_)));
        Ok(Self { list, dialect })
    }

    pub(super) fn get(&self, position: usize) -> &Token {
        self.list.get(position).map_or(&Token::EOF, |it| &it.token)
    }

    /// Whether the tokens from `position` on are the words of `phrase`. Letter case is ignored, and
    /// a quoted word never matches.
    pub(super) fn has(&self, position: usize, phrase: &str) -> bool {
        phrase.split(' ').zip(position..).all(|(expected, position)| {
            matches!(self.get(position), Token::Word(word)
                if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(expected))
        })
    }

    /// Removes `phrase` from the front of the tokens. Returns whether it was there.
    pub(super) fn eat(&mut self, phrase: &str) -> bool {
        let is_there = self.has(0, phrase);
        self.list.drain(..if is_there { phrase.split(' ').count() } else { 0 });
        is_there
    }

    /// Removes the parenthesised group at the front, and returns the tokens inside it.
    pub(super) fn take_group(&mut self, what: &str) -> Result<Vec<Token>> {
        let mut depth = 0;
        let end = self.list.iter().position(|it| {
            depth += i32::from(it.token == Token::LParen) - i32::from(it.token == Token::RParen);
            depth <= 0
        });
        match end.filter(|_| *self.get(0) == Token::LParen) {
            Some(end) => Ok(self.list.drain(..=end).take(end).skip(1).map(|it| it.token).collect()),
            None => plan_err!("{what} must be in parentheses"),
        }
    }

    /// Removes a list of `'key' = 'value'` in parentheses from the front, and returns the pairs.
    pub(super) fn take_properties(&mut self) -> Result<Vec<(String, String)>> {
        let property = |tokens: &[Token]| match tokens {
            [Token::SingleQuotedString(key), Token::Eq, Token::SingleQuotedString(text)] => {
                Ok((key.clone(), text.clone()))
            }
            [Token::SingleQuotedString(key), Token::Eq, bare] => {
                Ok((key.clone(), bare.to_string()))
            }
            _ => plan_err!("a property is written as 'key' = 'value'"),
        };
        self.take_group("the properties")?
            .split(|token| *token == Token::Comma)
            .map(property)
            .collect()
    }

    /// Runs `parse` on the tokens from `position` on, and removes the tokens that it consumes.
    pub(super) fn take<T, E>(
        &mut self,
        position: usize,
        parse: impl FnOnce(&mut Parser<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let rest = self.list[position..].to_vec();
        let grammar = grammar(self.dialect);
        let mut parser = Parser::new(&*grammar).with_tokens_with_locations(rest);
        let parsed = parse(&mut parser)?;
        self.list.drain(position..(position + parser.index()).min(self.list.len()));
        Ok(parsed)
    }

    pub(super) fn take_rest(&mut self) -> Self {
        Self { list: std::mem::take(&mut self.list), dialect: self.dialect }
    }

    pub(super) fn needs_table_list(&self) -> bool {
        self.has(0, "SHOW") || (0..self.list.len()).any(|at| self.has(at, "information_schema"))
    }

    pub(super) fn into_statement(self, state: &SessionState) -> Result<Statement> {
        let mut statements = DFParserBuilder::new(self.list)
            .with_dialect(&*grammar(self.dialect))
            .with_recursion_limit(state.config_options().sql_parser.recursion_limit.get())
            .build()?
            .parse_statements()?;
        match (statements.pop_front(), statements.len()) {
            (Some(mut statement), 0) => {
                refuse_ignored(&statement)?;
                mark_doubles(&mut statement);
                inner_statement(&mut statement).into_iter().for_each(replace_casts);
                Ok(statement)
            }
            _ => plan_err!("give exactly one statement at a time"),
        }
    }
}

/// Splits tokens at the commas that are not within parentheses or angle brackets.
pub(super) fn split_list(tokens: &[Token]) -> impl Iterator<Item = &[Token]> {
    let mut depth = 0;
    tokens.split(move |token| {
        depth += match token {
            Token::LParen | Token::Lt => 1,
            Token::RParen | Token::Gt => -1,
            Token::ShiftRight => -2,
            _ => 0,
        };
        depth == 0 && *token == Token::Comma
    })
}

fn grammar(name: DialectName) -> Box<dyn Dialect> {
    dialect_from_str(name).unwrap_or_else(|| Box::new(GenericDialect))
}

/// Joins tokens into text for Growler's own parsers. Unquoted names become lower case, as they do
/// elsewhere in SQL.
pub(super) fn to_text(tokens: &[Token]) -> String {
    let spelled = tokens.iter().map(|token| match token {
        Token::Word(word) if word.quote_style.is_some() => identifier(&word.value),
        Token::Word(word) => word.value.to_lowercase(),
        Token::SingleQuotedString(text) => format!("'{}'", text.replace('\'', "''")),
        other => other.to_string(),
    });
    spelled.collect::<Vec<_>>().join(" ")
}
