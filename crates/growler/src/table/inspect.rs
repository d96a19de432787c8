//! The `Table` method that reads Iceberg's metadata tables.

use super::Table;
use crate::inspect::{Inspect, MetadataTable};

impl Table {
    /// Starts to read one of the table's metadata tables, such as its snapshots or its files.
    ///
    /// ```
    /// use growler::arrow::array::RecordBatch;
    /// use growler::{MetadataTable, Table, TryStreamExt};
    ///
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// let table = Table::create(&folder, "id long").await?;
    /// table.append_rows([serde_json::json!({"id": 1})]).await?;
    /// table.create_tag("first", None).await?;
    /// table.append_rows([serde_json::json!({"id": 2})]).await?;
    ///
    /// let files = table.inspect(MetadataTable::Files).version_of(table.scan().reference("first"));
    /// assert!(files.arrow_schema()?.index_of("file_path").is_ok());
    /// let batches: Vec<RecordBatch> = files.read().try_collect().await?;
    /// assert_eq!(batches.iter().map(RecordBatch::num_rows).sum::<usize>(), 1);
    ///
    /// assert_eq!(MetadataTable::named("files"), Some(MetadataTable::Files));
    /// # Ok(())
    /// # }
    /// ```
    pub fn inspect(&self, table: MetadataTable) -> Inspect {
        Inspect::new(self.0.clone(), self.scan(), table)
    }
}
