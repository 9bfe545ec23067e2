//! A node comes and goes at each of the clouds, side by side.

use geass_test_cluster::{kind, text, validate_cloud_config};
use serde_json::json;

use crate::support::*;

#[test]
fn a_node_joins_at_every_cloud() {
    installed(|cluster, geass| {
        let clouds: Vec<_> = geass_sim::ids().into_iter().map(|id| cluster.cloud(id)).collect();
        let mut manifests = Vec::new();
        for (number, cloud) in clouds.iter().enumerate() {
            // Uses up the addresses that the clouds before it give their nodes.
            cloud.control("plant", json!({"cluster": "a", "name": "a", "count": 10 * number}));
            let (info, id) = (cloud.info(), &cloud.provider);
            let machine =
                json!({"connectionRef": id, "size": info["size"], "settings": info["settings"]});
            let spec =
                json!({"role": "Worker", "clusterRef": {"name": "default"}, "cloud": machine});
            manifests.extend([cloud.connection(id), resource("GeassNode", id, spec)]);
        }
        cluster.api.apply(&manifests.join("\n")).unwrap();
        let _operator = geass.operator("");

        for cloud in &clouds {
            let id = &cloud.provider;
            let member = cluster.api.wait(kind::GEASS_NODE, id, |member| {
                ["Ready", "Failed"].contains(&text(member, "/status/phase"))
            });
            assert_eq!(message(&member), "", "{id}");
            let held = cloud.control("inspect", json!({"name": id}));
            assert_eq!(validate_cloud_config(text(&held, "/userData")), Ok(()), "{id}");
            cluster.api.delete(kind::GEASS_NODE, id);
        }
        for cloud in &clouds {
            let id = &cloud.provider;
            cluster.api.wait_until_gone(kind::GEASS_NODE, id);
            assert_eq!((cloud.ever_made(), cloud.billing()), (vec![id.clone()], Vec::new()));
            assert_eq!(cloud.ledger()["hazards"].as_array().into_iter().flatten().next(), None);
        }
    });
}
