//! The PUT of a virtual machine, which makes one or overwrites the one of that name.

use serde_json::{Value, json};

use super::api::{Call, check_name, read_tags};
use super::catalogue::{Image, Size, custom_image, location};
use super::error::{Answer, Fault};
use super::machines::{self, Vm, allocation_failure, machine_id};
use super::network::{InlineInterface, deletes, only_one};
use super::resources::{Kind, Resource, check_same_location};
use super::{Azure, GROUP, SIZE};
use crate::clouds::fixtures::decode_user_data;
use crate::framework::{Fields, Invalid, Labels, Machine, SECOND, World, is_hostname, json_reply};

const BOOT: u64 = 50 * SECOND;
const RESERVATION: u64 = 180 * SECOND;
const RESERVED_USERS: &str = "administrator admin user user1 test user2 test1 user3 admin1 1 123 a \
    actuser adm admin2 aspnet backup console david guest john owner root server sql support sys";

/// A PUT's body, checked.
struct Order<'a> {
    location: &'static str,
    tags: Labels,
    user_data: String,
    disk_name: Option<&'a str>,
    disk_goes_with_machine: bool,
    vm: Vm,
}

enum Interface<'a> {
    /// Its id, and whether it goes with the machine.
    Existing(String, bool),
    Inline(InlineInterface<'a>),
}

impl Azure {
    pub fn put_machine(&mut self, call: &mut Call, name: &str) -> Answer {
        check_name(name, 64)?;
        let body = call.request.fields("name location tags zones identity properties")?;
        let existing = self.machine(name).ok();
        call.check_preconditions(existing.map(machines::etag))?;
        let properties = body.required::<Fields>("properties")?.only(
            "hardwareProfile storageProfile osProfile networkProfile securityProfile \
             diagnosticsProfile priority evictionPolicy billingProfile userData",
        )?;
        let order = read_order(call.world, body, properties)?;
        let unconditional =
            ["if-match", "if-none-match"].iter().all(|it| call.request.header(it).is_none());
        call.world.hazard_if(
            unconditional,
            "A machine was PUT without If-None-Match, which overwrites one of the same name.",
        );
        call.world.hazard_if(body.has("identity"), "A machine was given a managed identity.");
        if existing.is_some() {
            return self.overwrite(call, name, order);
        }
        let disk_name = order.disk_name.map(String::from);
        let disk_name =
            disk_name.unwrap_or_else(|| format!("{name}_disk1_{}", call.world.ids.hex(8)));
        if self.resources.get(&Kind::Disk.id(GROUP, &disk_name)).is_some() {
            let message = format!(
                "Disk {disk_name} already exists in resource group {GROUP}. Only CreateOption.Attach is supported."
            );
            return Err(Fault::new(409, "ConflictingUserInput", message));
        }
        let profile = properties.required("networkProfile")?;
        let interface = self.read_interface(call, profile, name, order.location)?;
        check_restrictions(&order)?;

        // The network is set up before the machine is allocated, and stays if that is refused.
        let (interface, goes_with_machine) = match interface {
            Interface::Existing(id, goes_with_machine) => (id, goes_with_machine),
            Interface::Inline(inline) => {
                let goes_with_machine = inline.goes_with_machine;
                (self.make_inline_interface(call.world, inline, order.location), goes_with_machine)
            }
        };
        let interface =
            self.resources.get_mut(&interface).ok_or_else(|| Fault::reference(&interface))?;
        if let Err(refusal) = check_room(call.world, &order) {
            interface.reserved = Some((machine_id(name), call.world.after(RESERVATION)));
            return Err(refusal);
        }
        interface.holder = Some(machine_id(name));
        interface.reserved = None;
        interface.goes_with_machine = goes_with_machine;
        call.world.hazard_if(
            interface.links.firewall.is_none(),
            "A machine has no network security group.",
        );
        let interface = interface.id.clone();
        self.allocate(call, name, &disk_name, interface, order)
    }

    fn allocate(
        &mut self,
        call: &mut Call,
        name: &str,
        disk_name: &str,
        interface: String,
        order: Order,
    ) -> Answer {
        let mut disk = Resource::new(call.world, Kind::Disk, disk_name, order.location);
        disk.tags = order.tags.clone();
        disk.size_gb = order.vm.disk_gb;
        disk.holder = Some(machine_id(name));
        disk.goes_with_machine = order.disk_goes_with_machine;
        let vm = Vm { interface, disk: disk.id.clone(), ..order.vm };
        self.resources.add(disk);
        let mut machine =
            Machine::new(call.world.ids.uuid(), name, order.location, vm.size.name, vm);
        machine.labels = order.tags;
        machine.user_data = order.user_data;
        machine.boot(call.world, BOOT);
        let reply = json_reply(201, &self.show(call.world, &machine));
        let (ends_at, error) = (machine.ready_at, machine.fails_to_start.then(allocation_failure));
        self.evicted.remove(&name.to_lowercase());
        self.machines.add(machine);
        self.accepted(call, reply, order.location, ends_at, error)
    }

