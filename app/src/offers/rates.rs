//! Which exchange rates are used, and telling the user.

use std::collections::BTreeSet;
use std::path::Path;

use geass_model::{Offer, Rates};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{App, Code, Error, Notice, Result, files};

/// A user's own table of exchange rates.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RatesFile {
    /// What messages call it.
    pub name: String,
    pub text: String,
}

impl RatesFile {
    const MAX_BYTES: u64 = 64 * 1024;

    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        match files::read_text(path, Self::MAX_BYTES) {
            Ok(text) => Ok(Self { name, text }),
            Err(why) => Err(unusable(&name, &why)),
        }
    }
}

fn unusable(name: &str, why: &str) -> Error {
    Error::invalid(format!("cannot use the exchange rates in {name}: {why}"))
}

pub(super) struct RatesInUse {
    pub rates: Rates,
    /// `None` for the built-in table.
    file: Option<String>,
}

impl RatesInUse {
    /// The table that is given, or else the store's, or else the built-in one.
    pub(super) fn choose(app: &App, given: Option<RatesFile>) -> Result<Self> {
        let stored = app.home()?.rates_file();
        let file = match given {
            None if stored.is_symlink() || stored.exists() => Some(RatesFile::read(&stored)?),
            given => given,
        };
        let Some(RatesFile { name, text }) = file else {
            return Ok(Self { rates: Rates::built_in(), file: None });
        };
        let rates = Rates::parse(&text).map_err(|error| unusable(&name, &error.message))?;
        Ok(Self { rates, file: Some(name) })
    }

    /// Says how these offers were compared, if they have more than one currency.
    pub(super) fn explain(&self, app: &App, offers: &[Offer]) -> Result<()> {
        let currencies =
            BTreeSet::from_iter(offers.iter().filter_map(|it| it.size.currency.as_deref()));
        if currencies.len() < 2 {
            return Ok(());
        }
        let (rates, base) = (&self.rates, self.rates.base());
        let mut used = vec![format!("1 {base}")];
        for currency in currencies.into_iter().filter(|it| *it != base) {
            match rates.rate(currency) {
                Some(rate) => used.push(format!("{rate} {currency}")),
                None => app.warn(format!(
                    "the exchange rates lack {currency}, so prices in it are not compared, and follow the others"
                )),
            }
        }
        let (origin, code) = match &self.file {
            Some(name) => (format!("from {name}"), Code::General),
            None => {
                let own_file = app.home()?.rates_file().display().to_string();
                ("built in".to_owned(), Code::BuiltInRates(own_file))
            }
        };
        let message = format!(
            "Currencies are compared at approximate exchange rates ({}): {} of {}, {origin}.",
            used.join(" = "),
            rates.source().unwrap_or("the rates"),
            rates.date(),
        );
        app.observer.notice(Notice { warning: false, message, code });
        Ok(())
    }
}
