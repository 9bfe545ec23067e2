use askama::Template;
use geass_app::connections::{Approve, Confirm, Connection, List, Remove, Show, Verify};
use geass_app::drivers::{Field, ListUsable, UsableDriver};

use crate::api::Failure;
use crate::dashboard::action::{Action, Link, command};
use crate::dashboard::format::{self, Badge, Facts, joined, optional};
use crate::dashboard::visit::{Shown, Visit, page};

#[derive(Template)]
#[template(path = "connections.html")]
struct Listing {
    cards: Vec<Card>,
    add: Link,
}

struct Card {
    connection: Connection,
    status: Badge,
    facts: Facts,
    edit: Link,
    actions: Vec<Action>,
}

/// Nodes are only counted, since there may be hundreds.
fn users(connection: &Connection) -> String {
    let (nodes, others): (Vec<_>, _) =
        connection.used_by.iter().map(ToString::to_string).partition(|it| it.starts_with("node/"));
    joined(
        others.into_iter().chain((!nodes.is_empty()).then(|| format::counted(nodes.len(), "node"))),
    )
}

pub fn approve(visit: &Visit, name: &str) -> Action {
    Action::on::<Approve>(visit, "Approve", ["connections", "approve"], name)
}

pub async fn list(visit: Visit) -> Shown {
    let drivers = visit.ask(ListUsable {}).await?;
    let card = |connection: Connection| {
        let (name, provider) = (connection.name.as_str(), optional(connection.provider.as_ref()));
        let users = users(&connection);
        let mut actions =
            vec![Action::on::<Verify>(&visit, "Verify now", ["connections", "verify"], name)];
        actions.extend((!connection.awaiting_approval.is_empty()).then(|| approve(&visit, name)));
        actions.extend((connection.status == "blocked").then(|| {
            Action::on::<Confirm>(&visit, "Confirm", ["connections", "confirm"], name)
                .deleting(name, "")
        }));
        actions.push(
            Action::on::<Remove>(&visit, "Remove", ["connections", "remove"], name)
                .deleting(name, "")
                .unless(
                    !users.is_empty(),
                    "Only it can delete the machines of what uses it. Delete that first.",
                ),
        );
        Card {
            status: match connection.status.as_str() {
                _ if connection.available => Badge::new("good", "Available"),
                waiting @ ("not checked yet" | "being removed") => Badge::new("busy", waiting),
                _ => Badge::new("bad", "Not available"),
            },
            facts: Facts(vec![
                (
                    "Cloud",
                    drivers
                        .iter()
                        .find(|it| it.is_named(&provider))
                        .map_or(provider, |it| it.name.clone()),
                ),
                ("Default region", optional(connection.region.as_ref())),
                ("Account", optional(connection.account.as_ref())),
                ("Last accepted", format::when(connection.verified_at)),
                ("Expires", format::when(connection.expires_at)),
                ("Used by", if users.is_empty() { "Nothing".to_owned() } else { users }),
            ]),
            edit: Link::new(&visit, "Edit", format!("/connections/{name}")),
            actions,
            connection,
        }
    };
    let cards = visit.ask(List {}).await?.into_iter().map(card).collect();
    page(
        "Connections",
        &Listing { cards, add: Link::new(&visit, "Connect a cloud", "/new-connection").primary() },
    )
}

#[derive(Template)]
#[template(path = "clouds.html")]
struct Choice {
    drivers: Vec<UsableDriver>,
}

#[derive(Template)]
#[template(path = "connection_form.html")]
struct Form {
    driver: UsableDriver,
    /// Its name is empty for a new one.
    connection: Connection,
    command: String,
    region: String,
    /// Each with the value that it starts with.
    fields: Vec<(Field, String)>,
    is_simulated: bool,
}

pub async fn new(visit: Visit) -> Shown {
    visit.require_admin()?;
    let mut drivers = visit.ask(ListUsable {}).await?;
    let demo = visit.shared.demo.as_ref();
    drivers.retain(|it| demo.is_none_or(|demo| !it.built_in || demo.credentials(&it.id).is_some()));
    let Some(chosen) = drivers.iter().position(|it| it.is_named(visit.get("provider"))) else {
        return page("Connect a cloud", &Choice { drivers });
    };
    let driver = drivers.swap_remove(chosen);
    let simulated = demo.and_then(|it| it.credentials(&driver.id)).unwrap_or_default();
    let form = Form {
        connection: Connection::default(),
        command: command(&["connections", "add", "--provider", &driver.id]),
        region: optional(simulated.get("region")),
        fields: driver
            .credentials
            .iter()
            .map(|it| (it.clone(), optional(simulated.get(&it.name))))
            .collect(),
        is_simulated: demo.is_some(),
        driver,
    };
    page("Connect a cloud", &form)
}

pub async fn edit(visit: Visit) -> Shown {
    visit.require_admin()?;
    let connection = visit.ask(Show { name: visit.name()? }).await?;
    let provider = optional(connection.provider.as_ref());
    let driver = visit.ask(ListUsable {}).await?.into_iter().find(|it| it.is_named(&provider));
    let driver = driver.ok_or_else(|| {
        Failure::from(geass_app::Error::invalid(format!(
            "the driver {provider} is not installed here"
        )))
    })?;
    let form = Form {
        command: command(&["connections", "update", &connection.name]),
        region: optional(connection.region.as_ref()),
        fields: driver.credentials.iter().map(|it| (it.clone(), String::new())).collect(),
        is_simulated: false,
        connection,
        driver,
    };
    page(&form.connection.name, &form)
}
