//! Choosing the credentials that sign requests to AWS. All parts of a credential come from one
//! source. If that source fails, no other is tried, since that could act under another identity.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_config::ecs::EcsCredentialsProvider;
use aws_config::imds::credentials::ImdsCredentialsProvider;
use aws_config::meta::credentials::CredentialsProviderChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::web_identity_token::{StaticConfiguration, WebIdentityTokenCredentialsProvider};
use aws_config::{BehaviorVersion, Region, imds};
use aws_credential_types::Credentials;
use aws_credential_types::credential_fn::provide_credentials_fn;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider as Provider};
use growler_format::{Error, Result};
use object_store::aws::{
    AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential, AwsCredentialProvider,
};

use super::renewal::{Renewed, with_causes};
use super::{Aws, Service};
use crate::io::connection::ConnectionOptions;
use crate::io::failure::WithKind;
use crate::io::storage::cloud::header_text;
use crate::io::storage::cloud::http::Connector;

const KEYS: [Key; 3] = [Key::AccessKeyId, Key::SecretAccessKey, Key::Token];
const CONTAINER: [Key; 3] = [
    Key::ContainerCredentialsRelativeUri,
    Key::ContainerCredentialsFullUri,
    Key::ContainerAuthorizationTokenFile,
];
/// The profile settings that supply an identity.
const PROFILE_IDENTITY: [&str; 8] = [
    "aws_access_key_id",
    "aws_secret_access_key",
    "role_arn",
    "sso_account_id",
    "sso_role_name",
    "credential_process",
    "login_session",
    "web_identity_token_file",
];
const SESSION_NAME: &str = "growler";

