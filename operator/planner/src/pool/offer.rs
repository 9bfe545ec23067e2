//! What a node that does not exist yet will offer, and what real ones have taught about that.

use std::collections::BTreeMap;

use geass_resources::{GeassNodePool, MachineChoice, Observed, marks, reserved};

use super::labels::{self, Learned};
use super::member::{Member, kind_of};
use crate::clock::Clock;
use crate::cluster::{ARCH, Labels, Node};
use crate::layout::Layout;
use crate::resources::{DISK, GIB, MIB, PODS_PER_NODE, Resources, UNKNOWN};

/// Any machine has this much disk for pods.
const LEAST_DISK: u64 = 10 * GIB;
/// What the system and the kubelet's eviction threshold leave of each GB of disk.
const USABLE_BYTES_IN_A_GB: u64 = 850_000_000;
/// How many kinds of machine a pool with sources remembers, beside those that it has.
const MOST_KINDS: usize = 32;
const NVIDIA: &str = "nvidia.com/gpu";
const AMD: &str = "amd.com/gpu";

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
    learned: Learned,
}

#[derive(Default)]
pub(crate) struct Measures {
    /// By kind of machine; or, in an inventory pool, by server.
    kinds: BTreeMap<String, Measure>,
    /// The devices of the pods that wait and select the pool. One node is tried for them.
    hoped_for: Resources,
    /// A node lacked the GPUs of its size, so nothing in this cluster makes them usable.
    gpus_do_not_show: bool,
    /// For each connection, the part of a size's listed memory that its machines have, in thousandths.
    memory_shown: BTreeMap<String, u64>,
}

