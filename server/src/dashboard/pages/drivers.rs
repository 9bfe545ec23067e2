use askama::Template;
use geass_app::connections::{Connection, List};
use geass_app::drivers::{ListUsable, UsableDriver};

use super::connections::approve;
use crate::dashboard::action::Action;
use crate::dashboard::format::joined;
use crate::dashboard::visit::{Shown, Visit, page};

#[derive(Template)]
#[template(path = "drivers.html")]
struct Listing {
    /// Each with its abilities and its connections.
    drivers: Vec<(UsableDriver, String, String)>,
    approvals: Vec<(Connection, Action)>,
}

pub async fn list(visit: Visit) -> Shown {
    let connections = visit.ask(List {}).await?;
    let row = |driver: UsableDriver| {
        let users = connections
            .iter()
            .filter(|it| it.provider.as_ref().is_some_and(|it| driver.is_named(it)));
        let (abilities, users) = (joined(&driver.abilities), joined(users.map(|it| &it.name)));
        (driver, abilities, users)
    };
    let drivers = visit.ask(ListUsable {}).await?.into_iter().map(row).collect();
    let waiting = connections.into_iter().filter(|it| !it.awaiting_approval.is_empty());
    let approvals = waiting.map(|it| {
        let action = approve(&visit, &it.name);
        (it, action)
    });
    page("Drivers", &Listing { drivers, approvals: approvals.collect() })
}
