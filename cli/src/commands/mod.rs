//! One module for each command, or group of commands.

mod clusters;
mod conformance;
mod connections;
mod demo;
mod doctor;
mod drivers;
mod images;
mod machines;
mod manual;
mod node_flags;
mod nodes;
mod operator;
mod pools;
mod providers;
mod regions;
mod serve;
mod sim;
mod sizes;

use geass_app::Result;

use crate::context::Context;

#[derive(clap::Subcommand)]
pub enum Command {
    Demo(demo::Demo),
    Providers(providers::Providers),
    Connections(connections::Group),
    Sizes(sizes::Sizes),
    Regions(regions::Regions),
    Images(images::Images),
    Clusters(clusters::Group),
    Machines(machines::Group),
    Operator(Box<operator::Group>),
    Pools(Box<pools::Group>),
    Nodes(Box<nodes::Group>),
    Doctor(doctor::Doctor),
    Conformance(Box<conformance::Conformance>),
    Drivers(drivers::Group),
    Serve(serve::Serve),
    Sim(sim::Group),
    Completions(manual::Completions),
    Man(manual::Man),
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::Demo(command) => command.run(context).await,
            Self::Providers(command) => command.run(context).await,
            Self::Connections(group) => group.run(context).await,
            Self::Sizes(command) => command.run(context).await,
            Self::Regions(command) => command.run(context).await,
            Self::Images(command) => command.run(context).await,
            Self::Clusters(group) => group.run(context).await,
            Self::Machines(group) => group.run(context).await,
            Self::Operator(group) => group.run(context).await,
            Self::Pools(group) => group.run(context).await,
            Self::Nodes(group) => group.run(context).await,
            Self::Doctor(command) => command.run(context).await,
            Self::Conformance(command) => command.run(context).await,
            Self::Drivers(group) => group.run(context).await,
            Self::Serve(command) => command.run(context).await,
            Self::Completions(command) => command.run(),
            Self::Man(command) => command.run(),
            Self::Sim(group) => group.run().await,
        }
    }
}
