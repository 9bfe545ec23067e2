//! The connections of the local store.

use geass_app::store::{Refusal, SavedConnection};
use geass_app::{Error, Result};
use geass_host::Connection;
use geass_model::Name;

use super::view::{self, View};
use crate::context::Context;
use crate::output;

pub fn list(context: &Context) -> Result<()> {
    let home = context.home()?;
    let mut views = Vec::new();
    for name in home.connections().names()? {
        let view = match home.connections().get(&name) {
            Ok(saved) => View::new(&home, &name, &saved).with_approval(context, &saved),
            Err(error) => {
                output::warn(&error);
                View::unreadable(&name, error)
            }
        };
        views.push(view);
    }
    context.output.show(&views, || view::connections_table(&views, "MACHINES"))
}

pub fn show(context: &Context, name: &Name, saved: &SavedConnection) -> Result<()> {
    let view = View::new(&context.home()?, name, saved).with_approval(context, saved);
    context.output.show(&view, || view.describe())
}

/// Asks the cloud, records its answer, and shows the connection or fails with the refusal.
pub async fn verify(
    context: &Context,
    name: &Name,
    asked: &SavedConnection,
    connection: &Connection,
) -> Result<()> {
    let answer = connection.verify().await;
    let mut status = asked.status.clone();
    status.checked_at = Some(connection.now());
    status.refusal = None;
    match &answer {
        Ok(account) => {
            let before = status.accepted.replace(account.clone());
            if let Some(before) = before.filter(|before| before.name != account.name) {
                output::warn(format!(
                    "the account was {:?} and is now {:?}; machines of another account go on \
                     billing, out of this connection's sight",
                    before.name, account.name
                ));
            }
            status.verified_at = status.checked_at;
        }
        Err(error) => {
            status.refusal = Some(Refusal { kind: error.kind, message: error.message.clone() });
        }
    }
    let (saved, ()) = context.home()?.connections().change(name, |saved| {
        // After an update meanwhile, the answer is about other credentials.
        if *saved == (SavedConnection { status: saved.status.clone(), ..asked.clone() }) {
            saved.status = status;
        }
        Ok(())
    })?;
    answer.map_err(|error| {
        Error::from(error).advise(format!(
            "The connection {name} is kept, as not accepted. Change it with `geass connections \
             update {name}`, or ask again with `geass connections verify {name}`."
        ))
    })?;
    show(context, name, &saved)
}
