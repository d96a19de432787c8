//! Creating a table in a REST catalog, and choosing its location if the server will not.

use growler_format::properties::FORMAT_VERSION;
use growler_format::{Error, Result, TableMetadata};
use serde_json::{Value as Json, json};

use super::Rest;
use super::endpoints::{CREATE_TABLE, LOAD_NAMESPACE};
use super::http::{Failure, Request};
use super::table::{self, RestTable};
use crate::catalog::layout::{folder_taken, holds_a_table};
use crate::catalog::{TableCatalog, TableContext, TableName, TableVersion};
use crate::io::storage::Storage;

impl Rest {
    pub(super) async fn create_table(
        &self,
        table: &mut TableContext,
        metadata: TableMetadata,
        staged: bool,
    ) -> Result<TableVersion> {
        self.endpoints.require(&CREATE_TABLE)?;
        let name = table.name();
        let mut properties = metadata.properties().clone();
        let format_version = u8::from(metadata.format_version());
        properties.insert(FORMAT_VERSION.key.into(), format_version.to_string());
        let mut body = json!({
            "name": name.name,
            "schema": metadata.schema(),
            "partition-spec": metadata.spec(),
            "write-order": metadata.sort_order(),
            "stage-create": staged,
            "properties": properties,
        });
        let storage = table.io.storage().clone().with_options(&self.options);
        let has_location = !metadata.location().is_empty();
        if has_location {
            body["location"] = metadata.location().into();
            if !staged {
                self.check_vacant(table, metadata.location(), &storage).await?;
            }
        }
        let mut reply = self.add_table(name, &self.create_request(name, &body)?).await;
        // Glue's REST endpoint refuses a table with no location, so choose one and try again.
        if reply.as_ref().is_err_and(|failure| failure.status == Some(400) && !has_location)
            && let Some(location) = self.choose_location(table, &storage).await
        {
            body["location"] = location.into();
            reply = self.add_table(name, &self.create_request(name, &body)?).await;
        }
        let explain = |failure: Failure| match failure.status {
            Some(400 | 406 | 501) if staged => Error::unsupported(failure.error),
            Some(400)
                if body["location"].is_null() && failure.error.message().contains("ocation") =>
            {
                let advice = "give the table a location, or its namespace the property `location`";
                Error::invalid(format!("{}; {advice}", failure.error))
            }
            _ => failure.meaning(409, || name.already_exists()),
        };
        let mut loaded = table::read(reply.map_err(explain)?, &table.io).await?;
        let made = u8::from(loaded.version.metadata.format_version());
        if made != format_version {
            let outcome = if staged { "nothing was created" } else { "the table was created so" };
            return Err(Error::invalid(format!(
                "the catalog chose format version {made} in place of {format_version}, and {outcome}"
            )));
        }
        // A staged table's folder must also hold no other table. That is checked below and not
        // before the request, because the reply brings the credentials to list the folder.
        let is_unchecked = staged && has_location && loaded.version.file.is_none();
        if staged {
            loaded.version.file = None;
            body["location"] = loaded.version.metadata.location().into();
        }
        let again = staged.then(|| self.create_request(name, &body)).transpose()?;
        let version = RestTable::new(self, table)?.open(loaded, again, table).await?;
        if is_unchecked {
            self.check_vacant(table, metadata.location(), table.io.storage()).await?;
        }
        Ok(version)
    }

    /// Picks a folder for a new table, under the namespace's location or else under the warehouse,
    /// if that is a URL. The folder gets a random suffix unless it is known to hold no table.
    async fn choose_location(&self, table: &TableContext, storage: &Storage) -> Option<String> {
        let load = async {
            self.endpoints.require(&LOAD_NAMESPACE).ok()?;
            let request = Request::get(self.routes.namespace(&table.name().namespace).ok()?);
            self.client.send(&request).await.ok()?.json::<Json>().ok()
        };
        let namespace = load.await.unwrap_or_default();
        let folder =
            ["location", "locationUri"].iter().find_map(|it| namespace["properties"][it].as_str());
        folder.or(self.options.get("warehouse")).filter(|root| root.contains("://"))?;
        let location = table.default_location(folder).ok()?;
        Some(match holds_a_table(storage, &location).await {
            Ok(false) => location,
            _ => format!("{location}-{}", table.io.runtime().uuid().simple()),
        })
    }

    /// Fails if `folder` already holds a table. If the folder cannot be listed, this succeeds and
    /// leaves the check to the server.
    async fn check_vacant(
        &self,
        table: &TableContext,
        folder: &str,
        storage: &Storage,
    ) -> Result<()> {
        if !holds_a_table(storage, folder).await.unwrap_or(false) {
            return Ok(());
        }
        match self.load(table, None).await {
            Ok(_) => Err(table.name().already_exists()),
            Err(_) => Err(folder_taken(folder)),
        }
    }

    fn create_request(&self, name: &TableName, body: &Json) -> Result<Request> {
        let url = format!("{}/tables", self.routes.namespace(&name.namespace)?);
        let request = Request::post(url, body).asking_for_credentials();
        Ok(if body["stage-create"] == true { request.repeatable() } else { request })
    }
}
