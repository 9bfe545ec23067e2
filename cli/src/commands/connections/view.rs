use geass_app::connections::Connection;
use geass_app::store::ConnectionStore;

use crate::output::{details, joined, optional, table, time};

pub fn describe(view: &Connection) -> String {
    let rows = [
        ("Name", view.name.clone()),
        ("Store", format!("{:?}", view.store).to_lowercase()),
        ("Provider", optional(view.provider.as_ref())),
        ("Region", optional(view.region.as_ref())),
        ("Endpoint", optional(view.endpoint.as_ref())),
        ("CA bundle", optional(view.ca_bundle.then_some("its own"))),
        ("Credentials", joined(&view.credentials)),
        ("Status", view.status.to_owned()),
        ("Message", optional(view.message.as_ref())),
        ("Account", optional(view.account.as_ref())),
        ("Last accepted", time(view.verified_at)),
        ("Credentials expire", time(view.expires_at)),
        (
            "Used by",
            if view.used_by.is_empty() { "nothing".to_owned() } else { joined(&view.used_by) },
        ),
    ];
    let origins = (!view.origins.is_empty()).then(|| ("Pinned origins", joined(&view.origins)));
    let command = view.credential_command.clone().map(|program| ("Credential command", program));
    let warnings = view.warnings.iter().map(|text| ("Warning", text.clone()));
    details(rows.into_iter().chain(command).chain(origins).chain(warnings))
}

pub fn connections_table(views: &[Connection], store: ConnectionStore) -> String {
    let users = if store == ConnectionStore::Local { "MACHINES" } else { "USED BY" };
    let rows = views.iter().map(|view| {
        [
            view.name.clone(),
            optional(view.provider.as_ref()),
            optional(view.region.as_ref()),
            view.status.to_owned(),
            optional(view.account.as_ref()),
            time(view.verified_at),
            view.used_by.len().to_string(),
            view.warnings.len().to_string(),
        ]
    });
    let headings =
        ["NAME", "PROVIDER", "REGION", "STATUS", "ACCOUNT", "LAST ACCEPTED", users, "WARNINGS"];
    table(headings, rows)
}
