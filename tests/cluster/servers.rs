//! Servers that the user brings, one by one and in a pool.

use geass_test_cluster::{
    CONTROL_PLANE, K3S_VERSION, Machine, SERVER_URL, TestCluster, is_ready, kind, text, wait_until,
};
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn servers_that_the_user_brings() {
    installed(|cluster, geass| {
        let _operator = geass.operator("");
        let server = cluster.server("203.0.113.20", 2222);
        a_wrong_host_key_stops_the_join_before_the_token(cluster, &server);
        let args = json!(["server", "--cluster-cidr", "10.52.0.0/16,fd00:52::/56"]).to_string();
        let annotated = json!({"metadata": {"annotations": {"k3s.io/node-args": args}}});
        cluster.api.patch(kind::NODE, CONTROL_PLANE, annotated);
        cluster
            .api
            .wait(kind::CLUSTER, "default", |it| it["status"]["podNetworks"][0] == "10.52.0.0/16");
        a_retry_joins_it_with_its_placement(cluster, &server);
        ufw_is_opened_to_the_clusters_own_networks(cluster, &server);
        placement_follows_the_spec_and_leaves_the_rest(cluster);
        a_node_that_goes_or_stays_down_is_provisioned_again(cluster, &server);
        removal_takes_k3s_off(cluster, &server);
        the_control_plane_is_only_labelled(cluster);
        each_mistake_has_its_message(cluster, &server);
        servers_join_side_by_side_and_a_lost_one_can_be_removed(cluster);
        a_loopback_server_url_gives_way_to_the_control_planes_address(cluster);
        an_inventory_pool_draws_on_its_servers(cluster);
    });
}

const WORKER: &str = "
apiVersion: geass.geass.dev/v1alpha1
kind: GeassNode
metadata:
  name: db-1
  namespace: geass-system
spec:
  role: Worker
  eip: 203.0.113.20
  sshPort: 2222
  sshUser: ubuntu
  sshKeySecretRef:
    name: db-key
  clusterRef:
    name: default
    namespace: geass-system
  placement:
    region: eu
    zone: rack-7
    tags:
      - name: fast
      - name: disks
        reserved: true
      - name: pci
        compliance: true
";

fn worker(server: &Machine, key: &str) -> Value {
    json!({
        "role": "Worker", "eip": server.address, "sshUser": "root",
        "hostKeyFingerprint": fingerprint_line(server),
        "sshKeySecretRef": {"name": key}, "clusterRef": {"name": "default"},
    })
}

fn a_wrong_host_key_stops_the_join_before_the_token(cluster: &TestCluster, server: &Machine) {
    let other = cluster.server("203.0.113.29", 2222).known_hosts("ed25519").replace(".29]", ".20]");
    let key = json!({"ssh-privatekey": cluster.ssh_key, "known_hosts": other});
    cluster.api.apply(&secret("db-key", key)).unwrap();
    cluster.api.apply(WORKER).unwrap();
    let node = cluster.api.wait_for_phase(kind::GEASS_NODE, "db-1", "Failed");
    assert_has(message(&node), "ssh dial 203.0.113.20: the SSH host key of 203.0.113.20 is not");
    assert_eq!(server.logins(), 0);
    assert_eq!(server.files_holding(token_prefix()), [""; 0]);
    wait_for_event(cluster, "Failed", "known_hosts");
}

fn a_retry_joins_it_with_its_placement(cluster: &TestCluster, server: &Machine) {
    let known_hosts = json!({"stringData": {"known_hosts": server.known_hosts("ecdsa")}});
    cluster.api.patch(kind::SECRET, "db-key", known_hosts);
    cluster.api.annotate(kind::GEASS_NODE, "db-1", "geass.dev/retry");
    let member = cluster.api.wait_for_phase(kind::GEASS_NODE, "db-1", "Ready");
    assert_eq!((message(&member), text(&member, "/status/nodeName")), ("", "db-1"));
    assert_eq!(member["metadata"]["annotations"]["geass.dev/retry"], Value::Null);
    assert_eq!(member["metadata"]["finalizers"], json!(["geass.geass.dev/node"]));

    let node = cluster.api.get(kind::NODE, "db-1").unwrap();
    let labels = &node["metadata"]["labels"];
    assert_eq!(labels["topology.kubernetes.io/region"], "eu");
    assert_eq!(labels["topology.kubernetes.io/zone"], "rack-7");
    assert_eq!(labels["tag.geass.dev/fast"], "true");
    let reserved =
        ["tag.geass.dev/disks=reserved:NoSchedule", "tag.geass.dev/pci=compliance:NoSchedule"];
    assert_eq!(taints(&node), reserved);
    assert_has(&server.file(K3S_DROP_IN).unwrap(), reserved[1]);
    assert_eq!(text(&node, "/status/nodeInfo/kubeletVersion"), K3S_VERSION);
    assert_holds_only_a_revoked_token(cluster, server);
    assert_no_secret_shows(cluster);
}

