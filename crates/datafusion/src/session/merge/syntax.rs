//! A common representation of `MERGE INTO` and `UPDATE`. An update is a merge with a single
//! `WHEN MATCHED` clause.

use datafusion::common::{not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    self, Assignment, AssignmentTarget, Expr, Ident, MergeAction, MergeClauseKind, MergeInsertKind,
    ObjectName, TableAlias, TableFactor, TableWithJoins, UpdateTableFromKind,
};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::session::sink::Purpose;
use crate::session::tokens::Tokens;

pub(super) struct Merge {
    pub(super) purpose: Purpose,
    pub(super) target: TableWithJoins,
    /// Empty for an `UPDATE` without `FROM`.
    pub(super) sources: Vec<TableWithJoins>,
    pub(super) on: Option<Expr>,
    pub(super) clauses: Vec<Clause>,
}

pub(super) struct Clause {
    pub(super) when: When,
    pub(super) condition: Option<Expr>,
    pub(super) action: Action,
}

/// Which sides of the join a row has.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum When {
    Matched,
    OnlySource,
    OnlyTarget,
}

pub(super) enum Action {
    Delete,
    /// Sets each column to the source's column of the same name.
    CopySource,
    /// Sets the named columns. Without names, the values are for all the table's columns in order.
    Set(Vec<ObjectName>, Vec<Expr>),
}

/// Rewrites Spark's `UPDATE SET *` and `INSERT *` into forms that the parser accepts.
pub(in crate::session) fn respell_stars(tokens: &mut Tokens) {
    for at in
        (1..tokens.list.len()).rev().filter(|at| *tokens.get(*at) == Token::Mul).collect::<Vec<_>>()
    {
        if at > 2 && tokens.has(at - 3, "THEN UPDATE SET") {
            let assignment =
                [Token::make_word("*", Some('"')), Token::Eq, Token::make_keyword("NULL")];
            tokens.list.splice(at..=at, assignment.map(TokenWithSpan::wrap));
        } else if at > 1 && tokens.has(at - 2, "THEN INSERT") {
            tokens.list[at].token = Token::make_keyword("ROW");
        }
    }
}

impl Merge {
    /// Converts a `MERGE` or an `UPDATE`. Returns `None` for any other statement.
    pub(super) fn of(statement: &ast::Statement) -> Result<Option<Self>> {
        let mut merge = match statement {
            ast::Statement::Merge(merge) => Self::of_merge(merge.clone())?,
            ast::Statement::Update(update) => Self::of_update(update.clone())?,
            _ => return Ok(None),
        };
        // Give an unnamed source subquery an alias, so that its columns can be told apart from the
        // target's.
        if let [TableWithJoins { relation: TableFactor::Derived { alias: alias @ None, .. }, .. }] =
            &mut merge.sources[..]
        {
            *alias = Some(TableAlias {
                explicit: true,
                name: Ident::new("_source"),
                columns: Vec::new(),
                at: None,
            });
        }
        Ok(Some(merge))
    }

    fn of_merge(merge: ast::Merge) -> Result<Self> {
        if merge.output.is_some() {
            return not_impl_err!("OUTPUT and RETURNING in MERGE");
        } else if merge.clauses.is_empty() {
            return plan_err!("MERGE needs at least one WHEN clause");
        }
        let [target, source] = [merge.table, merge.source]
            .map(|relation| TableWithJoins { relation, joins: Vec::new() });
        let clauses = merge.clauses.into_iter().map(clause).collect::<Result<_>>()?;
        Ok(Self {
            purpose: Purpose::Merge,
            target,
            sources: vec![source],
            on: Some(*merge.on),
            clauses,
        })
    }

    fn of_update(update: ast::Update) -> Result<Self> {
        let ast::Update {
            table,
            assignments,
            from,
            selection,
            returning,
            output,
            or,
            order_by,
            limit,
            ..
        } = update;
        if returning.is_some()
            || output.is_some()
            || or.is_some()
            || !order_by.is_empty()
            || limit.is_some()
        {
            return not_impl_err!("RETURNING, OUTPUT, OR, ORDER BY and LIMIT in UPDATE");
        }
        let sources = match from {
            Some(
                UpdateTableFromKind::BeforeSet(tables) | UpdateTableFromKind::AfterSet(tables),
            ) => tables,
            None => Vec::new(),
        };
        let clauses =
            vec![Clause { when: When::Matched, condition: None, action: set(assignments)? }];
        Ok(Self { purpose: Purpose::Update, target: table, sources, on: selection, clauses })
    }
}

fn clause(clause: ast::MergeClause) -> Result<Clause> {
    let when = match clause.clause_kind {
        MergeClauseKind::Matched => When::Matched,
        MergeClauseKind::NotMatched | MergeClauseKind::NotMatchedByTarget => When::OnlySource,
        MergeClauseKind::NotMatchedBySource => When::OnlyTarget,
    };
    let action = match clause.action {
        MergeAction::Delete { .. } => Action::Delete,
        MergeAction::Update(it)
            if it.update_predicate.is_none() && it.delete_predicate.is_none() =>
        {
            set(it.assignments)?
        }
        MergeAction::Insert(it) if it.insert_predicate.is_none() => match &it.kind {
            MergeInsertKind::Row if it.columns.is_empty() => Action::CopySource,
            MergeInsertKind::Values(values) if let [row] = &values.rows[..] => {
                Action::Set(it.columns, row.to_vec())
            }
            _ => return plan_err!("INSERT in MERGE takes `*`, or one row of VALUES"),
        },
        _ => return not_impl_err!("WHERE in a clause of MERGE; write WHEN … AND"),
    };
    if when == When::OnlyTarget && matches!(action, Action::CopySource) {
        return plan_err!("a row that is NOT MATCHED BY SOURCE has no source row for `*` to copy");
    }
    Ok(Clause { when, condition: clause.predicate, action })
}

fn set(assignments: Vec<Assignment>) -> Result<Action> {
    let (mut names, mut values) = (Vec::new(), Vec::new());
    for Assignment { target, value } in assignments {
        match (target, value) {
            (AssignmentTarget::ColumnName(name), value) => {
                names.push(name);
                values.push(value);
            }
            (AssignmentTarget::Tuple(own), Expr::Tuple(given)) if own.len() == given.len() => {
                names.extend(own);
                values.extend(given);
            }
            _ => return plan_err!("a list of columns is set to a list of as many values"),
        }
    }
    let is_star = matches!(&names[..], [only] if only.to_string() == "\"*\"");
    Ok(if is_star { Action::CopySource } else { Action::Set(names, values) })
}
