//! Routes, and the proxying of a request to its node.

use serde_json::json;

use super::api::{Error, Reply, data, vmid};
use super::{NODES, Proxmox, access, guests, is_online, storage};
use crate::framework::{Request, World, empty_reply};

fn no_route(request: &Request) -> Error {
    let path = request.path.trim_start_matches("/api2/json");
    Error::NotImplemented(format!("Method '{} {path}' not implemented", request.method))
}

impl Proxmox {
    pub fn route(&mut self, world: &mut World, request: &Request) -> Reply {
        if !access::is_authentic(world, request) {
            return Ok(empty_reply(401));
        }
        if request.header("transfer-encoding").is_some() {
            return Err(Error::NotImplemented("chunked transfer encoding not supported".into()));
        }
        if request.method == "DELETE" && !request.body.is_empty() {
            return Err(Error::NotImplemented("Unexpected content for method 'DELETE'".into()));
        }
        let segments = request.segments();
        let ["api2", "json", path @ ..] = segments.as_slice() else {
            return Err(no_route(request));
        };
        match (request.method.as_str(), path) {
            ("GET", ["version"]) => {
                let release = if world.has_quirk("old-release") { "8.2" } else { "9.1" };
                data(
                    json!({"release": release, "version": format!("{release}.4"), "repoid": "0123456789abcdef"}),
                )
            }
            ("GET", ["access", "permissions"]) => access::permissions(world, request),
            ("GET", ["cluster", "nextid"]) => self.next_id(request),
            ("GET", ["cluster", "resources"]) => self.resources(world, request),
            ("GET", ["nodes"]) => guests::nodes(world),
            (_, ["nodes", name, path @ ..]) => match NODES.iter().find(|node| node.0 == *name) {
                Some((node, ..)) if is_online(world, node) => {
                    self.on_node(world, request, node, path)
                }
                Some(_) => Ok(empty_reply(595)),
                None => Err(format!(
                    "hostname lookup '{name}' failed - failed to get address info for: {name}"
                )
                .into()),
            },
            _ => Err(no_route(request)),
        }
    }

    fn on_node(
        &mut self,
        world: &mut World,
        request: &Request,
        node: &'static str,
        path: &[&str],
    ) -> Reply {
        match (request.method.as_str(), path) {
            ("GET", ["tasks"]) => self.tasks.list(request, node),
            ("GET", ["tasks", upid, "status"]) => self.tasks.status(node, upid),
            ("GET", ["tasks", upid, "log"]) => self.tasks.log(node, upid),
            ("GET", ["storage"]) => storage::list(world, request),
            ("GET", ["storage", name, "content"]) => self.content(world, request, node, name),
            ("POST", ["storage", name, "upload"]) => self.upload(world, request, node, name),
            ("DELETE", ["storage", name, "content", volume @ ..]) => {
                self.delete_file(world, node, name, &volume.join("/"))
            }
            ("POST", ["qemu"]) => self.create(world, request, node),
            (_, ["qemu", id, path @ ..]) => self.on_vm(world, request, (node, vmid(id)?), path),
            _ => Err(no_route(request)),
        }
    }

    fn on_vm(
        &mut self,
        world: &mut World,
        request: &Request,
        (node, vmid): (&'static str, u32),
        path: &[&str],
    ) -> Reply {
        access::check(world, &format!("/vms/{vmid}"), "VM.Audit")?;
        match (request.method.as_str(), path) {
            ("GET", ["config"]) => self.vm(node, vmid)?.get_config(world),
            ("GET", ["status", "current"]) => self.vm(node, vmid)?.get_status(),
            ("GET", ["agent", "network-get-interfaces"]) => {
                self.vm(node, vmid)?.get_interfaces(world)
            }
            ("POST" | "PUT", ["config"]) => self.configure(world, request, node, vmid),
            ("PUT", ["resize"]) => self.resize(world, request, node, vmid),
            ("POST", ["status", "start"]) => self.switch(world, request, node, vmid, true),
            ("POST", ["status", "stop"]) => self.switch(world, request, node, vmid, false),
            ("DELETE", []) => self.destroy(world, request, node, vmid),
            _ => Err(no_route(request)),
        }
    }
}
