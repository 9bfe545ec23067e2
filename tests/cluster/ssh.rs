//! The operator's SSH client against OpenSSH, without the rest of the operator.

use std::fs;
use std::process::Command;

use geass_model::firewall::{PortRange, Rule};
use geass_operator::join::{self, HostFirewall, Join, K3S};
use geass_operator::ssh::{
    Failure, HostKeyCheck, Russh, Session, Ssh, Target, check_private_key, is_known_host,
};
use geass_resources::{Marking, Taint};
use geass_test_cluster::{
    K3S_VERSION, Machine, SERVER_URL, TestCluster, is_ready, join_token, kind, test, text,
    wait_until,
};
use serde_json::{Value, json};
use tokio::runtime::Builder;

use crate::support::{K3S_DROP_IN, assert_has, join_secret, taints};

#[test]
fn logging_in() {
    test(|cluster| {
        let rsa = "ssh-keygen -q -t rsa -b 2048 -N '' -f /etc/ssh/ssh_host_rsa_key";
        let server = cluster.server_with("198.51.100.10", 2222, rsa);
        every_kind_of_key_logs_in(cluster, &server);
        the_pinned_kind_of_host_key_is_asked_for(cluster, &server);
        hashed_names_are_matched(cluster, &server);
        another_host_key_stops_the_login(cluster, &server);
        a_failed_dial_names_its_cause(cluster, &server);
    });
}

#[test]
fn running_the_steps() {
    test(|cluster| {
        a_server_joins_and_leaves(cluster);
        a_new_machine_cannot_take_the_name_of_a_node(cluster);
        let server = cluster.server("198.51.100.20", 22);
        a_failed_step_names_its_cause(cluster, &server);
        shell_characters_stay_text(cluster, &server);
        what_a_server_prints_is_cut_and_redacted(cluster, &server);
        a_step_that_hangs_is_given_up_on(cluster);
        a_broken_connection_is_worth_another_try(cluster, server);
    });
}

#[test]
fn servers_that_are_not_blank() {
    test(|cluster| {
        the_users_settings_outlast_a_join_and_a_removal(cluster);
        settings_of_the_last_release_are_neither_doubled_nor_kept(cluster);
        a_k3s_server_is_neither_joined_nor_uninstalled(cluster);
        an_agent_in_opt_is_uninstalled_and_one_that_stays_is_reported(cluster);
        firewalld_is_opened_to_the_cluster_alone(cluster);
        the_node_and_its_overlay_use_the_private_address(cluster);
    });
}

const K3S_CONFIG: &str = "/etc/rancher/k3s/config.yaml";

fn target(cluster: &TestCluster, server: &Machine, user: &str) -> Target {
    Target {
        host: server.address.clone(),
        port: server.port,
        user: user.to_owned(),
        private_key: cluster.ssh_key.as_str().into(),
        host_key: HostKeyCheck::Unchecked,
    }
}

pub fn join(name: &str) -> Join {
    Join {
        node_name: name.to_owned(),
        server_url: SERVER_URL.to_owned(),
        token: format!("{}\n", join_token()).into(),
        version: Some(K3S_VERSION.to_owned()),
        ..Join::default()
    }
}

fn dial(cluster: &TestCluster, target: &Target) -> Result<(), Failure> {
    cluster.block_on(Russh.connect(target)).map(drop)
}

pub fn log_in(cluster: &TestCluster, server: &Machine, user: &str) -> Box<dyn Session> {
    cluster.block_on(Russh.connect(&target(cluster, server, user))).unwrap()
}

async fn install_k3s(session: &dyn Session, join: &Join) -> Result<(), Failure> {
    join::install(session, &K3S, join).await.map(drop)
}

fn install(cluster: &TestCluster, server: &Machine, join: &Join) -> Result<(), Failure> {
    cluster.block_on(install_k3s(&*log_in(cluster, server, "ubuntu"), join))
}

/// On a clock that jumps to the next time limit whenever there is nothing to do.
fn in_no_time<T>(work: impl Future<Output = T>) -> T {
    let runtime = Builder::new_current_thread().enable_all().start_paused(true).build();
    runtime.unwrap().block_on(work)
}

