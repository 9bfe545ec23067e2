//! The host's own requests, which trade credentials for tokens.

use geass_model::manifest::{Access, Auth};
use geass_model::{Error, ErrorKind, Result, Timestamp};
use url::Url;

use super::{Network, Traffic};
use crate::auth::{Chain, Gathered, Method, Scope, Signer, Step, Token, TokenSource};
use crate::dates;
use crate::transport::{Draft, Response, Unanswered};

struct Target<'a> {
    url: &'a Url,
    /// Whether the connection chose the origin.
    chosen: bool,
    step: Option<&'a Step>,
    signer: Option<&'a dyn Signer>,
}

impl Network {
    /// Whatever becomes of these requests, the driver's own was not sent.
    pub(super) async fn fetch_token(&self, traffic: &mut Traffic) -> Result<Token, Unanswered> {
        Ok(match self.credentials.method() {
            Method::Exchange(chain) => Box::pin(self.run_chain(chain, traffic)).await?,
            method => self.fetch_for(method, traffic).await?,
        })
    }

    async fn fetch_for(&self, method: &Method, traffic: &mut Traffic) -> Result<Token> {
        let Method::Fetch(source) = method else {
            return Err(Error::new(ErrorKind::Credentials, "this scheme has no token to fetch"));
        };
        let target =
            Target { url: source.url(), chosen: source.is_chosen(), step: None, signer: None };
        let draft = |now| source.request(now, self.secrets());
        let read = |reply: &Response, asked_at| source.read(reply, asked_at, self.secrets());
        self.post(target, draft, read, traffic).await
    }

    async fn run_chain(&self, chain: &Chain, traffic: &mut Traffic) -> Result<Token> {
        let mut gathered = chain.start(self.secrets()).await?;
        for step in &chain.steps {
            let signer = match &step.exchange.auth {
                Some(auth) => Some(self.signer(chain, auth, &mut gathered, traffic).await?),
                None => None,
            };
            let chosen = step.exchange.url.origin_field().is_some();
            let target =
                Target { url: &step.url, chosen, step: Some(step), signer: signer.as_deref() };
            let draft = step.request(&gathered)?;
            let read = |reply: &Response, asked_at| {
                step.read(reply, asked_at, (chain, &mut gathered), self.secrets())
            };
            self.post(target, |_| Ok(draft.clone()), read, traffic).await??;
        }
        let signer = self.signer(chain, &chain.auth, &mut gathered, traffic).await?;
        Ok(gathered.finish(signer))
    }

    async fn signer(
        &self,
        chain: &Chain,
        auth: &Auth,
        gathered: &mut Gathered,
        traffic: &mut Traffic,
    ) -> Result<Box<dyn Signer>> {
        Ok(match Method::within(chain, auth, gathered, self.secrets())? {
            Method::Sign(signer) => signer,
            method => gathered.absorb(self.fetch_for(&method, traffic).await?),
        })
    }

    /// Sends a request, again if that is worth it, and gives what `read` finds in the reply.
    async fn post<T>(
        &self,
        Target { url, chosen, step, signer }: Target<'_>,
        draft: impl Fn(Timestamp) -> Result<Draft>,
        mut read: impl FnMut(&Response, Timestamp) -> Option<T>,
        traffic: &mut Traffic,
    ) -> Result<T> {
        let mut retries = 0;
        loop {
            let now = self.clock.now();
            let request = self.wire.address(&draft(now)?, url, Access::Read, chosen).await;
            let mut request = request.map_err(|unanswered| unanswered.error)?;
            request.authenticated = true;
            let mut unsigned = request.clone();
            unsigned.body.clear();
            let signature = signer.map_or(Ok(Vec::new()), |signer| {
                let region = step.and_then(|step| step.region.as_deref());
                let service = step.and_then(|step| step.exchange.service.as_deref());
                signer
                    .sign(&mut request, &Scope { url, region, service, now, random: &*self.random })
            })?;
            let mut outcome = self.wire.deliver(&request).await;
            let found = outcome.as_ref().ok().and_then(|reply| read(reply, now));
            if let Ok(reply) = &mut outcome {
                tracing::debug!(status = reply.status, "asked for a token");
                // It may hold more credentials than the manifest takes from it.
                if step.is_some() && reply.status < 300 {
                    reply.body.clear();
                }
                self.secrets().strip_from(reply, &signature);
                self.observe(reply, false, traffic);
            }
            self.record(Some(unsigned.clone()), &outcome, now, true, traffic);

            let outcome = outcome.map_err(|failure| self.wire.explain(&unsigned, &failure));
            if let Some(wait) = self.backoff(&outcome, Access::Read, retries) {
                tokio::time::sleep(wait).await;
                retries += 1;
                continue;
            }
            let reply = outcome.map_err(|unanswered| unanswered.error)?;
            let wait = dates::retry_after(&reply, self.clock.now());
            return found.ok_or_else(|| {
                let mut error = match step {
                    Some(step) => step.refusal(&reply, wait),
                    None => TokenSource::refusal(&reply, wait),
                };
                error.message = self.presentable(&error.message, traffic);
                error
            });
        }
    }
}
