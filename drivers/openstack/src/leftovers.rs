//! What bills after its server has gone.

use geass_sdk::prelude::*;

use crate::addresses::{self, FloatingIp};
use crate::api::Region;
use crate::volumes::{self, Volume};

pub enum Part {
    Address(FloatingIp),
    Volume(Volume),
}

impl Part {
    pub fn labels(&self) -> Labels {
        match self {
            Self::Address(address) => address.labels(),
            Self::Volume(volume) => volume.metadata.clone(),
        }
    }

    pub fn server_id(&self) -> Option<String> {
        match self {
            Self::Address(address) => address.server_id(),
            Self::Volume(volume) => volume.server_id(),
        }
    }

    pub fn is_attached(&self) -> bool {
        match self {
            Self::Address(address) => address.is_attached(),
            Self::Volume(volume) => volume.is_attached(),
        }
    }

    pub fn as_machine(&self, region: &Region, server: &str) -> Machine {
        let created_at = match self {
            Self::Address(address) => &address.created_at,
            Self::Volume(volume) => &volume.created_at,
        };
        Machine::new(region.machine_id(server), State::Terminating, self.labels())
            .region(&region.name)
            .created_at(created_at)
    }

    pub fn delete(&self, region: &Region) -> Result<()> {
        match self {
            Self::Address(address) => address.release(region),
            Self::Volume(volume) => volume.delete(region),
        }
    }
}

pub fn parts(addresses: Vec<FloatingIp>, volumes: Vec<Volume>) -> impl Iterator<Item = Part> {
    addresses.into_iter().map(Part::Address).chain(volumes.into_iter().map(Part::Volume))
}

/// What one of the cluster's servers, which no longer exists, has left.
pub fn of(region: &Region, cluster: &str, server: &str) -> Result<Vec<Part>> {
    let all =
        parts(addresses::list(region, None)?, volumes::labelled(region, labels::SERVER, server)?);
    Ok(all
        .filter(|it| it.labels().belong_to(cluster) && it.server_id().as_deref() == Some(server))
        .collect())
}
