//! What the cluster has when the demo begins.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use geass_app::access::{tokens, users};
use geass_app::crypto::random_hex;
use geass_app::{App, Operation, Result, Role, connections, pools, projects, services};
use geass_operator::manifests::Installation;
use geass_resources::{NAMESPACE, marks};
use serde::Serialize;
use serde_json::{Value, json};

use crate::objects::Objects;
use crate::{Clouds, failed, node};

const SERVER: &str = "192.0.2.10";

pub(crate) fn cluster(objects: &Objects) {
    let installation = Installation {
        namespace: NAMESPACE,
        image: "geass",
        replicas: 1,
        arguments: &[],
        projects: true,
    };
    let mut server = node("server-1", SERVER, (2, 4096), 0);
    server["metadata"]["labels"][marks::CONTROL_PLANE] = json!("true");
    server["spec"]["taints"] = json!([{"key": marks::CONTROL_PLANE, "effect": "NoSchedule"}]);
    let named = |name: &str| json!({"name": name, "namespace": NAMESPACE});
    let authority = "-----BEGIN CERTIFICATE-----\nAQID\n-----END CERTIFICATE-----\n";
    let own = [
        server,
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kube-system"}}),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": named("kube-root-ca.crt"), "data": {"ca.crt": authority}}),
        json!({
            "apiVersion": "geass.geass.dev/v1alpha1", "kind": "GeassCluster", "metadata": named("default"),
            "spec": {"serverURL": format!("https://{SERVER}:6443"), "identity": "demo", "cost": {"currency": "EUR"}, "tokenSecretRef": {"name": "join-token"}},
        }),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": named("join-token"), "data": {"token": STANDARD.encode("K10c0ffee::server:demo")}}),
    ];
    installation.objects().into_iter().chain(own).for_each(|it| objects.add(it));
}

/// Runs an operation whose request is written as JSON.
pub async fn run<O: Operation>(app: &App, request: Value) -> Result<O::Response> {
    serde_json::from_value::<O>(request).map_err(failed)?.run(app).await
}

/// The request for a connection to that simulated cloud, with the cloud's id as its name.
pub fn connection(clouds: &Clouds, id: &str) -> Value {
    let mut credentials = clouds.login(id).unwrap_or_default();
    json!({"name": id, "provider": id, "settings": {"region": credentials.remove("region"), "credentials": credentials}})
}

pub(crate) async fn pools(app: &App, clouds: &Clouds) -> Result<()> {
    let add = |id| run::<connections::Add>(app, connection(clouds, id));
    tokio::try_join!(add("hetzner"), add("digitalocean"))?;
    let base = json!({"min": 2, "max": 3, "autoscale": false, "storage": "Allow", "machine": {"connection": "hetzner", "size": "cx23"}});
    let burst = json!({
        "max": 20, "autoscale": true, "requirements": {"maxVcpus": 4},
        "sources": [{"connectionRef": "hetzner"}, {"connectionRef": "digitalocean"}],
        "autoscaling": {"scaleUpDelaySeconds": 5, "scaleDownAfterMinutes": 1, "scaleDownDelayAfterAddMinutes": 1},
        "disruption": {"maxNodes": 5},
    });
    for (name, pool) in [("base", base), ("burst", burst)] {
        run::<pools::Create>(app, json!({"name": name, "pool": pool})).await?;
    }
    Ok(())
}

/// Its services are drafts, for the visitor to deploy.
pub(crate) async fn project(app: &App) -> Result<()> {
    run::<projects::Create>(
        app,
        json!({"id": "shop", "displayName": "Shop", "environments": ["production", "staging"]}),
    )
    .await?;
    let web = json!({"image": "registry.example.com/shop/web:2.4", "ports": [8080], "replicas": 2, "domain": "shop.example.com", "variables": {"set": {"API_URL": "http://api:9000"}}});
    let api = json!({"image": "registry.example.com/shop/api:2.4", "ports": [9000], "healthCheckPath": "/healthz", "maxReplicas": 6, "variables": {"setSecret": {"PAYMENT_KEY": "FakePaymentKey"}}});
    for (name, service) in [("web", web), ("api", api)] {
        run::<services::Create>(app, json!({"project": "shop", "environment": "production", "name": name, "service": service})).await?;
    }
    Ok(())
}

#[derive(Serialize)]
pub struct Access {
    pub user: &'static str,
    pub password: String,
    pub tokens: BTreeMap<Role, String>,
}

/// Makes an admin with a random password, and a token of each role.
pub async fn access(app: &App) -> Result<Access> {
    let mut access = Access { user: "demo", password: random_hex(8), tokens: BTreeMap::new() };
    run::<users::Add>(
        app,
        json!({"name": access.user, "role": Role::Admin, "password": access.password}),
    )
    .await?;
    for role in [Role::Admin, Role::Observer, Role::Viewer] {
        let request = json!({"name": format!("demo-{role}"), "role": role, "expiresInDays": 30});
        access.tokens.insert(role, run::<tokens::Create>(app, request).await?.secret);
    }
    Ok(access)
}
