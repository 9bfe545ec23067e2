//! The AWS driver against moto, an EC2 written by others, with its signature check on.
//! `GEASS_MOTO` is the path that `scripts/install-moto` prints.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::{env, fs, thread};

use geass_host::{Connection, ConnectionConfig};
use geass_machines::{Goal, InMemory, Place, Record, Step, Twins, Wait, step};
use geass_model::firewall::{Firewall, FirewallRequest, PortRange, Rule, Source};
use geass_model::{
    AccessRequest, Arch, CreateRequest, Deletion, ErrorKind, ListRequest, Machine, MachineRef,
    Port, Protocol, State,
};
use serde_json::json;

use crate::{HOST, built_in};

const REGION: &str = "eu-north-1";
const NEWEST_IMAGE: &str = "ami-00000000000000002";

struct Moto {
    server: Child,
    address: String,
    _folder: tempfile::TempDir,
}

impl Drop for Moto {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

fn ubuntu(id: &str, month: &str) -> serde_json::Value {
    json!({
        "ami_id": id, "owner_id": "099720109477", "description": "", "public": true,
        "name": format!("ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server-2026{month}01"),
        "creation_date": format!("2026-{month}-01T00:00:00.000Z"),
        "architecture": "x86_64", "state": "available", "platform": null, "image_type": "machine",
        "virtualization_type": "hvm", "hypervisor": "xen", "sriov": "simple",
        "root_device_name": "/dev/sda1", "root_device_type": "ebs",
    })
}

fn texts(xml: &str, element: &str) -> Vec<String> {
    let document = roxmltree::Document::parse(xml.trim_start()).unwrap();
    let named = document.descendants().filter(|node| node.tag_name().name() == element);
    named.filter_map(|node| Some(node.text()?.to_owned())).collect()
}

impl Moto {
    fn start(program: &std::ffi::OsStr) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let images = folder.path().join("images.json");
        let listed = json!([ubuntu("ami-00000000000000001", "01"), ubuntu(NEWEST_IMAGE, "06")]);
        fs::write(&images, listed.to_string()).unwrap();
        let server = Command::new(program)
            .args(["-H", "127.0.0.1", "-p", "0"])
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("INITIAL_NO_AUTH_ACTION_COUNT", "0")
            .env("MOTO_AMIS_PATH", images)
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut moto = Self { server, address: String::new(), _folder: folder };
        let mut log =
            BufReader::new(moto.server.stderr.take().unwrap()).lines().map_while(Result::ok);
        let address = log.find_map(|line| Some(line.split_once("Running on http://")?.1.into()));
        moto.address = address.expect("moto starts");
        thread::spawn(move || log.for_each(drop));
        moto
    }

    fn post(&self, path: &str, headers: &str, body: &str) -> String {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let (host, length) = (&self.address, body.len());
        let head = format!("POST {path} HTTP/1.0\r\nHost: {host}\r\nContent-Length: {length}");
        write!(stream, "{head}\r\n{headers}\r\n\r\n{body}").unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        assert!(head.contains(" 200 "), "{reply}");
        body.to_owned()
    }

    /// One call of the account's owner, for which alone the signature check is lifted.
    fn as_owner(&self, service: &str, action: &str, parameters: &[(&str, &str)]) -> String {
        let version = if service == "iam" { "2010-05-08" } else { "2016-11-15" };
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.extend_pairs([("Action", action), ("Version", version)]).extend_pairs(parameters);
        let headers = format!(
            "Content-Type: application/x-www-form-urlencoded\r\nAuthorization: AWS4-HMAC-SHA256 \
             Credential=owner/20260101/{REGION}/{service}/aws4_request, SignedHeaders=host, Signature=0"
        );
        self.post("/moto-api/reset-auth", "Content-Type: text/plain", "1000");
        let reply = self.post("/", &headers, &form.finish());
        self.post("/moto-api/reset-auth", "Content-Type: text/plain", "0");
        reply
    }

    /// The id and the secret of a new user's key. moto misjudges the documented policy's conditions.
    fn new_key(&self) -> (String, String) {
        let allow = json!({ "Effect": "Allow", "Action": ["ec2:*", "sts:*"], "Resource": "*" });
        let policy = json!({ "Version": "2012-10-17", "Statement": [allow] }).to_string();
        let user = ("UserName", "geass");
        self.as_owner("iam", "CreateUser", &[user]);
        let grant = [user, ("PolicyName", "compute"), ("PolicyDocument", &policy)];
        self.as_owner("iam", "PutUserPolicy", &grant);
        let key = self.as_owner("iam", "CreateAccessKey", &[user]);
        (texts(&key, "AccessKeyId").remove(0), texts(&key, "SecretAccessKey").remove(0))
    }

