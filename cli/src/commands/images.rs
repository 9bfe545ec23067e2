use geass_app::Result;
use geass_app::offers::ListImages;
use geass_model::{Arch, Image, Name};

use crate::context::Context;
use crate::output::{optional, table, yes_no};

/// List a cloud's own Linux images, as --image takes them
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass images --connection work
  geass images --connection work --region fsn1 --arch arm64")]
pub struct Images {
    /// The connection to ask
    #[arg(short, long, value_name = "NAME")]
    connection: Name,
    /// Where [default: the connection's region]
    #[arg(long)]
    region: Option<String>,
    /// Only amd64, or only arm64
    #[arg(long)]
    arch: Option<Arch>,
}

impl Images {
    pub async fn run(self, context: &Context) -> Result<()> {
        let Self { connection, region, arch } = self;
        let row = |it: &Image| {
            [it.id.clone(), optional(it.arch), it.description.clone(), yes_no(it.deprecated)]
        };
        let text = |all: &Vec<Image>| {
            table(["IMAGE", "ARCH", "DESCRIPTION", "DEPRECATED"], all.iter().map(row))
        };
        context.show(ListImages { connection, region, arch }, text).await
    }
}
