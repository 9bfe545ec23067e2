//! `POST /servers`. What only the scheduler or Cinder can refuse is accepted, and ends in `ERROR`.

use serde_json::json;

use super::api::{Call, Error, Reply};
use super::catalogue::{self, FLAVORS, LEAST_DISK_GB};
use super::servers::{Detail, ZONES};
use super::volumes::{TYPES, Volume};
use super::{OpenStack, SIZE, Server, networks};
use crate::clouds::fixtures::decode_user_data;
use crate::framework::{Fields, Invalid, Labels, MINUTE, SECOND, World, reply};

const FIELDS: &str = "name flavorRef imageRef block_device_mapping_v2 networks security_groups availability_zone config_drive metadata tags user_data";
const MAPPING_FIELDS: &str =
    "boot_index source_type uuid destination_type volume_size delete_on_termination";
const BUILD_MS: u64 = 30 * SECOND;
const SCHEDULING_MS: u64 = 3 * SECOND;
const VOLUME_MS: u64 = 12 * SECOND;
const VOLUME_QUOTA_GB: u64 = 1000;

struct BootVolume<'a> {
    image: &'a str,
    size: u64,
    kind: &'static str,
    delete_on_termination: bool,
}

fn boot_volume<'a>(body: Fields<'a>, version: u32) -> Result<Option<BootVolume<'a>>, Error> {
    let known = format!("{MAPPING_FIELDS} {}", if version >= 67 { "volume_type" } else { "" });
    let mapping = match body.objects("block_device_mapping_v2", &known)?[..] {
        [] => return Ok(None),
        [only] if only.required::<u64>("boot_index")? == 0 => only,
        _ => {
            return Err(Error::bad("Block Device Mapping is Invalid: Boot sequence is not valid."));
        }
    };
    mapping.choice("source_type", "image", None)?;
    mapping.choice("destination_type", "volume", None)?;
    let kind = mapping.optional("volume_type")?.unwrap_or(TYPES[0]);
    let missing = || Error::bad(format!("Volume type {kind} could not be found."));
    Ok(Some(BootVolume {
        image: mapping.required("uuid")?,
        size: mapping.required("volume_size")?,
        kind: TYPES.into_iter().find(|known| *known == kind).ok_or_else(missing)?,
        delete_on_termination: mapping.or_default("delete_on_termination")?,
    }))
}

fn marks(body: Fields) -> Result<(Labels, Vec<String>), Invalid> {
    let (metadata, tags): (Labels, Vec<String>) =
        (body.or_default("metadata")?, body.or_default("tags")?);
    let is_key = |key: &str| {
        (1..=255).contains(&key.len())
            && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_:. ".contains(c))
    };
    let fits = metadata.iter().all(|(key, value)| is_key(key) && value.len() <= 255);
    Invalid::unless(fits, "metadata", "has a key or a value that is not allowed")?;
    let fits = tags.len() <= 50
        && tags.iter().all(|tag| (1..=60).contains(&tag.len()) && !tag.contains(['/', ',']));
    Invalid::unless(fits, "tags", "has one that is too long, or holds a slash or a comma")?;
    Ok((metadata, tags))
}

impl OpenStack {
    /// The ids of the groups that the body names by id or by name.
    fn chosen_groups(&self, call: &Call, body: Fields) -> Result<Vec<String>, Error> {
        let given = body.objects("security_groups", "name")?;
        let mut names =
            given.iter().map(|it| it.required("name")).collect::<Result<Vec<&str>, _>>()?;
        names.extend(given.is_empty().then_some("default"));
        let find = |name: &str| {
            let fitting = self
                .groups
                .iter()
                .filter(|it| it.region == call.region && (it.id == name || it.name == name));
            match Vec::from_iter(fitting)[..] {
                [only] => Ok(only.id.clone()),
                [] => Err(Error::bad(format!(
                    "Unable to find security_group with name or id '{name}'"
                ))),
                _ => Err(Error::new(
                    409,
                    "",
                    format!(
                        "Multiple security groups found matching '{name}'. Use an ID to be more specific."
                    ),
                )),
            }
        };
        names.into_iter().map(find).collect()
    }

