//! Settings for stores. None of these tests reaches the network.

use std::sync::Arc;

use growler::{Catalog, ErrorKind, Options, Table};
use object_store::azure::MicrosoftAzureBuilder;

use crate::support::assert_fails;

const SECRET: &str = "hunter2hunter2";

fn loopback() -> Options {
    let keys = Options::new().property("s3.access-key-id", "id").property("s3.region", "here");
    keys.property("s3.secret-access-key", SECRET).property("s3.endpoint", "http://127.0.0.1:1")
}

#[tokio::test]
async fn bad_settings_are_refused_without_being_shown() {
    for (key, value, word) in [
        ("s3.endpoint", "127.0.0.1:9000", "endpoint"),
        ("s3.endpoint", &format!("http://me:{SECRET}@127.0.0.1:1"), "endpoint"),
        ("s3.session-token", &format!("{SECRET}\nx"), "session token"),
        ("s3.access-key-id", "", "come together"),
        ("s3.path-style-access", SECRET, "s3.path-style-access"),
        ("s3.sse.type", SECRET, "s3.sse.type"),
        ("s3.sse.key", SECRET, "s3.sse.type"),
        (&format!("postgres://me:{SECRET}@host/db?sslmode"), "require", "name"),
        ("aws_no_such_key", SECRET, "aws_no_such_key"),
    ] {
        let opened = Table::open_with("s3a://bucket/t", loopback().property(key, value)).await;
        let error = assert_fails(opened, ErrorKind::InvalidInput, &[word]);
        assert!(!format!("{error:?}").contains(SECRET), "{error}");
    }
}

#[tokio::test]
async fn an_unknown_option_is_refused_with_its_likely_spelling() {
    let folder = tempfile::tempdir().unwrap();
    for (key, meant) in [
        ("s3.endpont", "s3.endpoint"),
        ("endpoint", "s3.endpoint"),
        ("S3_REGION", "s3.region"),
        ("s3.secret_access_key", "s3.secret-access-key"),
        ("AWS_ACCESS_KEY_ID", "aws_access_key_id"),
        ("aws_endpont", "aws_endpoint"),
        ("headers.x-team", "header.x-team"),
        ("url", "uri"),
    ] {
        let options = Options::new().property(key, SECRET);
        let words = [key, &format!("did you mean `{meant}`?")];
        let created = Table::create(&folder, "id long").options(options.clone()).await;
        assert_fails(created, ErrorKind::InvalidInput, &words);
        assert_fails(
            Table::open_with(&folder, options.clone()).await,
            ErrorKind::InvalidInput,
            &words,
        );
        for uri in ["sqlite::memory:", "postgres://127.0.0.1:1/db", "http://127.0.0.1:1"] {
            let connected = Catalog::connect(uri, options.clone()).await;
            assert_fails(connected, ErrorKind::InvalidInput, &words);
        }
    }
}

#[tokio::test]
async fn another_engines_option_is_refused_only_if_ignoring_it_would_do_harm() {
    let connect = async |key: &str, value: &str| {
        Catalog::connect("sqlite::memory:", Options::new().property(key, value)).await
    };
    for key in ["type", "io-impl", "py-io-impl", "s3.multipart.threshold", "jdbc.schema-version"] {
        connect(key, "x").await.unwrap();
    }
    for (key, harm) in [
        ("client.assume-role.tags.team", "role"),
        ("gcs.impersonate.service-account", "identity"),
        ("s3.access-grants.enabled", "identity"),
        ("auth.type", "identity"),
        ("gcs.encryption-key", "encrypted"),
        ("adls.account-host", "another host"),
        ("jdbc.ssl", "sslmode"),
    ] {
        assert_fails(connect(key, "true").await, ErrorKind::Unsupported, &[key, harm]);
        connect(key, "false").await.unwrap();
    }
}

#[tokio::test]
async fn keys_in_a_location_are_refused_without_being_shown() {
    let opened = Table::open_with(format!("s3://id:{SECRET}/x@bucket/t"), loopback()).await;
    assert!(
        !assert_fails(opened, ErrorKind::InvalidInput, &["password"]).to_string().contains(SECRET)
    );
}

#[tokio::test]
async fn bad_catalog_uris_are_refused_without_being_shown() {
    for uri in [
        format!("mysql://me:{SECRET}@127.0.0.1:1/db"),
        format!("postgres://me:{SECRET}@127.0.0.1:port/db"),
        format!("http://me:{SECRET}@127.0.0.1:1"),
        format!("host=127.0.0.1 password={SECRET}"),
    ] {
        let error = Catalog::connect(&uri, Options::new()).await.unwrap_err();
        assert!(
            matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported),
            "{error}"
        );
        assert!(!format!("{error:?}").contains(SECRET), "{error}");
    }
}

#[tokio::test]
async fn debug_output_has_no_secret() {
    let store = MicrosoftAzureBuilder::new().with_url("az://c").with_account("a");
    let store =
        store.with_endpoint("http://127.0.0.1:1".into()).with_bearer_token_authorization(SECRET);
    let options =
        loopback().property("token", SECRET).store("az://c", Arc::new(store.build().unwrap()));
    let folder = tempfile::tempdir().unwrap();
    let options = options.property("warehouse", folder.path().display());
    let catalog = Catalog::connect("sqlite::memory:", options).await.unwrap();
    let create = catalog.create_table("a.t", "id long");
    let table = create.clone().await.unwrap();

    let shown =
        format!("{catalog:?} {:?} {create:?} {table:?} {:?}", catalog.options(), table.scan());
    assert!(shown.contains("s3.secret-access-key") && !shown.contains(SECRET), "{shown}");
}
