//! State that belongs to one process. A forked child has none of its parent's threads, and must not
//! use or close the parent's connections.

use std::sync::{Mutex, MutexGuard, PoisonError};

use growler::{Error, Result};
use tokio::runtime::{Builder, Handle, Runtime};

/// A value that only the process which made it may use.
pub(crate) struct Local<T> {
    process: u32,
    value: Option<T>,
}

impl<T> Local<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { process: std::process::id(), value: Some(value) }
    }

    pub(crate) fn get(&self) -> Result<&T> {
        let own = self.inherited().ok().filter(|_| self.process == std::process::id());
        own.ok_or_else(|| {
            Error::invalid("this was begun in another process, and cannot go on after a fork")
        })
    }

    /// Returns the value even in a forked child. Use it only for work that needs neither threads
    /// nor connections.
    pub(crate) fn inherited(&self) -> Result<&T> {
        self.value.as_ref().ok_or_else(|| Error::invalid("it has been dropped"))
    }
}

impl<T> Drop for Local<T> {
    fn drop(&mut self) {
        if self.process != std::process::id() {
            std::mem::forget(self.value.take());
        } else if let Ok(runtime) = runtime() {
            // Drop the value within the runtime, since dropping an unfinished write starts a task
            // that removes its files.
            let _context = runtime.enter();
            self.value = None;
        }
    }
}

/// The runtime that serves this process's sockets and background work.
pub(crate) fn runtime() -> Result<Handle> {
    static RUNTIME: Mutex<Option<(u32, Runtime)>> = Mutex::new(None);
    let mut current = locked(&RUNTIME);
    if let Some((_, runtime)) = current.as_ref().filter(|(of, _)| *of == std::process::id()) {
        return Ok(runtime.handle().clone());
    }
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(4));
    let runtime = Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name("growler-io")
        .enable_all()
        .build()?;
    let handle = runtime.handle().clone();
    std::mem::forget(current.replace((std::process::id(), runtime)));
    Ok(handle)
}

pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
