use super::{NOW, files_with};
use crate::support::{Warehouse, ids, numbered};

#[tokio::test]
async fn files_under_hashed_prefixes_are_read_deleted_and_expired() {
    for (has_partitions, levels) in [(true, 7), (false, 5)] {
        let warehouse = Warehouse::new();
        let table = (warehouse.create("id long").partition_by("truncate(10, id)"))
            .property("write.object-storage.enabled", true)
            .property("write.object-storage.partitioned-paths", has_partitions)
            .property("write.delete.mode", "merge-on-read")
            .await
            .unwrap();
        table.append(numbered([1, 2, 11])).await.unwrap();
        table.delete("id in (1, 11)").await.unwrap();
        let files = files_with(&warehouse, ".parquet").await;
        assert_eq!(Vec::from_iter(files.iter().map(|it| it.split('/').count())), [levels; 3]);

        assert_eq!(table.expire().older_than(NOW).await.unwrap().deleted.data_files, 1);
        assert_eq!(table.clean().older_than(NOW).await.unwrap().deleted.files(), 0);
        assert_eq!(ids(table.scan()).await, [2]);
    }
}
