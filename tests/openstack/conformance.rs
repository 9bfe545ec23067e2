//! The conformance suite, with the real services in place of the simulation.

use serde_json::{Value, json};

use crate::cloud::{CINDER, NEUTRON, NOVA};
use crate::project::Project;

/// Every check that the flags choose ran and passed, or was skipped for want of a simulation.
fn passed(project: &Project, flags: &str) -> Vec<Value> {
    let mut checks = project.geass(&format!("conformance {flags}")).as_array().unwrap().clone();
    checks.retain(|check| check["result"] == "passed");
    for check in &checks {
        println!("{} {} {}", check["scenario"], check["cases"], check["counts"]);
    }
    checks
}

/// The default quotas would stop cases that run side by side.
fn lift_quotas(project: &Project) {
    let (admin, id) = (&project.admin, &project.id);
    let nova = json!({"quota_set": {"instances": -1, "cores": -1, "ram": -1}});
    admin.send("PUT", &format!("{NOVA}/os-quota-sets/{id}"), nova);
    admin.send(
        "PUT",
        &format!("{CINDER}/os-quota-sets/{id}"),
        json!({"quota_set": {"volumes": -1}}),
    );
    let neutron = json!({"quota": {"security_group": -1, "security_group_rule": -1}});
    admin.send("PUT", &format!("{NEUTRON}/quotas/{id}"), neutron);
}

/// The size boots from a volume, so that a machine has every part that can be left behind.
const LIVE: &str = "--connection work --size diskless --yes";

#[test]
fn the_simulation_answers_as_the_real_services_do() {
    let Some(project) = Project::new() else { return };
    let scenarios = "--only verify --only sizes --only life-cycle";
    assert_eq!(
        passed(
            &project,
            &format!(
                "--connection work --size small --max-machines 1 --yes {scenarios} --record real"
            )
        )
        .len(),
        3
    );
    assert_eq!(passed(&project, "--driver openstack --compare real --only compare").len(), 3);
    project.assert_nothing_is_left();
}

#[test]
fn a_sample_of_faults_leaves_nothing() {
    let Some(project) = Project::new() else { return };
    lift_quotas(&project);
    let sweeps = "--only faults-create --only faults-delete --sample 3 --max-machines 6";
    assert_eq!(passed(&project, &format!("{LIVE} --disposable {sweeps}")).len(), 2);
    project.assert_nothing_is_left();
}

#[test]
#[ignore = "it takes hours: make openstack-sweep"]
fn every_scenario_and_every_fault_leaves_nothing() {
    let Some(project) = Project::new() else { return };
    lift_quotas(&project);
    let checks = passed(&project, &format!("{LIVE} --disposable --max-machines 20"));
    assert_eq!(checks.iter().filter(|check| check["layer"] == "faults").count(), 5);
    project.assert_nothing_is_left();
}
