//! A join script of the user's, for any other cluster.

use secrecy::{ExposeSecret, SecretString};

use super::steps::{REFUSE_CONTROL_PLANE, TAKE_TURN, write_file};
use super::{Distribution, Facts, Join, kubeadm, kubelet};
use crate::ssh::{Step, shell_quote};

const FOLDER: &str = "/etc/geass/join";

/// Either may hold secrets, so each is sent as a file.
#[derive(Clone, Default)]
pub struct Script {
    pub join: SecretString,
    pub leave: Option<SecretString>,
}

impl Distribution for Script {
    fn token_group(&self) -> String {
        kubeadm::TOKEN_GROUP.to_owned()
    }

    fn install(&self, join: &Join, facts: &Facts) -> Vec<Step> {
        let flags = kubelet::flags(join, facts, kubeadm::DISK_THRESHOLDS);
        let flags: Vec<_> = flags.iter().map(|(name, value)| format!("--{name}={value}")).collect();
        let taints: Vec<_> = join.marking.taints.iter().map(ToString::to_string).collect();
        let text = |address: Option<std::net::IpAddr>| {
            address.map(|it| it.to_string()).unwrap_or_default()
        };
        let variables = [
            ("NODE_NAME", join.node_name.clone()),
            ("SERVER_URL", join.server_url.clone()),
            ("TOKEN_FILE", format!("{FOLDER}/token")),
            ("CA_FILE", format!("{FOLDER}/ca.crt")),
            ("VERSION", join.version.clone().unwrap_or_default()),
            ("NODE_LABELS", kubelet::labels(join).join(",")),
            ("NODE_TAINTS", taints.join(",")),
            ("KUBELET_ARGS", flags.join(" ")),
            ("PRIVATE_IP", text(join.private_address)),
            ("EXTERNAL_IP", text(join.external_ip(facts))),
        ];
        let exports =
            variables.map(|(name, value)| format!("export GEASS_{name}={}\n", shell_quote(&value)));
        let script = format!("{TAKE_TURN}\n{}{}", exports.concat(), run_input());
        vec![
            write_file("write-ca", &format!("{FOLDER}/ca.crt")).reading(join.ca.as_str()),
            write_file("write-token", &format!("{FOLDER}/token"))
                .reading(join.token.expose_secret().trim()),
            Step::new("run-join-script", 15, script).reading(self.join.clone()),
        ]
    }

    fn uninstall(&self) -> Step {
        let missing = "echo 'the join script has no leave script beside it' >&2; exit 1";
        let script =
            format!("{TAKE_TURN}\n{REFUSE_CONTROL_PLANE}\nrm -rf {FOLDER}\n{}", run_input());
        Step::new("run-leave-script", 5, script)
            .reading(self.leave.clone().unwrap_or(missing.into()))
    }
}

/// By its own interpreter, or else by `sh -e`.
fn run_input() -> &'static str {
    r#"mkdir -p /etc/geass
script=$(mktemp /etc/geass/script.XXXXXX)
trap 'rm -f "$script"' EXIT
cat >"$script"
chmod 700 "$script"
if [ "$(head -c 2 "$script")" = '#!' ]; then "$script"; else sh -e "$script"; fi </dev/null 9>&-"#
}
