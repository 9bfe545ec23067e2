//! Which release of Kubernetes a new node gets.

use geass_resources::{Distribution, GeassCluster};

use crate::cache::View;
use crate::join::Release;

/// The oldest on the control plane, since a kubelet must not be newer than its API server.
pub(crate) fn version_for_nodes(view: &View, cluster: &GeassCluster) -> Option<String> {
    let (running, kind) =
        (view.control_plane().map(|node| node.version.as_str()), cluster.distribution());
    oldest(running, kind).or_else(|| oldest(cluster.spec.version.as_deref(), kind))
}

/// The installers of K3s and RKE2 know only their own releases.
fn oldest<'a>(
    versions: impl IntoIterator<Item = &'a str>,
    kind: Option<Distribution>,
) -> Option<String> {
    let needs_suffix = kind.is_some_and(Distribution::has_agent);
    let releases =
        versions.into_iter().filter_map(|version| Some((Release::parse(version)?, version)));
    let usable = releases.filter(|(release, _)| !needs_suffix || release.distribution == kind);
    let oldest = usable.min_by_key(|(it, _)| (it.major, it.minor, it.patch, it.build));
    oldest.map(|(_, version)| version.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releases_are_ordered_by_number_and_other_versions_are_passed_over() {
        let versions =
            ["v1.34.10+k3s1", "v1.34.9+k3s2", "v1.30.0", "latest", "v1.2+k3s1", "v1.31.1+rke2r2"];
        for (kind, expected) in [
            (Distribution::K3s, "v1.34.9+k3s2"),
            (Distribution::Rke2, "v1.31.1+rke2r2"),
            (Distribution::Kubeadm, "v1.30.0"),
        ] {
            assert_eq!(oldest(versions, Some(kind)).as_deref(), Some(expected));
        }
        assert_eq!(oldest(["v1.34.3+k3s1; reboot", "v1.34.3-rc1;id+k3s1"], None), None);
    }
}
