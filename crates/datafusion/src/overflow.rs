//! An analyzer rule that makes integer overflow an error in statements that write.
//! DataFusion's own arithmetic wraps around, which could store a wrong value or change the wrong
//! rows.

use std::sync::Arc;

use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::utils::take_function_args;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::functions_aggregate::sum::Sum;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, Projection, ReturnFieldArgs,
    ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, WindowFunctionDefinition,
    cast, lit,
};
use datafusion::optimizer::AnalyzerRule;

use crate::rewrite::rewrite_expressions;

const OPERATORS: [Operator; 3] = [Operator::Plus, Operator::Minus, Operator::Multiply];
/// The digits of the largest 64-bit integer. No table has enough rows for a sum of such numbers to
/// overflow 128 bits.
const LONG_DIGITS: u8 = 20;

#[derive(Debug)]
pub(crate) struct CheckOverflow;

impl AnalyzerRule for CheckOverflow {
    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        if !plan.exists(|node| Ok(matches!(node, LogicalPlan::Dml(_) | LogicalPlan::Copy(_))))? {
            return Ok(plan);
        }
        let check = |node| rewrite_expressions(node, checked)?.transform_data(with_checked_sums);
        plan.transform_up_with_subqueries(check).data()
    }

    fn name(&self) -> &str {
        "check_overflow"
    }
}

fn checked(whole: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let integer = |it: &Expr| it.get_type(schema).ok().filter(DataType::is_integer);
    Ok(match whole {
        Expr::BinaryExpr(it)
            if OPERATORS.contains(&it.op)
                && integer(&it.left).is_some_and(|ty| Some(ty) == integer(&it.right)) =>
        {
            Transformed::yes(function(it.op).call(vec![*it.left, *it.right]))
        }
        Expr::Negative(it) if let Some(ty) = integer(&it) => {
            let zero = lit(ScalarValue::new_zero(&ty)?);
            Transformed::yes(function(Operator::Minus).call(vec![zero, *it]))
        }
        other => Transformed::no(other),
    })
}

/// Computes the sums of `node` in a type that cannot overflow, and then casts each to its own type.
/// That cast fails if the sum does not fit.
fn with_checked_sums(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let own = node.schema().clone();
    rewrite_expressions(node, widened)?.map_data(|node| {
        if !matches!(node, LogicalPlan::Aggregate(_) | LogicalPlan::Window(_)) {
            return Ok(node);
        }
        let wide = node.recompute_schema()?;
        if wide.schema().fields() == own.fields() {
            return Ok(wide);
        }
        let columns = own.iter().map(|(table, field)| {
            let column = Expr::from((table, field));
            Ok(match column.clone().cast_to(field.data_type(), wide.schema())? {
                unchanged if unchanged == column => column,
                narrow => narrow.alias_qualified(table.cloned(), field.name()),
            })
        });
        Projection::try_new(columns.collect::<Result<_>>()?, wide.into())
            .map(LogicalPlan::Projection)
    })
}

fn widened(mut call: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let is_narrow = |argument: &Expr| {
        let Expr::Cast(it) = argument else { return false };
        it.expr.get_type(schema).is_ok_and(|ty| ty.is_integer() && ty.primitive_width() < Some(8))
    };
    let (function, arguments) = match &mut call {
        // DataFusion slides a sum of distinct values only over 64-bit integers. Distinct values of 32
        // bits cannot overflow those.
        Expr::WindowFunction(it) if it.params.distinct && it.params.args.iter().all(is_narrow) => {
            return Ok(Transformed::no(call));
        }
        Expr::AggregateFunction(it) => (&it.func, &mut it.params.args),
        Expr::WindowFunction(it) => match &it.fun {
            WindowFunctionDefinition::AggregateUDF(function) => (function, &mut it.params.args),
            _ => return Ok(Transformed::no(call)),
        },
        _ => return Ok(Transformed::no(call)),
    };
    let ([argument], Some(_)) = (&mut arguments[..], function.inner().downcast_ref::<Sum>()) else {
        return Ok(Transformed::no(call));
    };
    let wide = match argument.get_type(schema)? {
        ty if ty.is_integer() => DataType::Decimal128(LONG_DIGITS, 0),
        DataType::Decimal128(digits, scale) if digits > LONG_DIGITS => {
            DataType::Decimal256(digits, scale)
        }
        _ => return Ok(Transformed::no(call)),
    };
    *argument = cast(argument.clone(), wide);
    Ok(Transformed::yes(call))
}

#[cfg(feature = "ballista")]
pub(crate) fn checked_functions() -> [Arc<ScalarUDF>; 3] {
    OPERATORS.map(function)
}

fn function(operator: Operator) -> Arc<ScalarUDF> {
    Arc::new(Checked { operator, signature: Signature::any(2, Volatility::Immutable) }.into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked {
    operator: Operator,
    signature: Signature,
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        match self.operator {
            Operator::Plus => "checked_add",
            Operator::Minus => "checked_subtract",
            _ => "checked_multiply",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        take_function_args(self.name(), types).map(|[left, _]| left.clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        let [left, right] = take_function_args(self.name(), call.arg_fields)?;
        let is_nullable = left.is_nullable() || right.is_nullable();
        Ok(Field::new(self.name(), left.data_type().clone(), is_nullable).into())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [left, right] = take_function_args(self.name(), call.args)?;
        let left = left.into_array(call.number_rows)?;
        let right = right.into_array(call.number_rows)?;
        Ok(ColumnarValue::Array(match self.operator {
            Operator::Plus => numeric::add(&left, &right),
            Operator::Minus => numeric::sub(&left, &right),
            _ => numeric::mul(&left, &right),
        }?))
    }
}
