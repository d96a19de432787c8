use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray, StructArray};
use growler::{Alter, Curve, ErrorKind, Table};

use super::{assert_settled, data_files};
use crate::changes::{COPY_ON_WRITE, VECTORS, create};
use crate::support::{assert_fails, columns, ids};

const SCHEMA: &str = "id long, price double, page struct<url string>";
const KEYS: [&str; 2] = ["price", "page.url"];
const ROWS: i64 = 32_000;
/// A file of this size holds about a sixteenth of those rows.
const TARGET: u64 = 34_000;

/// The value below which this share of prices lie. Nearly all of their range is empty.
fn price(share: f64) -> f64 {
    (40.0 * share).exp()
}

fn url(share: f64) -> String {
    format!("https://shop.example/catalogue/items/{:06}", (share * 1e6) as u32)
}

fn visits(ids: Range<i64>) -> RecordBatch {
    let mut rng = fastrand::Rng::with_seed(ids.start as u64);
    let prices = Float64Array::from_iter_values(ids.clone().map(|_| price(rng.f64())));
    let urls = StringArray::from_iter_values(ids.clone().map(|_| url(rng.f64())));
    let pages = StructArray::try_from(vec![("url", Arc::new(urls) as ArrayRef)]).unwrap();
    columns([("id", &Int64Array::from_iter_values(ids)), ("price", &prices), ("page", &pages)])
}

/// For each key, the share of the files that a range of 1% of the rows reads on average.
async fn shares_read(table: &Table) -> [f64; 2] {
    let files = data_files(table).await.len() as f64;
    let mut shares = [0.0; 2];
    for step in 0..20 {
        let [low, high] = [0.02, 0.03].map(|offset| f64::from(step) / 20.0 + offset);
        let filters = [
            format!("price BETWEEN {:e} AND {:e}", price(low), price(high)),
            format!("page.url BETWEEN '{}' AND '{}'", url(low), url(high)),
        ];
        for (share, filter) in shares.iter_mut().zip(filters) {
            let plan = table.scan().filter(filter).plan().await.unwrap();
            *share += plan.metrics().result_data_files as f64 / files / 20.0;
        }
    }
    shares
}

async fn clustered(way: crate::changes::Way) -> Table {
    let (_, table) = create(way, SCHEMA, "").await;
    table.append(visits(0..ROWS)).await.unwrap();
    table.alter(Alter::new().set_property("write.target-file-size-bytes", TARGET)).await.unwrap();
    table.compact().cluster_by(KEYS).await.unwrap();
    table
}

#[tokio::test]
async fn skewed_numbers_and_strings_with_a_long_prefix_both_prune() {
    // Sixteen square files would give a quarter, and a plain sort all files for its second key.
    let table = clustered(COPY_ON_WRITE).await;
    assert!((14..=20).contains(&data_files(&table).await.len()));
    let hilbert = shares_read(&table).await;
    assert!(hilbert.iter().all(|share| *share < 0.38), "{hilbert:?}");
    assert_settled(&table, table.compact()).await;

    let outcome = table.compact().cluster_curve(Curve::ZOrder).await.unwrap();
    assert_eq!(outcome.rewritten_files, outcome.before.data_files);
    let z_order = shares_read(&table).await;
    assert!(z_order.iter().all(|share| *share < 0.6), "{z_order:?}");
    assert!(hilbert.iter().sum::<f64>() < z_order.iter().sum());
    assert_eq!(ids(table.scan()).await, Vec::from_iter(0..ROWS));
}

#[tokio::test]
async fn later_runs_rewrite_little_and_layers_stay_few() {
    let table = clustered(COPY_ON_WRITE).await;
    let step = ROWS / 20;
    let base = data_files(&table).await;
    let mut rewritten = 0;
    for round in 0..20 {
        table.append(visits(ROWS + round * step..ROWS + (round + 1) * step)).await.unwrap();
        let outcome = table.compact().await.unwrap();
        rewritten += outcome.rewritten_bytes;
        if round == 0 {
            assert!(outcome.rewritten_bytes * 5 <= outcome.before.bytes.unwrap());
            let now = data_files(&table).await;
            assert!(base.iter().filter(|file| !now.contains(file)).count() <= 1);
        }
        assert_settled(&table, table.compact()).await;
        let shares = shares_read(&table).await;
        assert!(shares.iter().all(|share| *share < 0.5), "{shares:?} in round {round}");
    }
    // Clustering the whole table each time would have rewritten 30 times its first size.
    assert!(rewritten < 7 * base.iter().map(|file| file.file_size as u64).sum::<u64>());
    assert_eq!(ids(table.scan()).await, Vec::from_iter(0..2 * ROWS));
}

