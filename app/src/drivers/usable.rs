use std::collections::BTreeSet;

use geass_host::CatalogueEntry;
use geass_model::manifest::{Ability, Credential, Setting};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{App, Operation, Result};

/// Lists the drivers that connections can use, with what each may do.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListUsable {}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UsableDriver {
    pub id: String,
    pub name: String,
    pub description: String,
    pub version: String,
    pub digest: String,
    pub built_in: bool,
    pub abilities: BTreeSet<Ability>,
    pub permissions: BTreeSet<String>,
    pub region: RegionField,
    pub credentials: Vec<Field>,
    pub settings: Vec<Field>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RegionField {
    pub description: String,
    pub required: bool,
}

/// What a form needs to know of a credential or a setting.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Field {
    pub name: String,
    pub description: String,
    pub required: bool,
    pub secret: bool,
    pub multiline: bool,
    pub choices: Vec<String>,
    pub default: Option<String>,
}

impl UsableDriver {
    /// A connection names its provider by id or by display name.
    pub fn is_named(&self, provider: &str) -> bool {
        [&self.id, &self.name].iter().any(|it| it.eq_ignore_ascii_case(provider))
    }

    fn new(CatalogueEntry { file, built_in, .. }: CatalogueEntry) -> Self {
        let (manifest, permissions) = (file.manifest().clone(), file.manifest().permissions());
        let credentials = manifest.credentials.into_iter().map(|it| {
            let Credential {
                name, description, required, secret, multiline, choices, default, ..
            } = it;
            Field { name, description, required, secret, multiline, choices, default }
        });
        let settings = manifest.settings.into_iter().map(
            |Setting { name, description, required, default, .. }| Field {
                name,
                description,
                required,
                default,
                ..Field::default()
            },
        );
        Self {
            id: manifest.id,
            name: manifest.name,
            description: manifest.description,
            version: manifest.version,
            digest: file.digest().to_owned(),
            built_in,
            abilities: manifest.abilities,
            permissions,
            region: RegionField {
                description: manifest.region.meaning,
                required: manifest.region.required && manifest.region.default.is_none(),
            },
            credentials: credentials.collect(),
            settings: settings.collect(),
        }
    }
}

impl Operation for ListUsable {
    type Response = Vec<UsableDriver>;

    async fn run(self, app: &App) -> Result<Vec<UsableDriver>> {
        let all = app.catalogue()?;
        all.iter().map(|it| Ok(UsableDriver::new(all.entry(&it.manifest().id)?))).collect()
    }
}
