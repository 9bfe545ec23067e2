//! New keys and tokens reach nodes that are running.

use geass_test_cluster::{Machine, Shell, join_token, kind, text};
use serde_json::json;

use crate::support::*;
use crate::user::User;

const LOGIN: &str = "geass-nodepool-ssh";

fn logs_in(user: &User, key: &str, machine: &Machine) -> bool {
    user.cluster.write("tried-key", key);
    let file = user.cluster.folder.join("tried-key");
    let options =
        "-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o IdentitiesOnly=yes";
    let (file, address) = (file.display(), &machine.address);
    Shell::default()
        .try_run(&format!("chmod 600 {file}; ssh -F none {options} -i {file} geass@{address} true"))
        .is_ok()
}

#[test]
fn the_ssh_key_and_the_agent_token_are_rotated_on_running_nodes() {
    geass_test_cluster::test(|cluster| {
        let (user, cloud) = (User::new(cluster), cluster.cloud("hetzner"));
        user.geass.install();
        user.ok("operator init");
        let _operator = user.geass.operator("");
        assert_has(&user.notes("operator rotate-ssh-key"), "no key");
        let nodes = [cloud.connection("cloud"), cloud_node("a", "cx23"), cloud_node("b", "cx23")];
        cluster.api.apply(&nodes.join("\n")).unwrap();
        let host_key = |name| {
            cluster.api.wait_for_phase(kind::GEASS_NODE, name, "Ready")["status"]["hostKey"].take()
        };
        let (first_host_key, _) = (host_key("a"), host_key("b"));
        let (a, b) = (cloud.machine("a"), cloud.machine("b"));
        let key = || user.secret(LOGIN, "ssh-privatekey");
        let old = key();
        // The cloud gave the key to its own user too, and the user has added another.
        a.run("mkdir -p /root/.ssh; cp /home/geass/.ssh/authorized_keys /root/.ssh");
        let own = std::fs::read_to_string(cluster.folder.join("id_ed25519.pub")).unwrap();
        a.run(&format!("printf %s '{}' >>/home/geass/.ssh/authorized_keys", own.trim()));
        user.ok("operator rotate-ssh-key --dry-run");
        assert_eq!(key(), old);

        b.run("mv /etc/sudoers.d/users /root");
        user.fails("operator rotate-ssh-key --timeout 8s", "timeout", "Fix or remove that node");
        let new = key();
        wait_for_message(cluster, kind::GEASS_NODE, "b", "cannot rotate its SSH key");
        assert!(logs_in(&user, &old, &b));
        b.run("mv /root/users /etc/sudoers.d");
        assert_eq!(user.json("operator rotate-ssh-key")["nodes"], json!(["a", "b"]));
        assert_eq!(key(), new);
        for machine in [&a, &b] {
            assert_eq!([&old, &new].map(|key| logs_in(&user, key, machine)), [false, true]);
        }
        assert!(logs_in(&user, &cluster.ssh_key, &a));
        assert_eq!(a.file("/root/.ssh/authorized_keys").unwrap(), "");
        assert_ne!(host_key("a"), first_host_key);
        assert_has(&a.known_hosts("ed25519"), text(&host_key("a"), ""));
        assert_eq!(user.object(kind::SECRET, LOGIN)["data"]["previous-privatekey"], json!(null));

        let rotate = "operator rotate-token --token-file token";
        cluster.write("token", join_token());
        user.fails(rotate, "invalid", "never sent to a node");
        let token = format!("{}node:FakeAgentToken", token_prefix());
        cluster.write("token", &format!("\u{feff}{token}\r\n"));
        assert_eq!(user.json(rotate)["nodes"], json!(["a", "b"]));
        for machine in [&a, &b] {
            assert_eq!(machine.files_holding("FakeAgentToken"), ["/etc/rancher/k3s/geass-token"]);
            assert_eq!(machine.file("/etc/rancher/k3s/geass-token").unwrap(), token);
            assert_eq!(
                machine.file("/var/log/calls.log").unwrap().matches("restart --no-block").count(),
                1
            );
        }
        assert_eq!(cloud.ever_made(), ["a", "b"]);
        assert_all_is_in_order(cluster);
    });
}
