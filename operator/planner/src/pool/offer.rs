//! What a node that does not exist yet will offer, and what real ones have taught about that.

use std::collections::BTreeMap;

use geass_resources::{GeassNodePool, MachineChoice, Observed, reserved};

use super::member::Member;
use crate::clock::Clock;
use crate::cluster::ARCH;
use crate::resources::{DISK, GIB, MIB, PODS_PER_NODE, Resources, UNKNOWN};

/// Any machine has this much disk for pods.
const LEAST_DISK: u64 = 10 * GIB;

#[derive(Clone)]
pub(crate) struct Offer {
    /// What pods are packed into.
    pub expected: Resources,
    /// A pod within this fits for certain. For a larger one, a single node is tried first.
    pub certain: Resources,
    /// A pod beyond this is too large.
    pub possible: Resources,
    pub arch: String,
    pub measured: bool,
}

#[derive(Clone)]
struct Measure {
    allocatable: Resources,
    arch: Option<String>,
}

/// By size; or, in an inventory pool, by server.
pub(crate) struct Measures(BTreeMap<String, Measure>);

impl Measures {
    pub fn of(pool: &GeassNodePool, members: &[Member<'_>], clock: &Clock) -> Self {
        let remembered = pool.status.iter().flat_map(|status| &status.observed);
        let read = |seen: &Observed| {
            let allocatable = Resources::parse(&seen.allocatable).ok()?;
            Some((seen.size.clone(), Measure { allocatable, arch: seen.arch.clone() }))
        };
        let mut measures: BTreeMap<_, _> = remembered.filter_map(read).collect();

        let mut nodes_by_kind = BTreeMap::<_, Vec<_>>::new();
        for member in members {
            if let Some((_, node)) = member.ready_node().filter(|(_, node)| node.is_measured()) {
                nodes_by_kind.entry(member.kind()).or_default().push(node);
            }
        }
        for (kind, nodes) in nodes_by_kind {
            let Some(mut allocatable) = smallest(nodes.iter().map(|node| &node.allocatable)) else {
                continue;
            };
            nodes.iter().for_each(|node| allocatable.raise_to(&devices(&node.allocatable)));
            if let Some(Measure { allocatable: before, .. }) = measures.get(kind) {
                // Machines of one size differ a little. The smallest stays the measure when it goes.
                if (before.memory..before.memory.saturating_add(before.memory / 20))
                    .contains(&allocatable.memory)
                {
                    allocatable.memory = before.memory;
                }
                if nodes
                    .iter()
                    .all(|node| clock.within(node.ready_changed_at, clock.timeouts.devices_appear))
                {
                    allocatable.raise_to(&devices(before));
                }
            }
            let arch = nodes.iter().find_map(|node| node.labels.get(ARCH)).cloned();
            measures.insert(kind.to_owned(), Measure { allocatable, arch });
        }

        let spec = &pool.spec;
        let hosts = spec.inventory.iter().flat_map(|it| &it.hosts).map(|host| &host.name);
        let chosen = pool.status.iter().flat_map(|status| &status.machine).map(|it| &it.size);
        let in_use: Vec<_> =
            spec.size.iter().chain(&spec.fallback_sizes).chain(chosen).chain(hosts).collect();
        measures
            .retain(|kind, _| in_use.contains(&kind) || members.iter().any(|it| it.kind() == kind));
        Self(measures)
    }

    pub fn written(&self) -> Vec<Observed> {
        let write = |(size, measure): (&String, &Measure)| Observed {
            size: size.clone(),
            allocatable: measure.allocatable.written(),
            arch: measure.arch.clone(),
        };
        self.0.iter().map(write).collect()
    }

    /// For a machine of that size.
    pub fn machine(&self, size: &str, choice: Option<&MachineChoice>) -> Offer {
        let listed = choice.filter(|choice| choice.size == size);
        let arch = listed.and_then(|listed| listed.arch).unwrap_or_default().to_string();
        if let Some(measure) = self.0.get(size) {
            return Offer::measured(measure, arch);
        }
        let Some((vcpus, memory)) = listed.and_then(|it| it.vcpus.zip(it.memory_mib)) else {
            return Offer::unknown(arch);
        };
        let expected = Resources {
            cpu: (u64::from(vcpus) * 1000).saturating_sub(reserved::CPU_MILLIS),
            memory: memory.saturating_sub(reserved::MEMORY_MIB).saturating_mul(MIB),
            ..anything()
        };
        let mut certain = Resources { memory: expected.memory / 10 * 9, ..expected.clone() };
        certain.set(DISK, LEAST_DISK);
        Offer { certain, possible: expected.clone(), expected, arch, measured: false }
    }

    /// For a server of an inventory. One that has never joined is taken to be like the smallest.
    pub fn server(&self, name: &str, choice: Option<&MachineChoice>) -> Offer {
        let usual = self.0.values().find_map(|measure| measure.arch.clone());
        let arch = usual.unwrap_or_else(|| geass_model::Arch::default().to_string());
        if let Some(measure) = self.0.get(name) {
            return Offer::measured(measure, arch);
        }
        let Some(expected) = smallest(self.0.values().map(|measure| &measure.allocatable)) else {
            return self.machine(choice.map_or(name, |choice| &choice.size), choice);
        };
        let mut possible = anything();
        possible.raise_to(&expected);
        Offer { certain: expected.clone(), possible, expected, arch, measured: false }
    }
}

impl Offer {
    fn measured(measure: &Measure, usual_arch: String) -> Self {
        let expected = measure.allocatable.clone();
        let arch = measure.arch.clone().unwrap_or(usual_arch);
        Self {
            certain: expected.clone(),
            possible: expected.clone(),
            expected,
            arch,
            measured: true,
        }
    }

    fn unknown(arch: String) -> Self {
        let certain = Resources::default();
        Self { expected: anything(), certain, possible: anything(), arch, measured: false }
    }
}

/// A machine of any size. It has no devices: none is bought in the hope of one.
fn anything() -> Resources {
    let other = BTreeMap::from([(DISK.to_owned(), UNKNOWN)]);
    Resources { cpu: UNKNOWN, memory: UNKNOWN, pods: PODS_PER_NODE, other }
}

/// The extended resources, whose names have a domain.
pub(super) fn devices(of: &Resources) -> Resources {
    let mut other = of.other.clone();
    other.retain(|name, _| name.contains('/'));
    Resources { other, ..Resources::default() }
}

pub(super) fn smallest<'r>(mut all: impl Iterator<Item = &'r Resources>) -> Option<Resources> {
    let mut smallest = all.next()?.clone();
    all.for_each(|other| smallest.lower_to(other));
    Some(smallest)
}
