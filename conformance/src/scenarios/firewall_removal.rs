//! The removal of a firewall.

use std::time::Duration;

use futures_util::future::join;
use geass_model::Deletion;
use serde_json::json;

use super::firewall_rules::{BEFORE, DROPPED, SSH, plant_rule};
use super::firewalls::STRANGER;
use crate::harness::{Flow, Harness, rules};
use crate::verdict::{Expect, Verdict, ensure};

const FROM_A_STRANGER: &[Flow] = &[("22", STRANGER), ("10250", STRANGER)];

pub async fn remove(harness: &Harness) -> Verdict {
    harness.needs_firewalls()?;
    let node = harness.node_behind("web", "a-b", rules(BEFORE)?)?;
    if harness.has("plant") {
        let near = json!({ "cluster": harness.cluster, "name": node.name(), "count": 1 });
        harness.control("plant", near).await?;
    }
    // Two other clusters' firewalls, which no machine holds any more.
    for (suffix, name) in [("-a", "b"), ("-z", "a-b")] {
        let mut other = harness.node_behind(&format!("other{suffix}"), name, rules(BEFORE)?)?;
        other.request.cluster = harness.other_cluster(suffix)?;
        harness.bring_up(&other).await?;
        harness.tear_down(&other).await?;
    }
    let others = harness.firewalls().await?;

    let machine = harness.launch(&node).await?;
    let own = harness.firewalls().await?;
    // A new process has no memory of the create.
    harness.restart()?;
    let request = node.firewall(Vec::new(), &[&machine]);
    let early = harness.patiently(async || harness.remove_firewall_once(&request).await).await;
    ensure!(
        early.must("remove")? == Deletion::InProgress || own == others,
        "a firewall with a machine behind it is in use",
        "it was called gone"
    );
    harness.expect_flows(&node, BEFORE, FROM_A_STRANGER).await?;

    harness.tear_down(&node).await?;
    for _twice in 0..2 {
        harness.remove_firewall(&request).await?;
        harness.expect_firewalls(others.clone(), "once the firewall is removed").await?;
    }
    harness.apply(&node.firewall(rules(BEFORE)?, &[])).await?;
    harness.expect_firewalls(others, "after an apply to a missing firewall").await?;

    let next = harness.node_behind("next", "a-b", rules(&[SSH])?)?;
    harness.launch(&next).await?;
    harness.expect_flows(&next, &[SSH], DROPPED).await
}

/// That the person's rule stays is the checker's finding: it is a foreign thing.
pub async fn with_a_persons_rule(harness: &Harness) -> Verdict {
    harness.needs_firewalls()?;
    harness.needs(&["plant-rule"])?;
    let node = harness.node_behind("web", "web", rules(BEFORE)?)?;
    harness.launch(&node).await?;
    plant_rule(harness, &node).await?;
    harness.tear_down(&node).await?;
    harness.remove_firewall(&node.firewall(Vec::new(), &[])).await
}

pub async fn during_a_create(harness: &Harness) -> Verdict {
    harness.needs_firewalls()?;
    let first = harness.node_behind("first", "web", rules(BEFORE)?)?;
    harness.launch(&first).await?;
    harness.tear_down(&first).await?;

    let second = harness.node_behind("second", "web", rules(BEFORE)?)?;
    let request = first.firewall(Vec::new(), &[]);
    let removals = async {
        for _ in 0..30 {
            drop(harness.remove_firewall_once(&request).await);
            harness.pause(Duration::from_secs(3)).await;
        }
    };
    join(removals, harness.launch(&second)).await.1?;
    harness.expect_flows(&second, BEFORE, FROM_A_STRANGER).await
}
