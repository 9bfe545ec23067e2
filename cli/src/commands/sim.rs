use std::net::{Ipv4Addr, SocketAddr};

use geass_app::Result;
use geass_model::unknown_name;
use geass_sim::{Pace, Simulation};
use serde_json::json;
use tokio::net::TcpListener;

use crate::{output, serving};

/// Any free port on loopback.
pub const LOOPBACK: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

/// Run simulated clouds
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass sim serve hetzner")]
pub struct Group {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Serve a simulated cloud until Ctrl-C
    ///
    /// The first line of output is JSON with its url, and the credentials, region and size that it
    /// takes. Give the url to `geass connections add --endpoint`.
    #[command(after_help = "Examples:
  geass sim serve hetzner
  geass sim serve webhook --listen 127.0.0.1:8080")]
    Serve {
        /// The cloud to simulate
        provider: String,
        /// The address and port; port 0 takes a free one
        #[arg(long, value_name = "ADDR", default_value_t = LOOPBACK, value_parser = listen_address)]
        listen: SocketAddr,
    },
}

pub fn listen_address(text: &str) -> Result<SocketAddr, &'static str> {
    let address = text.replacen("localhost:", "127.0.0.1:", 1).parse();
    address.map_err(|_| "give an address and a port, such as 127.0.0.1:8080")
}

impl Group {
    pub async fn run(self) -> Result<()> {
        let Command::Serve { provider, listen } = self.command;
        let Served { simulation, url, listener } = Served::bind(&provider, listen).await?;
        let mut info = simulation.info();
        info["url"] = json!(url);
        let stop = serving::announce(listen, &info)?;
        if !listen.ip().is_loopback() {
            output::warn("anyone who can reach this address can control the simulation");
        }
        output::note(format!("Simulating {provider} at {url}. Ctrl-C ends it."));
        tokio::select! {
            () = geass_sim::serve(simulation, listener, std::future::pending()) => Ok(()),
            () = stop => Ok(()),
        }
    }
}

/// A simulation that knows its address.
pub struct Served {
    pub simulation: Simulation,
    pub url: String,
    pub listener: TcpListener,
}

impl Served {
    pub async fn bind(provider: &str, address: SocketAddr) -> Result<Self> {
        let simulation = Simulation::new(provider, 0, Pace::Quick)
            .ok_or_else(|| unknown_name("simulation", provider, geass_sim::ids()))?;
        let (listener, url) = serving::bind(address).await?;
        simulation.set_url(&url);
        Ok(Self { simulation, url, listener })
    }
}
