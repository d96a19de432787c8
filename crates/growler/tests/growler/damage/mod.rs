//! Tables with one file cut, changed or removed give an error that names it, or the same rows.
//! An error that comes of a panic does not count.

mod parquet_pages;

use arrow::array::{Int64Array, RecordBatch, StringArray};
use fastrand::Rng;
use growler::{Alter, Content, ErrorKind, FormatVersion, Result, Table, TryStreamExt};
use growler_format::manifest::{write_manifest, write_manifest_list};
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaDataReader};
use parquet::file::properties::WriterProperties;
use serde_json::{Value as Json, json};

use crate::support::{
    LOCATION, Warehouse, assert_fails, columns, ids, lines, manifests, numbered, read,
};

const HINT: &str = "metadata/version-hint.text";
/// How many times each file is cut, and changed, at random.
const ROUNDS: usize = 25;

fn people(ids: std::ops::Range<i64>) -> RecordBatch {
    let names = StringArray::from_iter_values(ids.clone().map(|id| format!("name {}", id % 7)));
    columns([("id", &Int64Array::from_iter_values(ids)), ("name", &names)])
}

/// Ids 0 to 119 but for 3, which an equality delete removes, and 50 and 90, deleted by position.
async fn with_deletes(version: FormatVersion) -> Warehouse {
    let warehouse = Warehouse::new();
    let table = (warehouse.create("id long, name string").format_version(version))
        .property("write.delete.mode", "merge-on-read");
    table.await.unwrap().append(people(0..40)).await.unwrap();
    let mut keys = warehouse.parquet(numbered([3]), &[1], WriterProperties::builder()).await;
    (keys.content, keys.equality_ids) = (Content::EqualityDeletes, [1].into());
    let table = add_equality_delete(&warehouse, keys).await;
    let mut both = table.transaction();
    both.append(people(40..80)).await.unwrap();
    both.append(people(80..120)).await.unwrap();
    both.commit().await.unwrap();
    table.delete("id IN (50, 90)").await.unwrap();
    let expected = Vec::from_iter((0..120).filter(|id| ![3, 50, 90].contains(id)));
    assert_eq!(ids(table.scan()).await, expected);
    warehouse
}

/// Commits `file` with the totals that its writer would give.
async fn add_equality_delete(warehouse: &Warehouse, file: growler::DataFile) -> Table {
    warehouse.commit([file]).await;
    let summary = json!({
        "operation": "overwrite", "total-data-files": "1", "total-records": "40",
        "total-delete-files": "1", "total-equality-deletes": "1", "total-position-deletes": "0",
    });
    warehouse.edit_metadata(|json| json["snapshots"][1]["summary"] = summary).await;
    warehouse.open().await
}

/// The ends of an Avro file's header and blocks, each of which is its sync marker.
fn block_ends(file: &[u8]) -> Vec<usize> {
    (16..=file.len()).filter(|end| file[..*end].ends_with(&file[file.len() - 16..])).collect()
}

/// The blocks of `files` in one file, whose header has no key of Growler's.
fn as_another_writer(files: &[Vec<u8>]) -> Vec<u8> {
    let mut joined = files[0][..block_ends(&files[0])[0]].to_vec();
    while let Some(key) = joined.windows(8).position(|it| it == b"growler.") {
        joined[key] = b'p';
    }
    let marker = joined[joined.len() - 16..].to_vec();
    for file in files {
        joined.extend(&file[block_ends(file)[0]..file.len() - 16]);
        joined.extend(&marker);
    }
    joined
}

/// Rewrites the current manifests and their list with a block for each record. The manifests' names
/// are long enough to fill a block.
async fn rewrite_in_blocks(warehouse: &Warehouse) {
    let table = warehouse.open().await;
    let (metadata, mut blocks) = (table.metadata(), Vec::new());
    let snapshot = metadata.current_snapshot().unwrap();
    for mut manifest in manifests(&table).await {
        let entries = warehouse.entries(&table, &manifest).await;
        let parts =
            entries.chunks(1).map(|it| write_manifest(&metadata, "m".into(), 1, it).unwrap().1);
        let file = as_another_writer(&Vec::from_iter(parts));
        manifest.path = format!("{LOCATION}/{}/{}.avro", "m".repeat(16_000), blocks.len());
        manifest.length = file.len() as i64;
        warehouse.write(&manifest.path, file).await;
        blocks.push(write_manifest_list(&metadata, snapshot, &[manifest]).unwrap());
    }
    warehouse.write(snapshot.manifest_list.as_ref().unwrap(), as_another_writer(&blocks)).await;
}

