//! Shows what an operation is about to do, and asks.

use geass_app::Result;
use geass_app::consent::{Effect, Teardown, Upgrade};

use crate::input;
use crate::output::{note, printable};

/// Goes on only with `--yes`, or a yes at the keyboard.
pub async fn ask(effect: Effect, yes: bool) -> Result<()> {
    let question = match effect {
        Effect::InstallDriver { id, version, signed_by, upgrade } => {
            note(match signed_by {
                Some(key) => format!("\nSigned by the trusted key {key}."),
                None => "\nIts signature is not checked, because no key is trusted; see `geass drivers trust`.".into(),
            });
            if let Some(Upgrade { from, added, removed }) = upgrade {
                let same = if added.is_empty() && removed.is_empty() {
                    " the same permissions."
                } else {
                    ""
                };
                note(format!("Compared with version {from}:{same}"));
                list('+', &added);
                list('-', &removed);
            }
            format!("Install {id} {version}?")
        }
        Effect::ApproveDriver { id, permissions } => {
            note(format!("The {id} driver now also asks to:"));
            list('+', &permissions);
            "Allow that?".to_owned()
        }
        Effect::ConfirmCredentials { connection } => {
            note(format!(
                "The new credentials of {connection} see none of its machines. Geass will take those for \
                 gone, and a pool replaces them; if they exist in another account, they go on billing there."
            ));
            "Use the new credentials?".to_owned()
        }
        Effect::DeleteMachine { machine } => {
            format!("Delete {machine} with its disk? This cannot be undone.")
        }
        Effect::DeletePool { name, cluster, nodes, teardown } => {
            let (count, fate) = (nodes.len(), describe(teardown));
            format!(
                "Delete the pool {name} of {cluster}, with its nodes ({count})? For each, {fate}."
            )
        }
        Effect::RemoveNode { name, cluster, teardown } => {
            format!("Remove the node {name} from {cluster}? Then {}.", describe(teardown))
        }
    };
    input::require_consent(yes, &printable(&question)).await
}

fn list(sign: char, permissions: &[String]) {
    permissions.iter().for_each(|it| note(printable(&format!("  {sign} {it}"))));
}

fn describe(teardown: Teardown) -> &'static str {
    match teardown {
        Teardown::Untouched => "only its GeassNode goes",
        Teardown::Uninstalled => "K3s is taken off the server, without a drain",
        Teardown::Abandoned => "its machine is left, and goes on billing",
        Teardown::Deleted => "the node is drained, and its machine is deleted",
    }
}
