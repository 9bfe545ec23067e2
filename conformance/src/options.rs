use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use geass_host::ConnectionConfig;
use geass_model::{Error, unknown_name};
use serde::Serialize;
use tokio::sync::watch;

/// One kind of evidence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Layer {
    /// The rules of the interface, against a simulation.
    Scenarios,
    /// A fault at every request in turn, and several at random.
    Faults,
    /// The driver sends what it sent when it was recorded.
    Recordings,
    /// The vendor's own API description and real replies.
    Vendor,
}

impl Layer {
    /// Every layer, in order.
    pub const ALL: &[Self] = &[Self::Scenarios, Self::Faults, Self::Recordings, Self::Vendor];

    /// Its name on the command line and in reports.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Scenarios => "scenarios",
            Self::Faults => "faults",
            Self::Recordings => "recordings",
            Self::Vendor => "vendor",
        }
    }
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for Layer {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let all = || Self::ALL.iter().copied();
        all()
            .find(|layer| layer.as_str() == text)
            .ok_or_else(|| unknown_name("layer", text, all().map(Self::as_str)))
    }
}

/// What the drivers run against.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Target {
    /// The built-in simulation with the driver's id.
    #[default]
    BuiltIn,
    /// A simulation that answers at this URL; or, for a driver that takes its origin from the
    /// connection, any service of the user's there.
    Url(String),
    /// A real account, where every machine costs money.
    Live(Box<Live>),
    /// Nothing: replies come from the recordings in this folder.
    Replay(PathBuf),
}

/// A real account.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Live {
    /// The connection.
    pub connection: ConnectionConfig,
    /// A scenario that needs more machines at once is skipped.
    pub max_machines: u32,
    /// The user has declared that nothing there matters, so faults may be injected.
    pub disposable: bool,
}

impl Live {
    /// That account, with at most so many machines at once.
    pub fn new(connection: ConnectionConfig, max_machines: u32) -> Self {
        Self { connection, max_machines, disposable: false }
    }
}

/// Stops a run from another thread. The scenario under way deletes its machines first.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<watch::Sender<bool>>);

impl Cancel {
    /// Asks the run to stop.
    pub fn cancel(&self) {
        self.0.send_replace(true);
    }

    /// Whether it was asked to.
    pub(crate) fn is_cancelled(&self) -> bool {
        *self.0.borrow()
    }

    pub(crate) async fn cancelled(&self) {
        let _ = self.0.subscribe().wait_for(|cancelled| *cancelled).await;
    }
}

/// What to run, and how.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// What the drivers run against.
    pub target: Target,
    /// Everything random follows from it. Against a real account, use a fresh one each time.
    pub seed: u64,
    /// The checks or layers to run, by name. Empty means all.
    pub only: Vec<String>,
    /// Layers in which a driver that passes nothing has failed.
    pub require: Vec<Layer>,
    /// Where to write recordings, in a folder for each driver.
    pub record: Option<PathBuf>,
    /// Recordings to replay beside the other layers.
    pub recordings: Option<PathBuf>,
    /// Recordings of the real cloud, to compare the simulation with.
    pub compare: Option<PathBuf>,
    /// Runs at most so many cases of each fault sweep, chosen by the seed.
    pub sample: Option<usize>,
    /// The vendors' API descriptions and real replies, in a folder for each driver.
    pub vendor: Option<PathBuf>,
    /// Replaces the simulation's region.
    pub region: Option<String>,
    /// Replaces the simulation's size. With no simulation, the default is the cheapest.
    pub size: Option<String>,
    /// Added to every machine's settings.
    pub settings: BTreeMap<String, String>,
    /// Replaces the simulation's credentials, field by field.
    pub credentials: BTreeMap<String, String>,
    /// Credentials for a service that has no `/_sim` routes. A simulation is never sent these.
    pub service_credentials: BTreeMap<String, String>,
    /// PEM certificates to trust for a simulation or a service that speaks HTTPS.
    pub ca_bundle: Option<String>,
    /// The most machines at once at a service that has no `/_sim` routes. The default is 3.
    pub max_machines: Option<u32>,
    /// Stops the run.
    pub cancel: Cancel,
}

impl Options {
    pub(crate) fn selects(&self, layer: Layer, check: &str) -> bool {
        let named = |name: &String| {
            name == check
                || name == layer.as_str()
                || (name == "compare" && check.starts_with("compare-"))
        };
        self.only.is_empty() || self.only.iter().any(named)
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("target", &self.target)
            .field("seed", &self.seed)
            .finish_non_exhaustive()
    }
}
