//! Connecting to Amazon S3 and to S3-compatible stores.

use std::sync::Arc;

use growler_format::{Error, Result};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::{ClientConfigKey, ObjectStore};

use super::aws_identity::{Service, is_identity, keys, with_identity};
use super::aws_profile::Profile;
use super::http::SameOrigin;
use super::{Bucket, NativeOptions, is_http, variable};
use crate::io::connection::ConnectionOptions;
use crate::io::failure::WithKind;

pub(super) fn connect(bucket: &Bucket<'_>) -> Result<Arc<dyn ObjectStore>> {
    let options = &bucket.options;
    let native = NativeOptions::read("aws_", options);
    let profile = Service::S3.profile(options);
    let mut builder = in_region(Service::S3, options, &native, &profile)?;
    builder = match bucket.vended(|grant| keys(grant, "s3"))? {
        Some(vended) => builder.with_credentials(vended),
        None if options.flag("s3.anonymous")? => builder.with_skip_signature(true),
        None => with_identity(builder, Service::S3, options, &native, &profile)?,
    };
    builder = builder.with_bucket_name(bucket.name);

    let is_virtual = options.flag("s3.force-virtual-addressing")?
        || options.parse("s3.path-style-access")? == Some(false);
    if is_virtual {
        builder = builder.with_virtual_hosted_style_request(true);
    }
    if let Some(mut endpoint) = endpoint(options) {
        builder = builder.with_allow_http(is_http(&endpoint)?);
        let has_domain = url::Url::parse(&endpoint).is_ok_and(|url| url.domain().is_some());
        match (is_virtual, has_domain) {
            (true, true) => endpoint = endpoint.replacen("://", &format!("://{}.", bucket.name), 1),
            (true, false) => builder = builder.with_virtual_hosted_style_request(false),
            (false, _) => {}
        }
        builder = builder.with_config(Key::S3Endpoint, endpoint.trim_end_matches('/'));
    }

    if let Some(proxy) = options.get("s3.proxy-uri") {
        builder = builder.with_proxy_url(proxy);
    }
    for (name, key) in [
        ("s3.connect-timeout", ClientConfigKey::ConnectTimeout),
        ("s3.request-timeout", ClientConfigKey::ReadTimeout),
    ] {
        if let Some(seconds) = options.parse::<f64>(name)? {
            builder = builder.with_config(Key::Client(key), format!("{:.0}ms", seconds * 1000.0));
        }
    }
    Ok(Arc::new(with_encryption(builder, options)?.build().or_invalid()?))
}

pub(super) fn endpoint(options: &ConnectionOptions) -> Option<String> {
    let own = ["s3.endpoint", "aws_endpoint_url_s3", "aws_endpoint_url", "aws_endpoint"];
    let of_environment = || own[1..].iter().find_map(|key| variable(&key.to_ascii_uppercase()));
    let of_profile = || Service::S3.profile(options).s3_endpoint().map(str::to_owned);
    options.first(&own).map(str::to_owned).or_else(of_environment).or_else(of_profile)
}

/// Returns the credentials for signing a REST catalog's requests, and the region if one is set.
#[cfg(feature = "rest")]
pub(crate) fn signer(
    options: &ConnectionOptions,
) -> Result<(object_store::aws::AwsCredentialProvider, Option<String>)> {
    let service = Service::RestCatalog;
    let native = NativeOptions::read("aws_", options);
    let profile = service.profile(options);
    let builder = in_region(service, options, &native, &profile)?.with_bucket_name("unused");
    let builder = with_identity(builder, service, options, &native, &profile)?;
    let region = builder.get_config_value(&Key::Region);
    Ok((builder.build().or_invalid()?.credentials().clone(), region))
}

/// Creates a builder with the first region found in the options, the environment or the profile.
fn in_region(
    service: Service,
    options: &ConnectionOptions,
    native: &NativeOptions<Key>,
    profile: &Profile,
) -> Result<AmazonS3Builder> {
    let mut builder = AmazonS3Builder::new().with_http_connector(SameOrigin);
    let variables = native.environment.iter().filter(|(key, _)| !is_identity(key));
    for (key, value) in variables.chain(&native.options) {
        builder = builder.with_config(*key, value);
    }
    let scope = service.scope();
    let names = [&format!("{scope}.signing-region"), &format!("{scope}.region"), "client.region"];
    let region = (options.first(&names).map(str::to_owned))
        .or(builder.get_config_value(&Key::Region))
        .or(profile.get("region").map(str::to_owned));
    match region {
        Some(region) if region.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) => {
            Ok(builder.with_region(region))
        }
        Some(region) => Err(Error::invalid(format!("`{region}` is no region"))),
        None => Ok(builder),
    }
}

/// Sets up server-side encryption, from Java's options or pyiceberg's.
fn with_encryption(
    builder: AmazonS3Builder,
    options: &ConnectionOptions,
) -> Result<AmazonS3Builder> {
    let kind = match options.parse::<String>("s3.sse.type")?.as_deref() {
        None => options.get("s3.server-side-encryption"),
        Some("none") => return Ok(builder),
        Some("s3") => Some("AES256"),
        Some("kms") => Some("aws:kms"),
        Some("dsse-kms") => Some("aws:kms:dsse"),
        Some("custom") => Some("sse-c"),
        Some(_) => {
            return Err(Error::invalid("s3.sse.type must be none, s3, kms, dsse-kms or custom"));
        }
    };
    let key = match (kind, options.first(&["s3.sse.key", "s3.sse-kms-key-id"])) {
        (_, None) => None,
        (Some("aws:kms" | "aws:kms:dsse"), Some(key)) => Some(("aws_sse_kms_key_id", key)),
        (Some("sse-c"), Some(key)) => Some(("aws_sse_customer_key_base64", key)),
        (_, Some(_)) => {
            return Err(Error::invalid(
                "a key for encryption is used only if s3.sse.type is kms, dsse-kms or custom",
            ));
        }
    };
    let mut settings = kind.map(|kind| ("aws_server_side_encryption", kind)).into_iter().chain(key);
    settings.try_fold(builder, |builder, (key, value)| {
        Ok(builder.with_config(key.parse().or_invalid()?, value))
    })
}
