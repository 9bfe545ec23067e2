use geass_test_cluster::{Cloud, kind, text};
use serde_json::json;

use super::User;
use crate::support::assert_has;

/// No operator runs here.
const BRIEFLY: &str = "--timeout 100ms";
const NO_OPERATOR: &str = "Is the operator running?";

fn token(cloud: &Cloud) -> String {
    text(&cloud.info(), "/credentials/token").to_owned()
}

pub fn a_connection_is_kept_when_no_operator_answers(user: &User, cloud: &Cloud) {
    let add = format!("connections add hetzner --kube {BRIEFLY} {}", user.connection_flags(cloud));
    user.fails(&add, "timeout", NO_OPERATOR);
    user.fails(&add, "conflict", "already exists");
    assert_eq!(user.secret("hetzner-credentials", "token"), token(cloud));
    assert!(user.object(kind::SECRET, "hetzner-credentials")["metadata"]["annotations"].is_null());
    let connection = user.object(kind::CONNECTION, "hetzner");
    assert!(!connection.to_string().contains(&token(cloud)));
    assert_eq!(connection["spec"]["purposes"], json!(["Compute"]));
    assert!(connection["metadata"]["annotations"]["geass.dev/verify"].is_string());

    let shown = user.json("connections show hetzner --kube");
    assert_eq!(
        (&shown["store"], &shown["status"]),
        (&json!("kubernetes"), &json!("not checked yet"))
    );
    assert_eq!(shown["credentials"], json!(["token"]));
    assert_eq!(user.json("connections list --kube"), json!([shown]));

    user.cluster
        .api
        .kubectl(&["-n=geass-system", "create", "secret", "generic", "b-credentials"], "")
        .unwrap();
    user.fails(&add.replacen("hetzner", "b", 1), "conflict", "did not make it");
    assert!(user.cluster.api.get(kind::CONNECTION, "b").is_none());
}

pub fn the_store_follows_the_flags_and_the_saved_default(user: &User, cloud: &Cloud) {
    let add = format!("connections add mine {}", user.connection_flags(cloud));
    assert_has(&user.notes(&add), "Using the local store");
    assert_has(
        &user.notes("connections list --namespace geass-system"),
        "Using the Kubernetes cluster",
    );
    let create = "pools create a --connection mine --size cx23 --max 0 --namespace geass-system";
    user.fails(create, "invalid", "`geass connections copy mine --namespace geass-system`");

    user.ok("connections store kubernetes");
    assert_eq!(user.json("connections list")[0]["name"], "hetzner");
    assert_eq!(user.json("connections list --local")[0]["name"], "mine");
    assert_eq!(user.json("sizes -c hetzner"), user.json("sizes -c mine --local"));
    user.fails("machines list -c hetzner", "usage", "use `geass nodes`");
    user.fails("serve -c hetzner --token-file token", "usage", "only a local connection");
    assert_eq!(user.json("machines list -c mine --local"), json!([]));
    user.fails("connections list --local --kube", "usage", "--local does not go with");
    user.ok("connections store local");

    user.fails(&format!("connections copy mine --as copied {BRIEFLY}"), "timeout", NO_OPERATOR);
    assert_eq!(user.secret("copied-credentials", "token"), token(cloud));
    assert_eq!(user.object(kind::CONNECTION, "copied")["spec"]["endpoint"], json!(cloud.url));
    user.fails("connections copy mine --as copied", "conflict", "already exists");
}

