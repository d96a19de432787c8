//! Lists, maps and structs in the many shapes that Arrow gives them.

use std::sync::Arc;

use arrow::array::{
    Array, Int32Array, Int64Array, Int64Builder, ListArray, MapBuilder, RunArray, StringArray,
    StringBuilder, StructArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Int64Type};
use growler::{ErrorKind, WriteOptions};

use crate::support::{Warehouse, assert_fails, columns, ids, lines, numbered, read, rows};

#[tokio::test]
async fn every_layout_of_a_list_gives_the_same_rows() {
    let pairs = [Some([Some(0), None]), Some([Some(1), None]), None, Some([Some(2), Some(3)])];
    let list = ListArray::from_iter_primitive::<Int64Type, _, _>(pairs);
    let item = Arc::new(Field::new_list_field(DataType::Int64, true));
    for layout in [
        DataType::List(item.clone()),
        DataType::LargeList(item.clone()),
        DataType::ListView(item.clone()),
        DataType::FixedSizeList(item, 2),
    ] {
        let table = Warehouse::new().create("l list<int>").await.unwrap();
        let input = cast(&list, &layout).unwrap().slice(1, 3);
        table.append(columns([("l", &input)])).await.unwrap();
        assert_eq!(rows(table.scan()).await, ["[1, null]", "[2, 3]", "null"], "{layout}");
    }
}

#[tokio::test]
async fn only_items_that_a_row_shows_must_fit_the_table() {
    let table = Warehouse::new().create("l list<int not null>").await.unwrap();
    let items = Arc::new(Int64Array::from(vec![Some(1 << 40), Some(1), None, Some(2)]));
    let (item, lengths) = (Field::new_list_field(DataType::Int64, true), [1; 4]);
    let shown = Some(vec![true, true, false, true].into());
    let list = ListArray::new(item.into(), OffsetBuffer::from_lengths(lengths), items, shown);

    let whole = table.append(columns([("l", &list)])).await;
    let error = assert_fails(whole, ErrorKind::InvalidInput, &["1099511627776"]);
    assert_eq!(error.column(), Some("l.element"));
    table.append(columns([("l", &list.slice(1, 3))])).await.unwrap();
    assert_eq!(rows(table.scan()).await, ["[1]", "[2]", "null"]);
}

#[tokio::test]
async fn run_encoded_values_are_taken_inside_a_struct_with_nulls() {
    let table = Warehouse::new().create("s struct<x string>").await.unwrap();
    let runs = RunArray::try_new(&Int32Array::from(vec![2, 3]), &StringArray::from(vec!["a", "b"]));
    let (fields, children, _) = StructArray::from(columns([("x", &runs.unwrap())])).into_parts();
    let s = StructArray::new(fields, children, Some(vec![true, false, true].into()));
    table.append(columns([("s", &s)])).await.unwrap();
    assert_eq!(rows(table.scan()).await, ["null", "{a}", "{b}"]);
}

#[tokio::test]
async fn lists_and_maps_stay_with_their_rows_through_spills_sorts_and_skipped_pages() {
    let mut maps = MapBuilder::new(None, StringBuilder::new(), Int64Builder::new());
    for id in 0..300 {
        for key in 0..id % 4 {
            maps.keys().append_value(format!("k{key}"));
            maps.values().append_option((key != 1).then_some(id));
        }
        maps.append(id % 7 != 0).unwrap();
    }
    let lists = (0..300).map(|id| (id % 5 != 0).then(|| vec![Some(id); id as usize % 3]));
    let lists = ListArray::from_iter_primitive::<Int64Type, _, _>(lists);
    let input = columns([("id", numbered(0..300).column(0)), ("l", &lists), ("m", &maps.finish())]);

    let creating = (Warehouse::new().create("id long, l list<long>, m map<string, long>"))
        .partition_by("truncate(150, id)")
        .sort_by("id desc")
        .property("write.parquet.page-row-limit", 8);
    let table = creating.await.unwrap();
    let slices = Vec::from_iter((0..300).step_by(20).map(|start| input.slice(start, 20)));
    table.append(slices).options(WriteOptions::new().memory(1)).await.unwrap();

    let found = read(table.scan().filter("id IN (3, 70, 71) OR id > 290")).await.unwrap();
    let expected = [71, 70, 3].into_iter().chain((291..300).rev()).map(|id| input.slice(id, 1));
    assert_eq!(lines(&found), lines(&Vec::from_iter(expected)));
    assert_eq!(
        ids(table.scan().filter("l IS NULL AND m IS NULL")).await,
        Vec::from_iter((0..300).step_by(35))
    );
}

#[tokio::test]
async fn a_table_made_from_an_arrow_schema_takes_its_rows() {
    let list = ListArray::from_iter_primitive::<Int64Type, _, _>([Some([Some(1)])]);
    let small = cast(&Int32Array::from(vec![200]), &DataType::UInt8).unwrap();
    let point = StructArray::from(columns([("x", &small as &dyn Array)]));
    let input = columns([("l", &list), ("point", &point)]);
    let table = Warehouse::new().create(input.schema()).partition_by("point.x").await.unwrap();
    table.append(&input).await.unwrap();
    let expected: growler::Schema = "l list<long>, point struct<x int>".parse().unwrap();
    assert_eq!(table.schema().fields(), expected.fields());
    assert_eq!(rows(table.scan().filter("point.x = 200")).await, ["[1], {200}"]);
}
