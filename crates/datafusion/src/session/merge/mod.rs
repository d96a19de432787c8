//! Planning `MERGE INTO` and `UPDATE`. The plan joins the target with the source, and picks the
//! `WHEN` clause that applies to each joined row. It outputs the row's new values, and the position
//! of the target row that they replace.

mod syntax;
mod values;

use std::sync::Arc;

use datafusion::common::{Column, JoinType, ScalarValue, TableReference, internal_err, plan_err};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Case, Expr, LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, Ident, SelectItem, SetExpr, TableWithJoins};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
pub(super) use syntax::respell_stars;
use syntax::{Action, Clause, Merge, When};
use values::{Sides, is_default};

use super::sink::into_sink;
use super::statement::inner_statement;
use crate::catalog::{IcebergTable, POSITION_COLUMNS};
use crate::write::Effect;

/// The name of a column that is true if a joined row has a source row, and otherwise null.
const HAS_SOURCE: &str = "growler.has_source";
/// The name of the column that holds the index of the clause that applies to a row. The index is -1
/// for a matched row to which no clause applies.
const CLAUSE: &str = "growler.clause";

/// Plans a `MERGE` or an `UPDATE`, which may follow `EXPLAIN`. Returns `None` for any other statement.
pub(super) async fn plan(
    statement: &mut Statement,
    state: &SessionState,
) -> Result<Option<LogicalPlan>> {
    let Some(inner) = inner_statement(statement) else { return Ok(None) };
    let Some(merge) = Merge::of(inner)? else { return Ok(None) };
    *inner = select(Vec::new(), Vec::new())?;
    let plan = merge.plan(state).await?;
    Ok(Some(match statement {
        Statement::Explain(_) => state
            .statement_to_plan(statement.clone())
            .await?
            .with_new_exprs(Vec::new(), vec![plan])?,
        _ => plan,
    }))
}

fn select(values: Vec<ast::Expr>, from: Vec<TableWithJoins>) -> Result<ast::Statement> {
    let mut query = Parser::new(&GenericDialect).try_with_sql("SELECT 1")?.parse_query()?;
    if let SetExpr::Select(select) = &mut *query.body {
        let item = |(index, expr)| SelectItem::ExprWithAlias {
            expr,
            alias: Ident::new(format!("c{index}")),
        };
        select.projection.extend(values.into_iter().enumerate().map(item));
        select.from = from;
    }
    Ok(ast::Statement::Query(query))
}

/// What the `WHEN` clauses of one kind, such as `WHEN MATCHED`, work with. `rows` is the plan of
/// the tables that they can refer to. `values` yields their conditions and values in order, planned
/// against `rows`. For `WHEN MATCHED`, the join condition comes first, if there is one.
struct Scope {
    rows: Arc<LogicalPlan>,
    values: std::vec::IntoIter<Expr>,
}

impl Scope {
    async fn new(
        values: Vec<ast::Expr>,
        from: Vec<TableWithJoins>,
        state: &SessionState,
    ) -> Result<Self> {
        let query = Statement::Statement(select(values, from)?.into());
        let LogicalPlan::Projection(planned) = state.statement_to_plan(query).await? else {
            return internal_err!("a SELECT was not planned as a projection");
        };
        if matches!(
            *planned.input,
            LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) | LogicalPlan::Unnest(_)
        ) {
            return plan_err!(
                "an aggregate, a window function or unnest must be within a subquery here"
            );
        }
        let values = Vec::from_iter(planned.expr.into_iter().skip(1).map(Expr::unalias));
        Ok(Self { rows: planned.input, values: values.into_iter() })
    }

    fn next(&mut self) -> Expr {
        self.values.next().unwrap_or_default()
    }
}

/// The table that is changed.
struct Target {
    name: TableReference,
    table: IcebergTable,
    /// A scan of the table, under its alias, that also returns each row's id and position.
    rows: LogicalPlan,
}

impl Target {
    fn new(plan: &LogicalPlan) -> Result<Self> {
        let (alias, scan) = match plan {
            LogicalPlan::SubqueryAlias(aliased) => (Some(aliased.alias.clone()), &*aliased.input),
            scan => (None, scan),
        };
        if let LogicalPlan::TableScan(scan) = scan
            && let Some(table) = source_as_provider(&scan.source)?.downcast_ref::<IcebergTable>()
        {
            let name = scan.table_name.clone();
            let rows = LogicalPlanBuilder::scan(
                name.clone(),
                provider_as_source(Arc::new(table.with_positions()?)),
                None,
            )?;
            let rows = alias.into_iter().try_fold(rows, LogicalPlanBuilder::alias)?.build()?;
            return Ok(Self { name, table: table.clone(), rows });
        }
        plan_err!("UPDATE and MERGE change one Iceberg table, and not a view, a join or a file")
    }
}

impl Merge {
    fn has(&self, when: When) -> bool {
        self.clauses.iter().any(|clause| clause.when == when)
    }

    /// The conditions and values of the clauses of one kind, in order.
    fn expressions(&self, when: When) -> Vec<ast::Expr> {
        let own = self.clauses.iter().filter(|clause| clause.when == when).flat_map(|clause| {
            let values =
                if let Action::Set(_, values) = &clause.action { &values[..] } else { &[] };
            clause.condition.iter().chain(values.iter().filter(|it| !is_default(it)))
        });
        self.on.iter().filter(|_| when == When::Matched).chain(own).cloned().collect()
    }

