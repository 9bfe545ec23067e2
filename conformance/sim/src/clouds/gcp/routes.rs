//! Routes.

use super::api::{Call, path};
use super::error::{Answer, Fault};
use super::{Gcp, PROJECT};
use super::{ZONES, billing, catalogue};
use crate::clouds::cursor;
use crate::framework::{MINUTE, Request, Response, World, json_reply};
use serde_json::json;

impl Gcp {
    pub fn answer(&mut self, world: &mut World, request: &Request) -> Answer<Response> {
        let (method, segments) = (request.method.as_str(), request.segments());
        match (method, segments.as_slice()) {
            ("POST", ["token"]) if request.is_for("oauth2.googleapis.com") => {
                return Ok(self.token(world, request));
            }
            ("POST", ["v1", "token"]) if request.is_for("sts.googleapis.com") => {
                return Ok(self.exchange_token(world, request));
            }
            ("POST", ["v1", "projects", "-", "serviceAccounts", target])
                if request.is_for("iamcredentials.googleapis.com") =>
            {
                return Ok(json_reply(200, &self.impersonate(world, request, target)?));
            }
            _ => {}
        }
        let caller = self.caller(world, request)?;
        if let ("GET", ["v1", "services", billing::COMPUTE_ENGINE, "skus"]) =
            (method, segments.as_slice())
            && request.is_for("cloudbilling.googleapis.com")
        {
            return billing::list_skus(world, request);
        }
        let kind = if request.is_write() { "writes" } else { "reads" };
        if self.allowances.of(kind, 1500, MINUTE).spend(world).is_err() {
            let message = "Quota exceeded for quota metric 'Queries' and limit 'Queries per minute' \
                           of service 'compute.googleapis.com' for consumer 'project_number:123456789012'.";
            return Err(Fault::new(403, "rateLimitExceeded", message));
        }
        let call = &mut Call { world, request, caller };
        let body = match (method, segments.as_slice()) {
            ("POST", ["v1", "projects", target])
                if request.is_for("cloudresourcemanager.googleapis.com") =>
            {
                call.caller.check_resource_manager(call.world)?;
                match target.strip_suffix(":testIamPermissions") {
                    Some(PROJECT) => call.caller.test_permissions(request),
                    _ => Err(Fault::new(403, "forbidden", "The caller does not have permission")),
                }
            }
            (_, ["compute", "v1", "projects", project, rest @ ..])
                if request.is_for("compute.googleapis.com") =>
            {
                self.compute(call, project, rest)
            }
            _ => Err(Fault::not_found(&request.path)),
        };
        Ok(json_reply(200, &body?))
    }

    fn compute(&mut self, call: &mut Call, project: &str, route: &[&str]) -> Answer {
        let method = call.request.method.as_str();
        match (method, route) {
            ("GET", ["global", "images"]) => {
                call.list("image", cursor::numbered(catalogue::images_of(project)))
            }
            ("GET", ["global", "images", ..]) => {
                catalogue::image(&format!("projects/{project}/{}", route.join("/")))
                    .map(|it| it.show())
            }
            ("GET", ["zones", _, "imageFamilyViews", family]) => {
                let image =
                    catalogue::image(&format!("projects/{project}/global/images/family/{family}"))?;
                Ok(json!({"image": image.show()}))
            }
            _ if project != PROJECT => Err(Fault::not_found(&format!("projects/{project}"))),
            ("POST", [.., "instances" | "firewalls", _, "testIamPermissions"]) => {
                call.caller.test_permissions(call.request)
            }
            ("GET", []) => Ok(catalogue::project()),
            ("GET", ["zones"]) => {
                call.list("zone", cursor::numbered(ZONES.map(catalogue::show_zone)))
            }
            ("GET", ["regions", region]) => self.region(call.world, region),
            ("GET", ["regions", region, "subnetworks", name]) => {
                call.caller.require("compute.subnetworks.get", &call.request.path)?;
                catalogue::subnetwork(region, name)
            }
            ("GET", ["global", "networks", name]) => catalogue::network(name),
            ("GET", ["aggregated", "instances"]) => {
                call.aggregated("instance", self.shown_instances(call.world, None))
            }
            ("GET", ["aggregated", "disks"]) => call.aggregated("disk", self.shown_disks(None)),
            ("GET", ["aggregated", "operations"]) => {
                call.aggregated("operation", self.shown_operations(call, |zone| zone.is_some()))
            }
            (_, ["global", "operations", rest @ ..]) => {
                call.caller.require("compute.globalOperations.get", &call.request.path)?;
                self.operations(call, None, rest)
            }
            (_, ["global", "firewalls", rest @ ..]) => self.firewalls(call, rest),
            (_, ["zones", zone, rest @ ..]) => {
                match ZONES.into_iter().find(|known| known == zone) {
                    Some(zone) => self.in_zone(call, zone, rest),
                    None => {
                        let message =
                            format!("Invalid value for field 'zone': '{zone}'. Unknown zone.");
                        Err(Fault::new(400, "invalid", message))
                    }
                }
            }
            _ => Err(Fault::not_found(&call.request.path)),
        }
    }

    fn in_zone(&mut self, call: &mut Call, zone: &'static str, route: &[&str]) -> Answer {
        match (call.request.method.as_str(), route) {
            ("GET", []) => Ok(catalogue::show_zone(zone)),
            ("GET", ["machineTypes"]) => {
                call.caller.require("compute.machineTypes.list", &call.request.path)?;
                call.list("machineType", cursor::numbered(catalogue::machine_types(zone)))
            }
            ("GET", ["machineTypes", name]) => (catalogue::machine_types(zone)
                .find(|it| it["name"] == *name))
            .ok_or_else(|| Fault::not_found(&path(&format!("zones/{zone}/machineTypes/{name}")))),
            ("POST", ["instances"]) => self.insert_instance(call, zone),
            ("GET", ["instances"]) => {
                call.list("instance", self.shown_instances(call.world, Some(zone)))
            }
            ("GET", ["instances", name]) => self.get_instance(call.world, zone, name),
            ("DELETE", ["instances", name]) => self.delete_instance(call, zone, name),
            ("GET", ["disks"]) => call.list("disk", self.shown_disks(Some(zone))),
            ("GET", ["disks", name]) => self.get_disk(zone, name),
            ("DELETE", ["disks", name]) => self.delete_disk(call, zone, name),
            (_, ["operations", rest @ ..]) => self.operations(call, Some(zone), rest),
            _ => Err(Fault::not_found(&call.request.path)),
        }
    }
}
