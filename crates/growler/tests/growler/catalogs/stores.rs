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
        ("aws_no_such_key", SECRET, "aws_no_such_key"),
    ] {
        let opened = Table::open_with("s3a://bucket/t", loopback().property(key, value)).await;
        let error = assert_fails(opened, ErrorKind::InvalidInput, &[word]);
        assert!(!format!("{error:?}").contains(SECRET), "{error}");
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
