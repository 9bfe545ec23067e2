//! Has the operator give its nodes a new SSH key or agent token. Only it can reach their SSH.

use geass_model::Name;
use geass_operator::only_joins_agents;
use geass_resources::{Distribution, GeassCluster, GeassNode, NodePhase, Role, marks};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::kubernetes::{Kubernetes, secrets};
use crate::ssh::new_key_pair;
use crate::{App, Error, Kind, Operation, Result};

#[derive(Serialize, JsonSchema)]
pub struct Rotated {
    /// Those that were asked to take it, and have done so or gone.
    pub nodes: Vec<String>,
}

/// Replaces the key that logs in to every machine. Sent again, it finishes a rotation that was cut off.
#[derive(Deserialize, JsonSchema)]
pub struct RotateSshKey {}

impl Operation for RotateSshKey {
    type Response = Rotated;

    async fn run(self, app: &App) -> Result<Rotated> {
        let kubernetes = app.kubernetes().await?;
        if kubernetes.find::<Secret>(marks::LOGIN_SECRET).await?.is_none() {
            app.note("The operator has made no machine yet, so it has no key.");
            return Ok(Rotated { nodes: Vec::new() });
        }
        let new = new_key_pair()?;
        let begin = |secret: &mut Secret| {
            let mut old = secrets::values(secret);
            if !old.contains_key(marks::PREVIOUS_KEY) {
                let values = [
                    (marks::PREVIOUS_KEY, old.remove(marks::PRIVATE_KEY).unwrap_or_default()),
                    (marks::PRIVATE_KEY, new.private.clone()),
                    (marks::PUBLIC_KEY, new.public.clone()),
                ];
                secrets::insert_values(
                    secret,
                    &values.map(|(key, it)| (key.to_owned(), it)).into(),
                );
            }
            Ok(())
        };
        kubernetes.change(marks::LOGIN_SECRET, begin).await?;
        let is_machine = |node: &GeassNode| node.spec.cloud.is_some();
        let rotated = ask_nodes(&kubernetes, marks::ROTATE_SSH_KEY, is_machine).await?;
        let end = |secret: &mut Secret| {
            secret.data.get_or_insert_default().remove(marks::PREVIOUS_KEY);
            Ok(())
        };
        kubernetes.change(marks::LOGIN_SECRET, end).await.map(|_| rotated)
    }
}

/// Stores the agent token that the servers now take, and writes it on every node.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RotateToken {
    /// The `GeassCluster`.
    pub name: Name,
    pub token: String,
}

impl Operation for RotateToken {
    type Response = Rotated;

    async fn run(self, app: &App) -> Result<Rotated> {
        let (kubernetes, name) = (app.kubernetes().await?, self.name.to_string());
        let cluster: GeassCluster = kubernetes.get(&name).await?;
        if !cluster.distribution().is_some_and(Distribution::has_agent) {
            return Err(Error::invalid("only the nodes of K3s and RKE2 keep a token"));
        }
        if !only_joins_agents(&geass_model::clean_text(&self.token)) {
            let why = "it may be the server's, which is never sent to a node; give the whole \
                       K10...::node:... of /var/lib/rancher/k3s/server/agent-token";
            return Err(Error::invalid(why).in_field(&["token"]));
        }
        let init = crate::cluster::Init::named(self.name);
        crate::cluster::Init { token: Some(self.token), ..init }.run(app).await?;
        let is_member =
            |it: &GeassNode| it.spec.role == Role::Worker && it.spec.cluster_ref.name == name;
        ask_nodes(&kubernetes, marks::ROTATE_TOKEN, is_member).await
    }
}

/// A node that is made after the listing reads the new Secret by itself.
async fn ask_nodes(
    kubernetes: &Kubernetes,
    annotation: &str,
    is_meant: impl Fn(&GeassNode) -> bool,
) -> Result<Rotated> {
    let may_have_old = |node: &GeassNode| {
        let is_spent = node.phase() == NodePhase::Failed && node.machine().is_none();
        is_meant(node) && !is_spent
    };
    let mut nodes: Vec<GeassNode> = kubernetes.list().await?;
    nodes.retain(may_have_old);
    for node in &nodes {
        match kubernetes.annotate::<GeassNode>(&node.name_any(), annotation, "true").await {
            Err(_) if kubernetes.find::<GeassNode>(&node.name_any()).await?.is_none() => {}
            annotated => drop(annotated?),
        }
    }
    let waits = |node: &GeassNode| {
        let message = node.status.as_ref().map_or("", |status| &status.message);
        let reason = format!("waiting for {}: {message}", node.name_any());
        (node.annotations().contains_key(annotation) && may_have_old(node))
            .then(|| reason.trim_end_matches(": ").to_owned())
    };
    for node in &nodes {
        kubernetes.follow(node, Kubernetes::MACHINE_LIMIT, waits).await.map_err(
            |error| match error.kind {
                Kind::Timeout => {
                    error.advise("Fix or remove that node, and send the request again.")
                }
                _ => error,
            },
        )?;
    }
    kubernetes.changes.end_dry_run()?;
    Ok(Rotated { nodes: nodes.iter().map(ResourceExt::name_any).collect() })
}
