//! Reporting the progress of a maintenance operation, such as compaction, to the caller.

use std::fmt;
use std::sync::Arc;

/// How far a maintenance run has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MaintenanceProgress {
    /// What the run is doing, in words for a person, such as `reading manifests`.
    pub stage: &'static str,
    /// How much of the stage is done.
    pub done: u64,
    /// How much the stage has to do, if that is known.
    pub total: Option<u64>,
    /// Whether a commit has begun. If so, the commit may succeed even if the run's future is
    /// dropped.
    pub is_committing: bool,
}

/// The caller's callback for progress, if there is one.
#[derive(Clone, Default)]
pub(super) struct Reporter {
    callback: Option<Arc<dyn Fn(MaintenanceProgress) + Send + Sync>>,
}

impl fmt::Debug for Reporter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reporter").finish_non_exhaustive()
    }
}

impl Reporter {
    pub(super) fn new(report: impl Fn(MaintenanceProgress) + Send + Sync + 'static) -> Self {
        Self { callback: Some(Arc::new(report)) }
    }

    /// Reports the start of a stage, and returns a function to call after each of its steps.
    pub(super) fn stage(&self, stage: &'static str, total: Option<usize>) -> impl FnMut() + use<> {
        let total = total.map(|total| total as u64);
        let mut progress = MaintenanceProgress { stage, done: 0, total, is_committing: false };
        self.report(progress);
        let reporter = self.clone();
        move || {
            progress.done += 1;
            reporter.report(progress);
        }
    }

    pub(super) fn committing(&self) {
        let stage = "committing";
        self.report(MaintenanceProgress { stage, done: 0, total: None, is_committing: true });
    }

    pub(super) fn report(&self, progress: MaintenanceProgress) {
        if let Some(report) = &self.callback {
            report(progress);
        }
    }
}
