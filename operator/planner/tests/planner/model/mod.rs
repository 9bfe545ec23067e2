//! A cluster with one pool, for hours or weeks: a scheduler that spreads pods as Kubernetes does, an
//! operator that carries plans out, and clouds that run out of stock and take spot machines back.
//! It shares no code with the planner, and checks the pool's limits at every step.

pub mod catalogue;
pub mod week;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use geass_model::{Offer, Timestamp};
use geass_planner::{Market, Node, Plan, Pod, Snapshot};
use geass_resources::{GeassCluster, GeassNode, GeassNodePool, SetAside, marks};
use k8s_openapi::api::core::v1 as core;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::catalogue::{CONNECTIONS, Shape, price, room};

const TICK: u64 = 10;
const BOOT: u64 = 90;
const NOTICE: u64 = 120;
/// A Monday.
const START: u64 = 1_893_974_400;

/// The connection, the size, and whether it is spot.
pub type OfferKey = (String, String, bool);

pub fn key(offer: &Offer) -> OfferKey {
    (offer.connection.clone(), offer.size.id.clone(), offer.spot)
}

fn typed<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).expect("a sound object")
}

fn time(second: u64) -> Timestamp {
    Timestamp::from_millis((START + second) * 1000)
}

struct Machine {
    offer: OfferKey,
    room: Shape,
    made: u64,
    cordoned: Option<u64>,
    taken_at: Option<u64>,
    member: GeassNode,
    /// Once it has started.
    node: Option<Node>,
}

struct Replica {
    service: usize,
    shape: Shape,
    seen: Pod,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Totals {
    pub bill: f64,
    pub bought: usize,
    pub evictions: usize,
    pub reclaims: usize,
    pub stock_outs: usize,
    /// Summed over the pods.
    pub seconds_pending: u64,
}

pub struct Model {
    pub pool: GeassNodePool,
    pub cluster: GeassCluster,
    pub sold_out: BTreeSet<OfferKey>,
    pub second: u64,
    pub totals: Totals,
    offers: BTreeMap<OfferKey, Offer>,
    markets: Vec<Market>,
    machines: BTreeMap<String, Machine>,
    /// Oldest first.
    replicas: Vec<Replica>,
    made_pods: usize,
    /// When to plan even if nothing changes.
    next_plan: Timestamp,
}

impl Model {
    /// `spec` overrides fields of an autoscaling pool that may buy at every cloud.
    pub fn new(offers: &[Offer], spec: Value) -> Self {
        let sources = CONNECTIONS.map(|name| json!({"connectionRef": name}));
        let mut whole =
            json!({"sources": sources, "maxNodes": 200, "autoscaling": {"enabled": true}});
        spec.as_object().into_iter().flatten().for_each(|(key, value)| whole[key] = value.clone());
        let mut model = Self {
            pool: typed(json!({"metadata": {"name": "any"}, "spec": whole, "status": {}})),
            cluster: typed(json!({"metadata": {"name": "default"}, "spec": {}})),
            sold_out: BTreeSet::new(),
            second: 0,
            totals: Totals::default(),
            offers: BTreeMap::new(),
            markets: Vec::new(),
            machines: BTreeMap::new(),
            replicas: Vec::new(),
            made_pods: 0,
            next_plan: time(0),
        };
        model.sell(offers);
        model
    }

    pub fn now(&self) -> Timestamp {
        time(self.second)
    }

    fn wake(&mut self) {
        self.next_plan = self.now();
    }

    pub fn sell(&mut self, offers: &[Offer]) {
        self.offers = offers.iter().map(|offer| (key(offer), offer.clone())).collect();
        self.markets = catalogue::markets(offers);
        self.wake();
    }

    pub fn hourly_cost(&self) -> f64 {
        self.machines.values().map(|machine| price(&self.offers[&machine.offer])).sum()
    }

    pub fn machines(&self) -> BTreeMap<&str, &OfferKey> {
        self.machines.iter().map(|(name, machine)| (name.as_str(), &machine.offer)).collect()
    }

