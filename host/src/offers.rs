//! What a connection's cloud sells. Stock is read each time, and price lists come from the cache.

use std::collections::BTreeSet;
use std::time::Duration;

use geass_model::manifest::Ability;
use geass_model::{Error, Image, Interruption, MachineRef, Offer, Offers, Region, Result, Size};

use crate::Connection;
use crate::net::Operation;
use crate::price_cache::Entry;

/// When [`Connection::offers`] waits for the price list of a cloud that has one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReadPrices {
    /// Never. Offers have no price until the list is in the cache.
    Never,
    /// If the cache has no list. One that has passed its age is used.
    #[default]
    IfMissing,
    /// Always.
    Always,
}

impl Connection {
    /// The sizes sold in a region, cheapest first, or smallest first where there are no prices. A
    /// price list that has passed its age is used, and read again in a task of its own.
    pub async fn sizes(&self, region: Option<&str>) -> Result<Vec<Size>> {
        let offers = self.offers(region, ReadPrices::IfMissing).await?;
        offers.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        if offers.prices_due {
            let (connection, region) = (self.clone(), region.map(str::to_owned));
            tokio::spawn(async move { connection.refresh_prices(region.as_deref()).await });
        }
        Ok(offers.into_sizes())
    }

    /// The sizes sold in a region and their spot offers, with their stock as it is now. A price list
    /// that cannot be read gives a warning. If the answer has `prices_due`, call
    /// [`refresh_prices`](Self::refresh_prices) when nothing waits for it.
    pub async fn offers(&self, region: Option<&str>, read: ReadPrices) -> Result<Offers> {
        let region = self.choose_region(region)?;
        let mut answer = Offers::default();
        answer.offers = self.stock(region.clone()).await?;
        if let Some(lifetime) = self.manifest().price_list_lifetime() {
            let is_wanted = |known: Option<&Entry>| match read {
                ReadPrices::Never => false,
                ReadPrices::Always => true,
                ReadPrices::IfMissing => {
                    self.is_due(known, lifetime)
                        && known.is_none_or(|it| it.usable_list(self.now()).is_none())
                }
            };
            let key = self.0.prices.key(region.as_deref());
            let mut known = self.0.prices.get(&key);
            if is_wanted(known.as_deref()) {
                let _one_reader = self.0.prices.lock(&key).await;
                if is_wanted(self.0.prices.get(&key).as_deref()) {
                    self.read_prices(&key, region).await;
                }
                known = self.0.prices.get(&key);
            }
            answer.prices_due = self.is_due(known.as_deref(), lifetime);
            known.inspect(|entry| self.add_prices(entry, &mut answer));
        }
        answer.offers.sort_by(|a, b| {
            let price = |it: &Offer| it.size.hourly_price.unwrap_or(f64::INFINITY);
            let bulk = |it: &Offer| (it.size.vcpus, it.size.memory_mib);
            (price(a).total_cmp(&price(b)).then(bulk(a).cmp(&bulk(b))))
                .then_with(|| (&a.size.id, a.spot).cmp(&(&b.size.id, b.spot)))
        });
        Ok(answer)
    }

    /// Whether the region has a price list that is not in the cache, or has passed its age.
    pub fn prices_due(&self, region: Option<&str>) -> bool {
        let (Some(lifetime), Ok(region)) =
            (self.manifest().price_list_lifetime(), self.choose_region(region))
        else {
            return false;
        };
        let known = self.0.prices.get(&self.0.prices.key(region.as_deref()));
        self.is_due(known.as_deref(), lifetime)
    }

    /// Reads the region's price list into the cache, if that is [due](Self::prices_due). A failure
    /// keeps the old list, and later offers warn of it.
    pub async fn refresh_prices(&self, region: Option<&str>) {
        let Ok(region) = self.choose_region(region) else { return };
        if self.prices_due(region.as_deref()) {
            let key = self.0.prices.key(region.as_deref());
            let _one_reader = self.0.prices.lock(&key).await;
            if self.prices_due(region.as_deref()) {
                self.read_prices(&key, region).await;
            }
        }
    }

