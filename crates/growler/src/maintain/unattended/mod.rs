//! Unattended maintenance: examining many tables, and running the most useful steps first.
//!
//! ```text
//! targets (which tables) → survey (which steps) → the steps, in order of gain → report
//! ```

mod memo;
mod report;
mod survey;
mod targets;

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use growler_format::Result;

pub use self::report::{Maintained, MaintainedTable};
use self::survey::{Step, Survey};
use super::compact::Economy;
use super::progress::Reporter;
use super::{Clean, Compact, Expire, MaintenanceProgress, index};
use crate::catalog::Options;
use crate::commit::TableOperations;
use crate::index::Occasion;
use crate::write::WriteOptions;

const SURVEYS_AT_ONCE: usize = 4;

/// A run of unattended maintenance. Await it to run it.
///
/// A table that fails does not stop the others. Its error is in the [report](Maintained::failures).
#[derive(Clone, Debug)]
#[must_use = "nothing is maintained until this is awaited"]
pub struct Maintain {
    tables: Tables,
    options: Options,
    max_time: Option<Duration>,
    max_bytes: Option<u64>,
    memory: usize,
    reporter: Reporter,
}

#[derive(Clone, Debug)]
enum Tables {
    One(TableOperations),
    In(Vec<PathBuf>),
}

/// A run's limits: its deadline, and how many more bytes of data files it may rewrite.
struct Budget {
    deadline_ms: Option<i64>,
    bytes: Option<u64>,
    is_dry_run: bool,
}

impl Maintain {
    /// Maintains the tables in `targets`. A target is a table, a folder with tables at any depth,
    /// or, given a [catalog's options](crate::Catalog::options), a namespace. An empty list means
    /// the whole catalog.
    pub fn new(targets: impl IntoIterator<Item: AsRef<Path>>) -> Self {
        Self::of(Tables::In(targets.into_iter().map(|it| it.as_ref().to_owned()).collect()))
    }

    pub(crate) fn of_table(table: &TableOperations) -> Self {
        Self::of(Tables::One(table.clone()))
    }

    fn of(tables: Tables) -> Self {
        let memory = WriteOptions::new().memory;
        Self {
            tables,
            options: Options::new(),
            max_time: None,
            max_bytes: None,
            memory,
            reporter: Reporter::default(),
        }
    }

    /// Sets the storage and catalog options for finding and opening the tables.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Limits how long the run takes. Once `time` has passed, no further step starts, and a running
    /// compaction stops.
    pub fn max_time(self, time: Duration) -> Self {
        Self { max_time: Some(time), ..self }
    }

    /// Rewrites at most this many bytes of data files, over all tables.
    pub fn max_bytes(self, bytes: u64) -> Self {
        Self { max_bytes: Some(bytes), ..self }
    }

