//! An instance has no tags, so its name says whose it is: `geass-<cluster>-<pool>-<attempt>-<node>`,
//! with hashes for the first three.

use geass_sdk::prelude::*;

const CLUSTER_DIGITS: usize = 6;
const POOL_DIGITS: usize = 6;
const ATTEMPT_DIGITS: usize = 3;
/// Each label whose value is hashed into the name, in order.
const HASHED: [(&str, usize); 3] = [
    (labels::CLUSTER, CLUSTER_DIGITS),
    (labels::POOL, POOL_DIGITS),
    (labels::ATTEMPT, ATTEMPT_DIGITS),
];

pub fn of(request: &CreateRequest) -> String {
    let hashes =
        HASHED.map(|(key, digits)| text::hash(request.labels.get(key).unwrap_or_default(), digits));
    format!("geass-{}-{}", hashes.join("-"), request.name)
}

/// The labels that `name` proves. A hash cannot be read back, only compared with what the caller
/// `knows`. A name of another shape or cluster proves none; a caller that knows no cluster gets its hash.
pub fn labels(name: &str, knows: &Labels) -> Labels {
    let parts: Vec<&str> = name.splitn(5, '-').collect();
    let ["geass", cluster, pool, attempt, node] = parts[..] else { return Labels::default() };
    let mut labels: Labels =
        [(labels::MANAGED, "true"), (labels::NODE, node)].into_iter().collect();
    for (hash, (key, digits)) in [cluster, pool, attempt].into_iter().zip(HASHED) {
        if hash.len() != digits || !hash.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Labels::default();
        }
        if let Some(value) = knows.get(key).filter(|value| text::hash(value, digits) == hash) {
            labels.insert(key, value);
        }
    }
    if knows.get(labels::CLUSTER).is_none() {
        labels.insert(labels::CLUSTER, format!("#{cluster}"));
    }
    if labels.get(labels::CLUSTER).is_some() { labels } else { Labels::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_proves_only_what_it_was_made_from() {
        let mut request = CreateRequest::default();
        request.name = "a--1".into();
        request.labels = Labels::of_cluster("prod");
        for (key, value) in [(labels::NODE, "a--1"), (labels::POOL, "web"), (labels::ATTEMPT, "1")]
        {
            request.labels.insert(key, value);
        }
        let name = of(&request);
        assert_eq!(name.len(), 24 + request.name.len());
        assert_eq!(labels(&name, &request.labels), request.labels);

        let mut later = request.labels.clone();
        later.insert(labels::ATTEMPT, "2");
        assert_eq!(labels(&name, &later).get(labels::ATTEMPT), None);
        assert_eq!(labels(&name, &Labels::of_cluster("test")), Labels::default());
        assert_eq!(labels(&format!("old-{name}"), &request.labels), Labels::default());
    }
}
