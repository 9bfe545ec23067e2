//! Tasks. A slow write is answered with one, and fails there.

use geass_sdk::http::Request;
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// The pauses double, so this waits for 7.5 seconds.
const POLLS: u32 = 4;
const SET_UP_TYPES: [&str; 3] = ["qmconfig", "resize", "qmstart"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    Done,
    /// It goes on, or another write was in its way.
    NotYet,
}

/// Why a step did not succeed.
pub enum Setback {
    /// Proxmox says that the task failed.
    Failed(Error),
    /// A request failed.
    Call(Error),
}

pub type Step = Result<Progress, Setback>;

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Call(error)
    }
}

impl From<Setback> for Error {
    fn from(setback: Setback) -> Self {
        let (Setback::Failed(error) | Setback::Call(error)) = setback;
        error
    }
}

#[derive(Deserialize)]
struct Status {
    exitstatus: Option<String>,
}

#[derive(Deserialize)]
struct Listed {
    upid: String,
    #[serde(rename = "type")]
    kind: String,
    starttime: u64,
    endtime: Option<u64>,
    status: Option<String>,
}

#[derive(Deserialize)]
struct Line {
    t: String,
}

/// A task runs on the node that its id names, which for an upload is the one that took the request.
fn path_of(upid: &str) -> String {
    path!("/nodes/{}/tasks/{}", upid.split(':').nth(1).unwrap_or("localhost"), upid)
}

fn ending(api: &Api, upid: &str, exit: &str) -> Step {
    if exit == "OK" || exit.starts_with("WARNINGS: ") {
        return Ok(Progress::Done);
    }
    let mut words = exit.to_owned();
    // This is all that a failed start says, and QEMU's own words are in the log.
    if exit.contains("QEMU exited") {
        let lines: Vec<Line> = api.get(format!("{}/log", path_of(upid))).member("data")?;
        let said = lines.iter().filter(|line| !line.t.starts_with("TASK "));
        words.extend(said.rev().take(2).map(|line| format!("; {}", line.t)));
    }
    match api::classified(Error::unavailable(words)) {
        error if api::is_contention(&error) => {
            host::log(host::Level::Info, error.message);
            Ok(Progress::NotYet)
        }
        error => Err(Setback::Failed(error)),
    }
}

/// Sends a write, and follows its task, if it has one, for some seconds.
pub fn run(api: &Api, write: Request) -> Step {
    let upid = match write.member::<Option<String>>("data") {
        Err(error) if api::is_contention(&error) => {
            host::log(host::Level::Info, error.message);
            return Ok(Progress::NotYet);
        }
        outcome => outcome?,
    };
    let Some(upid) = upid else { return Ok(Progress::Done) };
    for poll in 0..POLLS {
        host::sleep(FIRST_PAUSE * (1 << poll));
        let status = api.get(format!("{}/status", path_of(&upid))).member::<Status>("data");
        if let Some(exit) = status.map_err(api::after_write)?.exitstatus {
            return ending(api, &upid, &exit);
        }
    }
    Ok(Progress::NotYet)
}

/// Whether the next step of a VM's set-up can be taken, judged by the task of the last. Tasks from
/// before `since`, in Unix seconds, were for an earlier VM of that id.
pub fn last_of_set_up(api: &Api, node: &str, vmid: u32, since: u64) -> Step {
    let listing =
        api.get(path!("/nodes/{}/tasks", node)).query("vmid", vmid).query("source", "all");
    let mut tasks: Vec<Listed> = listing.member("data")?;
    tasks.retain(|task| task.starttime >= since && SET_UP_TYPES.contains(&task.kind.as_str()));
    if tasks.iter().any(|task| task.endtime.is_none()) {
        return Ok(Progress::NotYet);
    }
    // The newest is listed first, and of equal ones the last counts.
    let last = tasks.iter().rev().max_by_key(|task| task.starttime);
    match last.and_then(|task| Some((&task.upid, task.status.as_ref()?))) {
        Some((upid, exit)) => ending(api, upid, exit).map(|_| Progress::Done),
        None => Ok(Progress::Done),
    }
}
