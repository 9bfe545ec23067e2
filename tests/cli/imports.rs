//! `--from-env`, `--from-file` and `--profile`.

use std::fs;

use serde_json::{Value, json};

use crate::cloud::Cloud;
use crate::drivers::acme;
use crate::user::{Ran, User, finish};

/// Stands for another account's secret. No output may hold it.
const WRONG: &str = "WrongSecret0000000000000000000000000000000000000000000000000000";

type Pairs<'a> = &'a [(&'a str, &'a str)];

/// A simulation, and a home folder with vendors' files.
struct Setup {
    cloud: Cloud,
    user: User,
    variables: Vec<(String, String)>,
}

impl Setup {
    fn new(provider: &'static str, files: Pairs) -> Self {
        let setup = Self { cloud: Cloud::start(provider), user: User::new(), variables: vec![] };
        files.iter().for_each(|(path, text)| setup.write(path, text));
        setup
    }

    /// `<NAME>` is the simulation's credential or region.
    fn fill(&self, text: &str) -> String {
        let more = [("region".into(), self.cloud.info("region")), ("wrong".into(), WRONG.into())];
        let values = self.cloud.pairs("credentials").into_iter().chain(more);
        values.fold(text.to_owned(), |text, (key, value)| text.replace(&format!("<{key}>"), &value))
    }

    fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.user.home().with_file_name(path).parent().unwrap()).unwrap();
        self.user.write(path, self.fill(text));
    }

    fn set(&mut self, variables: Pairs) -> &Self {
        self.variables = variables.iter().map(|(k, v)| (k.to_string(), self.fill(v))).collect();
        self
    }

    /// Fails if the output holds a secret.
    #[track_caller]
    fn run(&self, line: &str) -> Ran {
        let mut command = self.user.command(&self.fill(line));
        let ran = finish(command.envs(self.variables.clone()).spawn().unwrap());
        let secret_names = [
            "token",
            "secretAccessKey",
            "clientSecret",
            "secretKey",
            "apiKey",
            "applicationCredentialSecret",
            "apiSecret",
            "tokenSecret",
        ];
        let own = self.cloud.pairs("credentials").into_iter();
        let own = own.filter(|(key, _)| secret_names.contains(&key.as_str())).map(|it| it.1);
        for secret in own.chain([WRONG.into(), "PRIVATE KEY".into()]) {
            assert!(!ran.all().contains(&secret), "{ran:?}");
        }
        ran
    }

    #[track_caller]
    fn add(&self, flags: &str) -> Ran {
        let _ = fs::remove_file(self.user.home().join("connections/work.json"));
        let Cloud { id, url, .. } = &self.cloud;
        self.run(&format!("connections add work --provider {id} --endpoint {url} {flags}"))
    }

    fn stored(&self) -> Value {
        let path = self.user.home().join("connections/work.json");
        serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
    }

    /// The cloud accepts the connection, and it holds the simulation's credentials and no others.
    #[track_caller]
    fn imports(&self, flags: &str) -> Ran {
        let ran = self.add(flags).ok();
        let own = self.cloud.pairs("credentials").into_iter().filter(|(key, _)| key != "region");
        let expected = Value::from_iter(own.map(|(key, value)| (key, value.trim().to_owned())));
        assert_eq!(self.stored()["credentials"], expected);
        ran
    }

    #[track_caller]
    fn imports_with_region(&self, flags: &str) -> Ran {
        let ran = self.imports(flags);
        assert_eq!(self.stored()["region"], self.cloud.info("region"));
        ran
    }

    /// Nothing is stored or sent.
    #[track_caller]
    fn refuses(&self, flags: &str) -> Ran {
        let before = self.cloud.requests();
        let ran = self.add(flags).exits(1);
        assert!(!self.user.home().join("connections/work.json").exists());
        assert_eq!(self.cloud.requests(), before);
        ran
    }
}

const AWS_KEYS: &str = "[default]\naws_access_key_id = AKIAOTHER\naws_secret_access_key = <wrong>\n\
    aws_session_token = <wrong>\n\n\
    [work]\n  ; the team's key\nAWS_ACCESS_KEY_ID=<accessKeyId>\n\
    aws_secret_access_key = \"<secretAccessKey>\" # rotated\n";
