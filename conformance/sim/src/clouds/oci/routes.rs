//! Signatures, routes and the identity service.

use super::api::{Call, timestamp};
use super::catalogue;
use super::error::{Answer, Fault};
use super::regions::REGIONS;
use super::{COMPARTMENT, Oci, TENANCY, USER, network, prices};
use crate::framework::{Invalid, LONG_AGO, Request, World, ok};
use crate::signing::oci::{self, Refusal, TOLERANCE_SECONDS};
use crate::signing::{Clock, Wire, format_seconds, key};
use serde_json::json;

/// The service and the region that a host name stands for.
pub fn endpoint(host: &str) -> Option<(&str, &str)> {
    match host.split('.').collect::<Vec<_>>()[..] {
        [service @ ("iaas" | "identity"), region, "oraclecloud", "com"]
        | [service @ ("identity" | "limits"), region, "oci", "oraclecloud", "com"] => {
            Some((service, region))
        }
        _ => None,
    }
}

fn not_authenticated() -> Fault {
    let message =
        "The required information to complete authentication was not provided or was incorrect.";
    Fault::new(401, "NotAuthenticated", message)
}

fn authenticate(world: &World, request: &Request) -> Answer<()> {
    let (clock, key_id) = (Clock::of(world), format!("{TENANCY}/{USER}/{}", key::FINGERPRINT));
    match oci::verify(&Wire::of(request), &key_id, key::PUBLIC_DER, clock) {
        Ok(()) if !world.switches.revoked => Ok(()),
        Err(Refusal::Skewed { signed_at }) => {
            let now = clock.latest;
            let [signed, now, from, to] =
                [signed_at, now, now - TOLERANCE_SECONDS, now + TOLERANCE_SECONDS]
                    .map(|seconds| format_seconds(seconds, "%a, %d %b %Y %H:%M:%S UTC"));
            let message = format!(
                "Date '{signed}' is not within allowed clock skew. Current '{now}', valid \
                 datetime range: ['{from}', '{to}']"
            );
            Err(Fault::new(401, "NotAuthenticated", message))
        }
        _ => Err(not_authenticated()),
    }
}

impl Oci {
    pub fn answer(&mut self, world: &mut World, request: &Request) -> Answer {
        if request.is_for(prices::HOST) && request.path == prices::PATH && !request.is_write() {
            return Ok(prices::list(world, request));
        }
        authenticate(world, request)?;
        let (service, region) = endpoint(&request.host).unwrap_or(("", REGIONS[0].name));
        // A region to which the tenancy has not subscribed does not know its users.
        let region = REGIONS.iter().find(|it| it.name == region).ok_or_else(not_authenticated)?;
        if world.throttled_for().is_some() {
            return Err(Fault::too_many_requests());
        }
        if world.has_quirk("policy-lost") || world.switches.read_only && request.is_write() {
            return Err(Fault::unknown());
        }
        let call = &mut Call { world, request, region };
        match (service, request.method.as_str(), request.segments().as_slice()) {
            ("identity", "GET", ["20160918", route @ ..]) => identity(call, route),
            (
                "limits",
                "GET",
                ["20190729", "services", "compute", "limits", _, "resourceAvailability"],
            ) => {
                let used = self.instances.iter().count();
                ok(
                    json!({"used": used, "available": if call.world.switches.quota { 0 } else { 1000 }}),
                )
            }
            ("iaas", _, ["20160918", route @ ..]) => self.core(call, route),
            _ => Err(Fault::unknown()),
        }
    }

    fn core(&mut self, call: &mut Call, route: &[&str]) -> Answer {
        if route.get(1).is_some_and(|id| !id.starts_with("ocid1.")) {
            return Err(Fault::invalid(
                "AvailabilityDomain could not be inferred from the Request",
            ));
        }
        match (call.request.method.as_str(), route) {
            ("POST", ["instances"]) => self.launch(call),
            ("GET", ["instances"]) => self.list_instances(call),
            ("GET", ["instances", id]) => self.get_instance(call, id),
            ("DELETE", ["instances", id]) => self.terminate(call, id),
            ("GET", ["vnicAttachments"]) => self.list_vnic_attachments(call),
            ("GET", ["vnics", id]) => self.get_vnic(call, id),
            ("GET", ["bootVolumes"]) => self.list_boot_volumes(call),
            ("GET", ["bootVolumes", id]) => self.get_boot_volume(call, id),
            ("DELETE", ["bootVolumes", id]) => self.delete_boot_volume(call, id),
            ("GET", ["workRequests", rest @ ..]) => self.work_requests(call, rest),
            ("GET", ["shapes"]) => catalogue::list_shapes(call),
            ("GET", ["images"]) => catalogue::list_images(call),
            ("GET", ["images", id]) => catalogue::get_image(call, id),
            ("POST", ["computeCapacityReports"]) => catalogue::capacity_report(call),
            (_, ["networkSecurityGroups", rest @ ..]) => self.security_groups(call, rest),
            ("GET", route) => network::get(call.region, route),
            _ => Err(Fault::unknown()),
        }
    }
}

fn identity(call: &Call, route: &[&str]) -> Answer {
    let created = timestamp(LONG_AGO);
    ok(match (route, call.request.param("compartmentId")) {
        (["availabilityDomains"] | ["tenancies", ..], _) if call.world.has_quirk("no-inspect") => {
            return Err(Fault::unknown());
        }
        (["availabilityDomains"], None) => {
            return Err(Invalid::new("compartmentId", "is required").into());
        }
        (["availabilityDomains"], Some(compartment @ (TENANCY | COMPARTMENT))) => {
            let show = |name: String| json!({"id": call.region.ocid("availabilitydomain", &name), "name": name, "compartmentId": compartment});
            json!(call.region.domains().map(show))
        }
        (["compartments", COMPARTMENT], _) => json!({
            "id": COMPARTMENT, "compartmentId": TENANCY, "name": "geass", "description": "Machines",
            "timeCreated": created, "lifecycleState": "ACTIVE", "isAccessible": true,
        }),
        // The root compartment has no parent.
        (["compartments", TENANCY], _) => json!({
            "id": TENANCY, "name": "simulation", "description": "The root", "timeCreated": created,
            "lifecycleState": "ACTIVE", "isAccessible": true,
        }),
        (["tenancies", TENANCY], _) => {
            json!({"id": TENANCY, "name": "simulation", "homeRegionKey": "FRA"})
        }
        (["tenancies", TENANCY, "regionSubscriptions"], _) => {
            json!(REGIONS.each_ref().map(|region| json!({
                "regionKey": region.key, "regionName": region.name, "status": "READY",
                "isHomeRegion": region.key == "FRA",
            })))
        }
        (["users", USER], _) => json!({
            "id": USER, "compartmentId": TENANCY, "name": "geass", "description": "Makes machines",
            "timeCreated": created, "lifecycleState": "ACTIVE", "isMfaActivated": false,
        }),
        _ => return Err(Fault::unknown()),
    })
}
