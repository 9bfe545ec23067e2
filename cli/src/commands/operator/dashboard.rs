//! The dashboard and the API in the operator's process.

use std::net::SocketAddr;
use std::path::PathBuf;

use geass_app::{App, Error, Result};
use geass_listener::TlsAcceptor;
use geass_server::Options;
use tokio::net::TcpListener;

use crate::commands::sim::listen_address;
use crate::serving;

#[derive(clap::Args)]
#[command(next_help_heading = "The dashboard and the API")]
#[group(skip)]
pub struct Flags {
    /// Where they are served [default: nowhere]
    #[arg(long, value_name = "ADDR", value_parser = listen_address, overrides_with = "dashboard_listen")]
    dashboard_listen: Option<SocketAddr>,
    /// A folder with tls.crt and tls.key, for HTTPS; a renewed certificate is picked up
    #[arg(long, value_name = "DIR", requires = "dashboard_listen")]
    dashboard_tls_dir: Option<PathBuf>,
    /// Serve plain HTTP to an ingress that serves HTTPS
    #[arg(long, requires = "dashboard_listen")]
    dashboard_behind_ingress: bool,
}

pub struct Bound {
    pub url: String,
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    is_secure: bool,
}

impl Flags {
    pub async fn bind(&self) -> Result<Option<Bound>> {
        let Some(address) = self.dashboard_listen else { return Ok(None) };
        let tls = self.dashboard_tls_dir.as_deref().map(geass_server::tls::acceptor).transpose()?;
        let is_secure = tls.is_some() || self.dashboard_behind_ingress;
        if !is_secure && !address.ip().to_canonical().is_loopback() {
            return Err(Error::usage(format!(
                "at {}, passwords and tokens would cross the network in plain HTTP. Listen on loopback, or \
                 add --dashboard-tls-dir or --dashboard-behind-ingress.",
                address.ip()
            )));
        }
        let (listener, url) = serving::bind(address).await?;
        let url = if tls.is_some() { url.replacen("http", "https", 1) } else { url };
        Ok(Some(Bound { url, listener, tls, is_secure }))
    }
}

impl Bound {
    pub async fn serve(self, app: App) {
        let port = self.listener.local_addr().ok().map(|it| it.port());
        let router = geass_server::router(
            app,
            Options { is_secure: self.is_secure, port, ..Options::default() },
        );
        geass_listener::serve_with(self.listener, router, self.tls, std::future::pending()).await;
    }
}
