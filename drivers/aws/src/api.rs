//! The query protocol of EC2 and STS: forms in, XML out.

use std::fmt::Display;

use geass_sdk::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::xml;

/// One action with its parameters.
#[derive(Clone)]
#[must_use]
pub struct Call {
    api: Api,
    action: &'static str,
    parameters: Vec<(String, String)>,
    filters: u32,
    tagged: u32,
}

pub fn ec2(region: &str, action: &'static str) -> Call {
    Call::new("ec2", region, action).with("Version", "2016-11-15")
}

pub fn sts(region: &str, action: &'static str) -> Call {
    Call::new("sts", region, action).with("Version", "2011-06-15")
}

impl Call {
    fn new(service: &str, region: &str, action: &'static str) -> Self {
        let api = Api::new(format!("https://{service}.{region}.amazonaws.com"), explain);
        Self { api, action, parameters: Vec::new(), filters: 0, tagged: 0 }.with("Action", action)
    }

    pub fn with(mut self, name: impl Into<String>, value: impl Display) -> Self {
        self.parameters.push((name.into(), value.to_string()));
        self
    }

    pub fn with_if(self, name: &str, value: Option<impl Display>) -> Self {
        value.into_iter().fold(self, |call, value| call.with(name, value))
    }

    pub fn filter(self, name: &str, value: impl Display) -> Self {
        self.filter_any(name, &[value])
    }

    pub fn filter_any(mut self, name: &str, values: &[impl Display]) -> Self {
        self.filters += 1;
        let filter = format!("Filter.{}", self.filters);
        let call = self.with(format!("{filter}.Name"), name);
        values
            .iter()
            .zip(1..)
            .fold(call, |call, (value, n)| call.with(format!("{filter}.Value.{n}"), value))
    }

    pub fn filter_by_tags(self, labels: &Labels) -> Self {
        labels.iter().fold(self, |call, (key, value)| call.filter(&format!("tag:{key}"), value))
    }

    /// Tags what the action makes of that type.
    pub fn tag(mut self, resource_type: &str, labels: &Labels) -> Self {
        self.tagged += 1;
        let tags = format!("TagSpecification.{}", self.tagged);
        let call = self.with(format!("{tags}.ResourceType"), resource_type);
        labels.iter().zip(1..).fold(call, |call, ((key, value), n)| {
            call.with(format!("{tags}.Tag.{n}.Key"), key)
                .with(format!("{tags}.Tag.{n}.Value"), value)
        })
    }

    pub fn send<T: DeserializeOwned>(&self) -> Result<T> {
        let reply = self.api.request("POST", "/").form_body(self.parameters.clone()).send()?;
        let (_, content) = xml::parse(&reply)
            .filter(|(root, _)| root.strip_suffix("Response") == Some(self.action))
            .ok_or_else(|| self.unreadable("it is not that action's XML"))?;
        T::deserialize(content).map_err(|error| self.unreadable(error))
    }

    /// The items of `set` on every page.
    pub fn every<T: DeserializeOwned>(&self, set: &str) -> Result<Vec<T>> {
        all_pages(|token: Option<String>| {
            let page: Value = self.clone().with_if("NextToken", token).send()?;
            let items = Option::<Vec<T>>::deserialize(&page[set]);
            let items = items.map_err(|error| self.unreadable(error))?.unwrap_or_default();
            Ok((items, page["nextToken"].as_str().map(str::to_owned)))
        })
    }

    fn unreadable(&self, why: impl Display) -> Error {
        let is_read = self.action.starts_with("Describe") || self.action.starts_with("Get");
        let kind = if is_read { ErrorKind::Unavailable } else { ErrorKind::OutcomeUnknown };
        Error::new(kind, format!("the reply to {} cannot be read: {why}", self.action))
    }
}

#[derive(Deserialize)]
pub struct Tag {
    key: String,
    #[serde(default)]
    value: String,
}

