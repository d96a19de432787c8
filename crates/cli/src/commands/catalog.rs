//! `growler list`, `register`, `rename` and `drop`

use clap::Subcommand;
use growler::{Catalog, Error, ErrorKind, Purge, Result};
use growler_shell::{parse, remedy};
use serde_json::json;

use super::retention::describe_deletions;
use crate::interrupt::{self, Stage};
use crate::output::{Console, Progress};

#[derive(Subcommand)]
pub(crate) enum CatalogCommand {
    /// List a catalog's tables, views and namespaces
    #[command(after_help = "Examples:
  growler list --catalog prod
  growler list sales --catalog sqlite:catalog.db --json")]
    List {
        /// List only what is in this namespace, at any depth
        namespace: Option<String>,
    },
    /// Add an existing table to a catalog under a name
    #[command(
        after_help = "A folder table is the catalog's from then on, and cannot be changed by path.
To move a table between catalogs, drop it in one and register it in the other. While a table
has two names, expire and clean refuse to run.

Examples:
  growler register sales.orders s3://lake/orders --catalog prod
  growler register sales.orders s3://lake/orders/metadata/00007-5f3c.metadata.json --catalog prod
  growler register sales.orders --take-over --catalog prod"
    )]
    Register {
        /// The new name, as namespace.name
        table: String,
        /// The table's folder, or its current *.metadata.json file
        #[arg(required_unless_present = "take_over")]
        location: Option<String>,
        /// Make this the table's only name, so that expire and clean may delete files that only its
        /// other names need. If no location is given, the name must already be in the catalog
        #[arg(long)]
        take_over: bool,
    },
    /// Rename a table in a catalog; its files stay where they are
    #[command(after_help = "Example:\n  growler rename sales.orders archive.orders --catalog prod")]
    Rename {
        /// The table, as namespace.name
        table: String,
        /// Its new name, in a namespace that exists
        new_name: String,
    },
    /// Remove a table from a catalog; without --purge, its files stay where they are
    #[command(after_help = "Examples:
  growler drop sales.orders --catalog prod
  growler drop sales.orders --purge --dry-run --catalog prod
  growler drop sales --namespace --catalog prod")]
    Drop {
        /// The table, as namespace.name
        name: String,
        /// Treat NAME as a namespace and remove it; it must be empty
        #[arg(long)]
        namespace: bool,
        /// Also delete the files that belong only to this table
        #[arg(long, conflicts_with = "namespace")]
        purge: bool,
        /// With --purge, memory for the list of files [default: 1GiB]
        #[arg(long, value_name = "SIZE", value_parser = parse::memory, requires = "purge")]
        memory: Option<usize>,
        /// Say what would be removed, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
}

impl CatalogCommand {
    pub(crate) async fn run(self, catalog: Option<Catalog>, console: Console) -> Result<()> {
        let catalog = catalog.ok_or_else(|| Error::invalid("this command needs --catalog"))?;
        if !matches!(self, Self::List { .. }) {
            interrupt::enter(Stage::Committing);
        }
        match self {
            Self::List { namespace } => list(&catalog, namespace, console).await,
            Self::Register { table, location, take_over } => {
                register(&catalog, &table, location.as_deref(), take_over, console).await
            }
            Self::Rename { table, new_name } => {
                catalog.rename_table(&table, &new_name).await?;
                let report = json!({"table": new_name, "previous-name": table});
                console.result(&report, || format!("renamed {table} to {new_name}"))
            }
            Self::Drop { name, purge: true, memory, dry_run, .. } => {
                purge(&catalog, &name, memory, dry_run, console).await
            }
            Self::Drop { name, namespace: true, dry_run, .. } => {
                drop_namespace(&catalog, &name, dry_run, console).await
            }
            Self::Drop { name, dry_run, .. } => drop_table(&catalog, &name, dry_run, console).await,
        }
    }
}

