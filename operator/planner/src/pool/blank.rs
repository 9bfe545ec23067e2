//! The nodes that a pool could add, and those that it means to.

use std::collections::HashSet;
use std::rc::Rc;

use geass_model::Arch;
use geass_resources::{MachineChoice, Marking, marks};

use super::member::{Member, State, kind_of};
use super::offer::Offer;
use super::{Pool, startup};
use crate::clock::Clock;
use crate::cluster::{ARCH, HOSTNAME, Labels, OS, Pod, Snapshot};
use crate::facts::Facts;
use crate::layout::{Layout, SlotId};
use crate::market::shortlist;
use crate::resources::UNKNOWN;

/// Dollars an hour for a vCPU, a GiB and a GPU, to choose among sizes that have no price.
const NOTIONAL: [f64; 3] = [0.03, 0.005, 1.0];

/// A node that a pool could add, or that is on its way.
#[derive(Clone)]
pub(crate) struct Blank<'a> {
    pub slot: SlotId,
    pub offer: Offer,
    /// In an inventory pool, the server.
    pub host: Option<&'a str>,
    pub machine: Rc<MachineChoice>,
    /// Its full price, in the currency of comparisons.
    pub price: Option<f64>,
    /// What it counts toward its pool's cap.
    pub charge: Option<f64>,
    /// Its price, or what stands for that among the sizes of a pool with sources.
    pub weight: Option<f64>,
    /// Most images run only on amd64, and nobody has asked for this architecture.
    is_unusual: bool,
}

pub(crate) struct Wanted<'a> {
    pub blank: Blank<'a>,
    pub pods: Vec<&'a Pod>,
    pub replaces: Vec<String>,
    /// Its size was chosen for those pods.
    pub is_chosen: bool,
    /// It is not made before another node has shown what one offers.
    pub waits: bool,
}

impl Blank<'_> {
    pub fn is_sized(&self) -> bool {
        self.offer.expected.cpu != UNKNOWN
    }

    pub fn suits(&self, pod: &Pod) -> bool {
        !self.is_unusual || pod.nodes.requirements().any(|it| it.key.ends_with(ARCH))
    }
}

/// What is the same for every pool.
pub(super) struct Wishes<'a> {
    /// The names of the `GeassNode`s.
    taken: HashSet<&'a str>,
    /// The sizes that pods and DaemonSets name.
    sizes: HashSet<&'a str>,
}

impl<'a> Wishes<'a> {
    pub fn of(snapshot: &Snapshot<'a>, layout: &Layout<'a>) -> Self {
        let asked = layout.rules.iter().flat_map(|rules| rules.requirements());
        let sizes = asked.filter(|it| it.key.ends_with("kubernetes.io/instance-type"));
        Self {
            taken: snapshot.members.iter().filter_map(|it| it.metadata.name.as_deref()).collect(),
            sizes: sizes.flat_map(|it| &it.values).map(String::as_str).collect(),
        }
    }
}

impl<'a> Pool<'a> {
    pub(super) fn offer(&self, kind: &str, machine: &MachineChoice) -> Offer {
        match self.resource.spec.inventory {
            Some(_) => self.measures.server(kind, self.choice()),
            None => self.measures.machine(kind, machine),
        }
    }

    pub(super) fn prepare_blanks(
        &mut self,
        wishes: &Wishes<'_>,
        facts: &Facts<'_>,
        layout: &mut Layout<'a>,
        clock: &Clock,
    ) {
        let spec = &self.resource.spec;
        let machines = if self.chooses() {
            let markets = &facts.snapshot.markets;
            let mut machines =
                shortlist(self.resource, markets, &wishes.sizes, &facts.money, clock);
            // The cloud has just refused these, and the pool's status may not say so yet.
            for stuck in self.members.iter().filter(|it| it.state == State::Stuck) {
                machines.retain(|it| (&kind_of(it), it.spot) != (&stuck.kind, stuck.is_spot()));
            }
            self.measures.compare(&machines);
            machines
        } else {
            let unlisted = || MachineChoice {
                size: spec.size.clone().unwrap_or_default(),
                ..Default::default()
            };
            vec![MachineChoice {
                spot: spec.spot,
                ..self.choice().cloned().unwrap_or_else(unlisted)
            }]
        };
        for machine in machines.into_iter().map(Rc::new) {
            let marking = self.resource.marking_of(Some(&machine));
            // No selector can name it, as none can foresee the real name.
            let blank = self.blank(
                format!("{} (new)", self.name),
                &kind_of(&machine),
                machine,
                marking,
                layout,
            );
            self.blanks.push(self.priced(blank, facts));
        }
        self.blanks.sort_by(|a, b| {
            a.price
                .is_none()
                .cmp(&b.price.is_none())
                .then(a.weight.unwrap_or(0.0).total_cmp(&b.weight.unwrap_or(0.0)))
        });
        if self.chooses() {
            self.blanks.retain(|it| {
                let room = layout[it.slot].capacity.less(&layout[it.slot].used);
                room.cpu > 0 && room.memory > 0
            });
        }
        let any =
            self.blanks.iter().find(|it| !it.is_unusual).or(self.blanks.first()).map(|it| it.slot);
        if let Some(inventory) = &spec.inventory {
            let names = inventory.hosts.iter().map(|host| host.name.as_str());
            let free = names.filter(|name| !wishes.taken.contains(name)).map(|host| Blank {
                host: Some(host),
                ..self.blank(host.to_owned(), host, Rc::default(), self.resource.marking(), layout)
            });
            self.blanks = free.collect();
        }
        let server = self.blanks.first().filter(|it| it.host.is_some()).map(|it| it.slot);
        if let Some(slot) = server.or(any) {
            self.room = layout[slot].capacity.less(&layout[slot].used);
        }
    }

