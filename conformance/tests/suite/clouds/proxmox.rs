use std::process::Command;
use std::time::Duration;

use geass_host::model::{ErrorKind, ListRequest, Machine, MachineRef, Result, State};
use serde_json::json;

use super::{Cloud, assert_says};

impl Cloud {
    async fn read_later(&self, machine: &Machine) -> Result<Machine> {
        tokio::time::sleep(Duration::from_secs(60)).await;
        self.connection.get(&MachineRef::new(&machine.id, "prod".parse().unwrap())).await
    }

    fn count_writes(&self, to: &str) -> usize {
        self.wire.writes.lock().unwrap().iter().filter(|it| it.url.ends_with(to)).count()
    }
}

#[tokio::test(start_paused = true)]
async fn verify_names_each_missing_privilege_and_refuses_an_old_release() {
    let cloud = Cloud::new("proxmox");
    assert_eq!(cloud.warnings().await, "");
    assert_says(
        &cloud.quirk("no-node-audit").warnings().await,
        "/nodes, the token lacks Sys.Audit",
    );
    let warnings = cloud.quirk("no-iso-deletion").warnings().await;
    assert_says(&warnings, "/storage/local, the token lacks Datastore.Allocate.");
    assert_says(&cloud.quirk("pool-only").warnings().await, "lacks VM.Allocate, VM.Audit");
    assert_says(&cloud.quirk("old-release").connection.verify().await.unwrap_err().message, "8.4");
}

