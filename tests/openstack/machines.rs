//! Machines, and the volumes, addresses and security groups that come and go with them.

use std::thread;

use serde_json::{Value, json};

use crate::cloud::{CINDER, NEUTRON, text, wait_until};
use crate::project::{Project, server_url};

fn rules(group: &Value) -> Vec<String> {
    let keys = ["direction", "protocol", "port_range_min", "port_range_max", "remote_ip_prefix"];
    let line = |rule: &Value| keys.map(|key| rule[key].to_string().replace('"', "")).join(" ");
    let mut rules =
        Vec::from_iter(group["security_group_rules"].as_array().unwrap().iter().map(line));
    rules.sort();
    rules
}

#[test]
fn a_machine_has_its_address_labels_and_rules_and_leaves_nothing() {
    let Some(project) = Project::new() else { return };
    let flags = "--size small --pool web --label team=blue --control-plane 192.0.2.7 --open-port 1-65535/udp=2001:db8::/64";
    let (machine, server) = project.create("web", flags);
    assert_eq!(machine["providerID"], format!("openstack:///{}", text(&server["id"])));
    assert_eq!((&machine["size"], &server["metadata"]["team"]), (&json!("small"), &json!("blue")));
    assert_eq!(machine["privateIPv4"], server["addresses"]["private"][0]["addr"]);
    let [address] = &project.things("floatingips")[..] else { panic!("not one floating IP") };
    assert_eq!(machine["publicIPv4"], address["floating_ip_address"]);
    assert_eq!(address["port_details"]["device_id"], server["id"]);
    let image = format!("http://127.0.0.1:9292/v2/images/{}", text(&server["image"]["id"]));
    assert_eq!(project.member.get(&image)["name"], "Ubuntu 24.04");

    let [attached] = &server["security_groups"].as_array().unwrap()[..] else { panic!("{server}") };
    let groups = project.things("security_groups");
    let expected = [
        "egress null null null null",
        "egress null null null null",
        "ingress tcp 10250 10250 192.0.2.7/32",
        "ingress tcp 22 22 192.0.2.7/32",
        "ingress udp null null 2001:db8::/64",
    ];
    assert_eq!(rules(groups.iter().find(|it| it["name"] == attached["name"]).unwrap()), expected);

    assert_eq!(project.create("web", flags).0["id"], machine["id"]);
    project.delete("web");
    project.assert_nothing_is_left();
}

#[test]
fn listings_reach_the_last_page_and_tell_names_that_start_alike() {
    let Some(project) = Project::new() else { return };
    let sizes = project.geass("sizes -c work");
    assert_eq!(sizes.as_array().unwrap().len(), 4, "{sizes}");
    let names = ["web", "web-1", "web-10"];
    project.create("web-10", "--size small");
    let side_by_side = |names: &[&str], work: &(dyn Fn(&str) + Sync)| {
        thread::scope(|scope| names.iter().for_each(|name| drop(scope.spawn(|| work(name)))));
    };
    side_by_side(&names[..2], &|name| drop(project.create(name, "--size small")));
    let listed = project.geass("machines list -c work");
    let listed = listed.as_array().unwrap();
    assert!(listed.iter().all(|it| it["publicIPv4"].is_string()), "{listed:?}");
    let mut listed = Vec::from_iter(listed.iter().map(|it| text(&it["name"])));
    listed.sort();
    assert_eq!(listed, names);
    side_by_side(&names[..2], &|name| project.delete(name));
    project.delete("web-10");
    project.assert_nothing_is_left();
}

#[test]
fn a_boot_volume_goes_with_its_machine_and_a_persons_things_stay() {
    let Some(project) = Project::new() else { return };
    let member = &project.member;
    let (machine, server) =
        project.create("db", "--size diskless --setting volumeType=__DEFAULT__");
    assert_eq!((&server["image"], &project.volumes()[0]["size"]), (&json!(""), &json!(30)));

    let data = member.make(CINDER, "volume", json!({"size": 1}));
    let data_is = |status: &str| {
        member.get(&format!("{CINDER}/volumes/{data}"))["volume"]["status"] == status
    };
    wait_until("the volume is made", || data_is("available"));
    let attachments = format!("{}/os-volume_attachments", server_url(&machine));
    member.send("POST", &attachments, json!({"volumeAttachment": {"volumeId": data}}));
    wait_until("the volume is attached", || data_is("in-use"));
    let ours = project.things("floatingips").remove(0);
    let detach = json!({"floatingip": {"port_id": null}});
    member.send("PUT", &format!("{NEUTRON}/floatingips/{}", text(&ours["id"])), detach);
    let theirs =
        json!({"floating_network_id": ours["floating_network_id"], "port_id": ours["port_id"]});
    let theirs = member.make(NEUTRON, "floatingip", theirs);
    let groups = project.things("security_groups");
    let group = groups.iter().find(|it| it["name"] != "default").unwrap();
    let rule =
        json!({"security_group_id": group["id"], "direction": "ingress", "protocol": "icmp"});
    let rule = member.make(NEUTRON, "security_group_rule", rule);

    project.delete("db");
    let ids = |things: Vec<Value>| Vec::from_iter(things.iter().map(|it| text(&it["id"])));
    assert_eq!(
        (ids(project.volumes()), ids(project.things("floatingips"))),
        (vec![data], vec![theirs])
    );
    member.get(&format!("{NEUTRON}/security-group-rules/{rule}"));
}

#[test]
fn a_boot_volume_that_nova_cannot_delete_stays_listed_until_it_is_gone() {
    let Some(project) = Project::new() else { return };
    let member = &project.member;
    let (machine, _) =
        project.create("db", "--size small --setting rootVolumeGb=7 --private-address");
    assert!(machine["publicIPv4"].is_null() && project.things("floatingips").is_empty());
    let snapshot = member.make(
        CINDER,
        "snapshot",
        json!({"volume_id": project.volumes()[0]["id"], "force": true}),
    );
    let snapshot = format!("{CINDER}/snapshots/{snapshot}");
    wait_until("the snapshot is made", || {
        member.get(&snapshot)["snapshot"]["status"] == "available"
    });

    project.fails("machines delete db -c work --yes", "conflict", "has snapshots");
    let listed = project.geass("machines list -c work");
    assert_eq!((&listed[0]["id"], &listed[0]["state"]), (&machine["id"], &json!("terminating")));
    member.send("DELETE", &snapshot, Value::Null);
    wait_until("the snapshot is gone", || {
        member.try_send("GET", &snapshot, &Value::Null).status == 404
    });
    project.delete("db");
    project.assert_nothing_is_left();
}

#[test]
fn the_floating_ip_of_a_server_that_a_person_deleted_is_listed_and_released() {
    let Some(project) = Project::new() else { return };
    let (machine, _) = project.create("web", "--size small");
    project.member.send("DELETE", &server_url(&machine), Value::Null);
    wait_until("the server is gone", || project.servers().is_empty());
    let listed = project.geass("machines list -c work");
    assert_eq!((&listed[0]["name"], &listed[0]["state"]), (&json!("web"), &json!("terminating")));
    project.delete("web");
    project.assert_nothing_is_left();
}