    fn priced(&self, blank: Blank<'a>, facts: &Facts<'_>) -> Blank<'a> {
        let machine = &blank.machine;
        let price =
            facts.money.comparable(machine.full_hourly_price(), machine.currency.as_deref());
        let [vcpus, gpus] = [machine.vcpus, machine.gpus].map(|it| f64::from(it.unwrap_or(0)));
        let memory = machine.memory_mib.unwrap_or(0) as f64 / 1024.0;
        let notional =
            [vcpus, memory, gpus].iter().zip(NOTIONAL).map(|(count, each)| count * each).sum();
        let is_open = self.chooses() && self.resource.spec.size.is_none();
        Blank {
            price,
            charge: self.charge(price, machine.hourly_price, facts),
            weight: price.or(self.chooses().then_some(notional)),
            is_unusual: is_open
                && self.resource.spec.requirements.arch.is_empty()
                && machine.arch == Some(Arch::Arm64),
            ..blank
        }
    }

    /// The node that a member will be.
    pub fn blank_for(&self, member: &Member<'a>, layout: &mut Layout<'a>) -> Blank<'a> {
        let mut marking = member.resource.marking();
        // Until its machine is asked for, it has none of a machine's labels.
        for (key, value) in &member.machine.labels {
            marking.labels.entry(key.clone()).or_insert_with(|| value.clone());
        }
        self.blank(member.name.to_owned(), &member.kind, member.machine.clone(), marking, layout)
    }

    fn blank(
        &self,
        name: String,
        kind: &str,
        machine: Rc<MachineChoice>,
        mut marking: Marking,
        layout: &mut Layout<'a>,
    ) -> Blank<'a> {
        let offer = self.offer(kind, &machine);
        let mut labels = Labels::from([(HOSTNAME.to_owned(), name.clone())]);
        for (key, value) in [(OS, "linux"), (ARCH, &offer.arch)] {
            labels.insert(key.to_owned(), value.to_owned());
            labels.insert(format!("beta.{key}"), value.to_owned());
        }
        labels.extend(marking.labels);
        self.foresee_labels(kind, &mut labels, layout);
        marking.taints.retain(|it| !startup::is_passing(&it.key));
        let slot = layout.plan_node(name, labels, marking.taints, offer.expected.clone());
        layout[slot].used.raise_to(&self.overhead);
        layout[slot].certain = (!offer.measured).then(|| offer.certain.clone());
        Blank {
            slot,
            offer,
            host: None,
            machine,
            price: None,
            charge: None,
            weight: None,
            is_unusual: false,
        }
    }

    /// Adds those that the cloud and the cluster's agents are expected to give such a node.
    pub(super) fn foresee_labels(&self, kind: &str, labels: &mut Labels, layout: &Layout<'_>) {
        self.measures.foresee_labels(kind, labels, layout);
        // Every machine gets a zone. Where the cloud chooses it, the newest shows the likely one.
        if let Some(region) =
            labels.get(marks::REGION).filter(|_| !labels.contains_key(marks::ZONE))
        {
            let nodes = self.members.iter().rev().filter_map(|it| it.node);
            let mut there =
                nodes.filter(|(_, node)| node.labels.get(marks::REGION) == Some(region));
            let zone = there.find_map(|(_, node)| node.labels.get(marks::ZONE)).unwrap_or(region);
            labels.insert(marks::ZONE.to_owned(), zone.clone());
        }
    }

    /// The cheapest that it may add for no pod in particular.
    pub fn usual_blank(&self, on_demand: bool) -> Option<usize> {
        self.blanks.iter().position(|it| {
            !(it.is_unusual || on_demand && it.machine.spot) && self.limit_for(it).is_none()
        })
    }

    /// Decides to add one of the blanks.
    pub fn want(&mut self, blank: usize, layout: &mut Layout<'a>) -> &mut Wanted<'a> {
        let blank = match self.blanks[blank].host {
            Some(_) => self.blanks.remove(blank),
            None => Blank {
                slot: layout.duplicate(self.blanks[blank].slot),
                ..self.blanks[blank].clone()
            },
        };
        self.measuring |= !blank.offer.measured;
        self.purse.iter().for_each(|purse| purse.spend(blank.charge));
        self.cluster_purse.iter().for_each(|purse| purse.spend(blank.price));
        let (position, is_chosen) = (self.wanted.len(), self.chooses());
        self.wanted.push(Wanted {
            blank,
            pods: Vec::new(),
            replaces: Vec::new(),
            is_chosen,
            waits: false,
        });
        &mut self.wanted[position]
    }
}
