//! The default cluster, with its create and its delete killed at each step.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};

use geass_test_cluster::{Cloud, Moment, Shell, kind, text};
use serde_json::json;

use super::{address, kubectl, serve_a_page, with_account};
use crate::real_nodes::checks::connects;
use crate::support::*;
use crate::user::User;

/// Runs the command again and again, and kills it at the first step that it has not announced before.
fn kill_at_each_step(user: &User, line: &str, is_done: impl Fn() -> bool) -> String {
    let mut steps = Vec::new();
    loop {
        let mut command = user.geass.command(line);
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut said = Vec::new();
        let lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        let new = lines.inspect(|line| said.push(line.clone())).find_map(|line| {
            let step = line.splitn(3, ": ").take(2).collect::<String>();
            let step = if step.starts_with("waiting for the pool") { "pool".into() } else { step };
            let is_step = step.starts_with(char::is_lowercase) && !line.starts_with("error");
            (is_step && !steps.contains(&step)).then_some(step)
        });
        if new.is_some() {
            child.kill().unwrap();
        }
        let status = child.wait().unwrap();
        assert!(new.is_some() || status.success(), "{said:#?}");
        steps.extend(new);
        if status.success() || is_done() {
            return steps.join("\n");
        }
    }
}

/// Kills the command once the cloud has acted on such a request, before the reply leaves.
fn kill_after(user: &User, cloud: &Cloud, line: &str, method: &'static str) {
    let running = Arc::new(Mutex::new(None::<Child>));
    let victim = running.clone();
    cloud.intercept(move |call| {
        if (call.method, call.moment) == (method, Moment::After) && call.path.contains("/servers") {
            victim.lock().unwrap().iter_mut().for_each(|child| child.kill().unwrap());
        }
        None
    });
    *running.lock().unwrap() =
        Some(user.geass.command(line).stderr(Stdio::null()).spawn().unwrap());
    let ended = geass_test_cluster::wait_for("the command to be killed", || {
        running.lock().unwrap().as_mut().unwrap().try_wait().unwrap()
    });
    assert_eq!(ended.code(), None);
    cloud.intercept(|_| None);
}

#[test]
fn killed_at_each_step_a_create_leaves_one_cluster_and_a_delete_an_empty_bill() {
    with_account("hetzner", |nodes, user, cloud| {
        let cluster = &nodes.cluster;
        let own_kubeconfig = std::fs::read(&cluster.api.kubeconfig).unwrap();
        let create = "clusters create prod --connection work --min 0 --yes";
        kill_after(user, cloud, create, "POST");
        assert_eq!(cloud.billing(), ["prod-server-1"]);
        user.fails(&format!("{create} --servers 3"), "conflict", "geass clusters create prod");
        user.fails("clusters upgrade prod", "conflict", "the create of the cluster prod is not");
        let state = || user.json("clusters show prod")["state"].take();
        let steps = kill_at_each_step(user, "clusters create prod", || state() == "ready");
        for step in ["firewall", "first boot", "K3s", "image", "operator", "connection", "pool"] {
            assert_has(&steps, step);
        }
        let made = user.json(create);
        assert_eq!(
            (&made["state"], cloud.ever_made()),
            (&json!("ready"), vec!["prod-server-1".into()])
        );
        assert_eq!(std::fs::read(&cluster.api.kubeconfig).unwrap(), own_kubeconfig);

        let pods = "get pods --namespace=geass-system --no-headers --output=custom-columns=\
                    A:.spec.nodeName,B:.spec.serviceAccountName,C:.spec.containers[0].image";
        let pods = kubectl(user, pods).unwrap();
        let expected = ["prod-server-1", "geass-operator", text(&made, "/operatorImage")];
        assert_eq!(Vec::from_iter(pods.split_whitespace()), expected);
        let server = cloud.machine("prod-server-1");
        let node = serve_a_page(user, &server);
        let worker = cloud.machine(&node);
        assert_eq!(
            user.object(kind::NODE, &node)["metadata"]["labels"]["geass.dev/autoscaled"],
            "true"
        );
        user.ok("doctor");

        let stranger = nodes.stranger(cloud, "203.0.113.99", None);
        let open =
            [22, 80, 2380, 6443, 10250].map(|it| connects(&stranger.shell, address(&made, 0), it));
        assert_eq!(open, [true, false, false, true, false]);
        let [token, agent_token] = cluster.k3s.server_tokens().unwrap();
        assert_ne!(token, agent_token);
        for (secret, file) in [(&token, "geass-token"), (&agent_token, "geass-agent-token")] {
            assert!(
                !text(&cloud.control("inspect", json!({"name": "prod-server-1"})), "/userData")
                    .contains(secret)
            );
            assert_eq!(
                server.run(&format!("grep -rlF {secret} /etc /var/log")),
                format!("/etc/rancher/k3s/{file}\n")
            );
            assert!(worker.shell.try_run(&format!("grep -rF {secret} /etc /var/log")).is_err());
        }

        let (shell, login) = (Shell::default(), text(&made["servers"][0], "/login"));
        let key = cluster.folder.join("home/clusters/prod/id_ed25519");
        shell.run(&format!("{login} true; cp {} /run/old-key", key.display()));
        let rotated = user.json("clusters rotate-ssh-key prod");
        assert_eq!(rotated["nodes"], json!(["prod-server-1", node]));
        shell.run(&format!("{login} true"));
        let with_old_key = login.replace(key.to_str().unwrap(), "/run/old-key");
        assert_has(
            &shell.try_run(&format!("{with_old_key} true")).unwrap_err(),
            "Permission denied",
        );

        user.fails("connections remove work", "conflict", "prod-server-1");
        let asked = user.geass.run("clusters delete prod");
        assert_eq!((asked.code, cloud.billing().len()), (Some(2), 2));
        assert_has(&asked.err, &format!("  - prod-server-1\n  - {node}\n"));
        drop((server, worker));
        let is_gone = || user.json("clusters list") == json!([]);
        let steps = kill_at_each_step(user, "clusters delete prod --yes", is_gone);
        for step in ["stopping the operator", "deleting the servers", "looking for machines"] {
            assert_has(&steps, step);
        }
        assert_eq!(cloud.ever_made().len(), 2);
        user.ok("connections remove work");
    });
}
