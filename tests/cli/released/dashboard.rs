//! Users, tokens, a project and its services as the cluster stores them, and a saved sign-in.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use geass_app::access::{sessions, tokens};
use geass_app::store::{Home, SavedServer};
use geass_app::{App, Operation, Role, projects, services};
use geass_demo::ApiServer;
use geass_host::Host;
use serde_json::{Value, json};

use super::{ENDPOINT, copy_store, parts};
use crate::user::{User, text};

const COLLECTIONS: [(&str, &str); 5] = [
    ("api/v1", "Namespace"),
    ("api/v1", "Secret"),
    ("api/v1", "ConfigMap"),
    ("apis/geass.geass.dev/v1alpha1", "GeassProject"),
    ("apis/geass.geass.dev/v1alpha1", "GeassApp"),
];

/// An operation on the demo's project.
async fn run<O: Operation>(app: &App, mut request: Value) -> Value {
    (request["project"], request["environment"]) = (json!("shop"), json!("production"));
    json!(geass_demo::run::<O>(app, request).await.unwrap())
}

/// What the user wrote and deployed, without what the cluster reports.
async fn service(app: &App) -> Value {
    let shown = run::<services::Show>(app, json!({"name": "api"})).await;
    let keys = ["image", "ports", "autoscaling", "variables", "pending", "revisions"];
    Value::from_iter(keys.map(|key| (key, shown[key].clone())))
}

#[tokio::main]
pub async fn keep(folder: &Path) {
    let (app, _) = geass_demo::start(Host::new().unwrap()).await.unwrap();
    let mut access = geass_demo::access(&app).await.unwrap();
    run::<projects::Deploy>(&app, json!({"wait": true})).await;
    let change = json!({"variables": {"set": {"LEVEL": "debug"}}});
    run::<services::Update>(&app, json!({"name": "api", "service": change})).await;

    let (client, mut objects) = (app.kubernetes().await.unwrap().client, Vec::new());
    for (group, kind) in COLLECTIONS {
        let list = http::Request::get(format!("/{group}/{}", geass_demo::collection(kind)));
        let list: Value = client.request(list.body(Vec::new()).unwrap()).await.unwrap();
        objects.extend_from_slice(list["items"].as_array().unwrap());
    }
    let user = User::new();
    let token = access.tokens.remove(&Role::Observer).unwrap();
    let server = SavedServer { url: ENDPOINT.into(), token, ca_bundle: None, kubeconfig: None };
    Home::at(user.home()).set_server(Some(&server)).unwrap();
    copy_store(&user.home(), &folder.join("store"), (ENDPOINT, ENDPOINT));
    let kept = json!({
        "user": access.user, "password": access.password, "service": service(&app).await, "objects": objects,
    });
    fs::write(folder.join("cluster.json"), format!("{kept:#}\n")).unwrap();
}

/// No token lasts for more than a year, and the kept ones must.
fn renew(tokens: &mut Value) {
    for data in tokens["data"].as_object_mut().unwrap().values_mut() {
        let mut record: Value =
            serde_json::from_slice(&BASE64_STANDARD.decode(text(data)).unwrap()).unwrap();
        *record.get_mut("expiresAt").unwrap() = json!("2200-01-01T00:00:00Z");
        *data = json!(BASE64_STANDARD.encode(record.to_string()));
    }
}

#[tokio::test]
async fn released_passwords_and_tokens_sign_in_and_a_released_service_loses_nothing() {
    for folder in parts("dashboard") {
        let kept: Value =
            serde_json::from_slice(&fs::read(folder.join("cluster.json")).unwrap()).unwrap();
        let api = ApiServer::default();
        for mut object in kept["objects"].as_array().unwrap().clone() {
            if object["metadata"]["name"] == "geass-tokens" {
                renew(&mut object);
            }
            api.objects.add(object);
        }
        let app = geass_demo::without_operator(&api, &Default::default()).unwrap();

        let (name, password) = (text(&kept["user"]), text(&kept["password"]));
        assert!(sessions::sign_in(&app, &name, &password).await.unwrap().is_some());
        let user = User::new();
        copy_store(&folder.join("store"), &user.home(), (ENDPOINT, ENDPOINT));
        let token = Home::at(user.home()).server().unwrap().unwrap().token;
        assert!(tokens::authenticate(&app, &token).await.unwrap().unwrap().role == Role::Observer);

        let shown = service(&app).await;
        assert_eq!(shown, kept["service"]);
        assert!(["variables", "pending", "revisions"].iter().all(|key| shown[key][0].is_object()));
    }
}
