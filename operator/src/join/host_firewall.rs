//! Opens ufw or firewalld, where a server runs one, to the rest of its cluster.

use geass_model::Cidr;
use geass_model::firewall::{Rule, Source};

use crate::ssh::{Session, Step};

/// The rules that Geass has added, one on each line, so that it takes out no others.
const ADDED: &str = "/etc/geass/host-firewall";
const UFW_IS_ACTIVE: &str = "LC_ALL=C ufw status 2>/dev/null | grep -q 'Status: active'";
const FIREWALLD_IS_ACTIVE: &str = "firewall-cmd --state >/dev/null 2>&1";
const NONE_IS_ACTIVE: &str = "no host firewall is active";

/// What the server's own firewall must let in.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HostFirewall {
    /// To every port: the networks of pods and services.
    pub trusted: Vec<Cidr>,
    pub rules: Vec<Rule>,
}

impl HostFirewall {
    /// One rule that fails, such as for IPv6 where that is off, must not cost the others. A rule that
    /// was there before is the user's, and is not noted.
    pub(crate) fn step(&self) -> Step {
        let script = format!(
            r#"if {UFW_IS_ACTIVE}; then
  kind=ufw
  add() {{ said=$(LC_ALL=C ufw allow $1) || return 1; case $said in Skipping*) return 2 ;; esac; }}
  remove() {{ ufw delete allow $1; }}
elif {FIREWALLD_IS_ACTIVE}; then
  kind=firewalld
  change() {{
    case $2 in rule*) set -- "--$1-rich-rule=$2" ;; *) set -- --zone=trusted "--$1-source=$2" ;; esac
    said=$(firewall-cmd --permanent "$@" 2>&1) && firewall-cmd "$@" || return 1
    case $said in *ALREADY_ENABLED*) return 2 ;; esac
  }}
  add() {{ change add "$1"; }}
  remove() {{ change remove "$1"; }}
else
  echo '{NONE_IS_ACTIVE}'
  exit
fi
mkdir -p /etc/geass
added={ADDED}.$kind
touch $added
sed -n "s/^$kind //p" >$added.wanted
status=0
while read -r rule; do
  if grep -qxF -- "$rule" $added; then continue; fi
  result=0
  add "$rule" </dev/null || result=$?
  case $result in 0) echo "$rule" >>$added ;; 1) status=1 ;; esac
done <$added.wanted
cp $added $added.old
while read -r rule; do
  grep -qxF -- "$rule" $added.wanted || remove "$rule" </dev/null || status=1
done <$added.old
grep -xF -f $added.wanted $added.old >$added || true
rm $added.old $added.wanted
exit $status"#
        );
        Step::new("open-host-firewall", 5, script).reading(self.lines())
    }

    /// Changes nothing. A server that does not say is taken to run one.
    pub async fn may_run_on(session: &dyn Session) -> bool {
        let script = format!("{UFW_IS_ACTIVE} || {FIREWALLD_IS_ACTIVE} || echo '{NONE_IS_ACTIVE}'");
        let printed = session.run(&Step::new("find-host-firewall", 1, script), &[]).await;
        !printed.is_ok_and(|it| Self::is_absent(&it))
    }

    /// By what its step printed.
    pub(crate) fn is_absent(printed: &str) -> bool {
        printed.lines().any(|line| line == NONE_IS_ACTIVE)
    }

    fn lines(&self) -> String {
        let trusted = self.trusted.iter().map(|it| format!("ufw from {it}\nfirewalld {it}\n"));
        let rules = self.rules.iter().filter_map(|Rule { ports, source }| {
            let Source::Network(from) = source else { return None };
            let family = if from.address().is_ipv6() { "ipv6" } else { "ipv4" };
            let (protocol, ufw, firewalld) = (ports.protocol, ports.numbers(':'), ports.numbers('-'));
            Some(format!(
                "ufw from {from} to any port {ufw} proto {protocol}\nfirewalld rule family={family} \
                 source address={from} port port={firewalld} protocol={protocol} accept\n"
            ))
        });
        trusted.chain(rules).collect()
    }
}
