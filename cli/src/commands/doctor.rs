use geass_app::doctor::{Cure, Examine, Finding, Level};
use geass_app::{Error, Kind, Result};
use serde::Serialize;

use crate::context::Context;
use crate::output::{printable, table};

/// Check the operator, its clusters, its connections and its pools, and name the fix for each finding
///
/// It changes nothing, and exits with 1 if it finds a problem.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass doctor")]
pub struct Doctor {}

#[derive(Serialize)]
struct Advised {
    #[serde(flatten)]
    finding: Finding,
    fix: Option<String>,
}

fn fix(cure: &Cure, namespace: &str) -> String {
    match cure {
        Cure::ApplyManifests => {
            "Upgrade the Helm release, or apply what `geass operator manifests` prints.".into()
        }
        Cure::StartOperator => format!(
            "See why it does not run: `kubectl -n {namespace} describe deployment geass-operator`."
        ),
        Cure::UpgradeKubernetes => "Upgrade Kubernetes, the control plane first.".into(),
        Cure::Init => {
            "`geass operator init` makes the cluster, and its flags give what cannot be read."
                .into()
        }
        Cure::EncryptOverlay => {
            "For public addresses, turn WireGuard on; with K3s, --flannel-backend=wireguard-native."
                .into()
        }
        Cure::UpdateCredentials(it) => format!(
            "Mend them at the cloud, or give others with `geass connections update {it} --kube`."
        ),
        Cure::ApproveConnection(it) => {
            format!("Review it with `geass connections approve {it} --kube`.")
        }
        Cure::DeleteAtCloud => "If nothing needs them, delete those machines at the cloud.".into(),
        Cure::GrantPriceRights(it) => {
            format!("`geass sizes --connection {it} --kube` says why prices are missing.")
        }
        Cure::RollPool(it) => format!("Replace it with `geass pools roll {it}`."),
        Cure::LookAtPool(it) => {
            format!("Do as the message says; `geass pools show {it}` has more.")
        }
        Cure::LookAtNode(it) => {
            format!("Read `geass nodes show {it}`, and then retry or remove it.")
        }
    }
}

fn describe(all: &[Advised]) -> String {
    let rows = all.iter().map(|Advised { finding: it, .. }| {
        let [check, level] =
            [format!("{:?}", it.check), format!("{:?}", it.level)].map(|it| it.to_lowercase());
        [check, it.subject.clone(), level, it.message.clone()]
    });
    let fixes = all.iter().filter_map(|it| {
        Some(format!("\n{}", printable(&format!("{}: {}", it.finding.subject, it.fix.as_ref()?))))
    });
    format!("{}\n{}", table(["CHECK", "OF", "RESULT", "FINDING"], rows), fixes.collect::<String>())
        .trim_end()
        .to_owned()
}

impl Doctor {
    pub async fn run(self, context: &Context) -> Result<()> {
        let advise = |finding: Finding| Advised {
            fix: finding.cure.as_ref().map(|it| fix(it, context.target.namespace())),
            finding,
        };
        let all = Vec::from_iter(context.run(Examine {}).await?.into_iter().map(advise));
        context.output.show(&all, || describe(&all))?;
        match all.iter().filter(|it| it.finding.level == Level::Problem).count() {
            0 => Ok(()),
            count => Err(Error::new(Kind::Reported, format!("problems found: {count}"))),
        }
    }
}
