//! Load that follows the day and the week, with prices that move, stock-outs and reclaims.

use fastrand::Rng;
use geass_model::Offer;

use super::catalogue::{Shape, offers, services};
use super::{Model, key};

/// Of one spot machine, in one hour.
const CHANCE_OF_A_RECLAIM: f64 = 0.01;

#[derive(Clone)]
pub struct Hour {
    pub offers: Vec<Offer>,
    /// Positions among those.
    pub sold_out: Vec<usize>,
    pub load: Vec<(Shape, usize)>,
}

pub fn hours(seed: u64, count: usize, spot: bool) -> Vec<Hour> {
    let mut random = Rng::with_seed(seed);
    let (mut offers, services) = (offers(&mut random, spot), services(&mut random, 16));
    let mut sold_out = Vec::new();
    let hour = |number: usize| {
        if number.is_multiple_of(6) {
            sold_out = Vec::from_iter((0..offers.len()).filter(|_| random.f64() < 0.1));
            // A spot price moves four times a day, and a list price about once in a month.
            for offer in offers.iter_mut().filter(|_| number > 0) {
                let (chance, span) = if offer.spot { (1.0, 0.1) } else { (0.01, 0.4) };
                let factor =
                    if random.f64() < chance { 1.0 + span * (random.f64() - 0.5) } else { 1.0 };
                offer.size.hourly_price = offer.size.hourly_price.map(|it| it * factor);
            }
        }
        let by_day = 0.65 - 0.35 * ((number % 24) as f64 / 24.0 * std::f64::consts::TAU).cos();
        let level = by_day * if number / 24 % 7 >= 5 { 0.7 } else { 1.0 };
        let mut replicas =
            |most: usize| (most as f64 * level * (0.95 + 0.1 * random.f64())).ceil() as usize;
        let load = services.iter().map(|(shape, most)| (*shape, replicas(*most))).collect();
        Hour { offers: offers.clone(), sold_out: sold_out.clone(), load }
    };
    (0..count).map(hour).collect()
}

pub fn live_through(model: &mut Model, hours: &[Hour], seed: u64) {
    let mut random = Rng::with_seed(seed);
    for Hour { offers, sold_out, load } in hours {
        model.sell(offers);
        model.sold_out = sold_out.iter().map(|at| key(&offers[*at])).collect();
        load.iter()
            .enumerate()
            .for_each(|(service, (shape, count))| model.scale(service, *shape, *count));
        let before = random.u64(..360) * 10;
        model.run(before);
        let spot = model
            .machines()
            .into_iter()
            .filter(|(_, offer)| offer.2)
            .map(|(name, _)| name.to_owned());
        for name in Vec::from_iter(spot).iter().filter(|_| random.f64() < CHANCE_OF_A_RECLAIM) {
            model.reclaim(name);
        }
        model.run(3600 - before);
    }
}
