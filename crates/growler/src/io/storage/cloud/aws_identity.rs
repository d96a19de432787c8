//! Choosing the credentials that sign requests to AWS. All parts of a credential come from one
//! source, and options take precedence over the environment.

use std::sync::Arc;

use growler_format::{Error, Result};
use object_store::StaticCredentialProvider;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential};

use super::aws_profile::Profile;
use super::{NativeOptions, header_text};
use crate::io::connection::ConnectionOptions;

const KEYS: [Key; 3] = [Key::AccessKeyId, Key::SecretAccessKey, Key::Token];

/// The service whose requests are signed.
#[derive(Clone, Copy)]
pub(super) enum Service {
    S3,
    #[cfg(feature = "rest")]
    RestCatalog,
}

/// A group of options that can supply AWS credentials.
enum Source {
    /// `PREFIX.access-key-id`, with its secret and session token, for a prefix such as `s3`.
    Keys(&'static str),
    /// `aws_access_key_id`, with its secret and session token.
    NativeKeys,
    Profile(&'static str),
}

impl Service {
    /// The prefix of the service's own options.
    pub(super) fn scope(self) -> &'static str {
        match self {
            Self::S3 => "s3",
            #[cfg(feature = "rest")]
            Self::RestCatalog => "rest",
        }
    }

    /// Lists where to look for credentials, in order of precedence. The service's own options come
    /// first.
    fn sources(self) -> [Source; 5] {
        use Source::{Keys, NativeKeys, Profile};
        let s3 = Profile("s3.profile-name");
        let client = Profile("client.profile-name");
        match self {
            Self::S3 => [Keys("s3"), NativeKeys, s3, Keys("client"), client],
            #[cfg(feature = "rest")]
            Self::RestCatalog => [Keys("rest"), Keys("client"), client, NativeKeys, s3],
        }
    }

    pub(super) fn profile(self, options: &ConnectionOptions) -> Profile {
        Profile::read(self.sources().iter().find_map(|source| match source {
            Source::Profile(key) => options.get(key),
            _ => None,
        }))
    }
}

/// Whether the setting `key` affects which credentials sign requests. If such a setting comes from
/// an environment variable, only [`with_identity`] may pass it to a client.
pub(super) fn is_identity(key: &Key) -> bool {
    is_role(key) || KEYS.contains(key) || *key == Key::SkipSignature
}

fn is_role(key: &Key) -> bool {
    matches!(
        key,
        Key::WebIdentityTokenFile
            | Key::RoleArn
            | Key::ContainerCredentialsRelativeUri
            | Key::ContainerCredentialsFullUri
            | Key::ContainerAuthorizationTokenFile
    )
}

/// Gives the builder the first credentials found in the options, the environment or the profile, in
/// that order. If there are none, the client asks the container or the machine for its role.
pub(super) fn with_identity(
    mut builder: AmazonS3Builder,
    service: Service,
    options: &ConnectionOptions,
    native: &NativeOptions<Key>,
    profile: &Profile,
) -> Result<AmazonS3Builder> {
    // Refuse options that ask to assume a role. The caller's options were checked earlier, but
    // `options` now also includes those that a REST catalog sent.
    let roles = ["s3.role-arn", "client.role-arn", "client.assume-role.arn"];
    if let Some(key) = roles.iter().find(|key| options.get(key).is_some()) {
        return Err(Error::unsupported(format!(
            "option {key} is not supported; give the role's temporary keys"
        )));
    }
    for source in service.sources() {
        let keys = match source {
            Source::Keys(scope) => keys(options, scope)?,
            Source::NativeKeys => credential(KEYS.map(|key| native.option(&key)))?,
            Source::Profile(key) if options.get(key).is_some() => credential(profile.keys()?)?,
            Source::Profile(_) => None,
        };
        if let Some(keys) = keys {
            return Ok(with_keys(builder, keys));
        }
    }

    for (key, value) in native.iter().filter(|(key, _)| is_role(key)) {
        builder = builder.with_config(*key, value);
    }
    let has = |key| builder.get_config_value(&key).is_some();
    let has_web_identity = has(Key::WebIdentityTokenFile) && has(Key::RoleArn);
    let role_option = native.option(&Key::RoleArn).or(native.option(&Key::WebIdentityTokenFile));
    if role_option.is_some() && !has_web_identity {
        let message = "aws_role_arn and aws_web_identity_token_file must come together";
        return Err(Error::invalid(message));
    }
    if native.options.iter().any(|(key, _)| is_role(key)) {
        return Ok(builder);
    }
    if let Some(skip) = native.variable(&Key::SkipSignature)
        && native.option(&Key::SkipSignature).is_none()
    {
        builder = builder.with_config(Key::SkipSignature, skip);
    }
    let keys = match KEYS.map(|key| native.variable(&key)) {
        [None, None, _] if has_web_identity => None,
        [None, None, _] => credential(profile.keys()?)?,
        given => credential(given)?,
    };
    Ok(keys.into_iter().fold(builder, with_keys))
}

fn with_keys(builder: AmazonS3Builder, keys: AwsCredential) -> AmazonS3Builder {
    builder.with_credentials(Arc::new(StaticCredentialProvider::new(keys)))
}

/// Reads the access keys from the options whose names start with `scope`.
pub(super) fn keys(options: &ConnectionOptions, scope: &str) -> Result<Option<AwsCredential>> {
    let names = ["access-key-id", "secret-access-key", "session-token"];
    credential(names.map(|name| options.get(&format!("{scope}.{name}"))))
}

fn credential(parts: [Option<&str>; 3]) -> Result<Option<AwsCredential>> {
    match parts {
        [Some(id), Some(secret), token] => Ok(Some(AwsCredential {
            key_id: header_text("access key id", id)?,
            secret_key: secret.trim().to_owned(),
            token: token.map(|token| header_text("session token", token)).transpose()?,
        })),
        [None, None, None] => Ok(None),
        _ => Err(Error::invalid(
            "an access key id, its secret access key and any session token must come together",
        )),
    }
}
