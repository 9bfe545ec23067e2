//! A server of the user's own as the control plane.

use super::{serve_a_page, with_account};
use crate::support::*;

#[test]
fn a_server_of_ones_own_is_the_control_plane_and_is_left_clean() {
    with_account("hetzner", |nodes, user, cloud| {
        let server = nodes.server("203.0.113.20");
        let create =
            "clusters create prod -c work --address 203.0.113.20 --ssh-key-file id_ed25519 --yes";
        let line = fingerprint_line(&server);
        let fingerprint = line.split(' ').nth(1).unwrap();
        assert_has(&user.fails(create, "invalid", "--host-key-fingerprint"), fingerprint);
        let wrong = format!("{create} --host-key-fingerprint SHA256:{}A", "a".repeat(42));
        user.fails(&wrong, "unavailable", "is not the key that was approved");
        let create = format!("{create} --host-key-fingerprint {fingerprint}");
        server.run("touch /etc/kubernetes/manifests/kube-apiserver.yaml");
        user.fails(&create, "unavailable", "this machine has a control plane");
        assert!(!server.has_k3s() && user.ok("clusters list").lines().count() == 1);
        server.run("rm /etc/kubernetes/manifests/*; mkdir -p /etc/rancher/k3s; echo 'debug: true' >/etc/rancher/k3s/config.yaml");

        user.ok(&create);
        assert_eq!(cloud.billing(), [serve_a_page(user, &server)]);
        let record =
            std::fs::read_to_string(user.cluster.folder.join("home/clusters/prod/cluster.json"));
        assert!(!record.unwrap().contains(user.cluster.ssh_key.lines().nth(3).unwrap()));

        // The machines stop billing even so.
        server.run("mv /root/.ssh /root/away");
        user.fails("clusters delete prod --yes", "conflict", "--force");
        assert!(cloud.billing().is_empty() && server.has_k3s());
        server.run("mv /root/away /root/.ssh");
        user.ok("clusters delete prod");
        assert!(!server.has_k3s());
        assert_eq!(
            server.run("find /etc/rancher/k3s /etc/geass -type f"),
            "/etc/rancher/k3s/config.yaml\n"
        );
    });
}
