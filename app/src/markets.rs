//! What the pools' clouds sell, for the planner to choose among.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::future::join_all;
use geass_host::ReadPrices;
use geass_model::Name;
use geass_planner::Market;
use geass_resources::GeassNodePool;

use crate::connections::Store;
use crate::connections::cluster::ClusterStore;
use crate::resident::Answers;
use crate::{App, Result};

/// For the pools with sources. A cloud that cannot be asked from here gives a warning.
pub(crate) async fn from_clouds(app: &App, pools: &[GeassNodePool]) -> Vec<Market> {
    let machines =
        pools.iter().filter(|pool| pool.spec.chooses()).flat_map(|pool| pool.spec.machines());
    let places: BTreeSet<_> = machines.map(|it| (it.connection_ref, it.region)).collect();
    let read =
        join_all(places.iter().map(|(connection, region)| ask(app, connection, region.as_deref())))
            .await;
    let mut markets = Vec::new();
    for ((connection, _), market) in places.iter().zip(read) {
        match market {
            Ok(market) => market.add_to(&mut markets),
            Err(error) => app.warn(format!("the sizes of {connection} are left out, since they cannot be read from here: {error}")),
        }
    }
    markets
}

async fn ask(app: &App, name: &str, asked: Option<&str>) -> Result<Market> {
    let id: Name = name.parse()?;
    let connection = app.connect(&id, &ClusterStore::open(app).await?.get(&id).await?)?;
    let manifest = connection.manifest();
    let region = manifest.choose_region(asked.or(connection.default_region()))?;
    let ask =
        async { connection.offers(region.as_deref(), ReadPrices::IfMissing).await.map(Arc::new) };
    let kept = app.resident.as_ref().map(|it| &it.offers);
    let offers = Answers::get(kept, (id, region.clone()), ask).await?;
    Ok(Market {
        is_default: asked.is_none(),
        ..Market::new(name.to_owned(), region, Some(manifest), offers)
    })
}
