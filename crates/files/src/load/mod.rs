//! Committing an input's rows to a table.

mod change;
mod new_files;
mod order;
mod rejects;

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use growler::arrow::array::RecordBatch;
use growler::{
    ChangeFeed, Commit, Error, ErrorKind, Filter, Missing, NewLoads, Remedy, Result, Schema, Table,
    Write, WriteOptions,
};

use self::change::Change;
use self::new_files::choose;
use self::order::{check_order, sort_by_name};
use self::rejects::Rejects;
use crate::context::Results;
use crate::file::InputFile;
use crate::input::{Input, Positions, Rows};
use crate::options::NewOnly;
use crate::target::Reading;

/// The most files that one commit upserts one after another. Each file adds a snapshot.
const MOST_FILES_IN_TURN: usize = 100;
/// The most times that a load restarts after a conflict. Restarts that show progress are not
/// counted: those with fewer files left to load than at every earlier conflict.
const MOST_RESTARTS: usize = 3;

/// The settings for committing an [`Input`] to a table, in one commit. [`Input::load`] makes one.
#[derive(Debug)]
#[must_use = "nothing is loaded until a change is chosen and awaited"]
pub struct Load<'a> {
    input: &'a Input,
    options: WriteOptions,
    branch: String,
    checkpoint: Option<(String, Option<String>, String)>,
    is_dry_run: bool,
}

/// What a [`Load`] did.
#[derive(Debug)]
#[non_exhaustive]
pub struct Loaded {
    /// The commit, which has no snapshot if there was nothing to load.
    pub commit: Commit,
    /// The number of files whose rows were read.
    pub loaded_files: u64,
    /// The number of files that were skipped because the table already has their rows.
    pub skipped_files: u64,
    /// The number of bad rows that were set aside.
    pub rejected_rows: u64,
    /// The file that holds the rejected rows, if one was written.
    pub rejects_file: Option<String>,
}

impl Input {
    /// Starts to load these files into a table.
    pub fn load(&self) -> Load<'_> {
        Load {
            input: self,
            options: WriteOptions::new(),
            branch: "main".into(),
            checkpoint: None,
            is_dry_run: false,
        }
    }
}