    fn overwrite(&mut self, call: &mut Call, name: &str, order: Order) -> Answer {
        let machine = self.machine_mut(name)?;
        check_same_location(name, &machine.region, order.location)?;
        machines::check_not_busy(call.world, machine)?;
        if machine.gone_at.is_some() {
            let message = format!(
                "Operation 'PUT' is not allowed on VM '{name}' since the VM is marked for deletion."
            );
            return Err(Fault::new(409, "OperationNotAllowed", message));
        }
        if !order.user_data.is_empty() && order.user_data != machine.user_data {
            let message = "Changing property 'osProfile.customData' is not allowed.";
            return Err(Fault::new(409, "PropertyChangeNotAllowed", message));
        }
        machine.labels = order.tags;
        machine.size = order.vm.size.name.to_owned();
        machine.detail.size = order.vm.size;
        machine.detail.revision += 1;
        machine.touch(call.world);
        Ok(json_reply(200, &self.show(call.world, self.machine(name)?)))
    }

    fn read_interface<'a>(
        &self,
        call: &Call,
        profile: Fields<'a>,
        machine: &str,
        location: &str,
    ) -> Answer<Interface<'a>> {
        if profile.has("networkInterfaceConfigurations") {
            profile.only("networkApiVersion networkInterfaceConfigurations")?;
            return self.read_inline_interface(call, profile, location).map(Interface::Inline);
        }
        let reference =
            only_one(profile.only("networkInterfaces")?, "networkInterfaces", "id properties")?;
        let id = reference.required("id")?;
        let interface = self.resources.referenced(call.world, Kind::Interface, id, location)?;
        interface.check_free(call.world, &machine_id(machine))?;
        let goes_with_machine = deletes(reference.object("properties", "primary deleteOption")?)?;
        Ok(Interface::Existing(interface.id.clone(), goes_with_machine))
    }
}

fn read_order<'a>(
    world: &mut World,
    body: Fields<'a>,
    properties: Fields<'a>,
) -> Answer<Order<'a>> {
    let name: &str =
        properties.required::<Fields>("hardwareProfile")?.only("vmSize")?.required("vmSize")?;
    let size = Size::find(name).ok_or_else(|| {
        Fault::bad(
            "InvalidParameter",
            format!("The value {name} provided for the VM size is not valid."),
        )
    })?;
    let storage =
        properties.required::<Fields>("storageProfile")?.only("imageReference osDisk dataDisks")?;
    let image = read_image(storage.required("imageReference")?)?;
    if machines::is_arm_image(&image) != size.is_arm() {
        let message = format!(
            "Cannot create a VM of size '{name}' because this VM size does not support the CPU \
             Architecture of the image."
        );
        return Err(Fault::bad("BadRequest", message));
    }
    let disk = storage.required::<Fields>("osDisk")?;
    disk.only("name osType caching createOption diskSizeGB managedDisk deleteOption")?;
    disk.choice("createOption", "FromImage", None)?;
    let disk_gb = disk.optional("diskSizeGB")?.unwrap_or(30);
    Invalid::unless(
        (30..=4095).contains(&disk_gb),
        "osDisk.diskSizeGB",
        "must be from the image's 30 to 4095",
    )?;
    if let Some(managed) = disk.object("managedDisk", "storageAccountType")? {
        let types = "Standard_LRS StandardSSD_LRS StandardSSD_ZRS Premium_LRS Premium_ZRS";
        let is_premium = managed
            .choice("storageAccountType", types, Some("Standard_LRS"))?
            .starts_with("Premium");
        let fits = !(is_premium && size.name.ends_with("Promo"));
        Invalid::unless(fits, "storageAccountType", "is not supported for this VM size")?;
    }
    let eviction = match properties.choice("priority", "Regular Spot", Some("Regular"))? {
        "Spot" => {
            Some(properties.choice("evictionPolicy", "Deallocate Delete", Some("Deallocate"))?)
        }
        _ => None,
    };
    let has_spot_terms = properties.has("evictionPolicy") || properties.has("billingProfile");
    Invalid::unless(
        eviction.is_some() || !has_spot_terms,
        "evictionPolicy",
        "is only for Azure Spot machines",
    )?;
    Invalid::unless(
        eviction.is_none() || size.can_be_spot(),
        "priority",
        "Spot is not supported for this VM size",
    )?;
    let (os_profile, user_data) = read_os_profile(properties.required("osProfile")?)?;
    Ok(Order {
        location: location(body.required("location")?)?,
        tags: read_tags(&body)?,
        user_data,
        disk_name: disk.optional("name")?,
        disk_goes_with_machine: deletes(Some(disk))?,
        vm: Vm { image, os_profile, disk_gb, eviction, ..Vm::new(world, size) },
    })
}