    /// See [`WriteOptions::memory`].
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: bytes, ..self }
    }

    /// Calls `report` as the run advances.
    pub fn on_progress(self, report: impl Fn(MaintenanceProgress) + Send + Sync + 'static) -> Self {
        Self { reporter: Reporter::new(report), ..self }
    }

    /// Says what would be done, and changes nothing.
    pub async fn dry_run(self) -> Result<Maintained> {
        self.run(true).await
    }

    async fn run(self, is_dry_run: bool) -> Result<Maintained> {
        let runtime = match &self.tables {
            Tables::One(table) => table.runtime().clone(),
            Tables::In(_) => self.options.context()?.runtime().clone(),
        };
        let started_ms = runtime.now_ms();
        let deadline = |time: Duration| {
            started_ms.saturating_add(time.as_millis().try_into().unwrap_or(i64::MAX))
        };
        let mut budget =
            Budget { deadline_ms: self.max_time.map(deadline), bytes: self.max_bytes, is_dry_run };
        let (mut tables, mut surveys): (Vec<_>, Vec<_>) =
            self.survey_all(is_dry_run).await?.into_iter().unzip();

        let mut steps = Vec::new();
        for (at, survey) in surveys.iter().enumerate() {
            steps.extend(
                survey
                    .iter()
                    .flat_map(|it| &it.steps)
                    .map(|(gain, step)| (Reverse(*gain), *step, at)),
            );
        }
        steps.sort_unstable();
        for (_, step, at) in steps {
            let (report, Some(survey)) = (&mut tables[at], &mut surveys[at]) else { continue };
            if budget.deadline_ms.is_some_and(|it| runtime.now_ms() >= it) {
                report.is_unfinished = true;
            } else if let Err(error) = self.take(step, survey, &mut budget, report).boxed().await {
                report.error.get_or_insert(error);
            }
            report.describe(&survey.table.metadata());
        }
        let finished_ms = runtime.now_ms();
        Ok(Maintained {
            tables,
            finished_ms,
            duration_ms: (finished_ms - started_ms).max(0) as u64,
        })
    }

    /// Returns a report for each table, paired with the table's survey if it has work to do.
    async fn survey_all(&self, is_dry_run: bool) -> Result<Vec<(MaintainedTable, Option<Survey>)>> {
        let found = match &self.tables {
            Tables::One(table) => vec![(table.name().to_owned(), Ok(()))],
            Tables::In(targets) => targets::find(targets, &self.options).await?,
        };
        let mut step = self.reporter.stage("looking at tables", Some(found.len()));
        let surveys = stream::iter(found).map(|(name, found)| async move {
            let mut report = MaintainedTable { table: name, ..MaintainedTable::default() };
            let surveying = async {
                let table = match (&self.tables, found?) {
                    (Tables::One(table), ()) => table.catch_up().await.map(|()| table.clone())?,
                    (Tables::In(_), ()) => {
                        TableOperations::open(report.table.as_ref(), self.options.clone()).await?
                    }
                };
                Survey::of(table, self.memory, is_dry_run, &mut report).await
            };
            let survey = surveying.await.map_err(|error| report.error = Some(error));
            (report, survey.ok().filter(|it| !it.steps.is_empty()))
        });
        Ok(surveys.buffered(SURVEYS_AT_ONCE).inspect(move |_| step()).boxed().collect().await)
    }

    async fn take(
        &self,
        step: Step,
        survey: &mut Survey,
        budget: &mut Budget,
        report: &mut MaintainedTable,
    ) -> Result<()> {
        let Self { memory, reporter, .. } = self;
        let table = &survey.table.clone();
        match step {
            Step::Compact => {
                let economy =
                    Economy { busy_since: survey.busy_since, deadline_ms: budget.deadline_ms };
                let compact = Compact::new(table).unattended(economy, reporter).memory(*memory);
                let compact = budget.bytes.into_iter().fold(compact, Compact::max_bytes);
                let done = if budget.is_dry_run { compact.dry_run().await } else { compact.await }?;
                budget.bytes = budget.bytes.map(|it| it.saturating_sub(done.rewritten_bytes));
                report.is_unfinished |= done.remaining_files > 0;
                report.compacted = Some(done).filter(|it| survey::gain_of(it).is_some());
            }
            Step::Expire => {
                let mut done = Expire::new(table)
                    .memory(*memory)
                    .reporting_to(reporter)
                    .run(budget.is_dry_run)
                    .await?;
                report.notes.append(&mut done.notes);
                report.expired =
                    Some(done).filter(|it| !(it.snapshot_ids.is_empty() && it.refs.is_empty()));
            }
            Step::Index => {
                let done = index::update(table, Occasion::Maintenance, *memory, reporter).await?;
                report.indexed = Some(done).filter(|it| it.written_parts > 0);
                survey.note_settled().await;
            }
            Step::Clean => {
                let mut done = Clean::new(table)
                    .memory(*memory)
                    .reporting_to(reporter)
                    .run(budget.is_dry_run)
                    .await?;
                report.notes.append(&mut done.notes);
                report.cleaned = Some(done).filter(|it| it.deleted.files() > 0);
                if !budget.is_dry_run {
                    survey.note_cleaned().await;
                }
            }
        }
        Ok(())
    }
}

impl IntoFuture for Maintain {
    type Output = Result<Maintained>;
    type IntoFuture = BoxFuture<'static, Result<Maintained>>;

    fn into_future(self) -> Self::IntoFuture {
        self.run(false).boxed()
    }
}
