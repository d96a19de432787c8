//! Trying a catalog and a store step by step, to tell a user which step fails and what to set.

use std::path::Path;

use bytes::Bytes;
use growler_format::{Error, ErrorKind, Result};
use serde::Serialize;

use crate::catalog::{CatalogTable, Namespace, Options, connect, metadata_folder};
use crate::io::Context;
use crate::io::storage::{Location, absolute};

const PROBE: Bytes = Bytes::from_static(b"growler check");

/// One step of [`check`].
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct CheckStep {
    /// What was tried: `catalog` or `store`.
    pub subject: &'static str,
    /// The step: `reach`, `sign in`, `list`, `load`, `write`, `read`, `conditional put` or
    /// `delete`.
    pub step: &'static str,
    /// Why the step failed, if it did. The text holds no secret.
    pub error: Option<String>,
    /// What to set or grant, if the step failed.
    pub advice: Option<&'static str>,
    /// Whether tables can still be read and written if this step fails.
    pub is_optional: bool,
}

/// Tests access to `catalog`, given by name or URI, and then to the store that holds `place`.
/// `place` is a table in that catalog or a folder, and defaults to the warehouse. The test writes
/// one small file to the store, and deletes it again.
///
/// Returns the steps that were tried. A step that depends on a failed step is not tried.
pub async fn check(catalog: Option<&str>, place: Option<&str>, options: Options) -> Vec<CheckStep> {
    let mut steps = Steps { all: Vec::new(), subject: "catalog", in_catalog: catalog.is_some() };
    steps.run(catalog, place, options).await;
    steps.all
}

struct Steps {
    all: Vec<CheckStep>,
    subject: &'static str,
    in_catalog: bool,
}

impl Steps {
    async fn run(
        &mut self,
        catalog: Option<&str>,
        place: Option<&str>,
        mut options: Options,
    ) -> Option<()> {
        if let Some(catalog) = catalog {
            let advice = catalog_advice(catalog);
            let connected = connect(catalog, &mut options).await;
            let advice = options.connection.get("uri").map_or(advice, catalog_advice);
            let listed = match &connected {
                Ok(catalog) => catalog.list_namespaces(&Namespace::default()).await.map(drop),
                Err(error) => Err(Error::new(error.kind(), error)),
            };
            // Go on even if listing is denied, since the user may still have access to one table.
            let goes_on = connected.is_ok() && place.is_some() && is_denial(&listed);
            if self.first_request(listed, advice).is_none() && !goes_on {
                return None;
            }
            options.catalog = connected.ok();
        }
        let warehouse = options.connection.get("warehouse").filter(|it| is_folder(it, &options));
        let place = place.map(str::to_owned).or(warehouse.and_then(|it| absolute(it).ok()))?;
        let (context, folder) = self.open(&place, &options).await?;
        self.subject = "store";
        self.store(&context, &folder).await
    }

    /// Returns the I/O context for `place`, with any credentials that its catalog vends, and a
    /// folder in which to write the test file.
    async fn open(&mut self, place: &str, options: &Options) -> Option<(Context, String)> {
        let found =
            options.context().and_then(|io| CatalogTable::locate(Path::new(place), options, io));
        let mut table = match found {
            Ok(table) if !table.is_named() => {
                return Some((table.context().clone(), absolute(place).ok()?));
            }
            Ok(table) => table,
            Err(error) => {
                return self.record("load", Err(error), "correct the name or the options");
            }
        };
        let advice = "check the table's name, your right to it, and the keys for its store";
        let version = self.record("load", table.open().await, advice)?;
        Some((table.context().clone(), format!("{}/_growler", metadata_folder(&version.metadata))))
    }

