//! Three servers at each cloud, up to the installer, which refuses a server on a light machine.

use geass_test_cluster::{Cloud, test, text};
use serde_json::json;

use super::{address, assert_nothing_is_left};
use crate::support::*;
use crate::user::User;

fn is_let_in(cloud: &Cloud, (protocol, port): (&str, u16), from: &str) -> bool {
    let probe = json!({
        "name": "prod-server-1", "traffic": "inbound", "protocol": protocol, "port": port, "address": from,
    });
    cloud.control("probe", probe)["allowed"] == true
}

#[test]
fn the_servers_of_a_failed_create_are_shielded_and_deleted_at_every_cloud() {
    test(|cluster| {
        let user = User::new(cluster);
        for id in geass_sim::ids() {
            let cloud = cluster.cloud(id);
            let (info, flags) = (cloud.info(), user.connection_flags(&cloud));
            user.ok(&format!("connections add {id} {}", flags.trim_end()));
            let settings = info["settings"].as_object().into_iter().flatten();
            let settings: String =
                settings.map(|(key, it)| format!(" --setting {key}={}", text(it, ""))).collect();
            let create =
                format!("clusters create prod -c {id} --servers 3 --operator-image geass:1 --yes");
            user.fails(
                &(create + &settings),
                "unavailable",
                "prod-server-1: step install-server failed",
            );

            let made = user.json("clusters show prod");
            assert_eq!(cloud.ever_made(), [1, 2, 3].map(|it| format!("prod-server-{it}")), "{id}");
            let (stranger, peer) = ("203.0.113.99", address(&made, 2));
            let own_rules =
                cloud.machine("prod-server-1").file("/var/log/nft.log").unwrap_or_default();
            if own_rules.contains("policy drop") {
                let line = |port| {
                    own_rules
                        .lines()
                        .rfind(|it| it.contains("accept") && it.contains(port))
                        .unwrap()
                };
                assert_has(line("6443"), "0.0.0.0/0");
                assert!(line("2379").contains(peer) && !line("2379").contains("0.0.0.0"), "{id}");
            } else {
                let ports =
                    [("tcp", 6443), ("udp", 51820), ("tcp", 2379), ("tcp", 2380), ("tcp", 10250)];
                let open = [stranger, peer].map(|from| ports.map(|it| is_let_in(&cloud, it, from)));
                assert_eq!(open, [[true, true, false, false, false], [true; 5]], "{id}");
            }
            assert_eq!(
                user.json("clusters delete prod --yes")["machines"],
                json!(cloud.ever_made())
            );
            assert_nothing_is_left(&user, &cloud);
        }
    });
}
