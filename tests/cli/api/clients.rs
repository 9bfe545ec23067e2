//! The command line, the official MCP client, and a fuzzer of the OpenAPI document.

use std::io::{BufRead, BufReader};
use std::process::Command;

use serde_json::json;

use super::demo::Demo;
use crate::user::{finish, text};

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/dashboard");

#[track_caller]
fn passes(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{printed}");
    printed
}

#[test]
fn after_a_login_the_commands_work_with_no_kubeconfig() {
    let demo = Demo::start();
    let user = &demo.user;
    user.run("login http://geass.example").exits(2).says("only over https://");
    let mut login = user.start(&format!("login {}/pools", demo.url));
    let mut said = BufReader::new(login.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
    let code = said.find(|line| line.starts_with("  ")).unwrap();
    demo.run_as("viewer", &format!("tokens approve {code} --role admin"))
        .exits(1)
        .says("needs the role admin");
    demo.run_as("admin", &format!("tokens approve {code} --role admin --name laptop")).ok();
    assert!(finish(login).ok().out.contains("as admin"));

    let login = geass_demo::connection(&geass_demo::Clouds::default(), "vultr");
    let (key, secret) =
        login["settings"]["credentials"].as_object().unwrap().iter().next().unwrap();
    user.write("secret", text(secret));
    let add = format!("connections add more --provider vultr --credential-file {key}=secret");
    user.run(&format!("{add} --credential-command true"))
        .exits(2)
        .says("runs no credential command");
    assert_eq!(user.json(&add)["status"], "accepted");
    user.run(&add).exits(1).says("geass connections update more");
    assert_eq!(user.json("connections update more --region ams")["region"], "ams");
    user.run("connections remove more").ok();
    assert_eq!(user.json("connections list --local"), json!([]));
    assert_eq!(
        user.json("sizes --connection hetzner --min-vcpus 4"),
        demo.get("/connections/hetzner/sizes?filter.minVcpus=4")
    );

    let create = "pools create more --connection hetzner --size cx23 --min 1 --max 2";
    user.run(create).exits(2).says("--autoscale or --no-autoscale");
    assert!(
        user.run(&format!("{create} --autoscale --dry-run"))
            .ok()
            .out
            .contains("Would create the pool more")
    );
    user.run(&format!("{create} --autoscale")).ok().says(&demo.url);
    let pool = demo.until("/pools/more", |it| {
        it["status"]["readyNodes"] == 1 && it["reasons"][0]["node"].is_string()
    });
    let node = text(&pool["nodes"][0]["name"]);
    assert!(user.run("pools show more").ok().out.contains(&format!("node {node} stays: ")));
    assert_eq!(
        user.json(&format!("nodes tag {node} --tag ssd"))["placement"]["tags"][0]["name"],
        "ssd"
    );
    for line in [
        "pools list",
        "pools plan",
        "pools spending",
        "nodes list",
        "connections list",
        "pools show burst",
    ] {
        assert!(
            user.run(line).ok().out.lines().count() > 1
                && demo.run_as("viewer", line).ok().out.lines().count() > 1
        );
    }
    for line in ["sizes --all", "regions -c hetzner", "images -c hetzner", "tokens list"] {
        assert!(user.run(line).ok().out.lines().count() > 1);
    }
    let elsewhere = user.command("pools delete more --yes").env("KUBECONFIG", "other").spawn();
    finish(elsewhere.unwrap()).exits(2).says("have set KUBECONFIG since");
    user.run("pools delete more").exits(2).says(&node);
    assert_eq!(user.json("pools delete more --yes --wait")["state"], "gone");
    assert!(demo.log().lines().any(|it| it.contains("token laptop") && it.ends_with(r#"pools_delete "more" is done"#)));

    user.run("logout").ok();
    assert!(!demo.get("/tokens").to_string().contains("laptop"));
    user.run("mcp").exits(2).says("geass login");
}

#[test]
fn the_official_mcp_client_lists_and_calls_the_tools_and_schemathesis_finds_no_server_error() {
    let demo = Demo::start();
    let (Some(mut python), Some(mut fuzzer)) = (demo.tool("python"), demo.tool("schemathesis"))
    else {
        return;
    };
    passes(
        python
            .arg(format!("{SCRIPTS}/mcp_client.py"))
            .args([env!("CARGO_BIN_EXE_geass"), &demo.info.to_string()]),
    );

    fuzzer.args(["run", &format!("{}/api/v1/openapi.json", demo.url)]);
    fuzzer.args(["--header", &format!("Authorization: Bearer {}", demo.token("admin"))]);
    fuzzer.args("--checks not_a_server_error,response_schema_conformance --phases fuzzing --max-examples 15 --seed 1".split(' '));
    // These two would end the fuzzer's own token.
    fuzzer.args(
        "--exclude-operation-id identity_revoke --exclude-operation-id tokens_revoke".split(' '),
    );
    println!("{}", passes(fuzzer.args(["--suppress-health-check", "all"])));
    assert!(demo.log().matches(" begins").count() > 100 && !demo.log().contains("panicked"));
}
