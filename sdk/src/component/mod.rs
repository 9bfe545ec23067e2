//! Joins a [`Driver`] to the generated bindings. Only `export_driver!` uses it.

mod convert;

use std::marker::PhantomData;

use self::bindings::exports::geass::driver::{control_plane_firewall, machines};
use self::bindings::geass::driver::{host, types as wit};
use crate::{Driver, Result};

// The canonical ABI passes raw pointers, so the generated code is unsafe.
#[allow(unsafe_code, missing_docs, clippy::all, clippy::undocumented_unsafe_blocks)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../wit/1.0.0",
        world: "driver-with-control-plane-firewall",
        pub_export_macro: true,
    });
}

pub(crate) mod imports {
    pub use super::host::{
        cache_get, cache_set, default_region, field, lock, now, random, sleep, unlock,
    };
    use super::{convert, host};
    use crate::Result;
    use crate::host::Level;
    use crate::http::{Request, Response};

    pub fn send(request: &Request) -> Result<Response> {
        let reply = host::send(&host::Request {
            method: request.method.clone(),
            url: request.url.clone(),
            headers: request.headers.clone(),
            body: request.body.clone(),
        });
        let host::Response { status, headers, body } =
            reply.map_err(|failure| convert::error_from_host(failure.error))?;
        Ok(Response { status, headers, body })
    }

    pub fn log(level: Level, message: &str) {
        let level = match level {
            Level::Debug => host::Level::Debug,
            Level::Info => host::Level::Info,
            Level::Warn => host::Level::Warn,
        };
        host::log(level, message);
    }
}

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
        let created = call(|driver: D| driver.create(&convert::create_request(request)))?;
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
