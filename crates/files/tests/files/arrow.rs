//! Arrow IPC files and streams, and categorical columns.

use std::sync::Arc;

use growler::ErrorKind;
use growler::arrow::array::{
    ArrayRef, BooleanArray, DictionaryArray, Int8Array, ListArray, RecordBatch, StringArray,
    StructArray,
};
use growler::arrow::buffer::OffsetBuffer;
use growler::arrow::datatypes::Field;
use growler::arrow::ipc::CompressionType;
use growler::arrow::ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};

use crate::support::{Place, assert_fails, parquet, rows};

const ROWS: [&str; 2] = [r#"a,true,"[{""flag"":true}]""#, r#"b,false,"[{""flag"":false}]""#];

fn categoricals() -> RecordBatch {
    let of = |values: ArrayRef| {
        Arc::new(DictionaryArray::new(Int8Array::from(vec![1, 0]), values)) as ArrayRef
    };
    let flags = of(Arc::new(BooleanArray::from(vec![false, true])));
    let structs: ArrayRef = Arc::new(StructArray::try_from(vec![("flag", flags.clone())]).unwrap());
    let item = Field::new_list_field(structs.data_type().clone(), true);
    let lists =
        Arc::new(ListArray::new(item.into(), OffsetBuffer::from_lengths([1, 1]), structs, None));
    RecordBatch::try_from_iter([
        ("name", of(Arc::new(StringArray::from(vec!["b", "a"])))),
        ("flag", flags),
        ("deep", lists),
    ])
    .unwrap()
}

/// A file and a stream of the batch.
fn encoded(compression: Option<CompressionType>) -> [Vec<u8>; 2] {
    let batch = categoricals();
    let options = IpcWriteOptions::default().try_with_compression(compression).unwrap();
    let mut file =
        FileWriter::try_new_with_options(Vec::new(), &batch.schema(), options.clone()).unwrap();
    let mut stream =
        StreamWriter::try_new_with_options(Vec::new(), &batch.schema(), options).unwrap();
    file.write(&batch).unwrap();
    stream.write(&batch).unwrap();
    [file.into_inner().unwrap(), stream.into_inner().unwrap()]
}

#[tokio::test]
async fn categoricals_of_any_type_and_depth_become_their_values() {
    let place = Place::new();
    let codecs = [None, Some(CompressionType::LZ4_FRAME), Some(CompressionType::ZSTD)];
    for bytes in codecs.into_iter().flat_map(encoded).chain([parquet(&categoricals(), 10)]) {
        place.write("rows", bytes).await;
        assert_eq!(rows(&place.create("rows", place.options()).await.unwrap()).await, ROWS);
    }
}

#[tokio::test]
async fn a_stream_that_lacks_its_end_or_goes_on_after_it_is_refused() {
    let place = Place::new();
    let [_, stream] = encoded(None);
    place.write("cut.arrows", &stream[..stream.len() - 8]).await;
    assert_fails(place.create("cut.arrows", place.options()).await, &["cut.arrows", "cut short"]);
    place.write("joined.arrows", stream.repeat(2)).await;
    assert_fails(place.create("joined.arrows", place.options()).await, &["after its end"]);
}

#[tokio::test]
async fn damage_is_the_inputs_fault_and_never_a_crash() {
    let place = Place::new();
    let table = place.table("name string, flag boolean, deep list<struct<flag boolean>>").await;
    let mut refusals = 0;
    for bytes in encoded(Some(CompressionType::ZSTD)) {
        for at in (7..bytes.len()).step_by(4) {
            let mut damaged = bytes.clone();
            damaged[at] ^= 0x71;
            place.write("a.arrow", damaged).await;
            let input = place.input("a.arrow", place.options()).await.unwrap();
            if let Err(error) = input.load().dry_run(true).append(&table).await {
                assert_eq!(error.kind(), ErrorKind::InvalidInput, "byte {at}: {error}");
                refusals += 1;
            }
        }
    }
    assert!(refusals > 100, "{refusals}");
}

#[tokio::test]
async fn a_named_range_index_and_a_categorical_of_structs_are_columns() {
    let place = Place::new();
    let lefts: ArrayRef = Arc::new(Int8Array::from(vec![0, 5]));
    let bins = Arc::new(StructArray::try_from(vec![("left", lefts)]).unwrap());
    let bins = Arc::new(DictionaryArray::new(Int8Array::from(vec![Some(1), None]), bins));
    let batch = RecordBatch::try_from_iter([("bin", bins as ArrayRef)]).unwrap();
    let pandas = r#"{"index_columns": [{"kind": "range", "name": "n", "start": 10, "stop": 18, "step": 2}]}"#;
    let schema = (*batch.schema()).clone().with_metadata([("pandas".into(), pandas.into())].into());
    let load = async |batches: usize| {
        let mut stream = StreamWriter::try_new(Vec::new(), &schema).unwrap();
        (0..batches).for_each(|_| stream.write(&batch).unwrap());
        place.write("a.arrows", stream.into_inner().unwrap()).await;
        place.create("a.arrows", place.options()).await
    };
    let expected = [r#""{""left"":5}",10"#, r#""{""left"":5}",14"#, ",12", ",16"];
    assert_eq!(rows(&load(2).await.unwrap()).await, expected);
    assert_fails(load(1).await, &["`n`", "pandas index", "2 rows"]);
}
