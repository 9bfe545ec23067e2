//! What all of Resource Manager's calls share: paths, versions, errors and pages.

use geass_sdk::http::Request;
use geass_sdk::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;

const PATIENCE: Duration = Duration::from_secs(30);

/// A type of resource, with the version of its API.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Kind(&'static str, &'static str);

pub const MACHINE: Kind = Kind("Microsoft.Compute/virtualMachines", "2024-11-01");
pub const DISK: Kind = Kind("Microsoft.Compute/disks", "2024-03-02");
pub const INTERFACE: Kind = Kind("Microsoft.Network/networkInterfaces", "2024-07-01");
pub const ADDRESS: Kind = Kind("Microsoft.Network/publicIPAddresses", "2024-07-01");
pub const FIREWALL: Kind = Kind("Microsoft.Network/networkSecurityGroups", "2024-07-01");
pub const PERMISSIONS: Kind = Kind("Microsoft.Authorization/permissions", "2022-04-01");

#[derive(Deserialize)]
pub struct Resource {
    pub id: String,
    pub name: String,
    pub location: String,
    pub etag: Option<String>,
    #[serde(default)]
    pub tags: Labels,
    #[serde(default)]
    pub properties: Value,
}

impl Resource {
    /// The property at a JSON pointer, if it is text.
    pub fn text(&self, pointer: &str) -> Option<&str> {
        self.properties.pointer(pointer)?.as_str()
    }

    pub fn provisioning(&self) -> &str {
        self.text("/provisioningState").unwrap_or_default()
    }
}

/// The connection's resource group.
pub struct Group {
    pub subscription: Api,
    pub path: String,
    /// As Kubernetes spells it. The letter case in replies varies.
    id: String,
}

impl Group {
    pub fn new() -> Result<Self> {
        let subscription = host::required_field("subscriptionId")?;
        let name = host::required_field("resourceGroup")?;
        let base = path!("https://management.azure.com/subscriptions/{}", subscription);
        let [lower_subscription, lower_name] = [&subscription, &name].map(|it| it.to_lowercase());
        Ok(Self {
            subscription: Api::new(base, explain),
            path: path!("/resourceGroups/{}", name),
            id: format!("/subscriptions/{lower_subscription}/resourceGroups/{lower_name}"),
        })
    }

    pub fn provider_id(&self, machine: &str) -> String {
        format!("azure://{}/providers/{}/{machine}", self.id, MACHINE.0)
    }

    pub fn request(&self, method: &str, Kind(kind, version): Kind, name: &str) -> Request {
        let path = format!("{}/providers/{kind}{}", self.path, path!("/{}", name));
        self.subscription.request(method, path).query("api-version", version)
    }

    pub fn get(&self, kind: Kind, name: &str) -> Result<Option<Resource>> {
        self.request("GET", kind, name).optional()
    }

    pub fn all<T: DeserializeOwned>(&self, Kind(kind, version): Kind) -> Result<Vec<T>> {
        let path = format!("{}/providers/{kind}", self.path);
        self.every(self.subscription.get(path).query("api-version", version))
    }

    /// The items on every page.
    pub fn every<T: DeserializeOwned>(&self, first: Request) -> Result<Vec<T>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Page<T> {
            value: Vec<T>,
            next_link: Option<String>,
        }

        all_pages(|link: Option<String>| {
            let request = link.map_or_else(|| first.clone(), |link| self.subscription.get(link));
            let page: Page<T> = request.json()?;
            Ok((page.value, page.next_link.filter(|link| !link.is_empty())))
        })
    }

    /// A bare PUT overwrites whatever has the name. This one only makes a new resource, or replaces
    /// the `old` one as it was read.
    pub fn put(
        &self,
        kind: Kind,
        name: &str,
        old: Option<&Resource>,
        body: &Value,
    ) -> Result<Resource> {
        let request = self.request("PUT", kind, name).json_body(body);
        let request = match old {
            Some(old) => request.header("if-match", old.etag.as_deref().unwrap_or("*")),
            None => request.header("if-none-match", "*"),
        };
        host::retry_while(PATIENCE, is_busy, || request.json())
    }

    /// Waits for a write to a network resource to end; until then nothing can refer to it.
    pub fn settled(&self, kind: Kind, mut resource: Resource) -> Result<Resource> {
        let name = resource.name.clone();
        let ended = |it: &Resource| matches!(it.provisioning(), "Succeeded" | "Failed");
        if !ended(&resource) {
            let look = || Ok(self.get(kind, &name)?.filter(ended));
            resource = host::poll(Duration::from_secs(1), PATIENCE, look)?
                .ok_or_else(|| Error::unavailable(format!("Azure is still changing {name}")))?;
        }
        match resource.provisioning() {
            "Failed" => Err(Error::unavailable(format!("Azure failed to provision {name}"))),
            _ => Ok(resource),
        }
    }
}

