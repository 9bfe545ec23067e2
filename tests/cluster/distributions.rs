//! The steps of RKE2, of a join script and of kubeadm's packages, on a real sshd. What they download
//! is a script here.

use geass_operator::join::{self, Distribution, Join, Kubeadm, RKE2, Script};
use geass_operator::ssh::Failure;
use geass_resources::{Marking, Taint};
use geass_test_cluster::{Machine, TestCluster, test};
use serde_json::{Value, json};

use crate::ssh::{join, log_in};
use crate::support::{assert_has, join_secret};

#[test]
fn other_distributions() {
    test(|cluster| {
        rke2_gets_its_own_files_unit_and_installer(cluster);
        a_join_script_gets_the_nodes_settings_as_text(cluster);
        kubeadm_is_installed_at_the_control_planes_release(cluster);
    });
}

fn install(
    cluster: &TestCluster,
    server: &Machine,
    how: &dyn Distribution,
    join: &Join,
) -> Result<(), Failure> {
    cluster.block_on(join::install(&*log_in(cluster, server, "ubuntu"), how, join)).map(drop)
}

fn uninstall(
    cluster: &TestCluster,
    server: &Machine,
    how: &dyn Distribution,
) -> Result<(), Failure> {
    cluster.block_on(join::uninstall(&*log_in(cluster, server, "ubuntu"), how))
}

fn add_program(server: &Machine, name: &str, body: &str) {
    let path = format!("/usr/local/bin/{name}");
    server.run(&format!(
        "rm -f {path}; cat >{path} <<'END'\n#!/bin/sh\n{body}\nEND\nchmod 755 {path}"
    ));
}

/// Each download is `content`. Both kinds of server answer their check.
fn downloading(cluster: &TestCluster, address: &str, content: &str) -> Machine {
    let server = cluster.server(address, 22);
    add_program(&server, "downloaded", content);
    let curl = r#"echo "curl $*" >>/var/log/calls.log
case $* in */ping) echo pong && exit ;; */version) echo '{}' && exit ;; esac
while [ "$1" != -o ]; do shift; done
cat /usr/local/bin/downloaded >"$2""#;
    add_program(&server, "curl", curl);
    server
}

fn starting(name: &str) -> Join {
    let marking =
        Marking { labels: [("team".into(), "a".into())].into(), taints: vec![Taint::starting()] };
    Join { marking, ca: "the CA\n".into(), ..join(name) }
}

fn rke2_gets_its_own_files_unit_and_installer(cluster: &TestCluster) {
    let installer = r#"echo "installed $INSTALL_RKE2_TYPE $INSTALL_RKE2_VERSION" >>/var/log/calls.log
mkdir -p /opt/rke2/bin
echo 'rm -r /etc/rancher/rke2 /opt/rke2' >/opt/rke2/bin/rke2-uninstall.sh
chmod 755 /opt/rke2/bin/rke2-uninstall.sh"#;
    let server = downloading(cluster, "198.51.100.40", installer);
    server.run("mkdir -p /etc/rancher/rke2; echo 'profile: cis' >/etc/rancher/rke2/config.yaml");
    server.run("PATH=/usr/sbin:/sbin:/usr/bin; ip link add ens20 type veth peer name ens21; ip address add 10.0.1.9/24 dev ens20");
    let join = Join {
        version: Some("v1.34.1+rke2r1".into()),
        private_address: Some([10, 0, 1, 9].into()),
        registries: Some("configs: {a: {auth: {password: hunter2}}}".into()),
        ..starting("a")
    };
    install(cluster, &server, &RKE2, &join).unwrap();
    let calls = server.file("/var/log/calls.log").unwrap();
    let order = [
        "https://get.rke2.io",
        "installed agent v1.34.1+rke2r1",
        "enable rke2-agent",
        "restart --no-block rke2-agent",
    ];
    assert!(order.map(|call| calls.find(call).expect(call)).is_sorted(), "{calls}");
    let settings = server.file("/etc/rancher/rke2/config.yaml.d/50-geass.yaml").unwrap();
    let settings: Value = serde_saphyr::from_str(&settings).unwrap();
    assert_eq!(
        [&settings["node-ip"], &settings["flannel-iface"]],
        [&json!("10.0.1.9"), &Value::Null]
    );
    assert_eq!(settings["node-taint+"], json!(["geass.dev/starting:NoSchedule"]));
    for (key, secret) in [("token-file", join_secret()), ("private-registry", "hunter2")] {
        let file = settings[key].as_str().unwrap();
        assert_eq!(server.files_holding(secret), [file]);
        assert_eq!(server.run(&format!("stat -c '%U %a' {file}")), "root 600\n");
    }

    uninstall(cluster, &server, &RKE2).unwrap();
    assert_eq!(
        server.run("find /etc/rancher /opt/rke2 -type f 2>/dev/null || true"),
        "/etc/rancher/rke2/config.yaml\n"
    );
}

