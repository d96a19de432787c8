//! Stores each message of a queue exactly once, however often it is killed.
//!
//!     cargo run --example consumer -- TABLE QUEUE
//!
//! The queue is a text file with one message on each line, and an offset is a line number. The
//! offset is committed together with the rows, so it is never ahead of them or behind.

use growler::{Result, Table};
use serde::Serialize;

const CHECKPOINT: &str = "queue-offset";

#[derive(Serialize)]
struct Message<'a> {
    offset: usize,
    body: &'a str,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, table, queue] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: consumer TABLE QUEUE".into());
    };
    let table = Table::open_or_create(table, "offset long not null, body string").await?;
    let queue = std::fs::read_to_string(queue)?;

    let mut stored = table.checkpoint(CHECKPOINT)?;
    let start = stored.as_deref().map_or(Ok(0), str::parse)?;
    let mut messages =
        queue.lines().enumerate().map(|(offset, body)| Message { offset, body }).skip(start);
    let mut writer = table.writer();
    loop {
        // Batches need not be the same after a restart.
        let batch: Vec<Message> = messages.by_ref().take(fastrand::usize(1..50)).collect();
        let Some(next) = batch.last().map(|last| last.offset + 1) else { return Ok(()) };
        writer.write_rows(&batch).await?;

        // If another consumer has got ahead, this fails with `AlreadyDone` or `PreconditionFailed`.
        let mut transaction = table.transaction();
        transaction.checkpoint(CHECKPOINT, stored.as_deref(), next);
        writer.commit_in(transaction).await?;
        stored = Some(next.to_string());
    }
}