    pub fn pending(&self) -> usize {
        self.replicas.iter().filter(|replica| replica.seen.node.is_none()).count()
    }

    fn pod(&self, name: &str, (cpu, memory): Shape, node: Option<&str>) -> Pod {
        let requests = json!({"cpu": format!("{cpu}m"), "memory": format!("{memory}Mi")});
        let refused =
            json!({"type": "PodScheduled", "status": "False", "lastTransitionTime": self.now()});
        Pod::from(&typed::<core::Pod>(json!({
            "metadata": {"name": name, "ownerReferences": [{"kind": "ReplicaSet", "name": "a", "controller": true}]},
            "spec": {
                "nodeName": node,
                "containers": [{"name": "main", "resources": {"requests": requests}}],
                "tolerations": [{"operator": "Exists"}],
            },
            "status": {"conditions": [refused]},
        })))
    }

    fn add_replica(&mut self, service: usize, shape: Shape) {
        self.made_pods += 1;
        let seen = self.pod(&format!("pod-{}", self.made_pods), shape, None);
        self.replicas.push(Replica { service, shape, seen });
        self.wake();
    }

    /// A ReplicaSet that shrinks deletes pending pods, then those of its fullest nodes, then the newest.
    pub fn scale(&mut self, service: usize, shape: Shape, count: usize) {
        let own = Vec::from_iter(
            (0..self.replicas.len()).filter(|at| self.replicas[*at].service == service),
        );
        let node = |at: &usize| &self.replicas[*at].seen.node;
        let mut ranked = own.clone();
        ranked.sort_by_key(|at| {
            (node(at).is_none(), own.iter().filter(|other| node(other) == node(at)).count(), *at)
        });
        let mut deleted = ranked.split_off(count.min(own.len()));
        deleted.sort_unstable();
        for at in deleted.into_iter().rev() {
            self.replicas.remove(at);
            self.wake();
        }
        (own.len()..count).for_each(|_| self.add_replica(service, shape));
    }

    /// The cloud gives its notice for a spot machine.
    pub fn reclaim(&mut self, name: &str) {
        let Some(machine) = self.machines.get_mut(name).filter(|it| it.taken_at.is_none()) else {
            return;
        };
        machine.taken_at = Some(self.second + NOTICE);
        machine
            .member
            .metadata
            .annotations
            .get_or_insert_default()
            .insert(marks::INTERRUPTED.into(), name.into());
        let offer = machine.offer.clone();
        self.totals.reclaims += 1;
        self.set_aside(offer);
    }

    fn set_aside(&mut self, (connection_ref, size, spot): OfferKey) {
        let (now, until) = (self.now(), self.now().after(Duration::from_secs(900)));
        let all = &mut self.pool.status.get_or_insert_default().set_aside;
        all.retain(|it| it.until > now);
        all.push(SetAside {
            connection_ref,
            region: None,
            size: Some(size),
            spot,
            until,
            message: String::new(),
        });
        self.wake();
    }

    fn node(name: &str, machine: &Machine) -> Node {
        let (cpu, memory) = machine.room;
        let mark = machine.cordoned.map(|since| json!({marks::CORDONED_AT: time(since)}));
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": time(machine.made + BOOT)});
        Node::from(&typed::<core::Node>(json!({
            "metadata": {"name": name, "labels": {marks::POOL: "any"}, "annotations": mark},
            "spec": {"unschedulable": machine.cordoned.is_some()},
            "status": {"allocatable": {"cpu": format!("{cpu}m"), "memory": format!("{memory}Mi")}, "conditions": [ready]},
        })))
    }

    fn evict(&mut self, node: &str) -> usize {
        let (gone, stay) = std::mem::take(&mut self.replicas)
            .into_iter()
            .partition(|it| it.seen.node.as_deref() == Some(node));
        let mut gone: Vec<Replica> = gone;
        self.replicas = stay;
        gone.sort_by_key(|it| std::cmp::Reverse(it.seen.bulk()));
        gone.iter().for_each(|it| self.add_replica(it.service, it.shape));
        gone.len()
    }

