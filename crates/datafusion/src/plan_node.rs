//! Helpers shared by Growler's physical plan nodes.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::utils::take_function_args;
use datafusion::error::Result;
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::{ExecutionPlan, Partitioning, PlanProperties};

/// Implements the `ExecutionPlan` methods `name`, `properties` and `apply_expressions`. The node
/// must have a field called `properties`, and must hold no expressions.
macro_rules! node_without_expressions {
    ($name:literal) => {
        fn name(&self) -> &str {
            $name
        }

        fn properties(&self) -> &Arc<PlanProperties> {
            &self.properties
        }

        fn apply_expressions(
            &self,
            _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
        ) -> Result<TreeNodeRecursion> {
            Ok(TreeNodeRecursion::Continue)
        }
    };
}
pub(crate) use node_without_expressions;

/// Returns the properties of a node whose output is unordered and finite.
pub(crate) fn properties(
    schema: SchemaRef,
    partitions: usize,
    emission: EmissionType,
) -> PlanProperties {
    let equivalences = EquivalenceProperties::new(schema);
    let partitioning = Partitioning::UnknownPartitioning(partitions);
    PlanProperties::new(equivalences, partitioning, emission, Boundedness::Bounded)
}

/// Returns the properties of a node that emits rows only after it has read all of its input.
pub(crate) fn final_properties(schema: SchemaRef, partitions: usize) -> Arc<PlanProperties> {
    Arc::new(properties(schema, partitions, EmissionType::Final))
}

pub(crate) fn only_child(children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
    let [child] = take_function_args("a node of one input", children)?;
    Ok(child)
}