#[tokio::test(start_paused = true)]
async fn a_token_that_cannot_see_vms_is_never_told_that_there_are_none() {
    let cloud = Cloud::new("proxmox");
    let machine = cloud.create(|_| {}).await.unwrap();
    let read = cloud.quirk("pool-only").read_later(&machine).await;
    let listed = cloud.connection.list(&ListRequest::new("prod".parse().unwrap())).await;
    let errors = [read.unwrap_err(), listed.unwrap_err(), cloud.create(|_| {}).await.unwrap_err()];
    assert_eq!(errors.map(|error| error.kind), [ErrorKind::Permission; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_seed_that_outlives_its_vm_is_listed_and_deleted() {
    let cloud = Cloud::new("proxmox");
    let machine = cloud.create(|_| {}).await.unwrap();
    cloud.delete_in_console(&machine).await;
    cloud.assert_only_its_disk_is_left_and_goes(&machine).await;
}

#[tokio::test(start_paused = true)]
async fn the_next_owner_of_a_vmid_is_not_taken_for_the_machine() {
    let cloud = Cloud::new("proxmox");
    let machine = cloud.quirk("vmid-reused").create(|_| {}).await.unwrap();
    cloud.delete_in_console(&machine).await;
    let foreign = cloud.ledger()["foreign"].take();
    assert_says(&foreign.to_string(), &machine.id["pve1/".len()..][..8]);
    cloud.assert_only_its_disk_is_left_and_goes(&machine).await;
    assert_eq!(cloud.read_later(&machine).await.unwrap().state, State::Gone);
    assert_eq!(cloud.ledger()["foreign"], foreign);
}

#[tokio::test(start_paused = true)]
async fn a_lost_race_for_a_vmid_and_a_busy_storage_are_tried_again() {
    let cloud = Cloud::new("proxmox");
    let machine = cloud.quirk("vmid-raced").quirk("storage-busy").create(|_| {}).await.unwrap();
    assert_eq!(cloud.read_later(&machine).await.unwrap().state, State::Running);
    assert_eq!(["/qemu", "/upload"].map(|to| cloud.count_writes(to)), [2, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_range_with_no_free_vmid_is_a_quota() {
    let range = [("vmidRange".to_owned(), "100-101".to_owned())];
    let refused = Cloud::new("proxmox").create(|request| request.settings.extend(range)).await;
    assert_eq!(refused.unwrap_err().kind, ErrorKind::Quota);
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_moved_keeps_its_id_and_is_deleted_with_the_seed_that_stayed() {
    let cloud = Cloud::new("proxmox");
    let machine =
        cloud.quirk("migrated").create(|it| it.region = Some("PVE2".into())).await.unwrap();
    let moved = cloud.read_later(&machine).await.unwrap();
    assert_eq!((&moved.id, moved.state, &*moved.region), (&machine.id, State::Running, "pve1"));
    assert_eq!(cloud.quirk("node-down").read_later(&machine).await.unwrap(), moved);
    cloud.control("quirk", json!({ "name": "node-down", "on": false }));
    cloud.delete(&machine).await;
    assert_eq!(cloud.billing(), json!([]));
}

#[tokio::test(start_paused = true)]
async fn a_machine_on_a_node_that_is_down_is_not_gone() {
    let cloud = Cloud::new("proxmox");
    let machine = cloud.create(|request| request.region = Some("PVE2".into())).await.unwrap();
    let error = cloud.quirk("node-down").read_later(&machine).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Unavailable);
    let regions = cloud.connection.regions().await.unwrap();
    assert_eq!(Vec::from_iter(regions.iter().filter(|it| it.available).map(|it| &it.id)), ["pve1"]);
}

#[tokio::test(start_paused = true)]
async fn a_protected_vm_and_one_with_a_persons_disk_go_on_running() {
    for (quirk, words) in [("protected", "turn Protection off"), ("added-disk", "disk-1 (scsi2)")] {
        let cloud = Cloud::new("proxmox");
        let machine = cloud.create(|_| {}).await.unwrap();
        let reference = MachineRef::new(&machine.id, "prod".parse().unwrap());
        assert_says(
            &cloud.quirk(quirk).connection.delete(&reference).await.unwrap_err().message,
            words,
        );
        assert_eq!(cloud.read_later(&machine).await.unwrap().state, State::Running);
    }
}

#[tokio::test(start_paused = true)]
async fn creates_side_by_side_take_no_more_memory_than_the_node_has() {
    let cloud = Cloud::new("proxmox");
    let create = |name: &'static str| {
        cloud.create(|it| (it.name, it.region) = (name.parse().unwrap(), Some("PVE2".into())))
    };
    // Of 16 GiB, Proxmox keeps 1 and a container uses 2.
    let answers = futures_util::future::join_all(["a", "b", "c", "d", "e"].map(create)).await;
    let refusals = Vec::from_iter(answers.into_iter().filter_map(Result::err).map(|it| it.kind));
    assert_eq!(refusals, [ErrorKind::Capacity; 2]);
    assert!(cloud.size("PVE2", "1vcpu-1gb").await.unwrap().available);
    assert!(!cloud.size("PVE2", "2vcpu-4gb").await.unwrap().available);
    assert_eq!(cloud.size("PVE2", "2vcpu-16gb").await, None);
}

#[tokio::test(start_paused = true)]
async fn a_template_gives_its_boot_disk_and_its_firmware() {
    for image in ["golden", "9000"] {
        let cloud = Cloud::new("proxmox");
        cloud.create(|request| request.image = Some(image.into())).await.unwrap();
        let held = cloud.inspect();
        let seen = json!([held["image"], held["diskGb"], held["settings"]["bios"]]);
        assert_eq!(seen, json!(["golden", 50, "ovmf"]));
    }
    let images = Cloud::new("proxmox").connection.images(None).await.unwrap();
    assert_eq!(images.len(), 4);
    assert!(images.iter().any(|it| it.id == "9000" && it.description == "Template golden"));
}

#[tokio::test(start_paused = true)]
async fn a_missing_image_or_storage_is_refused_with_the_cure_before_any_write() {
    let cloud = Cloud::new("proxmox");
    let storage = [("storage".to_owned(), "local".to_owned())];
    let refused = cloud.create(|request| request.settings.extend(storage)).await;
    assert_says(&refused.unwrap_err().message, "one of: local-lvm, tank");
    let refused = cloud.quirk("no-image").create(|_| {}).await;
    assert_says(
        &refused.unwrap_err().message,
        "pvesh create /nodes/pve1/storage/local/download-url",
    );
    assert_eq!(cloud.count_writes(""), 0);
}

#[tokio::test(start_paused = true)]
async fn real_readers_find_the_label_and_both_files_in_the_seed() {
    let cloud = Cloud::new("proxmox");
    cloud.create(|_| {}).await.unwrap();
    let writes = cloud.wire.writes.lock().unwrap();
    let body = &writes.iter().find(|it| it.url.ends_with("/upload")).unwrap().body;
    // The image starts with zeros, and is whole sectors.
    let image = &body[body.iter().position(|byte| *byte == 0).unwrap()..];
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &image[..image.len() / 2048 * 2048]).unwrap();

    let user_data = cloud.request(|_| {}).user_data;
    for (command, expected) in [
        ("blkid -p -o value -s LABEL -s TYPE ISO", "cidata\niso9660\n"),
        ("isoinfo -J -f -i ISO", "/meta-data\n/user-data\n"),
        ("isoinfo -J -x /user-data -i ISO", &user_data),
        ("bsdtar -xOf ISO user-data", &user_data),
    ] {
        let mut words =
            command.split(' ').map(|it| it.replace("ISO", file.path().to_str().unwrap()));
        match Command::new(words.next().unwrap()).args(words).output() {
            Ok(output) => {
                assert_eq!(String::from_utf8_lossy(&output.stdout), expected, "{output:?}")
            }
            Err(error) => println!("skipped: {command}: {error}"),
        }
    }
}
