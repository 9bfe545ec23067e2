//! A server's own firewall. It is stateless, so the answers to the machine's connections need rules
//! too, and the first rule that matches decides.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use geass_sdk::firewall::{Desired, PortRange, Protocol, Rule};
use geass_sdk::prelude::*;

use crate::api::Wrapped;

const MARK: &str = "geass: ";
/// Linux opens its connections from these ports, and the manifest's ruleset keeps pods to them.
const EPHEMERAL: (u16, u16) = (32768, 60999);
/// The UDP ports among them on which flannel, Calico and Cilium listen for WireGuard. The manifest's
/// ruleset lets new connections in to these alone.
const WIREGUARD: [u16; 3] = [51820, 51821, 51871];
const MOST_RULES: usize = 1000;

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
    let (source, ports, protocol) = (&rule.source, rule.ports(), rule.port.protocol.to_string());
    let (first, last) =
        bounds(source).ok_or_else(|| Error::invalid(format!("{source} is not a network")))?;
    let comment = format!("{protocol} {} from {source}", ports.numbers('-'));
    let mut written = to_ports("accept", &protocol, (ports.first, ports.last), &comment);
    written["family"] = json!(if rule.is_ipv6() { "IPv6" } else { "IPv4" });
    written["source_address_start"] = json!(first);
    written["source_address_end"] = json!(last);
    Ok(written)
}

/// The rule that [`accepting`] gave this comment.
fn accepted_by(mark: &str) -> Option<Rule> {
    let (ports, source) = mark.split_once(" from ")?;
    let (protocol, numbers) = ports.split_once(' ')?;
    Some(Rule::for_range(PortRange::parse(protocol, numbers)?, source))
}

/// Refuses a port on which the cloud could not tell a stranger from an answer.
pub fn check(desired: &Desired) -> Result<()> {
    let (first, last) = EPHEMERAL;
    let is_wireguard = |ports: PortRange| {
        ports.protocol == Protocol::Udp
            && (ports.first..=ports.last).all(|it| WIREGUARD.contains(&it))
    };
    let mut ranges = desired.rules.iter().map(Rule::ports);
    match ranges.find(|it| it.first <= last && first <= it.last && !is_wireguard(*it)) {
        Some(ports) => Err(Error::invalid(format!(
            "{ports} cannot be opened: UpCloud's firewall is stateless, and keeps {first}-{last} for \
             answers; choose a port outside that range"
        ))),
        None => Ok(()),
    }
}

/// The whole list, with the rules that are `others'` just before the last drop.
fn whole_list(ours: &BTreeSet<Rule>, others: &[Value]) -> Result<Vec<Value>> {
    let mut rules = ours.iter().map(accepting).collect::<Result<Vec<_>>>()?;
    let mut dhcp = to_ports("accept", "udp", (68, 68), "DHCP answers");
    (dhcp["source_port_start"], dhcp["source_port_end"]) = (json!("67"), json!("67"));
    rules.extend(WIREGUARD.map(|port| {
        to_ports("drop", "udp", (port, port), &format!("no other traffic to udp {port}"))
    }));
    rules.extend([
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
    rules.extend_from_slice(others);
    rules
        .push(json!({ "direction": "in", "action": "drop", "comment": format!("{MARK}the rest") }));
    Ok(rules)
}

/// Geass's comments say all that its rules do, so they are what is compared.
fn mark_of(rule: &Value) -> Option<&str> {
    rule["comment"].as_str()?.strip_prefix(MARK)
}

/// Writes the desired rules, unless the server has them.
pub fn update(api: &Api, server: &str, desired: &Desired) -> Result<()> {
    let _lock = host::lock(server);
    let path = path!("/server/{}/firewall_rule", server);
    let present = api.get(&path).member::<Wrapped<Value>>("firewall_rules")?.into_vec();
    let mut others: Vec<Value> =
        present.iter().filter(|it| mark_of(it).is_none()).cloned().collect();
    for rule in others.iter_mut().filter_map(Value::as_object_mut) {
        // What is not set reads back as "".
        rule.retain(|key, value| key != "position" && value != "");
    }
    let ours = present.iter().filter_map(mark_of).filter_map(accepted_by).collect();
    let room = MOST_RULES.saturating_sub(whole_list(&BTreeSet::new(), &others)?.len());
    let wanted = whole_list(&desired.resolve(&ours, |rules| rules.len() <= room)?, &others)?;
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
    fn only_wireguard_may_listen_among_the_answers() {
        let is_taken = |protocol, ports| {
            let rule = Rule::for_range(PortRange::parse(protocol, ports).unwrap(), "10.0.0.1");
            check(&Desired::new("c", None, [rule].into())).is_ok()
        };
        assert!(is_taken("tcp", "30000-32767") && is_taken("tcp", "61000"));
        assert!(is_taken("udp", "51820-51821") && is_taken("udp", "51871"));
        assert!(!is_taken("tcp", "51820") && !is_taken("udp", "51820-51822"));
        assert!(!is_taken("tcp", "1-65535"));
    }

    #[test]
    fn a_persons_rule_comes_after_the_answers_and_before_the_last_drop() {
        let theirs = json!({ "direction": "in", "action": "drop" });
        let rules = whole_list(&BTreeSet::new(), std::slice::from_ref(&theirs)).unwrap();
        let [.., before, last] = &rules[..] else { panic!("{rules:?}") };
        assert_eq!((before, mark_of(last)), (&theirs, Some("the rest")));
    }
}
