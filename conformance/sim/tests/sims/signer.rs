//! A client for the simulations that want a signature or a token.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use geass_sim::signing::{Wire, key, oci, sigv4};
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use serde_json::{Value, json};

use crate::account::{Account, NOW, Reply, text};

pub type Request = http::Request<Vec<u8>>;

pub struct Signer {
    pub account: Account,
    id: &'static str,
    pub credentials: Value,
    /// How many seconds the signer's clock is ahead.
    pub skew: i64,
    pub token: String,
}

impl std::ops::Deref for Signer {
    type Target = Account;

    fn deref(&self) -> &Account {
        &self.account
    }
}

pub fn form(pairs: &[(&str, &str)]) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

pub fn wire(request: &Request) -> Wire<'_> {
    Wire {
        method: request.method().as_str(),
        path: request.uri().path(),
        query: request.uri().query().unwrap_or_default(),
        host: request.uri().host().unwrap_or_default(),
        headers: request.headers(),
        body: request.body(),
    }
}

pub fn pem_bytes(pem: &str) -> Vec<u8> {
    STANDARD.decode(pem.lines().filter(|line| !line.starts_with('-')).collect::<String>()).unwrap()
}

fn rsa(message: &str) -> Vec<u8> {
    let pair = RsaKeyPair::from_pkcs8(&pem_bytes(key::PRIVATE_PEM)).unwrap();
    let mut signature = vec![0; pair.public().modulus_len()];
    pair.sign(
        &RSA_PKCS1_SHA256,
        &ring::rand::SystemRandom::new(),
        message.as_bytes(),
        &mut signature,
    )
    .unwrap();
    signature
}

fn set(request: &mut Request, name: &'static str, value: &str) {
    request.headers_mut().insert(name, value.parse().unwrap());
}

impl Signer {
    pub fn new(id: &'static str) -> Signer {
        let account = Account::new(id);
        let credentials = account.info["credentials"].clone();
        let mut signer = Signer { account, id, credentials, skew: 0, token: String::new() };
        if !matches!(id, "aws" | "oci") {
            signer.log_in().is(200);
        }
        signer
    }

    pub fn field(&self, name: &str) -> String {
        text(&self.credentials[name])
    }

    fn time(&self) -> jiff::Timestamp {
        jiff::Timestamp::from_second(NOW as i64 / 1000 + self.skew).unwrap()
    }

    pub fn assertion(&self) -> String {
        let file: Value = serde_json::from_str(&self.field("serviceAccountKey")).unwrap();
        let now = self.time().as_second();
        let claims = json!({
            "iss": file["client_email"], "aud": file["token_uri"], "iat": now, "exp": now + 3600,
            "scope": "https://www.googleapis.com/auth/cloud-platform",
        });
        let signed = [json!({"alg": "RS256"}), claims]
            .map(|it| URL_SAFE_NO_PAD.encode(it.to_string()))
            .join(".");
        format!("{signed}.{}", URL_SAFE_NO_PAD.encode(rsa(&signed)))
    }

    pub fn trade(&self, assertion: &str) -> Reply {
        let grant = ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer");
        self.post_form("https://oauth2.googleapis.com/token", &[grant, ("assertion", assertion)])
    }

    fn post_form(&self, url: &str, pairs: &[(&str, &str)]) -> Reply {
        let request =
            http::Request::post(url).header("content-type", "application/x-www-form-urlencoded");
        self.deliver(request.body(form(pairs).into()).unwrap())
    }

    pub fn log_in(&mut self) -> Reply {
        let (client, secret) = (self.field("clientId"), self.field("clientSecret"));
        let pairs = |scope| {
            [
                ("grant_type", "client_credentials"),
                ("client_id", &*client),
                ("client_secret", &*secret),
                ("scope", scope),
            ]
        };
        let entra = format!(
            "https://login.microsoftonline.com/{}/oauth2/v2.0/token",
            self.field("tenantId")
        );
        let reply = match self.id {
            "azure" => self.post_form(&entra, &pairs("https://management.azure.com/.default")),
            "gcp" => self.trade(&self.assertion()),
            _ => self.post_form("https://www.ovh.com/auth/oauth2/token", &pairs("all")),
        };
        self.token = text(&reply.body["access_token"]);
        reply
    }