/// The private and the public file.
fn ssh_keygen(cluster: &TestCluster, options: &str, passphrase: &str) -> [String; 2] {
    let folder = tempfile::tempdir_in(&cluster.folder).unwrap();
    let mut command = Command::new("ssh-keygen");
    command.args(["-q", "-f", "key", "-N", passphrase]).args(options.split(' '));
    assert!(command.current_dir(&folder).status().unwrap().success());
    ["key", "key.pub"].map(|name| fs::read_to_string(folder.path().join(name)).unwrap())
}

fn every_kind_of_key_logs_in(cluster: &TestCluster, server: &Machine) {
    for options in [
        "-t ed25519",
        "-t ecdsa -b 256",
        "-t ecdsa -b 384 -m PEM",
        "-t ecdsa -b 521 -m PKCS8",
        "-t rsa -b 2048",
        "-t rsa -b 2048 -m PEM",
        "-t rsa -b 2048 -m PKCS8",
    ] {
        let [private, public] = ssh_keygen(cluster, options, "");
        server.run(&format!("echo '{public}' >>/root/.ssh/authorized_keys"));
        let saved = format!("\u{feff}{}", private.trim_end().replace('\n', "\r\n"));
        let target = Target { private_key: saved.into(), ..target(cluster, server, "root") };
        assert_eq!(dial(cluster, &target), Ok(()), "{options}");

        let [locked, _] = ssh_keygen(cluster, options, "a passphrase");
        assert_has(&check_private_key(&locked).unwrap_err(), "passphrase protected");
    }
}

fn the_pinned_kind_of_host_key_is_asked_for(cluster: &TestCluster, server: &Machine) {
    for kind in ["ed25519", "ecdsa", "rsa"] {
        let host_key = HostKeyCheck::KnownHosts(server.known_hosts(kind));
        assert_eq!(
            dial(cluster, &Target { host_key, ..target(cluster, server, "root") }),
            Ok(()),
            "{kind}"
        );
    }
}

fn hashed_names_are_matched(cluster: &TestCluster, server: &Machine) {
    let key = server.file("/etc/ssh/ssh_host_ed25519_key.pub").unwrap();
    let hashed = server.run(&format!(
        "cd /tmp; printf '%s {}\\n' '[198.51.100.10]:2222' web.test >hosts
        ssh-keygen -H -f hosts >/dev/null 2>&1; cat hosts",
        key.trim()
    ));
    assert!(hashed.lines().all(|line| line.starts_with("|1|")), "{hashed}");
    assert!(is_known_host(&hashed, "Web.test", 22));
    assert!(
        !is_known_host(&hashed, "web.test", 2222) && !is_known_host(&hashed, &server.address, 22)
    );
    let host_key = HostKeyCheck::KnownHosts(hashed);
    assert_eq!(dial(cluster, &Target { host_key, ..target(cluster, server, "root") }), Ok(()));
}

fn another_host_key_stops_the_login(cluster: &TestCluster, server: &Machine) {
    let logins = server.logins();
    let [_, other] = ssh_keygen(cluster, "-t ed25519", "");
    let [_, other_kind] = ssh_keygen(cluster, "-t ecdsa -b 384", "");
    let listed = |name: &str, key: &str| HostKeyCheck::KnownHosts(format!("{name} {key}"));
    let own = server.file("/etc/ssh/ssh_host_ed25519_key.pub").unwrap();
    for (host_key, cause) in [
        (listed("[198.51.100.10]:2222", &other), "is not the key recorded in known_hosts"),
        (listed("[198.51.100.10]:2222", &other_kind), "is not the key recorded in known_hosts"),
        (listed("198.51.100.10", &own), "is not listed in known_hosts"),
        (HostKeyCheck::Pinned(vec![other.clone()]), "is not the key that Geass put on the machine"),
    ] {
        let failure =
            dial(cluster, &Target { host_key, ..target(cluster, server, "root") }).unwrap_err();
        let start = "ssh dial 198.51.100.10: the SSH host key of 198.51.100.10";
        assert_has(&failure.message, &format!("{start} {cause}"));
    }
    assert_eq!(server.logins(), logins);
}