const AWS_CONFIG: &str = "[default]\nregion = us-west-2\n\
    [profile work]\nregion = <region>\ns3 =\n  region = us-west-1\n\
    [profile admin]\nrole_arn = arn:aws:iam::1:role/admin\nsource_profile = work\nmfa_serial = 1\n\
    [profile staff]\nsso_session = corp\n[sso-session corp]\nsso_start_url = https://sso.test\n\
    [profile vault]\ncredential_process = print <wrong>\n";

fn aws() -> Setup {
    Setup::new("aws", &[(".aws/credentials", AWS_KEYS), (".aws/config", AWS_CONFIG)])
}

#[test]
fn an_aws_profile_joins_both_files_wherever_they_are() {
    let mut aws = aws();
    (aws.imports_with_region("--profile work").says("the profile \"work\" of /"))
        .says(".aws/credentials: accessKeyId (aws_access_key_id), secretAccessKey (")
        .says(".aws/config: region (region).");
    aws.imports_with_region("--from-file ~/.aws/credentials --profile work");
    aws.imports_with_region("--from-file .aws/config --profile work");
    aws.set(&[("AWS_PROFILE", "work")]).imports_with_region("--from-env");
    aws.imports_with_region("--from-file .aws/credentials");

    aws.write("keys", &AWS_KEYS.replace("[work]", "[moved]"));
    aws.write("settings", "[profile moved]\nregion=<region>");
    aws.set(&[("AWS_SHARED_CREDENTIALS_FILE", "keys"), ("AWS_CONFIG_FILE", "~/settings")]);
    aws.imports_with_region("--profile moved");
    aws.refuses("--profile work").says("(one of: default, moved)");
}

#[test]
fn a_login_comes_whole_from_the_variables_or_from_a_profile() {
    let mut aws = aws();
    let (id, key) =
        (("AWS_ACCESS_KEY_ID", "<accessKeyId>"), ("AWS_SECRET_ACCESS_KEY", "<secretAccessKey>"));
    aws.set(&[id, key, ("AWS_REGION", "<region>"), ("AWS_DEFAULT_REGION", "us-west-1")]);
    aws.imports_with_region("--from-env")
        .says("From the environment: accessKeyId (AWS_ACCESS_KEY_ID)");
    aws.set(&[id, key, ("AWS_PROFILE", "admin"), ("AWS_SESSION_TOKEN", "")]).imports("--from-env");
    aws.set(&[id]).refuses("--from-env").says("has AWS_ACCESS_KEY_ID but no secret");
    aws.set(&[key]).refuses("--from-env").says("needs accessKeyId");
    aws.set(&[id, ("AWS_SECRET_ACCESS_KEY", "<wrong>")]);
    aws.imports("--from-env --profile work").says("Not using the login in the environment");

    aws.write(".aws/config", "[broken");
    aws.set(&[id, key]).imports("--from-env").says("warning: cannot use");
    aws.refuses("--profile work").says("config: it is not valid INI");
}

#[test]
fn a_login_that_cannot_be_used_is_refused_with_its_cause() {
    let mut aws = aws();
    for (profile, cause) in
        [("admin", "assume a role"), ("staff", "SSO"), ("vault", "credential_process")]
    {
        aws.refuses(&format!("--profile {profile}")).says(cause).says(profile);
    }
    aws.refuses("--profile wrok").says("\"work\"? (one of: admin, default, staff, vault, work)");
    aws.set(&[("AWS_PROFILE", "gone")]).refuses("--from-env").says("The name is from AWS_PROFILE");
    aws.write(".aws/config", "[profile work]\ncredential_process = unused\n");
    aws.set(&[]).imports("--profile work");
    aws.write(
        ".aws/config",
        &role_profile("work", "source_profile = first\n[profile first]\nrole_arn = a"),
    );
    aws.refuses("--profile work").says("has a role too");
    aws.write(".aws/config", &role_profile("work", "source_profile = gone"));
    aws.refuses("--profile work").says("\"gone\" of \"work\" has no key");
}

const ROLE: &str = "arn:aws:iam::123456789012:role/geass";

fn role_profile(name: &str, rest: &str) -> String {
    format!("[profile {name}]\nrole_arn = {ROLE}\nexternal_id = geass-simulation\n{rest}\n")
}

