use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Output};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::error::Result;
use growler::{Options, Table};
use growler_datafusion::{IcebergCatalog, Session};
use tempfile::TempDir;

/// A session on an empty folder.
pub(crate) struct Warehouse {
    folder: TempDir,
    pub(crate) session: Session,
}

impl Warehouse {
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let catalog = IcebergCatalog::folder(folder.path().to_str().unwrap(), Options::new());
        Self { folder, session: Session::new(catalog) }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) async fn table(&self, name: &str) -> Table {
        Table::open(self.path(name)).await.unwrap()
    }

    pub(crate) async fn try_rows(&self, sql: &str) -> Result<Vec<String>> {
        Ok(lines(&self.session.sql(sql).await?.collect().await?))
    }

    /// Each row as its values with spaces between them.
    pub(crate) async fn rows(&self, sql: &str) -> Vec<String> {
        self.try_rows(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"))
    }

    pub(crate) async fn text(&self, sql: &str) -> String {
        self.rows(sql).await.join("\n")
    }

    pub(crate) async fn fails(&self, sql: &str, cause: &str) {
        let error = self.try_rows(sql).await.expect_err(sql).to_string();
        assert!(error.contains(cause), "{sql}: {error}");
    }

    /// The table `events`: ids 0 to 99, ten on each day from 1 March 2026, in a file for each day.
    pub(crate) async fn with_events(self) -> Self {
        self.rows(&format!("CREATE TABLE events PARTITIONED BY (day(ts)) AS {}", events(100, 10)))
            .await;
        self
    }
}

/// A query for `id, ts, kind`.
pub(crate) fn events(count: u64, per_day: u64) -> String {
    format!(
        "SELECT value AS id, to_timestamp_micros(1772323200000000 + value * {}) AS ts, \
            'kind ' || (value % 3) AS kind FROM range({count})",
        86_400_000_000 / per_day
    )
}

fn lines(batches: &[RecordBatch]) -> Vec<String> {
    let options = FormatOptions::new().with_null("null");
    let of_batch = |batch: &RecordBatch| {
        let columns = batch.columns().iter().map(|it| ArrayFormatter::try_new(it, &options));
        let columns: Vec<_> = columns.map(Result::unwrap).collect();
        let line = |row| Vec::from_iter(columns.iter().map(|it| it.value(row).to_string()));
        Vec::from_iter((0..batch.num_rows()).map(|row| line(row).join(" ")))
    };
    batches.iter().flat_map(of_batch).collect()
}

/// The command, with no settings but those of a store on this machine.
pub(crate) fn growler_sql() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_growler-sql"));
    let store = [
        ("AWS_ACCESS_KEY_ID", "dummy"),
        ("AWS_SECRET_ACCESS_KEY", "dummy"),
        ("AWS_REGION", "us-east-1"),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:1"),
    ];
    command.env_clear().envs(store);
    command
}

pub(crate) fn stdout_of(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Kills the process when it is dropped.
pub(crate) struct Server(pub(crate) Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// An address on loopback that is free.
pub(crate) fn free_address() -> String {
    loop {
        // Below the ports that outgoing connections take.
        let port = 20_000 + fastrand::u16(..10_000);
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return format!("127.0.0.1:{port}");
        }
    }
}
