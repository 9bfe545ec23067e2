//! The running services, and direct requests to them.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{env, thread};

use serde_json::{Value, json};

pub const KEYSTONE: &str = "http://127.0.0.1:5000/v3";
/// Its tokens last ten seconds.
pub const BRIEF_KEYSTONE: &str = "http://127.0.0.1:5001/v3";
pub const NOVA: &str = "http://127.0.0.1:8774/v2.1";
pub const NEUTRON: &str = "http://127.0.0.1:9696/v2.0";
pub const CINDER: &str = "http://127.0.0.1:8776/v3";
pub const PASSWORD: &str = "test-password";

/// It ends when its input does, which is when this process ends, in whatever way.
pub struct Cloud(Child);

static CLOUD: LazyLock<Option<Cloud>> = LazyLock::new(|| {
    let folder = env::var_os("GEASS_OPENSTACK")?;
    let mut process = Command::new("unshare")
        .arg("--net")
        .arg(Path::new(&folder).join("venv/bin/python"))
        .args([concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/openstack/services/cloud.py"), "run"])
        .arg(Path::new(&folder).join("template"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut line = String::new();
    BufReader::new(process.stdout.take().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line, "ready\n", "OpenStack did not start");
    Some(Cloud(process))
});

impl Cloud {
    /// Starts it on first use.
    pub fn get() -> Option<&'static Self> {
        if CLOUD.is_none() {
            assert!(env::var_os("CI").is_none(), "CI needs GEASS_OPENSTACK");
            println!("skipped: GEASS_OPENSTACK is not set; scripts/install-openstack prints it");
        }
        CLOUD.as_ref()
    }

    /// A program in the cloud's network namespace, which has only loopback.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.args([&format!("--target={}", self.0.id()), "--net", program]);
        command.env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
        command
    }

    /// A user of the project with the same name.
    pub fn log_in(&'static self, keystone: &str, name: &str) -> Session {
        let own = json!({"name": name, "domain": {"id": "default"}});
        let mut user = own.clone();
        user["password"] = json!(PASSWORD);
        let identity = json!({"methods": ["password"], "password": {"user": user}});
        let mut session = Session { cloud: self, token: String::new() };
        let body = json!({"auth": {"identity": identity, "scope": {"project": own}}});
        let reply = session.try_send("POST", &format!("{keystone}/auth/tokens"), &body);
        assert_eq!(reply.status, 201, "{}", reply.body);
        session.token = reply.token;
        session
    }
}

pub struct Session {
    cloud: &'static Cloud,
    token: String,
}

pub struct Reply {
    pub status: u16,
    pub body: Value,
    token: String,
}

impl Session {
    pub fn try_send(&self, method: &str, url: &str, body: &Value) -> Reply {
        let mut curl = self.cloud.command("curl");
        curl.args(["--silent", "--show-error", "--request", method, url]);
        curl.args(["--write-out", "\n%{http_code} %header{x-subject-token}"]);
        curl.args(["--header", &format!("X-Auth-Token: {}", self.token)]);
        if !body.is_null() {
            curl.args(["--json", &body.to_string()]);
        }
        let output = curl.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let text = String::from_utf8(output.stdout).unwrap();
        let (body, end) = text.rsplit_once('\n').unwrap();
        let (status, token) = end.split_once(' ').unwrap();
        let body = serde_json::from_str(body).unwrap_or_else(|_| body.into());
        Reply { status: status.parse().unwrap(), body, token: token.into() }
    }

    #[track_caller]
    pub fn send(&self, method: &str, url: &str, body: Value) -> Value {
        let reply = self.try_send(method, url, &body);
        assert!(reply.status < 300, "{method} {url}: {} {}", reply.status, reply.body);
        reply.body
    }

    #[track_caller]
    pub fn get(&self, url: &str) -> Value {
        self.send("GET", url, Value::Null)
    }

    /// Makes a thing of that kind, and gives its id.
    #[track_caller]
    pub fn make(&self, service: &str, kind: &str, members: Value) -> String {
        let url = format!("{service}/{}s", kind.replace('_', "-"));
        text(&self.send("POST", &url, json!({kind: members}))[kind]["id"])
    }

    /// Every page of a listing.
    pub fn list(&self, url: &str, key: &str) -> Vec<Value> {
        let page = self.get(url);
        let mut links = page[format!("{key}_links")].as_array().into_iter().flatten();
        let next = links.find(|link| link["rel"] == "next");
        let rest = next.map(|link| self.list(&text(&link["href"]), key)).unwrap_or_default();
        [page[key].as_array().unwrap().clone(), rest].concat()
    }
}

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string")).to_owned()
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let give_up_at = Instant::now() + Duration::from_secs(300);
    while !holds() {
        assert!(Instant::now() < give_up_at, "waited in vain until {what}");
        thread::sleep(Duration::from_millis(500));
    }
}
