//! Clouds unlike the built-in ones fit with no change to the host.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::drivers::openssl;
use crate::user::{User, text};

struct Simulation {
    child: Child,
    info: Value,
    url: String,
}

impl Simulation {
    fn start(user: &User, name: &str, arguments: &[&str]) -> Self {
        user.write("driver.wasm", geass_test_guests::component(name).unwrap());
        let mut python = Command::new("python3");
        python
            .arg("-B")
            .arg(format!("{}/../examples/simulations/{name}.py", env!("CARGO_MANIFEST_DIR")));
        python.args(arguments).current_dir(user.home().parent().unwrap());
        let mut child = python.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let info: Value = serde_json::from_str(&line).unwrap();
        Self { url: text(&info["url"]), info, child }
    }
}

impl Drop for Simulation {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn assert_suite_passes(user: &User, flags: &str, among: &str) {
    let out = user
        .run(&format!("conformance --driver driver.wasm {flags} --require scenarios,faults"))
        .ok()
        .out;
    assert!(out.lines().any(|line| line.split_whitespace().eq([among, "passed"])), "{out}");
}

#[test]
fn a_cloud_that_wants_an_hmac_passes_the_suite_and_refuses_another_key() {
    let user = User::new();
    let cloud = Simulation::start(&user, "tally", &[]);
    assert_suite_passes(&user, &format!("--sim {}", cloud.url), "life-cycle");

    user.write("wrong", "another-key-0123456789");
    let line = format!(
        "conformance --driver driver.wasm --sim {} --only verify --credential-file secretKey=wrong",
        cloud.url
    );
    assert!(user.run(&line).exits(1).out.contains("the signature is wrong"));
}

#[test]
fn a_self_hosted_cloud_with_a_login_a_private_ca_and_shell_user_data_works() {
    let user = User::new();
    let new_key = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    openssl(&user, &format!("{new_key} -subj /CN=authority -keyout ca.key -out ca.pem"));
    let leaf = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    openssl(
        &user,
        &format!(
            "{new_key} -subj /CN=rack {leaf} -CA ca.pem -CAkey ca.key -keyout rack.key -out rack.pem"
        ),
    );
    let cloud = Simulation::start(&user, "rack", &["rack.pem", "rack.key"]);

    user.run("drivers install driver.wasm --yes").ok();
    user.write("password", text(&cloud.info["credentials"]["password"]));
    let fields = format!(
        "--credential url={} --credential username=geass --credential-file password=password",
        cloud.url
    );
    user.run(&format!("connections add work --provider rack {fields}")).exits(1).says("CA bundle");
    user.run("connections update work --ca-bundle ca.pem").ok();
    let machine = user.json("machines create web --connection work --size small --wait");
    assert_eq!(machine["state"], "running");
    user.run("machines delete web --connection work --wait --yes").ok();

    assert_suite_passes(&user, &format!("--sim {} --ca-bundle ca.pem", cloud.url), "token-expiry");
}
