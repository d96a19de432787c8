//! Does the work that each line of standard input asks for, and answers with a line of JSON.
//!
//! `benches/run` drives it. The allocator and the async runtime are those of the `growler` command.

mod decode;
mod floor;
mod histories;
mod plan;
mod rewrite;
mod rows;

use std::path::Path;

use growler::object_store::local::LocalFileSystem;
use growler::object_store::memory::InMemory;
use growler::object_store::{ObjectStore, ObjectStoreExt};
use growler::{Options, Table, TryStreamExt};
use serde::Deserialize;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum Request {
    Plan(plan::Query),
    PlanAgain(plan::Query),
    PlanRemote(plan::Remote),
    FirstTask(plan::Query),
    StreamTasks(plan::Query),
    Inflate(floor::Inflate),
    Rewrite(rewrite::Rewrite),
    Read(rows::Read),
    Decode(decode::Decode),
    CopyToBucket(rows::CopyToBucket),
    Append(rows::Append),
    AppendOrder(rows::AppendOrder),
    MakeDeletes(histories::Derived),
    MakeSnapshots(histories::Derived),
}

/// The handle of a long-lived program, opened on first use.
#[derive(Default)]
struct Handle(Option<Table>);

impl Handle {
    async fn table(&mut self, location: &Path, options: Options) -> Result<&Table> {
        let table = match self.0.take() {
            Some(table) => table,
            None => Table::open_with(location, options).await?,
        };
        Ok(self.0.insert(table))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut handle = Handle::default();
    for line in std::io::stdin().lines() {
        let reply = match serde_json::from_str(&line?)? {
            Request::Plan(query) => query.plan_afresh().await,
            Request::PlanAgain(query) => query.plan_again(&mut handle).await,
            Request::PlanRemote(remote) => remote.plan().await,
            Request::FirstTask(query) => query.stream(1).await,
            Request::StreamTasks(query) => query.stream(usize::MAX).await,
            Request::Inflate(inflate) => inflate.run().await,
            Request::Rewrite(rewrite) => rewrite.run(),
            Request::Read(read) => read.run().await,
            Request::Decode(decode) => decode.run().await,
            Request::CopyToBucket(copy) => copy.run().await,
            Request::Append(append) => append.run(&mut handle).await,
            Request::AppendOrder(append) => append.run().await,
            Request::MakeDeletes(table) => table.with_delete_files().await,
            Request::MakeSnapshots(table) => table.with_snapshots().await,
        };
        println!("{}", reply?);
    }
    Ok(())
}

fn local_path(location: &str) -> &Path {
    Path::new(location.strip_prefix("file://").unwrap_or(location))
}

/// A store with a copy of the metadata of the table in `folder`.
async fn metadata_in_memory(folder: &Path) -> Result<InMemory> {
    let memory = InMemory::new();
    let local = LocalFileSystem::new_with_prefix(folder)?;
    let mut files = local.list(Some(&"metadata".into()));
    while let Some(file) = files.try_next().await? {
        memory.put(&file.location, local.get(&file.location).await?.bytes().await?.into()).await?;
    }
    Ok(memory)
}
