//! A catalog as a user would write it for a metastore of their own, on the public API alone.

use std::collections::{HashMap, HashSet};

use growler::{
    Metastore, Namespace, Result, Swap, TableCatalog, TableCommit, TableContext, TableMetadata,
    TableName, TableVersion, async_trait,
};
use tokio::sync::Mutex;

#[derive(Default)]
pub(super) struct OwnCatalog {
    files: Mutex<HashMap<TableName, String>>,
    namespaces: Mutex<HashSet<Namespace>>,
}

#[async_trait]
impl Metastore for OwnCatalog {
    async fn current_file(&self, name: &TableName) -> Result<Option<String>> {
        Ok(self.files.lock().await.get(name).cloned())
    }

    async fn swap(
        &self,
        name: &TableName,
        expected: Option<&str>,
        file: &str,
        _: &TableMetadata,
    ) -> Result<Swap> {
        let _ = self.create_namespace(&name.namespace).await;
        let mut files = self.files.lock().await;
        if files.get(name).map(String::as_str) != expected {
            return Ok(Swap::Stale);
        }
        files.insert(name.clone(), file.to_owned());
        Ok(Swap::Done)
    }
}

#[async_trait]
impl TableCatalog for OwnCatalog {
    async fn identity(&self) -> Result<String> {
        Ok("our own catalog".to_owned())
    }

    async fn load(&self, table: &TableContext, old: Option<&TableVersion>) -> Result<TableVersion> {
        self.load_current_file(table, old).await
    }

    async fn commit(&self, table: &TableContext, commit: &TableCommit) -> Result<TableVersion> {
        self.write_and_swap(table, commit).await
    }

    async fn register(&self, table: &TableContext, file: &str) -> Result<()> {
        self.register_file(table, file).await
    }

    async fn rename_table(&self, from: &TableName, to: &TableName) -> Result<()> {
        self.list_namespaces(&to.namespace).await?;
        let mut files = self.files.lock().await;
        if files.contains_key(to) {
            return Err(to.already_exists());
        }
        let file = files.remove(from).ok_or_else(|| from.not_found())?;
        files.insert(to.clone(), file);
        Ok(())
    }

    async fn drop_table(&self, name: &TableName) -> Result<()> {
        self.files.lock().await.remove(name).map(drop).ok_or_else(|| name.not_found())
    }

    async fn list_tables(&self, namespace: &Namespace) -> Result<Vec<TableName>> {
        self.list_namespaces(namespace).await?;
        let files = self.files.lock().await;
        Ok(files.keys().filter(|name| name.namespace == *namespace).cloned().collect())
    }

    async fn list_namespaces(&self, parent: &Namespace) -> Result<Vec<Namespace>> {
        let all = self.namespaces.lock().await;
        let children = all.iter().filter(|child| child.parent().as_ref() == Some(parent));
        let exists = parent.levels.is_empty() || all.contains(parent);
        if exists { Ok(children.cloned().collect()) } else { Err(parent.not_found()) }
    }

    async fn create_namespace(&self, namespace: &Namespace) -> Result<()> {
        let mut all = self.namespaces.lock().await;
        all.extend(std::iter::successors(namespace.parent(), Namespace::parent));
        if all.insert(namespace.clone()) { Ok(()) } else { Err(namespace.already_exists()) }
    }

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()> {
        let tables = self.list_tables(namespace).await?;
        if tables.len() + self.list_namespaces(namespace).await?.len() > 0 {
            return Err(namespace.not_empty());
        }
        self.namespaces.lock().await.take(namespace).map(drop).ok_or_else(|| namespace.not_found())
    }
}
