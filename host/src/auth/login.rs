use std::time::Duration;

use geass_model::Result;
use geass_model::manifest::auth::Login;

use super::grant::{FORM, FixedGrant, TokenFormat, json_escaped};
use super::scheme::{Inputs, missing};
use super::token::TokenSource;

pub(super) fn source(scheme: &Login, inputs: &Inputs) -> Result<TokenSource> {
    let after_brace = scheme.body.as_str().trim_start().strip_prefix('{');
    let is_json = after_brace.is_some_and(|rest| rest.trim_start().starts_with('"'));
    let escape = |value: &str| {
        if is_json {
            json_escaped(value)
        } else {
            form_urlencoded::byte_serialize(value.as_bytes()).collect()
        }
    };
    let body = scheme.body.fill(|name| inputs.values.get(name).map(escape));
    let grant = FixedGrant {
        content_type: if is_json { "application/json" } else { FORM },
        body: body.ok_or_else(|| missing(&scheme.body))?.into(),
    };
    let format = TokenFormat {
        token_header: scheme.token_header.as_ref().map(|name| name.to_ascii_lowercase()),
        token_pointer: scheme.token_pointer.clone(),
        expiry_pointer: scheme.expiry_pointer.clone(),
        lifetime: scheme.lifetime_seconds.map(|seconds| Duration::from_secs(seconds.into())),
        headers: scheme.headers.clone(),
        values: inputs.values.clone(),
    };
    TokenSource::new(&scheme.url, inputs, grant, format)
}
