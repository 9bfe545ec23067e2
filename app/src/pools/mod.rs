//! Groups of nodes that the operator adds and removes.

mod choosing;
mod delete;
mod edit;
mod fields;
pub mod inventory;

pub mod plan;
mod removals;
mod roll;
mod spending;
mod view;

use geass_model::Name;
use geass_resources::{GeassNodePool, marks};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::choosing::RequirementsEdit;
pub use self::delete::Delete;
pub use self::edit::{Create, Update};
pub use self::fields::{AutoscalingEdit, DisruptionEdit, PoolEdit};
pub(crate) use self::roll::roll_agreed;
pub use self::roll::{Roll, Rolling};
pub use self::spending::{Estimate, SetCap, Spending, SpendingRow};
pub use self::view::{List, Pool, PoolDetails, Show};
use crate::{App, Code, Operation, Result};

/// Ends the pause of a pool whose machines failed, and forgets the failures.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Resume {
    pub name: Name,
}

impl Operation for Resume {
    type Response = Pool;

    async fn run(self, app: &App) -> Result<Pool> {
        let (kubernetes, name) = (app.kubernetes().await?, self.name.as_str());
        let mut pool: GeassNodePool = kubernetes.get(name).await?;
        if pool.status.as_ref().is_some_and(|it| it.failures > 0 || it.paused_until.is_some()) {
            kubernetes.ask_operator::<GeassNodePool>(name, marks::RESUME).await?;
            pool = kubernetes.get(name).await?;
        } else {
            app.note("It is not paused, and has no failures to forget.");
        }
        if pool.spec.suspend {
            app.warn_of(Code::PoolSuspended(name.to_owned()), "it is suspended");
        }
        Ok(Pool::new(&pool))
    }
}
