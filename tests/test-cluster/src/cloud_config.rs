//! Turns a cloud-config into the commands that cloud-init would run for it.

use std::process::Command;

use serde::Deserialize;

use crate::isolation::installed;
use crate::process::{outcome, write};
use crate::shell::quote;

const HOST_KEY: &str = "/etc/ssh/ssh_host_ed25519_key";

/// cloud-init's validator passes a misspelt key at the top, so any that is not here is refused.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CloudConfig {
    hostname: String,
    ssh_pwauth: bool,
    users: Vec<User>,
    ssh_deletekeys: bool,
    ssh_genkeytypes: Vec<String>,
    ssh_keys: HostKeys,
    #[serde(default)]
    write_files: Vec<File>,
    #[serde(default)]
    runcmd: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    path: String,
    content: String,
    append: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct User {
    name: String,
    shell: String,
    lock_passwd: bool,
    sudo: String,
    ssh_authorized_keys: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct HostKeys {
    ed25519_private: String,
    ed25519_public: String,
}

/// The script fails on a key that OpenSSH cannot read, which the validator passes too.
pub(crate) fn set_up_script(user_data: &str) -> Result<String, String> {
    if !user_data.starts_with("#cloud-config\n") {
        return Err("the user data is not a cloud-config".to_owned());
    }
    let config: CloudConfig = serde_saphyr::from_str(user_data).map_err(|why| why.to_string())?;
    if config.ssh_pwauth || config.users.iter().any(|user| !user.lock_passwd) {
        return Err("the user data allows passwords".to_owned());
    }
    if !config.ssh_deletekeys || config.ssh_genkeytypes != ["ed25519"] {
        return Err("the user data leaves the machine host keys that nobody pinned".to_owned());
    }
    let mut lines = vec![format!("hostname {}", quote(&config.hostname))];
    for File { path, content, append } in &config.write_files {
        let redirect = if *append { ">>" } else { ">" };
        lines.push(format!("printf %s {} {redirect}{}", quote(content), quote(path)));
    }
    for User { name, shell, sudo, ssh_authorized_keys, .. } in &config.users {
        let keys = ssh_authorized_keys.join("\n");
        lines.push(format!("add_user {} {} {}", quote(name), quote(shell), quote(&keys)));
        lines.push(format!("echo {} >>/etc/sudoers.d/users", quote(&format!("{name} {sudo}"))));
    }
    let HostKeys { ed25519_private: private, ed25519_public: public } = &config.ssh_keys;
    lines.extend([
        format!("(umask 077; printf %s {} >{HOST_KEY})", quote(private)),
        format!("echo {} >{HOST_KEY}.pub", quote(public)),
        format!("ssh-keygen -y -f {HOST_KEY} | cmp - {HOST_KEY}.pub >&2"),
    ]);
    lines.extend(config.runcmd.iter().map(|line| format!("sh -c {} 2>&1 || true", quote(line))));
    Ok(lines.join("\n"))
}

/// Asks cloud-init's own validator, which takes a second or two.
pub fn validate_cloud_config(user_data: &str) -> Result<(), String> {
    let file = tempfile::NamedTempFile::new_in("/run").expect("a file");
    write(file.path(), user_data);
    let mut command = Command::new("/usr/bin/python3");
    command.env("PYTHONPATH", installed("cloud-init/usr/lib/python3/dist-packages"));
    command.arg(installed("cloud-init/usr/bin/cloud-init")).args(["schema", "--config-file"]);
    outcome(command.arg(file.path()), "").map(drop)
}
