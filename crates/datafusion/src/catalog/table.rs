//! An Iceberg table as a DataFusion `TableProvider`.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{
    DataType, Field as ArrowField, FieldRef, Schema as ArrowSchema, SchemaRef,
};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown as PushDown, TableType, lit};
use datafusion::parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use datafusion::physical_plan::ExecutionPlan;
use growler::{Field, Filter, Scan, Schema, Table, Value};

use super::{OpenTable, Version};
use crate::error::External;
use crate::pushdown::push_down;
use crate::scalar::scalar;
use crate::scan::{End, ScanExec, ScanOutput, near_ends};
use crate::write;

/// The metadata columns that together identify a row.
pub(crate) const POSITION_COLUMNS: [&str; 2] = ["_file", "_pos"];

/// An Iceberg table as a DataFusion table, for queries, `INSERT INTO` and `INSERT OVERWRITE`.
///
/// Each query sees the snapshot that is the latest when it is planned, however often it names the
/// table. The columns are fixed when the `IcebergTable` is created.
#[derive(Clone, Debug)]
pub struct IcebergTable {
    opened: Arc<OpenTable>,
    version: Version,
    columns: Arc<Schema>,
    schema: SchemaRef,
    defaults: HashMap<String, Expr>,
    /// Set if the query needs only the rows with a column's highest or lowest values, as `max(ts)`
    /// does. Empty if the query may need any row.
    pub(crate) ends: Vec<End>,
}

impl IcebergTable {
    /// Wraps `table`. Fails if it has a column of a type that Growler cannot read.
    pub fn new(table: Table) -> Result<Self> {
        Self::at(Arc::new(OpenTable::new(table)), Version::Current)
    }

    pub(super) fn at(opened: Arc<OpenTable>, version: Version) -> Result<Self> {
        let scan = version.apply(opened.table.scan());
        let columns = scan.table_schema().external()?.clone();
        let defaults = columns.fields().iter().filter_map(default_of).collect::<Result<_>>()?;
        let schema = Arc::new(ArrowSchema::new(returned_fields(&scan)?));
        Ok(Self { opened, version, columns, schema, defaults, ends: Vec::new() })
    }

    pub(crate) fn table(&self) -> &Table {
        &self.opened.table
    }

    /// Returns this table with extra columns at the end: `_row_id` if the table is v3, and then the
    /// [`POSITION_COLUMNS`].
    pub(crate) fn with_positions(&self) -> Result<Self> {
        let row_id = self.table().metadata().next_row_id().map(|_| "_row_id");
        let names = Vec::from_iter(row_id.into_iter().chain(POSITION_COLUMNS));
        if let Some(taken) = names.iter().find(|it| self.columns.column(it).is_ok()) {
            return not_impl_err!("changing the rows of a table with a column named {taken}");
        }
        let positions = returned_fields(&self.table().scan().select(names))?;
        let fields = self.schema.fields().iter().cloned().chain(positions);
        Ok(Self { schema: Arc::new(ArrowSchema::new(fields.collect::<Vec<_>>())), ..self.clone() })
    }

    /// Returns a scan of the table's current version, on which a write is then based. Fails if the
    /// statement named the table with a time travel clause.
    pub(crate) async fn target(&self, state: &dyn Session) -> Result<Scan> {
        match self.version {
            Version::Current => self.pinned(state).await,
            _ => plan_err!("only the current version of a table can be changed"),
        }
    }

    async fn pinned(&self, state: &dyn Session) -> Result<Scan> {
        let scan = self.version.apply(self.opened.scan(state).await?);
        let now = scan.table_schema().external()?.fields();
        let is_kept = |old: &&Field| {
            let was = (old.id, &old.name, &old.ty, old.required);
            now.iter().any(|it| (it.id, &it.name, &it.ty, it.required) == was)
        };
        match self.columns.fields().iter().find(|old| !is_kept(old)) {
            None => Ok(scan),
            Some(changed) => plan_err!(
                "column {} of {} has changed since the table was looked up; run the statement \
                    again, after making anew any view of it",
                changed.name,
                scan.table_metadata().location()
            ),
        }
    }
}

fn returned_fields(scan: &Scan) -> Result<Vec<FieldRef>> {
    Ok(scan.arrow_schema().external()?.fields().iter().map(without_ids).collect())
}

/// Removes Iceberg's field ids from `field` and its children. The ids would be wrong if a query
/// wrote these columns to another table or file.
pub(super) fn without_ids(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(without_ids).collect()),
        DataType::List(element) => DataType::List(without_ids(element)),
        DataType::Map(entries, is_sorted) => DataType::Map(without_ids(entries), *is_sorted),
        other => other.clone(),
    };
    let mut field = ArrowField::clone(field).with_data_type(data_type);
    field.metadata_mut().remove(PARQUET_FIELD_ID_META_KEY);
    Arc::new(field)
}

fn default_of(field: &Field) -> Option<Result<(String, Expr)>> {
    let ty = field.ty.as_primitive()?;
    let json = field.write_default.as_ref()?;
    let value = Value::from_json(ty, json).external();
    Some(value.map(|value| (field.name.clone(), lit(scalar(ty, Some(value.as_ref()))))))
}

#[async_trait]
impl TableProvider for IcebergTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn get_column_default(&self, column: &str) -> Option<&Expr> {
        self.defaults.get(column)
    }

    fn supports_filters_pushdown(&self, conditions: &[&Expr]) -> Result<Vec<PushDown>> {
        let support = |condition: &&Expr| match push_down(condition, &self.columns).is_exact {
            true => PushDown::Exact,
            false => PushDown::Inexact,
        };
        Ok(conditions.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        conditions: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let pushed: Vec<_> = conditions.iter().map(|it| push_down(it, &self.columns)).collect();
        let is_exact = pushed.iter().all(|it| it.is_exact);
        let limit = limit.filter(|_| is_exact);
        let mut filter = pushed.into_iter().fold(Filter::default(), |all, it| all.and(it.filter));
        let schema = datafusion::common::project_schema(&self.schema, projection)?;
        let table = self.opened.table.clone();
        let scan = self.pinned(state).await?;
        if is_exact && limit.is_none() && !self.ends.is_empty() {
            let near = near_ends(scan.clone().filter(filter.clone()), &self.ends).await?;
            filter = filter.and(near);
        }
        let output = ScanOutput { schema, limit };
        Ok(Arc::new(ScanExec::plan(table, scan, filter, output, state.config()).await?))
    }

    async fn insert_into(
        &self,
        state: &dyn Session,
        rows: Arc<dyn ExecutionPlan>,
        operation: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        write::insert(state, &self.opened.table, self.target(state).await?, rows, operation)
    }

    async fn update(
        &self,
        _: &dyn Session,
        _: Vec<(String, Expr)>,
        _: Vec<Expr>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        not_impl_err!("UPDATE on an Iceberg table must go through growler_datafusion::Session::sql")
    }

    /// Always fails, since a delete by the given conditions could remove the wrong rows. DataFusion
    /// passes only the conditions that its optimiser left on the table scan. Subqueries and limits
    /// are missing from that list, and `WHERE false` gives an empty list.
    async fn delete_from(&self, _: &dyn Session, _: Vec<Expr>) -> Result<Arc<dyn ExecutionPlan>> {
        not_impl_err!("DELETE on an Iceberg table must go through growler_datafusion::Session::sql")
    }
}
