//! A throw-away machine with a real sshd and a real sudo.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::https::{IDENTITY, INSTALLER_HOST};
use crate::isolation::{add_address, installed};
use crate::k3s::INSTALLER_ADDRESS;
use crate::process::{Process, outcome, read, run, write};
use crate::{Shell, wait_until};

/// It runs until it is dropped.
pub struct Machine {
    pub address: String,
    pub port: u16,
    pub shell: Shell,
    /// Holds the files that the machine made.
    changes: PathBuf,
    process: Process,
}

/// Makes a machine's folder, with what every machine has in `image`. `set_up` is shell text, run as
/// root before sshd starts.
pub(crate) fn prepare(cluster: &Path, set_up: &str, more: &[(&str, &str)]) -> PathBuf {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let folder = cluster.join(format!("machine-{}", COUNT.fetch_add(1, Ordering::Relaxed)));
    let hosts = format!("127.0.0.1 localhost\n{INSTALLER_ADDRESS} {INSTALLER_HOST}\n");
    let common = [
        ("image/usr/local/bin/stand-in", include_str!("../scripts/stand-in")),
        ("image/usr/local/lib/k3s-settings", include_str!("../scripts/k3s-settings")),
        ("image/run/first-boot", include_str!("../scripts/first-boot")),
        ("image/run/set-up", set_up),
        ("image/run/authority.pem", &IDENTITY.authority_pem),
        ("image/etc/hosts", &hosts),
    ];
    for (path, content) in common.iter().chain(more) {
        write(&folder.join(path), content);
    }
    folder
}

impl Machine {
    /// A light machine: its address is on the loopback interface, and it has no kubelet.
    pub(crate) fn boot(cluster: &Path, address: &str, port: u16, set_up: &str) -> Self {
        let files = [
            ("machine", include_str!("../scripts/machine")),
            ("image/usr/local/lib/services/k3s-agent", include_str!("../scripts/k3s-agent")),
        ];
        let folder = prepare(cluster, set_up, &files);
        add_address(address);
        let mut command = Command::new("unshare");
        command.args(["--mount", "--pid", "--uts", "--fork", "--kill-child", "sh"]);
        command.args([&folder.join("machine"), &folder, &installed("machine")]);
        command.args([address, &port.to_string()]);
        let process = Process::start(&mut command, &folder.join("sshd.log"));
        let (id, root) = (process.id(), folder.join("merged"));
        let shell = Shell::new(&format!(
            "nsenter --target={id} --mount --uts --pid=/proc/{id}/ns/pid_for_children chroot {}",
            root.display()
        ));
        Self::when_listening(process, (address, port), shell, folder.join("changes"))
    }

    /// Waits for the sshd that `process` becomes.
    pub(crate) fn when_listening(
        process: Process,
        (address, port): (&str, u16),
        shell: Shell,
        changes: PathBuf,
    ) -> Self {
        wait_until("a machine's sshd", || {
            process.assert_running();
            process.log().contains("Server listening")
        });
        Self { address: address.to_owned(), port, shell, changes, process }
    }

    /// Runs shell text on the machine as root, not through SSH.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        self.shell.run(script)
    }

    /// A file that the machine made.
    pub fn file(&self, path: &str) -> Option<String> {
        let places = [".own", ""].map(|place| self.changes.join(place));
        places.iter().find_map(|place| read(&place.join(path.trim_start_matches('/'))))
    }

    /// The files that the machine made or changed which hold `text`. They include sudo's log of
    /// commands, and the process list as the installer saw it.
    pub fn files_holding(&self, text: &str) -> Vec<String> {
        let mut grep = Command::new("grep");
        grep.args(["-rlF", "--", text, "."]).current_dir(&self.changes);
        let found = outcome(&mut grep, "").unwrap_or_else(|errors| errors);
        let path = |line: &str| line.trim_start_matches("./.own").trim_start_matches('.').into();
        found.lines().map(path).collect()
    }

    pub fn has_k3s(&self) -> bool {
        ["/usr/local/bin/k3s", "/opt/bin/k3s"].iter().any(|path| self.file(path).is_some())
    }

    /// How many times somebody has logged in.
    pub fn logins(&self) -> usize {
        self.process.log().matches("Accepted publickey").count()
    }

    /// What `ssh-keyscan -t KIND` prints for it.
    pub fn known_hosts(&self, kind: &str) -> String {
        let port = self.port.to_string();
        run(Command::new("ssh-keyscan").args(["-T", "60", "-t", kind, "-p", &port, &self.address]))
    }
}

impl Drop for Machine {
    /// Its processes end just after their parent, and the next machine may need the port.
    fn drop(&mut self) {
        self.process.kill();
        let address = (self.address.as_str(), self.port);
        wait_until("a machine to stop", || {
            TcpListener::bind(address)
                .err()
                .is_none_or(|error| error.kind() != ErrorKind::AddrInUse)
        });
    }
}
