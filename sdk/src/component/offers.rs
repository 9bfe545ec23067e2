//! The export `geass:offers/offers`.

use super::{Exported, call, convert};
use crate::bindings::exports::geass::offers::offers as wit;
use crate::bindings::geass::driver::types::Error;
use crate::offers::Extras;
use crate::{Driver, Price, Size};

fn extras(extras: Extras) -> wit::Extras {
    wit::Extras { address_hourly: extras.address, disk_hourly: extras.disk, extensions: Vec::new() }
}

fn offer(size: Size, spot: bool) -> wit::Offer {
    wit::Offer {
        spot,
        extras: extras(size.extras),
        gpus: size.gpus,
        gpu_model: size.gpu_model.clone(),
        dedicated_cpu: size.dedicated_cpu,
        retiring: size.retiring,
        retires_at: size.retires_at,
        size: convert::size(size),
        extensions: Vec::new(),
    }
}

fn offers_of(size: Size) -> impl Iterator<Item = wit::Offer> {
    let spot = size.spot.then(|| {
        let price = size.price.clone().zip(size.spot_hourly);
        let price = price.map(|(usual, hourly)| Price { hourly, ..usual });
        offer(Size { price, ..size.clone() }, true)
    });
    [offer(size, false)].into_iter().chain(spot)
}

impl<D: Driver> wit::Guest for Exported<D> {
    fn offers(request: wit::RegionRequest) -> Result<Vec<wit::Offer>, Error> {
        let sizes = call(|driver: D| driver.sizes(request.region.as_deref()))?;
        Ok(sizes.into_iter().flat_map(offers_of).collect())
    }

    fn prices(request: wit::RegionRequest) -> Result<wit::PriceList, Error> {
        let list = call(|driver: D| driver.prices(request.region.as_deref()))?;
        let prices = list.prices.into_iter().map(|price| wit::SizePrice {
            size: price.size,
            spot: price.spot,
            hourly: price.hourly,
            extras: extras(price.extras),
            extensions: Vec::new(),
        });
        Ok(wit::PriceList {
            currency: list.currency,
            prices: prices.collect(),
            warnings: list.warnings,
            extensions: Vec::new(),
        })
    }

    fn regions(_: wit::RegionsRequest) -> Result<Vec<wit::Region>, Error> {
        let regions = call(|driver: D| driver.regions())?.into_iter().map(|region| wit::Region {
            id: region.id,
            description: region.description,
            available: region.available,
            extensions: Vec::new(),
        });
        Ok(regions.collect())
    }

    fn images(request: wit::RegionRequest) -> Result<Vec<wit::Image>, Error> {
        let images = call(|driver: D| driver.images(request.region.as_deref()))?;
        let images = images.into_iter().map(|image| wit::Image {
            id: image.id,
            description: image.description,
            arch: image.arch.map(convert::arch),
            deprecated: image.deprecated,
            extensions: Vec::new(),
        });
        Ok(images.collect())
    }

    fn interruptions(request: wit::InterruptionsRequest) -> Result<Vec<wit::Interruption>, Error> {
        let machines = Vec::from_iter(request.machines.into_iter().map(convert::machine_ref));
        let notices = call(|driver: D| driver.interruptions(&machines))?;
        let notices = notices.into_iter().map(|notice| wit::Interruption {
            machine: notice.machine,
            at: notice.at,
            message: notice.message,
            extensions: Vec::new(),
        });
        Ok(notices.collect())
    }
}
