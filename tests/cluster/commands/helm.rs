//! Real Helm installs, upgrades and uninstalls the chart.

use std::path::Path;
use std::process::Command;

use geass_test_cluster::{kind, test, wait_until};

use super::User;

#[test]
fn helm_installs_and_upgrades_and_uninstalls_only_once_nothing_bills() {
    let Some(tools) = std::env::var_os("GEASS_DEPLOY_TOOLS") else {
        return println!("skipped: GEASS_DEPLOY_TOOLS is not set; `make test` installs helm");
    };
    test(|cluster| {
        let (user, cloud, api) = (User::new(cluster), cluster.cloud("hetzner"), &cluster.api);
        let helm = |line: &str| {
            let mut command = Command::new(Path::new(&tools).join("helm"));
            command.args(line.split(' ')).args(["--namespace", "geass-system"]).env_clear();
            command.env("KUBECONFIG", &api.kubeconfig).env("HOME", &cluster.folder);
            let ran =
                command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/..")).output().unwrap();
            if ran.status.success() { Ok(()) } else { Err(String::from_utf8(ran.stderr).unwrap()) }
        };
        let get = |line: &str| api.kubectl(&Vec::from_iter(line.split(' ')), "");
        let replicas =
            || get("get deployment geass-operator -n geass-system -o jsonpath={.spec.replicas}");
        helm("install geass charts/geass --create-namespace").unwrap();
        user.geass.log_operator_in();
        let _operator = user.geass.operator("");
        user.init();
        user.ok(&format!("connections add work --kube {}", user.connection_flags(&cloud)));
        user.ok("pools create fixed -c work --size cx23 --min 1 --max 1");
        api.wait(kind::POOL, "fixed", |pool| pool["status"]["readyNodes"] == 1);

        helm("upgrade geass charts/geass --set replicas=2 --set drivers.pullSecret=a --set cloudTokens[0].name=a,cloudTokens[0].audience=b --set monitoring.dashboard=true").unwrap();
        assert_eq!(replicas().unwrap(), "2");
        helm("uninstall geass").unwrap_err();
        assert_eq!((replicas().unwrap().as_str(), cloud.billing().len()), ("2", 1));

        user.ok("pools delete fixed --yes --wait");
        assert_eq!(cloud.billing(), [""; 0]);
        user.ok("connections remove work --kube");
        get("delete geasscluster default -n geass-system").unwrap();
        wait_until("the guard to lift", || {
            get("delete namespace geass-system --dry-run=server").is_ok()
        });
        helm("uninstall geass").unwrap();
        assert!(replicas().is_err());
        wait_until("the definitions to go", || get("get crd geassnodes.geass.geass.dev").is_err());
    });
}
