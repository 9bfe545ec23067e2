use std::time::Duration;

use geass_app::machines::Patience;
use geass_app::{Error, Kind, Observer, Result};
use geass_model::{Deletion, Machine, State};

use super::{Scope, Which, describe};
use crate::context::Context;
use crate::progress::Progress;
use crate::{input, output};

/// Delete a machine with its disk and its address
///
/// Some clouds need several steps. Nothing bills once the state is gone: use --wait, or run the
/// command again until it says so.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass machines delete web-1 --connection work --wait
  geass machines delete 4711 --connection work --wait --yes")]
pub struct Delete {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    scope: Scope,
    /// Go on until nothing of it bills
    #[arg(long)]
    wait: bool,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    /// When to stop waiting, such as 90s or 5m
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = input::timeout)]
    timeout: Duration,
}

impl Delete {
    pub async fn run(self, context: &Context) -> Result<()> {
        if !self.yes && !input::at_keyboard() {
            return Err(Error::usage("there is no terminal to ask at; add --yes to delete"));
        }
        let (machines, cluster) = self.scope.open(context)?;
        let progress = Progress::default();
        let find = self.which.find(&machines, &cluster, Patience::new(self.timeout, &progress));
        let Some(target) = progress.run(self.timeout, "Nothing was deleted.", find).await? else {
            let machine = self.which.never_made();
            return context.output.show(&machine, || describe(&machine));
        };
        if !self.yes {
            let question = format!("Delete {target} with its disk? This cannot be undone.");
            let answer = input::confirm(output::printable(&question));
            if !progress.run(Duration::MAX, "Nothing was deleted.", answer).await? {
                return Err(Error::new(Kind::Interrupted, "nothing was deleted"));
            }
        }

        let command = self.scope.delete_command(&target.machine.id);
        let resume = format!("It may bill until it is gone. To finish: {command}");
        let patience = Patience::new(self.timeout, &progress);
        let work = async {
            progress.waiting(&format!("deleting {target}"));
            if self.wait {
                return machines
                    .delete_until_gone(&target, patience)
                    .await
                    .map(|()| Deletion::Gone);
            }
            Ok(patience.pace().persist(|| machines.delete(&target)).await?)
        };
        let deletion = progress.run(self.timeout, &resume, work).await?;

        let mut machine = Machine::default();
        machine.id.clone_from(&target.machine.id);
        machine.name = output::optional(target.name.as_ref());
        machine.state = State::Gone;
        if deletion == Deletion::InProgress {
            machine.state = State::Terminating;
            output::note(resume);
        }
        context.output.show(&machine, || describe(&machine))
    }
}
