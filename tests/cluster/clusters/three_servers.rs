//! A cluster from a file, at a cloud whose machines are behind NAT: its upgrade, and a delete with no API.

use geass_test_cluster::{kind, wait_until};
use serde_json::json;

use super::{address, kubectl, serve_a_page, with_account};
use crate::real_nodes::checks::connects;
use crate::support::*;

const FILE: &str = "name: prod
connection: work
version: 1.34.2
servers: {count: 3, sshFrom: [192.0.2.1], openPorts: [80]}
pool: {max: 2}
";
const OLD: &str = "v1.34.2+k3s1";
const NEW: &str = "v1.35.0+k3s1";

#[test]
fn three_servers_are_upgraded_in_turn_and_deleted_with_a_dead_api() {
    with_account("aws", |nodes, user, cloud| {
        let cluster = &nodes.cluster;
        cluster.write("cluster.yaml", FILE);
        let made = user.json("clusters create -f cluster.yaml --yes");
        let starts = |version| [1, 2, 3].map(|it| format!("prod-server-{it} {version}"));
        assert_eq!(cluster.k3s.server_starts(), starts(OLD));
        assert_eq!(cloud.billing().len(), 4);
        let servers = [1, 2, 3].map(|it| cloud.machine(&format!("prod-server-{it}")));
        let first_node = serve_a_page(user, &servers[2]);
        let version_of = |node: &str| cloud.machine(node).file("/var/lib/rancher/version").unwrap();
        assert_eq!(version_of(&first_node), OLD);
        let stranger = nodes.stranger(cloud, "203.0.113.99", Some("172.31.200.9"));
        let open =
            [22, 2380, 6443, 10250].map(|it| connects(&stranger.shell, address(&made, 1), it));
        assert_eq!(open, [false, false, true, false]);
        let private =
            cloud.control("inspect", json!({"name": "prod-server-2"}))["privateIPv4"].take();
        assert!(!connects(&stranger.shell, private.as_str().unwrap(), 2380));

        let upgrade = format!("clusters upgrade prod --k3s-version {NEW}");
        user.fails("clusters upgrade prod --k3s-version 1.36.0", "invalid", "v1.35 first");
        assert_has(&user.geass.run(&upgrade).err, &first_node);
        servers[2].run("systemctl stop k3s");
        user.fails(&format!("{upgrade} --yes"), "unavailable", "So prod-server-1 is not restarted");
        servers[2]
            .run("systemctl start k3s; until k3s kubectl get --raw /readyz; do sleep 0.2; done");
        assert_eq!(user.json("clusters upgrade prod")["version"], NEW);
        assert_eq!(cluster.k3s.server_starts()[4..], starts(NEW));
        assert_has(&servers[0].file("/var/log/calls.log").unwrap(), "etcd-snapshot save");
        wait_until("the pool to roll", || cluster.api.get(kind::GEASS_NODE, &first_node).is_none());
        assert_eq!(version_of(&serve_a_page(user, &servers[2])), NEW);

        servers[0].run("systemctl stop k3s");
        assert!(kubectl(user, "get nodes").is_err());
        assert_has(&kubectl(user, "--context=prod-server-2 get nodes").unwrap(), "prod-server-3");
        // The store knows neither this pool nor its region.
        let other = cloud.info()["otherRegion"].take();
        let size = cloud.info()["size"].take();
        let spec = json!({"connectionRef": "work", "region": other});
        cluster.api.apply(&fixed_pool("far", size.as_str().unwrap(), 1, spec)).unwrap();
        wait_until("a machine far away", || {
            cloud.billing().iter().any(|it| it.starts_with("far-"))
        });
        servers.into_iter().for_each(|server| drop(server.run("systemctl stop k3s")));
        assert_has(&user.notes("clusters delete prod --yes"), "every local one is searched");
        // The control plane outlives its servers here, and with it the token of a join that they cut off.
        cluster
            .api
            .kubectl(&["delete", "secrets", "--all", "--namespace=kube-system"], "")
            .unwrap();
    });
}
