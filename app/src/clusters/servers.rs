//! The servers: their machines, their firewall, the login to them, and K3s on them.

use std::net::IpAddr;
use std::time::Duration;

use futures_util::future::join_all;
use geass_machines::address;
use geass_model::cloud_init::USER;
use geass_model::firewall::{Firewall, FirewallRequest, Rule};
use geass_model::{Cidr, CreateRequest, ErrorKind, Machine, State, nftables};
use geass_operator::join::{K3sServer, ServerSetUp};
use geass_operator::ssh::{self, Failure, HostKeyCheck, KeyPair, Russh, Ssh, Step, Target};
use tokio::time::{Instant, sleep};

use super::record::{Cluster, Record, Server, ServerMachine};
use super::spec::ExistingServer;
use crate::machines::{Machines, Order, Until};
use crate::store::ClusterFile;
use crate::{Error, Kind, Result, files};

const FIREWALL: &str = "servers";
const MACHINE_LIMIT: Duration = Duration::from_secs(20 * 60);
const FIRST_BOOT_LIMIT: Duration = Duration::from_secs(10 * 60);
const MAX_KEY_FILE_BYTES: u64 = 1 << 20;

impl Server {
    /// Says which server a failure is of.
    pub(super) fn failed(&self) -> impl Fn(Failure) -> Error {
        |failure| Error::new(ErrorKind::Unavailable, format!("{}: {failure}", self.name))
    }
}

impl ExistingServer {
    /// Nothing is sent to a server whose host key the user has not given.
    async fn target(&self) -> Result<Target> {
        let read = |path: &std::path::Path| {
            files::read_text(path, MAX_KEY_FILE_BYTES)
                .map_err(|why| Error::invalid(format!("cannot use {}: {why}", path.display())))
        };
        let target = Target {
            host: self.address.clone(),
            port: self.ssh_port.map_or(22, Into::into),
            user: self.ssh_user.clone().unwrap_or_else(|| "root".to_owned()),
            private_key: read(&self.ssh_key_file)?.into(),
            host_key: match (&self.known_hosts_file, &self.host_key_fingerprint) {
                (Some(path), _) => HostKeyCheck::KnownHosts(read(path)?),
                (None, Some(fingerprint)) => HostKeyCheck::Fingerprint(fingerprint.clone()),
                (None, None) => HostKeyCheck::Unchecked,
            },
        };
        if target.host_key != HostKeyCheck::Unchecked {
            return Ok(target);
        }
        let session = Russh.connect(&target).await;
        let session = session.map_err(|it| Error::new(ErrorKind::Unavailable, it.message))?;
        let shown = session.host_key().as_deref().and_then(ssh::fingerprint).unwrap_or_default();
        Err(Error::invalid(format!(
            "{} shows the host key {shown}. If `ssh-keygen -lf` on the server prints the same, give \
             it as `hostKeyFingerprint`; or give `knownHostsFile`",
            self.address
        ))
        .fields(&["hostKeyFingerprint", "knownHostsFile"]))
    }
}

impl Record {
    /// With the host key that its machine is to have.
    pub(super) async fn target(&self, server: &Server) -> Result<(Target, Option<KeyPair>)> {
        if let Some(existing) = &self.spec.servers.existing {
            return Ok((existing.target().await?, None));
        }
        let missing = || Error::conflict(format!("{} has no machine yet", server.name));
        let machine = server.machine.as_ref().ok_or_else(missing)?;
        let wanted = self.ssh_key.host_key_after(&machine.first_host_key);
        let wanted = wanted.map_err(|why| Error::new(Kind::System, why))?;
        let known = machine.host_key.as_ref().unwrap_or(&machine.first_host_key);
        let target = Target {
            host: machine.address.to_string(),
            port: 22,
            user: USER.to_owned(),
            private_key: self.ssh_key.private.clone().into(),
            host_key: HostKeyCheck::Pinned(vec![known.clone(), wanted.public.clone()]),
        };
        Ok((target, Some(wanted)))
    }

