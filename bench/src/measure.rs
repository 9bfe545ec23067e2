//! Clocks, memory and child processes.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use crate::Result;

pub fn timed(work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed())
}

/// Runs the sides in turn, so that other work on the machine meets them alike, and gives the best
/// time of each.
pub fn best_of<const N: usize>(
    rounds: usize,
    mut sides: [&mut dyn FnMut() -> Result<Duration>; N],
) -> Result<[Duration; N]> {
    let mut best = [Duration::MAX; N];
    for _ in 0..rounds {
        for (side, best) in sides.iter_mut().zip(&mut best) {
            *best = side()?.min(*best);
        }
    }
    Ok(best)
}

pub fn ensure(holds: bool, otherwise: impl Into<String>) -> Result<()> {
    if holds { Ok(()) } else { Err(otherwise.into().into()) }
}

/// The `geass` that was built beside this program.
pub fn geass() -> Result<PathBuf> {
    Ok(env::current_exe()?.with_file_name("geass"))
}

/// With no proxy, credential or setting from the environment.
pub fn bare(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear();
    command
}

/// What a command that must succeed printed.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.stdin(Stdio::null()).output()?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure(output.status.success(), format!("{:?} failed: {errors}", command.get_program()))?;
    Ok(String::from_utf8(output.stdout)?)
}

/// A child that is talked to in lines, and killed when this is dropped.
pub struct Process {
    child: Child,
    replies: BufReader<ChildStdout>,
}

impl Process {
    pub fn start(command: &mut Command) -> Result<Self> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let replies = BufReader::new(child.stdout.take().ok_or("no pipe")?);
        Ok(Self { child, replies })
    }

    pub fn send(&mut self, line: impl std::fmt::Display) -> Result<()> {
        Ok(writeln!(self.child.stdin.as_mut().ok_or("no pipe")?, "{line}")?)
    }

    pub fn receive(&mut self) -> Result<String> {
        let mut line = String::new();
        ensure(self.replies.read_line(&mut line)? > 0, "a child process ended early")?;
        Ok(line.trim().to_owned())
    }

    pub fn resident_bytes(&self) -> Result<u64> {
        self.memory("VmRSS:")
    }

    pub fn peak_resident_bytes(&self) -> Result<u64> {
        self.memory("VmHWM:")
    }

    fn memory(&self, field: &str) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let amount = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
        Ok(amount.ok_or("the process has ended")?.trim().parse::<u64>()? * 1024)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
