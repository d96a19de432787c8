//! Queries for a column's highest and lowest values.

use crate::scans::assert_metrics;
use crate::support::Warehouse;

#[tokio::test]
async fn only_the_files_at_a_columns_ends_are_opened() {
    let warehouse = Warehouse::new().with_events().await;
    for (query, files, answer) in [
        ("SELECT id FROM events ORDER BY ts DESC LIMIT 3", 1, "99 98 97"),
        ("SELECT id FROM events ORDER BY ts DESC LIMIT 2 OFFSET 9", 2, "90 89"),
        ("SELECT e.id AS n FROM events e ORDER BY n, kind LIMIT 2", 1, "0 1"),
        ("SELECT id FROM events WHERE ts < '2026-03-05' ORDER BY id DESC LIMIT 1", 1, "39"),
        ("SELECT max(id) FROM events", 1, "99"),
        ("SELECT min(id) AS low, max(id) - 1 FROM events", 2, "0 98"),
        ("SELECT max(id), count(*) FROM events", 10, "99 100"),
        ("SELECT max(id) FILTER (WHERE id < 50) FROM events", 10, "49"),
        ("SELECT max(id) FROM events WHERE length(repeat('a', id)) < 50", 10, "49"),
        ("SELECT max(id) FROM events GROUP BY id < 50 ORDER BY 1", 10, "49 99"),
        ("SELECT id FROM events ORDER BY id % 50 DESC, id LIMIT 2", 10, "49 99"),
    ] {
        assert_eq!(warehouse.rows(query).await.join(" "), answer, "{query}");
        assert_metrics(&warehouse, query, &[&format!("result_data_files={files}")]).await;
    }
}

#[tokio::test]
async fn the_ends_are_right_with_nulls_ties_filters_and_deletes() {
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let warehouse = Warehouse::new();
        let settings =
            format!("'format-version' = '{}', 'write.delete.mode' = 'merge-on-read'", 2 + seed % 2);
        let columns = "part int, n long, text string";
        warehouse
            .rows(&format!(
                "CREATE TABLE t ({columns}) PARTITIONED BY (part) TBLPROPERTIES ({settings})"
            ))
            .await;

        // The texts are in the order of the numbers, and longer than their bounds.
        let text = |n: i64| format!("{:015}{:05}", n / 10, n);
        let mut rows = Vec::from_iter((0..48).map(|row| {
            let part = row / 6;
            (part, (random.u8(..6) > 0).then(|| part * 10 + random.i64(0..14)))
        }));
        let values = rows.iter().map(|(part, n)| match n {
            Some(n) => format!("({part}, {n}, '{}')", text(*n)),
            None => format!("({part}, NULL, NULL)"),
        });
        warehouse
            .rows(&format!("INSERT INTO t VALUES {}", Vec::from_iter(values).join(", ")))
            .await;
        if seed >= 2 {
            warehouse.rows("DELETE FROM t WHERE n < 9 OR n > 72").await;
            rows.retain(|(_, n)| n.is_none_or(|n| (9..=72).contains(&n)));
        }

        for _ in 0..16 {
            let (lowest_part, highest) = (random.i64(0..3), [45, 100][random.usize(..2)]);
            let filter = format!("part >= {lowest_part} AND (n <= {highest} OR n IS NULL)");
            let kept = rows.iter().filter(|(part, n)| *part >= lowest_part && *n <= Some(highest));
            let mut model = Vec::from_iter(kept.map(|(_, n)| *n));
            let show = |n: Option<i64>| n.map_or("null".to_owned(), |n| n.to_string());

            let ends = [model.iter().flatten().min(), model.iter().flatten().max()];
            let query = format!("SELECT min(n), max(n) FROM t WHERE {filter}");
            assert_eq!(warehouse.text(&query).await, ends.map(|it| show(it.copied())).join(" "));

            let (is_descending, nulls_first, limit) =
                (random.bool(), random.bool(), random.usize(1..16));
            let sign = if is_descending { -1 } else { 1 };
            model.sort_by_key(|n| (n.is_some() == nulls_first, n.map(|n| sign * n)));
            let query = format!(
                "SELECT n FROM t WHERE {filter} ORDER BY {} {} NULLS {} LIMIT {limit}",
                ["n", "text"][random.usize(..2)],
                if is_descending { "DESC" } else { "ASC" },
                if nulls_first { "FIRST" } else { "LAST" },
            );
            let expected = Vec::from_iter(model.into_iter().take(limit).map(show));
            assert_eq!(warehouse.rows(&query).await, expected, "seed {seed}: {query}");
        }
    }
}
