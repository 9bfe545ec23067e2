//! What a dry run would have written. Every write to the store or to Kubernetes passes through here.

use std::fmt::Display;
use std::sync::{Arc, Mutex, PoisonError};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::code::Code;
use crate::consent::{Effect, Proposal};
use crate::error::{Error, Result};

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    /// Always true: nothing was changed.
    pub dry_run: bool,
    pub changes: Vec<Change>,
    /// What the real request would need consent to.
    pub effect: Option<Effect>,
    /// The effect in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
    /// Given as the real request's `consent`, it agrees to that effect and no other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub consent: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    pub action: Action,
    /// Such as `file`, `machine` or `pool`.
    pub kind: String,
    pub name: String,
    /// The fields that would be set, or null. Of a Secret, only the keys.
    pub fields: Value,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    Delete,
}

/// Collects the changes of a dry run. The default is a real run, which collects nothing.
#[derive(Clone, Default)]
pub struct Changes(Option<Arc<Mutex<Preview>>>);

impl Changes {
    pub fn dry_run() -> Self {
        Self(Some(Arc::new(Mutex::new(Preview { dry_run: true, ..Preview::default() }))))
    }

    pub fn is_dry_run(&self) -> bool {
        self.0.is_some()
    }

    fn with<T>(&self, work: impl FnOnce(&mut Preview) -> T) -> Option<T> {
        Some(work(&mut self.0.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    pub fn preview(&self) -> Preview {
        self.with(|preview| preview.clone()).unwrap_or_default()
    }

    pub fn note(&self, action: Action, kind: &'static str, name: impl Display, fields: Value) {
        self.with(|Preview { changes, .. }| {
            let change = Change { action, kind: kind.to_owned(), name: name.to_string(), fields };
            changes.extend((!changes.contains(&change)).then_some(change));
        });
    }

    /// Ends a dry run, at a point from which the operation needs its writes to have happened.
    pub(crate) fn end_dry_run(&self) -> Result<()> {
        self.with(|_| Error::usage("the dry run ends here").code(Code::DryRunEnded))
            .map_or(Ok(()), Err)
    }

    /// Fails with the proposal, unless `consent` is its token. A dry run needs none.
    pub(crate) fn require_consent(
        &self,
        consent: Option<&str>,
        token: String,
        effect: Effect,
    ) -> Result<()> {
        let noted = self.with(|preview| {
            let words = effect.preface().into_iter().chain([effect.question()]);
            preview.question = Some(Vec::from_iter(words).join("\n"));
            (preview.effect, preview.consent) = (Some(effect.clone()), Some(token.clone()));
        });
        if noted.is_some() || consent == Some(&token) {
            return Ok(());
        }
        let proposal = Box::new(Proposal { effect, token });
        Err(Error::usage("this needs consent").code(Code::ConsentRequired(proposal)))
    }
}
