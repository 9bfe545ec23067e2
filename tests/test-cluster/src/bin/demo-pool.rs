//! `make demo-pool`: a pool grows under load and shrinks to an empty bill, with no account.

use std::collections::BTreeMap;
use std::env;
use std::process::ExitCode;
use std::time::Instant;

use geass_test_cluster::{
    CONTROL_PLANE, Cloud, Distribution, Geass, RealNodes, TestCluster, is_isolated, is_ready,
    isolated_command, kind, text, wait_for, wait_until,
};

const CLUSTER: &str = "apiVersion: geass.geass.dev/v1alpha1
kind: GeassCluster
metadata: {name: default, namespace: geass-system}
spec: {}";

const POOL: &str = "apiVersion: geass.geass.dev/v1alpha1
kind: GeassNodePool
metadata: {name: burst, namespace: geass-system}
spec:
  connectionRef: hetzner
  size: cx23
  maxNodes: 5
  autoscaling:
    enabled: true
    scaleUpDelaySeconds: 3
    scaleDownAfterMinutes: 1
    scaleDownDelayAfterAddMinutes: 1";

const LOAD: &str = "apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      tolerations: [{key: geass.dev/ephemeral, operator: Exists}]
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          image: localhost/busybox:1
          env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
          command:
            - sh
            - -c
            - echo Hello from pod $HOSTNAME on node $NODE >index.html; exec httpd -f -vv -p 8080";

fn main() -> ExitCode {
    if is_isolated() {
        show();
        return ExitCode::SUCCESS;
    }
    match isolated_command().and_then(|mut command| command.status().map_err(|why| why.to_string()))
    {
        Ok(status) if status.success() => return ExitCode::SUCCESS,
        Ok(_) => eprintln!("The demo failed."),
        Err(why) => eprintln!("The demo cannot run: {why}."),
    }
    ExitCode::FAILURE
}

fn show() {
    println!("1. Starting etcd, kube-apiserver, the scheduler and the controller manager.");
    println!("   They are real, as are each machine's sshd, kubelet, containerd and pods.");
    println!("   The cloud and K3s stand in.");
    let real = RealNodes::start(Distribution::K3S_WIREGUARD);
    let cluster = &real.cluster;
    let own_path = env::current_exe().expect("own path");
    let geass = Geass::new(
        cluster,
        &own_path.with_file_name("geass"),
        &own_path.with_file_name("demo-cache"),
    );
    let cloud = real.cloud("Hetzner");
    let mut story = Story { cluster, cloud: &cloud, start: Instant::now(), told: BTreeMap::new() };

    println!("\n2. Installing the operator, a connection to a simulated Hetzner, and this pool:");
    print_indented(POOL);
    geass.install();
    cluster.api.apply(CLUSTER).expect("a cluster");
    cluster.api.apply(&cloud.connection("hetzner")).expect("a connection");
    cluster.api.apply(POOL).expect("a pool");
    let _operator = geass.operator("");
    cluster.api.wait_for_phase(kind::POOL, "burst", "Ready");

    println!("\n3. Deploying two web servers that must not share a node. No node can take them.\n");
    story.start = Instant::now();
    cluster.api.apply(LOAD).expect("a Deployment");
    story.follow("two pods to run on a ready pool", |facts| {
        facts["pods"] == "2 running, 0 waiting" && facts["pool burst"] == "Ready"
    });
    assert_eq!(cloud.billing().len(), 2, "each pod has a node");
    print_command(&geass, "pools show burst");

    println!("\n4. One pod calls the other, through the cloud's firewall and WireGuard.");
    send_a_request(cluster);

    println!("\n5. The load goes. The pool waits for a minute, in case it comes back.\n");
    cluster.api.delete(kind::DEPLOYMENT, "web");
    story.follow("the nodes to go", |facts| {
        !facts.keys().any(|subject| subject.starts_with("node ")) && facts["pool burst"] == "Ready"
    });
    print_command(&geass, "pools list");

    let nodes = cluster.api.list(kind::NODE);
    assert!(nodes.iter().all(|node| node["metadata"]["name"] == CONTROL_PLANE), "a Node is left");
    assert_eq!((cloud.ever_made().len(), cloud.billing()), (2, Vec::new()));
    println!("\n6. The cloud made 2 machines, and by its own ledger nothing bills now.");
}

fn send_a_request(cluster: &TestCluster) {
    let pods = cluster.api.list(kind::POD);
    let [from, to] = [0, 1].map(|index| text(&pods[index], "/metadata/name"));
    let call = format!("exec {from} -- wget -qO- http://{}:8080/", text(&pods[1], "/status/podIP"));
    for (line, expected) in [(call, to), (format!("logs {to}"), "response:200")] {
        let arguments: Vec<_> = line.split(' ').collect();
        let printed = wait_for("an answer", || {
            cluster.api.kubectl(&arguments, "").ok().filter(|it| it.contains(expected))
        });
        print_indented(&format!("$ kubectl {line}\n{printed}"));
    }
}

/// Prints each change in the cluster and at the cloud.
struct Story<'a> {
    cluster: &'a TestCluster,
    cloud: &'a Cloud,
    start: Instant,
    told: Facts,
}

/// By subject.
type Facts = BTreeMap<String, String>;

impl Story<'_> {
    fn follow(&mut self, what: &str, is_over: impl Fn(&Facts) -> bool) {
        wait_until(what, || {
            let (facts, seconds) = (self.facts(), self.start.elapsed().as_secs());
            let new = facts.iter().filter(|(subject, fact)| self.told.get(*subject) != Some(fact));
            let gone = self.told.keys().filter(|subject| !facts.contains_key(*subject));
            let new = new.map(|(subject, fact)| (subject, fact.as_str()));
            for (subject, fact) in gone.map(|subject| (subject, "gone")).chain(new) {
                println!("   {seconds:>3} s  {subject:<17} {fact}");
            }
            self.told = facts;
            is_over(&self.told)
        });
    }

    fn facts(&self) -> Facts {
        let pods = self.cluster.api.list(kind::POD);
        let running = pods.iter().filter(|pod| is_ready(pod)).count();
        let mut facts = Facts::from([
            ("pods".into(), format!("{running} running, {} waiting", pods.len() - running)),
            ("bill".into(), format!("machines: {}", self.cloud.billing().len())),
        ]);
        for (word, kind) in [("pool", kind::POOL), ("node", kind::GEASS_NODE)] {
            for object in self.cluster.api.list(kind) {
                let phase = object["status"]["phase"].as_str().unwrap_or("Pending");
                // What follows a colon is detail, such as a refused dial during a first boot.
                let fact = match text(&object, "/status/message").split(": ").next() {
                    None | Some("") => phase.to_owned(),
                    Some(message) => format!("{phase}: {message}"),
                };
                facts.insert(format!("{word} {}", text(&object, "/metadata/name")), fact);
            }
        }
        facts
    }
}

fn print_command(geass: &Geass, line: &str) {
    print_indented(&format!("$ geass {line}\n{}", geass.run(line).ok()));
}

fn print_indented(text: &str) {
    println!();
    text.lines().for_each(|line| println!("   {line}"));
}
