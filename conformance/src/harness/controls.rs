//! The simulation's controls, and what a scenario needs before it starts.

use geass_model::firewall::PortRange;
use geass_model::manifest::Ability;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Harness, Node};
use crate::cloud::Cloud;
use crate::info::Inspected;
use crate::verdict::{Verdict, ensure, failed, skipped};

impl Harness {
    pub(crate) fn has(&self, control: &str) -> bool {
        self.info.controls.iter().any(|offered| offered == control)
    }

    pub(crate) fn needs(&self, controls: &[&str]) -> Verdict {
        match controls.iter().find(|control| !self.has(control)) {
            Some(missing) => skipped(format!(
                "it needs the control `{missing}`, which this cloud's simulation lacks"
            )),
            None => Ok(()),
        }
    }

    pub(crate) fn needs_ability(&self, ability: Ability) -> Verdict {
        if self.manifest().can(ability) {
            Ok(())
        } else {
            skipped(format!("the driver has no ability `{ability}`"))
        }
    }

    pub(crate) fn needs_machines(&self, count: u32) -> Verdict {
        match self.max_machines {
            Some(most) if count > most => {
                skipped(format!("it needs {count} machines, and --max-machines is {most}"))
            }
            _ => Ok(()),
        }
    }

    /// Whether the account's network opens ports to everyone, and the machine closes them itself.
    fn relies_on_own_filter(&self) -> bool {
        self.manifest().user_data.firewall && !self.info.open_ports.is_empty()
    }

    /// For a scenario whose requests name no firewall.
    pub(crate) fn needs_unnamed_firewall(&self) -> Verdict {
        self.needs_ability(Ability::Firewall)?;
        if self.relies_on_own_filter() {
            return skipped("its guard is the machine's own filter, which `probe` does not see");
        }
        self.needs(&["probe"])
    }

    /// Faults are injected only where a ledger shows their effect, and no money is at stake.
    pub(crate) fn needs_simulation(&self) -> Verdict {
        if self.max_machines.is_some() {
            skipped("it injects faults, so it needs a simulation")
        } else {
            Ok(())
        }
    }

    /// For a sweep's case, which needs so many machines at once.
    pub(crate) fn needs_faults(&self, machines: u32) -> Verdict {
        if self.max_machines.is_some() && !self.is_disposable {
            return skipped("it injects faults, so it needs a simulation or a disposable account");
        }
        self.needs_machines(machines)
    }

    /// For cases that must not meet what earlier ones left. At an account each has its own cluster.
    pub(crate) fn needs_fresh_cloud(&self) -> Verdict {
        if self.is_disposable { Ok(()) } else { self.needs(&["reset"]) }
    }

    /// A field of `/_sim/info` that a scenario cannot do without.
    pub(crate) fn offered<'a, T>(&self, value: &'a Option<T>, field: &str) -> Verdict<&'a T> {
        value.as_ref().map_or_else(|| skipped(format!("the simulation offers no `{field}`")), Ok)
    }

    /// `None` where there is no simulation.
    pub(super) async fn ask(&self, route: &str, body: Option<&Value>) -> Verdict<Option<Value>> {
        self.wire
            .cloud
            .ask(route, body)
            .await
            .transpose()
            .or_else(|why| failed("the simulation answers its control routes", why))
    }

    pub(super) async fn read<T: DeserializeOwned>(
        &self,
        route: &str,
        body: Option<&Value>,
    ) -> Verdict<Option<T>> {
        let answer = self.ask(route, body).await?.map(serde_json::from_value).transpose();
        answer.or_else(|why| failed(format!("/_sim/{route} answers as documented"), why))
    }

    /// Changes the cloud. In a replay, its effect is in the recorded replies.
    pub(crate) async fn control(&self, control: &str, body: Value) -> Verdict {
        self.needs(&[control])?;
        self.audit().await?;
        self.ask(control, Some(&body)).await?;
        self.note_foreign().await
    }

    pub(crate) async fn switch(&self, control: &str, on: bool) -> Verdict {
        self.control(control, json!({ "on": on })).await
    }

    async fn look<T: DeserializeOwned>(&self, control: &str, body: Value) -> Verdict<T> {
        self.needs(&[control])?;
        match self.read(control, Some(&body)).await? {
            Some(answer) => Ok(answer),
            None if matches!(*self.wire.cloud, Cloud::Replay(_)) => {
                skipped("a replay cannot look inside the cloud")
            }
            None => skipped("there is no simulation to look inside"),
        }
    }

    pub(crate) async fn inspect(&self, node: &Node) -> Verdict<Inspected> {
        self.look("inspect", json!({ "name": node.name() })).await
    }

    /// Expects the cloud's firewalls to pass or drop each packet: its traffic, protocol, port and
    /// address. `place` is `{"name"}` or `{"target"}`.
    pub(crate) async fn expect_traffic(
        &self,
        place: &Value,
        packets: &[(&str, &str, u16, &str, bool)],
    ) -> Verdict {
        for (traffic, protocol, port, address, wanted) in packets {
            let covers = |open: &PortRange| {
                open.protocol.to_string() == *protocol && (open.first..=open.last).contains(port)
            };
            if !wanted && self.relies_on_own_filter() && self.info.open_ports.iter().any(covers) {
                continue;
            }
            let mut probe = json!({ "traffic": traffic, "protocol": protocol, "port": port, "address": address });
            probe
                .as_object_mut()
                .into_iter()
                .for_each(|probe| probe.extend(place.as_object().cloned().unwrap_or_default()));
            let allowed = self.look::<Value>("probe", probe).await?["allowed"] == true;
            let verb = |allowed| if allowed { "passes" } else { "is dropped" };
            let expected = verb(*wanted);
            ensure!(
                allowed == *wanted,
                "at {place}, {traffic} {protocol} {port} with {address} {expected}",
                "it {}",
                verb(allowed)
            );
        }
        Ok(())
    }
}
