//! The REST protocol's endpoints, and checking which of them a server says it supports.

use growler_format::{Error, Result};

/// An endpoint's HTTP method, its route, and the words that complete the error message "this
/// catalog says that it cannot …".
pub(super) struct Endpoint(&'static str, &'static str, &'static str);

const NAMESPACE: &str = "namespaces/{namespace}";
const TABLES: &str = "namespaces/{namespace}/tables";
const TABLE: &str = "namespaces/{namespace}/tables/{table}";

pub(super) const LIST_NAMESPACES: Endpoint = Endpoint("GET", "namespaces", "list namespaces");
pub(super) const CREATE_NAMESPACE: Endpoint = Endpoint("POST", "namespaces", "create a namespace");
pub(super) const LOAD_NAMESPACE: Endpoint = Endpoint("GET", NAMESPACE, "describe a namespace");
pub(super) const DROP_NAMESPACE: Endpoint = Endpoint("DELETE", NAMESPACE, "drop a namespace");
pub(super) const LIST_TABLES: Endpoint = Endpoint("GET", TABLES, "list tables");
pub(super) const CREATE_TABLE: Endpoint = Endpoint("POST", TABLES, "create a table");
pub(super) const UPDATE_TABLE: Endpoint = Endpoint("POST", TABLE, "change a table");
pub(super) const DROP_TABLE: Endpoint = Endpoint("DELETE", TABLE, "drop a table");
pub(super) const RENAME_TABLE: Endpoint = Endpoint("POST", "tables/rename", "rename a table");
pub(super) const REGISTER_TABLE: Endpoint =
    Endpoint("POST", "namespaces/{namespace}/register", "register a table");
pub(super) const LIST_VIEWS: Endpoint =
    Endpoint("GET", "namespaces/{namespace}/views", "list views");
pub(super) const LOAD_VIEW: Endpoint =
    Endpoint("GET", "namespaces/{namespace}/views/{view}", "load a view");
pub(super) const REPORT_METRICS: Endpoint =
    Endpoint("POST", "namespaces/{namespace}/tables/{table}/metrics", "take scan reports");
pub(super) const LOAD_CREDENTIALS: Endpoint =
    Endpoint("GET", "namespaces/{namespace}/tables/{table}/credentials", "renew credentials");
pub(super) const PLAN_SCAN: Endpoint = Endpoint(
    "POST",
    "namespaces/{namespace}/tables/{table}/plan",
    "plan the scans that it insists on planning",
);

/// The endpoints that the server listed in its configuration. Empty if it sent no list.
pub(super) struct Endpoints(pub(super) Vec<String>);

impl Endpoints {
    pub(super) fn lists(&self, Endpoint(method, route, _): &Endpoint) -> bool {
        self.0.contains(&format!("{method} /v1/{{prefix}}/{route}"))
    }

    /// Fails if the server sent a list of endpoints and `endpoint` is not in it.
    pub(super) fn require(&self, endpoint @ Endpoint(.., action): &Endpoint) -> Result<()> {
        match self.0.is_empty() || self.lists(endpoint) {
            true => Ok(()),
            false => Err(Error::unsupported(format!("this catalog says that it cannot {action}"))),
        }
    }
}
