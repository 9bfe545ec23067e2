//! Reads a price list in a process that outlives the command.

use std::process::{Command, Stdio};
use std::{env, io};

use geass_app::kubernetes::Target;
use geass_app::store::ConnectionStore;
use geass_model::Name;

/// Starts `geass sizes --only-refresh`. It holds none of the command's pipes, so no reader waits for it.
pub fn start(target: &Target, connection: &Name, region: Option<&str>) -> io::Result<()> {
    let mut command = Command::new(env::current_exe()?);
    command.args(["sizes", "--only-refresh", "--connection", connection.as_str()]);
    command.args(region.map(|region| format!("--region={region}")));
    command.args(
        target.store.map(|it| if it == ConnectionStore::Local { "--local" } else { "--kube" }),
    );
    if let Some(path) = &target.kubeconfig {
        // `/dev/stdin` would be another file there.
        let file =
            geass_app::files::expand_home(path).canonicalize().ok().filter(|it| it.is_file());
        command.arg("--kubeconfig").arg(file.ok_or(io::Error::other("the kubeconfig is no file"))?);
    }
    command.args(target.context.iter().map(|context| format!("--context={context}")));
    command.args(target.namespace.iter().map(|namespace| format!("--namespace={namespace}")));
    // Ctrl-C for the next command must not reach it.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(drop)
}
