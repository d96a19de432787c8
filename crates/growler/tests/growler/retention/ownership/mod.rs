//! Whatever names a table has had, expiry and cleaning take no file from any that it still has.

mod cases;
mod sequences;

use std::fs;
use std::path::{Path, PathBuf};

use growler::{Alter, Catalog, Options, Result, Table};
use rusqlite::Connection;
use tempfile::TempDir;

use super::NOW;
use crate::support::{ids, numbered};

/// Three SQLite catalogs that share a disk.
struct Lake {
    root: TempDir,
    catalogs: Vec<Catalog>,
}

impl Lake {
    async fn new() -> Self {
        let root = TempDir::new().unwrap();
        let mut catalogs = Vec::new();
        for number in 0..3 {
            let path = root.path().display();
            let options = Options::new().property("warehouse", format!("{path}/lake{number}"));
            let uri = format!("sqlite:{path}/{number}.db");
            catalogs.push(Catalog::connect(&uri, options).await.unwrap());
        }
        Self { root, catalogs }
    }

    /// The table `a.t` in the first catalog, with the ids 1 and 2 in a file each.
    async fn with_table() -> (Self, Table) {
        let lake = Self::new().await;
        let table = lake.catalogs[0].create_table("a.t", "id long").await.unwrap();
        table.append(numbered([1])).await.unwrap();
        table.append(numbered([2])).await.unwrap();
        (lake, table)
    }

    fn path(&self, within: &str) -> PathBuf {
        self.root.path().join(within)
    }

    async fn ids(&self, catalog: usize, name: &str) -> Vec<i64> {
        ids(self.catalogs[catalog].open_table(name).await.unwrap().scan()).await
    }

    /// Adds a row as pyiceberg and Spark do, which write nothing in the table's folder.
    async fn register_behind_growlers_back(&self, catalog: usize, name: &str, file: &str) -> Table {
        let sql = "INSERT INTO iceberg_tables VALUES ('default', 'a', ?1, ?2, NULL, 'TABLE')";
        self.database(catalog).execute(sql, [name.strip_prefix("a.").unwrap(), file]).unwrap();
        self.catalogs[catalog].open_table(name).await.unwrap()
    }

    fn drop_behind_growlers_back(&self, catalog: usize, name: &str) {
        let sql = "DELETE FROM iceberg_tables WHERE table_name = ?1";
        self.database(catalog).execute(sql, [name.strip_prefix("a.").unwrap()]).unwrap();
    }

    fn database(&self, catalog: usize) -> Connection {
        Connection::open(self.path(&format!("{catalog}.db"))).unwrap()
    }

    /// Copies the table's folder to `name`, and returns the copy of its current metadata file.
    fn copy(&self, table: &Table, name: &str) -> String {
        copy_folder(&folder_of(table), &self.path(name));
        let file = file_of(table);
        format!("{}/metadata/{}", self.path(name).display(), file.rsplit('/').next().unwrap())
    }
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy_folder(&entry.path(), &to.join(entry.file_name())),
            false => _ = fs::copy(entry.path(), to.join(entry.file_name())).unwrap(),
        }
    }
}

fn file_of(table: &Table) -> String {
    table.metadata_location().unwrap()
}

fn folder_of(table: &Table) -> PathBuf {
    table.metadata().location().trim_start_matches("file://").into()
}

fn data_files(table: &Table) -> usize {
    fs::read_dir(folder_of(table).join("data")).map_or(0, Iterator::count)
}

/// Makes the table look as one does that another engine, or Growler 0.1.0, created.
async fn forget_origin(table: &Table) {
    let keys = ["growler.created-in", "growler.created-as"];
    let keys = keys.into_iter().chain(["write.metadata.delete-after-commit.enabled"]);
    table.alter(keys.fold(Alter::new(), Alter::unset_property)).await.unwrap();
}

/// Rewrites all of the table's files, and deletes all that it can.
async fn maintain(table: &Table) -> Result<()> {
    table.compact().all().await?;
    table.expire().older_than(NOW).await?;
    table.clean().older_than(NOW).await.map(drop)
}
