//! Each way to log in, tokens that expire, and other projects.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::cloud::{BRIEF_KEYSTONE, KEYSTONE, NOVA, PASSWORD, text, wait_until};
use crate::project::{Project, server_url};

#[test]
fn every_form_of_a_login_reaches_the_project() {
    let Some(project) = Project::new() else { return };
    let Project { id, name, user_id, .. } = &project;
    let url = format!("{KEYSTONE}/users/{user_id}/application_credentials");
    let named = json!({"application_credential": {"name": "named", "secret": PASSWORD}});
    project.member.send("POST", &url, named);
    let bare = KEYSTONE.strip_suffix("v3").unwrap();
    for (number, auth) in [
        json!({"auth_url": KEYSTONE, "username": name, "password": PASSWORD, "project_name": name,
            "user_domain_name": "Default", "project_domain_name": "Default"}),
        // As Horizon writes it.
        json!({"auth_url": bare, "username": name, "password": PASSWORD, "project_name": name,
            "project_id": id, "user_domain_name": "Default"}),
        json!({"auth_url": KEYSTONE, "user_id": user_id, "password": PASSWORD, "project_id": id}),
        json!({"auth_url": KEYSTONE, "username": name, "application_credential_name": "named",
            "application_credential_secret": PASSWORD}),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(
            project.connect(&format!("c{number}"), auth)["account"],
            format!("Project {id}")
        );
    }
    let wrong = format!(
        "--credential authUrl={KEYSTONE} --credential username={name} --credential projectId={id} --credential password=wrong-password"
    );
    project.fails(
        &format!("connections add wrong --provider openstack {wrong}"),
        "credentials",
        "requires authentication",
    );
}

#[test]
fn a_delete_outlasts_a_lock_and_its_own_token() {
    let Some(project) = Project::new() else { return };
    let name = &project.name;
    project.connect("brief", json!({"auth_url": BRIEF_KEYSTONE, "username": name, "password": PASSWORD, "project_name": name}));
    let machine = project.geass("machines create web -c brief --size small --wait");
    let action = format!("{}/action", server_url(&machine));
    project.member.send("POST", &action, json!({"lock": null}));

    let mut delete = project.command("machines delete web -c brief --yes").spawn().unwrap();
    let mut lines = BufReader::new(delete.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains("is locked")));
    // This token is younger than the command's first.
    let later = project.cloud.log_in(BRIEF_KEYSTONE, name);
    let status = || later.try_send("GET", &format!("{NOVA}/limits"), &Value::Null).status;
    wait_until("a token has expired", || status() == 401);
    project.member.send("POST", &action, json!({"unlock": null}));
    let rest = Vec::from_iter(lines);
    assert!(delete.wait().unwrap().success(), "{rest:#?}");
    project.assert_nothing_is_left();
}

#[test]
fn another_projects_server_is_out_of_reach_even_for_an_administrator() {
    let (Some(project), Some(other)) = (Project::new(), Project::new()) else { return };
    let (machine, _) = project.create("web", "--size small --cluster prod");
    let id = text(&machine["id"]);
    other.connect("admin", json!({"auth_url": KEYSTONE, "username": "admin", "password": PASSWORD, "project_name": "admin"}));
    for connection in ["work", "admin"] {
        let place = format!("-c {connection} --cluster prod");
        assert_eq!(other.geass(&format!("machines list {place}")), json!([]));
        assert_eq!(other.geass(&format!("machines get {id} {place}"))["state"], "gone");
        other.command(&format!("machines delete {id} --id {place} --yes")).output().unwrap();
    }
    project.fails(
        &format!("machines delete {id} -c work --cluster test --yes"),
        "conflict",
        "labels",
    );
    assert_eq!(project.geass("machines get web -c work --cluster prod")["state"], "running");
    project.delete("web --cluster prod");
    project.assert_nothing_is_left();
}
