use std::collections::BTreeMap;

use geass_model::decode_text;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::ObjectMeta;

use super::Kubernetes;
use crate::error::{Error, Result};

/// Marks a Secret that a command made, and that one may therefore replace or delete.
const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "geass-cli");
/// `kubectl apply` keeps a copy of the Secret here, which must not outlast its values.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

type Values = BTreeMap<String, String>;

pub fn is_ours(secret: &Secret) -> bool {
    secret.labels().get(MANAGED_BY.0).is_some_and(|value| value == MANAGED_BY.1)
}

pub fn values(secret: &Secret) -> Result<Values> {
    let text = |(key, bytes): (&String, &ByteString)| match decode_text(&bytes.0) {
        Ok(text) => Ok((key.clone(), text)),
        Err(_) => {
            Err(Error::invalid(format!("{key} in the Secret {} is not text", secret.name_any())))
        }
    };
    secret.data.iter().flatten().map(text).collect()
}

pub fn set_values(secret: &mut Secret, values: &Values) {
    let bytes = |(key, value): (&String, &String)| (key.clone(), ByteString(value.clone().into()));
    secret.data = Some(values.iter().map(bytes).collect());
    if let Some(annotations) = &mut secret.metadata.annotations {
        annotations.remove(LAST_APPLIED);
    }
}

impl Kubernetes {
    /// Makes the Secret, or replaces the values of one that an earlier command made.
    pub async fn save_secret(&self, name: &str, values: &Values) -> Result<Secret> {
        if self.find::<Secret>(name).await?.is_none() {
            let labels = Some([(MANAGED_BY.0.to_owned(), MANAGED_BY.1.to_owned())].into());
            let metadata = ObjectMeta { name: Some(name.to_owned()), labels, ..Default::default() };
            let mut secret = Secret { metadata, ..Default::default() };
            set_values(&mut secret, values);
            return self.create(&secret).await;
        }
        self.change(name, |secret: &mut Secret| {
            if secret.metadata.deletion_timestamp.is_some() {
                let message =
                    format!("the Secret {name} is being deleted; try again once it is gone");
                return Err(Error::conflict(message));
            }
            if !is_ours(secret) {
                return Err(Error::conflict(format!(
                    "the Secret {name} exists, and this command did not make it, so it is left as \
                     it is; delete it, or choose another name"
                )));
            }
            set_values(secret, values);
            Ok(())
        })
        .await
    }
}
