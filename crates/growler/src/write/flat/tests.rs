//! Checks Growler's own Parquet encoder against the `parquet` crate. The crate must
//! read back exactly the values that were written. The crate's writer must also produce the same
//! statistics and page index as Growler's.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Float64Array, Int64Array, RecordBatch};
use arrow::compute::{cast, concat_batches, max_binary, min_binary};
use arrow::datatypes::DataType;
use bytes::Bytes;
use fastrand::Rng;
use growler_format::{PrimitiveType, ValueRef};
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::Compression;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;

use super::flat_writer;
use crate::parquet_file::footer::{Bounds, chunk_bounds, page_bounds};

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

/// Texts or bytes of few letters, so that many share a prefix. The letters are those at which
/// shortening a bound has special cases.
fn random_byte_arrays(rng: &mut Rng, rows: usize, has_nulls: bool, longest: usize) -> ArrayRef {
    let is_text = rng.bool();
    let letters: &[&[u8]] = match is_text {
        true => &["\0", "a", "\x7f", "é", "\u{d7ff}", "\u{10ffff}"].map(str::as_bytes),
        false => &[b"\0", b"a", b"\xfe", b"\xff"],
    };
    let letters = &letters[rng.usize(..letters.len())..];
    let word = |rng: &mut Rng| {
        let length = rng.usize(..=longest);
        Vec::from_iter((0..length).flat_map(|_| letters[rng.usize(..letters.len())].to_vec()))
    };
    let mut words = Vec::from_iter((0..1 << rng.u32(..11)).map(|_| word(rng)));
    words.sort();
    let is_sorted = rng.bool();
    let values = (0..rows).map(|row| {
        let at = if is_sorted { row * words.len() / rows } else { rng.usize(..words.len()) };
        (!has_nulls || rng.u8(..3) > 0).then_some(&words[at])
    });
    let ty = if is_text { DataType::Utf8 } else { DataType::Binary };
    cast(&BinaryArray::from_iter(values), &ty).unwrap()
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

/// Lists what the footer records: the chunk's null count, bounds and length of text, and then
/// each page's first row, null count and bounds.
fn claims(footer: &ParquetMetaData) -> Vec<String> {
    let chunk = footer.row_group(0).column(0);
    let is_number = chunk.unencoded_byte_array_data_bytes().is_none();
    let ty = &if is_number { "long" } else { "binary" }.parse().unwrap();
    let statistics = chunk.statistics().unwrap();
    let mut claims =
        vec![format!("{:?} {:?}", statistics.null_count_opt(), chunk_bounds(ty, statistics))];
    let by_page = footer.offset_index().unwrap()[0][0].unencoded_byte_array_data_bytes();
    claims.push(format!("{:?} {by_page:?}", chunk.unencoded_byte_array_data_bytes()));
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
    for seed in 0..240 {
        let rng = &mut Rng::with_seed(seed);
        let rows = if seed % 25 == 0 { 150_000 } else { *rng.choice(&[1, 7, 300, 3000]).unwrap() };
        let is_optional = rng.bool();
        let has_nulls = is_optional && rng.bool();
        let is_number = seed < 150;
        let column = match is_number {
            true => random_column(rng, rows, has_nulls),
            false => random_byte_arrays(rng, rows, has_nulls, 8),
        };
        let column = ("x", column, is_optional);
        let batch = RecordBatch::try_from_iter_with_nullable([column]).unwrap();
        let (page_rows, dictionary_bytes) = match rows {
            ..10_000 => {
                (*rng.choice(&[3, 500, 20_000]).unwrap(), *rng.choice(&[50, 1 << 21]).unwrap())
            }
            _ => (20_000, 1 << 21),
        };
        // A full dictionary of byte arrays ends its page early, so the pages would differ.
        let dictionary_bytes = if is_number { dictionary_bytes } else { 1 << 21 };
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

#[test]
fn long_byte_arrays_read_back_within_short_bounds_and_small_pages() {
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let rows = *rng.choice(&[1, 7, 300]).unwrap();
        let has_nulls = rng.bool();
        let column = random_byte_arrays(rng, rows, has_nulls, 40);
        let batch = RecordBatch::try_from_iter_with_nullable([("x", column, true)]).unwrap();
        let page_bytes = rng.usize(1..2000);
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(Default::default()))
            .set_data_page_size_limit(page_bytes)
            .set_dictionary_page_size_limit(rng.usize(1..2000))
            .set_column_index_truncate_length(Some(8))
            .set_statistics_truncate_length(Some(16));
        let (found, footer) = read(written_here(rng, &batch, &properties.build()));
        assert_eq!(found.column(0), batch.column(0), "seed {seed}");

        let values = cast(batch.column(0), &DataType::Binary).unwrap();
        let values = values.as_binary::<i32>();
        let check = |values: &BinaryArray, bounds: Bounds<'_>, width: usize| {
            let [Some(ValueRef::Bytes(lower)), Some(ValueRef::Bytes(upper))] = bounds else {
                return assert_eq!(values.null_count(), values.len(), "seed {seed}");
            };
            let [least, greatest] = [min_binary(values).unwrap(), max_binary(values).unwrap()];
            assert!(least.starts_with(lower) && greatest <= upper, "seed {seed}");
            assert!((least.len().min(width - 3)..=width).contains(&lower.len()), "seed {seed}");
            let has_no_shorter_bound = upper == greatest && upper.first() >= Some(&0xf4);
            assert!(upper.len() <= width + 1 || has_no_shorter_bound, "seed {seed}");
            if found.column(0).data_type() == &DataType::Utf8 {
                assert!(str::from_utf8(lower).and(str::from_utf8(upper)).is_ok(), "seed {seed}");
            }
        };
        let statistics = footer.row_group(0).column(0).statistics().unwrap();
        check(values, chunk_bounds(&PrimitiveType::Binary, statistics), 16);
        if values.null_count() < rows {
            assert_eq!(statistics.min_is_exact(), statistics.min_bytes_opt() == min_binary(values));
            assert_eq!(statistics.max_is_exact(), statistics.max_bytes_opt() == max_binary(values));
        }

        let pages = footer.offset_index().unwrap()[0][0].page_locations();
        let starts = pages.iter().map(|page| page.first_row_index as usize);
        for (page, (start, end)) in starts.clone().zip(starts.skip(1).chain([rows])).enumerate() {
            let index = &footer.column_index().unwrap()[0][0];
            let bounds = page_bounds(&PrimitiveType::Binary, index, page);
            check(&values.slice(start, end - start), bounds, 8);
            let longest_value = 4 + 40 * 4;
            let size = pages[page].compressed_page_size as usize;
            assert!(size <= page_bytes + longest_value + 100, "seed {seed}");
        }
    }
}

#[test]
fn a_short_column_has_a_dictionary_only_if_its_values_repeat() {
    let properties =
        WriterProperties::builder().set_compression(Compression::ZSTD(Default::default()));
    let (properties, rng) = (properties.build(), &mut Rng::with_seed(1));
    for ty in [DataType::Int64, DataType::Utf8] {
        for (distinct, has_dictionary) in [(500, false), (490, false), (250, true)] {
            let values = Int64Array::from_iter_values((0..500).map(|row| row % distinct));
            let batch = RecordBatch::try_from_iter([("x", cast(&values, &ty).unwrap())]).unwrap();
            let (found, footer) = read(written_here(rng, &batch, &properties));
            assert_eq!(found.columns(), batch.columns());
            let dictionary = footer.row_group(0).column(0).dictionary_page_offset();
            assert_eq!(dictionary.is_some(), has_dictionary, "{distinct} of {ty}");
        }
    }
}
