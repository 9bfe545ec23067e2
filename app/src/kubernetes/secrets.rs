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

fn is_ours(secret: &Secret) -> bool {
    secret.labels().get(MANAGED_BY.0).is_some_and(|value| value == MANAGED_BY.1)
}

/// Its values that are text.
pub fn values(secret: &Secret) -> Values {
    let text =
        |(key, bytes): (&String, &ByteString)| Some((key.clone(), decode_text(&bytes.0).ok()?));
    secret.data.iter().flatten().filter_map(text).collect()
}

pub fn insert_values(secret: &mut Secret, values: &Values) {
    let bytes = |(key, value): (&String, &String)| (key.clone(), ByteString(value.clone().into()));
    secret.data.get_or_insert_default().extend(values.iter().map(bytes));
    if let Some(annotations) = &mut secret.metadata.annotations {
        annotations.remove(LAST_APPLIED);
    }
}

pub fn check_replaceable(secret: &Secret) -> Result<()> {
    let name = secret.name_any();
    if secret.metadata.deletion_timestamp.is_some() {
        let message = format!("the Secret {name} is being deleted; try again once it is gone");
        return Err(Error::conflict(message));
    }
    if !is_ours(secret) {
        return Err(Error::conflict(format!(
            "the Secret {name} exists, and Geass did not make it, so it is left as \
                     it is; delete it, or choose another name"
        )));
    }
    Ok(())
}

impl Kubernetes {
    /// Makes the Secret, or replaces the values of one that an earlier command made.
    pub async fn save_secret(&self, name: &str, values: &Values) -> Result<Secret> {
        if self.find::<Secret>(name).await?.is_none() {
            let labels = Some([(MANAGED_BY.0.to_owned(), MANAGED_BY.1.to_owned())].into());
            let metadata = ObjectMeta { name: Some(name.to_owned()), labels, ..Default::default() };
            let mut secret = Secret { metadata, ..Default::default() };
            insert_values(&mut secret, values);
            return self.create(&secret).await;
        }
        self.change(name, |secret: &mut Secret| {
            check_replaceable(secret)?;
            secret.data = None;
            insert_values(secret, values);
            Ok(())
        })
        .await
    }
}
