//! Checks Growler's own Parquet encoder for numbers against the `parquet` crate. The crate must
//! read back exactly the values that were written. The crate's writer must also produce the same
//! statistics and page index as Growler's.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::DataType;
use bytes::Bytes;
use fastrand::Rng;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::Compression;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;

use super::flat_writer;
use crate::parquet_file::footer::{chunk_bounds, page_bounds};

fn random_column(rng: &mut Rng, rows: usize, has_nulls: bool) -> ArrayRef {
    let distinct = 1_i64 << rng.u32(..20);
    let (longest_run, mut values) = (*rng.choice(&[1, 1, 9, 700]).unwrap(), Vec::new());
    while values.len() < rows {
        let value = (!has_nulls || rng.u8(..5) > 0).then(|| rng.i64(..).rem_euclid(distinct) - 2);
        values.resize(values.len() + rng.usize(1..=longest_run), value);
    }
    values.truncate(rows);
    let as_float = |it: i64| match it {
        -2 => f64::NAN,
        -1 => -0.0,
        1 => f64::NEG_INFINITY,
        _ => it as f64 / 4.0,
    };
    let floats = Float64Array::from_iter(values.iter().map(|it| it.map(as_float)));
    match rng.u8(..4) {
        0 => cast(&Int64Array::from(values), &DataType::Int32).unwrap(),
        1 => Arc::new(Int64Array::from_iter(values.iter().map(|it| it.map(|it| it << 44)))),
        2 => cast(&floats, &DataType::Float32).unwrap(),
        _ => Arc::new(floats),
    }
}

fn written_here(rng: &mut Rng, batch: &RecordBatch, properties: &WriterProperties) -> Bytes {
    let schema = ArrowSchemaConverter::new().convert(batch.schema_ref()).unwrap();
    let (mut column, mut from) = (flat_writer(schema.column(0), properties), 0);
    while from < batch.num_rows() {
        let rows = rng.usize(1..=batch.num_rows() - from);
        column.write(&batch.column(0).slice(from, rows)).unwrap();
        from += rows;
    }
    let (bytes, closed) = column.close().unwrap();
    let properties = Arc::new(properties.clone());
    let mut file =
        SerializedFileWriter::new(Vec::new(), schema.root_schema_ptr(), properties).unwrap();
    let mut group = file.next_row_group().unwrap();
    group.append_column(&bytes, closed).unwrap();
    group.close().unwrap();
    file.into_inner().unwrap().into()
}

fn read(file: Bytes) -> (RecordBatch, Arc<ParquetMetaData>) {
    let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Optional);
    let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(file, options).unwrap();
    let (schema, footer) = (reader.schema().clone(), reader.metadata().clone());
    let batches: Vec<_> = reader.build().unwrap().map(Result::unwrap).collect();
    (concat_batches(&schema, &batches).unwrap(), footer)
}

/// Lists what the footer records: the chunk's null count and bounds, and then each page's first
/// row, null count and bounds.
fn claims(footer: &ParquetMetaData) -> Vec<String> {
    let (ty, statistics) =
        (&"long".parse().unwrap(), footer.row_group(0).column(0).statistics().unwrap());
    let mut claims =
        vec![format!("{:?} {:?}", statistics.null_count_opt(), chunk_bounds(ty, statistics))];
    for (page, location) in footer.offset_index().unwrap()[0][0].page_locations().iter().enumerate()
    {
        let index = footer.column_index().map(|index| &index[0][0]);
        let nulls = index.and_then(|index| Some(index.null_counts()?[page]));
        let (bounds, order) =
            index.map(|it| (page_bounds(ty, it, page), it.get_boundary_order())).unzip();
        claims.push(format!("{} {nulls:?} {bounds:?} {order:?}", location.first_row_index));
    }
    claims
}

#[test]
fn columns_read_back_and_are_described_as_the_parquet_crate_would() {
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        let rows = if seed % 25 == 0 { 150_000 } else { *rng.choice(&[1, 7, 300, 3000]).unwrap() };
        let is_optional = rng.bool();
        let has_nulls = is_optional && rng.bool();
        let column = ("x", random_column(rng, rows, has_nulls), is_optional);
        let batch = RecordBatch::try_from_iter_with_nullable([column]).unwrap();
        let (page_rows, dictionary_bytes) = match rows {
            ..10_000 => {
                (*rng.choice(&[3, 500, 20_000]).unwrap(), *rng.choice(&[50, 1 << 21]).unwrap())
            }
            _ => (20_000, 1 << 21),
        };
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(Default::default()))
            .set_dictionary_enabled(rng.u8(..4) > 0)
            .set_data_page_row_count_limit(page_rows)
            .set_write_batch_size(page_rows);

        let ours = properties.clone().set_dictionary_page_size_limit(dictionary_bytes).build();
        let (found, footer) = read(written_here(rng, &batch, &ours));
        assert_eq!(found.column(0), batch.column(0), "seed {seed}");

        let theirs = properties.set_dictionary_enabled(false).build();
        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(theirs)).unwrap();
        writer.write(&batch).unwrap();
        let (_, expected) = read(writer.into_inner().unwrap().into());
        assert_eq!(claims(&footer), claims(&expected), "seed {seed}");
    }
}

#[test]
fn a_dictionary_of_every_width_reads_back() {
    let properties =
        WriterProperties::builder().set_compression(Compression::ZSTD(Default::default()));
    let (properties, rng) = (properties.build(), &mut Rng::with_seed(1));
    for entries in (0..=16).flat_map(|bits| [1 << bits, (1 << bits) + 1]) {
        let values = (0..entries).chain([entries - 1; 600]).chain((0..entries.min(99)).rev());
        let column: ArrayRef = Arc::new(Int64Array::from_iter_values(values));
        let batch = RecordBatch::try_from_iter([("x", column)]).unwrap();
        assert_eq!(read(written_here(rng, &batch, &properties)).0.columns(), batch.columns());
    }
}
