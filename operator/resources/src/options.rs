//! What a pool or a single node asks of its Kubernetes nodes, beyond their placement.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Reference, Taint, marks};

/// Geass sets these from other fields.
const OWN_KUBELET_FLAGS: [&str; 3] = ["node-labels", "register-with-taints", "hostname-override"];
const OWN_AGENT_KEYS: [&str; 7] =
    ["server", "token", "token-file", "node-name", "node-label", "node-taint", "kubelet-arg"];

const MAX_LABEL_LENGTH: usize = 63;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeOptions {
    /// Labels of the Kubernetes node.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Taints of the Kubernetes node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
    /// Taints that a node registers with, and that something else takes off. Pods need not tolerate them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub startup_taints: Vec<Taint>,
    /// Flags of the kubelet without their dashes, such as max-pods.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub kubelet: BTreeMap<String, String>,
    /// Keys of the K3s or RKE2 agent's configuration file, such as snapshotter.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub agent: BTreeMap<String, String>,
    /// The Secret with the K3s or RKE2 agent's registries.yaml, under that key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub registries_secret_ref: Option<Reference>,
}

impl NodeOptions {
    /// A kubelet that is given a faulty label, taint or flag does not start, on a machine that bills.
    pub fn check(&self) -> Result<(), String> {
        let taints = || self.taints.iter().chain(&self.startup_taints);
        let labels = self.labels.iter().map(|(key, value)| ("label", key, value));
        for (kind, key, value) in labels.chain(taints().map(|it| ("taint", &it.key, &it.value))) {
            check_pair(key, value).map_err(|why| format!("the {kind} {key:?} {why}"))?;
        }
        for (index, taint) in taints().enumerate() {
            let Taint { key, effect, .. } = taint;
            if !Taint::EFFECTS.contains(&effect.as_str()) {
                return Err(format!(
                    "the taint {key} needs an effect: {}",
                    Taint::EFFECTS.join(", ")
                ));
            }
            if taints().take(index).any(|it| it.key == *key && it.effect == *effect) {
                return Err(format!("the taint {key}:{effect} is given twice: remove one"));
            }
        }
        check_keys("kubelet", &self.kubelet, &OWN_KUBELET_FLAGS)?;
        check_keys("agent", &self.agent, &OWN_AGENT_KEYS)
    }
}

fn check_pair(key: &str, value: &str) -> Result<(), &'static str> {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(a, b)| (Some(a), b));
    let is_host = |host: &str| {
        let is_part = |it: &str| is_label_value(it) && !it.is_empty() && !it.contains('_');
        host.len() <= 253 && host == host.to_ascii_lowercase() && host.split('.').all(is_part)
    };
    if name.is_empty() || !is_label_value(name) || !prefix.is_none_or(is_host) {
        Err("is no Kubernetes key: write it as name or example.com/name")
    } else if !is_label_value(value) {
        Err("needs a value of at most 63 letters, digits, '-', '_' and '.'")
    } else if prefix.is_some_and(|it| it == "geass.dev" || it.ends_with(".geass.dev")) {
        Err("is Geass's own: use placement and storage")
    } else if key == marks::CONTROL_PLANE {
        Err("would make the node pass for a control plane node")
    } else {
        Ok(())
    }
}

fn is_label_value(text: &str) -> bool {
    label_value(text) == text
}

/// The labels that tell pods where a machine is. A region without zones is its own zone, so that pods
/// which spread over zones can run there.
pub fn place_labels(
    manifest: Option<&geass_model::Manifest>,
    region: Option<&str>,
) -> BTreeMap<String, String> {
    let parent = manifest.and_then(|it| it.region.parent.as_ref()?.group(region?));
    let labels = [
        (marks::PROVIDER, manifest.map(|it| it.id.as_str())),
        (marks::REGION, parent.or(region)),
        (marks::ZONE, region.filter(|_| manifest.is_some_and(|it| !it.region.has_zones))),
    ];
    labels
        .into_iter()
        .filter_map(|(key, value)| Some((key.to_owned(), label_value(value?))))
        .collect()
}

/// The labels of a machine's node that are known without its cloud.
pub fn size_labels(size: &str, is_spot: bool) -> BTreeMap<String, String> {
    let capacity_type = if is_spot { "spot" } else { "on-demand" };
    let labels = [
        (marks::INSTANCE_TYPE, size),
        (marks::BETA_INSTANCE_TYPE, size),
        (marks::CAPACITY_TYPE, capacity_type),
    ];
    labels.map(|(key, value)| (key.to_owned(), label_value(value))).into()
}

/// A cloud's name for something, as Kubernetes takes it for a label's value.
pub fn label_value(text: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() || "_.".contains(c) { c } else { '-' };
    let text: String = text.chars().map(plain).take(MAX_LABEL_LENGTH).collect();
    text.trim_matches(|c: char| !c.is_ascii_alphanumeric()).to_owned()
}

fn check_keys(field: &str, values: &BTreeMap<String, String>, own: &[&str]) -> Result<(), String> {
    for (key, value) in values {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        if !key.starts_with(|c: char| c.is_ascii_lowercase()) || !key.chars().all(is_plain) {
            return Err(format!(
                "{field}: write {key:?} as a flag without its dashes, such as max-pods"
            ));
        }
        if own.contains(&key.as_str()) {
            return Err(format!("{field}: Geass sets {key} itself, so take it out"));
        }
        // kubeadm joins the flags with blanks, in a file that systemd reads.
        if value.contains(|c: char| c.is_control() || (field == "kubelet" && " \"\\".contains(c))) {
            return Err(format!("{field}: take blanks, quotes and line breaks out of {key}"));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_would_keep_a_kubelet_from_starting_is_refused() {
        let check = |it| serde_json::from_value::<NodeOptions>(it).unwrap().check();
        let taint = json!({"key": "a.b/c", "effect": "NoExecute"});
        let good = json!({
            "labels": {"node-role.kubernetes.io/worker": "", "A_b": "c.D"}, "taints": [taint],
            "kubelet": {"max-pods": "50"}, "agent": {"snapshotter": "native"},
        });
        assert_eq!(check(good), Ok(()));
        for (options, why) in [
            (json!({"labels": {"a,b": "c"}}), "no Kubernetes key"),
            (json!({"labels": {"A.com/b": "c"}}), "no Kubernetes key"),
            (json!({"labels": {"a/b/c": "c"}}), "no Kubernetes key"),
            (json!({"labels": {"a": "b,c=d"}}), "needs a value"),
            (json!({"labels": {"a": "b".repeat(64)}}), "needs a value"),
            (json!({"labels": {"tag.geass.dev/pci": "true"}}), "Geass's own"),
            (json!({"labels": {marks::CONTROL_PLANE: ""}}), "control plane"),
            (json!({"taints": [{"key": "a", "effect": "noschedule"}]}), "needs an effect"),
            (json!({"taints": [taint], "startupTaints": [taint]}), "twice"),
            (json!({"kubelet": {"--max-pods": "1"}}), "without its dashes"),
            (json!({"kubelet": {"v": "1 --x"}}), "blanks"),
            (json!({"agent": {"token": "a"}}), "sets token itself"),
        ] {
            assert!(check(options).unwrap_err().contains(why), "{why}");
        }
    }
}