    fn connect(&self, id: &str, secret: &str) -> Connection {
        let config = ConnectionConfig::new()
            .endpoint(format!("http://{}", self.address))
            .region(REGION)
            .credential("accessKeyId", id)
            .credential("secretAccessKey", secret);
        HOST.load(&built_in("aws")).unwrap().connect(config).unwrap()
    }

    /// What the group lets in, as `port source`, sorted.
    fn rules(&self, group: &str) -> Vec<String> {
        let filter = [("Filter.1.Name", "group-name"), ("Filter.1.Value.1", group)];
        let xml = self.as_owner("ec2", "DescribeSecurityGroups", &filter);
        let document = roxmltree::Document::parse(xml.trim_start()).unwrap();
        let sources = document.descendants().filter(|node| node.tag_name().name() == "cidrIp");
        let rules = sources.filter_map(|source| {
            source.ancestors().find(|node| node.tag_name().name() == "ipPermissions")?;
            let mut fields = source.ancestors().nth(3)?.children();
            let port = fields.find(|node| node.tag_name().name() == "fromPort")?;
            Some(format!("{} {}", port.text()?, source.text()?))
        });
        let mut rules: Vec<String> = rules.collect();
        rules.sort();
        rules
    }

    fn allow_by_hand(&self, group: &str, port: &str) -> String {
        let filter = [("Filter.1.Name", "group-name"), ("Filter.1.Value.1", group)];
        let id =
            texts(&self.as_owner("ec2", "DescribeSecurityGroups", &filter), "groupId").remove(0);
        let rule = [
            ("GroupId", &*id),
            ("IpPermissions.1.IpProtocol", "tcp"),
            ("IpPermissions.1.FromPort", port),
            ("IpPermissions.1.ToPort", port),
            ("IpPermissions.1.IpRanges.1.CidrIp", "198.51.100.0/24"),
        ];
        self.as_owner("ec2", "AuthorizeSecurityGroupIngress", &rule);
        id
    }
}

/// Takes steps of the life cycle until the goal is reached.
async fn reach(aws: &Connection, record: &mut Record, goal: Goal<'_>) -> Machine {
    loop {
        match step(aws, &mut InMemory::default(), record, goal).await {
            Step::Done(machine) => return machine,
            Step::Retry(Wait::Start(_) | Wait::Deletion) => {}
            other => panic!("{other:?}"),
        }
    }
}

async fn create(
    aws: &Connection,
    name: &str,
    control_plane: &str,
    multi_site: bool,
) -> (Machine, Record, Place) {
    let mut request =
        CreateRequest::new(name.parse().unwrap(), "prod".parse().unwrap(), "t3.medium");
    request.user_data = "#cloud-config\n# a+b=c & d\n".into();
    request.control_plane_cidrs = vec![control_plane.parse().unwrap()];
    request.multi_site = multi_site;
    let mut record = Record::new(aws.new_attempt());
    (reach(aws, &mut record, Goal::Run(&request)).await, record, Place::from(&request))
}

