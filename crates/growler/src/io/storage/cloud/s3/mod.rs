//! Connecting to Amazon S3 and to S3-compatible stores.

mod requests;

use std::sync::{Arc, Mutex};

use growler_format::{Error, Result};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::client::HttpClient;
use object_store::{ClientConfigKey, ObjectStore};

use self::requests::{S3Requests, Signing};
use super::aws::{Aws, Service, is_identity, keys};
use super::http::Connector;
use super::{Bucket, is_http};
use crate::io::connection::{ConnectionOptions, is_on};
use crate::io::failure::WithKind;

const ENDPOINT_OPTIONS: [&str; 4] =
    ["s3.endpoint", "aws_endpoint_url_s3", "aws_endpoint_url", "aws_endpoint"];

pub(super) async fn connect(bucket: &Bucket<'_>) -> Result<Arc<dyn ObjectStore>> {
    let options = &bucket.options;
    let aws = Aws::read(Service::S3, options).await;
    // Turn bulk deletes off, since some stores lack them and Growler deletes one file at a time.
    let mut builder = AmazonS3Builder::new().with_disable_bulk_delete(true);
    for (key, value) in aws.native.iter().filter(|(key, _)| !is_identity(key)) {
        builder = builder.with_config(*key, value);
    }
    // This region is only a first guess. If it is wrong, S3's first reply names the right one.
    let region = aws.region()?.unwrap_or_else(|| "us-east-1".to_owned());
    builder = builder.with_bucket_name(bucket.name).with_region(&region);

    let signing = signing(bucket, &aws).await?;
    builder = match &signing {
        Signing::Keys(keys) => builder.with_credentials(keys.clone()),
        Signing::None | Signing::Remote(_) => builder.with_skip_signature(true),
    };
    builder = builder.with_http_connector(Connector(Box::new(move |http| {
        HttpClient::new(S3Requests {
            http,
            signing: signing.clone(),
            assumed_region: region.clone(),
            real_region: Mutex::default(),
        })
    })));

    let is_virtual = options.flag("s3.force-virtual-addressing")?
        || options.parse("s3.path-style-access")? == Some(false);
    if is_virtual {
        builder = builder.with_virtual_hosted_style_request(true);
    }
    if let Some(mut endpoint) = aws.endpoint(&ENDPOINT_OPTIONS, "s3")? {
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

/// Whether a custom endpoint is set, which suggests a store other than Amazon's.
pub(super) async fn has_own_endpoint(options: &ConnectionOptions) -> bool {
    !matches!(Aws::read(Service::S3, options).await.endpoint(&ENDPOINT_OPTIONS, "s3"), Ok(None))
}

/// Chooses how to sign requests. The order of precedence is: keys that a catalog vends, an identity
/// in the options, the catalog's remote signer, and an identity in the environment.
async fn signing(bucket: &Bucket<'_>, aws: &Aws<'_>) -> Result<Signing> {
    if let Some(vended) = bucket.vended(|grant| keys(grant, "s3"))? {
        return Ok(Signing::Keys(vended));
    }
    let has_own = aws.has_identity_option();
    let skips = (aws.native.option(&Key::SkipSignature))
        .or(aws.native.variable(&Key::SkipSignature).filter(|_| !has_own));
    if bucket.options.flag("s3.anonymous")? || skips.is_some_and(|it| is_on(it) && it != "0") {
        return Ok(Signing::None);
    }
    match bucket.signer.filter(|_| !has_own) {
        Some(signer) => Ok(Signing::Remote(signer.clone())),
        None => aws.credentials().await.map(Signing::Keys),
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
