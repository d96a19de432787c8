//! Looking up a catalog's connection options by its name, in the config file and the environment.

use std::collections::BTreeMap;
use std::path::PathBuf;

use growler_format::{Error, ErrorKind, Result};
use toml::{Table, Value};

use crate::io::connection::{ConnectionOptions, check_option};
use crate::io::storage::if_found;

const VARIABLE_PREFIX: &str = "GROWLER_CATALOG__";
const DEFAULT_VARIABLE: &str = "GROWLER_CATALOG";
const DEFAULT_KEY: &str = "default-catalog";

struct ConfigFile {
    default_catalog: Option<String>,
    catalogs: BTreeMap<String, ConnectionOptions>,
}

/// Returns the default catalog. `GROWLER_CATALOG` overrides the config file, and if the variable is
/// set but empty, there is no default.
pub(super) fn default_catalog() -> Result<Option<String>> {
    match std::env::var(DEFAULT_VARIABLE) {
        Ok(catalog) => Ok(Some(catalog).filter(|it| !it.is_empty())),
        Err(_) => Ok(read_file()?.default_catalog),
    }
}

fn read_file() -> Result<ConfigFile> {
    let (path, is_chosen) = file();
    let read = std::fs::read_to_string(&path).map_err(Error::from);
    let text = if is_chosen { read } else { if_found(read).map(Option::unwrap_or_default) };
    text.and_then(|text| parse(&text)).map_err(|error| error.in_file(path.display()))
}

/// Reads the options of the catalog called `name`. Environment variables override the file.
pub(super) fn named(name: &str) -> Result<ConnectionOptions> {
    let (path, _) = file();
    let in_file = |error: Error| error.in_file(path.display());
    let mut catalogs = read_file()?.catalogs;
    if let Some(options) = catalogs.get(name) {
        options.check_known().map_err(in_file)?;
    }
    for (catalog, variables) in in_environment(name)? {
        let options = catalogs.entry(catalog).or_default();
        *options = std::mem::take(options).overridden_by(&variables);
    }

    let mut options = catalogs.remove(name).ok_or_else(|| {
        let known: Vec<&str> = catalogs.keys().map(String::as_str).collect();
        let advice = match known.is_empty() {
            true => {
                "give a URI such as sqlite:catalog.db, postgres://host/db or https://host".into()
            }
            false => format!("they name {}", known.join(", ")),
        };
        let message = format!(
            "neither {} nor {VARIABLE_PREFIX}* variables name a catalog `{name}`; {advice}",
            path.display()
        );
        Error::new(ErrorKind::NotFound, message)
    })?;
    if options.get("catalog-name").is_none() {
        options.set("catalog-name", name);
    }
    Ok(options)
}

/// Returns every catalog that environment variables define. Only the catalog `name` has its options
/// filled in.
fn in_environment(name: &str) -> Result<BTreeMap<String, ConnectionOptions>> {
    let plain = |text: &str| text.to_ascii_lowercase().replace("__", ".").replace('_', "-");
    let mut catalogs = BTreeMap::<String, ConnectionOptions>::new();
    for (variable, value) in std::env::vars_os() {
        let variable = variable.to_string_lossy();
        let Some(setting) = variable.strip_prefix(VARIABLE_PREFIX) else { continue };
        let at_fault = |error: Error| Error::new(error.kind(), format!("{variable}: {error}"));
        let (catalog, key) = setting.split_once("__").ok_or_else(|| {
            at_fault(Error::invalid("two underscores must follow the catalog's name"))
        })?;
        if plain(catalog) != plain(name) {
            catalogs.entry(plain(catalog)).or_default();
            continue;
        }
        let value = value.to_str().ok_or_else(|| at_fault(Error::invalid("it is not UTF-8")))?;
        // Underscores in a variable's name normally stand for the dashes and dots of an option's
        // key. But some keys, such as `aws_timeout`, really contain underscores. So first try the
        // key with its underscores kept.
        let key = Some(key.to_ascii_lowercase())
            .filter(|key| check_option(key, value).is_ok())
            .unwrap_or_else(|| plain(key));
        check_option(&key, value).map_err(at_fault)?;
        catalogs.entry(name.to_owned()).or_default().set(key, value);
    }
    Ok(catalogs)
}

/// Returns the config file's path, and whether the user set it with `GROWLER_CONFIG`.
fn file() -> (PathBuf, bool) {
    let variable = |name| std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    let folder = variable("XDG_CONFIG_HOME")
        .unwrap_or(std::env::home_dir().unwrap_or_default().join(".config"));
    variable("GROWLER_CONFIG").map_or((folder.join("growler/config.toml"), false), |it| (it, true))
}

fn parse(text: &str) -> Result<ConfigFile> {
    // Report only the line number and the cause. The parser's full error quotes the line, which may
    // hold a secret.
    let mut file = text.parse::<Table>().map_err(|error| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        let line = 1 + before.filter(|byte| *byte == b'\n').count();
        Error::invalid(format!("line {line}: {}", error.message()))
    })?;
    let misplaced = || {
        Error::invalid(format!(
            "every setting but {DEFAULT_KEY} must be under a heading [catalog.NAME]"
        ))
    };
    let default_catalog = match file.remove(DEFAULT_KEY) {
        Some(Value::String(name)) => Some(name),
        Some(_) => return Err(Error::invalid(format!("{DEFAULT_KEY} must be a catalog's name"))),
        None => None,
    };
    let catalogs = match file.remove("catalog") {
        Some(Value::Table(catalogs)) if file.is_empty() => catalogs,
        None if file.is_empty() => Table::new(),
        _ => return Err(misplaced()),
    };
    let read = |(name, section): (String, Value)| {
        let mut options = ConnectionOptions::default();
        flatten("", section.as_table().ok_or_else(misplaced)?, &mut options)?;
        Ok((name, options))
    };
    Ok(ConfigFile {
        default_catalog,
        catalogs: catalogs.into_iter().map(read).collect::<Result<_>>()?,
    })
}

/// Joins nested keys with dots, since TOML reads `s3.endpoint = …` as a table `s3`.
fn flatten(prefix: &str, table: &Table, into: &mut ConnectionOptions) -> Result<()> {
    for (key, value) in table {
        let key = format!("{prefix}{key}");
        match value {
            Value::Table(nested) => flatten(&format!("{key}."), nested, into)?,
            Value::String(text) => into.set(key, text),
            Value::Boolean(flag) => into.set(key, flag.to_string()),
            Value::Integer(number) => into.set(key, number.to_string()),
            Value::Float(number) => into.set(key, number.to_string()),
            _ => return Err(Error::invalid(format!("{key} must be text, a number or a boolean"))),
        }
    }
    Ok(())
}
