//! Making a server. There is no idempotency key, and no name is unique.

use serde_json::json;

use super::api::{Error, Reply, scalar, unwrap, unwrap_list};
use super::catalogue::{DEFAULT_PLAN, PLANS, Plan, Template, ZONES};
use super::servers::Server;
use super::storages::Storage;
use super::{REGION, SIZE, UpCloud, labels};
use crate::framework::{
    Fields, Invalid, Labels, Machine, Request, Rules, SECOND, World, is_hostname, reply,
};

const BOOT_TIME: u64 = 30 * SECOND;
const MOST_CREATES_AT_ONCE: usize = 25;

const FIELDS: &str = "zone title hostname plan metadata firewall user_data login_user labels networking \
    ip_addresses storage_devices password_delivery simple_backup remote_access_enabled timezone nic_model boot_order";

fn machine(
    world: &mut World,
    hostname: &str,
    zone: &str,
    plan: &'static Plan,
    labels: Labels,
) -> Machine<Server> {
    let mut uuid = world.ids.uuid();
    uuid.replace_range(..2, "00");
    let server = Server {
        plan,
        title: hostname.into(),
        firewall_on: false,
        metadata: true,
        rules: Rules::default(),
        stopped_at: None,
    };
    Machine { labels, ..Machine::new(uuid, hostname, zone, plan.name, server) }
}

/// A running server that no request made, and its storage.
pub fn established(world: &mut World, name: &str, labels: Labels) -> (Machine<Server>, Storage) {
    let mut server = machine(world, name, REGION, DEFAULT_PLAN, labels.clone());
    server.public_ipv4 = Some(world.ids.public_ipv4());
    server.private_ipv4 = Some(world.ids.private_ipv4());
    let storage = Storage { server: Some(server.id.clone()), ..Storage::new(world, name, labels) };
    (server, storage)
}

/// The access and family of each address that a create asks for.
fn read_addresses(body: &Fields) -> Result<Vec<(&'static str, &'static str)>, Invalid> {
    let family = |address: &Fields| address.choice("family", "IPv4 IPv6", None);
    let mut addresses = Vec::new();
    if let Some(networking) = body.object("networking", "interfaces")? {
        for interface in unwrap_list(
            &networking,
            "interfaces",
            "interface",
            "type ip_addresses index source_ip_filtering bootable",
        )? {
            let access = interface.choice("type", "public utility", None)?;
            let listed = unwrap_list(&interface, "ip_addresses", "ip_address", "family")?;
            Invalid::unless(!listed.is_empty(), "ip_addresses", "is required")?;
            for address in listed {
                addresses.push((access, family(&address)?));
            }
        }
    } else if body.has("ip_addresses") {
        for address in unwrap_list(body, "ip_addresses", "ip_address", "access family")? {
            addresses.push((address.choice("access", "public utility", None)?, family(&address)?));
        }
    } else {
        addresses = vec![("public", "IPv4"), ("utility", "IPv4"), ("public", "IPv6")];
    }
    Ok(addresses)
}

fn read_disk(world: &mut World, body: &Fields) -> Result<(&'static Template, Storage), Error> {
    let devices = unwrap_list(
        body,
        "storage_devices",
        "storage_device",
        "action storage title size tier labels address type encrypted",
    )?;
    let [device] = devices.as_slice() else {
        return Err(Invalid::new("storage_devices", "must hold one device").into());
    };
    device.choice("action", "clone", None)?;
    let uuid = device.required("storage")?;
    let template = Template::find(uuid).ok_or_else(|| Error::missing("storage", uuid))?;
    let size_gb = match scalar(device, "size")?.as_str() {
        "" => Some(10),
        size => size.parse().ok().filter(|size| (10..=4096).contains(size)),
    };
    let size_gb = size_gb.ok_or_else(|| Invalid::new("size", "must be between 10 and 4096"))?;
    let tier = device.choice("tier", "hdd maxiops standard", Some("hdd"))?;
    let mut storage = Storage::new(world, device.required("title")?, labels::read_bare(device)?);
    if world.has_quirk("disk-labels-ignored") {
        storage.labels.clear();
    }
    Ok((template, Storage { size_gb, tier, ..storage }))
}

/// Whether the create has a root password made, and whether it gives an SSH key.
fn read_login(body: &Fields, template: &Template) -> Result<(bool, bool), Invalid> {
    let usual = if template.cloud_init { "no" } else { "yes" };
    let Some(login) = body.object("login_user", "username create_password ssh_keys")? else {
        return Ok((usual == "yes", false));
    };
    let keys = login
        .object("ssh_keys", "ssh_key")?
        .map(|it| it.required::<Vec<&str>>("ssh_key"))
        .transpose()?;
    Ok((
        login.choice("create_password", "yes no", Some(usual))? == "yes",
        keys.is_some_and(|keys| !keys.is_empty()),
    ))
}

