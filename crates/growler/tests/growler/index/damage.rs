//! A part that cannot be trusted is a miss, and never an error or a wrong plan.

use super::*;
use crate::support::{Fault, Verb};

async fn indexed_table() -> (Warehouse, String) {
    let warehouse = Warehouse::new();
    create(&warehouse).await;
    let table = warehouse.commit_manifests([files(0..150), files(150..300)]).await;
    table.index().await.unwrap();
    let part = parts(&warehouse).await.remove(0);
    (warehouse, part)
}

#[tokio::test]
async fn a_part_that_is_changed_in_one_byte_or_cut_short_is_passed_over() {
    let (warehouse, part) = indexed_table().await;
    let whole = warehouse.read(&part).await;
    let mut rng = fastrand::Rng::with_seed(7);
    // The last bytes are Parquet's own, and the rest are sampled from pages, indexes and footer.
    for at in (0..whole.len()).step_by(61).chain(whole.len() - 9..whole.len()) {
        let mut changed = whole.to_vec();
        changed[at] ^= rng.u8(1..);
        warehouse.write(&part, changed).await;
        assert_eq!(coverage(&warehouse).await, (0, 2), "byte {at}");
    }
    for length in [0, 4, whole.len() / 2, whole.len() - 1] {
        warehouse.write(&part, whole.slice(..length)).await;
        assert_eq!(coverage(&warehouse).await, (0, 2), "{length} bytes");
    }
    warehouse.write(&part, whole).await;
    assert_eq!(coverage(&warehouse).await, (2, 2));
}

#[tokio::test]
async fn a_part_that_vanishes_or_cannot_be_read_is_passed_over() {
    let (warehouse, part) = indexed_table().await;
    let plain = warehouse.open_without_index().await;
    let table = warehouse.open().await;
    let indexed = async || {
        let [scan, expected] = [&table, &plain].map(|table| table.scan().filter("id > 3"));
        assert_same_plans(scan, expected, "").await.indexed_manifests
    };
    for verb in [Verb::List, Verb::Get] {
        warehouse.store.inject(verb, "_growler/index", Fault::FailBefore);
        assert_eq!(indexed().await, 0);
        assert_eq!(indexed().await, 2);
    }
    // The handle has the footer by now, so this fails the read of the page indexes.
    warehouse.store.inject(Verb::Get, FOLDER, Fault::FailBefore);
    assert_eq!(indexed().await, 0);
    warehouse.remove(&part).await;
    assert_eq!(indexed().await, 0);
}

#[tokio::test]
async fn indexing_again_replaces_a_damaged_part() {
    for damage in [|part: &mut Vec<u8>| part[100] ^= 1, |part: &mut Vec<u8>| part.truncate(100)] {
        let (warehouse, part) = indexed_table().await;
        let mut bytes = warehouse.read(&part).await.to_vec();
        damage(&mut bytes);
        warehouse.write(&part, bytes).await;
        let indexed = warehouse.open().await.index().await.unwrap();
        assert_eq!((indexed.deleted_parts, indexed.written_parts), (1, 1));
        assert_eq!(coverage(&warehouse).await, (2, 2));
    }
}

#[tokio::test]
async fn a_part_of_a_later_format_is_left_alone_until_the_index_is_removed() {
    let (warehouse, part) = indexed_table().await;
    let later = part.replace("/v1-", "/v2-");
    warehouse.write(&later, warehouse.read(&part).await).await;
    warehouse.remove(&part).await;
    assert_eq!(coverage(&warehouse).await, (0, 2));

    let table = warehouse.open().await;
    table.index().await.unwrap();
    assert!(parts(&warehouse).await.contains(&later));
    let stranger = format!("{FOLDER}README");
    warehouse.write(&stranger, "notes").await;
    assert_eq!(table.index().remove().await.unwrap(), 2);
    assert_eq!(parts(&warehouse).await, [stranger]);
}

#[tokio::test]
async fn clean_replaces_a_part_that_was_damaged_after_the_handle_opened_it() {
    for from_end in [20, 5000] {
        let (warehouse, part) = indexed_table().await;
        let table = warehouse.open().await;
        table.scan().plan().await.unwrap();
        let mut bytes = warehouse.read(&part).await.to_vec();
        let at = bytes.len() - from_end;
        bytes[at] ^= 1;
        warehouse.write(&part, bytes).await;
        table.clean().await.unwrap();
        assert_eq!(coverage(&warehouse).await, (2, 2));
    }
}
