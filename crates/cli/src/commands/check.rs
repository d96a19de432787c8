//! `growler check`, which tries a catalog and its storage step by step.

use clap::Args;
use growler::{CheckStep, Error, ErrorKind, Options, Result};
use growler_shell::Connection;
use serde_json::json;

use crate::output::{Console, Stdout};

/// Try a catalog and its storage step by step, and say which step fails and what to set
///
/// The check writes one small file to the store, and then deletes it.
#[derive(Args)]
#[command(after_help = "Examples:
  growler check --catalog prod
  growler check sales.orders --catalog glue:
  growler check s3://lake/orders")]
pub(crate) struct Check {
    /// A table in the catalog, or a folder or URL [default: the catalog's warehouse]
    table: Option<String>,
}

impl Check {
    pub(crate) async fn run(
        self,
        options: Options,
        connection: &Connection,
        console: Console,
    ) -> Result<()> {
        let catalog = connection.catalog.as_deref();
        if catalog.is_none() && self.table.is_none() {
            return Err(Error::invalid("give a folder or URL to check, or --catalog"));
        }
        let steps =
            growler::check(catalog, self.table.as_deref(), connection.options(options)?).await;
        let failed = steps.iter().find(|step| step.error.is_some() && !step.is_optional);
        let report = json!({"ok": failed.is_none(), "steps": steps});
        let printed = console.result(&report, || steps.iter().map(describe).collect());
        let outcome = failed.map_or(Ok(()), |CheckStep { subject, step, .. }| {
            Err(Error::new(ErrorKind::Io, format!("the {subject}'s step `{step}` failed")))
        });
        Stdout::after_report(printed, outcome)?;
        if steps.iter().all(|step| step.subject != "store") {
            console.note("no store was tried; name a table, or give --warehouse");
        }
        Ok(())
    }
}

fn describe(step: &CheckStep) -> String {
    let name = format!("{:<9}{:<17}", step.subject, step.step);
    match step.error.as_ref().zip(step.advice) {
        None => format!("{name}ok\n"),
        Some((error, advice)) => {
            let verdict = if step.is_optional { "lacking" } else { "FAILED" };
            format!("{name}{verdict}: {error}\n{:26}{advice}\n", "")
        }
    }
}
