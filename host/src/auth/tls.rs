//! The credentials that set up TLS.

use geass_model::{Error, Manifest, Result};

use super::scheme::Values;
use crate::ConnectionConfig;
use crate::transport::Tls;

pub(super) fn of(manifest: &Manifest, values: &Values, config: &ConnectionConfig) -> Result<Tls> {
    let mut tls = Tls::new(config.ca_bundle.as_deref())?;
    let Some(names) = &manifest.tls else { return Ok(tls) };
    let given = |name: &Option<String>| values.get(name.as_ref()?);
    given(&names.ca_bundle).into_iter().try_for_each(|bundle| tls.trust(bundle))?;
    given(&names.server_fingerprint).into_iter().try_for_each(|it| tls.pin(it))?;
    match (given(&names.client_certificate), given(&names.client_key)) {
        (Some(certificate), Some(key)) => tls.present(certificate, key)?,
        (None, None) => {}
        _ => {
            let both =
                Vec::from_iter(names.client_certificate.iter().chain(&names.client_key).cloned());
            return Err(Error::invalid(format!("give both {}, or neither", both.join(" and "))));
        }
    }
    Ok(tls)
}
