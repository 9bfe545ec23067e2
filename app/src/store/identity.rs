//! What is made once for a home: the default cluster and the SSH key.

use std::path::PathBuf;

use geass_model::Name;
use serde::{Deserialize, Serialize};

use super::Home;
use super::file::{self, Lock};
use crate::crypto::random_hex;
use crate::error::Result;
use crate::ssh::{KeyPair, new_key_pair};

#[derive(Serialize, Deserialize)]
struct Identity {
    cluster: Name,
}

impl Home {
    pub fn default_cluster(&self) -> Result<Name> {
        let path = self.root.join("identity.json");
        let read = || Ok::<_, crate::Error>(file::read(&path)?.map(|it: Identity| it.cluster));
        // Without the lock first, so that a store that cannot be written is no obstacle.
        if let Some(cluster) = read()? {
            return Ok(cluster);
        }
        let lock = self.identity_lock()?;
        if let Some(cluster) = read()? {
            return Ok(cluster);
        }

        let identity = Identity { cluster: format!("cli-{}", random_hex(5)).parse()? };
        lock.write(&path, &identity)?;
        Ok(identity.cluster)
    }

    /// The private key's file, and the public key.
    pub fn ssh_key(&self) -> Result<(PathBuf, String)> {
        let (lock, path) = (self.identity_lock()?, self.root.join("ssh/id_ed25519"));
        let key = match file::read_text(&path)? {
            Some(text) => KeyPair::from_private(&text)
                .ok_or_else(|| file::damaged(&path, "it is not an OpenSSH private key"))?,
            None => {
                let key = new_key_pair()?;
                lock.write_text(&path.with_extension("pub"), &format!("{}\n", key.public))?;
                lock.write_text(&path, &key.private)?;
                key
            }
        };
        Ok((path, key.public))
    }

    fn identity_lock(&self) -> Result<Lock> {
        self.locks.wait("identity")
    }
}