/// What a changed byte of a file can do unseen.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Unseen {
    Nothing,
    /// A Parquet footer has no checksum.
    Values,
    /// Nor have JSON and other writers' Avro files, and a delete's values decide which rows go.
    Rows,
}

/// The files that a scan of the current snapshot reads.
async fn files_in_use(warehouse: &Warehouse, avro: Unseen) -> Vec<(String, Unseen)> {
    let table = warehouse.open().await;
    let list = table.metadata().current_snapshot().unwrap().manifest_list.clone().unwrap();
    let version = format!("metadata/v{}.metadata.json", warehouse.hint().await);
    let mut files = vec![(HINT.to_owned(), Unseen::Nothing), (version, Unseen::Rows), (list, avro)];
    for manifest in manifests(&table).await {
        for entry in warehouse.entries(&table, &manifest).await {
            let unseen = match entry.file.content {
                _ if entry.file.is_deletion_vector() => Unseen::Nothing,
                // The equality delete applies to the first file alone.
                Content::Data if entry.sequence_number > Some(1) => Unseen::Values,
                _ => Unseen::Rows,
            };
            files.push((entry.file.path, unseen));
        }
        files.push((manifest.path, avro));
    }
    files.dedup();
    files
}

/// The rows, those that a filter finds with the page index, and the count.
async fn contents(warehouse: &Warehouse) -> Result<(Vec<String>, Vec<String>, u64)> {
    let scan = warehouse.try_open().await?.scan();
    let found = lines(&read(scan.clone().filter("name = 'name 2'")).await?);
    Ok((lines(&read(scan.clone()).await?), found, scan.count().await?))
}

async fn damage_each_file(warehouse: &Warehouse, avro: Unseen, endings: &[&str]) {
    let (sound, files) = (contents(warehouse).await.unwrap(), files_in_use(warehouse, avro).await);
    let mut random = Rng::with_seed(1);
    for ending in endings {
        assert!(files.iter().any(|(file, _)| file.ends_with(ending)), "no file is {ending}");
    }
    for (file, unseen) in files.iter().filter(|(it, _)| endings.iter().any(|end| it.ends_with(end)))
    {
        let (bytes, name) = (warehouse.read(file).await, file.rsplit('/').next().unwrap());
        let check = async |damage: String, unseen: Unseen| match contents(warehouse).await {
            Err(error) if error.kind() == ErrorKind::Internal => panic!("{name} {damage}: {error}"),
            // A changed path, id or name can look like a fault of another file.
            Err(_) if unseen == Unseen::Rows && !name.ends_with(".parquet") => {}
            Err(error) => assert!(error.to_string().contains(name), "{name} {damage}: {error}"),
            Ok(found) => match unseen {
                Unseen::Nothing => assert!(found == sound, "{name} {damage}: other rows"),
                Unseen::Values => assert_eq!(found.0.len(), sound.0.len(), "{name} {damage}"),
                Unseen::Rows => {}
            },
        };

        let mut lengths = vec![0, 1, bytes.len() - 1];
        lengths.extend((0..ROUNDS).map(|_| random.usize(..bytes.len())));
        lengths.extend(block_ends(&bytes).into_iter().filter(|end| *end < bytes.len()));
        for length in lengths {
            warehouse.write(file, bytes.slice(..length.min(bytes.len()))).await;
            check(format!("cut to {length}"), Unseen::Nothing).await;
        }
        for _ in 0..ROUNDS {
            let (mut changed, at, bit) =
                (bytes.to_vec(), random.usize(..bytes.len()), random.u8(..8));
            changed[at] ^= 1 << bit;
            warehouse.write(file, changed).await;
            check(format!("changed in bit {bit} of byte {at}"), *unseen).await;
        }
        for filler in [0, 0xff] {
            warehouse.write(file, vec![filler; bytes.len()]).await;
            check(format!("filled with {filler}"), Unseen::Nothing).await;
        }
        warehouse.remove(file).await;
        check("removed".to_owned(), Unseen::Nothing).await;
        warehouse.write(file, bytes).await;
    }
}

