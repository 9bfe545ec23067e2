//! A region's prices, at a cloud that keeps them apart from its sizes.

use std::collections::HashMap;

use geass_model::Offer;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PriceList {
    pub currency: String,
    pub prices: Vec<SizePrice>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SizePrice {
    pub size: String,
    pub spot: bool,
    pub hourly: f64,
    pub address: Option<f64>,
    pub disk: Option<f64>,
}

impl PriceList {
    /// Gives each offer that the list names its prices.
    pub(crate) fn apply(&self, offers: &mut [Offer]) {
        let by_offer: HashMap<_, _> =
            self.prices.iter().map(|price| ((price.size.as_str(), price.spot), price)).collect();
        for Offer { size, spot, .. } in offers {
            if let Some(price) = by_offer.get(&(size.id.as_str(), *spot)).copied() {
                (size.hourly_price, size.currency) =
                    (Some(price.hourly), Some(self.currency.clone()));
                (size.address_hourly_price, size.disk_hourly_price) = (price.address, price.disk);
            }
        }
    }
}
