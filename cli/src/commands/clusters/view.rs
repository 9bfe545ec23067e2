use geass_app::clusters::{ClusterView, State};
use geass_model::cloud_init::shell_quote;

use crate::output::{details, joined, optional, printable, table};

fn state(state: State) -> String {
    format!("{state:?}").to_lowercase()
}

pub fn list(clusters: &[ClusterView]) -> String {
    let rows = clusters.iter().map(|it| {
        [
            it.name.to_string(),
            state(it.state),
            it.spec.connection.to_string(),
            optional(it.version.as_ref()),
            joined(it.servers.iter().filter_map(|server| server.address.as_ref())),
        ]
    });
    table(["NAME", "STATE", "CONNECTION", "VERSION", "SERVERS"], rows)
}

pub fn describe(cluster: &ClusterView) -> String {
    let mut parts = vec![details([
        ("Name", cluster.name.to_string()),
        ("State", state(cluster.state)),
        ("Connection", cluster.spec.connection.to_string()),
        ("Identity", cluster.identity.to_string()),
        ("Operator", optional(cluster.operator_image.as_ref())),
    ])];
    let rows = cluster.servers.iter().map(|it| {
        let [size, address, version] =
            [&it.size, &it.address, &it.version].map(|it| optional(it.as_ref()));
        [it.name.to_string(), size, address, version]
    });
    parts.push(table(["SERVER", "SIZE", "ADDRESS", "VERSION"], rows));
    let login = cluster.servers.iter().find_map(|it| it.login.as_deref());
    parts.extend(login.map(|it| format!("Log in to a server with:\n  {}", printable(it))));
    parts.extend(cluster.kubeconfig.as_ref().map(|path| {
        let path = printable(&shell_quote(&path.display().to_string()));
        format!("Use the cluster with:\n  export KUBECONFIG={path}\n  kubectl get nodes\n  geass pools list\n  geass dashboard")
    }));
    parts.join("\n\n")
}
