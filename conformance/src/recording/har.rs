//! The parts of HAR 1.2 that a recording uses.

use geass_host::transport::{Exchange, Failure, Response};
use geass_model::Timestamp;
use serde::{Deserialize, Serialize};

use super::Context;

/// They differ between runs or say nothing, and no driver needs them.
const DROPPED_HEADERS: [&str; 4] = ["content-length", "date", "host", "connection"];

/// Enough to tell whose file it is, and in which format. The rest is passed over, and not kept.
#[derive(Deserialize)]
pub(super) struct Outline {
    pub log: LogOutline,
}

#[derive(Deserialize)]
pub(super) struct LogOutline {
    #[serde(rename = "_geass")]
    pub context: Option<Format>,
}

#[derive(Deserialize)]
pub(super) struct Format {
    pub format: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Har {
    pub log: Log,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Log {
    pub version: String,
    pub creator: Creator,
    #[serde(rename = "_geass")]
    pub context: Context,
    pub entries: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Creator {
    pub name: String,
    pub version: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Entry {
    /// The call that sent it.
    #[serde(default)]
    comment: String,
    pub started_date_time: Timestamp,
    pub time: u64,
    pub request: HarRequest,
    response: HarResponse,
    #[serde(default)]
    cache: Empty,
    #[serde(default)]
    timings: Timings,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Empty {}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Timings {
    send: u64,
    wait: u64,
    receive: u64,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Pair {
    name: String,
    value: String,
}

/// What HAR requires of both a request and a response.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message {
    http_version: String,
    cookies: Vec<Pair>,
    headers: Vec<Pair>,
    headers_size: i64,
    body_size: i64,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct HarRequest {
    method: String,
    url: String,
    /// The URL has it.
    query_string: Vec<Pair>,
    #[serde(flatten)]
    message: Message,
    #[serde(skip_serializing_if = "Option::is_none")]
    post_data: Option<Content>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct HarResponse {
    /// 0 where there was no reply.
    status: u16,
    status_text: String,
    #[serde(rename = "redirectURL")]
    redirect_url: String,
    #[serde(flatten)]
    message: Message,
    content: Content,
    #[serde(rename = "_notSent", default, skip_serializing_if = "std::ops::Not::not")]
    not_sent: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Content {
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<usize>,
    mime_type: String,
    text: String,
}

impl Message {
    fn new(headers: &[(String, String)]) -> Self {
        let kept = headers.iter().filter(|(name, _)| !DROPPED_HEADERS.contains(&name.as_str()));
        let headers =
            kept.map(|(name, value)| Pair { name: name.clone(), value: value.clone() }).collect();
        Self {
            http_version: "HTTP/1.1".into(),
            cookies: Vec::new(),
            headers,
            headers_size: -1,
            body_size: -1,
        }
    }
}

impl Content {
    fn new(mime_type: Option<&str>, body: &[u8]) -> Self {
        Self {
            size: None,
            mime_type: mime_type.unwrap_or_default().into(),
            text: String::from_utf8_lossy(body).into_owned(),
        }
    }
}

impl HarRequest {
    pub(super) fn new(exchange: &Exchange) -> Self {
        let request = &exchange.request;
        Self {
            method: request.method.clone(),
            url: request.url.clone(),
            query_string: Vec::new(),
            message: Message::new(&request.headers),
            post_data: (!request.body.is_empty())
                .then(|| Content::new(request.header("content-type"), &request.body)),
        }
    }

    /// One fact on each line, for comparing.
    pub(super) fn to_text(&self) -> String {
        let mut lines = vec![format!("{} {}", self.method, self.url.replace(['?', '&'], "\n  &"))];
        lines.extend(
            self.message.headers.iter().map(|header| format!("{}: {}", header.name, header.value)),
        );
        lines.extend(self.post_data.iter().map(|body| {
            match serde_json::from_str::<serde_json::Value>(&body.text) {
                Ok(json) => format!("{json:#}"),
                Err(_) => body.text.replace('&', "\n&"),
            }
        }));
        lines.join("\n") + "\n"
    }
}

impl Entry {
    pub(super) fn new(exchange: &Exchange) -> Self {
        let nothing = Response::new(0, Vec::new(), Vec::new());
        let reply = exchange.outcome.as_ref().unwrap_or(&nothing);
        let content = Content::new(reply.header("content-type"), &reply.body);
        let time = u64::try_from(exchange.elapsed.as_millis()).unwrap_or(u64::MAX);
        Self {
            comment: exchange.operation.into(),
            started_date_time: exchange.started,
            time,
            request: HarRequest::new(exchange),
            response: HarResponse {
                status: reply.status,
                status_text: exchange
                    .outcome
                    .as_ref()
                    .err()
                    .map(ToString::to_string)
                    .unwrap_or_default(),
                redirect_url: String::new(),
                message: Message::new(&reply.headers),
                content: Content { size: Some(content.text.len()), ..content },
                not_sent: matches!(exchange.outcome, Err(Failure::NotSent(_))),
            },
            cache: Empty {},
            timings: Timings { wait: time, ..Timings::default() },
        }
    }

    pub(super) fn message(&self) -> crate::message::Message {
        let HarRequest { method, url, message, post_data, .. } = self.request.clone();
        crate::message::Message {
            method,
            url,
            headers: message.headers.into_iter().map(|it| (it.name, it.value)).collect(),
            body: post_data.map(|body| body.text.into_bytes()).unwrap_or_default(),
            reply: self.outcome().ok().map(|reply| (reply.status, reply.body)),
        }
    }

    pub(super) fn outcome(&self) -> Result<Response, Failure> {
        let HarResponse { status, status_text, message, content, not_sent, .. } = &self.response;
        match status {
            0 if *not_sent => Err(Failure::NotSent(status_text.clone())),
            0 => Err(Failure::MaybeSent(status_text.clone())),
            _ => {
                let headers = message
                    .headers
                    .iter()
                    .map(|header| (header.name.clone(), header.value.clone()));
                Ok(Response::new(*status, headers.collect(), content.text.clone().into_bytes()))
            }
        }
    }
}
