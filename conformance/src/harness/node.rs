use std::cell::RefCell;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use geass_host::{Random, SystemRandom};
use geass_machines::Record;
use geass_model::cloud_init::FirstBoot;
use geass_model::{Attempt, CreateRequest, Name};

use super::Harness;
use crate::verdict::{Expect, Verdict};

const ED25519_PREFIX: &[u8] = b"\0\0\0\x0bssh-ed25519\0\0\0\x20";

/// What a caller keeps of one machine that it wants.
pub(crate) struct Node {
    pub request: CreateRequest,
    /// All that survives when the host dies.
    pub(super) saved: RefCell<Record>,
    /// It stands for the host key in the user data.
    secret: String,
}

impl Node {
    pub(crate) fn name(&self) -> &str {
        self.request.name.as_str()
    }
}

pub(super) fn name(text: &str) -> Verdict<Name> {
    text.parse().must("naming a machine")
}

impl Harness {
    pub(super) fn new_attempt(&self) -> Attempt {
        Attempt::new(self.random.borrow_mut().u128(..).to_le_bytes(), self.connection().now())
    }

    /// A cluster whose name starts with the harness's own.
    pub(crate) fn other_cluster(&self, suffix: &str) -> Verdict<Name> {
        name(&format!("{}{suffix}", self.cluster))
    }

    /// A node in a fresh attempt. Its name ends with the cluster's, since a real account has others.
    pub(crate) fn node(&self, role: &str) -> Verdict<Node> {
        self.node_named(&self.cluster.as_str().replace("suite", role))
    }

    pub(crate) fn node_named(&self, text: &str) -> Verdict<Node> {
        let mut request = CreateRequest::new(name(text)?, self.cluster.clone(), &self.info.size);
        request.pool = Some(name("workers")?);
        request.region.clone_from(&self.info.region);
        request.settings.clone_from(&self.info.settings);
        request.control_plane_cidrs = vec!["192.0.2.10".parse().must("reading an address")?];

        // Random bytes as a public key: nobody has its private half.
        let mut key = [0; 32];
        self.random.borrow_mut().fill(&mut key);
        request.authorized_keys =
            vec![format!("ssh-ed25519 {}", STANDARD.encode([ED25519_PREFIX, &key].concat()))];

        // It is never recorded, so it need not follow the seed.
        let mut secret = [0; 33];
        SystemRandom.fill(&mut secret);
        let secret = STANDARD.encode(secret);
        self.secrets.borrow_mut().push(("the user data".into(), secret.clone()));
        let mut node =
            Node { request, saved: RefCell::new(Record::new(self.new_attempt())), secret };
        self.write_user_data(&mut node);
        Ok(node)
    }

    /// Gives the node a setting, and the user data that goes with it.
    pub(crate) fn set(&self, node: &mut Node, name: &str, value: &str) {
        node.request.settings.insert(name.into(), value.into());
        self.write_user_data(node);
    }

    pub(super) fn write_user_data(&self, Node { request, secret, .. }: &mut Node) {
        let mut boot = FirstBoot::new(request.name.clone());
        boot.authorized_keys.clone_from(&request.authorized_keys);
        let text = boot.render(&self.manifest().user_data_for(request));
        request.user_data = format!("{text}# {secret}\n");
    }
}
