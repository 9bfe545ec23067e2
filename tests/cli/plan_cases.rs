//! `geass pools plan` on small clusters of real kinds. Each file's header has its command and its answer.

use serde_json::{Value, json};

use crate::user::User;

const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/cli/cases");
const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/pools");

/// The file, what each pool adds in the order of their names, and the nodes that go.
const ANSWERS: [(&str, &[u64], &[&str]); 24] = [
    ("arm-from-zero", &[1, 0], &[]),
    ("bound-local-volume", &[0], &["burst-2"]),
    ("budget-allows-none", &[0], &["burst-2"]),
    ("cheapest-for-the-burst", &[1, 0], &[]),
    ("deployment-manifest", &[2], &[]),
    ("driver-label-on-nodes", &[1], &[]),
    ("expendable-pods", &[1], &[]),
    ("finished-pods", &[0], &["burst-1"]),
    ("fixed-pool-surplus", &[0], &["burst-1"]),
    ("gpu-from-zero", &[1], &[]),
    ("heavy-daemons", &[0], &["burst-1"]),
    ("instance-type-selector", &[1], &[]),
    ("keep-annotation-autoscaler", &[0], &["burst-3"]),
    ("longhorn-instance-manager", &[0], &["burst-1"]),
    ("native-sidecar", &[2], &[]),
    ("oversized-last-node", &[0, 1], &[]),
    ("pod-stuck-terminating", &[0], &["burst-1"]),
    ("prices-in-two-currencies", &[1, 0], &[]),
    ("running-job", &[0], &["burst-2"]),
    ("startup-taint-prefix", &[0], &[]),
    ("system-pod-with-budget", &[0], &["burst-1"]),
    ("volume-in-pools-zone", &[0, 1], &[]),
    ("zone-spread-from-zero", &[1], &[]),
    ("zone-spread-in-one-step", &[2, 2], &[]),
];

#[test]
fn every_case_gives_its_answer() {
    assert_eq!(std::fs::read_dir(CASES).unwrap().count(), ANSWERS.len());
    let user = User::new();
    for (name, added, removed) in ANSWERS {
        let text = std::fs::read_to_string(format!("{CASES}/{name}.yaml")).unwrap();
        user.write(&format!("{name}.yaml"), &text);
        let plan =
            user.json(text.lines().find_map(|line| line.strip_prefix("#   geass ")).unwrap());
        let by_pool = Vec::from_iter(plan["pools"].as_array().unwrap().iter().map(|it| &it["add"]));
        assert_eq!(
            (json!(by_pool), &plan["remove"]),
            (json!(added), &json!(removed)),
            "{name}: {plan:#}"
        );
    }
}

fn with_examples() -> User {
    let user = User::new();
    for name in ["any.yaml", "shop.yaml", "offers.json"] {
        user.write(name, std::fs::read(format!("{EXAMPLES}/{name}")).unwrap());
    }
    user
}

const PLAN: &str = "pools plan -f any.yaml -f shop.yaml --offers offers.json";

fn pods(plan: &Value) -> Vec<&str> {
    let machines = plan["machines"].as_array().unwrap().iter();
    let mut pods = Vec::from_iter(
        machines.flat_map(|it| it["pods"].as_array().unwrap()).map(|it| it.as_str().unwrap()),
    );
    pods.sort_unstable();
    pods
}

#[test]
fn workloads_become_pods_on_machines_with_a_cost() {
    let user = with_examples();
    let plan = user.json(PLAN);
    assert_eq!(pods(&plan).len(), 6 + 2 + 3, "{plan:#}");
    assert!(
        ["default/web-5", "default/cache-1", "default/report-2"]
            .iter()
            .all(|it| pods(&plan).contains(it))
    );
    let sum: f64 = plan["machines"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["hourlyPrice"].as_f64().unwrap())
        .sum();
    assert_eq!((&plan["cost"]["before"], &plan["cost"]["currency"]), (&json!(0.0), &json!("USD")));
    assert!((plan["cost"]["after"].as_f64().unwrap() - sum).abs() < 1e-6);
    assert!(user.pipe("", PLAN).ok().out.contains("0.0000 USD now"));

    let labels = json!({"app": "web"});
    let running = json!({"kind": "Pod", "metadata": {"name": "web-x", "labels": labels}, "spec": {"nodeName": "a", "containers": [{"name": "a"}]}});
    user.write("running.json", running.to_string());
    assert_eq!(pods(&user.json(&format!("{PLAN} -f running.json"))).len(), 5 + 2 + 3);
}

#[test]
fn offers_are_read_as_people_save_them_and_wrong_ones_are_named() {
    let user = with_examples();
    let (expected, clean) =
        (user.json(PLAN), std::fs::read_to_string(format!("{EXAMPLES}/offers.json")).unwrap());
    let marked = format!("\u{feff}{clean}").replace('\n', "\r\n").replace("4096", "4096.0");
    for content in
        [marked.clone().into_bytes(), marked.encode_utf16().flat_map(u16::to_le_bytes).collect()]
    {
        user.write("offers.json", content);
        assert_eq!(user.json(PLAN), expected);
    }
    for (content, words) in [
        ("{}", "list of all sizes"),
        (r#"[{"connection": "north", "id": "a"}]"#, "cannot use --offers"),
        ("[]", "what the sources of pool any sell"),
    ] {
        user.write("offers.json", content);
        let ran = user.pipe("", PLAN);
        assert!(ran.out.is_empty() && ran.err.contains(words), "{}", ran.err);
    }
}

#[test]
fn a_workload_past_the_limit_is_refused() {
    let user = with_examples();
    let shop = std::fs::read_to_string(format!("{EXAMPLES}/shop.yaml")).unwrap();
    user.write("shop.yaml", shop.replace("replicas: 6", "replicas: 2000000000"));
    assert!(user.pipe("", PLAN).err.contains("over the limit of 150000"));
}
