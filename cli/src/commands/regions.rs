use geass_app::Result;
use geass_app::offers::ListRegions;
use geass_model::{Name, Region};

use crate::context::Context;
use crate::output::{table, yes_no};

/// List a cloud's regions
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass regions --connection work")]
pub struct Regions {
    /// The connection to ask
    #[arg(short, long, value_name = "NAME")]
    connection: Name,
}

impl Regions {
    pub async fn run(self, context: &Context) -> Result<()> {
        let row = |it: &Region| [it.id.clone(), it.description.clone(), yes_no(it.available)];
        let text =
            |all: &Vec<Region>| table(["REGION", "DESCRIPTION", "AVAILABLE"], all.iter().map(row));
        context.show(ListRegions { connection: self.connection }, text).await
    }
}
