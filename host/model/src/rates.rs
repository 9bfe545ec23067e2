//! Exchange rates, for comparing prices. No price is ever shown or stored converted.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use jiff::civil::Date;
use serde::Deserialize;

use crate::text::quoted;
use crate::{Error, Result, Size};

/// What one unit of a base currency bought of each other on one day.
#[derive(Clone, Debug, PartialEq)]
pub struct Rates {
    date: Date,
    source: Option<String>,
    base: String,
    /// With the base, at 1.
    per_base: BTreeMap<String, f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    /// TOML's own date, or one in quotation marks.
    date: toml::Value,
    source: Option<String>,
    base: String,
    rates: BTreeMap<String, f64>,
}

fn currency(code: &str) -> Result<String> {
    let code = code.trim();
    if code.len() == 3 && code.bytes().all(|letter| letter.is_ascii_alphabetic()) {
        return Ok(code.to_ascii_uppercase());
    }
    Err(Error::invalid(format!("{} is no currency; write its code, such as USD", quoted(code))))
}

impl Rates {
    /// Approximate reference rates of one past day: see [`date`](Self::date) and [`source`](Self::source).
    pub fn built_in() -> Self {
        Self::parse(include_str!("rates.toml")).expect("a test reads the built-in table")
    }

    /// Reads a table in TOML: `date`, `base`, an optional `source`, and `[rates]`, each of which is
    /// what one unit of the base buys.
    pub fn parse(text: &str) -> Result<Self> {
        let table: Table = toml::from_str(text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            Error::invalid(format!(
                "line {}: {}; it needs `date = 2026-01-31`, `base = \"EUR\"`, and under `[rates]` \
                 lines such as `USD = 1.09`",
                before.matches('\n').count() + 1,
                error.message().trim_end()
            ))
        })?;
        let date = match &table.date {
            toml::Value::String(text) => text.trim().parse().ok(),
            toml::Value::Datetime(time) => time.date.and_then(|it| it.to_string().parse().ok()),
            _ => None,
        };
        let date = date.ok_or_else(|| Error::invalid("write the date as 2026-01-31"))?;
        let base = currency(&table.base)?;
        let mut per_base = BTreeMap::from([(base.clone(), 1.0)]);
        for (code, rate) in table.rates {
            let code = currency(&code)?;
            if !(1e-9..=1e9).contains(&rate) {
                let cure = format!("give what 1 {base} buys, above 0");
                return Err(Error::invalid(format!("the rate of {code} is {rate}; {cure}")));
            }
            if per_base.insert(code.clone(), rate).is_some_and(|other| other != rate) {
                return Err(Error::invalid(format!(
                    "{code} has two rates; give each currency once, and leave the base out"
                )));
            }
        }
        Ok(Self { date, source: table.source, base, per_base })
    }

    /// The day that the rates are of, as `2026-01-31`.
    pub fn date(&self) -> String {
        self.date.to_string()
    }

    /// Where they come from, if the table says.
    pub fn source(&self) -> Option<&str> {
        self.source.as_deref()
    }

    /// The currency that the others are stated in.
    pub fn base(&self) -> &str {
        &self.base
    }

    /// What one unit of the base buys of a currency, if the table has it.
    pub fn rate(&self, currency: &str) -> Option<f64> {
        self.per_base.get(&currency.to_ascii_uppercase()).copied()
    }

    /// An amount in another currency. One currency needs no rate.
    pub fn convert(&self, amount: f64, from: &str, to: &str) -> Option<f64> {
        if from.eq_ignore_ascii_case(to) {
            return Some(amount);
        }
        Some(amount / self.rate(from)? * self.rate(to)?)
    }

    /// A size's [full hourly price](Size::full_hourly_price) in the base currency.
    pub fn full_hourly_price(&self, size: &Size) -> Option<f64> {
        self.convert(size.full_hourly_price()?, size.currency.as_deref()?, &self.base)
    }

    /// Orders sizes by their full hourly price. Those in a currency that the table lacks follow,
    /// each currency apart, and the unpriced come last.
    pub fn compare(&self, a: &Size, b: &Size) -> Ordering {
        let key = |size| match (self.full_hourly_price(size), size.full_hourly_price()) {
            (Some(converted), _) => ((0, None), converted),
            (None, Some(own)) => ((1, size.currency.as_deref()), own),
            (None, None) => ((2, None), 0.0),
        };
        let (a, b) = (key(a), key(b));
        a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TABLE: &str = "date = 2026-01-31\nbase = \"usd\"\n[rates]\nEUR = 0.5\ngbp = 4\n";

    #[test]
    fn the_built_in_table_has_its_date_its_source_and_the_clouds_currencies() {
        let rates = Rates::built_in();
        assert!(rates.source().is_some() && rates.date().starts_with("20"));
        assert!(
            ["EUR", "USD", "GBP", "CAD", "CHF", "SGD"].iter().all(|it| rates.rate(it).is_some())
        );
    }

    #[test]
    fn amounts_are_converted_through_the_base() {
        let rates = Rates::parse(TABLE).unwrap();
        assert_eq!(rates.convert(1.0, "EUR", "GBP"), Some(8.0));
        assert_eq!(rates.convert(1.0, "XXX", "XXX"), Some(1.0));
        assert_eq!(rates.convert(1.0, "XXX", "USD"), None);
        assert_eq!(Rates::parse(&TABLE.replace("2026-01-31", "\"2026-01-31\"")), Ok(rates));
    }

    #[test]
    fn sizes_are_ordered_by_full_price_then_by_unknown_currency_and_the_unpriced_last() {
        let size = |hourly_price, disk_hourly_price, currency: &str| Size {
            hourly_price,
            disk_hourly_price,
            currency: Some(currency.into()),
            ..Size::default()
        };
        let ordered = [
            size(Some(6.0), None, "GBP"),
            size(Some(1.0), None, "EUR"),
            size(Some(1.0), Some(2.0), "USD"),
            size(Some(0.2), None, "XAA"),
            size(Some(0.3), None, "XAA"),
            size(Some(0.1), None, "XBB"),
            size(None, None, "USD"),
        ];
        let (rates, mut sizes) = (Rates::parse(TABLE).unwrap(), ordered.clone());
        sizes.reverse();
        sizes.sort_by(|a, b| rates.compare(a, b));
        assert_eq!(sizes, ordered);
    }

    #[test]
    fn a_wrong_table_is_refused_with_its_cause() {
        for (from, to, words) in [
            ("date = 2026-01-31\n", "", "missing field `date`"),
            ("2026-01-31", "\"31/01/2026\"", "write the date as"),
            ("0.5", "0,5", "line 4"),
            ("0.5", "0", "the rate of EUR is 0"),
            ("0.5", "nan", "the rate of EUR is NaN"),
            ("EUR", "EURO", "\"EURO\" is no currency"),
            ("EUR", "GBP", "GBP has two rates"),
            ("EUR", "USD", "USD has two rates"),
            ("[rates]\n", "", "unknown field `EUR`"),
        ] {
            let message = Rates::parse(&TABLE.replace(from, to)).unwrap_err().message;
            assert!(message.contains(words), "{message}");
        }
    }
}