fn ufw_is_opened_to_the_clusters_own_networks(cluster: &TestCluster, server: &Machine) {
    let calls = || server.file("/var/log/calls.log").unwrap();
    let first = calls();
    let expected = [
        "10.52.0.0/16",
        "fd00:52::/56",
        "10.43.0.0/16",
        "192.0.2.1/32 to any port 10250 proto tcp",
        "0.0.0.0/0 to any port 51820 proto udp",
        "203.0.113.20/32 to any port 10250 proto tcp",
    ];
    assert_eq!(
        Vec::from_iter(first.lines().filter_map(|it| it.strip_prefix("ufw allow from "))),
        expected
    );

    cluster
        .api
        .request("POST", kind::NODE.0, Some(json!({"metadata": {"name": "later"}})))
        .unwrap();
    let status =
        json!({"status": {"addresses": [{"type": "InternalIP", "address": "198.51.100.77"}]}});
    let patch = ["patch", "node", "later", "--subresource=status", "--patch", &status.to_string()];
    cluster.api.kubectl(&patch, "").unwrap();
    let rule = "allow from 198.51.100.77/32 to any port 10250 proto tcp\n";
    wait_until("a rule for a later node", || calls().contains(&format!("ufw {rule}")));
    cluster.api.delete(kind::NODE, "later");
    wait_until("its removal", || calls().contains(&format!("ufw delete {rule}")));
}

fn placement_follows_the_spec_and_leaves_the_rest(cluster: &TestCluster) {
    cluster
        .api
        .kubectl(&["label", "node", "db-1", "team=a", "tag.geass.dev/stray=true"], "")
        .unwrap();
    cluster.api.kubectl(&["taint", "node", "db-1", "team=a:NoSchedule"], "").unwrap();
    let labels = |node: &Value| node["metadata"]["labels"].clone();
    cluster.api.wait(kind::NODE, "db-1", |node| labels(node)["tag.geass.dev/stray"].is_null());

    let placement = json!({"region": "us", "zone": "rack-9", "tags": [{"name": "pci"}]});
    cluster.api.patch(kind::GEASS_NODE, "db-1", json!({"spec": {"placement": placement}}));
    let node = cluster.api.wait(kind::NODE, "db-1", |node| {
        labels(node)["topology.kubernetes.io/region"] == "us" && taints(node).len() == 1
    });
    assert_eq!(taints(&node), ["team=a:NoSchedule"]);
    let expected = json!({
        "kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux", "kubernetes.io/hostname": "db-1",
        "topology.kubernetes.io/region": "us", "tag.geass.dev/pci": "true", "team": "a",
        "topology.kubernetes.io/zone": "rack-9",
    });
    let mut found = labels(&node);
    found.as_object_mut().unwrap().retain(|key, _| !key.starts_with("beta.kubernetes.io/"));
    assert_eq!(found, expected);
}

fn a_node_that_goes_or_stays_down_is_provisioned_again(cluster: &TestCluster, server: &Machine) {
    cluster.api.delete(kind::NODE, "db-1");
    cluster.api.wait(kind::NODE, "db-1", is_ready);
    cluster.api.wait_for_phase(kind::GEASS_NODE, "db-1", "Ready");

    server.run("k3s-agent-uninstall.sh");
    cluster.api.wait(kind::NODE, "db-1", |node| !is_ready(node));
    cluster.api.backdate(kind::NODE, "db-1", 5);
    wait_until("K3s to be installed again", || server.has_k3s());
    cluster.api.wait(kind::NODE, "db-1", is_ready);
    cluster.api.wait_for_phase(kind::GEASS_NODE, "db-1", "Ready");
    wait_for_event(cluster, "Pending", "node NotReady, re-provisioning");
}

fn removal_takes_k3s_off(cluster: &TestCluster, server: &Machine) {
    delete_and_wait(cluster, kind::GEASS_NODE, "db-1");
    assert!(!server.has_k3s());
    assert_eq!(server.files_holding(token_prefix()), [""; 0]);
    assert_eq!(cluster.api.get(kind::NODE, "db-1"), None);
}

