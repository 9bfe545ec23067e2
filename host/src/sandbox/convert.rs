//! Between the interface's types and the model's. Nothing that a driver returns is trusted.

use std::collections::BTreeSet;
use std::time::Duration;

use geass_model::firewall::{Firewall, FirewallRequest, PortRange, Rule, Source};
use geass_model::{
    AccessRequest, Account, Arch, Attempt, CreateRequest, Error, ErrorKind, Failure, Machine,
    MachineRef, Protocol, Size, State, Timestamp,
};

use super::bindings::{firewalls, types as wit};

/// A driver cannot stall its connection for longer than this.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

const KINDS: [(wit::ErrorKind, ErrorKind); 9] = [
    (wit::ErrorKind::Credentials, ErrorKind::Credentials),
    (wit::ErrorKind::Permission, ErrorKind::Permission),
    (wit::ErrorKind::Quota, ErrorKind::Quota),
    (wit::ErrorKind::Capacity, ErrorKind::Capacity),
    (wit::ErrorKind::Throttled, ErrorKind::Throttled),
    (wit::ErrorKind::Invalid, ErrorKind::Invalid),
    (wit::ErrorKind::Conflict, ErrorKind::Conflict),
    (wit::ErrorKind::Unavailable, ErrorKind::Unavailable),
    (wit::ErrorKind::OutcomeUnknown, ErrorKind::OutcomeUnknown),
];

/// Makes a driver's free text fit to show.
pub(super) type Clean<'a> = &'a dyn Fn(&str) -> String;

fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

fn kind(kind: wit::ErrorKind) -> ErrorKind {
    KINDS.iter().find(|pair| pair.0 == kind).map_or(ErrorKind::Unavailable, |pair| pair.1)
}

pub(super) fn error_to_guest(error: Error) -> wit::Error {
    let pair = KINDS.iter().find(|pair| pair.1 == error.kind);
    wit::Error {
        kind: pair.map_or(wit::ErrorKind::Unavailable, |pair| pair.0),
        message: error.message,
        retry_after_ms: error.retry_after.map(millis),
        extensions: Vec::new(),
    }
}

pub(super) fn error(error: wit::Error) -> Error {
    let mut converted = Error::new(kind(error.kind), error.message);
    converted.retry_after =
        error.retry_after_ms.map(|ms| Duration::from_millis(ms).min(LONGEST_WAIT));
    converted
}

pub(super) fn account(account: wit::Account, clean: Clean) -> Account {
    let mut converted = Account::default();
    converted.name = clean(&account.name);
    converted.expires_at = account.expires_at.map(Timestamp::from_millis);
    converted.warnings = account.warnings.iter().take(100).map(|warning| clean(warning)).collect();
    converted
}

pub(super) fn arch(arch: wit::Arch) -> Arch {
    match arch {
        wit::Arch::Amd64 => Arch::Amd64,
        wit::Arch::Arm64 => Arch::Arm64,
    }
}

pub(super) fn size(size: wit::Size) -> Size {
    let price = size.price.filter(|price| price.hourly.is_finite() && price.hourly >= 0.0);
    let mut converted = Size::default();
    converted.id = size.id;
    converted.vcpus = size.vcpus;
    converted.memory_mib = size.memory_mib;
    converted.disk_gb = size.disk_gb;
    (converted.hourly_price, converted.currency) = price.map(|p| (p.hourly, p.currency)).unzip();
    converted.arch = arch(size.arch);
    converted.available = size.available;
    converted
}

pub(super) fn machine(machine: wit::Machine, clean: Clean) -> Machine {
    // Some clouds show 0.0.0.0 until an address is assigned, and SSH to that reaches this computer.
    let address = |text: Option<String>| {
        text?.parse().ok().filter(|address: &std::net::Ipv4Addr| !address.is_unspecified())
    };
    let mut converted = Machine::default();
    converted.id = machine.id;
    converted.name = machine.name;
    converted.state = match machine.state {
        wit::State::Terminating => State::Terminating,
        wit::State::Gone => State::Gone,
        _ if machine.incomplete => State::Pending,
        wit::State::Pending => State::Pending,
        wit::State::Running => State::Running,
        wit::State::Stopped => State::Stopped,
    };
    converted.public_ipv4 = address(machine.public_ipv4);
    converted.private_ipv4 = address(machine.private_ipv4);
    converted.region = machine.region;
    converted.size = machine.size;
    converted.labels = machine.labels.into_iter().collect();
    converted.created_at = machine.created_at.map(Timestamp::from_millis);
    converted.failure =
        machine.failure.map(|why| Failure::new(kind(why.kind), clean(&why.message)));
    converted.incomplete = machine.incomplete && converted.state == State::Pending;
    let is_plain = |id: &String| (1..=1024).contains(&id.len()) && !id.contains(char::is_control);
    let extension = |name: &str| {
        let found = machine.extensions.iter().find(|(key, _)| key == name);
        found.map(|(_, value)| value.clone()).filter(is_plain)
    };
    converted.zone = extension("zone");
    converted.provider_id = extension("provider-id");
    converted
}

