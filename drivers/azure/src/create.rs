//! Azure can make the interface and the address inside the machine's own PUT, but then they have no
//! tags, and a failed create strands them. So they are made first.

use geass_sdk::prelude::*;

use crate::api::{ADDRESS, DISK, Group, INTERFACE, Kind, MACHINE, Resource};
use crate::firewalls::Firewall;
use crate::{machines, parts, sizes};

const ADMIN: &str = "geass";

fn image(group: &Group, request: &CreateRequest) -> Result<Value> {
    let offer = sizes::offer(group, request.region()?, &request.size)?;
    if request.spot && !offer.spot {
        return Err(Error::invalid(format!("{} is not sold as a spot machine", request.size)));
    }
    let sku = match offer.arch {
        Arch::Arm64 => "server-arm64",
        _ if offer.first_generation_only => "server-gen1",
        _ => "server",
    };
    let version = request.required_setting("imageVersion")?;
    let ubuntu = format!("Canonical:ubuntu-24_04-lts:{sku}:{version}");
    let image = request.image.as_deref().unwrap_or(&ubuntu);
    let starts = |prefix: &str| image.to_ascii_lowercase().starts_with(prefix);
    match image.split(':').collect::<Vec<_>>()[..] {
        _ if starts("/communitygalleries/") => Ok(json!({ "communityGalleryImageId": image })),
        _ if starts("/sharedgalleries/") => Ok(json!({ "sharedGalleryImageId": image })),
        _ if starts("/subscriptions/") => Ok(json!({ "id": image })),
        [publisher, offer, sku, version] => {
            Ok(json!({ "publisher": publisher, "offer": offer, "sku": sku, "version": version }))
        }
        _ => Err(Error::invalid(format!(
            "{image} is not an image; write publisher:offer:sku:version, or an image's resource id"
        ))),
    }
}

/// Azure wants a key or a password. With no key, it gets a password that nobody keeps.
fn os_profile(request: &CreateRequest) -> Value {
    let path = format!("/home/{ADMIN}/.ssh/authorized_keys");
    let usable = |key: &&String| key.starts_with("ssh-rsa ") || key.starts_with("ssh-ed25519 ");
    let key = request.authorized_keys.iter().find(usable);
    json!({
        "computerName": request.name,
        "adminUsername": ADMIN,
        "adminPassword": key.is_none().then(|| format!("Aa1-{}", text::hex(&host::random(24)))),
        "customData": text::base64(&request.user_data),
        "linuxConfiguration": {
            "disablePasswordAuthentication": key.is_some(),
            "ssh": key.map(|key| json!({ "publicKeys": [{ "path": path, "keyData": key }] })),
        },
    })
}

/// The interface and the address that an earlier try left, where this one can use them.
fn reusable(group: &Group, request: &CreateRequest) -> Result<[Option<Resource>; 2]> {
    let mut found = [None, None, None];
    let mut in_the_way = false;
    for (slot, kind) in found.iter_mut().zip(parts::KINDS) {
        let Some(part) = group.get(kind, &parts::name(kind, &request.name))? else { continue };
        if !request.is_for(&part.tags) {
            return Err(Error::conflict(format!(
                "{} lacks this cluster's tags; choose another name for the machine",
                part.id
            )));
        }
        in_the_way |=
            kind == DISK || part.location != request.region()? || part.provisioning() == "Deleting";
        *slot = Some(part);
    }
    let [interface, address, _] = found;
    if !in_the_way {
        return Ok([interface, address]);
    }
    if parts::clear(group, &request.cluster, &request.name)? {
        return Ok([None, None]);
    }
    let message = format!("what is left of an earlier {} is still being deleted", request.name);
    Err(Error::unavailable(message).with_retry_after(Duration::from_secs(15)))
}

fn make(
    group: &Group,
    request: &CreateRequest,
    image: &Value,
    firewall: &str,
    [old_interface, old_address]: [Option<Resource>; 2],
) -> Result<Resource> {
    let (location, tags) = (request.region()?, &request.labels);
    let part = |kind: Kind, old: Option<Resource>, body: Value| {
        let part = match old {
            Some(own) if own.tags == *tags && own.provisioning() != "Failed" => own,
            old => group.put(kind, &parts::name(kind, &request.name), old.as_ref(), &body)?,
        };
        group.settled(kind, part).map(|part| part.id)
    };

    let properties =
        json!({ "publicIPAllocationMethod": "Static", "publicIPAddressVersion": "IPv4" });
    let sku = json!({ "name": "Standard" });
    let body = json!({ "location": location, "tags": tags, "sku": sku, "properties": properties });
    let address = part(ADDRESS, old_address, body)?;

    let properties = json!({
        "networkSecurityGroup": { "id": firewall },
        "ipConfigurations": [{ "name": "primary", "properties": {
            "subnet": { "id": request.required_setting("subnetId")? },
            "privateIPAllocationMethod": "Dynamic",
            "publicIPAddress": { "id": address, "properties": { "deleteOption": "Delete" } },
        }}],
    });
    let body = json!({ "location": location, "tags": tags, "properties": properties });
    let interface = part(INTERFACE, old_interface, body)?;

    let properties = json!({
        "hardwareProfile": { "vmSize": request.size },
        "osProfile": os_profile(request),
        "storageProfile": {
            "imageReference": image,
            "osDisk": {
                "name": parts::name(DISK, &request.name),
                "createOption": "FromImage",
                "deleteOption": "Delete",
                "diskSizeGB": request.number::<u32>("diskGb")?,
                "managedDisk": { "storageAccountType": "StandardSSD_LRS" },
            },
        },
        "networkProfile": { "networkInterfaces": [
            { "id": interface, "properties": { "primary": true, "deleteOption": "Delete" } },
        ]},
        "priority": request.spot.then_some("Spot"),
        // By default an evicted machine keeps its disk, which bills.
        "evictionPolicy": request.spot.then_some("Delete"),
        "billingProfile": request.spot.then(|| json!({ "maxPrice": -1 })),
    });
    let body = json!({ "location": location, "tags": tags, "properties": properties });
    group.put(MACHINE, &request.name, None, &body)
}

pub fn create(group: &Group, request: &CreateRequest) -> Result<Created> {
    let find = || {
        let found = machines::read(group, &request.name)?;
        found.map(|vm| request.found(machines::with_addresses(group, &vm)?)).transpose()
    };
    if let Some(created) = find()? {
        return Ok(created);
    }
    let image = image(group, request)?;
    let old = reusable(group, request)?;
    let firewall = match request.setting("nsgId") {
        Some(own) => own.to_owned(),
        None => Firewall::lock(group, request.region()?, &firewall::desired(request)).ensure()?,
    };
    match make(group, request, &image, &firewall, old) {
        Ok(vm) => Ok(request.made(machines::bare(group, &vm))),
        // Somebody else wrote between the look and the write.
        Err(raced) if raced.status == 412 => find()?.ok_or(raced.with_kind(ErrorKind::Unavailable)),
        Err(error) if error.is_temporary() => Err(error),
        Err(refusal) => match parts::clear(group, &request.cluster, &request.name) {
            Ok(true) => Err(refusal),
            _ => Err(refusal.with_advice(format!(
                "its interface or address may be left, listed as machine {}: create or delete that",
                request.name
            ))),
        },
    }
}
