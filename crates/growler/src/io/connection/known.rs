//! The names of the connection options for stores and catalogs. A caller's options are checked
//! against these lists, so that a misspelt name is refused rather than ignored.
//!
//! In the lists, a trailing `*` matches any suffix. Options that a REST server sends are never
//! checked.

use growler_format::{Error, Result};

use super::ConnectionOptions;

/// The options that Growler acts on.
const USED: &str = "
    uri warehouse catalog-name
    user password jdbc.user jdbc.password sslmode sslrootcert jdbc.sslmode jdbc.sslrootcert
    sslcert sslkey jdbc.sslcert jdbc.sslkey

    token credential oauth2-server-uri scope audience resource prefix namespace-separator header.*
    rest.auth.type rest.sigv4-enabled rest.signing-region rest.region rest.signing-name
    rest.access-key-id rest.secret-access-key rest.session-token rest.client.max-retries
    rest.client.connection-timeout-ms rest.client.socket-timeout-ms rest-page-size
    view-endpoints-supported
    rest-metrics-reporting-enabled scan-planning-mode s3tables.endpoint
    s3.remote-signing-enabled s3.signer s3.signer.uri s3.signer.endpoint signer.uri signer.endpoint

    glue.endpoint glue.region glue.id glue.catalog-id glue.access-key-id glue.secret-access-key
    glue.session-token glue.profile-name glue.role-arn glue.role-session-name glue.max-retries
    glue.timeout-ms glue.skip-archive

    ugi hive.timeout-ms iceberg.engine.hive.lock-enabled iceberg.hive.lock-timeout-ms

    s3.endpoint s3.region s3.signing-region s3.access-key-id s3.secret-access-key s3.session-token
    s3.profile-name s3.anonymous s3.path-style-access s3.force-virtual-addressing s3.proxy-uri
    s3.sse.type s3.sse.key s3.server-side-encryption s3.sse-kms-key-id s3.connect-timeout
    s3.request-timeout s3.delete-enabled
    client.region client.access-key-id client.secret-access-key client.session-token
    client.profile-name s3.role-arn s3.role-session-name client.role-arn client.role-session-name
    client.assume-role.arn client.assume-role.session-name client.assume-role.external-id
    client.assume-role.region client.assume-role.timeout-sec

    gcs.oauth2.token gcs.service.host gcs.no-auth

    adls.endpoint adls.account-name adls.account-key adls.token adls.sas-token adls.sas-token.*
    adls.connection-string adls.connection-string.* adls.tenant-id adls.client-id
    adls.client-secret adls.auth.shared-key.account.name adls.auth.shared-key.account.key";

/// Options that only tune Iceberg Java or pyiceberg, or are for catalogs and stores that Growler
/// does not support. They are accepted so that Growler can share a configuration with those two.
const IGNORED: &str = "
    type catalog-impl io-impl py-catalog-impl py-io-impl metrics-reporter-impl app-id app-name
    default-namespace clients client-pool-cache-keys client.pool.* cache-enabled cache.*
    io.manifest.* table-default.* table-override.* view-default.* view-override.*
    unique-table-location max-workers dynamodb.* hive.* hdfs.* hf.* oss.*
    glue.retry-mode glue.skip-name-validation glue.account-id iceberg.hive.* list-all-tables
    lock-check-min-wait-time lock-check-max-wait-time lock-check-retries

    echo pool_pre_ping schema_version init_catalog_tables retryable_status_codes jdbc.strict-mode
    jdbc.schema-version jdbc.init-catalog-tables

    snapshot-loading-mode view-endpoints-supported token-expires-in-ms token-refresh-enabled
    token-exchange-enabled auth.session-timeout-ms rest.sigv4.max-retries rest.client.user-agent
    rest.client.max-connections rest.client.connections-per-route rest-scan-planning.*
    rest-table-cache.* rest.auth.sigv4.delegate-auth-type

    s3.resolve-region s3.retry-strategy-impl s3.retry.* s3.multipart.* s3.staging-dir s3.crt.*
    s3.analytics-accelerator.* s3.checksum-enabled s3.chunked-encoding-enabled s3.sse.md5
    s3.delete.batch-size s3.delete.num-threads s3.delete.tags.* s3.write.* s3.acceleration-enabled
    s3.dualstack-enabled s3.cross-region-access-enabled s3.use-arn-region-enabled
    s3.preload-client-enabled s3.directory-bucket.* s3.session-token-expires-at-ms
    client.refresh-credentials-enabled client.refresh-credentials-endpoint
    client.legacy-md5-plugin-enabled http-client.*

    gcs.project-id gcs.user-project gcs.requester-pays gcs.client-lib-token gcs.access
    gcs.consistency gcs.cache-timeout gcs.default-bucket-location gcs.version-aware gcs.channel.*
    gcs.delete.batch-size gcs.analytics-core.* gcs.oauth2.token-expires-at
    gcs.oauth2.refresh-credentials-enabled gcs.oauth2.refresh-credentials-endpoint

    adls.read.block-size-bytes adls.write.block-size-bytes adls.sas-token-expires-at-ms.*
    adls.refresh-credentials-enabled adls.refresh-credentials-endpoint";

