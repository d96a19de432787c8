//! `Table::advise`: recommending a layout (a partition spec and a row order) for the user's example
//! filters, by simulating candidate layouts on a sample of the rows.
//!
//! ```text
//! sample → scale to the expected size → rank each column → simulate each candidate → choose
//! ```

mod candidates;
mod column;
mod report;
mod sample;
mod simulate;
mod sizes;

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt};
use growler_format::{Error, Result, TableMetadata};
use growler_plan::{BoundColumn, Filter, Predicate};

pub use report::{Advice, Layout};

use crate::batch::in_blocks;
use crate::commit::TableOperations;
use crate::scan::Scan;
use crate::write::{BatchStream, IntoBatches};
use sample::{Sample, Sampler, units_per_day};
use simulate::Simulator;
use sizes::{CALIBRATION_ROWS, SizeModel};

/// A request for advice on a table's layout. Awaiting it gives the [`Advice`].
#[must_use = "nothing is worked out until this is awaited"]
pub struct Advise {
    table: TableOperations,
    filters: Vec<Filter>,
    rows: Option<BatchStream>,
    bytes: Option<u64>,
    span: Option<Duration>,
}

impl Advise {
    pub(crate) fn new(table: &TableOperations, filters: Vec<Filter>) -> Self {
        Self { table: table.clone(), filters, rows: None, bytes: None, span: None }
    }

    /// Samples these rows instead of the table's rows. To get advice for a table that does not
    /// exist yet, start from [`CreateTable::stage`](crate::CreateTable::stage), which stores
    /// nothing.
    pub fn rows<Form>(self, rows: impl IntoBatches<Form>) -> Self {
        Self { rows: Some(rows.into_batches()), ..self }
    }

    /// Advises for the table as it will be when it has grown to this many bytes.
    pub fn size(self, bytes: u64) -> Self {
        Self { bytes: Some(bytes), ..self }
    }

    /// Advises for the table as it will be when its rows cover this span of time. The sampled rows
    /// are taken to be the newest in that span. The span is rounded to a multiple of the time that
    /// the sample covers.
    pub fn span(self, span: Duration) -> Self {
        Self { span: Some(span), ..self }
    }

    async fn run(self) -> Result<Advice> {
        let Self { table, filters, rows, bytes, span } = self;
        let metadata = table.metadata();
        let runtime = table.runtime();
        let schema = metadata.schema().clone();
        let limits = table.limits();
        let now_ms = runtime.now_ms();
        let bind = move |filter: Filter| filter.at(now_ms).bind(&schema, &limits);
        let queries: Vec<Predicate> =
            runtime.compute(move || filters.into_iter().map(bind).collect()).await?;
        let mut columns = Predicate::Or(queries.clone()).columns();
        // Candidate layouts are generated in the order of `columns`, and the earlier candidate wins
        // a tie. Sort the columns by the first filter that uses each, so that the order of the
        // user's filters decides ties, and the order of the schema does not.
        columns.sort_by_cached_key(|column| {
            let first_use = queries.iter().position(|query| query.field_ids().contains(&column.id));
            (first_use, column.name.to_lowercase())
        });
        if columns.is_empty() {
            return Err(Error::invalid("advice needs at least one filter that tests a column"));
        }

        let tests_a_time = columns.iter().any(|column| units_per_day(&column.ty).is_some());
        if span.is_some() && bytes.is_none() && !tests_a_time {
            return Err(Error::invalid("no filter tests a time, so a span needs a size with it"));
        }

        let mut sample = take_sample(&table, &metadata, &columns, rows).await?;
        if sample.rows == 0 {
            return Err(Error::invalid("there are no rows to base advice on"));
        }
        let sizes =
            SizeModel::measure(&table, &metadata, std::mem::take(&mut sample.first_rows)).await?;
        let choosing = move || {
            let simulator = Simulator::new(metadata, queries, columns, sample, sizes, bytes, span)?;
            simulator.check_queries()?;
            Advice::new(&simulator)
        };
        runtime.compute(choosing).await
    }
}

async fn take_sample(
    table: &TableOperations,
    metadata: &Arc<TableMetadata>,
    columns: &[BoundColumn],
    rows: Option<BatchStream>,
) -> Result<Sample> {
    let mut sampler = Sampler::new(metadata.schema(), columns, rows.is_some())?;
    let mut batches = match rows {
        Some(rows) => rows,
        None => {
            let scan = Scan::new(table, metadata.clone());
            let mut first = scan.clone().limit(CALIBRATION_ROWS).read();
            while let Some(batch) = first.try_next().await?
                && sampler.keep_whole(&batch)
            {}
            let names = columns.iter().filter_map(|it| metadata.schema().column_by_id(it.id));
            scan.select(names.map(|column| column.quoted_name())).read().boxed()
        }
    };
    while let Some(batch) = batches.try_next().await? {
        let adding =
            move || in_blocks(batch, 0).try_for_each(|block| sampler.add(&block)).map(|()| sampler);
        sampler = table.runtime().compute(adding).await?;
    }
    table.runtime().compute(move || sampler.finish()).await
}

impl IntoFuture for Advise {
    type Output = Result<Advice>;
    type IntoFuture = BoxFuture<'static, Result<Advice>>;

    fn into_future(self) -> Self::IntoFuture {
        self.run().boxed()
    }
}

impl std::fmt::Debug for Advise {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Advise").field("table", &self.table).finish_non_exhaustive()
    }
}
