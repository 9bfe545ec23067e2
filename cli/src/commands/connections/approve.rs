use geass_model::Name;

use crate::context::Context;
use crate::error::Result;
use crate::{input, output};

/// Allow what a new version of the connection's driver asks for
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass connections approve work")]
pub struct Approve {
    /// The connection
    name: Name,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

impl Approve {
    pub async fn run(self, context: &Context) -> Result<()> {
        let store = context.home()?.connections();
        let mut saved = store.get(&self.name)?;
        // Read once: what is stored must be what was shown, even if another version arrives meanwhile.
        let asked = context.provider(&saved.provider)?.manifest().permissions();
        let approved = context.approved(&saved)?;
        let more: Vec<&String> =
            approved.iter().flat_map(|approved| asked.difference(approved)).collect();
        if more.is_empty() {
            output::note("Its driver asks for nothing new.");
        } else {
            output::note(format!("The {} driver now also asks to:", saved.provider));
            more.iter().for_each(|permission| {
                output::note(output::printable(&format!("  + {permission}")))
            });
            input::require_consent(self.yes, "Allow that?").await?;
            (saved, _) =
                store.change(&self.name, |saved| Ok(saved.approved.replace(asked.clone())))?;
        }
        super::show(context, &self.name, &saved)
    }
}
