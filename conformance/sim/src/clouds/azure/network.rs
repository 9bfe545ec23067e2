//! Public addresses and network interfaces, made by their own PUT or inside a machine's.

use serde_json::{Value, json};

use super::api::Call;
use super::catalogue::subnet_id;
use super::error::{Answer, Fault};
use super::identity::JOIN;
use super::resources::{Kind, Links, Resource};
use super::{Azure, GROUP};
use crate::framework::{Fields, Invalid, World};

/// The members of any resource; those that a GET adds may be sent back.
pub const ENVELOPE: &str = "id name type etag location tags properties sku zones";

/// An interface that a machine's PUT describes.
pub struct InlineInterface<'a> {
    pub name: &'a str,
    pub links: Links,
    pub goes_with_machine: bool,
    /// The name of its address, and whether that goes with the machine.
    pub address: Option<(&'a str, bool)>,
}

impl Resource {
    pub fn address_properties(&self, world: &World) -> Value {
        let mut properties = json!({
            "publicIPAddressVersion": "IPv4", "publicIPAllocationMethod": "Static",
            "idleTimeoutInMinutes": 4, "ipTags": [],
        });
        if self.revision > 1 || world.now >= self.updating_until {
            properties["ipAddress"] = json!(self.ip);
        }
        if let Some(interface) = &self.holder {
            let id = format!("{interface}/ipConfigurations/{}", self.links.configuration);
            properties["ipConfiguration"] = json!({"id": id});
        }
        properties
    }

    pub fn interface_properties(&self) -> Value {
        let Links { configuration: name, subnet, firewall, address } = &self.links;
        let mut configuration = json!({
            "provisioningState": "Succeeded", "primary": true, "subnet": {"id": subnet},
            "privateIPAddress": self.ip, "privateIPAllocationMethod": "Dynamic",
            "privateIPAddressVersion": "IPv4",
        });
        if let Some(id) = address {
            configuration["publicIPAddress"] = json!({"id": id});
        }
        let id = format!("{}/ipConfigurations/{name}", self.id);
        let mut properties =
            json!({"ipConfigurations": [{"name": name, "id": id, "properties": configuration}]});
        for (member, id) in [("networkSecurityGroup", firewall), ("virtualMachine", &self.holder)] {
            if let Some(id) = id {
                properties[member] = json!({"id": id});
            }
        }
        properties
    }
}

/// Whether an object's `deleteOption` is `Delete`. The default is `Detach`.
pub fn deletes(properties: Option<Fields>) -> Result<bool, Invalid> {
    let option = properties.map(|it| it.choice("deleteOption", "Delete Detach", Some("Detach")));
    Ok(option.transpose()? == Some("Delete"))
}

/// Checks an address's description, and says whether it goes with its machine.
fn read_address(address: Fields) -> Answer<bool> {
    let sku = address.object("sku", "name tier")?;
    if sku.map(|sku| sku.optional("name")).transpose()?.flatten() != Some("Standard") {
        let message = "Cannot create more than 0 IPv4 Basic SKU public IP addresses for this \
                       subscription in this region.";
        return Err(Fault::bad("IPv4BasicSkuPublicIpCountLimitReached", message));
    }
    let properties = address.required::<Fields>("properties")?.only(
        "publicIPAllocationMethod publicIPAddressVersion idleTimeoutInMinutes deleteOption ipTags \
         provisioningState ipAddress ipConfiguration",
    )?;
    properties.choice("publicIPAddressVersion", "IPv4", Some("IPv4"))?;
    if properties.optional("publicIPAllocationMethod")? != Some("Static") {
        let message = "Standard sku publicIp must have AllocationMethod set to Static.";
        return Err(Fault::bad("StandardAndStandardV2SkuPublicIPAddressesMustBeStatic", message));
    }
    Ok(deletes(Some(properties))?)
}

pub fn only_one<'a>(parent: Fields<'a>, list: &str, known: &str) -> Result<Fields<'a>, Invalid> {
    match parent.objects(list, known)?.as_slice() {
        [one] => Ok(*one),
        _ => Err(Invalid::new(list, "must have exactly one item")),
    }
}

impl Azure {
    pub fn put_address(&mut self, call: &mut Call, name: &str) -> Answer {
        let body = call.request.fields(ENVELOPE)?;
        let common = self.read_put(call, Kind::Address, name, &body)?;
        let goes_with_machine = read_address(body)?;
        self.upsert(call, (Kind::Address, name), common, |_, address| {
            address.goes_with_machine |= goes_with_machine;
        })
    }

