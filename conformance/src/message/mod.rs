//! Requests and replies as they went over the wire. They hold secrets, so they are never shown.

pub(crate) mod calls;

use geass_host::transport::{Request, Response};
use percent_encoding::percent_decode_str;

/// A request with the cloud's own reply, if it reached the cloud.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Message {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    pub reply: Option<(u16, Vec<u8>)>,
}

impl Message {
    pub(crate) fn new(request: &Request, reply: Option<&Response>) -> Self {
        Self {
            method: request.method.clone(),
            url: request.url.clone(),
            headers: request.headers.clone(),
            body: request.body.clone(),
            reply: reply.map(|reply| (reply.status, reply.body.clone())),
        }
    }

    /// The decoded segments of the path.
    pub(crate) fn path(&self) -> Vec<String> {
        let url = self.url.split('?').next().unwrap_or_default();
        let decoded = |segment: &str| percent_decode_str(segment).decode_utf8_lossy().into_owned();
        url.split('/').skip(3).map(decoded).collect()
    }

    /// Without a trailing slash, and at the released API where it went to a preview (`v4beta`,
    /// `v1alpha1`). A recording made either way is one of the same call.
    pub(crate) fn in_plain_form(&self) -> Self {
        fn released(segment: &str) -> &str {
            let version = segment.split_once("alpha").or(segment.split_once("beta"));
            let numbered =
                |it: &&str| it.strip_prefix('v').is_some_and(|n| n.parse::<u8>().is_ok());
            version.map(|(version, _)| version).filter(numbered).unwrap_or(segment)
        }
        let (address, query) = self.url.split_once('?').unwrap_or((&self.url, ""));
        let segments: Vec<&str> = address.trim_end_matches('/').split('/').map(released).collect();
        Self { url: format!("{}?{query}", segments.join("/")), ..self.clone() }
    }

    pub(crate) fn query(&self) -> Vec<(String, String)> {
        let query = self.url.split_once('?').map_or("", |(_, query)| query);
        form_urlencoded::parse(query.as_bytes()).into_owned().collect()
    }

    /// The query and the body, read as a form.
    pub(crate) fn form(&self) -> Vec<(String, String)> {
        self.query().into_iter().chain(form_urlencoded::parse(&self.body).into_owned()).collect()
    }
}
