//! Regions and images.

use geass_host::Connection;
use geass_model::{Arch, Image, Name, Region};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::sizes::connect;
use crate::resident::Answers;
use crate::{App, Operation, Result};

/// Lists a cloud's regions.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ListRegions {
    pub connection: Name,
}

impl Operation for ListRegions {
    type Response = Vec<Region>;

    async fn run(self, app: &App) -> Result<Vec<Region>> {
        regions(app, &self.connection, &connect(app, &self.connection).await?).await
    }
}

pub(super) async fn regions(
    app: &App,
    name: &Name,
    connection: &Connection,
) -> Result<Vec<Region>> {
    let kept = app.resident.as_ref().map(|it| &it.regions);
    Ok(Answers::get(kept, name.clone(), connection.regions()).await?)
}

/// Lists a cloud's own Linux images.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ListImages {
    pub connection: Name,
    pub region: Option<String>,
    /// An image that states no architecture is listed too.
    pub arch: Option<Arch>,
}

impl Operation for ListImages {
    type Response = Vec<Image>;

    async fn run(self, app: &App) -> Result<Vec<Image>> {
        let connection = connect(app, &self.connection).await?;
        let (kept, place) =
            (app.resident.as_ref().map(|it| &it.images), (self.connection, self.region.clone()));
        let mut images =
            Answers::get(kept, place, connection.images(self.region.as_deref())).await?;
        images.retain(|image| self.arch.zip(image.arch).is_none_or(|(wanted, own)| wanted == own));
        Ok(images)
    }
}
