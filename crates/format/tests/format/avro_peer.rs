//! The skipping decoder and the encoder against `apache-avro`, on seeded random files.

use std::collections::BTreeMap;

use fastrand::Rng;
use growler_format::manifest::{
    ColumnMetrics, Content, Counts, DataFile, FieldSummary, FileFormat, ManifestContent,
    ManifestEntry, ManifestFile, ManifestReader, MetricsView, Status, read_manifest_list,
    write_manifest_list,
};
use growler_format::{FormatVersion, Limits, PrimitiveType as T, Snapshot, TableMetadata, Value};
use serde_json::{Value as Json, json};

use crate::avro_files::{header, read_by_peer};
use crate::avro_model::{Field, Layout};
use crate::support::{CODECS, VERSIONS, read, table, ty, with_codec, write};

/// Every partition type with its Avro type from the spec's appendix A. The last two need v3.
fn partition_types() -> Vec<(&'static str, Json)> {
    let logical = |base: &str, name: &str| json!({"type": base, "logicalType": name});
    let decimal = |precision: u8, size: u8| json!({"type": "fixed", "name": format!("d{size}"), "size": size, "logicalType": "decimal", "precision": precision, "scale": 2});
    let mut types: Vec<_> = ["boolean", "int", "long", "float", "double", "string"]
        .map(|name| (name, json!(name)))
        .into();
    types.extend([
        ("binary", json!("bytes")),
        ("fixed[3]", json!({"type": "fixed", "name": "f3", "size": 3})),
        ("uuid", json!({"type": "fixed", "name": "f16", "size": 16, "logicalType": "uuid"})),
        ("decimal(2,2)", decimal(2, 1)),
        ("decimal(9,2)", decimal(9, 4)),
        ("decimal(10,2)", decimal(10, 5)),
        ("decimal(38,2)", decimal(38, 16)),
        ("date", logical("int", "date")),
        ("time", logical("long", "time-micros")),
        ("timestamp", logical("long", "timestamp-micros")),
        ("timestamptz", logical("long", "timestamp-micros")),
        ("timestamp_ns", logical("long", "timestamp-nanos")),
        ("timestamptz_ns", logical("long", "timestamp-nanos")),
    ]);
    types
}

/// A number that takes any length as a varint.
fn long(random: &mut Rng) -> i64 {
    random.i64(..) >> random.u32(..64)
}

fn bytes(random: &mut Rng) -> Vec<u8> {
    let length = random.choice([0, 1, 4, 8, 16, 63, 64, 130]).unwrap();
    (0..length).map(|_| random.u8(..)).collect()
}

fn maybe<V>(random: &mut Rng, make: impl FnOnce(&mut Rng) -> V) -> Option<V> {
    (random.u8(..4) > 0).then(|| make(random))
}

fn text(random: &mut Rng) -> String {
    (0..random.usize(..40)).map(|_| random.char(..)).collect()
}

fn value(random: &mut Rng, ty: &T) -> Value {
    match ty {
        T::Boolean => Value::Boolean(random.bool()),
        T::Float | T::Double => {
            Value::Float(random.choice([-0.0, 1.5, f64::NAN, f64::NEG_INFINITY]).unwrap())
        }
        T::String => text(random).as_str().into(),
        T::Binary => Value::Bytes(bytes(random)),
        T::Fixed(length) => Value::Bytes((0..*length).map(|_| random.u8(..)).collect()),
        T::Uuid => Value::Bytes(random.u128(..).to_be_bytes().into()),
        T::Decimal { precision, .. } => {
            Value::Decimal(random.i128(..) % 10_i128.pow((*precision).into()))
        }
        T::Int | T::Date => Value::Integer((long(random) as i32).into()),
        T::Time => Value::Integer(random.i64(0..86_400_000_000)),
        _ => Value::Integer(long(random)),
    }
}

const FIELD_IDS: [i32; 9] = [1, 2, 3, 63, 64, 8191, 8192, 1 << 21, i32::MAX - 101];

