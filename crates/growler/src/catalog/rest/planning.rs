//! Server-side scan planning: submitting a scan, waiting for the plan, and fetching its tasks.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt};
use growler_format::{Error, ErrorKind, Result};
use serde_json::{Value as Json, json};

use super::endpoints::PLAN_SCAN;
use super::http::Request;
use super::routes::encoded;
use super::table::{CredentialRenewal, RestTable, cleaned};
use crate::catalog::ServerPlanner;
use crate::io::background;
use crate::io::storage::{Lease, Storage};

/// How long to wait for the server to finish a plan. The limit is the same as Iceberg Java's.
const PATIENCE: Duration = Duration::from_secs(300);

/// A scan plan that the server holds. If this value is dropped before the whole plan has been
/// fetched, the server is told to cancel the plan.
struct Planning {
    table: RestTable,
    id: Option<String>,
    /// The server's tokens for the parts of the plan that are still to be fetched.
    plan_tasks: VecDeque<Json>,
    is_finished: bool,
}

impl ServerPlanner for RestTable {
    fn plan(&self, request: Json, storage: Storage) -> BoxStream<'static, Result<Json>> {
        let mut planning = Planning {
            table: self.clone(),
            id: None,
            plan_tasks: VecDeque::new(),
            is_finished: false,
        };
        let started = async move {
            let first = planning.submit(&request, &storage).await?;
            let rest = stream::try_unfold(planning, async |mut planning| {
                Ok(planning.fetch_next().await?.map(|tasks| (tasks, planning)))
            });
            Ok(stream::iter([Ok(first)]).chain(rest))
        };
        started.try_flatten_stream().boxed()
    }
}

impl Planning {
    async fn submit(&mut self, request: &Json, storage: &Storage) -> Result<Json> {
        let client = &self.table.catalog.client;
        self.table.catalog.endpoints.require(&PLAN_SCAN)?;
        let mut reply = self.send(Request::post(self.url("plan"), request)).await?;
        self.id = reply["plan-id"].as_str().map(str::to_owned);
        let started = Instant::now();
        let mut waits = client.backoff().map(|wait| wait.min(Duration::from_secs(2)));
        while let Some(url) = self.plan_url().filter(|_| reply["status"] == "submitted")
            && started.elapsed() < PATIENCE
        {
            client.wait(waits.next().or(Some(Duration::from_secs(2))), None).await;
            reply = self.send(Request::get(url)).await?;
        }
        if reply["status"] != "completed" {
            let cause = reply["error"]["message"].as_str().or(reply["status"].as_str());
            let message =
                format!("the catalog did not plan the scan: {}", cause.unwrap_or_default());
            return Err(Error::new(ErrorKind::Io, message));
        }
        let grants = serde_json::from_value(reply["storage-credentials"].take());
        let grants = grants.map_err(|_| Error::corrupt("the plan's credentials are malformed"))?;
        let vendor = Arc::new(CredentialRenewal::of_plan(self.table.clone(), self.id.clone()));
        let leases = Vec::from_iter(cleaned(grants).map(|grant| Lease::new(grant, vendor.clone())));
        if !leases.is_empty() {
            storage.add_leases(leases).await;
        }
        Ok(self.noting_parts(reply))
    }

    async fn fetch_next(&mut self) -> Result<Option<Json>> {
        let Some(task) = self.plan_tasks.pop_front() else { return Ok(None) };
        let reply =
            self.send(Request::post(self.url("tasks"), &json!({"plan-task": task}))).await?;
        Ok(Some(self.noting_parts(reply)))
    }

    fn noting_parts(&mut self, tasks: Json) -> Json {
        self.plan_tasks.extend(tasks["plan-tasks"].as_array().into_iter().flatten().cloned());
        self.is_finished = self.plan_tasks.is_empty();
        tasks
    }

    async fn send(&self, request: Request) -> Result<Json> {
        let reply = self.table.send(&request.repeatable().asking_for_credentials()).await?;
        Ok(Json::Object(reply.json()?))
    }

    fn url(&self, route: &str) -> String {
        format!("{}/{route}", self.table.url)
    }

    fn plan_url(&self) -> Option<String> {
        Some(self.url(&format!("plan/{}", encoded(self.id.as_ref()?))))
    }
}

impl Drop for Planning {
    fn drop(&mut self) {
        if let Some(url) = self.plan_url().filter(|_| !self.is_finished) {
            let table = self.table.clone();
            background::spawn(async move { table.send_and_forget(Request::delete(url)).await });
        }
    }
}
