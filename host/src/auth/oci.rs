use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use geass_model::Result;
use geass_model::manifest::auth::OciSignature;
use md5::{Digest, Md5};
use url::Position;

use super::rsa::RsaKey;
use super::scheme::{Inputs, Scope, Signer, check_header, set_header, unusable};
use crate::dates::http_date;
use crate::sha256;
use crate::transport::Request;

pub(super) struct ApiKey {
    id: String,
    key: RsaKey,
}

fn fingerprint_of(public_der: &[u8]) -> String {
    Md5::digest(public_der).iter().map(|byte| hex::encode([*byte])).collect::<Vec<_>>().join(":")
}

/// Adds the headers that are signed, and gives their names and the text to sign.
fn prepare(request: &mut Request, scope: &Scope) -> Result<(String, String)> {
    set_header(request, "date", http_date(scope.now))?;
    let mut names = vec!["date", "(request-target)", "host"];
    if matches!(request.method.as_str(), "POST" | "PUT" | "PATCH") {
        if request.header("content-type").is_none() {
            set_header(request, "content-type", "application/json".into())?;
        }
        set_header(request, "x-content-sha256", STANDARD.encode(sha256(&request.body)))?;
        names.extend(["content-length", "content-type", "x-content-sha256"]);
    }
    let target =
        format!("{} {}", request.method.to_ascii_lowercase(), &scope.url[Position::BeforePath..]);
    let lines = names.iter().map(|name| match *name {
        "(request-target)" => format!("{name}: {target}"),
        _ => format!("{name}: {}", request.header(name).unwrap_or_default()),
    });
    Ok((names.join(" "), lines.collect::<Vec<_>>().join("\n")))
}

fn authorization(names: &str, key_id: &str, signature: &str) -> String {
    format!(
        r#"Signature algorithm="rsa-sha256",headers="{names}",keyId="{key_id}",signature="{signature}",version="1""#
    )
}

pub(super) fn signer(scheme: &OciSignature, Inputs { values, .. }: &Inputs) -> Result<ApiKey> {
    let key = RsaKey::parse("the private key", &values.fill(&scheme.private_key)?)?;
    let actual = fingerprint_of(&key.public_der());
    if !actual.eq_ignore_ascii_case(&values.fill(&scheme.fingerprint)?) {
        return Err(unusable(format!(
            "the fingerprint does not match the private key, whose fingerprint is {actual}; give \
             the key and the fingerprint of the same API key"
        )));
    }
    let id = format!("{}/{}/{actual}", values.fill(&scheme.tenancy)?, values.fill(&scheme.user)?);
    check_header("authorization", &id)?;
    if id.contains('"') {
        return Err(unusable("an OCID holds no quotation mark; give the value alone"));
    }
    Ok(ApiKey { id, key })
}

impl Signer for ApiKey {
    fn sign(&self, request: &mut Request, scope: &Scope) -> Result<Vec<String>> {
        let (names, text) = prepare(request, scope)?;
        let signature = STANDARD.encode(self.key.signature(&text)?);
        set_header(request, "authorization", authorization(&names, &self.id, &signature))?;
        Ok(vec![signature])
    }
}

#[cfg(test)]
mod tests {
    use rustls::pki_types::SubjectPublicKeyInfoDer;
    use rustls::pki_types::pem::PemObject;

    use super::*;

    /// The vectors' private key was never kept, so all but the RSA operation is compared here.
    #[test]
    fn the_vendors_vectors_are_reproduced() {
        let Some(vendor) = std::env::var_os("GEASS_VENDOR_DIR") else {
            return eprintln!("skipped: GEASS_VENDOR_DIR is not set");
        };
        let file = std::fs::read(std::path::Path::new(&vendor).join("oci/signing.json")).unwrap();
        let file: serde_json::Value = serde_json::from_slice(&file).unwrap();
        let text = |value: &serde_json::Value| value.as_str().unwrap_or_default().to_owned();
        let public =
            SubjectPublicKeyInfoDer::from_pem_slice(text(&file["public_key_pem"]).as_bytes());
        assert_eq!(fingerprint_of(&public.unwrap()), file["fingerprint"]);

        let vectors = file["vectors"].as_array().unwrap();
        assert!(!vectors.is_empty());
        for vector in vectors {
            let url = url::Url::parse(&text(&vector["url"])).unwrap();
            let mut request = Request::new(&text(&vector["method"]), url.as_str());
            request.body = text(&vector["body"]).into_bytes();
            request.headers = vec![
                ("host".into(), url[Position::BeforeHost..Position::AfterPort].into()),
                ("content-length".into(), request.body.len().to_string()),
            ];
            let date = jiff::fmt::rfc2822::parse(&text(&vector["headers"]["date"])).unwrap();
            let now = date.timestamp().to_string().parse().unwrap();
            let scope =
                Scope { url: &url, region: None, service: None, now, random: &crate::SystemRandom };
            let (names, signed) = prepare(&mut request, &scope).unwrap();
            assert_eq!(signed, vector["signing_string"], "{}", vector["name"]);
            let header = authorization(&names, &text(&file["key_id"]), &text(&vector["signature"]));
            assert_eq!(header, vector["authorization"]);
        }
    }
}
