//! What stands at the far end of a harness's requests.

mod built_in;
mod origins;
mod remote;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use geass_host::transport::{Failure, Request, Response, Transport};
use geass_model::Manifest;
use serde_json::Value;

pub(crate) use self::built_in::{BuiltIn, DocumentationAddress};
pub(crate) use self::remote::Remote;
use crate::recording::Player;

pub(crate) enum Cloud {
    BuiltIn(BuiltIn),
    Remote(Box<Remote>),
    Replay(Arc<Player>),
    /// The connection's own transport, where faults are injected before it.
    Live(OnceLock<Arc<dyn Transport>>),
}

impl Cloud {
    pub(crate) async fn send(&self, request: &Request) -> Result<Response, Failure> {
        match self {
            Self::BuiltIn(simulation) => simulation.send(request),
            Self::Remote(remote) => remote.send(request).await,
            Self::Replay(player) => player.next_reply().await,
            Self::Live(own) => match own.get() {
                Some(transport) => transport.send(request).await,
                None => Err(Failure::NotSent("no fault is injected at this account".into())),
            },
        }
    }

    /// Asks `/_sim/<route>`: with a body, a control. `None` where there is no simulation to ask.
    pub(crate) async fn ask(
        &self,
        route: &str,
        body: Option<&Value>,
    ) -> Option<Result<Value, String>> {
        let reply = match self {
            Self::BuiltIn(simulation) => simulation.send(&sim_request("http://sim", route, body)),
            Self::Remote(remote) if remote.is_simulation() => {
                remote.send(&sim_request(remote.url(), route, body)).await
            }
            _ => return None,
        };
        Some(read_answer(route, reply))
    }

    /// Lets real time pass, for a far end that does not follow the virtual clock.
    pub(crate) async fn wait_really(&self, duration: Duration) {
        if let Self::Remote(remote) = self {
            remote.wait_really(duration).await;
        }
    }
}

/// Whether it is the driver of Geass's own webhook contract, whose rules differ from a cloud's.
pub(crate) fn is_webhook(manifest: &Manifest) -> bool {
    manifest.id == "webhook"
}

fn sim_request(base: &str, route: &str, body: Option<&Value>) -> Request {
    let mut request =
        Request::new(if body.is_some() { "POST" } else { "GET" }, &format!("{base}/_sim/{route}"));
    if let Some(body) = body {
        request.headers.push(("content-type".into(), "application/json".into()));
        request.body = body.to_string().into_bytes();
    }
    request
}

fn read_answer(route: &str, reply: Result<Response, Failure>) -> Result<Value, String> {
    let reply = reply.map_err(|failure| format!("/_sim/{route}: {failure}"))?;
    match (reply.status, serde_json::from_slice(&reply.body)) {
        (200..300, Ok(answer)) => Ok(answer),
        (200..300, Err(_)) if reply.body.is_empty() => Ok(Value::Null),
        (status, _) => {
            let words: String = String::from_utf8_lossy(&reply.body).chars().take(300).collect();
            Err(format!("/_sim/{route} answered {status}: {words}"))
        }
    }
}

/// Sends on a runtime of its own. A paused runtime would skip ahead to the time-out while it waited
/// for a socket; it does not while it waits for a blocking task.
#[derive(Clone)]
pub(crate) struct Sockets {
    runtime: tokio::runtime::Handle,
    transport: Arc<dyn Transport>,
}

impl Sockets {
    const TIMEOUT: Duration = Duration::from_secs(30);

    pub(crate) fn new(runtime: tokio::runtime::Handle, transport: Arc<dyn Transport>) -> Self {
        Self { runtime, transport }
    }

    fn send_blocking(&self, request: &Request) -> Result<Response, Failure> {
        let sending =
            async { tokio::time::timeout(Self::TIMEOUT, self.transport.send(request)).await };
        self.runtime
            .block_on(sending)
            .unwrap_or_else(|_| Err(Failure::MaybeSent("timed out".into())))
    }

    async fn send(&self, request: Request) -> Result<Response, Failure> {
        let sockets = self.clone();
        let sent = tokio::task::spawn_blocking(move || sockets.send_blocking(&request)).await;
        sent.unwrap_or_else(|error| Err(Failure::MaybeSent(error.to_string())))
    }
}