fn a_join_script_gets_the_nodes_settings_as_text(cluster: &TestCluster) {
    let server = downloading(cluster, "198.51.100.41", "");
    let text = "#!/bin/bash\n: own-secret\nenv | grep ^GEASS_ >/tmp/told\ncat \"$GEASS_CA_FILE\" >>/tmp/told\n[[ -s $GEASS_TOKEN_FILE ]]\n";
    let script = Script { join: text.into(), leave: None };
    install(cluster, &server, &script, &starting("a'; touch /tmp/ran; '")).unwrap();
    let told = server.file("/tmp/told").unwrap();
    for line in [
        "GEASS_NODE_NAME=a'; touch /tmp/ran; '\n",
        "GEASS_NODE_LABELS=team=a\n",
        "GEASS_NODE_TAINTS=geass.dev/starting:NoSchedule\n",
        "--kube-reserved=cpu=250m",
        "the CA\n",
    ] {
        assert_has(&told, line);
    }
    assert_eq!((server.file("/tmp/ran"), server.files_holding("own-secret")), (None, Vec::new()));
    assert_eq!(server.files_holding(join_secret()), ["/etc/geass/join/token"]);

    let failing =
        Script { join: "cat \"$GEASS_TOKEN_FILE\"\nfalse\necho reached".into(), leave: None };
    let message = install(cluster, &server, &failing, &starting("a")).unwrap_err().message;
    assert_eq!(message, "step run-join-script failed: exit status 1\nstdout: [redacted]\nstderr: ");

    assert_has(&uninstall(cluster, &server, &script).unwrap_err().message, "no leave script");
    uninstall(cluster, &server, &Script { leave: Some("touch /tmp/left".into()), ..script })
        .unwrap();
    assert!(server.file("/tmp/left").is_some() && server.files_holding(join_secret()).is_empty());
}

fn kubeadm_is_installed_at_the_control_planes_release(cluster: &TestCluster) {
    let server = downloading(cluster, "198.51.100.42", "");
    let apt = r#"echo "apt-get $*" >>/var/log/calls.log
cd /usr/local/bin
case $* in
*containerd) printf '#!/bin/sh\necho "SystemdCgroup = false"\n' >containerd && chmod 755 containerd ;;
*kubeadm=*) ln -s stand-in kubeadm && ln -s stand-in kubelet ;;
esac"#;
    add_program(&server, "apt-get", apt);
    // This computer may have a container runtime, and its kernel's settings are not the machine's.
    server.run("rm -f /usr/bin/containerd /usr/bin/crio; cd /usr/local/bin; ln -sf stand-in apt-mark; ln -sf stand-in sysctl; mkdir -p /etc/apt/sources.list.d");
    let join = Join { version: Some("v1.33.2".into()), ..starting("a") };
    for _ in 0..2 {
        install(cluster, &server, &Kubeadm, &join).unwrap();
    }
    let calls = server.file("/var/log/calls.log").unwrap();
    for call in [
        "v1.33/deb/Release.key",
        "-y containerd",
        "-y kubelet=1.33.2-* kubeadm=1.33.2-*",
        "apt-mark hold",
    ] {
        assert_eq!(calls.matches(call).count(), 1, "{call} in {calls}");
    }
    assert_eq!(server.file("/etc/containerd/config.toml").unwrap(), "SystemdCgroup = true\n");
    assert_eq!(server.files_holding(join_secret()), [""; 0]);

    server.run("cd /etc/kubernetes; mkdir pki; echo joined >kubelet.conf; printf 'BEGIN\\nother\\n' >pki/ca.crt");
    assert_has(
        &install(cluster, &server, &Kubeadm, &join).unwrap_err().message,
        "a node of another cluster",
    );
}
