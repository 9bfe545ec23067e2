//! A scheduler and an operator for property tests. They share no code with the planner.

use std::collections::BTreeMap;
use std::ops::Range;

use geass_planner::Plan;
use proptest::collection::vec;
use proptest::sample::select;
use proptest::strategy::Strategy;
use proptest::{bool, option};
use serde_json::json;

use crate::world::*;

pub const CPU: u64 = 4000;
pub const MEMORY: u64 = 8192;
const BOOT_SECONDS: u64 = 90;
const POOLS: [&str; 2] = ["a", "b"];

#[derive(Clone, Debug, Default)]
pub struct Task {
    pub name: String,
    pub cpu: u64,
    pub memory: u64,
    /// Tasks of one group never share a node.
    pub group: Option<u8>,
    pub needs_port: bool,
    pub only_in: Option<&'static str>,
    pub node: Option<String>,
    pub waiting_since: u64,
}

/// Tasks that ask only for CPU and memory.
pub fn plain_tasks(count: Range<usize>) -> impl Strategy<Value = Vec<Task>> {
    vec(plain_task(), count).prop_map(named)
}

/// Some have constraints too. They shrink towards fewer and smaller tasks with none.
pub fn any_tasks(count: Range<usize>) -> impl Strategy<Value = Vec<Task>> {
    let group = option::weighted(0.25, 0..2_u8);
    let only_in = option::weighted(0.2, select(&POOLS[..]));
    let task = (plain_task(), group, bool::weighted(0.125), only_in)
        .prop_map(|(task, group, needs_port, only_in)| Task { group, needs_port, only_in, ..task });
    vec(task, count).prop_map(named)
}

fn plain_task() -> impl Strategy<Value = Task> {
    (50..=1500_u64, 64..=3072_u64).prop_map(|(cpu, memory)| Task { cpu, memory, ..Task::default() })
}

fn named(mut tasks: Vec<Task>) -> Vec<Task> {
    tasks.iter_mut().zip(0..).for_each(|(task, number)| task.name = format!("task-{number}"));
    tasks
}

impl Task {
    pub fn object(&self) -> Object {
        let mut pod = pod(&self.name, &format!("{}m", self.cpu), &format!("{}Mi", self.memory));
        if self.needs_port {
            pod.0["spec"]["containers"][0]["ports"] =
                json!([{"containerPort": 80, "hostPort": 80}]);
        }
        if let Some(group) = self.group.map(|group| group.to_string()) {
            let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"group": group}}});
            pod.0["spec"]["affinity"] = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
            pod = pod.label("group", &group);
        }
        if let Some(pool) = self.only_in {
            pod.0["spec"]["nodeSelector"] = json!({"geass.dev/pool": pool});
        }
        pod.0["status"]["conditions"][0]["lastTransitionTime"] = json!(ahead(self.waiting_since));
        self.node.iter().fold(pod, |pod, node| pod.on(node))
    }
}

/// Whether the tasks can all run on one node of the pool.
pub fn can_share(pool: &str, tasks: &[&Task]) -> bool {
    let count = |test: &dyn Fn(&Task) -> bool| tasks.iter().filter(|task| test(task)).count();
    tasks.iter().map(|task| task.cpu).sum::<u64>() <= CPU
        && tasks.iter().map(|task| task.memory).sum::<u64>() <= MEMORY
        && count(&|task| task.needs_port) <= 1
        && (0..2).all(|group| count(&|task| task.group == Some(group)) <= 1)
        && tasks.iter().all(|task| task.only_in.is_none_or(|only| only == pool))
}

/// A pool whose size is known to offer exactly `CPU` and `MEMORY`.
pub fn measured_pool(name: &str, most: u32) -> Object {
    let observed = "observed: [{size: medium, allocatable: {cpu: '4', memory: 8Gi, pods: '110'}}]";
    pool(name).spec(&format!("maxNodes: {most}")).status(observed)
}

pub struct Machine {
    pub pool: String,
    made: u64,
    cordoned: Option<u64>,
    bought_for: String,
}

#[derive(Default)]
pub struct ToyCluster {
    pub world: World,
    pub tasks: Vec<Task>,
    pub machines: BTreeMap<String, Machine>,
    pub second: u64,
    pub bought: usize,
    pub evicted: usize,
}

