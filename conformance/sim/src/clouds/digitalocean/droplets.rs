//! Droplets. Names are not unique, and a new one is missing from reads for a while.

use serde_json::{Value, json};

use super::api::{Error, Reply, listing};
use super::catalogue::{self, CLOSED_REGION, DEFAULT_SIZE, IMAGES, Image, REGIONS, SIZES, Size};
use super::{DigitalOcean, REGION, tags};
use crate::framework::{
    Fields, Invalid, Machine, Request, SECOND, World, empty_reply, json_reply, labels_from_tags,
    reply, rfc3339,
};

const GET_LAG: u64 = 3 * SECOND;
const LIST_LAG: u64 = 15 * SECOND;
/// Under `delay-labels`. Tags are applied after the Droplet is made.
const TAG_LAG: u64 = 29 * SECOND;
/// A Droplet is `active` before it has an address.
const ACTIVE_TIME: u64 = 30 * SECOND;
const BOOT_TIME: u64 = 40 * SECOND;
const DELETE_TIME: u64 = 6 * SECOND;

/// A create action's id is its Droplet's plus this, which takes it past 31 bits as real ones are.
const ACTION_OFFSET: u64 = 3_000_000_000;

const CREATE_FIELDS: &str = "name region size image ssh_keys backups backup_policy ipv6 monitoring \
    tags user_data private_networking volumes vpc_uuid with_droplet_agent public_networking";

pub struct Droplet {
    pub tags: Vec<String>,
    size: &'static Size,
    image: &'static Image,
    region: &'static str,
    vpc: Option<String>,
}

impl Droplet {
    pub fn new(tags: Vec<String>) -> Droplet {
        Droplet { tags, size: DEFAULT_SIZE, image: &IMAGES[0], region: REGION, vpc: None }
    }

    pub fn vpc_uuid(&self) -> String {
        self.vpc.clone().unwrap_or_else(|| catalogue::default_vpc(self.region))
    }

    fn has_tag(&self, tag: &str) -> bool {
        self.tags.iter().any(|own| own.eq_ignore_ascii_case(tag))
    }
}

pub fn machine(world: &mut World, name: &str, droplet: Droplet) -> Machine<Droplet> {
    Machine {
        labels: labels_from_tags(&droplet.tags, ':'),
        image: droplet.image.slug.into(),
        public_ipv4: Some(world.ids.public_ipv4()),
        private_ipv4: Some(world.ids.private_ipv4()),
        ..Machine::new(world.ids.number(), name, droplet.region, droplet.size.slug, droplet)
    }
}

pub fn is_name(name: &str) -> bool {
    name.len() <= 255
        && name.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
        && name.ends_with(|c: char| c.is_ascii_alphanumeric())
}

fn status(world: &World, droplet: &Machine<Droplet>) -> &'static str {
    let booted = world.now >= droplet.ready_at;
    match droplet.fails_to_start {
        true if booted => "off",
        false if booted || world.has_passed(droplet.created_at, ACTIVE_TIME) => "active",
        _ => "new",
    }
}

fn is_tagged(world: &World, droplet: &Machine<Droplet>) -> bool {
    world.has_applied_labels(droplet.created_at, TAG_LAG)
}

fn show(world: &World, droplet: &Machine<Droplet>) -> Value {
    let detail = &droplet.detail;
    let networked = world.now >= droplet.ready_at;
    let addresses = [("private", &droplet.private_ipv4), ("public", &droplet.public_ipv4)];
    let v4 = addresses.iter().filter(|_| networked).filter_map(|(kind, address)| {
        Some(json!({"type": kind, "ip_address": address.as_ref()?, "netmask": "255.255.0.0", "gateway": "10.0.0.1"}))
    });
    let mut shown = json!({
        "id": droplet.number(), "name": droplet.name, "status": status(world, droplet),
        "memory": detail.size.memory_mb, "vcpus": detail.size.vcpus, "disk": detail.size.disk_gb,
        "locked": droplet.is_busy(world) || droplet.gone_at.is_some(), "kernel": null,
        "created_at": rfc3339(droplet.created_at), "features": [], "backup_ids": [],
        "next_backup_window": null, "snapshot_ids": [], "volume_ids": [],
        "image": detail.image.show(), "size": detail.size.show(world), "size_slug": detail.size.slug,
        "networks": {"v4": v4.collect::<Vec<_>>(), "v6": []},
        "region": catalogue::show_region(detail.region), "tags": if is_tagged(world, droplet) { &detail.tags[..] } else { &[] },
    });
    if networked {
        shown["vpc_uuid"] = json!(detail.vpc_uuid());
    }
    shown
}

