//! Saving the bad rows of a load. The rows wait in a temporary file until the input ends, and are
//! then appended to the user's rejects file. Rows from earlier loads are never overwritten.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use growler::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use growler::{Error, PrimitiveType, Result, Value};
use growler_format::words::count;

use crate::context::Context;
use crate::input::Input;
use crate::options::Format;
use crate::output::{CsvEncoder, TextEncoder};
use crate::source::{Compression, Source, format_by_name};
use crate::target::Reject;

const UPLOADED_BYTES: u64 = 8 << 20;

/// The bad rows of one commit attempt. Clones share the same rows.
#[derive(Clone)]
pub(super) struct Rejects {
    context: Arc<Context>,
    /// Where to save the rows, or `None` if they are only counted.
    destination: Option<Arc<Destination>>,
    state: Arc<Mutex<State>>,
}

struct Destination {
    name: String,
    /// The local path, or `None` for a URL.
    path: Option<PathBuf>,
    encoder: TextEncoder,
    header: Vec<u8>,
}

#[derive(Default)]
struct State {
    count: u64,
    waiting: Option<File>,
    saved: Option<Saved>,
}

enum Saved {
    /// The rejects file, and its length before the append. The file stays locked, so that the
    /// append can be undone.
    Appended(File, u64),
    Uploaded(String),
}

