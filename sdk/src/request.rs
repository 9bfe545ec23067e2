use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use crate::desired::Desired;
use crate::port::Port;
use crate::{Created, Error, ErrorKind, Labels, Machine, Result, State, labels, text};

/// One try at making one machine, which the caller saved before it called.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attempt {
    /// 32 random hexadecimal digits.
    pub key: String,
    /// When it began, in Unix milliseconds.
    pub started_at: u64,
    /// An earlier call with this key may have written to the cloud.
    pub repeat: bool,
    /// For how much longer a machine from an earlier create of this name may be missing from look-ups.
    pub unsettled: Duration,
    /// The machine that an earlier call answered with. Go on with its set-up, and make no other.
    pub machine_id: Option<String>,
}

impl Attempt {
    /// An idempotency token in the form of a UUID. It is the same for every repeat of the attempt,
    /// and differs by `scope`, such as a zone.
    pub fn token(&self, scope: &str) -> String {
        text::uuid(&format!("{}/{scope}", self.key))
    }

    /// Fails while finding nothing does not prove that there is nothing. Call it after an empty
    /// look-up and before any write, at a cloud with neither unique names nor idempotency tokens.
    pub fn require_settled(&self) -> Result<()> {
        if self.unsettled.is_zero() {
            return Ok(());
        }
        let message = "an earlier create of this name may have been accepted, and the cloud does not show it yet";
        Err(Error::new(ErrorKind::OutcomeUnknown, message).with_retry_after(self.unsettled))
    }

    /// The same, for a cloud that takes a [`token`](Self::token): that covers this attempt's repeats,
    /// but not another attempt's machine.
    pub fn require_settled_or_repeat(&self) -> Result<()> {
        if self.repeat { Ok(()) } else { self.require_settled() }
    }

    /// Launches in each zone in turn until one has capacity, at a cloud whose
    /// [`token`](Self::token) holds for one zone. Call it after an empty look-up.
    pub fn in_first_zone_with_capacity<Zone, T>(
        &self,
        zones: &[Zone],
        mut launch: impl FnMut(&Zone) -> Result<T>,
    ) -> Result<T> {
        // A zone that refused an earlier call may accept now, while a later zone has the machine.
        if zones.len() > 1 {
            self.require_settled()?;
        }
        self.require_settled_or_repeat()?;
        let mut first_refusal = None;
        for zone in zones {
            match launch(zone) {
                Err(error) if error.kind == ErrorKind::Capacity => {
                    first_refusal.get_or_insert(error);
                }
                outcome => return outcome,
            }
        }
        Err(first_refusal.unwrap_or_else(|| Error::invalid("no zone of the region has this size")))
    }
}

/// The machine that the caller wants. The host has checked it against the manifest.
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CreateRequest {
    /// A lower-case DNS label, as are the cluster and the pool.
    pub name: String,
    /// The identity of the cluster that owns it.
    pub cluster: String,
    /// Its pool.
    pub pool: Option<String>,
    /// Present whenever the manifest requires one.
    pub region: Option<String>,
    /// The id of a size.
    pub size: String,
    /// `None` asks for Ubuntu 24.04 in the size's architecture.
    pub image: Option<String>,
    /// Plain text. It holds the machine's host key.
    pub user_data: String,
    /// OpenSSH public keys. The user data has them too.
    pub authorized_keys: Vec<String>,
    /// Every label that the machine must carry, Geass's own included.
    pub labels: Labels,
    /// Whether a spot machine is wanted.
    pub spot: bool,
    /// With the manifest's defaults filled in.
    pub settings: BTreeMap<String, String>,
    /// Networks without host bits; empty when none is known.
    pub control_plane_cidrs: Vec<String>,
    /// Whether the overlay's port is needed.
    pub multi_site: bool,
    /// The machine will be reached on its private address.
    pub private_address: bool,
    /// The firewall that it names, for a driver whose manifest has `[firewall]`. Read it with
    /// [`firewall::desired`](crate::firewall::desired).
    pub firewall: Option<Desired>,
    /// This try at making it.
    pub attempt: Attempt,
}

impl CreateRequest {
    /// The region, at a cloud that needs one.
    pub fn region(&self) -> Result<&str> {
        text::required_region(self.region.as_deref())
    }

    /// A setting, if it has a value.
    pub fn setting(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(String::as_str)
    }

    /// A setting that the manifest requires or gives a default.
    pub fn required_setting(&self, name: &str) -> Result<&str> {
        self.setting(name).ok_or_else(|| Error::invalid(format!("the setting {name} is needed")))
    }