pub fn is_busy(error: &Error) -> bool {
    matches!(error.code.as_str(), "RetryableError" | "AnotherOperationInProgress")
}

/// The status misleads: a quota and a stock-out are 409s, and a busy resource is a 429.
pub fn kind_of(code: &str, message: &str) -> Option<ErrorKind> {
    Some(match code {
        "OperationNotAllowed" if message.contains("quota") => ErrorKind::Quota,
        "QuotaExceeded" => ErrorKind::Quota,
        _ if code.ends_with("LimitReached") => ErrorKind::Quota,
        "SkuNotAvailable" => ErrorKind::Capacity,
        _ if code.ends_with("AllocationFailed") || code.starts_with("Overconstrained") => {
            ErrorKind::Capacity
        }
        "MissingSubscriptionRegistration" | "ReadOnlyDisabledSubscription" | "ScopeLocked" => {
            ErrorKind::Permission
        }
        "RetryableError" | "AnotherOperationInProgress" | "NicReservedForAnotherVm" => {
            ErrorKind::Unavailable
        }
        "PreconditionFailed" | "NicInUse" | "PublicIPAddressCannotBeDeleted" => ErrorKind::Conflict,
        _ if code.starts_with("InUse") => ErrorKind::Conflict,
        _ => return None,
    })
}

#[derive(Deserialize)]
struct Fault {
    code: String,
    #[serde(default)]
    message: String,
    #[serde(default, deserialize_with = "de::or_default")]
    details: Vec<Value>,
}

pub fn explain(reply: &Response) -> Option<Error> {
    let Fault { code, message, details } = reply.member("error").ok()?;
    // A group that is missing says nothing certain of a machine.
    let not_found = matches!(code.as_str(), "ResourceNotFound" | "NotFound");
    let mut error = reply.refusal(&code, &message).with_not_found(not_found);
    let inner = details.iter().find_map(|detail| {
        let words = detail["message"].as_str()?;
        Some((kind_of(detail["code"].as_str()?, words)?, words))
    });
    match (kind_of(&code, &message), inner) {
        (Some(kind), _) => error.kind = kind,
        (None, Some((kind, words))) => error = error.with_kind(kind).with_advice(words),
        (None, None) => {}
    }
    // Throttling often gives its wait in words alone: "Please try again after '324' seconds."
    let seconds = message.split_once("again after '").and_then(|(_, rest)| rest.split_once('\''));
    let told = seconds.and_then(|(seconds, _)| seconds.parse().ok()).map(Duration::from_secs);
    error.retry_after = error.retry_after.or(told);
    Some(error)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn explained(status: u16, error: Value) -> Error {
        explain(&Response::new(status, json!({ "error": error }))).unwrap()
    }

    #[test]
    fn a_quota_is_known_by_its_words_or_its_details() {
        let refused =
            |words| explained(409, json!({ "code": "OperationNotAllowed", "message": words }));
        assert_eq!(refused("exceeding approved Cores quota").kind, ErrorKind::Quota);
        assert_eq!(refused("the VM is deallocated").kind, ErrorKind::Conflict);
        let details = json!([{ "code": "QuotaExceeded", "message": "no cores" }]);
        let nested = explained(400, json!({ "code": "Invalid", "details": details }));
        assert!(nested.kind == ErrorKind::Quota && nested.mentions("no cores"));
    }

    #[test]
    fn a_wait_is_read_from_the_message() {
        let message = "Please try again after '324' seconds.";
        let error =
            explained(429, json!({ "code": "ResourceRequestsThrottled", "message": message }));
        assert_eq!(error.retry_after, Some(Duration::from_secs(324)));
    }

    #[test]
    fn a_missing_group_is_not_a_missing_machine() {
        assert!(!explained(404, json!({ "code": "ResourceGroupNotFound" })).not_found);
        assert!(explained(404, json!({ "code": "NotFound" })).not_found);
    }
}
