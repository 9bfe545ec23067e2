//! `login`, `logout` and `mcp`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use geass_app::access::devices::{APPROVAL_LIFETIME, Collect, Start};
use geass_app::access::tokens::{NewToken, RevokeOwn};
use geass_app::store::SavedServer;
use geass_app::{Code, Error, Log, Result};
use geass_server::client::Client;
use serde_json::json;

use crate::context::Context;
use crate::progress::Progress;
use crate::{input, output, remote};

const POLL: Duration = Duration::from_secs(1);

/// Sign in to a cluster's dashboard, so that commands work through its API with no kubeconfig
///
/// It shows a code, which an admin approves in the dashboard. From then on the commands for
/// connections, sizes, pools, nodes and tokens go to that server, unless --local, --kube or another
/// Kubernetes flag is given. A script can set GEASS_URL and GEASS_TOKEN instead.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass login https://geass.example.com")]
pub struct Login {
    /// The dashboard's address
    url: String,
    /// Certificates (PEM) to trust besides the system's
    #[arg(long, value_name = "PATH")]
    ca_bundle: Option<PathBuf>,
}

impl Login {
    pub async fn run(self, context: &Context) -> Result<()> {
        let ca_bundle = input::read_ca_bundle(self.ca_bundle.as_deref())?;
        let (home, server) = (
            context.home()?,
            SavedServer {
                url: self.url,
                token: String::new(),
                ca_bundle,
                kubeconfig: remote::kubeconfig(),
            },
        );
        let client = Client::new(&server)?;
        let (codes, url) = (client.run(Start {}, &Log).await?, &client.url);
        output::note(format!(
            "Have an admin open {url}/device and approve this code:\n\n  {}\n",
            codes.user_code
        ));
        let collect = async {
            loop {
                match client.run(Collect { device_code: codes.device_code.clone() }, &Log).await? {
                    Some(token) => return Ok(token),
                    None => tokio::time::sleep(POLL).await,
                }
            }
        };
        let NewToken { token, secret } =
            Progress::default().run(APPROVAL_LIFETIME, "You are not signed in.", collect).await?;
        home.set_server(Some(&SavedServer { url: url.clone(), token: secret, ..server }))?;
        let until = output::time(Some(token.expires_at));
        context.output.show(&json!({"url": url, "token": token}), || {
            format!("Signed in to {url} as {}, until {until}.", token.role)
        })
    }
}

/// Revoke the token of `geass login`, and forget it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass logout")]
#[command(arg = crate::dry_run::flag())]
pub struct Logout {}

impl Logout {
    pub async fn run(self, context: &Context) -> Result<()> {
        let home = context.home()?;
        let client = Client::new(&home.server()?.ok_or_else(remote::not_signed_in)?)?;
        if context.changes.is_dry_run() {
            home.set_server(None)?;
            return context.show_preview(&context.changes.preview());
        }
        match client.run(RevokeOwn {}, &Log).await {
            Ok(_) | Err(Error { code: Code::NotSignedIn, .. }) => {}
            Err(error) => output::warn(format!(
                "the token works until it expires or an admin revokes it: {error}"
            )),
        }
        home.set_server(None)?;
        context
            .output
            .show(&json!({"url": client.url}), || format!("Signed out of {}.", client.url))
    }
}

/// Offer the API's operations to an AI agent, as an MCP server on standard input and output
///
/// It has the tools that the role of its token allows: that of `geass login`, or GEASS_TOKEN.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass mcp")]
pub struct Mcp {}

impl Mcp {
    pub async fn run(self, context: &Context) -> Result<()> {
        geass_server::mcp::serve(Arc::new(
            remote::server(context)?.ok_or_else(remote::not_signed_in)?,
        ))
        .await
    }
}
