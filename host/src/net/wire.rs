//! Where a request goes, and getting it there: the endpoint, the address guard and the transport.

use std::net::IpAddr;
use std::sync::Arc;

use geass_model::manifest::Access;
use geass_model::{Error, ErrorKind, Result};
use url::{Position, Url};

use crate::limits::exceeded;
use crate::origin::{FORBIDDEN, PUBLIC, is_forbidden, is_private, literal_address, parse_endpoint};
use crate::transport::{
    Draft, Failure, HttpTransport, Request, Resolver, Response, Tls, Transport, Unanswered,
};
use crate::{ConnectionConfig, Limits};

pub(super) struct Wire {
    transport: Arc<dyn Transport>,
    resolver: Arc<dyn Resolver>,
    endpoint: Option<Url>,
    limits: Limits,
}

impl Wire {
    pub(super) fn new(config: &ConnectionConfig, tls: &Tls) -> Result<Self> {
        let real = || Arc::new(HttpTransport::with(tls.clone())) as Arc<dyn Transport>;
        let transport = config.transport.clone().unwrap_or_else(real);
        Ok(Self {
            transport: config.interposer.iter().fold(transport, |inner, wrap| wrap(inner)),
            resolver: Arc::clone(&config.resolver),
            endpoint: config.endpoint.as_deref().map(parse_endpoint).transpose()?,
            limits: config.limits.clone(),
        })
    }

    /// The request as it will go out, still without credentials. `chosen` says that its origin is the
    /// connection's choice, not the manifest's.
    pub(super) async fn address(
        &self,
        draft: &Draft,
        url: &Url,
        access: Access,
        chosen: bool,
    ) -> Result<Request, Unanswered> {
        let mut request = Request::new(&draft.method, url.as_str());
        request
            .headers
            .push(("host".into(), url[Position::BeforeHost..Position::AfterPort].into()));
        request.headers.extend_from_slice(&draft.headers);
        if !draft.body.is_empty() || matches!(draft.method.as_str(), "POST" | "PUT" | "PATCH") {
            request.headers.push(("content-length".into(), draft.body.len().to_string()));
        }
        request.body.clone_from(&draft.body);
        request.access = access;
        request.max_reply_bytes = self.limits.reply_bytes;
        if let Some(endpoint) = &self.endpoint {
            let base = endpoint.as_str().trim_end_matches('/');
            request.destination = format!("{base}{}", &url[Position::BeforePath..]);
            request.addresses = Some(self.resolve_allowed(endpoint).await?);
        } else if chosen {
            request.addresses = Some(self.resolve_allowed(url).await?);
        }
        Ok(request)
    }

    async fn resolve_allowed(&self, url: &Url) -> Result<Vec<IpAddr>, Unanswered> {
        let name = url.host_str().unwrap_or_default();
        let addresses = match literal_address(url) {
            Some(address) => vec![address],
            None => tokio::time::timeout(self.limits.request_timeout, self.resolver.resolve(name))
                .await
                .unwrap_or_else(|elapsed| Err(elapsed.into()))
                .map_err(|why| {
                    Error::new(ErrorKind::Unavailable, format!("cannot find {name}: {why}"))
                })?,
        };
        let denied = |why: String| Err(Error::new(ErrorKind::Denied, why).into());
        if let Some(address) = addresses.iter().find(|address| is_forbidden(**address)) {
            return denied(format!("{name} leads to {address}, {FORBIDDEN}"));
        }
        let plain_endpoint = self.endpoint.is_some() && url.scheme() == "http";
        if plain_endpoint && !addresses.iter().all(|address| address.to_canonical().is_loopback()) {
            return denied(format!("the endpoint is plain HTTP, and {name} is not on loopback"));
        }
        if url.scheme() == "http"
            && let Some(address) = addresses.iter().find(|address| !is_private(**address))
        {
            return denied(format!("{name} leads to {address}, {PUBLIC}"));
        }
        Ok(addresses)
    }

    pub(super) async fn deliver(&self, request: &Request) -> Result<Response, Failure> {
        let timeout = self.limits.request_timeout;
        match tokio::time::timeout(timeout, self.transport.send(request)).await {
            Ok(Ok(reply)) if reply.body.len() > self.limits.reply_bytes => Err(Failure::TooLarge),
            Ok(outcome) => outcome,
            Err(_) => Err(Failure::MaybeSent(format!("timed out after {timeout:?}"))),
        }
    }

    pub(super) fn explain(&self, request: &Request, failure: &Failure) -> Unanswered {
        let place = request.destination.split('?').next().unwrap_or_default();
        let error = match failure {
            Failure::TooLarge => exceeded(
                &format!("the reply from {place} is too large"),
                "reply_bytes",
                self.limits.reply_bytes,
            ),
            _ => {
                Error::new(ErrorKind::Unavailable, format!("{} {place}: {failure}", request.method))
            }
        };
        Unanswered { maybe_sent: !matches!(failure, Failure::NotSent(_)), error }
    }
}
