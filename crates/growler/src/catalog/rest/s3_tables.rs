//! Reaching Amazon S3 Tables by the ARN of a table bucket.

use growler_format::{Error, Result};

use crate::io::connection::ConnectionOptions;
use crate::io::storage::aws::{Aws, Service, is_region, public_endpoint};

const SERVICE: &str = "s3tables";

/// If the catalog's URI is an ARN, returns the options of the REST catalog that it stands for.
pub(super) async fn expanded(options: &ConnectionOptions) -> Result<ConnectionOptions> {
    let Some(arn) = options.get("uri").filter(|uri| uri.starts_with("arn:")) else {
        return Ok(options.clone());
    };
    let region = match arn.split(':').collect::<Vec<_>>()[..] {
        [_, _, SERVICE, region, _, bucket] if is_region(region) && is_bucket(bucket) => region,
        _ => {
            let form = "arn:aws:s3tables:REGION:ACCOUNT:bucket/NAME";
            return Err(Error::invalid(format!("a catalog's ARN must be like {form}")));
        }
    };
    let aws = Aws::read(Service::RestCatalog, options).await;
    let endpoint = aws.endpoint(&["s3tables.endpoint"], SERVICE)?;
    let endpoint = endpoint.unwrap_or_else(|| public_endpoint(SERVICE, region));
    let implied = [
        ("uri", &*format!("{}/iceberg", endpoint.trim_end_matches('/'))),
        ("warehouse", arn),
        ("rest.sigv4-enabled", "true"),
        ("rest.signing-name", SERVICE),
        ("rest.signing-region", region),
        ("s3.region", region),
    ];
    Ok(options.clone().overridden_by(&implied.into_iter().collect()))
}

fn is_bucket(resource: &str) -> bool {
    resource.strip_prefix("bucket/").is_some_and(|name| !name.is_empty() && !name.contains('/'))
}
