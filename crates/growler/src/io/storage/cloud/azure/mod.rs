//! Connecting to Azure Blob Storage and Data Lake Storage, both through the blob protocol.

mod deletes;

use std::sync::{Arc, Mutex, PoisonError};

use growler_format::{Error, Result};
use object_store::azure::{
    AzureAccessKey, AzureConfigKey as Key, AzureCredential, MicrosoftAzureBuilder, split_sas,
};
use object_store::{ObjectStore, StaticCredentialProvider};

use self::deletes::PlainDeletes;
use super::http::Connector;
use super::{Bucket, NativeOptions, header_text, is_http, variable};
use crate::io::connection::ConnectionOptions;
use crate::io::failure::WithKind;

/// Builds the client for a container. The bucket's name is either
/// `container@account.dfs.core.windows.net` or just `container`.
pub(super) fn connect(bucket: &Bucket<'_>) -> Result<Arc<dyn ObjectStore>> {
    let (container, host) = bucket.name.split_once('@').unwrap_or((bucket.name, ""));
    let given = scoped(&bucket.options, "adls.connection-string", host).unwrap_or_default();
    let parts = connection_string(given).map(|(_, name, value)| (name, value));
    let options = ConnectionOptions::from_iter(parts).overridden_by(&bucket.options);

    let mut native = NativeOptions::read("azure_", &options);
    let account = host.split('.').next().filter(|account| !account.is_empty());
    let named = options.first(&["adls.account-name", "adls.auth.shared-key.account.name"]);
    for (key, value) in [
        (Key::AccountName, account.or(named)),
        (Key::Endpoint, options.get("adls.endpoint")),
        (Key::AuthorityId, options.get("adls.tenant-id")),
        (Key::ClientId, options.get("adls.client-id")),
        (Key::ClientSecret, options.get("adls.client-secret")),
    ] {
        native.options.extend(value.map(|value| (key, value.to_owned())));
    }
    add_connection_variable(&mut native);
    let credential_given = credential(&options, host)?;
    keep_own_identity(&mut native, credential_given.is_some())?;

    // Capture the store's own HTTP client, for `PlainDeletes`. The builder makes that client last,
    // after any clients for fetching tokens.
    let last_client = Arc::new(Mutex::new(None));
    let slot = last_client.clone();
    let connector = Connector(Box::new(move |http| {
        slot.lock().unwrap_or_else(PoisonError::into_inner).insert(http).clone()
    }));
    let mut builder = MicrosoftAzureBuilder::new().with_http_connector(connector);
    for (key, value) in native.iter() {
        builder = builder.with_config(*key, value);
    }
    let endpoint = blob_endpoint(&builder, host);
    if let Some(endpoint) = &endpoint {
        builder = builder.with_allow_http(is_http(endpoint)?).with_endpoint(endpoint.clone());
    }

    let own_host = host.to_owned();
    if let Some(vended) = bucket.vended(move |grant| credential(grant, &own_host))? {
        builder = builder.with_credentials(vended);
    } else if let Some(credential) = credential_given {
        builder = builder.with_credentials(Arc::new(StaticCredentialProvider::new(credential)));
    }
    let account = builder.get_config_value(&Key::AccountName);
    let store = Arc::new(builder.with_container_name(container).build().or_invalid()?);
    let http = last_client.lock().unwrap_or_else(PoisonError::into_inner).take();
    let (Some(http), Some(account), Some(endpoint)) = (http, account, endpoint) else {
        return Ok(store);
    };
    let container =
        format!("{}/{container}", endpoint.trim_end_matches('/')).parse().or_invalid()?;
    Ok(Arc::new(PlainDeletes { store, http, account, container }))
}

/// Returns the URL of the account's blob service, or `None` to let `object_store` choose. A `dfs`
/// host speaks another protocol, so it is replaced by the matching `blob` host.
fn blob_endpoint(builder: &MicrosoftAzureBuilder, host: &str) -> Option<String> {
    let is_set = |key| builder.get_config_value(&key).is_some_and(|it| it != "false");
    if is_set(Key::UseEmulator) {
        return None;
    }
    let domain =
        if is_set(Key::UseFabricEndpoint) { "fabric.microsoft.com" } else { "core.windows.net" };
    let endpoint = (builder.get_config_value(&Key::Endpoint))
        .or(host.contains('.').then(|| format!("https://{host}")))
        .or(builder
            .get_config_value(&Key::AccountName)
            .map(|it| format!("https://{it}.blob.{domain}")))?;
    Some(endpoint.replacen(".dfs.", ".blob.", 1))
}

