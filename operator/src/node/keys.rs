//! The Secrets of machines: the cluster's login key, and each machine's host key and request.

use geass_model::cloud_init::USER;
use geass_model::{Attempt, CreateRequest};
use geass_resources::{AddressType, CloudStatus, NodePhase};

use super::{Halt, Pass, Step};
use crate::ssh::{HostKeyCheck, KeyPair, Target};
use crate::store::SecretData;

const LOGIN_SECRET: &str = "geass-nodepool-ssh";
const PRIVATE: &str = "ssh-privatekey";
const PUBLIC: &str = "ssh-publickey";
const REQUEST: &str = "request";
const FORMAT: (&str, &str) = ("format", "1");
const SSH_PORT: u16 = 22;

fn key_pair(secret: &SecretData) -> Result<KeyPair, String> {
    let format = secret.text(&[FORMAT.0]).unwrap_or_else(|_| FORMAT.1.to_owned());
    if format != FORMAT.1 {
        let name = secret.meta.name.as_deref().unwrap_or_default();
        return Err(format!("Secret {name} was written by a newer Geass: upgrade the operator"));
    }
    let public = secret.text(&[PUBLIC])?.trim().to_owned();
    Ok(KeyPair { private: secret.text(&[PRIVATE])?, public })
}

pub(super) fn stored_request(secret: &SecretData) -> Option<CreateRequest> {
    serde_json::from_slice(secret.values.get(REQUEST)?).ok()
}

impl Pass<'_> {
    pub(super) fn host_key_secret(&self) -> String {
        format!("{}-hostkey", self.name)
    }

    /// The pair in `secret`, or a new one.
    pub(super) fn key_pair_or_new(&self, secret: Option<&SecretData>) -> Step<KeyPair> {
        let pair = secret.map_or_else(|| KeyPair::generate(&*self.operator.random), key_pair);
        pair.map_err(|why| self.hold(why))
    }

    /// The key that logs in to every machine. The first node to need it makes it.
    pub(super) async fn login_key(&self) -> Step<KeyPair> {
        let stored = self.operator.secret(LOGIN_SECRET).await?;
        let pair = self.key_pair_or_new(stored.as_ref())?;
        if stored.is_none() {
            let values = [FORMAT, (PRIVATE, &pair.private), (PUBLIC, &pair.public)];
            match self.operator.write_secret(LOGIN_SECRET, None, &values).await {
                Err(error) if error.is_conflict() => {
                    let others = self.operator.secret(LOGIN_SECRET).await?.ok_or(error)?;
                    return self.key_pair_or_new(Some(&others));
                }
                written => written?,
            }
        }
        Ok(pair)
    }

    pub(super) async fn store_request(
        &self,
        read: Option<&SecretData>,
        host_key: &KeyPair,
        request: &CreateRequest,
    ) -> Step {
        let request = serde_json::to_string(request).map_err(|why| self.hold(why.to_string()))?;
        let values =
            [FORMAT, (PRIVATE, &host_key.private), (PUBLIC, &host_key.public), (REQUEST, &request)];
        Ok(self.operator.write_secret(&self.host_key_secret(), read, &values).await?)
    }

    /// The address that the pool says to reach the machine on.
    pub(super) fn address(&self) -> Option<&str> {
        let record = self.status.cloud.as_ref()?;
        match self.node.spec.cloud.as_ref()?.address_type {
            AddressType::Public => record.public_ipv4.as_deref(),
            AddressType::Private => record.private_ipv4.as_deref(),
        }
    }

    /// There is no way to a machine that does not check its host key.
    pub(super) async fn machine_target(&self) -> Step<Target> {
        let host = self.address().ok_or_else(|| self.wait("waiting for the machine's address"))?;
        let host_key = self.existing_key(&self.host_key_secret()).await?.public;
        Ok(Target {
            host: host.to_owned(),
            port: SSH_PORT,
            user: USER.to_owned(),
            private_key: self.existing_key(LOGIN_SECRET).await?.private.into(),
            host_key: HostKeyCheck::Pinned(host_key),
        })
    }

    async fn existing_key(&self, name: &str) -> Step<KeyPair> {
        let secret = self.operator.secret(name).await?;
        let pair = secret.ok_or(format!("Secret {name} is missing")).and_then(|it| key_pair(&it));
        pair.map_err(|why| self.wait(format!("cannot log in with the host key checked: {why}")))
    }

    /// A backup keeps Secrets and drops the status. A node that has its Secret and has never been
    /// seen may have a machine, which the stored request finds again.
    pub(super) async fn recover_from_backup(&mut self) -> Result<(), Halt> {
        if self.node.spec.cloud.is_none() {
            return Ok(());
        }
        let secret = self.operator.secret(&self.host_key_secret()).await?;
        let Some(request) = secret.as_ref().and_then(stored_request) else { return Ok(()) };
        let now = self.operator.now();
        let mut record = self.new_record(&request);
        (record.written, record.attempt.sent_by) = (true, Some(now));
        self.status.cloud = Some(record);
        self.enter(NodePhase::Creating, "looking for the machine");
        self.status.install_started = true;
        if self.kubernetes_node().is_some() {
            (self.status.installed_at, self.status.ready_at) = (Some(now), Some(now));
        }
        Ok(())
    }

    pub(super) fn new_record(&self, request: &CreateRequest) -> CloudStatus {
        let mut random = [0; 16];
        self.operator.random.fill(&mut random);
        CloudStatus {
            instance_id: None,
            state: None,
            public_ipv4: None,
            private_ipv4: None,
            region: request.region.clone(),
            size: request.size.clone(),
            cluster: request.cluster.clone(),
            attempt: Attempt::new(random, self.operator.now()),
            accepted_at: None,
            written: false,
            incomplete: false,
            releasing: false,
            message: String::new(),
            access: None,
        }
    }
}
