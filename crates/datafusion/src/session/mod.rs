//! The session that runs SQL statements: DataFusion's SQL, plus statements and clauses for Iceberg.

mod aliased_delete;
mod alter;
mod changes;
mod create;
mod delete;
mod merge;
mod sink;
mod statement;
mod time_travel;
mod tokens;
mod uuid_syntax;

use std::sync::Arc;

use datafusion::common::tree_node::{TransformedResult, TreeNode};
use datafusion::common::{ResolvedTableReference, TableReference, not_impl_err, plan_err};
use datafusion::datasource::dynamic_file::DynamicListTableFactory;
use datafusion::error::Result;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{DdlStatement, LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::{DataFrame, SessionContext};
use futures::FutureExt;
use growler::ErrorKind;

use create::CreateTable;
use delete::plan_delete;

use tokens::Tokens;

use crate::catalog::IcebergCatalog;
use crate::error::External;
use crate::floats::prefer_floats;
use crate::pushdown::guard_filter_pushdown;
use crate::scan::DeferBuildSides;
use crate::settings::{Distributed, Settings, for_one_machine};
use crate::uuid::{UuidOperators, convert_uuids, uuid_functions};
use crate::variant::{refuse_compared_variants, variant_functions};
use crate::write::Rerun;

/// A DataFusion session over Iceberg tables.
///
/// It supports DataFusion's own SQL, and also `DELETE`, `UPDATE`, `MERGE INTO`, `ALTER TABLE`, time
/// travel, a table's changes, and `CREATE TABLE` with partitioning. Clones share their state.
#[derive(Clone)]
pub struct Session {
    context: SessionContext,
    catalog: IcebergCatalog,
}

impl Session {
    /// Creates a session that runs its queries on this machine.
    pub fn new(catalog: IcebergCatalog) -> Self {
        Self::with_state(
            catalog,
            SessionStateBuilder::new_with_default_features().with_config(for_one_machine()),
        )
    }

    /// Like [`Session::new`], with your own settings, memory pool, functions and rules.
    ///
    /// The session parses a literal such as `19.99` as an exact decimal. This overrides the setting
    /// in `state`, but a later `SET` statement can change it. Run statements with [`Session::sql`],
    /// which converts such a literal to a float when it is combined with a float. DataFusion's
    /// `SessionContext::sql` does not make that conversion.
    pub fn with_state(catalog: IcebergCatalog, mut state: SessionStateBuilder) -> Self {
        let mut config = state.config().take().unwrap_or_default();
        config = config.with_option_extension(Settings::default()).with_information_schema(true);
        // Without a session time zone, DataFusion makes TIMESTAMPTZ a type without a zone.
        config.options_mut().execution.time_zone.get_or_insert_with(|| "UTC".to_owned());
        // Parse `19.99` as a decimal. If it were parsed as a float, a literal with many digits
        // would lose some before it reached a decimal column.
        config.options_mut().sql_parser.parse_float_as_decimal = true;
        let name = config.options().catalog.default_catalog.clone();

        guard_filter_pushdown(&mut state.physical_optimizers().get_or_insert_default().rules);
        if config.get_extension::<Distributed>().is_none() {
            state = state.with_physical_optimizer_rule(Arc::new(DeferBuildSides));
        }
        state.expr_planners().get_or_insert_default().insert(0, Arc::new(UuidOperators));
        state
            .scalar_functions()
            .get_or_insert_default()
            .extend(uuid_functions().into_iter().chain(variant_functions()));

        let context = SessionContext::new_with_state(state.with_config(config).build());
        context.add_analyzer_rule(Arc::new(crate::local_times::CheckLocalTimes));
        context.add_analyzer_rule(Arc::new(crate::overflow::CheckOverflow));
        context.add_optimizer_rule(Arc::new(crate::top_rows::TopRows));
        context.register_catalog(name, Arc::new(catalog.clone()));
        let files = DynamicListTableFactory::default();
        files.session_store().with_state(context.state_weak_ref());
        catalog.read_files_with(Arc::new(files));
        Self { context, catalog }
    }

    /// Returns DataFusion's context, for building data frames and registering functions.
    pub fn context(&self) -> &SessionContext {
        &self.context
    }

    /// Plans one statement. As in DataFusion, `CREATE`, `ALTER`, `DROP` and `SET` take effect at once. Other
    /// statements, including `INSERT` and `DELETE`, run only when the data frame is executed.
    pub async fn sql(&self, statement: &str) -> Result<DataFrame> {
        let state = self.context.state();
        let mut tokens = Tokens::new(statement, &state)?;
        time_travel::move_into_names(&mut tokens, &state)?;
        changes::move_into_names(&mut tokens, &state)?;
        if let Some(create) = CreateTable::parse(&mut tokens)? {
            return create.run(self, state).await;
        } else if tokens.eat("ALTER TABLE") {
            return alter::run(tokens, self, &state).await;
        }
        if tokens.needs_table_list() {
            self.catalog.refresh().await?;
        }
        let plan = convert_uuids(refuse_compared_variants(logical_plan(tokens, &state).await?)?)?;
        match prefer_floats(plan)?.transform_up(plan_delete).data()? {
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(_)) => {
                not_impl_err!("this way to make a table; use CREATE TABLE … AS")
            }
            LogicalPlan::Ddl(DdlStatement::CreateCatalogSchema(create)) => {
                let Some(catalog) = self.catalog.growler_catalog() else {
                    return plan_err!("a folder of tables needs no CREATE SCHEMA");
                };
                let created = catalog.create_namespace(&create.schema_name).await;
                self.empty_result(created, create.if_not_exists.then_some(ErrorKind::AlreadyExists))
            }
            LogicalPlan::Ddl(DdlStatement::DropTable(drop))
                if let Some(address) = self.address(&state, &drop.name) =>
            {
                let Some(catalog) = self.catalog.growler_catalog() else {
                    return plan_err!("only a catalog's table can be dropped; remove {address}");
                };
                let dropped = catalog.drop_table(&address).await;
                self.empty_result(dropped, drop.if_exists.then_some(ErrorKind::NotFound))
            }
            plan @ LogicalPlan::Dml(_) => {
                let (mut state, plan) = self.context.execute_logical_plan(plan).await?.into_parts();
                state.config_mut().set_extension(Arc::new(self.rerun(statement)));
                Ok(DataFrame::new(state, plan))
            }
            plan => self.context.execute_logical_plan(plan).await,
        }
    }

    fn rerun(&self, statement: &str) -> Rerun {
        let session = self.clone();
        let statement = Arc::<str>::from(statement);
        let run = move || {
            let session = session.clone();
            let statement = statement.clone();
            async move { session.sql(&statement).await?.collect().await }.boxed()
        };
        Rerun { run: Box::new(run) }
    }

    /// Returns the address of the Iceberg table that SQL calls `name`: `namespace.table` in a
    /// catalog, or else its location. The table need not exist. Returns `None` if `name` is in
    /// another catalog, or belongs to a view or table that exists only in memory.
    fn address(&self, state: &SessionState, name: &TableReference) -> Option<String> {
        let defaults = &state.config_options().catalog;
        let ResolvedTableReference { catalog, schema, table } =
            name.clone().resolve(&defaults.default_catalog, &defaults.default_schema);
        let is_ours =
            *catalog == *defaults.default_catalog && !self.catalog.holds_in_memory(&schema, &table);
        is_ours.then(|| self.catalog.address(&schema, &table))
    }

    /// Converts `result` to a data frame with no rows. An error of the `tolerated` kind counts as
    /// success.
    fn empty_result<T>(
        &self,
        result: growler::Result<T>,
        tolerated: Option<ErrorKind>,
    ) -> Result<DataFrame> {
        match result {
            Err(error) if Some(error.kind()) != tolerated => Err(error).external(),
            _ => {
                Ok(DataFrame::new(self.context.state(), LogicalPlanBuilder::empty(false).build()?))
            }
        }
    }
}

async fn logical_plan(mut tokens: Tokens, state: &SessionState) -> Result<LogicalPlan> {
    if let Some(plan) = aliased_delete::plan(&tokens, state).await? {
        return Ok(plan);
    }
    merge::respell_stars(&mut tokens);
    let mut statement = tokens.clone().into_statement(state)?;
    if let Some(plan) = merge::plan(&mut statement, state).await? {
        return Ok(plan);
    }
    // An insert may fail to plan because it gives text for a uuid column. Convert such text only
    // after planning fails, since the conversion looks the table up a second time.
    let planned = state.statement_to_plan(statement).await;
    if planned.is_err() {
        let mut statement = tokens.into_statement(state)?;
        if uuid_syntax::convert_inserted(&mut statement, state).await? {
            return state.statement_to_plan(statement).await;
        }
    }
    planned
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Session").field("catalog", &self.catalog).finish_non_exhaustive()
    }
}