fn show_create_action(world: &World, droplet: &Machine<Droplet>) -> Value {
    let ended = world.now >= droplet.ready_at;
    let outcome = if droplet.fails_to_start { "errored" } else { "completed" };
    json!({
        "id": droplet.number() + ACTION_OFFSET, "type": "create",
        "status": if ended { outcome } else { "in-progress" },
        "started_at": rfc3339(droplet.created_at), "completed_at": ended.then(|| rfc3339(droplet.ready_at)),
        "resource_id": droplet.number(), "resource_type": "droplet",
        "region": catalogue::show_region(&droplet.region), "region_slug": droplet.region,
    })
}

/// The size, image, region and VPC that a create asks for.
fn read_placement(body: &Fields) -> Result<Droplet, Error> {
    let invalid = |what| {
        Error::unprocessable(format!("You specified an invalid {what} for Droplet creation."))
    };
    let size: &str = body.required("size")?;
    let size = SIZES.iter().find(|known| known.slug == size).ok_or_else(|| invalid("size"))?;
    let image = match body.required::<&Value>("image")? {
        Value::String(slug) => Image::find(slug),
        id => Image::find(&id.to_string()),
    };
    let image = image.ok_or_else(|| invalid("image"))?;
    let region = body.optional("region")?.unwrap_or("nyc3");
    let region =
        REGIONS.into_iter().find(|known| *known == region).ok_or_else(|| invalid("region"))?;
    let vpc: Option<String> = body.optional("vpc_uuid")?;
    if vpc.as_ref().is_some_and(|id| !catalogue::vpcs().any(|vpc| vpc == (id.clone(), region))) {
        return Err(invalid("VPC"));
    }
    if !body.or_default::<Vec<&Value>>("ssh_keys")?.is_empty() {
        return Err(Error::new(
            403,
            "forbidden",
            "You are missing the required permission ssh_key:read.",
        ));
    }
    if !body.or_default::<Vec<&str>>("volumes")?.is_empty() {
        return Err(invalid("volume"));
    }
    Ok(Droplet { tags: Vec::new(), size, image, region, vpc })
}

impl DigitalOcean {
    pub fn droplet(&self, world: &World, id: &str) -> Result<&Machine<Droplet>, Error> {
        let droplet = self.droplets.get(id).filter(|it| world.has_passed(it.created_at, GET_LAG));
        droplet.ok_or_else(Error::not_found)
    }

    pub fn get_droplet(&self, world: &World, id: &str) -> Reply {
        reply(200, "droplet", show(world, self.droplet(world, id)?))
    }

    pub fn list_droplets(&self, world: &World, request: &Request) -> Reply {
        let (tag, name, kind) =
            (request.param("tag_name"), request.param("name"), request.param("type"));
        let alone =
            tag.is_none() || (request.params("tag_name").len() == 1 && name.or(kind).is_none());
        Invalid::unless(alone, "tag_name", "cannot be repeated or combined with name or type")?;
        let droplets = self.droplets.iter().filter(|droplet| {
            world.has_passed(droplet.created_at, LIST_LAG)
                && !world.switches.hidden_from_lists
                && name.is_none_or(|name| droplet.name.eq_ignore_ascii_case(name))
                && match tag {
                    Some(tag) => droplet.detail.has_tag(tag) && is_tagged(world, droplet),
                    None => droplet.detail.size.is_gpu() == (kind == Some("gpus")),
                }
        });
        listing(world, request, ("droplets", "tag_name name type"), droplets, |it| show(world, it))
    }

