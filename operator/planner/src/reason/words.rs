//! Each cause in words.

use std::fmt;

use geass_model::Timestamp;
use geass_resources::marks::{self, AUTOSCALER_SAFE_TO_EVICT, DO_NOT_DISRUPT};

use super::{Anchor, NodeCause, Obstacle, Outdated, PodCause};

/// `1 pod`, `2 pods`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn to_the_second(time: &Timestamp) -> Timestamp {
    Timestamp::from_millis(time.as_millis().div_ceil(1000) * 1000)
}

impl fmt::Display for NodeCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut say = |text: &str| f.write_str(text);
        match self {
            Self::Unneeded { percent: 0 } => say("nothing needs it"),
            Self::Unneeded { percent } => {
                write!(f, "it is {percent}% used, and its pods fit on other nodes")
            }
            Self::Draining { pods } => {
                write!(f, "it is being emptied, {} to go", counted(*pods, "pod"))
            }
            Self::Drained => say("it has been emptied"),
            Self::Surplus => say("the pool has more than minNodes and does not autoscale"),
            Self::Leaving => say("it is being deleted"),
            Self::WouldNotEmpty => say("it did not empty in 10 minutes and returns to service"),
            Self::NeededAgain => say("its room is needed again, so it returns to service"),
            Self::Fixed => say("the pool does not autoscale"),
            Self::PoolStopped { why } => write!(f, "the pool is {why}"),
            Self::Coming => say("it is coming up"),
            Self::WaitingForCapacity => say("it waits for capacity or quota at the cloud"),
            Self::NotReady => say("it is not ready, and is left to recover or be replaced"),
            Self::Failed => say("it failed, and is listed for its message until it is cleared"),
            Self::Busy { percent, threshold } => {
                write!(f, "it is {percent}% used, not under {threshold}%")
            }
            Self::Anchored { by, anchor } => write!(f, "pod {by} {anchor}"),
            Self::NoRoomElsewhere { by } => write!(f, "pod {by} fits on no other node"),
            Self::Promised { to } => write!(f, "its room is kept for pod {to}"),
            Self::ScaleDownDisabled { annotation } => write!(f, "it is annotated {annotation}"),
            Self::Cordoned => say("someone else cordoned it"),
            Self::TooYoung { until } => {
                write!(
                    f,
                    "it is younger than minNodeLifetimeMinutes until {}",
                    to_the_second(until)
                )
            }
            Self::VolumeCopy => say("it holds a copy of a volume"),
            Self::Held { hold } => hold.fmt(f),
            Self::Upgrade => say("Kubernetes is being upgraded"),
            Self::Spare => say("it is one of the spareNodes"),
            Self::Minimum { nodes } => {
                write!(f, "the pool is at its minimum of {}", counted(*nodes as usize, "node"))
            }
            Self::NotIdleLongEnough { until } => {
                write!(f, "it is under-used, and can go at {} if it stays so", to_the_second(until))
            }
            Self::PaidFor { until } => {
                write!(f, "it is paid for anyway, and can go at {}", to_the_second(until))
            }
            Self::PodsWait => say("pods wait for room"),
            Self::NodeComing => say("another node is still coming up"),
            Self::RecentlyAdded { until } => {
                write!(f, "the pool added a node, and removes none until {}", to_the_second(until))
            }
            Self::RecentlyPutBack { until } => {
                write!(f, "a node would not empty, so none is tried until {}", to_the_second(until))
            }
            Self::TooTightBefore { until } => write!(
                f,
                "the last drain left pods without room, so none is tried until the cluster has \
                 more, or until {}",
                to_the_second(until)
            ),
            Self::OthersFirst => say("other nodes are being removed first"),
            Self::NoDisruptionNow => say("the pool's disruption budget allows no node now"),
            Self::OnDemandFloor { nodes } => {
                write!(f, "the pool keeps {} on demand", counted(*nodes, "node"))
            }
            Self::DisruptionBudget { by, budget } => {
                write!(f, "the PodDisruptionBudget {budget} allows no eviction of pod {by}")
            }
            Self::TwoBudgets { by } => {
                write!(
                    f,
                    "pod {by} has two PodDisruptionBudgets, and Kubernetes evicts no such pod"
                )
            }
            Self::WouldFailJob { by, job } => {
                write!(f, "evicting pod {by} would fail the Job {job}, which has no retry left")
            }
            Self::Interrupted => say("the cloud is taking its spot machine back"),
            Self::Outdated { why } => write!(f, "{why}, and its pods fit on other nodes"),
            Self::Replaced { by } => write!(f, "it is replaced by {by}"),
            Self::RolledOnRequest { why } => {
                write!(f, "{why}, but it may hold data, so only `geass pools roll` replaces it")
            }
            Self::CannotReplace { why, limit } => {
                write!(f, "{why}, but no replacement can be added: {limit}")
            }
            Self::BeingReplaced { why } => write!(f, "{why}, so a replacement is added first"),
            Self::Cheaper { percent } => {
                write!(f, "a replacement that saves {percent}% is added first")
            }
            Self::CheaperLater { percent, until } => write!(
                f,
                "replacing it would save {percent}%, which can begin at {} if that stays so",
                to_the_second(until)
            ),
            Self::CheaperAfterPaidTime { percent } => write!(
                f,
                "replacing it would save {percent}%, too little to give up the time that is paid for"
            ),
            Self::AwaitsReplacement { by } => write!(f, "it goes once {by} is ready"),
            Self::Replacement { of } => write!(f, "it replaces {of}"),
            Self::RecentlyAbandoned { until } => write!(
                f,
                "the last replacement was bought in vain, so none is tried until {}",
                to_the_second(until)
            ),
        }
    }
}

