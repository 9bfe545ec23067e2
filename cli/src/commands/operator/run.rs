use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use geass_app::catalogue;
use geass_app::store::Home;
use geass_app::{App, Error, Kind, Resident, Result};
use geass_host::transport::HttpTransport;
use geass_host::{ConnectionConfig, Host, TokenFiles};
use geass_operator::service::{self, Options};
use geass_operator::ssh::Russh;
use geass_operator::{Drivers, OutsideDrivers};
use serde_json::json;

use crate::commands::sim::{LOOPBACK, listen_address};
use crate::context::Context;
use crate::{input, output, serving};

/// Run the operator
///
/// The first line of output is JSON with the url of /healthz, /readyz and /metrics, and that of the
/// dashboard. It runs until Ctrl-C or SIGTERM.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass operator run --kubeconfig /etc/rancher/k3s/k3s.yaml
  geass operator run --driver-dir ./drivers --trusted-key ./acme.pub")]
pub struct Run {
    /// Where the health routes and the metrics are served; port 0 takes a free one
    #[arg(long, value_name = "ADDR", default_value_t = LOOPBACK, value_parser = listen_address)]
    listen: SocketAddr,
    /// A folder of outside drivers: NAME.wasm with NAME.wasm.sig or NAME.wasm.sigstore.json, or NAME.ref with an OCI reference
    #[arg(long, value_name = "DIR")]
    driver_dir: Option<PathBuf>,
    /// An outside driver's OCI reference, with its digest
    #[arg(long = "driver", value_name = "REFERENCE")]
    references: Vec<String>,
    /// A public key; with any, an outside driver that none of them signed is refused
    #[arg(long = "trusted-key", value_name = "PATH")]
    trusted_keys: Vec<PathBuf>,
    /// Let an outside driver take the place of the built-in one with this id
    #[arg(long, value_name = "ID")]
    replace_built_in: Vec<String>,
    /// PEM certificates to trust for registries, beside the system's
    #[arg(long, value_name = "PATH")]
    ca_bundle: Option<PathBuf>,
    /// A folder under which connections may name token files; by default they may name none
    #[arg(long = "token-dir", value_name = "DIR")]
    token_dirs: Vec<PathBuf>,
    /// How long after a leader's death another replica takes over
    #[arg(long, value_name = "N", default_value_t = 15, value_parser = clap::value_parser!(u64).range(2..=600))]
    lease_seconds: u64,
    /// Divides the operator's own waits and time limits, for tests and demos
    #[arg(long, hide = true, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    time_scale: u32,
    #[command(flatten)]
    dashboard: super::dashboard::Flags,
}

impl Run {
    pub async fn run(self, context: &Context) -> Result<()> {
        let outside = self.outside_drivers()?;
        if let Some(folder) = self.token_dirs.iter().find(|folder| !folder.is_dir()) {
            return Err(input::unusable("--token-dir", folder, "it is not a folder"));
        }
        let dashboard = self.dashboard.bind().await?;
        let kubernetes = context.target.connect_without_retries().await?;
        let (listener, url) = serving::bind(self.listen).await?;
        let mut line = json!({"url": url});
        dashboard.iter().for_each(|it| line["dashboard"] = json!(it.url));
        let stop = serving::announce(self.listen, &line)?;
        output::note(format!("Running against {kubernetes}."));
        // A pod has no home and no writable disk, and compiles what it uses when it starts.
        let host = context.host().or_else(|_| Host::new())?;
        let (home, defaults) = (
            context.home().ok(),
            ConnectionConfig::new().token_files(TokenFiles::Under(self.token_dirs)),
        );
        let options = Options {
            client: kubernetes.client.clone(),
            namespace: kubernetes.namespace.clone(),
            drivers: Drivers::new(host, &catalogue::built_in()?),
            outside,
            connection_defaults: home
                .iter()
                .map(Home::price_cache)
                .fold(defaults, ConnectionConfig::price_cache),
            ssh: Arc::new(Russh),
            listener: Some(listener),
            lease: Duration::from_secs(self.lease_seconds),
            time_scale: self.time_scale,
        };
        let (operator, work) = service::start(options, stop);
        if let Some(dashboard) = dashboard {
            tokio::spawn(dashboard.serve(App::resident(
                kubernetes,
                Resident::beside(operator),
                None,
            )));
        }
        work.await.map_err(|lost| Error::new(Kind::System, lost.to_string()))
    }

    fn outside_drivers(&self) -> Result<OutsideDrivers> {
        for reference in &self.references {
            OutsideDrivers::check_reference(reference)?;
        }
        if let Some(folder) = self.driver_dir.as_ref().filter(|folder| !folder.is_dir()) {
            return Err(input::unusable("--driver-dir", folder, "it is not a folder"));
        }
        let keys = self
            .trusted_keys
            .iter()
            .map(|path| Ok(input::read_trusted_key("--trusted-key", path)?.0));
        let bundle = input::read_ca_bundle(self.ca_bundle.as_deref())?;
        Ok(OutsideDrivers {
            folder: self.driver_dir.clone(),
            references: self.references.clone(),
            trusted_keys: keys.collect::<Result<_>>()?,
            replace_built_in: self.replace_built_in.clone(),
            registry: Arc::new(HttpTransport::new(bundle.as_deref())?),
        })
    }
}