impl Setup {
    /// Writes an identity token, and gives its path.
    fn token_file(&self, audience: &str) -> String {
        self.write("token", &format!("FakeIdentityToken.99999999999.{audience}"));
        self.user.home().with_file_name("token").to_str().unwrap().to_owned()
    }

    /// The cloud accepts the connection, which holds these fields.
    #[track_caller]
    fn imports_fields(&self, flags: &str, fields: &[&str]) {
        self.add(flags).ok();
        let stored = self.stored();
        assert_eq!(Vec::from_iter(stored["credentials"].as_object().unwrap().keys()), fields);
    }
}

#[test]
fn an_aws_role_comes_with_its_source_profile_or_its_token_file() {
    let mut aws = aws();
    let with_key = ["accessKeyId", "externalId", "roleArn", "secretAccessKey"];
    let token = aws.token_file("sts.amazonaws.com");
    aws.write(".aws/config", &role_profile("work", "source_profile = work"));
    aws.imports_fields("--from-file .aws/credentials --profile work", &with_key);
    // The profile's own key is not the source's.
    aws.write(
        ".aws/config",
        &format!("[default]\nrole_arn={ROLE}\nexternal_id=geass-simulation\nsource_profile=work"),
    );
    aws.imports_fields("--from-env", &with_key);
    aws.write(".aws/config", &role_profile("work", &format!("web_identity_token_file = {token}")));
    aws.imports_fields("--profile work", &["externalId", "roleArn", "webIdentityTokenFile"]);

    let (role, file) = (("AWS_ROLE_ARN", ROLE), ("AWS_WEB_IDENTITY_TOKEN_FILE", token.as_str()));
    aws.set(&[role, file]).imports_fields("--from-env", &["roleArn", "webIdentityTokenFile"]);
    let (id, key) =
        (("AWS_ACCESS_KEY_ID", "<accessKeyId>"), ("AWS_SECRET_ACCESS_KEY", "<secretAccessKey>"));
    aws.set(&[role, file, id, key, ("AWS_PROFILE", "work")]).imports("--from-env");
    aws.write(".aws/config", "");
    aws.set(&[role, ("AWS_PROFILE", "work")]).imports("--from-env");
}

#[test]
fn the_consoles_csv_is_read_however_it_was_saved() {
    let aws = Setup::new("aws", &[]);
    for text in [
        "\u{feff}Access key ID,Secret access key\r\n<accessKeyId>,<secretAccessKey>\r\n",
        "User name,Password,Access key ID,Secret access key,Console login link\n\
         geass,<wrong>,<accessKeyId>,<secretAccessKey>,https://console.test",
        "sep=;\nMy keys;\n;\n\"SECRET ACCESS KEY\"; Access key ID\n<secretAccessKey>;<accessKeyId>\n;\n",
        "Access key ID\tSecret access key\r<accessKeyId>\t<secretAccessKey>\r",
    ] {
        aws.write("keys.csv", text);
        aws.imports("--from-file keys.csv").says("From keys.csv: accessKeyId (Access key ID)");
    }
    aws.refuses("--from-file keys.csv --profile work").says("there are none");
    for (text, cause) in [
        ("Access key ID,Secret access key\nAKIA1,<wrong>\nAKIA2,<wrong>\n", "several rows"),
        ("Access key ID,Secret access key\n", "no row"),
        ("User name,Password\ngeass,<wrong>\n", "CSV with Access key ID, Secret access key"),
    ] {
        aws.write("keys.csv", text);
        aws.refuses("--from-file keys.csv").says(cause);
    }
}