fn entry(random: &mut Rng, version: FormatVersion, types: &[T], deletes: bool) -> ManifestEntry {
    let mut file = DataFile::default();
    (file.path, file.record_count, file.file_size) =
        (text(random), long(random) >> 8, long(random));
    file.partition = types.iter().map(|ty| maybe(random, |random| value(random, ty))).collect();
    for id in FIELD_IDS {
        let mut column = ColumnMetrics::new(id);
        [column.size, column.value_count, column.null_count, column.nan_count] =
            [(); 4].map(|()| maybe(random, long));
        [column.lower_bound, column.upper_bound] = [(); 2].map(|()| maybe(random, bytes));
        file.columns.extend((random.bool() && column != ColumnMetrics::new(id)).then_some(column));
    }
    file.key_metadata = maybe(random, bytes).map(Into::into);
    file.split_offsets = (0..random.choice([0, 1, 2, 20]).unwrap()).map(|_| long(random)).collect();
    file.sort_order_id = maybe(random, |random| random.i32(..));
    if deletes && random.bool() {
        (file.content, file.equality_ids) =
            (Content::EqualityDeletes, FIELD_IDS[random.usize(..8)..].into());
    } else if deletes {
        (file.content, file.referenced_data_file) =
            (Content::PositionDeletes, maybe(random, text).map(Into::into));
        if version == FormatVersion::V3 {
            (file.format, file.content_offset, file.content_size) =
                (FileFormat::Puffin, maybe(random, long), maybe(random, long));
        }
    } else if version == FormatVersion::V3 {
        file.first_row_id = Some(long(random));
    }
    let mut entry = ManifestEntry::added(file);
    entry.status = random.choice([Status::Added, Status::Existing, Status::Deleted]).unwrap();
    entry.snapshot_id = Some(long(random));
    [entry.sequence_number, entry.file_sequence_number] =
        [(); 2].map(|()| Some(if version == FormatVersion::V1 { 0 } else { long(random) }));
    entry
}

/// A random manifest. Any twelve seeds in a row cover each version under each codec.
pub(crate) struct Case {
    pub(crate) table: TableMetadata,
    pub(crate) entries: Vec<ManifestEntry>,
    pub(crate) list: Vec<ManifestFile>,
    version: FormatVersion,
    codec: &'static str,
    partition: Vec<Json>,
}

impl Case {
    pub(crate) fn new(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let version = VERSIONS[seed as usize % 3];
        let codec = CODECS[seed as usize % 4];
        let mut chosen = partition_types();
        chosen.retain(|(name, _)| {
            random.u8(..3) == 0 && (version == FormatVersion::V3 || !name.ends_with("_ns"))
        });
        let columns: String =
            chosen.iter().enumerate().map(|(at, (name, _))| format!(", p{at} {name}")).collect();
        let spec: Vec<_> = (0..chosen.len()).map(|at| format!("p{at}")).collect();
        let (types, partition): (Vec<_>, _) =
            chosen.into_iter().map(|(name, avro)| (ty(name), avro)).unzip();
        let deletes = version > FormatVersion::V1 && random.bool();
        Self {
            table: with_codec(table(version, &format!("id int{columns}"), &spec.join(", ")), codec),
            entries: (0..random.usize(1..8))
                .map(|_| entry(random, version, &types, deletes))
                .collect(),
            list: (0..random.usize(1..8)).map(|_| manifest_file(random, version)).collect(),
            version,
            codec,
            partition,
        }
    }

    /// What a manifest list says of `file`, a manifest of the entries.
    pub(crate) fn listed(&self, file: &[u8]) -> ManifestFile {
        let mut manifest = ManifestFile::default();
        manifest.summarize(&self.entries, &[]);
        (manifest.content, manifest.length, manifest.first_row_id) = (
            self.entries[0].file.content.into(),
            file.len() as i64,
            (self.version == FormatVersion::V3).then_some(0),
        );
        manifest
    }

    pub(crate) fn written_list(&self) -> Vec<u8> {
        write_manifest_list(&self.table, &Snapshot::default(), &self.list).unwrap()
    }
}

fn manifest_file(random: &mut Rng, version: FormatVersion) -> ManifestFile {
    let mut manifest = ManifestFile::default();
    (manifest.path, manifest.length, manifest.spec_id, manifest.added_snapshot_id) =
        (text(random), long(random), random.i32(..), long(random));
    let mut count =
        || (version > FormatVersion::V1 || random.bool()).then(|| random.i32(0..).into());
    [manifest.files, manifest.rows] =
        [(); 2].map(|()| Counts { added: count(), existing: count(), deleted: count() });
    let range = |random: &mut Rng| {
        let mut range = FieldSummary::default();
        (range.contains_null, range.contains_nan) = (random.bool(), maybe(random, Rng::bool));
        (range.lower_bound, range.upper_bound) = (maybe(random, bytes), maybe(random, bytes));
        range
    };
    manifest.partitions =
        maybe(random, |random| (0..random.usize(..5)).map(|_| range(random)).collect());
    manifest.key_metadata = maybe(random, bytes);
    if version > FormatVersion::V1 {
        manifest.content =
            if random.bool() { ManifestContent::Data } else { ManifestContent::Deletes };
        (manifest.sequence_number, manifest.min_sequence_number) = (long(random), long(random));
    }
    manifest.first_row_id = maybe(random, long).filter(|_| version == FormatVersion::V3);
    manifest
}

fn cases() -> impl Iterator<Item = (u64, Case)> {
    (0..60).map(|seed| (seed, Case::new(seed)))
}

