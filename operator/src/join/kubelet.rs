//! What the kubelet is told, whichever distribution starts it.

use std::collections::BTreeMap;

use geass_resources::marks;
use geass_resources::reserved::{CPU_MILLIS, EVICTION_MIB, MEMORY_MIB};

use super::{Facts, Join};

/// `thresholds` are the distribution's own for the disk, since the flag replaces them all.
pub fn flags(join: &Join, facts: &Facts, thresholds: &str) -> BTreeMap<String, String> {
    let mut flags = vec![
        ("container-log-max-size", "10Mi".to_owned()),
        ("container-log-max-files", "3".to_owned()),
    ];
    // A kubelet that is to reserve more than the machine has does not start.
    if facts.memory_mib.is_none_or(|memory| memory > MEMORY_MIB) {
        flags.extend([
            ("kube-reserved", format!("cpu={CPU_MILLIS}m,memory={}Mi", MEMORY_MIB - EVICTION_MIB)),
            ("eviction-hard", format!("memory.available<{EVICTION_MIB}Mi,{thresholds}")),
        ]);
    }
    flags
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value))
        .chain(join.kubelet.clone())
        .collect()
}

/// Each as `KEY=VALUE`. The operator sets the rest, before the node takes pods.
pub fn labels(join: &Join) -> Vec<String> {
    let allowed = join.marking.labels.iter().filter(|(key, _)| may_set(key));
    allowed.map(|(key, value)| format!("{key}={value}")).collect()
}

/// Given any other label in Kubernetes' own domains, a kubelet does not start.
fn may_set(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let is_in = |parent: &str| domain == parent || domain.ends_with(&format!(".{parent}"));
    !(is_in("kubernetes.io") || is_in("k8s.io"))
        || is_in("node.kubernetes.io")
        || is_in("kubelet.kubernetes.io")
        || [marks::REGION, marks::ZONE, marks::BETA_INSTANCE_TYPE].contains(&key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_machine_with_too_little_memory_reserves_nothing() {
        for (kib, reserves) in [(470_000, false), (980_000, true)] {
            let facts =
                Facts::parse(&format!("Hello\nMemTotal:   {kib} kB\n"), [192, 0, 2, 1].into());
            assert_eq!(flags(&Join::default(), &facts, "").contains_key("kube-reserved"), reserves);
        }
    }

    #[test]
    fn a_kubelet_gets_only_the_labels_that_it_may_set() {
        for key in ["a", "example.com/a", "notk8s.io/a", marks::INSTANCE_TYPE, marks::ZONE] {
            assert!(may_set(key), "{key}");
        }
        for key in
            ["node-role.kubernetes.io/worker", "node-restriction.kubernetes.io/a", "k8s.io/a"]
        {
            assert!(!may_set(key), "{key}");
        }
    }
}