    /// The cloud's regions, by id.
    pub async fn regions(&self) -> Result<Vec<Region>> {
        self.require_offers("regions")?;
        let mut regions = self.call(Operation::Regions).regions().await?;
        // The host would refuse any other in a request.
        regions.retain(|region| self.manifest().check_region(&region.id).is_ok());
        regions.sort_by(|a, b| a.id.cmp(&b.id));
        regions.dedup_by(|a, b| a.id == b.id);
        Ok(regions)
    }

    /// The cloud's own Linux images in a region, by id.
    pub async fn images(&self, region: Option<&str>) -> Result<Vec<Image>> {
        self.require_offers("images")?;
        let region = self.choose_region(region)?;
        let mut images = self.call(Operation::Images).images(region).await?;
        images.sort_by_cached_key(|it| {
            (it.id.clone(), it.arch.map(|it| it.to_string()), it.deprecated)
        });
        images.dedup_by(|a, b| (&a.id, a.arch) == (&b.id, b.arch));
        Ok(images)
    }

    /// Which of these spot machines the cloud is taking back, or has taken. It is empty, and sends
    /// nothing, where the manifest does not have `interruptions`; there, [`get`](Self::get) shows a
    /// machine's end afterwards.
    pub async fn interruptions(&self, machines: &[MachineRef]) -> Result<Vec<Interruption>> {
        if machines.is_empty() || !self.manifest().offers.is_some_and(|it| it.interruptions) {
            return Ok(Vec::new());
        }
        let machines: Vec<_> =
            machines.iter().map(|it| self.check_machine(it)).collect::<Result<_>>()?;
        let mut notices = self.call(Operation::Interruptions).interruptions(&machines).await?;
        // A caller drains what it is told of, so each notice must be about a machine that it named.
        let mut asked = BTreeSet::from_iter(machines.iter().map(|machine| &machine.id));
        notices.retain(|notice| asked.remove(&notice.machine));
        Ok(notices)
    }

    fn require_offers(&self, what: &str) -> Result<()> {
        let manifest = self.manifest();
        let lacking = || Error::invalid(format!("the {} driver does not list {what}", manifest.id));
        manifest.offers.map(drop).ok_or_else(lacking)
    }

    async fn stock(&self, region: Option<String>) -> Result<Vec<Offer>> {
        let (call, has_spot) = (self.call(Operation::Sizes), self.manifest().can(Ability::Spot));
        let mut offers = match self.manifest().offers {
            Some(_) => call.offers(region.clone()).await?,
            None => call.sizes(region.clone()).await?.into_iter().flat_map(offers_of).collect(),
        };
        offers.retain(|offer| has_spot || !offer.spot);
        for offer in &mut offers {
            (offer.connection, offer.region) = (self.0.name.clone(), region.clone());
        }
        Ok(offers)
    }

    fn is_due(&self, known: Option<&Entry>, lifetime: Duration) -> bool {
        known.is_none_or(|entry| entry.is_due(self.now(), lifetime))
    }

    async fn read_prices(&self, key: &str, region: Option<String>) {
        let read = self.call(Operation::Prices).prices(region).await;
        let tried_at = self.now();
        let entry = match read {
            Ok(list) => Entry { list: Some((list, tried_at)), tried_at, failure: None },
            Err(error) => {
                let list = self.0.prices.get(key).and_then(|earlier| earlier.list.clone());
                Entry { list, tried_at, failure: Some(error.message) }
            }
        };
        self.0.prices.set(key, entry);
    }

    fn add_prices(&self, entry: &Entry, answer: &mut Offers) {
        let (cloud, list) = (&self.manifest().name, entry.usable_list(self.now()));
        if let Some((list, read_at)) = list {
            answer.prices_read_at = Some(*read_at);
            list.apply(&mut answer.offers);
            answer.warnings.clone_from(&list.warnings);
        }
        answer.warnings.extend(entry.failure.iter().map(|why| match list {
            Some((_, read_at)) => {
                format!("{cloud}'s prices are those of {read_at}, and cannot be read again: {why}")
            }
            None => format!("{cloud}'s prices cannot be read: {why}"),
        }));
    }
}

/// A driver without the interface does not say what spot costs.
fn offers_of(size: Size) -> [Offer; 2] {
    let mut usual = Offer::default();
    usual.size = size;
    let mut spot = usual.clone();
    (spot.spot, spot.size.hourly_price, spot.size.currency) = (true, None, None);
    [usual, spot]
}
