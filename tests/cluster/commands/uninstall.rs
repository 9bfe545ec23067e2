//! Geass cannot be uninstalled while a machine may exist.

use geass_test_cluster::{Api, Kind, kind, test, text, wait_until};
use serde_json::json;

use super::User;
use crate::support::{assert_has, resource};

const POLICIES: [Kind; 2] = [
    Kind("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies"),
    Kind("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings"),
];

fn kubectl(api: &Api, line: &str, input: &str) -> Result<String, String> {
    api.kubectl(&Vec::from_iter(line.split(' ')), input)
}

/// The API server learns of policies and their parameters by watching them.
fn wait_for_refusal(api: &Api, namespace: &str, words: Option<&str>) {
    wait_until("the API server to see the change", || {
        let tried = kubectl(api, &format!("delete namespace {namespace} --dry-run=server"), "");
        words.map_or(tried.is_ok(), |words| tried.is_err_and(|why| why.contains(words)))
    });
}

fn held_policies(api: &Api) -> usize {
    let all = POLICIES.into_iter().flat_map(|kind| api.list(kind));
    all.filter(|it| it["metadata"]["finalizers"].is_array()).count()
}

#[test]
fn an_uninstall_is_refused_until_nothing_bills() {
    test(|cluster| {
        let (user, cloud, api) = (User::new(cluster), cluster.cloud("hetzner"), &cluster.api);
        user.geass.install();
        let operator = user.geass.operator("");
        user.init();
        user.ok(&format!("connections add work --kube {}", user.connection_flags(&cloud)));
        let size = text(&cloud.info(), "/size").to_owned();
        user.ok(&format!("pools create fixed -c work --size {size} --min 1 --max 1"));
        api.wait(kind::POOL, "fixed", |pool| pool["status"]["readyNodes"] == 1);
        wait_until("the operator to hold the policies", || held_policies(api) == 8);
        wait_for_refusal(api, "geass-system", Some("still exists"));

        operator.signal("TERM");
        wait_until("the operator to stop", || operator.exit().is_some());
        let manifests = user.ok("operator manifests");
        let count = manifests.matches("\nkind: ").count();
        for _ in 0..2 {
            let refusals = kubectl(api, "delete --filename=-", &manifests).unwrap_err();
            assert_eq!(refusals.matches("`geass pools delete`").count(), count - 8, "{refusals}");
        }
        let collection = "/apis/apps/v1/namespaces/geass-system/deployments";
        assert_has(&api.request("DELETE", collection, None).unwrap_err().1, "still exists");
        let left = kubectl(api, "get --filename=- --output=yaml", &manifests).unwrap();
        assert_eq!(left.matches("deletionTimestamp:").count(), 8);
        for line in [
            "rollout restart deployment/geass-operator --namespace=geass-system",
            "delete pods,replicasets --all --namespace=geass-system --wait=false",
            "create deployment geass-operator --image=a.invalid/a",
            "delete deployment geass-operator",
        ] {
            kubectl(api, line, "").unwrap();
        }

        let _operator = user.geass.operator("");
        user.ok("pools delete fixed --yes --wait");
        assert_eq!(cloud.billing(), [""; 0]);
        user.ok("connections remove work --kube");
        wait_for_refusal(api, "geass-system", Some("The GeassCluster default still exists"));
        kubectl(api, "delete geasscluster default --namespace=geass-system", "").unwrap();
        wait_until("the policies to go", || POLICIES.iter().all(|kind| api.list(*kind).is_empty()));

        // Installed again, so that the uninstall has the policies to get past.
        api.apply(&manifests).unwrap();
        kubectl(api, "delete --filename=- --timeout=200s", &manifests).unwrap();
        assert_eq!(kubectl(api, "get --filename=- --ignore-not-found", &manifests).unwrap(), "");
    });
}

#[test]
fn the_guard_works_in_another_namespace_and_with_no_operator() {
    test(|cluster| {
        let (user, api) = (User::new(cluster), &cluster.api);
        let manifests = user.ok("operator manifests --namespace infra");
        api.apply(&manifests).unwrap();
        kubectl(api, "wait --for=condition=Established --timeout=120s crd --all", "").unwrap();
        let apply = |kind, name, spec| {
            api.apply(&resource(kind, name, spec).replace("geass-system", "infra")).unwrap();
        };
        let node = |role| json!({"role": role, "clusterRef": {"name": "default"}});
        apply("GeassNode", "server", node("ControlPlane"));
        apply("GeassNode", "worker", node("Worker"));
        wait_for_refusal(api, "infra", Some("The GeassNode worker still exists"));
        user.ok("nodes remove worker --yes --namespace infra");
        wait_for_refusal(api, "infra", None);

        // A deleted pool that waits for machines without a node.
        apply("GeassNodePool", "old", json!({"connectionRef": "a", "size": "a", "maxNodes": 1}));
        let patch = "patch geassnodepool old --namespace=infra --type=merge --patch";
        kubectl(
            api,
            &format!(r#"{patch}={{"metadata":{{"finalizers":["geass.geass.dev/pool"]}}}}"#),
            "",
        )
        .unwrap();
        user.ok("pools delete old --yes --namespace infra");
        wait_for_refusal(api, "infra", Some("The GeassNodePool old still exists"));
        let refusal = kubectl(api, "delete crd geassnodes.geass.geass.dev", "").unwrap_err();
        assert_has(&refusal, "--namespace infra");

        kubectl(api, &format!(r#"{patch}={{"metadata":{{"finalizers":null}}}}"#), "").unwrap();
        wait_for_refusal(api, "infra", None);
        kubectl(api, "delete --filename=- --timeout=200s", &manifests).unwrap();
    });
}