#[tokio::test]
async fn new_rows_in_one_corner_merge_with_the_files_there_alone() {
    let table = clustered(COPY_ON_WRITE).await;
    let corner = format!("price < {:e} AND page.url < '{}'", price(0.2), url(0.2));
    let rows = crate::support::read(table.scan().filter(corner)).await.unwrap();
    table.append([rows.clone(), rows].concat()).await.unwrap();
    let outcome = table.compact().await.unwrap();
    assert!((2..=5).contains(&outcome.rewritten_files), "{outcome:?}");
}

#[tokio::test]
async fn a_file_with_deletes_is_rewritten_in_its_place() {
    let table = clustered(VECTORS).await;
    let files = data_files(&table).await.len();
    let shares = shares_read(&table).await;
    table.delete("id < 300").await.unwrap();
    assert_eq!(table.compact().await.unwrap().after.delete_files, 0);
    assert_eq!(data_files(&table).await.len(), files);
    assert!(shares_read(&table).await.iter().zip(shares).all(|(now, then)| *now <= then));

    table.append(visits(ROWS..ROWS + ROWS / 20)).await.unwrap();
    assert!(table.compact().await.unwrap().rewritten_files <= 3);
}

#[tokio::test]
async fn each_partition_is_clustered_by_its_own_rows() {
    let (_, table) = create(COPY_ON_WRITE, SCHEMA, "").await;
    table.append(visits(0..ROWS)).await.unwrap();
    table.alter(Alter::new().partition_by("bucket(2, id)").sort_by("id")).await.unwrap();
    table.compact().cluster_by(KEYS).target_size(TARGET / 2).await.unwrap();
    let shares = shares_read(&table).await;
    assert!(shares.iter().all(|share| *share < 0.4), "{shares:?}");
    assert!(data_files(&table).await.iter().all(|file| file.sort_order_id == Some(0)));
    assert_settled(&table, table.compact().target_size(TARGET / 2)).await;
}

#[tokio::test]
async fn keys_change_without_a_rewrite_and_follow_a_rename() {
    let table = clustered(COPY_ON_WRITE).await;
    let files = data_files(&table).await;
    table.alter(Alter::new().rename_column("page", "web page")).await.unwrap();
    assert_eq!(table.cluster_keys().unwrap(), ["price", "\"web page\".url"]);
    assert_settled(&table, table.compact().cluster_by(table.cluster_keys().unwrap())).await;

    let drop = || Alter::new().drop_column("price");
    assert_fails(table.alter(drop()).await, ErrorKind::InvalidInput, &["price", "clustered by"]);
    table.alter(drop().cluster_by(["id"])).await.unwrap();
    assert_eq!(data_files(&table).await, files);
    assert_eq!(table.compact().await.unwrap().rewritten_files, files.len() as u64);
    let plan = table.scan().filter("id = 777").plan().await.unwrap();
    assert_eq!(plan.metrics().result_data_files, 1);

    table.alter(Alter::new().cluster_by([""; 0])).await.unwrap();
    assert!(!table.metadata().properties().keys().any(|key| key.starts_with("growler.cluster")));
    assert_settled(&table, table.compact()).await;
}

#[tokio::test]
async fn keys_must_be_distinct_single_values() {
    let (_, table) =
        create(COPY_ON_WRITE, "id long, tags list<string>, page struct<url string>", "").await;
    for (changes, words) in [
        (Alter::new().cluster_by(["di"]), "di"),
        (Alter::new().cluster_by(["page"]), "not a single value"),
        (Alter::new().cluster_by(["tags.element"]), "list"),
        (Alter::new().cluster_by(["id", "ID"]), "twice"),
        (Alter::new().cluster_by(["id"; 9]), "at most 8"),
        (Alter::new().cluster_curve(Curve::ZOrder), "needs columns"),
        (Alter::new().set_property("growler.cluster-by", "id"), "Alter::cluster_by"),
        (Alter::new().set_property("growler.cluster-curve", "peano"), "hilbert and z-order"),
    ] {
        assert_fails(table.alter(changes).await, ErrorKind::InvalidInput, &[words]);
    }
}
