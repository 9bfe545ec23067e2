//! The machines of an account, and what is the same about them at every cloud.

use super::{AnyFleet, Bill, CLUSTER, Inspection, LONG_AGO, Labels, NODE, Outcome, Packet, World};

pub struct Machine<Detail> {
    pub id: String,
    /// The cloud's name for it, which need not be the node's.
    pub name: String,
    pub labels: Labels,
    pub region: String,
    pub size: String,
    pub image: String,
    pub user_data: String,
    pub public_ipv4: Option<String>,
    pub private_ipv4: Option<String>,
    pub created_at: u64,
    /// When it has booted, or has failed to.
    pub ready_at: u64,
    pub fails_to_start: bool,
    pub busy_until: u64,
    /// When the deletion under way ends.
    pub gone_at: Option<u64>,
    /// What only this vendor has.
    pub detail: Detail,
}

impl<Detail> Machine<Detail> {
    /// A machine that has run for a long time.
    pub fn new(id: impl ToString, name: &str, region: &str, size: &str, detail: Detail) -> Self {
        Machine {
            id: id.to_string(),
            name: name.to_owned(),
            labels: Labels::new(),
            region: region.to_owned(),
            size: size.to_owned(),
            image: String::new(),
            user_data: String::new(),
            public_ipv4: None,
            private_ipv4: None,
            created_at: LONG_AGO,
            ready_at: LONG_AGO,
            fails_to_start: false,
            busy_until: 0,
            gone_at: None,
            detail,
        }
    }

    /// Makes it a machine that the API accepted just now, which uses up a pending `fail-late`.
    pub fn boot(&mut self, world: &mut World, boot_ms: u64) {
        self.created_at = world.now;
        self.ready_at = world.after(boot_ms);
        self.fails_to_start = std::mem::take(&mut world.switches.fail_late);
    }

    /// Starts its deletion, unless one is under way.
    pub fn delete(&mut self, world: &mut World, takes_ms: u64) {
        self.touch(world);
        self.gone_at.get_or_insert(world.after(takes_ms));
    }

    /// Notes that the API changed it.
    pub fn touch(&self, world: &mut World) {
        world.foreign.touch(&self.ledger_id());
    }

    pub fn is_running(&self, world: &World) -> bool {
        world.now >= self.ready_at && !self.fails_to_start && self.gone_at.is_none()
    }

    pub fn is_busy(&self, world: &World) -> bool {
        world.now < self.busy_until
    }

    pub fn is_foreign(&self, world: &World) -> bool {
        world.foreign.contains(&self.ledger_id())
    }

    /// Whether a rule that names a group with this machine in it takes the packet for this
    /// machine's. Groups stand for private addresses only.
    pub fn is_peer_in(&self, packet: &Packet) -> bool {
        packet.private && self.private_ipv4 == Some(packet.address.to_string())
    }

    /// The id, at a cloud whose ids are numbers.
    pub fn number(&self) -> u64 {
        self.id.parse().unwrap_or_default()
    }

    pub fn node_name(&self) -> &str {
        self.labels.get(NODE).unwrap_or(&self.name)
    }

    pub fn cluster(&self) -> &str {
        self.labels.get(CLUSTER).map_or("", String::as_str)
    }

    /// The answer to `inspect`, for an amd64 machine with no settings.
    pub fn inspection(&self, world: &World) -> Inspection {
        Inspection {
            running: self.is_running(world),
            region: self.region.clone(),
            size: self.size.clone(),
            arch: "amd64".into(),
            image_arch: "amd64".into(),
            image: self.image.clone(),
            labels: Some(self.labels.clone()),
            user_data: self.user_data.clone(),
            public_ipv4: self.public_ipv4.clone(),
            private_ipv4: self.private_ipv4.clone(),
            ..Inspection::default()
        }
    }

    fn ledger_id(&self) -> String {
        format!("machine/{}", self.id)
    }
}

/// Machines, oldest first.
pub struct Fleet<Detail>(Vec<Machine<Detail>>);

impl<Detail> Default for Fleet<Detail> {
    fn default() -> Self {
        Fleet(Vec::new())
    }
}

impl<Detail> Fleet<Detail> {
    pub fn add(&mut self, machine: Machine<Detail>) {
        self.0.push(machine);
    }

    pub fn add_foreign(&mut self, world: &mut World, machine: Machine<Detail>) {
        world.foreign.add(&machine.ledger_id());
        self.add(machine);
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Machine<Detail>> {
        self.0.iter()
    }

    pub fn iter_mut(&mut self) -> std::slice::IterMut<'_, Machine<Detail>> {
        self.0.iter_mut()
    }

    pub fn get(&self, id: &str) -> Option<&Machine<Detail>> {
        self.iter().find(|machine| machine.id == id)
    }

    pub fn get_mut(&mut self, id: &str) -> Option<&mut Machine<Detail>> {
        self.iter_mut().find(|machine| machine.id == id)
    }

    /// The machine that a control means by a node's name: the caller's newest, else a disowned one.
    pub fn node(&self, world: &World, name: &str) -> Outcome<&Machine<Detail>> {
        let newest_first = || self.iter().rev();
        newest_first()
            .find(|machine| machine.node_name() == name && !machine.is_foreign(world))
            .or_else(|| newest_first().find(|machine| machine.name == name))
            .ok_or_else(|| no_such_node(name))
    }

    pub fn node_mut(&mut self, world: &World, name: &str) -> Outcome<&mut Machine<Detail>> {
        let id = self.node(world, name)?.id.clone();
        self.get_mut(&id).ok_or_else(|| no_such_node(name))
    }

    /// Strips the node's machine of its labels and makes it foreign.
    pub fn disown(&mut self, world: &mut World, name: &str) -> Outcome<&mut Machine<Detail>> {
        let machine = self.node_mut(world, name)?;
        machine.labels.clear();
        world.foreign.add(&machine.ledger_id());
        Ok(machine)
    }

    /// Removes the machines whose deletion has ended, and returns them.
    pub fn sweep(&mut self, world: &mut World) -> Vec<Machine<Detail>> {
        let is_gone =
            |machine: &mut Machine<Detail>| machine.gone_at.is_some_and(|at| at <= world.now);
        let gone: Vec<_> = self.0.extract_if(.., is_gone).collect();
        for machine in &gone {
            world.foreign.remove(&machine.ledger_id());
        }
        gone
    }

    pub fn billing(&self, world: &World) -> Vec<Bill> {
        self.iter()
            .filter(|machine| !machine.is_foreign(world))
            .map(|machine| {
                Bill::new("machine", &machine.id, machine.node_name(), machine.cluster())
            })
            .collect()
    }
}

impl<Detail> AnyFleet for Fleet<Detail> {
    fn make_busy(&mut self, world: &World, name: &str, until: u64) -> Outcome {
        self.node_mut(world, name)?.busy_until = until;
        Ok(())
    }

    fn reclaim(&mut self, world: &World, name: &str) -> Outcome {
        self.node_mut(world, name)?.gone_at = Some(0);
        Ok(())
    }

    fn make_foreign(&mut self, world: &mut World, name: &str) -> Outcome {
        self.disown(world, name).map(drop)
    }
}

fn no_such_node(name: &str) -> String {
    format!("no machine belongs to a node named {name}")
}
