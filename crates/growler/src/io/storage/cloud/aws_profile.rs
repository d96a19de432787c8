//! Reading an AWS profile from `~/.aws/config` and `~/.aws/credentials`.

use std::path::PathBuf;

use growler_format::{Error, Result};

use super::variable;
use crate::io::connection::ConnectionOptions;

pub(super) struct Profile {
    name: String,
    /// Whether an option or an environment variable named the profile.
    is_chosen: bool,
    config: Option<ConnectionOptions>,
    credentials: Option<ConnectionOptions>,
    /// The section of the config file in which the profile keeps its endpoints.
    services: Option<ConnectionOptions>,
}

impl Profile {
    /// Reads the profile called `name`. If `name` is `None`, reads the profile that the environment
    /// names, as in `AWS_PROFILE`, or else the default profile.
    pub(super) fn read(name: Option<&str>) -> Self {
        let chosen = (name.map(str::to_owned))
            .or_else(|| variable("AWS_PROFILE"))
            .or_else(|| variable("AWS_DEFAULT_PROFILE"));
        let is_chosen = chosen.is_some();
        let name = chosen.unwrap_or_else(|| "default".to_owned());

        let config_file = read_file("AWS_CONFIG_FILE", ".aws/config");
        let config = section(&config_file, |heading| {
            is_heading_of(heading, "profile", &name) || (heading == "default" && name == "default")
        });
        let services = config.as_ref().and_then(|config| config.get("services")).and_then(|name| {
            section(&config_file, |heading| is_heading_of(heading, "services", name))
        });
        let credentials_file = read_file("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials");
        let credentials = section(&credentials_file, |heading| heading == name);
        Self { name, is_chosen, config, credentials, services }
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.sections().find_map(|section| section.get(key))
    }

    pub(super) fn s3_endpoint(&self) -> Option<&str> {
        let own = self.services.as_ref().and_then(|services| services.get("s3.endpoint_url"));
        own.or_else(|| self.get("endpoint_url"))
    }

    /// Returns the key id, the secret and the session token, all from one file.
    ///
    /// Fails if the profile uses a role. A profile without keys fails too, if it was chosen by name
    /// or if it signs in by another method, such as `credential_process`.
    pub(super) fn keys(&self) -> Result<[Option<&str>; 3]> {
        let name = &self.name;
        if self.is_chosen && self.sections().next().is_none() {
            return Err(Error::invalid(format!(
                "there is no AWS profile `{name}`: the credentials file has no heading [{name}], \
                 and the config file no [profile {name}]"
            )));
        }
        let has_any = |keys: [&str; 2]| keys.iter().any(|key| self.get(key).is_some());
        let names = ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"];
        let holder = self.sections().find(|section| section.first(&names[..2]).is_some());
        let fault = match holder {
            // In a profile with a role, any keys are only for assuming that role. Signing with them
            // would use the wrong identity, so the profile is refused.
            _ if has_any(["role_arn", "sso_account_id"]) => "is that of a role",
            None if self.is_chosen || has_any(["credential_process", "login_session"]) => {
                "holds no access keys"
            }
            _ => return Ok(names.map(|key| holder?.get(key))),
        };
        Err(Error::unsupported(format!(
            "AWS profile `{name}` {fault}; \
             `aws configure export-credentials --format env` gives the keys of a role or sign-on"
        )))
    }

    fn sections(&self) -> impl Iterator<Item = &ConnectionOptions> {
        self.credentials.iter().chain(&self.config)
    }
}

/// Reads the file that the environment variable `variable_name` names, or else `in_home` in the
/// home folder. A file that cannot be opened counts as empty, as in AWS's own tools.
fn read_file(variable_name: &str, in_home: &str) -> String {
    let home = std::env::home_dir().unwrap_or_default();
    let path = match variable(variable_name) {
        Some(path) => path.strip_prefix("~/").map_or(PathBuf::from(&path), |it| home.join(it)),
        None => home.join(in_home),
    };
    String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned()
}

/// Whether the heading is like `profile prod` or `profile "prod"`.
fn is_heading_of(heading: &str, kind: &str, name: &str) -> bool {
    heading
        .split_once(char::is_whitespace)
        .is_some_and(|(first, rest)| first == kind && rest.trim().trim_matches(['"', '\'']) == name)
}

/// Reads the settings under the last heading that `is_wanted` accepts. A setting that is indented
/// under `s3 =` gets a key like `s3.endpoint_url`.
fn section(text: &str, is_wanted: impl Fn(&str) -> bool) -> Option<ConnectionOptions> {
    let mut found = None;
    let mut is_inside = false;
    let mut parent: Option<(usize, String)> = None;
    for line in text.trim_start_matches('\u{feff}').lines() {
        let indent = line.len() - line.trim_start().len();
        let line = line.trim();
        if let Some(rest) = line.strip_prefix('[') {
            // Even a broken heading ends the section above it.
            is_inside = rest.split_once(']').is_some_and(|(heading, _)| is_wanted(heading.trim()));
            parent = None;
            if is_inside {
                found = Some(ConnectionOptions::default());
            }
        } else if is_inside
            && !line.starts_with(['#', ';'])
            && let Some((key, value)) = line.split_once(['=', ':'])
            && let Some(settings) = &mut found
        {
            let key = key.trim().to_ascii_lowercase();
            // No value that Growler reads contains a space, so anything after the first word is
            // dropped as a comment.
            let value = value.split_whitespace().next().filter(|it| !it.starts_with(['#', ';']));
            let value = value.unwrap_or_default();
            match &parent {
                Some((outer, name)) if indent > *outer => {
                    settings.set(format!("{name}.{key}"), value)
                }
                _ => {
                    parent = value.is_empty().then(|| (indent, key.clone()));
                    settings.set(key, value);
                }
            }
        }
    }
    found
}
