//! Firewalls as desired state: the calls, and the packets by which they are judged.

use std::time::Duration;

use geass_model::firewall::{Firewall, FirewallRequest, PortRange, Rule};
use geass_model::manifest::FirewallLimits;
use geass_model::{Deletion, Machine, Result};
use serde_json::json;

use super::node::name;
use super::{Harness, Node};
use crate::verdict::{Expect, Verdict, describe, ensure, failed, skipped};

/// Ports, such as `443` or `53/udp`, and a network or an address.
pub(crate) type Flow<'a> = (&'a str, &'a str);

pub(crate) fn rules(flows: &[Flow]) -> Verdict<Vec<Rule>> {
    let rule = |(ports, source): &Flow| Ok(Rule::new(ports.parse()?, source.parse()?));
    flows.iter().map(rule).collect::<Result<_>>().must("reading a rule")
}

impl Node {
    /// Its firewall with these rules, and these machines behind it.
    pub(crate) fn firewall(&self, rules: Vec<Rule>, machines: &[&Machine]) -> FirewallRequest {
        let name = self.request.firewall.as_ref().and_then(|firewall| firewall.name.clone());
        let mut request =
            FirewallRequest::new(self.request.cluster.clone(), Firewall { name, rules });
        request.region.clone_from(&self.request.region);
        request.settings.clone_from(&self.request.settings);
        request.machines = machines.iter().map(|machine| machine.id.clone()).collect();
        request
    }
}

impl Harness {
    pub(crate) fn needs_firewalls(&self) -> Verdict<&FirewallLimits> {
        let Some(limits) = &self.manifest().firewall else {
            return skipped("the driver cannot change firewalls: its manifest has no `[firewall]`");
        };
        self.needs(&["probe"]).map(|()| limits)
    }

    /// A node whose request names a firewall.
    pub(crate) fn node_behind(
        &self,
        role: &str,
        firewall: &str,
        rules: Vec<Rule>,
    ) -> Verdict<Node> {
        let mut node = self.node(role)?;
        node.request.firewall = Some(Firewall { name: Some(name(firewall)?), rules });
        self.write_user_data(&mut node);
        Ok(node)
    }

    /// Clouds take up to a few minutes to apply rules.
    pub(crate) async fn let_rules_apply(&self) {
        self.pause(Duration::from_secs(180)).await;
    }

    pub(crate) async fn apply_once(&self, request: &FirewallRequest) -> Result<()> {
        self.once(self.connection().apply_firewall(request)).await
    }

    pub(crate) async fn apply(&self, request: &FirewallRequest) -> Verdict {
        self.patiently(async || self.apply_once(request).await).await.must("apply")
    }

    /// One apply, which may fail for now. True if it succeeded. What is `kept` is open after it.
    pub(crate) async fn try_apply(
        &self,
        request: &FirewallRequest,
        node: &Node,
        kept: &[Flow<'_>],
    ) -> Verdict<bool> {
        let outcome = self.apply_once(request).await;
        self.probe_flows(node, false, kept, &[]).await?;
        match outcome {
            Ok(()) => Ok(true),
            Err(error) if error.kind.is_temporary() => {
                self.pause(error.retry_after.unwrap_or(Duration::from_secs(1))).await;
                Ok(false)
            }
            Err(error) => failed("apply succeeds, or its failure is temporary", describe(&error)),
        }
    }

    pub(crate) async fn remove_firewall_once(&self, request: &FirewallRequest) -> Result<Deletion> {
        self.once(self.connection().remove_firewall(request)).await
    }

    /// Removes until the firewall is gone.
    pub(crate) async fn remove_firewall(&self, request: &FirewallRequest) -> Verdict {
        let mut waiting = self.waiting();
        let remove = async || self.remove_firewall_once(request).await;
        while self.patiently(remove).await.must("remove")? != Deletion::Gone {
            ensure!(
                waiting.again(None).await,
                "once its machines are gone, a firewall comes to be removed",
                "it was still in use after 20 minutes"
            );
        }
        Ok(())
    }

    /// Once rules have taken effect, expects what is `open` to reach the node's public address, and
    /// what is `closed` not to.
    pub(crate) async fn expect_flows(
        &self,
        node: &Node,
        open: &[Flow<'_>],
        closed: &[Flow<'_>],
    ) -> Verdict {
        self.let_rules_apply().await;
        self.probe_flows(node, false, open, closed).await
    }

    /// The same at once, and at the `private` address or the public one. It tries both ends of a range.
    pub(crate) async fn probe_flows(
        &self,
        node: &Node,
        private: bool,
        open: &[Flow<'_>],
        closed: &[Flow<'_>],
    ) -> Verdict {
        let place = json!({ "name": node.name(), "private": private });
        for (flows, passes) in [(open, true), (closed, false)] {
            for (ports, address) in flows {
                let ports: PortRange = ports.parse().must("reading a port")?;
                let protocol = ports.protocol.to_string();
                let packets = [ports.first, ports.last]
                    .map(|port| ("inbound", protocol.as_str(), port, *address, passes));
                self.expect_traffic(&place, &packets).await?;
            }
        }
        Ok(())
    }
}