impl Measures {
    pub fn of(
        pool: &GeassNodePool,
        members: &[Member<'_>],
        layout: &Layout<'_>,
        clock: &Clock,
    ) -> Self {
        let remembered = pool.status.iter().flat_map(|status| &status.observed);
        let read = |seen: &Observed| {
            let allocatable = Resources::parse(&seen.allocatable).ok()?;
            let learned =
                Learned { labels: seen.labels.clone(), missed: seen.missed_labels.clone() };
            Some((seen.size.clone(), Measure { allocatable, arch: seen.arch.clone(), learned }))
        };
        let kinds = remembered.filter_map(read).collect();
        let mut measures = Self { kinds, hoped_for: hoped_for(pool, layout), ..Self::default() };

        let mut by_kind = BTreeMap::<_, Vec<_>>::new();
        for member in members {
            if let Some((_, node)) = member.ready_node().filter(|(_, node)| node.is_measured()) {
                by_kind.entry(&member.kind).or_default().push((member, node));
            }
        }
        by_kind.into_iter().for_each(|(kind, members)| measures.follow(kind, &members, clock));

        let spec = &pool.spec;
        let hosts = spec.inventory.iter().flat_map(|it| &it.hosts).map(|host| &host.name);
        let chosen = pool.status.iter().flat_map(|status| &status.machine).map(|it| &it.size);
        let in_use: Vec<_> =
            spec.size.iter().chain(&spec.fallback_sizes).chain(chosen).chain(hosts).collect();
        let mut sourced = 0;
        measures.kinds.retain(|kind, _| {
            let connection = kind.split('/').next();
            in_use.contains(&kind) || members.iter().any(|it| it.kind == *kind) || {
                let is_sourced =
                    spec.sources.iter().any(|it| connection == Some(&it.connection_ref));
                sourced += usize::from(is_sourced);
                is_sourced && sourced <= MOST_KINDS
            }
        });
        measures
    }

    /// Learns from the ready members of one kind.
    fn follow(&mut self, kind: &str, members: &[(&Member<'_>, &Node)], clock: &Clock) {
        let nodes = || members.iter().map(|(_, node)| node);
        let Some(mut allocatable) = smallest(nodes().map(|node| &node.allocatable)) else { return };
        nodes().for_each(|node| allocatable.raise_to(&node.allocatable.devices()));
        let are_new = || {
            nodes().all(|node| clock.within(node.ready_changed_at, clock.timeouts.devices_appear))
        };
        let before = self.kinds.remove(kind);
        if let Some(Measure { allocatable: before, .. }) = &before {
            // Machines of one size differ a little. The smallest stays the measure when it goes.
            if (before.memory..before.memory.saturating_add(before.memory / 20))
                .contains(&allocatable.memory)
            {
                allocatable.memory = before.memory;
            }
            if are_new() {
                allocatable.raise_to(&before.devices());
            }
        } else {
            let awaited = self.devices(&members[0].0.machine);
            if awaited.other.keys().any(|name| allocatable.get(name) == 0) && are_new() {
                return;
            }
        }
        let arch = nodes().find_map(|node| node.labels.get(ARCH)).cloned();
        let learned = before.map(|it| it.learned).unwrap_or_default().follow(members, clock);
        self.kinds.insert(kind.to_owned(), Measure { allocatable, arch, learned });
    }

    /// Learns, from the listed sizes that it has measured, how far to trust the others.
    pub fn compare(&mut self, machines: &[MachineChoice]) {
        for machine in machines {
            let Some(Measure { allocatable, .. }) = self.kinds.get(&kind_of(machine)) else {
                continue;
            };
            self.gpus_do_not_show |=
                machine.gpus > Some(0) && allocatable.get(gpu_name(machine)) == 0;
            if let (Some(connection), Some(listed @ 1..)) =
                (&machine.connection_ref, machine.memory_mib)
            {
                let shown =
                    (allocatable.memory / MIB + reserved::MEMORY_MIB).saturating_mul(1000) / listed;
                let least = self.memory_shown.entry(connection.clone()).or_insert(1000);
                *least = shown.clamp(900, 1000).min(*least);
            }
        }
    }

    pub fn written(&self) -> Vec<Observed> {
        let write = |(size, measure): (&String, &Measure)| Observed {
            size: size.clone(),
            allocatable: measure.allocatable.written(),
            arch: measure.arch.clone(),
            labels: measure.learned.labels.clone(),
            missed_labels: measure.learned.missed.clone(),
        };
        self.kinds.iter().map(write).collect()
    }

    pub fn foresee_labels(&self, kind: &str, labels: &mut Labels, layout: &Layout<'_>) {
        match self.kinds.get(kind).map(|it| &it.learned).filter(|it| it.is_known()) {
            Some(learned) => learned.add_to(labels),
            None => {
                let place = kind.rsplit_once('/').map(|(place, _)| place);
                let is_there = |kind: &String| {
                    place.is_some() && kind.rsplit_once('/').map(|it| it.0) == place
                };
                let neighbours = self.kinds.iter().filter(|(kind, _)| is_there(kind));
                labels::guess(
                    labels,
                    &Vec::from_iter(neighbours.map(|(_, it)| &it.learned)),
                    layout,
                );
            }
        }
    }

    /// Those that a machine is expected to have before one is measured.
    fn devices(&self, machine: &MachineChoice) -> Resources {
        let mut devices = self.hoped_for.clone();
        if let Some(count) = machine.gpus {
            [NVIDIA, AMD].iter().for_each(|name| devices.set(name, 0));
            devices.set(gpu_name(machine), if self.gpus_do_not_show { 0 } else { count.into() });
        }
        devices
    }

    pub fn machine(&self, kind: &str, machine: &MachineChoice) -> Offer {
        let arch = machine.arch.unwrap_or_default().to_string();
        if let Some(measure) = self.kinds.get(kind) {
            return Offer::measured(measure, arch);
        }
        let (mut expected, mut certain) = (anything(), Resources::default());
        if let Some((vcpus, memory)) = machine.vcpus.zip(machine.memory_mib) {
            let shown = machine.connection_ref.as_ref().and_then(|it| self.memory_shown.get(it));
            let memory = memory.saturating_mul(*shown.unwrap_or(&1000)) / 1000;
            expected.cpu = (u64::from(vcpus) * 1000).saturating_sub(reserved::CPU_MILLIS);
            expected.memory = memory.saturating_sub(reserved::MEMORY_MIB).saturating_mul(MIB);
            certain = Resources { memory: expected.memory / 10 * 9, ..expected.clone() };
            // With one size, a setting may have enlarged the disk.
            let disk = machine.disk_gb.filter(|_| machine.connection_ref.is_some());
            let disk = disk.map(|size| size.saturating_mul(USABLE_BYTES_IN_A_GB));
            expected.set(DISK, disk.unwrap_or(UNKNOWN));
            certain.set(DISK, disk.map_or(LEAST_DISK, |it| it / 10 * 9));
        }
        expected.raise_to(&self.devices(machine));
        Offer { certain, possible: expected.clone(), expected, arch, measured: false }
    }

    /// For a server of an inventory. One that has never joined is taken to be like the smallest.
    pub fn server(&self, name: &str, choice: Option<&MachineChoice>) -> Offer {
        let usual = self.kinds.values().find_map(|measure| measure.arch.clone());
        let arch = usual.unwrap_or_else(|| geass_model::Arch::default().to_string());
        if let Some(measure) = self.kinds.get(name) {
            return Offer::measured(measure, arch);
        }
        let Some(expected) = smallest(self.kinds.values().map(|measure| &measure.allocatable))
        else {
            return self.machine(name, choice.unwrap_or(&MachineChoice::default()));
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
}

/// A machine of any size, without devices.
fn anything() -> Resources {
    let other = BTreeMap::from([(DISK.to_owned(), UNKNOWN)]);
    Resources { cpu: UNKNOWN, memory: UNKNOWN, pods: PODS_PER_NODE, other }
}

fn gpu_name(machine: &MachineChoice) -> &'static str {
    let model = machine.gpu_model.as_deref().unwrap_or_default().to_ascii_uppercase();
    if ["AMD", "RADEON", "MI3", "MI25"].iter().any(|it| model.contains(it)) { AMD } else { NVIDIA }
}

/// No machine is bought in the hope of a device, unless the pod that needs it names the pool.
fn hoped_for(pool: &GeassNodePool, layout: &Layout<'_>) -> Resources {
    let names_pool = |key: &String, value: &String| match key == marks::POOL {
        true => pool.metadata.name.as_ref() == Some(value),
        false => pool.spec.options.labels.get(key) == Some(value),
    };
    let mut devices = Resources::default();
    for pod in layout.pending.iter().map(|id| layout.pod(*id)).filter(|_| !pool.spec.chooses()) {
        let mut asked = pod.nodes.requirements();
        if asked.any(|it| {
            it.values.iter().any(|value| names_pool(&it.key, value) && it.accepts(Some(value)))
        }) {
            devices.raise_to(&pod.requests.devices());
        }
    }
    devices.other.retain(|name, _| name.contains('/'));
    devices
}

pub(super) fn smallest<'r>(mut all: impl Iterator<Item = &'r Resources>) -> Option<Resources> {
    let mut smallest = all.next()?.clone();
    all.for_each(|other| smallest.lower_to(other));
    Some(smallest)
}
