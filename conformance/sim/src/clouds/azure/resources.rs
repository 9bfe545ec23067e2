//! What a machine is put together from, each a resource with a life of its own.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::api::{Call, check_name, group_id, read_tags};
use super::catalogue::location;
use super::error::{Answer, Fault};
use super::{Azure, GROUP};
use crate::framework::{
    Bill, Fields, Labels, Rules, SECOND, WithHeader, World, empty_reply, json_reply,
};

/// How long a write to an address or a security group takes.
pub const UPDATE: u64 = 2 * SECOND;
const DELETION: u64 = 5 * SECOND;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Interface,
    Address,
    Firewall,
    Disk,
}

impl Kind {
    pub fn named(resource_type: &str) -> Option<Kind> {
        let all = [Kind::Interface, Kind::Address, Kind::Firewall, Kind::Disk];
        all.into_iter().find(|kind| kind.resource_type().eq_ignore_ascii_case(resource_type))
    }

    pub fn resource_type(self) -> &'static str {
        match self {
            Kind::Interface => "Microsoft.Network/networkInterfaces",
            Kind::Address => "Microsoft.Network/publicIPAddresses",
            Kind::Firewall => "Microsoft.Network/networkSecurityGroups",
            Kind::Disk => "Microsoft.Compute/disks",
        }
    }

    pub fn id(self, group: &str, name: &str) -> String {
        format!("{}/providers/{}/{name}", group_id(group), self.resource_type())
    }
}

pub struct Resource {
    pub kind: Kind,
    pub id: String,
    pub name: String,
    pub location: &'static str,
    pub tags: Labels,
    /// The id of an address's interface, or of the machine of an interface or a disk.
    pub holder: Option<String>,
    /// Whether its delete option is `Delete`, so that it goes when its machine does.
    pub goes_with_machine: bool,
    /// An address's public address, or an interface's private one.
    pub ip: String,
    pub links: Links,
    /// For which machine, and until when, a refused create keeps an interface.
    pub reserved: Option<(String, u64)>,
    pub rules: Rules,
    pub size_gb: u64,
    /// Until when it is being made or changed.
    pub updating_until: u64,
    pub revision: u64,
    position: u64,
    gone_at: Option<u64>,
}

/// What an interface refers to.
#[derive(Clone, Default)]
pub struct Links {
    pub configuration: String,
    pub subnet: String,
    pub firewall: Option<String>,
    pub address: Option<String>,
}

impl Resource {
    pub fn new(world: &mut World, kind: Kind, name: &str, location: &'static str) -> Resource {
        Resource {
            kind,
            id: kind.id(GROUP, name),
            name: name.to_owned(),
            location,
            tags: Labels::new(),
            holder: None,
            goes_with_machine: false,
            ip: match kind {
                Kind::Address => world.ids.public_ipv4(),
                Kind::Interface => world.ids.private_ipv4(),
                Kind::Firewall | Kind::Disk => String::new(),
            },
            links: Links::default(),
            reserved: None,
            rules: Rules::default(),
            size_gb: 30,
            updating_until: 0,
            revision: 1,
            position: world.ids.number(),
            gone_at: None,
        }
    }

    pub fn etag(&self) -> String {
        format!("W/\"{:08x}-0000-4000-8000-{:012x}\"", self.position, self.revision)
    }

    pub fn state(&self, world: &World) -> &'static str {
        match self.gone_at {
            Some(_) => "Deleting",
            None if world.now < self.updating_until => "Updating",
            None => "Succeeded",
        }
    }

    /// Refuses a write while another is under way.
    pub fn check_idle(&self, world: &World) -> Answer<()> {
        let message = format!("Another operation is updating resource {}.", self.id);
        match self.state(world) {
            "Succeeded" => Ok(()),
            "Updating" => Err(Fault::retryable("RetryableErrorDueToAnotherOperation", message)),
            _ => Err(Fault::new(409, "AnotherOperationInProgress", message)),
        }
    }

    /// Refuses an interface that is held or reserved for any machine but `machine`.
    pub fn check_free(&self, world: &World, machine: &str) -> Answer<()> {
        let (code, message) = match (&self.holder, &self.reserved) {
            (Some(holder), _) => (
                "NicInUse",
                format!("Network Interface {} is used by existing resource {holder}.", self.id),
            ),
            (_, Some((owner, until)))
                if world.now < *until && !owner.eq_ignore_ascii_case(machine) =>
            {
                let message = format!(
                    "Nic(s) in request is reserved for another Virtual Machine for 180 seconds. \
                     Please provide another nic(s) or retry after 180 seconds. Reserved VM: {owner}"
                );
                ("NicReservedForAnotherVm", message)
            }
            _ => return Ok(()),
        };
        Err(Fault::bad(code, message))
    }

    pub fn touch(&mut self, world: &mut World) {
        self.revision += 1;
        world.foreign.touch(&self.id);
    }

    pub fn show(&self, world: &World) -> Value {
        let mut shown = json!({
            "name": self.name, "id": self.id, "type": self.kind.resource_type(),
            "location": self.location,
        });
        let mut properties = match self.kind {
            Kind::Interface => self.interface_properties(),
            Kind::Address => self.address_properties(world),
            Kind::Firewall => self.firewall_properties(world),
            Kind::Disk => json!({
                "osType": "Linux", "creationData": {"createOption": "FromImage"},
                "diskSizeGB": self.size_gb,
                "diskState": if self.holder.is_some() { "Attached" } else { "Unattached" },
            }),
        };
        properties["provisioningState"] = json!(self.state(world));
        shown["properties"] = properties;
        if !self.tags.is_empty() {
            shown["tags"] = json!(self.tags);
        }
        match (self.kind, &self.holder) {
            (Kind::Disk, Some(machine)) => shown["managedBy"] = json!(machine),
            (Kind::Disk, None) => {}
            _ => shown["etag"] = json!(self.etag()),
        }
        if self.kind == Kind::Address {
            shown["sku"] = json!({"name": "Standard", "tier": "Regional"});
        }
        shown
    }
}