pub fn an_update_keeps_what_it_was_not_given(user: &User, cloud: &Cloud) {
    let api = &user.cluster.api;
    api.apply(&cloud.connection("by-hand")).unwrap();
    let secret = "by-hand-credentials";
    api.patch(kind::SECRET, secret, json!({"stringData": {"note": "mine"}}));
    let mut expected = user.object(kind::CONNECTION, "by-hand")["spec"].take();
    let untouched = user.object(kind::SECRET, secret);

    let update = format!("connections update by-hand --kube {BRIEFLY}");
    user.fails(&format!("{update} --region NBG1"), "timeout", NO_OPERATOR);
    expected["region"] = json!("nbg1");
    assert_eq!(user.object(kind::CONNECTION, "by-hand")["spec"], expected);
    assert_eq!(user.object(kind::SECRET, secret), untouched);

    let new = "n".repeat(64);
    user.cluster.write("new-token", &new);
    let replace = format!("{update} --credential-file token=new-token");
    user.fails(&format!("{replace} --region fsn1"), "credentials", "old credentials are kept");
    assert_eq!(user.object(kind::CONNECTION, "by-hand")["spec"], expected);
    assert_eq!(user.object(kind::SECRET, secret), untouched);
    user.fails(&format!("{replace} --force"), "timeout", NO_OPERATOR);
    assert_eq!((user.secret(secret, "token"), user.secret(secret, "note")), (new, "mine".into()));
    // kubectl's copy of the old token is gone too.
    assert!(untouched.to_string().contains(&token(cloud)));
    assert!(!user.object(kind::SECRET, secret).to_string().contains(&token(cloud)));
}

pub fn a_vendors_file_reaches_the_secret(user: &User, cloud: &Cloud) {
    let (old, new) = ("o".repeat(64), token(cloud));
    let contexts =
        format!("[{{ name = 'old', token = '{old}' }}, {{ name = 'new', token = '{new}' }}]");
    user.cluster.write("cli.toml", &format!("active_context = 'old'\ncontexts = {contexts}"));
    let flags = format!("imported --kube {BRIEFLY} --from-file cli.toml --endpoint {}", cloud.url);
    user.fails(&format!("connections add {flags} --provider hetzner"), "timeout", NO_OPERATOR);
    assert_eq!(user.secret("imported-credentials", "token"), old);
    user.fails(&format!("connections update {flags} --profile new"), "timeout", NO_OPERATOR);
    assert_eq!(user.secret("imported-credentials", "token"), new);
}

pub fn approval_and_confirmation_need_consent(user: &User) {
    assert_has(&user.notes("connections confirm copied --yes"), "nothing to confirm");
    assert_has(&user.notes("connections approve copied --kube"), "nothing new");
    let blocked = json!({
        "type": "Ready", "status": "False", "reason": "MachinesNotVisible", "message": "",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    });
    let driver = json!({
        "id": "hetzner", "version": "2", "digest": "sha256:12", "awaitingApproval": ["write: more"],
    });
    user.set_status(kind::CONNECTION, "copied", json!({"conditions": [blocked], "driver": driver}));
    assert_eq!(user.json("connections show copied --kube")["status"], "blocked");

    let before = user.object(kind::CONNECTION, "copied");
    user.fails("connections approve copied --kube", "usage", "add --yes");
    user.fails("connections confirm copied", "usage", "add --yes");
    assert_eq!(user.object(kind::CONNECTION, "copied"), before);
    user.fails(&format!("connections approve copied --kube -y {BRIEFLY}"), "timeout", NO_OPERATOR);
    user.fails(&format!("connections confirm copied -y {BRIEFLY}"), "timeout", NO_OPERATOR);
    let after = user.object(kind::CONNECTION, "copied");
    assert_eq!(after["spec"]["approvedDigest"], "sha256:12");
    assert_eq!(after["metadata"]["annotations"]["geass.dev/confirm-credentials"], "true");
}

pub fn one_in_use_is_not_removed(user: &User) {
    let remove = "connections remove hetzner --kube";
    assert_has(&user.fails(remove, "conflict", "pool/burst"), "node/single");
    user.fails(&format!("{remove} --force"), "usage", "--abandon-instance");
    user.fails("pools delete burst", "usage", "add --yes");
    for pool in ["burst", "fixed", "full"] {
        assert_eq!(user.json(&format!("pools delete {pool} --yes --wait"))["state"], "gone");
    }
    user.ok("nodes remove single --yes");
    user.ok("operator init --firewall-connection hetzner --firewall-target 7");
    user.fails(remove, "conflict", "cluster/default");
    user.ok("operator init --firewall-connection=");
    assert_eq!(
        user.json(remove),
        json!({"name": "hetzner", "store": "kubernetes", "removed": true})
    );
    assert!(user.cluster.api.get(kind::SECRET, "hetzner-credentials").is_none());
}
