//! Running one of the library's futures for a Python caller.
//!
//! The future is polled on the caller's thread, without the GIL. So the caller's iterators run on the thread
//! that made them, and may themselves call Growler. Ten times a second the call takes the GIL, to pass on
//! logs and progress and to look for Ctrl-C.

use std::pin::Pin;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use growler::{MaintenanceProgress, Result, WriteOptions};
use growler_format::words::grouped;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::errors::Raise;
use crate::log;
use crate::process::{locked, runtime};

const CLEAN_UP_TIME: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_millis(100);

/// What a call shares with the callbacks that it gives to the library.
#[derive(Clone, Default)]
pub(crate) struct Call(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    progress: String,
    next_tick: Option<Instant>,
    /// Whether a commit has begun. The first Ctrl-C then lets it finish, since otherwise nobody
    /// would know whether it landed.
    is_committing: bool,
    /// The exception that the caller's iterator of rows raised. It is raised again in place of the
    /// library's error.
    exception: Option<PyErr>,
}

impl Call {
    /// Returns a call that counts as committing from its start, so the first Ctrl-C lets it finish.
    pub(crate) fn committing() -> Self {
        let call = Self::default();
        call.begin_commit();
        call
    }

    pub(crate) fn begin_commit(&self) {
        locked(&self.0).is_committing = true;
    }

    pub(crate) fn watch(&self, options: WriteOptions) -> WriteOptions {
        let call = self.clone();
        options.on_progress(move |progress| {
            let [read, written] = [progress.rows_received, progress.rows_written].map(grouped);
            let mut state = locked(&call.0);
            state.is_committing |= progress.is_committing;
            state.progress = format!("{read} rows read, {written} written");
        })
    }

    pub(crate) fn watcher(&self) -> impl Fn(MaintenanceProgress) + Send + Sync + use<> {
        let call = self.clone();
        move |MaintenanceProgress { stage, done, total, is_committing, .. }| {
            let of = total.map(|total| format!(" of {}", grouped(total))).unwrap_or_default();
            let mut state = locked(&call.0);
            state.is_committing = is_committing;
            state.progress = format!("{stage}: {}{of}", grouped(done));
        }
    }

    pub(crate) fn show(&self, progress: String) {
        locked(&self.0).progress = progress;
    }

    /// Yields until an overdue tick has run. A tick is the periodic check for Ctrl-C, logs and
    /// progress. Ticks run only when the future returns `Pending`, and a write that blocks on a
    /// slow Python iterator might otherwise never return that.
    pub(crate) async fn let_tick(&self) {
        let is_overdue = || locked(&self.0).next_tick.is_some_and(|due| Instant::now() >= due);
        while is_overdue() {
            tokio::task::yield_now().await;
        }
    }

    /// Keeps `exception` to be raised, and returns an error that stops the library.
    pub(crate) fn fail_with(&self, exception: PyErr) -> growler::Error {
        locked(&self.0).exception.get_or_insert(exception);
        growler::Error::invalid("the rows could not be read")
    }

    pub(crate) fn run<T: Send>(
        &self,
        py: Python<'_>,
        work: impl IntoFuture<Output = Result<T>, IntoFuture: Send>,
    ) -> PyResult<T> {
        static HOOKS: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
        let import = || py.import("growler._hooks").map(Bound::unbind);
        let hooks = HOOKS.get_or_try_init(py, import)?.bind(py);
        log::start(hooks)?;
        let runtime = runtime().raise()?;
        let started = Instant::now();
        let mut work = Box::pin(work.into_future());
        let mut poller = Poller::new();
        let mut interruption = None;
        let mut has_ticked = false;
        let outcome = loop {
            let next_tick = *locked(&self.0).next_tick.insert(Instant::now() + TICK);
            let (work, poller, runtime) = (work.as_mut(), &mut poller, &runtime);
            let outcome = py.detach(move || {
                let _context = runtime.enter();
                poller.poll_until(next_tick, work)
            });
            if outcome.is_some() {
                break outcome;
            }
            has_ticked = true;
            let progress = locked(&self.0).progress.clone();
            let ticked = py.check_signals().and_then(|()| log::flush(hooks)).and_then(|()| {
                hooks.call_method1("show_progress", (progress, started.elapsed().as_secs_f64()))
            });
            // A second Ctrl-C stops even a commit.
            let is_second = ticked.err().is_some_and(|it| interruption.replace(it).is_some());
            if is_second || (interruption.is_some() && !locked(&self.0).is_committing) {
                break None;
            }
        };
        let context = runtime.enter();
        drop(work);
        drop(context);

        let State { is_committing, exception, .. } = std::mem::take(&mut *locked(&self.0));
        let exception = interruption.or(exception);
        if exception.as_ref().is_some_and(|it| !it.is_instance_of::<PyException>(py)) {
            finish_background_work(py);
        }
        if has_ticked {
            hooks.call_method0("end_progress")?;
        }
        log::flush(hooks)?;
        let Some(exception) = exception else {
            return outcome
                .unwrap_or_else(|| Err(growler::Error::invalid("the call was stopped")))
                .raise();
        };
        match outcome {
            Some(Ok(_)) if is_committing => exception.add_note(py, "the commit has landed")?,
            None if is_committing => {
                exception.add_note(py, "the commit may or may not have landed")?
            }
            _ => {}
        }
        Err(exception)
    }
}

/// Runs work that commits nothing.
pub(crate) fn run<T: Send>(
    py: Python<'_>,
    work: impl IntoFuture<Output = Result<T>, IntoFuture: Send>,
) -> PyResult<T> {
    Call::default().run(py, work)
}

/// Runs `work` to its end without touching Python. It suits a thread without the GIL, such as one
/// on which another library reads an exported Arrow stream.
pub(crate) fn wait<T>(work: impl Future<Output = T>) -> Result<T> {
    let runtime = runtime()?;
    let _context = runtime.enter();
    let mut work = std::pin::pin!(work);
    let mut poller = Poller::new();
    loop {
        if let Some(outcome) = poller.poll_until(Instant::now() + TICK, work.as_mut()) {
            return Ok(outcome);
        }
    }
}

/// Waits up to `CLEAN_UP_TIME` for background work: removing uncommitted files, and updating the
/// plan index.
#[pyfunction]
pub(crate) fn finish_background_work(py: Python<'_>) {
    let finishing =
        async { tokio::time::timeout(CLEAN_UP_TIME, growler::finish_background_work()).await };
    py.detach(|| drop(wait(finishing)));
}

/// An executor of one future. Unlike the executors of Tokio and `futures`, it can run inside
/// another executor.
struct Poller {
    waker: Waker,
    woken: Receiver<()>,
}

struct Bell(SyncSender<()>);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        let _ = self.0.try_send(());
    }
}

impl Poller {
    fn new() -> Self {
        let (bell, woken) = sync_channel(1);
        Self { waker: Arc::new(Bell(bell)).into(), woken }
    }

    fn poll_until<F: Future>(
        &mut self,
        deadline: Instant,
        mut work: Pin<&mut F>,
    ) -> Option<F::Output> {
        loop {
            if let Poll::Ready(outcome) = work.as_mut().poll(&mut Context::from_waker(&self.waker))
            {
                return Some(outcome);
            }
            self.woken.recv_timeout(deadline.checked_duration_since(Instant::now())?).ok()?;
        }
    }
}