    /// In the order of their making, each on the node that NodeResourcesFit and BalancedAllocation favour.
    fn schedule(&mut self) {
        let open =
            self.machines.iter().filter(|(_, it)| it.node.is_some() && it.cordoned.is_none());
        let mut nodes: BTreeMap<_, _> =
            open.map(|(name, it)| (name.clone(), (it.room, (0, 0), 0))).collect();
        for replica in &self.replicas {
            if let Some((_, used, count)) =
                replica.seen.node.as_ref().and_then(|name| nodes.get_mut(name))
            {
                (*used, *count) =
                    ((used.0 + replica.shape.0, used.1 + replica.shape.1), *count + 1);
            }
        }
        for at in 0..self.replicas.len() {
            let Replica { shape, seen: Pod { node: None, name, .. }, .. } = &self.replicas[at]
            else {
                continue;
            };
            let score = |(room, used, count): &(Shape, Shape, u32)| {
                let cpu = (used.0 + shape.0) as f64 / room.0 as f64;
                let memory = (used.1 + shape.1) as f64 / room.1 as f64;
                (cpu <= 1.0 && memory <= 1.0 && *count < 110)
                    .then(|| -(cpu + memory) - (cpu - memory).abs())
            };
            let scored =
                nodes.iter_mut().filter_map(|(node, state)| Some((score(state)?, node, state)));
            let Some((_, node, (_, used, count))) = scored.max_by(|a, b| a.0.total_cmp(&b.0))
            else {
                continue;
            };
            (*used, *count) = ((used.0 + shape.0, used.1 + shape.1), *count + 1);
            self.replicas[at].seen = self.pod(name, *shape, Some(node));
            self.wake();
        }
    }

    pub fn plan(&self) -> Plan {
        let snapshot = Snapshot {
            clusters: vec![&self.cluster],
            markets: self.markets.iter().collect(),
            pools: vec![&self.pool],
            members: self.machines.values().map(|it| &it.member).collect(),
            nodes: self.machines.values().filter_map(|it| it.node.as_ref()).collect(),
            pods: self.replicas.iter().map(|it| &it.seen).collect(),
            ..Snapshot::default()
        };
        geass_planner::plan(&snapshot, self.now()).remove(0)
    }

    pub fn run(&mut self, seconds: u64) {
        self.wake();
        for _ in 0..seconds / TICK {
            self.totals.bill += self.hourly_cost() * TICK as f64 / 3600.0;
            self.totals.seconds_pending += self.pending() as u64 * TICK;
            self.second += TICK;
            for name in Vec::from_iter(self.machines.keys().cloned()) {
                let Some(machine) = self.machines.get_mut(&name) else { continue };
                if machine.taken_at.is_some_and(|at| at <= self.second) {
                    self.machines.remove(&name);
                    self.evict(&name);
                    self.wake();
                } else if machine.node.is_none() && self.second >= machine.made + BOOT {
                    machine.node = Some(Self::node(&name, machine));
                    machine.member.status.get_or_insert_default().phase =
                        geass_resources::NodePhase::Ready;
                    self.wake();
                }
            }
            if self.next_plan <= self.now() {
                self.schedule();
                self.execute(self.plan());
            }
        }
    }

    fn buy(&mut self, offer: OfferKey, pods: &[String], replaces: &[String]) {
        if self.sold_out.contains(&offer) {
            self.totals.stock_outs += 1;
            return self.set_aside(offer);
        }
        self.totals.bought += 1;
        let name = format!("any-{:05}", self.totals.bought);
        let annotations =
            json!({marks::BOUGHT_FOR: pods.join(","), marks::REPLACES: replaces.join(",")});
        let cloud =
            json!({"connectionRef": offer.0, "region": "one", "size": offer.1, "spot": offer.2});
        let (attempt, now) = (geass_model::Attempt::new([7; 16], self.now()), self.now());
        let member = typed(json!({
            "metadata": {"name": name, "labels": {marks::POOL: "any"}, "annotations": annotations, "creationTimestamp": now},
            "spec": {"role": "Worker", "clusterRef": {"name": "default"}, "storage": "None", "cloud": cloud},
            "status": {"phase": "Creating", "cloud": {"size": offer.1, "cluster": "c", "attempt": attempt, "instanceID": name, "acceptedAt": now}},
        }));
        let room = room(&self.offers[&offer]);
        let machine = Machine {
            offer,
            room,
            made: self.second,
            cordoned: None,
            taken_at: None,
            member,
            node: None,
        };
        self.machines.insert(name, machine);
        let spec = &self.pool.spec;
        assert!(self.machines.len() <= spec.bounds_at(now).1 as usize, "the maximum is passed");
        for cap in spec.max_hourly_cost.iter().chain(&self.cluster.spec.cost.max_hourly) {
            assert!(self.hourly_cost() <= cap + 1e-6, "the cap of {cap} is passed");
        }
    }

