//! Running a view that another engine has stored in the catalog.
//!
//! The same SQL can mean one thing to Spark or Trino and another to DataFusion. So a view from
//! those engines runs only if it uses just the SQL on which they agree with DataFusion.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::CatalogProvider;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, plan_datafusion_err, plan_err};
use datafusion::datasource::ViewTable;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, cast,
};
use datafusion::prelude::SessionConfig;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::Statement;
use growler::{View, ViewQuery, arrow_field};

use crate::error::External;
use crate::floats::prefer_floats;
use crate::ignored_clauses::refuse_ignored;
use crate::literals::mark_doubles;
use crate::uuid::convert_uuids;
use crate::variant::refuse_compared_variants;

/// The SQL dialects that a view may use, most preferred first. Each entry holds the dialect's name
/// in view metadata, the parser dialect to use, and the default sort order of nulls.
const DIALECTS: [(&str, &str, &str); 3] = [
    ("datafusion", "generic", "nulls_max"),
    ("trino", "generic", "nulls_last"),
    ("spark", "databricks", "nulls_min"),
];
/// The functions that give the same results in all the `DIALECTS`.
const PORTABLE_FUNCTIONS: &str = "abs bool_and bool_or character_length coalesce count dense_rank get_field lag lead \
    lower max min nullif rank row_number starts_with sum upper";

/// Plans `view`, and looks up the tables that it reads in `tables`, a catalog. `own_name` is the
/// name by which the view's SQL refers to that catalog.
pub(super) async fn plan(
    view: &View,
    tables: Arc<dyn CatalogProvider>,
    own_name: Option<&str>,
) -> Result<ViewTable> {
    let runnable = DIALECTS.iter().find_map(|(dialect, parser, nulls)| {
        Some((
            view.queries.iter().find(|it| it.dialect.eq_ignore_ascii_case(dialect))?,
            parser,
            nulls,
        ))
    });
    let (ViewQuery { sql, dialect, .. }, parser, nulls) = runnable
        .ok_or_else(|| plan_datafusion_err!("it has no text for Spark, Trino or DataFusion"))?;

    let own_name = own_name.unwrap_or("default");
    let default_catalog = view.default_catalog.as_deref().unwrap_or(own_name);
    let mut config = SessionConfig::new()
        .with_default_catalog_and_schema(default_catalog, view.default_namespace.join("."))
        .with_create_default_catalog_and_schema(false);
    config.options_mut().execution.time_zone = Some("UTC".to_owned());
    config.options_mut().sql_parser.parse_float_as_decimal = true;
    config.options_mut().set("datafusion.sql_parser.dialect", parser)?;
    config.options_mut().set("datafusion.sql_parser.default_null_ordering", nulls)?;
    let state = SessionStateBuilder::new_with_default_features().with_config(config).build();
    state.catalog_list().register_catalog(own_name.to_owned(), tables);

    let mut statement = state.sql_to_statement(sql, &state.config_options().sql_parser.dialect)?;
    if !matches!(&statement, DataFusionStatement::Statement(it) if matches!(**it, Statement::Query(_)))
    {
        return plan_err!("its text is not a query");
    }
    refuse_ignored(&statement)?;
    mark_doubles(&mut statement);
    for table in state.resolve_table_references(&statement)? {
        if let catalog = table.catalog().unwrap_or(default_catalog)
            && catalog != own_name
        {
            return plan_err!(
                "it reads from the catalog `{catalog}`; if that is this one, set the option catalog-name to it"
            );
        }
    }
    let plan = refuse_compared_variants(state.statement_to_plan(statement).await?)?;
    let plan = prefer_floats(convert_uuids(plan)?)?;
    if !dialect.eq_ignore_ascii_case("datafusion") {
        check_portable(&plan, sql).map_err(|cause| {
            plan_datafusion_err!("{} may mean something else to {dialect}", cause.message())
        })?;
    }
    Ok(ViewTable::new(with_declared_columns(plan, view)?, Some(sql.clone())))
}

/// Fails with the name of the first construct on which the dialects differ.
fn check_portable(plan: &LogicalPlan, sql: &str) -> Result<()> {
    if sql.contains('\\') {
        return plan_err!("a backslash");
    }
    let checked = plan.apply_with_subqueries(|node| {
        if matches!(node, LogicalPlan::Ddl(_) | LogicalPlan::Dml(_)) {
            return plan_err!("a change");
        }
        // Skip a nested view, which has already been checked in its own dialect.
        if matches!(node, LogicalPlan::SubqueryAlias(it) if matches!(&*it.input, LogicalPlan::SubqueryAlias(inner) if inner.alias.table() == CHECKED)) {
            return Ok(TreeNodeRecursion::Jump);
        }
        let mut schema = node.schema().as_ref().clone();
        node.inputs().iter().for_each(|input| schema.merge(input.schema()));
        node.apply_expressions(|expr| {
            expr.apply(|expr| difference(expr, &schema).map_or(Ok(TreeNodeRecursion::Continue), |it| plan_err!("{it}")))
        })?;
        Ok(TreeNodeRecursion::Continue)
    });
    checked.map(drop)
}

