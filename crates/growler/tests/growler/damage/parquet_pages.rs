//! Parquet without checksums, in every encoding: a changed byte may change values, but is never
//! left for the decoder to panic on.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Decimal128Array, Float64Array, Int32Builder, Int64Array, ListArray,
    MapBuilder, RecordBatch, StringArray, StringBuilder, StructArray,
};
use arrow::datatypes::Int32Type;
use fastrand::Rng;
use growler::ErrorKind;
use growler_format::NameMapping;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{
    EnabledStatistics, WriterProperties, WriterPropertiesBuilder, WriterVersion,
};

use crate::support::{Warehouse, columns, read};

const ROWS: i64 = 120;
const FLAT: &str = "id long, name string, price decimal(20, 2), flag boolean, x double";
const NESTED: &str = "id long, tags list<int>, at struct<x long, s string>, m map<string, int>";

fn names() -> StringArray {
    (0..ROWS).map(|id| (id % 11 != 3).then(|| format!("name {}", id % 5))).collect()
}

fn flat() -> RecordBatch {
    let prices: Decimal128Array = (0..ROWS).map(|id| (id != 9).then_some(id as i128 % 3)).collect();
    columns([
        ("id", &Int64Array::from_iter_values(0..ROWS)),
        ("name", &names()),
        ("price", &prices.with_precision_and_scale(20, 2).unwrap()),
        ("flag", &BooleanArray::from_iter((0..ROWS).map(|id| Some(id % 3 == 0)))),
        ("x", &Float64Array::from_iter((0..ROWS).map(|id| (id % 9 == 0).then_some(id as f64)))),
    ])
}

fn nested() -> RecordBatch {
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..ROWS));
    let tags = (0..ROWS as i32).map(|id| (id % 5 != 0).then(|| (0..id % 4).map(Some)));
    let at = StructArray::try_from(vec![("x", ids.clone()), ("s", Arc::new(names()) as ArrayRef)]);
    let mut maps = MapBuilder::new(None, StringBuilder::new(), Int32Builder::new());
    for id in 0..ROWS as i32 {
        for key in 0..id % 3 {
            maps.keys().append_value(key.to_string());
            maps.values().append_option((id % 2 == 0).then_some(key));
        }
        maps.append(true).unwrap();
    }
    columns([
        ("id", &ids),
        ("tags", &ListArray::from_iter_primitive::<Int32Type, _, _>(tags)),
        ("at", &at.unwrap()),
        ("m", &maps.finish()),
    ])
}

fn in_small_pages(version: WriterVersion, has_dictionaries: bool) -> WriterPropertiesBuilder {
    (WriterProperties::builder().set_writer_version(version))
        .set_dictionary_enabled(has_dictionaries)
        .set_data_page_row_count_limit(60)
        .set_write_batch_size(60)
}

/// Changes one byte at a time. `GROWLER_DAMAGE_ROUNDS` says how often, for a longer search.
async fn damage(schema: &str, rows: RecordBatch, how: WriterPropertiesBuilder) {
    let warehouse = Warehouse::new();
    let mut mapping = NameMapping::default();
    mapping.cover(warehouse.create(schema).stage().await.unwrap().schema().fields());
    let mapping = serde_json::to_string(&mapping).unwrap();
    warehouse
        .create(schema)
        .property(growler_format::properties::NAME_MAPPING.key, mapping)
        .await
        .unwrap();
    let file = warehouse.parquet(rows, &[], how).await;
    let (path, bytes) = (file.path.clone(), warehouse.read(&file.path).await);
    let table = warehouse.commit([file]).await;
    let scans = [table.scan(), table.scan().filter("id = 70"), table.scan().filter("id < 5")];
    for scan in &scans {
        assert!(!read(scan.clone()).await.unwrap().is_empty());
    }

    let rounds = std::env::var("GROWLER_DAMAGE_ROUNDS").map_or(300, |it| it.parse().unwrap());
    let (mut random, mut panics) = (Rng::with_seed(1), BTreeMap::new());
    for round in 0..rounds {
        let (mut changed, at) = (bytes.to_vec(), random.usize(..bytes.len()));
        changed[at] = match random.u8(..4) {
            0 => [0, 0x7f, 0x80, 0xff][random.usize(..4)],
            1 => random.u8(..),
            _ => changed[at] ^ 1 << random.u8(..8),
        };
        let damage = format!("byte {at} of {} as {}", bytes.len(), changed[at]);
        warehouse.write(&path, changed).await;
        let Err(error) = read(scans[round % scans.len()].clone()).await else { continue };
        assert_eq!(error.file(), Some(&*path), "{damage}: {error}");
        if error.kind() == ErrorKind::Internal {
            panics.insert(error.message().to_owned(), damage);
        }
    }
    assert!(panics.is_empty(), "{panics:#?}");
}

#[tokio::test]
async fn dictionaries() {
    damage(FLAT, flat(), in_small_pages(WriterVersion::PARQUET_1_0, true)).await;
}

#[tokio::test]
async fn plain_values() {
    damage(FLAT, flat(), in_small_pages(WriterVersion::PARQUET_1_0, false)).await;
}

#[tokio::test]
async fn the_encodings_of_version_2() {
    let how = in_small_pages(WriterVersion::PARQUET_2_0, false);
    let how = how.set_column_encoding("x".into(), Encoding::BYTE_STREAM_SPLIT);
    damage(FLAT, flat(), how.clone()).await;
    let how = how.set_column_encoding("name".into(), Encoding::DELTA_LENGTH_BYTE_ARRAY);
    damage(FLAT, flat(), how.set_compression(Compression::SNAPPY)).await;
}

#[tokio::test]
async fn lists_structs_and_maps() {
    damage(NESTED, nested(), in_small_pages(WriterVersion::PARQUET_2_0, true)).await;
}

#[tokio::test]
async fn lists_without_a_page_index() {
    let how = in_small_pages(WriterVersion::PARQUET_1_0, false);
    let how = how.set_statistics_enabled(EnabledStatistics::Chunk).set_offset_index_disabled(true);
    damage(NESTED, nested(), how).await;
}