    fn cordon(&mut self, name: &str, on: bool) {
        let Some(machine) = self
            .machines
            .get_mut(name)
            .filter(|it| it.node.is_some() && it.cordoned.is_some() != on)
        else {
            return;
        };
        machine.cordoned = on.then_some(self.second);
        machine.node = Some(Self::node(name, machine));
        self.wake();
    }

    fn check_budget(&self, plan: &Plan) {
        let is_chosen = |name: &&String| self.machines[*name].taken_at.is_none();
        let has_pods =
            |name: &&String| self.replicas.iter().any(|it| it.seen.node.as_ref() == Some(*name));
        let (spec, going) = (&self.pool.spec, plan.drain.iter().filter(is_chosen));
        match spec.disruption.budget(self.machines.len(), spec.local_time(self.now()).as_ref()) {
            Some(most) => {
                let is_new = going
                    .clone()
                    .any(|name| self.machines[name].cordoned.is_none() || has_pods(&name));
                assert!(
                    !is_new || going.count() <= most,
                    "the budget of {most} is passed: {:?}",
                    plan.drain
                );
            }
            None => assert!(
                going.filter(has_pods).count() <= 1,
                "several nodes lose their pods: {:?}",
                plan.drain
            ),
        }
    }

    fn execute(&mut self, plan: Plan) {
        self.check_budget(&plan);
        let now = self.now();
        self.next_plan = plan.look_again_at.unwrap_or(now.after(Duration::from_secs(3600)));
        for new in plan.machines.iter().filter(|it| it.now) {
            let machine = &new.machine;
            let offer = (
                machine.connection_ref.clone().unwrap_or_default(),
                machine.size.clone(),
                machine.spot,
            );
            self.buy(offer, if new.replaces.is_empty() { &new.pods } else { &[] }, &new.replaces);
        }
        for name in &plan.delete {
            let machine = self.machines.remove(name).expect("a node of the pool");
            assert!(
                self.evict(name) == 0 || machine.taken_at.is_some(),
                "{name} is deleted with its pods"
            );
        }
        for name in &plan.release {
            let member = self.machines.get_mut(name).map(|it| &mut it.member);
            member.and_then(|it| it.metadata.annotations.as_mut()?.remove(marks::REPLACES));
        }
        plan.put_back.iter().for_each(|name| self.cordon(name, false));
        plan.shield.iter().chain(&plan.drain).for_each(|name| self.cordon(name, true));
        for name in &plan.drain {
            self.totals.evictions += self.evict(name);
        }
        if plan.add > 0 || !plan.delete.is_empty() || !plan.release.is_empty() {
            self.wake();
        }
        let status = self.pool.status.get_or_insert_default();
        (status.candidates, status.observed) = (plan.candidates, plan.observed);
        (status.tight_drain, status.consolidation_since) =
            (plan.tight_drain, plan.consolidation_since);
        for (field, happened) in [
            (&mut status.last_scale_up_at, plan.add > 0),
            (&mut status.last_scale_down_at, !plan.delete.is_empty()),
            (&mut status.last_put_back_at, plan.gave_up_draining),
            (&mut status.last_abandoned_at, plan.abandoned),
        ] {
            *field = happened.then_some(now).or(*field);
        }
    }
}
