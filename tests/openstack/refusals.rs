//! What the cloud refuses at once, and what it accepts and then fails.

use serde_json::json;

use crate::cloud::{NEUTRON, NOVA};
use crate::project::Project;

const CREATE: &str = "machines create web -c work --wait";

#[test]
fn each_quota_and_an_unclear_network_refuse_before_anything_is_bought() {
    let Some(project) = Project::new() else { return };
    let create = format!("{CREATE} --size small");
    let nova = (format!("{NOVA}/os-quota-sets/{}", project.id), "quota_set");
    let neutron = (format!("{NEUTRON}/quotas/{}", project.id), "quota");
    for ((url, key), resource, words) in [
        (&neutron, "floatingip", "floating IPs"),
        (&neutron, "security_group_rule", "security_group_rule"),
        (&nova, "instances", "Quota exceeded for instances"),
    ] {
        project.admin.send("PUT", url, json!({*key: {resource: 0}}));
        project.fails(&create, "quota", words);
        project.admin.send("PUT", url, json!({*key: {resource: 10}}));
    }
    project.fails(&format!("{create} --image Debian"), "invalid", "no image Debian");
    project.add_routed_network("second", "10.0.1.0/24");
    project.fails(&create, "invalid", "several networks fit");
    project.assert_nothing_bills();

    let (_, server) = project.create("web", "--size small --setting network=second");
    assert!(server["addresses"]["second"].is_array(), "{server}");
    project.delete("web");
    project.assert_nothing_is_left();
}

#[test]
fn a_build_that_fails_gives_novas_reason_and_can_be_deleted() {
    let Some(project) = Project::new() else { return };
    for (flags, kind, words) in [
        ("--size nohost", "capacity", "No valid host"),
        ("--size small --setting rootVolumeGb=5000", "quota", "gigabytes quota"),
    ] {
        project.fails(&format!("{CREATE} {flags}"), kind, words);
        project.delete("web");
    }
    project.assert_nothing_is_left();
}
