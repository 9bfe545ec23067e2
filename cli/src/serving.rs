//! The start and the end of a command that serves until Ctrl-C or SIGTERM.

use std::net::SocketAddr;

use serde_json::json;
use tokio::net::TcpListener;

use crate::error::{Error, Kind, Result};
use crate::output;

/// Gives the listener, its url, and the request to stop. The url is printed last, as the first line
/// of output, so whoever has read it can connect and can stop the command cleanly.
pub async fn start(address: SocketAddr) -> Result<(TcpListener, String, impl Future<Output = ()>)> {
    let cannot = |error| cannot_serve(address, &error);
    let listener = TcpListener::bind(address).await.map_err(cannot)?;
    let url = format!("http://{}", listener.local_addr().map_err(cannot)?);
    let stop = asked_to_stop().map_err(cannot)?;
    output::print(&json!({ "url": url }).to_string())?;
    Ok((listener, url, stop))
}

pub fn cannot_serve(address: SocketAddr, error: &std::io::Error) -> Error {
    Error::new(Kind::System, format!("cannot serve on {address}: {error}"))
}

#[cfg(unix)]
fn asked_to_stop() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn asked_to_stop() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