    pub fn create_droplet(&mut self, world: &mut World, request: &Request) -> Reply {
        let body = request.fields(CREATE_FIELDS)?;
        let name = body.required("name")?;
        if !is_name(name) {
            return Err(Error::unprocessable(
                "Only valid hostname characters are allowed. (a-z, A-Z, 0-9, . and -)",
            ));
        }
        let tags: Vec<&str> = body.or_default("tags")?;
        tags.iter().try_for_each(|tag| tags::check(tag))?;
        let user_data: String = body.or_default("user_data")?;
        Invalid::unless(user_data.len() <= 64 * 1024, "user_data", "is larger than 64 KiB")?;
        let (backups, ipv6) = (body.or_default("backups")?, body.or_default("ipv6")?);
        let agent = body.optional("with_droplet_agent")?.unwrap_or(true);
        let public = body.optional("public_networking")?.unwrap_or(true);
        let mut detail = read_placement(&body)?;
        if world.has_quirk("locked") {
            return Err(Error::new(403, "forbidden", "There is currently a lock on the account."));
        }
        if world.switches.quota {
            return Err(Error::unprocessable(
                "creating this/these droplet(s) will exceed your droplet limit",
            ));
        }
        if detail.region == CLOSED_REGION {
            return Err(Error::unprocessable("Region is not available"));
        }
        if !detail.size.can_be_had(world, detail.region) {
            return Err(Error::unprocessable("Size is not available in this region."));
        }

        world.hazard_if(backups, "A Droplet was made with backups, which bill.");
        world.hazard_if(ipv6, "A Droplet was made with IPv6.");
        world.hazard_if(agent, "A Droplet was made with the console agent, a second way to log in: with_droplet_agent defaults to true.");
        world.check_root_expiry(&user_data);
        detail.tags = tags.iter().map(|tag| self.tags.make(tag)).collect();
        let mut droplet = Machine { user_data, ..machine(world, name, detail) };
        droplet.public_ipv4.take_if(|_| !public);
        droplet.boot(world, BOOT_TIME);
        let action = droplet.number() + ACTION_OFFSET;
        let link = json!({"id": action, "rel": "create", "href": format!("/v2/actions/{action}")});
        let reply = json!({"droplet": show(world, &droplet), "links": {"actions": [link]}});
        self.droplets.add(droplet);
        Ok(json_reply(202, &reply))
    }

    pub fn delete_droplet(&mut self, world: &mut World, id: &str) -> Reply {
        if self.droplet(world, id)?.is_busy(world) {
            return Err(Error::unprocessable("Droplet already has a pending event."));
        }
        self.droplets.get_mut(id).ok_or_else(Error::not_found)?.delete(world, DELETE_TIME);
        Ok(empty_reply(204))
    }

    pub fn delete_by_tag(&mut self, world: &mut World, request: &Request) -> Reply {
        world.hazard(
            "DELETE /v2/droplets was sent without an id: it deletes every Droplet with a tag.",
        );
        let tag =
            request.param("tag_name").ok_or_else(|| Invalid::new("tag_name", "is required"))?;
        for droplet in self.droplets.iter_mut().filter(|droplet| droplet.detail.has_tag(tag)) {
            droplet.delete(world, DELETE_TIME);
        }
        Ok(empty_reply(204))
    }

    pub fn list_actions(&self, world: &World, request: &Request, id: &str) -> Reply {
        listing(world, request, ("actions", ""), [self.droplet(world, id)?], |it| {
            show_create_action(world, it)
        })
    }

    pub fn get_action(&self, world: &World, id: &str) -> Reply {
        let droplet = self.droplets.iter().find(|it| id.parse() == Ok(it.number() + ACTION_OFFSET));
        reply(200, "action", show_create_action(world, droplet.ok_or_else(Error::not_found)?))
    }
}
