//! A machine in namespaces of its own, which runs its user data with real nftables and iptables.

use std::env;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use geass_model::cloud_init::shell_quote;
use tempfile::TempDir;

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/first_boot");

/// A network namespace, and an address in it.
pub type Place = (&'static str, &'static str);

pub struct Machine {
    shell: Child,
    output: BufReader<ChildStdout>,
    _work: TempDir,
}

impl Machine {
    /// Switched off. `None` without the test bed.
    pub fn new() -> Option<Self> {
        let Some(bed) = env::var_os("GEASS_TEST_BED") else {
            assert!(env::var_os("CI").is_none(), "CI needs root and scripts/install-test-bed");
            println!("skipped: it needs root, and GEASS_TEST_BED=$(scripts/install-test-bed)");
            return None;
        };
        let work = TempDir::new().unwrap();
        let mut shell = Command::new("unshare")
            .args(["--net", "--mount", "--pid", "--mount-proc", "--kill-child", "sh", "-eu"])
            .env_clear()
            .envs([("BED", &*bed), ("WORK", work.path().as_os_str()), ("HERE", HERE.as_ref())])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(shell.stdout.take().unwrap());
        let mut machine = Self { shell, output, _work: work };
        machine.run("mount -t tmpfs none \"$WORK\"; . \"$HERE/network.sh\"");
        Some(machine)
    }

    /// The output of shell commands, which must succeed.
    pub fn run(&mut self, commands: &str) -> String {
        const END: &str = "end of the commands";
        let input = self.shell.stdin.as_mut().unwrap();
        writeln!(input, "{{ {commands}\n}} 2>&1 </dev/null; echo {END}").unwrap();
        let mut output = String::new();
        for line in self.output.by_ref().lines().map(Result::unwrap) {
            if line == END {
                return output;
            }
            output.extend([&line, "\n"]);
        }
        panic!("{commands} failed:\n{output}");
    }

    /// Runs `check` after the first boot, and again after a reboot.
    pub fn at_each_boot(&mut self, user_data: &str, check: impl Fn(&mut Self)) {
        self.run(&format!(
            "power_on
            printf %s {} | machine env PYTHONPATH=\"$BED/cloud-init/usr/lib/python3/dist-packages\" \
                python3 -B \"$HERE/user_data.py\"
            start_k3s",
            shell_quote(user_data)
        ));
        check(self);
        self.run("power_on; start_units; start_k3s");
        check(self);
    }

    /// The source ports that the server saw, up to the first exchange that failed. `service` is like
    /// `tcp 22`.
    fn exchange(&mut self, from: Place, to: Place, service: &str, limits: &str) -> Vec<u16> {
        let ((protocol, port), script) = (service.split_once(' ').unwrap(), "\"$HERE/packets.py\"");
        let places = [from.0, from.1, to.0, to.1].join(" ");
        let ports = self.run(&format!("python3 -IS {script} {protocol} {places} {port} {limits}"));
        ports.lines().map(|port| port.parse().unwrap()).collect()
    }

    pub fn source_ports(&mut self, from: Place, to: Place, service: &str) -> Vec<u16> {
        let ports = self.exchange(from, to, service, "200 30");
        assert_eq!(ports.len(), 200, "{service} from {from:?} to {to:?} is dropped");
        ports
    }

    #[track_caller]
    pub fn assert_passes(&mut self, from: Place, to: Place, services: &[&str]) {
        for service in services {
            let passes = !self.exchange(from, to, service, "1 30").is_empty();
            assert!(passes, "{service} from {from:?} to {to:?} is dropped");
        }
    }

    /// The kernel delivers a packet as it is sent, so a short wait shows that it was dropped.
    #[track_caller]
    pub fn assert_dropped(&mut self, from: Place, to: Place, services: &[&str]) {
        for service in services {
            let passes = !self.exchange(from, to, service, "1 0.1").is_empty();
            assert!(!passes, "{service} from {from:?} to {to:?} passes");
        }
    }
}

impl Drop for Machine {
    /// The shell ends with its input, and the namespaces with the shell.
    fn drop(&mut self) {
        let _ = self.shell.wait();
    }
}
