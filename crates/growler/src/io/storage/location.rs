//! Parsing and comparing file locations. A location is a path or a URL as Iceberg metadata stores
//! it, and is never percent-encoded.

use std::path::{Component, Path, PathBuf};

use growler_format::{Error, Result};

/// Stands for an empty segment of an object's key, as in `a//b`, in the paths that are given to
/// `object_store`.
pub(super) const EMPTY_LEVEL: &str = "\u{10FFFD}";

/// A location taken apart, so that different spellings of it compare equal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Location<'a> {
    /// The scheme and the bucket; none for a local file.
    pub(crate) remote: Option<(&'a str, &'a str)>,
    /// The path, without a trailing slash. The root's path is therefore empty.
    pub(crate) path: &'a str,
}

impl<'a> Location<'a> {
    pub(crate) fn parse(text: &'a str) -> Self {
        let is_scheme = |scheme: &str| {
            scheme.len() > 1 && scheme.chars().all(|c| c.is_ascii_alphanumeric() || c == '+')
        };
        let url = text.split_once("://").filter(|(scheme, _)| is_scheme(scheme));
        let (remote, mut path) = match url {
            Some(("file", path)) => {
                let after_host = path.strip_prefix("localhost").filter(|it| it.starts_with('/'));
                (None, after_host.unwrap_or(path))
            }
            Some((scheme, rest)) => {
                let scheme = if matches!(scheme, "s3a" | "s3n") { "s3" } else { scheme };
                let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                (Some((scheme, authority)), path)
            }
            None => (None, text.strip_prefix("file:").unwrap_or(text)),
        };
        while let Some(rest) = path.strip_prefix("./") {
            path = rest.trim_start_matches('/');
        }
        let is_here = path.is_empty() && remote.is_none();
        Self { remote, path: if is_here { "." } else { path.trim_end_matches('/') } }
    }

    /// The path relative to `folder`, if this location lies in that folder.
    pub(crate) fn within(&self, folder: &Location<'_>) -> Option<&'a str> {
        let path = self.path.strip_prefix(folder.path)?.strip_prefix('/')?;
        (self.remote == folder.remote).then_some(path)
    }

    /// A local location as an absolute path without `..`.
    pub(crate) fn local_path(&self) -> Result<PathBuf> {
        let mut resolved = PathBuf::new();
        let path = if self.path.is_empty() { "/" } else { self.path };
        for component in std::path::absolute(path)?.components() {
            if component == Component::ParentDir {
                // After a symbolic link, `..` means the parent of the link's target, so resolve
                // links before going up.
                resolved = resolved.canonicalize().unwrap_or(resolved);
                resolved.pop();
            } else {
                resolved.push(component);
            }
        }
        Ok(resolved)
    }
}

/// Normalizes a location and resolves symbolic links, so that all names of one file or folder give
/// the same text. In an object store a doubled slash is part of the key, and stays.
pub(crate) fn canonical(location: &str) -> Result<String> {
    let location = Location::parse(location);
    let Some((scheme, authority)) = location.remote else {
        let path = location.local_path()?;
        let real = path.ancestors().find_map(|existing| {
            let rest = path.strip_prefix(existing).ok()?;
            Some(existing.canonicalize().ok()?.join(rest))
        });
        let real = real.unwrap_or(path);
        return Ok(format!("file://{}", real.to_string_lossy().trim_end_matches('/')));
    };
    Ok(format!("{scheme}://{authority}{}", location.path))
}

/// Whether both locations name one folder, perhaps through symbolic links.
pub(crate) fn is_same_folder(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(Location::parse);
    let real = |location: &Location<'_>| {
        Path::new(location.path).canonicalize().ok().filter(|_| location.remote.is_none())
    };
    one == other || real(&one).is_some_and(|path| Some(path) == real(&other))
}

/// The path of `file` relative to `folder`, if the file lies in that folder.
pub(crate) fn path_within<'a>(file: &'a str, folder: &str) -> Option<&'a str> {
    Location::parse(file).within(&Location::parse(folder))
}

pub(crate) fn file_name(location: &str) -> &str {
    location.rsplit_once('/').map_or(location, |(_, name)| name)
}

/// Whether `file` lies at any depth of `folder`. Both must be in the form that `canonical` returns.
pub(crate) fn is_in(file: &str, folder: &str) -> bool {
    file.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'))
}

/// Turns a location that a user typed into the full URL that the spec asks tables to store.
pub(crate) fn absolute(text: &str) -> Result<String> {
    let location = Location::parse(text);
    if text.is_empty() {
        return Err(Error::invalid("the table's location is empty"));
    }
    if let Some((_, authority)) = location.remote {
        // Refuse `user:password@host`, since the password would be copied into every error and
        // metadata file.
        if authority.contains(':') && text.contains('@') {
            return Err(Error::invalid("a location must hold no password; give keys as options"));
        }
        return Ok(text.trim_end_matches('/').to_owned());
    }
    Ok(format!("file://{}", location.local_path()?.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_doubled_slash_does_not_make_a_path_absolute() {
        let here = format!("file://{}", std::env::current_dir().unwrap().display());
        for spelling in ["t", "./t", ".//t", "././/t/"] {
            assert_eq!(absolute(spelling).unwrap(), format!("{here}/t"));
        }
        assert_eq!(absolute("./").unwrap(), here);
        assert_eq!(absolute("/").unwrap(), "file:///");
    }
}
