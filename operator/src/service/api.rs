//! The [`Store`] of a real cluster.

use std::time::Duration;

use geass_host::transport::Boxed;
use geass_resources::{
    GeassApp, GeassCloudConnection, GeassCluster, GeassNode, GeassNodePool, GeassProject,
};
use k8s_openapi::api::admissionregistration::v1::{
    ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding,
};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1::{
    ConfigMap, Event, Namespace, Node, PersistentVolumeClaim, Pod, Secret, Service,
};
use k8s_openapi::api::networking::v1::{Ingress, NetworkPolicy};
use k8s_openapi::api::rbac::v1::RoleBinding;
use k8s_openapi::api::storage::v1::StorageClass;
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, GetParams, GroupVersionKind, ListParams, Patch,
    PatchParams, PostParams,
};
use kube::{Client, Resource};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::NAME;
use crate::store::{Address, Error, Kind, Request, Result, Store};

const TIME_LIMIT: Duration = Duration::from_secs(30);
/// Each request under way has a connection of its own, and a start wakes every node at once.
const REQUESTS_AT_ONCE: usize = 32;

pub(super) struct ApiServer {
    client: Client,
    turns: Semaphore,
}

pub(super) fn longhorn(kind: &str, plural: &str) -> ApiResource {
    ApiResource::from_gvk_with_plural(
        &GroupVersionKind::gvk("longhorn.io", "v1beta2", kind),
        plural,
    )
}

fn resource(kind: Kind) -> ApiResource {
    match kind {
        Kind::Connection => ApiResource::erase::<GeassCloudConnection>(&()),
        Kind::Cluster => ApiResource::erase::<GeassCluster>(&()),
        Kind::Member => ApiResource::erase::<GeassNode>(&()),
        Kind::Pool => ApiResource::erase::<GeassNodePool>(&()),
        Kind::Secret | Kind::BootstrapToken => ApiResource::erase::<Secret>(&()),
        Kind::ConfigMap => ApiResource::erase::<ConfigMap>(&()),
        Kind::Node => ApiResource::erase::<Node>(&()),
        Kind::Pod => ApiResource::erase::<Pod>(&()),
        Kind::Namespace => ApiResource::erase::<Namespace>(&()),
        Kind::Event => ApiResource::erase::<Event>(&()),
        Kind::CiliumNode => {
            ApiResource::from_gvk(&GroupVersionKind::gvk("cilium.io", "v2", "CiliumNode"))
        }
        Kind::LonghornNode => longhorn("Node", "nodes"),
        Kind::Project => ApiResource::erase::<GeassProject>(&()),
        Kind::App => ApiResource::erase::<GeassApp>(&()),
        Kind::Deployment => ApiResource::erase::<Deployment>(&()),
        Kind::Service => ApiResource::erase::<Service>(&()),
        Kind::Ingress => ApiResource::erase::<Ingress>(&()),
        Kind::Autoscaler => ApiResource::erase::<HorizontalPodAutoscaler>(&()),
        Kind::NetworkPolicy => ApiResource::erase::<NetworkPolicy>(&()),
        Kind::RoleBinding => ApiResource::erase::<RoleBinding>(&()),
        Kind::Claim => ApiResource::erase::<PersistentVolumeClaim>(&()),
        Kind::StorageClass => ApiResource::erase::<StorageClass>(&()),
        Kind::Policy => ApiResource::erase::<ValidatingAdmissionPolicy>(&()),
        Kind::PolicyBinding => ApiResource::erase::<ValidatingAdmissionPolicyBinding>(&()),
    }
}

/// Names come from users' resources and go into a path. One that is no name names nothing.
fn is_name(text: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= 253
        && text.starts_with(plain)
        && text.chars().all(|c| plain(c) || "-.".contains(c))
}

/// The managed fields are most of an object, and nothing reads them.
fn object(text: &str) -> serde_json::Result<Value> {
    let mut object: Value = serde_json::from_str(text)?;
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.remove("managedFields");
    }
    Ok(object)
}

fn items(text: &str) -> serde_json::Result<Value> {
    #[derive(Deserialize)]
    struct List<'a> {
        #[serde(borrow)]
        items: Option<Vec<&'a RawValue>>,
    }
    serde_json::from_str::<List<'_>>(text)?
        .items
        .iter()
        .flatten()
        .map(|it| object(it.get()))
        .collect()
}

