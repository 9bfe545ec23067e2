//! What a pod reserves, or a node offers.

use std::collections::BTreeMap;
use std::fmt;

use crate::quantity::Quantity;

pub(crate) const MIB: u64 = 1 << 20;
pub(crate) const GIB: u64 = 1 << 30;
pub(crate) const DISK: &str = "ephemeral-storage";
/// Stands for an amount that nobody has measured.
pub(crate) const UNKNOWN: u64 = u64::MAX;
/// The kubelet's default limit.
pub(crate) const PODS_PER_NODE: u64 = 110;

const ATTACHMENTS: &str = "attachable-volumes-csi-";

/// The name under which a storage driver's volumes are counted. A node that does not state it has no limit.
pub(crate) fn attachments(driver: &str) -> String {
    [ATTACHMENTS, driver].concat()
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Resources {
    /// In thousandths.
    pub cpu: u64,
    pub memory: u64,
    pub pods: u64,
    /// Disk, huge pages and extended resources.
    pub other: BTreeMap<String, u64>,
}

impl Resources {
    pub fn parse<'t>(
        amounts: impl IntoIterator<Item = (&'t String, &'t String)>,
    ) -> Result<Self, String> {
        let mut resources = Self::default();
        for (name, text) in amounts {
            let quantity: Quantity = text.parse().map_err(|error| format!("{name}: {error}"))?;
            resources.set(name, if name == "cpu" { quantity.millis() } else { quantity.units() });
        }
        Ok(resources)
    }

    pub fn get(&self, name: &str) -> u64 {
        match name {
            "cpu" => self.cpu,
            "memory" => self.memory,
            "pods" => self.pods,
            _ => self.other.get(name).copied().unwrap_or(0),
        }
    }

    pub fn set(&mut self, name: &str, amount: u64) {
        match name {
            "cpu" => self.cpu = amount,
            "memory" => self.memory = amount,
            "pods" => self.pods = amount,
            _ if amount == 0 => drop(self.other.remove(name)),
            _ => drop(self.other.insert(name.to_owned(), amount)),
        }
    }

    pub fn amounts(&self) -> impl Iterator<Item = (&str, u64)> {
        let other = self.other.iter().map(|(name, amount)| (name.as_str(), *amount));
        [("cpu", self.cpu), ("memory", self.memory), ("pods", self.pods)].into_iter().chain(other)
    }

    fn combine(&mut self, with: &Self, operation: impl Fn(u64, u64) -> u64) {
        self.cpu = operation(self.cpu, with.cpu);
        self.memory = operation(self.memory, with.memory);
        self.pods = operation(self.pods, with.pods);
        for (name, amount) in &with.other {
            self.set(name, operation(self.get(name), *amount));
        }
    }

    pub fn add(&mut self, more: &Self) {
        self.combine(more, u64::saturating_add);
    }

    pub fn subtract(&mut self, less: &Self) {
        self.combine(
            less,
            |have, less| if have == UNKNOWN { have } else { have.saturating_sub(less) },
        );
    }

    pub fn raise_to(&mut self, floor: &Self) {
        self.combine(floor, u64::max);
    }

    pub fn lower_to(&mut self, ceiling: &Self) {
        self.other.retain(|name, _| ceiling.other.contains_key(name));
        self.combine(ceiling, u64::min);
    }

    pub fn less(&self, less: &Self) -> Self {
        let mut rest = self.clone();
        rest.subtract(less);
        rest
    }

    /// What it has of a resource, beside what is `used`.
    pub fn left(&self, name: &str, used: &Self) -> u64 {
        match self.get(name) {
            0 if name.starts_with(ATTACHMENTS) => UNKNOWN,
            amount => amount.saturating_sub(used.get(name)),
        }
    }

    /// The first resource of which `wanted` is more than is left.
    pub fn lacks<'w>(&self, wanted: &'w Self, used: &Self) -> Option<&'w str> {
        wanted
            .amounts()
            .find(|(name, amount)| *amount > self.left(name, used))
            .map(|(name, _)| name)
    }

    /// What a node states only some time after it is Ready: extended resources, whose names have a
    /// domain, and attachment limits.
    pub fn devices(&self) -> Self {
        let mut other = self.other.clone();
        other.retain(|name, _| name.contains('/') || name.starts_with(ATTACHMENTS));
        Self { other, ..Self::default() }
    }

    /// Its largest share of any resource that `whole` has, in millionths.
    pub fn largest_share_of(&self, whole: &Self) -> u64 {
        let others = self.amounts().filter(|(name, _)| whole.get(name) > 0);
        let others = others.map(|(name, amount)| share(amount, whole.get(name)));
        others.chain(self.shares_of(whole)).max().unwrap_or(0)
    }

    /// Its share of `whole`'s CPU and of its memory, in millionths.
    pub fn shares_of(&self, whole: &Self) -> [u64; 2] {
        [share(self.cpu, whole.cpu), share(self.memory, whole.memory)]
    }

    /// Orders pods by size, measured against a node.
    pub fn bulk_in(&self, node: &Self) -> [u64; 3] {
        let [cpu, memory] = self.shares_of(node);
        [cpu.max(memory), cpu, memory]
    }

    pub fn usual_node() -> Self {
        Self { cpu: 4000, memory: 8 * GIB, ..Self::default() }
    }

    /// The known amounts, as Kubernetes writes them.
    pub fn written(&self) -> BTreeMap<String, String> {
        let known = self.amounts().filter(|(_, amount)| *amount != UNKNOWN);
        known.map(|(name, amount)| (name.to_owned(), write_amount(name, amount))).collect()
    }
}

fn share(part: u64, whole: u64) -> u64 {
    u64::try_from(u128::from(part) * 1_000_000 / u128::from(whole.max(1))).unwrap_or(u64::MAX)
}

pub(crate) fn write_amount(name: &str, amount: u64) -> String {
    let units: &[(u64, &str)] = match name {
        "cpu" if amount.is_multiple_of(1000) => &[(1000, "")],
        "cpu" => &[(1, "m")],
        "memory" | DISK => &[(GIB, "Gi"), (MIB, "Mi"), (1024, "Ki")],
        _ => &[],
    };
    let unit = units.iter().find(|(size, _)| amount > 0 && amount.is_multiple_of(*size));
    unit.map_or_else(|| amount.to_string(), |(size, unit)| format!("{}{unit}", amount / size))
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gibibytes = (self.memory as f64 / GIB as f64 * 10.0).floor() / 10.0;
        write!(f, "{} CPU and {gibibytes} GiB", self.cpu as f64 / 1000.0)
    }
}