#[tokio::test]
async fn each_file_of_a_table_with_position_deletes() {
    let endings = [".text", ".json", ".avro", "-deletes.parquet", ".parquet"];
    damage_each_file(&with_deletes(FormatVersion::V2).await, Unseen::Nothing, &endings).await;
}

#[tokio::test]
async fn each_file_of_a_table_with_deletion_vectors() {
    let endings = [".text", ".json", ".avro", ".puffin", ".parquet"];
    damage_each_file(&with_deletes(FormatVersion::V3).await, Unseen::Nothing, &endings).await;
}

#[tokio::test]
async fn each_avro_file_of_another_writer() {
    for version in [FormatVersion::V2, FormatVersion::V3] {
        let warehouse = with_deletes(version).await;
        rewrite_in_blocks(&warehouse).await;
        damage_each_file(&warehouse, Unseen::Rows, &[".avro"]).await;
    }
}

#[tokio::test]
async fn a_changed_bit_at_the_end_of_any_page_fails_its_checksum() {
    for (codec, version) in [("zstd", "v1"), ("uncompressed", "v1"), ("snappy", "v2")] {
        let warehouse = Warehouse::new();
        let table = (warehouse.create("id long, name string"))
            .property("write.parquet.compression-codec", codec)
            .property("write.parquet.page-version", version)
            .property("write.parquet.page-row-limit", "20");
        let table = table.await.unwrap();
        table.append(people(0..50)).await.unwrap();
        let file = table.scan().plan().await.unwrap().tasks()[0].file().path.clone();
        let bytes = warehouse.read(&file).await;
        let footer = ParquetMetaDataReader::new().with_page_index_policy(PageIndexPolicy::Required);
        let footer = footer.parse_and_finish(&bytes).unwrap();

        // A page ends with its body, and a dictionary page where the first data page starts.
        let mut ends = Vec::new();
        for pages in footer.offset_index().unwrap()[0].iter().map(|it| it.page_locations()) {
            ends.push(pages[0].offset);
            ends.extend(pages.iter().map(|it| it.offset + i64::from(it.compressed_page_size)));
        }
        assert_eq!(ends.len(), 8);
        for end in ends {
            let mut changed = bytes.to_vec();
            changed[end as usize - 1] ^= 1;
            warehouse.write(&file, changed).await;
            assert_fails(read(table.scan()).await, ErrorKind::Corrupt, &[&file, "checksum"]);
        }
    }
}

#[tokio::test]
async fn a_panic_on_the_thread_pool_is_not_taken_for_damage() {
    struct Unreadable;
    impl<'de> serde::Deserialize<'de> for Unreadable {
        fn deserialize<D: serde::Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
            panic!("out of step")
        }
    }
    let table = with_two_appends().await.open().await;
    let outcome = table.scan().rows::<Unreadable>().try_next().await;
    assert_fails(outcome, ErrorKind::Internal, &["out of step"]);
    assert_eq!(ids(table.scan()).await, [0, 1]);
}

/// A table of ids 0 and 1, appended in turn by another writer.
async fn with_two_appends() -> Warehouse {
    let warehouse = Warehouse::new();
    let table = warehouse.create("id long").await.unwrap();
    for id in 0..2 {
        table.append(numbered([id])).await.unwrap();
        let list = table.metadata().current_snapshot().unwrap().manifest_list.clone().unwrap();
        warehouse.write(&list, as_another_writer(&[warehouse.read(&list).await.into()])).await;
    }
    warehouse
}

fn overstate(snapshot: &mut Json) {
    snapshot["summary"]["total-data-files"] = json!("9");
    snapshot["summary"]["total-records"] = json!("9");
}

#[tokio::test]
async fn totals_that_cannot_be_trusted_refuse_no_table() {
    let inherited: fn(&mut Json) =
        |json| json["snapshots"].as_array_mut().unwrap().iter_mut().for_each(overstate);
    let after_a_removal: fn(&mut Json) = |json| {
        overstate(&mut json["snapshots"][1]);
        json["snapshots"][1]["summary"]["operation"] = json!("overwrite");
    };
    let of_files_alone: fn(&mut Json) =
        |json| json["snapshots"][1]["summary"]["total-data-files"] = json!("9");
    for edit in [inherited, after_a_removal, of_files_alone] {
        let warehouse = with_two_appends().await;
        warehouse.edit_metadata(edit).await;
        assert_eq!(ids(warehouse.open().await.scan()).await, [0, 1]);
    }
}

