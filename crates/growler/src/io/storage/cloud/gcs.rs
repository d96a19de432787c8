//! Google Cloud Storage.

use std::sync::Arc;

use growler_format::{Error, Result};
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey as Key};
use object_store::{ClientConfigKey, ObjectStore, StaticCredentialProvider};

use super::http::SameOrigin;
use super::{Bucket, NativeSettings, header_text, is_http};
use crate::io::failure::Blame;
use crate::io::properties::Properties;

pub(super) fn connect(bucket: &Bucket<'_>) -> Result<Arc<dyn ObjectStore>> {
    let properties = &bucket.properties;
    // A caller's is refused sooner, but a REST catalog can send one too.
    if properties.get("gcs.encryption-key").is_some() {
        return Err(Error::unsupported("option gcs.encryption-key is not supported"));
    }
    let mut native = NativeSettings::read("google_", properties);
    if token(properties)?.is_some()
        || properties.flag("gcs.no-auth")?
        || native.options.iter().any(|(key, _)| is_credential(key))
    {
        native.environment.retain(|(key, _)| !is_credential(key) && *key != Key::SkipSignature);
    }
    let mut builder = GoogleCloudStorageBuilder::new().with_http_connector(SameOrigin);
    for (key, value) in native.iter() {
        builder = builder.with_config(*key, value);
    }
    let host = properties.get("gcs.service.host").map(str::to_owned);
    if let Some(host) = host.or(builder.get_config_value(&Key::BaseUrl)) {
        builder = builder
            .with_config(Key::Client(ClientConfigKey::AllowHttp), is_http(&host)?.to_string())
            .with_config(Key::BaseUrl, host.trim_end_matches('/'));
    }
    if let Some(vended) = bucket.vended(token)? {
        builder = builder.with_credentials(vended);
    } else if let Some(token) = token(properties)? {
        builder = builder.with_credentials(Arc::new(StaticCredentialProvider::new(token)));
    } else if properties.flag("gcs.no-auth")? {
        // Some requests ask for a credential even when they are not to be signed.
        let nobody = StaticCredentialProvider::new(GcpCredential { bearer: String::new() });
        builder = builder.with_skip_signature(true).with_credentials(Arc::new(nobody));
    }
    Ok(Arc::new(builder.with_bucket_name(bucket.name).build().or_invalid()?))
}

fn is_credential(key: &Key) -> bool {
    matches!(
        key,
        Key::ServiceAccount
            | Key::ServiceAccountKey
            | Key::ApplicationCredentials
            | Key::BearerToken
    )
}

fn token(properties: &Properties) -> Result<Option<GcpCredential>> {
    let token = properties.get("gcs.oauth2.token").map(|it| header_text("GCS token", it));
    Ok(token.transpose()?.map(|bearer| GcpCredential { bearer }))
}
