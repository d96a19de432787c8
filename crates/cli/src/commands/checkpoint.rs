//! `growler checkpoint`. A checkpoint is a named value, such as a position in a feed, that a load
//! commits together with its rows.

use std::path::PathBuf;

use clap::Args;
use growler::{Options, Result, Table};
use serde_json::json;

use crate::interrupt::{self, Stage};
use crate::output::Console;

/// Show, set or remove checkpoints: named values that are committed together with rows
#[derive(Args)]
#[command(after_help = "Examples:
  growler checkpoint orders
  growler checkpoint orders feed
  growler checkpoint orders feed --drop")]
pub(crate) struct Checkpoint {
    /// The table's folder or URL, or its name in --catalog
    table: PathBuf,
    /// Print only this checkpoint's value, which is empty if it is unset
    name: Option<String>,
    /// Give it this value, whatever it has now
    #[arg(long, value_name = "VALUE", requires = "name", allow_hyphen_values = true)]
    set: Option<String>,
    /// Remove it
    #[arg(long, requires = "name", conflicts_with = "set")]
    drop: bool,
    /// If the checkpoints' values are unknown because another engine expired snapshots, restore the
    /// values that Growler last saved
    #[arg(long)]
    confirm: bool,
    /// Use this branch, in place of main
    #[arg(long, value_name = "NAME", default_value = "main")]
    branch: String,
}

impl Checkpoint {
    pub(crate) async fn run(self, options: Options, console: Console) -> Result<()> {
        let table = Table::open_with(&self.table, options).await?;
        if self.branch != "main" {
            table.metadata().reference(&self.branch)?;
        }
        if self.confirm || self.drop || self.set.is_some() {
            self.change(&table).await?;
        }
        let mut checkpoints = table.checkpoints(&self.branch)?;
        checkpoints.retain(|name, _| self.name.as_ref().is_none_or(|wanted| wanted == name));
        console.result(&json!({"checkpoints": checkpoints}), || {
            let line = |(name, value): (&String, &String)| match self.name {
                Some(_) => value.clone(),
                None => format!("{name}={value}"),
            };
            checkpoints.iter().map(line).collect::<Vec<_>>().join("\n")
        })
    }

    async fn change(&self, table: &Table) -> Result<()> {
        let mut transaction = table.transaction().branch(&self.branch);
        if self.confirm {
            transaction.confirm_checkpoints();
        }
        match (&self.name, &self.set) {
            (Some(name), Some(value)) => {
                transaction.remove_checkpoint(name);
                transaction.checkpoint(name, None, value);
            }
            (Some(name), None) if self.drop => transaction.remove_checkpoint(name),
            _ => {}
        }
        interrupt::enter(Stage::Committing);
        transaction.commit().await.map(drop)
    }
}
