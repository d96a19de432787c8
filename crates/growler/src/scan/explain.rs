//! Feeding the explainer, which reads every data manifest.

use std::sync::Arc;

use futures::TryStreamExt;
use growler_format::Result;
use growler_plan::{Explainer, Explanation, ScanMetrics};

use super::Scan;

impl Scan {
    /// Says what each condition of the filter rules out, and if nothing, why and what would help.
    ///
    /// It judges each condition alone, so unlike a plan it reads all of the data manifests.
    pub async fn explain(&self) -> Result<Explanation> {
        let (table, everything) = (&self.table, Self { filter: None, ..self.clone() });
        let (planner, mut manifests) = (everything.planner()?, Vec::new());
        for snapshot in self.snapshots()? {
            let (list, _) = table.context().manifest_list(&self.metadata, &snapshot).await?;
            manifests.extend(planner.manifests(&snapshot, list, &mut ScanMetrics::default())?.data);
        }
        let filter = self.filter.clone().unwrap_or_default().at(self.now_ms);
        let explainer = table.runtime().compute(move || Explainer::new(planner, &filter)).await?;
        let (explainer, commands) = (Arc::new(explainer), table.commands());
        let counting = explainer.clone();
        let tallies = table
            .context()
            .decode_manifests(manifests, move |it, bytes| counting.tally(it, &bytes));
        let tallies = tallies.try_collect().await?;
        table.runtime().compute(move || Ok(explainer.explain(tallies, &commands))).await
    }
}
