//! Reads a control's body, and sets the switch or calls the cloud.

use serde_json::{Value, json};

use super::{Cloud, Fields, Outcome, Packet, Subject, Traffic, World, geass_labels};

/// What most clouds answer, besides `reset`, `advance` and `quirk`.
pub const ALL: &[&str] = &[
    "stock-out",
    "quota",
    "fail-late",
    "throttle",
    "revoke",
    "read-only",
    "expire-tokens",
    "busy",
    "reclaim",
    "plant",
    "disown",
    "plant-rule",
    "probe",
    "inspect",
    "page-size",
    "populate",
];

/// The most machines that one `plant` or `populate` adds.
const MAX_COUNT: usize = 20_000;

pub fn run(cloud: &mut dyn Cloud, world: &mut World, name: &str, body: &Fields) -> Outcome<Value> {
    let on = || body.optional("on").map(|on| on.unwrap_or(true));
    let now = world.now;
    let until = || body.required("ms").map(|ms| now.saturating_add(ms));
    match name {
        "stock-out" => world.switches.stock_out = on()?,
        "quota" => world.switches.quota = on()?,
        "revoke" => world.switches.revoked = on()?,
        "read-only" => world.switches.read_only = on()?,
        "deny-prices" => world.switches.prices_denied = on()?,
        "delay-labels" => world.switches.labels_late = on()?,
        "hide-from-lists" => world.switches.hidden_from_lists = on()?,
        "other-not-found" => world.switches.other_not_found = body.required("requests")?,
        "fail-late" => world.switches.fail_late = true,
        "throttle" => world.switches.throttled_until = until()?,
        "expire-tokens" => world.switches.token_generation += 1,
        "page-size" => match body.required("size")? {
            0 => return Err("size must be at least 1".into()),
            size => world.switches.page_size = Some(size),
        },
        "quirk" => {
            let name: &str = body.required("name")?;
            let known = cloud.quirks();
            let quirk = known.iter().find(|quirk| **quirk == name);
            let quirk = quirk.ok_or_else(|| format!("the quirks are {}", known.join(", ")))?;
            world.switches.quirks.retain(|set| set != quirk);
            world.switches.quirks.extend(on()?.then_some(quirk));
        }
        "busy" => cloud.fleet().make_busy(world, body.required("name")?, until()?)?,
        "reclaim" => cloud.reclaim(world, body.required("name")?)?,
        "interrupt" => cloud.interrupt(world, body.required("name")?)?,
        "disown" => cloud.disown(world, body.required("name")?)?,
        "attach" => cloud.attach(world, body.required("name")?)?,
        "crowd-firewall" => cloud.crowd_firewall(world)?,
        "plant" => {
            cloud.plant(world, body.required("cluster")?, body.required("name")?, count(body)?)?
        }
        "populate" => populate(cloud, world, body)?,
        "plant-rule" => cloud.plant_rule(world, subject(body)?)?,
        "probe" => return Ok(json!({"allowed": probe(cloud, world, body)?})),
        "inspect" => return Ok(json!(cloud.inspect(world, body.required("name")?)?)),
        _ => return Err(format!("there is no control {name}")),
    }
    Ok(json!({}))
}

fn populate(cloud: &mut dyn Cloud, world: &mut World, body: &Fields) -> Outcome {
    let cluster = body.required("cluster")?;
    let pool = body.optional::<&str>("pool")?.filter(|pool| !pool.is_empty());
    for _ in 0..count(body)? {
        let name = format!("{}-{}", pool.unwrap_or("node"), world.ids.hex(10));
        let labels = geass_labels(cluster, pool, &name, &world.ids.hex(32));
        cloud.populate(world, &name, labels)?;
    }
    Ok(())
}

fn probe(cloud: &dyn Cloud, world: &World, body: &Fields) -> Outcome<bool> {
    let (subject, packet) = (subject(body)?, packet(body)?);
    if let (Subject::Node(name), true) = (subject, packet.private)
        && cloud.inspect(world, name)?.private_ipv4.is_none()
    {
        return Err(format!("the machine of {name} has no private address"));
    }
    cloud.probe(world, subject, &packet)
}

fn count(body: &Fields) -> Outcome<usize> {
    match body.optional("count")?.unwrap_or(1) {
        count if count <= MAX_COUNT => Ok(count),
        _ => Err(format!("count must be at most {MAX_COUNT}")),
    }
}

fn subject<'a>(body: &Fields<'a>) -> Outcome<Subject<'a>> {
    match (body.optional("name")?, body.optional("target")?) {
        (Some(name), None) => Ok(Subject::Node(name)),
        (None, Some(target)) => Ok(Subject::Target(target)),
        _ => Err("give either name or target".into()),
    }
}

fn packet(body: &Fields) -> Outcome<Packet> {
    let traffic = match body.required("traffic")? {
        "inbound" => Traffic::Inbound,
        "outbound" => Traffic::Outbound,
        "reply" => Traffic::Reply,
        _ => return Err("traffic must be inbound, outbound or reply".into()),
    };
    let protocol = match body.required("protocol")? {
        "tcp" => "tcp",
        "udp" => "udp",
        _ => return Err("protocol must be tcp or udp".into()),
    };
    let address: &str = body.required("address")?;
    let address = address.parse().map_err(|_| format!("{address} is not an IP address"))?;
    let (of_pod, private) = (body.or_default("pod")?, body.or_default("private")?);
    Ok(Packet { traffic, protocol, port: body.required("port")?, address, of_pod, private })
}