    async fn store(&mut self, context: &Context, folder: &str) -> Option<()> {
        let storage = context.storage();
        let name = format!("_growler-check-{}", context.runtime().uuid().simple());
        let file = format!("{folder}/{name}");
        let listed = storage.list_names_after(folder, &name, 1).await.map(drop);
        // Go on even if listing is denied. Some catalogs' credentials and signers give access to a
        // table's files, but do not allow listing them.
        let goes_on = self.in_catalog && is_denial(&listed);
        let steps_before = self.all.len();
        if self.first_request(listed, store_advice(folder)).is_none() && !goes_on {
            return None;
        }
        let advice = "allow writing here; for a bucket that demands encryption, set s3.sse.type";
        self.record("write", storage.write(&file, PROBE).await, advice)?;
        if goes_on && let Some(denied) = self.all.get_mut(steps_before + 1) {
            denied.step = "list";
            denied.advice =
                Some("only cleaning, expiry, erasure and the plan index need the right to list");
            denied.is_optional = true;
        }
        let read = storage.read(&file).await.and_then(|bytes| match bytes == PROBE {
            true => Ok(()),
            false => Err(Error::corrupt("the store returned other bytes than were written")),
        });
        self.record("read", read, "allow reading here, and using the key if the bucket has one");
        let guarded = match storage.create(&file, PROBE).await {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            Err(error) => Err(error),
            Ok(_) => Err(Error::unsupported("the store replaced a file that it was told to keep")),
        };
        self.record("conditional put", guarded, "a table here needs a catalog");
        self.last_is_optional(self.in_catalog);
        let advice = "allow deleting here, or no file of a failed or expired commit is removed";
        self.record("delete", storage.delete(&file).await, advice);
        self.last_is_optional(true);
        Some(())
    }

    /// Records the outcome of the first listing as up to three steps: `reach`, `sign in` and
    /// `list`. The kind of error tells which step failed.
    fn first_request(&mut self, outcome: Result<()>, [reach, sign_in]: Advice) -> Option<()> {
        let failed_step = match &outcome {
            Ok(()) => 2,
            Err(error) if error.kind() == ErrorKind::AccessDenied => 1,
            Err(_) => 0,
        };
        let steps = [("reach", reach), ("sign in", sign_in), ("list", "")];
        for (step, advice) in &steps[..failed_step] {
            self.record(step, Ok(()), advice);
        }
        self.record(steps[failed_step].0, outcome, steps[failed_step].1)
    }

    fn record<T>(
        &mut self,
        step: &'static str,
        outcome: Result<T>,
        advice: &'static str,
    ) -> Option<T> {
        let error = outcome.as_ref().err().map(Error::to_string);
        let advice = error.is_some().then_some(advice);
        self.all.push(CheckStep { subject: self.subject, step, error, advice, is_optional: false });
        outcome.ok()
    }

    fn last_is_optional(&mut self, is_optional: bool) {
        self.all.last_mut().into_iter().for_each(|step| step.is_optional = is_optional);
    }
}

fn is_denial(outcome: &Result<()>) -> bool {
    outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::AccessDenied)
}

/// Whether `warehouse` is a folder. A REST server's warehouse is often only a name.
fn is_folder(warehouse: &str, options: &Options) -> bool {
    let is_rest = |uri: &str| uri.starts_with("http") || uri.starts_with("arn:");
    warehouse.contains("://") || !options.connection.get("uri").is_some_and(is_rest)
}

/// Two pieces of advice: for a service that cannot be reached, and for one that denies access.
type Advice = [&'static str; 2];

const AWS_SIGN_IN: &str = "set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, to somebody \
    who may list here; `aws sso login` renews a sign-on";

fn catalog_advice(uri: &str) -> Advice {
    match uri.trim_start_matches("jdbc:").split([':', '+']).next().unwrap_or_default() {
        "glue" => ["check glue.region, and glue.endpoint if it is set", AWS_SIGN_IN],
        "arn" => ["check the ARN's region, account and bucket", AWS_SIGN_IN],
        "thrift" => ["check the host and port; Kerberos and TLS are not supported", "set ugi"],
        "http" | "https" => [
            "check the URI, which ends before /v1, and the option warehouse",
            "set token or credential, or for AWS rest.sigv4-enabled and rest.signing-name",
        ],
        "postgres" | "postgresql" => [
            "check the host, port and database, and sslmode and sslrootcert",
            "set user and password, or sslcert and sslkey",
        ],
        _ => ["check the catalog's name or URI, and its options", "check the file's permissions"],
    }
}

fn store_advice(folder: &str) -> Advice {
    match Location::parse(folder).remote.map(|(scheme, _)| scheme) {
        None => ["check the path", "check the folder's permissions"],
        Some("s3") => {
            ["check the bucket's name, and set s3.endpoint unless it is Amazon's", AWS_SIGN_IN]
        }
        Some("gs" | "gcs") => [
            "check the bucket's name, and gcs.service.host if it is set",
            "set GOOGLE_APPLICATION_CREDENTIALS or gcs.oauth2.token",
        ],
        Some(_) => [
            "check the account and container, and adls.endpoint if it is set",
            "set adls.account-key or adls.sas-token, or adls.client-id with its secret and tenant",
        ],
    }
}