/// Returns the first of these options that is set: `KEY.HOST` (Iceberg Java's form), `KEY.ACCOUNT`
/// and plain `KEY`.
fn scoped<'a>(options: &'a ConnectionOptions, key: &str, host: &str) -> Option<&'a str> {
    let account = host.split('.').next().unwrap_or(host);
    options.first(&[&format!("{key}.{host}"), &format!("{key}.{account}"), key])
}

fn credential(options: &ConnectionOptions, host: &str) -> Result<Option<AzureCredential>> {
    let malformed = |what: &str| Error::invalid(format!("the Azure {what} is malformed"));
    let key = options.first(&["adls.account-key", "adls.auth.shared-key.account.key"]);
    Ok(Some(match (scoped(options, "adls.sas-token", host), key, options.get("adls.token")) {
        (Some(sas), ..) => {
            AzureCredential::SASToken(split_sas(sas).map_err(|_| malformed("SAS token"))?)
        }
        (_, Some(key), _) => AzureCredential::AccessKey(
            AzureAccessKey::try_new(key).map_err(|_| malformed("account key"))?,
        ),
        (.., Some(token)) => AzureCredential::BearerToken(header_text("Azure token", token)?),
        _ => return Ok(None),
    }))
}

/// Splits a connection string into its settings. Each item holds the setting's `object_store` key,
/// its Iceberg option name and its value. As in Iceberg Java, the string can be a bare endpoint.
fn connection_string(text: &str) -> impl Iterator<Item = (Key, &'static str, &str)> {
    text.split(';').filter_map(|part| match part.split_once('=') {
        Some(("AccountName", name)) => Some((Key::AccountName, "adls.account-name", name)),
        Some(("AccountKey", key)) => Some((Key::AccessKey, "adls.account-key", key)),
        Some(("SharedAccessSignature", sas)) => Some((Key::SasKey, "adls.sas-token", sas)),
        Some(("BlobEndpoint", endpoint)) => Some((Key::Endpoint, "adls.endpoint", endpoint)),
        None if part.starts_with("http") => Some((Key::Endpoint, "adls.endpoint", part)),
        _ => None,
    })
}

/// Adds the settings in `AZURE_STORAGE_CONNECTION_STRING`, unless that string and `native`'s
/// options name different accounts.
fn add_connection_variable(native: &mut NativeOptions<Key>) {
    let text = variable("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default();
    let is_foreign = connection_string(&text).any(|(key, _, name)| {
        key == Key::AccountName && native.option(&key).is_some_and(|own| own != name)
    });
    if !is_foreign {
        let parts = connection_string(&text).map(|(key, _, value)| (key, value.to_owned()));
        native.environment.extend(parts);
    }
}

/// Drops the environment variables that would override the credentials given in the options.
fn keep_own_identity(native: &mut NativeOptions<Key>, has_credential: bool) -> Result<()> {
    let has_credential = has_credential || native.options.iter().any(|(key, _)| is_credential(key));
    let client = native.option(&Key::ClientId);
    if has_credential || client.is_some() {
        // An option may give the client id while the environment gives the client secret. So keep
        // the environment's secret, with two exceptions: the options have a credential of their
        // own, or the environment names a different client id.
        let is_same_client = native.variable(&Key::ClientId).is_none_or(|id| Some(id) == client);
        native.environment.retain(|(key, _)| match key {
            Key::ClientSecret => !has_credential && is_same_client,
            Key::FederatedTokenFile => !has_credential,
            Key::SkipSignature | Key::UseEmulator => false,
            key => !is_credential(key),
        });
    }
    // Without both the client id and the tenant id, `object_store` would ignore the secret and use
    // the machine's identity.
    let lacks = |key| native.option(&key).or(native.variable(&key)).is_none();
    if native.option(&Key::ClientSecret).is_some()
        && (lacks(Key::ClientId) || lacks(Key::AuthorityId))
    {
        return Err(Error::invalid("adls.client-secret needs adls.client-id and adls.tenant-id"));
    }
    Ok(())
}

fn is_credential(key: &Key) -> bool {
    matches!(
        key,
        Key::AccessKey
            | Key::SasKey
            | Key::Token
            | Key::ClientSecret
            | Key::FederatedTokenFile
            | Key::FabricSessionToken
            | Key::ObjectId
            | Key::MsiResourceId
            | Key::UseAzureCli
            | Key::CredentialType
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dfs_host_gives_way_to_its_blob_host() {
        let account = || MicrosoftAzureBuilder::new().with_account("a");
        let given = account().with_endpoint("https://a.dfs.core.windows.net".into());
        for (builder, host) in [(given, ""), (account(), "a.dfs.core.windows.net"), (account(), "")]
        {
            assert_eq!(blob_endpoint(&builder, host).unwrap(), "https://a.blob.core.windows.net");
        }
    }
}
