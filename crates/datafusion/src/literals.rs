//! Adding casts to the SQL number literals that should be doubles, such as `1e3`. Without a cast,
//! DataFusion would parse each one as an exact decimal.

use std::ops::ControlFlow;

use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement};
use datafusion::sql::sqlparser::ast::{
    self, CastKind, DataType, ExactNumberInfo, Expr, Query, SetExpr, Value, VisitMut, VisitorMut,
};

pub(crate) fn mark_doubles(statement: &mut Statement) {
    let _: ControlFlow<()> = match statement {
        Statement::Statement(statement) => {
            let has_typed_rows = matches!(&**statement, ast::Statement::Insert(insert)
                if insert.source.as_ref().is_some_and(|it| matches!(*it.body, SetExpr::Values(_))));
            statement.visit(&mut Doubles { has_typed_rows })
        }
        Statement::CopyTo(CopyToStatement { source: CopyToSource::Query(query), .. }) => {
            query.visit(&mut Doubles { has_typed_rows: false })
        }
        Statement::Explain(explain) => return mark_doubles(&mut explain.statement),
        _ => return,
    };
}

struct Doubles {
    /// Whether the statement is `INSERT … VALUES`, whose rows take their types from the table.
    has_typed_rows: bool,
}

impl VisitorMut for Doubles {
    type Break = ();

    /// Casts a number with an exponent, such as `1e3`, to a double.
    fn post_visit_expr(&mut self, term: &mut Expr) -> ControlFlow<()> {
        make_double(term, &['e', 'E']);
        ControlFlow::Continue(())
    }

    /// Finds each column of `VALUES` that already holds a cast to a float type. In those columns,
    /// casts every number that has a decimal point to a double.
    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        if let (SetExpr::Values(values), false) = (&mut *query.body, self.has_typed_rows) {
            for column in 0..values.rows.first().map_or(0, |row| row.len()) {
                let cells = values.rows.iter_mut().filter_map(|row| row.get_mut(column));
                let cells: Vec<_> = cells.map(unsigned).collect();
                if cells.iter().any(|it| is_float(it)) {
                    cells.into_iter().for_each(|it| make_double(it, &['.']));
                }
            }
        }
        ControlFlow::Continue(())
    }
}

fn unsigned(term: &mut Expr) -> &mut Expr {
    match term {
        Expr::UnaryOp { expr, .. } => expr,
        other => other,
    }
}

fn is_float(term: &Expr) -> bool {
    use DataType::{Double, DoublePrecision, Float, Float4, Float8, Real};
    let Expr::Cast { data_type, .. } = term else { return false };
    matches!(data_type, Double(_) | DoublePrecision | Float(_) | Float4 | Float8 | Real)
}

/// Casts `term` to a double if it is a number literal that contains one of the characters `marks`.
fn make_double(term: &mut Expr, marks: &[char]) {
    if let Expr::Value(written) = term
        && let Value::Number(digits, _) = &written.value
        && digits.contains(marks)
    {
        *term = Expr::Cast {
            kind: CastKind::Cast,
            expr: Box::new(Expr::value(Value::SingleQuotedString(digits.clone()))),
            data_type: DataType::Double(ExactNumberInfo::None),
            array: false,
            format: None,
        };
    }
}
