//! The HTTP client of every cloud store.
//!
//! `object_store`'s own client follows a redirect to any host, and sends that host the session
//! token, encryption keys and the file's contents. It has no option to stop following redirects, so
//! this module builds another client from the same options.

use std::net::ToSocketAddrs;
use std::time::Duration;

use growler_format::{Error, Result};
use object_store::client::{HttpClient, HttpConnector};
use object_store::{ClientConfigKey as Key, ClientOptions};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::redirect::{Action, Attempt, Policy};
use reqwest::{Certificate, Client, NoProxy, Proxy, StatusCode};

use super::transport::Transport;
use crate::io::failure::WithKind;

const MOST_REDIRECTS: usize = 5;
const PATIENCE: Duration = Duration::from_secs(60);

type Wrap = dyn Fn(HttpClient) -> HttpClient + Send + Sync;

/// Makes HTTP clients that refuse a redirect to a different scheme, host or port. Each client is
/// passed through the `Wrap` function, with which a store can add its own handling of requests.
pub(super) struct Connector(pub(super) Box<Wrap>);

impl Connector {
    #[cfg(feature = "s3")]
    pub(super) fn plain() -> Self {
        Self(Box::new(|client| client))
    }
}

impl std::fmt::Debug for Connector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Connector")
    }
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        transport(options)
            .map(|transport| self.0(HttpClient::new(transport)))
            .map_err(|error| object_store::Error::Generic { store: "HTTP", source: error.into() })
    }
}

fn transport(options: &ClientOptions) -> Result<Transport> {
    let text = |key: Key| options.get_config_value(&key);
    let flag = |key| Ok::<_, Error>(setting(options, key, boolean)? == Some(true));
    let agent = concat!("growler/", env!("CARGO_PKG_VERSION"));
    let mut builder = Client::builder()
        .redirect(Policy::custom(redirect))
        .referer(false)
        .user_agent(text(Key::UserAgent).as_deref().unwrap_or(agent))
        .https_only(!flag(Key::AllowHttp)?)
        .danger_accept_invalid_certs(flag(Key::AllowInvalidCertificates)?)
        // Compression is off because it would change `Content-Length`, which gives a file's size.
        .no_gzip()
        .no_brotli()
        .no_zstd()
        .no_deflate();
    let time = |key| setting(options, key, |text| humantime::parse_duration(text).ok());
    for key in [Key::Timeout, Key::ConnectTimeout, Key::PoolIdleTimeout] {
        builder = match (key, time(key)?) {
            (_, None) => builder,
            (Key::Timeout, Some(time)) => builder.timeout(time),
            (Key::ConnectTimeout, Some(time)) => builder.connect_timeout(time),
            (_, Some(time)) => builder.pool_idle_timeout(time),
        };
    }
    if let Some(most) = setting(options, Key::PoolMaxIdlePerHost, |it| it.parse().ok())? {
        builder = builder.pool_max_idle_per_host(most);
    }
    if flag(Key::Http1Only)? {
        builder = builder.http1_only();
    }
    if flag(Key::RandomizeAddresses)? {
        builder = builder.dns_resolver(AnyAddress);
    }
    if let Some(url) = text(Key::ProxyUrl) {
        // Discard `reqwest`'s error, because it would repeat the URL, which may hold a password.
        let proxy = Proxy::all(url).map_err(|_| Error::invalid("the proxy's URL is not valid"))?;
        let excluded = text(Key::ProxyExcludes).and_then(|hosts| NoProxy::from_string(&hosts));
        builder = builder.proxy(proxy.no_proxy(excluded));
    }
    let trusted = text(Key::ProxyCaCertificate).map(|pem| Certificate::from_pem(pem.as_bytes()));
    let trusted = trusted.transpose().or_invalid()?;
    builder = match flag(Key::NoSystemCertificates)? {
        true => builder.tls_certs_only(trusted),
        false => builder.tls_certs_merge(trusted),
    };
    let patience = time(Key::ReadTimeout)?.unwrap_or(PATIENCE);
    Ok(Transport { client: builder.build().or_invalid()?, patience })
}

fn redirect(attempt: Attempt<'_>) -> Action {
    let status = attempt.status();
    let origin = attempt.url().origin();
    let refusal = if attempt.previous().iter().any(|url| url.origin() != origin) {
        format!(
            "the store redirects to {}, which is not followed; if the files are there, give that \
             endpoint or its region",
            origin.ascii_serialization()
        )
    } else if ![StatusCode::TEMPORARY_REDIRECT, StatusCode::PERMANENT_REDIRECT].contains(&status) {
        // Any redirect but 307 and 308 could turn a write into a GET, whose reply would look like a
        // successful write.
        format!("the store redirects with {status}, which is not followed")
    } else if attempt.previous().len() > MOST_REDIRECTS {
        "the store redirects in a loop".to_owned()
    } else {
        return attempt.follow();
    };
    attempt.error(refusal)
}

fn setting<T>(options: &ClientOptions, key: Key, read: fn(&str) -> Option<T>) -> Result<Option<T>> {
    let wrong = |text: &str| Error::invalid(format!("option {} cannot be `{text}`", key.as_ref()));
    options.get_config_value(&key).map(|text| read(&text).ok_or_else(|| wrong(&text))).transpose()
}

fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "1" | "on" | "yes" | "y" => Some(true),
        "false" | "0" | "off" | "no" | "n" => Some(false),
        _ => None,
    }
}

/// A DNS resolver that shuffles a store's addresses. Each address has its own bandwidth limit, so
/// spreading connections over them is faster.
struct AnyAddress;

impl Resolve for AnyAddress {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let looking = tokio::task::spawn_blocking(move || (name.as_str(), 0).to_socket_addrs());
            let mut addresses = Vec::from_iter(looking.await??);
            addresses.sort_by_cached_key(|_| uuid::Uuid::new_v4());
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}