fn read_image(reference: Fields) -> Answer<Value> {
    if let Some(id) = reference.optional::<&str>("id")? {
        reference.only("id")?;
        return match id.eq_ignore_ascii_case(&custom_image()) {
            true => Ok(json!({"id": id})),
            false => Err(Fault::new(404, "NotFound", format!("The Image '{id}' cannot be found."))),
        };
    }
    reference.only("publisher offer sku version")?;
    let part = |name| reference.required::<&str>(name);
    let urn = [part("publisher")?, part("offer")?, part("sku")?, part("version")?];
    let exact = Image::resolve(urn).ok_or_else(|| {
        let message = format!("The platform image '{}' is not available.", urn.join(":"));
        Fault::new(404, "PlatformImageNotFound", message)
    })?;
    let [publisher, offer, sku, version] = urn;
    Ok(
        json!({"publisher": publisher, "offer": offer, "sku": sku, "version": version, "exactVersion": exact}),
    )
}

/// Gives the profile as a GET shows it, which is without its secrets, and the user data.
fn read_os_profile(profile: Fields) -> Result<(Value, String), Invalid> {
    profile.only("computerName adminUsername adminPassword customData linuxConfiguration allowExtensionOperations")?;
    let (host, user): (&str, &str) =
        (profile.required("computerName")?, profile.required("adminUsername")?);
    Invalid::unless(
        host.len() <= 64 && is_hostname(host),
        "computerName",
        "is not a Linux host name",
    )?;
    Invalid::unless(
        !RESERVED_USERS.split(' ').any(|it| it == user),
        "adminUsername",
        "is not allowed",
    )?;
    let (mut has_key, mut takes_password) = (false, true);
    let known = "disablePasswordAuthentication ssh provisionVMAgent patchSettings";
    if let Some(linux) = profile.object("linuxConfiguration", known)? {
        takes_password = !linux.or_default::<bool>("disablePasswordAuthentication")?;
        let keys =
            linux.object("ssh", "publicKeys")?.map(|ssh| ssh.objects("publicKeys", "path keyData"));
        for key in keys.transpose()?.unwrap_or_default() {
            let path = format!("/home/{user}/.ssh/authorized_keys");
            Invalid::unless(
                key.required::<&str>("path")? == path,
                "publicKeys.path",
                "must be the admin's authorized_keys",
            )?;
            let data: &str = key.required("keyData")?;
            has_key = data.starts_with("ssh-rsa AAAA") || data.starts_with("ssh-ed25519 AAAA");
            Invalid::unless(has_key, "publicKeys.keyData", "is invalid")?;
        }
    }
    if takes_password {
        let password: &str = profile.required("adminPassword")?;
        let classes: [fn(char) -> bool; 4] =
            [char::is_lowercase, char::is_uppercase, char::is_numeric, |c| !c.is_alphanumeric()];
        let is_complex = classes.iter().filter(|class| password.chars().any(class)).count() >= 3;
        Invalid::unless(
            is_complex && (6..=72).contains(&password.len()),
            "adminPassword",
            "is not complex enough",
        )?;
    }
    Invalid::unless(
        has_key || takes_password,
        "linuxConfiguration",
        "must enable authentication by SSH key or by password",
    )?;
    let user_data =
        decode_user_data(profile.or_default("customData")?).filter(|it| it.len() <= 65_535);
    let user_data = user_data
        .ok_or_else(|| Invalid::new("customData", "must be Base64 of at most 65535 bytes"))?;
    let shown = json!({
        "computerName": host, "adminUsername": user, "secrets": [],
        "linuxConfiguration": {"disablePasswordAuthentication": !takes_password},
    });
    Ok((shown, user_data))
}

fn sku_not_available(order: &Order) -> Fault {
    let message = format!(
        "The requested VM size for resource 'Following SKUs have failed for Capacity Restrictions: \
         {}' is currently not available in location '{}'. Please try another size or deploy to a \
         different location or different zone.",
        order.vm.size.name, order.location,
    );
    Fault::new(409, "SkuNotAvailable", message)
}

fn check_restrictions(order: &Order) -> Answer<()> {
    if order.vm.size.is_restricted() { Err(sku_not_available(order)) } else { Ok(()) }
}

fn check_room(world: &World, order: &Order) -> Answer<()> {
    if world.switches.quota {
        let quota =
            if order.vm.eviction.is_some() { "LowPriorityCores" } else { "Total Regional Cores" };
        let message = format!(
            "Operation could not be completed as it results in exceeding approved {quota} quota. \
             Additional details - Deployment Model: Resource Manager, Location: {}, Additional \
             Required: {}.",
            order.location, order.vm.size.cores,
        );
        return Err(Fault::new(409, "OperationNotAllowed", message));
    }
    if world.switches.stock_out && order.vm.size.name == SIZE {
        return Err(sku_not_available(order));
    }
    Ok(())
}
