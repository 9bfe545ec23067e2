//! Stops the operator's writes at the API server, with an admission webhook.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::https::IDENTITY;
use crate::{TestCluster, kind, wait_until};

const PORT: u16 = 9443;
const OPERATOR: &str = "system:serviceaccount:geass-system:geass-operator";

impl TestCluster {
    /// `allows` sees the `AdmissionRequest` of each write that the operator makes to a GeassNode, a
    /// Node or a Secret, and of each eviction, before it takes effect. Once for a cluster.
    pub fn intercept_writes(&self, allows: impl Fn(&Value) -> bool + Send + Sync + 'static) {
        let is_called = Arc::new(AtomicBool::new(false));
        let called = is_called.clone();
        IDENTITY.serve(("127.0.0.1", PORT), move |exchange| {
            called.store(true, Ordering::Relaxed);
            let mut review: Value = serde_json::from_str(&exchange.body)?;
            let request = review["request"].take();
            let allowed = request["userInfo"]["username"] != OPERATOR || allows(&request);
            review["response"] = json!({"uid": request["uid"], "allowed": allowed});
            exchange.reply(200, &review.to_string())
        });
        let webhook = json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration", "metadata": {"name": "test-cluster"},
            "webhooks": [{
                "name": "test-cluster.geass.dev", "admissionReviewVersions": ["v1"],
                "sideEffects": "None", "timeoutSeconds": 30,
                "clientConfig": {
                    "url": format!("https://127.0.0.1:{PORT}/"),
                    "caBundle": STANDARD.encode(&IDENTITY.authority_pem),
                },
                "rules": [{
                    "apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"],
                    "resources": [
                        "geassnodes", "geassnodes/status", "nodes", "secrets", "pods/eviction",
                    ],
                }],
            }],
        });
        self.api.apply(&webhook.to_string()).expect("a webhook");
        wait_until("the API server to call the webhook", || {
            let secret = json!({"metadata": {"name": "trial"}});
            self.api.request("POST", &format!("{}?dryRun=All", kind::SECRET.0), Some(secret)).ok();
            is_called.load(Ordering::Relaxed)
        });
    }
}
