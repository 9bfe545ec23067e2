//! Joins a [`Driver`] to the generated bindings. Only `export_driver!` uses it.

mod convert;
mod offers;

use std::marker::PhantomData;

use crate::bindings::exports::geass::driver::{control_plane_firewall, machines};
use crate::bindings::exports::geass::firewall::firewalls;
use crate::bindings::geass::driver::{host, types as wit};
use crate::{Driver, Result};

pub struct Exported<D>(PhantomData<D>);

fn call<D: Driver, T>(work: impl FnOnce(D) -> Result<T>) -> Result<T, wit::Error> {
    // Without it a panic is a bare `unreachable`, the same as running out of memory.
    std::panic::set_hook(Box::new(|panic| host::abort(&format!("it {panic}"))));
    D::new().and_then(work).map_err(convert::error)
}

impl<D: Driver> machines::Guest for Exported<D> {
    fn verify() -> Result<wit::Account, wit::Error> {
        call(|driver: D| driver.verify()).map(convert::account)
    }

    fn sizes(request: wit::SizesRequest) -> Result<Vec<wit::Size>, wit::Error> {
        let sizes = call(|driver: D| driver.sizes(request.region.as_deref()))?;
        Ok(sizes.into_iter().map(convert::size).collect())
    }

    fn create(request: wit::CreateRequest) -> Result<wit::Created, wit::Error> {
        let created = call(|driver: D| driver.create(&convert::create_request(request)?))?;
        Ok(wit::Created {
            machine: convert::machine(created.machine),
            adopted: created.adopted,
            extensions: Vec::new(),
        })
    }

    fn get(machine: wit::MachineRef) -> Result<Option<wit::Machine>, wit::Error> {
        Ok(call(|driver: D| driver.get(&convert::machine_ref(machine)))?.map(convert::machine))
    }

    fn list(request: wit::ListRequest) -> Result<Vec<wit::Machine>, wit::Error> {
        let machines = call(|driver: D| driver.list(&convert::list_request(request)))?;
        Ok(machines.into_iter().map(convert::machine).collect())
    }

    fn delete(machine: wit::MachineRef) -> Result<wit::Deletion, wit::Error> {
        call(|driver: D| driver.delete(&convert::machine_ref(machine))).map(convert::deletion)
    }
}

impl<D: Driver> control_plane_firewall::Guest for Exported<D> {
    fn open(request: wit::AccessRequest) -> Result<(), wit::Error> {
        call(|driver: D| driver.open_control_plane(&convert::access_request(request)))
    }

    fn close(request: wit::AccessRequest) -> Result<(), wit::Error> {
        call(|driver: D| driver.close_control_plane(&convert::access_request(request)))
    }
}

impl<D: Driver> firewalls::Guest for Exported<D> {
    fn apply(request: firewalls::FirewallRequest) -> Result<(), wit::Error> {
        call(|driver: D| driver.apply_firewall(&convert::firewall_request(request)))
    }

    fn remove(request: firewalls::FirewallRequest) -> Result<firewalls::Removal, wit::Error> {
        call(|driver: D| driver.remove_firewall(&convert::firewall_request(request)))
            .map(convert::removal)
    }
}
