use std::collections::BTreeSet;

use crate::rule::{Difference, Rule, difference};
use crate::{Error, Labels, Result, labels, text};

const HASH_DIGITS: usize = 12;

/// The name of the cluster's shared firewall, in at most `limit` bytes.
pub fn name(cluster: &str, limit: usize) -> String {
    text::shorten(&format!("geass-{cluster}"), limit)
}

/// One of a cluster's firewalls, as it should be.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Desired {
    /// The cluster that owns it.
    pub cluster: String,
    /// A lower-case DNS label. `None` is the cluster's shared firewall.
    pub name: Option<String>,
    /// What it must let in.
    pub rules: BTreeSet<Rule>,
    /// Geass's other rules in it stay, as they do in a create that names its firewall.
    pub additive: bool,
}

/// The answer to the removal of a firewall.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Removal {
    /// Nothing is left for Geass to remove: the firewall is gone, is not this cluster's, or holds
    /// a person's rule.
    Removed,
    /// The cloud still counts a machine behind it. The caller will ask again.
    InUse,
}

impl Desired {
    /// A firewall with exactly these rules.
    pub fn new(cluster: &str, name: Option<&str>, rules: BTreeSet<Rule>) -> Self {
        Self { cluster: cluster.into(), name: name.map(Into::into), rules, additive: false }
    }

    /// Its name at the cloud, in at most `limit` bytes. A hash keeps it apart from every other
    /// firewall's, whatever the hyphens and however much is cut.
    pub fn cloud_name(&self, limit: usize) -> String {
        let cluster = &self.cluster;
        let Some(own) = &self.name else { return name(cluster, limit) };
        let mut start = format!("geass-{cluster}-{own}");
        start.truncate(start.floor_char_boundary(limit.saturating_sub(HASH_DIGITS + 1)));
        let hash = text::hash(&format!("{cluster}/{own}"), HASH_DIGITS);
        format!("{}-{hash}", start.trim_end_matches('-'))
    }

    /// The labels that it carries, where the cloud has any.
    pub fn labels(&self) -> Labels {
        let mut labels = Labels::of_cluster(&self.cluster);
        if let Some(name) = &self.name {
            labels.insert(labels::FIREWALL, name);
        }
        labels
    }

    /// Whether a firewall with these labels is this one, and not another of the cluster's.
    pub fn matches(&self, labels: &Labels) -> bool {
        labels.belong_to(&self.cluster) && labels.get(labels::FIREWALL) == self.name.as_deref()
    }

    /// The same firewall without the rules that a person has already made, at a cloud that takes no
    /// rule twice.
    #[must_use]
    pub fn except(&self, theirs: impl IntoIterator<Item = Rule>) -> Self {
        Self { rules: &self.rules - &theirs.into_iter().collect(), ..self.clone() }
    }

    /// What Geass's rules must become, given those that are `present`. `fits` says whether the
    /// cloud takes a set of rules beside those that a person added.
    pub fn resolve(
        &self,
        present: &BTreeSet<Rule>,
        fits: impl Fn(&BTreeSet<Rule>) -> bool,
    ) -> Result<BTreeSet<Rule>> {
        let resolved = if self.additive { &self.rules | present } else { self.rules.clone() };
        if resolved.is_subset(present) || fits(&resolved) {
            return Ok(resolved);
        }
        let name = self.cloud_name(usize::MAX);
        Err(match fits(&self.rules) {
            true => Error::unavailable(format!(
                "the firewall {name} is full until its outdated rules are removed"
            )),
            false => Error::conflict(format!(
                "rules that Geass did not make leave no room in the firewall {name}; remove some"
            )),
        })
    }