impl fmt::Display for Outdated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Requested => "a roll was asked for",
            Self::Age => "it is older than maxNodeAgeHours",
            Self::Machine => "the pool no longer buys such a machine",
            Self::Image => "the pool's image has changed",
            Self::Settings => "the pool's settings have changed",
            Self::Version => "the cluster's Kubernetes version has changed",
        })
    }
}

impl fmt::Display for Anchor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let guess = match self {
            Self::NoController => "has no controller to recreate it",
            Self::VolumeClaim => "uses a volume claim",
            Self::HostPath => "uses a host path",
            Self::EmptyDir => "keeps an emptyDir on disk",
            Self::SystemPod => "is a system pod",
            Self::NotSafeForAutoscaler => {
                return write!(
                    f,
                    "is not safe to evict, by its annotation {AUTOSCALER_SAFE_TO_EVICT}"
                );
            }
            Self::DoNotDisrupt => return write!(f, "is annotated {DO_NOT_DISRUPT}"),
            Self::NotSafeToEvict => {
                return write!(f, "is annotated {}=false", marks::SAFE_TO_EVICT);
            }
        };
        write!(f, "{guess} (annotate it {}=true to let it move)", marks::SAFE_TO_EVICT)
    }
}

impl fmt::Display for PodCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut say = |text: &str| f.write_str(text);
        match self {
            Self::NewNode { pool, .. } => write!(f, "pool {pool} adds a node for it"),
            Self::NodeComing { on } => write!(f, "node {on} is coming up, with room for it"),
            Self::HasRoom { on } => write!(f, "node {on} has room for it"),
            Self::Overlooked { on } => write!(
                f,
                "node {on} has room and the scheduler does not use it, so another would not help; \
                 see the pod's events"
            ),
            Self::Measuring { pool } => {
                write!(f, "it may not fit a node of pool {pool}, which tries one node first")
            }
            Self::Untried => say("the scheduler has not refused it"),
            Self::Expendable => {
                say("its priority is below -10, so it only uses room that is left over")
            }
            Self::Gated => say("it has a scheduling gate"),
            Self::Nominated { on } => write!(f, "the scheduler is making room for it on node {on}"),
            Self::Blocked { obstacle } => write!(f, "{obstacle}, so no node is added for it"),
            Self::Delay { until } => {
                write!(f, "scaleUpDelaySeconds runs until {}", to_the_second(until))
            }
            Self::MissingToleration { taint } => {
                write!(f, "it has no toleration for the pool's taint {taint}")
            }
            Self::NodeSelector { requires } => write!(
                f,
                "its node selector or affinity asks for {requires}, which a new node would not meet"
            ),
            Self::TooLarge { resource, needs, offers } => write!(
                f,
                "it is too large: it needs more than a node offers ({resource}: {needs}, of {offers})"
            ),
            Self::HostPort { port } => {
                write!(f, "a DaemonSet takes host port {port} on every node")
            }
            Self::PodAffinity { key } => {
                write!(f, "a new node would not meet its pod affinity on {key}")
            }
            Self::PodAntiAffinity { key } => {
                write!(f, "a new node would break a pod anti-affinity on {key}")
            }
            Self::Spread { key } => {
                write!(f, "a new node would not meet its topology spread on {key}")
            }
            Self::Fixed => say("the pool does not autoscale"),
            Self::PoolStopped { why } => write!(f, "the pool is {why}"),
            Self::AtMaximum { nodes } => {
                write!(f, "the pool is at its maximum of {}", counted(*nodes as usize, "node"))
            }
            Self::CostCap { cap } => {
                write!(f, "another machine would pass the maxHourlyCost of {cap}")
            }
            Self::ClusterCostCap { cap, currency } => {
                write!(
                    f,
                    "another machine would pass the cluster's cap of {cap} {currency} an hour"
                )
            }
            Self::NoOffers => say("nothing that meets the pool's requirements is for sale now"),
            Self::PriceUnknown => {
                say("a cost cap is set, but the cloud states no price for the size")
            }
            Self::NoFreeServer => say("no server of the inventory is free"),
            Self::WaitingForCapacity => say("the pool waits for capacity or quota at the cloud"),
            Self::OneAtATime => say("after its failures the pool tries one machine at a time"),
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::VolumeElsewhere => "its volume is bound where a new node would not be",
            Self::ClaimUnbound => "its volume claim is unbound or missing",
            Self::DeviceClaim => "it claims devices, which Geass cannot foresee on a new node",
            Self::NamespaceLabels => {
                "its pod affinity selects namespaces by labels that Geass does not read"
            }
            Self::UnreadableRequest => "one of its requests is not a quantity",
        })
    }
}