    pub fn put_interface(&mut self, call: &mut Call, name: &str) -> Answer {
        let body = call.request.fields(ENVELOPE)?;
        let common = self.read_put(call, Kind::Interface, name, &body)?;
        let id = Kind::Interface.id(GROUP, name);
        let (mut links, ip) = self.read_links(call, body.required("properties")?, common.0)?;
        let mut goes_with_machine = false;
        if let Some(public) = ip.optional::<Fields>("publicIPAddress")? {
            let address = self.resources.referenced(
                call.world,
                Kind::Address,
                public.required("id")?,
                common.0,
            )?;
            if let Some(other) = address.holder.as_ref().filter(|it| !it.eq_ignore_ascii_case(&id))
            {
                let message = format!("Resource {} is already allocated to {other}.", address.id);
                return Err(Fault::bad("PublicIPAddressInUse", message));
            }
            links.address = Some(address.id.clone());
            goes_with_machine = deletes(public.optional("properties")?)?;
        }
        if let Some(former) = self.resources.get(&id).and_then(|it| it.links.address.clone()) {
            self.resources.set_holder(&former, None);
        }
        if let Some(address) = links.address.as_ref().and_then(|id| self.resources.get_mut(id)) {
            address.holder = Some(id);
            address.links.configuration = links.configuration.clone();
            address.goes_with_machine |= goes_with_machine;
        }
        self.upsert(call, (Kind::Interface, name), common, |_, interface| interface.links = links)
    }

    /// Reads an interface's properties but for its address, and gives its IP configuration's.
    fn read_links<'a>(
        &self,
        call: &Call,
        properties: Fields<'a>,
        location: &str,
    ) -> Answer<(Links, Fields<'a>)> {
        properties.only(
            "ipConfigurations networkSecurityGroup primary deleteOption enableIPForwarding \
             enableAcceleratedNetworking provisioningState virtualMachine",
        )?;
        let configuration = only_one(properties, "ipConfigurations", ENVELOPE)?;
        let ip = configuration.required::<Fields>("properties")?.only(
            "subnet primary publicIPAddress publicIPAddressConfiguration privateIPAddress \
             privateIPAllocationMethod privateIPAddressVersion provisioningState",
        )?;
        let subnet: &str = ip.required::<Fields>("subnet")?.required("id")?;
        if !subnet.eq_ignore_ascii_case(&subnet_id(location)) {
            return Err(Fault::reference(subnet));
        }
        if call.world.has_quirk("no-subnet-join") {
            let message = format!(
                "The client has permission to write this resource; however, it does not have \
                 permission to perform action '{JOIN}' on the linked scope(s) '{subnet}'."
            );
            return Err(Fault::new(403, "LinkedAuthorizationFailed", message));
        }
        let mut links = Links {
            configuration: configuration.required("name")?,
            subnet: subnet_id(location),
            ..Links::default()
        };
        if let Some(firewall) = properties.optional::<Fields>("networkSecurityGroup")? {
            let id = firewall.required("id")?;
            let firewall = self.resources.referenced(call.world, Kind::Firewall, id, location)?;
            links.firewall = Some(firewall.id.clone());
        }
        Ok((links, ip))
    }

    pub fn read_inline_interface<'a>(
        &self,
        call: &Call,
        profile: Fields<'a>,
        location: &str,
    ) -> Answer<InlineInterface<'a>> {
        profile.choice("networkApiVersion", "2020-11-01 2022-11-01", None)?;
        // Neither the interface nor its address takes tags here.
        let interface = only_one(profile, "networkInterfaceConfigurations", "name properties")?;
        let properties = interface.required("properties")?;
        let (links, ip) = self.read_links(call, properties, location)?;
        let address = match ip.object("publicIPAddressConfiguration", "name sku properties")? {
            Some(address) => Some((address.required("name")?, read_address(address)?)),
            None => None,
        };
        let goes_with_machine = deletes(Some(properties))?;
        Ok(InlineInterface { name: interface.required("name")?, links, goes_with_machine, address })
    }

    /// Makes the interface and its address under names that Azure chooses, and gives its id.
    pub fn make_inline_interface(
        &mut self,
        world: &mut World,
        inline: InlineInterface,
        location: &'static str,
    ) -> String {
        let suffix = world.ids.hex(8);
        let name = format!("{}-{suffix}", inline.name);
        let mut interface = Resource::new(world, Kind::Interface, &name, location);
        interface.links = inline.links;
        interface.goes_with_machine = inline.goes_with_machine;
        if let Some((name, goes_with_machine)) = inline.address {
            let mut address =
                Resource::new(world, Kind::Address, &format!("{name}-{suffix}"), location);
            address.goes_with_machine = goes_with_machine;
            address.holder = Some(interface.id.clone());
            address.links.configuration = interface.links.configuration.clone();
            interface.links.address = Some(address.id.clone());
            self.resources.add(address);
        }
        let id = interface.id.clone();
        self.resources.add(interface);
        id
    }
}
