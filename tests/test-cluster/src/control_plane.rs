//! The real etcd, API server, scheduler and controller manager.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::https::IDENTITY;
use crate::isolation::installed;
use crate::process::{Process, outcome, run, write};
use crate::{Api, Distribution, lock, wait_until};

const ADMIN_TOKEN: &str = "test-cluster-admin";
pub const API_SERVER_ADDRESS: &str = "127.0.0.1:16443";
const ENDPOINT_SLICES: &str = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices";
pub const AUDIT_LOG: &str = "audit.log";

const ETCD: &str = "etcd --data-dir=etcd --unsafe-no-fsync --logger=zap
    --listen-client-urls=http://127.0.0.1:2379 --advertise-client-urls=http://127.0.0.1:2379
    --listen-peer-urls=http://127.0.0.1:2380 --initial-advertise-peer-urls=http://127.0.0.1:2380
    --initial-cluster=default=http://127.0.0.1:2380";
const RESTORE: &str = "etcdctl snapshot restore --data-dir=etcd
    --initial-advertise-peer-urls=http://127.0.0.1:2380
    --initial-cluster=default=http://127.0.0.1:2380";
const API_SERVER: &str = "kube-apiserver --etcd-servers=http://127.0.0.1:2379
    --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port=16443
    --endpoint-reconciler-type=none --service-cluster-ip-range=10.43.0.0/24
    --tls-cert-file=tls.crt --tls-private-key-file=tls.key --token-auth-file=tokens.csv
    --enable-bootstrap-token-auth --authorization-mode=Node,RBAC --client-ca-file=ca.crt
    --enable-admission-plugins=NodeRestriction,OwnerReferencesPermissionEnforcement
    --service-account-key-file=signing.pub --service-account-signing-key-file=tls.key
    --service-account-issuer=https://127.0.0.1:16443
    --kubelet-client-certificate=kubelet-client.pem --kubelet-client-key=kubelet-client.pem
    --audit-policy-file=audit.json --audit-log-path=audit.log";
const SCHEDULER: &str =
    "kube-scheduler --kubeconfig=kubeconfig --leader-elect=false --secure-port=0";
const CONTROLLER_MANAGER: &str = "kube-controller-manager --kubeconfig=kubeconfig
    --leader-elect=false --secure-port=0 --root-ca-file=ca.crt --flex-volume-plugin-dir=flex
    --service-account-private-key-file=tls.key
    --allocate-node-cidrs --cluster-cidr=10.42.0.0/16";
/// A light kubelet renews its Lease often, so its loss can be noticed soon.
pub const FOR_LIGHT_NODES: &str = "--node-monitor-period=1s --node-monitor-grace-period=15s";
pub const FOR_REAL_NODES: &str = "--controllers=*,bootstrapsigner,tokencleaner
    --cluster-signing-cert-file=ca.crt --cluster-signing-key-file=ca.key";

pub struct ControlPlane {
    folder: PathBuf,
    api: Api,
    api_server: String,
    controller_manager: String,
    parts: Mutex<Vec<Process>>,
}

pub fn start(
    folder: &Path,
    distribution: Distribution,
    controller_flags: &str,
    runtime: Arc<Runtime>,
) -> (Api, ControlPlane) {
    let audit_policy = json!({
        "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"],
        "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
    });
    for (name, content) in [
        ("ca.crt", IDENTITY.authority_pem.clone()),
        ("ca.key", IDENTITY.authority.key().serialize_pem()),
        ("kubelet-client.pem", IDENTITY.client("kube-apiserver", "system:masters")),
        ("tls.crt", IDENTITY.certificate().pem()),
        ("tls.key", IDENTITY.key.serialize_pem()),
        ("signing.pub", IDENTITY.key.public_key_pem()),
        ("tokens.csv", format!("{ADMIN_TOKEN},admin,1,system:masters\n")),
        ("audit.json", audit_policy.to_string()),
        ("kubeconfig", kubeconfig(ADMIN_TOKEN)),
    ] {
        write(&folder.join(name), &content);
    }
    let api = Api::new(&folder.join("kubeconfig"), runtime);
    // K3s reaches any kubelet through its agent's tunnel. Without one, that takes the external address.
    let addresses = if distribution.is_k3s() { "ExternalIP,InternalIP" } else { "InternalIP" };
    let plane = ControlPlane {
        folder: folder.into(),
        api: api.clone(),
        api_server: format!("{API_SERVER} --kubelet-preferred-address-types={addresses}"),
        controller_manager: format!("{CONTROLLER_MANAGER} {controller_flags}"),
        parts: Mutex::default(),
    };
    plane.launch();
    let endpoints = json!({
        "metadata": {"name": "kubernetes", "labels": {"kubernetes.io/service-name": "kubernetes"}},
        "addressType": "IPv4", "ports": [{"name": "https", "port": 6443}],
        "endpoints": [{"addresses": [distribution.advertised_address()], "conditions": {"ready": true}}],
    });
    api.request("POST", ENDPOINT_SLICES, Some(endpoints)).expect("the API server's endpoints");
    (api, plane)
}

