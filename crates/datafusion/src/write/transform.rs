//! Partition values as expressions, by which a cluster shuffles the rows of a write.

use std::sync::Arc;

use datafusion::arrow::array::new_empty_array;
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::catalog::Session;
use datafusion::common::DFSchema;
use datafusion::common::utils::take_function_args;
use datafusion::error::Result;
use datafusion::functions::core::expr_ext::FieldAccessor;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, ident,
};
use datafusion::physical_expr::PhysicalExpr;
use growler::{TableMetadata, Transform, transform_array};

use crate::error::External;

const NAME_PREFIX: &str = "iceberg_";

/// One expression for each field of the table's spec, on rows of `schema`.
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
        Some(PartitionTransform::function(field.transform.clone()).call(vec![source]))
    });
    keys.map(|key| state.create_physical_expr(key, &schema)).collect()
}

/// A transform as a function, whose name is all that an executor needs to make it again.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct PartitionTransform {
    name: String,
    transform: Transform,
    signature: Signature,
}

impl PartitionTransform {
    fn function(transform: Transform) -> ScalarUDF {
        let name = format!("{NAME_PREFIX}{transform}");
        Self { name, transform, signature: Signature::any(1, Volatility::Immutable) }.into()
    }

    #[cfg(feature = "ballista")]
    pub(crate) fn named(name: &str) -> Option<ScalarUDF> {
        Some(Self::function(Transform::named(name.strip_prefix(NAME_PREFIX)?)))
    }
}

impl std::hash::Hash for PartitionTransform {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for PartitionTransform {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        let [source] = take_function_args(&self.name, types)?;
        let sample = transform_array(&self.transform, &new_empty_array(source)).external()?;
        Ok(sample.data_type().clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [source] = take_function_args(&self.name, call.args)?;
        let source = source.into_array(call.number_rows)?;
        Ok(transform_array(&self.transform, &source).external()?.into())
    }
}
