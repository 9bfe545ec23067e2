use geass_app::catalogue;
use geass_app::store::SavedConnection;
use geass_app::{Error, Result};
use geass_model::{Name, unknown_name};
use serde::Serialize;
use serde_json::json;

use crate::context::Context;
use crate::output::{self, joined, optional, table};

/// List the drivers, built in and installed
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass drivers list")]
pub struct List {}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    id: String,
    version: Option<String>,
    built_in: bool,
    source: Option<String>,
    digest: Option<String>,
    /// Why it cannot be used.
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
}

impl List {
    pub fn run(self, context: &Context) -> Result<()> {
        let drivers = context.home()?.drivers();
        let mut rows = Vec::new();
        for id in drivers.ids()? {
            let (source, digest) =
                drivers.get(&id).ok().flatten().map(|it| (it.source, it.digest)).unzip();
            let loaded = drivers.load(&id).inspect_err(|error| output::warn(error));
            let version =
                loaded.iter().flatten().map(|file| file.manifest().version.clone()).next();
            rows.push(Row {
                id: id.into(),
                version,
                source,
                digest,
                problem: loaded.err().map(|it| it.message),
                built_in: false,
            });
        }
        for file in catalogue::built_in()?.iter() {
            let (id, version) = (file.manifest().id.clone(), Some(file.manifest().version.clone()));
            if rows.iter().all(|row| row.id != id) {
                rows.push(Row {
                    id,
                    version,
                    built_in: true,
                    digest: Some(file.digest().into()),
                    ..Row::default()
                });
            }
        }
        rows.sort_by(|a, b| a.id.cmp(&b.id));
        let cells = rows.iter().map(|row| {
            let digest = row.digest.iter().flat_map(|digest| digest.chars().take(19)).collect();
            let source =
                if row.built_in { "built in".to_owned() } else { optional(row.source.as_ref()) };
            [
                row.id.clone(),
                row.version.clone().unwrap_or_else(|| "unusable".into()),
                digest,
                source,
            ]
        });
        context.output.show(&rows, || table(["DRIVER", "VERSION", "DIGEST", "SOURCE"], cells))
    }
}

/// Remove an installed driver
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass drivers remove acme")]
pub struct Remove {
    /// The driver's id
    id: String,
    /// Even if connections use it. Their machines cannot be deleted until it is installed again.
    #[arg(long)]
    force: bool,
}

/// The connections that use a driver. One that cannot be read may be among them, so it is an error.
pub fn users(context: &Context, driver: &str) -> Result<Vec<(Name, SavedConnection)>> {
    let connections = context.home()?.connections();
    let all = connections.names()?.into_iter().map(|name| Ok((connections.get(&name)?, name)));
    let all = all.collect::<Result<Vec<_>>>()?.into_iter();
    Ok(all
        .filter(|(saved, _)| saved.provider == driver)
        .map(|(saved, name)| (name, saved))
        .collect())
}

impl Remove {
    pub fn run(self, context: &Context) -> Result<()> {
        let (drivers, given) = (context.home()?.drivers(), self.id.to_ascii_lowercase());
        let (ids, is_built_in) = (drivers.ids()?, geass_builtin::component(&given).is_some());
        let Some(id) = ids.iter().find(|id| id.as_str() == given) else {
            if is_built_in {
                return Err(Error::invalid(format!(
                    "{given} is built in, and only an installed driver can be removed"
                )));
            }
            return Err(
                unknown_name("installed driver", &self.id, ids.iter().map(Name::as_str)).into()
            );
        };
        let users = if self.force || is_built_in { Vec::new() } else { users(context, &given)? };
        if !users.is_empty() {
            let names = joined(users.iter().map(|(name, _)| name));
            return Err(Error::conflict(format!(
                "without the {id} driver, machines of these connections could not be deleted: {names}. \
                 Remove them first, or add --force"
            )));
        }
        drivers.remove(id)?;
        let after = if is_built_in { "; the built-in one is in use again" } else { "" };
        context.output.show(&json!({ "id": id, "removed": true }), || {
            format!("Removed the {id} driver{after}.")
        })
    }
}
