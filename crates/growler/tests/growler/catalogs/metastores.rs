//! What `Metastore` provides: folders for new tables, deleting old versions, and settling a swap
//! whose outcome is unknown.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use growler::{
    Catalog, Error, ErrorKind, MemoryCatalog, Metastore, Result, Swap, Table, TableCatalog,
    TableCommit, TableContext, TableMetadata, TableName, TableVersion, async_trait,
};

use super::{Site, suite};
use crate::support::{Gate, LOCATION, Warehouse, assert_fails, ids, numbered};

suite!(swapping:
    [memory, own, sqlite],
    [postgres, glue, hive],
    [no_two_tables_share_a_folder, versions_that_leave_the_log_are_deleted]
);

async fn no_two_tables_share_a_folder(site: Site) {
    let first = site.create("t", "id long").await.unwrap().metadata();
    site.catalog().rename_table(&site.name("t"), &site.name("old")).await.unwrap();
    let second = site.create("t", "id long").await.unwrap().metadata();

    assert!(first.location().replace(".db/", "/").ends_with(&format!("/{}/t", site.namespace())));
    assert!(second.location().starts_with(&format!("{}-", first.location())));
    let third = site.create("u", "id long").location(first.location()).await;
    assert_fails(third, ErrorKind::InvalidInput, &["another table"]);
}

async fn versions_that_leave_the_log_are_deleted(site: Site) {
    let create = site.create("t", "id long").property("write.metadata.previous-versions-max", 1);
    let table = create.await.unwrap();
    let first = table.metadata_location().unwrap();
    table.append(numbered([1])).await.unwrap();
    Table::open_with(&first, site.options()).await.unwrap();
    table.append(numbered([2])).await.unwrap();
    assert_fails(Table::open_with(&first, site.options()).await, ErrorKind::NotFound, &[]);
}

/// What goes wrong with one swap.
enum Fault {
    Refused,
    /// The request is lost, which is reported once the gate opens.
    RequestLost(Arc<Gate>),
    /// The swap lands and its reply is lost, which is reported once the gate opens.
    ReplyLost(Arc<Gate>),
    /// The swap lands, and the metastore then stops answering.
    GoesDown,
}

#[derive(Clone, Default)]
struct Flaky {
    names: Arc<MemoryCatalog>,
    next_fault: Arc<Mutex<Option<Fault>>>,
    is_down: Arc<AtomicBool>,
}

fn timed_out() -> Error {
    Error::new(ErrorKind::Io, "timed out")
}

#[async_trait]
impl Metastore for Flaky {
    async fn current_file(&self, name: &TableName) -> Result<Option<String>> {
        match self.is_down.load(Ordering::Relaxed) {
            true => Err(timed_out()),
            false => self.names.current_file(name).await,
        }
    }

    async fn swap(
        &self,
        name: &TableName,
        expected: Option<&str>,
        file: &str,
        metadata: &TableMetadata,
    ) -> Result<Swap> {
        let swap = self.names.swap(name, expected, file, metadata);
        let fault = self.next_fault.lock().unwrap().take();
        match fault {
            None => return swap.await,
            Some(Fault::Refused) => {
                return Ok(Swap::Refused(Error::new(ErrorKind::AccessDenied, "read-only role")));
            }
            Some(Fault::RequestLost(gate)) => gate.pass().await,
            Some(Fault::ReplyLost(gate)) => {
                swap.await?;
                gate.pass().await;
            }
            Some(Fault::GoesDown) => {
                swap.await?;
                self.is_down.store(true, Ordering::Relaxed);
            }
        }
        Err(timed_out())
    }
}

#[async_trait]
impl TableCatalog for Flaky {
    async fn identity(&self) -> Result<String> {
        self.names.identity().await
    }

    async fn load(&self, table: &TableContext, old: Option<&TableVersion>) -> Result<TableVersion> {
        self.load_current_file(table, old).await
    }

    async fn commit(&self, table: &TableContext, commit: &TableCommit) -> Result<TableVersion> {
        self.write_and_swap(table, commit).await
    }
}

impl Flaky {
    /// Creates the table `a.t`, whose next swap meets `fault`.
    async fn table(&self, warehouse: &Warehouse, fault: Fault) -> (Catalog, Table) {
        let catalog = Catalog::new(self.clone(), warehouse.options());
        let table = catalog.create_table("a.t", "id long").location(LOCATION).await.unwrap();
        *self.next_fault.lock().unwrap() = Some(fault);
        (catalog, table)
    }
}

#[tokio::test]
async fn a_swap_that_times_out_lands_once() {
    for fault in [Fault::RequestLost, Fault::ReplyLost] {
        for others in [vec![], vec![2]] {
            let gate = Gate::new();
            let warehouse = Warehouse::new();
            let (catalog, table) = Flaky::default().table(&warehouse, fault(gate.clone())).await;
            let append = tokio::spawn(table.append(numbered([1])).into_future());
            gate.reached().await;
            for id in &others {
                catalog.open_table("a.t").await.unwrap().append(numbered([*id])).await.unwrap();
            }
            gate.open();
            append.await.unwrap().unwrap();
            let found = ids(catalog.open_table("a.t").await.unwrap().scan()).await;
            assert_eq!(found, [vec![1], others].concat());
        }
    }
}

#[tokio::test]
async fn a_refused_swap_leaves_no_file() {
    let warehouse = Warehouse::new();
    let (_, table) = Flaky::default().table(&warehouse, Fault::Refused).await;
    let before = warehouse.files().await;
    assert_fails(table.append(numbered([1])).await, ErrorKind::AccessDenied, &["read-only role"]);
    assert_eq!(warehouse.files().await, before);
}

#[tokio::test]
async fn a_swap_that_cannot_be_looked_up_deletes_nothing() {
    let metastore = Flaky::default();
    let (catalog, table) = metastore.table(&Warehouse::new(), Fault::GoesDown).await;
    assert_fails(table.append(numbered([1])).await, ErrorKind::CommitUnknown, &["timed out"]);
    metastore.is_down.store(false, Ordering::Relaxed);
    assert_eq!(ids(catalog.open_table("a.t").await.unwrap().scan()).await, [1]);
}