fn a_failed_dial_names_its_cause(cluster: &TestCluster, server: &Machine) {
    let root = || target(cluster, server, "root");
    let [unknown, _] = ssh_keygen(cluster, "-t ed25519", "");
    for (target, cause, unreachable) in [
        (Target { port: 22, ..root() }, "connection refused", true),
        (Target { private_key: unknown.into(), ..root() }, "ssh: unable to authenticate", true),
        (Target { user: "nobody-here".into(), ..root() }, "ssh: unable to authenticate", true),
        (Target { user: String::new(), ..root() }, "no SSH user", false),
        (Target { private_key: "key".into(), ..root() }, "parse key: ", false),
        (Target { host_key: HostKeyCheck::KnownHosts("".into()), ..root() }, "known_hosts ", false),
    ] {
        let failure = dial(cluster, &target).unwrap_err();
        assert_has(&failure.message, &format!("ssh dial 198.51.100.10: {cause}"));
        assert_eq!(failure.unreachable, unreachable, "{cause}");
    }

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = silent.local_addr().unwrap().port();
    let target = Target { host: "127.0.0.1".into(), port, ..root() };
    let failure = in_no_time(Russh.connect(&target)).map(drop).unwrap_err();
    assert_has(&failure.message, "ssh dial 127.0.0.1: i/o timeout");
}

fn a_server_joins_and_leaves(cluster: &TestCluster) {
    let server = cluster.server("198.51.100.11", 22);
    let taint = Taint { key: "a.dev/b".into(), value: "c".into(), effect: "NoSchedule".into() };
    let join = Join {
        marking: Marking { labels: [("zone".into(), "007".into())].into(), taints: vec![taint] },
        external_address: Some("a-host-name.test".into()),
        first_boot: true,
        needs_wireguard: true,
        host_firewall: HostFirewall {
            trusted: Vec::new(),
            rules: vec![rule("51820/udp", "0.0.0.0/0")],
        },
        ..join("no")
    };
    let session = log_in(cluster, &server, "ubuntu");
    assert_eq!(cluster.block_on(join::uninstall(&*session, &K3S)), Ok(()));
    for _ in 0..2 {
        assert_eq!(cluster.block_on(install_k3s(&*session, &join)), Ok(()));
    }
    let node = cluster.api.wait(kind::NODE, "no", is_ready);
    assert_eq!(text(&node, "/metadata/labels/zone"), "007");
    assert_eq!(node["spec"]["taints"][0], json!(join.marking.taints[0]));
    assert_eq!(node["status"]["addresses"][1]["address"], server.address);
    assert_eq!(text(&node, "/status/nodeInfo/kubeletVersion"), K3S_VERSION);

    let calls = server.file("/var/log/calls.log").unwrap();
    let order =
        ["cloud-init status --wait", "open-iscsi", "type wireguard", "to any port 51820 proto udp"];
    assert!(order.map(|call| calls.find(call).unwrap()).is_sorted(), "{calls}");
    assert_has(&server.file("/var/log/sudo.log").unwrap(), "geass-token");
    assert_has(&server.file("/var/log/processes.log").unwrap(), "INSTALL_K3S_VERSION");
    assert_eq!(server.files_holding(join_secret()), ["/etc/rancher/k3s/geass-token"]);
    assert_eq!(server.run("stat -c '%U %a' /etc/rancher/k3s/geass-token"), "root 600\n");

    assert_eq!(cluster.block_on(join::uninstall(&*session, &K3S)), Ok(()));
    assert!(!server.has_k3s());
    assert_eq!(server.files_holding(join_secret()), [""; 0]);
}

/// The stand-in must be as strict as K3s, or the tests of replacement would prove nothing.
fn a_new_machine_cannot_take_the_name_of_a_node(cluster: &TestCluster) {
    let server = cluster.server("198.51.100.12", 22);
    cluster.block_on(install_k3s(&*log_in(cluster, &server, "root"), &join("no"))).unwrap();
    wait_until("a refusal", || cluster.k3s.refusals().concat().contains("Node password rejected"));
    cluster.api.delete(kind::NODE, "no");
    cluster.api.wait(kind::NODE, "no", is_ready);
}

