//! `DELETE FROM t AS a`, whose alias DataFusion would drop.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{DmlStatement, LogicalPlan};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, FromTable, TableFactor};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::Tokens;

/// Plans the rows of such a statement as a query's. None for any other statement.
pub(super) async fn plan(tokens: &Tokens, state: &SessionState) -> Result<Option<LogicalPlan>> {
    if !tokens.has(0, "DELETE FROM") {
        return Ok(None);
    }
    let Statement::Statement(mut statement) = tokens.clone().into_statement(state)? else {
        return Ok(None);
    };
    let ast::Statement::Delete(delete) = &mut *statement else { return Ok(None) };
    let (FromTable::WithFromKeyword(tables) | FromTable::WithoutKeyword(tables)) = &delete.from;
    if !tables.iter().any(|it| matches!(it.relation, TableFactor::Table { alias: Some(_), .. })) {
        return Ok(None);
    }
    delete.selection = None;
    let LogicalPlan::Dml(delete) = state.statement_to_plan(Statement::Statement(statement)).await?
    else {
        return Ok(None);
    };
    let mut query = tokens.clone();
    query.list.splice(..1, [Token::make_keyword("SELECT"), Token::Mul].map(TokenWithSpan::wrap));
    let input = Arc::new(state.statement_to_plan(query.into_statement(state)?).await?);
    Ok(Some(LogicalPlan::Dml(DmlStatement { input, ..delete })))
}
