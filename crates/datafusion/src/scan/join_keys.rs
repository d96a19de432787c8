//! Dropping scanned rows that have no match in a join, so that the plan nodes between the scan and
//! the join never process them.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::Schema;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::{Column, DynamicFilterPhysicalExpr};
use datafusion::physical_expr::{PhysicalExpr, split_conjunction};
use datafusion::physical_plan::joins::HashTableLookupExpr;

/// If most rows of a batch have a match, the lookup is skipped for this many following batches.
const BATCHES_UNTESTED: usize = 15;

/// Tests rows against the hash tables of the joins above a scan.
pub(super) struct JoinKeys(Vec<Lookup>);

struct Lookup {
    has_match: Arc<dyn PhysicalExpr>,
    batches_to_pass: usize,
}

impl JoinKeys {
    /// Collects the hash table lookups that `dynamic_filters` currently hold. The filters' other
    /// conditions, such as short lists of keys, go into the table scan's filter instead.
    pub(super) fn new(dynamic_filters: &[Arc<dyn PhysicalExpr>], schema: &Schema) -> Self {
        let current = dynamic_filters.iter().filter_map(|filter| {
            filter.downcast_ref::<DynamicFilterPhysicalExpr>()?.current().ok()
        });
        // Look up only keys that are plain columns, neither floats nor nested. A join treats `0.0`
        // and `-0.0` as equal, although their hashes differ.
        let is_plain = |key: &Arc<dyn PhysicalExpr>| {
            let ty = key.data_type(schema);
            key.is::<Column>() && ty.is_ok_and(|ty| !ty.is_floating() && !ty.is_nested())
        };
        let lookups = current
            .flat_map(|filter| Vec::from_iter(split_conjunction(&filter).into_iter().cloned()))
            .filter(|it| it.is::<HashTableLookupExpr>() && it.children().into_iter().all(is_plain));
        Self(lookups.map(|has_match| Lookup { has_match, batches_to_pass: 0 }).collect())
    }

    /// Drops rows of `batch` that lack a match in one of the joins. Some such rows may remain.
    pub(super) fn narrow(&mut self, mut batch: RecordBatch) -> Result<RecordBatch> {
        for lookup in &mut self.0 {
            if let Some(left) = lookup.batches_to_pass.checked_sub(1) {
                lookup.batches_to_pass = left;
                continue;
            }
            let rows = batch.num_rows();
            let has_match = lookup.has_match.evaluate(&batch)?.into_array(rows)?;
            let Some(has_match) = has_match.as_boolean_opt() else { continue };
            match 2 * has_match.true_count() <= rows {
                true => batch = filter_record_batch(&batch, has_match)?,
                false => lookup.batches_to_pass = BATCHES_UNTESTED,
            }
        }
        Ok(batch)
    }
}
