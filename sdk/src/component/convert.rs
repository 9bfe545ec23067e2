use std::time::Duration;

use crate::bindings::exports::geass::firewall::firewalls;
use crate::bindings::geass::driver::types as wit;
use crate::firewall::{CLUSTER, Desired, Removal, Rule};
use crate::imports::KINDS;
use crate::port::{Port, PortRange, Protocol};
use crate::{
    AccessRequest, Account, Arch, Attempt, CreateRequest, Deletion, Error, ErrorKind,
    FirewallRequest, ListRequest, Machine, MachineRef, Result, Size, State, host,
};

fn kind(kind: ErrorKind) -> wit::ErrorKind {
    KINDS.iter().find(|pair| pair.0 == kind).map_or(wit::ErrorKind::Unavailable, |pair| pair.1)
}

pub fn error(error: Error) -> wit::Error {
    wit::Error {
        kind: kind(error.kind),
        message: error.message,
        retry_after_ms: error.retry_after.map(host::millis),
        extensions: Vec::new(),
    }
}

pub fn account(account: Account) -> wit::Account {
    let Account { name, expires_at, warnings } = account;
    wit::Account { name, expires_at, warnings, extensions: Vec::new() }
}

pub fn arch(arch: Arch) -> wit::Arch {
    match arch {
        Arch::Amd64 => wit::Arch::Amd64,
        Arch::Arm64 => wit::Arch::Arm64,
    }
}

pub fn size(size: Size) -> wit::Size {
    wit::Size {
        id: size.id,
        vcpus: size.vcpus,
        memory_mib: size.memory_mib,
        disk_gb: size.disk_gb,
        arch: arch(size.arch),
        price: size
            .price
            .map(|price| wit::Price { hourly: price.hourly, currency: price.currency }),
        available: size.available,
        extensions: Vec::new(),
    }
}

pub fn machine(machine: Machine) -> wit::Machine {
    wit::Machine {
        id: machine.id,
        name: machine.name,
        state: match machine.state {
            State::Pending => wit::State::Pending,
            State::Running => wit::State::Running,
            State::Stopped => wit::State::Stopped,
            State::Terminating => wit::State::Terminating,
            State::Gone => wit::State::Gone,
        },
        public_ipv4: machine.public_ipv4,
        private_ipv4: machine.private_ipv4,
        region: machine.region,
        size: machine.size,
        labels: machine.labels.into_iter().collect(),
        created_at: machine.created_at,
        failure: machine
            .failure
            .map(|why| wit::Failure { kind: kind(why.kind), message: why.message }),
        incomplete: machine.incomplete,
        extensions: [("provider-id", machine.provider_id), ("zone", machine.zone)]
            .into_iter()
            .filter_map(|(key, value)| Some((key.into(), value?)))
            .collect(),
    }
}

pub fn deletion(deletion: Deletion) -> wit::Deletion {
    match deletion {
        Deletion::Gone => wit::Deletion::Gone,
        Deletion::InProgress => wit::Deletion::InProgress,
        Deletion::NotFound => wit::Deletion::NotFound,
    }
}

fn extension<'a>(extensions: &'a [(String, String)], key: &str) -> Option<&'a str> {
    extensions.iter().find(|pair| pair.0 == key).map(|pair| pair.1.as_str())
}

fn named_firewall(request: &wit::CreateRequest) -> Result<Option<Desired>> {
    let Some(name) = extension(&request.extensions, "firewall") else { return Ok(None) };
    let read = |rule: &str| {
        let (ports, source) = rule.split_once('=')?;
        let (numbers, protocol) = ports.split_once('/')?;
        Some(Rule::for_range(PortRange::parse(protocol, numbers)?, source))
    };
    let rules = extension(&request.extensions, "firewall-rules").unwrap_or_default();
    let rules = rules.split_terminator(',').map(read).collect::<Option<_>>();
    let rules =
        rules.ok_or_else(|| Error::invalid("the driver cannot read the firewall's rules"))?;
    let name = Some(name).filter(|name| !name.is_empty());
    Ok(Some(Desired { additive: true, ..Desired::new(&request.cluster, name, rules) }))
}

pub fn create_request(request: wit::CreateRequest) -> Result<CreateRequest> {
    Ok(CreateRequest {
        firewall: named_firewall(&request)?,
        name: request.name,
        cluster: request.cluster,
        pool: request.pool,
        region: request.region,
        size: request.size,
        image: request.image,
        user_data: request.user_data,
        authorized_keys: request.authorized_keys,
        labels: request.labels.into_iter().collect(),
        spot: request.spot,
        settings: request.settings.into_iter().collect(),
        control_plane_cidrs: request.control_plane_cidrs,
        multi_site: request.multi_site,
        private_address: request.private_address,
        attempt: Attempt {
            key: request.attempt.key,
            started_at: request.attempt.started_at,
            repeat: request.attempt.repeat,
            unsettled: Duration::from_millis(request.attempt.unsettled_ms),
            machine_id: extension(&request.extensions, "machine-id").map(Into::into),
        },
    })
}

pub fn machine_ref(machine: wit::MachineRef) -> MachineRef {
    MachineRef { id: machine.id, cluster: machine.cluster, created_at: machine.created_at }
}

pub fn list_request(request: wit::ListRequest) -> ListRequest {
    let wit::ListRequest { cluster, pool, regions, details, extensions } = request;
    let every_cluster = extension(&extensions, "every-cluster") == Some("true");
    ListRequest { cluster, pool, regions, details, every_cluster }
}

fn protocol(protocol: wit::Protocol) -> Protocol {
    match protocol {
        wit::Protocol::Tcp => Protocol::Tcp,
        wit::Protocol::Udp => Protocol::Udp,
    }
}

pub fn firewall_request(request: firewalls::FirewallRequest) -> FirewallRequest {
    let rules = request.rules.iter().map(|rule| {
        let (first, last) = (rule.first_port, rule.last_port);
        let source = match &rule.source {
            firewalls::Source::Network(network) => network,
            firewalls::Source::Cluster => CLUSTER,
        };
        Rule::for_range(PortRange { protocol: protocol(rule.protocol), first, last }, source)
    });
    let machine = |id| MachineRef { id, cluster: request.cluster.clone(), created_at: None };
    FirewallRequest {
        firewall: Desired::new(&request.cluster, request.name.as_deref(), rules.collect()),
        region: request.region,
        settings: request.settings.into_iter().collect(),
        machines: request.machines.into_iter().map(machine).collect(),
    }
}

pub fn removal(removal: Removal) -> firewalls::Removal {
    match removal {
        Removal::Removed => firewalls::Removal::Removed,
        Removal::InUse => firewalls::Removal::InUse,
    }
}

pub fn access_request(request: wit::AccessRequest) -> AccessRequest {
    let ports = request
        .ports
        .into_iter()
        .map(|it| Port { protocol: protocol(it.protocol), number: it.number });
    AccessRequest {
        target: request.target,
        region: request.region,
        source: request.source,
        ports: ports.collect(),
    }
}
