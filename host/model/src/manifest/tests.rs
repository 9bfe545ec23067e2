use std::collections::BTreeMap;

use super::*;
use crate::{CreateRequest, ErrorKind};

const SOUND: &str = r#"format = 1
id = "cloud"
name = "Cloud"
description = "A cloud"
version = "1.0.0"

[region]
meaning = "A zone, such as fra1."
pattern = "[a-z]+[0-9]"
required = true

[user_data]
max_bytes = 100

[[credentials]]
name = "apiKey"
description = "A key."
secret = true

[[settings]]
name = "diskGb"
description = "The disk."
type = "integer"
min = 8
default = "30"

[[auth]]
scheme = "header"
name = "Authorization"
value = "Bearer {apiKey}"

[[hosts]]
url = "https://api.cloud.test/v1"
reads = ["GET /servers"]
"#;

fn sound() -> Manifest {
    Manifest::parse(SOUND.as_bytes()).unwrap()
}

#[test]
fn a_manifest_saved_on_windows_reads_the_same() {
    let saved = format!("\u{feff}{}", SOUND.replace('\n', "\r\n"));
    let as_json = |manifest: Manifest| serde_json::to_value(manifest).unwrap();
    assert_eq!(as_json(Manifest::parse(saved.as_bytes()).unwrap()), as_json(sound()));
}

#[test]
fn a_mistake_is_reported_with_its_line_and_its_cure() {
    for (right, wrong, line, cure) in [
        ("format = 1", "format = 2\nnew_key = 1", 1, "upgrade Geass"),
        ("id = \"cloud\"", "id = \"My Cloud\"", 2, "lower-case"),
        ("required = true", "requierd = true", 10, "did you mean \"required\""),
        ("max_bytes = 100", "append_files = { \"etc/a\" = \"b\" }", 13, "must start with /"),
        ("max_bytes = 100", "visibility_lag_seconds = 9", 13, "move it above the first table"),
        ("[user_data]", "[firewall]\nmax_rules = 9\n[user_data]", 12, "to the abilities"),
        ("GET /servers", "/servers", 34, "write \"/servers\" as a method"),
        ("[a-z]+[0-9]", "a)|(b", 9, "not a regular expression"),
        ("type = \"integer\"", "type = \"int\"", 23, "`integer`"),
        ("default = \"30\"", "default = \"3\"", 21, "at least 8"),
        ("{apiKey}\"", "{apikey}\"", 30, "did you mean \"apiKey\""),
        ("https://api", "http://api", 33, "https://"),
        ("api.cloud.test", "*.cloud.test", 33, "no wildcard"),
        ("api.cloud.test", "{region}.test", 33, "could make this any host"),
        ("api.cloud.test", "api.cloud.test{region}", 33, "could make this any host"),
        ("/v1", "/{apiKey}", 33, "a secret cannot go into a URL"),
        ("GET /servers", "GTE /servers", 34, "did you mean \"GET\""),
        ("GET /servers", "GET /servers/{apiKey}", 34, "a secret cannot go into a path"),
    ] {
        let message = Manifest::parse(SOUND.replace(right, wrong).as_bytes()).unwrap_err().message;
        let at_line = message.starts_with(&format!("driver.toml line {line}: "));
        assert!(at_line && message.contains(cure), "{wrong}: {message}");
    }
}

fn with_import(table: &str) -> crate::Result<Manifest> {
    Manifest::parse(format!("import = {table}\n{SOUND}").as_bytes())
}

