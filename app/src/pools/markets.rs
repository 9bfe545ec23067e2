//! What the planner chooses among: offers from a file, or from the pools' clouds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::future::join_all;
use geass_host::ReadPrices;
use geass_model::{Name, Offer, Offers};
use geass_planner::Market;
use geass_resources::GeassNodePool;

use crate::connections::Store;
use crate::connections::cluster::ClusterStore;
use crate::{App, Error, Result};

const MOST_OFFERS: usize = 200_000;

/// A source that names no region may buy in all that the file has for its connection.
pub(super) fn from_file(name: &str, text: &str) -> Result<Vec<Market>> {
    let unusable = |why: String| {
        Error::invalid(format!("cannot use {name}: {why}; give the JSON list of all sizes"))
    };
    if text.bytes().filter(|byte| *byte == b'{').count() > MOST_OFFERS {
        return Err(unusable(format!("it is over the limit of {MOST_OFFERS} offers")));
    }
    let offers: Vec<Offer> =
        serde_json::from_str(text).map_err(|error| unusable(error.to_string()))?;
    let mut places = BTreeMap::<_, Offers>::new();
    for (offer, number) in offers.into_iter().zip(1..) {
        let size = &offer.size;
        if size.id.is_empty() || size.vcpus == 0 || size.memory_mib == 0 {
            return Err(unusable(format!("offer {number} needs an id, vcpus and memoryMiB")));
        }
        if size.full_hourly_price().is_some_and(|price| price < 0.0) {
            return Err(unusable(format!("the price of {} is negative", size.id)));
        }
        places
            .entry((offer.connection.clone(), offer.region.clone()))
            .or_default()
            .offers
            .push(offer);
    }
    let market = |((connection, region), offers)| Market {
        is_default: true,
        ..Market::new(connection, region, None, Arc::new(offers))
    };
    Ok(places.into_iter().map(market).collect())
}

/// For the pools with sources. A cloud that cannot be asked from here gives a warning.
pub(super) async fn from_clouds(app: &App, pools: &[GeassNodePool]) -> Vec<Market> {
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
    let offers = Arc::new(connection.offers(region.as_deref(), ReadPrices::IfMissing).await?);
    Ok(Market {
        is_default: asked.is_none(),
        ..Market::new(name.to_owned(), region, Some(manifest), offers)
    })
}
