//! `growler index`, which builds or deletes a table's plan index. The plan index is a columnar copy
//! of the table's manifest entries, which makes scan planning faster.

use std::path::PathBuf;

use clap::Args;
use growler::{Indexed, Options, Result, Table};
use growler_format::properties::{INDEX_ENABLED, INDEX_MIN_MANIFEST_BYTES};
use growler_shell::parse;
use serde_json::json;

use crate::interrupt::{self, Stage};
use crate::output::{Console, Progress};
use crate::units::{count, size};

/// Build or extend the plan index, which makes plans of large tables fast
///
/// It commits nothing, and other engines do not see it. Growler's own commits and maintenance keep
/// it current, so run this for a table that other engines write.
#[derive(Args)]
#[command(after_help = "Examples:
  growler index orders
  growler index orders --drop")]
pub(crate) struct Index {
    /// The table's folder or URL, or its name in --catalog
    table: PathBuf,
    /// Delete the index
    #[arg(long, conflicts_with = "memory")]
    drop: bool,
    /// Memory that the build may use [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = parse::memory)]
    memory: Option<usize>,
}

impl Index {
    pub(crate) async fn run(self, options: Options, console: Console) -> Result<()> {
        let table = Table::open_with(&self.table, options).await?;
        if self.drop {
            let parts = table.index().remove().await?;
            if parts > 0 && table.metadata().get(INDEX_ENABLED)? {
                let key = INDEX_ENABLED.key;
                console.note(&format!(
                    "Growler indexes a large table again unless it has {key}=false"
                ));
            }
            let report = json!({"deleted-parts": parts});
            return console.result(&report, || format!("deleted {}", count(parts, "index part")));
        }
        let progress = Progress::of_maintenance();
        let outcome = "the table is unchanged, and `index` goes on from the parts that are written";
        interrupt::enter(Stage::Continuing(outcome));
        let index = self.memory.iter().fold(table.index(), |it, bytes| it.memory(*bytes));
        let indexed = index.on_progress(progress.watcher(outcome)).await?;
        drop(progress);

        if !indexed.is_worthwhile {
            let key = INDEX_MIN_MANIFEST_BYTES.key;
            console.note(&format!(
                "the table's manifests are smaller than {key}, so plans gain little, and in an \
                 object store they do not use the index"
            ));
        }
        console.result(&json!(indexed), || {
            let Indexed { manifests, added_manifests, parts, bytes, deleted_parts, .. } = indexed;
            let deleted = match deleted_parts {
                0 => String::new(),
                parts => {
                    format!(" and deleted {}, merged, unused or damaged", count(parts, "part"))
                }
            };
            format!(
                "added {}{deleted}; the index has {} in {} ({})",
                count(added_manifests, "manifest"),
                count(manifests, "manifest"),
                count(parts, "part"),
                size(bytes)
            )
        })
    }
}
