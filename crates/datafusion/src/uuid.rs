//! Uuids in SQL. A `uuid` column holds 16 bytes. Text that is compared with a uuid, or stored in
//! such a column, is converted to a uuid.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, FixedSizeBinaryArray, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::common::utils::take_function_args;
use datafusion::error::Result;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, LogicalPlan, ReturnFieldArgs, ScalarFunctionArgs,
    ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::sql::sqlparser::ast::BinaryOperator;
use growler::{PrimitiveType, Value};
use growler_format::ValueRef;

use crate::error::External;
use crate::rewrite::rewrite_expressions;

const EXTENSION: (&str, &str) = ("ARROW:extension:name", "arrow.uuid");
pub(crate) const TO_UUID: &str = "to_uuid";

pub(crate) fn is_uuid(field: &Field) -> bool {
    field.extension_type_name() == Some(EXTENSION.1)
        && *field.data_type() == DataType::FixedSizeBinary(16)
}

/// A SQL function: either `to_uuid`, which converts text or bytes to a uuid, or `uuid_text`, which
/// converts a uuid to text.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Conversion {
    gives_text: bool,
    signature: Signature,
}

fn conversion(gives_text: bool) -> Arc<ScalarUDF> {
    Arc::new(Conversion { gives_text, signature: Signature::any(1, Volatility::Immutable) }.into())
}

pub(crate) fn uuid_functions() -> [Arc<ScalarUDF>; 2] {
    [false, true].map(conversion)
}

impl ScalarUDFImpl for Conversion {
    fn name(&self) -> &str {
        if self.gives_text { "uuid_text" } else { TO_UUID }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(if self.gives_text { DataType::Utf8 } else { DataType::FixedSizeBinary(16) })
    }

    fn return_field_from_args(&self, _: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        let metadata = (!self.gives_text).then(|| (EXTENSION.0.to_owned(), EXTENSION.1.to_owned()));
        Ok(Field::new(self.name(), self.return_type(&[])?, true)
            .with_metadata(metadata.into_iter().collect())
            .into())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [given] = take_function_args(self.name(), call.args)?;
        let given = given.into_array(call.number_rows)?;
        let uuids = match is_text(given.data_type()) {
            true => parsed(cast(&given, &DataType::Utf8)?.as_string())?,
            false => {
                let strictly = datafusion::common::format::DEFAULT_CAST_OPTIONS;
                let bytes = cast(&given, &DataType::Binary)?;
                datafusion::arrow::compute::cast_with_options(
                    &bytes,
                    &DataType::FixedSizeBinary(16),
                    &strictly,
                )?
            }
        };
        let text =
            |bytes: Option<&[u8]>| Some(ValueRef::Bytes(bytes?).to_text(&PrimitiveType::Uuid));
        Ok(ColumnarValue::Array(match self.gives_text {
            true => {
                Arc::new(uuids.as_fixed_size_binary().iter().map(text).collect::<StringArray>())
            }
            false => uuids,
        }))
    }
}

fn parsed(texts: &StringArray) -> Result<ArrayRef> {
    let parse = |text| {
        Ok(Value::parse(&PrimitiveType::Uuid, text)?.as_ref().to_bytes(&PrimitiveType::Uuid))
    };
    let bytes = texts.iter().map(|text| text.map(parse).transpose());
    let bytes = bytes.collect::<growler::Result<Vec<_>>>().external()?;
    Ok(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(bytes.into_iter(), 16)?))
}

fn is_text(ty: &DataType) -> bool {
    ty.is_string() || matches!(ty, DataType::Dictionary(_, values) if values.is_string())
}

fn gives_uuid(value: &Expr, schema: &DFSchema) -> bool {
    value.to_field(schema).is_ok_and(|(_, field)| is_uuid(&field))
}

fn convert(value: &mut Expr, gives_text: bool) {
    *value = conversion(gives_text).call(vec![std::mem::take(value)]);
}

/// If one of `values` is a uuid, converts the text values to uuids. Returns whether any value was
/// converted.
fn unify<'a>(values: impl IntoIterator<Item = &'a mut Expr>, schema: &DFSchema) -> bool {
    let mut values = Vec::from_iter(values);
    let has_uuid = values.iter().any(|value| gives_uuid(value, schema));
    values.retain(|value| has_uuid && value.get_type(schema).is_ok_and(|it| is_text(&it)));
    values.iter_mut().for_each(|value| convert(value, false));
    !values.is_empty()
}

/// Converts `value` to text if it is a uuid, and returns whether it was.
fn as_text(value: &mut Expr, schema: &DFSchema) -> bool {
    gives_uuid(value, schema).then(|| convert(value, true)).is_some()
}

/// Converts `value` to the type of the table's column `field`.
pub(crate) fn stored_as(mut value: Expr, field: &Field, schema: &DFSchema) -> Result<Expr> {
    if is_uuid(field) {
        convert(&mut value, false);
    } else if field.data_type().is_string() {
        as_text(&mut value, schema);
    }
    value.cast_to(field.data_type(), schema)
}

/// Converts between uuids and text in the operands of binary operators. This must happen during
/// planning, which would otherwise fail on the mismatched types.
#[derive(Debug)]
pub(crate) struct UuidOperators;

impl ExprPlanner for UuidOperators {
    fn plan_binary_op(
        &self,
        mut it: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        match it.op {
            BinaryOperator::StringConcat => {
                _ = as_text(&mut it.left, schema) | as_text(&mut it.right, schema)
            }
            _ => _ = unify([&mut it.left, &mut it.right], schema),
        }
        Ok(PlannerResult::Original(it))
    }
}

/// Converts between uuids and text in the expressions that `UuidOperators` does not see, such as
/// `BETWEEN`, `IN`, `LIKE` and casts.
pub(crate) fn convert_uuids(plan: LogicalPlan) -> Result<LogicalPlan> {
    plan.transform_up_with_subqueries(|node| rewrite_expressions(node, in_expression)).data()
}

fn in_expression(mut whole: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let has_changed = match &mut whole {
        Expr::BinaryExpr(it) => unify([&mut *it.left, &mut *it.right], schema),
        Expr::Between(it) => unify([&mut *it.expr, &mut *it.low, &mut *it.high], schema),
        Expr::InList(it) => unify(it.list.iter_mut().chain([&mut *it.expr]), schema),
        Expr::Like(it) => as_text(&mut it.expr, schema),
        Expr::Cast(it) if it.field.data_type().is_string() => as_text(&mut it.expr, schema),
        Expr::TryCast(it) if it.field.data_type().is_string() => as_text(&mut it.expr, schema),
        _ => false,
    };
    Ok(Transformed::new_transformed(whole, has_changed))
}