impl ControlPlane {
    fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let name = words.next().expect("a program");
        let mut command = Command::new(installed("kubernetes/bin").join(name));
        // Memory is cheaper here than the time spent collecting it.
        command.args(words).current_dir(&self.folder).env("GOGC", "300");
        command
    }

    fn launch(&self) {
        let mut parts = lock(&self.parts);
        for (lines, sign_of_life) in [
            ([ETCD, &self.api_server], "/readyz"),
            (
                [SCHEDULER, &self.controller_manager],
                "/api/v1/namespaces/default/serviceaccounts/default",
            ),
        ] {
            parts.extend(lines.map(|line| {
                let name = line.split_whitespace().next().expect("a program");
                Process::start(&mut self.command(line), &self.folder.join(format!("{name}.log")))
            }));
            wait_until("the control plane to start", || {
                parts.iter().for_each(Process::assert_running);
                self.api.request("GET", sign_of_life, None).is_ok()
            });
        }
    }

    pub fn save(&self, file: &str) {
        run(self.command("etcdctl --endpoints=http://127.0.0.1:2379 snapshot save").arg(file));
    }

    /// Stops every part, puts the snapshot in the place of etcd's data, and starts them again.
    pub fn restore(&self, file: &str) {
        lock(&self.parts).clear();
        std::fs::remove_dir_all(self.folder.join("etcd")).expect("etcd's data");
        run(self.command(RESTORE).arg(file));
        self.launch();
    }
}

/// For a program on the control plane's own host.
pub fn kubeconfig(token: &str) -> String {
    kubeconfig_of(
        json!({"server": format!("https://{API_SERVER_ADDRESS}")}),
        json!({"token": token}),
    )
}

/// For a program on a node, with a client certificate.
pub fn certificate_kubeconfig(server: &str, user: &str, group: &str) -> String {
    let pem = STANDARD.encode(IDENTITY.client(user, group));
    kubeconfig_of(
        json!({"server": server}),
        json!({"client-certificate-data": pem, "client-key-data": pem}),
    )
}

/// As `kubeadm init` leaves it.
pub fn admin_kubeconfig(server: &str) -> String {
    kubeconfig_of(json!({"server": server}), json!({"token": ADMIN_TOKEN}))
}

fn kubeconfig_of(mut cluster: Value, user: Value) -> String {
    cluster["certificate-authority-data"] = STANDARD.encode(&IDENTITY.authority_pem).into();
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "cluster",
        "clusters": [{"name": "cluster", "cluster": cluster}],
        "users": [{"name": "cluster", "user": user}],
        "contexts": [{"name": "cluster", "context": {"cluster": "cluster", "user": "cluster"}}],
    });
    config.to_string()
}

/// Has the API server show a certificate that is for those names too.
pub fn add_names(folder: &Path, names: &[String]) {
    IDENTITY.add_names(names);
    write(&folder.join("tls.crt"), &IDENTITY.certificate().pem());
    for name in names {
        let mut curl = Command::new("curl");
        curl.args([
            "-sS",
            "--cacert",
            "ca.crt",
            "--connect-to",
            &format!("::{API_SERVER_ADDRESS}"),
        ]);
        curl.arg(format!("https://{name}/readyz")).current_dir(folder);
        wait_until("the API server's new certificate", || outcome(&mut curl, "").is_ok());
    }
}
