//! Regions and images.

use geass_model::{Arch, Image, Name, Region};
use schemars::JsonSchema;
use serde::Deserialize;

use super::sizes::connect;
use crate::{App, Operation, Result};

/// Lists a cloud's regions.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ListRegions {
    pub connection: Name,
}

impl Operation for ListRegions {
    type Response = Vec<Region>;

    async fn run(self, app: &App) -> Result<Vec<Region>> {
        Ok(connect(app, &self.connection).await?.regions().await?)
    }
}

/// Lists a cloud's own Linux images.
#[derive(Deserialize, JsonSchema)]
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
        let mut images = connection.images(self.region.as_deref()).await?;
        images.retain(|image| self.arch.zip(image.arch).is_none_or(|(wanted, own)| wanted == own));
        Ok(images)
    }
}