    /// Adds and removes rules at a cloud that changes them one by one. Each of Geass's `present`
    /// rules comes with whatever the cloud needs to remove it, and `room` is how many rules fit
    /// beside a person's.
    ///
    /// It adds first, so that no machine loses a port that it keeps. Only as many rules go earlier
    /// as must make room, and they are the last of `present`. Neither function gets an empty list.
    pub fn converge<Handle>(
        &self,
        present: impl IntoIterator<Item = (Rule, Handle)>,
        room: usize,
        mut add: impl FnMut(Vec<Rule>) -> Result<()>,
        mut remove: impl FnMut(Vec<Handle>) -> Result<()>,
    ) -> Result<()> {
        let present = Vec::from_iter(present);
        let (count, rules) = (present.len(), present.iter().map(|it| it.0.clone()).collect());
        let resolved = self.resolve(&rules, |rules| rules.len() <= room)?;
        let Difference { add: missing, remove: mut stale } = difference(&resolved, present);
        let mut remove = |rules: Vec<Handle>| if rules.is_empty() { Ok(()) } else { remove(rules) };
        if !missing.is_empty() {
            let excess = (count + missing.len()).saturating_sub(room);
            remove(stale.split_off(stale.len().saturating_sub(excess)))?;
            add(missing)?;
        }
        remove(stale)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;
    use crate::ErrorKind;
    use crate::port::SSH;

    fn rule(host: u8) -> Rule {
        Rule::new(SSH, &format!("10.0.0.{host}"))
    }

    fn steps(wanted: &[u8], additive: bool, room: usize) -> Result<Vec<String>, ErrorKind> {
        let rules = wanted.iter().copied().map(rule).collect();
        let desired = Desired { additive, ..Desired::new("c", Some("web"), rules) };
        let steps = RefCell::new(Vec::new());
        let note = |step: String| {
            steps.borrow_mut().push(step);
            Ok(())
        };
        let outcome = desired.converge(
            [1, 2, 3].map(|host| (rule(host), host)),
            room,
            |rules| note(format!("add {}", rules.len())),
            |hosts| note(format!("remove {hosts:?}")),
        );
        outcome.map(|()| steps.into_inner()).map_err(|error| error.kind)
    }

    #[test]
    fn rules_are_added_first_unless_there_is_no_room() {
        assert_eq!(steps(&[1, 4, 5], false, 5).unwrap(), ["add 2", "remove [2, 3]"]);
        assert_eq!(steps(&[1, 4, 5], false, 4).unwrap(), ["remove [3]", "add 2", "remove [2]"]);
        assert_eq!(steps(&[1, 4, 5], false, 2), Err(ErrorKind::Conflict));
        assert_eq!(steps(&[1, 2], false, 1).unwrap(), ["remove [3]"]);
        assert_eq!(steps(&[1, 2, 3], false, 3), Ok(vec![]));
    }

    #[test]
    fn a_create_removes_no_rule() {
        assert_eq!(steps(&[4], true, 4).unwrap(), ["add 1"]);
        assert_eq!(steps(&[4], true, 3), Err(ErrorKind::Unavailable));
        assert_eq!(steps(&[1], true, 3), Ok(vec![]));
    }

    #[test]
    fn no_two_firewalls_have_one_name() {
        let long = "x".repeat(62);
        let (long_a, long_b) = (format!("{long}a"), format!("{long}b"));
        let firewalls = [
            ("a-b", Some("c")),
            ("a", Some("b-c")),
            ("a-b-c", None),
            (&long, Some(&long_a)),
            (&long, Some(&long_b)),
        ];
        for limit in [32, 255] {
            let names = firewalls
                .map(|(cluster, name)| Desired::new(cluster, name, [].into()).cloud_name(limit));
            assert!(names.iter().all(|name| name.len() <= limit));
            assert_eq!(BTreeSet::from(names).len(), firewalls.len());
        }
    }

    #[test]
    fn the_shared_firewall_is_not_taken_for_a_named_one() {
        let [shared, named] = [None, Some("web")].map(|name| Desired::new("c", name, [].into()));
        assert!(shared.matches(&Labels::of_cluster("c")) && named.matches(&named.labels()));
        assert!(!shared.matches(&named.labels()) && !named.matches(&shared.labels()));
    }
}
