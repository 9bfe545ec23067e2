use std::time::Duration;

use crate::{Error, ErrorKind, Labels, Result, host, labels, text};

/// A new machine may pass through "off" for this long.
const STARTING: Duration = Duration::from_secs(3 * 60);
/// Past this age, a machine that is off is taken to have run and been stopped.
const NEW: Duration = Duration::from_secs(30 * 60);

/// What a cloud says of credentials that it accepts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Account {
    /// The account, project or tenant that they act on.
    pub name: String,
    /// When they stop working, in Unix milliseconds.
    pub expires_at: Option<u64>,
    /// Things that work now and are likely to fail later.
    pub warnings: Vec<String>,
}

impl Account {
    /// An account with no expiry and no warning.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), expires_at: None, warnings: Vec::new() }
    }

    /// Adds a warning.
    pub fn warn(mut self, warning: impl Into<String>) -> Self {
        self.warnings.push(warning.into());
        self
    }

    /// Adds a warning if `condition` holds.
    pub fn warn_if(self, condition: bool, warning: impl Into<String>) -> Self {
        if condition { self.warn(warning) } else { self }
    }

    /// Sets the expiry from RFC 3339; other text sets none.
    pub fn expires_at(self, time: &str) -> Self {
        Self { expires_at: text::parse_time(time), ..self }
    }
}

/// A processor architecture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Arch {
    /// 64-bit x86.
    Amd64,
    /// 64-bit Arm.
    Arm64,
}

impl Arch {
    /// `Arm64` if `arm`, else `Amd64`.
    pub fn arm_if(arm: bool) -> Self {
        if arm { Self::Arm64 } else { Self::Amd64 }
    }
}

/// The list price of an hour, without tax.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Price {
    /// The amount.
    pub hourly: f64,
    /// An ISO 4217 code.
    pub currency: String,
}

/// What a machine made with the default settings bills each hour beside its size, in the currency
/// of the size's price. 0 is included or free, and `None` is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Extras {
    /// Its public IPv4 address.
    pub address: Option<f64>,
    /// Its boot disk.
    pub disk: Option<f64>,
}

impl Extras {
    /// The size's price covers both.
    pub const INCLUDED: Self = Self { address: Some(0.0), disk: Some(0.0) };

    /// The hourly prices of the address and of the disk.
    pub fn new(address: impl Into<Option<f64>>, disk: impl Into<Option<f64>>) -> Self {
        Self { address: address.into(), disk: disk.into() }
    }
}

/// A kind of machine that a cloud sells.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[must_use]
pub struct Size {
    /// What `create` takes as its size.
    pub id: String,
    /// Virtual processors.
    pub vcpus: u32,
    /// Memory.
    pub memory_mib: u64,
    /// The disk that comes with it; 0 where the disk is chosen apart.
    pub disk_gb: u64,
    /// Its architecture.
    pub arch: Arch,
    /// Its price, where the cloud states one.
    pub price: Option<Price>,
    /// False when the cloud says that it is out of stock now.
    pub available: bool,
    /// What the address and the default disk add to its price.
    pub extras: Extras,
    /// The GPUs that the machine sees. A part of one counts as one.
    pub gpus: u32,
    /// Their model, in the cloud's words.
    pub gpu_model: Option<String>,
    /// False for processors that are shared or burstable; `None` where that is not known.
    pub dedicated_cpu: Option<bool>,
    /// The cloud still sells it, and has said that it will stop.
    pub retiring: bool,
    /// When it stops, in Unix milliseconds.
    pub retires_at: Option<u64>,
    /// Whether it is sold as spot too.
    pub spot: bool,
    /// Its spot price, in the currency of its price.
    pub spot_hourly: Option<f64>,
}

impl Size {
    /// An amd64 size in stock, with no disk or price.
    pub fn new(id: impl Into<String>, vcpus: u32, memory_mib: u64) -> Self {
        Self {
            id: id.into(),
            vcpus,
            memory_mib,
            disk_gb: 0,
            arch: Arch::Amd64,
            price: None,
            available: true,
            extras: Extras::default(),
            gpus: 0,
            gpu_model: None,
            dedicated_cpu: None,
            retiring: false,
            retires_at: None,
            spot: false,
            spot_hourly: None,
        }
    }

