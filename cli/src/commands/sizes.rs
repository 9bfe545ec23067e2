use geass_app::{Result, sizes};
use geass_model::{Arch, Name, Size};

use crate::context::Context;
use crate::input;
use crate::output::{optional, table, yes_no};

/// List the sizes that a cloud sells, cheapest first
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass sizes --connection work
  geass sizes --connection work --min-vcpus 4 --min-memory 8 --arch arm64 --limit 5")]
pub struct Sizes {
    /// The connection to ask
    #[arg(short, long, value_name = "NAME")]
    connection: Name,
    /// Where [default: the connection's region]
    #[arg(long)]
    region: Option<String>,
    /// Only sizes with at least this many processors
    #[arg(long, value_name = "N")]
    min_vcpus: Option<u32>,
    /// Only sizes with at least this much memory
    #[arg(long, value_name = "GIB", value_parser = input::amount)]
    min_memory: Option<f64>,
    /// Only amd64, or only arm64
    #[arg(long)]
    arch: Option<Arch>,
    /// At most this many
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

impl Sizes {
    pub async fn run(self, context: &Context) -> Result<()> {
        let Self { connection, region, min_vcpus, min_memory, arch, limit } = self;
        let request = sizes::List { connection, region, min_vcpus, min_memory, arch, limit };
        context.show(request, |sizes| sizes_table(sizes)).await
    }
}

pub fn sizes_table(sizes: &[Size]) -> String {
    let rows = sizes.iter().map(|size| {
        let currency = optional(size.currency.as_ref());
        [
            size.id.clone(),
            size.vcpus.to_string(),
            format!("{} GiB", (size.memory_mib as f64 / 1024.0 * 100.0).round() / 100.0),
            optional((size.disk_gb > 0).then(|| format!("{} GB", size.disk_gb))),
            size.arch.to_string(),
            optional(size.hourly_price.map(|price| format!("{price:.4} {currency}"))),
            yes_no(size.available),
        ]
    });
    table(["SIZE", "VCPUS", "MEMORY", "DISK", "ARCH", "PER HOUR", "AVAILABLE"], rows)
}
