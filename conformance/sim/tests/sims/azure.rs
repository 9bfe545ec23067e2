use serde_json::{Value, json};

use crate::account::{Reply, text};
use crate::signer::{Signer, header};

const MACHINE: &str = "Microsoft.Compute/virtualMachines/n1?api-version=2024-11-01";

fn subscription(azure: &Signer) -> String {
    format!("https://management.azure.com/subscriptions/{}", azure.field("subscriptionId"))
}

fn url(azure: &Signer, path: &str) -> String {
    format!(
        "{}/resourceGroups/{}/providers/{path}",
        subscription(azure),
        azure.field("resourceGroup")
    )
}

fn network(azure: &Signer, path: &str) -> String {
    url(azure, &format!("Microsoft.Network/{path}?api-version=2024-07-01"))
}

fn machine(azure: &Signer, option: &str) -> Value {
    let address = json!({
        "name": "ip", "sku": {"name": "Standard"},
        "properties": {"publicIPAllocationMethod": "Static", "deleteOption": option},
    });
    let ip = json!({"subnet": {"id": azure.info["settings"]["subnetId"]}, "publicIPAddressConfiguration": address});
    let interface =
        json!({"deleteOption": option, "ipConfigurations": [{"name": "a", "properties": ip}]});
    json!({"location": "westeurope", "tags": {"geass-node": "n1"}, "properties": {
        "hardwareProfile": {"vmSize": "Standard_D2s_v5"},
        "osProfile": {"computerName": "n1", "adminUsername": "geass", "adminPassword": "Fake-pw1"},
        "storageProfile": {
            "imageReference": {"publisher": "Canonical", "offer": "ubuntu-24_04-lts", "sku": "server", "version": "latest"},
            "osDisk": {"createOption": "FromImage", "deleteOption": option},
        },
        "networkProfile": {
            "networkApiVersion": "2022-11-01",
            "networkInterfaceConfigurations": [{"name": "nic", "properties": interface}],
        },
    }})
}

fn create(azure: &Signer, body: &Value) -> Reply {
    azure.call_with("PUT", &url(azure, MACHINE), &[("if-none-match", "*")], body)
}

#[test]
fn tokens_run_out_and_a_secret_expires() {
    let mut azure = Signer::new("azure");
    let skus =
        format!("{}/providers/Microsoft.Compute/skus?api-version=2021-07-01", subscription(&azure));
    let next = text(&azure.read(&skus).is(200)["nextLink"]);
    azure.read(&next).refused(200, "NotAvailableForSubscription");
    azure.wait(3600);
    azure.read(&skus).refused(401, "ExpiredAuthenticationToken");
    azure.log_in().is(200);
    azure.control("read-only", json!({"on": true}));
    let permissions = url(&azure, "Microsoft.Authorization/permissions?api-version=2022-04-01");
    assert_eq!(azure.read(&permissions).is(200)["value"][0]["actions"], json!(["*/read"]));
    create(&azure, &machine(&azure, "Delete")).refused(403, "AuthorizationFailed");
    azure.control("revoke", json!({"on": true}));
    azure.log_in().refused(401, "AADSTS7000222");
}

#[test]
fn a_put_overwrites_unless_told_not_to() {
    let azure = Signer::new("azure");
    let mut body = machine(&azure, "Delete");
    create(&azure, &body).is(201);
    create(&azure, &body).is(412);
    assert!(!azure.has_hazard("If-None-Match"));
    body["tags"]["owner"] = json!("another");
    assert_eq!(azure.call("PUT", &url(&azure, MACHINE), &body).is(200)["tags"]["owner"], "another");
    assert!(azure.has_hazard("If-None-Match"));
}

#[test]
fn what_is_only_detached_goes_on_billing() {
    for (option, left) in [("Delete", &[][..]), ("Detach", &["disk n1", "address "])] {
        let azure = Signer::new("azure");
        create(&azure, &machine(&azure, option)).is(201);
        azure
            .read(&url(&azure, "Microsoft.Compute/disks?api-version=2024-03-02"))
            .refused(200, "Attached");
        azure.remove(&url(&azure, MACHINE)).is(202);
        assert_eq!(azure.billing(), ["machine n1"]);
        azure.wait(60);
        assert_eq!(azure.billing(), left);
    }
}

#[test]
fn a_refused_create_leaves_an_untagged_address_on_a_reserved_interface() {
    let azure = Signer::new("azure");
    azure.control("quota", json!({"on": true}));
    create(&azure, &machine(&azure, "Delete")).refused(409, "exceeding approved");
    assert_eq!(azure.billing(), ["address "]);
    let only = |list: &str| {
        let name = text(&azure.read(&network(&azure, list)).is(200)["value"][0]["name"]);
        network(&azure, &format!("{list}/{name}"))
    };
    let (interface, address) = (only("networkInterfaces"), only("publicIPAddresses"));
    azure.remove(&interface).refused(400, "NicReservedForAnotherVm");
    azure.remove(&address).refused(400, "PublicIPAddressCannotBeDeleted");
    for part in [interface, address] {
        azure.wait(180);
        azure.remove(&part).is(202);
    }
    azure.wait(10);
    assert!(azure.billing().is_empty());
}

