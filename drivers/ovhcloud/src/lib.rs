//! The Geass driver for OVHcloud Public Cloud.

mod api;
mod catalogue;
mod instances;
mod name;
mod verify;

use geass_sdk::offers::{Image, PriceList, Region};
use geass_sdk::prelude::*;

use crate::instances::Instance;

/// The API of the connection's project.
struct Ovhcloud(Api);

export_driver!(Ovhcloud);

impl Ovhcloud {
    /// A machine that is reached publicly keeps the public network beside the one that is named.
    fn networks(&self, request: &CreateRequest) -> Result<Vec<Value>> {
        let named = request.setting("networkId").map(str::to_owned);
        if request.private_address && named.is_none() {
            return Err(Error::invalid(
                "a private address at OVHcloud needs the setting networkId",
            ));
        }
        let mut ids = Vec::new();
        if !request.private_address {
            ids.push(catalogue::public_network(&self.0, request.region()?)?);
        }
        ids.extend(named);
        ids.dedup();
        Ok(ids.iter().map(|id| json!({ "networkId": id })).collect())
    }
}

impl Driver for Ovhcloud {
    fn new() -> Result<Self> {
        api::at(&path!("/1.0/cloud/project/{}", host::required_field("serviceName")?)).map(Self)
    }

    fn verify(&self) -> Result<Account> {
        verify::account(&self.0)
    }

    fn sizes(&self, region: Option<&str>) -> Result<Vec<Size>> {
        catalogue::sizes(&self.0, text::required_region(region)?)
    }

    fn prices(&self, region: Option<&str>) -> Result<PriceList> {
        catalogue::prices(&self.0, text::required_region(region)?)
    }

    fn regions(&self) -> Result<Vec<Region>> {
        let enabled: Vec<String> = self.0.get("/region").json()?;
        Ok(enabled.into_iter().map(|name| Region::new(name, "")).collect())
    }

    fn images(&self, region: Option<&str>) -> Result<Vec<Image>> {
        let images = catalogue::images(&self.0, text::required_region(region)?)?.into_iter();
        Ok(images.map(|image| Image::new(image.name, "").arch(Arch::Amd64)).collect())
    }

    fn create(&self, request: &CreateRequest) -> Result<Created> {
        if let Some(machine) =
            request.pick(instances::all(&self.0, &request.labels)?, Machine::clone)
        {
            return request.found(instances::name_size(&self.0, machine)?);
        }
        request.attempt.require_settled()?;
        let (region, size) = (request.region()?, &request.size);
        // In a stock-out OVHcloud accepts the create, and the instance ends in ERROR.
        let flavor = catalogue::flavor(&self.0, region, size)?;
        if flavor.available == Some(false) {
            let message = format!("{size} is out of stock in {region}");
            return Err(Error::new(ErrorKind::Capacity, message));
        }
        if flavor.quota == Some(0) {
            let message = format!(
                "the project's quota in {region} allows no more {size}; raise it, or add a \
                 payment method to a new project"
            );
            return Err(Error::new(ErrorKind::Quota, message));
        }
        let image = request.image.as_deref().or(request.setting("imageId"));
        let encoded = request.flag("userDataBase64").then(|| text::base64(&request.user_data));
        let body = json!({
            "name": name::of(request),
            "region": region,
            "flavorId": flavor.id,
            "imageId": catalogue::image(&self.0, region, image)?,
            "networks": self.networks(request)?,
            "userData": encoded.as_ref().unwrap_or(&request.user_data),
            "monthlyBilling": false,
        });
        let instance: Instance = self.0.post("/instance", &body).json()?;
        Ok(request.made(instance.into_machine(&request.labels)))
    }

    fn get(&self, machine: &MachineRef) -> Result<Option<Machine>> {
        if !text::is_plain(&machine.id) {
            return Ok(None);
        }
        let found = instances::by_id(&self.0, &machine.id, &Labels::of_cluster(&machine.cluster))?;
        found.map(|found| machine.claim(found)).transpose()
    }

    fn list(&self, request: &ListRequest) -> Result<Vec<Machine>> {
        let wanted = request.select(instances::all(&self.0, &request.selector())?);
        let present = wanted.into_iter().filter(|machine| machine.state != State::Gone);
        present.map(|machine| instances::name_size(&self.0, machine)).collect()
    }

    fn delete(&self, machine: &MachineRef) -> Result<Deletion> {
        match self.get(machine)?.map(|found| found.state) {
            None => Ok(Deletion::NotFound),
            Some(State::Gone) => Ok(Deletion::Gone),
            Some(State::Terminating) => Ok(Deletion::InProgress),
            Some(_) => match self.0.delete(path!("/instance/{}", machine.id)).send_optional() {
                Err(error) if error.status != 409 => Err(error),
                _ => Ok(Deletion::InProgress),
            },
        }
    }
}