impl ToyCluster {
    pub fn on(&self, node: &str) -> Vec<&Task> {
        self.tasks.iter().filter(|task| task.node.as_deref() == Some(node)).collect()
    }

    /// Like Kubernetes, prefers the node with the most room.
    fn schedule(&mut self) {
        for index in 0..self.tasks.len() {
            let task = &self.tasks[index];
            if task.node.is_some() {
                continue;
            }
            let open = self.machines.iter().filter(|(name, machine)| {
                machine.cordoned.is_none()
                    && self.second >= machine.made + BOOT_SECONDS
                    && can_share(&machine.pool, &[self.on(name), vec![task]].concat())
            });
            let load = |name: &String| self.on(name).iter().map(|task| task.cpu).sum::<u64>();
            self.tasks[index].node = open.map(|(name, _)| name.clone()).min_by_key(load);
        }
    }

    pub fn observe(&self) -> World {
        let mut objects: Vec<_> = self.tasks.iter().map(Task::object).collect();
        for (name, machine) in &self.machines {
            let annotations = json!({"geass.dev/bought-for": machine.bought_for});
            let made = json!({"metadata": {"creationTimestamp": ahead(machine.made), "annotations": annotations}});
            if self.second < machine.made + BOOT_SECONDS {
                objects.push(coming(name).merged(made));
                continue;
            }
            let mut node = node(name).label("geass.dev/pool", &machine.pool);
            node.0["status"]["conditions"][0]["lastTransitionTime"] =
                json!(ahead(machine.made + BOOT_SECONDS));
            if let Some(since) = machine.cordoned {
                node = node
                    .cordoned_by_geass(0)
                    .annotation("geass.dev/cordoned-at", &ahead(since).to_string());
            }
            objects.extend([member(name).merged(made), node]);
        }
        self.world.clone().and(objects)
    }

    pub fn explain(&self) -> String {
        let plans = self.observe().plans_at(ahead(self.second));
        plans.iter().flat_map(|plan| &plan.reasons).map(|reason| format!("\n{reason}")).collect()
    }

    /// Lets time pass, then schedules, plans and acts.
    pub fn step(&mut self, seconds: u64) {
        self.second += seconds;
        self.schedule();
        for (index, plan) in self.observe().plans_at(ahead(self.second)).into_iter().enumerate() {
            self.execute(index, plan);
        }
    }

    fn execute(&mut self, index: usize, plan: Plan) {
        for new in plan.machines.iter().filter(|it| it.now) {
            let bought_for = if new.is_chosen { new.pods.join(",") } else { String::new() };
            self.bought += 1;
            let machine =
                Machine { pool: plan.pool.clone(), made: self.second, cordoned: None, bought_for };
            self.machines.insert(format!("{}-{:04}", plan.pool, self.bought), machine);
        }
        for name in &plan.delete {
            assert!(self.on(name).is_empty(), "{name} is deleted with pods on it");
            assert!(
                self.machines.remove(name).unwrap().cordoned.is_some(),
                "{name} was not cordoned"
            );
        }
        for name in &plan.put_back {
            self.machines.get_mut(name).unwrap().cordoned = None;
        }
        for name in plan.shield.iter().chain(&plan.drain) {
            self.machines.get_mut(name).unwrap().cordoned.get_or_insert(self.second);
        }
        for task in &mut self.tasks {
            if task.node.take_if(|node| plan.drain.contains(node)).is_some() {
                task.waiting_since = self.second;
                self.evicted += 1;
            }
        }
        let pool = &mut self.world.pools[index];
        let owned = self.machines.values().filter(|machine| machine.pool == plan.pool).count();
        assert!(owned <= pool.spec.max_nodes as usize, "{} is above its maximum", plan.pool);
        let status = pool.status.get_or_insert_default();
        status.tight_drain = plan.tight_drain;
        (status.candidates, status.observed) = (plan.candidates, plan.observed);
        let now = ahead(self.second);
        status.last_scale_up_at = (plan.add > 0).then_some(now).or(status.last_scale_up_at);
        status.last_put_back_at = plan.gave_up_draining.then_some(now).or(status.last_put_back_at);
    }
}
