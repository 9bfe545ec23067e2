//! Puts into the cluster what `kubeadm init` leaves for `kubeadm join`, with kubeadm itself.

use std::process::Command;

use crate::control_plane::admin_kubeconfig;
use crate::distribution::KUBERNETES_VERSION;
use crate::process::run;
use crate::{CONTROL_PLANE, TestCluster};

const FIRST_TOKEN: &str = "first0";

pub fn initialize(cluster: &TestCluster, address: &str) {
    // The kubelet's settings are those that a user namespace needs.
    let config = format!(
        "apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {{advertiseAddress: {address}}}
nodeRegistration: {{name: {CONTROL_PLANE}, criSocket: 'unix:///run/containerd/containerd.sock'}}
bootstrapTokens: [{{token: {FIRST_TOKEN}.0123456789abcdef}}]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: {KUBERNETES_VERSION}
encryptionAlgorithm: ECDSA-P256
networking: {{podSubnet: 10.42.0.0/16, serviceSubnet: 10.43.0.0/24}}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: {{KubeletInUserNamespace: true}}
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: [none]
failSwapOn: false
resolvConf: /etc/resolv.conf
"
    );
    cluster.write("kubeadm.yaml", &config);
    cluster.write("kubeadm.kubeconfig", &admin_kubeconfig(&format!("https://{address}:6443")));
    for phase in ["upload-config all", "bootstrap-token"] {
        let line =
            format!("init phase {phase} --config=kubeadm.yaml --kubeconfig=kubeadm.kubeconfig");
        run(Command::new("kubeadm").args(line.split(' ')).current_dir(&cluster.folder));
    }
    // As on any cluster that is older than a day.
    let token = format!("/api/v1/namespaces/kube-system/secrets/bootstrap-token-{FIRST_TOKEN}");
    cluster.api.request("DELETE", &token, None).expect("the first token");
}
