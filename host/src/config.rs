use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use geass_model::manifest::Origins;
use secrecy::SecretString;

use crate::transport::{Recorder, Resolver, SystemResolver, Transport};
use crate::{Clock, CredentialCommand, Limits, Random, SystemClock, SystemRandom, TokenFiles};

type Interposer = Arc<dyn Fn(Arc<dyn Transport>) -> Arc<dyn Transport> + Send + Sync>;

/// All that makes a connection: credentials, where its requests go, and what tests replace.
#[derive(Clone)]
#[must_use]
pub struct ConnectionConfig {
    pub(crate) name: String,
    pub(crate) credentials: BTreeMap<String, SecretString>,
    pub(crate) command: Option<CredentialCommand>,
    pub(crate) region: Option<String>,
    pub(crate) endpoint: Option<String>,
    pub(crate) ca_bundle: Option<String>,
    pub(crate) lock_directory: Option<PathBuf>,
    pub(crate) price_cache: Option<PathBuf>,
    pub(crate) approved: Option<BTreeSet<String>>,
    pub(crate) origins: Option<Origins>,
    pub(crate) token_files: TokenFiles,
    pub(crate) limits: Limits,
    pub(crate) budgeted: bool,
    pub(crate) authenticated: bool,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) random: Arc<dyn Random>,
    pub(crate) resolver: Arc<dyn Resolver>,
    pub(crate) transport: Option<Arc<dyn Transport>>,
    pub(crate) interposer: Option<Interposer>,
    pub(crate) recorder: Option<Arc<dyn Recorder>>,
}

impl Default for ConnectionConfig {
    fn default() -> Self {
        Self::new()
    }
}

impl ConnectionConfig {
    /// No credentials, the default limits, and the real network and clock.
    pub fn new() -> Self {
        Self {
            name: String::new(),
            credentials: BTreeMap::new(),
            command: None,
            region: None,
            endpoint: None,
            ca_bundle: None,
            lock_directory: None,
            price_cache: None,
            approved: None,
            origins: None,
            token_files: TokenFiles::Under(Vec::new()),
            limits: Limits::default(),
            budgeted: true,
            authenticated: true,
            clock: Arc::new(SystemClock),
            random: Arc::new(SystemRandom),
            resolver: Arc::new(SystemResolver),
            transport: None,
            interposer: None,
            recorder: None,
        }
    }

    /// What logs call the connection.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Sets one credential field. A byte order mark, CRLF and outer blanks are dropped.
    pub fn credential(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.credentials.insert(key.into(), SecretString::from(value.into()));
        self
    }

    /// Takes credentials from what a program prints. [`Driver::connect`](crate::Driver::connect) runs it
    /// and waits, and it runs again before they expire. Never take one from somebody else's input.
    pub fn credential_command(mut self, command: CredentialCommand) -> Self {
        self.command = Some(command);
        self
    }

    /// The region for requests that name none.
    pub fn region(mut self, region: impl Into<String>) -> Self {
        self.region = Some(region.into());
        self
    }

    /// Sends every request, token requests too, to this origin, with the path, `Host` header and
    /// signature that the real cloud would get. Plain HTTP is allowed only on loopback.
    pub fn endpoint(mut self, url: impl Into<String>) -> Self {
        self.endpoint = Some(url.into());
        self
    }

    /// Trusts these PEM certificates as well as the system's.
    pub fn ca_bundle(mut self, pem: impl Into<String>) -> Self {
        self.ca_bundle = Some(pem.into());
        self
    }

    /// Backs the driver's locks with files in this folder, so that they hold between processes.
    pub fn lock_directory(mut self, directory: impl Into<PathBuf>) -> Self {
        self.lock_directory = Some(directory.into());
        self
    }

    /// Keeps price lists in this folder, for other processes too. Connections may share it: an entry
    /// is for one driver version, endpoint, set of credentials and region.
    pub fn price_cache(mut self, directory: impl Into<PathBuf>) -> Self {
        self.price_cache = Some(directory.into());
        self
    }

    /// Allows only these of the manifest's [permissions](geass_model::Manifest::permissions): those
    /// that a person saw. A call that needs another is `denied`, and a field that needs one is hidden.
    pub fn approved(mut self, permissions: BTreeSet<String>) -> Self {
        self.approved = Some(permissions);
        self
    }

    /// Holds a driver that discovers its hosts to what [`Connection::origins`](crate::Connection::origins)
    /// gave earlier. By default, the first login pins them.
    pub fn origins(mut self, origins: Origins) -> Self {
        self.origins = Some(origins);
        self
    }

    /// The token files that the credentials may name. By default, none.
    pub fn token_files(mut self, allowed: TokenFiles) -> Self {
        self.token_files = allowed;
        self
    }

    /// Replaces the default limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Replaces the computer's clock.
    pub fn clock(mut self, clock: Arc<dyn Clock>) -> Self {
        self.clock = clock;
        self
    }

    /// Replaces the system's randomness.
    pub fn random(mut self, random: Arc<dyn Random>) -> Self {
        self.random = random;
        self
    }

    /// Replaces name resolution for an origin that the connection chooses.
    pub fn resolver(mut self, resolver: Arc<dyn Resolver>) -> Self {
        self.resolver = resolver;
        self
    }

    /// Replaces the last hop. Every check before it stays.
    pub fn transport(mut self, transport: Arc<dyn Transport>) -> Self {
        self.transport = Some(transport);
        self
    }

    /// Puts a transport before the connection's own, which `wrap` is given.
    #[doc(hidden)]
    pub fn interpose(
        mut self,
        wrap: impl Fn(Arc<dyn Transport>) -> Arc<dyn Transport> + Send + Sync + 'static,
    ) -> Self {
        self.interposer = Some(Arc::new(wrap));
        self
    }

    /// Shows every exchange to `recorder`, without secrets or user data.
    pub fn recorder(mut self, recorder: Arc<dyn Recorder>) -> Self {
        self.recorder = Some(recorder);
        self
    }
}

impl fmt::Debug for ConnectionConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConnectionConfig")
            .field("name", &self.name)
            .field("credentials", &self.credentials.keys())
            .field("region", &self.region)
            .finish_non_exhaustive()
    }
}
