//! Writes orders to a table partitioned by month, and shows how little of it each filter reads.
//!
//! Neither the rows nor the filters mention a month: the table derives it from `order_ts`.

mod data;

use data::{FILTERS, Order, SCHEMA, YEARS, orders_in};
use growler::{Table, TryStreamExt};

#[tokio::main]
async fn main() -> growler::Result<()> {
    let folder = tempfile::tempdir()?;
    let table = Table::create(folder.path(), SCHEMA).partition_by("month(order_ts)").await?;

    for year in YEARS {
        let commit = table.append_rows(orders_in(year)).await?;
        println!("{year}: wrote {} orders to {} files", commit.added_rows(), commit.added_files());
    }

    for filter in FILTERS {
        let plan = table.scan().filter(filter).plan().await?;
        let orders: Vec<Order> = plan.rows().try_collect().await?;

        println!("\nWHERE {filter}\n{}\nfound     {} orders", plan.metrics(), orders.len());
        for Order { order_id, customer_id, order_ts, total } in orders.iter().take(3) {
            println!("  #{order_id:<6} {order_ts}  customer {customer_id:<5} {total:>7}");
        }
    }

    println!("\nWhy does the last filter read every file?\n");
    println!("{}", table.scan().filter(FILTERS[3]).explain().await?);
    Ok(())
}