impl ApiServer {
    pub fn new(client: Client) -> Self {
        Self { client, turns: Semaphore::new(REQUESTS_AT_ONCE) }
    }

    async fn request(&self, at: Address<'_>, request: Request) -> Result<Value> {
        let Address { kind, namespace, name } = at;
        let is_list = matches!(request, Request::List | Request::Select(_));
        let is_scoped = kind.is_namespaced() && !(is_list && namespace.is_empty());
        let needs_name = !is_list && !matches!(request, Request::Create(_));
        if (needs_name && !is_name(name)) || (is_scoped && !is_name(namespace)) {
            return Err(Error::new(404, format!("there is no {kind:?} {name:?} in {namespace:?}")));
        }
        let scope = is_scoped.then_some(namespace);
        let path = kube::core::Request::new(DynamicObject::url_path(&resource(kind), scope));
        let post = PostParams { field_manager: Some(NAME.to_owned()), ..PostParams::default() };
        let patch = PatchParams::apply(NAME);
        let built = match request {
            Request::Get => path.get(name, &GetParams::default()),
            Request::List => path.list(&ListParams::default()),
            Request::Create(body) => path.create(&post, body.to_string().into_bytes()),
            Request::Select(labels) => path.list(&ListParams::default().labels(&labels)),
            Request::Apply(body) => path.patch(name, &patch.force(), &Patch::Apply(body)),
            Request::Merge(body) => path.patch(name, &patch, &Patch::Merge(body)),
            Request::ApplyStatus(body) => {
                path.patch_subresource("status", name, &patch.force(), &Patch::Apply(body))
            }
            Request::Delete => path.delete(name, &DeleteParams::default()),
            Request::Evict => {
                let metadata = json!({"name": name, "namespace": namespace});
                let body =
                    json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata});
                path.create_subresource("eviction", name, &post, body.to_string().into_bytes())
            }
        };
        let built = built.map_err(|error| Error::new(0, error.to_string()))?;
        let _turn = self.turns.acquire().await;
        // As text, because the client logs a body that it cannot parse, and this may be a Secret.
        let text = self.client.request_text(built).await.map_err(|error| match error {
            kube::Error::Api(status) => Error::new(status.code, status.message),
            other => Error::new(0, format!("cannot reach the API server: {other}")),
        })?;
        let answer = if is_list { items(&text) } else { object(&text) };
        answer.map_err(|_| {
            Error::new(0, "the API server's answer is not the JSON that was asked for")
        })
    }
}

impl Store for ApiServer {
    fn send<'a>(&'a self, at: Address<'a>, request: Request) -> Boxed<'a, Result<Value>> {
        Box::pin(async move {
            // The wait for a turn counts too, so that no write lands later than this.
            let answer = tokio::time::timeout(TIME_LIMIT, self.request(at, request)).await;
            answer.map_err(|_| Error::new(0, "the API server did not answer within 30 seconds"))?
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;

    const NODES: Address<'_> = Address { kind: Kind::Node, namespace: "", name: "" };

    #[tokio::test(start_paused = true)]
    async fn thousands_of_requests_take_turns_and_lose_only_their_managed_fields() {
        let counts = Arc::new([0, 0].map(AtomicUsize::new));
        let seen = Arc::clone(&counts);
        let answer = async move || {
            let [open, most] = &*seen;
            most.fetch_max(open.fetch_add(1, Relaxed) + 1, Relaxed);
            tokio::time::sleep(Duration::from_millis(100)).await;
            open.fetch_sub(1, Relaxed);
            r#"{"items": [{"metadata": {"name": "a", "managedFields": [{}]}}]}"#
        };
        let api = ApiServer::new(Client::new(axum::Router::new().fallback(answer), "default"));
        let lists = (0..5000).map(|_| api.send(NODES, Request::List));
        for list in futures_util::future::join_all(lists).await {
            assert_eq!(list.unwrap(), json!([{"metadata": {"name": "a"}}]));
        }
        assert_eq!(counts[1].load(Relaxed), REQUESTS_AT_ONCE);
    }

    #[test]
    fn no_name_can_change_the_path() {
        assert!(is_name("worker-1.example"));
        for bad in ["", "..", "../kube-system/secrets/a", "a/b", "a?watch=1", "a%2fb", "a b"] {
            assert!(!is_name(bad), "{bad}");
        }
    }
}
