use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use geass_model::Result;
use geass_model::manifest::auth::AwsSigv4;

use super::scheme::{Inputs, Scope, Signer, check_header, set_header, unusable};
use crate::transport::Request;

/// What AWS's global endpoints sign as.
const GLOBAL_REGION: &str = "us-east-1";

pub(super) fn signer(scheme: &AwsSigv4, Inputs { values, .. }: &Inputs) -> Result<Credentials> {
    let (id, secret) =
        (values.fill(&scheme.access_key_id)?, values.fill(&scheme.secret_access_key)?);
    let session_token = scheme.session_token.as_ref().and_then(|token| values.fill(token).ok());
    session_token.iter().chain([&id]).try_for_each(|sent| check_header("authorization", sent))?;
    Ok(Credentials::new(id, secret, session_token, None, "geass"))
}

impl Signer for Credentials {
    fn sign(&self, request: &mut Request, scope: &Scope) -> Result<Vec<String>> {
        let failed =
            |error: &dyn std::error::Error| unusable(format!("cannot sign the request: {error}"));
        let identity = self.clone().into();
        let parameters = SigningParams::builder()
            .identity(&identity)
            .region(scope.region.unwrap_or(GLOBAL_REGION))
            .name(scope.service.unwrap_or_default())
            .time(scope.now.into())
            .settings(SigningSettings::default())
            .build()
            .map_err(|error| failed(&error))?;
        let headers = request.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        // The crate traces the canonical request, which holds the session token and the body.
        let signed = tracing::dispatcher::with_default(&tracing::Dispatch::none(), || {
            SignableRequest::new(
                &request.method,
                &request.url,
                headers,
                SignableBody::Bytes(&request.body),
            )
            .and_then(|signable| sign(signable, &parameters.into()))
        });
        let (instructions, signature) = signed.map_err(|error| failed(&error))?.into_parts();
        for (name, value) in instructions.headers() {
            set_header(request, name, value.to_owned())?;
        }
        Ok(vec![signature])
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn signed_authorization(case: &Path) -> String {
        let read = |name: &str| std::fs::read_to_string(case.join(name)).unwrap();
        let context: serde_json::Value = serde_json::from_str(&read("context.json")).unwrap();
        let field = |pointer: &str| context.pointer(pointer).and_then(|value| value.as_str());
        let text = read("request.txt");
        let (head, body) = text.split_once("\n\n").unwrap_or((&text, ""));
        let mut lines = head.lines();
        let start: Vec<&str> = lines.next().unwrap().split(' ').collect();
        let headers = lines.filter_map(|line| line.split_once(':'));
        let headers: Vec<_> =
            headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
        let host = &headers.iter().find(|(name, _)| name == "host").unwrap().1;
        let url = url::Url::parse(&format!("https://{host}{}", start[1])).unwrap();
        let mut request = Request::new(start[0], url.as_str());
        (request.headers, request.body) = (headers, body.into());
        if context["sign_body"] == true {
            request.headers.push(("x-amz-content-sha256".into(), hex::encode(crate::sha256(body))));
        }
        let signer = Credentials::new(
            field("/credentials/access_key_id").unwrap(),
            field("/credentials/secret_access_key").unwrap(),
            field("/credentials/token").map(Into::into),
            None,
            "vectors",
        );
        let scope = Scope {
            url: &url,
            region: field("/region"),
            service: field("/service"),
            now: field("/timestamp").unwrap().parse().unwrap(),
            random: &crate::SystemRandom,
        };
        signer.sign(&mut request, &scope).unwrap();
        request.header("authorization").unwrap().to_owned()
    }

    #[test]
    fn the_vendors_vectors_are_reproduced() {
        let Some(vendor) = std::env::var_os("GEASS_VENDOR_DIR") else {
            return eprintln!("skipped: GEASS_VENDOR_DIR is not set");
        };
        let cases: Vec<_> =
            std::fs::read_dir(Path::new(&vendor).join("aws/sigv4")).unwrap().collect();
        assert!(!cases.is_empty());
        for case in cases {
            let case = case.unwrap().path();
            let signed = std::fs::read_to_string(case.join("header-signed-request.txt")).unwrap();
            let expected =
                signed.lines().find_map(|line| line.strip_prefix("Authorization:")).unwrap();
            assert_eq!(signed_authorization(&case), expected, "{}", case.display());
        }
    }
}
