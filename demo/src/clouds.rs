//! The simulated clouds, in the place of the network.

use std::collections::BTreeMap;
use std::future::ready;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use geass_host::transport::{Boxed, Failure, Request, Resolver, Response, Transport};
use geass_host::{Clock, ConnectionConfig, SystemClock, TokenFiles};
use geass_sim::{Pace, Simulation};

/// Each with the host of its API.
const CLOUDS: [(&str, &str); 5] = [
    ("digitalocean", "api.digitalocean.com"),
    ("hetzner", "api.hetzner.cloud"),
    ("linode", "api.linode.com"),
    ("scaleway", "api.scaleway.com"),
    ("vultr", "api.vultr.com"),
];
const NO_NETWORK: &str =
    "the demo has no network, and simulates only DigitalOcean, Hetzner, Linode, Scaleway and Vultr";

pub struct Clouds(Vec<(&'static str, &'static str, Simulation)>);

impl Default for Clouds {
    fn default() -> Self {
        Self(
            CLOUDS
                .into_iter()
                .filter_map(|(id, host)| Some((id, host, Simulation::new(id, 0, Pace::Quick)?)))
                .collect(),
        )
    }
}

impl Clouds {
    pub fn connection_defaults(self: &Arc<Self>) -> ConnectionConfig {
        ConnectionConfig::new()
            .transport(self.clone())
            .resolver(self.clone())
            .token_files(TokenFiles::Under(Vec::new()))
    }

    /// The credentials that a cloud accepts, with `region`.
    pub(crate) fn login(&self, provider: &str) -> Option<BTreeMap<String, String>> {
        let mut info = self.0.iter().find(|it| it.0 == provider)?.2.info();
        info["credentials"]["region"] = info["region"].take();
        serde_json::from_value(info["credentials"].take()).ok()
    }

    /// How many all of them have had.
    pub fn requests(&self) -> u64 {
        self.0
            .iter()
            .filter_map(|it| it.2.ledger(SystemClock.now().as_millis())["requests"].as_u64())
            .sum()
    }

    fn answer(&self, request: &Request) -> Option<Response> {
        let (.., cloud) = self.0.iter().find(|it| {
            request.destination == request.url && request.header("host") == Some(it.1)
        })?;
        let start = http::Request::builder().method(request.method.as_str()).uri(&request.url);
        let sent = request
            .headers
            .iter()
            .fold(start, |it, (name, value)| it.header(name, value))
            .body(request.body.clone())
            .ok()?;
        let (head, body) = cloud.handle(SystemClock.now().as_millis(), sent).into_parts();
        let headers = head
            .headers
            .iter()
            .filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned())));
        Some(Response::new(head.status.as_u16(), headers.collect(), body))
    }
}

impl Transport for Clouds {
    fn send<'a>(&'a self, request: &'a Request) -> Boxed<'a, Result<Response, Failure>> {
        Box::pin(ready(self.answer(request).ok_or_else(|| Failure::NotSent(NO_NETWORK.to_owned()))))
    }
}

impl Resolver for Clouds {
    fn resolve<'a>(&'a self, _: &'a str) -> Boxed<'a, io::Result<Vec<IpAddr>>> {
        Box::pin(ready(Err(io::Error::other(NO_NETWORK))))
    }
}