fn the_control_plane_is_only_labelled(cluster: &TestCluster) {
    let spec = json!({
        "role": "ControlPlane", "default": true, "placement": {"region": "eu"},
        "clusterRef": {"name": "default", "namespace": "geass-system"},
    });
    cluster.api.apply(&resource("GeassNode", CONTROL_PLANE, spec)).unwrap();
    let member = cluster.api.wait_for_phase(kind::GEASS_NODE, CONTROL_PLANE, "Ready");
    assert_eq!(member["metadata"]["finalizers"], Value::Null);
    delete_and_wait(cluster, kind::GEASS_NODE, CONTROL_PLANE);
    let node = cluster.api.get(kind::NODE, CONTROL_PLANE).unwrap();
    assert_eq!(node["metadata"]["labels"]["topology.kubernetes.io/region"], "eu");
    assert_eq!(taints(&node).len(), 1);
}

fn each_mistake_has_its_message(cluster: &TestCluster, server: &Machine) {
    const SHELL: &str = "a';touch${IFS}/tmp/ran;$(touch${IFS}/tmp/ran)'";
    let geass_cluster = |name, url: &str, token| {
        resource("GeassCluster", name, json!({"serverURL": url, "tokenSecretRef": {"name": token}}))
    };
    let mut manifests = vec![
        secret("plain", json!({"id_rsa": cluster.ssh_key})),
        secret("misnamed", json!({"mine": cluster.ssh_key})),
        secret(
            "damaged",
            json!({"key": cluster.ssh_key, "known_hosts": "|1|YQ==|Yg== ssh-rsa AAAA"}),
        ),
        geass_cluster("tokenless", "https://192.0.2.1:6443", "absent"),
        geass_cluster("closed", "https://192.0.2.1:6444", "join-token"),
        geass_cluster("shell", &format!("https://192.0.2.1:6443/{SHELL}"), "join-token"),
    ];
    let mistakes = [
        ("clusterRef", json!({"name": "absent"}), "cluster not found: "),
        ("clusterRef", json!({"name": "tokenless"}), "join token: "),
        ("clusterRef", json!({"name": "closed"}), "from this node: the connection was refused"),
        ("clusterRef", json!({"name": "shell"}), "it is not the control plane"),
        ("sshKeySecretRef", json!({}), "ssh key secret ref is required for worker nodes"),
        ("sshKeySecretRef", json!({"name": "absent"}), "ssh key: "),
        ("sshKeySecretRef", json!({"name": "misnamed"}), "ssh key: "),
        ("sshKeySecretRef", json!({"name": "damaged"}), "ssh dial 203.0.113.20: known_hosts "),
        (
            "hostKeyFingerprint",
            json!(format!("SHA256:{}", "A".repeat(43))),
            "is not the key that was approved",
        ),
        ("hostKeyFingerprint", json!("MD5:00"), "write the fingerprint as SHA256"),
        ("labels", json!({"a,b": "c"}), "is no Kubernetes key"),
        ("sshPort", json!(22), "ssh dial 203.0.113.20: connection refused"),
        ("sshUser", json!("guest"), "passwordless sudo"),
        ("sshUser", json!(SHELL), "ssh: unable to authenticate"),
    ];
    let spec_with = |field: &str, value: &Value| {
        let mut spec = worker(server, "plain");
        spec["sshPort"] = json!(server.port);
        spec[field] = value.clone();
        spec
    };
    cluster.api.apply(&manifests.join("\n")).unwrap();
    manifests.clear();
    for (number, (field, value, _)) in mistakes.iter().enumerate() {
        manifests.push(resource("GeassNode", &format!("wrong-{number}"), spec_with(field, value)));
    }
    cluster.api.apply(&manifests.join("\n")).unwrap();
    for (number, (_, _, expected)) in mistakes.iter().enumerate() {
        let name = format!("wrong-{number}");
        assert_has(
            message(&cluster.api.wait_for_phase(kind::GEASS_NODE, &name, "Failed")),
            expected,
        );
        delete_and_wait(cluster, kind::GEASS_NODE, &name);
    }

    let tagged = spec_with("placement", &json!({"tags": [{"name": SHELL}]}));
    assert_has(
        &cluster.api.apply(&resource("GeassNode", "a", tagged)).unwrap_err(),
        "tags[0].name",
    );
    assert_eq!(server.file("/tmp/ran"), None);
    assert!(!server.has_k3s());
}

