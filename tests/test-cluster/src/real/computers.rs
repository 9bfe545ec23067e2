//! Boots machines that can run a kubelet: each has its own network, and a root that is not this
//! computer's.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::isolation::installed;
use crate::machine::prepare;
use crate::process::{Process, run, write};
use crate::{Machine, Shell, wait_until};

/// The one container image. It has BusyBox's `sh`, `httpd` and `wget`.
pub const IMAGE: &str = "localhost/busybox:1";
/// Root on a machine is this user outside it.
const ROOT_ID: &str = "200000";

macro_rules! scripts {
    ($($folder:literal / $name:literal),*) => {
        [$((concat!($folder, "/", $name), include_str!(concat!("../../scripts/real/", $name)))),*]
    };
}

const FILES: [(&str, &str); 11] = scripts![
    "." / "make-disk",
    "image/run" / "machine",
    "image/usr/local/bin" / "ip",
    "image/usr/local/bin" / "systemctl",
    "image/usr/local/lib" / "k3s-command",
    "image/usr/local/lib" / "k3s-node",
    "image/usr/local/lib/services" / "containerd",
    "image/usr/local/lib/services" / "k3s",
    "image/usr/local/lib/services" / "k3s-agent",
    "image/usr/local/lib/services" / "kube-proxy",
    "image/usr/local/lib/services" / "kubelet"
];

pub struct Computers {
    folder: PathBuf,
    /// Holds the machines' user namespace.
    users: Process,
}

impl Computers {
    pub fn new(folder: &Path) -> Self {
        let mut command = Command::new("sh");
        command.args(["-c", include_str!("../../scripts/real/add-programs"), "add-programs"]);
        run(command.arg(folder).arg(installed("")).arg(ROOT_ID));

        let mut command = Command::new("unshare");
        let users = Process::start(
            command.args(["--user", "sleep", "infinity"]),
            &folder.join("users.log"),
        );
        let process = PathBuf::from(format!("/proc/{}", users.id()));
        wait_until("a user namespace", || {
            users.assert_running();
            fs::read_link(process.join("ns/user")).ok() != fs::read_link("/proc/self/ns/user").ok()
        });
        for map in ["uid_map", "gid_map"] {
            write(&process.join(map), &format!("0 {ROOT_ID} 65536"));
        }
        Self { folder: folder.to_owned(), users }
    }

    /// `wire` gets the id of a process in the machine's network namespace, and a shell there,
    /// before `set_up` runs.
    pub fn boot(&self, address: &str, set_up: &str, wire: impl FnOnce(u32, &Shell)) -> Machine {
        let folder = prepare(&self.folder, set_up, &FILES);
        let image = folder.join("image/usr/local/lib/image.tar");
        fs::hard_link(self.folder.join("image.tar"), image).expect("the container image");
        run(Command::new("sh").args([&folder.join("make-disk"), &folder]).arg(ROOT_ID));

        let root = folder.join("root");
        let mut command = Command::new("nsenter");
        command.args(["--target", &self.users.id().to_string(), "--user", "unshare", "--mount"]);
        command.args(["--pid", "--net", "--uts", "--ipc", "--fork", "--kill-child", "sh"]);
        command.args([&root.join("run/machine"), &root]);
        let process = Process::start(&mut command, &folder.join("sshd.log"));
        wait_until("a machine to start", || {
            process.assert_running();
            root.join("run/powered-on").exists()
        });
        let id = process.id();
        let shell = Shell::new(&format!(
            "nsenter --target={id} --user --mount --net --uts --ipc --pid=/proc/{id}/ns/pid_for_children"
        ));
        wire(id, &shell);
        write(&root.join("run/wired"), "");
        Machine::when_listening(process, (address, 22), shell, root)
    }
}
