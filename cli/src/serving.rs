//! The start and the end of a command that serves until Ctrl-C or SIGTERM.

use std::net::SocketAddr;

use geass_app::{Error, Kind, Result};
use serde_json::json;
use tokio::net::TcpListener;

use crate::output;

/// Gives the listener, its url, and the request to stop. The url is printed last, as the first line
/// of output, so whoever has read it can connect and can stop the command cleanly.
pub async fn start(address: SocketAddr) -> Result<(TcpListener, String, impl Future<Output = ()>)> {
    let (listener, url) = bind(address).await?;
    let stop = announce(address, &json!({ "url": url }))?;
    Ok((listener, url, stop))
}

/// A listener and its url.
pub async fn bind(address: SocketAddr) -> Result<(TcpListener, String)> {
    let cannot = |error| cannot_serve(address, &error);
    let listener = TcpListener::bind(address).await.map_err(cannot)?;
    let url = format!("http://{}", listener.local_addr().map_err(cannot)?);
    Ok((listener, url))
}

/// Prints the first line, and gives the request to stop.
pub fn announce(
    address: SocketAddr,
    line: &dyn std::fmt::Display,
) -> Result<impl Future<Output = ()> + use<>> {
    let stop = asked_to_stop().map_err(|error| cannot_serve(address, &error))?;
    output::print(&line.to_string())?;
    Ok(stop)
}

fn cannot_serve(address: SocketAddr, error: &std::io::Error) -> Error {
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
