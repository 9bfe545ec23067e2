//! The user's two private networks. Only the managed one hands out addresses.

use serde_json::{Value, json};

use super::api::{Error, Reply, read_reference, uuid};
use super::operations::Effect;
use super::{Exoscale, REGION};
use crate::framework::{Request, SECOND, World, ok};

pub const MANAGED: &str = "5e7a0000-0000-4000-8000-000000000001";
const UNMANAGED: &str = "5e7a0000-0000-4000-8000-000000000002";
const ATTACH_TIME: u64 = 4 * SECOND;

impl Exoscale {
    fn check_network(&self, id: &str) -> Result<(), Error> {
        let exists = [MANAGED, UNMANAGED].contains(&uuid(id)?) && self.zone == REGION;
        if exists { Ok(()) } else { Err(Error::not_found()) }
    }

    pub fn get_network(&self, id: &str) -> Reply {
        self.check_network(id)?;
        if id == UNMANAGED {
            return ok(json!({"id": id, "name": "by-hand", "vni": 2}));
        }
        let mut shown = json!({
            "id": id, "name": "nodes", "vni": 1,
            "start-ip": "10.0.0.10", "end-ip": "10.0.255.250", "netmask": "255.255.0.0",
        });
        let leases = self.instances.iter().filter_map(|instance| {
            Some(json!({"instance-id": instance.id, "ip": instance.private_ipv4.as_ref()?}))
        });
        let leases: Vec<Value> = leases.collect();
        if !leases.is_empty() {
            shown["leases"] = json!(leases);
        }
        ok(shown)
    }

    pub fn attach_network(&mut self, world: &mut World, request: &Request, id: &str) -> Reply {
        self.check_network(id)?;
        let instance = self.instance(read_reference(&request.fields("instance")?, "instance")?)?;
        let is_coming = self.operations.pending().any(
            |(_, effect)| matches!(effect, Effect::Attach { instance: it } if *it == instance.id),
        );
        let is_attached = instance.detail.networks.iter().any(|it| it == id);
        if is_coming || is_attached || !instance.is_running(world) || instance.is_busy(world) {
            return Err(Error::new(409, "Conflict"));
        }
        instance.touch(world);
        let effect = Effect::Attach { instance: instance.id.clone() };
        self.operations.start(world, self.zone, ("private-network", id), ATTACH_TIME, effect)
    }

    pub fn join_network(&mut self, world: &mut World, instance: &str, network: String) {
        if let Some(instance) = self.instances.get_mut(instance) {
            if network == MANAGED {
                instance.private_ipv4 = Some(world.ids.private_ipv4());
            }
            instance.detail.networks.push(network);
        }
    }
}
