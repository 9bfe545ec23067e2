use geass_model::Result;
use geass_model::manifest::auth::Oauth2;

use super::grant::{FORM, FixedGrant, TokenFormat, form};
use super::scheme::Inputs;
use super::token::TokenSource;

pub(super) fn source(scheme: &Oauth2, inputs: &Inputs) -> Result<TokenSource> {
    let id = inputs.values.fill(&scheme.client_id)?;
    let secret = inputs.values.fill(&scheme.client_secret)?;
    let pairs =
        [("grant_type", "client_credentials"), ("client_id", &id), ("client_secret", &secret)];
    let body = form(pairs.into_iter().chain(scheme.scope.as_deref().map(|it| ("scope", it))));
    let grant = FixedGrant { content_type: FORM, body: body.into() };
    TokenSource::new(&scheme.token_url, inputs, grant, TokenFormat::oauth2())
}