    fn read_server(
        &self,
        world: &mut World,
        call: &Call,
        body: Fields,
        volume: Option<&BootVolume>,
    ) -> Result<Server, Error> {
        let id: &str = body.required("flavorRef")?;
        let flavor = FLAVORS.iter().find(|it| it.id(call.region) == id);
        let flavor =
            flavor.ok_or_else(|| Error::bad(format!("Flavor {id} could not be found.")))?;
        let image = match (volume, body.or_default("imageRef")?) {
            (Some(volume), "") => volume.image,
            (None, image) => image,
            _ => {
                return Err(Error::bad(
                    "Block Device Mapping is Invalid: Boot sequence is not valid.",
                ));
            }
        };
        let image = catalogue::find_image(call.region, image)
            .ok_or_else(|| Error::bad("Can not find requested image"))?;
        match volume.map(|it| it.size) {
            None if flavor.disk == 0 => {
                return Err(Error::new(
                    403,
                    "",
                    "Only volume-backed servers are allowed for flavors with zero disk.",
                ));
            }
            Some(size) if size < LEAST_DISK_GB => {
                return Err(Error::bad(
                    "Volume is smaller than the minimum size specified in image metadata.",
                ));
            }
            _ => {}
        }
        let id: &str = match body.objects("networks", "uuid")?[..] {
            [only] => only.required("uuid")?,
            _ => return Err(Invalid::new("networks", "must name one network").into()),
        };
        let network = networks::find(world, call.region, id)
            .ok_or_else(|| Error::bad(format!("Network {id} could not be found.")))?;
        let zone = body.optional("availability_zone")?.unwrap_or(ZONES[0]);
        let zone = ZONES.into_iter().find(|known| *known == zone);
        let (metadata, tags) = marks(body)?;
        let encoded: &str = body.or_default("user_data")?;
        let user_data = decode_user_data(encoded).filter(|_| encoded.len() <= 65535);
        let detail = Detail {
            boots_from_volume: volume.is_some(),
            groups: self.chosen_groups(call, body)?,
            tags,
            zone: zone
                .ok_or_else(|| Error::bad("The requested availability zone is not available"))?,
            config_drive: body.or_default("config_drive")?,
            ..Detail::new(world, flavor, image, network)
        };
        Ok(Server {
            labels: metadata,
            image: image.name.into(),
            user_data: user_data
                .ok_or_else(|| Invalid::new("user_data", "is not base64 of at most 65535 bytes"))?,
            ..Server::new(
                world.ids.uuid(),
                body.required("name")?,
                call.region,
                flavor.name,
                detail,
            )
        })
    }

    /// Makes the boot volume, or says why the build fails.
    fn make_volume(
        &mut self,
        world: &mut World,
        server: &Server,
        asked: &BootVolume,
    ) -> Result<(), String> {
        if asked.size > VOLUME_QUOTA_GB {
            return Err(format!(
                "VolumeSizeExceedsAvailableQuota: Requested volume or snapshot exceeds allowed gigabytes quota. Requested {}G, quota is {VOLUME_QUOTA_GB}G and 0G has been consumed.",
                asked.size
            ));
        }
        world.hazard_if(
            !asked.delete_on_termination,
            "A boot volume was made that outlives its server.",
        );
        let is_slow = world.has_quirk("slow-volumes");
        let mut volume = Volume::new(world, &server.region, asked.size, Some(server));
        (volume.kind, volume.delete_on_termination) = (asked.kind, asked.delete_on_termination);
        volume.ready_at = world.after(if is_slow { 4 * MINUTE } else { VOLUME_MS });
        volume.server.take_if(|_| is_slow);
        let late = format!(
            "Volume {} did not finish being created even after we waited 30 seconds or 11 attempts. And its status is downloading.",
            volume.id
        );
        self.volumes.push(volume);
        if is_slow { Err(late) } else { Ok(()) }
    }

    pub fn create_server(&mut self, world: &mut World, call: &Call, version: u32) -> Reply {
        let body = call.request.fields("server")?.required::<Fields>("server")?.only(FIELDS)?;
        let volume = boot_volume(body, version)?;
        let mut server = self.read_server(world, call, body, volume.as_ref())?;
        if world.switches.quota {
            let used = self.servers.iter().len();
            return Err(Error::new(
                403,
                "",
                format!(
                    "Quota exceeded for instances: Requested 1, but already used {used} of {used} instances"
                ),
            ));
        }
        let (network, id) = (server.detail.network, server.id.clone());
        if let Some(hazard) = server.detail.image.hazard {
            world.hazard(format!("A server was made from {hazard}."));
        }
        world.hazard_if(
            !body.has("security_groups"),
            "A server was made in the project's default security group.",
        );
        match network.external {
            true => server.public_ipv4 = Some(world.ids.public_ipv4()),
            false => server.private_ipv4 = Some(world.ids.private_ipv4()),
        }

        let has_host = !(world.switches.stock_out && server.size == SIZE);
        server.boot(world, if has_host { BUILD_MS } else { SCHEDULING_MS });
        let aborted = |why: &str| format!("Build of instance {id} aborted: {why}");
        server.detail.fault = match volume {
            _ if !has_host => Some("No valid host was found. ".into()),
            _ if server.fails_to_start || !network.is_usable() => {
                Some(aborted("Failed to allocate the network(s), not rescheduling."))
            }
            Some(volume) => {
                self.make_volume(world, &server, &volume).err().map(|why| aborted(&why))
            }
            None => None,
        };
        server.fails_to_start = server.detail.fault.is_some();
        let groups = Vec::from_iter(server.detail.groups.iter().map(|id| json!({"name": id})));
        self.servers.add(server);
        reply(
            202,
            "server",
            json!({
                "id": id, "links": call.links("servers", &id), "OS-DCF:diskConfig": "MANUAL",
                "security_groups": groups, "adminPass": world.ids.root_password(),
            }),
        )
    }
}
