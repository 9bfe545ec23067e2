//! What clouds sell: sizes, spot offers, regions and images.

mod all;
mod filter;
mod places;
mod rates;
mod sizes;

pub use all::ListAll;
pub use filter::Filter;
pub use places::{ListImages, ListRegions};
pub use rates::RatesFile;
pub use sizes::{ListSizes, RefreshPrices};

/// What a monthly price counts.
pub const HOURS_IN_A_MONTH: f64 = 730.0;
