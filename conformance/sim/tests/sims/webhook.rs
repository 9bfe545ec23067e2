use serde_json::json;

use crate::account::{Account, text, with};

#[test]
fn a_name_has_one_machine_from_create_to_delete() {
    let account = Account::new("webhook");
    let request = json!({"name": "n1", "size": "small", "labels": {"geass-cluster": "c1"}, "settings": {"shelf": "b2"}});
    account
        .post("/geass/machines", with(request.clone(), json!({"user_data": ""})))
        .refused(400, "user_data");
    let machine = account.post("/geass/machines", request.clone()).is(201);
    assert_eq!(account.post("/geass/machines", request).is(200), machine);
    assert_eq!(
        account.control("inspect", json!({"name": "n1"}))["settings"],
        json!({"shelf": "b2"})
    );
    assert_eq!(account.get("/geass/machines?cluster=c1").is(200)["machines"], json!([machine]));
    assert_eq!(account.get("/geass/machines?cluster=c1&pool=p").is(200)["machines"], json!([]));
    account.get("/geass/machines").refused(400, "cluster");

    let path = format!("/geass/machines/{}", text(&machine["id"]));
    account.delete(&path).is(204);
    assert!(account.billing().is_empty());
    account.delete(&path).is(404);
}

#[test]
fn the_url_is_where_it_is_served_even_after_a_reset() {
    let account = Account::new("webhook");
    account.simulation.set_url("http://127.0.0.1:9/");
    account.control("reset", json!({"seed": 1}));
    assert_eq!(account.simulation.info()["credentials"]["url"], "http://127.0.0.1:9/geass");
}
