//! `dashboard`, and the same for the demo.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use geass_app::crypto::random_hex;
use geass_app::{App, Operation, Resident, Result, pools};
use geass_host::{ConnectionConfig, Host};
use geass_operator::Drivers;
use geass_server::Options;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::context::Context;
use crate::{output, serving};

/// Open a cluster's dashboard on this computer, with the rights of your kubeconfig
///
/// It prints a link that signs one browser in, and serves until Ctrl-C or SIGTERM. The cluster need not
/// expose anything.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass dashboard
  geass dashboard --context prod --port 8081")]
pub struct Dashboard {
    /// The port on loopback [default: a free one]
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    port: u16,
}

impl Dashboard {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (kubernetes, home) = (context.kubernetes().await?, context.home()?);
        // A cluster that cannot be read is an error here, and not in the browser.
        pools::List {}.run(context).await?;
        let cluster = kubernetes.to_string();
        let drivers = Drivers::new(context.host()?, &context.catalogue()?);
        let resident =
            Resident::alone(drivers, ConnectionConfig::new().price_cache(home.price_cache()));
        let (site, ticket) = (Site::bind(self.port).await?, random_hex(32));
        let link = format!("{}/sign-in?ticket={ticket}", site.url);
        let (line, text) = (
            json!({"url": site.url, "link": link}),
            format!("The dashboard of {cluster} is at this link, which works once:\n\n  {link}\n"),
        );
        let name = std::env::var("USER").unwrap_or_else(|_| "kubeconfig".to_owned());
        let options = Options { ticket: Some((name, ticket)), ..Options::default() };
        site.serve(context, App::resident(kubernetes, resident, Some(home)), options, line, text)
            .await
    }
}

pub async fn demo(context: &Context, port: u16) -> Result<()> {
    let site = Site::bind(port).await?;
    output::note("Starting the operator on a cluster in memory, with simulated clouds.");
    let (app, controls) = geass_demo::start(context.host().or_else(|_| Host::new())?).await?;
    let (access, url) = (geass_demo::access(&app).await?, &site.url);
    let mut line = json!(access);
    line["url"] = json!(url);
    let text = format!("\n  {url}\n  User      {}\n  Password  {}\n", access.user, access.password);
    site.serve(
        context,
        app,
        Options { demo: Some(Arc::clone(&controls)), ..Options::default() },
        line,
        text,
    )
    .await
}

struct Site {
    listener: TcpListener,
    url: String,
}

impl Site {
    async fn bind(port: u16) -> Result<Self> {
        let (listener, url) = serving::bind(SocketAddr::from((Ipv4Addr::LOCALHOST, port))).await?;
        Ok(Self { listener, url })
    }

    /// The first output is `line` or `text`.
    async fn serve(
        self,
        context: &Context,
        app: App,
        options: Options,
        line: Value,
        text: String,
    ) -> Result<()> {
        let address = self.listener.local_addr().unwrap_or(super::sim::LOOPBACK);
        let router = geass_server::router(app, Options { port: Some(address.port()), ..options });
        let first = if context.output.is_json() { line.to_string() } else { text };
        let stop = serving::announce(address, &first)?;
        output::note("Ctrl-C ends it.");
        tokio::select! {
            () = geass_listener::serve(self.listener, router, std::future::pending()) => Ok(()),
            () = stop => Ok(()),
        }
    }
}
