use geass_host::Connection;
use geass_model::{Arch, ErrorKind, Name, Size};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{App, Error, Operation, Result};

/// Lists the sizes that a cloud sells, cheapest first.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct List {
    pub connection: Name,
    pub region: Option<String>,
    pub min_vcpus: Option<u32>,
    /// In GiB.
    pub min_memory: Option<f64>,
    pub arch: Option<Arch>,
    pub limit: Option<usize>,
}

impl Operation for List {
    type Response = Vec<Size>;

    async fn run(self, app: &App) -> Result<Vec<Size>> {
        let saved = app.connections().await?.get(&self.connection).await?;
        let connection = app.connect(&self.connection, &saved)?;
        let mut sizes = match self
            .region
            .as_deref()
            .filter(|it| !it.is_empty())
            .or(connection.default_region())
        {
            Some(region) => sold_in(&connection, region).await?,
            None => connection.sizes(None).await?,
        };
        sizes.retain(|size| {
            self.min_vcpus.is_none_or(|least| size.vcpus >= least)
                && self.min_memory.is_none_or(|least| size.memory_mib as f64 >= least * 1024.0)
                && self.arch.is_none_or(|arch| size.arch == arch)
        });
        sizes.truncate(self.limit.unwrap_or(usize::MAX));
        Ok(sizes)
    }
}

/// A driver whose cloud names its regions offers the nearest itself. Other clouds answer an unknown
/// one with an empty list, or with an error that does not mention it.
async fn sold_in(connection: &Connection, region: &str) -> Result<Vec<Size>> {
    let manifest = connection.manifest();
    let region = manifest.check_region(region)?;
    let hint = format!("Check the region, {region:?}. {}", manifest.region.meaning);
    match connection.sizes(Some(&region)).await {
        // A service may list no size anywhere.
        Ok(sizes)
            if sizes.is_empty()
                && (manifest.region.required || !connection.sizes(None).await?.is_empty()) =>
        {
            Err(Error::invalid(format!("{} sells no size there", manifest.name)).advise(hint))
        }
        Err(error)
            if matches!(
                error.kind,
                ErrorKind::Invalid | ErrorKind::Credentials | ErrorKind::Unavailable
            ) =>
        {
            Err(Error::from(error).advise(hint))
        }
        sizes => Ok(sizes?),
    }
}
