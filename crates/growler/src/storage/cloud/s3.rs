//! Amazon S3, and the stores that speak its protocol.

use std::path::PathBuf;
use std::sync::Arc;

use growler_format::{Error, Result};
use object_store::aws::{
    AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential, AwsCredentialProvider,
};
use object_store::{ClientConfigKey, ObjectStore, StaticCredentialProvider};

use super::http::SameOrigin;
use super::{Bucket, header_text, is_http, native_settings};
use crate::failure::Blame;
use crate::properties::Properties;

pub(super) fn connect(bucket: &Bucket<'_>) -> Result<Arc<dyn ObjectStore>> {
    let properties = &bucket.properties;
    let mut builder = account(properties, "s3")?.with_bucket_name(bucket.name);
    if let Some(vended) = bucket.vended(|grant| keys(grant, "s3"))? {
        builder = builder.with_credentials(vended);
    }

    let is_virtual = properties.flag("s3.force-virtual-addressing")?
        || properties.parse("s3.path-style-access")? == Some(false);
    if is_virtual {
        builder = builder.with_virtual_hosted_style_request(true);
    }
    if let Some(mut endpoint) = endpoint(properties) {
        builder = builder.with_allow_http(is_http(&endpoint)?);
        let has_domain = url::Url::parse(&endpoint).is_ok_and(|url| url.domain().is_some());
        match (is_virtual, has_domain) {
            (true, true) => endpoint = endpoint.replacen("://", &format!("://{}.", bucket.name), 1),
            (true, false) => builder = builder.with_virtual_hosted_style_request(false),
            (false, _) => {}
        }
        builder = builder.with_config(Key::S3Endpoint, endpoint.trim_end_matches('/'));
    }

    if properties.flag("s3.anonymous")? {
        builder = builder.with_skip_signature(true);
    }
    if let Some(proxy) = properties.get("s3.proxy-uri") {
        builder = builder.with_proxy_url(proxy);
    }
    for (name, key) in [
        ("s3.connect-timeout", ClientConfigKey::ConnectTimeout),
        ("s3.request-timeout", ClientConfigKey::ReadTimeout),
    ] {
        if let Some(seconds) = properties.parse::<f64>(name)? {
            builder = builder.with_config(Key::Client(key), format!("{:.0}ms", seconds * 1000.0));
        }
    }
    Ok(Arc::new(with_encryption(builder, properties)?.build().or_invalid()?))
}

pub(super) fn endpoint(properties: &Properties) -> Option<String> {
    let own = ["s3.endpoint", "aws_endpoint_url_s3", "aws_endpoint_url", "aws_endpoint"];
    properties
        .first(&own)
        .map(str::to_owned)
        .or_else(|| own[1..].iter().find_map(|key| variable(&key.to_ascii_uppercase())))
}

/// The credentials, and the region if one is set, with which to sign a REST catalog's requests.
#[cfg(feature = "rest")]
pub(crate) fn signer(properties: &Properties) -> Result<(AwsCredentialProvider, Option<String>)> {
    let builder = account(properties, "rest")?.with_bucket_name("unused");
    let region = builder.get_config_value(&Key::Region);
    Ok((builder.build().or_invalid()?.credentials().clone(), region))
}

