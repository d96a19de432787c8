//! The URLs of a REST catalog.

use growler_format::{Error, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::Url;

use crate::catalog::{Namespace, TableName};
use crate::io::connection::ConnectionOptions;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Percent-encodes one part of a URL. A space becomes `%20` rather than `+`, since `+` does not
/// mean a space in a path.
pub(super) fn encoded(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

pub(super) struct Routes {
    /// The catalog's URI with `/v1` added.
    root: String,
    /// The path prefix, which is empty or starts with a slash. Neither `prefix` nor `separator` is
    /// escaped here, since the server sends both already escaped.
    prefix: String,
    separator: String,
    host: String,
}

impl Routes {
    pub(super) fn new(options: &ConnectionOptions) -> Result<Self> {
        let uri = checked_url("the catalog's URI", options.get("uri").unwrap_or_default())?;
        if uri.query().is_some() {
            return Err(Error::invalid("a REST catalog's URI takes no query; use options"));
        }
        let prefix = options.get("prefix").map(|it| format!("/{}", it.trim_matches('/')));
        Ok(Self {
            root: format!("{}/v1", uri.as_str().trim_end_matches('/')),
            prefix: prefix.unwrap_or_default(),
            separator: options.get("namespace-separator").unwrap_or("%1F").to_owned(),
            host: uri.host_str().unwrap_or_default().to_owned(),
        })
    }

    /// Identifies the catalog by its host and prefix. The scheme, port and path are left out, since
    /// a proxy can change them for the same catalog.
    pub(super) fn identity(&self) -> String {
        format!("the REST catalog at {}{}", self.host, self.prefix)
    }

    pub(super) fn config(&self, warehouse: Option<&str>) -> String {
        let query = warehouse.map(|warehouse| format!("?warehouse={}", encoded(warehouse)));
        format!("{}/config{}", self.root, query.unwrap_or_default())
    }

    pub(super) fn tokens(&self) -> String {
        format!("{}/oauth/tokens", self.root)
    }

    pub(super) fn at(&self, route: &str) -> String {
        format!("{}{}/{route}", self.root, self.prefix)
    }

    /// Returns the URL that lists the namespaces in `parent`. It ends in `?` or `&`, ready for a
    /// page token.
    pub(super) fn children(&self, parent: &Namespace) -> Result<String> {
        if parent.levels.is_empty() {
            return Ok(self.at("namespaces?"));
        }
        // Decode and encode again, to remove needless escapes such as `%2E` in the separator. SigV4
        // signs the canonical form of the query, so the URL must be in that form.
        let levels = encoded(&percent_decode_str(&self.levels(parent)?).decode_utf8_lossy());
        Ok(self.at(&format!("namespaces?parent={levels}&")))
    }

    pub(super) fn namespace(&self, namespace: &Namespace) -> Result<String> {
        Ok(self.at(&format!("namespaces/{}", self.levels(namespace)?)))
    }

    pub(super) fn table(&self, table: &TableName) -> Result<String> {
        Ok(format!("{}/tables/{}", self.namespace(&table.namespace)?, encoded(&table.name)))
    }

    fn levels(&self, namespace: &Namespace) -> Result<String> {
        let separator = percent_decode_str(&self.separator).decode_utf8_lossy();
        if let Some(level) = namespace.levels.iter().find(|level| level.contains(&*separator)) {
            return Err(Error::invalid(format!(
                "the catalog separates namespaces by `{separator}`, so none can be `{level}`"
            )));
        }
        let levels: Vec<String> = namespace.levels.iter().map(|level| encoded(level)).collect();
        Ok(levels.join(&self.separator))
    }
}

/// Parses a URL, and rejects one with a user or password, so that URLs are safe to show in errors.
pub(super) fn checked_url(what: &str, text: &str) -> Result<Url> {
    match Url::parse(text) {
        Ok(url) if url.password().is_some() || !url.username().is_empty() => Err(Error::invalid(
            format!("{what} must hold no user or password; use the option token or credential"),
        )),
        Ok(url) => Ok(url),
        Err(error) => Err(Error::invalid(format!("{what} is malformed: {error}"))),
    }
}
