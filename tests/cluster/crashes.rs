//! The operator is killed at every step, and one node still has one machine.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use geass_test_cluster::{
    CONTROL_PLANE, Call, Geass, Operator, TestCluster, kind, text, wait_until,
};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::machines::{address, guard_the_control_plane, reaches_control_plane};
use crate::support::*;

/// Kills the operator the first time that it comes to each step, and starts another.
struct Saboteur {
    operator: Mutex<Operator>,
    steps: Mutex<BTreeSet<String>>,
}

impl Saboteur {
    /// True if it struck, and so the step must not be taken.
    fn strikes_at(&self, step: String) -> bool {
        let is_new = self.steps.lock().unwrap().insert(step);
        if is_new {
            self.operator.lock().unwrap().kill();
        }
        is_new
    }

    #[track_caller]
    fn restart_until(
        &self,
        cluster: &TestCluster,
        geass: &Geass,
        what: &str,
        done: impl Fn() -> bool,
    ) {
        loop {
            let has_died = || self.operator.lock().unwrap().exit().is_some();
            wait_until(what, || has_died() || done());
            if !has_died() {
                return;
            }
            let mut operator = self.operator.lock().unwrap();
            assert_eq!(operator.exit().unwrap().code(), None, "it ended by itself");
            // This only spares the wait for its lease to run out, which `replicas` covers.
            cluster.api.request("DELETE", kind::LEASE.0, None).unwrap();
            end_the_wait_for_late_writes(cluster);
            *operator = geass.operator("");
        }
    }

    fn assert_struck_at(&self, parts: &[&str]) {
        let steps = Vec::from_iter(std::mem::take(&mut *self.steps.lock().unwrap())).join("\n");
        eprintln!("killed at:\n{steps}");
        parts.iter().for_each(|part| assert_has(&steps, part));
    }
}

/// No write lands late here, and the simulated tests cover that wait. The cloud's lag is still waited out.
fn end_the_wait_for_late_writes(cluster: &TestCluster) {
    let (now, Some(node)) = (Timestamp::now(), cluster.api.get(kind::GEASS_NODE, "one")) else {
        return;
    };
    if text(&node, "/status/cloud/attempt/sentBy").parse().is_ok_and(|time: Timestamp| time > now) {
        let patch = json!({"status": {"cloud": {"attempt": {"sentBy": now}}}});
        cluster
            .api
            .request("PATCH", &format!("{}/one/status", kind::GEASS_NODE.0), Some(patch))
            .unwrap();
    }
}

/// Names a write by what it changes, leaving out times, ids and messages.
fn write_step(request: &Value) -> String {
    let [operation, resource, name] =
        ["/operation", "/resource/resource", "/name"].map(|field| text(request, field));
    let name = if name.starts_with("bootstrap-token-") { "bootstrap-token" } else { name };
    let mut step = format!("{operation} {resource} {name}");
    let status = &request["object"]["status"];
    if resource == "geassnodes" && request["subResource"] == "status" {
        step += &format!(" {} {}", text(status, "/phase"), text(status, "/cloud/state"));
        for part in [status, &status["cloud"], &status["cloud"]["access"]] {
            let fields = part.as_object().into_iter().flat_map(|fields| fields.keys());
            step.extend(fields.filter(|it| *it != "message").map(|field| format!(" {field}")));
        }
    }
    step
}

fn call_step(call: &Call) -> String {
    let path = call.path.replace(|c: char| c.is_ascii_digit(), "");
    format!("{:?} {} {path}", call.moment, call.method)
}

/// At DigitalOcean, which has neither unique names nor idempotency tokens to prevent a second machine.
#[test]
fn the_operator_dies_at_each_step_of_a_node() {
    installed(|cluster, geass| {
        let (cloud, firewall) = (cluster.cloud("DigitalOcean"), cluster.cloud("Hetzner"));
        cluster.api.apply(&cloud.connection("cloud")).unwrap();
        guard_the_control_plane(cluster, &firewall);
        let operator = Mutex::new(geass.operator(""));
        for name in ["cloud", "firewall"] {
            cluster.api.wait(kind::CONNECTION, name, |it| it["status"]["available"] == true);
        }

        let saboteur = Arc::new(Saboteur { operator, steps: Mutex::default() });
        let at_api_server = saboteur.clone();
        cluster.intercept_writes(move |request| !at_api_server.strikes_at(write_step(request)));
        for cloud in [&cloud, &firewall] {
            let saboteur = saboteur.clone();
            cloud.intercept(move |call| {
                (call.method != "GET" && saboteur.strikes_at(call_step(call))).then_some(504)
            });
        }
        let on_machine = saboteur.clone();
        cluster
            .k3s
            .observe(move |path| _ = on_machine.strikes_at(format!("machine asks for {path}.")));

        cluster.api.apply(&cloud_node("one", "s-2vcpu-4gb")).unwrap();
        let member = || cluster.api.get(kind::GEASS_NODE, "one");
        saboteur.restart_until(cluster, geass, "the node to be Ready", || {
            let member = member().unwrap();
            assert_ne!(member["status"]["phase"], "Failed");
            member["status"]["phase"] == "Ready"
        });
        saboteur.assert_struck_at(&[
            "CREATE secrets one-hostkey",
            "Before POST /v/droplets",
            "After POST /v/droplets",
            "After POST /v/firewalls//actions/set_rules",
            "CREATE secrets bootstrap-token",
            "DELETE secrets bootstrap-token",
            "machine asks for /ping.",
            "machine asks for /.",
            "geassnodes one Joining",
            "geassnodes one Ready",
        ]);
        let ready = member().unwrap();
        assert_eq!(cloud.ledger()["billing"][0]["id"], ready["status"]["cloud"]["instanceID"]);

        cluster.api.apply(&deployment("web", 1, "1", "1Gi")).unwrap();
        wait_for_pods(cluster, "web", 1);
        cluster.api.delete(kind::GEASS_NODE, "one");
        saboteur.restart_until(cluster, geass, "the node to go", || member().is_none());
        assert_eq!(cloud.billing(), [""; 0]);
        saboteur.assert_struck_at(&[
            "UPDATE nodes one",
            "CREATE pods web-",
            "DELETE nodes one",
            "Before DELETE /v/droplets/",
            "After DELETE /v/droplets/",
            "DELETE secrets one-hostkey",
        ]);
        assert_eq!(cloud.ever_made(), ["one"]);
        assert_eq!(names(&cluster.api.list(kind::NODE)), [CONTROL_PLANE]);
        assert_eq!(cluster.api.get(kind::SECRET, "one-hostkey"), None);
        assert!(!reaches_control_plane(&firewall, address(&ready), "tcp", 6443));
    });
}
