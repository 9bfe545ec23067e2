use serde_json::{Value, json};

use crate::account::{Account, Reply, text, with};

const NOVA: &str = "/compute/RegionOne/v2.1";
const NEUTRON: &str = "/network/RegionOne/v2.0";

struct Project {
    account: Account,
    token: String,
}

impl Project {
    fn new() -> Project {
        let account = Account::new("openstack");
        let field = |name: &str| &account.info["credentials"][name];
        let credential = json!({"id": field("applicationCredentialId"), "secret": field("applicationCredentialSecret")});
        let identity =
            json!({"methods": ["application_credential"], "application_credential": credential});
        let reply =
            account.post("/identity/v3/auth/tokens", json!({"auth": {"identity": identity}}));
        Project { token: reply.headers["x-subject-token"].to_str().unwrap().into(), account }
    }

    fn send(&self, method: &str, path: &str, body: Value) -> Reply {
        let request = (self.account.request(method, path))
            .header("x-auth-token", &self.token)
            .header("openstack-api-version", "compute 2.61")
            .header("content-type", "application/json");
        self.account.send(request, body.to_string())
    }

    fn get(&self, path: &str) -> Value {
        self.send("GET", path, Value::Null).is(200)
    }

    fn network(&self, name: &str) -> Value {
        self.get(&format!("{NEUTRON}/networks?name={name}"))["networks"][0]["id"].take()
    }

    fn create(&self, flavor: usize, changes: Value) -> Reply {
        let usual = json!({
            "name": "n1", "metadata": {"geass-node": "n1"}, "networks": [{"uuid": self.network("private")}],
            "flavorRef": self.get(&format!("{NOVA}/flavors/detail"))["flavors"][flavor]["id"],
            "imageRef": self.get("/image/RegionOne/v2/images?name=Debian+12")["images"][0]["id"],
        });
        self.send("POST", &format!("{NOVA}/servers"), json!({"server": with(usual, changes)}))
    }
}

#[test]
fn a_project_name_needs_a_domain_even_beside_its_id() {
    let account = Account::new("openstack");
    let field = |name: &str| &account.info["otherCredentials"][name];
    let user = json!({"name": field("username"), "password": field("password"), "domain": {"id": "default"}});
    let identity = json!({"methods": ["password"], "password": {"user": user}});
    let scope = json!({"project": {"id": "any", "name": field("projectName")}});
    let body = json!({"auth": {"identity": identity, "scope": scope}});
    account.post("/identity/v3/auth/tokens", body).refused(400, "domain in project");
    account.get(&format!("{NOVA}/limits")).is(401);
}

#[test]
fn nova_refuses_what_the_real_one_does() {
    let project = Project::new();
    project.create(3, json!({})).refused(403, "zero disk");
    project.create(0, json!({"tags": ["a".repeat(61)]})).refused(400, "tags");
    project.create(0, json!({"metadata": {"a/b": "c"}})).refused(400, "metadata");
    project
        .create(0, json!({"block_device_mapping_v2": [{"volume_type": "fast"}]}))
        .refused(400, "volume_type");
    project.send("GET", &format!("{NOVA}/servers/detail?marker=unknown"), Value::Null).is(400);
    assert!(project.account.billing().is_empty());
}

#[test]
fn a_stock_out_is_accepted_and_bills() {
    let project = Project::new();
    project.account.control("stock-out", json!({"on": true}));
    let id = text(&project.create(0, json!({})).is(202)["server"]["id"]);
    project.account.wait(3);
    let server = project.get(&format!("{NOVA}/servers/{id}"))["server"].take();
    assert_eq!(server["fault"]["message"], "No valid host was found. ");
    assert_eq!(project.account.billing(), ["machine n1"]);
}

#[test]
fn a_port_takes_one_floating_ip_which_outlives_it() {
    let project = Project::new();
    let id = text(&project.create(0, json!({})).is(202)["server"]["id"]);
    project.account.wait(30);
    let port = project.get(&format!("{NEUTRON}/ports?device_id={id}"))["ports"][0]["id"].take();
    let associate = |network| {
        let address = json!({"floating_network_id": project.network(network), "port_id": port});
        project.send("POST", &format!("{NEUTRON}/floatingips"), json!({"floatingip": address}))
    };
    associate("partner").refused(404, "ExternalGatewayForFloatingIPNotFound");
    associate("public").is(201);
    associate("public").refused(409, "FloatingIPPortAlreadyAssociated");
    project.send("DELETE", &format!("{NOVA}/servers/{id}"), Value::Null).is(204);
    project.account.wait(6);
    associate("public").refused(404, "PortNotFound");
    assert_eq!(project.account.billing(), ["address n1"]);
    project.get(&format!("{NOVA}/servers/detail?marker={id}"));
}
