//! The contract's six requests.

use serde_json::{Value, json};

use super::{Asked, REGION, TOKEN, Webhook, established};
use crate::framework::{
    Invalid, Machine, Request, Response, SECOND, WithHeader, World, empty_reply, json_reply,
    parse_cidr, rfc3339,
};

const BOOT_TIME: u64 = 20 * SECOND;

const CREATE_FIELDS: &str = "name region size image userData authorizedKeys labels spot settings \
    controlPlaneCIDRs multiSite privateAddress";

/// Id, vCPUs, MiB of memory, GB of disk and hourly price.
const SIZES: [(&str, u32, u32, u32, Option<f64>); 5] = [
    ("large", 8, 16384, 160, Some(0.08)),
    ("small", 2, 4096, 40, Some(0.02)),
    ("small-arm", 2, 4096, 40, Some(0.015)),
    ("medium", 4, 8192, 80, Some(0.04)),
    ("spare", 16, 65536, 500, None),
];

pub fn arch(size: &str) -> &'static str {
    if size.ends_with("-arm") { "arm64" } else { "amd64" }
}

fn failure(status: u16, why: impl Into<String>) -> Response {
    json_reply(status, &json!({"error": why.into()}))
}

fn show(world: &World, machine: &Machine<Asked>) -> Value {
    let running = machine.is_running(world);
    let address =
        |address: &Option<String>| address.clone().filter(|_| running).unwrap_or_default();
    json!({
        "id": machine.id, "name": machine.name, "state": if running { "running" } else { "pending" },
        "publicIPv4": address(&machine.public_ipv4), "privateIPv4": address(&machine.private_ipv4),
        "region": machine.region, "size": machine.size, "labels": machine.labels,
        "createdAt": rfc3339(machine.created_at),
    })
}

fn sizes() -> Value {
    let sizes = SIZES.map(|(id, vcpus, memory, disk, price)| {
        let mut size = json!({"id": id, "vcpus": vcpus, "memoryMiB": memory, "diskGB": disk, "arch": arch(id)});
        if let Some(price) = price {
            size["hourlyPrice"] = json!(price);
            size["currency"] = json!("EUR");
        }
        size
    });
    json!({"sizes": sizes})
}

impl Webhook {
    pub fn answer(&mut self, world: &mut World, request: &Request) -> Response {
        if request.bearer() != Some(TOKEN) || world.switches.revoked {
            return failure(401, "the token is not known");
        }
        if let Some(wait) = world.throttled_for() {
            return failure(429, "slow down").with_header("retry-after", wait.div_ceil(SECOND));
        }
        self.route(world, request).unwrap_or_else(|invalid| failure(400, invalid))
    }

    fn route(&mut self, world: &mut World, request: &Request) -> Result<Response, Invalid> {
        let no_machine = || failure(404, "there is no such machine");
        Ok(match (request.method.as_str(), request.segments().as_slice()) {
            ("POST", ["geass", "machines"]) => self.create(world, request)?,
            ("GET", ["geass", "machines"]) => self.list(world, request)?,
            ("GET", ["geass", "machines", id]) => self
                .machines
                .get(id)
                .map_or_else(no_machine, |it| json_reply(200, &show(world, it))),
            ("DELETE", ["geass", "machines", id]) => {
                self.machines.get_mut(id).map_or_else(no_machine, |machine| {
                    // Any 2xx means that it is gone, so there is no delay.
                    machine.delete(world, 0);
                    empty_reply(204)
                })
            }
            ("GET", ["geass", "sizes"]) => {
                request.only_params("region")?;
                json_reply(200, &sizes())
            }
            ("GET", ["geass", "verify"]) => {
                let verified = json!({"account": "example-racks", "warnings": [], "expiresAt": "2099-01-01T00:00:00Z"});
                json_reply(200, &verified)
            }
            _ => failure(404, "there is no such route"),
        })
    }

    fn list(&self, world: &World, request: &Request) -> Result<Response, Invalid> {
        request.only_params("cluster pool")?;
        let given = |name| request.param(name).filter(|value| !value.is_empty());
        let cluster = given("cluster").ok_or_else(|| Invalid::new("cluster", "is required"))?;
        let machines = self.machines.iter().filter(|machine| {
            let pool = machine.labels.get("geass-pool").map(String::as_str);
            machine.cluster() == cluster && given("pool").is_none_or(|asked| pool == Some(asked))
        });
        let machines: Vec<_> = machines.map(|machine| show(world, machine)).collect();
        Ok(json_reply(200, &json!({"machines": machines})))
    }

    fn create(&mut self, world: &mut World, request: &Request) -> Result<Response, Invalid> {
        let body = request.fields(CREATE_FIELDS)?;
        let (name, size): (&str, &str) = (body.required("name")?, body.required("size")?);
        Invalid::unless(!name.is_empty(), "name", "is required")?;
        Invalid::unless(SIZES.iter().any(|known| known.0 == size), "size", "is not sold here")?;
        let region = body.optional::<&str>("region")?.filter(|it| !it.is_empty()).unwrap_or(REGION);
        Invalid::unless(["rack-1", "rack-2"].contains(&region), "region", "is not known")?;
        let networks: Vec<&str> = body.or_default("controlPlaneCIDRs")?;
        let readable = networks.iter().all(|network| parse_cidr(network).is_some());
        Invalid::unless(readable, "controlPlaneCIDRs", "must be CIDRs")?;
        body.optional::<Vec<&str>>("authorizedKeys")?;
        body.optional::<bool>("multiSite")?;
        let mut machine = Machine {
            region: region.into(),
            size: size.into(),
            image: body.or_default("image")?,
            user_data: body.or_default("userData")?,
            private_ipv4: body
                .or_default::<bool>("privateAddress")?
                .then(|| world.ids.private_ipv4()),
            detail: Asked {
                spot: body.or_default("spot")?,
                settings: body.or_default("settings")?,
            },
            ..established(world, name, body.required("labels")?)
        };
        if let Some(existing) = self.machines.iter().find(|machine| machine.name == name) {
            return Ok(json_reply(200, &show(world, existing)));
        }
        machine.boot(world, BOOT_TIME);
        let reply = json_reply(201, &show(world, &machine));
        self.machines.add(machine);
        Ok(reply)
    }
}
