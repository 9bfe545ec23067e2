//! Servers. A create that answers 201 can still leave one that is off, and bills.

use serde_json::{Value, json};

use super::addresses::PrimaryIp;
use super::api::{Error, Reply, Selector, listing, read_labels};
use super::catalogue::{
    DEFAULT_IMAGE, DEFAULT_LOCATION, DEFAULT_TYPE, Image, Location, ServerType,
};
use super::firewalls::Resource;
use super::{Hetzner, USERS_NETWORK};
use crate::framework::{
    Fields, Invalid, Labels, Machine, Request, SECOND, World, is_hostname, json_reply, reply,
    rfc3339,
};

const LOCKED_TIME: u64 = 2 * SECOND;
const CREATE_TIME: u64 = 12 * SECOND;
const BOOT_TIME: u64 = 25 * SECOND;
const POWER_ON_TIME: u64 = 10 * SECOND;
const DELETE_TIME: u64 = 5 * SECOND;

const CREATE_FIELDS: &str = "name location server_type start_after_create image placement_group \
    ssh_keys volumes networks firewalls user_data labels automount public_net";

pub struct Server {
    pub server_type: &'static ServerType,
    pub image: &'static Image,
    pub ipv4: Option<PrimaryIp>,
    location: &'static Location,
    ipv6_id: Option<u64>,
}

fn machine(world: &mut World, name: &str, labels: Labels, server: Server) -> Machine<Server> {
    Machine {
        labels,
        image: server.image.name.into(),
        public_ipv4: server.ipv4.as_ref().map(|ip| ip.address.clone()),
        ..Machine::new(
            world.ids.number(),
            name,
            server.location.name,
            server.server_type.name,
            server,
        )
    }
}

/// A running server that no request made.
pub fn established(world: &mut World, name: &str, labels: Labels) -> Machine<Server> {
    let (server_type, image, location) = (DEFAULT_TYPE, DEFAULT_IMAGE, DEFAULT_LOCATION);
    let ipv4 = Some(PrimaryIp::new(world, location));
    machine(world, name, labels, Server { server_type, image, ipv4, location, ipv6_id: None })
}

fn status(world: &World, server: &Machine<Server>) -> &'static str {
    match () {
        () if server.gone_at.is_some() => "deleting",
        () if server.is_running(world) => "running",
        () if world.now >= server.ready_at => "off",
        () if world.has_passed(server.created_at, CREATE_TIME) => "starting",
        () => "initializing",
    }
}

fn check_network(id: u64, location: &Location) -> Result<(), Error> {
    if id != USERS_NETWORK {
        return Err(Error::not_found("network"));
    }
    if location.network_zone != "eu-central" {
        let message = "no subnet of the network is in the server's network zone";
        return Err(Error::new(422, "no_subnet_available", message));
    }
    Ok(())
}

/// The type, image and location that a create asks for.
fn read_placement(world: &World, body: &Fields) -> Result<Server, Error> {
    let server_type = ServerType::find(body.required("server_type")?)
        .ok_or_else(|| Invalid::new("server_type", "unknown server type"))?;
    let image = Image::find(body.required("image")?, server_type.is_arm())
        .ok_or_else(|| Invalid::new("image", "unknown image"))?;
    let fits = image.is_arm() == server_type.is_arm();
    Invalid::unless(fits, "image", "image and server type have different architectures")?;
    let location = match body.optional("location")? {
        Some(name) => {
            Location::find(name).ok_or_else(|| Invalid::new("location", "unknown location"))?
        }
        None => server_type
            .locations()
            .find(|it| server_type.is_in_stock(world, it))
            .unwrap_or(DEFAULT_LOCATION),
    };
    if !server_type.locations().any(|sold| sold.name == location.name) {
        let message = "unsupported location for server type";
        return Err(Error::new(422, "invalid_input", message).with(json!({})));
    }
    Ok(Server { server_type, image, location, ipv4: None, ipv6_id: None })
}

impl Hetzner {
    pub fn server(&self, id: &str) -> Result<&Machine<Server>, Error> {
        self.servers.get(id).ok_or_else(|| Error::not_found("server"))
    }

    fn unlocked_server(&mut self, world: &World, id: &str) -> Result<&mut Machine<Server>, Error> {
        let server = self.servers.get_mut(id).ok_or_else(|| Error::not_found("server"))?;
        if server.is_busy(world)
            || server.gone_at.is_some()
            || !world.has_passed(server.created_at, LOCKED_TIME)
        {
            let message = "cannot perform operation because server is locked";
            return Err(Error::new(423, "locked", message));
        }
        Ok(server)
    }