    pub(super) async fn log_in(&self, server: &Server) -> Result<K3sServer<'_>> {
        let (target, _) = self.target(server).await?;
        let session = ssh::with_either_key(&Russh, &target, self.previous_ssh_key.as_ref()).await;
        Ok(K3sServer {
            session: session.map_err(server.failed())?,
            identity: self.identity.as_str(),
            secrets: vec![self.token.clone().into(), self.agent_token.clone().into()],
        })
    }

    fn order(&self, server: &Server) -> Result<Order> {
        let (spec, size) = (&self.spec, server.size.as_deref().unwrap_or_default());
        let mut request = CreateRequest::new(server.name.clone(), self.identity.clone(), size);
        (request.region, request.image) = (spec.region.clone(), spec.image.clone());
        (request.settings, request.private_address) = (spec.settings.clone(), spec.is_private());
        request.authorized_keys = vec![self.ssh_key.public.clone()];
        let firewall = Firewall { name: Some(FIREWALL.parse()?), rules: spec.rules(&[]) };
        Ok(Order { node_firewall: Some(firewall), ..Order::new(request) })
    }

    /// A server that has run K3s is never made again: the new one would begin another cluster.
    async fn machine(&self, cloud: &Machines, server: &Server) -> Result<(Machine, ServerMachine)> {
        let name = &server.name;
        if let Some(known) = server.machine.clone().filter(|_| server.version.is_some()) {
            let machine = cloud.get(&mut cloud.by_id(&self.identity, &known.id).await?).await?;
            if machine.state != State::Running {
                let message = format!("{name} is {}, and holds the cluster's data", machine.state);
                return Err(Error::conflict(message));
            }
            return Ok((machine, known));
        }
        let made =
            cloud.create(&self.order(server)?, Until::Running, MACHINE_LIMIT, &|| true).await?;
        let (machine, entry) = (made.machine, made.entry);
        let unusable = || Error::conflict(format!("{name} has no address or no host key"));
        let address = address(&entry.request, &machine).ok_or_else(unusable)?;
        let first_host_key = entry.host_key.ok_or_else(unusable)?.public;
        let earlier = server.machine.as_ref().filter(|it| it.first_host_key == first_host_key);
        let host_key = earlier.and_then(|it| it.host_key.clone());
        let id = machine.id.clone();
        Ok((machine, ServerMachine { id, address, first_host_key, host_key }))
    }
}

impl Cluster {
    /// Makes the machines that are missing, and gives all of them.
    pub(super) async fn buy_servers(&mut self, cloud: &Machines) -> Result<Vec<Machine>> {
        if self.record.spec.servers.existing.is_some() {
            return Ok(Vec::new());
        }
        self.report("creating the servers");
        // No create is dropped halfway because another has failed.
        let all = self.record.servers.iter().map(|it| self.record.machine(cloud, it));
        let (machines, known): (_, Vec<_>) =
            join_all(all).await.into_iter().collect::<Result<_>>()?;
        self.record.servers.iter_mut().zip(known).for_each(|(it, known)| it.machine = Some(known));
        self.save().map(|()| machines)
    }

    /// Lets the servers reach each other, which needs their addresses. Gives the rules.
    pub(super) async fn open_firewall(
        &self,
        cloud: &Machines,
        machines: &[Machine],
    ) -> Result<Vec<Rule>> {
        let spec = &self.record.spec;
        let addresses = machines.iter().flat_map(|it| [it.public_ipv4, it.private_ipv4]).flatten();
        let addresses = addresses.map(|address| Cidr::from(IpAddr::from(address)));
        let rules = spec.rules(&Vec::from_iter(addresses));
        if cloud.connection.manifest().firewall.is_some() && !machines.is_empty() {
            self.report("updating the servers' firewall");
            let firewall = Firewall { name: Some(FIREWALL.parse()?), rules: rules.clone() };
            let mut request = FirewallRequest::new(self.record.identity.clone(), firewall);
            (request.region, request.settings) = (spec.region.clone(), spec.settings.clone());
            request.machines = machines.iter().map(|it| it.id.clone()).collect();
            cloud.patiently("the firewall", || cloud.connection.apply_firewall(&request)).await?;
        }
        Ok(rules)
    }

