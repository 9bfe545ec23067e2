//! A change to what a pool or a node asks of its Kubernetes nodes.

use std::collections::BTreeMap;

use geass_model::cloud_init::FirstBoot;
use geass_operator::join::check_registries;
use geass_resources::{NodeOptions, Reference, Taint};
use k8s_openapi::api::core::v1::Secret;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::edit::unless_empty;
use crate::kubernetes::{Kubernetes, secrets};
use crate::machine_spec::Cloud;
use crate::{Error, Result};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct OptionsEdit {
    pub label: BTreeMap<String, String>,
    pub remove_label: Vec<String>,
    /// Each as `KEY[=VALUE]:EFFECT`.
    pub taint: Vec<String>,
    pub startup_taint: Vec<String>,
    /// Keys, of either kind of taint.
    pub remove_taint: Vec<String>,
    /// An empty value takes a flag out.
    pub kubelet: BTreeMap<String, String>,
    pub agent: BTreeMap<String, String>,
    /// The text of `registries.yaml`. An empty one takes it out.
    pub registries: Option<String>,
    /// A cloud-config or a script. An empty one takes it out.
    pub user_data: Option<String>,
}

impl OptionsEdit {
    /// `secret` is where [`Self::save_files`] puts the files.
    pub(crate) fn apply(
        &self,
        options: &mut NodeOptions,
        user_data: &mut Option<Reference>,
        secret: &str,
    ) -> Result<()> {
        options.labels.retain(|key, _| !self.remove_label.contains(key));
        options.labels.extend(self.label.clone());
        let [lasting, passing] = [&self.taint, &self.startup_taint]
            .map(|given| given.iter().map(|text| taint(text)).collect::<Result<Vec<_>>>());
        let (lasting, passing) = (lasting?, passing?);
        let stays = |old: &Taint| {
            let mut given = lasting.iter().chain(&passing);
            !self.remove_taint.contains(&old.key)
                && !given.any(|new| new.key == old.key && new.effect == old.effect)
        };
        options.taints.retain(stays);
        options.startup_taints.retain(stays);
        options.taints.extend(lasting);
        options.startup_taints.extend(passing);
        for (values, given) in
            [(&mut options.kubelet, &self.kubelet), (&mut options.agent, &self.agent)]
        {
            for (key, value) in given {
                let key = key.trim_start_matches('-').to_owned();
                values.remove(&key);
                values.extend(unless_empty(value).map(|value| (key, value)));
            }
        }
        for (reference, given) in
            [(&mut options.registries_secret_ref, &self.registries), (user_data, &self.user_data)]
        {
            if let Some(text) = given {
                *reference = unless_empty(text).map(|_| Reference::to(secret));
            }
        }
        options.check().map_err(Error::invalid)
    }

    /// A machine with a faulty file would bill, and never become a node.
    pub(crate) fn check_files(&self, cloud: Option<&Cloud>) -> Result<()> {
        let given = |text: &Option<String>| text.clone().filter(|text| !text.trim().is_empty());
        if let Some(text) = given(&self.registries) {
            check_registries(&text).map_err(|why| Error::invalid(why).in_field(&["registries"]))?;
        }
        let Some(text) = given(&self.user_data) else { return Ok(()) };
        let form =
            cloud.and_then(|it| Some(it.manifest.as_ref()?.user_data.clone())).unwrap_or_default();
        let rendered = FirstBoot::new("node".parse()?).render_with(&form, &text);
        rendered.map(drop).map_err(|why| Error::invalid(why.message).in_field(&["userData"]))
    }

    pub(crate) fn has_files(&self) -> bool {
        self.registries.is_some() || self.user_data.is_some()
    }

    /// A file that is taken out stays in the Secret, since the pool's nodes name it for their next machine.
    pub(crate) async fn save_files(&self, kubernetes: &Kubernetes, secret: &str) -> Result<()> {
        let given =
            [("registries.yaml", &self.registries), ("user-data", &self.user_data)].into_iter();
        let given = given.filter_map(|(key, text)| {
            Some((key.to_owned(), text.clone().filter(|it| !it.trim().is_empty())?))
        });
        let mut values: BTreeMap<_, _> = given.collect();
        if values.is_empty() {
            return Ok(());
        }
        for (key, text) in kubernetes.find::<Secret>(secret).await?.iter().flat_map(secrets::values)
        {
            values.entry(key).or_insert(text);
        }
        kubernetes.save_secret(secret, &values).await.map(drop)
    }
}

fn taint(text: &str) -> Result<Taint> {
    let (pair, effect) = text.trim().rsplit_once(':').ok_or_else(|| {
        Error::usage(format!("write the taint {text:?} as KEY=VALUE:NoSchedule or KEY:NoExecute"))
    })?;
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    let effect =
        Taint::EFFECTS.into_iter().find(|it| it.eq_ignore_ascii_case(effect)).unwrap_or(effect);
    Ok(Taint { key: key.to_owned(), value: value.to_owned(), effect: effect.to_owned() })
}
