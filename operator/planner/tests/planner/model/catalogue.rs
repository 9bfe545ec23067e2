//! Made-up clouds and services, from a seed.

use std::sync::Arc;

use fastrand::Rng;
use geass_model::{Offer, Offers};
use geass_planner::Market;
use serde_json::json;

/// Millicores and MiB.
pub type Shape = (u64, u64);

pub const CONNECTIONS: [&str; 3] = ["north", "south", "west"];

/// What a node of the offer has for pods.
pub fn room(offer: &Offer) -> Shape {
    (u64::from(offer.size.vcpus) * 1000 - 250, offer.size.memory_mib - 700)
}

pub fn price(offer: &Offer) -> f64 {
    offer.size.hourly_price.unwrap_or(f64::INFINITY)
}

/// Three families at each cloud, from 1 to 32 vCPUs. As at real clouds, a size's price is not quite in
/// proportion to what it has. With `spot`, the last cloud also sells spot machines.
pub fn offers(random: &mut Rng, spot: bool) -> Vec<Offer> {
    let mut all = Vec::new();
    for connection in CONNECTIONS {
        let (for_cpu, for_gib) = (0.010 + 0.010 * random.f64(), 0.0015 + 0.002 * random.f64());
        for (family, gib) in [("c", 2), ("m", 4), ("r", 8)] {
            for vcpus in [1, 2, 4, 8, 16, 32] {
                let full = f64::from(vcpus)
                    * (for_cpu + for_gib * f64::from(gib))
                    * (0.85 + 0.3 * random.f64());
                let spot_price = (spot && connection == CONNECTIONS[2])
                    .then(|| full * (0.45 + 0.3 * random.f64()));
                for (spot, price) in
                    [(false, full)].into_iter().chain(spot_price.map(|it| (true, it)))
                {
                    let offer = json!({
                        "connection": connection, "region": "one", "id": format!("{family}{vcpus}"), "vcpus": vcpus,
                        "memoryMiB": vcpus * gib * 1024, "spot": spot, "hourlyPrice": price, "currency": "USD",
                    });
                    all.push(serde_json::from_value(offer).expect("an offer"));
                }
            }
        }
    }
    all
}

pub fn markets(offers: &[Offer]) -> Vec<Market> {
    let market = |connection: &str| {
        let mut sold = Offers::default();
        sold.offers.extend(offers.iter().filter(|it| it.connection == connection).cloned());
        let market =
            Market::new(connection.to_owned(), Some("one".to_owned()), None, Arc::new(sold));
        Market { is_default: true, ..market }
    };
    CONNECTIONS.map(market).into()
}

/// The requests that people write, with the most replicas of each.
pub fn services(random: &mut Rng, count: usize) -> Vec<(Shape, usize)> {
    let mut service = || {
        let cpu = [100, 250, 500, 500, 1000, 1000, 2000, 3000][random.usize(..8)];
        let memory = [128, 256, 512, 1024, 2048, 2048, 4096, 8192][random.usize(..8)];
        ((cpu, memory), random.usize(2..=20))
    };
    (0..count).map(|_| service()).collect()
}