    pub fn sign(&self, mut request: Request) -> Request {
        let authorization = match self.id {
            "aws" => self.sigv4(&mut request),
            "oci" => self.oci_signature(&mut request),
            _ => format!("Bearer {}", self.token),
        };
        set(&mut request, "authorization", &authorization);
        request
    }

    fn sigv4(&self, request: &mut Request) -> String {
        let stamp = self.time().strftime("%Y%m%dT%H%M%SZ").to_string();
        set(request, "x-amz-date", &stamp);
        let mut names = "host;x-amz-date";
        if let Some(token) = self.credentials["sessionToken"].as_str() {
            set(request, "x-amz-security-token", token);
            names = "host;x-amz-date;x-amz-security-token";
        }
        let host: Vec<&str> = request.uri().host().unwrap().split('.').collect();
        let scope = format!("{}/{}/{}/aws4_request", &stamp[..8], host[1], host[0]);
        let signature =
            sigv4::signature(&wire(request), names, &scope, &self.field("secretAccessKey"));
        let id = self.field("accessKeyId");
        format!(
            "AWS4-HMAC-SHA256 Credential={id}/{scope}, SignedHeaders={names}, Signature={signature}"
        )
    }

    fn oci_signature(&self, request: &mut Request) -> String {
        set(request, "date", &self.time().strftime("%a, %d %b %Y %H:%M:%S GMT").to_string());
        let mut names = vec!["date", "(request-target)", "host"];
        if request.method() == "POST" {
            let hash = STANDARD.encode(ring::digest::digest(&ring::digest::SHA256, request.body()));
            set(request, "x-content-sha256", &hash);
            names.extend(["content-length", "content-type", "x-content-sha256"]);
        }
        let signature = STANDARD.encode(rsa(&oci::signing_string(&wire(request), &names).unwrap()));
        let key_id =
            ["tenancyOcid", "userOcid", "fingerprint"].map(|name| self.field(name)).join("/");
        let names = names.join(" ");
        format!(
            r#"Signature algorithm="rsa-sha256",headers="{names}",keyId="{key_id}",signature="{signature}",version="1""#
        )
    }

    /// A body that is not JSON comes back as a string.
    pub fn deliver(&self, request: Request) -> Reply {
        let (head, body) = self.simulation.handle(NOW, request).into_parts();
        assert!(head.headers.contains_key("date"));
        let body = serde_json::from_slice(&body)
            .unwrap_or_else(|_| String::from_utf8(body).unwrap().into());
        Reply { status: head.status.as_u16(), headers: head.headers, body }
    }

    /// A body of `null` is no body.
    pub fn call_with(
        &self,
        method: &str,
        url: &str,
        headers: &[(&str, &str)],
        body: &Value,
    ) -> Reply {
        let request = http::Request::builder()
            .method(method)
            .uri(url)
            .header("content-type", "application/json");
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let body = if body.is_null() { Vec::new() } else { body.to_string().into() };
        self.deliver(self.sign(request.body(body).unwrap()))
    }

    pub fn call(&self, method: &str, url: &str, body: &Value) -> Reply {
        self.call_with(method, url, &[], body)
    }

    pub fn read(&self, url: &str) -> Reply {
        self.call("GET", url, &Value::Null)
    }

    pub fn remove(&self, url: &str) -> Reply {
        self.call("DELETE", url, &Value::Null)
    }

    pub fn has_hazard(&self, words: &str) -> bool {
        self.ledger("hazards").iter().any(|hazard| text(hazard).contains(words))
    }
}

pub fn header(reply: &Reply, name: &str) -> String {
    reply.headers[name].to_str().unwrap().to_owned()
}
