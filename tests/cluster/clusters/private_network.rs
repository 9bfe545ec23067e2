//! A cluster on a private network, through a driver that the operator's image does not have.

use geass_test_cluster::{RealNodes, kind, text};

use super::{address, serve_a_page, with_account_at};
use crate::real_nodes::checks::connects;

#[test]
fn a_private_cluster_shows_the_internet_no_port_and_gets_its_outside_driver() {
    with_account_at(RealNodes::home_cloud, "hetzner", |nodes, user, cloud| {
        std::fs::write(
            nodes.cluster.folder.join("own.wasm"),
            geass_builtin::component("hetzner").unwrap(),
        )
        .unwrap();
        user.ok("drivers install own.wasm --replace-built-in --yes");
        let settings = cloud.info()["privateSettings"].take();
        let settings = settings.as_object().unwrap().iter();
        let settings: String =
            settings.map(|(key, it)| format!(" --setting {key}={}", text(it, ""))).collect();
        let made = user
            .json(&format!("clusters create prod -c work --address-type private --yes{settings}"));
        let held = cloud.control("inspect", serde_json::json!({"name": "prod-server-1"}));
        assert_eq!(address(&made, 0), held["privateIPv4"]);
        let node = serve_a_page(user, &cloud.machine("prod-server-1"));
        let node = user.object(kind::NODE, &node);
        assert!(text(&node, "/status/addresses/0/address").starts_with("10."), "{node}");
        assert_eq!(
            user.object(kind::CONNECTION, "work")["status"]["driver"]["builtIn"].as_bool(),
            None
        );

        let stranger = nodes.home_host("203.0.113.99");
        assert_eq!(
            [22, 6443].map(|it| connects(&stranger.shell, text(&held, "/publicIPv4"), it)),
            [false; 2]
        );
        user.ok("clusters delete prod --yes");
    });
}
