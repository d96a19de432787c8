//! Queries that want rows in the order in which a table's files are sorted.

use crate::support::{Warehouse, events};

async fn sorts(warehouse: &Warehouse, query: &str) -> bool {
    warehouse.text(&format!("EXPLAIN {query}")).await.contains("SortExec")
}

#[tokio::test]
async fn a_sort_is_skipped_if_the_files_give_its_order() {
    let warehouse = Warehouse::new();
    warehouse.rows("SET datafusion.execution.target_partitions = 2").await;
    let layout = "PARTITIONED BY (day(ts)) SORTED BY (ts, id)";
    warehouse.rows(&format!("CREATE TABLE t {layout} AS {} ORDER BY 3", events(100, 10))).await;
    let in_order = Vec::from_iter((0..100).map(|id| id.to_string()));
    for order in ["ts", "ts NULLS FIRST", "ts, id"] {
        let query = format!("SELECT id FROM t ORDER BY {order}");
        assert!(!sorts(&warehouse, &query).await, "{order}");
        assert_eq!(warehouse.rows(&query).await, in_order, "{order}");
    }
    for order in ["ts DESC", "id", "ts, kind", "ts, id, kind"] {
        assert!(sorts(&warehouse, &format!("SELECT id FROM t ORDER BY {order}")).await, "{order}");
    }

    warehouse.rows("INSERT INTO t SELECT * FROM t").await;
    assert!(!sorts(&warehouse, "SELECT id FROM t ORDER BY ts").await);
    warehouse.rows("INSERT INTO t SELECT * FROM t").await;
    assert!(sorts(&warehouse, "SELECT id FROM t ORDER BY ts").await);
}

#[tokio::test]
async fn rows_are_in_order_with_nulls_ties_deletes_and_joins() {
    let mut skipped = 0;
    for seed in 0..24 {
        let mut random = fastrand::Rng::with_seed(seed);
        let warehouse = Warehouse::new();
        let partitions = random.usize(1..4);
        warehouse.rows(&format!("SET datafusion.execution.target_partitions = {partitions}")).await;
        let (is_descending, nulls_first) = (random.bool(), random.bool());
        let spelled = |nulls_first| {
            let direction = if is_descending { "DESC" } else { "ASC" };
            format!("n {direction} NULLS {}", if nulls_first { "FIRST" } else { "LAST" })
        };
        let layout = format!("SORTED BY ({}, m)", spelled(nulls_first));
        let settings = "TBLPROPERTIES ('write.delete.mode' = 'merge-on-read')";
        warehouse.rows(&format!("CREATE TABLE t (n long, m long) {layout} {settings}")).await;

        let mut model = Vec::new();
        let show = |n: Option<i64>| n.map_or("null".to_owned(), |n| n.to_string());
        for _ in 0..4 {
            let lowest = 2 * random.i64(0..6);
            let rows = Vec::from_iter((0..random.usize(1..6)).map(|_| {
                ((random.u8(..12) > 0).then(|| lowest + random.i64(0..3)), random.i64(0..9))
            }));
            let values = Vec::from_iter(rows.iter().map(|(n, m)| format!("({}, {m})", show(*n))));
            warehouse.rows(&format!("INSERT INTO t VALUES {}", values.join(", "))).await;
            model.extend(rows);
        }
        warehouse.rows("DELETE FROM t WHERE m = 4").await;
        model.retain(|(_, m)| *m != 4);

        for nulls_first in [true, false] {
            let sign = if is_descending { -1 } else { 1 };
            model.sort_by_key(|(n, m)| (n.is_some() == nulls_first, n.map(|n| sign * n), *m));
            let order = spelled(nulls_first);
            let keys = Vec::from_iter(model.iter().map(|(n, _)| show(*n)));
            let pairs = Vec::from_iter(model.iter().map(|(n, m)| format!("{} {m}", show(*n))));
            let joined = "t JOIN range(9) ON m = value";
            for (query, expected) in [
                (format!("SELECT n FROM t ORDER BY {order}"), &keys[..]),
                (format!("SELECT n FROM t ORDER BY {order} LIMIT 3"), &keys[..3]),
                (format!("SELECT n, m FROM t ORDER BY {order}, m"), &pairs),
                (format!("SELECT n, m FROM {joined} ORDER BY {order}, m"), &pairs),
            ] {
                assert_eq!(warehouse.rows(&query).await, expected, "seed {seed}: {query}");
                skipped += usize::from(!sorts(&warehouse, &query).await);
            }
        }
    }
    assert!(skipped >= 24, "only {skipped} sorts were skipped");
}
