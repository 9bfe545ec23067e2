use serde_json::{Value, json};

use crate::account::{Account, Reply, text, with};

const NODE: &str = "/api2/json/nodes/pve1";
const DISK: &str = "local-lvm:0,import-from=local:import/noble-server-cloudimg-amd64.qcow2";

fn create(account: &Account, changes: Value) -> Reply {
    let usual = json!({"vmid": 500, "name": "n1", "tags": "B;a"});
    account.post(&format!("{NODE}/qemu"), with(usual, changes))
}

fn data(account: &Account, path: &str) -> Value {
    account.get(path).is(200)["data"].take()
}

/// The exit status of the task, a minute later.
fn exit(account: &Account, started: Reply) -> String {
    let upid = text(&started.is(200)["data"]);
    account.wait(60);
    text(&data(account, &format!("{NODE}/tasks/{upid}/status"))["exitstatus"])
}

fn upload(account: &Account, parts: [&str; 2]) -> Reply {
    let body: String =
        parts.map(|part| format!("--b\r\nContent-Disposition: form-data; {part}\r\n")).concat();
    let request = account.request("POST", &format!("{NODE}/storage/local/upload"));
    account
        .send(request.header("content-type", "multipart/form-data; boundary=b"), body + "--b--\r\n")
}

#[test]
fn a_new_vm_is_nameless_until_its_task_ends_and_its_id_is_taken_at_once() {
    let account = Account::new("proxmox");
    let listed = || data(&account, "/api2/json/cluster/resources?type=vm")[3].take();
    create(&account, json!({"scsi0": DISK})).is(200);
    create(&account, json!({})).refused(500, "already exists");
    let bare =
        json!({"id": "qemu/500", "type": "qemu", "vmid": 500, "node": "pve1", "status": "unknown"});
    assert_eq!(listed(), with(bare.clone(), json!({"lock": "create"})));
    assert_eq!(
        exit(&account, account.delete(&format!("{NODE}/qemu/500?purge=1"))),
        "VM is locked (create)"
    );
    assert_eq!((&listed()["name"], &listed()["tags"]), (&json!("n1"), &json!("a;b")));
}

#[test]
fn the_list_has_the_tags_at_once_and_the_name_and_state_late() {
    let account = Account::new("proxmox");
    let listed = |key: &str| data(&account, "/api2/json/cluster/resources?type=vm")[3][key].take();
    create(&account, json!({})).is(200);
    account.wait(1);
    assert_eq!(
        ["tags", "name", "status"].map(listed),
        [json!("a;b"), Value::Null, json!("unknown")]
    );
    account.wait(10);
    account.post(&format!("{NODE}/qemu/500/status/start"), json!({})).is(200);
    account.wait(5);
    assert_eq!(listed("status"), "stopped");
    account.wait(10);
    assert_eq!(listed("status"), "running");
}

#[test]
fn the_next_id_reserves_nothing_and_is_used_again() {
    let account = Account::new("proxmox");
    let (next, vm) = (|| data(&account, "/api2/json/cluster/nextid"), format!("{NODE}/qemu/102"));
    assert_eq!([next(), next()], ["102", "102"]);
    assert_eq!(exit(&account, create(&account, json!({"vmid": 102}))), "OK");
    assert_eq!(next(), "103");
    let start = || exit(&account, account.post(&format!("{vm}/status/start"), json!({})));
    assert_eq!([start(), start()], ["OK", "VM 102 already running"]);
    account.get(&format!("{vm}/agent/network-get-interfaces")).refused(500, "No QEMU guest agent");
    account.delete(&vm).refused(500, "is running");
    assert_eq!(exit(&account, account.post(&format!("{vm}/status/stop"), json!({}))), "OK");
    assert_eq!(exit(&account, account.delete(&vm)), "WARNINGS: 1");
    account.get(&format!("{vm}/config")).refused(500, "does not exist");
    assert_eq!(next(), "102");
}

#[test]
fn bad_input_and_a_stale_digest_are_refused() {
    let account = Account::new("proxmox");
    account.send(http::Request::get("/api2/json/version"), "").is(401);
    create(&account, json!({"tags": "a=b"})).refused(400, "tags");
    create(&account, json!({"cicustom": "x"})).refused(400, "not defined in schema");
    create(&account, json!({"net0": "virtio,bridge=vmbr9"})).refused(403, "SDN.Use");
    account.json("DELETE", &format!("{NODE}/qemu/500"), json!({})).is(501);
    exit(&account, create(&account, json!({})));
    let config = format!("{NODE}/qemu/500/config");
    let change = json!({"onboot": 1, "digest": data(&account, &config)["digest"]});
    account.json("PUT", &config, change.clone()).is(200);
    account.json("PUT", &config, change).refused(500, "checksum mismatch");
}

#[test]
fn an_upload_needs_its_parts_in_order_and_bills_until_it_is_deleted() {
    let account = Account::new("proxmox");
    let (kind, file) =
        ("name=\"content\"\r\n\r\niso", "name=\"filename\"; filename=\"a b.iso\"\r\n\r\nx");
    upload(&account, [file, kind]).is(501);
    assert_eq!(exit(&account, upload(&account, [kind, file])), "OK");
    assert_eq!(account.billing(), ["disk "]);
    assert!(text(&account.ledger("hazards")[0]).contains("no seed"));
    for _twice in 0..2 {
        let deletion = account.delete(&format!("{NODE}/storage/local/content/local:iso/a_b.iso"));
        assert_eq!(exit(&account, deletion), "OK");
        assert!(account.billing().is_empty());
    }
}