fn a_failed_step_names_its_cause(cluster: &TestCluster, server: &Machine) {
    for (url, cause) in [
        ("https://192.0.2.1:6444", "the connection was refused"),
        ("https://k3s.invalid:6443", "the host name does not resolve"),
        ("https://192.0.2.1:6443/other", "something answered, but it is not the control plane"),
        ("https://198.51.100.20:22", "something answered, but it is not the control plane"),
        ("https://127.0.0.1:6443", "spec.serverURL is a loopback address"),
    ] {
        let failure = install(cluster, server, &Join { server_url: url.into(), ..join("a") });
        let failure = failure.unwrap_err();
        let start = "step check-cluster-reachable failed: cannot reach the cluster API at";
        assert_has(&failure.message, &format!("{start} {url} from this node: {cause}"));
        assert!(!failure.unreachable);
    }
    let failure =
        cluster.block_on(install_k3s(&*log_in(cluster, server, "guest"), &join("a"))).unwrap_err();
    assert_has(&failure.message, "step check-no-control-plane failed: the SSH user must be root");

    server.run("touch /run/no-wireguard");
    let multi_site = Join { needs_wireguard: true, ..join("a") };
    let failure = install(cluster, server, &multi_site).unwrap_err();
    assert_has(&failure.message, "step check-wireguard failed: exit status 1\nstdout: \nstderr: ");
    assert_has(&failure.message, "cannot create a WireGuard interface");
    assert_eq!(server.files_holding(join_secret()), [""; 0]);
}

fn shell_characters_stay_text(cluster: &TestCluster, server: &Machine) {
    const AWKWARD: &str = "a'\"; touch /tmp/ran; $(touch /tmp/ran) `touch /tmp/ran` \\ #\nkey: [é]";
    let url = format!("{SERVER_URL}/{AWKWARD}");
    assert!(install(cluster, server, &Join { server_url: url, ..join("a") }).is_err());
    let join = Join {
        version: Some(AWKWARD.into()),
        token: AWKWARD.into(),
        marking: Marking { labels: [(AWKWARD.into(), AWKWARD.into())].into(), taints: Vec::new() },
        ..join(AWKWARD)
    };
    install(cluster, server, &join).unwrap();
    let file = |path| server.file(path).unwrap();
    let config: Value = serde_saphyr::from_str(&file(K3S_DROP_IN)).unwrap();
    assert_eq!(config["node-name"], AWKWARD);
    assert_eq!(config["node-label+"], json!([format!("{AWKWARD}={AWKWARD}")]));
    assert_eq!(config["key"], Value::Null);
    assert_eq!(file("/var/lib/rancher/version"), AWKWARD);
    assert_eq!(file("/etc/rancher/k3s/geass-token"), AWKWARD);
    assert_eq!(server.file("/tmp/ran"), None);
}

fn what_a_server_prints_is_cut_and_redacted(cluster: &TestCluster, server: &Machine) {
    let chatter = "seq 200000; cat /etc/ssh/ssh_host_ed25519_key /etc/rancher/k3s/geass-token";
    server.run(&format!("echo '{chatter}; echo disk full >&2; exit 3' >/run/before-install"));
    let message = install(cluster, server, &join("a")).unwrap_err().message;
    assert!(message.starts_with("step install-agent failed: exit status 3\n"), "{message}");
    assert!(message.ends_with("200000\n[redacted]\n[redacted]\nstderr: disk full"), "{message}");
    assert!(message.len() < 2200);

    server.run(&format!(
        "systemctl stop k3s-agent; (seq -f %100g 100; {chatter} | cat) | grep -v '^[0-9]*$' | \
         tee /var/log/k3s-agent.log >/var/log/cloud-init-output.log"
    ));
    let logs = cluster.block_on(join::logs(
        &*log_in(cluster, server, "ubuntu"),
        &K3S,
        &[join_token().into()],
    ));
    for log in [logs.cloud_init, logs.k3s] {
        assert!(log.ends_with(" 100\n[redacted]\n[redacted]"), "{log}");
        assert!((3900..=4096).contains(&log.len()));
    }
}

fn a_step_that_hangs_is_given_up_on(cluster: &TestCluster) {
    let server = cluster.server_with("198.51.100.21", 22, "echo 'sleep 600' >/root/.bashrc");
    let failure =
        in_no_time(install_k3s(&*log_in(cluster, &server, "root"), &join("a"))).unwrap_err();
    assert_has(&failure.message, "step check-no-control-plane failed: not done after 60 s");
    assert!(!failure.unreachable);
}

