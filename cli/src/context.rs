//! What every command works with.

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;

use geass_app::kubernetes::Target;
use geass_app::store::{ConnectionStore, Home};
use geass_app::{App, Error, Result};
use geass_model::Name;

use crate::output::Output;
use crate::progress::Progress;

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Global options")]
#[group(skip)]
pub struct Flags {
    /// The cluster's kubeconfig [default: KUBECONFIG, ~/.kube/config, or the pod's own cluster]
    #[arg(long, global = true, value_name = "PATH")]
    kubeconfig: Option<PathBuf>,
    /// A context of the kubeconfig [default: the current one]
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The namespace of the operator's resources [default: geass-system]
    #[arg(long, global = true, value_name = "NAME")]
    namespace: Option<Name>,
    /// Use the connections in Kubernetes, as the three flags above do too
    #[arg(long, global = true)]
    kube: bool,
    /// Use the local connections, whatever `geass connections store` has saved
    #[arg(long, global = true)]
    local: bool,
}

impl Flags {
    pub fn chosen_store(&self) -> Result<Option<ConnectionStore>> {
        let names_cluster =
            self.kubeconfig.is_some() || self.context.is_some() || self.namespace.is_some();
        match (self.local, self.kube || names_cluster) {
            (true, true) => Err(Error::usage(
                "--local does not go with --kube, --kubeconfig, --context or --namespace",
            )),
            (true, false) => Ok(Some(ConnectionStore::Local)),
            (false, true) => Ok(Some(ConnectionStore::Kubernetes)),
            (false, false) => Ok(None),
        }
    }
}

#[derive(Clone)]
pub struct Context {
    pub app: App,
    pub output: Output,
    flags: Flags,
}

impl Deref for Context {
    type Target = App;

    fn deref(&self) -> &App {
        &self.app
    }
}

impl Context {
    pub fn new(output: Output, flags: Flags) -> Self {
        let Flags { kubeconfig, context, namespace, local, .. } = flags.clone();
        let kubeconfig = kubeconfig.map(|it| if it == *"-" { "/dev/stdin".into() } else { it });
        let target = Target { kubeconfig, context, namespace, local };
        Self { app: App::new(target, Arc::new(Progress::default())), output, flags }
    }

    /// The same, with another store than the user's.
    pub fn with_home(&self, home: Home) -> Self {
        Self { app: self.app.with_home(home), ..self.clone() }
    }

    /// Which connections a command means: as the flags say, or else the saved default.
    pub fn connection_store(&self) -> Result<ConnectionStore> {
        self.flags.chosen_store()?.map_or_else(|| self.home()?.default_store(), Ok)
    }

    /// Fails where the connections meant are the cluster's, whose machines only the operator makes.
    pub fn require_local(&self, command: &str) -> Result<()> {
        match self.connection_store()? {
            ConnectionStore::Local => Ok(()),
            ConnectionStore::Kubernetes => Err(Error::usage(format!(
                "`geass {command}` takes only a local connection, and the store in use is \
                 Kubernetes. For a local one, give --local and no Kubernetes flag; for a machine \
                 of the cluster, use `geass nodes`."
            ))),
        }
    }
}
