//! Which Geass server, if any, commands go to.

use std::env;
use std::path::Path;

use geass_app::store::SavedServer;
use geass_app::{App, Code, Error, Result};
use geass_server::client::Client;

use crate::input;

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|it| !it.trim().is_empty())
}

pub fn kubeconfig() -> Option<String> {
    variable("KUBECONFIG")
}

/// That of the environment, or else that of the last `geass login`. A saved token goes to no other address.
pub fn server(app: &App) -> Result<Option<Client>> {
    let server = match (variable("GEASS_URL"), variable("GEASS_TOKEN")) {
        (Some(url), Some(token)) => {
            let ca_bundle =
                input::read_ca_bundle(variable("GEASS_CA_BUNDLE").as_deref().map(Path::new))?;
            Some(SavedServer { url, token, ca_bundle, kubeconfig: kubeconfig() })
        }
        (None, None) => app.home().map_or(Ok(None), |home| home.server())?,
        _ => return Err(Error::usage("set both GEASS_URL and GEASS_TOKEN, or neither")),
    };
    // Whoever has since pointed KUBECONFIG at a cluster may well mean that one.
    if let Some(server) =
        server.as_ref().filter(|it| kubeconfig().is_some() && it.kubeconfig != kubeconfig())
    {
        return Err(Error::usage(format!(
            "you are signed in to {}, and have set KUBECONFIG since. Add --kube for its cluster, or unset it for that server.",
            server.url
        )));
    }
    server.as_ref().map(Client::new).transpose()
}

pub fn not_signed_in() -> Error {
    Error::usage("you are not signed in to a Geass server").code(Code::NotSignedIn)
}