fn scrambled(seed: u64) -> Layout {
    Layout(Some(Rng::with_seed(seed)))
}

/// The name of every field of an Avro schema, by its Iceberg id.
fn names_by_id(schema: &Json) -> BTreeMap<i64, &str> {
    match schema {
        Json::Array(items) => items.iter().flat_map(names_by_id).collect(),
        Json::Object(keys) => keys
            .values()
            .flat_map(names_by_id)
            .chain(schema["field-id"].as_i64().zip(schema["name"].as_str()))
            .collect(),
        _ => BTreeMap::new(),
    }
}

fn assert_same_as_peer(case: &Case, written: &[u8], model: &Field, seed: u64) {
    assert_eq!(read_by_peer(written), read_by_peer(&model.written_by_peer("null")), "seed {seed}");
    let header = header(written);
    assert_eq!(header["avro.codec"], case.codec);
    assert_eq!(
        names_by_id(&serde_json::from_str(&header["avro.schema"]).unwrap()),
        names_by_id(&model.ty)
    );
}

#[test]
fn manifests_from_the_peer_read_however_they_are_laid_out() {
    for (seed, case) in cases() {
        let file = scrambled(seed)
            .manifest(case.version, &case.partition, &case.entries)
            .written_by_peer(case.codec);
        assert_eq!(
            read(&case.table, &case.listed(&file), &file).unwrap(),
            case.entries,
            "seed {seed}"
        );
    }
}

#[test]
fn manifest_lists_from_the_peer_read_however_they_are_laid_out() {
    for (seed, case) in cases() {
        let file = scrambled(seed).list(case.version, &case.list).written_by_peer(case.codec);
        assert_eq!(
            read_manifest_list(&file, &Limits::default()).unwrap(),
            case.list,
            "seed {seed}"
        );
    }
}

#[test]
fn arrays_in_blocks_with_negative_counts_read() {
    for (seed, case) in cases() {
        let manifest = scrambled(seed).manifest(case.version, &case.partition, &case.entries);
        let file = manifest.written_with_sized_blocks();
        assert_eq!(
            read_by_peer(&file),
            read_by_peer(&manifest.written_by_peer("null")),
            "the file must be valid Avro"
        );
        assert_eq!(
            read(&case.table, &case.listed(&file), &file).unwrap(),
            case.entries,
            "seed {seed}"
        );

        let list = scrambled(seed).list(case.version, &case.list).written_with_sized_blocks();
        assert_eq!(
            read_manifest_list(&list, &Limits::default()).unwrap(),
            case.list,
            "seed {seed}"
        );
    }
}

#[test]
fn the_metrics_of_a_few_columns_are_found_without_decoding_the_rest() {
    for (seed, case) in cases() {
        let file = scrambled(seed)
            .manifest(case.version, &case.partition, &case.entries)
            .written_with_sized_blocks();
        let mut random = Rng::with_seed(seed);
        let mut entries = case.entries.iter();
        let visited = ManifestReader::new(&case.table, &Limits::default()).for_each(
            &case.listed(&file),
            &file,
            |view| {
                let expected = &entries.next().unwrap().file;
                let ids: Vec<_> = FIELD_IDS.into_iter().filter(|_| random.u8(..4) == 0).collect();
                let mut metrics = vec![MetricsView::default(); ids.len()];
                view.read_metrics(&ids, &mut metrics);
                assert_eq!(
                    metrics,
                    ids.iter().map(|id| expected.metrics(*id)).collect::<Vec<_>>(),
                    "seed {seed}"
                );
                assert_eq!(view.has_several_row_groups(), expected.split_offsets.len() > 1);
                Ok(())
            },
        );
        assert!(visited.is_ok() && entries.next().is_none());
    }
}

#[test]
fn the_peer_reads_written_manifests() {
    for (seed, case) in cases() {
        let model = Layout(None).manifest(case.version, &case.partition, &case.entries);
        assert_same_as_peer(&case, &write(&case.table, &case.entries).1, &model, seed);
    }
}

#[test]
fn the_peer_reads_written_manifest_lists() {
    for (seed, case) in cases() {
        assert_same_as_peer(
            &case,
            &case.written_list(),
            &Layout(None).list(case.version, &case.list),
            seed,
        );
    }
}

#[test]
fn a_manifest_of_many_blocks_reads_under_every_codec() {
    for seed in 0..4 {
        let mut case = Case::new(seed);
        // Similar entries inflate to many times their packed size, so the buffer has to grow.
        case.entries[0].file.path = "x".repeat(30_000);
        case.entries = vec![case.entries[0].clone(); 10];
        let (_, file) = write(&case.table, &case.entries);
        assert_eq!(read_by_peer(&file).len(), 10);
        assert!(read(&case.table, &case.listed(&file), &file).unwrap() == case.entries);
    }
}