    /// A setting of type integer, if it has a value.
    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let parsed = self.setting(name).map(str::parse).transpose();
        parsed.map_err(|_| Error::invalid(format!("the setting {name} is not a number in range")))
    }

    /// Whether a setting of type boolean is true.
    pub fn flag(&self, name: &str) -> bool {
        self.setting(name) == Some("true")
    }

    /// Whether a machine with these labels is the one asked for, whichever attempt made it.
    pub fn is_for(&self, labels: &Labels) -> bool {
        labels.belong_to(&self.cluster) && labels.get(labels::NODE) == Some(&self.name)
    }

    /// The machine asked for, at a cloud whose names are not unique. Of several it is this attempt's,
    /// else the oldest, so that every repeat picks the same one. One that is leaving comes last,
    /// and another attempt's that is gone is passed over.
    pub fn pick<T>(
        &self,
        candidates: impl IntoIterator<Item = T>,
        machine_of: impl Fn(&T) -> Machine,
    ) -> Option<T> {
        let ranked = candidates.into_iter().filter_map(|candidate| {
            let Machine { labels, created_at, id, state, .. } = machine_of(&candidate);
            let adopted = labels.get(labels::ATTEMPT) != self.labels.get(labels::ATTEMPT);
            let (gone, leaving) = (state == State::Gone, state == State::Terminating);
            let counts = self.is_for(&labels) && !(gone && adopted);
            counts.then_some(((gone, leaving, adopted, created_at, id), candidate))
        });
        ranked.min_by(|a, b| a.0.cmp(&b.0)).map(|(_, candidate)| candidate)
    }

    /// The machine that an earlier call answered with. Read it by its id, since lists can lag.
    pub fn known_machine(&self) -> Option<MachineRef> {
        let (id, cluster) = (self.attempt.machine_id.clone()?, self.cluster.clone());
        Some(MachineRef { id, cluster, created_at: None })
    }

    /// The answer for a machine that this call made. If the cloud has not applied its labels yet, it
    /// gets the request's.
    pub fn made(&self, mut machine: Machine) -> Created {
        if machine.labels.get(labels::CLUSTER).is_none() {
            (machine.name, machine.labels) = (self.name.clone(), self.labels.clone());
        }
        Created { machine, adopted: false }
    }

    /// The answer for a machine of this name that may have been there before. It is a conflict if the
    /// machine is somebody else's, and a wait if it is an earlier one that is being deleted.
    pub fn found(&self, machine: Machine) -> Result<Created> {
        if !self.is_for(&machine.labels) {
            return Err(Error::conflict(format!(
                "the name {} is taken by machine {}, which lacks this cluster's labels; choose another name",
                self.name, machine.id
            )));
        }
        let adopted = machine.labels.get(labels::ATTEMPT) != self.labels.get(labels::ATTEMPT);
        if adopted && matches!(machine.state, State::Terminating | State::Gone) {
            let message = format!(
                "an earlier machine named {} ({}) is still being deleted",
                self.name, machine.id
            );
            return Err(Error::unavailable(message).with_retry_after(Duration::from_secs(5)));
        }
        Ok(Created { machine, adopted })
    }
}

/// One machine of one cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MachineRef {
    /// What the driver once answered with, or anything that a person typed.
    pub id: String,
    /// The caller's cluster.
    pub cluster: String,
    /// When it was made, in Unix milliseconds, if the caller knows.
    pub created_at: Option<u64>,
}

impl MachineRef {
    /// Gives the machine back if it carries the cluster's labels, and is a conflict if not.
    pub fn claim(&self, machine: Machine) -> Result<Machine> {
        self.check_owner(&machine.labels).map(|()| machine)
    }

    /// A conflict unless these labels are the cluster's.
    pub fn check_owner(&self, labels: &Labels) -> Result<()> {
        if labels.belong_to(&self.cluster) {
            return Ok(());
        }
        Err(Error::conflict(format!(
            "machine {} does not carry the labels of cluster {}, so Geass leaves it alone",
            self.id, self.cluster
        )))
    }

    /// The two parts of an id written as `region/id`; `None` for any other, which names no machine.
    pub fn region_and_id(&self) -> Option<(&str, &str)> {
        self.id.split_once('/').filter(|(region, id)| text::is_plain(region) && text::is_plain(id))
    }
}

/// Which machines to list.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListRequest {
    /// Only this cluster's.
    pub cluster: String,
    /// Only this pool's.
    pub pool: Option<String>,
    /// Where to look, at a cloud that lists by region.
    pub regions: Vec<String>,
    /// False allows leaving out what costs a request for each machine.
    pub details: bool,
    /// Also what Geass made for any other cluster. A driver that cannot list those may leave them out.
    pub every_cluster: bool,
}

impl ListRequest {
    /// The regions, at a cloud that cannot list without one.
    pub fn regions(&self) -> Result<&[String]> {
        text::required_region(self.regions.first().map(String::as_str)).map(|_| &self.regions[..])
    }

    /// The labels that a wanted machine has, for the cloud's own filter.
    pub fn selector(&self) -> Labels {
        let mut selector: Labels = [(labels::MANAGED, "true"), self.label()].into_iter().collect();
        if let Some(pool) = &self.pool {
            selector.insert(labels::POOL, pool);
        }
        selector
    }

    /// The label to filter by, at a cloud whose filter takes only one.
    pub fn label(&self) -> (&str, &str) {
        if self.every_cluster {
            (labels::MANAGED, "true")
        } else {
            (labels::CLUSTER, &self.cluster)
        }
    }

