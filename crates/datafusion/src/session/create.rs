//! Parsing and running `CREATE TABLE` and `CREATE TABLE … AS SELECT` for Iceberg tables.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::common::{TableReference, not_impl_err, plan_err};
use datafusion::datasource::{TableProvider, provider_as_source};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::DataFrame;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::ObjectName;
use datafusion::sql::sqlparser::tokenizer::Token;
use growler::{ErrorKind, Table, TableSchema};

use super::tokens::to_text;
use super::{Session, Tokens};
use crate::catalog::IcebergTable;
use crate::floats::prefer_floats;
use crate::uuid::{convert_uuids, stored_as};
use crate::variant::refuse_compared_variants;

pub(super) struct CreateTable {
    name: ObjectName,
    may_exist: bool,
    /// The column list. Like `partition_by` and `sort_by`, it is kept as text for Growler to parse.
    columns: Option<String>,
    partition_by: String,
    sort_by: String,
    location: Option<String>,
    properties: Vec<(String, String)>,
    query: Option<Tokens>,
}

impl CreateTable {
    /// Returns `None`, and leaves the tokens untouched, if the statement is not `CREATE TABLE`.
    pub(super) fn parse(tokens: &mut Tokens) -> Result<Option<Self>> {
        if tokens.has(0, "CREATE OR REPLACE TABLE") {
            return not_impl_err!("CREATE OR REPLACE TABLE; use INSERT OVERWRITE");
        }
        if !tokens.eat("CREATE TABLE") {
            return Ok(None);
        }
        let may_exist = tokens.eat("IF NOT EXISTS");
        let name = tokens.take(0, |parser| parser.parse_object_name(false))?;
        let has_columns = *tokens.get(0) == Token::LParen;
        let columns = has_columns.then(|| tokens.take_group("the columns")).transpose()?;
        let mut create = Self {
            name,
            may_exist,
            columns: columns.as_deref().map(to_text),
            partition_by: String::new(),
            sort_by: String::new(),
            location: None,
            properties: Vec::new(),
            query: None,
        };
        while !tokens.list.iter().all(|it| it.token == Token::SemiColon) {
            create.parse_clause(tokens)?;
        }
        Ok(Some(create))
    }

    fn parse_clause(&mut self, tokens: &mut Tokens) -> Result<()> {
        if tokens.eat("PARTITIONED BY") {
            self.partition_by = to_text(&tokens.take_group("the partitioning")?);
        } else if tokens.eat("SORTED BY") {
            self.sort_by = to_text(&tokens.take_group("the sort order")?);
        } else if tokens.eat("LOCATION") {
            self.location = Some(tokens.take(0, |parser| parser.parse_literal_string())?);
        } else if tokens.eat("TBLPROPERTIES") {
            self.properties.extend(tokens.take_properties()?);
        } else if tokens.eat("AS") {
            self.query = Some(tokens.take_rest());
        } else if !tokens.eat("USING ICEBERG") {
            return plan_err!(
                "CREATE TABLE takes PARTITIONED BY, SORTED BY, LOCATION, TBLPROPERTIES and AS, \
                    but not `{}`",
                tokens.get(0)
            );
        }
        Ok(())
    }

    pub(super) async fn run(mut self, session: &Session, state: SessionState) -> Result<DataFrame> {
        let ignores_case = state.config_options().sql_parser.enable_ident_normalization;
        let name = object_name_to_table_reference(self.name.clone(), ignores_case)?;
        let Some(address) = session.address(&state, &name) else {
            return plan_err!("{name} is a view's name, or in another catalog");
        };
        let rows = match self.query.take() {
            Some(query) => Some(query_plan(query, &state).await?),
            None => None,
        };
        let schema: TableSchema = match (self.columns, &rows) {
            (Some(columns), _) => columns.into(),
            (None, Some(rows)) => all_optional(rows).into(),
            (None, None) => return plan_err!("CREATE TABLE needs a list of columns, or AS"),
        };
        let mut create = Table::create(address, schema)
            .options(session.catalog.options())
            .partition_by(self.partition_by)
            .sort_by(self.sort_by);
        create = self.location.into_iter().fold(create, |create, it| create.location(it));
        create =
            self.properties.into_iter().fold(create, |it, (key, value)| it.property(key, value));

        let tolerated = self.may_exist.then_some(ErrorKind::AlreadyExists);
        let Some(rows) = rows else { return session.empty_result(create.await, tolerated) };
        // A staged table is created only when its first write commits. So if the query fails, no
        // empty table is left behind.
        let table = match create.stage().await {
            Ok(table) => IcebergTable::new(table)?,
            failed => return session.empty_result(failed, tolerated),
        };
        let count = DataFrame::new(state, insert(rows, name, table)?).collect().await?;
        session.context.read_batches(count)
    }
}

async fn query_plan(query: Tokens, state: &SessionState) -> Result<LogicalPlan> {
    let plan = state.statement_to_plan(query.into_statement(state)?).await?;
    let plan = prefer_floats(convert_uuids(refuse_compared_variants(plan)?)?)?;
    // The table takes its column types from this plan. A union or a `CASE` gets its final types
    // only in the analyzer, so run the analyzer now.
    state.analyzer().execute_and_check(plan, state.config_options(), |_, _| {})
}

/// Returns the query's columns, all made nullable. Even if this query returns no nulls, a later
/// insert may.
fn all_optional(rows: &LogicalPlan) -> Schema {
    let fields = rows.schema().fields().iter().map(|it| Field::clone(it).with_nullable(true));
    Schema::new(fields.collect::<Vec<_>>())
}

/// Plans the insert of `rows`, whose columns match the table's by position.
fn insert(rows: LogicalPlan, name: TableReference, table: IcebergTable) -> Result<LogicalPlan> {
    let given = rows.schema().columns();
    let schema = table.schema();
    if given.len() != schema.fields().len() {
        let wanted = schema.fields().len();
        return plan_err!("the table has {wanted} columns, and the query {}", given.len());
    }
    let casts = given.into_iter().zip(schema.fields()).map(|(column, field)| {
        Ok(stored_as(Expr::Column(column), field, rows.schema())?.alias(field.name()))
    });
    let casts = casts.collect::<Result<Vec<_>>>()?;
    let rows = LogicalPlanBuilder::from(rows).project(casts)?.build()?;
    let target = provider_as_source(Arc::new(table));
    LogicalPlanBuilder::insert_into(rows, name, target, InsertOp::Append)?.build()
}