/// Other engines' options that Growler refuses. Each list of names is paired with the harm that
/// ignoring those options would do.
const UNSUPPORTED: [(&str, &str); 7] = [
    ("client.assume-role.tags.*", "the role's session would not have those tags"),
    (
        "client.factory client.credentials-provider* s3.client-factory-impl s3.access-grants.*
        glue.lakeformation-enabled hive.kerberos-authentication gcs.impersonate.* adls.credential adls.anon
        adls.token-credential-provider* auth.type auth.impl auth.basic.* auth.oauth2.*
        auth.google.* auth.entra.* auth.custom.* rest.auth.basic.* gcp.auth.*",
        "requests would be made under another identity",
    ),
    (
        "encryption.* kms.* azure.keyvault.* gcs.encryption-key gcs.decryption-key
        table-default.encryption.* table-override.encryption.*",
        "files would not be encrypted with that key",
    ),
    (
        "s3.access-points.* http-client.proxy-endpoint rest.client.proxy.* gcs.session-kwargs
        adls.account-host adls.blob-storage-* adls.dfs-storage-*",
        "requests would go to another host; give the store's endpoint, or set HTTPS_PROXY",
    ),
    (
        "ssl.* rest.client.tls.* jdbc.ssl",
        "connections would not be secured as it says; set SSL_CERT_FILE, or for PostgreSQL \
         sslmode and sslrootcert",
    ),
    ("s3.acl", "files would not get those permissions"),
    ("lock-impl lock.*", "commits would not take that lock"),
];

/// The common keys of `object_store`, to suggest for a misspelling. They are written out here
/// because that crate has no way to list them.
const NATIVE: &str = "
    aws_access_key_id aws_secret_access_key aws_session_token aws_region aws_endpoint
    aws_endpoint_url aws_allow_http aws_timeout aws_request_payer google_service_account
    google_service_account_key google_application_credentials azure_storage_account_name
    azure_storage_account_key azure_storage_sas_token azure_storage_endpoint azure_client_id
    azure_client_secret azure_tenant_id";

impl ConnectionOptions {
    /// Refuses the first key that is unknown, or that Growler cannot honour and must not ignore.
    pub(crate) fn check_known(&self) -> Result<()> {
        self.iter().try_for_each(|(key, value)| check_option(key, value))
    }
}

/// Refuses one option, as [`ConnectionOptions::check_known`] does.
pub(crate) fn check_option(key: &str, value: &str) -> Result<()> {
    // Accept this factory, since Java needs it in order to obey `client.assume-role.arn`.
    if key == "client.factory" && value.ends_with(".AssumeRoleAwsClientFactory") {
        return Ok(());
    }
    match UNSUPPORTED.iter().find(|(names, _)| is_among(key, names)) {
        Some((_, harm)) if super::is_on(value) => {
            Err(Error::unsupported(format!("option {key} is not supported, so {harm}")))
        }
        Some(_) => Ok(()),
        None if is_among(key, USED) || is_among(key, IGNORED) || is_native(key) => Ok(()),
        None => Err(unknown(key)),
    }
}

fn is_among(key: &str, names: &str) -> bool {
    names.split_whitespace().any(|name| match name.strip_suffix('*') {
        Some(start) => key.starts_with(start),
        None => key == name,
    })
}

/// Whether `key` is an option of the `object_store` crate, such as `aws_region`. If a store's cargo
/// feature is off, every key with that store's prefix is accepted.
fn is_native(key: &str) -> bool {
    match key.split_once('_').map(|(store, _)| store) {
        #[cfg(feature = "s3")]
        Some("aws") => key.parse::<object_store::aws::AmazonS3ConfigKey>().is_ok(),
        #[cfg(feature = "gcs")]
        Some("google") => key.parse::<object_store::gcp::GoogleConfigKey>().is_ok(),
        #[cfg(feature = "azure")]
        Some("azure") => key.parse::<object_store::azure::AzureConfigKey>().is_ok(),
        store => matches!(store, Some("aws" | "google" | "azure")),
    }
}

fn unknown(key: &str) -> Error {
    // An option name with unusual characters, such as `:` or `/`, may be a URL or a secret that was
    // given by mistake, so the error must not repeat it.
    if !key.chars().all(|c| c.is_ascii_alphanumeric() || "._- ".contains(c)) {
        return Error::invalid("an option's name may have only letters, digits, `.`, `-` and `_`");
    }
    let advice = match likely_spelling(key) {
        Some(name) => format!("did you mean `{name}`?"),
        None => "the manual's pages on stores and catalogs list them".to_owned(),
    };
    Error::invalid(format!("there is no option `{key}`; {advice}"))
}

/// Returns the known name that is fewest edits from `key`, if it is close enough to suggest. A
/// missing prefix such as `s3.` counts as one edit.
fn likely_spelling(key: &str) -> Option<String> {
    let plain = |text: &str| text.trim().to_ascii_lowercase().replace(['.', '_'], "-");
    let given = plain(key);
    let names = [USED, NATIVE, IGNORED].into_iter().flat_map(str::split_whitespace);
    let scored = names.map(|name| {
        let name = match name.strip_suffix(".*").zip(key.rsplit_once('.')) {
            Some((start, (_, end))) => format!("{start}.{end}"),
            None => name.to_owned(),
        };
        let edits = |name: &str| strsim::damerau_levenshtein(&given, &plain(name));
        let without_scope = name.split_once('.').map(|(_, rest)| edits(rest) + 1);
        (without_scope.into_iter().fold(edits(&name), usize::min), name)
    });
    // Among equally close names, prefer the shortest, such as `s3.endpoint`. It is usually the most
    // common.
    let (edits, name) = scored.min_by_key(|(edits, name)| (*edits, name.len()))?;
    (edits <= given.len().div_ceil(3)).then_some(name)
}
