//! Makes a server. Nova makes its port and its boot volume, so one request buys all three.

use geass_sdk::prelude::*;

use crate::api::{Region, VERSION_HEADER};
use crate::networks::PublicAddress;
use crate::{addresses, flavors, groups, images, networks, servers, volumes};

/// The first version that takes a volume's type.
const VERSION_FOR_VOLUME_TYPE: &str = "compute 2.67";

pub fn launch(region: &Region, request: &CreateRequest) -> Result<Machine> {
    let flavor = flavors::find(region, &request.size)?;
    let image = images::find(region, request.image.as_deref(), flavor.arch())?;
    let volume = volumes::mapping(region, request, &flavor, &image)?;
    let attachment = networks::attachment(region, request)?;
    let mut metadata = request.labels.clone();
    match &attachment.public {
        PublicAddress::None => {}
        PublicAddress::Fixed => metadata.insert(servers::PUBLIC_ADDRESS, servers::FIXED),
        PublicAddress::Floating(network) => {
            addresses::check_quota(region)?;
            metadata.insert(servers::PUBLIC_ADDRESS, network);
        }
    }

    let searched = [labels::MANAGED, labels::CLUSTER, labels::POOL, labels::NODE];
    let mut searched: Labels =
        request.labels.iter().filter(|(key, _)| searched.contains(key)).collect();
    let security_groups = match request.setting("securityGroups") {
        Some(own) => {
            own.split(',').map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned).collect()
        }
        None => {
            let group = groups::ensure(region, &firewall::desired(request))?;
            searched.insert(groups::MEMBER, &group);
            vec![group]
        }
    };
    let body = json!({ "server": {
        "name": request.name,
        "flavorRef": flavor.id,
        "imageRef": volume.is_none().then_some(&image.id),
        "block_device_mapping_v2": volume.map(|volume| [volume]),
        "networks": [{ "uuid": attachment.network }],
        // A name may be an ID here.
        "security_groups": Vec::from_iter(security_groups.iter().map(|it| json!({ "name": it }))),
        "availability_zone": request.setting("availabilityZone"),
        "config_drive": request.flag("configDrive").then_some(true),
        "metadata": metadata,
        "tags": servers::tags(&searched),
        "user_data": text::base64(&request.user_data),
    } });
    let mut create = region.nova.post("/servers", &body);
    if request.setting("volumeType").is_some() {
        create = create.header(VERSION_HEADER, VERSION_FOR_VOLUME_TYPE);
    }
    let servers::Identified { id } = create.member("server")?;
    Ok(Machine::new(region.machine_id(&id), State::Pending, request.labels.clone())
        .region(&region.name)
        .size(flavor.name)
        .provider_id(servers::provider_id(&id))
        .incomplete(matches!(attachment.public, PublicAddress::Floating(_))))
}
