//! `growler alter`

use std::path::PathBuf;

use clap::{ArgGroup, Args};
use growler::{Curve, Options, Result, Table};
use growler_shell::parse;

use super::inspect;
use crate::interrupt::{self, Stage};
use crate::output::Console;
use crate::units::column_list;

/// Change a table's columns, partitioning, sort order, clustering, properties or format version
///
/// All the changes land in one commit, in the order in which they are listed here. No data file is
/// rewritten.
#[derive(Args)]
#[command(group = ArgGroup::new("changes").multiple(true).required(true))]
#[command(after_help = "Examples:
  growler alter orders --add 'note string' --rename total=amount --widen quantity=long
  growler alter orders --partition-by 'day(order_ts), bucket(16, customer_id)'
  growler alter orders --format-version 3 --add 'priority int not null default 0'")]
pub(crate) struct Alter {
    /// The table's folder or URL, or its name in --catalog
    table: PathBuf,
    /// Raise the Iceberg format version
    #[arg(long, value_name = "N", group = "changes", value_parser = clap::value_parser!(u8).range(1..=3))]
    format_version: Option<u8>,
    /// Drop a column; a nested one is named as address.zip or items.element.price
    #[arg(long, value_name = "COLUMN", group = "changes")]
    drop: Vec<String>,
    /// Rename a column
    #[arg(long, value_name = "COLUMN=NAME", group = "changes", value_parser = parse::setting)]
    rename: Vec<(String, String)>,
    /// Add a column, as 'address.zip string' or, in v3, 'rank int not null default 0'
    #[arg(long, value_name = "DEFINITION", group = "changes")]
    add: Vec<String>,
    /// Widen int to long, float to double, or a decimal to more digits
    #[arg(long, value_name = "COLUMN=TYPE", group = "changes", value_parser = parse::setting)]
    widen: Vec<(String, String)>,
    /// Let a column be null
    #[arg(long, value_name = "COLUMN", group = "changes")]
    optional: Vec<String>,
    /// Set the value that later writes store where their input lacks the column (v3)
    #[arg(long, value_name = "COLUMN=VALUE", group = "changes", value_parser = parse::setting)]
    default: Vec<(String, String)>,
    /// Remove a column's default for later writes
    #[arg(long, value_name = "COLUMN", group = "changes")]
    no_default: Vec<String>,
    /// Put a column first
    #[arg(long, value_name = "COLUMN", group = "changes")]
    first: Vec<String>,
    /// Put a column after another
    #[arg(long, value_name = "COLUMN=OTHER", group = "changes", value_parser = parse::setting)]
    after: Vec<(String, String)>,
    /// Set the columns that identify a row, which makes them required; '' for none
    #[arg(long, value_name = "A,B", group = "changes")]
    identifier_fields: Option<String>,
    /// Partition new files this way; '' for not at all
    #[arg(long, value_name = "TERMS", group = "changes")]
    partition_by: Option<String>,
    /// Sort new files this way; '' for not at all
    #[arg(long, value_name = "KEYS", group = "changes")]
    sort_by: Option<String>,
    /// Have `compact` cluster rows by these columns; '' for not at all
    #[arg(long, value_name = "A,B", group = "changes")]
    cluster_by: Option<String>,
    /// Have `compact` cluster rows along this curve: hilbert or z-order
    #[arg(long, value_name = "CURVE", group = "changes")]
    curve: Option<Curve>,
    /// Set a table property
    #[arg(long, value_name = "KEY=VALUE", group = "changes", value_parser = parse::setting)]
    set: Vec<(String, String)>,
    /// Remove a table property
    #[arg(long, value_name = "KEY", group = "changes")]
    unset: Vec<String>,
}

impl Alter {
    pub(crate) async fn run(self, options: Options, console: Console) -> Result<()> {
        let mut all = growler::Alter::new();
        if let Some(number) = self.format_version {
            all = all.format_version(number.try_into()?);
        }
        all = self.drop.iter().fold(all, growler::Alter::drop_column);
        all = self.rename.iter().fold(all, |all, (old, new)| all.rename_column(old, new.trim()));
        all = self.add.iter().fold(all, growler::Alter::add_column);
        all = self.widen.iter().fold(all, |all, (column, ty)| all.widen_column(column, ty));
        all = self.optional.iter().fold(all, growler::Alter::make_optional);
        for (column, value) in &self.default {
            all = all.set_default(column, Some(value));
        }
        all = self.no_default.iter().fold(all, |all, column| all.set_default(column, None));
        all = self.first.iter().fold(all, |all, column| all.move_column(column, None));
        for (column, other) in &self.after {
            all = all.move_column(column, Some(other.trim()));
        }
        all = self
            .identifier_fields
            .iter()
            .fold(all, |all, it| all.identifier_fields(column_list(it)));
        all = self.partition_by.as_deref().into_iter().fold(all, growler::Alter::partition_by);
        all = self.sort_by.iter().fold(all, growler::Alter::sort_by);
        all = self.cluster_by.iter().fold(all, |all, keys| all.cluster_by(column_list(keys)));
        all = self.curve.into_iter().fold(all, growler::Alter::cluster_curve);
        all = self.set.iter().fold(all, |all, (key, value)| all.set_property(key, value));
        all = self.unset.iter().fold(all, growler::Alter::unset_property);

        let table = Table::open_with(&self.table, options).await?;
        interrupt::enter(Stage::Committing);
        table.alter(all).await?;
        inspect::summary(&table, &table.scan(), console)
    }
}
