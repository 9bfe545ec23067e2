//! Gives a Ready node a new login key or join token, when an annotation asks for it.

use geass_resources::marks;

use super::context::{Context, Result};
use super::{keys, settings, token};
use crate::operator::has_annotation;
use crate::ssh;

pub(super) async fn apply(cx: &mut Context<'_>) -> Result {
    if has_annotation(&cx.node, marks::ROTATE_SSH_KEY) {
        replace_login_key(cx).await?;
        cx.operator.take_annotation(&mut cx.node, marks::ROTATE_SSH_KEY).await?;
    }
    if has_annotation(&cx.node, marks::ROTATE_TOKEN) {
        replace_token(cx).await?;
        cx.operator.take_annotation(&mut cx.node, marks::ROTATE_TOKEN).await?;
    }
    Ok(())
}

async fn replace_login_key(cx: &mut Context<'_>) -> Result {
    if cx.node.spec.cloud.is_none() {
        return Ok(());
    }
    let (target, keys) = (keys::machine_target(cx).await?, keys::of_machine(cx).await?);
    let Some(old) = &keys.previous_login else { return Ok(()) };
    let replaced =
        ssh::replace_login_key(&*cx.operator.ssh, &target, (old, &keys.login), &keys.host).await;
    replaced.map_err(|why| cx.hold(format!("cannot rotate its SSH key: {why}")))?;
    cx.status.host_key = Some(keys.host.public);
    Ok(cx.save().await?)
}

/// An agent reads its token only when it starts, so it is not restarted.
async fn replace_token(cx: &Context<'_>) -> Result {
    let cluster = cx.cluster().await?;
    let how = settings::distribution(cx, Some(&cluster)).await?;
    let token = token::for_agents(cx, &cluster, &*how).await?;
    let Some((step, token)) = token.and_then(|it| Some((how.replace_token(&it)?, it))) else {
        return Ok(());
    };
    let held = |why: String| cx.hold(format!("cannot rotate its token: {why}"));
    let session = keys::log_in_again(cx).await?.map_err(held)?;
    session.run(&step, &[token]).await.map(drop).map_err(|it| held(it.failure.message))
}
