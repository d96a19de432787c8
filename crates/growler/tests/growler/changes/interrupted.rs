//! Calls that fail or are cancelled, and what a retry then does.

use arrow::array::{RecordBatch, RecordBatchIterator};
use arrow::error::ArrowError;
use growler::{ErrorKind, Result, Table, Writer, WrittenFiles};

use super::{COPY_ON_WRITE, WAYS, create};
use crate::support::{Fault, Gate, Verb, assert_fails, ids, numbered};

async fn commit_at(table: &Table, writer: &mut Writer, offset: i64) -> Result<()> {
    let mut transaction = table.transaction();
    transaction.checkpoint("queue", None, offset);
    writer.commit_in(transaction).await.map(drop)
}

async fn assert_unusable_until_aborted(table: &Table, writer: &mut Writer) {
    assert_fails(commit_at(table, writer, 1).await, ErrorKind::Io, &["abort"]);
    assert_fails(writer.commit().await, ErrorKind::Io, &["abort"]);
    assert_fails(writer.finish().await, ErrorKind::Io, &["abort"]);
    assert_fails(writer.write(numbered([2])).await, ErrorKind::Io, &["abort"]);
    assert_eq!(table.checkpoint("queue").unwrap(), None);

    writer.abort().await;
    writer.write(numbered([1])).await.unwrap();
    commit_at(table, writer, 1).await.unwrap();
    assert_eq!(ids(table.scan()).await, [1]);
}

#[tokio::test]
async fn a_writer_whose_commit_failed_does_not_go_on_without_its_rows() {
    for (file, finishes) in [(".parquet", false), (".parquet", true), ("snap-", false)] {
        let (warehouse, table) = create(COPY_ON_WRITE, "id long", "").await;
        let mut writer = table.writer();
        writer.write(numbered([1])).await.unwrap();
        warehouse.store.inject(Verb::Put, file, Fault::FailBefore);
        let failed = if finishes {
            writer.finish().await.map(drop)
        } else {
            writer.commit().await.map(drop)
        };
        assert_fails(failed, ErrorKind::Io, &["injected"]);
        assert_unusable_until_aborted(&table, &mut writer).await;
    }
}

#[tokio::test]
async fn a_writer_whose_call_was_cancelled_does_not_go_on_without_its_rows() {
    for file in [".parquet", "snap-"] {
        let (warehouse, table) = create(COPY_ON_WRITE, "id long", "").await;
        let (mut writer, gate) = (table.writer(), Gate::new());
        writer.write(numbered([1])).await.unwrap();
        warehouse.store.inject(Verb::Put, file, Fault::WaitBefore(gate.clone()));
        tokio::select! {
            _ = commit_at(&table, &mut writer, 1) => panic!("it passed the gate"),
            () = gate.reached() => gate.open(),
        }
        assert_unusable_until_aborted(&table, &mut writer).await;
    }
    let (_, table) = create(COPY_ON_WRITE, "id long", "").await;
    let mut writer = table.writer();
    drop(writer.write(numbered([1])));
    assert_unusable_until_aborted(&table, &mut writer).await;
}

#[tokio::test]
async fn a_transaction_with_a_cancelled_step_does_not_commit() {
    let (warehouse, table) = create(COPY_ON_WRITE, "id long", "").await;
    let (mut transaction, gate) = (table.transaction(), Gate::new());
    transaction.checkpoint("queue", None, 1);
    warehouse.store.inject(Verb::Put, ".parquet", Fault::WaitBefore(gate.clone()));
    tokio::select! {
        _ = transaction.append(numbered([1])) => panic!("it passed the gate"),
        () = gate.reached() => gate.open(),
    }
    assert_fails(transaction.delete("id = 1").await, ErrorKind::InvalidInput, &["cancelled"]);
    assert_fails(transaction.commit().await, ErrorKind::InvalidInput, &["cancelled"]);
    assert_eq!(table.checkpoint("queue").unwrap(), None);
}

async fn written(table: &Table, id: i64) -> WrittenFiles {
    let mut writer = table.writer();
    writer.write(numbered([id])).await.unwrap();
    writer.finish().await.unwrap()
}

async fn offer(table: &Table, files: &WrittenFiles) -> Result<()> {
    let mut transaction = table.transaction();
    transaction.append_files(files.clone())?;
    transaction.commit().await.map(drop)
}

#[tokio::test]
async fn files_that_are_offered_again_land_once() {
    for way in WAYS {
        let (warehouse, table) = create(way, "id long", "").await;
        table.append(numbered([1])).await.unwrap();
        let (files, behind) = (written(&table, 2).await, warehouse.open().await);
        offer(&table, &files).await.unwrap();
        assert_fails(
            offer(&behind, &files).await,
            ErrorKind::AlreadyExists,
            &[&files.files()[0].path],
        );

        table.append(numbered([3])).await.unwrap();
        table.expire().before(i64::MAX).await.unwrap();
        assert_fails(offer(&table, &files).await, ErrorKind::AlreadyExists, &["already"]);

        let compacted = written(&table, 4).await;
        offer(&table, &compacted).await.unwrap();
        table.compact().await.unwrap();
        assert_fails(offer(&table, &compacted).await, ErrorKind::AlreadyExists, &["already"]);
        assert_eq!(ids(table.scan()).await, [1, 2, 3, 4]);
    }
}

#[tokio::test]
async fn files_that_are_gone_are_refused() {
    let (warehouse, table) = create(COPY_ON_WRITE, "id long", "").await;
    let files = written(&table, 1).await;
    warehouse.remove(&files.files()[0].path).await;
    assert_fails(
        offer(&table, &files).await,
        ErrorKind::NotFound,
        &[&files.files()[0].path, "gone"],
    );
    assert!(table.metadata().current_snapshot().is_none());
}

#[tokio::test]
async fn an_error_of_the_callers_own_input_keeps_its_kind() {
    let (_, table) = create(COPY_ON_WRITE, "id long", "").await;
    let reset = || std::io::Error::from(std::io::ErrorKind::ConnectionReset);
    let stream = futures::stream::iter([Ok(numbered([1])), Err(reset())]);
    assert_fails(table.append(stream).await, ErrorKind::Io, &["reset"]);

    let reader = |error: ArrowError| {
        RecordBatchIterator::new([Err::<RecordBatch, _>(error)], numbered([]).schema())
    };
    assert_fails(table.append(reader(reset().into())).await, ErrorKind::Io, &["reset"]);
    let unparsed = reader(ArrowError::ParseError("no number".into()));
    assert_fails(table.append(unparsed).await, ErrorKind::InvalidInput, &["no number"]);
}