    /// Whether a machine with these labels is wanted. Ask even after the cloud has filtered: some
    /// filters match prefixes, or any of several tags.
    pub fn wants(&self, labels: &Labels) -> bool {
        let theirs = labels.get(labels::CLUSTER).filter(|_| self.every_cluster);
        labels.belong_to(theirs.unwrap_or(&self.cluster))
            && self.pool.as_deref().is_none_or(|pool| labels.get(labels::POOL) == Some(pool))
    }

    /// Those of `machines` that are wanted.
    pub fn select(&self, machines: impl IntoIterator<Item = Machine>) -> Vec<Machine> {
        machines.into_iter().filter(|machine| self.wants(&machine.labels)).collect()
    }
}

/// One of a cluster's firewalls, and where it is. The host has checked it against the manifest.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FirewallRequest {
    /// Its name and rules. A removal has no rules.
    pub firewall: Desired,
    /// The region of its machines. Present whenever the manifest requires one.
    pub region: Option<String>,
    /// The settings of its machines, with the manifest's defaults filled in.
    pub settings: BTreeMap<String, String>,
    /// Its machines, for a cloud that keeps rules on each machine.
    pub machines: Vec<MachineRef>,
}

impl FirewallRequest {
    /// The region, at a cloud that needs one.
    pub fn region(&self) -> Result<&str> {
        text::required_region(self.region.as_deref())
    }

    /// A setting, if it has a value.
    pub fn setting(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(String::as_str)
    }
}

/// Access for one machine through the firewall in front of the control plane.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AccessRequest {
    /// The firewall's id at the cloud.
    pub target: String,
    /// Where it is.
    pub region: Option<String>,
    /// The machine's address, as a network.
    pub source: String,
    /// The ports to open or close.
    pub ports: Vec<Port>,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels_of(cluster: &str, attempt: &str) -> Labels {
        let mut labels = Labels::of_cluster(cluster);
        labels.insert(labels::NODE, "web");
        labels.insert(labels::ATTEMPT, attempt);
        labels
    }

    #[test]
    fn only_another_attempts_machine_is_adopted() {
        let request = CreateRequest {
            name: "web".into(),
            cluster: "c".into(),
            labels: labels_of("c", "1"),
            ..Default::default()
        };
        let found = |cluster, attempt, state| {
            let answer = request.found(Machine::new(7, state, labels_of(cluster, attempt)));
            answer.map(|created| created.adopted).map_err(|error| error.kind)
        };
        assert_eq!(found("c", "1", State::Running), Ok(false));
        assert_eq!(found("c", "2", State::Running), Ok(true));
        assert_eq!(found("c", "2", State::Terminating), Err(ErrorKind::Unavailable));
        assert_eq!(found("d", "1", State::Running), Err(ErrorKind::Conflict));
    }

    #[test]
    fn another_attempts_dead_machine_is_passed_over() {
        let request = CreateRequest {
            name: "web".into(),
            cluster: "c".into(),
            labels: labels_of("c", "1"),
            ..Default::default()
        };
        let dead = |attempt| Machine::new(attempt, State::Gone, labels_of("c", attempt));
        let live = Machine::new("live", State::Running, labels_of("c", "3"));
        assert_eq!(request.pick([dead("2")], Machine::clone), None);
        assert_eq!(request.pick([dead("2"), dead("1")], Machine::clone), Some(dead("1")));
        assert_eq!(request.pick([dead("1"), live.clone()], Machine::clone), Some(live));
    }

    #[test]
    fn only_a_stock_out_moves_on_to_the_next_zone() {
        let launch = |zone: &&str| match *zone {
            "full" => Err(Error::new(ErrorKind::Capacity, "full")),
            "broken" => Err(Error::unavailable("broken")),
            _ => Ok(()),
        };
        let tried = |attempt: &Attempt, zones: &[&str]| {
            attempt.in_first_zone_with_capacity(zones, launch).map_err(|error| error.kind)
        };
        let mut attempt = Attempt::default();
        assert_eq!(tried(&attempt, &["full", "free"]), Ok(()));
        assert_eq!(tried(&attempt, &["full", "full"]), Err(ErrorKind::Capacity));
        assert_eq!(tried(&attempt, &["broken", "free"]), Err(ErrorKind::Unavailable));
        (attempt.repeat, attempt.unsettled) = (true, Duration::from_secs(1));
        assert_eq!(tried(&attempt, &["free"]), Ok(()));
        assert_eq!(tried(&attempt, &["free", "free"]), Err(ErrorKind::OutcomeUnknown));
    }

    #[test]
    fn a_token_depends_on_the_key_and_the_scope() {
        let token =
            |key: &str, scope| Attempt { key: key.into(), ..Default::default() }.token(scope);
        assert_eq!(token("a", "z1"), token("a", "z1"));
        assert_ne!(token("a", "z1"), token("a", "z2"));
        assert_ne!(token("a", "z1"), token("b", "z1"));
        assert_eq!(token("a", "").split('-').map(str::len).collect::<Vec<_>>(), [8, 4, 4, 4, 12]);
    }
}