pub(super) fn machine_ref(machine: &MachineRef) -> wit::MachineRef {
    wit::MachineRef {
        id: machine.id.clone(),
        cluster: machine.cluster.to_string(),
        created_at: machine.created_at.map(Timestamp::as_millis),
        extensions: Vec::new(),
    }
}

/// What a driver is told of earlier creates of the name.
pub(crate) struct Repeat<'a> {
    pub unsettled: Duration,
    pub id: Option<&'a str>,
}

pub(super) fn create_request(
    request: &CreateRequest,
    attempt: &Attempt,
    Repeat { unsettled, id }: Repeat<'_>,
) -> wit::CreateRequest {
    wit::CreateRequest {
        name: request.name.to_string(),
        cluster: request.cluster.to_string(),
        pool: request.pool.as_ref().map(ToString::to_string),
        region: request.region.clone(),
        size: request.size.clone(),
        image: request.image.clone(),
        user_data: request.user_data.clone(),
        authorized_keys: request.authorized_keys.clone(),
        labels: request.all_labels(attempt).into_iter().collect(),
        spot: request.spot,
        settings: request.settings.clone().into_iter().collect(),
        control_plane_cidrs: request.control_plane_cidrs.iter().map(ToString::to_string).collect(),
        multi_site: request.multi_site,
        private_address: request.private_address,
        attempt: wit::Attempt {
            key: attempt.key.clone(),
            started_at: attempt.started_at.as_millis(),
            repeat: attempt.may_have_machine(),
            unsettled_ms: millis(unsettled),
        },
        extensions: (id.map(|id| ("machine-id".to_owned(), id.to_owned())).into_iter())
            .chain(request.firewall.iter().flat_map(firewall_extensions))
            .collect(),
    }
}

fn firewall_extensions(firewall: &Firewall) -> [(String, String); 2] {
    let rules = BTreeSet::from_iter(&firewall.rules).into_iter().map(|Rule { ports, source }| {
        let PortRange { protocol, first, last } = ports;
        match source {
            Source::Network(network) => format!("{first}-{last}/{protocol}={network}"),
            Source::Cluster => format!("{first}-{last}/{protocol}=cluster"),
        }
    });
    [
        ("firewall".into(), firewall.name.clone().map(String::from).unwrap_or_default()),
        ("firewall-rules".into(), Vec::from_iter(rules).join(",")),
    ]
}

fn protocol(protocol: Protocol) -> wit::Protocol {
    if protocol == Protocol::Udp { wit::Protocol::Udp } else { wit::Protocol::Tcp }
}

pub(super) fn firewall_request(request: &FirewallRequest) -> firewalls::FirewallRequest {
    let rule = |Rule { ports, source }: &Rule| firewalls::Rule {
        protocol: protocol(ports.protocol),
        first_port: ports.first,
        last_port: ports.last,
        source: match source {
            Source::Network(network) => firewalls::Source::Network(network.to_string()),
            Source::Cluster => firewalls::Source::Cluster,
        },
    };
    firewalls::FirewallRequest {
        cluster: request.cluster.to_string(),
        name: request.firewall.name.clone().map(String::from),
        rules: BTreeSet::from_iter(&request.firewall.rules).into_iter().map(rule).collect(),
        region: request.region.clone(),
        settings: request.settings.clone().into_iter().collect(),
        machines: request.machines.clone(),
        extensions: Vec::new(),
    }
}

pub(super) fn access_request(
    request: &AccessRequest,
    region: Option<String>,
) -> wit::AccessRequest {
    let ports = request
        .ports
        .iter()
        .map(|port| wit::Port { protocol: protocol(port.protocol), number: port.number });
    wit::AccessRequest {
        target: request.target.clone(),
        region,
        source: request.source.to_string(),
        ports: ports.collect(),
        extensions: Vec::new(),
    }
}
