//! The firewalls around a cluster's machines, and how to bring one to its desired state.
//!
//! [`desired`] gives the firewall of a create, and [`FirewallRequest`](crate::FirewallRequest) that
//! of the other calls. Where the cloud takes a whole list of rules, write what
//! [`Desired::resolve`] gives. Where it takes single rules, call [`Desired::converge`].

use std::collections::BTreeSet;

use crate::CreateRequest;
pub use crate::desired::{Desired, Removal, name};
pub use crate::port::{KUBELET, OVERLAY, Port, PortRange, Protocol, SSH};
pub use crate::rule::{ANYWHERE, CLUSTER, Difference, Rule, by_port, by_range, difference};

/// The firewall that a new machine goes behind: the one that the request names, or else the
/// cluster's shared one with exactly the [`wanted`] rules.
pub fn desired(request: &CreateRequest) -> Desired {
    let shared = || Desired::new(&request.cluster, None, wanted(request));
    request.firewall.clone().unwrap_or_else(shared)
}

/// What a request that names no firewall lets in: SSH and the kubelet from the control plane (SSH
/// alone, from anywhere, when no address of it is known), and the overlay from anywhere in a
/// multi-site cluster.
pub fn wanted(request: &CreateRequest) -> BTreeSet<Rule> {
    let from_control_plane = request
        .control_plane_cidrs
        .iter()
        .flat_map(|source| [SSH, KUBELET].map(|port| Rule::new(port, source)));
    let ssh = request.control_plane_cidrs.is_empty().then(|| Rule::new(SSH, ANYWHERE));
    let overlay = request.multi_site.then(|| Rule::new(OVERLAY, ANYWHERE));
    from_control_plane.chain(ssh).chain(overlay).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kubelet_is_never_open_to_everyone() {
        let mut request = CreateRequest::default();
        assert_eq!(wanted(&request), [Rule::new(SSH, ANYWHERE)].into());
        request.control_plane_cidrs = vec!["192.0.2.1/32".into()];
        request.multi_site = true;
        let expected = [
            Rule::new(SSH, "192.0.2.1"),
            Rule::new(KUBELET, "192.0.2.1"),
            Rule::new(OVERLAY, ANYWHERE),
        ];
        assert_eq!(wanted(&request), expected.into());
    }
}