impl Load<'_> {
    /// Sets the write options. The settings for memory, `add_columns` and `truncate_nanos` come
    /// from the input's [`ReadOptions`](crate::ReadOptions) instead.
    pub fn options(self, options: WriteOptions) -> Self {
        Self { options, ..self }
    }

    /// Sets the branch to change. The default is main.
    pub fn branch(self, name: impl Into<String>) -> Self {
        Self { branch: name.into(), ..self }
    }

    /// Sets a checkpoint as part of the commit, as [`Write::checkpoint`] does.
    pub fn checkpoint(
        self,
        name: impl Into<String>,
        expected: Option<&str>,
        value: impl ToString,
    ) -> Self {
        Self {
            checkpoint: Some((name.into(), expected.map(Into::into), value.to_string())),
            ..self
        }
    }

    /// Makes the load only say what it would do. It then stores nothing, not even the bad rows.
    pub fn dry_run(self, is_dry_run: bool) -> Self {
        Self { is_dry_run, ..self }
    }

    /// Adds the rows, as [`Table::append`] does.
    pub async fn append(self, table: &Table) -> Result<Loaded> {
        self.run(table, Change::Append).await
    }

    /// Inserts the rows, replacing any with the same `keys`, as [`Table::upsert`] does. For
    /// `missing`, see [`WriteOptions::missing`].
    ///
    /// With `new_only`, several files may hold the same key. The last file's row then wins,
    /// provided that the files' names and modification times put them in the same order.
    pub async fn upsert(
        self,
        table: &Table,
        keys: impl IntoIterator<Item: Into<String>>,
        missing: Option<Missing>,
    ) -> Result<Loaded> {
        self.apply_feed(table, ChangeFeed::new().on(keys), missing).await
    }

    /// Like [`Load::upsert`], for a feed of changes. See [`Table::apply_feed`].
    pub async fn apply_feed(
        self,
        table: &Table,
        feed: ChangeFeed,
        missing: Option<Missing>,
    ) -> Result<Loaded> {
        self.run(table, Change::Upsert(feed, missing)).await
    }

    /// Deletes the rows whose `keys` are in the input. If `keys` is empty, the keys are the table's
    /// identifier fields or, if it has none, all the input's columns.
    pub async fn delete_keys(
        self,
        table: &Table,
        keys: impl IntoIterator<Item: Into<String>>,
    ) -> Result<Loaded> {
        let mut feed = ChangeFeed::of_deleted_keys().on(keys);
        if feed.keys(&table.schema()).is_err() {
            feed = feed.on(self.input.schema().await?.fields().iter().map(|field| field.name()));
        }
        self.apply_feed(table, feed, Some(Missing::Null)).await
    }

    /// Replaces the rows that match `filter`, as [`Table::overwrite`] does.
    pub async fn overwrite(self, table: &Table, filter: impl Into<Filter>) -> Result<Loaded> {
        self.run(table, Change::Overwrite(filter.into())).await
    }

    /// Replaces each partition that the input has a row in. Given a `grain` such as `day(ts)`, acts as
    /// [`Table::overwrite_by`], and otherwise as [`Table::overwrite_partitions`].
    pub async fn overwrite_partitions(self, table: &Table, grain: Option<&str>) -> Result<Loaded> {
        self.run(table, Change::OverwritePartitions(grain.map(Into::into))).await
    }

    async fn run(&self, table: &Table, change: Change) -> Result<Loaded> {
        let options = &self.input.context.options;
        match options.new_only {
            None => self.attempt(table, &change, &self.input.files, None, false).await,
            Some(_) if change.is_overwrite() => {
                let option = options.wording.of("new_only");
                Err(Error::invalid(format!(
                    "an overwrite with {option} would remove the rows of earlier files"
                )))
            }
            Some(new_only) => self.load_new_files(table, &change, new_only).await,
        }
    }

    /// Loads the files that the table has not loaded yet. Starts again if another writer loads one
    /// of them first, or if a file changes while it is being read.
    async fn load_new_files(
        &self,
        table: &Table,
        change: &Change,
        new_only: NewOnly,
    ) -> Result<Loaded> {
        let mut candidates = self.input.files.clone();
        let mut is_in_turn = false;
        let mut fewest_files = usize::MAX;
        let mut restarts = 0;
        loop {
            if table.metadata_location().is_some() {
                table.refresh().await?;
            }
            let loads = table.loads(&self.branch).await?;
            let mut choice = choose(&candidates, &loads, new_only).await?;
            let chosen = choice.read.len() + choice.skipped.len();
            let skipped_files = (candidates.len() - choice.read.len() - choice.vanished) as u64;
            let mut left = Vec::new();
            if is_in_turn {
                left = choice.read.split_off(choice.read.len().min(MOST_FILES_IN_TURN));
            }
            let (mut files, read): (Vec<_>, _) = choice.read.into_iter().unzip();
            let record = loads.adding(read, choice.skipped);
            drop(loads);
            let error = match self.attempt(table, change, &files, Some(record), is_in_turn).await {
                Ok(loaded) => {
                    if let Some((first, _)) = left.first() {
                        first.source.note(&format!(
                            "left for a later run with all that follow it, as one commit applies at \
                             most {MOST_FILES_IN_TURN} files that share keys"
                        ));
                    }
                    return Ok(Loaded { skipped_files, ..loaded });
                }
                Err(error) => error,
            };
            let blamed = files.iter().find(|file| Some(&*file.source.name) == error.file());
            match blamed {
                _ if error.kind() == ErrorKind::Conflict && restarts < MOST_RESTARTS => {
                    restarts += usize::from(chosen >= fewest_files);
                    fewest_files = fewest_files.min(chosen);
                }
                Some(file) if file.source.has_changed().await => {
                    file.source.note("left for a later run, as it changed while it was being read");
                    candidates.retain(|it| !Arc::ptr_eq(it, file));
                }
                _ if error.remedy() == Some(&Remedy::KeepOneRowPerKey)
                    && files.len() > 1
                    && !is_in_turn =>
                {
                    sort_by_name(&mut files);
                    check_order(&files)
                        .map_err(|why| error.map_message(|it| format!("{it}; {why}")))?;
                    sort_by_name(&mut candidates);
                    is_in_turn = true;
                }
                _ => return Err(error),
            }
        }
    }

    /// Commits the rows of `files` in one commit. With `is_in_turn`, an upsert applies the files
    /// one after another.
    async fn attempt(
        &self,
        table: &Table,
        change: &Change,
        files: &[Arc<InputFile>],
        record: Option<NewLoads>,
        is_in_turn: bool,
    ) -> Result<Loaded> {
        let rejects = Rejects::new(self.input, self.is_dry_run)?;
        let outcome = match (change, record) {
            (Change::Upsert(feed, _), Some(record)) if is_in_turn => {
                self.upsert_in_turn(table, change, feed, files, record, &rejects).await
            }
            (_, record) => self.write_at_once(table, change, files, record, &rejects).await,
        };
        if outcome.as_ref().is_err_and(|error| error.kind() != ErrorKind::CommitUnknown) {
            rejects.withdraw().await;
        }
        Ok(Loaded {
            commit: outcome?,
            loaded_files: files.len() as u64,
            skipped_files: 0,
            rejected_rows: rejects.count(),
            rejects_file: rejects.saved_as(),
        })
    }

    async fn write_at_once(
        &self,
        table: &Table,
        change: &Change,
        files: &[Arc<InputFile>],
        record: Option<NewLoads>,
        rejects: &Rejects,
    ) -> Result<Commit> {
        let reading = change.reading(table, &self.input.context.options)?;
        let schema = self.input.target_schema(files, table, &reading).await?;
        let (batches, positions) = self.batches(schema, reading, change, files, rejects).await?;
        // The bad rows are saved before the commit, so that a crash between the two loses none.
        let (saved, read, is_overwrite) =
            (rejects.clone(), positions.clone(), change.is_overwrite());
        let saving = stream::once(async move {
            match is_overwrite && read.rows() == 0 && saved.count() > 0 {
                true => {
                    Err(Error::invalid("every row is bad, so the overwrite would only remove rows"))
                }
                false => saved.save().await.map(|()| stream::empty()),
            }
        });
        let batches = batches.chain(saving.try_flatten());
        let write: Write = match change {
            Change::Upsert(feed, _) if !files.is_empty() => table.apply_feed(feed.clone(), batches),
            Change::Overwrite(filter) => table.overwrite(filter.clone(), batches),
            Change::OverwritePartitions(Some(grain)) => table.overwrite_by(grain.as_str(), batches),
            Change::OverwritePartitions(None) => table.overwrite_partitions(batches),
            _ => table.append(batches),
        };
        let named =
            files.iter().map(|file| &file.source.stored).filter(|stored| !stored.is_piped());
        let mut write = match record {
            Some(record) => write.record_loads(record),
            None => write.sources(&Vec::from_iter(named.map(|stored| stored.version.clone()))),
        };
        write = write.options(self.write_options(change)).branch(&self.branch);
        if let Some((name, expected, value)) = &self.checkpoint {
            write = write.checkpoint(name, expected.as_deref(), value);
        }
        let outcome = if self.is_dry_run { write.dry_run().await } else { write.await };
        outcome.map_err(|error| positions.locate(error))
    }

    /// Upserts the files one after another in one commit, so that the last file with a key wins.
    async fn upsert_in_turn(
        &self,
        table: &Table,
        change: &Change,
        feed: &ChangeFeed,
        files: &[Arc<InputFile>],
        record: NewLoads,
        rejects: &Rejects,
    ) -> Result<Commit> {
        let mut transaction =
            table.transaction().options(self.write_options(change)).branch(&self.branch);
        let reading = change.reading(table, &self.input.context.options)?;
        let schema = self.input.target_schema(files, table, &reading).await?;
        for file in files.chunks(1) {
            let (batches, positions) =
                self.batches(schema.clone(), reading.clone(), change, file, rejects).await?;
            transaction
                .apply_feed(feed.clone(), batches)
                .await
                .map_err(|error| positions.locate(error))?;
        }
        rejects.save().await?;
        transaction.record_loads(record);
        if let Some((name, expected, value)) = &self.checkpoint {
            transaction.checkpoint(name, expected.as_deref(), value);
        }
        if self.is_dry_run { transaction.dry_run().await } else { transaction.commit().await }
    }

    /// Starts to read the good rows of `files`, and to add the bad ones to `rejects`.
    async fn batches(
        &self,
        schema: Arc<Schema>,
        reading: Reading,
        change: &Change,
        files: &[Arc<InputFile>],
        rejects: &Rejects,
    ) -> Result<(Results<RecordBatch>, Positions)> {
        let Rows { pieces, positions, is_blank } = self.input.rows(files, schema, reading).await?;
        // Empty input usually comes from a failed export, and must not overwrite a table's rows.
        if is_blank && change.is_overwrite() {
            return Err(self
                .input
                .in_only_file(Error::invalid("the input is empty; `delete` removes rows")));
        }
        let rejects = rejects.clone();
        let batches = pieces.map(move |piece| {
            let (source, piece) = piece?;
            rejects.add(&source, piece.rejects)?;
            Ok::<_, Error>(stream::iter(piece.batches).map(Ok))
        });
        Ok((batches.try_flatten().boxed(), positions))
    }

    fn write_options(&self, change: &Change) -> WriteOptions {
        let reading = &self.input.context.options;
        let options = self
            .options
            .clone()
            .add_columns(reading.add_columns)
            .truncate_nanos(reading.truncate_nanos);
        let options = reading.memory.into_iter().fold(options, WriteOptions::memory);
        match change {
            Change::Upsert(_, Some(missing)) => options.missing(*missing),
            _ => options,
        }
    }
}
