//! Makes many small commits, with compaction and expiry alongside, and shows what they cost.
//!
//!     cargo run --release --example streaming -- FOLDER [COMMITS]
//!
//! A commit stands for one second of a stream. Memory is shown only on Linux.

use std::path::Path;
use std::time::{Duration, Instant};

use growler::{Result, Table};
use serde::Serialize;
use tokio::sync::mpsc;

const ROWS_PER_COMMIT: u64 = 10;
const COMMITS_PER_MAINTENANCE: u64 = 100;
const CHECKPOINT: &str = "second";

#[derive(Serialize)]
struct Event {
    id: u64,
    ts: String,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let folder = arguments.next().ok_or("usage: streaming FOLDER [COMMITS]")?;
    let commits: u64 = arguments.next().map_or(Ok(20_000), |text| text.parse())?;
    let table = Table::create(&folder, "id long, ts timestamptz")
        .partition_by("hour(ts)")
        // A real stream keeps some minutes of snapshots. This one runs faster than its clock.
        .property("history.expire.max-snapshot-age-ms", 0)
        .property("history.expire.min-snapshots-to-keep", 100)
        .await?;
    let (wake, wakes) = mpsc::channel(1);
    // Commits through one handle take turns, so neither side loses a race.
    let maintenance = tokio::spawn(maintain(table.clone(), wakes));

    println!(
        "| Commits | Median ms | 99th percentile ms | Peak memory MB | Metadata files | Metadata MB |"
    );
    println!("|--:|--:|--:|--:|--:|--:|");
    let (mut writer, mut times) = (table.writer(), Vec::new());
    for second in 1..=commits {
        let ts = chrono::DateTime::from_timestamp(second as i64, 0).unwrap_or_default().to_string();
        let ids = (0..ROWS_PER_COMMIT).map(|row| second * ROWS_PER_COMMIT + row);
        let events: Vec<Event> = ids.map(|id| Event { id, ts: ts.replace(" UTC", "Z") }).collect();

        let started = Instant::now();
        writer.write_rows(&events).await?;
        let mut transaction = table.transaction();
        transaction.checkpoint(CHECKPOINT, table.checkpoint(CHECKPOINT)?.as_deref(), second);
        writer.commit_in(transaction).await?;
        times.push(started.elapsed());

        if second % (commits / 10).max(1) == 0 {
            report(second, std::mem::take(&mut times), Path::new(&folder))?;
        }
        // This waits if maintenance is two rounds behind, and fails if that has.
        if second % COMMITS_PER_MAINTENANCE == 0 && wake.send(()).await.is_err() {
            break;
        }
    }
    drop(wake);
    maintenance.await??;
    match table.scan().count().await? {
        rows if rows == commits * ROWS_PER_COMMIT => Ok(()),
        rows => Err(format!("the table has {rows} rows after {commits} commits").into()),
    }
}

async fn maintain(table: Table, mut wakes: mpsc::Receiver<()>) -> Result<()> {
    while wakes.recv().await.is_some() {
        table.compact().await?;
        table.expire().await?;
    }
    Ok(())
}

fn report(commits: u64, mut times: Vec<Duration>, folder: &Path) -> std::io::Result<()> {
    times.sort();
    let [median, slow] = [50, 99].map(|share| times[times.len() * share / 100].as_secs_f64() * 1e3);
    let files = std::fs::read_dir(folder.join("metadata"))?;
    let sizes: Vec<u64> =
        files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).collect();
    let (files, stored) = (sizes.len(), sizes.iter().sum::<u64>() as f64 / 1e6);
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    let peak = peak.and_then(|kib| kib.trim().parse::<f64>().ok()).unwrap_or(f64::NAN) * 1024e-6;
    println!("| {commits} | {median:.1} | {slow:.1} | {peak:.0} | {files} | {stored:.1} |");
    Ok(())
}
