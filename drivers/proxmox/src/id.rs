//! A machine's id, and the marks that tie a VM to it.
//!
//! A VMID is used again once its VM has gone, so an id is `node/vmid-serial`. The VM carries it in
//! a tag and in its SMBIOS UUID. A person's clone has the tag too, but another VMID.

use std::fmt;

use geass_sdk::prelude::*;

const SERIAL_DIGITS: usize = 8;
const SEPARATOR: char = '.';
const ID: &str = "geass-id";
const SIZE: &str = "geass-size";
/// Tags for a VM whose create has steps left, and for one whose delete has begun.
pub const SETTING_UP: &str = "geass-setting-up";
pub const DELETING: &str = "geass-deleting";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Id {
    /// Where it was made, and where its seed is.
    pub node: String,
    pub vmid: u32,
    serial: String,
}

impl Id {
    pub fn new(request: &CreateRequest, node: &str, vmid: u32) -> Self {
        let serial = text::hash(&request.attempt.token("serial"), SERIAL_DIGITS);
        Self { node: node.to_owned(), vmid, serial }
    }

    pub fn of(machine: &MachineRef) -> Option<Self> {
        machine.region_and_id().and_then(|(node, local)| Self::parse(node, local))
    }

    pub fn parse(node: &str, local: &str) -> Option<Self> {
        let (vmid, serial) = local.split_once('-')?;
        let vmid = vmid.parse().ok().filter(|it| (100..1_000_000_000).contains(it))?;
        let id = Self { node: node.to_owned(), vmid, serial: serial.to_owned() };
        (serial.len() == SERIAL_DIGITS && id.local() == local).then_some(id)
    }

    /// The part after the node.
    pub fn local(&self) -> String {
        format!("{}-{}", self.vmid, self.serial)
    }

    pub fn uuid(&self) -> String {
        text::uuid(&self.to_string())
    }

    /// What every call knows of the machine.
    pub fn machine(&self, state: State, labels: Labels) -> Machine {
        Machine::new(self, state, labels)
            .region(&self.node)
            .provider_id(format!("proxmox://{}", self.uuid()))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.node, self.local())
    }
}

/// A VM's tags, a person's among them. They are all that a list shows of it without lag.
pub struct Tags(Vec<String>);

impl Tags {
    pub fn parse(text: &str) -> Self {
        Self(text.split([';', ',', ' ']).filter(|tag| !tag.is_empty()).map(Into::into).collect())
    }

    pub fn of_new(id: &Id, request: &CreateRequest) -> Self {
        // Proxmox lowers the letters of a tag, so each capital of the node's name becomes `+x`.
        let node = id.node.chars().flat_map(|letter| {
            letter.is_ascii_uppercase().then_some('+').into_iter().chain(letter.to_lowercase())
        });
        let mut labels = request.labels.clone();
        labels.insert(ID, format!("{}{SEPARATOR}{}", String::from_iter(node), id.local()));
        labels.insert(SIZE, &request.size);
        Self(labels.to_tags(SEPARATOR)).with(SETTING_UP)
    }

    fn value(&self, key: &str) -> Option<&str> {
        self.0.iter().find_map(|tag| tag.strip_prefix(key)?.strip_prefix(SEPARATOR))
    }

    /// The id of the machine that the VM with this VMID is.
    pub fn id(&self, vmid: u32) -> Option<Id> {
        let (node, local) = self.value(ID)?.split_once(SEPARATOR)?;
        let mut parts = node.split('+');
        let mut node = parts.next()?.to_owned();
        for part in parts {
            let (capital, rest) = part.split_at_checked(1)?;
            node.extend([capital.to_uppercase().as_str(), rest]);
        }
        Id::parse(&node, local).filter(|id| id.vmid == vmid)
    }

    pub fn size(&self) -> &str {
        self.value(SIZE).unwrap_or_default()
    }

    pub fn labels(&self) -> Labels {
        let all = Labels::from_tags(&self.0, SEPARATOR).into_iter();
        all.filter(|(key, _)| key != ID && key != SIZE).collect()
    }

    pub fn has(&self, tag: &str) -> bool {
        self.0.iter().any(|it| it == tag)
    }

    pub fn with(&self, tag: &str) -> Self {
        Self([self.without(tag).0, vec![tag.to_owned()]].concat())
    }

    pub fn without(&self, tag: &str) -> Self {
        Self(self.0.iter().filter(|it| *it != tag).cloned().collect())
    }

    /// The machine as far as the tags and Proxmox's `status` tell.
    pub fn machine(&self, id: &Id, status: &str) -> Machine {
        let is_deleting = self.has(DELETING);
        let is_incomplete = self.has(SETTING_UP) && !is_deleting;
        let state = match status {
            _ if is_deleting => State::Terminating,
            "running" if !is_incomplete => State::Running,
            "stopped" if !is_incomplete => State::Stopped,
            _ => State::Pending,
        };
        id.machine(state, self.labels()).size(self.size()).incomplete(is_incomplete)
    }
}

impl fmt::Display for Tags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join(";"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_survives_lowered_tags_and_is_not_a_clones() {
        let request = CreateRequest::default();
        let id = Id::new(&request, "PVE-east1B", 1234);
        let tags = Tags::parse(&Tags::of_new(&id, &request).to_string().to_lowercase());
        assert_eq!((tags.id(1234), tags.id(1235)), (Some(id), None));
    }

    #[test]
    fn an_id_has_one_spelling() {
        assert!(Id::parse("pve", "1234-0a1b2c3d").is_some());
        for other in ["01234-0a1b2c3d", "+1234-0a1b2c3d", "99-0a1b2c3d", "1234-0a", "1234"] {
            assert_eq!(Id::parse("pve", other), None, "{other}");
        }
    }
}
