//! Signing a catalog's requests with AWS's SigV4.

use growler_format::{Error, Result};
use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use object_store::client::HttpRequest;
use reqwest::header::AUTHORIZATION;

use super::Aws;
use crate::io::failure::WithKind;
use crate::io::storage::describe;

pub(crate) struct AwsSigner {
    credentials: AwsCredentialProvider,
    pub(crate) region: String,
    signing_name: String,
}

impl AwsSigner {
    /// `region_option` is the option to suggest if nothing sets a region.
    pub(crate) async fn new(
        aws: &Aws<'_>,
        signing_name: &str,
        region_option: &str,
    ) -> Result<Self> {
        if !signing_name.chars().all(|c| c.is_ascii_graphic()) {
            return Err(Error::invalid(format!("`{signing_name}` is no AWS service")));
        }
        let no_region = || Error::invalid(format!("SigV4 needs {region_option}, or AWS_REGION"));
        Ok(Self {
            credentials: aws.credentials().await?,
            region: aws.region()?.ok_or_else(no_region)?,
            signing_name: signing_name.to_owned(),
        })
    }

    /// Signs the request. Returns the AWS session token, if one was used, so that the caller can
    /// redact it from error messages.
    pub(crate) async fn sign(&self, request: &mut reqwest::Request) -> Result<Option<String>> {
        let body = request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default();
        let mut copy = HttpRequest::new(body.to_vec().into());
        *copy.method_mut() = request.method().clone();
        *copy.uri_mut() = request.url().as_str().parse().or_invalid()?;
        *copy.headers_mut() = std::mem::take(request.headers_mut());
        // SigV4 overwrites the `Authorization` header, so move the bearer token to
        // `Original-Authorization`, as Iceberg's Java client does.
        if let Some(bearer) = copy.headers_mut().remove(AUTHORIZATION) {
            copy.headers_mut().insert("original-authorization", bearer);
        }
        let credential = self.credentials.get_credential().await.map_err(describe)?;
        let authorizer = AwsAuthorizer::new(&credential, &self.signing_name, &self.region);
        authorizer.try_authorize(&mut copy, None).map_err(describe)?;
        *request.headers_mut() = std::mem::take(copy.headers_mut());
        Ok(credential.token.clone())
    }
}