/// A builder with a region and credentials: from the properties under `scope`, else from the
/// environment, else from AWS's files. With none, it asks the machine for those of its role.
fn account(properties: &Properties, scope: &str) -> Result<AmazonS3Builder> {
    let roles = ["s3.role-arn", "client.role-arn", "client.assume-role.arn"];
    if let Some(key) = roles.iter().find(|key| properties.get(key).is_some()) {
        return Err(Error::unsupported(format!(
            "option {key} is not supported; give the role's temporary keys"
        )));
    }
    let settings = native_settings("aws_", properties)?.into_iter();
    let mut builder = settings
        .fold(AmazonS3Builder::new().with_http_connector(SameOrigin), |builder, (key, value)| {
            builder.with_config(key, value)
        });
    let profile = profile(properties);

    let names = [&format!("{scope}.signing-region"), &format!("{scope}.region"), "client.region"];
    let region = (properties.first(&names).map(str::to_owned))
        .or(builder.get_config_value(&Key::Region))
        .or(profile.get("region").map(str::to_owned));
    if let Some(region) = region {
        if !region.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
            return Err(Error::invalid(format!("`{region}` is no region")));
        }
        builder = builder.with_region(region);
    }

    let native = [Key::AccessKeyId, Key::SecretAccessKey, Key::Token];
    let native = native.map(|key| builder.get_config_value(&key));
    let stored = ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"];
    let has_web_identity = builder.get_config_value(&Key::WebIdentityTokenFile).is_some();
    let found = match (keys(properties, scope)?, keys(properties, "client")?) {
        (Some(keys), _) | (_, Some(keys)) => Some(keys),
        _ if has_web_identity || native[..2].iter().any(Option::is_some) => {
            credential(native.each_ref().map(Option::as_deref))?
        }
        _ => credential(stored.map(|key| profile.get(key)))?,
    };
    match (found, profile_name(properties)) {
        (Some(keys), _) => {
            let provider: AwsCredentialProvider = Arc::new(StaticCredentialProvider::new(keys));
            Ok(builder.with_credentials(provider))
        }
        (None, Some(name)) if !has_web_identity => Err(Error::unsupported(format!(
            "AWS profile `{name}` holds no access keys; \
             `aws configure export-credentials --format env` gives those of a role or sign-on"
        ))),
        (None, _) => Ok(builder),
    }
}

fn keys(properties: &Properties, scope: &str) -> Result<Option<AwsCredential>> {
    let names = ["access-key-id", "secret-access-key", "session-token"];
    credential(names.map(|name| properties.get(&format!("{scope}.{name}"))))
}

fn credential([id, secret, token]: [Option<&str>; 3]) -> Result<Option<AwsCredential>> {
    match (id, secret) {
        (Some(id), Some(secret)) => Ok(Some(AwsCredential {
            key_id: header_text("access key id", id)?,
            secret_key: secret.trim().to_owned(),
            token: token.map(|token| header_text("session token", token)).transpose()?,
        })),
        (None, None) => Ok(None),
        _ => Err(Error::invalid("an access key id and a secret access key must come together")),
    }
}

fn with_encryption(builder: AmazonS3Builder, properties: &Properties) -> Result<AmazonS3Builder> {
    let (kind, key_name) = match properties.parse::<String>("s3.sse.type")?.as_deref() {
        None | Some("none") => return Ok(builder),
        Some("s3") => ("AES256", None),
        Some("kms") => ("aws:kms", Some("aws_sse_kms_key_id")),
        Some("dsse-kms") => ("aws:kms:dsse", Some("aws_sse_kms_key_id")),
        Some("custom") => ("sse-c", Some("aws_sse_customer_key_base64")),
        Some(_) => {
            return Err(Error::invalid("s3.sse.type must be none, s3, kms, dsse-kms or custom"));
        }
    };
    let mut settings = [("aws_server_side_encryption", kind)]
        .into_iter()
        .chain(key_name.zip(properties.get("s3.sse.key")));
    settings.try_fold(builder, |builder, (key, value)| {
        Ok(builder.with_config(key.parse().or_invalid()?, value))
    })
}

fn profile_name(properties: &Properties) -> Option<String> {
    let named = properties.first(&["s3.profile-name", "client.profile-name"]);
    named.map(str::to_owned).or_else(|| variable("AWS_PROFILE"))
}

/// The chosen profile's lines in `~/.aws/config` and `~/.aws/credentials`.
fn profile(properties: &Properties) -> Properties {
    let name = profile_name(properties).unwrap_or("default".to_owned());
    let mut found = Properties::default();
    for (moved, file) in
        [("AWS_CONFIG_FILE", ".aws/config"), ("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials")]
    {
        let path =
            variable(moved).map(PathBuf::from).or(std::env::home_dir().map(|it| it.join(file)));
        let text = path.and_then(|path| std::fs::read_to_string(path).ok()).unwrap_or_default();
        let mut is_chosen = false;
        for line in text.lines().map(str::trim) {
            if let Some(heading) = line.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
                is_chosen = heading.strip_prefix("profile ").unwrap_or(heading).trim() == name;
            } else if let Some((key, value)) = line.split_once('=').filter(|_| is_chosen) {
                found.set(key.trim(), value.trim());
            }
        }
    }
    found
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
