//! What a service answers. It is read leniently, since each service is written by somebody else.

use geass_sdk::prelude::*;
use serde::Deserialize;

/// Only refused credentials and "slow down" mean anything; every other failure is retried.
pub fn explain(reply: &Response) -> Option<Error> {
    let body: Option<Value> = reply.json().ok();
    let places = ["/error/message", "/error", "/message", "/detail"];
    let words = places.iter().find_map(|place| body.as_ref()?.pointer(place)?.as_str());
    let error = match words {
        Some(words) => reply.refusal("", &format!("status {}: {words}", reply.status)),
        None => reply.unexplained(),
    };
    let kind = match reply.status {
        401 | 403 => ErrorKind::Credentials,
        429 => ErrorKind::Throttled,
        _ => ErrorKind::Unavailable,
    };
    Some(error.with_kind(kind).with_not_found(reply.status == 404 && body.is_some()))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WireMachine {
    #[serde(deserialize_with = "de::text")]
    id: String,
    state: Option<String>,
    #[serde(rename = "publicIPv4")]
    public_ipv4: Option<String>,
    #[serde(rename = "privateIPv4")]
    private_ipv4: Option<String>,
    region: Option<String>,
    size: Option<String>,
    #[serde(default)]
    labels: Labels,
    created_at: Option<String>,
    #[serde(rename = "providerID")]
    provider_id: Option<String>,
}

impl WireMachine {
    pub fn read(self) -> Result<Machine> {
        if self.id.is_empty() {
            return Err(Error::new(
                ErrorKind::OutcomeUnknown,
                "the service answered with a machine that has no id",
            ));
        }
        let state = match self.state.unwrap_or_default().to_ascii_lowercase().as_str() {
            "running" => State::Running,
            "stopped" => State::Stopped,
            "terminating" => State::Terminating,
            "gone" => State::Gone,
            _ => State::Pending,
        };
        Ok(Machine::new(self.id, state, self.labels)
            .region(self.region.unwrap_or_default())
            .size(self.size.unwrap_or_default())
            .public_ipv4(self.public_ipv4)
            .private_ipv4(self.private_ipv4)
            .provider_id(self.provider_id)
            .created_at(&self.created_at.unwrap_or_default()))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WireSize {
    #[serde(deserialize_with = "de::text")]
    id: String,
    vcpus: Option<u32>,
    #[serde(rename = "memoryMiB")]
    memory_mib: Option<u64>,
    #[serde(rename = "diskGB")]
    disk_gb: Option<u64>,
    hourly_price: Option<f64>,
    currency: Option<String>,
    arch: Option<String>,
    available: Option<bool>,
}

impl From<WireSize> for Size {
    fn from(size: WireSize) -> Self {
        let currency = size.currency.unwrap_or_default();
        let arch = size.arch.unwrap_or_default().to_ascii_lowercase();
        // A service that knows no price often sends a zero with no currency.
        let price = size.hourly_price.filter(|price| *price > 0.0 || !currency.is_empty());
        Size::new(size.id, size.vcpus.unwrap_or(0), size.memory_mib.unwrap_or(0))
            .disk_gb(size.disk_gb.unwrap_or(0))
            .arch(Arch::arm_if(matches!(arch.as_str(), "arm64" | "aarch64")))
            .hourly(price, &currency)
            .available(size.available.unwrap_or(true))
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WireAccount {
    pub account: Option<String>,
    pub warnings: Option<Vec<String>>,
    pub expires_at: Option<String>,
}
