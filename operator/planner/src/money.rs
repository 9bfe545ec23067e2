//! Prices in one currency, and the caps on them.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::LazyLock;

use geass_model::Rates;
use geass_resources::GeassCluster;

use crate::mix::ROUNDING;
use crate::reason::PodCause;

/// What prices are compared in.
const REFERENCE: &str = "USD";

/// Converts by the built-in rates, and those of the clusters.
pub struct Converter {
    built_in: &'static Rates,
    /// US dollars for one unit.
    own: BTreeMap<String, f64>,
}

impl Converter {
    pub fn new(clusters: &[&GeassCluster]) -> Self {
        static BUILT_IN: LazyLock<Rates> = LazyLock::new(Rates::built_in);
        let rates = clusters.iter().flat_map(|it| &it.spec.cost.rates);
        let usable = rates.filter(|(_, dollars)| dollars.is_finite() && **dollars > 0.0);
        let own = usable.map(|(currency, dollars)| (currency.to_ascii_uppercase(), *dollars));
        Self { built_in: &BUILT_IN, own: own.collect() }
    }

    /// The day of the built-in rates.
    pub fn date(&self) -> String {
        self.built_in.date()
    }

    fn dollars(&self, currency: &str) -> Option<f64> {
        let own = self.own.get(&currency.to_ascii_uppercase()).copied();
        own.or_else(|| self.built_in.convert(1.0, currency, REFERENCE))
    }

    /// `None` if a currency has no rate.
    pub fn convert(&self, sum: f64, from: &str, to: &str) -> Option<f64> {
        if from.eq_ignore_ascii_case(to) {
            return Some(sum);
        }
        Some(sum * self.dollars(from)? / self.dollars(to)?)
    }

    /// A price with no currency, as in a file, is taken as it is.
    pub(crate) fn comparable(&self, price: Option<f64>, currency: Option<&str>) -> Option<f64> {
        self.convert(price?, currency.unwrap_or(REFERENCE), REFERENCE)
    }

    pub(crate) fn in_currency(&self, comparable: f64, currency: &str) -> Option<f64> {
        self.convert(comparable, REFERENCE, currency)
    }
}

/// What is left under a cap. Its clones share that.
#[derive(Clone)]
pub(crate) struct Purse {
    left: Rc<Cell<f64>>,
    cause: PodCause,
}

impl Purse {
    pub fn new(left: f64, cause: PodCause) -> Self {
        Self { left: Rc::new(Cell::new(left)), cause }
    }

    pub fn left(&self) -> f64 {
        self.left.get()
    }

    pub fn cause(&self) -> PodCause {
        self.cause.clone()
    }

    pub fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.left, &other.left)
    }

    pub fn refusal(&self, price: Option<f64>) -> Option<PodCause> {
        match price {
            None => Some(PodCause::PriceUnknown),
            Some(price) => (price > self.left() + ROUNDING).then(|| self.cause()),
        }
    }

    pub fn spend(&self, price: Option<f64>) {
        self.left.set(self.left() - price.unwrap_or(0.0));
    }
}
