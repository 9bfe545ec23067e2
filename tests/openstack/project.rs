//! A project with a network and a router, and its member, who has `geass` and a `clouds.yaml`.

use std::fs;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cloud::{CINDER, Cloud, KEYSTONE, NEUTRON, NOVA, PASSWORD, Session, text};

pub struct Project {
    pub cloud: &'static Cloud,
    pub id: String,
    pub name: String,
    pub user_id: String,
    pub member: Session,
    pub admin: Session,
    folder: TempDir,
}

impl Project {
    /// `None` where OpenStack is not installed. The connection `work` has an application credential.
    pub fn new() -> Option<Self> {
        let cloud = Cloud::get()?;
        let (admin, name) =
            (cloud.log_in(KEYSTONE, "admin"), format!("team-{}", fastrand::u32(..)));
        let id = admin.make(KEYSTONE, "project", json!({"name": name, "domain_id": "default"}));
        let user = json!({"name": name, "domain_id": "default", "password": PASSWORD});
        let user_id = admin.make(KEYSTONE, "user", user);
        let role = text(&admin.get(&format!("{KEYSTONE}/roles?name=member"))["roles"][0]["id"]);
        admin.send(
            "PUT",
            &format!("{KEYSTONE}/projects/{id}/users/{user_id}/roles/{role}"),
            Value::Null,
        );
        let member = cloud.log_in(KEYSTONE, &name);
        let project =
            Self { cloud, id, name, user_id, member, admin, folder: tempfile::tempdir().unwrap() };
        project.add_routed_network("private", "10.0.0.0/24");

        // One compile cache for all keeps the tests quick.
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache");
        for folder in [&cache, &project.path("home")] {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).unwrap();
        }
        symlink(cache, project.path("home/cache")).unwrap();
        let url = format!("{KEYSTONE}/users/{}/application_credentials", project.user_id);
        let made =
            project.member.send("POST", &url, json!({"application_credential": {"name": "geass"}}));
        let made = &made["application_credential"];
        project.connect("work", json!({
            "auth_url": KEYSTONE, "application_credential_id": made["id"], "application_credential_secret": made["secret"],
        }));
        Some(project)
    }

    pub fn add_routed_network(&self, name: &str, cidr: &str) {
        let member = &self.member;
        let public = &member.get(&format!("{NEUTRON}/networks?name=public"))["networks"][0]["id"];
        let network = member.make(NEUTRON, "network", json!({"name": name}));
        let subnet = member.make(
            NEUTRON,
            "subnet",
            json!({"network_id": network, "ip_version": 4, "cidr": cidr}),
        );
        let router = member.make(
            NEUTRON,
            "router",
            json!({"external_gateway_info": {"network_id": public}}),
        );
        member.send(
            "PUT",
            &format!("{NEUTRON}/routers/{router}/add_router_interface"),
            json!({"subnet_id": subnet}),
        );
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Adds a connection from a `clouds.yaml` with this `auth`, and gives what `geass` says of it.
    #[track_caller]
    pub fn connect(&self, name: &str, auth: Value) -> Value {
        fs::write(self.path("clouds.yaml"), json!({"clouds": {"lab": {"auth": auth}}}).to_string())
            .unwrap();
        self.geass(&format!(
            "connections add {name} --provider openstack --from-file clouds.yaml --profile lab"
        ))
    }

    /// `line` is split at blanks.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.cloud.command(env!("CARGO_BIN_EXE_geass"));
        command.args(line.split_whitespace()).args(["-o", "json"]).current_dir(self.folder.path());
        command.env("GEASS_HOME", self.path("home")).env("HOME", self.folder.path());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    #[track_caller]
    fn run(&self, line: &str, code: i32) -> Value {
        let output = self.command(line).output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert_eq!(output.status.code(), Some(code), "geass {line}\n{out}\n{err}");
        assert!(!format!("{out}{err}").contains(PASSWORD), "{out}\n{err}");
        serde_json::from_str(&out).unwrap()
    }

    #[track_caller]
    pub fn geass(&self, line: &str) -> Value {
        self.run(line, 0)
    }

    #[track_caller]
    pub fn fails(&self, line: &str, kind: &str, words: &str) {
        let error = &self.run(line, 1)["error"];
        assert!(error["kind"] == kind && text(&error["message"]).contains(words), "{error}");
    }

    /// Gives the machine, and its server as Nova shows it.
    #[track_caller]
    pub fn create(&self, name: &str, flags: &str) -> (Value, Value) {
        let machine = self.geass(&format!("machines create {name} -c work --wait {flags}"));
        let server = self.member.get(&server_url(&machine))["server"].take();
        (machine, server)
    }

    #[track_caller]
    pub fn delete(&self, name: &str) {
        assert_eq!(self.geass(&format!("machines delete {name} -c work --yes"))["state"], "gone");
    }

    /// The project's things of one kind at Neutron.
    pub fn things(&self, kind: &str) -> Vec<Value> {
        let url = format!("{NEUTRON}/{}?project_id={}", kind.replace('_', "-"), self.id);
        self.member.list(&url, kind)
    }

    pub fn volumes(&self) -> Vec<Value> {
        self.member.list(&format!("{CINDER}/volumes/detail"), "volumes")
    }

    pub fn servers(&self) -> Vec<Value> {
        self.member.list(&format!("{NOVA}/servers"), "servers")
    }

    /// The services themselves are asked, not Geass.
    #[track_caller]
    pub fn assert_nothing_bills(&self) {
        let mut ports = self.things("ports");
        ports.retain(|port| port["device_owner"] != "network:router_interface");
        let left = [self.servers(), self.volumes(), self.things("floatingips"), ports].concat();
        assert!(left.is_empty(), "{left:#?}");
    }

    #[track_caller]
    pub fn assert_nothing_is_left(&self) {
        self.assert_nothing_bills();
        let mut groups = self.things("security_groups");
        groups.retain(|group| group["name"] != "default");
        assert!(groups.is_empty(), "{groups:#?}");
    }
}

pub fn server_url(machine: &Value) -> String {
    format!("{NOVA}/servers/{}", text(&machine["id"]).strip_prefix("RegionOne/").unwrap())
}
