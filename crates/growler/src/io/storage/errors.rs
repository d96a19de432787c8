//! Converting `object_store` errors to Growler errors.

use growler_format::{Error, ErrorKind};

use crate::io::failure::{missing_feature, root_cause};

pub(super) const NO_FILE: &str = "the file does not exist";

/// Returns the cargo feature that is needed for locations of `scheme`.
pub(super) fn feature_for(scheme: &str) -> Option<&'static str> {
    match scheme {
        "s3" => Some("s3"),
        "gs" | "gcs" => Some("gcs"),
        "abfs" | "abfss" | "wasb" | "wasbs" | "az" => Some("azure"),
        _ => None,
    }
}

pub(super) fn no_store(scheme: &str, bucket: &str) -> Error {
    match feature_for(scheme) {
        Some(feature) => missing_feature(&format!("{scheme}://{bucket}"), feature),
        None => Error::unsupported(format!(
            "no store is set up for {scheme}:// locations (see `Options::store`)"
        )),
    }
}

pub(crate) fn describe(error: object_store::Error) -> Error {
    use object_store::Error as Store;
    if let Some(refusal) = own_refusal(&error) {
        return refusal;
    }
    let text = match &error {
        Store::Generic { source, .. } => source.to_string(),
        _ => error.to_string(),
    };
    let reply = summarize_reply(&text);
    let has_reply = reply.is_some();
    let text = reply.unwrap_or(text);
    let root = root_cause(&error);
    let (kind, message) = match &error {
        _ if text.contains("NoSuchBucket") || text.contains("ContainerNotFound") => {
            (ErrorKind::InvalidInput, "the bucket does not exist".to_owned())
        }
        Store::NotFound { .. } => (ErrorKind::NotFound, NO_FILE.to_owned()),
        Store::AlreadyExists { .. } | Store::Precondition { .. } => {
            (ErrorKind::AlreadyExists, "the file exists".to_owned())
        }
        Store::NotImplemented { .. } | Store::NotSupported { .. } => (ErrorKind::Unsupported, text),
        Store::PermissionDenied { source, .. } | Store::Unauthenticated { source, .. } => {
            let cause = source.to_string();
            let cause = summarize_reply(&cause).unwrap_or(cause);
            (ErrorKind::AccessDenied, format!("the store denied access: {cause}"))
        }
        // Errors from listings and bulk deletions have the HTTP status only in their text.
        _ if ["401 Unauthorized", "403 Forbidden", "405 Method Not Allowed"]
            .iter()
            .any(|it| text.contains(it)) =>
        {
            (ErrorKind::AccessDenied, format!("the store denied access: {text}"))
        }
        _ if text.contains("501 Not Implemented") => (ErrorKind::Unsupported, text),
        // HTTP clients leave the root cause, such as "connection refused", out of their messages,
        // so append it.
        _ if !has_reply && !text.contains(&root) => (ErrorKind::Io, format!("{text}: {root}")),
        _ => (ErrorKind::Io, text),
    };
    let described = Error::new(kind, message);
    if has_reply { described } else { described.with_source(error) }
}

/// Finds an `AccessDenied` error of Growler's own, such as a refusal to sign a request, that
/// `object_store` has wrapped.
fn own_refusal(error: &(dyn std::error::Error + 'static)) -> Option<Error> {
    match error.downcast_ref::<Error>() {
        Some(own) if own.kind() == ErrorKind::AccessDenied => Some(Error::new(own.kind(), own)),
        _ => own_refusal(error.source()?),
    }
}

/// Cuts a store's XML reply down to its code and message, because the rest can contain a session
/// token. Returns `None` if `text` has no XML reply.
fn summarize_reply(text: &str) -> Option<String> {
    let (request, reply) = text.split_at(text.find("<?xml").or(text.find("<Error"))?);
    let element = |name: &str| {
        let (_, rest) = reply.split_once(&format!("<{name}>"))?;
        rest.split(['<', '\n']).next()
    };
    let [code, message] = ["Code", "Message"].map(|name| element(name).unwrap_or_default());
    Some(format!("{request}{code}: {message}"))
}

/// Converts a failure to open a local file, so that a missing file gives the same error as in an
/// object store.
pub(super) fn describe_local(error: std::io::Error) -> Error {
    match error.kind() {
        std::io::ErrorKind::NotFound => Error::new(ErrorKind::NotFound, NO_FILE),
        _ => error.into(),
    }
}
