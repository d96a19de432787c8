//! Azure Blob Storage and Data Lake Storage, both through the blob protocol.

use std::sync::Arc;

use growler_format::{Error, Result};
use object_store::azure::{
    AzureAccessKey, AzureConfigKey as Key, AzureCredential, MicrosoftAzureBuilder, split_sas,
};
use object_store::{ObjectStore, StaticCredentialProvider};

use super::http::SameOrigin;
use super::{Bucket, header_text, is_http, native_settings};
use crate::failure::Blame;
use crate::properties::Properties;

/// The bucket's name is `container@account.dfs.core.windows.net`, or the container's alone.
pub(super) fn connect(bucket: &Bucket<'_>) -> Result<Arc<dyn ObjectStore>> {
    let (container, host) = bucket.name.split_once('@').unwrap_or((bucket.name, ""));
    let properties = connection_string(&bucket.properties, host).overridden_by(&bucket.properties);
    let mut builder = MicrosoftAzureBuilder::new().with_http_connector(SameOrigin);
    for (key, value) in native_settings("azure_", &properties)? {
        builder = builder.with_config(key, value);
    }
    let account = host.split('.').next().filter(|account| !account.is_empty());
    let named = properties.first(&["adls.account-name", "adls.auth.shared-key.account.name"]);
    for (key, value) in [
        (Key::AccountName, account.or(named)),
        (Key::AuthorityId, properties.get("adls.tenant-id")),
        (Key::ClientId, properties.get("adls.client-id")),
        (Key::ClientSecret, properties.get("adls.client-secret")),
    ] {
        builder = value.into_iter().fold(builder, |builder, value| builder.with_config(key, value));
    }
    let of_host =
        host.contains('.').then(|| format!("https://{}", host.replacen(".dfs.", ".blob.", 1)));
    let endpoint = properties.get("adls.endpoint").map(str::to_owned);
    if let Some(endpoint) = endpoint.or(builder.get_config_value(&Key::Endpoint)).or(of_host) {
        builder = builder.with_allow_http(is_http(&endpoint)?).with_endpoint(endpoint);
    }

    let own_host = host.to_owned();
    if let Some(vended) = bucket.vended(move |grant| credential(grant, &own_host))? {
        builder = builder.with_credentials(vended);
    } else if let Some(credential) = credential(&properties, host)? {
        builder = builder.with_credentials(Arc::new(StaticCredentialProvider::new(credential)));
    }
    Ok(Arc::new(builder.with_container_name(container).build().or_invalid()?))
}

/// A setting for one host, as Java names it, else for its account, else for all.
fn scoped<'a>(properties: &'a Properties, key: &str, host: &str) -> Option<&'a str> {
    let account = host.split('.').next().unwrap_or(host);
    properties.first(&[&format!("{key}.{host}"), &format!("{key}.{account}"), key])
}

fn credential(properties: &Properties, host: &str) -> Result<Option<AzureCredential>> {
    let malformed = |what: &str| Error::invalid(format!("the Azure {what} is malformed"));
    let key = properties.first(&["adls.account-key", "adls.auth.shared-key.account.key"]);
    Ok(Some(
        match (scoped(properties, "adls.sas-token", host), key, properties.get("adls.token")) {
            (Some(sas), ..) => {
                AzureCredential::SASToken(split_sas(sas).map_err(|_| malformed("SAS token"))?)
            }
            (_, Some(key), _) => AzureCredential::AccessKey(
                AzureAccessKey::try_new(key).map_err(|_| malformed("account key"))?,
            ),
            (.., Some(token)) => AzureCredential::BearerToken(header_text("Azure token", token)?),
            _ => return Ok(None),
        },
    ))
}

/// The parts of the connection string, as properties. Java takes a bare endpoint for one.
fn connection_string(properties: &Properties, host: &str) -> Properties {
    let given = scoped(properties, "adls.connection-string", host).map(str::to_owned);
    let text = given.or(std::env::var("AZURE_STORAGE_CONNECTION_STRING").ok()).unwrap_or_default();
    let parts = text.split(';').filter_map(|part| match part.split_once('=') {
        Some(("AccountName", name)) => Some(("adls.account-name", name)),
        Some(("AccountKey", key)) => Some(("adls.account-key", key)),
        Some(("SharedAccessSignature", sas)) => Some(("adls.sas-token", sas)),
        Some(("BlobEndpoint", endpoint)) => Some(("adls.endpoint", endpoint)),
        None if part.starts_with("http") => Some(("adls.endpoint", part)),
        _ => None,
    });
    parts.collect()
}
