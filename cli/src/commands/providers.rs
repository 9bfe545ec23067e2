use geass_app::Result;
use geass_app::drivers::{ListProviders, ShowProvider};
use geass_model::Manifest;
use geass_model::manifest::{Ability, Credential, Setting};

use crate::context::Context;
use crate::output::{details, joined, optional, printable, table, yes_no};

/// List the clouds, or explain what one takes
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass providers
  geass providers hetzner")]
pub struct Providers {
    /// A provider's id or name
    provider: Option<String>,
}

impl Providers {
    pub async fn run(self, context: &Context) -> Result<()> {
        match self.provider {
            Some(provider) => context.show(ShowProvider { provider }, explain).await,
            None => context.show(ListProviders {}, |all| providers_table(all)).await,
        }
    }
}

fn providers_table(manifests: &[Manifest]) -> String {
    let rows = manifests.iter().map(|manifest| {
        [
            manifest.id.clone(),
            manifest.name.clone(),
            yes_no(manifest.can(Ability::Spot)),
            yes_no(manifest.can(Ability::Prices)),
            yes_no(manifest.can(Ability::Firewall)),
            joined(manifest.credentials.iter().map(|field| &field.name)),
        ]
    });
    table(["ID", "NAME", "SPOT", "PRICES", "FIREWALL", "CREDENTIALS"], rows)
}

fn explain(manifest: &Manifest) -> String {
    let region = &manifest.region;
    let summary = details([
        ("Provider", format!("{} ({})", manifest.name, manifest.id)),
        ("About", manifest.description.clone()),
        ("Abilities", joined(&manifest.abilities)),
        ("Region", region.meaning.clone()),
        ("Needs a region", yes_no(region.required && region.default.is_none())),
        ("Default region", optional(region.default.as_ref())),
        ("Billing step", optional(manifest.billing_step_seconds.map(|step| format!("{step} s")))),
    ]);
    let mut sections = vec![summary, credentials(manifest)];
    if !manifest.settings.is_empty() {
        let rows = manifest.settings.iter().map(|setting| {
            [setting.name.clone(), setting_rules(setting), setting.description.clone()]
        });
        sections.push(table(["SETTING", "TAKES", "MEANING"], rows));
    }
    if manifest.any_settings {
        sections.push("Settings of any name are passed on.".to_owned());
    }
    sections.join("\n\n")
}

pub fn credentials(manifest: &Manifest) -> String {
    let rows = manifest.credentials.iter().map(|field| {
        let variable = field.environment_variable();
        [field.name.clone(), credential_rules(field), variable, field.description.clone()]
    });
    let fields = table(["CREDENTIAL", "IS", "VARIABLE", "MEANING"], rows);
    let Some(import) = &manifest.import else { return fields };
    let sources = import
        .sources()
        .into_iter()
        .map(|(source, taken)| format!("\n  {}", printable(&format!("{source}, for {taken}"))));
    format!("{fields}\n\n--from-env, --from-file and --profile read:{}", String::from_iter(sources))
}

fn credential_rules(field: &Credential) -> String {
    let needed = field.required && field.default.is_none();
    let rules = [
        Some(if needed { "required" } else { "optional" }.to_owned()),
        field.secret.then(|| "secret".to_owned()),
        (!field.choices.is_empty()).then(|| field.choices.join("|")),
        field.default.as_ref().map(|value| format!("default {value}")),
    ];
    joined(rules.into_iter().flatten())
}

fn setting_rules(setting: &Setting) -> String {
    let rules = [
        Some(setting.kind.to_string()),
        setting.required.then(|| "required".to_owned()),
        setting.min.map(|min| format!("from {min}")),
        setting.max.map(|max| format!("up to {max}")),
        setting.default.as_ref().map(|value| format!("default {value}")),
    ];
    joined(rules.into_iter().flatten())
}
