use serde_json::{Value, json};

use crate::account::{Reply, text, with};
use crate::signer::{Signer, header};

fn url(path: &str) -> String {
    format!("https://iaas.eu-frankfurt-1.oraclecloud.com/20160918/{path}")
}

fn list(oci: &Signer, what: &str) -> Reply {
    oci.read(&url(&format!("{what}?compartmentId={}", oci.field("compartmentOcid"))))
}

fn launch(oci: &Signer, token: &str, changes: Value) -> Reply {
    let body = json!({
        "compartmentId": oci.field("compartmentOcid"), "availabilityDomain": "Uocm:EU-FRANKFURT-1-AD-1",
        "shape": "VM.Standard.E4.Flex", "shapeConfig": {"ocpus": 2, "memoryInGBs": 8.0},
        "sourceDetails": {"sourceType": "image", "imageId": oci.info["image"]},
        "createVnicDetails": oci.info["settings"], "freeformTags": {"geass-node": "n1"},
    });
    oci.call_with("POST", &url("instances"), &[("opc-retry-token", token)], &with(body, changes))
}

#[test]
fn a_signature_covers_the_body_and_needs_a_good_clock() {
    let mut oci = Signer::new("oci");
    list(&oci, "shapes").refused(200, "Flex");
    let request = http::Request::post(url("instances")).header("content-type", "application/json");
    oci.deliver(oci.sign(request.body(b"{}".into()).unwrap()).map(|_| b"[]".into()))
        .refused(401, "NotAuthenticated");
    oci.skew = 301;
    list(&oci, "shapes").refused(401, "not within allowed clock skew");
    oci.skew = 0;
    oci.credentials["fingerprint"] = json!("00:11");
    list(&oci, "shapes").is(401);
}

#[test]
fn not_permitted_and_gone_look_the_same() {
    let oci = Signer::new("oci");
    let id = text(&launch(&oci, "t1", json!({})).is(200)["id"]);
    let gone = oci.read(&url("instances/ocid1.instance.oc1..gone")).is(404);
    oci.control("read-only", json!({"on": true}));
    assert_eq!(oci.remove(&url(&format!("instances/{id}"))).is(404), gone);
    oci.control("quirk", json!({"name": "policy-lost"}));
    assert_eq!(oci.read(&url(&format!("instances/{id}"))).is(404), gone);
    list(&oci, "instances").is(404);
}

#[test]
fn a_retry_token_dies_with_its_instance_and_a_kept_volume_bills() {
    let oci = Signer::new("oci");
    let id = text(&launch(&oci, "t1", json!({})).is(200)["id"]);
    assert_eq!(launch(&oci, "t1", json!({})).is(200)["id"], id);
    assert!(oci.has_hazard("iptables"));
    assert_eq!(list(&oci, "vnicAttachments").is(200), json!([]));
    oci.wait(120);
    let vnic = text(&list(&oci, "vnicAttachments").is(200)[0]["vnicId"]);
    let inspection = oci.control("inspect", json!({"name": "n1"}));
    assert_eq!(
        oci.read(&url(&format!("vnics/{vnic}"))).is(200)["publicIp"],
        inspection["publicIPv4"]
    );
    assert_eq!(inspection["size"], oci.info["size"]);
    oci.remove(&url(&format!("instances/{id}?preserveBootVolume=true"))).is(204);
    oci.wait(95);
    list(&oci, "instances").refused(200, "TERMINATED");
    launch(&oci, "t1", json!({})).refused(409, "InvalidatedRetryToken");
    assert_eq!(oci.billing(), ["disk "]);
}

#[test]
fn a_stock_out_is_a_500_and_hammering_is_throttled() {
    let oci = Signer::new("oci");
    oci.control("stock-out", json!({"on": true}));
    for _ in 0..6 {
        launch(&oci, "t1", json!({})).refused(500, "Out of host capacity.");
    }
    launch(&oci, "t1", json!({})).is(429);
    launch(&oci, "t2", json!({"shape": "VM.Standard2.2", "shapeConfig": null})).is(200);
}

#[test]
fn launches_are_checked_and_can_fail_late() {
    let oci = Signer::new("oci");
    launch(&oci, "t1", json!({"shapeConfig": null})).refused(400, "ocpus");
    launch(&oci, "t1", json!({"shape": "VM.Standard.A1.Flex"})).is(404);
    launch(&oci, "t1", json!({"freeformTags": {"a.b": "c"}})).refused(400, "a.b");
    oci.control("fail-late", json!({}));
    let work = header(&launch(&oci, "t1", json!({})), "opc-work-request-id");
    oci.wait(120);
    oci.read(&url(&format!("workRequests/{work}"))).refused(200, "FAILED");
    oci.read(&url(&format!("workRequests/{work}/errors"))).refused(200, "capacity");
    assert!(oci.billing().is_empty());
}

#[test]
fn a_group_adds_to_the_security_list_and_stays_while_it_has_a_member() {
    let oci = Signer::new("oci");
    let subnet = &oci.info["settings"]["subnetId"];
    let vcn = &oci.read(&url(&format!("subnets/{}", text(subnet)))).is(200)["vcnId"];
    let body = json!({"compartmentId": oci.field("compartmentOcid"), "vcnId": vcn});
    let id = text(&oci.call("POST", &url("networkSecurityGroups"), &body).is(200)["id"]);
    let group = url(&format!("networkSecurityGroups/{id}"));
    let add = |count: usize| {
        let rule = json!({
            "direction": "INGRESS", "protocol": "6", "source": id,
            "sourceType": "NETWORK_SECURITY_GROUP",
            "tcpOptions": {"destinationPortRange": {"min": 80, "max": 89}},
        });
        let body = json!({"securityRules": vec![rule; count]});
        oci.call("POST", &format!("{group}/actions/addSecurityRules"), &body)
    };
    add(1).refused(409, "IncorrectState");
    oci.wait(2);
    add(26).refused(400, "1 to 25");
    (0..5).for_each(|_| drop(add(24).is(200)));
    add(1).refused(400, "LimitExceeded");

    launch(&oci, "t1", json!({"createVnicDetails": {"subnetId": subnet, "nsgIds": [id]}})).is(200);
    let passing = [22, 89, 90].map(|port| oci.passes_from_itself(port));
    assert_eq!(passing, [[true; 2], [true, false], [false; 2]]);
    oci.remove(&group).refused(412, "vnics attached");
    oci.control("reclaim", json!({"name": "n1"}));
    oci.remove(&group).is(204);
    assert!(oci.ledger("firewalls").is_empty());
}
