//! Refusing SQL clauses that DataFusion parses but then ignores, such as `TABLESAMPLE`. A statement
//! that ran without such a clause would act on the wrong rows.

use std::ops::ControlFlow::{self, Break, Continue};

use datafusion::common::not_impl_err;
use datafusion::error::Result;
use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement};
use datafusion::sql::sqlparser::ast::{self, FromTable, Select, TableFactor, Visit, Visitor};

type Refusal = ControlFlow<&'static str>;

pub(crate) fn refuse_ignored(statement: &Statement) -> Result<()> {
    let found = match statement {
        Statement::Statement(statement) => statement.visit(&mut IgnoredClauses),
        Statement::CopyTo(CopyToStatement { source: CopyToSource::Query(query), .. }) => {
            query.visit(&mut IgnoredClauses)
        }
        Statement::Explain(explain) => return refuse_ignored(&explain.statement),
        _ => Continue(()),
    };
    found.break_value().map_or(Ok(()), |clause| not_impl_err!("{clause}"))
}

struct IgnoredClauses;

impl Visitor for IgnoredClauses {
    type Break = &'static str;

    fn pre_visit_statement(&mut self, statement: &ast::Statement) -> Refusal {
        let ast::Statement::Delete(delete) = statement else { return Continue(()) };
        let (FromTable::WithFromKeyword(tables) | FromTable::WithoutKeyword(tables)) = &delete.from;
        match Vec::from_iter(tables.iter().map(|table| &table.relation))[..] {
            [TableFactor::Table { alias: Some(alias), .. }] if !alias.columns.is_empty() => {
                Break("new names for the columns of the table of a DELETE")
            }
            [TableFactor::Table { args: None, .. }] => Continue(()),
            _ => Break("DELETE from anything but one table; a subquery can read others"),
        }
    }

    fn pre_visit_select(&mut self, select: &Select) -> Refusal {
        match select {
            Select { prewhere: Some(_), .. } => Break("PREWHERE; use WHERE"),
            _ if !select.connect_by.is_empty() => Break("CONNECT BY; use WITH RECURSIVE"),
            _ => Continue(()),
        }
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> Refusal {
        match table {
            TableFactor::Table { partitions, .. } if !partitions.is_empty() => {
                Break("PARTITION; a WHERE on the table's own columns chooses its partitions")
            }
            TableFactor::Table { sample: Some(_), .. }
            | TableFactor::Derived { sample: Some(_), .. } => {
                Break("TABLESAMPLE; use WHERE random() < SHARE")
            }
            TableFactor::Table { version: Some(_), .. } => {
                Break("this way to name a version; use FOR VERSION AS OF or FOR TIMESTAMP AS OF")
            }
            _ => Continue(()),
        }
    }
}
