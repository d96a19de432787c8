//! Looking inside a parsed statement.

use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;

/// Returns the statement itself or, for an `EXPLAIN`, the statement inside. Returns `None` for
/// statements that only DataFusion has, such as `COPY`.
pub(super) fn inner_statement(statement: &mut Statement) -> Option<&mut ast::Statement> {
    match statement {
        Statement::Explain(explain) => inner_statement(&mut explain.statement),
        Statement::Statement(statement) => Some(statement),
        _ => None,
    }
}
