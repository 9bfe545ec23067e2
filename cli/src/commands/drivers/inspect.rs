use std::path::PathBuf;

use geass_app::Result;
use geass_host::DriverFile;
use geass_model::manifest::{Auth, HostRule};
use serde_json::json;

use crate::commands::providers;
use crate::context::Context;
use crate::output::{details, joined, printable, table};

/// Show all that a driver takes and may call, without running it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass drivers inspect hetzner
  geass drivers inspect ./my-cloud.wasm -o json")]
pub struct Inspect {
    /// A provider, or a component's file
    #[arg(value_name = "PROVIDER|FILE")]
    driver: PathBuf,
}

impl Inspect {
    pub fn run(self, context: &Context) -> Result<()> {
        inspect(context, &context.provider_or_file(&self.driver)?)
    }
}

fn inspect(context: &Context, file: &DriverFile) -> Result<()> {
    let mut data = json!(file.manifest());
    data["digest"] = json!(file.digest());
    data["interface"] = json!(file.interface());
    data["imports"] = json!(file.imports());
    data["permissions"] = json!(file.manifest().permissions());
    data["bytes"] = json!(file.bytes().len());
    context.output.show(&data, || describe(file))
}

pub fn describe(file: &DriverFile) -> String {
    let manifest = file.manifest();
    let summary = details([
        ("Driver", format!("{} ({})", manifest.name, manifest.id)),
        ("Version", manifest.version.clone()),
        ("Digest", file.digest().to_owned()),
        ("Size", format!("{} bytes", file.bytes().len())),
        ("Interface", file.interface()),
        ("Imports", joined(file.imports())),
        ("Abilities", joined(&manifest.abilities)),
        ("Authentication", joined(manifest.auth.iter().map(Auth::scheme))),
        ("Tokens from", joined(manifest.auth.iter().filter_map(Auth::token_url))),
    ]);
    let hosts = manifest.hosts.iter().map(describe_host);
    let sections: Vec<_> =
        [summary, providers::credentials(manifest)].into_iter().chain(hosts).collect();
    sections.join("\n\n")
}

fn describe_host(host: &HostRule) -> String {
    let sent = if host.credentials { "gets the credentials" } else { "gets no credentials" };
    let calls = host.calls().map(|(access, call)| [access.to_string(), call.to_string()]);
    format!("Host {} ({sent})\n{}", printable(host.url.as_str()), table(["ACCESS", "CALL"], calls))
}
