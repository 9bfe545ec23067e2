use super::*;

const MANIFEST: &str = r#"
format = 1
id = "test"
name = "Test"
description = "A cloud with a host in each region"
version = "1.0.0"
region = { meaning = "A region", pattern = "[a-z]{2}-[a-z]+-[0-9]" }
credentials = [
  { name = "token", description = "A token", secret = true },
  { name = "project", description = "A project", secret = false },
]
auth = [{ scheme = "header", name = "X-Auth-Token", value = "{token}" }]

[[hosts]]
url = "https://ec2.{region}.cloud.test"
reads = ["POST / Action=Describe", "POST / Action=Run&DryRun=true"]
writes = ["POST / Action=Run"]

[[hosts]]
url = "https://api.cloud.test/v1"
reads = ["GET /{project}/servers/{id}", "POST /search/{kind}"]
writes = ["POST /search/reset"]
"#;

fn judge(method: &str, url: &str, header: (&str, &str), body: &str) -> Result<Access, String> {
    let manifest = Manifest::parse(MANIFEST.as_bytes()).unwrap();
    let fields = BTreeMap::from([("project".to_owned(), "mine".to_owned())]);
    let draft = Draft {
        method: method.into(),
        url: url.into(),
        headers: vec![(header.0.into(), header.1.into())],
        body: body.into(),
    };
    let policy = Policy::new(&manifest, &fields, Vec::new()).unwrap();
    policy.admit(&manifest, &fields, None, &draft).map(|admitted| admitted.access)
}

fn get(url: &str) -> Result<Access, String> {
    judge("GET", url, ("accept", "*/*"), "")
}

fn post(url: &str, form: &str) -> Result<Access, String> {
    judge("POST", url, ("content-type", "application/x-www-form-urlencoded"), form)
}

#[test]
fn only_the_declared_origin_is_reached() {
    assert_eq!(get("https://API.cloud.test:443/v1/mine/servers/1?a=b"), Ok(Access::Read));
    for origin in [
        "http://api.cloud.test",
        "https://api.cloud.test:8443",
        "https://api.cloud.test.evil.test",
        "https://api.cloud.test@evil.test",
        "https://user@api.cloud.test",
        "https://evil.test\\@api.cloud.test",
        "https://evil.test#@api.cloud.test",
    ] {
        assert!(get(&format!("{origin}/v1/mine/servers/1")).is_err(), "{origin}");
    }
}

#[test]
fn a_region_in_a_host_name_must_be_a_region() {
    assert!(post("https://ec2.eu-north-1.cloud.test/", "Action=Describe").is_ok());
    for region in ["s3", "s3-us-west-2", "a.eu-north-1", ""] {
        assert!(post(&format!("https://ec2.{region}.cloud.test/"), "Action=Describe").is_err());
    }
}

#[test]
fn no_spelling_of_a_path_escapes_its_call() {
    for id in ["..", ".", "%2e%2E", "%252e%252e", "..;", "1/..", "1%2Fdisks", "1%5cx", "1/", ""] {
        assert!(get(&format!("https://api.cloud.test/v1/mine/servers/{id}")).is_err(), "{id}");
    }
    assert!(get("https://api.cloud.test/v1/theirs/servers/1").is_err());
    assert!(get("https://api.cloud.test/v2/mine/servers/1").is_err());
    assert!(get("https://api.cloud.test/v1/mine/servers/1?_method=DELETE").is_err());
}

#[test]
fn a_write_cannot_pass_as_a_read() {
    let host = "https://ec2.eu-north-1.cloud.test/";
    assert_eq!(post(host, "Action=Run&DryRun=true"), Ok(Access::Read));
    for form in ["Action=Run", "Action=Run&DryRun=true&DryRun=false", "Action=Run&dryrun=true"] {
        assert_eq!(post(host, form), Ok(Access::Write), "{form}");
    }
    assert!(post(host, "Action=Describe&Action=Run").is_err());
    assert!(post(host, "Action=Describe&x=1;Action=Run").is_err());
    assert!(post(&format!("{host}?Action=Run"), "Action=Describe").is_err());
    assert!(post(&format!("{host}?DryRun=true"), "Action=Run").is_err());
    assert_eq!(post("https://api.cloud.test/v1/search/reset", ""), Ok(Access::Write));
    assert_eq!(post("https://api.cloud.test/v1/search/rese%74", ""), Ok(Access::Write));
}

#[test]
fn headers_of_the_host_cannot_be_set() {
    let url = "https://api.cloud.test/v1/mine/servers/1";
    for name in ["authorization", "x-auth-token", "x_auth_token", "host", "x-http-method-override"]
    {
        assert!(judge("GET", url, (name, "x"), "").is_err(), "{name}");
    }
    assert!(judge("GET", url, ("x-filter", "a\r\nhost: b"), "").is_err());
    assert!(judge("GET", url, ("x-filter", "{}"), "").is_ok());
}
