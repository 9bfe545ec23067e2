//! The flags of a pool that chooses its sizes.

use geass_app::pools::RequirementsEdit;
use geass_model::{Arch, Name};
use geass_resources::Source;

use crate::input::{self, switch};

#[derive(clap::Args)]
#[command(next_help_heading = "Letting Geass choose the sizes")]
pub struct ChoosingFlags {
    /// Buy the cheapest mix through this connection, such as aws:eu-west-1,eu-north-1; may be repeated; replaces the earlier ones
    #[arg(long, value_name = "CONNECTION[:REGION,...]", value_parser = source)]
    pub source: Option<Vec<Source>>,
    /// With --spot: keep so many nodes on demand [default: 0]
    #[arg(long, value_name = "N")]
    pub min_on_demand_nodes: Option<u32>,
    /// The fewest processors of a machine; 0 takes a bound out
    #[arg(long, value_name = "N")]
    min_vcpus: Option<u32>,
    /// The most
    #[arg(long, value_name = "N")]
    max_vcpus: Option<u32>,
    /// The least memory of a machine [default: 2]
    #[arg(long, value_name = "GIB", value_parser = input::amount)]
    min_memory: Option<f64>,
    /// The most
    #[arg(long, value_name = "GIB", value_parser = input::amount)]
    max_memory: Option<f64>,
    /// amd64, arm64 or both [default: arm64 only for pods that select it]
    #[arg(long, value_delimiter = ',')]
    arch: Option<Vec<Arch>>,
    /// The fewest GPUs of a machine
    #[arg(long, value_name = "N")]
    min_gpus: Option<u32>,
    /// The most
    #[arg(long, value_name = "N")]
    max_gpus: Option<u32>,
    /// Only these GPUs, such as '*L4*'; "" takes the list out
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    gpu_model: Option<Vec<String>>,
    /// Only sizes with dedicated processors
    #[arg(long, conflicts_with = "shared_cpu")]
    dedicated_cpu: bool,
    /// Only the others
    #[arg(long)]
    shared_cpu: bool,
    /// Only these sizes, such as 'cx*'
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    allow_size: Option<Vec<String>>,
    /// Never these
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    exclude_size: Option<Vec<String>>,
    /// With --spot: never fall back to on demand
    #[arg(long, conflicts_with = "no_spot_only")]
    spot_only: bool,
    /// Fall back again
    #[arg(long)]
    no_spot_only: bool,
    /// Take out all requirements that are not given again
    #[arg(long)]
    clear_requirements: bool,
}

fn source(text: &str) -> geass_model::Result<Source> {
    let (connection, regions) = text.split_once(':').unwrap_or((text, ""));
    let regions = regions.split(',').map(str::trim).filter(|it| !it.is_empty());
    Ok(Source {
        connection_ref: connection.trim().parse::<Name>()?.to_string(),
        regions: regions.map(str::to_owned).collect(),
        ..Source::default()
    })
}

impl From<ChoosingFlags> for RequirementsEdit {
    fn from(flags: ChoosingFlags) -> Self {
        Self {
            clear: flags.clear_requirements,
            min_vcpus: flags.min_vcpus,
            max_vcpus: flags.max_vcpus,
            min_memory: flags.min_memory,
            max_memory: flags.max_memory,
            arch: flags.arch,
            min_gpus: flags.min_gpus,
            max_gpus: flags.max_gpus,
            gpu_models: flags.gpu_model,
            dedicated_cpu: switch(flags.dedicated_cpu, flags.shared_cpu),
            sizes: flags.allow_size,
            exclude_sizes: flags.exclude_size,
            spot_only: switch(flags.spot_only, flags.no_spot_only),
        }
    }
}
