use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::{self, Compartment};
use crate::groups::Firewall;
use crate::instances::{self, Instance};
use crate::shapes::{self, SizeId};

const MAX_TAGS: usize = 10;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Image {
    id: String,
    display_name: String,
}

fn newest_ubuntu(compartment: &Compartment, shape: &str) -> Result<String> {
    let key = format!("image/{}/{shape}", compartment.region);
    cache::remember(&key, Duration::from_secs(3600), || {
        let listing = compartment
            .listing("/images")
            .query("operatingSystem", "Canonical Ubuntu")
            .query("operatingSystemVersion", "24.04")
            .query("shape", shape)
            .query("sortBy", "TIMECREATED")
            .query("sortOrder", "DESC");
        // A custom image takes on the operating system and version of the one that it was made from.
        let is_plain = |name: &str| {
            name.starts_with("Canonical-Ubuntu-24.04-")
                && !name.contains("Minimal")
                && (!name.contains("GPU") || shape.contains("GPU"))
        };
        let image = api::every::<Image>(listing)?.into_iter().find(|it| is_plain(&it.display_name));
        image.map(|image| image.id).ok_or_else(|| {
            Error::invalid(format!("{shape} has no Ubuntu 24.04 image; give the setting imageId"))
        })
    })
}

/// The domains to try, in order: those that the request allows and that have the shape.
fn domains(compartment: &Compartment, only: Option<&str>, shape: &str) -> Result<Vec<String>> {
    let allowed = match only {
        Some(domain) => vec![domain.to_owned()],
        None => compartment.domains()?,
    };
    let mut offering = Vec::new();
    for domain in &allowed {
        if shapes::is_offered(compartment, domain, shape)? {
            offering.push(domain.clone());
        }
    }
    if offering.is_empty() {
        return Err(Error::invalid(format!(
            "the compartment has no shape {shape} in {}; see `geass sizes`",
            allowed.join(", ")
        )));
    }
    Ok(offering)
}

pub fn launch(compartment: &Compartment, request: &CreateRequest) -> Result<Machine> {
    let tags = request.labels.iter().count();
    if tags > MAX_TAGS {
        return Err(Error::invalid(format!(
            "an instance takes {MAX_TAGS} tags, and with Geass's own this one has {tags}; give \
             fewer labels"
        )));
    }
    let size = SizeId::parse(&request.size)?;
    let subnet_id = request.required_setting("subnetId")?;
    let subnet = compartment.subnet(subnet_id)?;
    let public = subnet.prohibit_public_ip_on_vnic != Some(true);
    if !public && !request.private_address {
        return Err(Error::invalid(format!(
            "{subnet_id} allows no public address; name another subnet, or use private addresses"
        )));
    }
    let only = request.setting("availabilityDomain").or(subnet.availability_domain.as_deref());
    let domains = domains(compartment, only, size.shape)?;
    let image = match request.image.as_deref().or(request.setting("imageId")) {
        Some(image) => image.to_owned(),
        None => newest_ubuntu(compartment, size.shape)?,
    };
    let disk_gb: Option<u32> = request.number("diskSizeGb")?;
    let groups: Option<Vec<String>> = match (request.setting("nsgId"), &request.firewall) {
        (Some(own), _) => Some(
            own.split(',').map(str::trim).filter(|id| !id.is_empty()).map(Into::into).collect(),
        ),
        (None, Some(desired)) if !request.flag("skipFirewall") => {
            Some(vec![Firewall::lock(compartment, &subnet.vcn_id, desired).ensure()?])
        }
        (None, _) => None,
    };

    let launch_in = |domain: &String| {
        let body = json!({
            "availabilityDomain": domain,
            "compartmentId": compartment.id,
            "displayName": request.name,
            "freeformTags": request.labels,
            "shape": size.shape,
            "shapeConfig": size.config,
            "sourceDetails": {
                "sourceType": "image", "imageId": image, "bootVolumeSizeInGBs": disk_gb,
            },
            // No hostnameLabel: it would clash with that of a machine still terminating.
            "createVnicDetails": {
                "subnetId": subnet_id, "assignPublicIp": public, "nsgIds": groups,
            },
            "metadata": { "user_data": text::base64(&request.user_data) },
            "preemptibleInstanceConfig": request.spot.then(|| json!({
                "preemptionAction": { "type": "TERMINATE", "preserveBootVolume": false },
            })),
        });
        let token = request.attempt.token(domain);
        compartment.api.post("/instances", &body).header("opc-retry-token", token).send()
    };
    let reply = match request.attempt.in_first_zone_with_capacity(&domains, launch_in) {
        // The token is spent. Once a look-up would show its instance, an empty one proves that
        // there is none, and a refusal makes the caller begin a new attempt.
        Err(spent) if spent.code == "InvalidatedRetryToken" => {
            request.attempt.require_settled()?;
            return Err(spent.with_kind(ErrorKind::Invalid).with_advice("create it again"));
        }
        outcome => outcome?,
    };
    let instance: Instance =
        reply.json().map_err(|error| error.with_kind(ErrorKind::OutcomeUnknown))?;
    if let Some(work_request) = reply.header("opc-work-request-id") {
        instances::note_work_request(&instance.id, work_request);
    }
    Ok(instance.into_machine(compartment))
}
