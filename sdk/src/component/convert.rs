use std::time::Duration;

use super::wit;
use crate::imports::KINDS;
use crate::port::{Port, Protocol};
use crate::{
    AccessRequest, Account, Arch, Attempt, CreateRequest, Deletion, Error, ErrorKind, ListRequest,
    Machine, MachineRef, Size, State, host,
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

pub fn size(size: Size) -> wit::Size {
    wit::Size {
        id: size.id,
        vcpus: size.vcpus,
        memory_mib: size.memory_mib,
        disk_gb: size.disk_gb,
        arch: match size.arch {
            Arch::Amd64 => wit::Arch::Amd64,
            Arch::Arm64 => wit::Arch::Arm64,
        },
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
        extensions: Vec::new(),
    }
}

pub fn deletion(deletion: Deletion) -> wit::Deletion {
    match deletion {
        Deletion::Gone => wit::Deletion::Gone,
        Deletion::InProgress => wit::Deletion::InProgress,
        Deletion::NotFound => wit::Deletion::NotFound,
    }
}

pub fn create_request(request: wit::CreateRequest) -> CreateRequest {
    CreateRequest {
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
            machine_id: (request.extensions.into_iter())
                .find_map(|(key, id)| (key == "machine-id").then_some(id)),
        },
    }
}

pub fn machine_ref(machine: wit::MachineRef) -> MachineRef {
    MachineRef { id: machine.id, cluster: machine.cluster, created_at: machine.created_at }
}

pub fn list_request(request: wit::ListRequest) -> ListRequest {
    let wit::ListRequest { cluster, pool, regions, details, extensions } = request;
    let every_cluster =
        extensions.iter().any(|(key, value)| key == "every-cluster" && value == "true");
    ListRequest { cluster, pool, regions, details, every_cluster }
}

pub fn access_request(request: wit::AccessRequest) -> AccessRequest {
    let ports = request.ports.into_iter().map(|port| Port {
        protocol: match port.protocol {
            wit::Protocol::Tcp => Protocol::Tcp,
            wit::Protocol::Udp => Protocol::Udp,
        },
        number: port.number,
    });
    AccessRequest {
        target: request.target,
        region: request.region,
        source: request.source,
        ports: ports.collect(),
    }
}