#[test]
fn an_import_names_known_fields_and_plain_places() {
    for (table, cure) in [
        (r#"{ variables.apikey = ["KEY"] }"#, "did you mean \"apiKey\""),
        (r#"{ variables.apiKey = ["A=B"] }"#, "only letters, digits and _"),
        (r#"{ files = [{ format = "ini", paths = ["$"] }] }"#, "only letters, digits and _"),
        (r#"{ files = [{ format = "ini", paths = ["keys"] }] }"#, "start a path with"),
        (r#"{ files = [{ format = "ini", paths = ["~/.cloud/../.other/keys"] }] }"#, "no .."),
        (r#"{ files = [{ format = "ini", paths = ["~/{profile}/keys"] }] }"#, "after the last /"),
        (r#"{ files = [{ format = "ini", profiles = ["profiles"] }] }"#, "after the last /"),
        (r#"{ files = [{ format = "ini", shared_at = "{key}" }] }"#, "unknown field"),
    ] {
        let message = with_import(table).unwrap_err().message;
        assert!(message.contains(cure), "{table}: {message}");
    }
}

#[test]
fn every_variable_and_file_of_an_import_is_a_permission() {
    let manifest = with_import(
        r#"{ variables.apiKey = ["KEY", "@KEY_FILE"], profile_variable = "PROFILE",
            unsupported = [{ variables = ["ROLE"], cause = "No roles." }],
            files = [{ format = "csv", keys.apiKey = ["Key"] }, {
                format = "ini", paths = ["$CONFIG", "~/.cloud"], profiles = ["{profile}"],
                shared_at = "all", active_profile_at = "all/active", keys.apiKey = ["@key"] }] }"#,
    );
    let added = &manifest.unwrap().permissions() - &sound().permissions();
    assert_eq!(
        Vec::from_iter(added),
        [
            r#"import: CSV that you name, for apiKey from "Key""#,
            r#"import: INI in $CONFIG or ~/.cloud, for apiKey from the file that "key" names; in "{profile}" or "all"; the profile's name from "all/active""#,
            "import: the file that the variable KEY_FILE names, for apiKey",
            "import: the variable KEY, for apiKey",
            "import: the variable PROFILE, for the profile's name",
            "import: the variable ROLE, for the kind of login",
        ]
    );
}

/// Connections store these sentences, so a changed one would need a new approval.
#[test]
fn each_scheme_keeps_its_permission() {
    for (table, sentence) in [
        (r#"scheme = "none""#, "none"),
        (r#"scheme = "header", name = "X", value = "v""#, r#"header X "v""#),
        (r#"scheme = "basic", username = "u", password = "p""#, r#"basic "u" "p""#),
        (
            r#"scheme = "aws-sigv4", access_key_id = "i", secret_access_key = "k", session_token = "{apiKey}""#,
            r#"aws-sigv4 "i" "k" "{apiKey}", keeping apiKey secret"#,
        ),
        (
            r#"scheme = "oauth2", token_url = "u", client_id = "i", client_secret = "k", scope = "s""#,
            r#"oauth2 "u" "i" "k", with the scope s"#,
        ),
        (
            r#"scheme = "google-service-account", key = "k", scope = "s""#,
            r#"google-service-account "k", with the scope s"#,
        ),
        (
            r#"scheme = "oci-signature", tenancy = "t", user = "u", fingerprint = "f", private_key = "k""#,
            r#"oci-signature "t" "u" "f" "k""#,
        ),
        (
            r#"scheme = "hmac", key = "k", message = "m", headers = { X = "v" }"#,
            r#"hmac X "k" "m" "v""#,
        ),
        (
            r#"scheme = "login", url = "u", body = "b", headers = { X = "v" }"#,
            r#"login X "u" "b" "v""#,
        ),
    ] {
        let parse =
            |more| toml::from_str::<BTreeMap<String, Auth>>(&format!("a = {{ {table}{more} }}"));
        let permission = sound().auth_permission(&parse("").unwrap()["a"]);
        assert_eq!(permission, format!("authenticate: {sentence}"));
        assert!(parse(", unknown = 1").is_err(), "{table}");
    }
}

#[test]
fn credentials_are_cleaned_and_never_quoted() {
    let manifest = sound();
    let values = manifest.check_credentials([("API_KEY", "\u{feff}abc \r\n")]).unwrap();
    assert_eq!(values, [("apiKey".into(), "abc".into())].into());
    assert_eq!(manifest.credentials[0].environment_variable(), "GEASS_CREDENTIAL_API_KEY");

    let refusal = |key, value| manifest.check_credentials([(key, value)]).unwrap_err();
    assert!(refusal("apiKye", "abc").message.contains("did you mean \"apiKey\""));
    assert_eq!(refusal("apiKey", " ").kind, ErrorKind::Credentials);
    assert!(!refusal("apiKey", "hunter2\nmore").message.contains("hunter2"));
}

#[test]
fn a_create_is_completed_from_the_manifest_or_refused_with_the_cure() {
    let plain = CreateRequest::new("web".parse().unwrap(), "prod".parse().unwrap(), "small");
    let checked = sound().check_create(&plain, Some("FRA1")).unwrap();
    assert_eq!(checked.region.as_deref(), Some("fra1"));
    assert_eq!(checked.settings, [("diskGb".into(), "30".into())].into());
    assert!(sound().check_create(&plain, None).unwrap_err().message.contains("needs a region"));

    fn one(key: &str, value: &str) -> BTreeMap<String, String> {
        [(key.into(), value.into())].into()
    }
    type Change = fn(&mut CreateRequest);
    let changes: [(Change, &str); 7] = [
        (|it| it.region = Some("fra1/../x".into()), "such as fra1"),
        (|it| it.settings = one("discGb", "9"), "did you mean \"diskGb\""),
        (|it| it.settings = one("diskgb", "7"), "at least 8"),
        (|it| it.labels = one("geass-cluster", "other"), "keeps for itself"),
        (|it| it.labels = one("a", "b,c=d"), "lower-case letters"),
        (|it| it.user_data = "x".repeat(101), "at most 100 bytes of user data"),
        (|it| it.size = String::new(), "a size must be"),
    ];
    for (change, cure) in changes {
        let mut request = plain.clone();
        change(&mut request);
        let message = sound().check_create(&request, Some("fra1")).unwrap_err().message;
        assert!(message.contains(cure), "{message}");
    }
}

fn with_signer(keys: &str) -> crate::Result<Manifest> {
    let header = "scheme = \"header\"\nname = \"Authorization\"\nvalue = \"Bearer {apiKey}\"";
    Manifest::parse(SOUND.replace(header, &format!("scheme = \"signer\"\n{keys}")).as_bytes())
}

fn assert_signer_refused(keys: &str, why: &str) {
    let error = with_signer(keys).expect_err(keys);
    assert!(error.message.contains(why), "{keys}: {error}");
}

#[test]
fn a_secret_leaves_a_signer_only_through_a_one_way_step() {
    for place in ["headers", "query", "form"] {
        let keys = |value: &str| format!("values.v = {value:?}\nafter.{place}.s = \"{{v}}\"");
        for value in [
            "{apiKey}",
            "{base64('a:{apiKey}')}",
            "{hex(percent(upper(apiKey)))}",
            "{hex(sha256(apiKey))}{lower(apiKey)}",
            "{if(apiKey, 'a', 'b')}",
            "{query(apiKey, '')}",
        ] {
            let why = "line 30: the signer's s: the secret apiKey could be read back";
            assert_signer_refused(&keys(value), why);
        }
        for value in ["{hex(sha512('{apiKey}+a'))}", "{base64(hmacSha1(hex(apiKey), 'a'))}"] {
            assert_eq!(with_signer(&keys(value)).unwrap().auth[0].needs().count(), 1);
        }
    }
    let key =
        "values.k = \"{hmacSha256(apiKey, 'day')}\"\nafter.query.s = \"{hex(hmacSha256(k, 'a'))}\"";
    with_signer(key).unwrap();
    assert_signer_refused(&format!("{key}\nafter.headers.K = \"{{base64(k)}}\""), "a derived key");
    let signature = "\"{hex(sha1(apiKey))}\"";
    assert_signer_refused(&format!("{key}\nbefore.query.t = {signature}"), "from before to after");
    assert_signer_refused("after.query.s = \"{query(hex(sha1(apiKey)), '')}\"", "a list cannot");
}

#[test]
fn a_mistake_in_a_signer_is_named() {
    for (value, why) in [
        ("{hmacSha257(apiKey, 'a')}", "did you mean \"hmacSha256\""),
        ("{hex(hmacSha256(apiKey))}", "write hmacSha256(key, data)"),
        ("{hex(sha1(apiKye))}", "did you mean \"apiKey\""),
        ("{request.pth}", "did you mean \"request.path\""),
        ("{sha1(apiKey)}", "raw bytes"),
        ("{hex('a'}", "expected )"),
        ("{'a}}", "not closed"),
        ("{}", "expected a name"),
        ("a}", "closes nothing"),
        ("{item.name}", "only inside a list"),
        ("{query(query('a', ''), '')}", "inside another list"),
        ("{time('%')}", "not a time format"),
    ] {
        assert_signer_refused(&format!("after.query.s = {value:?}"), why);
    }
    for (keys, why) in [
        ("after = {}", "write the signature"),
        ("after.headers.Host = 'a'", "the host sets"),
        ("after.query.s = 'a'\nbefore.form.S = 'a'", "written twice"),
        ("after.query.s = 'a'\nvalues.v = 'a'", "nothing uses"),
        ("after.query.s = '{apiKey}'\nvalues.apiKey = 'a'", "rename the value"),
        ("after.query.s = '{a}'\nvalues.a = '{b}'\nvalues.b = '{a}'", "defined by itself"),
    ] {
        assert_signer_refused(keys, why);
    }
    for (call, why) in [
        ("GET / Authorization:a", "cannot match on it"),
        ("GET / A:1 a:2", "named twice"),
        ("GET / A:", "Name:value"),
    ] {
        let error = Manifest::parse(SOUND.replace("GET /servers", call).as_bytes()).unwrap_err();
        assert!(error.message.contains(why), "{error}");
    }
}

#[test]
fn a_signer_is_taken_at_each_limit_and_refused_past_it() {
    let nested = |depth| format!("{{{}1{}}}", "hex(".repeat(depth - 1), ")".repeat(depth - 1));
    let limits: [(usize, &dyn Fn(usize) -> String); 4] = [
        (2048, &|bytes| "a".repeat(bytes)),
        (512, &|steps| "{1}".repeat(steps)),
        (24, &nested),
        (86_400, &|seconds| format!("{{time('%s', -{seconds})}}")),
    ];
    for (limit, template) in limits {
        let keys = |size| format!("after.query.s = {:?}", template(size));
        with_signer(&keys(limit)).unwrap();
        assert_signer_refused(&keys(limit + 1), &format!("limit of {limit} "));
    }
    let chain = |length, uses| {
        let link =
            |n: usize| format!("values.v{n} = '{}'\n", format!("{{v{}}}", n + 1).repeat(uses));
        let links: String = (0..length).map(link).collect();
        format!("{links}values.v{length} = 'a'\nafter.query.s = '{{v0}}'")
    };
    assert_signer_refused(&chain(20, 2), "limit of 512 steps");
    assert_signer_refused(&chain(30, 1), "limit of 24 levels");
}

#[test]
fn a_signers_permission_holds_every_template_and_its_place() {
    let manifest = with_signer("values.v = '{hex(sha1(apiKey))}'\nafter.query.s = '{v}'").unwrap();
    assert_eq!(
        manifest.auth_permission(&manifest.auth[0]),
        r#"authenticate: signer values."v"="{hex(sha1(apiKey))}" after.query."s"="{v}", keeping apiKey secret"#
    );
}

#[test]
fn what_an_exchange_sends_and_gets_is_secret_to_a_signer() {
    let keys = |own: &str, exchanges: &str| {
        format!(
            "after.query.s = {own:?}\n[[exchanges]]\nname = 'role'\nurl = 'https://sts.cloud.test'\n\
             form.key = '{{apiKey}}'\nvalues.key = '/key'\n\
             auth = {{ scheme = 'signer', after.query.t = {exchanges:?} }}"
        )
    };
    let own = "{hex(hmacSha256(role.key, request.body))}";
    let manifest = with_signer(&keys(own, "{hex(sha1(parameters(item.value, '')))}")).unwrap();
    assert_eq!(manifest.exchanges_for(&manifest.auth[0]).len(), 1);
    assert_signer_refused(&keys("{hex(role.key)}", "a"), "the secret role.key could be read");
    for leak in ["{base64(request.body)}", "{parameters(item.value, '')}"] {
        assert_signer_refused(&keys(own, leak), "the secret request.body could be read");
    }
}
