use geass_app::Result;
use geass_app::store::ConnectionStore;
use geass_model::{Arch, Name, Size};

use crate::context::Context;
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
    #[arg(long, value_name = "GIB", value_parser = gibibytes)]
    min_memory: Option<f64>,
    /// Only amd64, or only arm64
    #[arg(long)]
    arch: Option<Arch>,
    /// At most this many
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

fn gibibytes(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
    number.ok_or("give a number of GiB, such as 8 or 0.5")
}

fn memory_gib(size: &Size) -> f64 {
    size.memory_mib as f64 / 1024.0
}

impl Sizes {
    pub async fn run(self, context: &Context) -> Result<()> {
        let name = &self.connection;
        let saved = match context.connection_store()? {
            ConnectionStore::Local => context.home()?.connections().get(name)?,
            ConnectionStore::Kubernetes => {
                let kubernetes = context.kubernetes().await?;
                let connection = kubernetes.connection(context, name.as_str()).await?;
                kubernetes.as_saved(context, &connection).await?
            }
        };
        let mut sizes = context.connect(name, &saved)?.sizes(self.region.as_deref()).await?;
        sizes.retain(|size| {
            self.min_vcpus.is_none_or(|least| size.vcpus >= least)
                && self.min_memory.is_none_or(|least| memory_gib(size) >= least)
                && self.arch.is_none_or(|arch| size.arch == arch)
        });
        sizes.truncate(self.limit.unwrap_or(usize::MAX));
        context.output.show(&sizes, || sizes_table(&sizes))
    }
}

pub fn sizes_table(sizes: &[Size]) -> String {
    let rows = sizes.iter().map(|size| {
        let currency = optional(size.currency.as_ref());
        [
            size.id.clone(),
            size.vcpus.to_string(),
            format!("{} GiB", (memory_gib(size) * 100.0).round() / 100.0),
            optional((size.disk_gb > 0).then(|| format!("{} GB", size.disk_gb))),
            size.arch.to_string(),
            optional(size.hourly_price.map(|price| format!("{price:.4} {currency}"))),
            yes_no(size.available),
        ]
    });
    table(["SIZE", "VCPUS", "MEMORY", "DISK", "ARCH", "PER HOUR", "AVAILABLE"], rows)
}