/// The alias at the top of a view's plan, which marks the view as already checked.
const CHECKED: &str = "$view";

fn difference(expr: &Expr, schema: &DFSchema) -> Option<String> {
    let type_of = |expr: &Expr| expr.get_type(schema).unwrap_or(DataType::Null);
    let is_float = |expr: &Expr| type_of(expr) == DataType::Float64;
    let function = |name: &str, arguments: &[Expr]| {
        let is_exact_average =
            name == "avg" && arguments.iter().all(|it| is_float(it) || type_of(it).is_integer());
        let is_portable =
            is_exact_average || PORTABLE_FUNCTIONS.split_whitespace().any(|it| it == name);
        (!is_portable).then(|| format!("the function {name}"))
    };
    match expr {
        Expr::ScalarFunction(call) => function(call.name(), &call.args),
        Expr::AggregateFunction(call) => function(call.func.name(), &call.params.args),
        Expr::WindowFunction(call) => function(call.fun.name(), &call.params.args),
        Expr::BinaryExpr(it) if it.op == Operator::Divide && !is_float(expr) => {
            Some("dividing integers or decimals".into())
        }
        Expr::Cast(_) | Expr::TryCast(_) => {
            let mut source = DataType::Null;
            let _ = expr.apply_children(|inner| {
                source =
                    if matches!(inner, Expr::Literal(..)) { type_of(expr) } else { type_of(inner) };
                Ok(TreeNodeRecursion::Stop)
            });
            let target = type_of(expr);
            let is_lossless = source == target
                || (source.is_integer() && (target.is_numeric() || target.is_string()));
            let is_portable = is_lossless || (source.is_numeric() && is_float(expr));
            (!is_portable).then(|| format!("a cast from {source} to {target}"))
        }
        _ => None,
    }
}

/// Returns `plan` with exactly the columns, names and types that the view declares. The query may
/// return more columns, if it uses `*` on a table that has since gained some.
fn with_declared_columns(plan: LogicalPlan, view: &View) -> Result<LogicalPlan> {
    let declared = view.schema.fields();
    let names = view.properties.get("spark.query-column-names").filter(|it| !it.is_empty());
    let names =
        names.map(|names| Vec::from_iter(names.split(','))).filter(|it| it.len() == declared.len());
    let schema = plan.schema().clone();
    let mut columns = Vec::new();
    for (position, field) in declared.iter().enumerate() {
        let name = names.as_ref().map_or(field.name.as_str(), |names| names[position]);
        let mut namesakes = (0..schema.fields().len())
            .filter(|it| schema.field(*it).name().eq_ignore_ascii_case(name));
        let source = match (namesakes.next(), namesakes.next()) {
            (Some(only), None) if names.is_some() || schema.fields().len() != declared.len() => {
                only
            }
            _ if schema.fields().len() == declared.len() => position,
            _ => return plan_err!("its query no longer gives the column `{name}`"),
        };
        let column = Expr::from(schema.qualified_field(source));
        let found = schema.field(source).data_type();
        let wanted = arrow_field(field).external()?.data_type().clone();
        let is_widening = |it: &DataType| {
            found.is_integer() && it.is_integer() || found.is_string() && it.is_string()
        };
        columns.push(
            match (found, &wanted) {
                _ if found.equals_datatype(&wanted) => column,
                (DataType::Decimal128(_, a), DataType::Decimal128(_, b)) if a <= b => {
                    cast(column, wanted)
                }
                (DataType::Timestamp(_, a), DataType::Timestamp(_, b))
                    if a.is_some() == b.is_some() =>
                {
                    cast(column, wanted)
                }
                _ if is_widening(&wanted) || found.is_null() => cast(column, wanted),
                _ => {
                    return plan_err!(
                        "its column `{}` is {}, but here its query gives {found}",
                        field.name,
                        field.ty
                    );
                }
            }
            .alias(&field.name),
        );
    }
    LogicalPlanBuilder::from(plan).project(columns)?.alias(CHECKED)?.build()
}
