//! Holds a new version of a driver to what a person approved for an earlier one.

use std::collections::BTreeSet;

use geass_model::Manifest;

use super::policy::Admitted;

/// `None` approves all that the manifest declares.
pub(super) struct Approval(Option<BTreeSet<String>>);

impl Approval {
    pub(super) fn new(approved: Option<BTreeSet<String>>) -> Self {
        Self(approved)
    }

    pub(super) fn shows_field(&self, manifest: &Manifest, name: &str) -> bool {
        let is_given = || manifest.credentials.iter().any(|field| field.name == name);
        self.0.as_ref().is_none_or(|approved| {
            !is_given() || approved.contains(&Manifest::field_permission(name))
        })
    }

    pub(super) fn check(
        &self,
        manifest: &Manifest,
        request: &Admitted,
        to_authenticate: Option<&String>,
    ) -> Result<(), String> {
        let Some(approved) = &self.0 else { return Ok(()) };
        let to_call = manifest.call_permission(request.host, request.access, request.call);
        let needed = [Some(&to_call), to_authenticate.filter(|_| request.host.credentials)];
        match needed.into_iter().flatten().find(|permission| !approved.contains(*permission)) {
            Some(missing) => Err(format!(
                "this version needs what the connection has not approved ({missing}); see `geass connections approve`"
            )),
            None => Ok(()),
        }
    }
}
