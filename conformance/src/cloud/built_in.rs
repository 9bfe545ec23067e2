use std::net::{IpAddr, Ipv4Addr};

use geass_host::transport::{Boxed, Failure, Request, Resolver, Response};
use geass_host::{Clock, RuntimeClock};
use geass_sim::Simulation;

/// A built-in simulation, called in process on the virtual clock.
pub(crate) struct BuiltIn {
    pub simulation: Simulation,
    pub clock: RuntimeClock,
}

impl BuiltIn {
    pub(super) fn send(&self, request: &Request) -> Result<Response, Failure> {
        let mut builder =
            http::Request::builder().method(request.method.as_str()).uri(&request.url);
        for (name, value) in &request.headers {
            builder = builder.header(name, value);
        }
        let request = builder
            .body(request.body.clone())
            .map_err(|error| Failure::NotSent(error.to_string()))?;
        let (head, body) =
            self.simulation.handle(self.clock.now().as_millis(), request).into_parts();
        let headers = head.headers.iter().map(|(name, value)| {
            (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
        });
        Ok(Response::new(head.status.as_u16(), headers.collect(), body))
    }
}

/// Resolves every name without asking anyone, where no request leaves the process.
pub(crate) struct DocumentationAddress;

impl Resolver for DocumentationAddress {
    fn resolve<'a>(&'a self, _name: &'a str) -> Boxed<'a, std::io::Result<Vec<IpAddr>>> {
        Box::pin(std::future::ready(Ok(vec![Ipv4Addr::new(192, 0, 2, 1).into()])))
    }
}
