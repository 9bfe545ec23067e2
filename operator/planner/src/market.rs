//! What the clouds sell, and which of that a pool with sources considers.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use geass_model::{Manifest, Offer, Offers, Size};
use geass_resources::{
    CloudSpec, GeassNodePool, MachineChoice, PoolSpec, place_labels, size_labels,
};

use crate::clock::Clock;
use crate::money::Converter;

/// The disk of a size that has none of its own.
const USUAL_DISK_GB: u64 = 20;

/// What one connection sells in one region.
#[derive(Clone, Debug, Default)]
pub struct Market {
    pub connection: String,
    /// `None` where the cloud chooses.
    pub region: Option<String>,
    /// A source that names no region buys here.
    pub is_default: bool,
    /// Those of its machines' nodes that do not depend on the size.
    pub labels: BTreeMap<String, String>,
    pub billing_step_seconds: Option<u32>,
    /// Its driver says so of a size that has GPUs.
    pub states_gpus: bool,
    pub offers: Arc<Offers>,
}

impl Market {
    /// Offers from a file have no manifest.
    pub fn new(
        connection: String,
        region: Option<String>,
        manifest: Option<&Manifest>,
        offers: Arc<Offers>,
    ) -> Self {
        Self {
            connection,
            is_default: false,
            labels: place_labels(manifest, region.as_deref()),
            region,
            billing_step_seconds: manifest.and_then(|it| it.billing_step_seconds),
            states_gpus: manifest.is_none_or(|it| it.offers.is_some()),
            offers,
        }
    }

    /// A region may be asked for twice: by its name, and as its connection's own.
    pub fn add_to(self, markets: &mut Vec<Self>) {
        match markets
            .iter_mut()
            .find(|it| (&it.connection, &it.region) == (&self.connection, &self.region))
        {
            Some(same) => same.is_default |= self.is_default,
            None => markets.push(self),
        }
    }

    pub fn choice(&self, offer: &Offer) -> MachineChoice {
        let mut choice = MachineChoice {
            size: offer.size.id.clone(),
            connection_ref: Some(self.connection.clone()),
            region: self.region.clone(),
            spot: offer.spot,
            billing_step_seconds: self.billing_step_seconds,
            labels: self.labels.clone(),
            ..MachineChoice::default()
        };
        choice.labels.extend(size_labels(&offer.size.id, offer.spot));
        choice.describe(&offer.size, self.states_gpus);
        choice
    }

    pub fn has(&self, connection: &str, region: Option<&str>) -> bool {
        let is_here = |region: &str| self.region.iter().any(|own| own.eq_ignore_ascii_case(region));
        self.connection == connection && region.map_or(self.is_default, is_here)
    }

    pub fn offer(&self, size: &str, spot: bool) -> Option<&Offer> {
        self.offers
            .offers
            .iter()
            .find(|it| it.spot == spot && it.size.id.eq_ignore_ascii_case(size))
    }

    /// The sizes here that a pool with sources takes, whatever their stock and price.
    pub fn wanted_by<'a>(&'a self, spec: &'a PoolSpec) -> impl Iterator<Item = &'a Size> {
        let offers = self.serves(spec).then_some(&self.offers.offers).into_iter().flatten();
        offers.filter(|it| is_wanted(spec, &it.size, it.spot)).map(|it| &it.size)
    }

    fn serves(&self, spec: &PoolSpec) -> bool {
        let source = spec.source_for(&self.connection, self.region.as_deref());
        source.is_some_and(|it| self.is_default || !it.regions.is_empty())
    }
}

/// Where a machine is sold, and as what.
pub(crate) fn listing<'m>(
    markets: &[&'m Market],
    machine: &CloudSpec,
) -> Option<(&'m Market, &'m Offer)> {
    let mut here =
        markets.iter().filter(|it| it.has(&machine.connection_ref, machine.region.as_deref()));
    here.find_map(|market| Some((*market, market.offer(&machine.size, machine.spot)?)))
}

/// Whether a pool with sources takes such a machine, whatever its stock and price.
pub(crate) fn is_wanted(spec: &PoolSpec, size: &Size, spot: bool) -> bool {
    let is_named = |name: &String| name.eq_ignore_ascii_case(&size.id);
    spec.size.as_ref().map_or_else(|| spec.requirements.admit(size), is_named)
        && if spot { spec.spot } else { !spec.requirements.spot_only }
}

/// The offers that a pool may buy, less those that another of the same kind beats in every way.
/// A size that some pod `selects` stays, and beats none.
pub(crate) fn shortlist(
    pool: &GeassNodePool,
    markets: &[&Market],
    selected: &HashSet<&str>,
    money: &Converter,
    clock: &Clock,
) -> Vec<MachineChoice> {
    let (spec, status) = (&pool.spec, pool.status.as_ref());
    let set_aside = status.iter().flat_map(|status| &status.set_aside);
    let set_aside = Vec::from_iter(set_aside.filter(|it| clock.is_before(it.until)));
    let is_usable = |market: &&&Market| {
        market.serves(spec)
            && status.is_none_or(|it| !it.unusable_sources.contains_key(&market.connection))
    };
    let mut chosen = Vec::new();
    for market in markets.iter().filter(is_usable) {
        let is_for_sale = |Offer { size, spot, .. }: &&Offer| {
            let region = market.region.as_deref();
            size.available
                && !size.retiring
                && (!spot || size.hourly_price.is_some())
                && is_wanted(spec, size, *spot)
                && !set_aside
                    .iter()
                    .any(|it| it.covers(&market.connection, region, &size.id, *spot))
        };
        let price =
            |size: &Size| money.comparable(size.full_hourly_price(), size.currency.as_deref());
        let mut offers = Vec::from_iter(
            market.offers.offers.iter().filter(is_for_sale).map(|it| (price(&it.size), it)),
        );
        offers.sort_by(|(one, a), (other, b)| {
            let by_price = one.unwrap_or(f64::INFINITY).total_cmp(&other.unwrap_or(f64::INFINITY));
            by_price.then(bulk(&b.size).cmp(&bulk(&a.size))).then(a.size.id.cmp(&b.size.id))
        });
        let mut kept = HashMap::<_, Vec<[u64; 4]>>::new();
        for (price, offer @ Offer { size, spot, .. }) in offers {
            let cheaper = kept.entry((spot, size.arch, &size.gpu_model)).or_default();
            let own = bulk(size);
            if !selected.contains(geass_resources::label_value(&size.id).as_str()) {
                let beats =
                    |other: &[u64; 4]| other.iter().zip(own).all(|(theirs, own)| *theirs >= own);
                if cheaper.iter().any(beats) {
                    continue;
                }
                cheaper.extend(price.map(|_| own));
            }
            chosen.push(market.choice(offer));
        }
    }
    chosen
}

fn bulk(size: &Size) -> [u64; 4] {
    [size.vcpus.into(), size.memory_mib, size.gpus.into(), size.disk_gb.max(USUAL_DISK_GB)]
}
