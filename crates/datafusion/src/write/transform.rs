//! DataFusion expressions that compute a row's Iceberg partition values. A write on a Ballista
//! cluster shuffles by them, so that each partition's rows reach the same writer.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, new_empty_array};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::catalog::Session;
use datafusion::common::utils::take_function_args;
use datafusion::common::{DFSchema, ScalarValue, internal_err};
use datafusion::error::Result;
use datafusion::functions::core::expr_ext::FieldAccessor;
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility, ident, lit,
};
use datafusion::physical_expr::PhysicalExpr;
use growler::{TableMetadata, Transform, transform_array};

use crate::error::External;

/// Returns expressions that compute the table's partition values from rows of `schema`. Partition
/// fields with the `void` transform are left out.
pub(super) fn partition_keys(
    state: &dyn Session,
    table: &TableMetadata,
    schema: &Schema,
) -> Result<Vec<Arc<dyn PhysicalExpr>>> {
    let schema = DFSchema::try_from(schema.clone())?;
    let fields = table.spec().fields.iter().filter(|field| field.transform != Transform::Void);
    let keys = fields.filter_map(|field| {
        let source = table.schema().column_by_id(field.source_id?)?;
        let mut names = source.path().map(|field| field.name.as_str());
        let column = ident(names.next()?);
        let source = names.fold(column, |parent, name| parent.field(name));
        Some(transform_function().call(vec![lit(field.transform.to_string()), source]))
    });
    keys.map(|key| state.create_physical_expr(key, &schema)).collect()
}

/// A SQL function that applies a partition transform, as in `iceberg_transform('bucket[8]', id)`.
#[derive(Debug, PartialEq, Eq, Hash)]
struct PartitionTransform {
    signature: Signature,
}

pub(crate) fn transform_function() -> Arc<ScalarUDF> {
    Arc::new(PartitionTransform { signature: Signature::any(2, Volatility::Immutable) }.into())
}

fn apply(name: Option<&ScalarValue>, source: &ArrayRef) -> Result<ArrayRef> {
    let Some(name) = name.and_then(|name| name.try_as_str()?) else {
        return internal_err!("a transform's name must be a constant");
    };
    transform_array(&Transform::named(name), source).external()
}

impl ScalarUDFImpl for PartitionTransform {
    fn name(&self) -> &str {
        "iceberg_transform"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("the type depends on the transform's name")
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        let [name, _] = take_function_args(self.name(), call.scalar_arguments)?;
        let [_, source] = take_function_args(self.name(), call.arg_fields)?;
        let sample = apply(*name, &new_empty_array(source.data_type()))?;
        Ok(Arc::new(Field::new(self.name(), sample.data_type().clone(), true)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [name, source] = take_function_args(self.name(), call.args)?;
        let name = if let ColumnarValue::Scalar(name) = &name { Some(name) } else { None };
        Ok(apply(name, &source.into_array(call.number_rows)?)?.into())
    }
}
