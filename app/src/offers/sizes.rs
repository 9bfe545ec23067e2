//! The sizes of one connection.

use std::sync::Arc;

use geass_host::{Connection, ReadPrices};
use geass_model::{ErrorKind, Name, Offer, Offers, Size};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::filter::Filter;
use crate::resident::Answers;
use crate::{App, Operation, Result};

/// Lists the sizes that a cloud sells, cheapest first. With `spot`, they have their spot prices.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ListSizes {
    pub connection: Name,
    pub region: Option<String>,
    #[serde(default)]
    pub filter: Filter,
    /// Reads the price list again, however new the cached one is.
    #[serde(default)]
    pub refresh: bool,
}

impl Operation for ListSizes {
    type Response = Vec<Size>;

    async fn run(mut self, app: &App) -> Result<Vec<Size>> {
        let connection = connect(app, &self.connection).await?;
        let region = self.region.as_deref();
        let offers = offers_in(app, &self.connection, &connection, region, self.refresh).await?;
        self.filter.spot.get_or_insert(false);
        let wanted = offers.into_iter().filter(|offer| self.filter.admits(offer));
        Ok(wanted.take(self.filter.limit()).map(|offer| offer.size).collect())
    }
}

/// Reads a price list into the cache, unless it is fresh there by the time that no other process is.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RefreshPrices {
    pub connection: Name,
    pub region: Option<String>,
}

impl Operation for RefreshPrices {
    type Response = ();

    async fn run(self, app: &App) -> Result<()> {
        connect(app, &self.connection).await?.refresh_prices(self.region.as_deref()).await;
        Ok(())
    }
}

pub(super) async fn connect(app: &App, name: &Name) -> Result<Connection> {
    app.connect(name, &app.connections().await?.get(name).await?)
}

/// A region's offers, or those of the connection's own. Prices that are missing or old are reported.
pub(super) async fn offers_in(
    app: &App,
    name: &Name,
    connection: &Connection,
    region: Option<&str>,
    refresh: bool,
) -> Result<Vec<Offer>> {
    let region = region.filter(|it| !it.is_empty()).or(connection.default_region());
    let read = if refresh { ReadPrices::Always } else { ReadPrices::IfMissing };
    let ask = async {
        let offers = match region {
            Some(region) => sold_in(connection, region, read).await,
            None => connection.offers(None, read).await,
        };
        offers.map(Arc::new)
    };
    if refresh {
        app.forget_answers(name);
    }
    let kept = app.resident.as_ref().map(|it| &it.offers);
    let found = Answers::get(kept, (name.clone(), region.map(str::to_owned)), ask).await?;
    let Offers { offers, warnings, prices_due, prices_read_at, .. } = Arc::unwrap_or_clone(found);
    warnings.iter().for_each(|warning| app.warn(format!("connection {name}: {warning}")));
    if let Some(read_at) = prices_read_at.filter(|_| prices_due) {
        app.note(format!("The prices of {name} are those of {read_at}."));
        app.observer.refresh_prices(name, connection.clone(), region.map(str::to_owned));
    }
    Ok(offers)
}

/// A driver whose cloud names its regions offers the nearest itself. Other clouds answer an unknown
/// one with an empty list, or with an error that does not mention it.
async fn sold_in(
    connection: &Connection,
    region: &str,
    read: ReadPrices,
) -> geass_model::Result<Offers> {
    let manifest = connection.manifest();
    let region = manifest.check_region(region)?;
    let hint = format!("Check the region, {region:?}. {}", manifest.region.meaning);
    match connection.offers(Some(&region), read).await {
        // A service may list no size anywhere.
        Ok(found)
            if found.offers.is_empty()
                && (manifest.region.required
                    || !connection.offers(None, ReadPrices::Never).await?.offers.is_empty()) =>
        {
            Err(geass_model::Error::invalid(format!(
                "{} sells no size there\n{hint}",
                manifest.name
            )))
        }
        Err(mut error)
            if matches!(
                error.kind,
                ErrorKind::Invalid | ErrorKind::Credentials | ErrorKind::Unavailable
            ) =>
        {
            error.message += &format!("\n{hint}");
            Err(error)
        }
        found => found,
    }
}
