//! The calls of `geass:offers/offers`. Nothing that a driver returns is trusted.

use geass_model::{Image, Interruption, MachineRef, Offer, Region, Result, Timestamp};

use super::bindings::offers as wit;
use super::{Call, convert};
use crate::price_list::{PriceList, SizePrice};

const MAX_WARNINGS: usize = 10;

fn in_region(region: Option<String>) -> wit::RegionRequest {
    wit::RegionRequest { region, extensions: Vec::new() }
}

fn amount(hourly: Option<f64>) -> Option<f64> {
    hourly.filter(|hourly| hourly.is_finite() && *hourly >= 0.0)
}

fn is_one_line(id: &str) -> bool {
    !id.is_empty() && !id.contains(char::is_control)
}

impl Call {
    pub(crate) async fn offers(mut self, region: Option<String>) -> Result<Vec<Offer>> {
        let request = in_region(region);
        let offers = self.run(|mut guest| {
            Box::pin(async move { guest.offers()?.call_offers(guest.store, &request).await })
        });
        let offers = offers.await?.into_iter().map(|offer| {
            let mut size = convert::size(offer.size);
            if size.hourly_price.is_some() {
                size.address_hourly_price = amount(offer.extras.address_hourly);
                size.disk_hourly_price = amount(offer.extras.disk_hourly);
            }
            size.gpus = offer.gpus;
            let model = offer.gpu_model.filter(|model| offer.gpus > 0 && !model.is_empty());
            size.gpu_model = model.map(|model| self.clean(&model));
            size.dedicated_cpu = offer.dedicated_cpu;
            size.retires_at = offer.retires_at.map(Timestamp::from_millis);
            size.retiring = offer.retiring || size.retires_at.is_some();
            let mut converted = Offer::default();
            (converted.size, converted.spot) = (size, offer.spot);
            converted
        });
        Ok(offers.collect())
    }

    pub(crate) async fn prices(mut self, region: Option<String>) -> Result<PriceList> {
        let request = in_region(region);
        let list = self.run(|mut guest| {
            Box::pin(async move { guest.offers()?.call_prices(guest.store, &request).await })
        });
        let list = list.await?;
        let prices = list.prices.into_iter().filter_map(|price| {
            Some(SizePrice {
                size: price.size,
                spot: price.spot,
                hourly: amount(Some(price.hourly))?,
                address: amount(price.extras.address_hourly),
                disk: amount(price.extras.disk_hourly),
            })
        });
        Ok(PriceList {
            currency: self.clean(&list.currency),
            prices: prices.collect(),
            warnings: list.warnings.iter().take(MAX_WARNINGS).map(|it| self.clean(it)).collect(),
        })
    }

    pub(crate) async fn regions(mut self) -> Result<Vec<Region>> {
        let request = wit::RegionsRequest { extensions: Vec::new() };
        let regions = self.run(|mut guest| {
            Box::pin(async move { guest.offers()?.call_regions(guest.store, &request).await })
        });
        let regions = regions.await?.into_iter().filter(|it| is_one_line(&it.id)).map(|region| {
            let mut converted = Region::default();
            converted.id = region.id;
            converted.description = self.clean(&region.description);
            converted.available = region.available;
            converted
        });
        Ok(regions.collect())
    }

    pub(crate) async fn images(mut self, region: Option<String>) -> Result<Vec<Image>> {
        let request = in_region(region);
        let images = self.run(|mut guest| {
            Box::pin(async move { guest.offers()?.call_images(guest.store, &request).await })
        });
        let images = images.await?.into_iter().filter(|it| is_one_line(&it.id)).map(|image| {
            let mut converted = Image::default();
            converted.id = image.id;
            converted.description = self.clean(&image.description);
            converted.arch = image.arch.map(convert::arch);
            converted.deprecated = image.deprecated;
            converted
        });
        Ok(images.collect())
    }

    pub(crate) async fn interruptions(
        mut self,
        machines: &[MachineRef],
    ) -> Result<Vec<Interruption>> {
        let machines = machines.iter().map(convert::machine_ref).collect();
        let request = wit::InterruptionsRequest { machines, extensions: Vec::new() };
        let notices = self.run(|mut guest| {
            Box::pin(async move { guest.offers()?.call_interruptions(guest.store, &request).await })
        });
        let notices = notices.await?.into_iter().map(|notice| {
            let mut converted = Interruption::default();
            converted.machine = notice.machine;
            converted.at = notice.at.map(Timestamp::from_millis);
            converted.message = self.clean(&notice.message);
            converted
        });
        Ok(notices.collect())
    }
}