async fn list(catalog: &Catalog, within: Option<String>, console: Console) -> Result<()> {
    let mut to_list = match &within {
        Some(namespace) => vec![namespace.clone()],
        None => catalog.list_namespaces(None).await?,
    };
    let mut namespaces = Vec::new();
    let mut tables = Vec::new();
    let mut views = Vec::new();
    let mut empty = Vec::new();
    let mut denied = Vec::new();
    while let Some(namespace) = to_list.pop() {
        let (own, own_views, below) = futures::join!(
            catalog.list_tables(&namespace),
            catalog.list_views(&namespace),
            catalog.list_namespaces(Some(&namespace))
        );
        // The user may lack access to some namespaces, such as another team's. Warn about each of
        // those and carry on. Fail only if the user named this namespace and may not list its
        // tables.
        let mut denial = None;
        let mut tolerate_denial = |error: Error| match error.kind() {
            ErrorKind::AccessDenied => {
                denial.get_or_insert(error);
                Ok(Vec::new())
            }
            _ => Err(error),
        };
        let was_asked_for = within.as_ref() == Some(&namespace);
        let own = if was_asked_for { own? } else { own.or_else(&mut tolerate_denial)? };
        let own_views = own_views.or_else(&mut tolerate_denial)?;
        let below = below.or_else(tolerate_denial)?;
        if let Some(error) = denial {
            console
                .warn(&format!("not all of {namespace} is listed: {}", remedy::describe(&error)));
            denied.push(namespace.clone());
        } else if own.is_empty() && own_views.is_empty() && below.is_empty() {
            empty.push(format!("{namespace} (empty namespace)"));
        }
        tables.extend(own);
        views.extend(own_views);
        to_list.extend(below);
        namespaces.push(namespace);
    }
    namespaces.sort();
    tables.sort();
    views.sort();
    denied.sort();
    if console.json {
        let report =
            json!({"namespaces": namespaces, "tables": tables, "views": views, "denied": denied});
        return console.print_json(&report);
    }
    if namespaces.is_empty() {
        let reason = catalog.why_empty().await.map(|it| format!("; {it}")).unwrap_or_default();
        console.note(&format!("the catalog is empty{reason}"));
    }
    tables.extend(views.iter().map(|view| format!("{view} (view)")).chain(empty));
    tables.sort();
    tables.iter().try_for_each(|line| console.print(line))
}

async fn register(
    catalog: &Catalog,
    name: &str,
    location: Option<&str>,
    take_over: bool,
    console: Console,
) -> Result<()> {
    let table = match location {
        Some(location) if !take_over => catalog.register_table(name, location).await?,
        location => catalog.take_over_table(name, location).await?,
    };
    // Warn if the table is also registered under other names. The registration has succeeded, so an
    // error in looking up those names must not fail the command.
    for other in table.other_names().await.unwrap_or_default() {
        console.note(&format!(
            "the table has another name ({other}); `expire` and `clean` refuse to run until that is \
             dropped, or until `growler register {name} --take-over`"
        ));
    }
    let report = json!({"table": name, "metadata-location": table.metadata_location()});
    console.result(&report, || match take_over {
        true => format!("registered {name} as the table's only name"),
        false => format!("registered {name}"),
    })
}

async fn drop_table(catalog: &Catalog, name: &str, dry_run: bool, console: Console) -> Result<()> {
    let file = match catalog.open_table(name).await {
        Ok(table) => table.metadata_location(),
        // A table that cannot be opened can still be dropped. The output then lacks the hint on how
        // to register the table again.
        Err(error) if !dry_run && error.kind() != ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    if !dry_run {
        catalog.drop_table(name).await?;
    }
    console.result(&json!({"table": name, "metadata-location": file, "dry-run": dry_run}), || {
        let undo = file.iter().map(|file| format!("; to have it back, register {file}"));
        format!("{} {name}, but none of its files{}", drop_verb(dry_run), undo.collect::<String>())
    })
}

async fn purge(
    catalog: &Catalog,
    name: &str,
    memory: Option<usize>,
    dry_run: bool,
    console: Console,
) -> Result<()> {
    let progress = Progress::of_maintenance();
    let purge = memory.into_iter().fold(catalog.purge_table(name), Purge::memory);
    let purge =
        purge.on_progress(progress.watcher("the table is dropped, and some of its files are left"));
    let purged = if dry_run { purge.dry_run().await } else { purge.await }?;
    drop(progress);
    purged.notes.iter().for_each(|note| console.note(note));
    let report = json!({"table": name, "deleted": purged.deleted, "notes": purged.notes, "dry-run": dry_run});
    console.result(&report, || {
        describe_deletions(&format!("dropped {name} and "), &purged.deleted, dry_run)
    })
}

async fn drop_namespace(
    catalog: &Catalog,
    name: &str,
    dry_run: bool,
    console: Console,
) -> Result<()> {
    if !dry_run {
        catalog.drop_namespace(name).await?;
    } else if !catalog.list_tables(name).await?.is_empty()
        || !catalog.list_views(name).await?.is_empty()
        || !catalog.list_namespaces(Some(name)).await?.is_empty()
    {
        return Err(Error::invalid(format!("namespace {name} is not empty")));
    }
    let report = json!({"namespace": name, "dry-run": dry_run});
    console.result(&report, || format!("{} namespace {name}", drop_verb(dry_run)))
}

fn drop_verb(dry_run: bool) -> &'static str {
    if dry_run { "would drop" } else { "dropped" }
}
