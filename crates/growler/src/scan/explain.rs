//! Explaining how much of a table each condition of a scan's filter lets the scan skip.

use std::sync::Arc;

use futures::TryStreamExt;
use growler_format::Result;
use growler_plan::{Explainer, Explanation, ScanMetrics};

use super::Scan;

impl Scan {
    /// Reports what each condition of the filter lets the scan skip. For a condition that skips
    /// nothing, it says why, and what would help.
    ///
    /// Unlike planning, this method reads every data manifest, because it evaluates each condition
    /// alone.
    pub async fn explain(&self) -> Result<Explanation> {
        let context = self.table.context();
        let runtime = self.table.runtime();
        let planner = Self { filter: None, ..self.clone() }.planner()?;
        let mut manifests = Vec::new();
        for snapshot in self.snapshots()? {
            let (list, _) = context.manifest_list(&self.metadata, &snapshot).await?;
            manifests.extend(planner.manifests(&snapshot, list, &mut ScanMetrics::default())?.data);
        }
        let filter = self.filter_at_start();
        let explainer = Arc::new(runtime.compute(move || Explainer::new(planner, &filter)).await?);
        let counter = explainer.clone();
        let counts = context
            .decode_manifests(manifests, move |manifest, bytes| counter.count(manifest, &bytes));
        let counts = counts.try_collect().await?;
        runtime.compute(move || Ok(explainer.explain(counts))).await
    }
}