/// By id, in any letter case.
#[derive(Default)]
pub struct Resources(BTreeMap<String, Resource>);

impl Resources {
    pub fn add(&mut self, resource: Resource) {
        self.0.insert(resource.id.to_lowercase(), resource);
    }

    pub fn get(&self, id: &str) -> Option<&Resource> {
        self.0.get(&id.to_lowercase())
    }

    pub fn get_mut(&mut self, id: &str) -> Option<&mut Resource> {
        self.0.get_mut(&id.to_lowercase())
    }

    pub fn firewall_ids(&self) -> impl Iterator<Item = String> {
        self.0.values().filter(|it| it.kind == Kind::Firewall).map(|it| it.id.clone())
    }

    /// The interfaces that are behind a security group.
    fn behind<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a Resource> {
        self.0.values().filter(move |it| it.links.firewall.as_deref() == Some(id))
    }

    /// A resource that a request's body refers to.
    pub fn referenced(
        &self,
        world: &World,
        kind: Kind,
        id: &str,
        location: &str,
    ) -> Answer<&Resource> {
        let resource = self.get(id).filter(|it| it.kind == kind && it.location == location);
        let resource = resource.ok_or_else(|| Fault::reference(id))?;
        if resource.gone_at.is_some()
            || resource.revision == 1 && world.now < resource.updating_until
        {
            let message = format!(
                "Cannot proceed with operation because resource {id} is not in Succeeded state."
            );
            return Err(Fault::retryable("ReferencedResourceNotProvisioned", message));
        }
        Ok(resource)
    }

    pub fn set_holder(&mut self, id: &str, holder: Option<&str>) {
        if let Some(resource) = self.get_mut(id) {
            resource.holder = holder.map(String::from);
        }
    }

    /// Deletes or detaches the interface or the disk of a machine that has gone.
    pub fn release(&mut self, world: &mut World, id: &str) {
        self.set_holder(id, None);
        let Some(part) = self.get(id).filter(|part| part.goes_with_machine) else { return };
        let address = part.links.address.as_ref().and_then(|id| self.get(id));
        let address = address.filter(|it| it.goes_with_machine).map(|it| it.id.clone());
        for id in [id].into_iter().chain(address.as_deref()) {
            self.remove(world, id);
        }
    }

    pub fn sweep(&mut self, world: &mut World) {
        let due = self.0.values().filter(|it| it.gone_at.is_some_and(|at| at <= world.now));
        for id in due.map(|resource| resource.id.clone()).collect::<Vec<_>>() {
            self.remove(world, &id);
        }
    }

    fn remove(&mut self, world: &mut World, id: &str) {
        let Some(mut resource) = self.0.remove(&id.to_lowercase()) else { return };
        world.foreign.remove(&resource.id);
        resource.rules.replace(world, Vec::new());
        self.detach_from(id);
    }

    pub fn detach_from(&mut self, holder: &str) {
        for resource in self.0.values_mut() {
            resource.holder.take_if(|it| it.eq_ignore_ascii_case(holder));
        }
    }

    /// The disks and addresses that no machine holds.
    pub fn billing(&self, world: &World) -> Vec<Bill> {
        let bill = |resource: &Resource| {
            let interface = resource.holder.as_ref().and_then(|id| self.get(id));
            let kind = match resource.kind {
                Kind::Disk if resource.holder.is_none() => "disk",
                Kind::Address if interface.is_none_or(|it| it.holder.is_none()) => "address",
                _ => return None,
            };
            Some(Bill::labelled(kind, &resource.id, &resource.tags))
        };
        self.0.values().filter(|it| !world.foreign.contains(&it.id)).filter_map(bill).collect()
    }
}

