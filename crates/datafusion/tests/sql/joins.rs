//! What a join or a sort tells a scan to skip never changes a result.

use fastrand::Rng;

use crate::support::Warehouse;

/// Tables `a`, `b` and `c`, which have the same columns with other values, in several files.
async fn alike_tables() -> Warehouse {
    let warehouse = Warehouse::new();
    for (name, rows, first) in [("a", 2000, 0), ("b", 700, 900), ("c", 300, 1300)] {
        let create = format!(
            "CREATE TABLE {name} PARTITIONED BY (truncate(500, id)) AS SELECT value + {first} AS id, \
                nullif((value * 7919 + {first}) % 2003, value % 50) AS k FROM range({rows})"
        );
        warehouse.rows(&create).await;
    }
    warehouse
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_reaches_only_its_own_column_among_several_of_its_name() {
    let warehouse = alike_tables().await;
    // The two ids differ by 900, and `c` has those from 1300 to 1599.
    let pairs = "a JOIN b ON a.id + 900 = b.id";
    for between in ["", "LEFT JOIN a other ON other.id = a.k", "LEFT JOIN a other ON other.k = a.k"]
    {
        let query = format!(
            "SELECT count(*), min(a.id), min(b.id) FROM {pairs} {between} JOIN c ON c.id = b.id"
        );
        assert_eq!(warehouse.text(&query).await, "300 400 1300", "{between}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_without_a_match_do_not_leave_the_scan() {
    let warehouse = alike_tables().await;
    let query =
        "SELECT count(*) FROM a JOIN (SELECT DISTINCT id * 5 - 6300 AS id FROM c) c USING (id)";
    assert_eq!(warehouse.text(query).await, "300");
    let plan = warehouse.text(&format!("EXPLAIN ANALYZE {query}")).await;
    let scan = plan.lines().find(|line| line.contains("/a, ")).unwrap();
    assert!(scan.contains("output_rows=300,"), "{plan}");
}

fn random_query(rng: &mut Rng) -> String {
    let [x, y, z] = ["x", "y", "z"].map(|alias| {
        let table = rng.choice(["a", "b", "c"]).unwrap();
        let limit = rng.i64(900..1700);
        let source = match rng.u8(..8) {
            0 => format!("(SELECT * FROM {table} WHERE k < {limit})"),
            1 => format!("(SELECT k AS id, id AS k FROM {table})"),
            2 => format!("(SELECT id, max(k) AS k FROM {table} GROUP BY id)"),
            3 => format!("(SELECT id, k FROM {table} UNION ALL SELECT k, id FROM c)"),
            4 => format!("(SELECT * FROM {table} ORDER BY id DESC LIMIT {})", limit / 8),
            _ => table.to_owned(),
        };
        format!("{source} {alias}")
    });
    let mut key = |aliases: &[&str]| {
        format!("{}.{}", rng.choice(aliases).unwrap(), rng.choice(["id", "k"]).unwrap())
    };
    let [first, second, third, fourth, order] =
        [&["x"][..], &["y"], &["x", "y"], &["z"], &["x", "y"]].map(&mut key);
    let mut kind = || rng.choice(["", "", "", "LEFT", "RIGHT", "FULL"]).unwrap();
    let [lower, upper] = [kind(), kind()];
    let pairs = format!("{x} {lower} JOIN {y} ON {first} = {second}");
    let rest = match rng.u8(..7) {
        0 => format!("WHERE {third} IN (SELECT {fourth} FROM {z})"),
        1 => format!("WHERE {third} NOT IN (SELECT {fourth} FROM {z})"),
        2 => format!("WHERE NOT EXISTS (SELECT 1 FROM {z} WHERE {third} = {fourth})"),
        3 => format!("{upper} JOIN {z} ON {third} IS NOT DISTINCT FROM {fourth}"),
        _ => format!("{upper} JOIN {z} ON {third} = {fourth}"),
    };
    match rng.u8(..4) {
        0 => format!(
            "SELECT x.id, y.id, x.k, y.k FROM {pairs} {rest} ORDER BY {order}, 1, 2, 3, 4 LIMIT 5"
        ),
        _ => {
            format!("SELECT count(*), sum(x.id), sum(y.id), sum(x.k), sum(y.k) FROM {pairs} {rest}")
        }
    }
}

/// `GROWLER_SEEDS` sets how many are run.
#[tokio::test(flavor = "multi_thread")]
async fn random_joins_give_the_same_rows_without_dynamic_filters() {
    let warehouse = alike_tables().await;
    for seed in 0..std::env::var("GROWLER_SEEDS").map_or(60, |it| it.parse().unwrap()) {
        let query = random_query(&mut Rng::with_seed(seed));
        let mut results = Vec::new();
        for is_on in [false, true] {
            let set = format!("SET datafusion.optimizer.enable_dynamic_filter_pushdown = {is_on}");
            warehouse.rows(&set).await;
            results.push(warehouse.rows(&query).await);
        }
        assert_eq!(results[1], results[0], "seed {seed}: {query}");
    }
}
