use growler::{Alter, ExplainedCondition, Table};
use growler_plan::Action;

use super::{SCHEMA, events, table};
use crate::support::{Warehouse, batch};

async fn explained(table: &Table, filter: &str) -> ExplainedCondition {
    let mut conditions = table.scan().filter(filter).explain().await.unwrap().conditions;
    assert_eq!(conditions.len(), 1, "{filter}");
    conditions.remove(0)
}

async fn causes(table: &Table, filter: &str) -> Vec<&'static str> {
    explained(table, filter).await.findings.iter().map(|finding| finding.kind).collect()
}

/// January and February in one manifest, and March and April in another.
async fn by_month() -> Table {
    table("month(ts)", [events(0..60, 50), events(60..121, 50)]).await
}

#[tokio::test]
async fn each_condition_has_its_own_counts_at_each_level() {
    let filter = "ts >= '2024-03-01' AND id < 10 AND ts < '2024-04-01'";
    let explanation = by_month().await.scan().filter(filter).explain().await.unwrap();
    let counts = explanation.conditions.iter().map(|it| {
        [
            it.skipped_manifests,
            it.skipped_files_in_manifests,
            it.skipped_files_by_partition,
            it.skipped_files_by_bounds,
        ]
    });
    assert_eq!(Vec::from_iter(counts), [[1, 2, 1, 0], [0, 0, 0, 3]]);
    assert_eq!([explanation.data_manifests, explanation.data_files], [2, 4]);
    let month = &explanation.conditions[0].partition_fields[0];
    assert_eq!(month.field, "month(ts)");
    assert_eq!(month.becomes.as_deref(), Some("ts_month >= 2024-03 AND ts_month <= 2024-03"));
    assert!(explanation.conditions.iter().all(|it| it.findings.is_empty() && !it.rewritten));
}

#[tokio::test]
async fn a_rewritten_condition_is_marked_with_a_plain_range_that_plans_the_same() {
    let table = by_month().await;
    let day = explained(&table, "date(ts) = '2024-03-14'").await;
    let plain = "ts >= '2024-03-14T00:00:00' AND ts < '2024-03-15T00:00:00'";
    assert_eq!((day.rewritten, day.plain.as_deref()), (true, Some(plain)));
    assert_eq!(table.scan().filter(plain).plan().await.unwrap().tasks().len(), 1);

    let cyclic = explained(&table, "month(ts) = 3").await;
    assert_eq!((cyclic.rewritten, cyclic.plain), (true, None));
    assert!(!explained(&table, "year(ts) = 2024").await.rewritten);
}

#[tokio::test]
async fn a_condition_that_rules_out_nothing_says_why() {
    let table = by_month().await;
    for (filter, cause) in [
        ("key = 4242", "wide-bounds"),
        ("year(ts) = 2024", "matches-all"),
        ("ts > '2024-01-10' AND ts < '2024-04-20'", "matches-everywhere"),
        ("hour(ts) BETWEEN 9 AND 17", "cycle-within-files"),
        ("lower(country) = 'no'", "opaque-function"),
        ("id < key", "several-columns"),
        ("country != 'NO'", "negation"),
        ("country LIKE '%O'", "leading-wildcard"),
        ("month(ts) = 3 OR key = 4242", "or-side-matches-everywhere"),
        ("month(ts) < 3 OR id > 3100", "or-sides-cover-all"),
    ] {
        assert_eq!(causes(&table, filter).await, [cause], "{filter}");
    }
    table.append(batch("ts, key", &["2002-01-01, 7"])).await.unwrap();
    assert_eq!(causes(&table, "key = 4242").await, ["wide-bounds"]);
    let sides = explained(&table, "month(ts) = 3 OR key = 4242").await;
    assert!(sides.findings[0].evidence.ends_with(": key = 4242"));
    assert_eq!(sides.parts[1].findings[0].kind, "wide-bounds");

    let january = super::table("month(ts)", [events(0..31, 50), events(0..31, 50)]).await;
    let coarse = explained(&january, "date(ts) = '2024-01-15'").await.findings.remove(0);
    assert_eq!(
        (coarse.kind, coarse.actions),
        ("coarse-partitions", vec![Action::ClusterBy("ts".into())])
    );
    january.alter(Alter::new().sort_by("ts")).await.unwrap();
    assert_eq!(explained(&january, "date(ts) = '2024-01-15'").await.findings[0].actions, []);

    let bucketed = super::table("bucket(4, key)", [events(0..60, 50)]).await;
    assert_eq!(
        causes(&bucketed, "key BETWEEN 5000 AND 6000").await,
        ["range-on-bucket", "wide-bounds"]
    );
    assert_eq!(causes(&bucketed, "key = 4242").await, [""; 0]);
}

#[tokio::test]
async fn files_under_an_older_spec_are_counted() {
    let table = table("", [events(0..60, 50), events(0..60, 50)]).await;
    table.alter(Alter::new().partition_by("month(ts)")).await.unwrap();
    table.append(events(0..60, 50)).await.unwrap();
    let finding = &explained(&table, "ts < '2024-01-10'").await.findings[0];
    assert!(finding.evidence.starts_with("It keeps 2 files under an older spec"), "{finding}");
    assert_eq!(finding.actions, [Action::Compact]);
}

#[tokio::test]
async fn missing_and_cut_bounds_are_told_from_wide_ones() {
    let creating = Warehouse::new().create(SCHEMA);
    let table = creating.property("write.metadata.metrics.column.id", "counts").await.unwrap();
    for id in 0..3 {
        let row = format!("{id}, https://example.org/{id}");
        table.append(batch("id, country", &[row])).await.unwrap();
    }
    assert_eq!(causes(&table, "id = 1").await, ["no-statistics"]);
    assert_eq!(causes(&table, "country = 'https://example.org/1'").await, ["cut-bounds"]);
}