fn servers_join_side_by_side_and_a_lost_one_can_be_removed(cluster: &TestCluster) {
    let gate = "echo 'touch /tmp/at-gate; until [ -e /tmp/go ]; do sleep 0.2; done' \
                >/run/before-install";
    let servers = ["203.0.113.31", "203.0.113.32"].map(|it| cluster.server_with(it, 22, gate));
    for (name, server) in ["left", "right"].iter().zip(&servers) {
        cluster.api.apply(&resource("GeassNode", name, worker(server, "plain"))).unwrap();
    }
    wait_until("both installers", || servers.iter().all(|it| it.file("/tmp/at-gate").is_some()));
    let joining = cluster.api.wait_for_phase(kind::GEASS_NODE, "left", "Joining");
    assert_eq!(message(&joining), "installing the node");
    for (name, server) in ["left", "right"].into_iter().zip(servers) {
        server.run("touch /tmp/go");
        cluster.api.wait_for_phase(kind::GEASS_NODE, name, "Ready");
        drop(server);
        delete_and_wait(cluster, kind::GEASS_NODE, name);
        assert_eq!(cluster.api.get(kind::NODE, name), None);
    }
    wait_for_event(cluster, "NotUninstalled", "ssh dial 203.0.113.31");
}

fn a_loopback_server_url_gives_way_to_the_control_planes_address(cluster: &TestCluster) {
    let server = cluster.server("203.0.113.33", 22);
    let local =
        json!({"serverURL": "https://127.0.0.1:6443", "tokenSecretRef": {"name": "join-token"}});
    let mut spec = worker(&server, "plain");
    spec["clusterRef"]["name"] = json!("local");
    cluster.api.apply(&resource("GeassCluster", "local", local)).unwrap();
    cluster.api.apply(&resource("GeassNode", "far", spec)).unwrap();
    cluster.api.wait_for_phase(kind::GEASS_NODE, "far", "Ready");
    assert_has(&server.file(K3S_DROP_IN).unwrap(), SERVER_URL);
    delete_and_wait(cluster, kind::GEASS_NODE, "far");
}

const INVENTORY_POOL: &str = "
apiVersion: geass.geass.dev/v1alpha1
kind: GeassNodePool
metadata:
  name: shelf
  namespace: geass-system
spec:
  inventory:
    hosts:
      - name: shelf-1
        address: 198.51.100.11
        sshUser: root
        sshKeySecretRef: { name: shelf-key, namespace: geass-system }
      - name: shelf-2
        address: 198.51.100.12
        sshUser: root
        sshKeySecretRef: { name: shelf-key, namespace: geass-system }
  minNodes: 0
  maxNodes: 2
  autoscaling:
    enabled: true
";

fn an_inventory_pool_draws_on_its_servers(cluster: &TestCluster) {
    let servers = ["198.51.100.11", "198.51.100.12"].map(|address| cluster.server(address, 22));
    let joined = || servers.iter().filter(|server| server.has_k3s()).count();
    let known_hosts: String = servers.iter().map(|server| server.known_hosts("ed25519")).collect();
    let key = json!({"ssh-privatekey": cluster.ssh_key, "known_hosts": known_hosts});
    cluster.api.apply(&secret("shelf-key", key)).unwrap();
    cluster.api.apply(INVENTORY_POOL).unwrap();
    let change = |spec: Value| cluster.api.patch(kind::POOL, "shelf", json!({"spec": spec}));
    change(json!({"autoscaling": {"scaleUpDelaySeconds": 1}}));
    wait_for_ready_nodes(cluster, "shelf", 0);

    cluster.api.apply(&deployment("web", 1, "1500m", "1Gi")).unwrap();
    let first = wait_for_pods(cluster, "web", 1).remove(0);
    assert_eq!(joined(), 1);
    let node = cluster.api.get(kind::NODE, &first).unwrap();
    assert_eq!(taints(&node), ["geass.dev/ephemeral=true:NoSchedule"]);
    // 2 CPUs and 3880 MiB, less what is reserved; and the pool takes nothing more off.
    assert_eq!(text(&node, "/status/allocatable/cpu"), "1750m");
    assert_eq!(text(&node, "/status/allocatable/memory"), "3180Mi");
    cluster.api.wait(kind::POOL, "shelf", |pool| {
        text(pool, "/status/observed/0/allocatable/cpu") == "1750m"
    });

    cluster.api.apply(&deployment("web", 3, "1500m", "1Gi")).unwrap();
    wait_for_ready_nodes(cluster, "shelf", 2);
    wait_for_message(cluster, kind::POOL, "shelf", "the pool is at its maximum of 2 nodes");

    cluster.api.delete(kind::DEPLOYMENT, "web");
    change(json!({"minNodes": 1, "autoscaling": {"enabled": false}}));
    wait_until("one server to be given back", || joined() == 1);
    delete_and_wait(cluster, kind::POOL, "shelf");
    assert_eq!(joined(), 0);
    assert_eq!(names(&cluster.api.list(kind::NODE)), [CONTROL_PLANE]);
}