    /// Waits for each machine's first boot. Others can read its user data, so the host key in that is
    /// replaced before any secret is sent.
    pub(super) async fn secure_servers(
        &mut self,
        cloud: &Machines,
        machines: &[Machine],
        rules: &[Rule],
    ) -> Result<()> {
        let (manifest, spec) = (cloud.connection.manifest(), self.record.spec.clone());
        for (index, machine) in machines.iter().enumerate() {
            let server = self.record.servers[index].clone();
            if server.version.is_some() {
                continue;
            }
            self.report(format!("{}: waiting for its first boot", server.name));
            let host_key = self.replace_first_host_key(&server).await?;
            self.note_host_key(index, host_key)?;
            let login = self.record.log_in(&self.record.servers[index]).await?;
            login.wait_for_first_boot().await.map_err(server.failed())?;
            if let Some(filter) =
                manifest.node_filter(&spec.settings, machine.private_ipv4.is_some())
            {
                let ruleset = manifest.ruleset(Some(filter), rules, spec.is_private());
                let step = Step::new("update-packet-rules", 5, nftables::update_script());
                login.run(step.reading(ruleset)).await.map_err(server.failed())?;
            }
        }
        Ok(())
    }

    async fn replace_first_host_key(&self, server: &Server) -> Result<Option<KeyPair>> {
        let (target, Some(wanted)) = self.record.target(server).await? else { return Ok(None) };
        let deadline = Instant::now() + FIRST_BOOT_LIMIT;
        let replace = async || {
            ssh::with_host_key(&Russh, Russh.connect(&target).await?, &target, None, &wanted).await
        };
        loop {
            match replace().await {
                Err(failure) if failure.unreachable && Instant::now() < deadline => {
                    self.report(format!("{}: waiting for SSH: {failure}", server.name));
                    sleep(Duration::from_secs(1)).await;
                }
                ended => break ended.map(drop).map_err(server.failed())?,
            }
        }
        Ok(Some(wanted))
    }

    /// From now on no other is accepted. The user's own `ssh` gets the same keys.
    pub(super) fn note_host_key(&mut self, index: usize, key: Option<KeyPair>) -> Result<()> {
        let machine = self.record.servers.get_mut(index).and_then(|it| it.machine.as_mut());
        machine.into_iter().for_each(|it| it.host_key = key.as_ref().map(|key| key.public.clone()));
        let machines = self.record.servers.iter().filter_map(|it| it.machine.as_ref());
        let lines =
            machines.filter_map(|it| Some(format!("{} {}\n", it.address, it.host_key.as_ref()?)));
        self.files.write(ClusterFile::KnownHosts, &lines.collect::<String>())?;
        self.files.write(ClusterFile::SshKey, &self.record.ssh_key.private)?;
        self.save()
    }

    /// One at a time: etcd takes one new member at once. The others get the first one's release.
    pub(super) async fn install_k3s(&mut self, rules: &[Rule]) -> Result<()> {
        for index in 0..self.record.servers.len() {
            let (record, server) = (&self.record, &self.record.servers[index]);
            if server.version.is_some() {
                continue;
            }
            self.report(format!("{}: installing K3s", server.name));
            let first = record.servers.first().filter(|_| index > 0);
            let set_up = ServerSetUp {
                node_name: server.name.to_string(),
                token: record.token.clone().into(),
                agent_token: record.agent_token.clone().into(),
                join_url: first.and_then(|it| record.url(it)),
                host: record.host(server).unwrap_or_default(),
                is_private: record.spec.is_private(),
                version: record.version.clone(),
                rules: rules.to_vec(),
            };
            let version = record.log_in(server).await?.install(&set_up).await;
            let version = Some(version.map_err(server.failed())?);
            (self.record.servers[index].version, self.record.version) = (version.clone(), version);
            self.save()?;
        }
        Ok(())
    }
}
