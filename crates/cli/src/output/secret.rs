//! Deciding which table properties to mask. People store credentials in properties, and may share
//! the output of `growler inspect`.

const WORDS: [&str; 8] = [
    "authorization",
    "connectionstring",
    "credential",
    "passphrase",
    "passw",
    "pwd",
    "secret",
    "token",
];
const KINDS_OF_KEY: [&str; 7] =
    ["access", "account", "api", "cryption", "private", "shared", "sse"];

pub(crate) fn is_secret(name: &str, value: &str) -> bool {
    let letters = name.to_ascii_lowercase().replace(['-', '_', '.'], "");
    let names_a_secret = WORDS.iter().any(|word| letters.contains(word))
        || KINDS_OF_KEY.iter().any(|kind| letters.contains(&format!("{kind}key")));
    // Iceberg's per-column properties end in the column's name. They hold no secret even if the
    // column is named `token`, so show them.
    let is_for_a_column = name.starts_with("write.") && name.contains(".column.");
    (names_a_secret && !is_for_a_column) || is_url_with_password(value)
}

fn is_url_with_password(value: &str) -> bool {
    let authority = value.split_once("://").and_then(|(_, rest)| rest.split('/').next());
    authority.and_then(|it| it.rsplit_once('@')).is_some_and(|(user, _)| user.contains(':'))
}
