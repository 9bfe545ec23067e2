//! From what a user asks for to the request that is stored and sent.

use std::collections::BTreeMap;
use std::path::PathBuf;

use geass_host::Connection;
use geass_machines::Record;
use geass_model::CreateRequest;
use geass_model::cloud_init::{FirstBoot, HostKey, with_first_boot_commands};
use ring::digest::{SHA256, digest};

use crate::ssh::new_key_pair;
use crate::store::Entry;
use crate::{Error, Result};

/// The machine that a user wants.
pub struct Order {
    /// Its user data is written here, around a new host key.
    pub request: CreateRequest,
    /// The user's own cloud-config or script.
    pub own_user_data: Option<String>,
    pub identity_file: Option<PathBuf>,
    /// Set for a caller that has written the request's user data itself, with the labels that it sent.
    pub caller_labels: Option<BTreeMap<String, String>>,
}

impl Order {
    /// With its region and settings fixed, so that later defaults cannot change a repeat.
    pub(super) fn entry(&self, connection: &Connection) -> Result<Entry> {
        let (manifest, mut request) = (connection.manifest(), self.request.clone());
        let host_key = self.caller_labels.is_none().then(new_key_pair).transpose()?;
        let mut boot = FirstBoot::new(request.name.clone());
        boot.authorized_keys.clone_from(&request.authorized_keys);
        boot.host_key = host_key.as_ref().map(|key| HostKey::new(&key.private, &key.public));
        let cloud = manifest.user_data_for(&request);
        request.user_data = match &self.own_user_data {
            _ if self.caller_labels.is_some() => {
                with_first_boot_commands(&cloud, &request.user_data)?
            }
            None => boot.render(&cloud),
            Some(own) => boot
                .render_with(&cloud, own)
                .map_err(|why| Error::invalid(format!("cannot use the user data: {why}")))?,
        };
        let own = self.own_user_data.as_deref().unwrap_or_default();
        Ok(Entry {
            request: manifest.check_create(&request, connection.default_region())?,
            record: Record::new(connection.new_attempt()),
            host_key,
            caller_labels: self.caller_labels.clone().unwrap_or_default(),
            identity_file: self.identity_file.clone(),
            user_data_digest: Some(hex::encode(digest(&SHA256, own.as_bytes()))),
        })
    }

    /// What this order, as `wanted`, asks for otherwise than the earlier one did. What Geass itself
    /// adds may change with a release or with the connection, and is no difference.
    pub(super) fn differences(&self, wanted: &Entry, earlier: &Entry) -> Vec<&'static str> {
        let (new, old) = (&wanted.request, &earlier.request);
        let is_given = |key: &String| self.request.settings.contains_key(key);
        let setting_differs = |(key, value): (&String, &String)| {
            old.settings.get(key).map_or(is_given(key), |old| old != value)
        };
        let digests = earlier.user_data_digest.as_ref().zip(wanted.user_data_digest.as_ref());
        let network = |it: &CreateRequest| {
            (it.control_plane_cidrs.clone(), it.multi_site, it.private_address)
        };
        let differences = [
            ("size", new.size != old.size),
            ("region", self.request.region.is_some() && new.region != old.region),
            ("image", new.image != old.image),
            ("spot", new.spot != old.spot),
            ("pool", new.pool != old.pool),
            ("labels", new.labels != old.labels),
            ("settings", new.settings.iter().any(setting_differs)),
            ("SSH keys", new.authorized_keys != old.authorized_keys),
            ("user data", digests.is_some_and(|(old, new)| old != new)),
            ("network", network(new) != network(old)),
        ];
        differences.into_iter().filter_map(|(what, differs)| differs.then_some(what)).collect()
    }
}
