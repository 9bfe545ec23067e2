//! A server's own firewall. It is stateless, so the answers to the machine's connections need rules
//! too, and the first rule that matches decides.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use geass_sdk::firewall::{OVERLAY, Rule};
use geass_sdk::prelude::*;

use crate::api::Wrapped;

const MARK: &str = "geass: ";
/// Linux opens its connections from these ports, and the manifest's ruleset keeps pods to them.
const EPHEMERAL: (u16, u16) = (32768, 60999);

/// A network's first and last address. UpCloud takes no prefix lengths.
fn bounds(network: &str) -> Option<(IpAddr, IpAddr)> {
    let (address, length) = network.split_once('/')?;
    let (first, length): (IpAddr, u32) = (address.parse().ok()?, length.parse().ok()?);
    let last = match first {
        IpAddr::V4(v4) => (v4 | Ipv4Addr::from(u32::MAX.unbounded_shr(length))).into(),
        IpAddr::V6(v6) => (v6 | Ipv6Addr::from(u128::MAX.unbounded_shr(length))).into(),
    };
    Some((first, last))
}

fn to_ports(action: &str, protocol: &str, (first, last): (u16, u16), comment: &str) -> Value {
    json!({
        "direction": "in",
        "action": action,
        "family": "IPv4",
        "protocol": protocol,
        "destination_port_start": first.to_string(),
        "destination_port_end": last.to_string(),
        "comment": format!("{MARK}{comment}"),
    })
}

fn accepting(rule: &Rule) -> Result<Value> {
    let (source, port, protocol) = (&rule.source, rule.port.number, rule.port.protocol.to_string());
    let (first, last) =
        bounds(source).ok_or_else(|| Error::invalid(format!("{source} is not a network")))?;
    let comment = format!("{protocol} {port} from {source}");
    let mut written = to_ports("accept", &protocol, (port, port), &comment);
    written["family"] = json!(if rule.is_ipv6() { "IPv6" } else { "IPv4" });
    written["source_address_start"] = json!(first);
    written["source_address_end"] = json!(last);
    Ok(written)
}

/// The whole list, with the rules that are `others'` just before the last drop.
fn wanted(request: &CreateRequest, others: Vec<Value>) -> Result<Vec<Value>> {
    let mut rules = firewall::wanted(request).iter().map(accepting).collect::<Result<Vec<_>>>()?;
    let mut dhcp = to_ports("accept", "udp", (68, 68), "DHCP answers");
    (dhcp["source_port_start"], dhcp["source_port_end"]) = (json!("67"), json!("67"));
    rules.extend([
        // The overlay's port is one of the ephemeral ones.
        to_ports("drop", "udp", (OVERLAY.number, OVERLAY.number), "no other overlay traffic"),
        to_ports("accept", "tcp", EPHEMERAL, "TCP answers"),
        to_ports("accept", "udp", EPHEMERAL, "UDP answers"),
        dhcp,
        json!({
            "direction": "in",
            "action": "accept",
            "family": "IPv4",
            "protocol": "icmp",
            "comment": format!("{MARK}ICMP"),
        }),
    ]);
    rules.extend(others);
    rules
        .push(json!({ "direction": "in", "action": "drop", "comment": format!("{MARK}the rest") }));
    Ok(rules)
}

/// Geass's comments say all that its rules do, so they are what is compared.
fn mark_of(rule: &Value) -> Option<&str> {
    rule["comment"].as_str()?.strip_prefix(MARK)
}

/// Writes the rules that the cluster needs, unless the server has them.
pub fn keep(api: &Api, server: &str, request: &CreateRequest) -> Result<()> {
    let path = path!("/server/{}/firewall_rule", server);
    let present = api.get(&path).member::<Wrapped<Value>>("firewall_rules")?.into_vec();
    let mut others: Vec<Value> =
        present.iter().filter(|it| mark_of(it).is_none()).cloned().collect();
    for rule in others.iter_mut().filter_map(Value::as_object_mut) {
        // What is not set reads back as "".
        rule.retain(|key, value| key != "position" && value != "");
    }
    let wanted = wanted(request, others)?;
    if present.iter().filter_map(mark_of).eq(wanted.iter().filter_map(mark_of)) {
        return Ok(());
    }
    api.put(path, &json!({ "firewall_rules": { "firewall_rule": wanted } })).send().map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_network_becomes_its_first_and_last_address() {
        for (network, last) in [
            ("192.0.2.128/25", "192.0.2.255"),
            ("192.0.2.1/32", "192.0.2.1"),
            ("0.0.0.0/0", "255.255.255.255"),
            ("2001:db8::/112", "2001:db8::ffff"),
            ("2001:db8::1/128", "2001:db8::1"),
        ] {
            assert_eq!(bounds(network).unwrap().1.to_string(), last);
        }
    }

    #[test]
    fn a_persons_rule_comes_after_the_answers_and_before_the_last_drop() {
        let theirs = json!({ "direction": "in", "action": "drop" });
        let rules = wanted(&CreateRequest::default(), vec![theirs.clone()]).unwrap();
        let [.., before, last] = &rules[..] else { panic!("{rules:?}") };
        assert_eq!((before, mark_of(last)), (&theirs, Some("the rest")));
    }
}
