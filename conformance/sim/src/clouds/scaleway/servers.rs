//! Servers and their user data. A new server is stopped, and its name is not unique.

use serde_json::{Map, Value, json};

use super::api::{Error, Reply, check_project, date, is_asked_for, listing};
use super::catalogue::{DEFAULT_OFFER, Image, Offer, arch, default_group_id};
use super::volumes::Volume;
use super::{GB, PROJECT, REGION, Scaleway};
use crate::framework::{
    Fields, Invalid, Labels, Machine, Request, World, empty_reply, labels_from_tags, reply,
    tags_from_labels, text_reply,
};

const CREATE_FIELDS: &str = "name commercial_type image project tags dynamic_ip_required security_group \
    volumes routed_ip_enabled enable_ipv6 public_ip public_ips boot_type protected";

/// The size of an image, and so the least that a root volume can be.
const IMAGE_SIZE: u64 = 10 * GB;

pub struct Server {
    pub offer: &'static Offer,
    pub image: Image,
    pub tags: Vec<String>,
    pub group: String,
    pub user_data: Labels,
    pub power: Power,
    pub dynamic_ip: bool,
    pub has_started: bool,
    pub keeps_local_volumes: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Power {
    Stopped,
    Starting,
    Running,
    Stopping { until: u64, in_place: bool },
    StoppedInPlace,
}

impl Power {
    pub fn state(self) -> &'static str {
        match self {
            Power::Stopped => "stopped",
            Power::Starting => "starting",
            Power::Running => "running",
            Power::Stopping { .. } => "stopping",
            Power::StoppedInPlace => "stopped in place",
        }
    }

    pub fn allowed_actions(self) -> &'static [&'static str] {
        match self {
            Power::Stopped => &["poweron", "backup"],
            Power::Starting | Power::Stopping { .. } => &["stop_in_place", "backup"],
            Power::Running => &["poweroff", "terminate", "reboot", "stop_in_place", "backup"],
            Power::StoppedInPlace => &["poweron", "poweroff", "terminate", "backup"],
        }
    }
}

fn machine(
    world: &mut World,
    zone: &str,
    name: &str,
    offer: &'static Offer,
    image: Image,
    tags: Vec<String>,
) -> Machine<Server> {
    let labels = labels_from_tags(&tags, '=');
    let server = Server {
        offer,
        image,
        tags,
        group: default_group_id(zone),
        user_data: Labels::new(),
        power: Power::Stopped,
        dynamic_ip: true,
        has_started: false,
        keeps_local_volumes: false,
    };
    Machine {
        labels,
        image: image.label.into(),
        ..Machine::new(world.ids.uuid(), name, zone, offer.name, server)
    }
}

/// A running server that no request made, and its root volume.
pub fn established(world: &mut World, name: &str, labels: &Labels) -> (Machine<Server>, Volume) {
    let mut server =
        machine(world, REGION, name, DEFAULT_OFFER, Image::DEFAULT, tags_from_labels(labels, '='));
    (server.detail.power, server.detail.has_started) = (Power::Running, true);
    server.public_ipv4 = Some(world.ids.public_ipv4());
    let mut volume = Volume::new(world, REGION, name, false, IMAGE_SIZE);
    volume.server = Some(server.id.clone());
    (server, volume)
}

/// The image that a create asks for, and the name and size of the root volume to make from it.
fn read_root(body: &Fields, zone: &str, offer: &Offer) -> Result<(Image, String, u64), Error> {
    let nothing = json!({});
    let root = body
        .object("volumes", "0")?
        .map(|it| it.object("0", "size volume_type name boot"))
        .transpose()?
        .flatten();
    let root = root.map_or_else(|| Fields::open(&nothing), Ok)?;
    let kind = root.choice("volume_type", "l_ssd sbs_volume", Some(""))?;
    let field = "volumes.0.volume_type";
    Invalid::unless(
        kind != "l_ssd" || offer.local_gb > 0,
        field,
        "this commercial type has no local storage",
    )?;
    let reference = body.required("image")?;
    let image = Image::find(zone, reference, offer.arm, kind == "l_ssd")
        .ok_or_else(|| Error::not_found("instance_image", reference))?;
    Invalid::unless(
        image.boots(offer),
        "image",
        "the image is not compatible with the commercial type",
    )?;
    Invalid::unless(
        kind.is_empty() || image.local == (kind == "l_ssd"),
        field,
        "does not match the image's storage",
    )?;
    let (usual, most) = if image.local {
        (offer.local_gb * GB, offer.local_gb * GB)
    } else {
        (IMAGE_SIZE, 10_000 * GB)
    };
    let size = root.optional("size")?.unwrap_or(usual);
    let problem = format!("must be a multiple of 512 between {IMAGE_SIZE} and {most} bytes");
    Invalid::unless(
        (IMAGE_SIZE..=most).contains(&size) && size % 512 == 0,
        "volumes.0.size",
        &problem,
    )?;
    let name = root.optional("name")?.unwrap_or_else(|| format!("{}_volume_0", image.name));
    Ok((image, name, size))
}