impl UpCloud {
    fn check_room(&self, world: &World, plan: &Plan) -> Result<(), Error> {
        let being_made = self.servers.iter().filter(|server| world.now < server.ready_at).count();
        if world.throttled_for().is_some() || being_made >= MOST_CREATES_AT_ONCE {
            Err(Error::too_many_creates())
        } else if world.has_quirk("no-credits") {
            Err(Error::new(
                402,
                "INSUFFICIENT_CREDITS",
                "There are not enough credits to perform the requested action.",
            ))
        } else if world.switches.quota {
            Err(Error::new(
                403,
                "SERVER_CORE_LIMIT_REACHED",
                "Server core account quota limit reached.",
            ))
        } else if world.switches.stock_out && plan.name == SIZE {
            let message = "There are not enough server resources available in the specified zone to create the requested server.";
            Err(Error::new(409, "SERVER_RESOURCES_UNAVAILABLE", message))
        } else {
            Ok(())
        }
    }

    pub fn create_server(&mut self, world: &mut World, request: &Request) -> Reply {
        let body = unwrap(request.json()?, "server", FIELDS)?;
        let (zone, hostname, title): (&str, &str, String) =
            (body.required("zone")?, body.required("hostname")?, body.required("title")?);
        if !ZONES.contains(&zone) {
            return Err(Error::new(
                404,
                "ZONE_NOT_FOUND",
                format!("The zone {zone} does not exist."),
            ));
        }
        let valid = is_hostname(hostname)
            && hostname.len() <= 128
            && !hostname.contains(char::is_uppercase);
        Invalid::unless(
            valid,
            "hostname",
            "must be a host name in lower case, of at most 128 characters",
        )?;
        Invalid::unless(
            (1..=255).contains(&title.chars().count()),
            "title",
            "must be 1 to 255 characters",
        )?;
        let plan: &str = body.required("plan")?;
        let plan =
            PLANS.iter().find(|it| it.name == plan && it.is_current() && it.is_sold_in(zone));
        let plan = plan.ok_or_else(|| Invalid::new("plan", "is not offered in this zone"))?;
        let (labels, user_data): (_, String) =
            (labels::read_wrapped(&body)?, body.or_default("user_data")?);
        let firewall_on = body.choice("firewall", "on off", Some("off"))? == "on";
        let metadata = body.choice("metadata", "yes no", Some("no"))? == "yes";
        let console = body.choice("remote_access_enabled", "yes no", Some("no"))? == "yes";
        let backups =
            body.optional("simple_backup")?.is_some_and(|schedule: &str| schedule != "no");
        let addresses = read_addresses(&body)?;
        let (template, storage) = read_disk(world, &body)?;
        let (password, has_key) = read_login(&body, template)?;
        if template.cloud_init && !metadata {
            let message =
                "Metadata cannot be disabled when creating a server from a cloud-init template.";
            return Err(Error::new(409, "METADATA_DISABLED_ON_CLOUD-INIT", message));
        }
        self.check_room(world, plan)?;

        for (holds, sentence) in [
            (!firewall_on, "A server was made with its firewall off, so its rules do nothing."),
            (
                addresses.iter().any(|it| it.1 == "IPv6"),
                "A server was made with IPv6, which a create that names no interfaces gets.",
            ),
            (backups, "A server was made with backups, which bill."),
            (console, "A server was made with remote console access."),
            (password, "A server was made with a root password."),
            (
                !has_key && user_data.contains("ssh_authorized_keys"),
                "A server's SSH key was not in login_user, which a cloud-init template may need.",
            ),
            (
                plan.storage.is_some_and(|it| it.1 != storage.tier),
                "A disk was made in another tier than its plan's, so the plan does not cover it.",
            ),
        ] {
            world.hazard_if(holds, sentence);
        }
        let mut server = Machine {
            user_data,
            image: template.uuid.into(),
            ..machine(world, hostname, zone, plan, labels)
        };
        (server.detail.title, server.detail.firewall_on, server.detail.metadata) =
            (title, firewall_on, metadata);
        server.public_ipv4 =
            addresses.contains(&("public", "IPv4")).then(|| world.ids.public_ipv4());
        server.private_ipv4 =
            addresses.contains(&("utility", "IPv4")).then(|| world.ids.private_ipv4());
        server.boot(world, BOOT_TIME);
        self.storages.push(Storage {
            zone: zone.into(),
            server: Some(server.id.clone()),
            ..storage
        });
        let mut shown = self.show_server(world, &server);
        if password {
            shown["password"] = json!(world.ids.root_password());
        }
        self.servers.add(server);
        reply(202, "server", shown)
    }
}
