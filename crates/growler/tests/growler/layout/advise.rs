use std::time::Duration;

use growler::{Advice, ErrorKind, Layout};

use super::{SCHEMA, events, table};
use crate::support::{Warehouse, assert_fails};

const DAYS: [&str; 2] = ["date(ts) = '2024-01-05'", "ts >= '2024-01-08' AND ts < '2024-01-09'"];
const LOOKUPS: [&str; 2] = ["key = 4242", "key IN (77777)"];
const THREE_YEARS: Duration = Duration::from_secs(1096 * 86_400);

fn chosen(advice: &Advice) -> [&str; 2] {
    [&advice.layouts[0].partition_by, &advice.layouts[0].sort_by]
}

#[tokio::test]
async fn the_grain_follows_the_size() {
    let table = table("", [events(0..10, 3000)]).await;
    let small = table.advise(DAYS).await.unwrap();
    assert_eq!((chosen(&small), small.is_too_small_to_partition), (["", "ts"], true));

    for (bytes, grain) in [(3_000_000_000, "month(ts)"), (1_000_000_000_000, "day(ts)")] {
        let grown = table.advise(DAYS).size(bytes).span(THREE_YEARS).await.unwrap();
        assert_eq!((chosen(&grown)[0], grown.is_too_small_to_partition), (grain, false));
    }
}

#[tokio::test]
async fn a_key_with_many_values_gets_a_bucket_or_an_order_and_never_identity() {
    let table = table("", [events(0..10, 3000)]).await;
    for bytes in [1_000_000, 10_000_000_000, 1_000_000_000_000] {
        let advice = table.advise(LOOKUPS).size(bytes).await.unwrap();
        let [spec, order] = chosen(&advice);
        assert!(spec.starts_with("bucket(") || order == "key", "{advice:#?}");
        assert!(advice.layouts.iter().all(|layout| layout.partition_by != "key"));
    }
}

#[tokio::test]
async fn every_listed_layout_is_within_a_fifth_of_what_writing_it_gives() {
    let (rows, filters) = (events(0..10, 2400), [DAYS[0], DAYS[1], LOOKUPS[0], "country = 'NO'"]);
    let staged = Warehouse::new().create(SCHEMA).stage().await.unwrap();
    let advice = staged.advise(filters).rows(rows.clone()).await.unwrap();
    for wanted in ["day(ts)", "bucket(16, key)", "country"] {
        assert!(advice.layouts.iter().any(|layout| layout.partition_by == wanted), "{wanted}");
    }
    for layout @ Layout { partition_by, sort_by, cluster_by, .. } in &advice.layouts {
        let creating = Warehouse::new().create(SCHEMA).partition_by(partition_by.as_str());
        let table = creating.sort_by(sort_by).await.unwrap();
        table.append(rows.clone()).await.unwrap();
        table.compact().cluster_by(cluster_by).await.unwrap();

        let whole = table.scan().plan().await.unwrap().metrics().clone();
        let mut scanned = 0;
        for filter in filters {
            scanned += table
                .scan()
                .filter(filter)
                .plan()
                .await
                .unwrap()
                .metrics()
                .total_file_size_in_bytes;
        }
        let share = scanned as f64 / filters.len() as f64 / whole.total_file_size_in_bytes as f64;
        let ratios =
            [layout.files as f64 / whole.result_data_files as f64, layout.share_scanned / share];
        assert!(ratios.iter().all(|ratio| (0.8..1.2).contains(ratio)), "{ratios:?} for {layout:?}");
    }
}

#[tokio::test]
async fn advice_needs_rows_and_a_filter() {
    let table = table("", []).await;
    assert_fails(table.advise(DAYS).await, ErrorKind::InvalidInput, &["no rows"]);
    assert_fails(table.advise(["true"]).await, ErrorKind::InvalidInput, &["at least one filter"]);

    table.append(events(0..10, 10)).await.unwrap();
    let recent = table.advise(["ts > now() - INTERVAL '7 days'"]).await;
    assert_fails(recent, ErrorKind::InvalidInput, &["lies outside all of the rows"]);
    let brief = table.advise(DAYS).span(Duration::from_secs(86_400)).await;
    assert_fails(brief, ErrorKind::InvalidInput, &["span about 10 days"]);
}