fn show_public_ip(id: &str, address: &str, dynamic: bool) -> Value {
    json!({
        "id": id, "address": address, "dynamic": dynamic, "family": "inet", "gateway": "203.0.113.1",
        "netmask": "32", "provisioning_mode": "dhcp", "state": "attached", "tags": [],
    })
}

impl Scaleway {
    pub fn server(&self, zone: &str, id: &str) -> Result<&Machine<Server>, Error> {
        self.servers
            .get(id)
            .filter(|it| it.region == zone)
            .ok_or_else(|| Error::not_found("instance_server", id))
    }

    pub fn idle_server(
        &mut self,
        world: &World,
        zone: &str,
        id: &str,
    ) -> Result<&mut Machine<Server>, Error> {
        let server = self.servers.get_mut(id).filter(|it| it.region == zone);
        let server = server.ok_or_else(|| Error::not_found("instance_server", id))?;
        if server.is_busy(world) { Err(Error::transient(id, "snapshotting")) } else { Ok(server) }
    }

    pub fn show_server(&self, world: &World, server: &Machine<Server>) -> Value {
        let detail = &server.detail;
        let flexible = self.addresses.iter().filter(|it| it.server.as_ref() == Some(&server.id));
        let mut public_ips: Vec<_> =
            flexible.map(|it| show_public_ip(&it.id, &it.address, false)).collect();
        if public_ips.is_empty() {
            public_ips.extend(
                server.public_ipv4.iter().map(|address| show_public_ip(&server.id, address, true)),
            );
        }
        let volumes: Map<_, _> = self
            .volumes_of(&server.id)
            .zip(0..)
            .map(|(it, key)| (key.to_string(), it.show_in_server()))
            .collect();
        let failed = server.fails_to_start && world.now >= server.ready_at;
        json!({
            "id": server.id, "name": server.name, "hostname": server.name, "tags": detail.tags, "zone": server.region,
            "commercial_type": server.size, "arch": arch(detail.offer.arm), "image": detail.image.show(),
            "organization": PROJECT, "project": PROJECT, "boot_type": "local", "protected": false, "volumes": volumes,
            "state": detail.power.state(), "state_detail": if failed { "failed to allocate a node" } else { "" },
            "allowed_actions": detail.power.allowed_actions(), "public_ip": public_ips.first(), "public_ips": public_ips,
            "dynamic_ip_required": detail.dynamic_ip, "routed_ip_enabled": true, "enable_ipv6": false, "private_ip": null,
            "security_group": self.group_of(server).map(|it| json!({"id": it.id, "name": it.name})),
            "creation_date": date(server.created_at), "modification_date": date(server.created_at),
            "ipv6": null, "location": null, "placement_group": null, "maintenances": [], "private_nics": [],
            "end_of_service": false,
        })
    }

    pub fn list_servers(&self, world: &World, request: &Request, zone: &str) -> Reply {
        let servers = self.servers.iter().filter(|it| {
            it.region == zone
                && !world.switches.hidden_from_lists
                && is_asked_for(request, &it.name, &it.detail.tags)
                && request.admits("state", it.detail.power.state())
                && request.admits("commercial_type", &it.size)
        });
        let list = ("servers", "project name tags state commercial_type order");
        listing(world, request, list, servers, |server| self.show_server(world, server))
    }

