//! Serving a table's changelog as a DataFusion table.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use growler::{Scan, Table};

use super::table::without_ids;
use crate::error::External;
use crate::scan::{ChangeRange, ChangesExec};
use crate::table_handle::PinnedTable;

const MARK: &str = " CHANGES ";

/// Formats the range as a suffix for a table's name, which `split_name` decodes.
impl fmt::Display for ChangeRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{MARK}{}", serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

/// Splits `name` into a table's name and the range of changes in its suffix. Returns `None` if
/// there is no such suffix.
pub(super) fn split_name(name: &str) -> Option<(&str, ChangeRange)> {
    let (table, range) = name.split_once(MARK)?;
    Some((table, serde_json::from_str(range).ok()?))
}

#[derive(Debug)]
pub(super) struct ChangesProvider {
    table: Arc<PinnedTable>,
    range: ChangeRange,
    schema: SchemaRef,
}

impl ChangesProvider {
    pub(super) fn new(table: &Table, range: ChangeRange) -> Result<Self> {
        let scan: Scan = table.scan();
        let schema = range.of(scan.clone()).arrow_schema().external()?;
        let schema = Arc::new(Schema::new(Vec::from_iter(schema.fields().iter().map(without_ids))));
        Ok(Self { table: Arc::new(PinnedTable { table: table.clone(), scan }), range, schema })
    }
}

#[async_trait]
impl TableProvider for ChangesProvider {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    /// No condition is pushed down, since Growler would apply it before pairing rows into updates.
    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _conditions: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = datafusion::common::project_schema(&self.schema, projection)?;
        let range = ChangeRange {
            memory: crate::settings::Settings::of(state).write_memory,
            ..self.range.clone()
        };
        Ok(Arc::new(ChangesExec::new(self.table.clone(), schema, range.to_plan()?)))
    }
}
