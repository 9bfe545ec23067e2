use geass_app::drivers::{Inspection, ListedDriver};
use geass_model::manifest::HostRule;

use crate::commands::providers;
use crate::output::{details, joined, optional, printable, table};

pub fn drivers_table(drivers: &[ListedDriver]) -> String {
    let rows = drivers.iter().map(|it| {
        let digest = it.digest.iter().flat_map(|digest| digest.chars().take(19)).collect();
        let source = if it.built_in { "built in".to_owned() } else { optional(it.source.as_ref()) };
        [it.id.clone(), it.version.clone().unwrap_or_else(|| "unusable".into()), digest, source]
    });
    table(["DRIVER", "VERSION", "DIGEST", "SOURCE"], rows)
}

pub fn describe(driver: &Inspection) -> String {
    let manifest = &driver.manifest;
    let summary = details([
        ("Driver", format!("{} ({})", manifest.name, manifest.id)),
        ("Version", manifest.version.clone()),
        ("Digest", driver.digest.clone()),
        ("Size", format!("{} bytes", driver.bytes)),
        ("Interface", driver.interface.clone()),
        ("Imports", joined(&driver.imports)),
        ("Abilities", joined(&manifest.abilities)),
        ("Authentication", joined(manifest.schemes())),
        ("Tokens from", joined(manifest.token_urls())),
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
