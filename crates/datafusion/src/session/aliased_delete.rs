//! Planning `DELETE FROM t AS a`. DataFusion's own planner would drop the alias `a`.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{DmlStatement, LogicalPlan};
use datafusion::sql::sqlparser::ast::{self, FromTable, TableFactor};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::Tokens;
use super::statement::inner_statement;

/// Plans a `DELETE` whose table has an alias. The rows to delete are planned as a `SELECT`, where
/// DataFusion does keep the alias. Returns `None` for any other statement.
pub(super) async fn plan(tokens: &Tokens, state: &SessionState) -> Result<Option<LogicalPlan>> {
    let Some(start) = (0..tokens.list.len()).find(|at| tokens.has(*at, "DELETE FROM")) else {
        return Ok(None);
    };
    let mut statement = tokens.clone().into_statement(state)?;
    let Some(ast::Statement::Delete(delete)) = inner_statement(&mut statement) else {
        return Ok(None);
    };
    let (FromTable::WithFromKeyword(tables) | FromTable::WithoutKeyword(tables)) = &delete.from;
    if !tables.iter().any(|it| matches!(it.relation, TableFactor::Table { alias: Some(_), .. })) {
        return Ok(None);
    }
    delete.selection = None;
    let of_all_rows = state.statement_to_plan(statement).await?;

    let mut query = tokens.clone();
    let select = [Token::make_keyword("SELECT"), Token::Mul];
    query.list.splice(..=start, select.map(TokenWithSpan::wrap));
    let rows = Arc::new(state.statement_to_plan(query.into_statement(state)?).await?);
    let narrowed = of_all_rows.transform_up(|node| match node {
        LogicalPlan::Dml(delete) => {
            Ok(Transformed::yes(LogicalPlan::Dml(DmlStatement { input: rows.clone(), ..delete })))
        }
        other => Ok(Transformed::no(other)),
    });
    narrowed.data().map(Some)
}
