//! A catalog in memory, for tests.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use growler_format::{Result, TableMetadata};
use uuid::Uuid;

use super::{
    Metastore, Namespace, Swap, TableCatalog, TableCommit, TableContext, TableName, TableVersion,
};

/// A catalog that keeps its namespaces, and the path of each table's metadata file, in memory.
///
/// [`Catalog::in_memory`](crate::Catalog::in_memory) keeps the tables' files in memory too. To
/// store the files elsewhere, pass a `MemoryCatalog` to [`Catalog::new`](crate::Catalog::new) with
/// the option `warehouse`.
#[derive(Debug)]
pub struct MemoryCatalog {
    id: Uuid,
    names: Mutex<Names>,
}

#[derive(Debug, Default)]
struct Names {
    namespaces: BTreeSet<Namespace>,
    metadata_files: BTreeMap<TableName, String>,
}

impl Default for MemoryCatalog {
    fn default() -> Self {
        Self { id: Uuid::new_v4(), names: Mutex::default() }
    }
}

impl MemoryCatalog {
    fn names(&self) -> MutexGuard<'_, Names> {
        self.names.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Like [`Self::names`], but fails unless `namespace` exists.
    fn names_with(&self, namespace: &Namespace) -> Result<MutexGuard<'_, Names>> {
        let names = self.names();
        let exists = namespace.levels.is_empty() || names.namespaces.contains(namespace);
        if exists { Ok(names) } else { Err(namespace.not_found()) }
    }
}

impl Names {
    fn add_namespace(&mut self, namespace: &Namespace) {
        self.namespaces.extend(namespace.ancestors().chain([namespace.clone()]));
    }

    fn tables(&self, namespace: &Namespace) -> Vec<TableName> {
        self.metadata_files.keys().filter(|table| table.namespace == *namespace).cloned().collect()
    }

    fn children(&self, parent: &Namespace) -> Vec<Namespace> {
        let is_child = |child: &&Namespace| child.parent().as_ref() == Some(parent);
        self.namespaces.iter().filter(is_child).cloned().collect()
    }
}

#[async_trait]
impl Metastore for MemoryCatalog {
    async fn current_file(&self, name: &TableName) -> Result<Option<String>> {
        Ok(self.names().metadata_files.get(name).cloned())
    }

    async fn swap(
        &self,
        name: &TableName,
        expected: Option<&str>,
        file: &str,
        _: &TableMetadata,
    ) -> Result<Swap> {
        let mut names = self.names();
        if names.metadata_files.get(name).map(String::as_str) != expected {
            return Ok(Swap::Stale);
        }
        names.add_namespace(&name.namespace);
        names.metadata_files.insert(name.clone(), file.to_owned());
        Ok(Swap::Done)
    }
}

#[async_trait]
impl TableCatalog for MemoryCatalog {
    async fn identity(&self) -> Result<String> {
        Ok(format!("the in-memory catalog {}", self.id))
    }

    async fn load(
        &self,
        table: &TableContext,
        known: Option<&TableVersion>,
    ) -> Result<TableVersion> {
        self.load_current_file(table, known).await
    }

    async fn commit(&self, table: &TableContext, commit: &TableCommit) -> Result<TableVersion> {
        self.write_and_swap(table, commit).await
    }

    async fn register(&self, table: &TableContext, file: &str) -> Result<()> {
        self.register_file(table, file).await
    }

    async fn rename_table(&self, from: &TableName, to: &TableName) -> Result<()> {
        let mut names = self.names_with(&to.namespace)?;
        if names.metadata_files.contains_key(to) {
            return Err(to.already_exists());
        }
        let file = names.metadata_files.remove(from).ok_or_else(|| from.not_found())?;
        names.metadata_files.insert(to.clone(), file);
        Ok(())
    }

    async fn drop_table(&self, name: &TableName) -> Result<()> {
        self.names().metadata_files.remove(name).map(drop).ok_or_else(|| name.not_found())
    }

    async fn list_tables(&self, namespace: &Namespace) -> Result<Vec<TableName>> {
        Ok(self.names_with(namespace)?.tables(namespace))
    }

    async fn list_namespaces(&self, parent: &Namespace) -> Result<Vec<Namespace>> {
        Ok(self.names_with(parent)?.children(parent))
    }

    async fn create_namespace(&self, namespace: &Namespace) -> Result<()> {
        let mut names = self.names();
        if names.namespaces.contains(namespace) {
            return Err(namespace.already_exists());
        }
        names.add_namespace(namespace);
        Ok(())
    }

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()> {
        let mut names = self.names_with(namespace)?;
        if !names.tables(namespace).is_empty() || !names.children(namespace).is_empty() {
            return Err(namespace.not_empty());
        }
        names.namespaces.remove(namespace);
        Ok(())
    }
}
