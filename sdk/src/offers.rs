//! What a driver whose manifest has `[offers]` answers with, beside its [sizes](crate::Size).

pub use crate::machine::Extras;
use crate::{Arch, text};

/// A month's price as an hour's. Clouds count 730 hours to the month.
pub fn per_hour(monthly: f64) -> f64 {
    monthly / 730.0
}

/// One line of a [`PriceList`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SizePrice {
    /// The id of the size.
    pub size: String,
    /// Whether this is its spot price.
    pub spot: bool,
    /// For one hour, without tax.
    pub hourly: f64,
    /// What the address and the disk add.
    pub extras: Extras,
}

/// The prices of one region, at a cloud that keeps them apart from its sizes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[must_use]
pub struct PriceList {
    /// An ISO 4217 code.
    pub currency: String,
    /// In any order. A size that `sizes` does not list is ignored.
    pub prices: Vec<SizePrice>,
    /// Why a part of the list is missing, and the cure.
    pub warnings: Vec<String>,
}

impl PriceList {
    /// An empty list.
    pub fn new(currency: impl Into<String>) -> Self {
        Self { currency: currency.into(), prices: Vec::new(), warnings: Vec::new() }
    }

    /// Adds a size's price, or its spot price.
    pub fn add(&mut self, size: impl Into<String>, spot: bool, hourly: f64, extras: Extras) {
        self.prices.push(SizePrice { size: size.into(), spot, hourly, extras });
    }
}

/// A place where the cloud makes machines.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Region {
    /// What `create` takes as its region.
    pub id: String,
    /// For people. It may be empty.
    pub description: String,
    /// False when the cloud makes no new machine there for this account.
    pub available: bool,
}

impl Region {
    /// A region that takes new machines.
    pub fn new(id: impl Into<String>, description: impl Into<String>) -> Self {
        Self { id: id.into(), description: description.into(), available: true }
    }

    /// Sets whether it takes new machines.
    pub fn available(self, available: bool) -> Self {
        Self { available, ..self }
    }
}

/// One of the cloud's own Linux images.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Image {
    /// What `create` takes as its image. List it once for each architecture.
    pub id: String,
    /// For people. It may be empty.
    pub description: String,
    /// Its architecture, where the cloud says.
    pub arch: Option<Arch>,
    /// The cloud advises against it, or will withdraw it.
    pub deprecated: bool,
}

impl Image {
    /// A current image of no stated architecture.
    pub fn new(id: impl ToString, description: impl Into<String>) -> Self {
        Self { id: id.to_string(), description: description.into(), arch: None, deprecated: false }
    }

    /// Sets the architecture.
    pub fn arch(self, arch: impl Into<Option<Arch>>) -> Self {
        Self { arch: arch.into(), ..self }
    }

    /// Sets whether it is deprecated.
    pub fn deprecated(self, deprecated: bool) -> Self {
        Self { deprecated, ..self }
    }
}

/// The cloud's notice that it is taking a spot machine back, or has done so.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Interruption {
    /// The machine's id.
    pub machine: String,
    /// When the machine stops or stopped, in Unix milliseconds.
    pub at: Option<u64>,
    /// The cloud's words.
    pub message: String,
}

impl Interruption {
    /// A notice with no time.
    pub fn new(machine: impl Into<String>, message: impl Into<String>) -> Self {
        Self { machine: machine.into(), at: None, message: message.into() }
    }

    /// Sets the time from RFC 3339; other text sets none.
    pub fn at(self, time: &str) -> Self {
        Self { at: text::parse_time(time), ..self }
    }
}
