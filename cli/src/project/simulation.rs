//! A project's simulation, which runs for as long as its value lives.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use geass_app::{Error, Kind, Result};
use url::{Host, Url};

use super::FILE;

/// The command may have to compile the simulation first.
const PATIENCE: Duration = Duration::from_secs(300);
const MAX_LINE_BYTES: u64 = 1024 * 1024;

pub struct Simulation {
    process: Child,
    _group: Option<Group>,
    url: String,
}

impl Simulation {
    pub fn start(folder: &Path, program: &str, arguments: &[String]) -> Result<Self> {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(folder).stdin(Stdio::null()).stdout(Stdio::piped());
        let started = Group::around(&mut command).and_then(|group| Ok((command.spawn()?, group)));
        let (process, _group) = started.map_err(|error| {
            Error::new(Kind::System, format!("cannot run {program}: {error}"))
                .advise(format!("Install {program}, or change `simulation` in {FILE}."))
        })?;
        let mut simulation = Self { process, _group, url: String::new() };
        simulation.url = simulation.first_line().and_then(|line| url_in(&line)).map_err(|why| {
            Error::invalid(format!("the simulation {why}")).advise(
                r#"It must listen on loopback, then print and flush one line such as {"url":"http://127.0.0.1:8080"}."#,
            )
        })?;
        Ok(simulation)
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    fn first_line(&mut self) -> Result<String, String> {
        let mut printed = BufReader::new(self.process.stdout.take().ok_or("has no output")?);
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || {
            let mut line = Vec::new();
            let _ = printed.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line);
            let _ = sender.send(String::from_utf8_lossy(&line).into_owned());
            // The rest is its author's debugging, and a full pipe would stall it.
            let _ = io::copy(&mut printed, &mut io::stderr());
        });
        match receiver.recv_timeout(PATIENCE) {
            Ok(line) if line.is_empty() => Err("ended before it printed its address".into()),
            Ok(line) => Ok(line),
            Err(_) => Err(format!("printed no line in {} seconds", PATIENCE.as_secs())),
        }
    }
}

impl Drop for Simulation {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn url_in(line: &str) -> Result<String, String> {
    let said: serde_json::Value = serde_json::from_str(line).unwrap_or_default();
    let Some(url) = said.get("url").and_then(|url| Url::parse(url.as_str()?).ok()) else {
        let start: String = line.trim_end().chars().take(200).collect();
        return Err(format!("printed {start:?}, which gives no \"url\""));
    };
    let on_loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    };
    if on_loopback { Ok(url.into()) } else { Err(format!("is at {url}, which is not loopback")) }
}

/// A process group, led by a shell that kills the group when its input closes. So the simulation
/// and its children end even if Geass is killed, and Ctrl-C leaves them up for the clean-up.
struct Group(Child);

impl Group {
    #[cfg(unix)]
    fn around(command: &mut Command) -> io::Result<Option<Self>> {
        use std::os::unix::process::CommandExt;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "read -r _; kill -s KILL 0"]).process_group(0);
        let group =
            Self(shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?);
        command.process_group(group.0.id().cast_signed());
        Ok(Some(group))
    }

    #[cfg(not(unix))]
    fn around(_: &mut Command) -> io::Result<Option<Self>> {
        Ok(None)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // Waiting closes the shell's input first.
        let _ = self.0.wait();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_loopback_address_is_taken() {
        let line = |url| format!("{{\"url\":\"{url}\",\"more\":1}}\r\n");
        for good in ["http://127.0.0.1:8/", "http://[::1]:8/", "http://localhost:8/api"] {
            assert_eq!(url_in(&line(good)).as_deref(), Ok(good));
        }
        for bad in
            [line("http://192.0.2.1"), line("http://localhost.example"), line(""), "[]".into()]
        {
            assert!(url_in(&bad).is_err(), "{bad}");
        }
    }
}