/// A group of options that can supply AWS credentials.
enum Source {
    /// `PREFIX.access-key-id`, with its secret and session token, for a prefix such as `s3`.
    Keys(&'static str),
    /// `aws_access_key_id`, with its secret and session token.
    NativeKeys,
    Profile(&'static str),
}

impl Service {
    /// Lists where to look for credentials, in order of precedence. The service's own options come
    /// first.
    fn sources(self) -> Vec<Source> {
        use Source::{Keys, NativeKeys, Profile};
        let s3 = Profile("s3.profile-name");
        let client = Profile("client.profile-name");
        match self {
            Self::S3 => vec![Keys("s3"), NativeKeys, s3, Keys("client"), client],
            #[cfg(feature = "rest")]
            Self::RestCatalog => vec![Keys("rest"), Keys("client"), client, NativeKeys, s3],
            #[cfg(feature = "glue")]
            Self::Glue => {
                vec![Keys("glue"), Profile("glue.profile-name"), Keys("client"), client, NativeKeys]
            }
        }
    }

    pub(super) fn profile_in(self, options: &ConnectionOptions) -> Option<&str> {
        self.sources().iter().find_map(|source| match source {
            Source::Profile(key) => options.get(key),
            _ => None,
        })
    }
}

/// Whether the setting `key` affects which identity signs requests. This module handles such
/// settings, so they are not passed on to the S3 client.
pub(crate) fn is_identity(key: &Key) -> bool {
    KEYS.contains(key)
        || CONTAINER.contains(key)
        || matches!(key, Key::WebIdentityTokenFile | Key::RoleArn | Key::SkipSignature)
}

impl Aws<'_> {
    /// Whether the options give keys, a profile or a role for the service.
    pub(crate) fn has_identity_option(&self) -> bool {
        let scopes = [self.service.scope(), "client"];
        scopes.iter().any(|scope| self.options.get(&format!("{scope}.access-key-id")).is_some())
            || self.service.profile_in(self.options).is_some()
            || self.native.options.iter().any(|(key, _)| is_identity(key))
            || self.role_option("role-arn", "arn").is_some()
    }

    /// Returns the service's credentials, which are fetched at first use and renewed as they
    /// expire.
    pub(crate) async fn credentials(&self) -> Result<AwsCredentialProvider> {
        let own = match self.of_options()? {
            Some(provider) => provider,
            None => self.of_environment()?,
        };
        Ok(Arc::new(Renewed::new(self.in_role(own).await?)))
    }

    fn of_options(&self) -> Result<Option<Provider>> {
        for source in self.service.sources() {
            let keys = match source {
                Source::Keys(scope) => keys(self.options, scope)?,
                Source::NativeKeys => credential(KEYS.map(|key| self.native.option(&key)))?,
                Source::Profile(key) if self.options.get(key).is_some() => {
                    return self.of_profile();
                }
                Source::Profile(_) => None,
            };
            if let Some(keys) = keys {
                return Ok(Some(fixed(keys)));
            }
        }
        let parts = [Key::RoleArn, Key::WebIdentityTokenFile];
        if parts.iter().all(|key| self.native.option(key).is_none()) {
            let has_container = self.native.options.iter().any(|(key, _)| CONTAINER.contains(key));
            return has_container.then(|| self.of_container_options()).transpose();
        }
        let message = "aws_role_arn and aws_web_identity_token_file must come together";
        self.of_web_identity()?.ok_or_else(|| Error::invalid(message)).map(Some)
    }

    fn of_environment(&self) -> Result<Provider> {
        if let given @ ([Some(_), ..] | [_, Some(_), _]) = KEYS.map(|it| self.native.variable(&it))
            && let Some(keys) = credential(given)?
        {
            return Ok(fixed(keys));
        }
        if let Some(provider) = self.of_web_identity()? {
            return Ok(provider);
        }
        if let Some(provider) = self.of_profile()? {
            return Ok(provider);
        }
        let config = self.provider_config()?;
        let container = EcsCredentialsProvider::builder().configure(&config).build();
        let mut client = imds::Client::builder().configure(&config);
        if let Some(endpoint) = self.setting(Key::MetadataEndpoint) {
            client = client.endpoint(endpoint).map_err(Error::invalid)?;
        }
        let machine = ImdsCredentialsProvider::builder().configure(&config);
        let machine = machine.imds_client(client.build()).build();
        let chain = CredentialsProviderChain::first_try("the container's role", container);
        Ok(Provider::new(chain.or_else("the machine's role", machine)))
    }

    fn setting(&self, key: Key) -> Option<&str> {
        self.native.option(&key).or(self.native.variable(&key))
    }

    fn of_web_identity(&self) -> Result<Option<Provider>> {
        let setting = |key| self.setting(key);
        let Some((role, file)) = setting(Key::RoleArn).zip(setting(Key::WebIdentityTokenFile))
        else {
            return Ok(None);
        };
        let identity = StaticConfiguration {
            web_identity_token_file: file.into(),
            role_arn: role.to_owned(),
            session_name: setting(Key::RoleSessionName).unwrap_or(SESSION_NAME).to_owned(),
        };
        let builder = WebIdentityTokenCredentialsProvider::builder().static_configuration(identity);
        Ok(Some(Provider::new(builder.configure(&self.provider_config()?).build())))
    }

    /// Returns the profile's credentials. Returns `None` only if no profile was chosen and the
    /// default profile has no identity.
    fn of_profile(&self) -> Result<Option<Provider>> {
        let profiles = self.profiles()?;
        let name = profiles.selected_profile();
        let has_identity = PROFILE_IDENTITY.iter().any(|key| profiles.get(key).is_some());
        match (has_identity, &self.chosen_profile, profiles.get_profile(name)) {
            (true, ..) => {
                let builder = ProfileFileCredentialsProvider::builder().profile_name(name);
                let provider = Provider::new(builder.configure(&self.provider_config()?).build());
                Ok(Some(naming_profile(provider, name.to_owned())))
            }
            (false, None, _) => Ok(None),
            (false, Some(_), Some(_)) => Err(Error::invalid(format!(
                "AWS profile `{name}` holds no access keys, role, sign-on or credential_process"
            ))),
            (false, Some(_), None) => Err(Error::invalid(format!(
                "there is no AWS profile `{name}`: the credentials file has no heading [{name}], \
                 and the config file no [profile {name}]"
            ))),
        }
    }

    /// Gets a container's credentials through `object_store`, because `aws-config` reads the
    /// container's address only from environment variables, not from options.
    fn of_container_options(&self) -> Result<Provider> {
        // `object_store` needs either the relative URI, or both the full URI and the token file.
        // Otherwise it would sign with the machine's role.
        let [relative, full, token] = CONTAINER.map(|key| self.setting(key).is_some());
        if !(relative || full && token) {
            let message = "aws_container_credentials_full_uri and \
                aws_container_authorization_token_file must come together";
            return Err(Error::invalid(message));
        }
        let builder = AmazonS3Builder::new().with_http_connector(Connector::plain());
        let settings = self.native.iter().filter(|(key, _)| CONTAINER.contains(key));
        let builder = settings.fold(builder, |it, (key, value)| it.with_config(*key, value));
        let source = builder.with_bucket_name("unused").build().or_invalid()?.credentials().clone();
        Ok(Provider::new(provide_credentials_fn(move || {
            let source = source.clone();
            async move {
                let keys =
                    source.get_credential().await.map_err(CredentialsError::provider_error)?;
                // `object_store` does not report when the credentials expire, but renews them five
                // minutes early. So it is safe to treat them as valid for one more minute.
                let expiry = Some(SystemTime::now() + Duration::from_secs(60));
                let AwsCredential { key_id, secret_key, token } = &*keys;
                Ok(Credentials::new(key_id, secret_key, token.clone(), expiry, "the container"))
            }
        })))
    }

    /// Reads a setting of the role to assume, under pyiceberg's name or Java's.
    fn role_option(&self, of_pyiceberg: &str, of_java: &str) -> Option<&str> {
        self.options.first(&[
            &format!("{}.{of_pyiceberg}", self.service.scope()),
            &format!("client.{of_pyiceberg}"),
            &format!("client.assume-role.{of_java}"),
        ])
    }

    /// If the options name a role, returns a provider that assumes it using the credentials `own`.
    /// Otherwise returns `own`.
    async fn in_role(&self, own: Provider) -> Result<Provider> {
        let Some(role) = self.role_option("role-arn", "arn") else { return Ok(own) };
        let region = match self.options.get("client.assume-role.region") {
            Some(region) => Region::new(region.to_owned()),
            None => self.sts_region()?,
        };
        let mut loader = aws_config::defaults(BehaviorVersion::latest()).region(region);
        if let Some(name) = &self.chosen_profile {
            loader = loader.profile_name(name);
        }
        let mut builder = AssumeRoleProvider::builder(role)
            .session_name(
                self.role_option("role-session-name", "session-name").unwrap_or(SESSION_NAME),
            )
            .configure(&loader.credentials_provider(own).load().await);
        if let Some(id) = self.options.get("client.assume-role.external-id") {
            builder = builder.external_id(id);
        }
        if let Some(seconds) = self.options.parse::<u16>("client.assume-role.timeout-sec")? {
            builder = builder.session_length(Duration::from_secs(seconds.into()));
        }
        Ok(Provider::new(builder.build().await))
    }

    /// STS gives the same credentials in every region, so any will do if none is set.
    fn sts_region(&self) -> Result<Region> {
        Ok(Region::new(self.region()?.unwrap_or_else(|| "us-east-1".to_owned())))
    }

    fn provider_config(&self) -> Result<ProviderConfig> {
        let config = ProviderConfig::without_region().with_region(Some(self.sts_region()?));
        Ok(config.with_behavior_version(Some(BehaviorVersion::latest())))
    }
}

/// Wraps `provider` so that its errors name the profile. The user may not know that a profile is in
/// use.
fn naming_profile(provider: Provider, name: String) -> Provider {
    Provider::new(provide_credentials_fn(move || {
        let (provider, name) = (provider.clone(), name.clone());
        async move {
            let named = |error| format!("profile `{name}`: {}", with_causes(&error));
            let found = provider.provide_credentials().await;
            found.map_err(|error| CredentialsError::provider_error(named(error)))
        }
    }))
}

fn fixed(AwsCredential { key_id, secret_key, token }: AwsCredential) -> Provider {
    Provider::new(Credentials::new(key_id, secret_key, token, None, "fixed keys"))
}

/// Reads the access keys from the options whose names start with `scope`.
pub(crate) fn keys(options: &ConnectionOptions, scope: &str) -> Result<Option<AwsCredential>> {
    let names = ["access-key-id", "secret-access-key", "session-token"];
    credential(names.map(|name| options.get(&format!("{scope}.{name}"))))
}

pub(super) fn credential(parts: [Option<&str>; 3]) -> Result<Option<AwsCredential>> {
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