    fn check_server_name(&self, name: &str) -> Result<(), Error> {
        Invalid::unless(is_hostname(name), "name", "Name must be a valid hostname.")?;
        if self.servers.iter().any(|server| server.name == name) {
            return Err(Error::not_unique("name", "server name is already used"));
        }
        Ok(())
    }

    pub fn show_server(&self, world: &World, server: &Machine<Server>) -> Value {
        let detail = &server.detail;
        let ipv4 = detail.ipv4.as_ref().map(
            |ip| json!({"id": ip.id, "ip": ip.address, "blocked": false, "dns_ptr": "static.example.test"}),
        );
        let ipv6 = detail.ipv6_id.map(
            |id| json!({"id": id, "ip": format!("2001:db8:0:{:x}::/64", id % 0x10000), "blocked": false, "dns_ptr": []}),
        );
        let firewalls = self.firewalls.iter().filter(|firewall| firewall.covers(server));
        let firewalls: Vec<_> =
            firewalls.map(|it| json!({"id": it.id, "status": "applied"})).collect();
        // Attaching the network is a later step of the create.
        let attached =
            server.private_ipv4.iter().filter(|_| status(world, server) != "initializing");
        let private_net: Vec<_> = attached
            .map(|ip| json!({"network": USERS_NETWORK, "ip": ip, "alias_ips": [], "mac_address": "86:00:00:2a:7d:e0"}))
            .collect();
        json!({
            "id": server.number(), "name": server.name, "status": status(world, server),
            "created": rfc3339(server.created_at), "labels": server.labels,
            "public_net": {"ipv4": ipv4, "ipv6": ipv6, "floating_ips": [], "firewalls": firewalls},
            "private_net": private_net, "server_type": detail.server_type.show(world),
            "location": detail.location.show(), "image": detail.image.show(), "iso": null,
            "rescue_enabled": false, "locked": server.is_busy(world), "backup_window": null,
            "outgoing_traffic": 0, "ingoing_traffic": 0, "included_traffic": 0,
            "protection": {"delete": false, "rebuild": false}, "volumes": [], "load_balancers": [],
            "primary_disk_size": detail.server_type.disk_gb, "placement_group": null,
        })
    }

    pub fn list_servers(&self, world: &World, request: &Request) -> Reply {
        let selector = Selector::of(request)?;
        let servers = self.servers.iter().filter(|server| {
            request.admits("name", &server.name)
                && selector.matches(&server.labels)
                && request.admits("status", status(world, server))
        });
        let list = ("servers", "name label_selector status");
        listing(world, request, list, servers, |server| self.show_server(world, server))
    }

    /// Checks what a create refers to, and returns its firewalls.
    fn check_references(&self, body: &Fields) -> Result<Vec<u64>, Error> {
        if !body.or_default::<Vec<&Value>>("ssh_keys")?.iter().all(|key| self.has_key(key)) {
            return Err(Error::not_found("ssh_key"));
        }
        if !body.or_default::<Vec<u64>>("volumes")?.is_empty() {
            return Err(Error::not_found("volume"));
        }
        if body.has("placement_group") {
            return Err(Error::not_found("placement_group"));
        }
        let firewalls = body.objects("firewalls", "firewall")?;
        Invalid::unless(firewalls.len() <= 5, "firewalls", "must hold at most 5 firewalls")?;
        let id =
            |item: &Fields| Ok(self.firewall(&item.required::<u64>("firewall")?.to_string())?.id);
        firewalls.iter().map(id).collect()
    }

