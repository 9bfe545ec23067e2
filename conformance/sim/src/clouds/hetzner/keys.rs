//! Registered SSH keys. A server made with one gets no root password.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::Hetzner;
use super::api::{Error, Reply, Selector, listing, read_labels};
use crate::framework::{Invalid, Request, World, empty_reply, json_reply, rfc3339};

impl Hetzner {
    /// Whether a key has this id or name.
    pub fn has_key(&self, reference: &Value) -> bool {
        let id = reference.as_str().and_then(|text| text.parse().ok()).or(reference.as_u64());
        self.ssh_keys.iter().any(|key| key["name"] == *reference || key["id"].as_u64() == id)
    }

    pub fn list_keys(&self, world: &World, request: &Request) -> Reply {
        let selector = Selector::of(request)?;
        let keys = self.ssh_keys.iter().filter(|key| {
            let admits = |field| request.admits(field, key[field].as_str().unwrap_or_default());
            let labels = serde_json::from_value(key["labels"].clone()).unwrap_or_default();
            admits("name") && admits("fingerprint") && selector.matches(&labels)
        });
        listing(world, request, ("ssh_keys", "name fingerprint label_selector"), keys, Value::clone)
    }

    pub fn create_key(&mut self, world: &mut World, request: &Request) -> Reply {
        let body = request.fields("name public_key labels")?;
        let (name, public_key): (&str, &str) =
            (body.required("name")?, body.required("public_key")?);
        let blob = public_key.split(' ').nth(1).and_then(|blob| BASE64_STANDARD.decode(blob).ok());
        let blob = blob.ok_or_else(|| Invalid::new("public_key", "is not a valid SSH key"))?;
        // The vendor's fingerprint is MD5. This one has its shape, and is as stable.
        let digest = ring::digest::digest(&ring::digest::SHA256, &blob);
        let pairs: Vec<_> = digest.as_ref().chunks(1).take(16).map(hex::encode).collect();
        let fingerprint = pairs.join(":");
        if self.ssh_keys.iter().any(|key| key["fingerprint"] == fingerprint) {
            return Err(Error::not_unique("public_key", "SSH key not unique"));
        }
        if self.ssh_keys.iter().any(|key| key["name"] == name) {
            return Err(Error::not_unique("name", "SSH key name is already used"));
        }
        let key = json!({
            "id": world.ids.number(), "name": name, "fingerprint": fingerprint,
            "public_key": public_key, "labels": read_labels(&body)?.unwrap_or_default(),
            "created": rfc3339(world.now),
        });
        self.ssh_keys.push(key.clone());
        Ok(json_reply(201, &json!({"ssh_key": key})))
    }

    pub fn delete_key(&mut self, id: &str) -> Reply {
        let index = self.ssh_keys.iter().position(|key| key["id"].as_u64() == id.parse().ok());
        self.ssh_keys.remove(index.ok_or_else(|| Error::not_found("ssh_key"))?);
        Ok(empty_reply(204))
    }
}