#[test]
fn azure_takes_both_forms_of_a_service_principal_and_the_login_of_az() {
    let plain = r#"{"appId":"<clientId>","displayName":"x","password":"<clientSecret>","tenant":"<tenantId>"}"#;
    let sdk = r#"{"clientId":"<clientId>","clientSecret":"<clientSecret>","tenantId":"<tenantId>",
        "subscriptionId":"<subscriptionId>"}"#;
    let profile = "\u{feff}".to_owned()
        + r#"{"subscriptions":[
        {"id":"1","name":"Mine","isDefault":false,"user":{"name":"me@a.test","type":"user"}},
        {"id":"<subscriptionId>","name":"Team","isDefault":true,"tenantId":"<tenantId>",
         "user":{"name":"<clientId>","type":"servicePrincipal"}}]}"#;
    let entries = r#"[{"client_id":"other","client_secret":"<wrong>"},
        {"client_id":"<clientId>","tenant":"<tenantId>","client_secret":"<clientSecret>"}]"#;
    let mut azure = Setup::new(
        "azure",
        &[
            ("plain.json", plain),
            ("sdk.json", sdk),
            (
                "certificate.json",
                r#"{"appId":"a","password":null,"fileWithCertAndPrivateKey":"a.pem"}"#,
            ),
            ("az/azureProfile.json", &profile),
            ("az/service_principal_entries.json", entries),
            ("az/config", "[defaults]\nlocation = <region>\n"),
        ],
    );
    let with_group = |flags| format!("{flags} --credential resourceGroup=<resourceGroup>");
    azure.imports(&with_group("--from-file sdk.json"));
    azure.refuses(&with_group("--from-file plain.json")).says("--credential subscriptionId=");
    azure.imports(&with_group(
        "--from-file plain.json --credential subscriptionId=<subscriptionId>",
    ));
    azure.refuses("--from-file certificate.json").says("with a certificate");

    azure.set(&[("AZURE_CONFIG_DIR", "az")]);
    azure.imports_with_region(&with_group("--from-env")).says("the profile \"Team\"");
    azure.imports(&with_group("--profile <subscriptionId>"));
    azure.refuses("--profile Mine").says("a person's login");
    azure.refuses("--profile Other").says("(one of: Mine, Team)");
    azure.set(&[
        ("AZURE_TENANT_ID", "<tenantId>"),
        ("AZURE_CLIENT_ID", "<clientId>"),
        ("AZURE_CLIENT_SECRET", "<clientSecret>"),
        ("AZURE_SUBSCRIPTION_ID", "<subscriptionId>"),
        ("GEASS_CREDENTIAL_RESOURCE_GROUP", "<resourceGroup>"),
        ("GEASS_CREDENTIAL_CLIENT_SECRET", "<wrong>"),
    ]);
    azure.imports("--from-env").says("resourceGroup (GEASS_CREDENTIAL_RESOURCE_GROUP)");
    let token = azure.token_file("api://AzureADTokenExchange");
    azure.set(&[
        ("AZURE_TENANT_ID", "<tenantId>"),
        ("AZURE_CLIENT_ID", "<clientId>"),
        ("AZURE_FEDERATED_TOKEN_FILE", &token),
        ("AZURE_SUBSCRIPTION_ID", "<subscriptionId>"),
    ]);
    let fields = ["clientId", "federatedTokenFile", "resourceGroup", "subscriptionId", "tenantId"];
    azure.imports_fields(&with_group("--from-env"), &fields);
}

