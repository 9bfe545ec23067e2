//! Secrets are read when they are needed, and never cached. No error here quotes a value.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use geass_model::decode_text;
use geass_resources::Reference;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::json;

use super::Operator;
use super::objects::finalizer_patch;
use crate::store::{Address, Error, Kind, Request, Result, found};

pub(crate) struct SecretData {
    pub meta: ObjectMeta,
    pub values: BTreeMap<String, Vec<u8>>,
}

impl SecretData {
    /// The value of the first of `keys` that has one.
    pub fn text(&self, keys: &[&str]) -> Result<String, String> {
        let name = self.meta.name.as_deref().unwrap_or_default();
        let present = |key: &&str| self.values.get(*key).filter(|it| !it.trim_ascii().is_empty());
        let bytes = keys.iter().find_map(present);
        let bytes = bytes.ok_or_else(|| format!("Secret {name} has no key {}", keys.join(", ")))?;
        decode_text(bytes).map_err(|error| format!("Secret {name}: {error}"))
    }
}

impl Operator {
    pub(crate) async fn secret(&self, name: &str) -> Result<Option<SecretData>> {
        self.secret_in(&self.namespace, name).await
    }

    /// The inner error is the user's to fix.
    pub(crate) async fn users_secret(
        &self,
        reference: &Reference,
    ) -> Result<Result<SecretData, String>> {
        let (namespace, name) = (reference.namespace_or(&self.namespace), &reference.name);
        match self.secret_in(namespace, name).await {
            Ok(Some(secret)) => Ok(Ok(secret)),
            Ok(None) => Ok(Err(format!("there is no Secret {name:?} in {namespace}"))),
            Err(Error { code: 403, .. }) if namespace != self.namespace => Ok(Err(format!(
                "the operator may not read Secrets in {namespace}: move {name} to {}",
                self.namespace
            ))),
            Err(error) => Err(error),
        }
    }

    /// The text under `key`, if a Secret is named.
    pub(crate) async fn users_file(
        &self,
        reference: Option<&Reference>,
        key: &str,
    ) -> Result<Result<Option<String>, String>> {
        let Some(reference) = reference else { return Ok(Ok(None)) };
        Ok(self.users_secret(reference).await?.and_then(|secret| secret.text(&[key])).map(Some))
    }

    async fn secret_in(&self, namespace: &str, name: &str) -> Result<Option<SecretData>> {
        let at = Address { kind: Kind::Secret, namespace, name };
        let Some(value) = found(self.store.send(at, Request::Get).await)? else { return Ok(None) };
        let secret: Secret = serde_json::from_value(value)
            .map_err(|_| Error::new(0, format!("cannot read Secret {name}")))?;
        let values = secret.data.into_iter().flatten().map(|(key, value)| (key, value.0));
        Ok(Some(SecretData { meta: secret.metadata, values: values.collect() }))
    }

    /// Makes one of the operator's own Secrets, or changes the version that was `read`.
    pub(crate) async fn write_secret(
        &self,
        name: &str,
        read: Option<&SecretData>,
        values: &[(&str, &str)],
    ) -> Result<()> {
        let data: BTreeMap<_, _> =
            values.iter().map(|(key, value)| (key, STANDARD.encode(value))).collect();
        let written = match read {
            Some(SecretData { meta, .. }) => {
                let metadata = json!({"resourceVersion": meta.resource_version});
                let patch = json!({"metadata": metadata, "data": data});
                self.send(Kind::Secret, name, Request::Merge(patch)).await
            }
            None => {
                let labels = json!({"app.kubernetes.io/managed-by": crate::NAME});
                let metadata = json!({"name": name, "labels": labels});
                let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data});
                self.send(Kind::Secret, "", Request::Create(secret)).await
            }
        };
        written.map(drop)
    }

    /// Deletes the Secrets that a command made for a pool or a node, now that it goes.
    pub(crate) async fn delete_secrets_of(&self, owner_kind: &str, owner: &str) -> Result<()> {
        for name in ["ssh", "files"].map(|suffix| format!("{owner_kind}-{owner}-{suffix}")) {
            let is_ours = self.view().secrets.get(&name).is_some_and(|head| {
                head.0.labels.iter().flatten().any(|(key, value)| {
                    key == "app.kubernetes.io/managed-by" && value == "geass-cli"
                })
            });
            if is_ours {
                self.delete(Kind::Secret, &name).await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn set_secret_finalizer(
        &self,
        meta: &ObjectMeta,
        finalizer: &str,
        wanted: bool,
    ) -> Result<()> {
        let Some(patch) = finalizer_patch(meta, finalizer, wanted) else { return Ok(()) };
        let name = meta.name.as_deref().unwrap_or_default();
        found(self.send(Kind::Secret, name, Request::Merge(patch)).await).map(drop)
    }
}
