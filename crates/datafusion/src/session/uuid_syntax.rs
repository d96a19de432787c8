//! Rewriting statements that cast text to a uuid or insert text into a uuid column. DataFusion
//! cannot plan either by itself.

use std::ops::ControlFlow;

use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::{IdentNormalizer, object_name_to_table_reference};
use datafusion::sql::sqlparser::ast::{
    self, DataType, Expr, FunctionArgExpr, FunctionArguments, SetExpr, TableFactor, TableObject,
    VisitMut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use super::statement::inner_statement;
use crate::uuid::{TO_UUID, is_uuid};

fn parser(template: &str) -> Result<Parser<'static>> {
    Ok(Parser::new(&GenericDialect).try_with_sql(template)?)
}

fn to_uuid(value: Expr) -> Result<Expr> {
    let mut call = parser(&format!("{TO_UUID}()"))?.parse_expr()?;
    if let Expr::Function(function) = &mut call
        && let FunctionArguments::List(list) = &mut function.args
    {
        list.args.push(ast::FunctionArg::Unnamed(FunctionArgExpr::Expr(value)));
    }
    Ok(call)
}

/// Replaces `CAST(x AS UUID)`, `x::uuid` and `UUID '…'` with a call of `to_uuid`.
pub(super) fn replace_casts(statement: &mut impl VisitMut) {
    let _ = ast::visit_expressions_mut(statement, |whole| {
        let value = match whole {
            Expr::Cast { expr, data_type: DataType::Uuid, .. } => Some((**expr).clone()),
            Expr::TypedString(typed) if typed.data_type == DataType::Uuid => {
                Some(Expr::Value(typed.value.clone()))
            }
            _ => None,
        };
        if let Some(Ok(call)) = value.map(to_uuid) {
            *whole = call;
        }
        ControlFlow::<()>::Continue(())
    });
}

/// If `statement` inserts into uuid columns, wraps their values in `to_uuid` and returns true.
pub(super) async fn convert_inserted(
    statement: &mut Statement,
    state: &SessionState,
) -> Result<bool> {
    let Some(ast::Statement::Insert(insert)) = inner_statement(statement) else { return Ok(false) };
    let (TableObject::TableName(name), Some(rows)) = (&insert.table, &mut insert.source) else {
        return Ok(false);
    };
    let ignores_case = state.config_options().sql_parser.enable_ident_normalization;
    let name = object_name_to_table_reference(name.clone(), ignores_case)?;
    let Some(table) = state.schema_for_ref(name.clone())?.table(name.table()).await? else {
        return Ok(false);
    };
    let schema = table.schema();
    let named = insert.columns.iter().map(|name| {
        let name = name.0.last().and_then(|it| it.as_ident()).cloned();
        let name = name.map(|it| IdentNormalizer::new(ignores_case).normalize(it));
        name.and_then(|it| schema.field_with_name(&it).ok()).is_some_and(is_uuid)
    });
    let are_uuids: Vec<bool> = match insert.columns.is_empty() {
        true => schema.fields().iter().map(|it| is_uuid(it)).collect(),
        false => named.collect(),
    };
    if let SetExpr::Values(values) = &mut *rows.body {
        for (cell, _) in values
            .rows
            .iter_mut()
            .flat_map(|row| row.iter_mut().zip(&are_uuids))
            .filter(|(_, it)| **it)
        {
            *cell = to_uuid(cell.clone())?;
        }
    } else {
        let names = Vec::from_iter((0..are_uuids.len()).map(|index| format!("c{index}")));
        let value = |(name, is_uuid): (&String, &bool)| {
            if *is_uuid { format!("{TO_UUID}({name})") } else { name.clone() }
        };
        let values = Vec::from_iter(names.iter().zip(&are_uuids).map(value));
        let template =
            format!("SELECT {} FROM (SELECT 1) AS given({})", values.join(", "), names.join(", "));
        let mut outer = parser(&template)?.parse_query()?;
        if let SetExpr::Select(select) = &mut *outer.body
            && let TableFactor::Derived { subquery, .. } = &mut select.from[0].relation
        {
            std::mem::swap(subquery, rows);
        }
        *rows = outer;
    }
    Ok(are_uuids.contains(&true))
}