#[test]
fn late_failures_and_evictions_keep_the_machine() {
    let azure = Signer::new("azure");
    azure.control("fail-late", json!({}));
    let operation = header(&create(&azure, &machine(&azure, "Delete")), "azure-asyncoperation");
    azure.read(&operation).refused(200, "InProgress");
    azure.wait(60);
    azure.read(&operation).refused(200, "AllocationFailed");
    assert_eq!(azure.billing(), ["machine n1"]);

    for (policy, status, words) in
        [("Deallocate", 200, "PowerState/deallocated"), ("Delete", 404, "\"NotFound")]
    {
        let azure = Signer::new("azure");
        let mut body = machine(&azure, "Delete");
        body["properties"]["priority"] = json!("Spot");
        body["properties"]["evictionPolicy"] = json!(policy);
        create(&azure, &body).is(201);
        azure.control("reclaim", json!({"name": "n1"}));
        azure.read(&url(&azure, &format!("{MACHINE}&$expand=instanceView"))).refused(status, words);
    }
}

#[test]
fn parts_made_first_are_joined_and_a_group_put_replaces_every_rule() {
    let azure = Signer::new("azure");
    let put = |path: &str, properties: Value| {
        let body = json!({"location": "westeurope", "sku": {"name": "Standard"}, "properties": properties});
        azure.call("PUT", &network(&azure, path), &body)
    };
    let group = put("networkSecurityGroups/g", json!({})).is(201);
    put("networkSecurityGroups/g", json!({})).refused(429, "RetryableError");
    let address = put("publicIPAddresses/a", json!({"publicIPAllocationMethod": "Static"})).is(201);
    azure.wait(2);
    let ip = json!({
        "subnet": {"id": azure.info["settings"]["subnetId"]},
        "publicIPAddress": {"id": address["id"], "properties": {"deleteOption": "Delete"}},
    });
    let properties = json!({"networkSecurityGroup": {"id": group["id"]}, "ipConfigurations": [{"name": "a", "properties": ip}]});
    let interface = put("networkInterfaces/i", properties).is(201);
    let mut body = machine(&azure, "Delete");
    body["properties"]["networkProfile"] = json!({"networkInterfaces": [{"id": interface["id"], "properties": {"deleteOption": "Delete"}}]});
    create(&azure, &body).is(201);
    assert!(azure.ledger("hazards").is_empty());

    azure.control("plant-rule", json!({"name": "n1"}));
    let foreign = azure.ledger("foreign");
    let read = azure.read(&network(&azure, "networkSecurityGroups/g")).is(200);
    put("networkSecurityGroups/g", read["properties"].clone()).is(200);
    assert!(azure.ledger("foreign") == foreign && azure.passes("inbound", 8443, "198.51.100.1"));
    azure.wait(2);
    put("networkSecurityGroups/g", json!({})).is(200);
    assert!(azure.ledger("foreign") != foreign && !azure.passes("inbound", 8443, "198.51.100.1"));
    assert!(azure.passes_from_itself(10_250)[0], "a default rule lets the virtual network in");
    azure.wait(2);
    let overlapping = json!({"name": "r", "properties": {
        "priority": 100, "protocol": "Tcp", "access": "Allow", "direction": "Inbound",
        "sourcePortRange": "*", "destinationPortRange": "22", "destinationAddressPrefix": "*",
        "sourceAddressPrefixes": ["192.0.2.7/32", "192.0.2.0/24"],
    }});
    put("networkSecurityGroups/g", json!({"securityRules": [overlapping]})).refused(400, "overlap");
    azure.remove(&network(&azure, "networkSecurityGroups/g")).refused(400, "InUseNetworkSecurity");
    azure.control("reclaim", json!({"name": "n1"}));
    assert!(azure.billing().is_empty());
    azure.remove(&network(&azure, "networkSecurityGroups/g")).is(202);
    azure.wait(5);
    assert!(azure.ledger("firewalls").is_empty());
}

#[test]
fn prices_are_paged_and_want_no_credentials() {
    let azure = Signer::new("azure");
    let first = "https://prices.azure.com/api/retail/prices?$filter=armRegionName+eq+'westeurope'";
    let page = azure.send(http::Request::get(first), "").is(200);
    assert!(azure.ledger("hazards").is_empty());
    let next = text(&page["NextPageLink"]);
    assert!(next.starts_with("https://prices.azure.com:443/"));
    assert!(azure.read(&next).is(200)["NextPageLink"].is_null());
    assert!(azure.has_hazard("price list"));
}

#[test]
fn each_quirk_has_its_own_refusal() {
    let refusals = [
        ("no-subnet-join", 403, "LinkedAuthorizationFailed"),
        ("provider-unregistered", 409, "MissingSubscriptionRegistration"),
        ("group-deleted", 404, "ResourceGroupNotFound"),
        ("narrow-role", 201, "Creating"),
    ];
    for (name, status, words) in refusals {
        let azure = Signer::new("azure");
        azure.control("quirk", json!({"name": name}));
        create(&azure, &machine(&azure, "Delete")).refused(status, words);
        let skus = "providers/Microsoft.Compute/skus?api-version=2021-07-01";
        azure.read(&format!("{}/{skus}", subscription(&azure))).is(if name == "narrow-role" {
            403
        } else {
            200
        });
    }
}