#[tokio::test]
async fn a_list_short_of_its_totals_is_neither_read_nor_built_on_until_they_are_disowned() {
    let (warehouse, key) = (with_two_appends().await, "growler.check-snapshot-totals");
    warehouse.edit_metadata(|json| overstate(&mut json["snapshots"][1])).await;
    let (table, words) = (warehouse.open().await, ["snap-", "2 of the 9 data files", key]);
    assert_fails(table.scan().count().await, ErrorKind::Corrupt, &words);
    assert_fails(table.append(numbered([2])).await, ErrorKind::Corrupt, &words);
    table.alter(Alter::new().set_property(key, "false")).await.unwrap();
    assert_eq!(ids(table.scan()).await, [0, 1]);
}

#[tokio::test]
async fn a_parquet_file_with_other_rows_than_its_manifest_says_is_refused() {
    for (content, listed) in [(Content::Data, 1), (Content::Data, 3), (Content::EqualityDeletes, 3)]
    {
        let warehouse = with_two_appends().await;
        let mut file = warehouse.parquet(numbered([1, 2]), &[1], WriterProperties::builder()).await;
        (file.content, file.record_count, file.equality_ids) = (content, listed, [1].into());
        let table = warehouse.commit([file.clone()]).await;
        assert_fails(read(table.scan()).await, ErrorKind::Corrupt, &[&file.path, "has 2 rows"]);
    }
}

#[tokio::test]
async fn a_missing_version_does_not_hide_later_ones() {
    for (hint, missing) in [("2", &[3][..]), ("1", &[3, 4]), ("3", &[3, 4])] {
        let warehouse = Warehouse::new();
        let table = warehouse.create("id long").await.unwrap();
        for id in 0..4 {
            table.append(numbered([id])).await.unwrap();
        }
        warehouse.write(HINT, hint).await;
        for version in missing {
            warehouse.remove(&format!("metadata/v{version}.metadata.json")).await;
        }
        assert_eq!(ids(warehouse.open().await.scan()).await, [0, 1, 2, 3], "{hint}");
    }
}

#[tokio::test]
async fn a_hint_of_any_form_that_names_a_lost_version_is_an_error() {
    let (warehouse, uuid) = (with_two_appends().await, "0b7f3f0e-5a0c-4d0e-9d53-3f3c1c1d2e4f");
    let older = warehouse.metadata().await.to_string();
    warehouse.write(&format!("metadata/00001-{uuid}.metadata.json"), older).await;
    for hint in ["4", "v4", "v4.metadata.json", &format!("00002-{uuid}")] {
        warehouse.write(HINT, hint.to_owned()).await;
        assert_fails(warehouse.try_open().await, ErrorKind::Corrupt, &[HINT, hint, "missing"]);
    }
}

#[test]
fn a_users_parquet_file_is_read_by_row_group_and_damage_is_an_error() {
    use growler::ParquetInput;
    use growler::arrow::array::{ArrayRef, Int64Array, RecordBatch};

    let ids: ArrayRef = std::sync::Arc::new(Int64Array::from(vec![1, 2, 3]));
    let batch = RecordBatch::try_from_iter([("id", ids)]).unwrap();
    let mut writer =
        parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    let mut bytes = writer.into_inner().unwrap();
    let path = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&path, &bytes).unwrap();

    let opened = || std::sync::Arc::new(std::fs::File::open(&path).unwrap());
    let file = ParquetInput::open(&opened()).unwrap();
    assert_eq!((file.row_count(), file.schema()), (3, batch.schema()));
    let read =
        |group| file.read_row_group(opened(), group, false)?.collect::<growler::Result<Vec<_>>>();
    assert_eq!(read(0).unwrap(), [batch]);
    assert_fails(read(1), ErrorKind::InvalidInput, &["no row group 1"]);

    bytes[4..12].fill(0xff);
    std::fs::write(&path, &bytes).unwrap();
    assert_fails(read(0), ErrorKind::InvalidInput, &["cannot be read as Parquet"]);
    std::fs::write(&path, &bytes[..bytes.len() - 1]).unwrap();
    assert_fails(ParquetInput::open(&opened()), ErrorKind::InvalidInput, &["cannot be read"]);
}
