use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use geass_model::Result;
use geass_model::manifest::auth::Basic;

use super::header::Headers;
use super::scheme::{Inputs, unusable};

pub(super) fn signer(scheme: &Basic, inputs: &Inputs) -> Result<Headers> {
    let username = inputs.values.fill(&scheme.username)?;
    if username.contains(':') {
        return Err(unusable("the user name must not hold a colon; give the password apart"));
    }
    let pair = STANDARD.encode(format!("{username}:{}", inputs.values.fill(&scheme.password)?));
    inputs.secrets.add(&pair);
    Ok(Headers(vec![("authorization".into(), format!("Basic {pair}").into())]))
}
