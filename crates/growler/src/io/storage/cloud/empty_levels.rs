//! Object keys with an empty level (path segment), such as `data//a.parquet` and the folder marker
//! `data/`.
//!
//! Athena and Glue have written such keys, and `object_store`'s paths cannot hold them. So inside
//! Growler a private-use Unicode character stands for an empty level. This placeholder is removed
//! from each request, and inserted into the keys of each listing.

use object_store::client::{HttpError, HttpErrorKind, HttpRequest, HttpResponse};

use crate::io::storage::location::EMPTY_LEVEL;

/// [`EMPTY_LEVEL`], percent-encoded as in a URL.
const IN_URL: &str = "%F4%8F%BF%BD";

/// Removes the placeholders for empty levels from a request's URL. Returns whether there were any.
pub(super) fn restore(request: &mut HttpRequest) -> Result<bool, HttpError> {
    let uri = request.uri().to_string();
    if uri.contains(IN_URL) {
        let real = uri.replace(IN_URL, "").parse();
        *request.uri_mut() = real.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
    }
    Ok(uri.contains(IN_URL))
}

pub(super) fn is_listing(request: &HttpRequest) -> bool {
    request.uri().query().is_some_and(|query| query.split('&').any(|it| it == "list-type=2"))
}

/// Puts the placeholder in each empty level of the keys in a listing.
pub(super) async fn mark(listing: HttpResponse) -> Result<HttpResponse, HttpError> {
    let (head, body) = listing.into_parts();
    let bytes = body.bytes().await?;
    let body = str::from_utf8(&bytes).map_or(bytes.clone(), |xml| marked(xml).into());
    Ok(HttpResponse::from_parts(head, body.into()))
}

fn marked(xml: &str) -> String {
    let elements = xml.split('<').map(|element| match element.split_once('>') {
        Some(("Key", key)) => format!("Key>{}", spelt_out(key)),
        Some(("Prefix", prefix)) if prefix.ends_with('/') => {
            format!("Prefix>{}/", spelt_out(&prefix[..prefix.len() - 1]))
        }
        _ => element.to_owned(),
    });
    elements.collect::<Vec<_>>().join("<")
}

pub(super) fn spelt_out(key: &str) -> String {
    let levels = key.split('/').map(|level| if level.is_empty() { EMPTY_LEVEL } else { level });
    levels.collect::<Vec<_>>().join("/")
}
