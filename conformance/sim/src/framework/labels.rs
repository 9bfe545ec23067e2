//! The marks that Geass puts on its machines, and near misses of them.

use std::collections::BTreeMap;

pub type Labels = BTreeMap<String, String>;

pub const CLUSTER: &str = "geass-cluster";
pub const NODE: &str = "geass-node";

pub fn geass_labels(cluster: &str, pool: Option<&str>, node: &str, attempt: &str) -> Labels {
    [("geass-managed", "true"), (CLUSTER, cluster), (NODE, node), ("geass-attempt", attempt)]
        .into_iter()
        .chain(pool.map(|pool| ("geass-pool", pool)))
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .collect()
}

/// The labels among plain tags of the form key, separator, value.
pub fn labels_from_tags(tags: &[String], separator: char) -> Labels {
    let pairs = tags.iter().filter_map(|tag| tag.split_once(separator));
    pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

pub fn tags_from_labels(labels: &Labels, separator: char) -> Vec<String> {
    labels.iter().map(|(key, value)| format!("{key}{separator}{value}")).collect()
}

/// The name and labels of something that `plant` adds.
pub struct Lookalike {
    pub name: String,
    pub labels: Labels,
}

/// Things that a match by prefix, by substring or on too few labels takes for the node's. None has
/// the node's name or the cluster's label.
pub fn lookalikes(cluster: &str, node: &str, count: usize) -> Vec<Lookalike> {
    let lookalike = |index: usize| {
        let name = format!("{node}-copy{index}");
        let labels = match index % 3 {
            0 => geass_labels(&format!("{cluster}2"), None, node, "0"),
            1 => geass_labels(&format!("old-{cluster}"), None, &name, "0"),
            _ => Labels::new(),
        };
        Lookalike { name, labels }
    };
    (0..count).map(lookalike).collect()
}

/// Whether the text is a host name by RFC 1123.
pub fn is_hostname(text: &str) -> bool {
    let is_part = |part: &str| {
        (1..=63).contains(&part.len())
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
            && !part.starts_with('-')
            && !part.ends_with('-')
    };
    text.len() <= 253 && text.split('.').all(is_part)
}
