//! Tasks. Each is accepted at once, and does its work or fails when it ends.

use serde_json::{Value, json};

use super::access::TOKEN_ID;
use super::api::{Error, Options, Reply, data};
use super::iso::Seed;
use crate::framework::{Request, SECOND, World, ok};

pub enum Work {
    /// It could not get the VM's lock.
    TimeOut,
    Store {
        node: &'static str,
        volid: String,
        seed: Option<Seed>,
    },
    DeleteFile(String),
    Create(Options),
    Configure(Options),
    Resize(Options),
    Start,
    Stop,
    Destroy,
}

pub struct Task {
    pub node: &'static str,
    /// The VMID, for a task about a VM.
    pub subject: String,
    pub ends_at: u64,
    kind: &'static str,
    upid: String,
    pid: usize,
    started_at: u64,
    /// The lines of its log, of which the last is its exit status.
    log: Option<String>,
}

#[derive(Default)]
pub struct Tasks {
    all: Vec<Task>,
    pending: Vec<(usize, Work)>,
}

impl Task {
    fn exit_status(&self) -> Option<&str> {
        self.log.as_deref()?.lines().last()
    }

    fn show(&self) -> Value {
        let (user, token) = TOKEN_ID.split_once('!').unwrap_or_default();
        json!({
            "upid": self.upid, "node": self.node, "type": self.kind, "id": self.subject, "pid": self.pid,
            "pstart": self.pid, "starttime": self.started_at / SECOND, "user": user, "tokenid": token,
        })
    }
}

impl Tasks {
    pub fn start(
        &mut self,
        world: &World,
        about: (&'static str, &'static str, &str),
        takes_ms: u64,
        work: Work,
    ) -> Reply {
        self.start_until(world, about, world.after(takes_ms), work)
    }

    pub fn start_until(
        &mut self,
        world: &World,
        (node, kind, subject): (&'static str, &'static str, &str),
        ends_at: u64,
        work: Work,
    ) -> Reply {
        let (pid, started_at) = (self.all.len(), world.now);
        let upid = format!(
            "UPID:{node}:{pid:08X}:{pid:08X}:{:08X}:{kind}:{subject}:{TOKEN_ID}:",
            started_at / SECOND
        );
        let subject = subject.to_owned();
        self.all.push(Task {
            node,
            subject,
            ends_at,
            kind,
            upid: upid.clone(),
            pid,
            started_at,
            log: None,
        });
        self.pending.push((pid, work));
        data(upid)
    }

    /// The number and the work of the task that ended first, of those that are due.
    pub fn take_due(&mut self, world: &World) -> Option<(usize, Work)> {
        let ends = self.pending.iter().map(|(pid, _)| self.all[*pid].ends_at).enumerate();
        let (place, _) = ends.filter(|(_, end)| *end <= world.now).min_by_key(|(_, end)| *end)?;
        Some(self.pending.remove(place))
    }

    pub fn get(&self, pid: usize) -> &Task {
        &self.all[pid]
    }

    pub fn end(&mut self, pid: usize, log: String) {
        self.all[pid].log = Some(log);
    }

    fn find(&self, node: &str, upid: &str) -> Result<&Task, Error> {
        let pid = upid.split(':').nth(2).and_then(|pid| usize::from_str_radix(pid, 16).ok());
        let task =
            pid.and_then(|pid| self.all.get(pid)).filter(|it| it.upid == upid && it.node == node);
        task.ok_or_else(|| Error::parameter("upid", "no such task"))
    }

    pub fn status(&self, node: &str, upid: &str) -> Reply {
        let task = self.find(node, upid)?;
        let mut shown = task.show();
        shown["status"] = json!(if task.log.is_some() { "stopped" } else { "running" });
        if let Some(exit) = task.exit_status() {
            shown["exitstatus"] = json!(exit);
        }
        data(shown)
    }

    pub fn log(&self, node: &str, upid: &str) -> Reply {
        let mut lines = Vec::from_iter(
            self.find(node, upid)?.log.iter().flat_map(|it| it.lines()).map(String::from),
        );
        if let Some(last) = lines.last_mut() {
            let is_success = last == "OK" || last.starts_with("WARNINGS");
            last.insert_str(0, if is_success { "TASK " } else { "TASK ERROR: " });
        }
        let shown = Vec::from_iter((1..).zip(&lines).map(|(n, t)| json!({"n": n, "t": t})));
        ok(json!({"data": shown, "total": lines.len()}))
    }

    /// Newest first. Those that still run are left out unless `source` asks for them.
    pub fn list(&self, request: &Request, node: &str) -> Reply {
        request.only_params("vmid source")?;
        let wanted = self.all.iter().rev().filter(|task| {
            task.node == node
                && request.admits("vmid", &task.subject)
                && (task.log.is_some() || request.param("source") == Some("all"))
        });
        let show = |task: &Task| {
            let mut shown = task.show();
            shown["status"] = json!(task.exit_status().unwrap_or("RUNNING"));
            if task.log.is_some() {
                shown["endtime"] = json!(task.ends_at / SECOND);
            }
            shown
        };
        let shown = Vec::from_iter(wanted.take(50).map(show));
        ok(json!({"total": shown.len(), "data": shown}))
    }
}
