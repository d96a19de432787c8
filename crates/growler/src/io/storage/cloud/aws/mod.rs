//! Finding the region, endpoint and credentials for an AWS service. The caller's options come
//! first, then the environment, and then the profile. The `aws-config` crate fetches credentials.

mod identity;
mod renewal;
#[cfg(any(feature = "rest", feature = "glue"))]
mod signer;

use aws_config::profile::ProfileSet;
use aws_runtime::env_config::EnvConfigValue;
use growler_format::{Error, Result};
use object_store::aws::AmazonS3ConfigKey as Key;

pub(super) use identity::{is_identity, keys};
#[cfg(any(feature = "rest", feature = "glue"))]
pub(crate) use signer::AwsSigner;

use super::{NativeOptions, variable};
use crate::io::connection::ConnectionOptions;

/// The service whose requests are signed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Service {
    S3,
    #[cfg(feature = "rest")]
    RestCatalog,
    #[cfg(feature = "glue")]
    Glue,
}

impl Service {
    /// The prefix of the service's own options.
    fn scope(self) -> &'static str {
        match self {
            Self::S3 => "s3",
            #[cfg(feature = "rest")]
            Self::RestCatalog => "rest",
            #[cfg(feature = "glue")]
            Self::Glue => "glue",
        }
    }
}

/// Everything that the options, the environment and the profile say about one service.
pub(crate) struct Aws<'a> {
    service: Service,
    options: &'a ConnectionOptions,
    pub(super) native: NativeOptions<Key>,
    /// The profile that an option or an environment variable names.
    chosen_profile: Option<String>,
    /// The profiles in `~/.aws`. An error in reading them is reported only when a profile is
    /// needed.
    profiles: Result<ProfileSet, String>,
}

impl<'a> Aws<'a> {
    pub(crate) async fn read(service: Service, options: &'a ConnectionOptions) -> Self {
        let chosen_profile = (service.profile_in(options).map(str::to_owned))
            .or_else(|| variable("AWS_PROFILE"))
            .or_else(|| variable("AWS_DEFAULT_PROFILE"));
        let (disk, environment, files) = Default::default();
        let name = chosen_profile.clone().map(Into::into);
        let profiles = aws_config::profile::load(&disk, &environment, &files, name).await;
        Self {
            service,
            options,
            native: NativeOptions::read("aws_", options),
            chosen_profile,
            profiles: profiles.map_err(|error| renewal::with_causes(&error)),
        }
    }

    fn profiles(&self) -> Result<&ProfileSet> {
        let unreadable = |cause| Error::invalid(format!("AWS's profiles cannot be read: {cause}"));
        self.profiles.as_ref().map_err(unreadable)
    }

    pub(crate) fn region(&self) -> Result<Option<String>> {
        let scope = self.service.scope();
        let own = [format!("{scope}.signing-region"), format!("{scope}.region")];
        let native = |key| self.native.option(&key).or(self.native.variable(&key));
        let given = self.options.first(&[&own[0], &own[1], "client.region"]);
        let region = match given.or(native(Key::Region)).or(native(Key::DefaultRegion)) {
            Some(region) => Some(region),
            None => self.profiles()?.get("region"),
        };
        match region {
            Some(text) if !is_region(text) => Err(Error::invalid(format!("`{text}` is no region"))),
            _ => Ok(region.map(str::to_owned)),
        }
    }

    /// Returns the endpoint that `option` sets, or else the one that AWS's variables or the profile
    /// set for the service with the id `service_id`.
    pub(crate) fn endpoint(&self, option: &[&str], service_id: &str) -> Result<Option<String>> {
        let setting = EnvConfigValue::new().env("AWS_ENDPOINT_URL").profile("endpoint_url");
        let setting = setting.service_id(service_id);
        let environment = Default::default();
        let find = |profiles| setting.load(&environment, profiles).map(|(url, _)| url.into_owned());
        let older = variable("AWS_ENDPOINT").filter(|_| self.service == Service::S3);
        match self.options.first(option).map(str::to_owned).or(find(None)).or(older) {
            None => Ok(find(Some(self.profiles()?))),
            found => Ok(found),
        }
    }
}

pub(crate) fn is_region(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

/// The URL at which AWS itself runs a service.
#[cfg(any(feature = "rest", feature = "glue"))]
pub(crate) fn public_endpoint(service_id: &str, region: &str) -> String {
    let country = if region.starts_with("cn-") { ".cn" } else { "" };
    format!("https://{service_id}.{region}.amazonaws.com{country}")
}