#[test]
fn google_takes_a_key_file_and_the_zone_of_gcloud() {
    let mut gcp = Setup::new(
        "gcp",
        &[
            ("key.json", "<serviceAccountKey>"),
            ("pool.json", r#"{"type":"impersonated_service_account","audience":"<wrong>"}"#),
            (".env", "GOOGLE_APPLICATION_CREDENTIALS=./key.json"),
            (".config/gcloud/active_config", "team"),
            (".config/gcloud/configurations/config_default", "[compute]\nzone = us-east1-b\n"),
            (".config/gcloud/configurations/config_team", "[compute]\nzone = <region>\n"),
            (
                ".config/gcloud/application_default_credentials.json",
                r#"{"type":"authorized_user","refresh_token":"<wrong>"}"#,
            ),
        ],
    );
    gcp.imports("--from-file key.json");
    gcp.imports("--from-file .env");
    gcp.refuses("--from-file pool.json").says("gcloud's impersonation");
    let pool = "//iam.googleapis.com/projects/123456789012/locations/global/\
                workloadIdentityPools/geass/providers/cluster";
    let account = json!({
        "type": "external_account", "audience": pool, "token_url": "https://sts.googleapis.com/v1/token",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "credential_source": {"file": gcp.token_file(&format!("https:{pool}"))},
    });
    gcp.write("pool.json", &account.to_string());
    gcp.refuses("--from-file pool.json").says("project");
    let flags = "--from-file pool.json --credential project=geass-simulation";
    gcp.imports_fields(flags, &["externalAccount", "project"]);
    gcp.refuses("--from-env").says("a person's login");
    gcp.set(&[("GOOGLE_APPLICATION_CREDENTIALS", "key.json")]).imports_with_region("--from-env");
    gcp.refuses("--profile other").says("(one of: default, team)");
    gcp.set(&[("GOOGLE_APPLICATION_CREDENTIALS", "<serviceAccountKey>")]);
    gcp.refuses("--from-env").says("No file at: $GOOGLE_APPLICATION_CREDENTIALS");
}

#[test]
fn oracle_inherits_from_default_and_follows_key_file() {
    let config = "[DEFAULT]\ntenancy=<tenancyOcid>\nregion=<region>\nuser=ocid1.user.other\n\
        fingerprint=<fingerprint>\nkey_file=<wrong>\n\
        [WORK]\nuser=<userOcid>\nkey_file=~/.oci/key.pem # TODO\n\
        [COPIED]\nuser=<userOcid>\nkey_file=key.pem\n\
        [LOCKED]\nuser=<userOcid>\npass_phrase=<wrong>\n[SESSION]\nsecurity_token_file=token\n";
    let rc = "[OCI_CLI_SETTINGS]\ndefault_profile=WORK\n[WORK]\ncompartment-id=<compartmentOcid>\n";
    let mut oci = Setup::new(
        "oci",
        &[(".oci/config", config), (".oci/oci_cli_rc", rc), (".oci/key.pem", "<privateKey>")],
    );
    let with_compartment =
        |flags| format!("{flags} --credential compartmentOcid=<compartmentOcid>");
    oci.imports_with_region("--from-env").says("privateKey (key_file: /");
    oci.imports(&with_compartment("--from-file .oci/config --profile COPIED"));
    oci.refuses("--profile DEFAULT").says("cannot use key_file in").says("does not exist");
    oci.refuses("--profile SESSION").says("session token");
    oci.refuses("--profile LOCKED").says("passphrase");
    oci.imports(&with_compartment("--profile LOCKED --credential-file privateKey=.oci/key.pem"));
    for key in [("OCI_CLI_KEY_FILE", ".oci/key.pem"), ("OCI_CLI_KEY_CONTENT", "<privateKey>")] {
        oci.set(&[
            ("OCI_CLI_TENANCY", "<tenancyOcid>"),
            ("OCI_CLI_USER", "<userOcid>"),
            ("OCI_CLI_FINGERPRINT", "<fingerprint>"),
            key,
        ]);
        oci.imports("--from-env").says(key.0);
    }
}

#[test]
fn openstack_lays_secure_yaml_over_clouds_yaml_and_reads_an_openrc() {
    let clouds = "clouds:\n  sso: {auth_type: v3oidcpassword, auth: {password: <wrong>}}\n  lab:\n    \
        region_name: <region>\n    auth:\n      auth_url: <authUrl>\n      \
        application_credential_id: <applicationCredentialId>\n      application_credential_secret: <wrong>\n";
    let secure =
        "clouds: {lab: {auth: {application_credential_secret: <applicationCredentialSecret>}}}";
    let openrc = "#!/usr/bin/env bash\n\nexport OS_AUTH_TYPE=v3applicationcredential\n\
        export OS_AUTH_URL=<authUrl>\nexport OS_REGION_NAME=\"<region>\"\n\
        export OS_APPLICATION_CREDENTIAL_ID=<applicationCredentialId>\n\
        export OS_APPLICATION_CREDENTIAL_SECRET=<applicationCredentialSecret>\n";
    let files = [
        (".config/openstack/clouds.yaml", clouds),
        (".config/openstack/secure.yaml", secure),
        ("openrc.sh", openrc),
    ];
    let mut openstack = Setup::new("openstack", &files);
    for (variables, flags) in [
        (&[][..], "--from-file .config/openstack/clouds.yaml --profile lab"),
        (&[("OS_CLOUD", "lab")], "--from-env"),
        (&[], "--from-file openrc.sh"),
    ] {
        openstack.set(variables).add(flags).ok();
        assert_eq!(openstack.stored()["region"], openstack.cloud.info("region"));
    }
    openstack.refuses("--profile sso").says("application credential");
    openstack.refuses("--profile other").says("lab, sso");
}

const HCLOUD: &str = "active_context = \"work\"\n[[contexts]]\nname = \"old\"\ntoken = \"<wrong>\"\n\
    [[contexts]]\nname = \"work\"\ntoken = \"<token>\"\n[contexts.preferences]\nquiet = true\n";

#[test]
fn each_vendors_variables_and_active_profile_are_read() {
    let doctl = "access-token: <wrong>\nauth-contexts:\n  work: <token>\ncontext: work\n";
    let linode = "[DEFAULT]\ndefault-user = work\n[old]\ntoken = <wrong>\n\
        [work]\ntoken = <token>\nregion = <region>\n";
    let scw = "secret_key: <wrong>\ndefault_zone: <region>\nactive_profile: work\n\
        profiles:\n  work:\n    secret_key: <secretKey>\n    default_project_id: <projectId>\n";
    let ovh = "[default]\nendpoint=ovh-eu\n[ovh-ca]\nclient_secret=<wrong>\n\
        [ovh-eu]\nclient_id=<clientId>\nclient_secret=<clientSecret>\n\
        [ovh-cli]\ndefault_cloud_project=<serviceName>\n";
    let ovh_variables = "OVH_ENDPOINT=ovh-eu OVH_CLIENT_ID=<clientId> \
        OVH_CLIENT_SECRET=<clientSecret> OVH_CLOUD_PROJECT_SERVICE=<serviceName>";
    let scw_variables = "SCW_SECRET_KEY=<secretKey> SCW_DEFAULT_PROJECT_ID=<projectId>";
    let exo = "defaultaccount = 'work'\n[[accounts]]\nname = 'old'\nsecret = '<wrong>'\n\
        [[accounts]]\nname = 'work'\nkey = '<apiKey>'\nsecret = '<apiSecret>'\ndefaultZone = '<region>'\n";
    let exo_variables = "EXOSCALE_API_KEY=<apiKey> EXOSCALE_API_SECRET=<apiSecret>";
    for (provider, variables, path, text) in [
        ("exoscale", exo_variables, ".config/exoscale/exoscale.toml", exo),
        ("hetzner", "HCLOUD_TOKEN=<token>", ".config/hcloud/cli.toml", HCLOUD),
        ("digitalocean", "DIGITALOCEAN_ACCESS_TOKEN=<token>", ".config/doctl/config.yaml", doctl),
        ("linode", "LINODE_CLI_TOKEN=<token>", ".config/linode-cli", linode),
        ("ovhcloud", ovh_variables, ".ovh.conf", ovh),
        ("scaleway", scw_variables, ".config/scw/config.yaml", scw),
        ("upcloud", "UPCLOUD_TOKEN=<token>", ".config/upctl.yaml", "token: <token>"),
        ("vultr", "VULTR_API_KEY=<apiKey>", ".vultr-cli.yaml", "api-key: <apiKey>"),
    ] {
        let mut setup = Setup::new(provider, &[(".env", &variables.replace(' ', "\n"))]);
        setup.imports("--from-file .env");
        let variables = Vec::from_iter(variables.split(' ').filter_map(|it| it.split_once('=')));
        setup.refuses("--from-env").says("Not set in the environment").says(path);
        setup.set(&variables).imports("--from-env").says(variables[0].0);

        setup.write(path, text);
        setup.set(&[]).imports("--from-env").says(path);
        let region = text.contains("<region>").then(|| setup.cloud.info("region"));
        assert_eq!(setup.stored()["region"], json!(region));
        setup.write("copy", &format!("\u{feff}{}", text.replace('\n', "\r\n")));
        setup.imports("--from-file copy");
    }
}

#[test]
fn proxmox_takes_the_output_of_pveum_and_the_variables_of_its_terraform_providers() {
    let token = r#"{"full-tokenid":"<tokenId>","info":{"privsep":"0"},"value":"<tokenSecret>"}"#;
    let mut proxmox = Setup::new("proxmox", &[("token.json", token)]);
    proxmox.imports("--from-file token.json --credential url=<url>");
    let url = ("PM_API_URL", "<url>/api2/json");
    proxmox.set(&[url, ("PM_API_TOKEN_ID", "<tokenId>"), ("PM_API_TOKEN_SECRET", "<tokenSecret>")]);
    proxmox.add("--from-env").ok().says("PM_API_TOKEN_ID");
    let whole = ("PROXMOX_VE_API_TOKEN", "<tokenId>=<tokenSecret>");
    proxmox.set(&[("PROXMOX_VE_ENDPOINT", "<url>/"), whole]).add("--from-env").ok().says(whole.0);
    proxmox.set(&[url, ("PM_PASS", "<wrong>")]).refuses("--from-env").says("Make an API token");
}

#[test]
fn a_named_context_never_falls_back_to_another() {
    let config = "access-token: <token>\nauth-contexts:\n  default: \"true\"\n  empty: \"\"\n  work: <token>\n";
    let mut ocean = Setup::new("digitalocean", &[("xdg/doctl/config.yaml", config)]);
    let folder = ("XDG_CONFIG_HOME", "xdg");
    ocean.set(&[folder]).imports("--from-env").says("\"default\"");
    ocean.refuses("--profile empty").says("(one of: default, work)");
    ocean.set(&[
        folder,
        ("DIGITALOCEAN_CONTEXT", "work"),
        ("DIGITALOCEAN_ACCESS_TOKEN", "<wrong>"),
    ]);
    ocean.imports("--from-env").says("Not using the login in the environment");

    let inactive = HCLOUD.replace("active_context", "other");
    let mut hetzner = Setup::new("hetzner", &[("cli.toml", &inactive)]);
    hetzner.refuses("--from-file cli.toml").says("give --profile, one of: old, work");
    hetzner.set(&[("HCLOUD_CONFIG", "cli.toml"), ("HCLOUD_CONTEXT", "work")]).imports("--from-env");
    hetzner.write("cli.toml", &HCLOUD.replace("old", "work"));
    hetzner.refuses("--from-env").says("several profiles are called \"work\"");
    hetzner.write("cli.toml", "[[contexts]]\nname = 'only'\ntoken = '<token>'");
    hetzner.set(&[]).imports("--from-file cli.toml").says("\"only\"");
}

#[test]
fn a_dotenv_file_is_read_alone_and_never_expanded() {
    let mut hetzner = Setup::new("hetzner", &[(".config/hcloud/cli.toml", HCLOUD)]);
    hetzner.set(&[("HCLOUD_TOKEN", "<wrong>"), ("OTHER", "<wrong>")]);
    for text in [
        "HCLOUD_TOKEN=<token> ",
        "\u{feff}# Keys\r\nTITLE=two words\r\nexport HCLOUD_TOKEN=\"<token>\" # work\r\nA=$B\r\n",
        "HCLOUD_TOKEN=<wrong>\n  HCLOUD_TOKEN = '<token>'\n",
    ] {
        hetzner.write(".env", text);
        hetzner.imports("--from-file .env").says("From .env: token (HCLOUD_TOKEN).");
    }
    let line = format!("connections update work --from-file - --endpoint {}", hetzner.cloud.url);
    hetzner.user.pipe(&hetzner.fill("HCLOUD_TOKEN=<token>"), &line).ok();
    for (text, cause) in [
        ("HCLOUD_TOKEN=${OTHER}", "has a $ in it"),
        ("HCLOUD_TOKEN=<wrong>$x", "has a $ in it"),
        ("HCLOUD_TOKEN=\"<wrong>", "the line of HCLOUD_TOKEN cannot be read"),
        ("HCLOUD_TOKEN=", "Not set in .env: HCLOUD_CONFIG, HCLOUD_TOKEN"),
        ("<wrong>", "NAME=VALUE lines with"),
    ] {
        hetzner.write(".env", text);
        hetzner.refuses("--from-file .env").says(cause);
    }
    hetzner.write(".env", r"HCLOUD_TOKEN='a$b'");
    hetzner.add("--from-file .env").exits(1);
    assert_eq!(hetzner.stored()["credentials"]["token"], "a$b");
}

#[test]
fn a_damaged_file_is_reported_without_its_text() {
    for (provider, text, cause) in [
        ("hetzner", "[[contexts]]\ntoken = <wrong>\n", "not valid TOML (line 2)"),
        ("vultr", "a: b\napi-key: \"<wrong>\" x\n", "not valid YAML (line 2)"),
        ("hetzner", "[[contexts]]\ntoken\u{a0}= '<wrong>'\n", "(line 2): it has a no-break space"),
        ("hetzner", "```toml\n[[contexts]]\n```\n", "not valid TOML (line 1)"),
        ("hetzner", "[[contexts]]\nname = 'a'\ntoken = ''\n", "TOML with token"),
        ("digitalocean", "auth-contexts:\n\ta: <wrong>\n", "not valid YAML (line 2)"),
        ("azure", "{\"password\": \"<wrong>\",\n}", "not valid JSON (line 2)"),
        ("aws", "Secret access key\n<wrong>\n", "needs accessKeyId"),
        ("vultr", "api-key: 1e5\n", "put it in quotes"),
        ("azure", "{\n\"password\": <wrong>}", "not valid JSON (line 2)"),
        ("linode", "[a]\ntoken = <wrong>\n[a]\nregion = x\n", "line 3 repeats a section"),
        ("linode", "[a]\ntoken = x\nregion = <wrong>\n", "correct it, or give --region"),
        (
            "exoscale",
            "[[accounts]]\nname = 'a'\nkey = 'EXO1'\nsecretCommand = ['pass', 'exo']\n",
            "--credential-command",
        ),
        ("ovhcloud", "[ovh-eu]\napplication_key = <wrong>\n", "an application key"),
        ("webhook", "token: <wrong>", "maps no variables or files"),
    ] {
        let setup = Setup::new(provider, &[("file", text)]);
        setup.refuses("--from-file file").says(cause);
        setup.refuses("--from-file <wrong>").says("give a file's path");
    }
}

#[test]
fn flags_override_what_is_imported() {
    let aws = aws();
    aws.write("secret", "<secretAccessKey>");
    let flags = "--from-env --credential accessKeyId=<accessKeyId> --credential sessionToken= \
        --credential-file secretAccessKey=secret --region <region>";
    assert!(!aws.imports_with_region(flags).err.contains("From "));
    aws.add("--from-env --from-file secret").exits(2);
}

#[test]
fn an_update_replaces_the_whole_login_and_keeps_the_rest() {
    let aws = aws();
    aws.add("--from-env --region us-east-1").exits(1).says("verification failed");
    assert_eq!(aws.stored()["credentials"]["sessionToken"], WRONG);
    aws.run("connections update work --profile work")
        .ok()
        .says("Keeping the connection's own region");
    let stored = aws.stored();
    assert_eq!(
        (stored["credentials"].get("sessionToken"), &stored["region"]),
        (None, &json!("us-east-1"))
    );
    aws.run("connections update work --from-env").exits(1).says("the old credentials are kept");
    assert_eq!(aws.stored(), stored);
}

#[test]
fn an_outside_driver_reads_only_what_was_shown_and_approved() {
    let mut setup = Setup::new("hetzner", &[]);
    setup.cloud.id = "acme";
    setup.set(&[("HCLOUD_TOKEN", "<token>"), ("OTHER_CLOUDS_KEY", "<wrong>")]);
    setup.user.write("acme.wasm", acme(&[]));
    let inspected = setup.run("drivers inspect acme.wasm").ok().out;
    assert!(
        inspected.contains("TOML in $HCLOUD_CONFIG or ~/.config/hcloud/cli.toml"),
        "{inspected}"
    );
    setup.run("drivers install acme.wasm --yes").ok().says("the variable HCLOUD_TOKEN, for token");
    setup.imports("--from-env");

    setup.user.write("acme.wasm", acme(&[("HCLOUD_TOKEN", "OTHER_CLOUDS_KEY")]));
    let more = "import: the variable OTHER_CLOUDS_KEY, for token";
    setup.run("drivers install acme.wasm --yes").ok().says(&format!("+ {more}"));
    let (stored, update) = (setup.stored(), "connections update work --from-env --force");
    setup.run(update).exits(1).says(more).says("connections approve work");
    assert_eq!(setup.stored(), stored);
    setup.run("connections approve work --yes").ok();
    setup.run(update).says("token (OTHER_CLOUDS_KEY)");
}
