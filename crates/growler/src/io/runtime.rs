//! The thread pool, the clock and randomness. They sit behind one trait, so that tests can replace
//! them and make a run repeatable.

use std::fmt::Debug;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use backon::ExponentialBuilder;
use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::BoxFuture;
use growler_format::{Error, ErrorKind, Result};
use rayon::{ThreadPool, ThreadPoolBuilder};
use uuid::Uuid;

use crate::io::failure::catch_panic;

/// Enough stack for the most deeply nested schema or filter that Growler accepts. Stack that is
/// never used takes no memory.
const STACK_BYTES: usize = 32 << 20;

/// The source of threads, time and randomness: the real machine, or a simulation that can be
/// replayed from a seed.
pub(crate) trait Environment: Debug + Send + Sync {
    fn threads(&self) -> usize;
    fn spawn(&self, work: Box<dyn FnOnce() + Send>);
    fn now_ms(&self) -> i64;
    fn uuid(&self) -> Uuid;
    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()>;
}

impl Environment for ThreadPool {
    fn threads(&self) -> usize {
        self.current_num_threads()
    }

    fn spawn(&self, work: Box<dyn FnOnce() + Send>) {
        self.spawn_fifo(work);
    }

    fn now_ms(&self) -> i64 {
        SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64)
    }

    fn uuid(&self) -> Uuid {
        Uuid::new_v4()
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        // Give each wait its own thread, which ends early if the wait is dropped. Waits are rare,
        // the caller's runtime may have no timer, and a shared timer thread would not survive a
        // fork.
        async move {
            let (ring, rung) = oneshot::channel::<()>();
            let (_waiting, abandoned) = std::sync::mpsc::channel::<()>();
            let timer = move || drop((abandoned.recv_timeout(duration), ring));
            let _ = std::thread::Builder::new().name("growler-timer".to_owned()).spawn(timer);
            let _ = rung.await;
        }
        .boxed()
    }
}

/// Runs CPU work away from the caller's async runtime.
#[derive(Clone, Debug)]
pub(crate) struct Runtime(pub(crate) Arc<dyn Environment>);

impl std::ops::Deref for Runtime {
    type Target = dyn Environment;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl Runtime {
    /// Builds a pool of `threads` threads. Given `None`, returns the pool that all tables share,
    /// which has a thread for each core.
    pub(crate) fn new(threads: Option<usize>) -> Result<Self> {
        // Store the process id with the pool. A forked process has none of its parent's threads, so
        // it must start a pool of its own.
        static SHARED: Mutex<Option<(u32, Runtime)>> = Mutex::new(None);
        if threads.is_some() {
            return Self::start(threads);
        }
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        match &*shared {
            Some((process, runtime)) if *process == std::process::id() => Ok(runtime.clone()),
            _ => {
                let runtime = Self::start(None)?;
                std::mem::forget(shared.replace((std::process::id(), runtime.clone())));
                Ok(runtime)
            }
        }
    }

    fn start(threads: Option<usize>) -> Result<Self> {
        let count = threads.map_or(0, |threads| threads.max(1));
        let builder = ThreadPoolBuilder::new().num_threads(count).stack_size(STACK_BYTES);
        let pool = builder.thread_name(|index| format!("growler-{index}")).build();
        Ok(Self(Arc::new(pool.map_err(|error| Error::new(ErrorKind::Io, error))?)))
    }

    /// Queues `work` on the thread pool at once. If the returned future is dropped before `work`
    /// starts, `work` never runs.
    ///
    /// A panic becomes an error of kind [`ErrorKind::Internal`].
    pub(crate) fn compute<T, F>(
        &self,
        work: F,
    ) -> impl Future<Output = Result<T>> + Send + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce() -> Result<T> + Send + 'static,
    {
        let (sender, receiver) = oneshot::channel();
        self.spawn(Box::new(move || {
            if !sender.is_canceled() {
                let _ = sender.send(catch_panic(work).flatten());
            }
        }));
        let stopped = |_| Error::new(ErrorKind::Internal, "a worker thread stopped");
        async move { receiver.await.map_err(stopped)? }
    }

    /// Starts a schedule of waits that double from `first`, with no cap and no end.
    ///
    /// Call `build` on the result to get an iterator of durations for [`Environment::sleep`]. If
    /// the caller turns jitter on, its seed comes from this runtime, so that a simulation can
    /// replay it.
    pub(crate) fn backoff(&self, first: Duration) -> ExponentialBuilder {
        let schedule = ExponentialBuilder::new().without_max_delay().without_max_times();
        schedule.with_min_delay(first).with_jitter_seed(self.random_id() as u64)
    }

    /// A random positive number.
    pub(crate) fn random_id(&self) -> i64 {
        let (high, low) = self.uuid().as_u64_pair();
        (((high ^ low) >> 1) as i64).max(1)
    }
}
