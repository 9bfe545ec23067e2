//! Checks where a manifest says that hosts are discovered, and how TLS to them is set up.

use super::{Checked, UNSUGGEST, check_names, require};
use crate::manifest::{Discovered, Manifest, ReplyFormat, Tls};
use crate::unknown_name;

/// The driver reads a region, so a manifest must not be able to call a token one.
const REGION_WORDS: [&str; 3] = ["region", "zone", "location"];

impl Manifest {
    pub(super) fn check_discovered(&self, name: &str, service: &Discovered) -> Checked {
        let near = format!("discovered.{name}");
        check_names(self.field_names().chain([name]))?;
        require(name != "region", &near, "this name is taken; choose another")?;
        for from in &service.from {
            let Some(exchange) = self.exchanges.iter().find(|it| it.name == *from) else {
                let known = self.exchanges.iter().map(|it| it.name.as_str());
                return require(false, from, unknown_name("exchange", from, known).message);
            };
            require(exchange.reply == ReplyFormat::Json, from, "its reply must be JSON")?;
        }
        let is_found = self.auth.iter().all(|auth| {
            self.exchanges_for(auth).iter().any(|exchange| service.from.contains(&exchange.name))
        });
        let rule = "`from` must name an exchange of every [[auth]], unless it is optional";
        require(is_found || service.optional, &near, rule)?;
        for place in
            [service.at.as_str(), &service.url].into_iter().chain(service.region.as_deref())
        {
            require(place.starts_with('/'), place, "start a place in the reply with /")?;
        }
        let rule = "`at` may name only fields that are not secret";
        require(service.at.names().all(|it| self.is_open(it)), service.at.as_str(), rule)?;
        service.region.iter().try_for_each(|place| {
            let key = place.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
            let rule = format!("a region's key must hold one of: {}", REGION_WORDS.join(", "));
            require(REGION_WORDS.iter().any(|word| key.contains(word)), place, rule)
        })
    }

    /// Only a connection may say whom to trust.
    pub(super) fn check_tls(&self, tls: &Tls) -> Checked {
        for (name, _) in tls.fields() {
            let Some(field) = self.credential(name) else {
                let known = self.credentials.iter().map(|it| it.name.as_str());
                return require(false, name, unknown_name("credential", name, known).message);
            };
            require(!self.suggests_value(field), name, format!("[tls] names it; {UNSUGGEST}"))?;
            let is_pem = tls.server_fingerprint.as_deref() != Some(name);
            require(field.multiline || !is_pem, name, "it is PEM, so make it multiline")?;
        }
        let is_paired = tls.client_certificate.is_some() == tls.client_key.is_some();
        require(is_paired, "[tls]", "give both client_certificate and client_key")?;
        let is_secret = tls.client_key.iter().all(|name| self.is_secret(name));
        require(is_secret, "client_key", "make the key's credential secret")
    }
}