    pub fn create_server(&mut self, world: &mut World, request: &Request) -> Reply {
        let body = request.fields(CREATE_FIELDS)?;
        let name = body.required("name")?;
        let labels = read_labels(&body)?.unwrap_or_default();
        let user_data: String = body.or_default("user_data")?;
        Invalid::unless(
            user_data.len() <= 32768,
            "user_data",
            "Length must be between 0 and 32768.",
        )?;
        let start = body.optional("start_after_create")?.unwrap_or(true);
        let has_key = !body.or_default::<Vec<&Value>>("ssh_keys")?.is_empty();
        let mut detail = read_placement(world, &body)?;
        let firewalls = self.check_references(&body)?;
        let networks: Vec<u64> = body.or_default("networks")?;
        networks.iter().try_for_each(|id| check_network(*id, detail.location))?;
        let (mut ipv4, mut ipv6, mut chosen_ip) = (true, true, None);
        if let Some(public) = body.object("public_net", "enable_ipv4 enable_ipv6 ipv4 ipv6")? {
            ipv4 = public.optional("enable_ipv4")?.unwrap_or(true);
            ipv6 = public.optional("enable_ipv6")?.unwrap_or(true);
            if let Some(id) = public.optional::<u64>("ipv4")? {
                let spare = self.spare_ips.iter().position(|ip| ip.id == id);
                chosen_ip = Some(spare.ok_or_else(|| Error::not_found("primary_ip"))?);
            }
        }
        let connected = ipv4 || ipv6 || !networks.is_empty();
        Invalid::unless(connected, "public_net", "a server needs a public or a private network")?;
        self.check_server_name(name)?;
        if world.switches.quota {
            let error = Error::new(403, "resource_limit_exceeded", "server limit exceeded");
            return Err(error.with(json!({"limits": [{"name": "server_limit"}]})));
        }
        if !detail.server_type.is_in_stock(world, detail.location) {
            return Err(Error::new(412, "resource_unavailable", "error during placement"));
        }

        world.hazard_if(
            ipv6,
            "A server was made with IPv6: public_net.enable_ipv6 defaults to true.",
        );
        if !has_key {
            world.check_root_expiry(&user_data);
        }
        detail.ipv4 = match chosen_ip {
            Some(index) => Some(self.spare_ips.remove(index))
                .inspect(|ip| world.foreign.touch(&ip.ledger_id())),
            None => ipv4.then(|| PrimaryIp::new(world, detail.location)),
        };
        detail.ipv6_id = ipv6.then(|| world.ids.number());
        let mut server = Machine { user_data, ..machine(world, name, labels, detail) };
        server.private_ipv4 = (!networks.is_empty()).then(|| world.ids.private_ipv4());
        server.boot(world, if start { BOOT_TIME } else { CREATE_TIME });
        for firewall in self.firewalls.iter_mut().filter(|it| firewalls.contains(&it.id)) {
            firewall.applied_to.push(Resource::Server(server.number()));
        }

        let resource = ("server", server.number());
        let action = self.actions.start(world, "create_server", resource, CREATE_TIME, false);
        let mut next_actions = Vec::new();
        if !networks.is_empty() {
            next_actions.push(self.actions.start(
                world,
                "attach_to_network",
                resource,
                CREATE_TIME,
                false,
            ));
        }
        if start {
            next_actions.push(self.actions.start(
                world,
                "start_server",
                resource,
                BOOT_TIME,
                server.fails_to_start,
            ));
        }
        server.fails_to_start |= !start;
        let reply = json!({
            "server": self.show_server(world, &server), "action": action, "next_actions": next_actions,
            "root_password": (!has_key).then(|| world.ids.root_password()),
        });
        self.servers.add(server);
        Ok(json_reply(201, &reply))
    }

    pub fn update_server(&mut self, world: &mut World, request: &Request, id: &str) -> Reply {
        let body = request.fields("name labels")?;
        let (name, labels) = (body.optional::<String>("name")?, read_labels(&body)?);
        if let Some(name) = &name
            && *name != self.server(id)?.name
        {
            self.check_server_name(name)?;
        }
        let server = self.unlocked_server(world, id)?;
        server.name = name.unwrap_or_else(|| server.name.clone());
        server.labels = labels.unwrap_or_else(|| server.labels.clone());
        server.touch(world);
        reply(200, "server", self.show_server(world, self.server(id)?))
    }

    pub fn delete_server(&mut self, world: &mut World, id: &str) -> Reply {
        let server = self.unlocked_server(world, id)?;
        server.delete(world, DELETE_TIME);
        let resource = ("server", server.number());
        reply(
            200,
            "action",
            self.actions.start(world, "delete_server", resource, DELETE_TIME, false),
        )
    }

    pub fn power_on(&mut self, world: &mut World, id: &str) -> Reply {
        let server = self.unlocked_server(world, id)?;
        if status(world, server) == "off" {
            server.fails_to_start = false;
            server.ready_at = world.after(POWER_ON_TIME);
            server.touch(world);
        }
        let resource = ("server", server.number());
        let action = self.actions.start(world, "start_server", resource, POWER_ON_TIME, false);
        Ok(json_reply(201, &json!({"action": action})))
    }

    pub fn attach_to_network(&mut self, world: &mut World, request: &Request, id: &str) -> Reply {
        let network = request.fields("network ip alias_ips ip_range")?.required("network")?;
        let server = self.unlocked_server(world, id)?;
        check_network(network, server.detail.location)?;
        if server.private_ipv4.is_some() {
            let message = "server is already attached to the network";
            return Err(Error::new(422, "server_already_attached", message));
        }
        server.private_ipv4 = Some(world.ids.private_ipv4());
        server.touch(world);
        let resource = ("server", server.number());
        let action = self.actions.start(world, "attach_to_network", resource, LOCKED_TIME, false);
        Ok(json_reply(201, &json!({"action": action})))
    }
}