    /// The same, for a cloud that gives memory in GiB.
    pub fn with_gib(id: impl Into<String>, vcpus: u32, memory_gib: f64) -> Self {
        Self::new(id, vcpus, (memory_gib * 1024.0).round() as u64)
    }

    /// Sets the disk.
    pub fn disk_gb(self, disk_gb: u64) -> Self {
        Self { disk_gb, ..self }
    }

    /// Sets the architecture.
    pub fn arch(self, arch: Arch) -> Self {
        Self { arch, ..self }
    }

    /// Sets the price, if there is one.
    pub fn hourly(self, hourly: impl Into<Option<f64>>, currency: &str) -> Self {
        Self {
            price: hourly.into().map(|hourly| Price { hourly, currency: currency.into() }),
            ..self
        }
    }

    /// Sets whether it is in stock.
    pub fn available(self, available: bool) -> Self {
        Self { available, ..self }
    }

    /// Sets what the address and the default disk add to its price.
    pub fn extras(self, extras: Extras) -> Self {
        Self { extras, ..self }
    }

    /// Sets the number of GPUs, and their model, which may be empty.
    pub fn gpus(self, gpus: u32, model: impl Into<String>) -> Self {
        Self { gpus, gpu_model: Some(model.into()).filter(|model| !model.is_empty()), ..self }
    }

    /// Sets whether its processors are its own.
    pub fn dedicated_cpu(self, dedicated: impl Into<Option<bool>>) -> Self {
        Self { dedicated_cpu: dedicated.into(), ..self }
    }

    /// Sets whether the cloud has said that it will stop selling it.
    pub fn retiring(self, retiring: bool) -> Self {
        Self { retiring, ..self }
    }

    /// Sets when the cloud stops selling it, from RFC 3339; other text sets no time.
    pub fn retires_at(self, time: &str) -> Self {
        let retires_at = text::parse_time(time);
        Self { retires_at, retiring: self.retiring || retires_at.is_some(), ..self }
    }

    /// Sets whether it is sold as spot too, at a price that is not known here.
    pub fn spot(self, spot: bool) -> Self {
        Self { spot, ..self }
    }

    /// Sets its spot price, in the currency of its price. With one, it is sold as spot too.
    pub fn spot_hourly(self, hourly: impl Into<Option<f64>>) -> Self {
        let spot_hourly = hourly.into();
        Self { spot_hourly, spot: self.spot || spot_hourly.is_some(), ..self }
    }
}

/// Where a machine is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// On its way, or in a state that the driver does not know.
    Pending,
    /// Switched on.
    Running,
    /// Switched off or failed.
    Stopped,
    /// Being deleted, or only a disk or an address is left.
    Terminating,
    /// The cloud says that it was deleted, and nothing of it bills.
    Gone,
}

/// A machine at the cloud.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Machine {
    /// One stable spelling that is enough to find it.
    pub id: String,
    /// The name given to `create`.
    pub name: String,
    /// Where it is in its life.
    pub state: State,
    /// Its public address.
    pub public_ipv4: Option<String>,
    /// Its private address.
    pub private_ipv4: Option<String>,
    /// Where it is.
    pub region: String,
    /// The id of its size.
    pub size: String,
    /// Its labels.
    pub labels: Labels,
    /// When the cloud made it, in Unix milliseconds.
    pub created_at: Option<u64>,
    /// Why the cloud failed it after accepting it.
    pub failure: Option<Error>,
    /// Steps are left that only a repeated `create` takes. The host shows it as pending.
    pub incomplete: bool,
    /// What the cloud's Kubernetes controller writes into a Node's `providerID` for it.
    pub provider_id: Option<String>,
    /// The zone of its region, at a cloud whose manifest has `has_zones`.
    pub zone: Option<String>,
}

impl Machine {
    /// A machine named by its `geass-node` label, since clouds change names to suit themselves.
    pub fn new(id: impl ToString, state: State, labels: Labels) -> Self {
        Self {
            id: id.to_string(),
            name: labels.get(labels::NODE).unwrap_or_default().to_owned(),
            state,
            public_ipv4: None,
            private_ipv4: None,
            region: String::new(),
            size: String::new(),
            labels,
            created_at: None,
            failure: None,
            incomplete: false,
            provider_id: None,
            zone: None,
        }
    }

    /// Sets the region.
    pub fn region(self, region: impl Into<String>) -> Self {
        Self { region: region.into(), ..self }
    }

