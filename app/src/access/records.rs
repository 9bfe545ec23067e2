//! A Secret with one JSON record under each key.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use geass_model::{ErrorKind, decode_text};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::{App, Kind, Result};

pub struct Records<T>(&'static str, PhantomData<fn() -> T>);

impl<T: Clone + PartialEq + Serialize + DeserializeOwned> Records<T> {
    pub const fn named(secret: &'static str) -> Self {
        Self(secret, PhantomData)
    }

    /// A record that cannot be read lets nobody in.
    fn parse(secret: &Secret) -> BTreeMap<String, T> {
        let record = |(key, value): (&String, &ByteString)| {
            Some((key.clone(), serde_json::from_str(&decode_text(&value.0).ok()?).ok()?))
        };
        secret.data.iter().flatten().filter_map(record).collect()
    }

    pub async fn read(&self, app: &App) -> Result<BTreeMap<String, T>> {
        Ok(app
            .kubernetes()
            .await?
            .find(self.0)
            .await?
            .as_ref()
            .map(Self::parse)
            .unwrap_or_default())
    }

    /// `edit` runs again if somebody else wrote first. Records that it leaves stay as they are.
    pub async fn change(
        &self,
        app: &App,
        mut edit: impl FnMut(&mut BTreeMap<String, T>) -> Result<()> + Send,
    ) -> Result<()> {
        let mut edit = |secret: &mut Secret| {
            let before = Self::parse(secret);
            let mut after = before.clone();
            edit(&mut after)?;
            let data = secret.data.get_or_insert_default();
            data.retain(|key, _| after.contains_key(key) || !before.contains_key(key));
            let changed = after.into_iter().filter(|(key, it)| before.get(key) != Some(it));
            data.extend(changed.map(|(key, it)| (key, ByteString(json!(it).to_string().into()))));
            Ok(())
        };
        let kubernetes = app.kubernetes().await?;
        if kubernetes.find::<Secret>(self.0).await?.is_none() {
            let mut secret = Secret::default();
            secret.metadata.name = Some(self.0.to_owned());
            edit(&mut secret)?;
            match kubernetes.create(&secret).await {
                Err(error) if error.kind == Kind::Call(ErrorKind::Conflict) => {}
                made => return made.map(drop),
            }
        }
        kubernetes.change(self.0, edit).await.map(drop)
    }
}