impl Rejects {
    pub(super) fn new(input: &Input, is_dry_run: bool) -> Result<Self> {
        let context = input.context.clone();
        let destination =
            context.options.rejects.as_deref().map(|path| Destination::new(input, path));
        let destination = destination.transpose()?.filter(|_| !is_dry_run).map(Arc::new);
        Ok(Self { context, destination, state: Arc::default() })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn count(&self) -> u64 {
        self.state().count
    }

    pub(super) fn saved_as(&self) -> Option<String> {
        match self.state().saved.as_ref()? {
            Saved::Appended(..) => Some(self.destination.as_ref()?.name.clone()),
            Saved::Uploaded(location) => Some(location.clone()),
        }
    }

    /// Adds bad rows from `source`. Fails if the total would exceed `max_rejects`.
    pub(super) fn add(&self, source: &Source, mut rejects: Vec<Reject>) -> Result<()> {
        let options = &self.context.options;
        let mut state = self.state();
        let room = options.max_rejects.map_or(u64::MAX, |most| most - state.count);
        if let Some(Reject { line, error, .. }) =
            (rejects.len() as u64 > room).then(|| rejects.swap_remove(room as usize))
        {
            let (most, option) =
                (count(state.count + room, "bad row"), options.wording.of("max_rejects"));
            let explain = |cause: &str| {
                format!("line {line}: {cause} (that is more than the {most} that {option} allows)")
            };
            return Err(error.map_message(explain).in_file(&source.name));
        }
        state.count += rejects.len() as u64;
        let Some(destination) = self.destination.as_ref().filter(|_| !rejects.is_empty()) else {
            return Ok(());
        };
        let waiting = match &mut state.waiting {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        Ok(waiting.write_all(&destination.encoder.rows(&batch(&source.name, &rejects)?)?)?)
    }

    /// Adds the bad rows to the rejects file, and returns once they are durably stored.
    pub(super) async fn save(&self) -> Result<()> {
        let waiting = self.state().waiting.take();
        let Some((destination, mut waiting)) = self.destination.clone().zip(waiting) else {
            return Ok(());
        };
        waiting.rewind()?;
        let name = destination.name.clone();
        let saved = match destination.path.clone() {
            Some(path) => {
                self.context.io.run_blocking(move || destination.append(&path, waiting)).await
            }
            None => self.upload(&destination, waiting).await,
        };
        self.state().saved = Some(saved.map_err(|error| error.in_file(name))?);
        Ok(())
    }

    /// Uploads the bad rows as a new file with the time in its name, since a file in an object
    /// store cannot be appended to.
    async fn upload(&self, destination: &Destination, mut waiting: File) -> Result<Saved> {
        let (stem, suffix) = destination.name.rsplit_once('.').unwrap_or_default();
        let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64;
        let time = Value::Integer(seconds * 1_000_000).as_ref().to_text(&PrimitiveType::Timestamp);
        let id = uuid::Uuid::new_v4().as_fields().0;
        let location = format!("{stem}-{}-{id:08x}.{suffix}", time.replace(['-', ':'], ""));
        let mut upload = self.context.io.upload(&location);
        let mut bytes = destination.header.clone();
        while Read::by_ref(&mut waiting).take(UPLOADED_BYTES).read_to_end(&mut bytes)? > 0 {
            upload.write(std::mem::take(&mut bytes).into()).await?;
        }
        upload.finish().await.map(|()| Saved::Uploaded(location))
    }

    /// Removes the saved rows after a failed commit, since the next attempt saves them again. A
    /// failure to remove them is ignored: at worst, the rows are saved twice.
    pub(super) async fn withdraw(&self) {
        let saved = self.state().saved.take();
        match saved {
            Some(Saved::Appended(file, length)) => _ = file.set_len(length),
            Some(Saved::Uploaded(location)) => _ = self.context.io.delete(&location).await,
            None => {}
        }
    }
}

impl Destination {
    /// Checks at the start of a load that its bad rows could be saved at `given`.
    fn new(input: &Input, given: &Path) -> Result<Self> {
        let context = &input.context;
        let name = given.to_string_lossy().into_owned();
        let path = context.io.local_path(given)?.map(Path::to_owned);
        let refuse = |cause: &str| Err(Error::invalid(cause).in_file(&name));
        let encoder = match (format_by_name(&name), Compression::by_name(&name).0) {
            // Escape formulas, since people open this file in a spreadsheet and its text may come
            // from anyone.
            (Some(Format::Csv), None) => TextEncoder::Csv(CsvEncoder::new(true).into()),
            (Some(Format::Jsonl), None) => TextEncoder::JsonLines,
            _ => return refuse("the name of the file for bad rows must end in .csv or .jsonl"),
        };
        let location = context.io.canonical(&name)?;
        if input.folders.iter().any(|folder| folder.would_select(context, &location))
            || input.files.iter().any(|file| file.source.stored.version.location == location)
        {
            return refuse(
                "it is among the input's files, so its bad rows would be loaded; keep it elsewhere",
            );
        }
        let header = encoder.header(batch("", &[])?.schema_ref());
        let destination = Self { name: name.clone(), path, encoder, header };
        if let Some(path) = &destination.path {
            match File::open(path) {
                Ok(file) => destination.check_start(&file).map_err(|error| error.in_file(&name))?,
                Err(_)
                    if path.parent().is_none_or(|folder| Path::new(".").join(folder).is_dir()) => {}
                Err(_) => return refuse("its folder does not exist"),
            }
        }
        Ok(destination)
    }

    /// Fails unless `file` is empty or holds bad rows already.
    fn check_start(&self, file: &File) -> Result<()> {
        let expected: &[u8] = if self.header.is_empty() { b"{\"file\":" } else { &self.header };
        let mut start = Vec::new();
        file.take(expected.len() as u64).read_to_end(&mut start)?;
        match expected.starts_with(&start) {
            true => Ok(()),
            false => {
                Err(Error::invalid("it exists, and is not a file of bad rows; choose another name"))
            }
        }
    }

    fn append(&self, path: &Path, mut rows: File) -> Result<Saved> {
        let mut file = OpenOptions::new().read(true).append(true).create(true).open(path)?;
        file.lock()?;
        let length = file.metadata()?.len();
        let mut last = [b'\n'];
        match length.checked_sub(1) {
            None => file.write_all(&self.header)?,
            Some(end) => {
                file.seek(SeekFrom::Start(end)).and_then(|_| file.read_exact(&mut last))?
            }
        }
        // A load that was killed may have left half a line.
        file.write_all(if last == *b"\n" { b"" } else { b"\n" })?;
        let copied = io::copy(&mut rows, &mut file).and_then(|_| file.sync_all());
        copied.inspect_err(|_| _ = file.set_len(length))?;
        Ok(Saved::Appended(file, length))
    }
}

fn batch(file: &str, rejects: &[Reject]) -> Result<RecordBatch> {
    let texts = |text: &dyn Fn(&Reject) -> Option<&str>| -> ArrayRef {
        Arc::new(rejects.iter().map(text).collect::<StringArray>())
    };
    let columns = [
        ("file", Arc::new(StringArray::from(vec![file; rejects.len()])) as ArrayRef),
        ("line", Arc::new(Int64Array::from_iter_values(rejects.iter().map(|it| it.line as i64)))),
        ("column", texts(&|it| it.error.column())),
        ("value", texts(&|it| it.error.value())),
        ("reason", texts(&|it| Some(it.error.message()))),
        ("row", texts(&|it| Some(&it.text))),
    ];
    RecordBatch::try_from_iter(columns).map_err(Error::invalid)
}