    async fn plan(&self, state: &SessionState) -> Result<LogicalPlan> {
        let both = [self.target.clone()].into_iter().chain(self.sources.clone()).collect();
        let mut scopes = [
            Scope::new(self.expressions(When::Matched), both, state).await?,
            Scope::new(self.expressions(When::OnlySource), self.sources.clone(), state).await?,
            Scope::new(self.expressions(When::OnlyTarget), vec![self.target.clone()], state)
                .await?,
        ];
        let [matched, only_source, only_target] = &mut scopes;
        let target = Target::new(&only_target.rows)?;
        let source = only_source.rows.clone();
        let on = if self.on.is_some() { matched.next() } else { lit(true) };
        let joined = self.join(&target, &source, on)?;

        let sides = Sides::new(&target.table, &target.rows, &source, joined.schema(), state);
        let mut conditions = Vec::new();
        let mut new_rows = Vec::new();
        for clause in &self.clauses {
            let scope = &mut scopes[clause.when as usize];
            conditions.push(if clause.condition.is_some() { scope.next() } else { lit(true) });
            new_rows.push(sides.new_row(clause, &mut scope.values)?);
        }
        let columns = target.rows.schema().columns();
        let file = columns.iter().find(|it| it.name == POSITION_COLUMNS[0]).cloned();
        let clause = self.clause_of_row(conditions, file.map(Expr::from).unwrap_or_default());
        let all = joined.schema().columns().into_iter().map(Expr::from);
        let with_clause = Vec::from_iter(all.chain([clause.alias(CLAUSE)]));

        let by_clause = |choices: Vec<(usize, Expr)>, otherwise: Expr| {
            let choices = Vec::from_iter(
                choices.into_iter().map(|(index, it)| (lit(index as i32).into(), it.into())),
            );
            match choices.is_empty() {
                true => otherwise,
                false => Expr::Case(Case::new(
                    Some(own_column(CLAUSE).into()),
                    choices,
                    Some(otherwise.into()),
                )),
            }
        };
        let values = columns.into_iter().enumerate().map(|(at, column)| {
            let given = new_rows
                .iter()
                .enumerate()
                .filter_map(|(index, row)| Some((index, row.get(at)?.clone()?)));
            let name = column.name.clone();
            by_clause(given.collect(), column.into()).alias(name)
        });
        let effects =
            self.clauses.iter().map(|it| lit(self.effect(it) as i32)).enumerate().collect();
        let effect = by_clause(effects, lit(Effect::Keep as i32)).alias("growler.effect");
        let rows = joined.project(with_clause)?.filter(own_column(CLAUSE).is_not_null())?;
        let rows = rows.project(Vec::from_iter(values.chain([effect])))?.build()?;
        into_sink(rows, target.name, &target.table, self.purpose)
    }

    fn join(
        &self,
        target: &Target,
        source: &Arc<LogicalPlan>,
        on: Expr,
    ) -> Result<LogicalPlanBuilder> {
        if self.sources.is_empty() {
            return LogicalPlanBuilder::from(target.rows.clone()).filter(on);
        }
        let kind = match (self.has(When::OnlySource), self.has(When::OnlyTarget)) {
            (false, false) => JoinType::Inner,
            (true, false) => JoinType::Left,
            (false, true) => JoinType::Right,
            (true, true) => JoinType::Full,
        };
        let columns = source.schema().columns().into_iter().map(Expr::from);
        let marked = Vec::from_iter(columns.chain([lit(true).alias(HAS_SOURCE)]));
        LogicalPlanBuilder::from(source.clone()).project(marked)?.join_on(
            target.rows.clone(),
            kind,
            [on],
        )
    }

    /// Returns an expression for the index of the first clause that applies to a row. If none
    /// applies, it gives null, and the row is dropped. But if the statement has a `WHEN MATCHED`
    /// clause, a matched row gets -1 instead, so that it still counts in the check for double
    /// matches.
    fn clause_of_row(&self, conditions: Vec<Expr>, target_file: Expr) -> Expr {
        let first_of = |when: When| {
            let none =
                lit(ScalarValue::Int32((when == When::Matched && self.has(when)).then_some(-1)));
            let own = self
                .clauses
                .iter()
                .zip(&conditions)
                .zip(0_i32..)
                .filter(|((it, _), _)| it.when == when);
            let own = Vec::from_iter(
                own.map(|((_, condition), index)| (condition.clone().into(), lit(index).into())),
            );
            Box::new(if own.is_empty() {
                none
            } else {
                Expr::Case(Case::new(None, own, Some(none.into())))
            })
        };
        if self.sources.is_empty() {
            return *first_of(When::Matched);
        }
        let unmatched = vec![
            (target_file.is_null().into(), first_of(When::OnlySource)),
            (own_column(HAS_SOURCE).is_null().into(), first_of(When::OnlyTarget)),
        ];
        Expr::Case(Case::new(None, unmatched, Some(first_of(When::Matched))))
    }

    fn effect(&self, clause: &Clause) -> Effect {
        let is_only = self.clauses.iter().filter(|it| it.when == clause.when).count() == 1;
        match clause.action {
            Action::Delete if is_only && clause.condition.is_none() => Effect::DeleteOnce,
            Action::Delete => Effect::Delete,
            _ => Effect::Write,
        }
    }
}

fn own_column(name: &str) -> Expr {
    Column::new_unqualified(name).into()
}
