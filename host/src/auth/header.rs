use geass_model::Result;
use geass_model::manifest::auth::Header;
use secrecy::{ExposeSecret, SecretString};

use super::scheme::{Inputs, Scope, Signer, check_header, set_header};
use crate::transport::Request;

/// The same headers on every request.
#[derive(Default)]
pub(super) struct Headers(pub Vec<(String, SecretString)>);

pub(super) fn signer(scheme: &Header, inputs: &Inputs) -> Result<Headers> {
    let value = inputs.values.fill(&scheme.value)?;
    check_header(&scheme.name, &value)?;
    Ok(Headers(vec![(scheme.name.clone(), value.into())]))
}

impl Signer for Headers {
    fn sign(&self, request: &mut Request, _: &Scope) -> Result<Vec<String>> {
        for (name, value) in &self.0 {
            set_header(request, name, value.expose_secret().into())?;
        }
        Ok(Vec::new())
    }

    fn depends_on_clock(&self) -> bool {
        false
    }
}
