use geass_test_cluster::{kind, test, text};
use serde_json::json;

use super::User;
use crate::support::{assert_has, fingerprint_line};

#[test]
fn a_user_goes_from_an_empty_cluster_to_nodes_and_back() {
    test(|cluster| {
        let (user, cloud) = (User::new(cluster), cluster.cloud("hetzner"));
        user.geass.install();
        let _operator = user.geass.operator("");
        user.ok("operator init");

        let flags = user.connection_flags(&cloud);
        cluster.write("wrong", &"w".repeat(64));
        let wrong = flags.replace("=hetzner-token", "=wrong");
        user.fails(&format!("connections add work --kube {wrong}"), "credentials", "is saved");
        let mended =
            user.json("connections update work --kube --credential-file token=hetzner-token");
        assert_eq!(mended["status"], "accepted");
        assert_ne!(user.json("connections verify work --kube")["verifiedAt"], mended["verifiedAt"]);

        let size = text(&cloud.info(), "/size").to_owned();
        user.ok(&format!("pools create fixed -c work --size {size} --min 1 --max 1"));
        let single = user.json(&format!("nodes add single -c work --size {size} --tag a --wait"));
        assert_eq!(
            (&single["phase"], &single["kubernetes"]["ready"]),
            (&json!("Ready"), &json!(true))
        );
        cluster.api.wait(kind::POOL, "fixed", |pool| pool["status"]["readyNodes"] == 1);
        let pool = user.json("pools show fixed");
        assert_eq!(
            (&pool["nodes"][0]["pool"], &pool["nodes"][0]["ephemeral"]),
            (&json!("fixed"), &json!(true))
        );
        assert_eq!(pool["warnings"], json!([]));
        user.fails("connections remove work --kube", "conflict", "pool/fixed");
        super::doctor::it_finds_what_is_broken_and_nothing_else(&user);

        let server = cluster.server("198.51.100.20", 22);
        let add = "nodes add brought --address 198.51.100.20 --ssh-key-file id_ed25519 --ssh-user guest --wait";
        let line = fingerprint_line(&server);
        let fingerprint = line.split(' ').nth(1).unwrap();
        user.fails(add, "invalid", &format!("geass nodes approve brought {fingerprint}"));
        assert_eq!(server.file("/var/log/sudo.log"), None);
        user.fails(
            &format!("nodes approve brought SHA256:{}", "A".repeat(43)),
            "conflict",
            "another key",
        );
        user.fails(&format!("nodes approve brought {fingerprint} --wait"), "unavailable", "sudo");
        server.run("echo 'guest ALL=(ALL) NOPASSWD:ALL' >>/etc/sudoers.d/users");
        assert_has(&user.ok("nodes retry brought --wait"), "Ready");
        user.ok("nodes tag brought --reserved-tag disk");
        cluster.api.wait(kind::NODE, "brought", |node| {
            node["spec"].to_string().contains("tag.geass.dev/disk")
        });

        user.ok("nodes remove brought --yes --wait");
        assert!(!server.has_k3s());
        user.ok("pools delete fixed --yes --wait");
        let billing = cloud.billing();
        assert!(
            !billing.is_empty() && billing.iter().all(|it| it.contains("single")),
            "{billing:?}"
        );
        assert_has(&user.notes("nodes remove single --yes --wait --abandon-instance"), "is left");
        assert_eq!(cloud.billing(), billing);
        user.ok("connections remove work --kube");
        cluster.api.wait_until_gone(kind::SECRET, "work-credentials");
        cluster.api.wait_until_gone(kind::SECRET, "node-brought-ssh");
    });
}
