//! The values that a clause of a `MERGE` or `UPDATE` gives to the table's columns.

use datafusion::arrow::datatypes::{DataType, FieldRef, Fields};
use datafusion::catalog::TableProvider;
use datafusion::common::{DFSchemaRef, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::functions::core::expr_ext::FieldAccessor;
use datafusion::functions::core::expr_fn::named_struct;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{self, ObjectName};

use super::syntax::{Action, Clause, When};
use crate::catalog::IcebergTable;
use crate::uuid::stored_as;

/// The path of a column or struct field, and its value. `None` stands for `DEFAULT`.
type Setting = (Vec<String>, Option<Expr>);

/// The columns of the target and of the source.
pub(super) struct Sides<'a> {
    table: &'a IcebergTable,
    target: DFSchemaRef,
    source: DFSchemaRef,
    joined: DFSchemaRef,
    normalizer: IdentNormalizer,
}

pub(super) fn is_default(value: &ast::Expr) -> bool {
    matches!(value, ast::Expr::Identifier(name) if name.quote_style.is_none() && name.value.eq_ignore_ascii_case("default"))
}

impl<'a> Sides<'a> {
    pub(super) fn new(
        table: &'a IcebergTable,
        target: &LogicalPlan,
        source: &LogicalPlan,
        joined: &DFSchemaRef,
        state: &SessionState,
    ) -> Self {
        Self {
            table,
            target: target.schema().clone(),
            source: source.schema().clone(),
            joined: joined.clone(),
            normalizer: IdentNormalizer::new(
                state.config_options().sql_parser.enable_ident_normalization,
            ),
        }
    }

    /// Returns the new value of each of the table's columns, or `None` for a column that keeps its
    /// old value. Consumes the clause's value expressions from `planned`.
    pub(super) fn new_row(
        &self,
        clause: &Clause,
        planned: &mut impl Iterator<Item = Expr>,
    ) -> Result<Vec<Option<Expr>>> {
        let schema = self.table.schema();
        let fields = schema.fields();
        let all_names = || fields.iter().map(|field| vec![field.name().clone()]);
        let settings: Vec<Setting> = match &clause.action {
            Action::Delete => return Ok(Vec::new()),
            Action::CopySource => {
                let values = fields.iter().map(|field| self.source_column(field.name()).map(Some));
                all_names().zip(values.collect::<Result<Vec<_>>>()?).collect()
            }
            Action::Set(names, values) => {
                let paths: Vec<_> = match names.is_empty() {
                    true => all_names().collect(),
                    false => names.iter().map(|name| self.path(name, fields)).collect(),
                };
                if paths.len() != values.len() {
                    return plan_err!(
                        "INSERT has {} values for {} columns",
                        values.len(),
                        paths.len()
                    );
                }
                let values =
                    values.iter().map(|it| if is_default(it) { None } else { planned.next() });
                paths.into_iter().zip(values).collect()
            }
        };
        check_known(&settings, fields)?;
        let columns = fields.iter().zip(self.target.columns()).map(|(field, old)| {
            let default = self
                .table
                .get_column_default(field.name())
                .cloned()
                .unwrap_or(lit(ScalarValue::Null));
            let value = match (self.value(field, old.into(), &settings, &default)?, clause.when) {
                (None, When::OnlySource) => Some(default),
                (value, _) => value,
            };
            value.map(|it| stored_as(it, field, &self.joined)).transpose()
        });
        columns.collect()
    }

    /// Splits a column's name into its parts, and drops the first if it is the target table's name.
    fn path(&self, name: &ObjectName, fields: &Fields) -> Vec<String> {
        let parts = name.0.iter().filter_map(|it| it.as_ident());
        let mut path = Vec::from_iter(parts.map(|it| self.normalizer.normalize(it.clone())));
        let is_table =
            |name: &String| self.target.qualified_field(0).0.is_some_and(|it| it.table() == name);
        if matches!(&path[..], [first, second, ..] if is_table(first) && fields.find(second).is_some())
        {
            path.remove(0);
        }
        path
    }

    fn source_column(&self, name: &str) -> Result<Expr> {
        let columns = self.source.columns();
        let exact = columns.iter().find(|it| it.name == name);
        let column = exact.or_else(|| columns.iter().find(|it| it.name.eq_ignore_ascii_case(name)));
        let absent =
            || plan_datafusion_err!("`*` takes every column from the source, which lacks `{name}`");
        Ok(column.ok_or_else(absent)?.clone().into())
    }

    /// Returns the value that `settings` give to `field`, if any. `old` is the field's current
    /// value.
    fn value(
        &self,
        field: &FieldRef,
        old: Expr,
        settings: &[Setting],
        default: &Expr,
    ) -> Result<Option<Expr>> {
        let own = settings.iter().filter(|(path, _)| path[0] == *field.name());
        let own = Vec::from_iter(own.map(|(path, value)| (path[1..].to_vec(), value.clone())));
        match (&own[..], field.data_type()) {
            ([], _) => Ok(None),
            ([(path, value)], _) if path.is_empty() => {
                Ok(Some(value.as_ref().unwrap_or(default).clone()))
            }
            _ if own.iter().any(|(path, _)| path.is_empty()) => {
                plan_err!("`{}` is set twice", field.name())
            }
            (_, DataType::Struct(children)) => {
                check_known(&own, children)?;
                let mut arguments = Vec::new();
                for child in children {
                    let old = old.clone().field(child.name().as_str());
                    let new = self.value(child, old.clone(), &own, &lit(ScalarValue::Null))?;
                    arguments.extend([
                        lit(child.name()),
                        stored_as(new.unwrap_or(old), child, &self.joined)?,
                    ]);
                }
                Ok(Some(named_struct(arguments)))
            }
            _ => plan_err!("`{}` is not a struct, so it has no fields to set", field.name()),
        }
    }
}

fn check_known(settings: &[Setting], fields: &Fields) -> Result<()> {
    match settings
        .iter()
        .find(|(path, _)| path.first().is_none_or(|name| fields.find(name).is_none()))
    {
        Some((path, _)) => {
            let names = Vec::from_iter(fields.iter().map(|it| it.name().as_str()));
            plan_err!("there is no column `{}` to set, among {}", path.join("."), names.join(", "))
        }
        None => Ok(()),
    }
}