impl Azure {
    pub fn list_resources(&self, call: &Call, id_prefix: &str) -> Answer {
        let mut all: Vec<_> = (self.resources.0.values())
            .filter(|resource| resource.id.starts_with(id_prefix))
            .map(|resource| (resource.position, resource))
            .collect();
        all.sort_by_key(|(position, _)| *position);
        call.page(all.into_iter(), 5, |resource| resource.show(call.world))
    }

    pub fn get_resource(&self, call: &Call, kind: Kind, id: &str) -> Answer {
        let name = id.rsplit('/').next().unwrap_or_default();
        let resource = self.resources.get(id);
        let resource = resource.ok_or_else(|| Fault::not_found(kind.resource_type(), name))?;
        let mut shown = resource.show(call.world);
        if call.request.param("$expand").is_some_and(|it| it.to_lowercase().contains("publicip"))
            && let Some(address) =
                resource.links.address.as_ref().and_then(|id| self.resources.get(id))
        {
            let configuration = &mut shown["properties"]["ipConfigurations"][0]["properties"];
            configuration["publicIPAddress"] = address.show(call.world);
        }
        let users: Vec<_> =
            self.resources.behind(&resource.id).map(|it| json!({"id": it.id})).collect();
        if !users.is_empty() {
            shown["properties"]["networkInterfaces"] = json!(users);
        }
        Ok(json_reply(200, &shown).with_header("etag", resource.etag()))
    }

    pub fn delete_resource(&mut self, call: &mut Call, id: &str) -> Answer {
        let Some(resource) = self.resources.get(id) else { return Ok(empty_reply(204)) };
        let user = self.resources.behind(&resource.id).next().map(|it| &it.id);
        if let Some(user) = resource.holder.as_ref().or(user) {
            let (status, code) = match resource.kind {
                Kind::Interface => (400, "NicInUse"),
                Kind::Address => (400, "PublicIPAddressCannotBeDeleted"),
                Kind::Firewall => (400, "InUseNetworkSecurityGroupCannotBeDeleted"),
                Kind::Disk => (409, "OperationNotAllowed"),
            };
            let message = format!("{id} cannot be deleted because it is in use by {user}.");
            return Err(Fault::new(status, code, message));
        }
        resource.check_free(call.world, "")?;
        if resource.gone_at.is_none() {
            resource.check_idle(call.world)?;
        }
        let (location, gone_at) =
            (resource.location, resource.gone_at.unwrap_or(call.world.after(DELETION)));
        if let Some(resource) = self.resources.get_mut(id) {
            resource.touch(call.world);
            resource.gone_at = Some(gone_at);
        }
        self.accepted(call, empty_reply(202), location, gone_at, None)
    }

    /// Checks what every PUT of a network resource has, and gives its location and tags.
    pub fn read_put(
        &self,
        call: &Call,
        kind: Kind,
        name: &str,
        body: &Fields,
    ) -> Answer<(&'static str, Labels)> {
        check_name(name, 80)?;
        let location = location(body.required("location")?)?;
        let existing = self.resources.get(&kind.id(GROUP, name));
        call.check_preconditions(existing.map(Resource::etag))?;
        if let Some(existing) = existing {
            check_same_location(name, existing.location, location)?;
            existing.check_idle(call.world)?;
        }
        Ok((location, read_tags(body)?))
    }

    /// Ends a PUT: makes the resource unless it exists, and changes it.
    pub fn upsert(
        &mut self,
        call: &mut Call,
        (kind, name): (Kind, &str),
        (location, tags): (&'static str, Labels),
        change: impl FnOnce(&mut World, &mut Resource),
    ) -> Answer {
        let (status, mut resource) =
            match self.resources.0.remove(&kind.id(GROUP, name).to_lowercase()) {
                Some(mut resource) => {
                    resource.touch(call.world);
                    (200, resource)
                }
                None => (201, Resource::new(call.world, kind, name, location)),
            };
        resource.tags = tags;
        resource.updating_until =
            call.world.after(if kind == Kind::Interface { 0 } else { UPDATE });
        change(call.world, &mut resource);
        let (reply, ends_at) =
            (json_reply(status, &resource.show(call.world)), resource.updating_until);
        self.resources.add(resource);
        self.accepted(call, reply, location, ends_at, None)
    }
}

pub fn check_same_location(name: &str, existing: &str, asked: &str) -> Answer<()> {
    let message = format!(
        "The resource '{name}' already exists in location '{existing}' in resource group \
         '{GROUP}'. A resource with the same name cannot be created in location '{asked}'."
    );
    if existing == asked {
        Ok(())
    } else {
        Err(Fault::new(409, "InvalidResourceLocation", message))
    }
}