    pub fn create_server(
        &mut self,
        world: &mut World,
        request: &Request,
        zone: &'static str,
    ) -> Reply {
        let body = request.fields(CREATE_FIELDS)?;
        check_project(&body)?;
        let (name, tags): (&str, _) = (body.required("name")?, body.or_default("tags")?);
        Invalid::unless(!name.is_empty(), "name", "is required")?;
        let offer =
            Offer::find(zone, body.required("commercial_type")?).filter(|it| !it.is_retired());
        let offer =
            offer.ok_or_else(|| Invalid::new("commercial_type", "is not sold in this zone"))?;
        let (image, volume_name, size) = read_root(&body, zone, offer)?;
        let group = body.optional("security_group")?.unwrap_or_else(|| default_group_id(zone));
        self.group(zone, &group)?;
        let mut addresses: Vec<&str> = body.or_default("public_ips")?;
        addresses.extend(body.optional::<&str>("public_ip")?);
        for id in &addresses {
            Invalid::unless(
                self.address(zone, id)?.server.is_none(),
                "public_ips",
                "is attached to another server",
            )?;
        }
        let dynamic_ip = body.optional("dynamic_ip_required")?.unwrap_or(true);
        let (ipv6, protected) = (body.or_default("enable_ipv6")?, body.or_default("protected")?);
        if world.switches.quota {
            let count = self.servers.iter().count();
            let details = json!([{"resource": format!("instances_{}", offer.name.to_lowercase().replace('-', "_")), "quota": count, "current": count}]);
            return Err(Error(
                403,
                json!({"type": "quotas_exceeded", "message": "quota(s) exceeded for this resource", "details": details}),
            ));
        }

        world.hazard_if(ipv6, "A server was made with IPv6.");
        world.hazard_if(protected, "A server was made protected from deletion.");
        let mut server = machine(world, zone, name, offer, image, tags);
        (server.detail.group, server.detail.dynamic_ip) = (group, dynamic_ip);
        server.boot(world, 0);
        server.ready_at = u64::MAX;
        let mut volume = Volume::new(world, zone, &volume_name, image.local, size);
        volume.server = Some(server.id.clone());
        self.volumes.push(volume);
        for address in self.addresses.iter_mut().filter(|it| addresses.contains(&it.id.as_str())) {
            address.server = Some(server.id.clone());
            world.foreign.touch(&address.ledger_id());
        }
        let shown = self.show_server(world, &server);
        self.servers.add(server);
        reply(201, "server", shown)
    }

    pub fn update_server(
        &mut self,
        world: &mut World,
        request: &Request,
        zone: &str,
        id: &str,
    ) -> Reply {
        let body = request.fields("name tags security_group")?;
        let (name, tags): (Option<String>, Option<Vec<String>>) =
            (body.optional("name")?, body.optional("tags")?);
        let group =
            body.object("security_group", "id name")?.map(|it| it.required("id")).transpose()?;
        let group = group.map(|id| self.group(zone, id)).transpose()?.map(|it| it.id.clone());
        let server = self.idle_server(world, zone, id)?;
        server.name = name.unwrap_or_else(|| server.name.clone());
        server.detail.group = group.unwrap_or_else(|| server.detail.group.clone());
        if let Some(tags) = tags {
            server.labels = labels_from_tags(&tags, '=');
            server.detail.tags = tags;
        }
        server.touch(world);
        reply(200, "server", self.show_server(world, self.server(zone, id)?))
    }

    pub fn get_user_data(&self, zone: &str, id: &str, key: &str) -> Reply {
        let text = self.server(zone, id)?.detail.user_data.get(key);
        Ok(text
            .map_or_else(|| empty_reply(404), |text| text_reply(200, "text/plain", text.as_str())))
    }

    pub fn set_user_data(
        &mut self,
        world: &mut World,
        request: &Request,
        zone: &str,
        id: &str,
        key: &str,
    ) -> Reply {
        let server = self.idle_server(world, zone, id)?;
        Invalid::unless(
            request.has_content_type("text/plain"),
            "content",
            "the Content-Type must be text/plain",
        )?;
        Invalid::unless(request.body.len() <= 127_998, "content", "is larger than 127998 bytes")?;
        let text = String::from_utf8_lossy(&request.body).into_owned();
        if key == "cloud-init" && text != server.user_data {
            if server.detail.has_started && !server.fails_to_start {
                world.hazard("A server's cloud-init was set after its first start, when nothing reads it any more.");
            } else {
                server.user_data.clone_from(&text);
            }
        }
        server.detail.user_data.insert(key.to_owned(), text);
        server.touch(world);
        Ok(empty_reply(204))
    }
}
