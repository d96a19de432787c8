//! What it takes to reach a table, before anything has been read.

use std::path::Path;
use std::sync::Arc;

use growler_format::{Error, Result, TableMetadata};

use super::Options;
use crate::catalog::{Backend, Folder, Opened, TableName, Version};
use crate::io::runtime::Runtime;
use crate::io::storage::{Displacement, Location, Storage, absolute};

#[derive(Clone)]
pub(crate) struct Access {
    pub(crate) storage: Storage,
    pub(crate) runtime: Runtime,
    pub(crate) options: Options,
}

/// What a caller's text for a table stands for.
pub(crate) enum Address {
    Folder(Box<Folder>),
    Named(Arc<dyn Backend>, TableName),
}

impl Access {
    pub(crate) fn new(options: &Options) -> Result<Self> {
        options.check()?;
        Ok(Self {
            storage: Storage::new(&options.stores).with_settings(options.properties.clone()),
            runtime: options.runtime.clone().map_or_else(|| Runtime::new(options.threads), Ok)?,
            options: options.clone(),
        })
    }

    pub(crate) fn resolve(&self, table: &Path) -> Result<Address> {
        let text = table
            .to_str()
            .ok_or_else(|| Error::invalid("a table's location must be valid UTF-8"))?;
        let is_location = table.is_absolute()
            || text.starts_with('.')
            || text.contains(":/")
            || text.contains(".metadata.json");
        Ok(match self.options.catalog.clone().filter(|_| !is_location) {
            Some(catalog) => Address::Named(catalog, TableName::parse(text)?),
            None => Address::Folder(Box::new(Folder::new(absolute(text)?, self))),
        })
    }

    /// A folder table, which may lie elsewhere than its metadata says.
    pub(crate) fn in_folder(&self, folder: Box<Folder>, version: Version) -> Opened {
        let (recorded, actual) = (version.metadata.location().to_owned(), folder.root().to_owned());
        let mut storage = self.storage.clone();
        if !Location::parse(&recorded).is_same_folder(&Location::parse(&actual)) {
            storage =
                storage.displaced(Displacement { recorded, actual, follow: self.options.moved });
        }
        Opened { pointer: folder, storage, version }
    }

    pub(crate) async fn read_version(&self, file: String) -> Result<Version> {
        let ((bytes, tag), limits) = (self.storage.read_tagged(&file).await?, self.options.limits);
        let metadata =
            self.runtime.compute(move || TableMetadata::from_bytes(&bytes, &limits)).await;
        Ok(Version {
            metadata: Arc::new(metadata.map_err(|error| error.in_file(&file))?),
            file: Some(file),
            tag,
        })
    }
}
