//! Servers that the user brings, one by one and in a pool.

use geass_test_bed::{
    Bed, CONTROL_PLANE, K3S_VERSION, Machine, SERVER_URL, is_ready, kind, text, wait_until,
};
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn servers_that_the_user_brings() {
    installed(|bed, geass| {
        let _operator = geass.operator("--time-scale 60");
        let server = bed.server("203.0.113.20", 2222);
        a_wrong_host_key_stops_the_join_before_the_token(bed, &server);
        a_retry_joins_it_with_its_placement(bed, &server);
        placement_follows_the_spec_and_leaves_the_rest(bed);
        a_node_that_goes_or_stays_down_is_provisioned_again(bed, &server);
        removal_takes_k3s_off(bed, &server);
        the_control_plane_is_only_labelled(bed);
        each_mistake_has_its_message(bed, &server);
        servers_join_side_by_side_and_a_lost_one_can_be_removed(bed);
        a_loopback_server_url_gives_way_to_the_control_planes_address(bed);
        an_inventory_pool_draws_on_its_servers(bed);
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

fn worker(address: &str, key: &str) -> Value {
    json!({
        "role": "Worker", "eip": address, "sshUser": "root",
        "sshKeySecretRef": {"name": key}, "clusterRef": {"name": "default"},
    })
}

fn a_wrong_host_key_stops_the_join_before_the_token(bed: &Bed, server: &Machine) {
    let other = bed.server("203.0.113.29", 2222).known_hosts("ed25519").replace(".29]", ".20]");
    let key = json!({"ssh-privatekey": bed.ssh_key, "known_hosts": other});
    bed.api.apply(&secret("db-key", key)).unwrap();
    bed.api.apply(WORKER).unwrap();
    let node = bed.api.wait_for_phase(kind::GEASS_NODE, "db-1", "Failed");
    assert_has(message(&node), "ssh dial 203.0.113.20: the SSH host key of 203.0.113.20 is not");
    assert_eq!(server.logins(), 0);
    assert_eq!(server.files_holding(join_secret()), [""; 0]);
    wait_until("an Event", || events(bed, "Failed").contains("known_hosts"));
}

fn a_retry_joins_it_with_its_placement(bed: &Bed, server: &Machine) {
    let known_hosts = json!({"stringData": {"known_hosts": server.known_hosts("ecdsa")}});
    bed.api.patch(kind::SECRET, "db-key", known_hosts);
    bed.api.annotate(kind::GEASS_NODE, "db-1", "geass.dev/retry");
    let member = bed.api.wait_for_phase(kind::GEASS_NODE, "db-1", "Ready");
    assert_eq!((message(&member), text(&member, "/status/nodeName")), ("", "db-1"));
    assert_eq!(member["metadata"]["annotations"]["geass.dev/retry"], Value::Null);
    assert_eq!(member["metadata"]["finalizers"], json!(["geass.geass.dev/node"]));

    let node = bed.api.get(kind::NODE, "db-1").unwrap();
    let labels = &node["metadata"]["labels"];
    assert_eq!(labels["topology.kubernetes.io/region"], "eu");
    assert_eq!(labels["topology.kubernetes.io/zone"], "rack-7");
    assert_eq!(labels["tag.geass.dev/fast"], "true");
    let reserved =
        ["tag.geass.dev/disks=reserved:NoSchedule", "tag.geass.dev/pci=compliance:NoSchedule"];
    assert_eq!(taints(&node), reserved);
    assert_has(&server.file("/etc/rancher/k3s/config.yaml").unwrap(), reserved[1]);
    assert_eq!(text(&node, "/status/nodeInfo/kubeletVersion"), K3S_VERSION);
    assert_eq!(server.files_holding(join_secret()), ["/etc/rancher/k3s/geass-token"]);
    assert_no_secret_shows(bed);
}

fn placement_follows_the_spec_and_leaves_the_rest(bed: &Bed) {
    bed.api.kubectl(&["label", "node", "db-1", "team=a", "tag.geass.dev/stray=true"], "").unwrap();
    bed.api.kubectl(&["taint", "node", "db-1", "team=a:NoSchedule"], "").unwrap();
    let labels = |node: &Value| node["metadata"]["labels"].clone();
    bed.api.wait(kind::NODE, "db-1", |node| labels(node)["tag.geass.dev/stray"].is_null());

    let placement = json!({"region": "us", "zone": "rack-9", "tags": [{"name": "pci"}]});
    bed.api.patch(kind::GEASS_NODE, "db-1", json!({"spec": {"placement": placement}}));
    let node = bed.api.wait(kind::NODE, "db-1", |node| {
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

fn a_node_that_goes_or_stays_down_is_provisioned_again(bed: &Bed, server: &Machine) {
    bed.api.delete(kind::NODE, "db-1");
    bed.api.wait(kind::NODE, "db-1", is_ready);
    bed.api.wait_for_phase(kind::GEASS_NODE, "db-1", "Ready");

    server.run("k3s-agent-uninstall.sh");
    wait_until("K3s to be installed again", || server.has_k3s());
    bed.api.wait(kind::NODE, "db-1", is_ready);
    bed.api.wait_for_phase(kind::GEASS_NODE, "db-1", "Ready");
    assert_has(&events(bed, "Pending"), "node NotReady, re-provisioning");
}

fn removal_takes_k3s_off(bed: &Bed, server: &Machine) {
    delete_and_wait(bed, kind::GEASS_NODE, "db-1");
    assert!(!server.has_k3s());
    assert_eq!(server.files_holding(join_secret()), [""; 0]);
    assert_eq!(bed.api.get(kind::NODE, "db-1"), None);
}

fn the_control_plane_is_only_labelled(bed: &Bed) {
    let spec = json!({
        "role": "ControlPlane", "default": true, "placement": {"region": "eu"},
        "clusterRef": {"name": "default", "namespace": "geass-system"},
    });
    bed.api.apply(&resource("GeassNode", CONTROL_PLANE, spec)).unwrap();
    let member = bed.api.wait_for_phase(kind::GEASS_NODE, CONTROL_PLANE, "Ready");
    assert_eq!(member["metadata"]["finalizers"], Value::Null);
    delete_and_wait(bed, kind::GEASS_NODE, CONTROL_PLANE);
    let node = bed.api.get(kind::NODE, CONTROL_PLANE).unwrap();
    assert_eq!(node["metadata"]["labels"]["topology.kubernetes.io/region"], "eu");
    assert_eq!(taints(&node).len(), 1);
}

fn each_mistake_has_its_message(bed: &Bed, server: &Machine) {
    const SHELL: &str = "a';touch${IFS}/tmp/ran;$(touch${IFS}/tmp/ran)'";
    let cluster = |name, url: &str, token| {
        resource("GeassCluster", name, json!({"serverURL": url, "tokenSecretRef": {"name": token}}))
    };
    let mut manifests = vec![
        secret("plain", json!({"id_rsa": bed.ssh_key})),
        secret("misnamed", json!({"mine": bed.ssh_key})),
        secret("hashed", json!({"key": bed.ssh_key, "known_hosts": "|1|YQ==|Yg== ssh-rsa AAAA"})),
        cluster("tokenless", "https://192.0.2.1:6443", "absent"),
        cluster("closed", "https://192.0.2.1:6444", "join-token"),
        cluster("shell", &format!("https://192.0.2.1:6443/{SHELL}"), "join-token"),
    ];
    let mistakes = [
        ("clusterRef", json!({"name": "absent"}), "cluster not found: "),
        ("clusterRef", json!({"name": "tokenless"}), "join token: "),
        ("clusterRef", json!({"name": "closed"}), "from this node: the connection was refused"),
        ("clusterRef", json!({"name": "shell"}), "it is not a K3s API server"),
        ("sshKeySecretRef", json!({}), "ssh key secret ref is required for worker nodes"),
        ("sshKeySecretRef", json!({"name": "absent"}), "ssh key: "),
        ("sshKeySecretRef", json!({"name": "misnamed"}), "ssh key: "),
        ("sshKeySecretRef", json!({"name": "hashed"}), "ssh dial 203.0.113.20: known_hosts "),
        ("sshPort", json!(22), "ssh dial 203.0.113.20: connection refused"),
        ("sshUser", json!("guest"), "passwordless sudo"),
        ("sshUser", json!(SHELL), "ssh: unable to authenticate"),
    ];
    let spec_with = |field: &str, value: &Value| {
        let mut spec = worker(&server.address, "plain");
        spec["sshPort"] = json!(server.port);
        spec[field] = value.clone();
        spec
    };
    bed.api.apply(&manifests.join("\n")).unwrap();
    manifests.clear();
    for (number, (field, value, _)) in mistakes.iter().enumerate() {
        manifests.push(resource("GeassNode", &format!("wrong-{number}"), spec_with(field, value)));
    }
    bed.api.apply(&manifests.join("\n")).unwrap();
    for (number, (_, _, expected)) in mistakes.iter().enumerate() {
        let name = format!("wrong-{number}");
        assert_has(message(&bed.api.wait_for_phase(kind::GEASS_NODE, &name, "Failed")), expected);
        delete_and_wait(bed, kind::GEASS_NODE, &name);
    }

    let tagged = spec_with("placement", &json!({"tags": [{"name": SHELL}]}));
    assert_has(&bed.api.apply(&resource("GeassNode", "a", tagged)).unwrap_err(), "tags[0].name");
    assert_eq!(server.file("/tmp/ran"), None);
    assert!(!server.has_k3s());
}

fn servers_join_side_by_side_and_a_lost_one_can_be_removed(bed: &Bed) {
    let gate = "echo 'touch /tmp/at-gate; until [ -e /tmp/go ]; do sleep 0.2; done' \
                >/run/before-install";
    let servers = ["203.0.113.31", "203.0.113.32"].map(|it| bed.server_with(it, 22, gate));
    for (name, server) in ["left", "right"].iter().zip(&servers) {
        bed.api.apply(&resource("GeassNode", name, worker(&server.address, "plain"))).unwrap();
    }
    wait_until("both installers", || servers.iter().all(|it| it.file("/tmp/at-gate").is_some()));
    let joining = bed.api.wait_for_phase(kind::GEASS_NODE, "left", "Joining");
    assert_eq!(message(&joining), "installing k3s agent");
    for (name, server) in ["left", "right"].into_iter().zip(servers) {
        server.run("touch /tmp/go");
        bed.api.wait_for_phase(kind::GEASS_NODE, name, "Ready");
        drop(server);
        delete_and_wait(bed, kind::GEASS_NODE, name);
        assert_eq!(bed.api.get(kind::NODE, name), None);
    }
    assert_has(&events(bed, "NotUninstalled"), "ssh dial 203.0.113.31");
}

fn a_loopback_server_url_gives_way_to_the_control_planes_address(bed: &Bed) {
    let server = bed.server("203.0.113.33", 22);
    let cluster =
        json!({"serverURL": "https://127.0.0.1:6443", "tokenSecretRef": {"name": "join-token"}});
    let mut spec = worker(&server.address, "plain");
    spec["clusterRef"]["name"] = json!("local");
    bed.api.apply(&resource("GeassCluster", "local", cluster)).unwrap();
    bed.api.apply(&resource("GeassNode", "far", spec)).unwrap();
    bed.api.wait_for_phase(kind::GEASS_NODE, "far", "Ready");
    assert_has(&server.file("/etc/rancher/k3s/config.yaml").unwrap(), SERVER_URL);
    delete_and_wait(bed, kind::GEASS_NODE, "far");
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

fn an_inventory_pool_draws_on_its_servers(bed: &Bed) {
    let servers = ["198.51.100.11", "198.51.100.12"].map(|address| bed.server(address, 22));
    let joined = || servers.iter().filter(|server| server.has_k3s()).count();
    let known_hosts: String = servers.iter().map(|server| server.known_hosts("ed25519")).collect();
    let key = json!({"ssh-privatekey": bed.ssh_key, "known_hosts": known_hosts});
    bed.api.apply(&secret("shelf-key", key)).unwrap();
    bed.api.apply(INVENTORY_POOL).unwrap();
    let change = |spec: Value| bed.api.patch(kind::POOL, "shelf", json!({"spec": spec}));
    change(json!({"autoscaling": {"scaleUpDelaySeconds": 1}}));
    wait_for_ready_nodes(bed, "shelf", 0);

    bed.api.apply(&deployment("web", 1, "1500m", "1Gi")).unwrap();
    let first = wait_for_pods(bed, "web", 1).remove(0);
    assert_eq!(joined(), 1);
    let node = bed.api.get(kind::NODE, &first).unwrap();
    assert_eq!(taints(&node), ["geass.dev/ephemeral=true:NoSchedule"]);

    bed.api.apply(&deployment("web", 3, "1500m", "1Gi")).unwrap();
    wait_for_ready_nodes(bed, "shelf", 2);
    wait_for_message(bed, kind::POOL, "shelf", "the pool is at its maximum of 2 nodes");

    bed.api.delete(kind::DEPLOYMENT, "web");
    change(json!({"minNodes": 1, "autoscaling": {"enabled": false}}));
    wait_until("one server to be given back", || joined() == 1);
    delete_and_wait(bed, kind::POOL, "shelf");
    assert_eq!(joined(), 0);
    assert_eq!(names(&bed.api.list(kind::NODE)), [CONTROL_PLANE]);
}