    /// Sets the size.
    pub fn size(self, size: impl Into<String>) -> Self {
        Self { size: size.into(), ..self }
    }

    /// Sets the public address. The host drops an empty one, and `0.0.0.0`.
    pub fn public_ipv4(self, address: impl Into<Option<String>>) -> Self {
        Self { public_ipv4: address.into(), ..self }
    }

    /// Sets the private address.
    pub fn private_ipv4(self, address: impl Into<Option<String>>) -> Self {
        Self { private_ipv4: address.into(), ..self }
    }

    /// Sets the creation time from RFC 3339; a time without a zone is UTC, and other text sets none.
    pub fn created_at(self, time: &str) -> Self {
        Self { created_at: text::parse_time(time), ..self }
    }

    /// Sets the zone.
    pub fn zone(self, zone: impl Into<Option<String>>) -> Self {
        Self { zone: zone.into(), ..self }
    }

    /// Sets the `providerID`.
    pub fn provider_id(self, provider_id: impl Into<Option<String>>) -> Self {
        Self { provider_id: provider_id.into(), ..self }
    }

    /// Sets why the cloud failed it.
    pub fn failure(self, failure: impl Into<Option<Error>>) -> Self {
        Self { failure: failure.into(), ..self }
    }

    /// Sets whether a repeated `create` has steps left to take.
    pub fn incomplete(self, incomplete: bool) -> Self {
        Self { incomplete, ..self }
    }

    /// Whether the cloud made it less than `age` ago.
    pub fn is_younger_than(&self, age: Duration) -> bool {
        self.created_at.is_some_and(|made| host::now().saturating_sub(made) < host::millis(age))
    }

    /// For a cloud that does not say why a machine is off: a stopped one is pending for its first
    /// three minutes, and has then failed to start, until it is half an hour old. `status` is the
    /// cloud's word for its state.
    pub fn expect_started(self, status: &str) -> Self {
        if self.state != State::Stopped || self.failure.is_some() || !self.is_younger_than(NEW) {
            return self;
        }
        if self.is_younger_than(STARTING) {
            return Self { state: State::Pending, ..self };
        }
        let words = format!("the new machine is \"{status}\", and the cloud gives no reason");
        self.failure(Error::unavailable(words))
    }

    /// Takes in the outcome of a later step of `create`. A refusal becomes the machine's failure,
    /// because as the call's error it would say that there is no machine.
    pub fn after_step(self, outcome: Result<()>) -> Result<Self> {
        use ErrorKind::{Capacity, Invalid, Quota};
        match outcome {
            Err(error) if matches!(error.kind, Quota | Capacity | Invalid) => {
                Ok(self.failure(error))
            }
            outcome => outcome.map(|()| self),
        }
    }
}

/// The answer to a create. Get one from [`CreateRequest::found`](crate::CreateRequest::found) or
/// [`CreateRequest::made`](crate::CreateRequest::made).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Created {
    /// The one machine of that cluster and name.
    pub machine: Machine,
    /// Another attempt made it.
    pub adopted: bool,
}

/// The answer to a delete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Deletion {
    /// The cloud says that the machine was deleted, and nothing of it bills.
    Gone,
    /// The caller will ask again.
    InProgress,
    /// The cloud knows of no such machine, nor of anything left of it. The host reads this as gone
    /// once the machine is older than the manifest's visibility lag.
    NotFound,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::http::Response;
    use crate::testing::FakeHost;

    #[test]
    fn a_machine_that_is_off_has_failed_only_while_it_is_new() {
        let judged_after = |minutes: u64| {
            let mut machine = Machine::new(7, State::Stopped, Labels::default());
            machine.created_at = Some(FakeHost::START - minutes * 60_000);
            let host = FakeHost::new(|_| Response::new(500, ""));
            let machine = host.run(|| machine.expect_started("off"));
            (machine.state, machine.failure.is_some())
        };
        assert_eq!(judged_after(1), (State::Pending, false));
        assert_eq!(judged_after(5), (State::Stopped, true));
        assert_eq!(judged_after(60), (State::Stopped, false));
    }

    #[test]
    fn a_refused_step_never_says_that_there_is_no_machine() {
        let machine = Machine::new(7, State::Pending, Labels::default());
        assert!(machine.clone().after_step(Err(Error::invalid("no"))).unwrap().failure.is_some());
        assert!(machine.after_step(Err(Error::unavailable("later"))).is_err());
    }
}
