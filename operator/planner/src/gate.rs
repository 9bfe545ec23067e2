//! The one gate for destruction. Every path that deletes a machine or uninstalls a server asks it.

use std::fmt;

use geass_model::{State, Timestamp};
use geass_resources::{GeassNode, NodePhase, Requester, Storage, Timeouts};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What decides whether a server may hold data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    pub storage: Storage,
    pub history: History,
    /// It is a Ready node, so its pods show what they keep on it.
    pub is_up: bool,
    /// A PersistentVolume that is pinned to it.
    pub volume: Option<String>,
    pub has_volume_copy: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum History {
    /// There is no server, or Geass has just made it and it has never been a node.
    Blank,
    /// It was there before, so what it has been is not known.
    Inherited,
    /// It has been a Ready node.
    Worked,
}

/// Why a server is not destroyed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Hold {
    Volume(String),
    VolumeCopy,
    MayHoldData,
    Inherited,
    Collected,
}

pub fn may_destroy(server: &Server, requester: Requester) -> Result<(), Hold> {
    let may_hold_data = server.storage == Storage::Allow;
    match (requester, server.history, &server.volume) {
        (Requester::User, ..) => Ok(()),
        (Requester::GarbageCollector, ..) => Err(Hold::Collected),
        (_, History::Blank, _) => Ok(()),
        (_, _, Some(volume)) => Err(Hold::Volume(volume.clone())),
        _ if server.has_volume_copy => Err(Hold::VolumeCopy),
        (Requester::Operator, History::Inherited, _) => Err(Hold::Inherited),
        (Requester::Operator, ..) if may_hold_data => Err(Hold::MayHoldData),
        (Requester::Pool, ..) if may_hold_data && !server.is_up => Err(Hold::MayHoldData),
        _ => Ok(()),
    }
}

impl History {
    pub fn of(member: &GeassNode, is_up: bool, now: Timestamp) -> Self {
        let Some(status) = &member.status else {
            return if is_up { Self::Worked } else { Self::Inherited };
        };
        let is_inherited = match (&member.spec.cloud, &status.cloud) {
            (_, Some(machine)) if machine.state == Some(State::Gone) => return Self::Blank,
            // A status from an older etcd may show a machine as joining that has long worked.
            (_, Some(machine)) => {
                let is_old = |made| now.since(made) > Timeouts::DEFAULT.longest_phase;
                machine.adopted || machine.accepted_at.is_some_and(is_old)
            }
            (Some(_), None) => false,
            // Uninstalling wipes the volumes of any K3s that was on the user's server before.
            (None, None) => status.install_started && member.spec.storage == Storage::Allow,
        };
        let is_going = status.cloud.as_ref().is_some_and(|it| it.state == Some(State::Terminating));
        let has_server =
            status.cloud.is_some() || status.install_started || status.phase == NodePhase::Ready;
        match has_server && (is_up || status.ready_at.is_some() || status.phase == NodePhase::Ready)
        {
            true => Self::Worked,
            // What is left of it is kept for the same reasons as if it had been seen to work.
            false if is_inherited && is_going => Self::Worked,
            false if is_inherited => Self::Inherited,
            false => Self::Blank,
        }
    }
}

impl Hold {
    /// With the command that releases the node.
    pub fn explain(&self, node: &str) -> String {
        format!("It is kept, because {self}; `geass nodes remove {node}` destroys it")
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Volume(name) => write!(f, "the PersistentVolume {name} is pinned to it"),
            Self::VolumeCopy => f.write_str("it holds a copy of a volume"),
            Self::MayHoldData => f.write_str("it may hold data"),
            Self::Inherited => f.write_str("Geass did not just create it, and it may hold data"),
            Self::Collected => f.write_str("only the garbage collector asked for its removal"),
        }
    }
}
