//! The counts that the `orders` example prints.

#[path = "../../examples/orders/data.rs"]
mod data;

use chrono::{DateTime, Utc};
use growler::TryStreamExt;

use crate::support::Warehouse;
use data::{FILTERS, Order, SCHEMA, YEARS, orders_in};

type Matcher<'a> = &'a dyn Fn(&Order) -> bool;

#[tokio::test]
async fn filters_on_the_order_time_skip_manifests_and_files() {
    let table = Warehouse::new().create(SCHEMA).partition_by("month(order_ts)").await.unwrap();
    let mut all = Vec::new();
    for year in YEARS {
        let orders = Vec::from_iter(orders_in(year));
        table.append_rows(&orders).await.unwrap();
        all.extend(orders);
    }
    assert_eq!(all.len(), 100_000);

    let day = |day: &str| format!("{day}T00:00:00Z").parse::<DateTime<Utc>>().unwrap();
    let (march, holidays) =
        (day("2026-03-01")..day("2026-04-01"), day("2025-12-24")..=day("2026-01-06"));
    // Manifests read and skipped, then files read and skipped.
    let expected: [(_, Matcher<'_>); 4] = [
        ([2, 0, 18, 0], &|_| true),
        ([1, 1, 1, 5], &|order| march.contains(&order.order_ts)),
        ([2, 0, 2, 16], &|order| holidays.contains(&order.order_ts)),
        ([2, 0, 18, 0], &|order| order.customer_id == 4242),
    ];
    for (filter, (counts, matches)) in FILTERS.into_iter().zip(expected) {
        let plan = table.scan().filter(filter).plan().await.unwrap();
        let it = plan.metrics();
        let manifests = [it.scanned_data_manifests, it.skipped_data_manifests];
        assert_eq!([manifests, [it.result_data_files, it.skipped_data_files]].concat(), counts);

        let mut found: Vec<Order> = plan.rows().try_collect().await.unwrap();
        found.sort_by_key(|order| order.order_id);
        assert!(!found.is_empty(), "{filter}");
        assert!(found.iter().eq(all.iter().filter(|order| matches(order))), "{filter}");
    }

    let explanation = table.scan().filter("customer_id = 4242").explain().await.unwrap();
    let why = "customer_id is not a partition source, and its bounds cover 99% of its range in 18 of \
               18 files";
    assert_eq!(explanation.conditions[0].findings[0].evidence, why);
}
