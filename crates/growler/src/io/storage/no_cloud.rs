//! Takes the place of the `cloud` module in a build without any cloud store.

use std::sync::Arc;

use growler_format::Result;
use object_store::ObjectStore;
use object_store::path::Path;

use super::SharedClients;
use super::errors::no_store;
use crate::io::connection::ConnectionOptions;

pub(super) struct Cloud;

impl Cloud {
    pub(super) fn new(_: &ConnectionOptions, _: Option<Arc<SharedClients>>) -> Self {
        Self
    }

    pub(super) fn with_options(&self, _: &ConnectionOptions) -> Self {
        Self
    }

    pub(super) async fn has_own_s3_endpoint(&self) -> bool {
        false
    }

    pub(super) async fn locate(
        &self,
        scheme: &str,
        bucket: &str,
        _: &str,
    ) -> Result<(Arc<dyn ObjectStore>, Path)> {
        Err(no_store(scheme, bucket))
    }
}