pub fn labels_of(tags: &[Tag]) -> Labels {
    tags.iter().map(|tag| (&tag.key, &tag.value)).collect()
}

/// Adds the cure to a refusal of an action that machines can do without.
pub fn needing(action: &str) -> impl Fn(Error) -> Error {
    move |error| match error.kind {
        ErrorKind::Permission => error.with_advice(format!("allow {action} in the key's policy")),
        _ => error,
    }
}

/// The status misleads: throttling is a 503, a stock-out a 500, and "not found" a 400.
pub fn kind_of(code: &str) -> Option<ErrorKind> {
    Some(match code {
        "AuthFailure"
        | "InvalidClientTokenId"
        | "SignatureDoesNotMatch"
        | "RequestExpired"
        | "ExpiredToken"
        | "IncompleteSignature" => ErrorKind::Credentials,
        "UnauthorizedOperation"
        | "AccessDenied"
        | "OptInRequired"
        | "Blocked"
        | "PendingVerification"
        | "OperationNotPermitted" => ErrorKind::Permission,
        _ if code.starts_with("AuthFailure.") => ErrorKind::Permission,
        "RequestLimitExceeded" | "Throttling" => ErrorKind::Throttled,
        "MaxSpotInstanceCountExceeded" => ErrorKind::Quota,
        _ if code.ends_with("LimitExceeded") => ErrorKind::Quota,
        "Unsupported"
        | "UnfulfillableCapacity"
        | "SpotMaxPriceTooLow"
        | "SpotInstanceTermination"
        | "SpotInstanceShutdown" => ErrorKind::Capacity,
        _ if code.starts_with("Insufficient") => ErrorKind::Capacity,
        _ if code.starts_with("Idempotent") || code.ends_with(".Duplicate") => ErrorKind::Conflict,
        "IncorrectInstanceState" | "IncorrectState" => ErrorKind::Unavailable,
        _ => return None,
    })
}

fn explain(reply: &Response) -> Option<Error> {
    let (_, content) = xml::parse(reply)?;
    let fault = content.pointer("/Errors/Error").or(content.get("Error"))?;
    let (code, message) = (fault["Code"].as_str()?, fault["Message"].as_str().unwrap_or_default());
    // The encoded part runs to a thousand characters, and only an administrator can decode it.
    let message = message.split(" Encoded authorization failure").next().unwrap_or(message);
    let error = reply.refusal(code, message).with_not_found(code.ends_with(".NotFound"));
    Some(match (code, kind_of(code)) {
        ("AuthFailure", _) if error.mentions("not authorized for image") => {
            error.with_kind(ErrorKind::Permission)
        }
        ("AuthFailure.ServiceLinkedRoleCreationNotPermitted", _) => {
            error.with_kind(ErrorKind::Permission).with_advice(
                "have an administrator run `aws iam create-service-linked-role \
                 --aws-service-name spot.amazonaws.com` once",
            )
        }
        (_, Some(kind)) => error.with_kind(kind),
        (_, None) => error,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_code_decides_the_kind_and_not_the_status() {
        for (status, code, message, kind) in [
            (401, "AuthFailure", "bad key", ErrorKind::Credentials),
            (400, "AuthFailure", "Not authorized for images: [ami-1]", ErrorKind::Permission),
            (400, "AuthFailure.ServiceLinkedRoleCreationNotPermitted", "", ErrorKind::Permission),
            (503, "RequestLimitExceeded", "", ErrorKind::Throttled),
            (400, "VcpuLimitExceeded", "", ErrorKind::Quota),
            (500, "InsufficientInstanceCapacity", "", ErrorKind::Capacity),
            (400, "Unsupported", "", ErrorKind::Capacity),
            (500, "InternalError", "", ErrorKind::Unavailable),
        ] {
            let error = format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>");
            let body = format!("<Response><Errors>{error}</Errors></Response>");
            assert_eq!(explain(&Response::new(status, body)).unwrap().kind, kind, "{code}");
        }
    }
}
