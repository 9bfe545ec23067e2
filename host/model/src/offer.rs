//! What a cloud sells, where, and for how much.

use serde::{Deserialize, Serialize};

use crate::{Arch, Size, Timestamp};

/// One way to buy one size. In JSON it is the size, with three more fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Offer {
    /// The name of the connection that sells it.
    pub connection: String,
    /// Where it is sold; `None` where the cloud chooses.
    #[serde(default)]
    pub region: Option<String>,
    /// The size. Its price is the spot price if this is a spot offer.
    #[serde(flatten)]
    pub size: Size,
    /// The cloud may take the machine back.
    #[serde(default)]
    pub spot: bool,
}

/// The offers of one region of one connection.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Offers {
    /// Cheapest first, and then the unpriced ones, smallest first.
    pub offers: Vec<Offer>,
    /// Why prices are missing or old, and the cure.
    pub warnings: Vec<String>,
    /// The cloud has a price list that is not in the cache, or is there and has passed its age.
    pub prices_due: bool,
    /// When the price list that they have their prices from was read.
    pub prices_read_at: Option<Timestamp>,
}

impl Offers {
    /// The sizes of the offers that are not spot.
    pub fn into_sizes(self) -> Vec<Size> {
        self.offers.into_iter().filter(|offer| !offer.spot).map(|offer| offer.size).collect()
    }
}

/// A place where a cloud makes machines.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Region {
    /// What `create` takes as its region.
    pub id: String,
    /// For people. It may be empty.
    pub description: String,
    /// False when the cloud makes no new machine there for this account.
    pub available: bool,
}

/// One of a cloud's own Linux images.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Image {
    /// What `create` takes as its image. One id may be listed for each architecture.
    pub id: String,
    /// For people. It may be empty.
    pub description: String,
    /// Its architecture, where the cloud says.
    pub arch: Option<Arch>,
    /// The cloud advises against it, or will withdraw it.
    pub deprecated: bool,
}

/// A cloud's notice that it is taking a spot machine back, or has done so.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Interruption {
    /// The machine's id.
    pub machine: String,
    /// When the machine stops or stopped, where the cloud says.
    pub at: Option<Timestamp>,
    /// The cloud's words.
    pub message: String,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn missing_fields_have_defaults_and_an_offer_reads_back_as_itself() {
        let row = json!({
            "connection": "work", "region": "fsn1", "id": "ccx13", "vcpus": 2, "memoryMiB": 8192,
            "arch": "amd64", "spot": false, "hourlyPrice": 0.5, "currency": "USD",
        });
        let mut offer: Offer = serde_json::from_value(row).unwrap();
        assert!(offer.size.available && !offer.size.retiring);
        assert_eq!((offer.size.gpus, offer.size.full_hourly_price()), (0, Some(0.5)));

        (offer.size.address_hourly_price, offer.size.disk_hourly_price) = (Some(0.25), Some(0.125));
        assert_eq!(offer.size.full_hourly_price(), Some(0.875));
        assert_eq!(serde_json::from_value::<Offer>(json!(offer)).unwrap(), offer);
        offer.size.hourly_price = None;
        assert_eq!(offer.size.full_hourly_price(), None);
    }
}
