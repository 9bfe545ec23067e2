//! Keeps the packet rules on a server itself in step with the cluster's members.

use geass_model::nftables;

use super::context::{Context, Halt};
use super::keys;
use crate::firewall_state::ServerRules;
use crate::join::HostFirewall;
use crate::locked;
use crate::operator::{Operator, Outcome};
use crate::ssh::Step;

pub(crate) async fn reconcile(operator: &Operator, name: &String) -> Outcome {
    let due = locked(&operator.firewalls)
        .servers
        .get(name)
        .filter(|it| !it.is_sent)
        .map(|it| it.wanted.value.clone());
    let node = operator.view().members.get(name).cloned();
    let Some((rules, node)) = due.zip(node) else { return Ok(None) };
    let result = match send(&Context::new(operator, (*node).clone()), &rules).await {
        Ok(()) => Ok(()),
        Err(Halt::Store(error)) => return Err(error),
        Err(Halt::Wait(why, _) | Halt::Hold(why, _) | Halt::Fail(why)) => Err(why),
    };
    let is_news = locked(&operator.firewalls).servers.note(name, &rules, result.clone());
    let Err(why) = result else { return Ok(None) };
    if is_news {
        let message = format!("cannot update the server's own packet rules: {why}");
        operator.warn(&*node, "RulesNotUpdated", &message).await;
    }
    Ok(Some(if is_news { operator.timeouts.blocked_poll } else { operator.timeouts.resync }))
}

/// For a machine whose status was lost, and with it what the install had found.
pub(super) async fn may_have_host_firewall(cx: &Context<'_>) -> Result<bool, Halt> {
    match keys::log_in_again(cx).await {
        Ok(Ok(session)) => Ok(HostFirewall::may_run_on(&*session).await),
        Err(halt @ Halt::Store(_)) => Err(halt),
        // A restore may yet bring its keys.
        _ => Ok(true),
    }
}

async fn send(cx: &Context<'_>, rules: &ServerRules) -> Result<(), Halt> {
    let session = keys::log_in_again(cx).await?.map_err(Halt::Fail)?;
    let filter = rules.nftables.as_deref();
    let filter = filter
        .map(|text| Step::new("update-packet-rules", 5, nftables::update_script()).reading(text));
    for step in filter.into_iter().chain(rules.host_firewall.as_ref().map(|it| it.step())) {
        session.run(&step, &[]).await.map_err(|step| Halt::Fail(step.failure.message))?;
    }
    Ok(())
}
