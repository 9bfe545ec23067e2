use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Names another object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
// A whole Kubernetes object reference is taken, and only these two fields are read.
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct Reference {
    #[serde(default)]
    pub name: String,
    /// By default, the namespace of the object that refers to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

impl Reference {
    pub fn to(name: impl Into<String>) -> Self {
        Self { name: name.into(), namespace: None }
    }

    pub fn namespace_or<'a>(&'a self, own: &'a str) -> &'a str {
        self.namespace.as_deref().filter(|namespace| !namespace.is_empty()).unwrap_or(own)
    }
}