fn a_broken_connection_is_worth_another_try(cluster: &TestCluster, server: Machine) {
    server.run("echo 'touch /tmp/installing; sleep 600' >/run/before-install");
    let session = log_in(cluster, &server, "root");
    let failure = std::thread::scope(|scope| {
        scope.spawn(move || {
            wait_until("the installer", || server.file("/tmp/installing").is_some());
        });
        cluster.block_on(install_k3s(&*session, &join("a"))).unwrap_err()
    });
    assert_has(&failure.message, "step install-agent cancelled: ");
    assert!(failure.unreachable);
}

fn uninstall(cluster: &TestCluster, server: &Machine) -> Result<(), Failure> {
    cluster.block_on(join::uninstall(&*log_in(cluster, server, "ubuntu"), &K3S))
}

fn server_with_config(cluster: &TestCluster, address: &str, config: &str) -> Machine {
    let set_up = format!("mkdir -p /etc/rancher/k3s; printf %s '{config}' >{K3S_CONFIG}");
    cluster.server_with(address, 22, &set_up)
}

fn marked_join(name: &str) -> Join {
    let taint = Taint { key: "ours".into(), value: "a".into(), effect: "NoSchedule".into() };
    let marking = Marking { labels: [("ours".into(), "a".into())].into(), taints: vec![taint] };
    Join { marking, ..join(name) }
}

fn the_users_settings_outlast_a_join_and_a_removal(cluster: &TestCluster) {
    let theirs =
        "node-ip: 10.0.0.7\nnode-label: [theirs=b]\nnode-taint: [\"theirs=b:NoSchedule\"]\n";
    let server = server_with_config(cluster, "198.51.100.30", theirs);
    install(cluster, &server, &marked_join("own")).unwrap();
    let node = cluster.api.wait(kind::NODE, "own", |it| is_ready(it) && taints(it).len() == 2);
    assert_eq!(text(&node, "/status/addresses/0/address"), "10.0.0.7");
    assert_eq!(text(&node, "/metadata/labels/theirs"), "b");
    assert_eq!(text(&node, "/metadata/labels/ours"), "a");

    assert_eq!(uninstall(cluster, &server), Ok(()));
    assert!(!server.has_k3s());
    assert_eq!(server.run("find /etc/rancher -type f ! -name password"), format!("{K3S_CONFIG}\n"));
    assert_eq!(server.file(K3S_CONFIG).unwrap(), theirs);
}

fn settings_of_the_last_release_are_neither_doubled_nor_kept(cluster: &TestCluster) {
    let released = r#"server: "https://192.0.2.9:6443"
token-file: "/etc/rancher/k3s/geass-token"
node-name: "old"
node-label: ["stale=a"]
node-taint: ["ours=a:NoSchedule"]
kubelet-arg: ["container-log-max-size=10Mi","container-log-max-files=3"]
node-external-ip: "192.0.2.10"
"#;
    for (name, added) in [("plain", None), ("edited", Some("node-ip: 10.0.0.8\n"))] {
        let config = format!("{released}{}", added.unwrap_or_default());
        let server = server_with_config(cluster, "198.51.100.31", &config);
        install(cluster, &server, &marked_join(name)).unwrap();
        assert_eq!(server.file(K3S_CONFIG).as_deref(), added);
        let node = cluster.api.wait(kind::NODE, name, |it| is_ready(it) && taints(it).len() == 1);
        assert_eq!(taints(&node), ["ours=a:NoSchedule"]);
        assert_eq!(node["metadata"]["labels"]["stale"], Value::Null);
    }
}

fn a_k3s_server_is_neither_joined_nor_uninstalled(cluster: &TestCluster) {
    let server = server_with_config(cluster, "198.51.100.32", "cluster-init: true\n");
    server.run("mkdir -p /var/lib/rancher/k3s/server /var/lib/rancher/rke2/server /etc/systemd/system /etc/kubernetes/manifests");
    let script = "/usr/local/bin/k3s-agent-uninstall.sh";
    server.run(&format!("echo 'touch /tmp/ran' >{script}; chmod +x {script}"));
    for sign in [
        "/run/k3s-server.pid",
        "/etc/systemd/system/k3s.service",
        "/var/lib/rancher/k3s/server/token",
        "/var/lib/rancher/rke2/server/token",
        "/etc/kubernetes/manifests/kube-apiserver.yaml",
    ] {
        server.run(&format!("touch {sign}"));
        assert_has(
            &install(cluster, &server, &join("a")).unwrap_err().message,
            "has a control plane",
        );
        assert_eq!(server.files_holding(join_secret()), [""; 0]);
        assert_has(&uninstall(cluster, &server).unwrap_err().message, "has a control plane");
        server.run(&format!("rm {sign}"));
    }
    assert_eq!(server.file("/tmp/ran"), None);
    assert_eq!(server.file(K3S_CONFIG).unwrap(), "cluster-init: true\n");
}

