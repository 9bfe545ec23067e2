use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use geass_host::ConnectionConfig;
use geass_host::transport::{Boxed, Failure, Request, Resolver, Response};
use geass_model::{Error, ErrorKind, Manifest};
use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::{Sockets, origins, read_answer, sim_request};
use crate::info::Info;

/// The only place that requests may go to. No other name is ever looked up.
#[derive(Clone)]
struct Destination {
    origin: url::Origin,
    addresses: Vec<IpAddr>,
}

impl Destination {
    fn refusal(&self) -> String {
        format!("the suite sends requests only to {}", self.origin.ascii_serialization())
    }
}

impl Resolver for Destination {
    fn resolve<'a>(&'a self, name: &'a str) -> Boxed<'a, io::Result<Vec<IpAddr>>> {
        Box::pin(std::future::ready(match &self.origin {
            url::Origin::Tuple(_, url::Host::Domain(own), _) if own == name => {
                Ok(self.addresses.clone())
            }
            _ => Err(io::Error::other(self.refusal())),
        }))
    }
}

/// Somebody's own simulation or service, reached over HTTP.
pub(crate) struct Remote {
    url: String,
    destination: Destination,
    sockets: Sockets,
    /// `None` for a service with no `/_sim` routes.
    info: Option<Info>,
    /// The virtual time that the simulation was last brought up to. It also keeps requests in order.
    caught_up_to: Mutex<Option<Instant>>,
    dropped: OnceLock<String>,
}

impl Remote {
    /// Asks what is at `url`. This blocks.
    pub(crate) fn discover(url: &url::Url, sockets: Sockets) -> Result<Self, Error> {
        let unreachable = |why: &dyn std::fmt::Display| {
            Error::new(
                ErrorKind::Unavailable,
                format!("nothing answers at {url} ({why}); start it first"),
            )
        };
        let addresses = url.socket_addrs(|| None).map_err(|error| unreachable(&error))?;
        let addresses: Vec<IpAddr> = addresses.iter().map(SocketAddr::ip).collect();
        let destination = Destination { origin: url.origin(), addresses };
        let url = url.as_str().trim_end_matches('/').to_owned();
        let mut request = sim_request(&url, "info", None);
        request.addresses = Some(destination.addresses.clone());
        let reply = sockets.send_blocking(&request).map_err(|failure| unreachable(&failure))?;
        let info = match read_answer("info", Ok(reply)) {
            Ok(answer) if answer.get("controls").is_some() => {
                Some(serde_json::from_value(answer).map_err(|error| {
                    Error::invalid(format!(
                        "{url}/_sim/info is not as docs/simulations.md describes: {error}"
                    ))
                })?)
            }
            _ => None,
        };
        Ok(Self {
            url,
            destination,
            sockets,
            info,
            caught_up_to: Mutex::default(),
            dropped: OnceLock::new(),
        })
    }

    /// The same far end for a harness whose clock has just started.
    pub(crate) fn fresh(&self) -> Self {
        Self {
            url: self.url.clone(),
            destination: self.destination.clone(),
            sockets: self.sockets.clone(),
            info: self.info.clone(),
            caught_up_to: Mutex::default(),
            dropped: OnceLock::new(),
        }
    }

    /// A connection whose every request comes here, with the origins in `credentials` set to suit.
    pub(crate) fn connection(
        &self,
        manifest: &Manifest,
        credentials: &mut BTreeMap<String, String>,
    ) -> ConnectionConfig {
        let config = ConnectionConfig::new().resolver(Arc::new(self.destination.clone()));
        let endpoint = origins::redirect(manifest, credentials, &self.url);
        endpoint.into_iter().fold(config, ConnectionConfig::endpoint)
    }

    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    pub(crate) fn info(&self) -> Option<&Info> {
        self.info.as_ref()
    }

    pub(super) fn is_simulation(&self) -> bool {
        self.info.is_some()
    }

    fn follows_clock(&self) -> bool {
        self.info.iter().any(|info| info.controls.iter().any(|control| control == "advance"))
    }

    pub(super) async fn send(&self, request: &Request) -> Result<Response, Failure> {
        let mut caught_up_to = self.caught_up_to.lock().await;
        let now = Instant::now();
        let behind = now - caught_up_to.replace(now).unwrap_or(now);
        if self.follows_clock() && !behind.is_zero() {
            let advance =
                sim_request(&self.url, "advance", Some(&json!({ "ms": behind.as_millis() })));
            read_answer("advance", self.send_direct(advance).await).map_err(Failure::NotSent)?;
        }
        self.send_direct(request.clone()).await.inspect_err(|failure| {
            self.dropped.get_or_init(|| format!("{request:?}: {failure}"));
        })
    }

    /// The first request that a simulation left unanswered. The host's retries would hide its crash.
    pub(crate) fn dropped(&self) -> Option<&String> {
        self.dropped.get().filter(|_| self.is_simulation())
    }

    async fn send_direct(&self, mut request: Request) -> Result<Response, Failure> {
        if !url::Url::parse(&request.destination)
            .is_ok_and(|url| url.origin() == self.destination.origin)
        {
            return Err(Failure::NotSent(self.destination.refusal()));
        }
        request.addresses = Some(self.destination.addresses.clone());
        self.sockets.send(request).await
    }

    pub(super) async fn wait_really(&self, duration: Duration) {
        if !self.follows_clock() {
            let _ = tokio::task::spawn_blocking(move || std::thread::sleep(duration)).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_the_simulations_own_name_resolves() {
        let origin = url::Url::parse("https://sim.test").unwrap().origin();
        let destination = Destination { origin, addresses: vec![[192, 0, 2, 1].into()] };
        assert_eq!(destination.resolve("sim.test").await.unwrap(), destination.addresses);
        let refusal = destination.resolve("other.test").await.unwrap_err();
        assert_eq!(refusal.to_string(), "the suite sends requests only to https://sim.test");
    }
}