#[tokio::test]
async fn the_aws_driver_lives_a_whole_life_against_moto() {
    let Some(program) = env::var_os("GEASS_MOTO").filter(|path| !path.is_empty()) else {
        return println!("skipped: GEASS_MOTO is not set; see scripts/install-moto");
    };
    let moto = Moto::start(&program);
    let (id, secret) = moto.new_key();
    let listing = ListRequest::new("prod".parse().unwrap());

    let impostor = moto.connect(&id, "not-the-secret-of-this-key");
    assert_eq!(impostor.verify().await.unwrap_err().kind, ErrorKind::Credentials);
    assert_eq!(impostor.list(&listing).await.unwrap_err().kind, ErrorKind::Credentials);

    let aws = moto.connect(&id, &secret);
    let account = aws.verify().await.unwrap();
    assert_eq!((&*account.name, account.warnings), ("123456789012", vec![]));
    let sizes = aws.sizes(None).await.unwrap();
    let arm = sizes.iter().find(|size| size.id == "t4g.medium").unwrap();
    assert_eq!((arm.arch, arm.vcpus, arm.memory_mib), (Arch::Arm64, 2, 4096));
    let gpu = sizes.iter().find(|size| size.id == "g4dn.xlarge").unwrap();
    assert_eq!(
        (gpu.gpus, gpu.gpu_model.as_deref(), gpu.dedicated_cpu),
        (1, Some("T4"), Some(true))
    );
    let regions = aws.regions().await.unwrap();
    let is_open = |id: &str| regions.iter().find(|region| region.id == id).unwrap().available;
    assert_eq!((is_open("eu-north-1"), is_open("me-south-1")), (true, false));
    assert!(
        aws.images(None).await.unwrap().iter().any(|image| image.description == "Ubuntu 24.04")
    );

    let first = create(&aws, "first", "192.0.2.10", true).await;
    assert_eq!(
        moto.rules("geass-prod"),
        ["10250 192.0.2.10/32", "22 192.0.2.10/32", "51820 0.0.0.0/0"]
    );
    assert_eq!(texts(&moto.as_owner("ec2", "DescribeInstances", &[]), "imageId"), [NEWEST_IMAGE]);
    let again = create(&aws, "first", "192.0.2.10", true).await.1.machine.unwrap();
    assert!(again.adopted && again.id == first.0.id, "{again:?}");

    moto.allow_by_hand("geass-prod", "8443");
    let second = create(&aws, "second", "192.0.2.20", false).await;
    assert_eq!(
        moto.rules("geass-prod"),
        ["10250 192.0.2.20/32", "22 192.0.2.20/32", "8443 198.51.100.0/24"]
    );

    let ports = vec![Port { protocol: Protocol::Tcp, number: 6443 }];
    let target = moto.allow_by_hand("default", "6443");
    let access = AccessRequest::new(target, "203.0.113.1".parse().unwrap(), ports);
    for _twice in 0..2 {
        aws.open_control_plane(&access).await.unwrap();
        assert_eq!(moto.rules("default"), ["6443 198.51.100.0/24", "6443 203.0.113.1/32"]);
    }
    for _twice in 0..2 {
        aws.close_control_plane(&access).await.unwrap();
        assert_eq!(moto.rules("default"), ["6443 198.51.100.0/24"]);
    }

    let listed = aws.list(&listing).await.unwrap();
    assert_eq!(listed.iter().map(|it| &it.id).collect::<Vec<_>>(), [&first.0.id, &second.0.id]);
    for (machine, mut record, place) in [first, second] {
        let reference = MachineRef::new(&machine.id, listing.cluster.clone());
        let running = aws.get(&reference).await.unwrap();
        assert!(running.state == State::Running && running.public_ipv4.is_some(), "{running:?}");
        reach(&aws, &mut record, Goal::Gone(&place, Twins::Delete)).await;
        assert_eq!(aws.delete(&reference).await.unwrap(), Deletion::Gone);
    }
    assert!(aws.list(&listing).await.unwrap().is_empty());
    assert!(texts(&moto.as_owner("ec2", "DescribeVolumes", &[]), "volumeId").is_empty());

    change_and_remove_a_named_firewall(&moto, || moto.connect(&id, &secret)).await;
}

async fn change_and_remove_a_named_firewall(moto: &Moto, connect: impl Fn() -> Connection) {
    let aws = connect();
    let firewall = |ports: &str| {
        let members = Rule { ports: PortRange::udp(8472), source: Source::Cluster };
        let rule = Rule::new(ports.parse().unwrap(), "192.0.2.0/24".parse().unwrap());
        Firewall { name: Some("web".parse().unwrap()), rules: vec![rule, members] }
    };
    let groups = |element| {
        let filter = [("Filter.1.Name", "group-name"), ("Filter.1.Value.1", "geass-test-*")];
        texts(&moto.as_owner("ec2", "DescribeSecurityGroups", &filter), element)
    };
    let mut request =
        CreateRequest::new("web".parse().unwrap(), "test".parse().unwrap(), "t3.medium");
    request.firewall = Some(firewall("22"));
    let mut record = Record::new(aws.new_attempt());
    let machine = reach(&aws, &mut record, Goal::Run(&request)).await;
    assert!(machine.provider_id.unwrap().starts_with(&format!("aws:///{REGION}")));

    let change = FirewallRequest::new(request.cluster.clone(), firewall("8080-8089"));
    for _twice in 0..2 {
        aws.apply_firewall(&change).await.unwrap();
        assert_eq!(moto.rules("geass-test-web-*"), ["8080 192.0.2.0/24"]);
        let mut last_ports = groups("toPort");
        last_ports.retain(|port| port != "-1");
        last_ports.sort();
        assert_eq!(last_ports, ["8089", "8472"]);
    }
    // A new connection does not wait out the create's visibility lag.
    assert_eq!(connect().remove_firewall(&change).await, Ok(Deletion::InProgress));
    reach(&aws, &mut record, Goal::Gone(&Place::from(&request), Twins::Delete)).await;
    assert_eq!(connect().remove_firewall(&change).await, Ok(Deletion::Gone));
    assert!(groups("groupId").is_empty());
}
