//! 100,000 made-up orders from January 2025 to June 2026, and some questions to ask of them.

use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, TimeDelta, Utc};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

pub(crate) const SCHEMA: &str =
    "order_id long, customer_id int, order_ts timestamptz, total decimal(9, 2)";

pub(crate) const YEARS: [i32; 2] = [2025, 2026];

pub(crate) const FILTERS: [&str; 4] = [
    "true",
    "order_ts >= '2026-03-01' AND order_ts < '2026-04-01'",
    "order_ts BETWEEN '2025-12-24' AND '2026-01-06'",
    // Every month has customers on both sides of this one, so nothing can be skipped.
    "customer_id = 4242",
];

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) order_id: i64,
    pub(crate) customer_id: i32,
    pub(crate) order_ts: DateTime<Utc>,
    pub(crate) total: Decimal,
}

/// The same orders on every run, evenly spread in time.
pub(crate) fn orders_in(year: i32) -> impl Iterator<Item = Order> {
    const ORDERS: i64 = 100_000;
    const SECONDS: i64 = 546 * 24 * 60 * 60;
    const FIRST_DAY: NaiveDate = NaiveDate::from_ymd_opt(2025, 1, 1).unwrap();

    let (start, mut random) = (FIRST_DAY.and_time(NaiveTime::MIN), fastrand::Rng::with_seed(1));
    let orders = (0..ORDERS).map(move |order_id| Order {
        order_id,
        customer_id: random.i32(1..=10_000),
        order_ts: start.and_utc() + TimeDelta::seconds(order_id * SECONDS / ORDERS),
        total: Decimal::new(random.i64(100..50_000), 2),
    });
    orders.filter(move |order| order.order_ts.year() == year)
}