fn an_agent_in_opt_is_uninstalled_and_one_that_stays_is_reported(cluster: &TestCluster) {
    let read_only = "mkdir -p /opt/bin; mount --bind -o ro /usr/local/bin /usr/local/bin";
    let server = cluster.server_with("198.51.100.33", 22, read_only);
    install(cluster, &server, &join("opt")).unwrap();
    server.run("mv /opt/bin/k3s-agent-uninstall.sh /tmp");
    assert_has(&uninstall(cluster, &server).unwrap_err().message, "k3s-agent service still runs");
    server.run("mv /tmp/k3s-agent-uninstall.sh /opt/bin");
    assert_eq!(uninstall(cluster, &server), Ok(()));
    assert!(!server.has_k3s());
}

fn rule(ports: &str, from: &str) -> Rule {
    Rule::new(ports.parse::<PortRange>().unwrap(), from.parse().unwrap())
}

fn firewalld_is_opened_to_the_cluster_alone(cluster: &TestCluster) {
    let server = cluster.server_with("198.51.100.34", 22, "touch /run/firewalld");
    let may_run = |it| cluster.block_on(HostFirewall::may_run_on(&*log_in(cluster, it, "ubuntu")));
    assert!(may_run(&server));
    let calls_for = |member| {
        let trusted = vec!["10.42.0.0/16".parse().unwrap()];
        let host_firewall = HostFirewall { trusted, rules: vec![rule("10250", member)] };
        server.run("rm -f /var/log/calls.log");
        install(cluster, &server, &Join { host_firewall, ..join("walled") }).unwrap();
        let calls = server.file("/var/log/calls.log").unwrap();
        let changes =
            calls.lines().filter_map(|call| call.strip_prefix("firewall-cmd --permanent "));
        let changes: Vec<_> = changes.map(str::to_owned).collect();
        changes.iter().for_each(|change| assert_has(&calls, &format!("firewall-cmd {change}\n")));
        changes
    };
    let first = "rich-rule=rule family=ipv6 source address=2001:db8::1/128 port port=10250 protocol=tcp accept";
    let second = "rich-rule=rule family=ipv4 source address=192.0.2.7/32 port port=10250 protocol=tcp accept";
    assert_eq!(
        calls_for("2001:db8::1"),
        ["--zone=trusted --add-source=10.42.0.0/16", &format!("--add-{first}")]
    );
    assert_eq!(calls_for("192.0.2.7"), [format!("--add-{second}"), format!("--remove-{first}")]);
    assert_eq!(calls_for("192.0.2.7"), [""; 0]);
    server.run("rm /run/firewalld");
    assert!(may_run(&server), "ufw is active now");
    server.run("rm /usr/local/bin/ufw /usr/local/bin/firewall-cmd");
    assert!(!may_run(&server));
}

fn the_node_and_its_overlay_use_the_private_address(cluster: &TestCluster) {
    let server = cluster.server("198.51.100.35", 22);
    let private = Join { private_address: Some([10, 0, 0, 9].into()), ..join("private") };
    let failure = install(cluster, &server, &private).unwrap_err();
    assert_has(&failure.message, "no interface has the private address 10.0.0.9");

    server.run(
        "PATH=/usr/sbin:/usr/bin:/sbin:/bin
        ip link add ens10 type veth peer name ens11; ip address add 10.0.0.9/24 dev ens10",
    );
    install(cluster, &server, &private).unwrap();
    assert_has(&server.file(K3S_DROP_IN).unwrap(), "flannel-iface: \"ens10\"\n");
    let node = cluster.api.wait(kind::NODE, "private", is_ready);
    assert_eq!(text(&node, "/status/addresses/0/address"), "10.0.0.9");
}
