use geass_operator::ssh::{fingerprint, parse_fingerprint};
use geass_resources::{GeassNode, GeassNodePool, NodePhase, marks};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::view::{self, NodeView};
use super::{managed, wait_until_ready};
use crate::{App, Error, Operation, Result};

/// Accepts the host key of a server that the user brought.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Approve {
    pub name: String,
    /// As `ssh-keygen -l` prints it on the server.
    pub fingerprint: String,
    #[serde(default)]
    pub wait: bool,
}

impl Operation for Approve {
    type Response = NodeView;

    async fn run(self, app: &App) -> Result<NodeView> {
        let (kubernetes, name) = (app.kubernetes().await?, &self.name);
        let approved = parse_fingerprint(&self.fingerprint).map_err(Error::usage)?;
        let node = managed(&kubernetes, name).await?;
        if node.spec.eip.is_none() {
            return Err(Error::invalid(format!(
                "{name} is no server that you brought, so it has no key to approve"
            )));
        }
        let waiting = node.status.as_ref().filter(|status| status.phase == NodePhase::Pending);
        let shown = waiting.and_then(|status| fingerprint(status.host_key.as_ref()?));
        if let Some(shown) = shown.filter(|shown| *shown != approved) {
            return Err(Error::conflict(format!(
                "the server showed {shown}, which is another key. Compare each of `ssh-keygen -lf \
                 /etc/ssh/ssh_host_*_key.pub` on the server: if none matches, another machine has its address"
            )));
        }
        if let Some(pool) = node.pool() {
            let note = |pool: &mut GeassNodePool| {
                let hosts =
                    pool.spec.inventory.iter_mut().flat_map(|inventory| &mut inventory.hosts);
                hosts
                    .filter(|host| host.name == *name)
                    .for_each(|it| it.host_key_fingerprint = Some(approved.clone()));
                Ok(())
            };
            kubernetes.change(pool, note).await?;
        }
        let note = |node: &mut GeassNode| {
            node.spec.host_key_fingerprint = Some(approved.clone());
            Ok(())
        };
        let mut node = kubernetes.change(name, note).await?;
        app.changes.end_dry_run()?;
        if node.phase() == NodePhase::Failed {
            node = kubernetes.ask_operator(&node.name_any(), marks::RETRY).await?;
        }
        if self.wait {
            wait_until_ready(&kubernetes, &node).await?;
        }
        view::one(&kubernetes, name).await
    }
}
