//! Telling the caller how far maintenance has come.

use std::sync::Arc;

/// How far a maintenance run has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MaintenanceProgress {
    /// What it is doing, in words for a person, such as `reading manifests`.
    pub stage: &'static str,
    /// How much of the stage is done.
    pub done: u64,
    /// How much the stage has to do, if that is known.
    pub total: Option<u64>,
    /// A commit has begun. If the run is dropped now, that commit may land all the same.
    pub is_committing: bool,
}

#[derive(Clone, Default)]
pub(super) struct Reporter(Option<Arc<dyn Fn(MaintenanceProgress) + Send + Sync>>);

impl Reporter {
    pub(super) fn new(report: impl Fn(MaintenanceProgress) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(report)))
    }

    /// Begins a stage. Call the result for each step of it.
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
        if let Some(report) = &self.0 {
            report(progress);
        }
    }
}
